"""Opens an uploaded file, through its compression if it has one."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from genbound.data.frames import listed
from genbound.data.reading import Compression
from genbound.errors import InvalidInput
from genbound.files.upload import ReadLimits

WORKBOOK = "xl/workbook.xml"
ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_PACKINGS: list[tuple[Compression, tuple[bytes, ...], Callable[[Path], Any]]] = [
    ("gzip", (b"\x1f\x8b",), gzip.open),
    ("bzip2", tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    ("xz", (b"\xfd7zXZ\0",), lzma.open),
]
_HEAD_BYTES = 1 << 17


@dataclass(frozen=True)
class Source:
    """The unpacked bytes of a file. `head` is the first few."""

    open: Callable[[], IO[bytes]]
    size: int
    head: bytes
    compression: Compression | None = None

    def zipped_names(self, limits: ReadLimits) -> list[str]:
        """The files in a zip archive. Refuses one that unpacks to too much."""
        with self.open() as stream, zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
        if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members):
            # zipfile unpacks bzip2 and LZMA members without a bound on memory.
            raise InvalidInput("file", "is a zip packed by another method than deflate; use gzip")
        limits.check_unpacked(sum(member.file_size for member in members))
        return [m.filename for m in members if not m.is_dir() and "__MACOSX/" not in m.filename]


def open_source(path: Path, limits: ReadLimits) -> Source:
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    for compression, signatures, unpack in _PACKINGS:
        if head.startswith(signatures):
            return _measured(partial(unpack, path), compression, limits)
    source = Source(lambda: path.open("rb"), path.stat().st_size, head)
    limits.check_unpacked(source.size)
    if head.startswith(ZIP_SIGNATURES) and (member := _zipped_file(source.zipped_names(limits))):
        return _measured(partial(_open_member, path, member), "zip", limits)
    return source


def _measured(
    unpack: Callable[[], IO[bytes]], compression: Compression, limits: ReadLimits
) -> Source:
    """Unpacks once and keeps nothing, so a bomb or a damaged file is refused in constant memory."""
    with unpack() as stream:
        head = stream.read(_HEAD_BYTES)
        size = len(head)
        while block := stream.read(1 << 18):
            limits.check_unpacked(size := size + len(block))
    return Source(unpack, size, head, compression)


def _open_member(path: Path, member: str) -> IO[bytes]:
    # An open member outlives its archive.
    with zipfile.ZipFile(path) as archive:
        return archive.open(member)


def _zipped_file(names: list[str]) -> str | None:
    """The one file in a zip archive, or None if the archive is an npz or a workbook."""
    if WORKBOOK in names or all(name.endswith(".npy") for name in names):
        return None
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise InvalidInput("file", "is an .ods or other office file; save it as .xlsx or CSV UTF-8")
    if any(name.endswith(".pkl") for name in names):
        raise InvalidInput("file", "holds a pickle, which is never loaded; save arrays as npz")
    if len(names) > 1:
        raise InvalidInput("file", f"holds {len(names)} files ({listed(names)}); upload only one")
    return names[0]
