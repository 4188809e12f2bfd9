"""A store in a folder."""

import errno
import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from genbound_workers.store.blobs import Entry, Piece


def flush_to_disk(descriptor: int) -> None:
    """Make what was written to an open file survive a power cut."""
    # On macOS `fsync` stops at the drive's cache. Network volumes there refuse the full flush.
    if full_flush := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_flush)
            return
    os.fsync(descriptor)


def _flush(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        flush_to_disk(descriptor)
    finally:
        os.close(descriptor)


@lru_cache(maxsize=1024)
def _flush_ancestors(folder: str, inode: int) -> None:
    """Once in each process, since whoever made them may not have flushed them yet."""
    for ancestor in Path(folder).parents:
        # Above the store, a folder may be unreadable or on a file system that cannot flush.
        try:
            _flush(str(ancestor))
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EINVAL, errno.EROFS):
                raise


def _flush_with_parents(folder: str) -> None:
    _flush(folder)
    _flush_ancestors(folder, os.stat(folder).st_ino)


class Folder:
    """`Blobs` as the files below a folder. They are written in `scratch`, then moved in."""

    remote = False

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root = f"{root}/"
        self._scratch = f"{scratch}/"

    def check_support(self) -> None:
        """A hard link never replaces a file."""

    def get(self, key: str) -> bytes | None:
        try:
            with open(self._root + key, "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError:
            return None

    def file(self, key: str) -> Path:
        return Path(self._root + key)

    def put(self, key: str, pieces: Iterable[Piece] = (), *, durable: bool = True) -> None:
        self._write(key, pieces, os.replace, durable)

    def adopt(self, key: str, flushed: Path) -> None:
        """`put` the content of a scratch file that is on the disk already, without a copy."""
        # A temporary file is private, unlike those that workers of other users read.
        shutil.copymode(self._root + "format.json", flushed)
        self._publish(str(flushed), self._root + key, os.replace, durable=True)

    def mark(self, key: str) -> None:
        # A further name for an empty file costs a twentieth of a new file.
        path, blank = self._root + key, self._scratch + "blank"
        try:
            self._publish(blank, path, os.link, durable=False)
        except FileExistsError:
            pass
        except OSError:
            # The blank file is gone, or has all the names that a file can have.
            self.create(key, b"", durable=False)
            with suppress(OSError):
                os.link(path, draft := self._scratch + os.urandom(16).hex())
                os.replace(draft, blank)

    def flush(self, folder: str) -> None:
        _flush_with_parents(self._root + folder)

    def create(self, key: str, content: bytes, *, durable: bool = True) -> bool:
        try:
            self._write(key, [content], os.link, durable)
        except FileExistsError:
            return False
        return True

    def _write(
        self, key: str, pieces: Iterable[Piece], publish: Callable[[str, str], None], durable: bool
    ) -> None:
        draft, path = self._scratch + os.urandom(16).hex(), self._root + key
        try:
            with open(draft, "wb") as file:
                file.writelines(pieces)
                if durable and file.tell():
                    file.flush()
                    flush_to_disk(file.fileno())
            self._publish(draft, path, publish, durable)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)

    def _publish(
        self, draft: str, path: str, publish: Callable[[str, str], None], durable: bool
    ) -> None:
        folder, is_new_folder = os.path.dirname(path), False
        while True:
            try:
                publish(draft, path)
                break
            except FileNotFoundError:
                if not os.path.exists(draft):
                    raise
                is_new_folder = True
                # A sweep may prune the folders as they are made.
                with suppress(FileNotFoundError):
                    os.makedirs(folder, exist_ok=True)
        if durable:
            # A name is on the disk only once the folder that holds it has been flushed.
            _flush(folder)
            if is_new_folder:
                _flush_with_parents(os.path.dirname(folder))

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._root + key)

    def delete_folder(self, folder: str) -> None:
        if os.path.exists(self._root + folder):
            shutil.rmtree(self._root + folder, ignore_errors=True)

    def _scan(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(self._root + folder))
        except FileNotFoundError:
            return []

    def files(self, folder: str) -> dict[str, Entry]:
        found = {}
        for entry in self._scan(folder):
            try:
                if entry.is_file():
                    facts = entry.stat()
                    found[entry.name] = Entry(facts.st_size, facts.st_mtime)
            except FileNotFoundError:
                continue
        return found

    def folders(self, folder: str) -> list[str]:
        return [entry.name for entry in self._scan(folder) if entry.is_dir()]

    def ordered(self, folder: str, after: str = "") -> Iterator[str]:
        names = (f"{each.name}/" if each.is_dir() else each.name for each in self._scan(folder))
        for name in sorted(name for name in names if name > after or after.startswith(name)):
            if name.endswith("/"):
                rest = after.removeprefix(name) if after.startswith(name) else ""
                yield from (name + path for path in self.ordered(f"{folder}/{name[:-1]}", rest))
            elif name > after:
                yield name

    def size(self, folder: str) -> int:
        total = 0
        with suppress(FileNotFoundError), os.scandir(self._root + folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    is_folder = entry.is_dir()
                    total += (
                        self.size(f"{folder}/{entry.name}") if is_folder else entry.stat().st_size
                    )
        return total

    def prune(self, folder: str, levels: int = 1) -> None:
        with suppress(OSError):
            for _ in range(levels):
                os.rmdir(self._root + folder)
                folder = os.path.dirname(folder)
