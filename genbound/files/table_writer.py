"""Tables as downloads, a block at a time."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any, Literal

from genbound.data.frames import Frame
from genbound.files.writer import _defused as defused

TableFormat = Literal["csv", "feather"]
TABLE_MEDIA_TYPES: dict[TableFormat, str] = {
    "csv": "text/csv; charset=utf-8",
    "feather": "application/octet-stream",
}
_BLOCK_CELLS = 1 << 16


def write_table(frame: Frame, format: TableFormat) -> Iterator[bytes]:
    """The blocks of a file with a header."""
    return iter([feather(frame)]) if format == "feather" else _csv(frame)


def feather(frame: Frame) -> bytes:
    """A Feather file, which marks the columns of a row index as pandas does."""
    import pyarrow as pa

    index = [name for name, info in frame.columns.items() if info.is_index]
    table = pa.table({name: frame.load(name) for name in frame.columns})
    if index:
        facts = {"index_columns": index, "columns": [], "column_indexes": []}
        table = table.replace_schema_metadata({"pandas": json.dumps(facts)})
    sink = io.BytesIO()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def csv_header(names: list[str]) -> bytes:
    """The first line of a CSV file."""
    return _lines([list(map(defused, names))])


def _csv(frame: Frame) -> Iterator[bytes]:
    yield csv_header(list(frame.columns))
    columns, step = frame.cells_without().values(), max(1, _BLOCK_CELLS // len(frame.columns))
    for start in range(0, frame.rows, step):
        block = (map(_cell, cells[start : start + step].to_pylist()) for cells in columns)
        yield _lines(zip(*block, strict=True))


def _cell(value: Any) -> Any:
    return defused(value) if isinstance(value, str) else value


def _lines(rows: Any) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="replace")
