"""Parses a block of a table: with Arrow if it is regular, and otherwise cell by cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from genbound.errors import InvalidInput
from genbound.files.columns import Roles
from genbound.files.heading import EMPTY_COLUMN, Heading
from genbound.files.labels import text_array
from genbound.files.notation import MISSING, Notation, number_like
from genbound.files.text import ENCODING_CURE, UNDECODED, Block, Row, single_spaced
from genbound.files.upload import quoted

# A bad row this near an end of the table may be no part of it.
_NEAR = 5


@dataclass(frozen=True)
class Parsed:
    x: NDArray[np.float64]
    # An Arrow array of text, if there is a label column.
    labels: Any
    lines: Sequence[int]


def parse_with_arrow(text: str, names: list[str], dialect: Any, conversion: Any) -> Any:
    """One record batch of all the lines, or None if Arrow refuses any of them."""
    data = text.encode(errors="replace")
    whole = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    try:
        # Arrow's own allocator would keep tens of megabytes that the blocks have freed.
        pool = pa.system_memory_pool()
        batches = csv.read_csv(pa.BufferReader(data), whole, dialect, conversion, pool).to_batches()
    except pa.ArrowInvalid:
        return None
    return batches[0] if len(batches) == 1 else None


@dataclass(frozen=True)
class CellParser:
    heading: Heading
    roles: Roles
    delimiter: str
    notation: Notation

    def parse(self, block: Block) -> Parsed:
        if parsed := self._regular(block.text, range(block.first_line, block.end)):
            return parsed
        filled = block.filled_lines(self.delimiter)
        if len(filled) < block.line_count:
            text = "\n".join([*filled.values(), ""])
            if parsed := self._regular(text, np.array(list(filled)).data):
                return parsed
        return self._cell_by_cell(block)

    @cached_property
    def _empty(self) -> list[int]:
        aside = self.roles.columns.aside
        return [column for column in self.roles.dropped if aside.get(column) == EMPTY_COLUMN]

    @cached_property
    def _arrow_settings(self) -> tuple[list[str], Any, Any]:
        count = self.roles.columns.count
        cells = max(count, len(self.heading.sample[0].cells))
        types = dict.fromkeys(self.roles.features, pa.float64())
        if self.roles.label is not None:
            types[self.roles.label] = pa.string()
        types |= dict.fromkeys([*self._empty, *range(count, cells)], pa.null())
        conversion = csv.ConvertOptions(
            column_types={str(column): kind for column, kind in types.items()},
            include_columns=list(map(str, types)),
            null_values=[""],
            decimal_point=self.notation.decimal,
        )
        return list(map(str, range(cells))), csv.ParseOptions(delimiter=self.delimiter), conversion

    def _regular(self, text: str, lines: Sequence[int]) -> Parsed | None:
        """None unless every line is one row of plain finite numbers."""
        text = single_spaced(text) if self.delimiter == " " else text
        # Arrow would take a quote that follows padding as part of the cell.
        padded = (f'{self.delimiter} "', '  "', '\n "')
        if '"' in text and (text.startswith(' "') or any(quote in text for quote in padded)):
            return None
        batch = parse_with_arrow(text, *self._arrow_settings)
        if batch is None or len(batch) != len(lines):
            return None
        count = len(self.roles.features)
        x = np.empty((len(batch), 0))
        if count:
            x = batch.select(range(count)).to_tensor(null_to_nan=True).to_numpy()
        labels = None if self.roles.label is None else batch.column(count)
        blank_rows = not count and "" in batch.column(0).to_pylist()
        return Parsed(x, labels, lines) if np.isfinite(x).all() and not blank_rows else None

    def _cell_by_cell(self, block: Block) -> Parsed:
        rows = list(block.rows(self.delimiter))
        x = np.empty((len(rows), len(self.roles.features)))
        for index, row in enumerate(rows):
            try:
                x[index] = self._features(row)
            except ValueError as fault:
                cure = self._cure_for_stray_row(row, len(rows) - index)
                raise InvalidInput("file", f"row {row.line}{fault}{cure}") from None
        labels = None
        if (label := self.roles.label) is not None:
            labels = text_array([row.cells[label] for row in rows])
        return Parsed(x, labels, np.array([row.line for row in rows], dtype=np.int64).data)

    def _features(self, row: Row) -> list[float | None]:
        columns = self.roles.columns
        if row.cells[: columns.count] == columns.names:
            raise ValueError(" repeats the header; remove it")
        if len(row.cells) < columns.count or row.length > columns.count:
            found = len(row.cells) if len(row.cells) < columns.count else row.length
            raise ValueError(
                f" has {found} cell{'s' * (found > 1)} where the table has {columns.count} "
                f"({quoted(self.delimiter.join(row.cells))}); mend the row, or give `delimiter` "
                f"if it is not {self.delimiter!r}"
            )
        for column in self._empty:
            if row.cells[column]:
                where = columns.describe(column)
                raise ValueError(f", {where}: has a value, but is empty above; clear or fill it")
        values = [self.notation.feature(row.cells[column]) for column in self.roles.features]
        if None in values:
            column = self.roles.features[values.index(None)]
            raise ValueError(f", {columns.describe(column)}: {self._fault(row, column)}")
        return values

    def _fault(self, row: Row, column: int) -> str:
        cell, name = row.cells[column], self.roles.columns.name(column)
        drop = f"give `drop={name}` to leave the column out"
        if cell in MISSING:
            shown = f" ({quoted(cell)})" if cell else ""
            return f"the value is missing{shown}; fill it in, remove the row, or {drop}"
        if UNDECODED in cell:
            return f"{quoted(cell)} is not a number, or text in this encoding; {ENCODING_CURE}"
        if cure := self.notation.other_reading(cell):
            mark = f"with the decimal mark {self.notation.decimal!r}"
            return f"{quoted(cell)} is not a number {mark}; mend it, or give {cure}"
        joined = any(number_like(cell.partition(mark)[0]) for mark in ",;:|\t " if mark in cell)
        if joined or self.roles.columns.count == 1:
            return f"{quoted(cell)} is not a number; mend it, give `delimiter`, or {drop}"
        slip = cell.startswith("#") or cell.lower().lstrip("+-") in ("inf", "infinity")
        if slip or any(character.isdecimal() for character in cell[:2]):
            return f"{quoted(cell)} is not a plain finite number such as -12.5; mend it, or {drop}"
        return (
            f"{quoted(cell)} is not a number; mend it, give `label={name}` if the column "
            f"holds the labels, or {drop}"
        )

    def _cure_for_stray_row(self, row: Row, rows_left: int) -> str:
        if sum(map(number_like, row.cells)) * 2 > len(self.roles.features):
            near_top = False
        else:
            near_top = row.line < self.heading.sample[0].line + _NEAR
        if near_top:
            return (
                f". If the table starts here give `skip_rows={row.line - 1}`, and if this is a row "
                f"of units or notes above the numbers, `skip_rows={row.line}`"
            )
        if rows_left <= _NEAR and not all(map(number_like, filter(None, row.cells))):
            return f". If the rows from here on are a footer, give `skip_footer={rows_left}`"
        return ""
