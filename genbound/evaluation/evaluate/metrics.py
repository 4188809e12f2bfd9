"""The metrics. Each is one entry, which says what it needs and how it is computed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genbound.errors import InvalidInput
from genbound.evaluation import measures
from genbound.evaluation.evaluate.rows import Key, Mask, ScoredRows
from genbound.evaluation.measures import UNIT, Measure, Range
from genbound.numerics.notation import Floats
from genbound.operations.formula import Premise
from genbound.reports.quoting import Direction

Task = Literal["classification", "multilabel", "regression"]
Across = Literal["worst", "gap"]
# How each row fared, and which rows count: what is searched for rows that are tied together.
Evidence: TypeAlias = Iterator[tuple[NDArray[Any], Mask | None]]

# So many of the rarest classes, or the smallest groups, are searched on their own.
MAX_SEARCHED = 12
# The cells of a class's confusion matrix, as `ScoredRows.cells` numbers them.
TN, FP, FN, TP = range(4)


@dataclass(frozen=True)
class Metric:
    """A quantity that can be certified."""

    words: str
    # The request's fields that it needs. Either of `a|b` will do.
    needs: tuple[str, ...]
    measure: Callable[[ScoredRows, Key], Measure]
    evidence: Callable[[ScoredRows, Key], Evidence]
    higher_is_better: bool = True
    # True if neither side is better. Its "worst" group is then the lowest only by convention.
    is_neutral: bool = False
    # `classification` covers several labels a row too.
    task: Task | None = None
    # What it is measured in. Metrics of one unit share a plot.
    unit: str = "share"
    # What stands in the brackets of `recall[fraud]`.
    detail: Literal["class", "quantile", "k"] | None = None
    # The metric whose limits give this one's, so that in the table it takes no share of δ.
    follows: str | None = None
    # False if the table lists it only when it is claimed.
    always_listed: bool = True
    # Of a mean over classes: the metric that it averages.
    averages: str | None = None
    # Whether a class that is only ever predicted has this metric too.
    of_predicted_classes: bool = False
    # Whether it compares two rows, as AUC does, and is no mean over single ones.
    of_pairs: bool = False
    # What it assumes beyond what its `needs` do.
    assumes: tuple[Premise, ...] = ()

    @property
    def bad_side(self) -> Direction:
        """The side on which a value is worse."""
        return "lower" if self.higher_is_better else "upper"


def measure_of(rows: ScoredRows, key: Key) -> Measure:
    """The metric on these rows, with limits for a single look at them."""
    if key not in rows.measures:
        build = METRICS[key.metric].measure
        rows.measures[key] = build(rows, key)
    return rows.measures[key]


class _Averaged(NamedTuple):
    """What a mean is taken of."""

    values: NDArray[Any]
    possible: Range = UNIT
    eligible: Mask | None = None
    # The judge's values for all rows, if `values` is NaN in most.
    judge: Floats | None = None


def _mean(
    words: str,
    needs: tuple[str, ...],
    averaged: Callable[[ScoredRows, Key], _Averaged],
    **traits: Any,
) -> Metric:
    def measure(rows: ScoredRows, key: Key) -> Measure:
        values, possible, eligible, judge = averaged(rows, key)
        if judge is None:
            return rows.mean(values, eligible, possible)
        return rows.judged_mean(values, judge, possible)

    def evidence(rows: ScoredRows, key: Key) -> Evidence:
        values, _, eligible, judge = averaged(rows, key)
        if judge is not None:
            yield judge, None
            values, eligible = np.nan_to_num(values), ~np.isnan(values)
        yield values, eligible
        if eligible is None and rows.scope.prevalence is not None:
            yield from ((values, rows.is_class(place)) for place in range(2))

    return Metric(words, needs, measure, evidence, **traits)


def _grades(rows: ScoredRows, _: Key) -> _Averaged:
    return _Averaged(rows["grades"], Range(0.0, rows.scope.grade_bound), judge=rows.judge)


def _grade_gains(rows: ScoredRows, _: Key) -> _Averaged:
    gains, top = (
        np.subtract(rows["grades"], rows["baseline_grades"], dtype=float),
        rows.scope.grade_bound,
    )
    judge = None if rows.judge is None else rows.judge - rows["baseline_judge"]
    return _Averaged(gains, Range(-top, top), judge=judge)


def _need_right_or_wrong(rows: ScoredRows, key: Key) -> None:
    if not rows.scope.grades_are_right_or_wrong:
        message = f"`{key.metric}` needs grades of 0 and 1; claim the mean `grade` instead"
        raise InvalidInput("grade", message, code="wrong_type")


def _right(rows: ScoredRows, key: Key) -> _Averaged:
    _need_right_or_wrong(rows, key)
    return _grades(rows, key)


def _accuracy_gains(rows: ScoredRows, key: Key) -> _Averaged:
    _need_right_or_wrong(rows, key)
    return _grade_gains(rows, key)


def _recall_gains(rows: ScoredRows, key: Key) -> _Averaged:
    own, other = (rows.is_class(key.detail, n) for n in ("predictions", "baseline_predictions"))
    gains = np.subtract(own, other, dtype=float)
    return _Averaged(gains, Range(-1.0, 1.0), rows.is_class(key.detail))


def _squared_misses(rows: ScoredRows, key: Key) -> _Averaged:
    if not rows.scope.scores_are_probabilities:
        message = "`brier` needs a `score` between 0 and 1; give probabilities"
        raise InvalidInput("score", message, code="wrong_type")
    return _Averaged(np.square(rows.scores_of(key.detail) - rows.is_class(key.detail)))


def _losses(rows: ScoredRows, _: Key) -> _Averaged:
    return _Averaged(rows["losses"], Range(0.0, rows.scope.loss_bound))


def _loss_gains(rows: ScoredRows, _: Key) -> _Averaged:
    top = rows.scope.loss_bound
    return _Averaged(rows["baseline_losses"] - rows["losses"], Range(-top, top))


def _errors(rows: ScoredRows, _: Key) -> _Averaged:
    return _Averaged(rows["errors"], Range(0.0, rows.scope.error_bound))


def _squared_errors(rows: ScoredRows, _: Key) -> _Averaged:
    return _Averaged(np.square(rows["errors"]), Range(0.0, rows.scope.error_bound**2))


def _error_gains(rows: ScoredRows, _: Key) -> _Averaged:
    top = rows.scope.error_bound
    return _Averaged(rows["baseline_errors"] - rows["errors"], Range(-top, top))


def _share(
    name: str,
    words: str,
    counted: list[int],
    eligible: list[int],
    finish: Callable[[Measure], Measure] = lambda share: share,
    **traits: Any,
) -> Metric:
    """The share of a class's `eligible` cells that its `counted` cells hold."""
    # Sampling by class changes a share only if it mixes the class's rows with the others.
    mixes_classes = min(eligible) < FN <= max(eligible)

    def masks(rows: ScoredRows, key: Key) -> tuple[Mask, Mask]:
        cells = rows.cells(key.detail)
        return np.isin(range(4), counted)[cells], np.isin(range(4), eligible)[cells]

    def measure(rows: ScoredRows, key: Key) -> Measure:
        if mixes_classes and rows.scope.prevalence is not None:
            rates = (
                measure_of(rows, Key(n, key.detail)) for n in ("recall", "false_positive_rate")
            )
            return rows.at_prevalence(name, key.detail, *rates)
        if rows.clusters is not None:
            return finish(rows.mean(*masks(rows, key)))
        counts = rows.cell_counts[key.detail]
        return finish(measures.Proportion(int(counts[counted].sum()), int(counts[eligible].sum())))

    def evidence(rows: ScoredRows, key: Key) -> Evidence:
        yield masks(rows, key)
        if mixes_classes and rows.scope.prevalence is not None:
            yield from ((rows["grades"], rows.is_class(place)) for place in range(2))

    traits |= {"task": "classification", "detail": "class"}
    return Metric(words, ("prediction",), measure, evidence, **traits)


def _complement(words: str, name: str, base: Metric, **traits: Any) -> Metric:
    """One less the metric `base`, whose entry is called `name`."""

    def measure(rows: ScoredRows, key: Key) -> Measure:
        return measures.Complement(measure_of(rows, key._replace(metric=name)))

    traits |= {"higher_is_better": not base.higher_is_better, "follows": name}
    return replace(base, words=words, measure=measure, **traits)


def averaged_classes(rows: ScoredRows, name: str) -> list[int]:
    """The classes over which a mean of the metric `name` is taken."""
    scope = rows.scope
    return scope.seen_classes if METRICS[name].of_predicted_classes else [*scope.labelled_classes]


def class_shares(rows: ScoredRows, name: str) -> int:
    """Into how many parts a metric's δ is cut for the classes, which the rows themselves reveal.

    F1's errors can bring further classes to light, and the factor 2 pays for that.
    """
    return rows.scope.class_count * (2 if name == "f1" else 1)


def classes_are_disjoint(rows: ScoredRows) -> bool:
    """Whether the classes' rows are independent of each other, so that their errors cancel."""
    return rows.clusters is None and not rows.has_label_sets and rows.scope.prevalence is None


def _class_mean(
    words: str,
    name: str,
    pooled: Callable[[ScoredRows, list[int], list[Measure]], Measure] | None,
    **traits: Any,
) -> Metric:
    """The mean of the metric `name` over classes. `pooled` is narrower, for disjoint classes."""

    def measure(rows: ScoredRows, key: Key) -> Measure:
        classes = averaged_classes(rows, name)
        parts = [measure_of(rows, Key(name, place)) for place in classes]
        is_whole = all(part.estimate is not None for part in parts)
        if pooled and is_whole and classes_are_disjoint(rows) and not key.from_classes:
            return pooled(rows, classes, parts)
        return measures.Average(parts, class_shares(rows, name))

    def evidence(rows: ScoredRows, _: Key) -> Evidence:
        yield rows["grades"], None
        for place in rarest_classes(rows):
            yield from METRICS[name].evidence(rows, Key(name, place))

    traits |= {"task": "classification", "averages": name, "follows": None if pooled else name}
    return Metric(words, ("prediction",), measure, evidence, **traits)


def rarest_classes(rows: ScoredRows) -> list[int]:
    """Repeats within a rare class vanish among all rows, so these are searched on their own."""
    sizes = rows.cell_counts[rows.scope.labelled_classes][:, [FN, TP]].sum(axis=1)
    return [int(place) for place in np.argsort(sizes, kind="stable")[:MAX_SEARCHED]]


def _mean_of_shares(rows: ScoredRows, classes: list[int], parts: list[Any]) -> Measure:
    return measures.ClassMean(parts)


def _mean_f1(rows: ScoredRows, classes: list[int], parts: list[Measure]) -> Measure:
    return measures.mean_f1(rows["labels"], rows["predictions"], classes)


def _area(words: str, *compared: str, **traits: Any) -> Metric:
    """The AUC of the one array that is `compared`, or that of the first less that of the second."""

    def measure(rows: ScoredRows, key: Key) -> Measure:
        rows.refuse_mean_for_each_row("AUC")
        scores, *baseline = (rows.scores_of(key.detail, name) for name in compared)
        return measures.auc_of(scores, rows.is_class(key.detail), rows.clusters, *baseline)

    def evidence(rows: ScoredRows, key: Key) -> Evidence:
        positive = rows.is_class(key.detail)
        for side in (positive, ~positive) if 0 < positive.sum() < rows.size else ():
            own, *other = (_placed(rows.scores_of(key.detail, name), ~side) for name in compared)
            yield own - sum(other), side

    needs = ("score", "baseline")[: len(compared)]
    traits |= {"task": "classification", "detail": "class", "of_pairs": True}
    return Metric(words, needs, measure, evidence, **traits)


def _placed(scores: Floats, rivals: Mask) -> NDArray[Any]:
    """About how many hundredths of the rivals each score lies above."""
    marks = np.sort(scores[rivals])
    return np.searchsorted(marks[np.linspace(0, len(marks) - 1, 100).astype(int)], scores)


def _error_quantile(rows: ScoredRows, key: Key) -> Measure:
    return measures.Quantile(*rows.ordered_errors, key.detail, rows.largest_cluster)


def _below_quantile(rows: ScoredRows, key: Key) -> Evidence:
    yield rows["errors"] <= np.quantile(rows["errors"], key.detail), None


def _pass_at(rows: ScoredRows, key: Key) -> Measure:
    _need_right_or_wrong(rows, key)
    if rows.judge is not None:
        raise InvalidInput(
            "judge", "cannot stand in for the tries of `pass_at`", code="unsupported"
        )
    rows.refuse_mean_for_each_row("`pass_at`")
    questions = rows["questions"]
    chances = measures.pass_at(key.detail, rows["grades"] == 1, questions)
    assert isinstance(chances, measures.Mean)
    # Each question counts once, however many tries it has.
    first = np.unique(questions, return_index=True)[1]
    return measures.mean_of(chances.values, None if rows.clusters is None else rows.clusters[first])


_GRADED = ("prediction|grade",)
_ACCURACY = _mean("accuracy", _GRADED, _right, task="classification")
_RECALL = _share("recall", "recall", [TP], [TP, FN])
_FALSE_POSITIVE_RATE = _share(
    "false_positive_rate", "false-positive rate", [FP], [FP, TN], higher_is_better=False
)
_MEAN_RECALL = _class_mean("mean recall", "recall", _mean_of_shares)
_OF_ERRORS: dict[str, Any] = {"task": "regression", "higher_is_better": False}
_CLASS_GAIN: dict[str, Any] = {"task": "classification", "unit": "gain"}

METRICS: dict[str, Metric] = {
    "accuracy": _ACCURACY,
    "error": _complement("error rate", "accuracy", _ACCURACY),
    "precision": _share("precision", "precision", [TP], [TP, FP], of_predicted_classes=True),
    "recall": _RECALL,
    "f1": _share("f1", "F1", [TP], [TP, FP, FN], measures.F1, of_predicted_classes=True),
    "false_positive_rate": _FALSE_POSITIVE_RATE,
    "sensitivity": replace(_RECALL, words="sensitivity", follows="recall", always_listed=False),
    "specificity": _complement(
        "specificity", "false_positive_rate", _FALSE_POSITIVE_RATE, always_listed=False
    ),
    "false_negative_rate": _complement(
        "false-negative rate", "recall", _RECALL, always_listed=False
    ),
    "npv": _share("npv", "negative predictive value", [TN], [TN, FN], always_listed=False),
    "selection_rate": _share(
        "selection_rate",
        "selection rate",
        [TP, FP],
        [TP, FP, FN, TN],
        always_listed=False,
        is_neutral=True,
    ),
    "macro_precision": _class_mean("mean precision", "precision", _mean_of_shares),
    "macro_recall": _MEAN_RECALL,
    "macro_f1": _class_mean("mean F1", "f1", _mean_f1),
    "macro_false_positive_rate": _class_mean(
        "mean false-positive rate", "false_positive_rate", None, higher_is_better=False
    ),
    "balanced_accuracy": replace(
        _MEAN_RECALL, words="balanced accuracy", follows="macro_recall", always_listed=False
    ),
    "auc": _area("AUC", "scores"),
    "brier": _mean(
        "Brier score",
        ("score",),
        _squared_misses,
        task="classification",
        detail="class",
        higher_is_better=False,
        assumes=(Premise("probability", "Every possible score lies between 0 and 1."),),
    ),
    "grade": _mean("mean grade", ("grade",), _grades, unit="grade", follows="accuracy"),
    "pass_at": Metric(
        "chance that some try passes",
        ("grade", "cluster"),
        _pass_at,
        _ACCURACY.evidence,
        detail="k",
        assumes=(Premise("fixed-tries", "The number of tries did not depend on how they went."),),
        always_listed=False,
    ),
    "loss": _mean("mean loss", ("loss",), _losses, unit="loss", higher_is_better=False),
    "error_quantile": Metric(
        "absolute error",
        ("prediction",),
        _error_quantile,
        _below_quantile,
        unit="error",
        detail="quantile",
        **_OF_ERRORS,
    ),
    "mean_absolute_error": _mean(
        "mean absolute error", ("prediction", "error_bound"), _errors, unit="error", **_OF_ERRORS
    ),
    "mean_squared_error": _mean(
        "mean squared error",
        ("prediction", "error_bound"),
        _squared_errors,
        unit="squared-error",
        **_OF_ERRORS,
    ),
    "accuracy_gain": _mean(
        "gain in accuracy", (*_GRADED, "baseline"), _accuracy_gains, **_CLASS_GAIN
    ),
    "recall_gain": _mean(
        "gain in recall", ("prediction", "baseline"), _recall_gains, detail="class", **_CLASS_GAIN
    ),
    "auc_gain": _area("gain in AUC", "scores", "baseline_scores", unit="gain"),
    "grade_gain": _mean(
        "gain in mean grade",
        ("grade", "baseline"),
        _grade_gains,
        unit="gain",
        follows="accuracy_gain",
    ),
    "loss_gain": _mean("fall in mean loss", ("loss", "baseline"), _loss_gains, unit="gain"),
    "mean_absolute_error_gain": _mean(
        "fall in mean absolute error",
        ("prediction", "baseline", "error_bound"),
        _error_gains,
        task="regression",
        unit="gain",
    ),
}


def metric_name(base: str, across: Across | None) -> str:
    """The name of a metric in its worst group, of its gap between groups, or its own."""
    return {None: base, "worst": f"worst_group_{base}", "gap": f"{base}_gap"}[across]


_ACROSS: list[Across | None] = [None, "worst", "gap"]
# Every name that a claim may use: the metric that it is built on, and how it looks across groups.
NAMES = {metric_name(base, across): (base, across) for across in _ACROSS for base in METRICS}
