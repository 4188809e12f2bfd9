"""What a claim or a row of the table is about: a metric, in one group, across them, or overall."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from genbound.bounds.premises.held_out import HELD_OUT, LOSS_IN_RANGE, sampling_premises
from genbound.data.frames import listed, quoted
from genbound.errors import InvalidInput
from genbound.evaluation.evaluate.claims import Claim
from genbound.evaluation.evaluate.metrics import (
    MAX_SEARCHED,
    METRICS,
    NAMES,
    Across,
    Evidence,
    Metric,
    averaged_classes,
    measure_of,
    metric_name,
)
from genbound.evaluation.evaluate.reading import ScoredTable
from genbound.evaluation.evaluate.request import MAX_CLASSES
from genbound.evaluation.evaluate.rows import Key, ScoredRows
from genbound.evaluation.measures import RANDOM_DEAL, Extreme, Gap, Mean, Measure
from genbound.operations.formula import Premise

_COMPLETE = Premise(
    "complete",
    "Every class and group that can occur is listed in `classes` and `groups`, or occurs in the "
    "table; in a growing table, from the first look on.",
)
_GROWING = Premise(
    "growing",
    "Rows, or whole clusters, are only ever added, and the model stays the same. The limits then "
    "hold at every look.",
)
_FIXED_THRESHOLD = Premise("fixed-threshold", "`threshold` was chosen without these rows.")
_GRADE_IN_RANGE = Premise(
    "bounded-grade", "Every possible grade lies between 0 and `grade_bound`, or 1 without that."
)
_CHECKED_AT_RANDOM = Premise(
    "random-check", "The rows that have a `grade` were chosen at random, whatever the judge said."
)
_ERROR_IN_RANGE = Premise(
    "bounded-error", "Every possible absolute error, seen or not, is at most `error_bound`."
)


class Quantity(NamedTuple):
    """A metric of all rows, of one group's, or across the groups."""

    key: Key
    group: int | None = None
    across: Across | None = None

    @property
    def metric(self) -> Metric:
        """The entry that says how it is computed."""
        return METRICS[self.key.metric]

    @property
    def is_overall(self) -> bool:
        """Whether it is a metric of all rows, whatever their groups."""
        return self.group is None and self.across is None

    def measure(self, rows: ScoredRows, *, together: bool = False) -> Measure:
        """Its limits. `together` says that those of the single groups hold together already."""
        measure = self.for_one_look(rows, together=together)
        if not rows.scope.growing:
            return measure
        if measure.growing is None:
            what = "a mean with a `judge`" if rows.judge is not None else f"`{self.key.metric}`"
            message = f"{what} has no limit that holds at every look; certify it on a fixed table"
            raise InvalidInput("growing", message, code="unsupported")
        return measure.growing

    def for_one_look(self, rows: ScoredRows, *, together: bool = False) -> Measure:
        """Its limits as they would be without `growing`."""
        if self.across is None:
            return self._in_group(rows, self.group)
        if self.across == "gap":
            return Gap(self.parts(rows), together, independent=rows.clusters is None)
        return Extreme(self.parts(rows), self.metric.bad_side, together)

    def parts(self, rows: ScoredRows) -> list[Measure]:
        """The metric in each group."""
        return [self._in_group(rows, group) for group in range(rows.scope.group_count)]

    def _in_group(self, rows: ScoredRows, group: int | None) -> Measure:
        if group is None or rows.by_group[group].size:
            return measure_of(rows if group is None else rows.by_group[group], self.key)
        # The groups that have rows come first.
        return Mean(np.empty(0), self._in_group(rows, 0).possible)

    def evidence(self, rows: ScoredRows) -> Evidence:
        """How the rows that it counts fared. Repeats in a small group vanish among all rows."""
        groups = [self.group]
        if self.across is not None:
            groups += np.argsort(np.bincount(rows["groups"]), kind="stable")[:MAX_SEARCHED].tolist()
        for outcomes, counted in self.metric.evidence(rows, self.key):
            for group in groups:
                inside = None if group is None else rows["groups"] == group
                masks = [each for each in (counted, inside) if each is not None]
                yield outcomes, np.logical_and.reduce(masks) if masks else None

    def subject(self, table: ScoredTable) -> dict[str, Any]:
        """The fields that name it in an answer."""
        group = (
            None if table.groups is None or self.group is None else table.groups.names[self.group]
        )
        named = {"metric": metric_name(self.key.metric, self.across), "group": group}
        if self.metric.detail == "class":
            return named | {"class_": table.class_name(self.key.detail)}
        return (
            named if self.metric.detail is None else named | {self.metric.detail: self.key.detail}
        )

    def covers(self, table: ScoredTable) -> str | None:
        """How many classes and groups it is taken over, if over all of them."""
        counts = []
        if self.metric.averages is not None:
            counts.append(
                _counted(len(averaged_classes(table.rows, self.metric.averages)), "class")
            )
        if self.across is not None:
            counts.append(_counted(table.rows.scope.group_count, "group"))
        return " and ".join(counts) or None

    def words(self, table: ScoredTable) -> str:
        """What is bounded, for a certificate."""
        subject, words = self.subject(table), self.metric.words
        if self.metric.detail == "quantile":
            words = f"{self.key.detail:g} quantile of the {words}"
        elif self.metric.detail == "k":
            words += f", of {self.key.detail:,}"
        elif subject.get("class_") is not None:
            words += f" for class {quoted(str(subject['class_']))}"
        if self.metric.unit == "gain":
            words += " against the baseline"
        if self.group is not None:
            words += f" in group {quoted(str(subject['group']))}"
        if self.across is not None:
            words = f"largest gap in {words}" if self.across == "gap" else f"worst {words}"
        if covers := self.covers(table):
            words += f" over {covers}"
        if table.rows.clusters is None:
            return words
        if self.metric.of_pairs:
            return f"{words}, between rows of two clusters that hold the classes as these do"
        return (
            f"{words}, with each {'row' if table.rows.largest_cluster else 'cluster'} counted once"
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def is_of_one_class(metric: Metric, rows: ScoredRows) -> bool:
    """A single column of scores is for the positive class, which its metrics need not name."""
    return metric.detail == "class" and ("score" not in metric.needs or rows.has_label_sets)


def fits_task(metric: Metric, table: ScoredTable) -> bool:
    """Whether the metric is for this kind of table. Grades stand for right and wrong classes."""
    return metric.task in (None, "regression" if table.task == "regression" else "classification")


def quantity_of(claim: Claim, table: ScoredTable, field: str) -> Quantity:
    """What a claim is about, with its class and its group found in the table."""
    (name, across), metric = NAMES[claim.metric], claim.definition
    if not fits_task(metric, table):
        message = f"`{name}` is for {metric.task}, and this is a {table.task}; see `task`"
        raise InvalidInput(field, message, code="conflict")
    key = Key(name, claim.quantile or claim.k)
    if metric.detail == "class":
        key = _key_of_class(claim, table, f"{field}.class")
    if METRICS[key.metric].averages and table.rows.scope.class_count > MAX_CLASSES:
        message = f"a mean may be over at most {MAX_CLASSES:,} classes"
        raise InvalidInput(field, message, code="too_many")
    if claim.group is None or table.groups is None:
        return Quantity(key, None, across)
    return Quantity(key, table.groups.find(claim.group, f"{field}.group"))


def _key_of_class(claim: Claim, table: ScoredTable, field: str) -> Key:
    name, classes, positive = NAMES[claim.metric][0], table.classes, table.rows.scope.positive
    assert classes is not None
    place = positive if claim.class_ is None else classes.find(claim.class_, field)
    if not is_of_one_class(claim.definition, table.rows):
        if place != positive:
            raise InvalidInput(field, "`score` is for `positive_label`; name that", code="conflict")
        return Key(name)
    if place is not None:
        return Key(name, place)
    means = [mean for mean, metric in METRICS.items() if metric.averages == name]
    if classes.own <= 2 or not means:
        message = f"is needed for `{name}`; give one of {listed(map(str, classes.names))}"
        raise InvalidInput(field, message, code="required")
    return Key(means[0])


def premises(
    table: ScoredTable, measured: dict[Quantity, Measure], *, uses_all_parts: bool
) -> Iterator[Premise]:
    """What the limits of these quantities assume."""
    request, rows = table.request, table.rows
    needs = {need for each in measured for need in each.metric.needs}
    is_graded = request.grade is not None and any("grade" in need for need in needs)
    has_parts = uses_all_parts and (table.classes is not None or table.groups is not None)
    applies = {
        HELD_OUT: True,
        _GROWING: request.growing,
        _COMPLETE: has_parts and (rows.clusters is not None or request.growing),
        _FIXED_THRESHOLD: request.has("threshold") and any("prediction" in n for n in needs),
        _GRADE_IN_RANGE: is_graded,
        _CHECKED_AT_RANDOM: is_graded and request.has("judge"),
        LOSS_IN_RANGE: "loss" in needs,
        _ERROR_IN_RANGE: "error_bound" in needs,
        **{premise: True for each in measured for premise in each.metric.assumes},
        RANDOM_DEAL: any(measure.randomized for measure in measured.values()),
    }
    yield from sampling_premises(rows.clusters, rows.largest_cluster, rows.scope.prevalence)
    yield from (premise for premise, needed in applies.items() if needed)
