"""Chooses the threshold that a request asks for, and says what it gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genbound.bounds.premises.held_out import HELD_OUT, sampling_premises
from genbound.bounds.premises.verdicts import summarize
from genbound.data.frames import quoted
from genbound.errors import InvalidInput
from genbound.evaluation.choose_threshold.measured import (
    TRADED,
    WORDS,
    by_kind,
    curves,
    measured_at,
)
from genbound.evaluation.choose_threshold.schema import (
    ChooseThresholdRequest,
    ChooseThresholdResult,
)
from genbound.evaluation.choose_threshold.search import (
    CertifiedSet,
    Scored,
    for_false_positives,
    for_precision,
    for_recall,
)
from genbound.evaluation.dependence import DependenceGuard, checked_largest_cluster
from genbound.evaluation.evaluate.doubts import unused_weights
from genbound.evaluation.measures import about, meets
from genbound.evaluation.predictions import Columns
from genbound.evaluation.prevalence import prevalence_range
from genbound.numerics.notation import Floats, Indices
from genbound.operations.formula import BoundValues, Premise
from genbound.operations.operation import Progress
from genbound.reports.quoting import quote_confidence
from genbound.results import Series

_FOUND = Premise("threshold-found", "Some threshold is certified to meet the target.")
_FIXED_TARGET = Premise(
    "fixed-target", "The target was chosen before these rows were scored, or among `candidates`."
)
_SEARCHES = {
    "precision": for_precision,
    "error": for_precision,
    "recall": for_recall,
    "false_positive_rate": for_false_positives,
}


class _OtherReading(NamedTuple):
    """A way to read the table that the request leaves open, and the question that settles it."""

    rows: Scored
    question: str


@dataclass(frozen=True)
class _Decision:
    """The threshold, if any, and what was taken into account beyond the request's own reading."""

    own: CertifiedSet
    threshold: float | None
    # Why the threshold is more cautious than the request's own reading allows, or is withheld.
    question: str | None = None


def choose(request: ChooseThresholdRequest, progress: Progress) -> ChooseThresholdResult:
    """Choose the threshold, and certify the metric there."""
    columns = request.columns()
    rows, subject = _read(request, columns)
    decision = _decide(request, columns, rows)
    samples = by_kind(rows)
    warnings = [*columns.warnings(), *_reversed_scores(request, samples, subject)]
    if not request.ignore_weights:
        decision = _with_weights(request, columns, rows, decision, warnings)
    threshold, growth = decision.threshold, None if decision.question else decision.own.growth
    units = None if rows.clusters is None else int(rows.clusters.max()) + 1
    needed = [about(growth * each) if growth and each else None for each in (columns.size, units)]
    cure = decision.question or _cure(request, rows, *needed)
    quantity = f"{WORDS[request.metric]}{subject}{_how_counted(request, columns)}"
    side = "at least" if request.side == "lower" else "at most"
    claim = f"the {quantity} is {side} {request.target!r}"
    assumed = [*sampling_premises(rows.clusters, rows.largest_cluster, rows.prevalence), HELD_OUT]
    certificate = BoundValues(
        value=request.target,
        quantity=f"{quantity}, at the threshold",
        trivial=0.0 if request.side == "lower" else 1.0,
        direction=request.side,
        delta=request.delta,
        checks=[_FOUND.check(threshold is not None, cure)],
        assumed=[*assumed, _FIXED_TARGET],
    ).bound(decision.own.source)
    lines = [f"No threshold certifies that {claim}.", cure]
    measured, series = {}, curves(request.metric, rows, samples, request.target)
    if threshold is not None:
        measured = measured_at(request.metric, rows, threshold)
        lines = list(_describe(request, decision, claim, measured, columns.size))
        chosen = [measured[name] for name in (request.metric, TRADED[request.metric])]
        series.append(Series(label="chosen", x=[threshold] * 2, y=chosen, marked=True))
    return ChooseThresholdResult(
        summary=summarize("\n".join(lines), warnings),
        warnings=warnings,
        threshold=threshold,
        certificate=certificate,
        rows_needed=needed[0],
        clusters_needed=needed[1],
        measured=measured,
        n=columns.size,
        curves=series,
    )


def _read(request: ChooseThresholdRequest, columns: Columns) -> tuple[Scored, str]:
    """The rows, and the words that name the positive class."""
    for field in ("label", "prediction"):
        if columns.has_fractions(field):
            raise InvalidInput(
                field, "holds fractions; name a column of classes", code="wrong_type"
            )
    classes, labels = columns.classes("label"), columns.categories("label")[1]
    if request.prevalence is not None and classes.own != 2:
        message = f"needs labels of exactly two classes, and there are {classes.own:,}"
        raise InvalidInput("prevalence", message, code="unsupported")
    if request.prediction is not None:
        right, subject = columns.predicted("prediction", classes) == labels, ""
    else:
        positive = classes.needed_positive(request.positive_label)
        right, subject = labels == positive, f" for class {quoted(str(classes.names[positive]))}"
    clusters = columns.clusters()
    largest = checked_largest_cluster(clusters, request.per, request.largest_cluster)
    prevalence = None if request.prevalence is None else prevalence_range(request.prevalence)
    return Scored(columns.numbers("score"), right, clusters, largest, prevalence), subject


def _decide(request: ChooseThresholdRequest, columns: Columns, rows: Scored) -> _Decision:
    """The most useful threshold that is certified however the open questions are answered."""
    # Each search is for a share that must be high: of right rows, or of negatives kept out.
    share = (
        request.target if request.side == "lower" else float(np.nextafter(1 - request.target, 1))
    )

    def search(reading: Scored) -> CertifiedSet:
        return _SEARCHES[request.metric](reading, share, request.delta / request.candidates)

    choices = [search(rows)]
    decision = _Decision(choices[0], _most_useful(request, choices))
    for other in _other_readings(request, columns, rows, decision.threshold):
        if decision.threshold is not None:
            choices.append(search(other.rows))
            threshold = _most_useful(request, choices)
            if threshold != decision.threshold:
                decision = _Decision(decision.own, threshold, other.question)
        elif decision.question is None and other.rows.clusters is not rows.clusters:
            # More rows from the same sources would not help, so no number of rows is named.
            return _Decision(decision.own, None, other.question)
    return decision


def _most_useful(request: ChooseThresholdRequest, choices: list[CertifiedSet]) -> float | None:
    offered = np.concatenate([each.thresholds for each in choices])
    agreed = offered[np.logical_and.reduce([each.certifies(offered) for each in choices])]
    if not len(agreed):
        return None
    return float(agreed.max() if request.metric == "recall" else agreed.min())


def _other_readings(
    request: ChooseThresholdRequest, columns: Columns, rows: Scored, threshold: float | None
) -> Iterator[_OtherReading]:
    """Each row counted once, unless `per` is given; and each suspect column as the clusters."""

    def for_each_row(clusters: Indices) -> Scored:
        return rows._replace(clusters=clusters, largest_cluster=int(np.bincount(clusters).max()))

    if rows.clusters is not None and request.per is None:
        yield _OtherReading(
            for_each_row(rows.clusters),
            f"The answer differs if each row counts once, not each {quoted(str(request.cluster))}. "
            'Set `per` to "cluster"; or to "row", with `largest_cluster`.',
        )
    guard = DependenceGuard(columns, declared=request.independent_rows)
    if not guard.has_candidates:
        return
    # Without a threshold there are no errors to compare, and only the other signs can show.
    passed = rows.scores >= (-np.inf if threshold is None else threshold)
    evidence = {
        "recall": [(passed, rows.right)],
        "false_positive_rate": [(passed, ~rows.right)],
    }.get(request.metric, [(rows.right | (threshold is None), passed)])
    if rows.prevalence is not None and _SEARCHES[request.metric] is for_precision:
        evidence += [(passed, rows.right), (passed, ~rows.right)]
    for suspect in {s.column: s for each in evidence for s in guard.suspects(*each)}.values():
        if request.per != "row":
            yield _OtherReading(rows._replace(clusters=suspect.codes), suspect.sentence)
        if request.per != "cluster":
            yield _OtherReading(for_each_row(suspect.codes), suspect.sentence)


def _with_weights(
    request: ChooseThresholdRequest,
    columns: Columns,
    rows: Scored,
    decision: _Decision,
    warnings: list[str],
) -> _Decision:
    """Warns of a column that seems to hold weights, and withholds a threshold that they refute."""
    if (found := unused_weights(columns)) is None:
        return decision
    warnings.append(
        f"column {quoted(found[0])} is not used as weights. If the table was sampled by class, set "
        "`prevalence`. If the rows do count alike, set `ignore_weights`."
    )
    if decision.threshold is None:
        return decision
    weighted = measured_at(request.metric, rows, decision.threshold, found[1])[request.metric]
    if weighted is not None and meets(weighted, request.side, request.target):
        return decision
    question = f"The best one would miss the target with the weights in column {quoted(found[0])}."
    return _Decision(decision.own, None, question)


def _how_counted(request: ChooseThresholdRequest, columns: Columns) -> str:
    words = ""
    if request.cluster is not None:
        unit = "row" if request.per == "row" else quoted(columns.infos("cluster")[0].name)
        words = f" for each {unit}"
    if request.prevalence is not None and _SEARCHES[request.metric] is for_precision:
        ends = dict.fromkeys(map(repr, prevalence_range(request.prevalence)))
        words += f" at a prevalence of {' to '.join(ends)}"
    return words


def _describe(
    request: ChooseThresholdRequest,
    decision: _Decision,
    claim: str,
    measured: dict[str, float | None],
    size: int,
) -> Iterator[str]:
    action = "Answer a row" if request.metric == "error" else "Call a row positive"
    yield f"{action} if its score is at least {decision.threshold!r}."
    new = "rows" if request.cluster is None else "clusters"
    yield f"With {quote_confidence(1 - request.delta)} confidence, {claim} on new {new}."
    traded, weighted = TRADED[request.metric], ""
    if request.prevalence is not None and traded != "recall":
        weighted = f", weighted to a prevalence of {np.mean(request.prevalence):g},"
    price = measured[traded] or 0
    yield f"On these {size:,} rows{weighted} the {WORDS[traded]} is then {price:.4g}."
    if decision.question:
        yield "The threshold allows for the following doubt. Settling it may give a better one."
        yield decision.question


def _cure(
    request: ChooseThresholdRequest, rows: Scored, needed: int | None, clusters: int | None
) -> str:
    if needed is not None:
        size = f"{needed:,} rows" if clusters is None else f"{clusters:,} clusters"
        return (
            f"A fresh set of about {size} like these would be likely to give one. Adding rows to "
            "this table and trying again would be a second try, to be counted in `candidates`."
        )
    if request.metric == "false_positive_rate" and rows.right.all():
        return "No row is negative; add some."
    if request.prediction is None and not rows.right.any():
        return "No row is positive; add some."
    return "None of those tested meets it even on these rows, so more rows may not help."


def _reversed_scores(
    request: ChooseThresholdRequest, samples: list[Floats], subject: str
) -> list[str]:
    rights, wrongs = samples
    if min(len(rights), len(wrongs)) < 5 or np.median(rights) >= np.median(wrongs):
        return []
    if request.prediction is not None:
        return ["`score` is typically lower for right answers. It must be a confidence."]
    return [
        f"`score` is typically lower{subject} than for the other rows. Check `positive_label`: is "
        "this the score of another class?"
    ]
