"""A store in a folder."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from genbound_workers.store.blobs import Entry, Piece


class Folder:
    remote = False

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root = f"{root}/"
        self._scratch = f"{scratch}/"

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

    def mark(self, key: str) -> None:
        # A further name for an empty file costs a twentieth of a new file.
        path, blank = self._root + key, self._scratch + "blank"
        try:
            os.link(blank, path)
        except FileExistsError:
            pass
        except OSError:
            self.put(key, durable=False)
            with suppress(OSError):
                os.link(path, draft := self._scratch + os.urandom(16).hex())
                os.replace(draft, blank)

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
                    os.fsync(file.fileno())
            try:
                publish(draft, path)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                publish(draft, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
        if durable:
            folder = os.open(os.path.dirname(path), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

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
        names = (entry.name + "/" * entry.is_dir() for entry in self._scan(folder))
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

    def prune(self, folder: str, before: float) -> None:
        for path, _, files in os.walk(self._root + folder, topdown=False):
            with suppress(OSError):
                if not files and os.stat(path).st_mtime < before:
                    os.rmdir(path)
