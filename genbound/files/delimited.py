"""CSV, TSV and space-separated text. Arrow parses it, a block of lines at a time."""

import re
from array import array
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from genbound.data.arrow_columns import standard, whole_if_all_are
from genbound.data.column_facts import first_with
from genbound.data.frames import Frame, quoted
from genbound.errors import InvalidInput
from genbound.files.columns import Cells, Columns, Roles, assign_roles, table_upload
from genbound.files.header import Header, find_header
from genbound.files.notation import (
    MISSING,
    Notation,
    choose_delimiter,
    choose_notation,
    number_like,
)
from genbound.files.text import Block, Row, Text, single_spaced
from genbound.files.upload import ReadLimits, ReadOptions, Upload

_BLOCK = 1 << 20
_EMPTY = "an empty column"
_OPTIONS = set(ReadOptions.model_fields) - {"features", "first_index", "sheet"}
# What pandas, R and readr call the row index.
_INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|index|level_0|rownames|row\.names|\.\.\.1")
_TOTALS_NAME = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average|avg|median|all):?")


def read_delimited(text: Text, options: ReadOptions, limits: ReadLimits) -> Upload:
    options.allow_only(*_OPTIONS, kind="a text table (for LIBSVM, give `format=libsvm`)")
    delimiter = options.delimiter or choose_delimiter(text.head)
    end = _footer_line(text, delimiter, options.skip_footer)
    header = find_header(text.head.before(end), delimiter, options)
    roles = assign_roles(Columns(header.width, header.names, _set_aside(header)), options)
    notation = choose_notation(header.sample, delimiter, options)
    body = _Body(text, header, roles, delimiter, notation, end, limits)
    # A wrong guess costs only time: the body is then read again, as text.
    first = header.sample[: max(1, 2000 // header.width)][:20]
    plain = {c for c in roles.stored if all(notation.is_plain(row.cell(c)) for row in first)}
    cells = body.read(plain) or body.read(set())
    assert cells is not None
    notes = [f"Passed over row {line}: {quoted(' '.join(row))}." for line, row in header.titles]
    if all(row.length <= header.width < len(row.cells) for row in header.sample):
        notes.append("The rows end in a delimiter; the empty cells after it are no column.")
    reading = {
        "format": "table",
        "encoding": text.encoding,
        "delimiter": delimiter,
        "decimal": notation.decimal,
        "thousands": notation.thousands,
        "header": header.names is not None,
        "skip_rows": header.line - 1,
        "skip_footer": options.skip_footer or 0,
        "notes": notes[-20:],
    }
    upload = table_upload(cells, roles, options, limits, reading)
    assert upload.frame is not None
    words = {
        n: upload.frame.raw_column(n) for n, c in upload.frame.columns.items() if c.type == "text"
    }
    rows = {first_with(column, name) for name, column in words.items()}
    if header.names and len(words) == len(roles.stored) and len(rows) == 1 and -1 not in rows:
        raise InvalidInput("file", f"row {cells.row_number(*rows)} repeats the header; remove it")
    if options.skip_footer is None:
        _refuse_totals(upload.frame, cells, list(words.values()))
    return upload


def _footer_line(text: Text, delimiter: str, rows: int | None) -> int | None:
    """The line on which the last `rows` rows start."""
    if not rows:
        return None
    lines = (line for block in text.blocks(_BLOCK) for line in block.filled_lines(delimiter))
    if len(last := deque(lines, rows + 1)) <= rows:
        raise InvalidInput("skip_footer", "leaves no rows; give a smaller number")
    return last[1]


def _set_aside(header: Header) -> dict[int, str]:
    """The leading columns that are empty or only name the rows."""
    aside = {}
    for column in range(header.width - 1):
        name = header.names[column] if header.names else ""
        cells = [row.cell(column) for row in header.sample]
        keys = len({c for c in cells if c.isdecimal() or not number_like(c)}) == len(cells)
        if not name and not any(cells):
            aside[column] = _EMPTY
        elif header.names and keys and _INDEX_NAME.fullmatch(name):
            aside[column] = "a row index"
        else:
            break
    return aside


def parse_with_arrow(data: bytes, names: list[str], dialect: Any, conversion: Any) -> Any:
    """One record batch of all the lines, or None if Arrow refuses any of them."""
    whole = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    try:
        # Arrow's own allocator would keep tens of megabytes that the blocks have freed.
        pool = pa.system_memory_pool()
        batches = csv.read_csv(pa.BufferReader(data), whole, dialect, conversion, pool).to_batches()
    except pa.ArrowInvalid:
        return None
    return batches[0] if len(batches) == 1 else None


@dataclass(frozen=True)
class _Body:
    text: Text
    header: Header
    roles: Roles
    delimiter: str
    notation: Notation
    end: int | None
    limits: ReadLimits

    def read(self, plain: set[int]) -> Cells | None:
        """Parse the `plain` columns as floats and the others as text. None if that fails."""
        features = [column for column in self.roles.features if column in plain]
        others = sorted(set(self.roles.stored) - set(features))
        types = {c: pa.float64() if c in plain else pa.string() for c in features + others}
        # These buffers grow in place, where joining arrays would copy them.
        numbers, lines, batches, size = bytearray(), array("i"), [], 0
        for block in self._blocks():
            batch, found = self._split(block, types)
            if not len(found):
                continue
            if batch is None:
                return None
            lines.frombytes(np.asarray(found, np.intc).tobytes())
            if features:
                tensor = batch.select(range(len(features))).to_tensor(null_to_nan=True)
                numbers += tensor.to_numpy().ravel().view(np.uint8).data
            batches.append(batch.select(range(len(features), len(types))))
            self.limits.check_arrays(len(numbers) + (size := size + batches[-1].nbytes))
        columns = {
            column: whole_if_all_are(standard(cells))
            if column in plain
            else self.notation.typed(cells)
            for column, cells in zip(others, pa.Table.from_batches(batches).columns, strict=True)
        }
        matrix = np.frombuffer(numbers).reshape(len(lines), len(features))
        return Cells(columns, lines.__getitem__, self.notation, matrix, features)

    @property
    def _empty(self) -> list[int]:
        """The columns that were left out for being empty in the first rows."""
        aside = self.roles.columns.aside
        return [column for column in self.roles.dropped if aside.get(column) == _EMPTY]

    def _blocks(self) -> Iterator[Block]:
        # Arrow pays for each column of each block, so wide tables get longer blocks.
        size = min(max(_BLOCK, 2048 * self.header.width), 16 * _BLOCK)
        start, rows = self.header.sample[0].line, 0
        # A cell may take one byte in the file and eight as a number, so count the rows first.
        if 8 * self.text.source.size > self.limits.array_bytes:
            for block in self.text.blocks(size, start, self.end):
                filled = block.line_count - block.text.count("\n\n")
                rows += min(filled, len(block.text) // self.header.width)
                self.limits.check_arrays(8 * rows * len(self.roles.stored))
        return self.text.blocks(size, start, self.end)

    def _split(self, block: Block, types: dict[int, Any]) -> tuple[Any, Any]:
        """The columns of a block, or None if they are not of these types, and its rows' lines."""
        batch = self._regular(block, types)
        if batch is not None and not _may_have_empty_rows(batch.column(0)):
            return batch, block.first_line + np.arange(block.line_count)
        filled = block.filled_lines(self.delimiter)
        if len(filled) < block.line_count:
            batch = self._regular(Block(0, "\n".join([*filled.values(), ""])), types)
        if batch is not None or pa.float64() in types.values():
            return batch, list(filled)
        # Cells of several lines, padded quotes or rows of several lengths.
        rows, empty = list(block.rows(self.delimiter)), self._empty
        for index, row in enumerate(rows):
            if not row.length <= self.header.width <= len(row.cells):
                raise self._wrong_length(row, len(rows) - index)
            for column in filter(row.cell, empty):
                raise InvalidInput(
                    "keep",
                    f"row {row.line}, {self.roles.columns.describe(column)}: has a value, but is "
                    f"empty above; clear it, or give `keep={column}`",
                )
        columns = [pa.array([row.cells[c] for row in rows], pa.string()) for c in types]
        return pa.record_batch(columns, names=list(map(str, types))), [row.line for row in rows]

    def _regular(self, block: Block, types: dict[int, Any]) -> Any:
        """None unless every line is one row."""
        text = single_spaced(block.text) if self.delimiter == " " else block.text
        # Arrow would take a quote after padding as part of the cell, and close one left open.
        padded = (f'{before} "' in f"\n{text}" for before in (self.delimiter, " ", "\n"))
        if '"' in text and (any(padded) or text[text.rfind("\n", 0, -1) + 1 :].count('"') % 2):
            return None
        count = max(self.header.width, len(self.header.sample[0].cells))
        blank = dict.fromkeys([*self._empty, *range(self.header.width, count)], pa.null())
        named = {str(column): kind for column, kind in (types | blank).items()}
        conversion = csv.ConvertOptions(
            column_types=named,
            include_columns=list(named),
            null_values=list(MISSING),
            check_utf8=False,
            decimal_point=self.notation.decimal,
        )
        data = text.encode(errors="replace") if self.delimiter == " " else block.data
        dialect = csv.ParseOptions(delimiter=self.delimiter)
        batch = parse_with_arrow(data, list(map(str, range(count))), dialect, conversion)
        return batch.select(range(len(types))) if batch and len(batch) == block.line_count else None

    def _wrong_length(self, row: Row, rows_left: int) -> InvalidInput:
        found = min(len(row.cells), max(row.length, self.header.width))
        footer = f". If a footer starts here, give `skip_footer={rows_left}`"
        return InvalidInput(
            "file",
            f"row {row.line} has {found} cell{'s' if found > 1 else ''} where the table has "
            f"{self.header.width} ({quoted(self.delimiter.join(row.cells))}); mend the row, or "
            f"give `delimiter` if it is not {self.delimiter!r}{footer if rows_left <= 5 else ''}",
        )


def _may_have_empty_rows(column: Any) -> bool:
    if column.type != pa.string():
        return bool(column.null_count)
    return bool(
        pc.min(pc.binary_length(column)).as_py() == 0 or pc.utf8_is_space(column).true_count
    )


def _refuse_totals(frame: Frame, cells: Cells, texts: list[Any]) -> None:
    named = any(
        _TOTALS_NAME.fullmatch(word := text[-1].as_py() or "")
        and first_with(text, word) == frame.rows - 1
        for text in texts
    )
    numbers = cells.matrix
    if not cells.in_matrix:
        names = [n for n, c in frame.columns.items() if not c.not_numbers and n != frame.label]
        numbers = frame.matrix(names) if names else numbers
    if numbers.size and (named or _sums_the_rest(numbers)):
        raise InvalidInput(
            "skip_footer",
            f"row {cells.row_number(frame.rows - 1)} looks like "
            f"{'a summary' if named else 'the sum'} of the rows above it; give `skip_footer=1` to "
            "leave it out, or `skip_footer=0` if it is a sample",
        )


def _sums_the_rest(numbers: Any) -> bool:
    filled = np.flatnonzero(np.isfinite(numbers[-1]) & (numbers[-1] != 0))[:20]
    # With fewer terms or columns than these, small whole numbers add up by chance.
    if not len(filled) or len(numbers) < (4 if len(filled) > 1 else 10):
        return False
    with np.errstate(all="ignore"):
        sums = (np.nansum(numbers[:-1, column]) for column in range(numbers.shape[1]))
        pairs = zip(sums, numbers[-1], strict=True)
        adds_up = all(np.isnan(last) or np.isclose(total, last, rtol=1e-3) for total, last in pairs)
    return adds_up and np.count_nonzero(numbers[:-1, filled], axis=0).max() >= 3
