"""The store, which holds all that must not be lost. docs/store.md gives its format."""

import secrets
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
from genbound_workers.store.work import Work

FORMAT = 1


class Store:
    def __init__(self, settings: WorkerSettings) -> None:
        self.settings = settings
        self.root = settings.data_dir.expanduser().resolve()
        self.scratch = self.root / "genbound-scratch"
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.scratch.mkdir(exist_ok=True)
        self.blobs = self._connect()
        self.id = self._identify()

    def _connect(self) -> Blobs:
        if not self.settings.s3:
            return Folder(self.root, self.scratch)
        from genbound_workers.store.bucket import Bucket

        return Bucket(self.settings.s3, self.scratch)

    def _identify(self) -> str:
        if self.blobs.get("format.json") is None:
            if any(map(self.blobs.folders, ["owners", "unfinished", "index", "work"])):
                raise Conflict(
                    "the store's place has other content and no format.json; give an empty one"
                )
            fresh = {"format": FORMAT, "id": secrets.token_hex(8)}
            self.blobs.create("format.json", orjson.dumps(fresh))
        try:
            facts = orjson.loads(self.blobs.get("format.json") or b"")
            found, identity = facts["format"], facts["id"]
        except (ValueError, LookupError, TypeError):
            raise Conflict(
                f'format.json is damaged; if this is a store, write {{"format": {FORMAT}, '
                '"id": "<any word>"} to it'
            ) from None
        if found != FORMAT:
            raise Conflict(f"the store has format {found}, not {FORMAT}; upgrade genbound")
        return str(identity)

    def __reduce__(self) -> tuple[Any, ...]:
        return open_store, (self.settings,)

    def jobs(self, owner: str) -> Jobs:
        return Jobs(self.blobs, owner, self.settings.result_seconds)

    def datasets(self, owner: str) -> Datasets:
        return Datasets(self.blobs, owner)

    def work(self, run: Run) -> Work:
        return Work(self.blobs, run)

    def stored_bytes(self, owner: str) -> int:
        return self.blobs.size(f"owners/{owner}")

    def check_writable(self) -> None:
        self.blobs.put("probe", [b"written by /readyz"], durable=False)


@cache
def open_store(settings: WorkerSettings) -> Store:
    return Store(settings)
