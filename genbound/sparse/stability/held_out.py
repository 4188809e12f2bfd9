"""Certifies from held-out samples how the codes of new samples fare under a second dictionary.

docs/derivations/stability.md derives the limits, and the check that the samples are held out.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from genbound.bounds.premises.copies import MatrixRows, Repeats
from genbound.bounds.premises.held_out import EXACT_SOURCE, MEAN_SOURCE
from genbound.bounds.theory.inputs import IID
from genbound.data.arrays import Array
from genbound.numerics import clopper_pearson_lower, round_down, round_up
from genbound.numerics.gaffke import gaffke_lower
from genbound.numerics.notation import Floats, Indices
from genbound.operations.formula import BoundValues, Premise
from genbound.operations.operation import Part
from genbound.results import Bound
from genbound.sparse.model import SparseModel, unit_rows
from genbound.sparse.solver.encoder import Encoder
from genbound.sparse.stability.schema import HELD_OUT, SparseStabilityRequest

_ENOUGH_CODES = Premise("enough-codes", "Enough samples count for a quantile to be limited.")
# The share of new codes that the limit on movement covers, if there are samples enough.
_COVERED_SHARE = 0.95
# The check for training samples reads this many rows, and objects at this many standard errors.
_CHECKED_ROWS, _SUSPICIOUS_FIT = 1000, -4.0


@dataclass(frozen=True, eq=False)
class HeldOutLimits:
    """The limits, which hold together, and what reduced the evidence for them."""

    # By their names in `Change`.
    bounds: dict[str, Bound]
    repeats: Repeats
    # Whether a dictionary seems to have been learned from the samples.
    trained_on: bool


def certify_held_out(
    request: SparseStabilityRequest, findings: Part, models: Sequence[SparseModel]
) -> HeldOutLimits:
    """The limits that follow from each sample's findings under the two `models`."""
    observed: Array = request.samples
    if request.mask is not None:
        observed = Array(request.rows(slice(None)), source_rows=observed.source_rows)
    repeats = Repeats.among(MatrixRows(observed), natural=request.natural_repeats)
    counted = findings["unique"] & ~repeats.charged
    delta = request.delta
    # The limits share δ: three on the codes, and perhaps one on the predictions.
    claims = request.candidates * (3 + ("flipped" in findings))
    same_atoms = "share of new samples whose codes use the same atoms under both dictionaries"
    overlap = "mean share of the atoms in either of a new sample's codes that are in both"
    limits = {
        "agreement": _mean_limit(findings["same_atoms"], counted, same_atoms, delta, claims),
        "overlap": _mean_limit(findings["shared"], counted, overlap, delta, claims),
        "movement_limit": _movement_limit(findings["moved"], counted, delta, claims),
    }
    if "flipped" in findings:
        holds = "share of new samples whose prediction holds under the second dictionary"
        limits["prediction_agreement"] = _mean_limit(
            ~findings["flipped"], counted, holds, delta, claims
        )
    rows = _rows_to_check(findings["code_norm"], ~repeats.found)
    trained_on = any(_fit_score(request, model, rows) < _SUSPICIOUS_FIT for model in models)
    assumed = [IID, HELD_OUT, repeats.premise]
    bounds = {
        name: replace(limit, assumed=assumed, estimated=trained_on).bound(EXACT_SOURCE)
        for name, limit in limits.items()
    }
    return HeldOutLimits(bounds, repeats, trained_on)


def _mean_limit(
    values: NDArray[Any], counted: NDArray[np.bool], quantity: str, delta: float, claims: int
) -> BoundValues:
    """A lower limit on the mean of values in [0, 1]. A sample that is not `counted` scores 0."""
    is_share = values.dtype == bool
    scores = np.where(counted, values if is_share else round_down(values), 0.0)
    return BoundValues(
        value=max(gaffke_lower(scores, delta, claims), 0.0),
        quantity=quantity,
        direction="lower",
        trivial=0.0,
        delta=delta,
        terms={"observed": values.mean(), "samples": len(values), "charged": (~counted).sum()},
        source=None if is_share else MEAN_SOURCE,
    )


def _movement_limit(
    moved: Floats, counted: NDArray[np.bool], delta: float, claims: int
) -> BoundValues:
    """An order statistic that most new codes stay below. Its rank follows from the count alone."""
    count = len(moved)

    def covered(rank: int) -> float:
        return float(clopper_pearson_lower(rank, count, delta, claims))

    share = min(_COVERED_SHARE, math.floor(100 * covered(count)) / 100)
    rank = min(bisect_left(range(count + 1), share, lo=1, key=covered), count)
    limit = np.sort(np.where(counted, moved, np.inf))[rank - 1]
    cure = "Give more samples, without repeats, whose codes are unique."
    return BoundValues(
        value=round_up(limit, 1e-12),
        quantity=f"distance within which {share:.0%} of new samples' codes stay",
        trivial=math.inf,
        delta=delta,
        terms={"share": share, "rank": rank, "samples": count},
        checks=[_ENOUGH_CODES.check(share > 0 and limit < math.inf, cure)],
    )


def _rows_to_check(code_norms: Floats, eligible: NDArray[np.bool]) -> Indices:
    """Rows chosen as if at random, by a hash of their content, so that their order is no matter."""
    rows = np.flatnonzero(eligible)
    digits = np.frexp(code_norms[rows])[0].astype(np.float32).view(np.uint32)
    return np.sort(rows[np.argsort(digits * np.uint32(2654435761))[:_CHECKED_ROWS]])


def _fit_score(request: SparseStabilityRequest, model: SparseModel, rows: Indices) -> float:
    """How well the samples agree on the way that the atoms should turn, in standard errors.

    Independent samples agree or are indifferent, which gives 0 or more on average. Training turns
    the atoms until its samples' pulls cancel, so those disagree.
    """
    samples, mask = request.rows(rows), request.mask_rows(rows)
    encoder = Encoder(model.dictionary, **model.mode.arguments(), expected_rows=len(rows))
    codes = encoder.encode(samples, mask=mask).codes
    residuals = (samples - codes @ model.dictionary) * (1 if mask is None else mask)
    # Each sample's gradient gets a size near 1, so that a few long samples do not decide.
    codes, residuals = csr_array(unit_rows(codes.toarray())), unit_rows(residuals)
    lengthwise = codes * (residuals @ unit_rows(model.dictionary).T)
    products = (codes @ codes.T) * (residuals @ residuals.T) - lengthwise @ lengthwise.T
    pairs = np.triu(products.toarray(), 1)
    # The allowance keeps gradients that are all rounding error from raising a doubt.
    return float(pairs.sum() / (np.linalg.norm(pairs) + 1e-9 * len(rows)))
