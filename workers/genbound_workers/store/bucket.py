"""A store in an S3 bucket."""

import hashlib
import mmap
import os
import random
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from genbound.errors import Conflict
from genbound_workers.store.blobs import Entry, Piece
from genbound_workers.store.folder import Folder

# A server that says nothing for this long is given up on.
SILENCE_SECONDS = 30.0
# An upload gets no answer until it ends, so it is given as long as it would take at this rate.
_SLOWEST_BYTES_A_SECOND = 50_000
_SMALL_BYTES = 2**16
# The most that S3 takes in one request. The parts of an abandoned multipart upload stay billed.
_SINGLE_PUT_BYTES = 5 * 10**9
_CONFLICT_TRIES = 6


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise ConnectionError(str(error).partition("\n")[0]) from error


def _has_plain_endpoint() -> bool:
    names = ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
    return any(os.environ.get(name, "").lower().startswith("http://") for name in names)


class Bucket:
    """`Blobs` as the objects below an S3 prefix. Local copies of arrays go in `scratch`."""

    remote = True

    def __init__(self, url: str, scratch: Path) -> None:
        self._url, self._scratch = url, scratch
        self._copies = Folder(scratch, scratch)
        self._s3 = self._connect(SILENCE_SECONDS)

    @_as_os_error()
    def _connect(self, silence_seconds: float) -> S3Store:
        # `timeout` covers a whole transfer, and `read_timeout` each wait within it.
        options: Any = {
            "timeout": timedelta(days=1),
            "read_timeout": timedelta(seconds=silence_seconds),
        }
        if _has_plain_endpoint():
            if os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("false", "0", "no", "off"):
                raise Conflict("the S3 endpoint is http://, which AWS_ALLOW_HTTP forbids")
            options["allow_http"] = True
        retries: Any = {"max_retries": 4, "retry_timeout": timedelta(seconds=10)}
        return S3Store.from_url(self._url, client_options=options, retry_config=retries)

    def _client_for(self, size: int) -> S3Store:
        if size <= _SMALL_BYTES:
            return self._s3
        return self._connect(SILENCE_SECONDS + size / _SLOWEST_BYTES_A_SECOND)

    def check_support(self) -> None:
        key = f"probe-{secrets.token_hex(8)}"
        self.create(key, b"first")
        try:
            overwrites = self.create(key, b"second")
        finally:
            self.delete(key)
        if overwrites:
            raise Conflict(
                "the S3 server ignores `If-None-Match`, so a job could end twice; use a server "
                "that supports conditional writes"
            )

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
        size = sum(view.nbytes for view in views)
        if size <= _SMALL_BYTES:
            self._s3.put(key, b"".join(views), use_multipart=False)
            return
        # Joined in a file, so that a large array is not held in memory twice.
        with TemporaryFile(dir=self._scratch) as file:
            file.writelines(views)
            file.flush()
            joined = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self._client_for(size).put(key, joined, use_multipart=size > _SINGLE_PUT_BYTES)

    def mark(self, key: str) -> None:
        self.put(key)

    def flush(self, folder: str) -> None:
        """All that a bucket acknowledges is durable."""

    @_as_os_error()
    def create(self, key: str, content: bytes, *, durable: bool = True) -> bool:
        for attempt in range(_CONFLICT_TRIES):
            try:
                self._client_for(len(content)).put(key, content, mode="create")
            except AlreadyExistsError:
                # obstore also raises this for a 409, which only says that two requests met.
                if (found := self.get(key)) is not None:
                    # A retried request may have lost to its own first attempt.
                    return found == content
                time.sleep(random.uniform(0, 0.05 * 2**attempt))
            else:
                return True
        raise ConnectionError("the S3 server keeps answering that requests conflict")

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
            # Consoles and mounts leave an empty object under a folder's own name.
            if each["path"] != folder
        }

    @_as_os_error()
    def folders(self, folder: str) -> list[str]:
        prefixes = self._s3.list_with_delimiter(folder)["common_prefixes"]
        return [prefix.rpartition("/")[2] for prefix in prefixes]

    def ordered(self, folder: str, after: str = "") -> Iterator[str]:
        with _as_os_error():
            for page in self._s3.list(folder, offset=f"{folder}/{after}" if after else None):
                paths = (each["path"] for each in page if each["path"] != folder)
                yield from (path.removeprefix(f"{folder}/") for path in paths)

    @_as_os_error()
    def size(self, folder: str) -> int:
        return sum(each["size"] for page in self._s3.list(folder) for each in page)

    def prune(self, folder: str, levels: int = 1) -> None:
        """A bucket has no empty folders."""
