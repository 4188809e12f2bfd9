"""How a data set is described to its owner: how it was read, its columns, its first rows."""

import math
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field

from genbound.data.array_info import ArrayInfo
from genbound.data.frames import ColumnInfo, Frame
from genbound.fields import Model
from genbound.reports.display import Displayed

Compression = Literal["gzip", "bzip2", "xz", "zip"]


class Reading(Model):
    """How a file was read. What does not apply to its format is null."""

    format: Literal[
        "npy",
        "npz",
        "sparse-npz",
        "table",
        "parquet",
        "libsvm",
        "excel",
        "json",
        "feather",
        "arff",
        "matrix-market",
        "matlab",
    ]
    compression: Compression | None = None
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    header: bool | None = None
    skip_rows: int | None = Field(None, description="Lines passed over at the top of the file.")
    skip_footer: int | None = Field(None, description="Rows left out at the end of the file.")
    label: str | None = Field(None, description="The column that became `y`.")
    columns: list[str] | None = Field(
        None, description="The names of the columns of `x`, up to the first 1,000."
    )
    dropped: list[str] = Field(default_factory=list, description="Columns that were left out.")
    first_index: int | None = Field(None, description="LIBSVM: the index of the first column.")
    notes: list[str] = Field(default_factory=list, description="Every other decision, in words.")


class DatasetInfo(Displayed):
    id: str = Field(description="For an upload, a hash of the content.")
    arrays: dict[str, ArrayInfo] = Field(
        description="Of a table, `x` and `y`, if its columns are fit for them as they are."
    )
    columns: list[ColumnInfo] | None = Field(None, description="Of a table.")
    rows: int | None = Field(None, description="Of a table.")
    filename: str | None = None
    created_at: datetime | None = None
    reading: Reading | None = Field(None, description="How the uploaded file was read.")


class Preview(Displayed):
    """The first rows of a table."""

    columns: list[str] = Field(description="Up to the first 100.")
    rows: list[list[Any]] = Field(
        description="A missing cell is null. Lists, infinities and long texts are short texts."
    )

    @classmethod
    def of(cls, frame: Frame, count: int) -> Self:
        names = list(frame.columns)[:100]
        cells = [map(_shown, frame.held(name)[:count].to_pylist()) for name in names]
        return cls(columns=names, rows=list(map(list, zip(*cells, strict=True))))


def _shown(cell: Any) -> Any:
    if isinstance(cell, list | str) or cell in (math.inf, -math.inf):
        return text if len(text := str(cell)) <= 200 else text[:200] + "…"
    return cell


class DatasetList(Displayed):
    datasets: list[DatasetInfo] = Field(description="Uploads, newest first, then the built-in one.")
