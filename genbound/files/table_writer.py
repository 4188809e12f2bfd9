"""Tables as downloads, a block at a time."""

import json
from collections.abc import Iterator
from typing import Literal

from genbound.data.frames import Frame
from genbound.files.writer import csv_lines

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
    from genbound.data.arrow_columns import to_feather

    index = [name for name, info in frame.columns.items() if info.is_index]
    facts = {"index_columns": index, "columns": [], "column_indexes": []}
    columns = {name: frame.load(name) for name in frame.columns}
    return bytes(to_feather(columns, {"pandas": json.dumps(facts)} if index else None))


def _csv(frame: Frame) -> Iterator[bytes]:
    yield csv_lines([frame.columns])
    columns, step = frame.cells_without().values(), max(1, _BLOCK_CELLS // len(frame.columns))
    for start in range(0, frame.rows, step):
        block = (cells[start : start + step].to_pylist() for cells in columns)
        yield csv_lines(zip(*block, strict=True))
