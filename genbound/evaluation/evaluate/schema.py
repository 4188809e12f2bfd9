"""What `evaluate` is asked and what it answers, and the metrics that it knows."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, ConfigDict, Field, StrictBool, model_validator

from genbound.bounds.premises.held_out import IgnorePadding
from genbound.bounds.premises.verdicts import AuditResult
from genbound.bounds.theory.inputs import LossBound, Scale
from genbound.data.arrays import Labels, Ranking, Vector
from genbound.data.classes import ClassName
from genbound.data.frames import listed
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.evaluation.dependence import IndependentRows
from genbound.evaluation.predictions import ColumnName, Columns, column_field
from genbound.fields import Count, Delta, Model, Real
from genbound.operations.operation import Cost
from genbound.reports.rounding import Exact, LowerLimit, Rounding, UpperLimit
from genbound.results import Bound, Condition, Plot, Series

Task = Literal["classification", "regression"]
Across = Literal["worst", "gap"]
_MOST_PLOTTED = 30


class Metric(NamedTuple):
    words: str
    # The request's fields that it needs.
    needs: tuple[str, ...]
    task: Task | None
    # What it is measured in. Metrics of one unit share a plot.
    unit: str = "share"
    higher_is_better: bool = False
    per_class: bool = False


def _of_classes(words: str, higher_is_better: bool, per_class: bool = False) -> Metric:
    return Metric(words, ("prediction",), "classification", "share", higher_is_better, per_class)


METRICS = {
    "accuracy": _of_classes("accuracy", True),
    "error": _of_classes("error rate", False),
    "precision": _of_classes("precision", True, per_class=True),
    "recall": _of_classes("recall", True, per_class=True),
    "f1": _of_classes("F1", True, per_class=True),
    "false_positive_rate": _of_classes("false-positive rate", False, per_class=True),
    "macro_precision": _of_classes("mean precision", True),
    "macro_recall": _of_classes("mean recall", True),
    "macro_f1": _of_classes("mean F1", True),
    "macro_false_positive_rate": _of_classes("mean false-positive rate", False),
    "auc": Metric("AUC", ("score",), "classification", higher_is_better=True),
    "brier": Metric("Brier score", ("score",), "classification"),
    "loss": Metric("mean loss", ("loss",), None, "loss"),
    "error_quantile": Metric("absolute error", ("prediction",), "regression", "error"),
    "mean_absolute_error": Metric(
        "mean absolute error", ("prediction", "error_bound"), "regression", "error"
    ),
    "mean_squared_error": Metric(
        "mean squared error", ("prediction", "error_bound"), "regression", "squared-error"
    ),
    "accuracy_gain": Metric(
        "gain in accuracy", ("prediction", "baseline"), "classification", "gain", True
    ),
    "recall_gain": Metric(
        "gain in recall", ("prediction", "baseline"), "classification", "gain", True, True
    ),
    "loss_gain": Metric("fall in mean loss", ("loss", "baseline"), None, "gain", True),
    "mean_absolute_error_gain": Metric(
        "fall in mean absolute error",
        ("prediction", "baseline", "error_bound"),
        "regression",
        "gain",
        True,
    ),
}


def metric_name(base: str, across: Across | None) -> str:
    return {None: base, "worst": f"worst_group_{base}", "gap": f"{base}_gap"}[across]


_ACROSS: list[Across | None] = [None, "worst", "gap"]
# Every name that a claim may use: the metric that it is built on, and how it looks across groups.
NAMES = {metric_name(base, across): (base, across) for across in _ACROSS for base in METRICS}


def _known_metric(name: str) -> str:
    if name not in NAMES:
        raise ValueError(
            f"give one of {', '.join(METRICS)}; or one of those as worst_group_NAME or NAME_gap"
        )
    return name


Share = Annotated[Real, Field(gt=0, lt=1)]


class Subject(Model):
    """One metric, of a class and in a group where those apply."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    metric: Annotated[str, AfterValidator(_known_metric)] = Field(
        description="`worst_group_NAME` is a metric in the group where it is worst, and `NAME_gap` "
        "its greatest difference between two groups.",
        json_schema_extra={"enum": list(NAMES)},
    )
    class_: ClassName | None = Field(
        None,
        alias="class",
        description="For precision, recall, F1 and the false-positive rate. In a claim the default "
        "is the positive label; or, with more than two classes and none positive, their mean.",
        json_schema_extra={"class_of": "label"},
    )
    group: ClassName | None = Field(
        None, description="By default, all rows.", json_schema_extra={"class_of": "group"}
    )
    quantile: Share | None = Field(None, description="For `error_quantile`, such as 0.9.")

    @property
    def caption(self) -> str:
        detail = self.quantile if self.class_ is None else self.class_
        name = self.metric if detail is None else f"{self.metric}[{detail}]"
        return name if self.group is None else f"{name} in {self.group}"


class Claim(Subject):
    at_least: Annotated[Real, Rounding.NEVER] | None = None
    at_most: Annotated[Real, Rounding.NEVER] | None = None

    @model_validator(mode="after")
    def _has_one_side(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("give either `at_least` or `at_most`; for both, make two claims")
        return self

    @property
    def target(self) -> float:
        target = self.at_most if self.at_least is None else self.at_least
        assert target is not None
        return target


class EvaluateRequest(Model):
    """Name `label` with `prediction` or `score`, or name `loss`."""

    table: Table = Field(description="A row for each held-out example.")
    label: ColumnName | None = column_field("The column of true classes or values.")
    prediction: ColumnName | list[ColumnName] | None = column_field(
        "The column of predicted classes or values; or a column of probabilities for each class."
    )
    score: ColumnName | None = column_field(
        "A column that is higher for `positive_label`, for AUC. A probability also gives `brier`."
    )
    loss: ColumnName | None = column_field("A column of losses between 0 and `loss_bound`.")
    baseline: ColumnName | None = column_field(
        "Another model's predictions for the same rows; its losses if there is only `loss`."
    )
    group: ColumnName | None = column_field("A column to break the metrics down by.")
    cluster: ColumnName | None = column_field(
        "A column, such as a patient's id, whose equal values mark rows that are not independent. "
        "Each cluster then counts once."
    )
    positive_label: ClassName | None = Field(
        None,
        description="The class of `score`, and of claims that name none. By default 1 or true, if "
        "the other label is 0, −1 or false.",
        json_schema_extra={"class_of": "label"},
    )
    claims: list[Claim] = Field([], max_length=200, description="What must hold for a release.")
    threshold: Real | None = Field(
        None,
        description="In place of `prediction`: a row is positive if its `score` is at least this. "
        "It must not have been chosen on these rows.",
    )
    task: Task | None = Field(
        None,
        description="By default, regression if there are fractions, an `error_bound` or a claim on "
        "a regression's errors.",
    )
    loss_bound: LossBound = 1.0
    error_bound: Scale | None = Field(
        None,
        description="Regression: the most that an absolute error can ever be, not the most seen. "
        "Mean errors need it.",
    )
    quantiles: list[Share] = Field(
        [0.5, 0.9, 0.95], max_length=20, description="Regression: those of the error to list."
    )
    ignore_padding: IgnorePadding = None
    independent_rows: IndependentRows = False
    weak_baseline: StrictBool = Field(
        False,
        description="True if `baseline` is meant to be no better than guessing. Otherwise such a "
        "column is taken for a mistake, and no gain over it is certified.",
    )
    candidates: Count = Field(1, description="How many models are compared on these rows.")
    delta: Annotated[Delta, Field(ge=1e-100)] = 0.05

    def has(self, field: str) -> bool:
        thresholded = field == "prediction" and self.threshold is not None
        return thresholded or getattr(self, field) is not None

    def columns(self) -> Columns:
        roles: dict[str, Any] = {
            "label": (self.label, Labels),
            "prediction": (self.prediction, Labels),
            "score": (self.score, Ranking),
            "loss": (self.loss, Vector),
            "baseline": (self.baseline, Labels if self.has("prediction") else Vector),
            "group": (self.group, Labels),
            "cluster": (self.cluster, Labels),
        }
        return Columns(self.table, roles, self.ignore_padding)


class MetricInterval(Subject):
    estimate: float | None = Field(description="Its value on these rows.")
    low: LowerLimit | None
    high: UpperLimit | None = Field(
        description="Null also where too few rows leave a quantile open."
    )
    n: int = Field(description="The rows, or clusters, behind it. Of several parts, the fewest.")
    status: Literal["certified", "estimated", "not_applicable"] = Field(
        description="`not_applicable` if no row counts towards it. `estimated` if repeated ids or "
        "a doubtful `baseline` keep it from being certified; the summary says which."
    )


class ClaimAnswer(Claim):
    verdict: Literal["holds", "fails", "undecided"] = Field(
        description="`fails` means that the opposite is certified."
    )
    estimate: float | None = Field(description="The metric's value on these rows.")
    bound: Bound = Field(description="The limit on the side that was asked for.")
    low: LowerLimit | None = Field(
        description="With `high`: each holds with probability 1 − δ, alone."
    )
    high: UpperLimit | None
    rows_needed: int | None = Field(
        description="If undecided, about how many rows like these, in all, would decide it."
    )


class EvaluateResult(AuditResult):
    passed: bool | None = Field(description="Whether every claim holds; null without claims.")
    claims: list[ClaimAnswer] = Field(description="In the request's order.")
    metrics: list[MetricInterval] = Field(description="The certified intervals hold together.")
    confidence: Exact = Field(description="The chance that they do.")
    task: Task | None = Field(description="Null if there is only a `loss`.")
    n: int = Field(description="The rows that were scored.")
    clusters: int | None = Field(description="How many clusters they form.")
    conditions: list[Condition] = Field(description="What the intervals assume.")

    def plots(self) -> dict[str, Plot]:
        measured = [row for row in self.metrics if row.metric in METRICS and row.low is not None]
        overall = [row for row in measured if row.group is None]
        plots = {"claims": self._claims_plot()} if self.claims else {}
        for unit, (name, title) in _UNITS.items():
            rows = [
                row
                for row in overall
                if METRICS[row.metric].unit == unit and (row.class_ is None or unit == "gain")
            ]
            if rows:
                plots[name] = _breakdown(title, {"": rows}, "caption")
        if by_class := _by_metric(overall, ["precision", "recall"]):
            plots["classes"] = _breakdown("Precision and recall by class", by_class, "class_")
        grouped = [row for row in measured if row.group is not None and row.class_ is None]
        for leading in (["accuracy", "macro_recall", "auc"], ["mean_absolute_error"], ["loss"]):
            if by_group := _by_metric(grouped, leading):
                return plots | {"groups": _breakdown("Metrics by group", by_group, "group")}
        if quantiles := [row for row in grouped if row.quantile == grouped[0].quantile]:
            series = {f"error_quantile[{grouped[0].quantile}]": quantiles}
            plots["groups"] = _breakdown("Error by group", series, "group")
        return plots

    def _claims_plot(self) -> Plot:
        claims = sorted(self.claims, key=lambda claim: claim.verdict == "holds")[:_MOST_PLOTTED]
        places = [float(place) for place in range(len(claims))]
        required = Series(label="required", x=places, y=[c.target for c in claims], dashed=True)
        return Plot(
            title="Each claim against its limits",
            x_label="",
            y_label="value",
            series=[_series("estimate and limits", places, claims), required],
            rows=[f"{claim.verdict}: {claim.caption}" for claim in claims],
        )


_UNITS = {
    "share": ("metrics", "Metrics, with their intervals"),
    "gain": ("gains", "Gains over the baseline"),
    "loss": ("loss", "Mean loss"),
    "error": ("errors", "Absolute error"),
}


def _by_metric(rows: list[MetricInterval], metrics: list[str]) -> dict[str, list[MetricInterval]]:
    found = {metric: [row for row in rows if row.metric == metric] for metric in metrics}
    return {metric: rows for metric, rows in found.items() if rows}


def _series(label: str, x: list[float], rows: Sequence[MetricInterval | ClaimAnswer]) -> Series:
    low, high = [row.low for row in rows], [row.high for row in rows]
    return Series(label=label, x=x, y=[row.estimate for row in rows], low=low, high=high)


def _breakdown(title: str, metrics: dict[str, list[MetricInterval]], field: str) -> Plot:
    """A row for each value of `field`; of many, those where some metric is worst."""
    rows = [row for each in metrics.values() for row in each]
    names = list(dict.fromkeys(getattr(row, field) for row in rows))
    if len(names) > _MOST_PLOTTED:
        sign = 1 if METRICS[rows[0].metric].higher_is_better else -1
        rows.sort(key=lambda row: sign * (row.estimate or 0))
        title += f": the worst {_MOST_PLOTTED} of {len(names):,}"
        names = list(dict.fromkeys(getattr(row, field) for row in rows))[:_MOST_PLOTTED]
    places, series = {name: float(place) for place, name in enumerate(names)}, []
    for label, each in metrics.items():
        shown = [row for row in each if getattr(row, field) in places]
        series.append(_series(label, [places[getattr(row, field)] for row in shown], shown))
    return Plot(title=title, x_label="", y_label="value", series=series, rows=list(map(str, names)))


def check(request: EvaluateRequest) -> None:
    if request.prediction is None and request.score is None and request.loss is None:
        raise InvalidInput(
            "prediction",
            "name the columns `label` and `prediction`; or `loss`. The table has "
            + listed(request.table.columns),
        )
    if request.prediction == []:
        raise InvalidInput("prediction", "lists no column; name one")
    for field, needed in [("prediction", "label"), ("score", "label"), ("threshold", "score")]:
        if getattr(request, field) is not None and getattr(request, needed) is None:
            raise InvalidInput(needed, f"is needed with `{field}`; name its column")
    if request.threshold is not None and request.prediction is not None:
        raise InvalidInput("threshold", "does not go with `prediction`; remove one of them")
    if request.has("baseline") and not (request.has("prediction") or request.has("loss")):
        raise InvalidInput("baseline", "is compared with `prediction` or `loss`; name one of those")
    request.columns()
    for place, claim in enumerate(request.claims):
        _check_claim(request, claim, f"claims.{place}")


def _check_claim(request: EvaluateRequest, claim: Claim, field: str) -> None:
    base, across = NAMES[claim.metric]
    metric, grouped = METRICS[base], across is not None or claim.group is not None
    for needed in [*metric.needs, "group"] if grouped else metric.needs:
        if not request.has(needed):
            raise InvalidInput(field, f"`{claim.metric}` needs the request's `{needed}`; add that")
    if base == "loss_gain" and request.has("prediction"):
        raise InvalidInput(field, "`baseline` holds losses only without `prediction`; remove that")
    if across is not None and claim.group is not None:
        raise InvalidInput(f"{field}.group", f"`{claim.metric}` covers every group; remove this")
    if claim.class_ is not None and not metric.per_class and metric.needs != ("score",):
        raise InvalidInput(f"{field}.class", f"`{claim.metric}` is not of one class; remove this")
    if (claim.quantile is None) == (base == "error_quantile"):
        raise InvalidInput(f"{field}.quantile", "goes with `error_quantile`, which needs one")
    in_unit = metric.unit == "share" or (metric.unit, metric.task) == ("gain", "classification")
    if in_unit and abs(claim.target) > 1:
        raise InvalidInput(field, f"`{claim.metric}` is a share; write 90% as 0.9")


def cost(request: EvaluateRequest) -> Cost:
    # Clusters take a pass over the rows for each class; groups, a table each.
    rows, slices = request.table.rows, 1 if request.group is None else 2
    each = (1e-6 if request.cluster is None else 1e-5) * slices + 2e-7 * len(request.claims)
    return Cost(0.5 * slices**2 + rows * each, 3e8 + 250 * slices * rows)
