"""Chooses the threshold that a request asks for, and says what it gives."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.held_out import HELD_OUT, INDEPENDENT_CLUSTERS, INDEPENDENT_ROWS
from genbound.bounds.premises.verdicts import summarize
from genbound.data.frames import quoted
from genbound.errors import InvalidInput
from genbound.evaluation.choose_threshold.schema import (
    ChooseThresholdRequest,
    ChooseThresholdResult,
)
from genbound.evaluation.choose_threshold.search import (
    Choice,
    Scored,
    for_false_positives,
    for_precision,
    for_recall,
)
from genbound.evaluation.dependence import doubt_independence
from genbound.evaluation.measures import about
from genbound.evaluation.predictions import Columns
from genbound.operations.formula import BoundValues, Premise
from genbound.reports.quoting import quote_confidence
from genbound.results import Series

_FOUND = Premise("threshold-found", "Some threshold is certified to meet the target.")
_FIXED_TARGET = Premise(
    "fixed-target", "The target was chosen before these rows were scored, or among `candidates`."
)
_WORDS = {
    "precision": "precision",
    "recall": "recall",
    "false_positive_rate": "false-positive rate",
    "error": "error among answered rows",
    "answered": "share of rows answered",
}
# What each target is traded against.
_TRADED = {
    "precision": "recall",
    "recall": "precision",
    "false_positive_rate": "recall",
    "error": "answered",
}
_CURVE_POINTS, _CURVE_SAMPLE = 80, 20_000


def choose(request: ChooseThresholdRequest) -> ChooseThresholdResult:
    """Choose the threshold, and certify the metric there."""
    columns = request.columns()
    rows, subject = _read(request, columns)
    target = request.at_most if request.at_least is None else request.at_least
    assert target is not None
    search = {"recall": for_recall, "false_positive_rate": for_false_positives}
    # Each search is for a share that must be high: of right rows, or of negatives kept out.
    share = target if request.at_most is None else float(np.nextafter(1 - target, 1))
    choice = search.get(request.metric, for_precision)(
        rows, share, request.delta / request.candidates
    )
    outcomes = [_outcome(request, rows, choice.threshold)]
    if doubt := doubt_independence(columns, outcomes, declared=request.independent_rows):
        choice = Choice(None, choice.source)
    needed = None if choice.growth is None else about(choice.growth * columns.size)
    cure = doubt or _cure(request, rows, needed)
    clustered = rows.clusters is not None
    quantity = f"{_WORDS[request.metric]}{subject} at the threshold"
    certificate = BoundValues(
        value=target,
        quantity=f"{quantity}, with each cluster counted once" if clustered else quantity,
        trivial=0.0 if request.at_most is None else 1.0,
        direction="lower" if request.at_most is None else "upper",
        delta=request.delta,
        checks=[_FOUND.check(choice.threshold is not None, cure)],
        assumed=[INDEPENDENT_CLUSTERS if clustered else INDEPENDENT_ROWS, HELD_OUT, _FIXED_TARGET],
    ).bound(choice.source)
    measured = _measured_at(request, rows, choice)
    warnings = [*columns.warnings(), *_reversed_scores(request, rows, subject)]
    side = "at least" if request.at_most is None else "at most"
    claim = f"the {_WORDS[request.metric]}{subject} is {side} {target!r}"
    verdict = f"No threshold certifies that {claim}. {cure}"
    if choice.threshold is not None:
        action = "Answer a row" if request.metric == "error" else "Call a row positive"
        traded = _TRADED[request.metric]
        verdict = (
            f"{action} if its score is at least {choice.threshold!r}. With "
            f"{quote_confidence(1 - request.delta)} confidence, {claim} on new "
            f"{'clusters' if clustered else 'rows'}. On these {columns.size:,} rows the "
            f"{_WORDS[traded]} is then {measured[traded] or 0:.4g}."
        )
    return ChooseThresholdResult(
        summary=summarize(verdict, warnings),
        warnings=warnings,
        threshold=choice.threshold,
        certificate=certificate,
        rows_needed=needed,
        measured=measured,
        n=columns.size,
        curves=_curves(request, rows, target, choice.threshold, measured),
    )


def _read(request: ChooseThresholdRequest, columns: Columns) -> tuple[Scored, str]:
    """The rows, and the words that name the positive class."""
    for field in ("label", "prediction"):
        if columns.has_fractions(field):
            raise InvalidInput(
                field, "holds fractions; name a column of classes", code="wrong_type"
            )
    classes, labels = columns.classes("label"), columns.categories("label")[1]
    if request.prediction is not None:
        right, subject = columns.predicted("prediction", classes) == labels, ""
    else:
        positive = classes.needed_positive(request.positive_label)
        right, subject = labels == positive, f" for class {quoted(str(classes.names[positive]))}"
    return Scored(columns.numbers("score"), right, columns.clusters()), subject


def _outcome(
    request: ChooseThresholdRequest, rows: Scored, threshold: float | None
) -> NDArray[Any]:
    """How far each row pulls the metric up or down."""
    if threshold is None:
        return rows.right
    passed = rows.scores >= threshold
    by_class = {"recall": (rows.right, passed), "false_positive_rate": (~rows.right, passed)}
    counted, hits = by_class.get(request.metric, (passed, rows.right))
    return np.where(counted, hits - np.sum(hits & counted) / max(1, counted.sum()), 0)


def _cure(request: ChooseThresholdRequest, rows: Scored, needed: int | None) -> str:
    if needed is not None:
        return f"It would take about {needed:,} rows like these, in all."
    if request.metric == "false_positive_rate" and rows.right.all():
        return "No row is negative; add some."
    if request.prediction is None and not rows.right.any():
        return "No row is positive; add some."
    return "None of those tested meets it even on these rows, so more rows may not help."


def _reversed_scores(request: ChooseThresholdRequest, rows: Scored, subject: str) -> list[str]:
    stride = 1 + len(rows.scores) // _CURVE_SAMPLE
    scores, right = rows.scores[::stride], rows.right[::stride]
    if min(right.sum(), (~right).sum()) < 5 or np.median(scores[right]) >= np.median(
        scores[~right]
    ):
        return []
    if request.prediction is not None:
        return ["`score` is typically lower for right answers. It must be a confidence."]
    return [
        f"`score` is typically lower{subject} than for the other rows. Check `positive_label`: is "
        "this the score of another class?"
    ]


@np.errstate(invalid="ignore")
def _metrics(
    request: ChooseThresholdRequest, hits: NDArray[Any], misses: NDArray[Any], rows: Scored
) -> dict[str, list[float | None]]:
    """From the counts of right and wrong rows that pass each threshold. Every row counts once."""
    size, rights = len(rows.right), np.count_nonzero(rows.right)
    found = {
        "precision": hits / (hits + misses),
        "recall": hits / rights,
        "false_positive_rate": misses / (size - rights),
    }
    if request.metric == "error":
        found = {"error": misses / (hits + misses), "answered": (hits + misses) / size}
    return {name: [None if np.isnan(x) else float(x) for x in xs] for name, xs in found.items()}


def _measured_at(
    request: ChooseThresholdRequest, rows: Scored, choice: Choice
) -> dict[str, float | None]:
    if choice.threshold is None:
        return {}
    passed = rows.scores >= choice.threshold
    hits = np.array([np.count_nonzero(passed & rows.right)], float)
    found = _metrics(request, hits, np.count_nonzero(passed) - hits, rows)
    return {name: values[0] for name, values in found.items()}


def _curves(
    request: ChooseThresholdRequest,
    rows: Scored,
    target: float,
    threshold: float | None,
    measured: dict[str, float | None],
) -> list[Series]:
    """Drawn from at most a sample of each kind of row, with thresholds spread over both."""
    kinds = [rows.scores[mask] for mask in (rows.right, ~rows.right)]
    rng = np.random.default_rng(0)
    samples = [
        np.sort(each if len(each) <= _CURVE_SAMPLE else rng.choice(each, _CURVE_SAMPLE))
        for each in kinds
    ]
    grid = np.unique(np.concatenate([each[:: 1 + len(each) // _CURVE_POINTS] for each in samples]))
    hits, misses = (
        (len(sample) - sample.searchsorted(grid)) * (len(whole) / max(1, len(sample)))
        for sample, whole in zip(samples, kinds, strict=True)
    )
    found, x = _metrics(request, hits, misses, rows), grid.tolist()
    names = [request.metric, _TRADED[request.metric]]
    curves = [Series(label=_WORDS[name], x=x, y=found[name]) for name in names]
    curves.append(Series.level("target", [x[0], x[-1]], target))
    if threshold is not None:
        chosen = [measured[name] for name in names]
        curves.append(Series(label="chosen", x=[threshold] * 2, y=chosen, marked=True))
    return curves
