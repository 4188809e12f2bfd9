"""Turns the columns of a request's table into the arrays that the metrics are computed from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.held_out import CODED_APART, check_not_read_off
from genbound.bounds.premises.verdicts import check_losses
from genbound.data.arrays import Array
from genbound.data.classes import Classes, ClassName
from genbound.errors import InvalidInput
from genbound.evaluation.dependence import doubt_independence
from genbound.evaluation.evaluate.baseline import doubt_classes, doubt_losses, doubt_values
from genbound.evaluation.evaluate.schema import METRICS, NAMES, EvaluateRequest, Task
from genbound.evaluation.predictions import Columns
from genbound.numerics.notation import Floats, Indices

MOST_GROUPS = 1000


@dataclass(eq=False)
class Outcomes:
    """An entry for each row. Classes and clusters are numbered from 0."""

    size: int
    labels: Indices | None = None
    predictions: Indices | None = None
    baseline_predictions: Indices | None = None
    scores: Floats | None = None
    losses: Floats | None = None
    baseline_losses: Floats | None = None
    # A regression's true values, and the absolute errors.
    values: Floats | None = None
    errors: Floats | None = None
    baseline_errors: Floats | None = None
    clusters: Indices | None = None

    def take(self, rows: Indices) -> "Outcomes":
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        if self.clusters is not None:
            arrays["clusters"] = np.unique(arrays["clusters"], return_inverse=True)[1]
        return Outcomes(len(rows), **arrays)


@dataclass(eq=False)
class Reading:
    outcomes: Outcomes
    task: Task | None = None
    classes: Classes | None = None
    positive: int | None = None
    groups: Classes | None = None
    # The outcomes of each of `groups`.
    by_group: list[Outcomes] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Why no metric can be certified, and why no gain can.
    row_doubt: str | None = None
    baseline_doubt: str | None = None

    def doubt(self, metric: str) -> str | None:
        return self.row_doubt or (self.baseline_doubt if METRICS[metric].unit == "gain" else None)

    @cached_property
    def cluster_count(self) -> int | None:
        clusters = self.outcomes.clusters
        return None if clusters is None else int(clusters.max()) + 1

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes.names)

    def class_name(self, place: int | None) -> ClassName | None:
        return None if self.classes is None or place is None else self.classes.names[place]


def read(request: EvaluateRequest) -> Reading:
    columns = request.columns()
    reading = Reading(Outcomes(columns.size, clusters=columns.clusters()), _task(request, columns))
    if reading.task == "classification":
        _read_classes(request, columns, reading)
    elif reading.task == "regression":
        _read_errors(request, columns, reading)
    if request.loss is not None:
        _read_losses(request, columns, reading)
    reading.warnings += columns.warnings()
    outcomes = _outcomes(reading.outcomes, reading.positive)
    reading.row_doubt = doubt_independence(columns, outcomes, declared=request.independent_rows)
    if request.weak_baseline:
        reading.baseline_doubt = None
    if request.group is not None:
        _read_groups(columns, reading)
    return reading


def _task(request: EvaluateRequest, columns: Columns) -> Task | None:
    if request.prediction is None and request.score is None:
        return None
    claimed = {METRICS[NAMES[claim.metric][0]].task for claim in request.claims}
    task = request.task
    if task is None and (request.error_bound is not None or "regression" in claimed):
        task = "regression"
    if task is None and columns.has_fractions("label"):
        task = "regression"
    for name in ("prediction", "baseline"):
        if task == "regression" or not request.has("prediction") or not columns.has_fractions(name):
            continue
        values, found = columns.numbers(name), columns.categories("label")[0]
        like_scores = len(found) <= 2 or (values.min() >= 0 and values.max() <= 1)
        if task is None and not like_scores and found.dtype.kind != "U":
            task = "regression"
        elif not columns.has_fractions("label"):
            raise InvalidInput(
                name,
                "holds fractions, but the labels are classes. Give probabilities as `score`, with "
                "a `threshold` for accuracy and recall; for a regression, set `task`",
            )
    if task == "regression" and request.score is not None:
        raise InvalidInput("score", "is for classes, and this is a regression; see `task`")
    return task or "classification"


def _read_classes(request: EvaluateRequest, columns: Columns, reading: Reading) -> None:
    rows, labels = reading.outcomes, columns.categories("label")[1]
    rows.labels, reading.classes = labels, (classes := columns.classes("label"))
    if request.prediction is not None:
        rows.predictions = columns.predicted("prediction", classes)
        if 10 * np.sum(rows.predictions >= classes.own) > columns.size:
            reading.warnings.append(CODED_APART)
    if request.baseline is not None and request.has("prediction"):
        rows.baseline_predictions = columns.predicted("baseline", classes)
        reading.baseline_doubt = doubt_classes(request.baseline, rows.baseline_predictions, labels)
    if request.score is None:
        reading.positive = classes.positive(request.positive_label)
    else:
        rows.scores = columns.numbers("score")
        reading.positive = positive = classes.needed_positive(request.positive_label)
        if request.threshold is not None:
            _make_two(classes)
            rows.predictions = np.where(rows.scores >= request.threshold, positive, 1 - positive)
    for place, claim in enumerate(request.claims):
        if claim.class_ is not None:
            classes.find_class(claim.class_, f"claims.{place}.class")


def _make_two(classes: Classes) -> None:
    if len(classes.names) > 2:
        raise InvalidInput(
            "threshold",
            f"decides between two classes, and there are {len(classes.names):,}; give "
            "`prediction`, or labels that only say whether a row is positive",
        )
    if len(classes.names) == 1:
        classes.add(f"not {classes.names[0]}")


@np.errstate(all="ignore")
def _outcomes(rows: Outcomes, positive: int | None) -> list[NDArray[Any]]:
    """Each has a number for how each row fared."""
    found = [each for each in (rows.errors, rows.losses) if each is not None]
    if rows.predictions is not None:
        found.append(rows.predictions != rows.labels)
    if rows.scores is not None:
        # How far the row pulls the two classes' mean scores apart.
        side = np.asarray(rows.labels == positive, np.intp)
        sizes = np.bincount(side)
        means = np.bincount(side, rows.scores) / sizes
        found.append((2 * side - 1) * (rows.scores - means[side]) / sizes[side])
    return found


def _read_errors(request: EvaluateRequest, columns: Columns, reading: Reading) -> None:
    rows = reading.outcomes
    rows.values = values = columns.numbers("label")

    @np.errstate(over="ignore")
    def errors(name: str) -> Floats:
        found = np.abs(columns.numbers(name) - values)
        if request.error_bound is not None and found.max() > request.error_bound:
            raise InvalidInput(
                "error_bound",
                f"`{name}` is off by {found.max():.9g} in one row; set this to the most that an "
                "error can ever be, not the most seen. Without such a limit, use `error_quantile`",
            )
        if found.max() > 1e150:
            raise InvalidInput(name, "is off by more than 1e150; rescale the columns")
        if request.error_bound is not None:
            check_not_read_off(found.max(keepdims=True), request.error_bound, "error")
        return found

    rows.errors = errors("prediction")
    if request.baseline is not None:
        if request.error_bound is None:
            raise InvalidInput("error_bound", "is needed to compare with `baseline`; add it")
        rows.baseline_errors = errors("baseline")
        reading.baseline_doubt = doubt_values(columns.numbers("baseline"), values)


def _read_losses(request: EvaluateRequest, columns: Columns, reading: Reading) -> None:
    def losses(name: str) -> Floats:
        found = columns.numbers(name)
        check_losses(Array(found), request.loss_bound, name)
        check_not_read_off(found, request.loss_bound, "loss")
        return found

    rows = reading.outcomes
    rows.losses = losses("loss")
    if request.baseline is not None and not request.has("prediction"):
        rows.baseline_losses = losses("baseline")
        reading.baseline_doubt = doubt_losses(rows.baseline_losses, rows.losses, request.loss_bound)


def _read_groups(columns: Columns, reading: Reading) -> None:
    found, codes = columns.categories("group")
    if len(found) > MOST_GROUPS:
        raise InvalidInput(
            "group",
            f"has {len(found):,} values, and at most {MOST_GROUPS:,} groups fit; put them into "
            "bins, or name a column of ids as `cluster`",
        )
    order = np.argsort(codes.astype(np.int16), kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    reading.groups = columns.classes("group")
    reading.by_group = [reading.outcomes.take(rows) for rows in parts]
