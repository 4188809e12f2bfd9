"""Opens an uploaded file, through its compression if it has one."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import IO, Any

from genbound.data.reading import Compression
from genbound.errors import InvalidInput
from genbound.files.upload import ReadLimits

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_PACKINGS: list[tuple[Compression, tuple[bytes, ...], Callable[[Path], Any]]] = [
    ("gzip", (b"\x1f\x8b",), gzip.open),
    ("bzip2", tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    ("xz", (b"\xfd7zXZ\0",), lzma.open),
]
_HIDDEN = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$)")
_HEAD_BYTES = 1 << 17


@dataclass(frozen=True)
class SourceFile:
    """The unpacked bytes of a file, and the name by which its owner knows it."""

    open: Callable[[], IO[bytes]]
    size: int
    head: bytes
    compression: Compression | None = None
    name: PurePath = field(default_factory=PurePath)

    @cached_property
    def members(self) -> dict[str, zipfile.ZipInfo] | None:
        """If it is a zip archive, its files, without the hidden ones that a Mac adds."""
        if not self.head.startswith(_ZIP_SIGNATURES):
            return None
        with self.open() as stream, zipfile.ZipFile(stream) as archive:
            files = (member for member in archive.infolist() if not member.is_dir())
            return {each.filename: each for each in files if not _HIDDEN.search(each.filename)}

    def check_members(self, limits: ReadLimits, *other_methods: int) -> None:
        """Refuse a zip archive that unpacks to too much."""
        members = (self.members or {}).values()
        # zipfile unpacks bzip2 and LZMA members without a bound on memory.
        if {each.compress_type for each in members} - {0, zipfile.ZIP_DEFLATED, *other_methods}:
            cause = "is a zip packed by another method than deflate; use gzip"
            raise InvalidInput("file", cause, code="unsupported")
        limits.check_unpacked(sum(member.file_size for member in members))


def open_source(path: Path, limits: ReadLimits) -> SourceFile:
    """The file's bytes, unpacked if it is packed with gzip, bzip2 or xz, or is alone in a zip."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    for compression, signatures, unpack in _PACKINGS:
        if head.startswith(signatures):
            return _measured(partial(unpack, path), compression, limits)
    source = SourceFile(lambda: path.open("rb"), path.stat().st_size, head)
    limits.check_unpacked(source.size)
    # An npz file of one array, and the log of a run that has just begun, are formats of their own.
    names = list(source.members or ())
    if len(names) == 1 and not names[0].endswith((".npy", "_journal/start.json")):
        source.check_members(limits)
        return _measured(partial(_open_member, path, names[0]), "zip", limits)
    return source


def _measured(
    unpack: Callable[[], IO[bytes]], compression: Compression, limits: ReadLimits
) -> SourceFile:
    """Unpacks once and keeps nothing, so a bomb or a damaged file is refused in constant memory."""
    with unpack() as stream:
        head = stream.read(_HEAD_BYTES)
        size = len(head)
        while block := stream.read(1 << 18):
            limits.check_unpacked(size := size + len(block))
    return SourceFile(unpack, size, head, compression)


def _open_member(path: Path, member: str) -> IO[bytes]:
    # An open member outlives its archive.
    with zipfile.ZipFile(path) as archive:
        return archive.open(member)
