"""The scored rows as arrays, and the ways to take a mean over them."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from genbound.errors import InvalidInput
from genbound.evaluation.measures import UNIT, AtPrevalence, Measure, Range, judged_mean, mean_of
from genbound.numerics.notation import Floats, Indices

Mask = NDArray[np.bool]


class Key(NamedTuple):
    """A metric's name, with its class's number, its quantile or its k."""

    metric: str
    detail: Any = None
    # Whether a mean over classes must follow from the single classes' limits, at no cost in δ.
    from_classes: bool = False


@dataclass
class Scope:
    """What holds for the whole table, and so for each group of its rows."""

    growing: bool = False
    group_count: int = 0
    class_count: int = 0
    positive: int | None = None
    # The classes that labels have or the request lists; and with them, those only predicted.
    labelled_classes: range = range(0)
    seen_classes: list[int] = field(default_factory=list)
    prevalence: tuple[float, float] | None = None
    grade_bound: float = 1.0
    loss_bound: float = 1.0
    error_bound: float = np.inf
    grades_are_right_or_wrong: bool = True
    scores_are_probabilities: bool = False


@dataclass(eq=False)
class ScoredRows:
    """Each array has an entry for each row. Classes, groups and clusters are numbered from 0.

    With several labels a row, labels, predictions and scores have a column for each class.
    """

    size: int
    scope: Scope
    is_group: bool = False
    clusters: Indices | None = None
    # Given if each row counts once in a mean, rather than each cluster.
    largest_cluster: int | None = None
    questions: Indices | None = None
    groups: NDArray[np.int16] | None = None
    labels: NDArray[Any] | None = None
    predictions: NDArray[Any] | None = None
    baseline_predictions: NDArray[Any] | None = None
    scores: Floats | None = None
    baseline_scores: Floats | None = None
    # Whether each prediction is right; or the given grades, NaN where only the judge gave one.
    grades: NDArray[Any] | None = None
    baseline_grades: NDArray[Any] | None = None
    judge: Floats | None = None
    baseline_judge: Floats | None = None
    losses: Floats | None = None
    baseline_losses: Floats | None = None
    # A regression's true values, and the absolute errors.
    values: Floats | None = None
    errors: Floats | None = None
    baseline_errors: Floats | None = None
    # The rows that the baseline left unanswered, and that count as wrong for it.
    baseline_gaps: Mask | None = None
    # The measures that were built from these rows.
    measures: dict[Key, Measure] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """An array that the request is known to give."""
        array: NDArray[Any] | None = getattr(self, name)
        assert array is not None
        return array

    def grade_predictions(self) -> None:
        """Marks each row right or wrong. With several labels, a right row has exactly its own."""
        self.grades, self.baseline_grades = (
            None if each is None else (each == self.labels).reshape(self.size, -1).all(axis=1)
            for each in (self.predictions, self.baseline_predictions)
        )

    def note_kinds_of_values(self) -> None:
        """Records in the scope what a part of the rows could not tell."""
        if self.scores is not None:
            self.scope.scores_are_probabilities = 0 <= self.scores.min() <= self.scores.max() <= 1
        given = [each for each in (self.grades, self.baseline_grades) if each is not None]
        partial = any(each.dtype != bool and (each * (1 - each) > 0).any() for each in given)
        self.scope.grades_are_right_or_wrong = self.scope.grade_bound == 1 and not partial

    def take(self, rows: Indices, *, is_group: bool = False) -> Self:
        """Some of the rows, with their clusters numbered anew."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays: dict[str, Any] = {
            name: each[rows] for name, each in given.items() if isinstance(each, np.ndarray)
        }
        for name in arrays.keys() & {"clusters", "questions"}:
            arrays[name] = np.unique(arrays[name], return_inverse=True)[1]
        return replace(self, size=len(rows), is_group=is_group, **arrays)

    def clustered(self, clusters: Indices | None, largest_cluster: int | None = None) -> Self:
        """The same rows, taken to come in other clusters."""
        return replace(self, clusters=clusters, largest_cluster=largest_cluster)

    def with_baseline_as(self, *names: str) -> Self:
        """The same rows, with the baseline's arrays in place of the model's."""
        return replace(self, **{name: getattr(self, f"baseline_{name}") for name in names})

    def with_baseline_gaps_right(self) -> Self:
        """The same rows, had the baseline been right wherever it has no answer."""
        best = {"predictions": self.labels, "grades": self.scope.grade_bound, "losses": 0.0}
        filled: dict[str, Any] = {
            f"baseline_{name}": np.where(self["baseline_gaps"], value, given)
            for name, value in best.items()
            if value is not None and (given := getattr(self, f"baseline_{name}")) is not None
        }
        return replace(self, **filled)

    @cached_property
    def classless(self) -> Mask:
        """Which rows are unanswered among more than two classes, and so predict none of them."""
        return np.asarray(self["predictions"] == self.scope.class_count)

    def with_gaps_mistaken(self, place: int | None) -> Self:
        """The same rows, had the `classless` ones been mistaken for this class, or for the next."""
        labels = self["labels"]
        mistakes = (labels + 1) % len(self.scope.labelled_classes) if place is None else place
        is_mistaken = self.classless & (labels != mistakes)
        return replace(self, predictions=np.where(is_mistaken, mistakes, self["predictions"]))

    @cached_property
    def by_group(self) -> list[Self]:
        """The rows of each group. One that the request lists may have none."""
        order = np.argsort(self["groups"], kind="stable")
        ends = np.cumsum(np.bincount(self["groups"], minlength=self.scope.group_count))
        return [self.take(rows, is_group=True) for rows in np.split(order, ends[:-1])]

    @cached_property
    def cluster_count(self) -> int | None:
        """How many clusters there are, if the rows come in any."""
        return None if self.clusters is None else int(self.clusters.max(initial=-1)) + 1

    @property
    def has_label_sets(self) -> bool:
        """Whether a row may have several labels."""
        return self.labels is not None and self.labels.ndim == 2

    def is_class(self, place: int | None, name: str = "labels") -> Mask:
        """Which rows have this class, or the positive one, in the array `name`."""
        place = self.scope.positive if place is None else place
        return np.asarray(self[name][:, place] if self.has_label_sets else self[name] == place)

    def scores_of(self, place: int | None, name: str = "scores") -> Floats:
        """The scores for this class, or the only scores."""
        return self[name][:, place] if self.has_label_sets else self[name]

    def cells(self, place: int) -> NDArray[np.uint8]:
        """Each row's cell of the class's confusion matrix: 2 if it has it, plus 1 if predicted."""
        is_class, is_predicted = self.is_class(place), self.is_class(place, "predictions")
        return 2 * is_class.view(np.uint8) + is_predicted.view(np.uint8)

    @cached_property
    def cell_counts(self) -> Indices:
        """For each class, how many rows lie in each of its four `cells`."""
        labels, predictions, count = self["labels"], self["predictions"], self.scope.class_count
        if self.has_label_sets:
            hits, actual, predicted = (
                a.sum(0) for a in (labels & predictions, labels, predictions)
            )
        else:
            by_outcome = np.bincount(2 * labels + self["grades"], minlength=2 * count)
            hits, actual = by_outcome[1::2], by_outcome[1::2] + by_outcome[::2]
            predicted = np.bincount(predictions, minlength=count)[:count]
        rejected = self.size - actual - predicted + hits
        return np.column_stack([rejected, predicted - hits, actual - hits, hits])

    @cached_property
    def ordered_errors(self) -> tuple[Floats, Indices | None]:
        """The errors from the least up, and the clusters in that order."""
        if self.clusters is None:
            return np.sort(self["errors"]), None
        order = np.argsort(self["errors"])
        return self["errors"][order], self.clusters[order]

    def mean(
        self, values: NDArray[Any], eligible: Mask | None = None, possible: Range = UNIT
    ) -> Measure:
        """The mean over the eligible rows, or over all at the real prevalence."""
        if eligible is not None or self.scope.prevalence is None:
            return mean_of(values, self.clusters, eligible, possible, self.largest_cluster)
        positive = self.is_class(None)
        parts = (self.mean(values, each, possible) for each in (positive, ~positive))
        return self.at_prevalence("mean", None, *parts)

    def judged_mean(self, grades: Floats, judge: Floats, possible: Range) -> Measure:
        """The true mean of `grades`, of which most are NaN, from the judge's for all rows."""
        self.refuse_mean_for_each_row("a mean with a `judge`")
        return judged_mean(grades, judge, self.clusters, possible)

    def at_prevalence(self, name: str, place: int | None, *parts: Measure) -> Measure:
        """A metric of one class, from its `parts` among that class's rows and among the others."""
        if self.is_group:
            raise InvalidInput(
                "prevalence",
                "is not known within a group, where only recall, specificity, AUC and their like "
                "can be certified",
                code="unsupported",
            )
        assert self.scope.prevalence is not None
        low, high = self.scope.prevalence
        own = (low, high) if place in (None, self.scope.positive) else (1 - high, 1 - low)
        return AtPrevalence(name, parts[0], parts[1], own)

    def refuse_mean_for_each_row(self, what: str) -> None:
        """Raises if each row should count once, which the method for `what` cannot do."""
        if self.largest_cluster is not None:
            message = f'{what} counts each cluster once; set this to "cluster"'
            raise InvalidInput("per", message, code="unsupported")
