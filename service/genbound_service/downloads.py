"""A data set's content: as a file, as its first rows or as the columns that can be ids.

Putting a table's columns together takes memory, so a process with a limit does it.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from genbound import files
from genbound.data.choosing import usual_arrays, usual_label
from genbound.data.combining import combined
from genbound.data.datasets import Dataset
from genbound.data.descriptions import Preview, TableColumns, TableIds
from genbound.data.frames import Frame
from genbound.data.references import TableReference
from genbound.data.row_ids import SourceRows, id_columns, id_match, id_matches
from genbound.errors import NotFound, TooLarge
from genbound.files.table_writer import TableFormat, write_table
from genbound.files.writer import csv_lines
from genbound_workers.store import Store


def _table(store: Store, owner: str, dataset: str) -> Frame:
    frame = store.datasets(owner).find(dataset).frame
    if frame is None:
        raise NotFound("the data set holds arrays, not a table; download one of its `arrays`")
    return frame


def preview(store: Store, owner: str, dataset: str, rows: int) -> bytes:
    """A Preview in JSON."""
    return Preview.of(_table(store, owner, dataset), rows).model_dump_json().encode()


def columns(store: Store, owner: str, reference: TableReference) -> bytes:
    """The TableColumns of the table that a reference means."""
    frames = [_table(store, owner, dataset) for dataset in reference.ids.values()]
    frame = combined(frames, reference, "table")
    infos, label = list(frame.columns.values()), usual_label(frame)
    return TableColumns(columns=infos, rows=frame.rows, label=label).model_dump_json().encode()


def ids(
    store: Store, owner: str, dataset: str, join: str | None, on: str | None, join_on: str | None
) -> bytes:
    """A TableIds in JSON."""
    first, matches = _table(store, owner, dataset), []
    if join is not None and on is not None:
        second, column = _table(store, owner, join), first.find(on, "on")
        matches = [id_match(first, column, second, second.find(join_on or column, "join_on"))]
    elif join is not None:
        matches = id_matches(SourceRows(first), SourceRows(_table(store, owner, join)))
    return TableIds(ids=id_columns(first), matches=matches).model_dump_json().encode()


def table_blocks(store: Store, owner: str, dataset: str, format: TableFormat) -> Iterator[bytes]:
    """A file of a whole table."""
    return write_table(_table(store, owner, dataset), format)


def array_blocks(
    store: Store, owner: str, dataset: str, name: str, format: files.DownloadFormat, limit: int
) -> Iterator[bytes]:
    """A file of one array. A sparse one is written densely only up to `limit` bytes."""
    contents = store.datasets(owner).find(dataset)
    arrays = usual_arrays(contents.frame) if contents.frame else contents.arrays
    if name not in arrays:
        raise NotFound(f"the data set has no such array; it has: {', '.join(arrays) or 'none'}")
    if arrays[name].info.sparse and format != "npz" and 8 * math.prod(arrays[name].shape) > limit:
        raise TooLarge(f"written densely it would pass {limit:,} bytes; ask for format=npz")
    blocks, named = files.write(arrays[name].load(), format), Dataset(arrays).named(name)
    # A dictionary that is uploaded again is matched to samples by these names.
    if format == "csv" and named.columns and len(named.shape) == 2 and not contents.frame:
        return itertools.chain([csv_lines([named.columns])], blocks)
    return blocks


def save(path: str, blocks: Callable[..., Iterator[bytes]], *arguments: Any) -> None:
    """Write the blocks to a scratch file, unless the gateway has given up and removed it."""
    with Path(path).open("r+b") as file:
        file.writelines(blocks(*arguments))
