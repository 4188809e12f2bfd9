"""Catches losses that do not line up with their masks, which no shape reveals.

Misaligned losses look like pure noise, and so like a model that generalizes perfectly. Here the
table is read in the ways that callers confuse, to see whether another reading shows a gap.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats
from genbound.privacy.supersample_audit.bounds import SURPRISE
from genbound.privacy.supersample_audit.schema import SupersampleAuditRequest

# These mistakes spoil a whole table, so a corner of it shows them.
_RUNS, _PAIRS, _SUPERSAMPLES = 128, 4000, 4
_UNMISTAKABLE = math.sqrt(2 * (SURPRISE + 2 * math.log(_RUNS)))


def check_alignment(request: SupersampleAuditRequest) -> list[str]:
    """Raise if the table is plainly misread; return warnings if it may be."""
    layout = request.layout
    losses, masks = layout.by_example(request.losses), layout.by_pair(request.masks)
    pairs = None if request.pairs is None else request.pairs.dense(np.int64)
    warnings: dict[str, None] = {}
    for table in range(min(layout.supersamples, _SUPERSAMPLES)):
        rows = pairs.reshape(-1, layout.pairs, 2)[table] if pairs is not None else None
        found = _check_table(losses[table], masks[table], rows, request.flat)
        warnings |= dict.fromkeys(found)
    if layout.runs > layout.pairs and pairs is None:
        doubt = (
            f"the table was read as {layout.runs:,} runs of {layout.pairs:,} pairs. If the axes "
            "are swapped, transpose both arrays; give `pairs` to have this checked."
        )
        warnings[doubt] = None
    return list(warnings)


def _check_table(
    losses: NDArray[Any], masks: NDArray[Any], rows: NDArray[np.int64] | None, flat: bool
) -> Iterator[str]:
    differences = _differences(losses[:_RUNS, :_PAIRS, 0], losses[:_RUNS, :_PAIRS, 1])
    signs = _signs(masks)
    own = _evidence(differences, signs)
    for cause, rival in _rivals(losses, masks, rows, differences, signs):
        if abs(rival) > max(_UNMISTAKABLE, 3 * abs(own)):
            raise InvalidInput("losses", f"does not line up with `masks`: {cause}", code="mismatch")
    _check_run_order(differences, signs)
    if own < -4:
        yield (
            "the loss is higher on the examples trained on than on those held out. Either `masks` "
            "names the held-out column, or `losses` holds accuracies. The bounds cover the size "
            "of the gap either way; its sign, the risks and the memorized examples do not hold."
        )
    if abs(_evidence(differences.mean(axis=0), np.ones(differences.shape[1]))) > 5:
        yield (
            "one column has the higher loss whatever the mask. If `losses` is already sorted into "
            "member and ghost, the bounds are too small: give it in the order of the pairs. "
            "Otherwise the examples were not paired at random."
        )
    if flat and rows is None and abs(own) < 3:
        yield (
            "no gap shows. Losses in the order of the data's rows would look the same: entries "
            "2i and 2i + 1 must be pair i. Give `pairs` to have this checked."
        )


def _rivals(
    losses: NDArray[Any],
    masks: NDArray[Any],
    rows: NDArray[np.int64] | None,
    differences: Floats,
    signs: Floats,
) -> Iterator[tuple[str, float]]:
    runs, pairs = masks.shape
    flat = losses.reshape(runs, -1)[:_RUNS]
    yield (
        "it lists all first examples and then all second ones; stack the two on a last axis",
        _evidence(_differences(flat[:, :pairs][:, :_PAIRS], flat[:, pairs:][:, :_PAIRS]), signs),
    )
    if runs == pairs:
        yield (
            "the axes of one of them are swapped; runs come first, then pairs",
            _evidence(differences, _signs(masks.T)),
        )
    if rows is not None and rows.max() < 2 * pairs:
        yield (
            "it is in the order of the data's rows; give `losses[:, pairs]`",
            _evidence(_differences(flat[:, rows[:_PAIRS, 0]], flat[:, rows[:_PAIRS, 1]]), signs),
        )


def _check_run_order(differences: Floats, signs: Floats) -> None:
    lengths = np.maximum(np.linalg.norm(differences, axis=1, keepdims=True), 1e-100)
    matches = np.abs(differences @ signs.T) / lengths
    strays = np.flatnonzero(matches.max(axis=1) > np.maximum(_UNMISTAKABLE, 2 * matches.diagonal()))
    if len(strays):
        raise InvalidInput(
            "losses",
            f"does not line up with `masks`: the losses of run {strays[0]} follow the mask of run "
            f"{matches[strays[0]].argmax()}; put the runs in the same order in both",
            code="mismatch",
        )


def _differences(first: NDArray[Any], second: NDArray[Any]) -> Floats:
    differences: Floats = np.subtract(second, first, dtype=np.float64)
    return differences


def _signs(masks: NDArray[Any]) -> Floats:
    return 1 - 2 * masks[:_RUNS, :_PAIRS].astype(np.float64)


def _evidence(differences: Floats, signs: Floats) -> float:
    """The gap in standard errors. It is sub-Gaussian if the signs are unrelated fair coins."""
    return float(np.vdot(differences, signs) / max(float(np.linalg.norm(differences)), 1e-100))
