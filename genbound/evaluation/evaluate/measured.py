"""Figures that people ask for by name, and for which no finite-sample limit is offered."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genbound.evaluation.evaluate.rows import ScoredRows


class MeasuredMetric(NamedTuple):
    """How a figure is computed, as None where the rows have none, and what to claim instead."""

    compute: Callable[[ScoredRows], float | None]
    nearest: str


def _average_precision(rows: ScoredRows) -> float | None:
    """The mean, over positive rows, of the precision at their score; or its mean over classes."""
    if rows.scores is None:
        return None
    values = []
    for place in rows.scope.labelled_classes if rows.has_label_sets else [None]:
        scores, positive = rows.scores_of(place), rows.is_class(place)
        if not positive.any():
            return None
        positives, negatives = np.sort(scores[positive]), np.sort(scores[~positive])
        hits, alarms = (len(each) - each.searchsorted(positives) for each in (positives, negatives))
        values.append(np.mean(hits / (hits + alarms)))
    return float(np.mean(values))


def _matthews_correlation(rows: ScoredRows) -> float | None:
    if rows.predictions is None or rows.has_label_sets:
        return None
    _, alarms, misses, hits = rows.cell_counts.T / rows.size
    actual, predicted = hits + misses, hits + alarms
    # Unanswered rows are predicted to be of a class of their own.
    spread = (1 - actual @ actual) * (1 - predicted @ predicted - (1 - predicted.sum()) ** 2)
    return float((hits.sum() - actual @ predicted) / math.sqrt(spread)) if spread > 1e-15 else None


def _root_mean_squared_error(rows: ScoredRows) -> float | None:
    return None if rows.errors is None else float(np.sqrt(np.mean(np.square(rows.errors))))


def _explained_share(rows: ScoredRows) -> float | None:
    if rows.errors is None or not np.ptp(rows["values"]):
        return None
    return float(1 - np.mean(np.square(rows.errors)) / np.var(rows["values"]))


MEASURED = {
    "average_precision": MeasuredMetric(
        _average_precision, "`auc`, or `precision` and `recall` at a threshold"
    ),
    "mcc": MeasuredMetric(_matthews_correlation, "`balanced_accuracy`"),
    "rmse": MeasuredMetric(_root_mean_squared_error, "its square, `mean_squared_error`"),
    "r2": MeasuredMetric(_explained_share, "`mean_squared_error`"),
}


@np.errstate(all="ignore")
def measured_figures(rows: ScoredRows) -> dict[str, float]:
    """Those that the rows have, each row counted once. Sampling by class would distort them."""
    if rows.scope.prevalence is not None:
        return {}
    figures = {name: metric.compute(rows) for name, metric in MEASURED.items()}
    return {name: v for name, v in figures.items() if v is not None and math.isfinite(v)}
