"""What `evaluate` is asked, the checks that need no cell of the table, and its cost."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, model_validator

from genbound.bounds.premises.held_out import IgnorePadding, LossBound
from genbound.bounds.theory.inputs import Scale
from genbound.data.arrays import Labels, Ranking, Vector
from genbound.data.classes import ClassName
from genbound.data.frames import listed
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.evaluation.dependence import IndependentRows, LargestCluster, Per
from genbound.evaluation.evaluate.claims import Claim, ClaimOrText, Share
from genbound.evaluation.evaluate.metrics import NAMES, Task
from genbound.evaluation.predictions import ColumnName, Columns, column_field
from genbound.evaluation.prevalence import Prevalence
from genbound.fields import Count, Delta, Model, Real
from genbound.operations.operation import Cost

MAX_CLAIMS, MAX_GROUPS, MAX_CLASSES = 200, 1000, 1000
ColumnNames = ColumnName | Annotated[list[ColumnName], Field(min_length=1)]


class EvaluateRequest(Model):
    """Name `label` with `prediction` or `score`; or name `grade`; or `loss`. A log needs none."""

    table: Table = Field(description="A row for each held-out example.")
    label: ColumnNames | None = column_field(
        "The column of true classes or values. For several labels a row: a column of lists, or a "
        "column of 0 and 1 for each class."
    )
    prediction: ColumnNames | None = column_field(
        "The predicted classes or values, in the form of `label`; or a column of probabilities "
        "for each class."
    )
    score: ColumnNames | None = column_field(
        "A column that is higher for `positive_label`, for AUC. A probability also gives `brier`. "
        "For several labels a row, a column for each class."
    )
    grade: ColumnName | None = column_field(
        "A column that says how well each row went, higher being better: 0 and 1, true and false, "
        "or scores up to `grade_bound`."
    )
    loss: ColumnName | None = column_field(
        "A column of losses, lower being better, between 0 and `loss_bound`."
    )
    baseline: ColumnNames | None = column_field(
        "Another model's predictions, grades, losses or scores for the same rows: the kind that a "
        "claimed gain compares, and otherwise the first of these that the request names."
    )
    group: ColumnName | None = column_field(
        f"A column to break the metrics down by, with at most {MAX_GROUPS:,} values."
    )
    cluster: ColumnName | None = column_field(
        "A column, such as a patient's id, whose equal values mark rows that are not independent."
    )
    positive_label: ClassName | None = Field(
        None,
        description="The class of `score`, and of claims that name none. By default 1 or true, if "
        "the other label is 0, −1 or false.",
        json_schema_extra={"class_of": "label"},
    )
    claims: list[ClaimOrText] = Field(
        [],
        max_length=MAX_CLAIMS,
        description="What must hold for a release. Each may be text, such as "
        "`recall[fraud] in eu >= 0.9`.",
    )
    threshold: Real | None = Field(
        None,
        description="In place of `prediction`: a row is positive if its `score` is at least this. "
        "It must not have been chosen on these rows.",
    )
    where: dict[ColumnName, ClassName] | None = Field(
        None,
        max_length=20,
        description='Score only the rows that have these values, such as `{"model": "small"}`.',
        json_schema_extra={"rows_of": "table"},
    )
    task: Task | None = Field(
        None,
        description="By default, regression if there are fractions, an `error_bound` or a claim on "
        "a regression's errors; and multilabel if `label` holds lists or names several columns.",
    )
    classes: list[ClassName] | None = Field(
        None,
        min_length=1,
        max_length=MAX_CLASSES,
        description="All the classes that can occur. A mean over classes then covers them all, "
        "and is undecided if one has no row. By default it covers those in the table.",
    )
    groups: list[ClassName] | None = Field(
        None,
        min_length=1,
        max_length=MAX_GROUPS,
        description="All the groups that can occur, likewise for the worst group and the gap.",
    )
    per: Per = None
    largest_cluster: LargestCluster = None
    grade_bound: Scale | None = Field(
        None, description="The most that a grade can be. Needed unless all grades are 0 or 1."
    )
    loss_bound: LossBound = None
    error_bound: Scale | None = Field(
        None,
        description="Regression: the most that an absolute error can ever be, not the most seen. "
        "Mean errors need it.",
    )
    unanswered: Literal["worst"] | None = Field(
        None,
        description="`worst` counts a row without a predicted class as wrong, one without a grade "
        "as 0, and one without a loss as `loss_bound`. A verdict that such rows would help, as the "
        "baseline's help a gain, is withheld. By default such a row is refused. A `judge` must "
        "grade every row.",
    )
    judge: ColumnName | None = column_field(
        "A column of cheap grades for every row, such as a language model's. `grade` is then "
        "given only for a random part of the rows. The judge may be biased."
    )
    baseline_judge: ColumnName | None = column_field(
        "The judge's grades for the baseline, if `baseline` too is given only for that part."
    )
    growing: StrictBool = Field(
        False,
        description="True if the table will be evaluated again as rows are added. The limits are "
        "wider, and hold however often you look.",
    )
    prevalence: Prevalence = None
    quantiles: list[Share] = Field(
        [0.5, 0.9, 0.95], max_length=20, description="Regression: those of the error to list."
    )
    ignore_padding: IgnorePadding = None
    independent_rows: IndependentRows = False
    ignore_weights: StrictBool = Field(
        False,
        description="True if every row counts alike although a column such as `sample_weight` "
        "seems to weight them. Otherwise a verdict that the weights would change is withheld.",
    )
    weak_baseline: StrictBool = Field(
        False,
        description="True if `baseline` is meant to be no better than guessing. Otherwise such a "
        "column gets a warning, as it may be the wrong one.",
    )
    candidates: Count = Field(1, description="How many models are compared on these rows.")
    delta: Annotated[Delta, Field(ge=1e-100)] = 0.05

    @model_validator(mode="before")
    @classmethod
    def _percentages_are_of_one(cls, fields: Any) -> Any:
        """`grade >= 80%` would be read as 0.8, which any model reaches on a scale up to 100."""
        claims = fields.get("claims") if isinstance(fields, dict) else None
        for place, text in enumerate(claims if isinstance(claims, list | tuple) else ()):
            if isinstance(text, str) and text.rstrip().endswith("%"):
                scale = re.match(r"\s*(?:worst_group_)?(grade|loss)", text.lower())
                if scale and fields.get(f"{scale[1]}_bound") not in (None, 1):
                    message = f"give the target in the units of `{scale[1]}`, not as a percentage"
                    raise InvalidInput(f"claims.{place}", message, code="ambiguous")
        return fields

    def has(self, field: str) -> bool:
        """Whether the request gives this field. A `threshold` gives predictions."""
        thresholded = field == "prediction" and self.threshold is not None
        return thresholded or getattr(self, field) is not None

    def lacks(self, needs: tuple[str, ...]) -> str | None:
        """The first of a metric's `needs` that is not given. `a|b` is met by either field."""
        missing = (need for need in needs if not any(map(self.has, need.split("|"))))
        return next((need.partition("|")[0] for need in missing), None)

    @property
    def compared(self) -> str | None:
        """The field whose counterpart `baseline` holds."""
        if self.baseline is None:
            return None
        gains = [each.definition for each in self.claims if "baseline" in each.definition.needs]
        fields = gains[0].needs[0].split("|") if gains else ["prediction", "grade", "loss", "score"]
        return next(filter(self.has, fields), None)

    @property
    def has_label_sets(self) -> bool:
        """Whether a row may have several labels."""
        if self.task is not None or self.label is None:
            return self.task == "multilabel"
        return isinstance(self.label, list) or self.table.find(self.label, "label").type == "list"

    def columns_with_role(self, role: str) -> list[str]:
        """The columns that the format of an evaluation log marks as its model, item or grades."""
        return [name for name, info in self.table.columns.items() if info.role == role]

    def with_grade_of_log(self) -> Self:
        """This request, with a log's one column of grades if it names nothing else to measure."""
        grades = self.columns_with_role("grade")
        if not grades or any(map(self.has, ["label", "prediction", "score", "grade", "loss"])):
            return self
        if len(grades) > 1:
            raise InvalidInput(
                "grade",
                f"the log has several scorers, metrics or filters; name one of {listed(grades)}",
                code="ambiguous",
            )
        return self.model_copy(update={"grade": grades[0]})

    def columns(self) -> Columns:
        """The columns that the request names, checked but not loaded."""
        # `label_sets` reads the fields that have no kind.
        classes, scores = (None, None) if self.has_label_sets else (Labels, Ranking)
        kinds: dict[str, Any] = {"label": classes, "prediction": classes, "score": scores}
        kinds |= dict.fromkeys(["grade", "loss", "judge"], Vector)
        kinds |= {"baseline": kinds.get(self.compared or "grade"), "baseline_judge": Vector}
        kinds |= dict.fromkeys(["group", "cluster"], Labels)
        answers = ["prediction", "grade", "loss", "judge", "baseline_judge"]
        return Columns(
            self.table,
            {field: (getattr(self, field), kind) for field, kind in kinds.items()},
            self.ignore_padding,
            may_have_gaps=[*answers, "baseline"] if self.compared in answers else answers,
            where=self.where,
        )


# A field, and another that it cannot do without.
_NEEDS = [
    ("prediction", "label"),
    ("score", "label"),
    ("threshold", "score"),
    ("classes", "label"),
    ("prevalence", "label"),
    ("groups", "group"),
    ("judge", "grade"),
    ("grade_bound", "grade"),
    ("baseline_judge", "judge"),
    ("baseline_judge", "baseline"),
]
_CONFLICTS = [
    ("threshold", "prediction"),
    ("grade", "prediction"),
    ("grade", "threshold"),
    ("grade", "prevalence"),
]


def check(request: EvaluateRequest) -> None:
    """Refuses fields that do not go together, columns that cannot serve, and idle claims."""
    request = request.with_grade_of_log()
    if items := request.columns_with_role("item"):
        request = request.model_copy(update={"cluster": request.cluster or items[0]})
    if not any(map(request.has, ["prediction", "score", "grade", "loss"])):
        raise InvalidInput(
            "prediction",
            "name the columns `label` and `prediction`; or `grade`, in which higher is better; or "
            f"`loss`, in which lower is better. The table has {listed(request.table.columns)}",
            code="required",
        )
    for field, needed in _NEEDS:
        if getattr(request, field) is not None and getattr(request, needed) is None:
            raise InvalidInput(needed, f"is needed with `{field}`; name it", code="required")
    for field, other in _CONFLICTS:
        if getattr(request, field) is not None and getattr(request, other) is not None:
            message = f"does not go with `{other}`; remove one of them"
            raise InvalidInput(field, message, code="conflict")
    if request.loss and request.table.find(request.loss, "loss").role == "grade":
        message = "is a grade in this log, so higher is better; name it as `grade`"
        raise InvalidInput("loss", message, code="conflict")
    for place, claim in enumerate(request.claims):
        _check_claim(request, claim, f"claims.{place}")
    request.columns()


def _check_claim(request: EvaluateRequest, claim: Claim, field: str) -> None:
    metric, across = claim.definition, NAMES[claim.metric][1]
    grouped = across is not None or claim.group is not None
    if needed := request.lacks((*metric.needs, "group") if grouped else metric.needs):
        hint = " (lower is better; for a grade, claim `grade`)" if needed == "loss" else ""
        message = f"`{claim.metric}` needs the request's `{needed}`{hint}; add that"
        raise InvalidInput(field, message, code="required")
    if "baseline" in metric.needs and request.compared not in metric.needs[0].split("|"):
        message = (
            f"`baseline` stands beside `{request.compared}` in another claim; make two requests"
        )
        raise InvalidInput(field, message, code="conflict")
    if across is not None and claim.group is not None:
        message = f"`{claim.metric}` covers every group; remove this"
        raise InvalidInput(f"{field}.group", message, code="conflict")
    details = {"class": claim.class_, "quantile": claim.quantile, "k": claim.k}
    for name, value in details.items():
        if value is not None and name != metric.detail:
            message = f"`{claim.metric}` has no {name}; remove this"
            raise InvalidInput(f"{field}.{name}", message, code="conflict")
        if value is None and name == metric.detail and name != "class":
            example = f"{claim.metric}[{0.9 if name == 'quantile' else 3}]"
            raise InvalidInput(f"{field}.{name}", f"is needed, as in {example}", code="required")
    if metric.unit == "share":
        claim.check_target(0, 1, field)


def cost(request: EvaluateRequest) -> Cost:
    """Every column is loaded. Fractions, and the columns that sort or pair rows, take copies too.

    Clusters take a pass over the rows for each class, and groups a table of intervals each.
    """
    columns, rows = request.with_grade_of_log().columns(), request.table.rows
    widths = (info.width or 1 for info in request.table.columns.values())
    sorting = ("group", "cluster", "baseline")
    copied = [name for name in columns.names if name in sorting or columns.type(name) == "number"]
    row_bytes = 22 * sum(widths) + 38 * len(copied)
    slices = 1 if request.group is None else 2
    each = (1e-6 if request.cluster is None else 4e-6) * slices + 5e-8 * len(request.claims)
    return Cost(0.5 * slices**2 + rows * each, 2e7 + rows * row_bytes)
