"""npy, npz, Matrix Market and MATLAB files. Sizes are checked before anything is loaded."""

import io
import math
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from scipy.sparse import issparse, load_npz

from genbound.data.array_info import MAX_AXES
from genbound.data.frames import quoted
from genbound.data.reading import Reading
from genbound.data.references import NAME_PATTERN
from genbound.errors import InvalidInput
from genbound.files.source import SourceFile
from genbound.files.text import Text
from genbound.files.upload import ReadLimits, ReadOptions, Upload, unreadable

MAX_ARRAYS = 64
_MATLAB_COMPRESSED = 15
_SPARSE_PART = re.compile("format|shape|data|indices|indptr|row|col|coords|offsets|_is_array")
_LONGEST_HEADER = 1 << 14


def read_npy(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The array as `x`. If the options name columns of it, the `label` is split off as `y`."""
    with source.open() as stream:
        limits.check_arrays(_declared_bytes(stream, source.size, "x"))
        values = _load(stream)
    if options.drop is None and (options.label is None or options.unlabelled):
        return Upload(Reading(format="npy"), {"x": values})

    from genbound.files.columns import MAX_COLUMNS, ColumnFinder

    if values.ndim != 2 or not 0 < values.shape[1] <= MAX_COLUMNS:
        raise InvalidInput(
            "label" if options.drop is None else "drop",
            f"needs a matrix of 1 to {MAX_COLUMNS:,} columns, but the array has shape "
            f"{values.shape}; leave it out, and save `x` and `y` in an npz",
            code="wrong_shape",
        )
    label, dropped, _ = ColumnFinder([""] * values.shape[1]).chosen(options)
    features = np.delete(values, list(dropped if label is None else {*dropped, label}), axis=1)
    arrays: dict[str, Any] = {"x": features} if features.shape[1] else {}
    reading = Reading(format="npy", dropped=list(map(str, sorted(dropped))))
    if label is None:
        return Upload(reading, arrays)
    return Upload(reading, arrays | {"y": values[:, label].copy()}).with_facts(label=str(label))


def read_npz(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The arrays under their names, or the sparse matrix that they make up as `x`."""
    source.check_members(limits)
    members = _by_array_name(source.members or {})
    with source.open() as packed, zipfile.ZipFile(packed) as archive:
        sizes = (_declared_bytes(archive.open(m), m.file_size, n) for n, m in members.items())
        limits.check_arrays(sum(sizes))
        if {"format", "shape", "data"} <= members.keys():
            if others := [name for name in members if not _SPARSE_PART.fullmatch(name)]:
                raise unreadable(f"holds a sparse matrix and {others}; upload them apart")
            packed.seek(0)
            matrix = _checked_sparse(load_npz(packed), limits)
            upload = Upload(Reading(format="sparse-npz"), {"x": matrix})
        else:
            loaded = {name: _load(archive.open(member)) for name, member in members.items()}
            upload = _by_usual_names(loaded, "npz", [])
    if options.label and options.label.lower() != ("y" if "y" in upload.arrays else "none"):
        cause = f"does not apply to an npz file, whose arrays keep their names: {[*upload.arrays]}"
        raise InvalidInput("label", f"{cause}; leave it out", code="conflict")
    return upload


def _by_usual_names(arrays: dict[str, Any], format: Any, notes: list[str]) -> Upload:
    usual = {"X": "x", "Y": "y"} | ({"arr_0": "x"} if len(arrays) == 1 else {})
    renamed = {old: new for old, new in usual.items() if old in arrays and new not in arrays}
    notes += [f"The array `{old}` is named `{new}`." for old, new in renamed.items()]
    arrays = {renamed.get(name, name): values for name, values in arrays.items()}
    return Upload(Reading(format=format, notes=notes), arrays)


def _by_array_name(files: dict[str, zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    if not 1 <= len(files) <= MAX_ARRAYS:
        raise unreadable(f"holds {len(files)} arrays; save 1 to {MAX_ARRAYS}")
    members = {PurePosixPath(name).stem: member for name, member in files.items()}
    if len(members) < len(files):
        raise unreadable("holds two arrays of one name; rename one")
    for name in members:
        if not re.fullmatch(NAME_PATTERN, name):
            cure = "use up to 64 letters, digits, `_`, `.` or `-`"
            raise unreadable(f"has an array named {quoted(name)}; {cure}")
    return members


def _declared_bytes(stream: IO[bytes], stored: int, name: str) -> int:
    """The size that an npy header claims, once it is known to match the `stored` bytes."""
    head = io.BytesIO(stream.read(_LONGEST_HEADER))
    first_version = npy.read_magic(head) == (1, 0)
    with warnings.catch_warnings(action="ignore"):
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(head)
    if dtype.hasobject:
        raise InvalidInput(
            "file",
            f"`{name}` holds pickled Python objects, which are never loaded; "
            "convert it with .astype(float), or .astype(str) for labels, and save it again",
            code="unsupported",
        )
    if dtype.itemsize == 0:
        raise unreadable(f"`{name}` is empty; save at least one value")
    size = math.prod(shape) * dtype.itemsize
    if size != stored - head.tell():
        raise unreadable(
            f"`{name}` should take {size:,} bytes for its shape, but has {stored - head.tell():,}: "
            "the file is truncated or damaged, or was saved to twice; save it again",
        )
    # Bytes become text of four bytes a character, and half floats become single.
    return size * {"S": 4, "e": 2}.get(dtype.char, 1)


def _load(stream: IO[bytes]) -> NDArray[Any]:
    stream.seek(0)
    # numpy warns of headers written by Python 2, and reads them correctly.
    with warnings.catch_warnings(action="ignore"):
        return np.atleast_1d(npy.read_array(stream, allow_pickle=False))


def _checked_sparse(matrix: Any, limits: ReadLimits) -> Any:
    # An index per row is stored, and a single row must fit when it is made dense.
    limits.check_arrays(8 * max(matrix.shape))
    limits.check_arrays(matrix.data.size * (matrix.data.itemsize + 4) + 4 * matrix.shape[0])
    if hasattr(matrix, "check_format"):
        # SciPy's conversions trust the indices, and would write out of bounds.
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("the index pointers decrease")
        matrix.check_format(full_check=True)
    return matrix


def read_matrix_market(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The matrix as `x`, sparse if the file lists coordinates."""
    from scipy.io import mminfo, mmread

    text = Text(source, options)
    limits.check_arrays(text.source.size // 2)
    # SciPy's parser reads past the end of a last line that has no line feed.
    content = b"".join(block.data for block in text.blocks(1 << 22)).lstrip()
    # It also stops at what it does not expect, and would take 1,5 or 1D+3 for 1.
    banner = re.match(rb"(?:%[^\0\n]*+\s*+)*+", content)
    start = banner.end() if banner else 0
    whole = b"integer" in content[:50].lower()
    stray = re.compile(rb"[^-+\s\d]" if whole else rb"[^-+\s\d.eE]")
    if found := stray.search(content, start):
        row, kind = content.count(b"\n", 0, found.start()) + 1, "whole" if whole else "finite"
        raise unreadable(f"row {row} holds other than plain {kind} numbers; mend it")
    rows, columns, entries, layout, _, symmetry = mminfo(io.BytesIO(content))
    copies = 1 if symmetry == "general" else 2
    limits.check_arrays(8 * rows * columns if layout == "array" else 16 * copies * entries)
    if layout == "array" and symmetry != "general":
        # SciPy would fill what is lacking with zeros. The first line holds the shape.
        needed = rows * (rows - 1) // 2 + (0 if symmetry == "skew-symmetric" else rows)
        if (count := sum(1 for _ in re.finditer(rb"\S.*", content[start:])) - 1) != needed:
            raise ValueError(f"it has {count:,} of its {needed:,} numbers")
    matrix = mmread(io.BytesIO(content), spmatrix=False)
    matrix = _checked_sparse(matrix, limits) if issparse(matrix) else matrix
    return Upload(Reading(format="matrix-market"), {"x": matrix})


def read_matlab(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The variables that are arrays of numbers or of labels, under their names."""
    from scipy.io import loadmat

    with source.open() as stream, warnings.catch_warnings(action="ignore"):
        size = 0
        for count in _matlab_sizes(stream):
            limits.check_unpacked(size := size + count)
            limits.check_arrays(size)
        variables = loadmat(stream, spmatrix=False)  # type: ignore[arg-type]
    arrays, notes = {}, []
    for name, value in _matlab_arrays({n: v for n, v in variables.items() if n[:2] != "__"}):
        if value is None or not re.fullmatch(NAME_PATTERN, name):
            notes.append(f"Left out {quoted(name)}: it is no array of numbers or of labels.")
        else:
            arrays[name] = _checked_sparse(value, limits) if issparse(value) else value
    if not 1 <= len(arrays) <= MAX_ARRAYS:
        raise unreadable(f"holds {len(arrays)} real arrays; save 1 to {MAX_ARRAYS}")
    notes.append('If samples or atoms are columns, as is usual in MATLAB, add `"transpose": true`.')
    return _by_usual_names(arrays, "matlab", notes[-20:])


def _matlab_sizes(stream: IO[bytes]) -> Iterator[int]:
    """The bytes that the variables unpack to, a piece at a time. SciPy sets no bound on them."""
    order: Any = "little" if stream.read(128)[126:] == b"IM" else "big"
    while tag := stream.read(8):
        kind, length = (int.from_bytes(part, order) for part in (tag[:4], tag[4:]))
        unpacker = zlib.decompressobj()
        while length > 0 and (piece := stream.read(min(length, 1 << 12))):
            length -= len(piece)
            yield len(unpacker.decompress(piece) if kind == _MATLAB_COMPRESSED else piece)
    stream.seek(0)


def _matlab_arrays(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A struct's fields are `name.field`. MATLAB has no vectors, so a row or a column is one."""
    for name, value in variables.items():
        if issparse(value):
            yield prefix + name, value
        elif value.dtype.names and value.size == 1 and prefix.count(".") < 3:
            fields = {field: value.flat[0][field] for field in value.dtype.names}
            yield from _matlab_arrays(fields, f"{prefix}{name}.")
        else:
            if value.dtype == object and all(np.shape(cell) == (1,) for cell in value.flat):
                value = np.array([str(cell[0])[:257] for cell in value.flat]).reshape(value.shape)
            value = value.ravel() if value.ndim == 2 and 1 in value.shape else value
            text = value.dtype.kind == "U" and value.ndim == 1 and value.itemsize <= 1024
            usable = value.size and value.ndim <= MAX_AXES and (text or value.dtype.kind in "biuf")
            value = np.strings.rstrip(value) if text else value
            yield prefix + name, value if usable else None
