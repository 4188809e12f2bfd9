"""What `choose-threshold` is asked and what it answers."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from genbound.bounds.premises.held_out import IgnorePadding
from genbound.bounds.premises.verdicts import AuditResult
from genbound.data.arrays import Labels, Vector
from genbound.data.classes import ClassName
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.evaluation.dependence import IndependentRows, LargestCluster, Per
from genbound.evaluation.predictions import ColumnName, Columns, column_field
from genbound.evaluation.prevalence import Prevalence
from genbound.fields import Count, Delta, Model, Real
from genbound.operations.operation import Cost
from genbound.reports.quoting import Direction
from genbound.reports.rounding import Exact
from genbound.results import Bound, Plot, Series

Target = Annotated[Real, Field(ge=1e-9, le=1 - 1e-9)]


class ChooseThresholdRequest(Model):
    """A table of scores and labels, and the target that a threshold must meet."""

    table: Table = Field(description="A row for each held-out example.")
    label: ColumnName = column_field("The column of true classes.", ...)
    score: ColumnName = column_field(
        "A column that is higher for `positive_label`; with `prediction`, the model's confidence.",
        ...,
    )
    positive_label: ClassName | None = Field(
        None,
        description="By default 1 or true, if the other label is 0, −1 or false.",
        json_schema_extra={"class_of": "label"},
    )
    metric: Literal["precision", "recall", "false_positive_rate", "error"] = Field(
        description="What must be certified. `error` is among the rows that the model answers: "
        "those whose score reaches the threshold."
    )
    at_least: Target | None = Field(None, description="For precision or recall, such as 0.9.")
    at_most: Target | None = Field(None, description="For the false-positive rate or the error.")
    prediction: ColumnName | list[ColumnName] | None = column_field(
        "For `error`: the column of answers. Without it, the answer is always `positive_label`."
    )
    cluster: ColumnName | None = column_field(
        "A column, such as a patient's id, whose equal values mark rows that are not independent."
    )
    per: Per = None
    largest_cluster: LargestCluster = None
    prevalence: Prevalence = None
    ignore_padding: IgnorePadding = None
    independent_rows: IndependentRows = False
    ignore_weights: StrictBool = Field(
        False,
        description="True if every row counts alike although a column such as `sample_weight` "
        "seems to weight them. Otherwise a threshold that the weights refute is withheld.",
    )
    candidates: Count = Field(1, description="How many models or targets are tried on these rows.")
    delta: Annotated[Delta, Field(ge=1e-100)] = 0.05

    @property
    def side(self) -> Direction:
        """The side on which the metric is limited."""
        return "upper" if self.at_least is None else "lower"

    @property
    def target(self) -> float:
        """`at_least` or `at_most`, whichever is given."""
        target = self.at_least or self.at_most
        assert target is not None
        return target

    def columns(self) -> Columns:
        """The columns that the request names, checked but not loaded."""
        roles: dict[str, Any] = {
            "label": (self.label, Labels),
            "score": (self.score, Vector),
            "prediction": (self.prediction, Labels),
            "cluster": (self.cluster, Labels),
        }
        return Columns(self.table, roles, self.ignore_padding)


class ChooseThresholdResult(AuditResult):
    """The threshold, its certificate, and what it gives on these rows."""

    threshold: Exact | None = Field(
        description="A row is positive, or answered, if its score is at least this. Null if no "
        "threshold is certified."
    )
    certificate: Bound = Field(description="For the metric at that threshold, on new rows.")
    rows_needed: int | None = Field(
        description="Without a threshold: about how large a fresh set of such rows must be to give "
        "one nine times in ten, were the true rates the measured ones."
    )
    clusters_needed: int | None = Field(None, description="The same, counted in clusters.")
    measured: dict[str, float | None] = Field(
        description="Metrics at the threshold on these rows, each counted once, at the middle of "
        "any `prevalence`. The rows chose it, so they may flatter it."
    )
    n: int = Field(description="The rows that were scored.")
    curves: list[Series] = Field(description="Measured metrics by threshold, and the target.")

    def plots(self) -> dict[str, Plot]:
        title = "Metrics on these rows, by threshold"
        return {
            "threshold": Plot(title=title, x_label="threshold", y_label="share", series=self.curves)
        }


def check(request: ChooseThresholdRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    needed, other = "at_most", "at_least"
    if request.metric in ("precision", "recall"):
        needed, other = other, needed
    if getattr(request, other) is not None:
        raise InvalidInput(
            other, f"does not go with `{request.metric}`; give `{needed}`", code="conflict"
        )
    if getattr(request, needed) is None:
        raise InvalidInput(needed, f"is needed with `{request.metric}`; add it", code="required")
    if request.prediction is not None and request.metric != "error":
        raise InvalidInput(
            "prediction", "is only for the metric `error`; remove it", code="conflict"
        )
    if request.prediction is not None and request.prevalence is not None:
        message = "does not go with `prediction`; give `score` as that of `positive_label`"
        raise InvalidInput("prevalence", message, code="unsupported")
    if request.prediction == []:
        raise InvalidInput("prediction", "lists no column; name one", code="too_few")
    request.columns()


def cost(request: ChooseThresholdRequest) -> Cost:
    """About how much time and memory a request takes."""
    rows = request.table.rows
    is_plain = request.cluster is None and request.prevalence is None
    return Cost(0.5 + rows * (3e-7 if is_plain else 6e-6), 3e8 + 120 * rows)
