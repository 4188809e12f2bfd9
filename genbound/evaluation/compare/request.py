"""What `compare` is asked, the checks that need no cell of the table, and its cost."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from genbound.bounds.theory.inputs import Scale
from genbound.data.arrays import Labels, Vector
from genbound.data.classes import ClassName
from genbound.data.combining import FILE_COLUMN
from genbound.data.frames import listed
from genbound.data.tables import Table
from genbound.errors import InvalidInput
from genbound.evaluation.dependence import IndependentRows
from genbound.evaluation.predictions import ColumnName, Columns, column_field
from genbound.fields import Count, Delta, Model
from genbound.operations.operation import Cost

MAX_MODELS = 200


class CompareRequest(Model):
    """Name `model`, `item` and `grade`; or, in a wide table, `models`. Logs need none of them."""

    table: Table = Field(
        description="A row for each answer of a model to an item; or a row for each item, with a "
        "column for each model. To compare several files, add the others as `stack`."
    )
    model: ColumnName | None = column_field(
        "The column of the models' names. Of several files without one, each file is a model."
    )
    item: ColumnName | None = column_field(
        "The column of the questions' ids. Several answers of a model to one item are averaged."
    )
    grade: ColumnName | None = column_field(
        "The column that says how well each answer went, higher being better: 0 and 1, true and "
        "false, or scores up to `grade_bound`."
    )
    models: Annotated[list[ColumnName], Field(min_length=2, max_length=MAX_MODELS)] | None = (
        column_field("In place of `model` and `grade`: a column of grades for each model.")
    )
    cluster: ColumnName | None = column_field(
        "A column, such as a passage's id, whose equal values mark items that are not independent."
    )
    grade_bound: Scale | None = Field(
        None, description="The most that a grade can be. Needed unless all grades are 0 or 1."
    )
    unanswered: Literal["worst", "common"] | None = Field(
        None,
        description="If a model lacks a grade for an item: `worst` counts it as 0, and `common` "
        "keeps only the items that every model has in full. By default the table is refused.",
    )
    where: dict[ColumnName, ClassName] | None = Field(
        None,
        max_length=20,
        description='Use only the rows that have these values, such as `{"category": "math"}`.',
        json_schema_extra={"rows_of": "table"},
    )
    per: Literal["cluster", "row"] | None = Field(
        None,
        description="With `cluster`: whether each cluster counts once in a mean, or each item "
        "(`row`). By default each cluster does, and an order that would be open for items is "
        "withheld.",
    )
    largest_cluster: Count | None = Field(
        None, description="The most items that a cluster can ever have. Needed if `per` is `row`."
    )
    growing: StrictBool = Field(
        False,
        description="True if the same models will be compared again as items are added. The limits "
        "are wider, and hold however often you look.",
    )
    independent_rows: IndependentRows = False
    delta: Annotated[Delta, Field(ge=1e-100)] = 0.05

    @property
    def is_stacked(self) -> bool:
        """Whether the table is made of several files."""
        return bool(self.table.reference and self.table.reference.stack)

    def column_for(self, field: str) -> str | None:
        """The column that this field names, or else the one that has its role in a log."""
        given: str | None = getattr(self, field)
        if given is not None or self.models is not None:
            return given
        found = [name for name, info in self.table.columns.items() if info.role == field]
        if len(found) > 1:
            message = (
                f"the logs have several scorers, metrics or filters; name one of {listed(found)}"
            )
            raise InvalidInput(field, message, code="ambiguous")
        return next(iter(found), FILE_COLUMN if field == "model" and self.is_stacked else None)

    @property
    def grade_columns(self) -> dict[str, str | None]:
        """The columns of grades, by the fields that name them."""
        if self.models is None:
            return {"grade": self.column_for("grade")}
        return {f"models.{place}": name for place, name in enumerate(self.models)}

    def columns(self) -> Columns:
        """The columns that the request names, checked but not loaded."""
        roles: dict[str, Any] = {f: (self.column_for(f), Labels) for f in ("model", "item")}
        roles |= {field: (name, Vector) for field, name in self.grade_columns.items()}
        roles["cluster"] = self.cluster, Labels
        gapped = [*self.grade_columns, "cluster"]
        return Columns(self.table, roles, False, may_have_gaps=gapped, where=self.where)


def check(request: CompareRequest) -> None:
    """Refuses fields that do not go together, and columns that cannot serve."""
    for field in ("model", "grade") if request.models is not None else ():
        if getattr(request, field) is not None:
            message = "is for a long table, and `models` for a wide one; remove one of them"
            raise InvalidInput(field, message, code="conflict")
    for field in ("model", "item", "grade") if request.models is None else ():
        if request.column_for(field) is None:
            raise InvalidInput(
                field,
                "name the columns `model`, `item` and `grade`; or, as `models`, a column of grades "
                f"for each model. The table has {listed(request.table.columns)}",
                code="required",
            )
    if request.cluster is None and (request.per == "cluster" or request.largest_cluster):
        message = "is needed with `per` and `largest_cluster`; name its column"
        raise InvalidInput("cluster", message, code="required")
    request.columns()


def cost(request: CompareRequest) -> Cost:
    """Each grade meets those of at most half of the other models."""
    grades = request.table.rows * len(request.grade_columns)
    rivals = len(request.models) if request.models else MAX_MODELS
    return Cost(2 + grades * (5e-7 + 1e-8 * rivals), 3e8 + 120 * grades)
