"""LIBSVM text: a label, then `index:value` pairs, a sample to a line."""

import re
from array import array
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from genbound.data.column_info import ColumnInfo
from genbound.data.frames import quoted
from genbound.data.reading import Reading
from genbound.errors import InvalidInput, TooLarge
from genbound.files.columns import table_upload
from genbound.files.delimited import parse_with_arrow
from genbound.files.notation import Notation
from genbound.files.source import SourceFile
from genbound.files.text import Block, Text
from genbound.files.upload import ReadLimits, ReadOptions, Upload, unreadable

_BLOCK = 1 << 20
_PAIR = r"\d+:[^\s:;|,]+(?:,\d+)?"
_SAMPLE = re.compile(rf"\s*+(?:[^\s:]++\s++)?(?:qid:\d+\s+)?{_PAIR}(?:\s+{_PAIR}|\s*$)")
_QUERY = re.compile(r"[ \t]qid:\d+")
_PAIRS = (
    ["index", "value"],
    csv.ParseOptions(delimiter=":", quote_char=False),
    csv.ConvertOptions(column_types={"index": pa.int32(), "value": pa.float64()}, null_values=[]),
)


def is_libsvm(text: Text) -> bool:
    """Whether most of the first lines hold `index:value` pairs."""
    lines = _samples(text.head).values()
    with_pairs = [line for line in lines if len(line.split(maxsplit=1)) > 1 or ":" in line]
    # One line is not enough if there are more: a title may hold a time of day.
    return 2 * sum(bool(_SAMPLE.match(line)) for line in with_pairs) > len(with_pairs)


def read_libsvm(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The pairs as a sparse matrix `x`, and the labels as `y`."""
    text = Text(source, options)
    if options.label not in (None, "0") and not options.unlabelled:
        cure = "LIBSVM has its labels first; leave this out, or give `none`"
        raise InvalidInput("label", cure, code="conflict")
    # A sample takes at least two bytes in the file, and twelve in memory.
    if 6 * text.source.size > limits.array_bytes:
        size = 0
        for block in text.blocks(_BLOCK):
            filled = block.line_count - block.text.count("\n\n")
            limits.check_arrays(size := size + 12 * (block.text.count(":") + filled))
    # These buffers grow in place, where joining arrays would copy them.
    indices, values, lengths, lines = bytearray(), bytearray(), array("i", [0]), array("i")
    labels, notes = [], []
    for block in text.blocks(_BLOCK):
        if "q" in block.text and _QUERY.search(block.text):
            block = Block(block.first_line, _QUERY.sub("", block.text))
            notes = ["Left out the query ids (`qid`)."]
        samples = {n: _split(n, line, options) for n, line in _samples(block).items()}
        pairs = {number: rest for number, (_, rest) in samples.items()}
        if any(pairs.values()):
            new_indices, new_values = _parsed(pairs)
            indices += new_indices.data
            values += new_values.data
        lengths.extend([each.count(":") for each in pairs.values()])
        lines.extend(samples)
        labels.append(pa.array([label for label, _ in samples.values()], pa.string()))
    if not values:
        raise unreadable("has no `index:value` pairs; for a table, give `format=table`")
    starts = np.cumsum(lengths, dtype=np.int32 if sum(lengths) < 2**31 else np.int64)
    entries = np.frombuffer(values), np.frombuffer(indices, np.int32), starts
    x, first = _matrix(*entries, lines, options, limits)
    if options.first_index is None and first == 1:
        notes.append("No index is 0, so 1 is the first column; `first_index=0` says otherwise.")
    facts = {"encoding": text.encoding, "skip_rows": text.start - 1, "first_index": first}
    reading = Reading.parse({"format": "libsvm", "notes": notes, **facts})
    if options.unlabelled:
        return Upload(reading, {"x": x})
    # The labels are read as a table of one column.
    column = Notation().typed([pa.chunked_array(labels)])
    table = table_upload(reading, None, column, options, row_number=lines.__getitem__)
    y = _labels(table.table[0].chunk(0), (table.columns or [])[0])
    limits.check_arrays(12 * x.nnz + y.nbytes)
    return Upload(table.reading, {"x": x, "y": y}).with_facts(label="0")


def _labels(cells: Any, info: ColumnInfo) -> NDArray[Any]:
    row = info.first_missing or info.first_infinite
    if fault := info.not_labels or (row and f"has no finite value in row {row}"):
        raise unreadable(f"the column of labels {fault}; mend it, or give `label=none`")
    if info.type == "text":
        cells = np.array(cells.dictionary.to_pylist(), str)[cells.indices.to_numpy()]
    return np.asarray(cells)


def _samples(block: Block) -> dict[int, str]:
    if "#" in block.text:
        block = Block(block.first_line, re.sub("#.*", "", block.text))
    return block.filled_lines()


def _split(number: int, line: str, options: ReadOptions) -> tuple[str, str]:
    """A sample's label, and its pairs."""
    label, *rest = line.split(maxsplit=1)
    if (":" in label or "," in label) and not options.unlabelled:
        cause = "no label" if ":" in label else f"several labels ({quoted(label)})"
        raise unreadable(f"row {number} has {cause}; give it one, or give `label=none`")
    return ("", line) if ":" in label else (label, "".join(rest))


def _parsed(pairs: dict[int, str]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The indices and the values. With a pair to a line, they are a table of two columns."""
    table = "\n".join([*pairs.values(), ""]).replace(" ", "\n").replace("\t", "\n")
    batch = parse_with_arrow(table.encode(errors="replace"), *_PAIRS)
    indices, values = map(np.from_dlpack, batch.columns) if batch else _refuse(pairs)
    # Arrow reads 0x2 as a number too.
    if indices.min() < 0 or not np.isfinite(values).all() or "x" in table or "X" in table:
        _refuse(pairs)
    return indices, values


def _refuse(pairs: dict[int, str]) -> NoReturn:
    """Name the first pair that Arrow could not read."""
    for number, line in pairs.items():
        for pair in filter(None, re.split("[ \t]", line)):
            index, _, value = pair.partition(":")
            plain = pair.isascii() and index.isdecimal() and Notation().spells_number(value)
            if not (plain and np.isfinite(float(value))):
                raise unreadable(
                    f"row {number}: {quoted(pair)} is not an index and a finite value such as "
                    "3:0.5; mend it, or give `skip_rows` for a title or `format=table` for a table",
                )
            if float(index) >= 2**31:
                raise TooLarge(f"row {number}: the index {quoted(index)} is past 2^31; renumber it")
    raise unreadable(f"the rows from {min(pairs)} on are not LIBSVM text")


def _matrix(
    values: Any, indices: Any, starts: Any, lines: Any, options: ReadOptions, limits: ReadLimits
) -> tuple[Any, int]:
    """The sparse matrix, and the index that its first column has in the file."""
    from scipy.sparse import csr_array

    def place(entry: Any, index: int) -> str:
        return f"row {lines[np.searchsorted(starts, entry, 'right') - 1]} has the index {index}"

    lowest, highest = int(indices.min()), int(indices.max())
    first = min(lowest, 1) if options.first_index is None else options.first_index
    if lowest < first:
        raise InvalidInput("first_index", f"{place(indices.argmin(), 0)}; give 0", code="conflict")
    columns, last = options.features or highest - first + 1, place(indices.argmax(), highest)
    if highest - first >= columns:
        cure = f"give at least {highest - first + 1}"
        raise InvalidInput("features", f"{last}; {cure}", code="conflict")
    if 8 * columns > limits.array_bytes:
        raise TooLarge(
            f"{last}, and one row of {columns:,} columns is past the limit of "
            f"{limits.array_bytes:,} bytes; number the columns consecutively"
        )
    indices -= first
    x: Any = csr_array((values, indices, starts), shape=(len(lines), columns))
    x.sort_indices()
    if not x.has_canonical_format:
        entry = np.setdiff1d(np.flatnonzero(np.diff(x.indices) == 0) + 1, starts)[0]
        raise unreadable(f"{place(entry, x.indices[entry] + first)} twice; remove one")
    x.eliminate_zeros()
    return x, first
