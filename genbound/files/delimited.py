"""CSV, TSV and space-separated text. Arrow parses it, a block of lines at a time."""

import re
from array import array
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from genbound.data.arrow_columns import coded, standard, whole_if_all_are
from genbound.data.column_facts import RowNumber, first_with
from genbound.data.frames import quoted
from genbound.data.reading import Reading
from genbound.errors import InvalidInput
from genbound.files.columns import table_upload
from genbound.files.header import Header, find_header
from genbound.files.notation import MISSING, Notation, choose_delimiter, choose_notation, gap_word
from genbound.files.source import SourceFile
from genbound.files.text import Block, Row, Text, single_spaced
from genbound.files.totals import refuse_totals
from genbound.files.upload import ReadLimits, ReadOptions, Upload, unreadable

_BLOCK = 1 << 20
_MAX_THREADS = 4
_CODED = pa.dictionary(pa.int32(), pa.string())
_NUMBERS = (pa.int64(), pa.float64())
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_MEASURED = re.compile(r"[.,][0-9]{5}")
# What pandas, R and readr call the row index.
_INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|index|level_0|rownames|row\.names|\.\.\.1")


def read_delimited(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The table in a text file, below any title."""
    text = Text(source, options)
    delimiter = options.delimiter or choose_delimiter(text.head)
    end = _footer_line(text, delimiter, options.skip_footer)
    header = find_header(text.head.before(end), delimiter, options)
    notation = choose_notation(header.sample, delimiter, options)
    parsed, row_number = _Body(text, header, delimiter, notation, end, limits).read()
    if len(parsed) == 1:
        _refuse_blank_lines(len(parsed[0]), row_number)
    texts = {place: coded(c) for place, c in enumerate(parsed) if c.type not in _NUMBERS}
    typed = dict(zip(texts, notation.typed(list(texts.values())), strict=True))
    columns = [typed.get(p) or whole_if_all_are(standard(c)) for p, c in enumerate(parsed)]
    words = {place: cells for place, cells in typed.items() if cells.type == _CODED}
    if header.names and len(words) == len(columns):
        _refuse_second_header(header.names, columns, row_number)
    notes = [f"Passed over row {line}: {quoted(' '.join(row))}." for line, row in header.titles]
    if all(row.length <= header.width < len(row.cells) for row in header.sample):
        notes.append("The rows end in a delimiter; the empty cells after it are no column.")
    reading = Reading(
        format="table",
        encoding=text.encoding,
        delimiter=delimiter,
        decimal=notation.decimal,
        thousands=notation.thousands,
        header=header.names is not None,
        skip_rows=header.line - 1,
        skip_footer=options.skip_footer or 0,
        notes=notes[-20:],
    )
    doubt: dict[str, Any] = {"name_in_doubt": header.in_doubt}
    known = {place: doubt | notation.misread(texts[place], row_number) for place in words}
    for place in (place for place, cells in words.items() if cells.null_count):
        known[place]["missing_as"] = gap_word(texts[place].dictionary, words[place].dictionary)
    index = _index_columns(header.names or [], columns)
    upload = table_upload(reading, header.names, columns, options, index, row_number, known)
    if options.skip_footer is None:
        refuse_totals(upload, row_number)
    return upload


def _footer_line(text: Text, delimiter: str, rows: int | None) -> int | None:
    """The line on which the last `rows` rows start."""
    if not rows:
        return None
    lines = (line for block in text.blocks(_BLOCK) for line in block.filled_lines(delimiter))
    if len(last := deque(lines, rows + 1)) <= rows:
        cure = "leaves no rows; give a smaller number"
        raise InvalidInput("skip_footer", cure, code="out_of_range")
    return last[1]


def _index_columns(names: list[str], columns: list[Any]) -> set[int]:
    """The leading columns that are named as an index is, and hold keys and no measurements."""
    index = set()
    for place, (name, cells) in enumerate(zip(names[:-1], columns, strict=False)):
        keys = cells[:300].drop_null()
        are_keys = keys.type in (pa.int64(), _CODED) and len(keys.unique()) == len(keys)
        if not (are_keys and _INDEX_NAME.fullmatch(name)):
            break
        index |= {place} if keys else set()
    return index


def _refuse_blank_lines(rows: int, row_number: RowNumber) -> None:
    """In a table of one column, a blank line is how Polars writes a missing value."""
    if row_number(rows - 1) - row_number(0) < rows:
        return
    lines = np.fromiter(map(row_number, range(rows)), int)
    # A file that is double-spaced throughout has lost nothing.
    if rows < 5 or (np.diff(lines) != 2).any():
        line = lines[np.argmax(np.diff(lines) > 1)] + 1
        message = f"row {line} is blank, which may be a missing value; remove it, or write NA in it"
        raise InvalidInput("file", message, code="ambiguous")


def _refuse_second_header(names: list[str], columns: list[Any], row_number: RowNumber) -> None:
    rows = {first_with(cells, name) for name, cells in zip(names, columns, strict=True) if name}
    if len(rows) == 1 and -1 not in rows:
        raise unreadable(f"row {row_number(*rows)} repeats the header; remove it")


def parse_with_arrow(data: bytes, names: list[str], dialect: Any, conversion: Any) -> Any:
    """One record batch of all the lines, or None if Arrow refuses any of them."""
    whole = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    try:
        batches = csv.read_csv(pa.BufferReader(data), whole, dialect, conversion).to_batches()
    except pa.ArrowInvalid:
        return None
    return batches[0] if len(batches) == 1 else None


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    text: Text
    header: Header
    delimiter: str
    notation: Notation
    end: int | None
    limits: ReadLimits

    def read(self) -> tuple[list[Any], RowNumber]:
        """The columns, as numbers or as text, and the line of each row."""
        guessed = list(map(self._likely_type, range(self.header.width)))
        # A wrong guess costs only time: the body is then read again, with more of it as text.
        for refused in ((), _NUMBERS[:1], _NUMBERS):
            if found := self._read_as([_CODED if t in refused else t for t in guessed]):
                return found
        raise AssertionError("any cell can be read as text")

    def _likely_type(self, column: int) -> Any:
        """Whole numbers and measurements are parsed at once, since their spelling tells nothing."""
        cells = [row.cell(column) for row in self.header.sample]
        words = set(cells) - MISSING
        if words and all(map(_WHOLE.fullmatch, words)):
            return pa.int64()
        if 2 * len(words) <= len(cells):
            return _CODED
        plain = all(word.isascii() and self.notation.spells_number(word) for word in words)
        if not plain or self.notation.thousands or not any(map(_MEASURED.search, words)):
            return pa.string()
        numbers = {float(word.replace(",", ".")) for word in words}
        exact = len(numbers) == len(words) and not all(map(float.is_integer, numbers))
        return pa.float64() if exact else pa.string()

    def _read_as(self, types: list[Any]) -> tuple[list[Any], RowNumber] | None:
        lines, batches, size = array("i"), [], 0
        for batch, found in self._split_blocks(types):
            if not len(found):
                continue
            if batch is None:
                return None
            lines.frombytes(np.asarray(found, np.intc).tobytes())
            batches.append(batch)
            self.limits.check_arrays(size := size + batch.get_total_buffer_size())
        # Each column's pieces are freed as it is joined, so the table is never held twice.
        pieces = pa.Table.from_batches(batches).columns[::-1]
        batches.clear()
        columns = [pa.concat_arrays(pieces.pop().chunks) for _ in types]
        pa.default_memory_pool().release_unused()
        return columns, lines.__getitem__

    def _split_blocks(self, types: list[Any]) -> Iterator[tuple[Any, Any]]:
        """What `_split` gives for each block, in order. Other threads parse a few blocks ahead."""
        threads, pending = min(pa.cpu_count(), _MAX_THREADS), deque[Any]()
        with ThreadPoolExecutor(threads) as pool:
            for block in self._blocks():
                pending.append(pool.submit(self._split, block, types))
                if len(pending) > threads:
                    yield pending.popleft().result()
            yield from (each.result() for each in pending)

    def _has_leading_zero(self, block: Block) -> bool:
        """Whether a cell starts as 007 or 0x7 does. Arrow would read either as 7."""
        data = np.frombuffer(b"\n" + block.data, np.uint8)
        zeros = np.flatnonzero(data[1:-1] == ord("0"))
        before, after = data[zeros], data[zeros + 2]
        starts = (before == ord(self.delimiter)) | (before <= ord('"'))
        return bool((starts & ((after - ord("0") < 10) | (after | 32 == ord("x")))).any())

    def _blocks(self) -> Iterator[Block]:
        # Arrow pays for each column of each block, so wide tables get longer blocks.
        size = min(max(_BLOCK, 2048 * self.header.width), 16 * _BLOCK)
        start, rows = self.header.sample[0].line, 0
        # A cell may take one byte in the file and eight as a number, so count the rows first.
        if 8 * self.text.source.size > self.limits.array_bytes:
            for block in self.text.blocks(size, start, self.end):
                filled = block.line_count - block.text.count("\n\n")
                rows += min(filled, len(block.text) // self.header.width)
                self.limits.check_arrays(8 * rows * self.header.width)
        return self.text.blocks(size, start, self.end)

    def _split(self, block: Block, types: list[Any]) -> tuple[Any, Any]:
        """The columns of a block, or None if they are not of these types, and its rows' lines."""
        if pa.int64() in types and self._has_leading_zero(block):
            return None, [block.first_line]
        batch = self._regular(block, types)
        if batch is not None and not _may_have_empty_rows(batch.column(0)):
            return batch, block.first_line + np.arange(block.line_count)
        filled = block.filled_lines(self.delimiter)
        if len(filled) < block.line_count:
            batch = self._regular(Block(0, "\n".join([*filled.values(), ""])), types)
        if batch is not None or not set(types).isdisjoint(_NUMBERS):
            return batch, list(filled)
        # Cells of several lines, padded quotes or rows of several lengths.
        rows = list(block.rows(self.delimiter))
        for index, row in enumerate(rows):
            if not row.length <= self.header.width <= len(row.cells):
                raise self._wrong_length(row, len(rows) - index)
        columns = {str(c): pa.array([r.cells[c] for r in rows], t) for c, t in enumerate(types)}
        return pa.record_batch(columns), [row.line for row in rows]

    def _regular(self, block: Block, types: list[Any]) -> Any:
        """None unless every line is one row."""
        text = single_spaced(block.text) if self.delimiter == " " else block.text
        # Arrow would take a quote after padding as part of the cell, and close one left open.
        padded = (f'{before} "' in f"\n{text}" for before in (self.delimiter, " ", "\n"))
        if '"' in text and (any(padded) or text[text.rfind("\n", 0, -1) + 1 :].count('"') % 2):
            return None
        blanks = [pa.null()] * (len(self.header.sample[0].cells) - len(types))
        named = {str(column): kind for column, kind in enumerate(types + blanks)}
        conversion = csv.ConvertOptions(
            column_types=named,
            null_values=list(MISSING),
            check_utf8=False,
            decimal_point=self.notation.decimal,
        )
        data = text.encode(errors="replace") if self.delimiter == " " else block.data
        dialect = csv.ParseOptions(delimiter=self.delimiter)
        batch = parse_with_arrow(data, list(named), dialect, conversion)
        return batch.select(range(len(types))) if batch and len(batch) == block.line_count else None

    def _wrong_length(self, row: Row, rows_left: int) -> InvalidInput:
        found = min(len(row.cells), max(row.length, self.header.width))
        footer = f". If a footer starts here, give `skip_footer={rows_left}`"
        return unreadable(
            f"row {row.line} has {found} cell{'s' if found > 1 else ''} where the table has "
            f"{self.header.width} ({quoted(self.delimiter.join(row.cells))}); mend the row, or "
            f"give `delimiter` if it is not {self.delimiter!r}{footer if rows_left <= 5 else ''}",
        )


def _may_have_empty_rows(column: Any) -> bool:
    if column.type in _NUMBERS:
        return bool(column.null_count)
    words = getattr(column, "dictionary", column)
    return bool(pc.min(pc.binary_length(words)).as_py() == 0 or pc.utf8_is_space(words).true_count)
