"""Arrays as downloads, a block at a time."""

import csv
import io
import math
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray

from genbound.data.array_info import Values
from genbound.errors import InvalidInput

DownloadFormat = Literal["json", "npy", "csv", "npz"]
MEDIA_TYPES: dict[DownloadFormat, str] = {
    "json": "application/json",
    "npy": "application/octet-stream",
    "csv": "text/csv; charset=utf-8",
    "npz": "application/octet-stream",
}

_BLOCK_CELLS = 1 << 15
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def write(values: Values, format: DownloadFormat) -> Iterator[bytes]:
    """The blocks of a file. What cannot be written is refused by this call, before any block."""
    text = values.dtype.kind == "U"
    if format == "npy":
        return _npy(_blocks(values), values.dtype, *values.shape)
    if format == "json":
        if not _finite(values):
            raise _cannot_hold("JSON cannot hold NaN or an infinity")
        return _json(values)
    if values.ndim > 2:
        raise _cannot_hold(f"{format} cannot hold {values.ndim} axes")
    if format == "csv" and text:
        return (csv_lines(zip(block.tolist()), csv.QUOTE_ALL) for block in _blocks(values))
    if format == "csv":
        return _number_csv(values)
    if text or values.ndim == 1:
        raise _cannot_hold("a sparse npz holds a matrix of numbers")
    return _sparse_npz(values)


def _cannot_hold(cause: str) -> InvalidInput:
    return InvalidInput("format", f"{cause}; ask for npy", code="unsupported")


def in_one_file(values: "Values | Mapping[str, Any]") -> io.BytesIO:
    """A dense array as npy; a sparse one, or several by name, as npz."""
    file = io.BytesIO()
    if not isinstance(values, Mapping):
        file.writelines(write(values, "npy" if isinstance(values, np.ndarray) else "npz"))
        return file
    for name, each in values.items():
        if not isinstance(each, np.ndarray):
            message = "is sparse; upload it alone, or pass it straight to `run`"
            raise InvalidInput(name, message, code="unsupported")
    np.savez(file, allow_pickle=False, **values)
    return file


def _finite(values: Values) -> bool:
    stored = values if isinstance(values, np.ndarray) else values.data
    if stored.dtype.kind != "f" or not stored.size:
        return True
    return bool(np.isfinite([stored.min(), stored.max()]).all())


class _SparseRow:
    """A row of a CSR matrix, made dense a slice at a time. SciPy would scan it all for each."""

    def __init__(self, matrix: Any, row: int) -> None:
        self.shape, self.dtype = matrix.shape[1:], matrix.dtype
        stored = slice(*matrix.indptr[row : row + 2])
        self._columns, self._entries = matrix.indices[stored], matrix.data[stored]

    def __getitem__(self, span: slice) -> NDArray[Any]:
        start, stop, _ = span.indices(self.shape[0])
        ends = np.array([start, stop], self._columns.dtype)
        stored = slice(*self._columns.searchsorted(ends))
        dense = np.zeros(stop - start, self.dtype)
        dense[self._columns[stored] - start] = self._entries[stored]
        return dense


def _long_rows(values: Any) -> list[Any]:
    """The rows, if each is longer than a block."""
    if math.prod(values.shape[1:]) <= _BLOCK_CELLS:
        return []
    if isinstance(values, np.ndarray):
        return list(values)
    return [_SparseRow(values, row) for row in range(values.shape[0])]


def _blocks(values: Any) -> Iterator[NDArray[Any]]:
    """Dense pieces in C order: runs of whole rows, or parts of a long one."""
    if long_rows := _long_rows(values):
        for row in long_rows:
            yield from _blocks(row)
        return
    rows = _BLOCK_CELLS // max(1, math.prod(values.shape[1:]))
    if values.dtype.kind == "U":
        rows = max(1, 8 * _BLOCK_CELLS // max(8, values.dtype.itemsize))
    for start in range(0, values.shape[0], rows):
        block = values[start : start + rows]
        yield np.ascontiguousarray(block if isinstance(block, np.ndarray) else block.toarray())


def _npy(pieces: Iterable[NDArray[Any]], dtype: np.dtype[Any], *shape: int) -> Iterator[bytes]:
    header = io.BytesIO()
    facts = {"descr": npy.dtype_to_descr(dtype), "shape": tuple(map(int, shape))}
    npy.write_array_header_1_0(header, facts | {"fortran_order": False})
    yield header.getvalue()
    yield from (piece.tobytes() for piece in pieces)


def _listed(block: NDArray[Any]) -> bytes:
    """The entries of a JSON list, without its brackets."""
    if block.dtype.kind == "U":
        # A lone surrogate has no UTF-8 form.
        return orjson.dumps([_encodable(label) for label in block.tolist()])[1:-1]
    # The shortest form of a float32 would be read back as another float64.
    wide = block.astype(np.float64, copy=False) if block.dtype.kind == "f" else block
    return orjson.dumps(wide, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def _encodable(label: str) -> str:
    return label.encode(errors="replace").decode()


def _json(values: Any) -> Iterator[bytes]:
    long_rows = _long_rows(values)
    entries = map(_json, long_rows) if long_rows else ([_listed(b)] for b in _blocks(values))
    yield b"["
    for index, pieces in enumerate(entries):
        if index:
            yield b","
        yield from pieces
    yield b"]"


def _number_csv(values: Values) -> Iterator[bytes]:
    width, cells = math.prod(values.shape[1:]), 0
    for block in _blocks(values):
        cells += block.size
        ending = b"," if cells % width else b"\n"
        yield _number_lines(block.reshape(-1, min(width, block.size))) + ending


def _number_lines(rows: NDArray[Any]) -> bytes:
    if _finite(rows):
        return _listed(rows)[1:-1].replace(b"],[", b"\n")
    return "\n".join(",".join(map(repr, row)) for row in rows.tolist()).encode()


def csv_lines(rows: Iterable[Iterable[Any]], quoting: Any = csv.QUOTE_MINIMAL) -> bytes:
    """Rows of a CSV file, in which text stays text when a spreadsheet opens it."""
    text = io.StringIO()
    cells = ([_defused(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, quoting=quoting, lineterminator="\n").writerows(cells)
    return text.getvalue().encode(errors="replace")


def _defused(label: str) -> str:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    formula = label.startswith(("\t", "\r", "\n")) or label.lstrip().startswith(_FORMULA_STARTS)
    plain_number = label[1:].replace(".", "", 1).isdecimal() and label[0] in "+-"
    return "'" + label if formula and not plain_number else label


class _Outbox(io.RawIOBase):
    """Holds what zipfile has written until it is sent."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, piece: Any) -> int:
        self._pieces.append(bytes(piece))
        return len(self._pieces[-1])

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _sparse_npz(values: Values) -> Iterator[bytes]:
    """What `scipy.sparse.save_npz` writes, which itself needs the whole file at hand."""
    outbox = _Outbox()
    with zipfile.ZipFile(outbox, "w") as archive:
        for name, pieces in _sparse_members(values).items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                for piece in pieces:
                    member.write(piece)
                    yield outbox.take()
    yield outbox.take()


def _sparse_members(values: Values) -> dict[str, Iterator[bytes]]:
    constants: dict[str, Any] = {"format": b"csr", "shape": values.shape, "_is_array": True}
    constants = {name: np.asarray(value) for name, value in constants.items()}
    members = {name: _npy([part], part.dtype, *part.shape) for name, part in constants.items()}
    if not isinstance(values, np.ndarray):
        parts = {"indptr": values.indptr, "indices": values.indices, "data": values.data}
        return members | {name: write(part, "npy") for name, part in parts.items()}
    height, width = values.shape
    total = sum(int(np.count_nonzero(block)) for block in _blocks(values))
    index = np.dtype(np.int32 if max(total, height, width) < 2**31 else np.int64)

    def row_starts() -> Iterator[NDArray[Any]]:
        yield np.zeros(1, index)
        cells = stored = 0
        for block in _blocks(values):
            counts = stored + np.cumsum(block != 0)
            yield counts[(-cells - 1) % width :: width].astype(index)
            cells, stored = cells + block.size, counts[-1]

    def columns() -> Iterator[NDArray[Any]]:
        cells = 0
        for block in _blocks(values):
            yield ((cells + np.flatnonzero(block)) % width).astype(index)
            cells += block.size

    entries = (block[block != 0] for block in _blocks(values))
    return members | {
        "indptr": _npy(row_starts(), index, height + 1),
        "indices": _npy(columns(), index, total),
        "data": _npy(entries, values.dtype, total),
    }
