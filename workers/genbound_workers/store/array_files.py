"""An array as npy files that are named by their checksums, or, if it is small, as text."""

import base64
import io
import os
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from genbound.data.array_info import Values, parts_of
from genbound_workers.store.blobs import Blobs, checksum
from genbound_workers.store.folder import Folder

# A file of its own costs far more than this many bytes do in the manifest.
_MAX_INLINE_BYTES = 2048
_INLINE = "base64:"


def flush_original(path: Path) -> dict[str, Path]:
    """Makes an uploaded npy file fit for `write_array`'s `originals`."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
    facts = path.stat()
    return {_file_checksum(path, facts.st_ino, facts.st_ctime_ns): path}


def write_array(
    blobs: Blobs, stem: str, values: Values, originals: Mapping[str, Path]
) -> list[str]:
    """For each part, one if dense and three if sparse, its file's checksum or its content.

    `originals` are files by their checksums. One that has a part's very bytes is moved in.
    """
    return [_write(blobs, stem, np.ascontiguousarray(part), originals) for part in parts_of(values)]


def _write(blobs: Blobs, stem: str, array: NDArray[Any], originals: Mapping[str, Path]) -> str:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(array))
    pieces = [header.getbuffer(), array.reshape(-1).view(np.uint8).data]
    if array.nbytes <= _MAX_INLINE_BYTES:
        return _INLINE + base64.b64encode(b"".join(pieces)).decode()
    name = checksum(pieces)
    if name in originals and isinstance(blobs, Folder):
        blobs.adopt(f"{stem}.{name}.npy", originals[name])
    else:
        blobs.put(f"{stem}.{name}.npy", pieces)
    return name


def read_array(blobs: Blobs, stem: str, names: list[str], shape: list[int]) -> "Values | None":
    """The array, mapped from disk, or None if a file is damaged or gone."""
    try:
        parts = [_read(blobs, stem, name) for name in names]
    except FileNotFoundError:
        return None
    if len(parts) == 1:
        return parts[0]
    from scipy.sparse import csr_array

    return csr_array((parts[0], parts[1], parts[2]), shape=(shape[0], shape[1]))


def _read(blobs: Blobs, stem: str, name: str) -> NDArray[Any]:
    if name.startswith(_INLINE):
        return np.asarray(np.load(io.BytesIO(base64.b64decode(name.removeprefix(_INLINE)))))
    key = f"{stem}.{name}.npy"
    path = blobs.file(key)
    facts = path.stat()
    if _file_checksum(path, facts.st_ino, facts.st_ctime_ns) != name:
        if blobs.remote:
            path.unlink()  # Only a copy, which would outlive a repair.
        raise FileNotFoundError(key)
    return np.asarray(np.load(path, mmap_mode="r"))


@lru_cache(maxsize=256)
def _file_checksum(path: Path, *version: int) -> str:
    with path.open("rb", buffering=0) as file:
        return checksum(iter(partial(file.read, 2**18), b""))
