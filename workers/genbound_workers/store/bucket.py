"""A store in an S3 bucket."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from genbound_workers.store.blobs import Entry, Piece
from genbound_workers.store.folder import Folder

_PART_BYTES = 2**24


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise ConnectionError(str(error).partition("\n")[0]) from error


class Bucket:
    remote = True

    def __init__(self, url: str, scratch: Path) -> None:
        with _as_os_error():
            self._s3 = S3Store.from_url(
                url, retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=10)}
            )
        self._copies = Folder(scratch, scratch)

    @_as_os_error()
    def get(self, key: str) -> bytes | None:
        try:
            return bytes(self._s3.get(key).bytes())
        except FileNotFoundError:
            return None

    @_as_os_error()
    def file(self, key: str) -> Path:
        name = hashlib.sha256(key.encode()).hexdigest()
        if not self._copies.file(name).exists():
            self._copies.put(name, map(memoryview, self._s3.get(key).stream()), durable=False)
        return self._copies.file(name)

    @_as_os_error()
    def put(self, key: str, pieces: Iterable[Piece] = (), *, durable: bool = True) -> None:
        views = [memoryview(piece) for piece in pieces]
        if sum(map(len, views)) <= _PART_BYTES:
            self._s3.put(key, b"".join(views), use_multipart=False)
            return
        parts = (v[at : at + _PART_BYTES] for v in views for at in range(0, len(v), _PART_BYTES))
        self._s3.put(key, map(bytes, parts), chunk_size=_PART_BYTES, max_concurrency=4)

    def mark(self, key: str) -> None:
        self.put(key)

    @_as_os_error()
    def create(self, key: str, content: bytes, *, durable: bool = True) -> bool:
        try:
            self._s3.put(key, content, mode="create")
        except AlreadyExistsError:
            # A retried request may have lost to its own first attempt.
            return self.get(key) == content
        return True

    @_as_os_error()
    def delete(self, key: str) -> None:
        self._s3.delete(key)

    @_as_os_error()
    def delete_folder(self, folder: str) -> None:
        if keys := [f"{folder}/{path}" for path in self.ordered(folder)]:
            self._s3.delete(keys)

    @_as_os_error()
    def files(self, folder: str) -> dict[str, Entry]:
        return {
            each["path"].rpartition("/")[2]: Entry(each["size"], each["last_modified"].timestamp())
            for each in self._s3.list_with_delimiter(folder)["objects"]
        }

    @_as_os_error()
    def folders(self, folder: str) -> list[str]:
        prefixes = self._s3.list_with_delimiter(folder)["common_prefixes"]
        return [prefix.rpartition("/")[2] for prefix in prefixes]

    def ordered(self, folder: str, after: str = "") -> Iterator[str]:
        with _as_os_error():
            for page in self._s3.list(folder, offset=f"{folder}/{after}" if after else None):
                yield from (each["path"].removeprefix(f"{folder}/") for each in page)

    @_as_os_error()
    def size(self, folder: str) -> int:
        return sum(each["size"] for page in self._s3.list(folder) for each in page)

    def prune(self, folder: str, before: float) -> None:
        """A bucket has no empty folders."""
