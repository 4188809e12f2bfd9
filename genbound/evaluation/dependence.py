"""The fields about rows that are not independent, and the guard for a table of predictions."""

from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, StrictBool

from genbound.bounds.premises.tied_rows import TieFinder
from genbound.errors import InvalidInput
from genbound.evaluation.predictions import Columns
from genbound.fields import Count
from genbound.numerics.notation import Indices

IndependentRows = Annotated[
    StrictBool,
    Field(
        description="True if the rows are independent draws although a column seems to tie them "
        "together, as a patient's id does. Without this, a verdict or certificate that depends on "
        "it is withheld."
    ),
]
Per = Annotated[
    Literal["cluster", "row"] | None,
    Field(
        description="With `cluster`: whether each cluster counts once in a mean, or each row. By "
        "default each cluster does, and a verdict that would differ for rows is withheld."
    ),
]
LargestCluster = Annotated[
    Count | None,
    Field(description="The most rows that a cluster can ever have. Needed if `per` is `row`."),
]


class DependenceGuard(TieFinder):
    """Finds the suspects among the columns to which a request gives no role."""

    def __init__(
        self, columns: Columns, *, declared: bool = False, search_group: bool = False
    ) -> None:
        """`declared` is the user's word that the rows are independent, which ends all doubt."""
        table = columns.table
        roles = columns.names.keys() - {"group"} if search_group else columns.names
        used = {info.name for field in roles for info in columns.infos(field)}
        super().__init__(
            table.frame,
            table.columns if declared else used,
            columns.kept,
            partial(columns.categories, "label") if "label" in columns.arrays else None,
            columns.clusters(),
        )


def checked_largest_cluster(
    clusters: Indices | None, per: str | None, largest: int | None, unit: str = "rows"
) -> int | None:
    """`largest_cluster` if each row counts once in a mean, and None if each cluster does."""
    if clusters is None:
        if per == "cluster" or largest is not None:
            message = "is needed with `per` and `largest_cluster`; name its column"
            raise InvalidInput("cluster", message, code="required")
        return None
    seen = int(np.bincount(clusters).max())
    if (largest is None and per == "row") or (largest or seen) < seen:
        raise InvalidInput(
            "largest_cluster",
            f"must be the most {unit} that a cluster can ever have, not the most seen, since a "
            f"rare large cluster can move a mean over {unit}. One cluster here has {seen:,}",
            code="required" if largest is None else "out_of_range",
        )
    return largest if per == "row" else None
