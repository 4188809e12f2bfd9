"""What a caller may say about a file, and what reading it gives back."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from genbound.data.array_info import Values, parts_of
from genbound.data.column_info import ColumnInfo
from genbound.data.reading import Reading
from genbound.errors import InvalidInput, TooLarge
from genbound.fields import Model

_DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "pipe": "|"}
_DELIMITER_ALIASES = {"\\t": "\t", "whitespace": " "}
_THOUSANDS_NAMES = {"comma": ",", "point": ".", "space": " ", "apostrophe": "'"}


def unreadable(message: str) -> InvalidInput:
    """The refusal of a file for what it holds. The message gives the cause and the cure."""
    return InvalidInput("file", message, code="unreadable")


class ReadOptions(Model):
    """How to read a file. Whatever is left out is detected."""

    label: str | None = Field(
        None,
        max_length=256,
        description="The column of labels: its name, or its position counted from 0 (-1 is the "
        "last). `none` if there are no labels. A request can name it instead.",
    )
    delimiter: str | None = Field(
        None,
        description="What separates the cells: one character, or `comma`, `semicolon`, `tab`, "
        "`pipe` or `space` (any run of blanks).",
        json_schema_extra={"choices": list(_DELIMITER_NAMES)},
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    thousands: str | None = Field(
        None,
        description="The mark between groups of digits: `comma`, `point`, `space` or `apostrophe`. "
        "It is never guessed.",
        json_schema_extra={"choices": list(_THOUSANDS_NAMES)},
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
    na: Literal["missing", "text"] | None = Field(
        None, description="Whether `NA`, `N/A`, `null` and the like are missing cells or words."
    )
    encoding: str | None = Field(
        None,
        max_length=40,
        description="The text encoding, such as `cp1252`, if it is not UTF-8, UTF-16 or UTF-32.",
    )
    format: Literal["table", "libsvm"] | None = Field(
        None, description="What a text file holds, if its first lines do not tell."
    )
    sheet: str | None = Field(None, max_length=256, description="Excel: the sheet's name.")
    orient: Literal["columns", "index"] | None = Field(
        None,
        description="JSON objects within an object: whether each is a column, or a row (`index`).",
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
        value = (_DELIMITER_NAMES | _DELIMITER_ALIASES).get(value.lower(), value)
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
        """Whether `label` says that the file has no labels."""
        return (self.label or "").strip().lower() == "none"


@dataclass(frozen=True)
class ReadLimits:
    """The most that a file may unpack to, and the most that its arrays may take in memory."""

    unpacked_bytes: int = 2**31
    array_bytes: int = 2**30

    def check_unpacked(self, size: int) -> None:
        """Refuse a file that unpacks to this many bytes, if that is too many."""
        if size > self.unpacked_bytes:
            raise TooLarge(
                f"the file unpacks to more than the limit of {self.unpacked_bytes:,} bytes; "
                "upload fewer rows, or have the limit on unpacked size raised"
            )

    def check_arrays(self, size: int) -> None:
        """Refuse cells that take this many bytes in memory, if that is too many."""
        if size > self.array_bytes:
            raise TooLarge(
                f"the file's arrays need more than the limit of {self.array_bytes:,} bytes; upload "
                "fewer rows or a narrower number type, or have the limit on array size raised"
            )


@dataclass(frozen=True)
class Upload:
    """What a file holds: a table and the facts about its columns, or else arrays by name."""

    reading: Reading
    arrays: dict[str, Values] = field(default_factory=dict)
    # An Arrow table, whose types `arrow_columns` lists.
    table: Any = None
    columns: list[ColumnInfo] | None = None

    @property
    def rows(self) -> int | None:
        """The table's number of rows."""
        return None if self.table is None else len(self.table)

    @property
    def size(self) -> int:
        """The bytes that its cells take."""
        parts = [part for values in self.arrays.values() for part in parts_of(values)]
        return int(sum(part.nbytes for part in parts) if self.table is None else self.table.nbytes)

    def with_facts(self, **facts: Any) -> Self:
        """This upload, with these fields of its reading set."""
        return replace(self, reading=self.reading.model_copy(update=facts))
