"""The guard against rows that are not independent, for a table of predictions."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field, StrictBool

from genbound.bounds.premises.tied_rows import Suspect, TieFinder
from genbound.evaluation.predictions import Columns

__all__ = ["DependenceGuard", "IndependentRows", "Suspect"]

IndependentRows = Annotated[
    StrictBool,
    Field(
        description="True if the rows are independent draws although a column seems to tie them "
        "together, as a patient's id does. Without this or `cluster`, a verdict that depends on "
        "it is withheld."
    ),
]


class DependenceGuard(TieFinder):
    """Finds the suspects among the columns to which a request gives no role."""

    def __init__(self, columns: Columns, *, declared: bool = False) -> None:
        """`declared` is the user's word that the rows are independent, which ends all doubt."""
        table = columns.table
        assert table.frame is not None
        super().__init__(
            table.frame,
            table.columns if declared else columns.used,
            columns.kept,
            partial(columns.categories, "label") if "label" in columns.arrays else None,
            columns.clusters(),
        )


def doubt_independence(
    columns: Columns, outcomes: Sequence[NDArray[Any]], *, declared: bool
) -> str | None:
    """Why the rows cannot be taken as independent, whatever is claimed."""
    guard = DependenceGuard(columns, declared=declared)
    return next((found.sentence for each in outcomes for found in guard.suspects(each)), None)
