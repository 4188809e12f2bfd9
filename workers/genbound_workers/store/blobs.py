"""What the store needs of a folder or a bucket, and the checksums over what it puts there."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from xxhash import xxh3_128

Piece = bytes | memoryview


class Entry(NamedTuple):
    """A stored file's size in bytes, and the time of its last change."""

    size: int
    modified: float


class Blobs(Protocol):
    """A place that keeps bytes under keys, which are paths. Any failure is an OSError.

    A write is atomic, and if `durable` it also survives a power cut.
    """

    remote: bool

    def check_support(self) -> None:
        """Refuse a place in which `create` would overwrite."""

    def get(self, key: str) -> bytes | None: ...

    def file(self, key: str) -> Path:
        """A local file with the content, which must never change under this key."""

    def put(self, key: str, pieces: Iterable[Piece] = (), *, durable: bool = True) -> None: ...

    def mark(self, key: str) -> None:
        """Make an empty file whose name is all that matters. A power cut may lose it."""

    def flush(self, folder: str) -> None:
        """Make the marks in a folder survive a power cut."""

    def create(self, key: str, content: bytes, *, durable: bool = True) -> bool:
        """Write only if the key is absent, and say whether it was."""

    def delete(self, key: str) -> None: ...

    def delete_folder(self, folder: str) -> None: ...

    def files(self, folder: str) -> dict[str, Entry]:
        """The files directly within a folder, by name."""

    def folders(self, folder: str) -> list[str]: ...

    def ordered(self, folder: str, after: str = "") -> Iterator[str]:
        """The paths of all files below a folder that sort after `after`, in order."""

    def size(self, folder: str) -> int: ...

    def prune(self, folder: str, levels: int = 1) -> None:
        """Remove a folder if it is empty, and then its parents, up to `levels` folders in all."""


def checksum(pieces: Iterable[Piece]) -> str:
    """A fast hash that notices damage."""
    digest = xxh3_128()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def seal(*lines: bytes) -> bytes:
    """Lines of JSON under a checksum, so that damage is never read as an answer."""
    body = b"\n".join(lines)
    return checksum([body]).encode() + b"\n" + body


def unseal(content: bytes) -> list[bytes] | None:
    """The lines, or None if they are damaged."""
    expected, _, body = content.partition(b"\n")
    return body.split(b"\n") if checksum([body]).encode() == expected else None
