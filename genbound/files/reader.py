"""Chooses the reader for a file, and admits the arrays that it gives."""

from pathlib import Path

from genbound.array_info import Values, admit
from genbound.errors import InvalidInput
from genbound.files.numpy_files import read_npy, read_npz
from genbound.files.upload import ReadLimits, ReadOptions, Upload


def read(path: Path, filename: str, options: ReadOptions, limits: ReadLimits) -> Upload:
    with path.open("rb") as stream:
        head = stream.read(8)
    upload = (read_npz if head.startswith(b"PK") else read_npy)(path, options, limits)
    return Upload({name: _admitted(name, v) for name, v in upload.arrays.items()}, upload.reading)


def _admitted(name: str, values: Values) -> Values:
    if 0 in values.shape:
        raise InvalidInput("file", f"`{name}` is empty (shape {values.shape}); save some values")
    try:
        return admit(values)
    except ValueError as error:
        raise InvalidInput("file", f"`{name}`: {error}") from None
