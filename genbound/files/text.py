"""A text file as blocks of whole lines. Lines are counted from 1, as an editor shows them."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TextIO

import numpy as np

from genbound.errors import InvalidInput, TooLarge
from genbound.files.source import SourceFile
from genbound.files.upload import ReadOptions, unreadable

UNDECODED = "\ufffd"
ENCODING_CURE = "give `encoding` (cp1252 for Excel on Windows), or save the file as UTF-8"
_LONGEST_LINE = 1 << 23
_HEAD_SIZES = (1 << 15, 1 << 18, 1 << 21, 1 << 23)
_HEAD_LINES = 12
_MAX_LINES_IN_A_CELL = 100


class Row(NamedTuple):
    """The cells of a row, and the line on which it starts."""

    line: int
    cells: list[str]

    @property
    def length(self) -> int:
        """The number of cells, up to the last that is not empty."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 1)

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Block:
    """Whole lines, each ending in a line feed."""

    first_line: int
    text: str

    @cached_property
    def data(self) -> bytes:
        return self.text.encode(errors="replace")

    @cached_property
    def line_count(self) -> int:
        # Several times as fast as `str.count`.
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8) == ord("\n")))

    def before(self, end: int | None) -> "Block":
        if end is None or end >= self.first_line + self.line_count:
            return self
        lines = self.text.split("\n")[: end - self.first_line]
        return Block(self.first_line, "\n".join([*lines, ""]))

    def filled_lines(self, delimiter: str = "") -> dict[int, str]:
        """The lines that hold more than blanks and delimiters, by their numbers."""
        empty, numbered = " \t" + delimiter, enumerate(self.text.split("\n"), self.first_line)
        return {number: line for number, line in numbered if line.strip(empty).strip()}

    def rows(self, delimiter: str) -> Iterator[Row]:
        """The rows that are not empty, with the padding taken off their cells."""
        text = single_spaced(self.text) if delimiter == " " else self.text
        lines = io.StringIO(text).readlines()
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        start = 0
        try:
            for cells in reader:
                if reader.line_num > start + 1:
                    # A stray quote would otherwise swallow the rows after it.
                    next(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
                stripped = [cell.strip() for cell in cells]
                # This is how a table of one column writes a missing value.
                if any(stripped) or lines[start] == '""\n':
                    yield Row(self.first_line + start, stripped)
                start = reader.line_num
        except csv.Error:
            raise unreadable(
                f"row {self.first_line + start} opens a quote that it does not close, or has a "
                "very long cell; mend the row, or give `delimiter`",
            ) from None


def single_spaced(text: str) -> str:
    """The lines with one space for each run of blanks, and none at either end."""
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").removeprefix(" ")


class Text:
    """A file as text. Bytes that do not decode become UNDECODED, which no label may hold."""

    def __init__(self, source: SourceFile, options: ReadOptions) -> None:
        self.source, self.start = source, (options.skip_rows or 0) + 1
        self.encoding = options.encoding or json.detect_encoding(source.head)

    @property
    def top(self) -> str:
        """The start of the file, by which its format is told."""
        return self.source.head.decode(self.encoding, "ignore").lstrip("\ufeff")

    def read(self) -> str:
        """All of the text."""
        with self._open() as stream:
            return stream.read().removeprefix("\ufeff")

    def _open(self) -> TextIO:
        return io.TextIOWrapper(self.source.open(), self.encoding, "replace")

    def blocks(self, size: int, start: int = 0, end: int | None = None) -> Iterator[Block]:
        """Lines from `start` and before `end`, about `size` characters at a time."""
        line = start or self.start
        with self._open() as stream:
            for _ in range(line - 1):
                _rest_of_line(stream)
            while (end is None or line < end) and (text := stream.read(size)):
                block = Block(line, _completed(text, stream).removeprefix("\ufeff"))
                line += block.line_count
                if not block.text.isspace():
                    yield block.before(end)

    @cached_property
    def head(self) -> Block:
        """Enough lines to tell how the file is laid out."""
        for size in _HEAD_SIZES:
            if (head := next(self.blocks(size), None)) is None:
                if self.start == 1:
                    raise unreadable("is empty")
                cause = f"leaves no rows after the first {self.start - 1}"
                raise InvalidInput("skip_rows", cause, code="out_of_range")
            if size > self.source.size or len(head.filled_lines()) >= _HEAD_LINES:
                break
        assert head is not None
        if head.text.count("\0") + head.text.count(UNDECODED) > len(head.text) / 4:
            cause = f"is not {self.encoding} text or a known format"
            raise unreadable(f"{cause}; if it is text, {ENCODING_CURE}")
        return head


def _rest_of_line(stream: TextIO) -> str:
    if len(rest := stream.readline(_LONGEST_LINE)) == _LONGEST_LINE:
        raise TooLarge(f"a line has more than {_LONGEST_LINE:,} characters; save the data as npz")
    return rest


def _completed(text: str, stream: TextIO) -> str:
    """The text up to the end of its line, and of a quoted cell that it leaves open."""
    rest = "" if text.endswith("\n") else _rest_of_line(stream)
    quotes = text.count('"') if '"' in text else 0
    for _ in range(_MAX_LINES_IN_A_CELL):
        if (quotes + rest.count('"')) % 2 == 0 or len(rest) >= _LONGEST_LINE:
            break
        rest += _rest_of_line(stream)
    text += rest
    return text if text.endswith("\n") else text + "\n"
