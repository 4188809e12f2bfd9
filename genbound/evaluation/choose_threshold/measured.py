"""What thresholds give on the table's own rows. None of it is certified."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.evaluation.choose_threshold.search import Scored
from genbound.numerics.notation import Floats
from genbound.results import Series

WORDS = {
    "precision": "precision",
    "recall": "recall",
    "false_positive_rate": "false-positive rate",
    "error": "error among answered rows",
    "answered": "share of rows answered",
}
# What each target is traded against.
TRADED = {
    "precision": "recall",
    "recall": "precision",
    "false_positive_rate": "recall",
    "error": "answered",
}
_CURVE_POINTS, _CURVE_SAMPLE = 80, 20_000


@np.errstate(invalid="ignore")
def _metrics(
    metric: str, rows: Scored, passing: NDArray[Any], totals: NDArray[Any]
) -> dict[str, list[float | None]]:
    """From the right and the wrong rows that pass each threshold, and their totals."""
    recall, false_positives = passing / totals[:, None]
    if rows.prevalence is not None:
        share = sum(rows.prevalence) / 2
        passing, totals = np.array([share * recall, (1 - share) * false_positives]), np.ones(1)
    hits, misses = passing
    found = {
        "precision": hits / (hits + misses),
        "recall": recall,
        "false_positive_rate": false_positives,
    }
    if metric == "error":
        found = {"error": misses / (hits + misses), "answered": (hits + misses) / totals.sum()}
    return {name: [None if np.isnan(x) else float(x) for x in xs] for name, xs in found.items()}


def measured_at(
    metric: str, rows: Scored, threshold: float, weights: Floats | None = None
) -> dict[str, float | None]:
    """The metrics at one threshold. Each row counts once, or by its weight."""
    kinds = 2 * ~rows.right + (rows.scores >= threshold)
    counts = np.bincount(kinds, weights, minlength=4).reshape(2, 2).astype(float)
    found = _metrics(metric, rows, counts[:, 1:], counts.sum(axis=1))
    return {name: values[0] for name, values in found.items()}


def by_kind(rows: Scored) -> list[Floats]:
    """Evenly spaced scores of the right rows and of the wrong ones, in order."""
    kinds = (np.sort(rows.scores.compress(mask)) for mask in (rows.right, ~rows.right))
    return [each[:: 1 + len(each) // _CURVE_SAMPLE] for each in kinds]


def curves(metric: str, rows: Scored, samples: list[Floats], target: float) -> list[Series]:
    """The metric and its price by threshold, from the scores `by_kind`."""
    rights = np.count_nonzero(rows.right)
    grid = np.unique(np.concatenate([each[:: 1 + len(each) // _CURVE_POINTS] for each in samples]))
    totals = np.array([rights, len(rows.right) - rights])
    shares = np.array([1 - each.searchsorted(grid) / max(1, len(each)) for each in samples])
    found, x = _metrics(metric, rows, shares * totals[:, None], totals), grid.tolist()
    lines = [Series(label=WORDS[name], x=x, y=found[name]) for name in (metric, TRADED[metric])]
    return [*lines, Series.level("target", [x[0], x[-1]], target)]
