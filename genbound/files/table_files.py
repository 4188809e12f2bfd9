"""Parquet, Feather, JSON, ARFF and Excel: each is measured, then read by its own library."""

import csv
import io
import json
import re
import warnings
from dataclasses import replace
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from genbound.data.array_info import MOST_LABELS
from genbound.data.arrow_columns import arrow_column, standard
from genbound.data.frames import folded, listed
from genbound.errors import InvalidInput
from genbound.files.columns import Cells, Columns, assign_roles, check_width, table_upload
from genbound.files.delimited import read_delimited
from genbound.files.notation import Notation
from genbound.files.source import Source
from genbound.files.text import Text
from genbound.files.upload import ReadLimits, ReadOptions, Upload

_OPTIONS = ("label", "drop", "keep", "similar_labels")
# A compressed Arrow buffer is its length and then an LZ4 or a Zstandard frame, which starts so.
_FRAME_STARTS = 0x184D2204, 0xFD2FB528
# About what a value takes as a Python object.
_OBJECT_BYTES = 32


def _upload(table: Any, format: str, options: ReadOptions, limits: ReadLimits) -> Upload:
    if not table.num_rows or not table.num_columns:
        raise InvalidInput("file", "has no rows")
    limits.check_arrays(sum(map(_decoded_bytes, table.columns)))
    pandas = json.loads((table.schema.metadata or {}).get(b"pandas", "{}"))
    names, index = table.column_names, pandas.get("index_columns", [])
    aside = {column: "a pandas index" for column, name in enumerate(names) if name in index}
    roles = assign_roles(Columns(len(names), names, aside), options)
    cells = {column: standard(table.column(column)) for column in roles.stored}
    words = {c: v.dictionary[:MOST_LABELS] for c, v in cells.items() if hasattr(v, "dictionary")}
    # As in CSV, text is read as the numbers and the gaps that it spells. Where a file declares
    # its types, that goes only for the labels and the columns that share a class with them.
    for column in words:
        shared = roles.label in words and pc.is_in(words[column], words[roles.label]).true_count
        if shared or format in ("json", "arff"):
            cells[column] = Notation().typed(cells[column])
    return table_upload(Cells(cells), roles, options, limits, {"format": format})


def _decoded_bytes(cells: Any) -> int:
    """A long text that repeats is small as a dictionary or as views, and a bomb written out."""
    if pa.types.is_primitive(cells.type):
        return 8 * len(cells)
    if isinstance(cells, pa.ChunkedArray):
        return sum(map(_decoded_bytes, cells.chunks))
    if isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _decoded_bytes(cells.values)
    words = getattr(cells, "dictionary", cells)
    if words.type in (pa.string_view(), pa.binary_view()):
        # Arrow has no function for this. Each view of 16 bytes starts with its length.
        lengths = pa.array(np.frombuffer(words.buffers()[1], np.uint32)[4 * words.offset :: 4])
    elif words.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        lengths = pc.binary_length(words)
    else:
        return int(max(cells.nbytes, 8 * len(cells)))
    counted = [lengths] if words is cells else [lengths, lengths.take(cells.indices)]
    return int(max(pc.sum(each).as_py() or 0 for each in counted)) + 4 * len(cells)


def read_parquet(source: Source, options: ReadOptions, limits: ReadLimits) -> Upload:
    import pyarrow.parquet as pq

    options.allow_only(*_OPTIONS, kind="a Parquet file")
    with source.open() as opened:
        # Arrow would copy all that it reads from a Python stream.
        stream = opened if source.compression else pa.OSFile(str(opened.name))
        metadata = pq.read_metadata(stream)
        check_width(metadata.num_columns)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        chunks = [(g, g.column(c)) for g in groups for c in range(metadata.num_columns)]
        limits.check_unpacked(sum(chunk.total_uncompressed_size for _, chunk in chunks))
        limits.check_arrays(8 * sum(max(chunk.num_values, g.num_rows) for g, chunk in chunks))
        settings = {"metadata": metadata, "pre_buffer": False, "page_checksum_verification": True}
        plain = pq.ParquetFile(stream, **settings)
        # Text is read as dictionaries, which can be measured before they are written out.
        text = [chunk for _, chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
        deltas = [chunk for chunk in text if "DELTA" in str(chunk.encodings)]
        _measure_deltas(plain, deltas, limits)
        paths = {chunk.path_in_schema for chunk in text} - {c.path_in_schema for c in deltas}
        coded = pq.ParquetFile(stream, read_dictionary=paths, **settings) if paths else plain
        # All at once, the columns would take three times their size.
        schema, columns, size = coded.schema_arrow, [], 0
        for index, name in enumerate(schema.names):
            file = plain if name in paths and _are_ids(coded, name, limits) else coded
            columns.append(file.reader.read_column(index))
            limits.check_arrays(size := size + _decoded_bytes(columns[-1]))
    table = pa.table(columns, schema.names, metadata=schema.metadata)
    if not table.num_rows == metadata.num_rows == sum(group.num_rows for group in groups):
        raise ValueError("its counts of rows disagree")
    return _upload(table, "parquet", options, limits)


def _measure_deltas(file: Any, chunks: list[Any], limits: ReadLimits) -> None:
    """Arrow reads delta-coded text only in full, where each cell may be as long as its chunk."""
    if chunks:
        rows = 1 + limits.array_bytes // sum(chunk.total_uncompressed_size for chunk in chunks)
        batches = file.iter_batches(rows, columns={chunk.path_in_schema for chunk in chunks})
        for size in accumulate(batch.nbytes for batch in batches):
            limits.check_arrays(size)


def _are_ids(file: Any, name: str, limits: ReadLimits) -> bool:
    """Whether a column has too many words to be quick as a dictionary, and is safe without."""
    # The first row of a group brings all the words that its other rows can repeat.
    firsts = (islice(file.iter_batches(1, [g], [name]), 1) for g in range(file.num_row_groups))
    cells = [column for batch in chain.from_iterable(firsts) for column in batch.columns]
    words = [column.dictionary for column in cells if pa.types.is_dictionary(column.type)]
    longest = max((pc.max(pc.binary_length(each)).as_py() or 0 for each in words), default=0)
    many = any(len(each) > MOST_LABELS for each in words)
    return many and longest * file.metadata.num_rows <= limits.array_bytes


def read_feather(source: Source, options: ReadOptions, limits: ReadLimits) -> Upload:
    options.allow_only(*_OPTIONS, kind="a Feather file")
    with source.open() as stream:
        content = stream.read()
    is_file, unpacked = content.startswith(b"ARROW1"), 0
    # In a file Arrow insists that buffers start at multiples of 8 bytes, but not in a stream.
    for shift in range(1 if is_file else 8):
        words = np.frombuffer(content, "<u8", (len(content) - shift) // 8, shift)
        sizes = words[:-1][np.isin(words.view("<u4")[2::2], _FRAME_STARTS, kind="sort")]
        # A larger number is a chance match within the data, or more than Arrow could allocate.
        unpacked += sum(sizes[sizes < 2**40].tolist())
    limits.check_arrays(unpacked)
    limits.check_unpacked(unpacked)
    table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(content).read_all()
    limits.check_arrays(8 * table.num_rows * table.num_columns)
    table.validate(full=True)
    return _upload(table, "feather", options, limits)


def read_json(text: Text, options: ReadOptions, limits: ReadLimits) -> Upload:
    options.allow_only(*_OPTIONS, "encoding", kind="a JSON file")
    with text.source.open() as stream:
        blocks = iter(lambda: stream.read(1 << 18), b"")
        values = sum(sum(map(block.count, b",:[{")) for block in blocks)
    limits.check_arrays(text.source.size + _OBJECT_BYTES * values)
    content = _parsed_json(text.read())
    if isinstance(content, dict):
        content = _columns_or_records(content, limits)
    if isinstance(content, list):
        if not all(isinstance(record, dict) for record in content):
            content = [{"0": record} for record in content]
        names = dict.fromkeys(name for record in content for name in record)
        check_width(len(names))
        limits.check_arrays(8 * len(names) * len(content))
        content = {name: [record.get(name) for record in content] for name in names}
    table = pa.table({name: arrow_column(values) for name, values in content.items()})
    return _upload(table, "json", options, limits)


def _columns_or_records(content: dict[str, Any], limits: ReadLimits) -> Any:
    """Of an object: lists by name, records beside other facts, or one of pandas' layouts."""
    lists = [each for each in content.values() if isinstance(each, list)]
    if content.keys() - {"index"} == {"columns", "data"}:
        names = list(map(str, content["columns"]))
        return [dict(zip(names, row, strict=True)) for row in content["data"]]
    if len(lists) == 1 and all(isinstance(record, dict) for record in lists[0]):
        return lists[0]
    if all(isinstance(each, dict) for each in content.values()):
        index = list(dict.fromkeys(key for each in content.values() for key in each))
        if all(map(str.isdecimal, content)) and not all(map(str.isdecimal, index)):
            return list(content.values())
        limits.check_arrays(_OBJECT_BYTES * len(index) * len(content))
        return {name: list(map(each.get, index)) for name, each in content.items()}
    return content if len(lists) == len(content) and len(set(map(len, lists))) == 1 else [content]


def _parsed_json(text: str) -> Any:
    """One document, or a list of the documents of JSON Lines."""
    try:
        return from_json(text, allow_inf_nan=True)
    except ValueError as error:
        if "trailing characters" not in str(error):
            raise InvalidInput("file", f"is not valid JSON ({error}); mend it") from None
    records = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            records += [from_json(line, allow_inf_nan=True)] if line.strip() else []
        except ValueError as error:
            cause = str(error).partition(" at line")[0]
            raise InvalidInput("file", f"row {number} is not JSON ({cause}); mend it") from None
    return records


def read_arff(text: Text, options: ReadOptions, limits: ReadLimits) -> Upload:
    from scipy.io import arff

    options.allow_only(*_OPTIONS, "encoding", kind="an ARFF file")
    limits.check_arrays(text.source.size)
    lines = [",".join(map(str.strip, line.split(","))) for line in text.read().split("\n")]
    declared = [line for line in lines if line.lower().startswith("@attribute")]
    # SciPy holds each value as an object, and then each class as wide as the longest.
    widths = (max(map(len, line.partition("{")[2].split(","))) for line in declared)
    limits.check_arrays(len(lines) * sum(_OBJECT_BYTES + width for width in widths))
    for number, line in enumerate(lines, 1):
        if line.startswith("{"):
            raise InvalidInput("file", "is a sparse ARFF file; save it as LIBSVM, or as dense ARFF")
        # SciPy would pass over the cells that are too many.
        cells = re.sub(r"'[^']*'|\"[^\"]*\"", "", line).replace("\t", ",").count(",") + 1
        if line[:1] not in "%@" and cells != len(declared):
            raise InvalidInput("file", f"row {number} needs {len(declared)} cells; mend it")
    try:
        records, _ = arff.loadarff(io.StringIO("\n".join(filter(None, lines))))
    except (NotImplementedError, UnicodeError):
        cause = "has a `string` attribute, or a class that is not ASCII"
        raise InvalidInput("file", f"{cause}; save it as CSV") from None
    table = pa.table({name: arrow_column(records[name]) for name in records.dtype.names or ()})
    return _upload(table, "arff", options, limits)


def read_excel(source: Source, options: ReadOptions, limits: ReadLimits) -> Upload:
    """A sheet is read as the CSV that it would be saved as, with its title and its totals."""
    from openpyxl import load_workbook

    layout = ("header", "skip_rows", "skip_footer", "decimal", "thousands")
    options.allow_only(*_OPTIONS, *layout, "sheet", kind="an Excel workbook")
    # openpyxl warns of styles and extensions that it leaves unread.
    with source.open() as stream, warnings.catch_warnings(action="ignore"):
        sheet = _sheet(load_workbook(stream, read_only=True, data_only=True), options.sheet)
        rows, width, size = {}, 0, 0
        for place, row in enumerate(sheet.values):
            width, size = max(width, len(row)), size + sum(len(str(cell)) for cell in row)
            limits.check_unpacked(size)
            limits.check_arrays(size + 8 * (place + 1) * max(width, 1))
            if set(row) - {None}:
                rows[place] = row
    first, saved = min(rows, default=0), io.StringIO()
    saved.write("\n" * first)
    writer = csv.writer(saved, delimiter="\t", lineterminator="\n")
    for place in range(first, max(rows, default=0) + 1):
        # In a table of one column an empty row is written as "", which is a missing value.
        writer.writerow([*rows.get(place, ()), *[None] * width][:width])
    content = saved.getvalue().encode(errors="replace")
    text = Text(Source(lambda: io.BytesIO(content), len(content), b""), options)
    as_text = {"sheet": None, "delimiter": "\t", "decimal": options.decimal or "."}
    upload = read_delimited(text, options.model_copy(update=as_text), limits)
    facts = {"format": "excel", "sheet": sheet.title, "delimiter": None, "encoding": None}
    return replace(upload, reading=upload.reading.model_copy(update=facts))


def _sheet(workbook: Any, name: str | None) -> Any:
    sheets = workbook.worksheets
    for sheet in sheets:
        # The size that a sheet declares is often wrong.
        sheet.reset_dimensions()
    if name is None:
        tops = {s: list(islice(s.values, 20)) for s in sheets if s.sheet_state == "visible"}
        filled = [sheet for sheet, rows in tops.items() if rows]
        found = [sheet for sheet in filled if not _is_prose(tops[sheet])] or filled
    else:
        found = [sheet for sheet in sheets if folded(sheet.title) == folded(name)]
        found = found or [sheet for place, sheet in enumerate(sheets) if str(place) == name]
    if len(found) != 1:
        titles = listed(sheet.title for sheet in sheets)
        raise InvalidInput("sheet", f"say which sheet holds the table; give one of {titles}")
    return found[0]


def _is_prose(rows: list[tuple[Any, ...]]) -> bool:
    """Whether a sheet is only a few lines of text, such as notes on the others."""
    filled = [[type(cell) for cell in row if cell is not None] for row in rows]
    return len(rows) < 20 and all(kinds in ([], [str]) for kinds in filled)
