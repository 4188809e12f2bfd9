"""The record of how a file was read."""

from typing import Literal

from pydantic import Field

from genbound.fields import Model

Compression = Literal["gzip", "bzip2", "xz", "zip"]
FormatName = Literal[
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
    "lm-eval",
    "inspect",
    "promptfoo",
]


class Reading(Model):
    """How a file was read. What does not apply to its format is null."""

    format: FormatName
    compression: Compression | None = None
    sheet: str | None = Field(None, description="Excel: the sheet that was read.")
    sheets: list[str] | None = Field(None, description="Excel: all the sheets, in order.")
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    header: bool | None = Field(None, description="If false, columns are named by position.")
    skip_rows: int | None = Field(None, description="Lines passed over at the top of the file.")
    skip_footer: int | None = Field(None, description="Rows left out at the end of the file.")
    label: str | None = Field(None, description="The column of labels, unless a request names one.")
    unlabelled: bool | None = Field(None, description="True if it was read with `label=none`.")
    columns: list[str] | None = Field(
        None, description="Of a table stored before version 0.3, the names of the columns of `x`."
    )
    dropped: list[str] = Field(default_factory=list, description="Columns that were left out.")
    first_index: int | None = Field(None, description="LIBSVM: the index of the first column.")
    notes: list[str] = Field(default_factory=list, description="Every other decision, in words.")
