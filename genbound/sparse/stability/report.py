"""Joins the shards of `sparse-stability` into its result, and words the summary."""

from collections.abc import Sequence

import numpy as np

from genbound.data.arrays import Array
from genbound.numerics.monte_carlo import join
from genbound.operations.formula import Premise
from genbound.operations.operation import Part
from genbound.reports.quoting import quote
from genbound.results import Condition
from genbound.sparse.model import LONGEST_UNIT_ROW
from genbound.sparse.stability.schema import (
    RADII,
    Change,
    SparseStabilityRequest,
    SparseStabilityResult,
)

_LASSO = Premise("lasso", "l2 is 0")
_SMALL_L1 = Premise("small-l1", "l1 is below 1")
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
    plain = request.is_plain().condition
    if not plain.holds:
        summary = f"No stability result covers codes of this mode. {plain.cure}"
        return SparseStabilityResult(summary=summary, status="not_applicable", conditions=[plain])
    found, outline = join(parts), request.outline()
    percentiles = {
        name: np.percentile(found[name], range(101)).tolist() for name in RADII if name in found
    }
    published = found["published_radius"] > 0
    ratios = found["radius"][published] / found["published_radius"][published]
    conditions = [
        _LASSO.check(outline.mode.l2 == 0, "set `l2` to 0").condition,
        _SMALL_L1.check(outline.mode.l1 < 1, "lower `l1`").condition,
    ]
    change = _change(found) if len(found["distance"]) else None
    verdicts = [_describe_radii(found), *_caveats(request, found, conditions)]
    if change is not None:
        verdicts.insert(1, _describe_change(found, change))
    return SparseStabilityResult(
        summary=" ".join(verdicts),
        allowed_atoms=_allowed_atoms(found, outline.atoms),
        change=change,
        percentiles=percentiles,
        median_ratio=float(np.median(ratios)) if len(ratios) else None,
        conditions=conditions,
        **{name: _optional(found, name) for name in _PER_SAMPLE},
    )


def _optional(found: Part, name: str) -> Array | None:
    return Array(found[name]) if name in found else None


def _allowed_atoms(found: Part, atoms: int) -> Array:
    from scipy.sparse import csr_array

    indices, pointers = found["allowed_indices"], np.r_[0, found["allowed_count"].cumsum()]
    shape = (len(pointers) - 1, atoms)
    return Array(csr_array((np.ones(len(indices), np.uint8), indices, pointers), shape))


def _change(found: Part) -> Change:
    distance = float(found["distance"].max())
    holds = {name: (found[name] > 0) & (found[name] >= distance) for name in RADII if name in found}
    safe = holds.get("prediction_radius")
    return Change(
        distance=distance,
        certified=Array(holds["radius"]),
        certified_count=int(holds["radius"].sum()),
        movement_bound=Array(found["movement_bound"]),
        moved=_optional(found, "moved"),
        stayed=_optional(found, "stayed"),
        cannot_flip=None if safe is None else Array(safe),
        cannot_flip_count=None if safe is None else int(safe.sum()),
        flipped=_optional(found, "flipped"),
    )


def _describe_radii(found: Part) -> str:
    median = {name: quote(np.median(found[name]), "lower", 3) for name in RADII if name in found}
    text = (
        f"At the median, a code of {np.median(found['sparsity']):g} atoms stays within a set of "
        f"{np.median(found['allowed_count']):g} while the dictionary changes by "
        f"{median['radius']} (Theorem 1 allows {median['published_radius']}), and takes "
        f"up no new atom within {median['support_radius']}."
    )
    if "prediction_radius" in median:
        text += f" The median prediction cannot flip within {median['prediction_radius']}."
    return text


def _describe_change(found: Part, change: Change) -> str:
    text = (
        f"For a change of {change.distance:.3g}, {change.certified_count} of "
        f"{len(found['radius'])} codes are certified"
    )
    if change.cannot_flip_count is not None:
        text += f", and {change.cannot_flip_count} predictions cannot flip"
    if "moved" in found:
        text += (
            f". In fact {found['stayed'].sum()} codes stayed on their allowed atoms, and none "
            f"moved more than {found['moved'].max():.3g}"
        )
    if "flipped" in found:
        text += f"; {found['flipped'].sum()} predictions flipped"
    return text + "."


def _caveats(
    request: SparseStabilityRequest, found: Part, conditions: list[Condition]
) -> list[str]:
    caveats = [
        f"Theorems 1 and 2 apply only if {each.statement}, so their radii are 0."
        for each in conditions
        if not each.holds
    ]
    if len(bare := np.flatnonzero(found["radius"] == 0)):
        caveats.append(
            f"{len(bare)} samples, from row {bare[0]}, have no radius: the atoms in or at the edge "
            "of their codes are dependent or too many; remove duplicate atoms, raise "
            "`spare_atoms` or `l1`, or set `l2`."
        )
    if request.second_dictionary is not None and not request.shortens_atoms:
        info = request.second_dictionary.info
        if (info.largest_row_norm or 0.0) > LONGEST_UNIT_ROW:
            caveats.append(
                f"Row {info.longest_row} of `second_dictionary` lies outside the unit ball, which "
                "the linear radius allows but Theorems 1 and 2 do not; `normalize` shortens it."
            )
    if request.outline().task == "regression" and request.tolerance is None:
        caveats.append("Give `tolerance` to certify the regression's outputs.")
    return caveats
