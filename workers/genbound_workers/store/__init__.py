"""The store, which holds all that must not be lost. docs/store.md gives its format."""

import secrets
from contextlib import suppress
from functools import cache
from typing import Any

import orjson

from genbound.errors import Conflict
from genbound_workers.settings import WorkerSettings
from genbound_workers.store.blobs import Blobs
from genbound_workers.store.datasets import Datasets
from genbound_workers.store.folder import Folder
from genbound_workers.store.jobs import Jobs
from genbound_workers.store.records import Run
from genbound_workers.store.usage import Usage
from genbound_workers.store.work import Work

FORMAT = 3
# They say when the indexes were last compared with the jobs, and are lost with them.
CHECKED_MARKS = ("index/.checked", "unfinished/.checked")


class Store:
    """The way to all that is stored: each owner's jobs, data sets and count of bytes."""

    def __init__(self, settings: WorkerSettings, id: str = "") -> None:
        """`id` is given by a parent process, which has checked the store already."""
        self.settings = settings
        self.root = settings.data_dir.expanduser().resolve()
        self.scratch = self.root / "genbound-scratch"
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.scratch.mkdir(exist_ok=True)
        self.blobs = self._connect()
        self.usage = Usage(self.blobs)
        self.id = id or self._identify()

    def _connect(self) -> Blobs:
        if not self.settings.s3:
            return Folder(self.root, self.scratch)
        from genbound_workers.store.bucket import Bucket

        return Bucket(self.settings.s3, self.scratch)

    def _identify(self) -> str:
        """Check the store, make or upgrade it if need be, and give its id."""
        self.blobs.check_support()
        if self.blobs.get("format.json") is None:
            if any(map(self.blobs.folders, ["owners", "unfinished", "index", "work"])):
                raise Conflict(
                    "the store's place has other content and no format.json; give an empty one"
                )
            fresh = {"format": FORMAT, "made_as": FORMAT, "id": secrets.token_hex(8)}
            if self.blobs.create("format.json", orjson.dumps(fresh)):
                self.mark_checked()
        try:
            facts = orjson.loads(self.blobs.get("format.json") or b"")
            found, identity = facts["format"], facts["id"]
        except (ValueError, LookupError, TypeError):
            raise Conflict(
                f'format.json is damaged; if this is a store, write {{"format": {FORMAT}, '
                '"id": "<any word>"} to it'
            ) from None
        if found in range(1, FORMAT):
            # Each format only adds. The first sweep builds the indexes that format 1 lacks.
            with suppress(OSError):
                self.blobs.put("format.json", [orjson.dumps(facts | {"format": FORMAT})])
        elif found != FORMAT:
            raise Conflict(f"the store has format {found}, not {FORMAT}; upgrade genbound")
        return str(identity)

    def may_hold_format_1(self) -> bool:
        return "made_as" not in orjson.loads(self.blobs.get("format.json") or b"{}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _store_of_process, (self.settings, self.id)

    def jobs(self, owner: str) -> Jobs:
        return Jobs(self.blobs, owner, self.settings.result_seconds)

    def datasets(self, owner: str) -> Datasets:
        return Datasets(self.blobs, owner)

    def work(self, run: Run) -> Work:
        return Work(self.blobs, run)

    def mark_checked(self) -> None:
        for key in CHECKED_MARKS:
            self.blobs.put(key)

    def check_writable(self) -> None:
        self.blobs.put("probe", [b"written by /readyz"], durable=False)


@cache
def _store_of_process(settings: WorkerSettings, id: str) -> Store:
    return Store(settings, id)
