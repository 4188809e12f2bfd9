"""Judges the claims, and lists the intervals."""

import math
from collections.abc import Iterator
from typing import Any

from genbound.bounds.premises.held_out import (
    HELD_OUT,
    INDEPENDENT_CLUSTERS,
    INDEPENDENT_ROWS,
    LOSS_IN_RANGE,
)
from genbound.bounds.premises.verdicts import summarize
from genbound.data.frames import listed, quoted
from genbound.errors import InvalidInput
from genbound.evaluation.evaluate.metrics import (
    MOST_CLASSES,
    Key,
    Listing,
    Measures,
    across_groups,
    averaged_classes,
    is_probability,
)
from genbound.evaluation.evaluate.reading import read
from genbound.evaluation.evaluate.schema import (
    METRICS,
    NAMES,
    Across,
    Claim,
    ClaimAnswer,
    EvaluateRequest,
    EvaluateResult,
    MetricInterval,
    metric_name,
)
from genbound.evaluation.evaluate.summary import describe, doubts
from genbound.evaluation.measures import OPPOSITE, Measure, about, meets
from genbound.operations.formula import BoundValues, Check, Premise, finite_or_none
from genbound.operations.operation import Progress
from genbound.reports.quoting import Direction

_FIXED_CLAIMS = Premise("fixed-claims", "The claims were chosen before these rows were scored.")
_FIXED_THRESHOLD = Premise("fixed-threshold", "`threshold` was chosen without these rows.")
_ERROR_IN_RANGE = Premise(
    "bounded-error", "Every possible absolute error, seen or not, is at most `error_bound`."
)
_PROBABILITY = Premise("probability", "Every possible score lies between 0 and 1.")
_COMPLETE = Premise(
    "complete", "Every class and group that a cluster can hold occurs somewhere in the table."
)
_MEASURED = Premise("eligible-rows", "Some row counts towards the metric, in each of its parts.")
_EVERY_GROUP = Premise("every-group", "The metric can be measured in every group.")
_ENOUGH_ROWS = Premise("enough-rows", "There are enough rows for an upper limit on the quantile.")


def evaluate(request: EvaluateRequest, progress: Progress) -> EvaluateResult:
    study = _Evaluation(request)
    claims = [study.judge(claim, f"claims.{place}") for place, claim in enumerate(request.claims)]
    metrics = list(study.intervals(progress))
    warnings = [*study.reading.warnings, *doubts(request, study.reading, study.listing, metrics)]
    listed_metrics = {row.metric for row in metrics}
    return EvaluateResult(
        summary=summarize(describe(request, study.reading, claims, metrics), warnings),
        warnings=warnings,
        passed=all(claim.verdict == "holds" for claim in claims) if claims else None,
        claims=claims,
        metrics=metrics,
        confidence=min(1 - request.delta, math.nextafter(1, 0)),
        task=study.reading.task,
        n=study.reading.outcomes.size,
        clusters=study.clusters,
        conditions=[premise.condition for premise in study.premises(listed_metrics, True)],
    )


def _interval(measure: Measure, delta: float) -> dict[str, Any]:
    if measure.estimate is None:
        return {"estimate": None, "low": None, "high": None}
    low, high = measure.limit("lower", delta), finite_or_none(measure.limit("upper", delta))
    return {"estimate": measure.estimate, "low": low, "high": high}


def _verdict(
    measure: Measure, side: Direction, delta: float, target: float
) -> tuple[Any, float | None]:
    """And, if it is undecided, about how many times as many rows would decide it."""
    if measure.estimate is None:
        return "undecided", None
    if meets(measure.limit(side, delta), side, target):
        return "holds", None
    if not meets(measure.limit(OPPOSITE[side], delta), side, target):
        return "fails", None
    if measure.estimate == target:
        return "undecided", None
    deciding = side if meets(measure.estimate, side, target) else OPPOSITE[side]
    return "undecided", measure.growth_to_decide(deciding, delta, target)


class _Evaluation:
    def __init__(self, request: EvaluateRequest) -> None:
        self.request = request
        self.reading = reading = read(request)
        self.overall = Measures(request, reading, reading.outcomes)
        self.groups = [Measures(request, reading, rows) for rows in reading.by_group]
        self.listing = Listing(request, reading)
        self.clusters = reading.cluster_count

    def premises(self, metrics: set[str], uses_all_parts: bool) -> list[Premise]:
        needs = {need for name in metrics if name in METRICS for need in METRICS[name].needs}
        has_parts = self.reading.classes is not None or self.groups
        applies = {
            INDEPENDENT_ROWS: self.clusters is None,
            INDEPENDENT_CLUSTERS: self.clusters is not None,
            HELD_OUT: True,
            _COMPLETE: self.clusters is not None and uses_all_parts and has_parts,
            _FIXED_THRESHOLD: self.request.threshold is not None and "prediction" in needs,
            LOSS_IN_RANGE: "loss" in needs,
            _ERROR_IN_RANGE: "error_bound" in needs,
            _PROBABILITY: "brier" in metrics,
        }
        return [premise for premise, needed in applies.items() if needed]

    def intervals(self, progress: Progress) -> Iterator[MetricInterval]:
        for key, delta in self.listing.entries(in_group=False):
            yield self._row(key, self.overall[key], delta)
        if self.reading.groups is None:
            return
        entries = list(self.listing.entries(in_group=True))
        across: list[Across] = ["worst", "gap"]
        for done, (key, delta) in enumerate(entries):
            progress(done / len(entries))
            for how in across:
                measure = across_groups(self.groups, key, how, together=True)
                yield self._row(key, measure, delta, across=how)
        for name, group in zip(self.reading.groups.names, self.groups, strict=True):
            yield from (self._row(key, group[key], delta, name) for key, delta in entries)

    def _row(
        self,
        key: Key,
        measure: Measure,
        delta: float,
        group: Any = None,
        across: Across | None = None,
    ) -> MetricInterval:
        status: Any = "estimated" if self.reading.doubt(key.metric) else "certified"
        return MetricInterval(
            metric=metric_name(key.metric, across),
            class_=self.reading.class_name(key.place),
            group=group,
            quantile=key.quantile,
            n=measure.count,
            status="not_applicable" if measure.estimate is None else status,
            **_interval(measure, delta),
        )

    def judge(self, claim: Claim, field: str) -> ClaimAnswer:
        """Each claim has all of δ: a gate that needs them all passes wrongly only if one does."""
        key, across = self._key(claim, field), NAMES[claim.metric][1]
        if across is not None:
            measure = across_groups(self.groups, key, across)
        elif claim.group is not None:
            assert self.reading.groups is not None
            measure = self.groups[self.reading.groups.find(claim.group, f"{field}.group")][key]
        else:
            measure = self.overall[key]
        side: Direction = "upper" if claim.at_least is None else "lower"
        delta, known = self.request.delta / self.request.candidates, measure.estimate is not None
        limit, doubt = measure.limit(side, delta), self.reading.doubt(key.metric)
        verdict, growth = (
            ("undecided", None) if doubt else _verdict(measure, side, delta, claim.target)
        )
        checks = [_MEASURED.check(known, self._why_unmeasured(key, across))]
        if known and across is not None and verdict != "holds":
            checks.append(self._groups_measured(key))
        if key.quantile is not None and known:
            checks.append(
                _ENOUGH_ROWS.check(math.isfinite(limit), "Add rows, or lower `quantile`.")
            )
        uses_all_parts = across is not None or key.metric.startswith("macro_")
        figures = BoundValues(
            value=limit,
            quantity=self._quantity(key, claim, across),
            trivial=measure.possible.end(side),
            direction=side,
            delta=self.request.delta,
            terms={"n": measure.count},
            checks=checks,
            estimated=doubt is not None,
            assumed=[*self.premises({key.metric}, uses_all_parts), _FIXED_CLAIMS],
        )
        named = self.reading.class_name(key.place) if claim.class_ is None else claim.class_
        return ClaimAnswer(
            **dict(claim) | {"metric": metric_name(key.metric, across), "class_": named},
            **_interval(measure, delta),
            verdict=verdict,
            bound=figures.bound(measure.source),
            rows_needed=None if growth is None else about(growth * self.reading.outcomes.size),
        )

    def _groups_measured(self, key: Key) -> Check:
        assert self.reading.groups is not None
        named = zip(self.reading.groups.names, self.groups, strict=True)
        empty = [str(name) for name, group in named if group[key].estimate is None]
        cure = f"It cannot be measured in group {listed(empty[:5])}; add rows there."
        return _EVERY_GROUP.check(not empty, cure)

    def _key(self, claim: Claim, field: str) -> Key:
        name, reading = NAMES[claim.metric][0], self.reading
        metric, classes = METRICS[name], reading.classes
        if metric.task not in (None, reading.task):
            raise InvalidInput(
                field, f"`{name}` is for {metric.task}, and this is a {reading.task}; see `task`"
            )
        if name == "brier" and not is_probability(reading.outcomes.scores):
            raise InvalidInput(field, "`brier` needs a `score` between 0 and 1; give probabilities")
        place = reading.positive
        if classes is not None and claim.class_ is not None:
            place = classes.find(claim.class_, f"{field}.class")
        if metric.needs == ("score",) and place != reading.positive:
            raise InvalidInput(f"{field}.class", "`score` is for `positive_label`; name that class")
        if metric.per_class and place is not None:
            return Key(name, place)
        if metric.per_class:
            assert classes is not None
            if classes.own <= 2 or f"macro_{name}" not in METRICS:
                names = listed(map(str, classes.names))
                raise InvalidInput(f"{field}.class", f"is needed for `{name}`; give one of {names}")
            name = f"macro_{name}"
        if name.startswith("macro_") and reading.class_count > MOST_CLASSES:
            raise InvalidInput(field, f"a mean may be over at most {MOST_CLASSES:,} classes")
        return Key(name, None, claim.quantile, alone=name.startswith("macro_"))

    def _quantity(self, key: Key, claim: Claim, across: Across | None) -> str:
        metric = METRICS[key.metric]
        words = metric.words
        if key.quantile is not None:
            words = f"{key.quantile:g} quantile of the {words}"
        if key.place is not None:
            words += f" for class {quoted(str(self.reading.class_name(key.place)))}"
        if key.metric.startswith("macro_"):
            count = len(averaged_classes(self.reading, key.metric.removeprefix("macro_")))
            words += f" over the table's {count:,} classes"
        if metric.unit == "gain":
            words += " against the baseline"
        if claim.group is not None:
            words += f" in group {quoted(str(claim.group))}"
        if across == "worst":
            words += f" in the worst of the table's {len(self.groups):,} groups"
        if across == "gap":
            words = f"largest gap in {words} between the table's {len(self.groups):,} groups"
        if self.clusters is None:
            return words
        if key.metric == "auc":
            return f"{words}, between rows of two clusters that hold the classes as these do"
        return f"{words}, with each cluster counted once"

    @staticmethod
    def _why_unmeasured(key: Key, across: Across | None) -> str:
        if across == "gap":
            return "A gap needs two groups in which the metric can be measured."
        causes = {
            "precision": "No row is predicted to be of this class.",
            "macro_precision": "Some class is never predicted.",
            "false_positive_rate": "No row is of another class.",
            "auc": "AUC needs positive and negative rows.",
        }
        otherwise = "Some class has no row." if key.place is None else "No row is of this class."
        return causes.get(key.metric, otherwise)
