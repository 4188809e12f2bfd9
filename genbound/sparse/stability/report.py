"""Joins the shards of `sparse-stability` into its result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from genbound.data.arrays import Array
from genbound.data.tables import Table
from genbound.numerics.monte_carlo import join
from genbound.operations.formula import Premise
from genbound.operations.operation import Part
from genbound.results import Condition
from genbound.sparse.stability import summary
from genbound.sparse.stability.comparison import SecondDictionary
from genbound.sparse.stability.held_out import certify_held_out
from genbound.sparse.stability.schema import (
    RADII,
    Change,
    SparseStabilityRequest,
    SparseStabilityResult,
)

_SIGNED = Premise("signed-codes", "codes may be negative")
_LASSO = Premise("lasso", "l2 is 0")
_SMALL_L1 = Premise(
    "small-l1", "l1 is below 1 once samples and atoms are scaled into the unit ball"
)
_PER_SAMPLE = (
    *RADII,
    "movement",
    "limiting_atom",
    "margin",
    "support_limiting_atom",
    "published_movement",
    "restricted_movement",
    "predictions",
)


def merge(request: SparseStabilityRequest, parts: Sequence[Part]) -> SparseStabilityResult:
    """The result. Its summary leads with the second dictionary, if there is one."""
    findings, has_radius = join(parts), request.has_radius().condition
    if not findings:
        text = f"No radius covers codes of this mode.\n{has_radius.cure}"
        return SparseStabilityResult(summary=text, status="not_applicable", conditions=[has_radius])
    change = _change(findings) if len(findings["distance"]) else None
    lines: list[str] = []
    if change is not None and request.second_dictionary is not None:
        change, lines = _with_second_dictionary(request, findings, change)
    fields: dict[str, Any] = _arrays(findings, _PER_SAMPLE)
    if has_radius.holds:
        conditions = _theorem_conditions(request, findings)
        fields |= _spread_of_radii(findings, request.outline().atoms)
        lines += summary.describe_radii(findings, change, conditions)
        if request.shortens_atoms and request.second_dictionary is None:
            lines.append(summary.AFTER_SHORTENING)
    else:
        assert change is not None
        assert change.agreement is not None
        conditions, fields["status"] = [has_radius], change.agreement.status
    if request.outline().task == "regression" and request.tolerance is None:
        lines.append("Give `tolerance` to certify the regression's outputs.")
    vectors = {
        name: value.load()
        for name, value in [*(change or ()), *fields.items()]
        if isinstance(value, Array) and len(value.shape) == 1
    }
    fields["per_row"] = Table.for_rows(request.samples, vectors)
    return SparseStabilityResult(
        summary="\n".join(lines), change=change, conditions=conditions, **fields
    )


def _arrays(findings: Part, names: Sequence[str]) -> dict[str, Any]:
    return {name: Array(findings[name]) for name in names if name in findings}


def _change(findings: Part) -> Change:
    """What each sample's radii promise for a change of this size, and what did happen."""
    distance = float(findings["distance"].max())
    fields = _arrays(findings, ("movement_bound", "same_atoms", "moved", "stayed", "flipped"))
    for name, radius in (("certified", "radius"), ("cannot_flip", "prediction_radius")):
        if radius in findings:
            covered = (findings[radius] > 0) & (findings[radius] >= distance)
            fields |= {name: Array(covered), f"{name}_count": int(covered.sum())}
    return Change(distance=distance if distance < np.inf else None, **fields)


def _with_second_dictionary(
    request: SparseStabilityRequest, findings: Part, change: Change
) -> tuple[Change, list[str]]:
    """The change with its limits on new samples and its pairing, and the lines that say so."""
    model = request.load_model()
    second = SecondDictionary(request, model)
    limits = certify_held_out(request, findings, [model, second.model])
    matching = second.matching() if request.match_atoms else None
    change = change.model_copy(update={**limits.bounds, "matching": matching})
    verdict, *lines = summary.describe_held_out(findings, limits, model.mode)
    if matching is not None:
        lines.insert(0, summary.describe_matching(matching, request.min_cosine))
    elif overlooked := second.overlooked_matching():
        lines.insert(0, summary.describe_overlooked(overlooked))
    return change, [verdict, *lines]


def _theorem_conditions(request: SparseStabilityRequest, findings: Part) -> list[Condition]:
    mode = request.outline().mode
    return [
        _LASSO.check(mode.l2 == 0, "set `l2` to 0").condition,
        _SMALL_L1.check(findings["small_l1"].any(), "lower `l1`").condition,
        _SIGNED.check(not mode.positive, "use the linear radius").condition,
    ]


def _spread_of_radii(findings: Part, atoms: int) -> dict[str, Any]:
    """The result's `allowed_atoms`, `percentiles` and `median_ratio`."""
    indices, pointers = findings["allowed_indices"], np.r_[0, findings["allowed_count"].cumsum()]
    allowed = csr_array(
        (np.ones(len(indices), np.uint8), indices, pointers), (len(pointers) - 1, atoms)
    )
    published = findings["published_radius"] > 0
    ratios = findings["radius"][published] / findings["published_radius"][published]
    return {
        "allowed_atoms": Array(allowed),
        "percentiles": {
            name: np.percentile(findings[name], range(101)).tolist()
            for name in RADII
            if name in findings
        },
        "median_ratio": float(np.median(ratios)) if len(ratios) else None,
    }
