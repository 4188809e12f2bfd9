"""Builds the measure behind each metric, and shares δ among those of the table of intervals."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from genbound.evaluation.evaluate.reading import Outcomes, Reading
from genbound.evaluation.evaluate.schema import METRICS, Across, EvaluateRequest
from genbound.evaluation.measures import (
    F1,
    Average,
    ClassMean,
    Extreme,
    Gap,
    Measure,
    Proportion,
    Quantile,
    Range,
    auc_of,
    mean_of,
)
from genbound.numerics.notation import Floats, Indices

MOST_CLASSES = 1000
# The table leaves single classes out where they would make it too long or too slow.
_MOST_CLASS_CELLS, _MOST_CLUSTERED_PASSES = 2000, 2e8


class Key(NamedTuple):
    """A metric, with its class's number or its quantile."""

    metric: str
    place: int | None = None
    quantile: float | None = None
    # For a claim, whose limits need not follow from those of the single classes.
    alone: bool = False


class Measures:
    """The measures of some rows: all of them, or one group's."""

    def __init__(self, request: EvaluateRequest, reading: Reading, rows: Outcomes) -> None:
        self.request, self.reading, self.rows = request, reading, rows
        self._built: dict[Key, Measure] = {}

    def __getitem__(self, key: Key) -> Measure:
        if key not in self._built:
            self._built[key] = self._build(key)
        return self._built[key]

    def _build(self, key: Key) -> Measure:
        name, place, quantile, alone = key
        if quantile is not None:
            return Quantile(*self._ordered_errors, quantile)
        if name.startswith("macro_"):
            base = name.removeprefix("macro_")
            parts = [self[Key(base, each)] for each in averaged_classes(self.reading, base)]
            disjoint = alone and base in ("precision", "recall") and self.rows.clusters is None
            return (
                ClassMean(parts) if disjoint else Average(parts, class_shares(self.reading, base))
            )
        if place is not None:
            measure = self._of_class(name, place)
            return F1(measure) if name == "f1" else measure
        if METRICS[name].needs == ("score",):
            return self._of_scores(name)
        if name == "accuracy_gain":
            return mean_of(self._gains, self.rows.clusters, possible=Range(-1.0, 1.0))
        if name in ("accuracy", "error"):
            right = np.asarray(self.rows.predictions == self.rows.labels)
            return mean_of(right if name == "accuracy" else ~right, self.rows.clusters)
        return self._of_amounts(name)

    def _of_class(self, name: str, place: int) -> Measure:
        rows = self.rows
        if rows.clusters is None and name != "recall_gain":
            hits, actual, predicted = (int(counts[place]) for counts in self._counts)
            successes, trials = {
                "precision": (hits, predicted),
                "recall": (hits, actual),
                "f1": (hits, actual + predicted - hits),
                "false_positive_rate": (predicted - hits, rows.size - actual),
            }[name]
            return Proportion(successes, trials)
        is_class = np.asarray(rows.labels == place)
        is_predicted = np.asarray(rows.predictions == place)
        if name == "recall_gain":
            return mean_of(self._gains, rows.clusters, is_class, Range(-1.0, 1.0))
        counted, eligible = {
            "precision": (is_class, is_predicted),
            "recall": (is_predicted, is_class),
            "f1": (is_class & is_predicted, is_class | is_predicted),
            "false_positive_rate": (is_predicted, ~is_class),
        }[name]
        return mean_of(counted, rows.clusters, eligible)

    def _of_scores(self, name: str) -> Measure:
        rows = self.rows
        assert rows.scores is not None
        positive = np.asarray(rows.labels == self.reading.positive)
        if name == "auc":
            return auc_of(rows.scores, positive, rows.clusters)
        return mean_of(np.square(rows.scores - positive), rows.clusters)

    def _of_amounts(self, name: str) -> Measure:
        rows, top = self.rows, self.request.error_bound
        own, other = rows.errors, rows.baseline_errors
        if name.startswith("loss"):
            own, other, top = rows.losses, rows.baseline_losses, self.request.loss_bound
        assert own is not None
        assert top is not None
        if name.endswith("_gain"):
            assert other is not None
            return mean_of(other - own, rows.clusters, possible=Range(-top, top))
        if name == "mean_squared_error":
            own, top = own * own, top * top
        return mean_of(own, rows.clusters, possible=Range(0.0, top))

    @cached_property
    def _counts(self) -> tuple[Indices, ...]:
        """For each class: its true positives, its rows, and the rows predicted to be of it."""
        labels, predictions = self.rows.labels, self.rows.predictions
        assert labels is not None
        assert predictions is not None
        count = self.reading.class_count
        by_outcome = np.bincount(2 * labels + (labels == predictions), minlength=2 * count)
        missed, hits = by_outcome.reshape(count, 2).T
        return hits, hits + missed, np.bincount(predictions, minlength=count)

    @cached_property
    def _gains(self) -> Floats:
        """1 where only the model is right, and −1 where only the baseline is."""
        rows = self.rows
        gains: Floats = np.subtract(
            rows.predictions == rows.labels, rows.baseline_predictions == rows.labels, dtype=float
        )
        return gains

    @cached_property
    def _ordered_errors(self) -> tuple[Floats, Indices | None]:
        errors, clusters = self.rows.errors, self.rows.clusters
        assert errors is not None
        if clusters is None:
            return np.sort(errors), None
        order = np.argsort(errors)
        return errors[order], clusters[order]


def averaged_classes(reading: Reading, metric: str) -> list[int]:
    """The classes that labels have; for precision and F1, also those that are only predicted."""
    assert reading.classes is not None
    assert reading.outcomes.predictions is not None
    own = list(range(reading.classes.own))
    if metric not in ("precision", "f1") or len(own) == reading.class_count:
        return own
    predicted = np.bincount(reading.outcomes.predictions)[len(own) :]
    return own + (len(own) + np.flatnonzero(predicted)).tolist()


def class_shares(reading: Reading, metric: str) -> int:
    """Into how many parts a metric's δ is cut for the classes, which the rows themselves reveal.

    F1's errors can bring further classes to light, and the factor 2 pays for that.
    """
    return reading.class_count * (2 if metric == "f1" else 1)


def across_groups(
    groups: list[Measures], key: Key, across: Across, together: bool = False
) -> Measure:
    parts = [group[key] for group in groups]
    if across == "gap":
        return Gap(parts, together)
    return Extreme(parts, "lower" if METRICS[key.metric].higher_is_better else "upper", together)


def is_probability(scores: Floats | None) -> bool:
    return scores is not None and bool(scores.min() >= 0 and scores.max() <= 1)


class Listing:
    """Which metrics the table lists, and the δ of each end of each interval.

    All rows have half of δ, and the groups share the rest. Within those, each kind of metric has an
    equal part. The error, the means over classes, the worst group and the gap follow from the other
    intervals, and cost nothing.
    """

    def __init__(self, request: EvaluateRequest, reading: Reading) -> None:
        self.request, self.reading = request, reading
        self.metrics = [
            name
            for name, metric in METRICS.items()
            if all(map(request.has, metric.needs))
            and metric.task in (None, reading.task)
            and (name != "loss_gain" or reading.outcomes.baseline_losses is not None)
        ]
        kinds = sum(name != "error" and not name.startswith("macro_") for name in self.metrics)
        halves = 2 if reading.by_group else 1
        self._delta = request.delta / request.candidates / (2 * halves * kinds)
        count, rows = reading.class_count, reading.outcomes
        passes = 0 if rows.clusters is None and request.baseline is None else count * rows.size
        self.has_classes = count <= MOST_CLASSES and passes <= _MOST_CLUSTERED_PASSES
        cells = count * len(reading.by_group)
        self.has_classes_in_groups = self.has_classes and cells <= _MOST_CLASS_CELLS

    def entries(self, in_group: bool) -> Iterator[tuple[Key, float]]:
        reading, quantiles = self.reading, sorted(set(self.request.quantiles))
        delta = self._delta / (len(reading.by_group) if in_group else 1)
        has_classes = self.has_classes_in_groups if in_group else self.has_classes
        for name in self.metrics:
            if name == "error_quantile":
                yield from ((Key(name, None, each), delta / len(quantiles)) for each in quantiles)
            elif not has_classes and (name.startswith("macro_") or METRICS[name].per_class):
                continue
            elif METRICS[name].per_class:
                for place in self._classes(name):
                    yield Key(name, place), delta / class_shares(reading, name)
            elif name != "brier" or is_probability(reading.outcomes.scores):
                yield Key(name), delta

    def _classes(self, metric: str) -> range:
        assert self.reading.classes is not None
        # A class that no label has is listed because it was predicted, which biases this rate.
        if metric == "false_positive_rate":
            return range(self.reading.classes.own)
        return range(self.reading.class_count)
