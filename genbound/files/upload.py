"""What a caller may say about a file, and what reading it gives back."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from genbound.data.array_info import Values, parts_of
from genbound.data.column_info import ColumnInfo
from genbound.data.frames import Frame
from genbound.data.reading import Reading
from genbound.errors import InvalidInput, TooLarge
from genbound.fields import Model

_DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|"}
_DELIMITER_NAMES |= {"\\t": "\t", "whitespace": " "}
_THOUSANDS_NAMES = {"comma": ",", "point": ".", "space": " ", "apostrophe": "'"}


class ReadOptions(Model):
    """How to read a file. Whatever is left out is detected."""

    label: str | None = Field(
        None,
        max_length=256,
        description="The column that becomes `y`: its name, or its position counted from 0 (-1 is "
        "the last). `none` if there are no labels. A request can name it instead.",
    )
    delimiter: str | None = Field(
        None,
        description="What separates the cells: one character, or `comma`, `semicolon`, `tab`, "
        "`pipe` or `space` (any run of blanks).",
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    thousands: str | None = Field(
        None,
        description="The mark between groups of digits: `comma`, `point`, `space` or `apostrophe`. "
        "It is never guessed.",
    )
    skip_rows: int | None = Field(
        None, ge=0, le=10**6, description="How many lines to pass over at the top of the file."
    )
    skip_footer: int | None = Field(
        None, ge=0, le=10**6, description="How many rows to leave out at the end, such as totals."
    )
    header: bool | None = Field(None, description="Whether the first row names the columns.")
    drop: str | None = Field(
        None,
        max_length=10_000,
        description="Columns to leave out, by name or position, separated by commas.",
    )
    keep: str | None = Field(
        None,
        max_length=10_000,
        description="Columns that are features although they look like an index or an id.",
    )
    similar_labels: Literal["merge", "keep"] | None = Field(
        None, description="What to do with labels such as `Cat` and `cat`."
    )
    encoding: str | None = Field(
        None,
        max_length=40,
        description="The text encoding, such as `cp1252`, if it is not UTF-8, UTF-16 or UTF-32.",
    )
    format: Literal["table", "libsvm"] | None = Field(
        None, description="What a text file holds, if its first lines do not tell."
    )
    sheet: str | None = Field(
        None, max_length=256, description="Excel: the sheet's name, or its position from 0."
    )
    features: int | None = Field(
        None,
        ge=1,
        lt=2**31,
        description="LIBSVM: the number of columns, for a file that never uses the last ones.",
    )
    first_index: int | None = Field(
        None, ge=0, le=1, description="LIBSVM: the index of the first column, 0 or 1."
    )

    @model_validator(mode="before")
    @classmethod
    def _omit_blank_fields(cls, fields: Any) -> Any:
        """A browser sends an untouched form field as the empty string."""
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value != ""}
        return fields

    @field_validator("label", "drop", "keep", "sheet", mode="before")
    @classmethod
    def _spell_columns(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return ",".join(map(str, value))
        return str(value) if isinstance(value, int) else value

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        value = _DELIMITER_NAMES.get(value.lower(), value)
        if len(value) != 1 or not value.isascii() or value.isalnum() or value in '\0\r\n".+-':
            raise ValueError("give one punctuation mark, or comma, semicolon, tab, pipe or space")
        return value

    @field_validator("thousands")
    @classmethod
    def _grouping_mark(cls, value: str | None) -> str | None:
        value = value and _THOUSANDS_NAMES.get(value.lower(), value)
        if value not in (None, *_THOUSANDS_NAMES.values()):
            raise ValueError("give comma, point, space or apostrophe")
        return value

    @field_validator("encoding")
    @classmethod
    def _text_encoding(cls, value: str | None) -> str | None:
        with suppress(LookupError, ValueError):
            # Python's codecs also include zlib, which this call refuses, and escape schemes.
            b"\xff\xfe\0\0".decode(value or "utf-8", "replace")
            if not re.search("escape|punycode", codecs.lookup(value or "utf-8").name):
                return value
        raise ValueError("give a text encoding such as cp1252, utf-16-le or gbk")

    @property
    def unlabelled(self) -> bool:
        return (self.label or "").strip().lower() == "none"

    def allow_only(self, *names: str, kind: str) -> None:
        """Refuse an option that would otherwise be ignored."""
        for name, value in self:
            if value is not None and name not in names:
                raise InvalidInput(name, f"does not apply to {kind}; leave it out")


@dataclass(frozen=True)
class ReadLimits:
    """The most that a file may unpack to, and the most that its arrays may take in memory."""

    unpacked_bytes: int = 2**31
    array_bytes: int = 2**30

    def check_unpacked(self, size: int) -> None:
        if size > self.unpacked_bytes:
            raise TooLarge(
                f"the file unpacks to more than the limit of {self.unpacked_bytes:,} bytes; "
                "upload fewer rows, or have the limit on unpacked size raised"
            )

    def check_arrays(self, size: int) -> None:
        if size > self.array_bytes:
            raise TooLarge(
                f"the file's arrays need more than the limit of {self.array_bytes:,} bytes; upload "
                "fewer rows or a narrower number type, or have the limit on array size raised"
            )


@dataclass(frozen=True)
class Upload:
    """A table keeps its columns in `frame`, and has `x` and `y` if its columns are fit for them.

    `features` are the columns of `x`. In a request, an Upload of a table serves as that table.
    """

    arrays: dict[str, Values]
    reading: Reading
    frame: Frame | None = None
    features: Sequence[str] = ()

    @property
    def columns(self) -> list[ColumnInfo] | None:
        return None if self.frame is None else list(self.frame.columns.values())

    @property
    def table(self) -> Any:
        import pyarrow as pa

        return None if self.frame is None else pa.table(self.frame.cells_without())

    @property
    def rows(self) -> int | None:
        return None if self.frame is None else self.frame.rows

    @property
    def size(self) -> int:
        parts = [part for values in self.arrays.values() for part in parts_of(values)]
        others = self.frame.cells_without(self.features).values() if self.frame else ()
        return sum(part.nbytes for part in [*parts, *others])
