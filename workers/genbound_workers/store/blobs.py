"""What the store needs of a folder or a bucket. Trouble with either is an OSError."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

Piece = bytes | memoryview


class Entry(NamedTuple):
    size: int
    modified: float


class Blobs(Protocol):
    """Keys are paths. A write is atomic, and if `durable` it also survives a power cut."""

    remote: bool

    def get(self, key: str) -> bytes | None: ...

    def file(self, key: str) -> Path:
        """A local file with the content, which must never change under this key."""

    def put(self, key: str, pieces: Iterable[Piece] = (), *, durable: bool = True) -> None: ...

    def mark(self, key: str) -> None:
        """Make an empty file whose name is all that matters. A power cut may lose it."""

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

    def prune(self, folder: str, before: float) -> None:
        """Remove the empty folders within one that were last changed before a time."""
