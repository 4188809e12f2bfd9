"""Data sets: uploads, and the arrays that a job brought or produced."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from pydantic import BaseModel

from genbound.data.array_info import ArrayInfo, Values, dataset_id
from genbound.data.arrays import Array
from genbound.data.builtin_data import DIGITS, find_builtin
from genbound.data.choices import ArrayReference, DatasetReference, TableReference
from genbound.data.datasets import Dataset
from genbound.data.descriptions import DatasetInfo
from genbound.data.frames import Frame, Loader, frame_of_arrays
from genbound.data.tables import Table
from genbound.errors import Damaged, NotFound
from genbound.files import Upload
from genbound_workers.store.array_files import flush_original, read_array, write_array
from genbound_workers.store.blobs import Blobs, seal, unseal
from genbound_workers.store.index import GRACE_SECONDS, Index


class TableLayout(BaseModel):
    """A table's `features` are in its array `x`. Its other columns are in one Feather file."""

    digest: str
    named: bool
    label: str | None
    features: list[str]


class Manifest(BaseModel):
    """Written after the files that it lists, so a data set is whole or absent."""

    info: DatasetInfo
    parts: dict[str, list[str]]
    table: TableLayout | None = None


# The part that holds a table's Feather file. No array can have this name.
_COLUMNS = "/columns"


@lru_cache(maxsize=64)
def _parse_manifest(content: bytes) -> Manifest | None:
    lines = unseal(content)
    return Manifest.model_validate_json(lines[0]) if lines else None


def holding_job(dataset: str) -> str | None:
    """A job's data set has the id `<job>-<hash>`, lies in that job's folder and goes with it."""
    job, dash, _ = dataset.partition("-")
    return job if dash else None


def _listing(frame: Frame | None) -> dict[str, Any]:
    return {} if frame is None else {"columns": list(frame.columns.values()), "rows": frame.rows}


class Datasets:
    """One owner's data sets."""

    def __init__(self, blobs: Blobs, owner: str) -> None:
        self._blobs = blobs
        self._home = f"owners/{owner}"
        self._index = Index(blobs, owner)

    def _folder(self, dataset: str) -> str:
        job = holding_job(dataset)
        return f"{self._home}/jobs/{job}" if job else f"{self._home}/uploads/{dataset}"

    def _stem(self, dataset: str) -> str:
        return f"{self._folder(dataset)}/{dataset}"

    def _manifest(self, dataset: str) -> Manifest:
        content = self._blobs.get(f"{self._stem(dataset)}.manifest")
        if content is None:
            raise NotFound(
                f"there is no data set `{dataset}`; upload the file, or submit the job that made "
                "it, again"
            )
        if manifest := _parse_manifest(content):
            return manifest
        raise self._damaged(dataset)

    def _damaged(self, dataset: str) -> Damaged:
        if holding_job(dataset):
            # The mark turns the job into a cache miss.
            self._blobs.put(f"{self._stem(dataset)}.damaged")
        cure = "submit the job that made it" if holding_job(dataset) else "upload the file"
        return Damaged(f"the stored data set `{dataset}` is damaged; {cure} again")

    def describe(self, dataset: str) -> DatasetInfo:
        if dataset == DIGITS:
            return DatasetInfo(id=DIGITS, arrays=dict(find_builtin(DIGITS)[0]))
        manifest = self._manifest(dataset)
        if manifest.table is None and (frame := self._frame(manifest)) is not None:
            return manifest.info.model_copy(update=_listing(frame))
        return manifest.info

    def find(self, dataset: str) -> tuple[Mapping[str, ArrayInfo], Loader, Frame | None]:
        if dataset == DIGITS:
            return find_builtin(DIGITS)
        manifest = self._manifest(dataset)
        return manifest.info.arrays, partial(self._load, manifest), self._frame(manifest)

    def _frame(self, manifest: Manifest) -> Frame | None:
        info, layout, load = manifest.info, manifest.table, partial(self._load, manifest)
        if layout is None:
            # Version 0.1 kept only `x` and `y` of a table, and their names in `reading`.
            if info.reading is None or info.reading.format not in ("table", "parquet"):
                return None
            return frame_of_arrays(
                info.arrays, load, info.reading.columns, info.reading.label or "y"
            )

        @cache
        def others() -> dict[str, Any]:
            from genbound.data.arrow_columns import unpacked

            return unpacked(np.asarray(load(_COLUMNS)))

        frame = Frame(
            {column.name: column for column in info.columns or ()},
            info.rows or 0,
            lambda name: others()[name],
            layout.named,
            layout.label,
            stored_digest=layout.digest,
        )
        return frame.with_arrays(info.arrays, load, layout.features)

    def _load(self, manifest: Manifest, name: str) -> Values:
        info = manifest.info
        shape = info.arrays[name].shape if name in info.arrays else []
        values = read_array(self._blobs, self._stem(info.id), manifest.parts[name], shape)
        if values is None:
            self._manifest(info.id)  # Perhaps it was deleted meanwhile.
            raise self._damaged(info.id)
        return values

    def uploads(self) -> Iterator[DatasetInfo]:
        for dataset in self._blobs.folders(f"{self._home}/uploads"):
            try:
                yield self.describe(dataset)
            except NotFound:
                continue
            except Damaged:
                yield DatasetInfo(id=dataset, arrays={})

    def save_upload(self, upload: Upload, filename: str, path: Path | None = None) -> DatasetInfo:
        """Store a file's contents. The same content keeps its first files, unless damaged.

        The scratch file at `path`, from which they were read, may be moved into the store.
        """
        plain_npy = upload.reading.format == "npy" and not upload.reading.compression
        with ThreadPoolExecutor(1) as thread:
            movable = path if plain_npy and not self._blobs.remote else None
            flushing = movable and thread.submit(flush_original, movable)
            infos, _, frame = upload.described()
        dataset = dataset_id(infos)
        if frame is not None:
            dataset = hashlib.sha256(repr((frame.digest, frame.label)).encode()).hexdigest()[:32]
        info = DatasetInfo(
            id=dataset,
            arrays=infos,
            filename=filename,
            created_at=datetime.fromtimestamp(time.time(), UTC),
            reading=upload.reading,
            **_listing(frame),
        )
        try:
            stored = self._manifest(dataset)
            for name in stored.parts:
                self._load(stored, name)
        except (NotFound, Damaged):
            with self._whole_or_absent(info.id):
                originals = flushing.result() if flushing else {}
                self._write(info, upload.arrays, frame, upload.features, originals)
            return info
        return info.model_copy(update={"arrays": stored.info.arrays})

    @contextmanager
    def _whole_or_absent(self, upload: str) -> Iterator[None]:
        """What a failed write leaves is removed: now, or by the sweep if this process dies."""
        self._index.schedule(time.time() + GRACE_SECONDS, "upload", upload)
        try:
            yield
        except OSError:
            if f"{upload}.manifest" not in self._blobs.files(self._folder(upload)):
                self.delete(upload)
            raise

    def save_with_job(self, job: str, holder: Array | Dataset | Table) -> str:
        """Store arrays or a table with a job, and make their holder a reference."""
        if isinstance(holder, Table):
            assert holder.frame is not None
            dataset = f"{job}-{holder.frame.digest[:16]}"
            self._write(
                DatasetInfo(id=dataset, arrays={}, **_listing(holder.frame)), {}, holder.frame
            )
            holder.reference = TableReference(dataset=dataset)
        else:
            arrays = holder if isinstance(holder, Dataset) else {"x": holder}
            infos = {name: array.info for name, array in arrays.items()}
            dataset = f"{job}-{dataset_id(infos)[:16]}"
            self._write(
                DatasetInfo(id=dataset, arrays=infos), {n: a.load() for n, a in arrays.items()}
            )
            if isinstance(holder, Dataset):
                holder.reference = DatasetReference(dataset=dataset)
            else:
                holder.reference = ArrayReference(dataset=dataset, array="x")
        self._blobs.delete(f"{self._stem(dataset)}.damaged")
        return dataset

    def _write(
        self,
        info: DatasetInfo,
        arrays: Mapping[str, Values],
        frame: Frame | None = None,
        features: Sequence[str] = (),
        originals: Mapping[str, Path] = MappingProxyType({}),
    ) -> None:
        stem, layout = self._stem(info.id), None
        if frame is not None:
            from genbound.data.arrow_columns import packed

            layout = TableLayout(
                digest=frame.digest, named=frame.named, label=frame.label, features=list(features)
            )
            if others := frame.cells_without(features):
                arrays = {**arrays, _COLUMNS: np.frombuffer(packed(others), np.uint8)}
        parts = {name: write_array(self._blobs, stem, v, originals) for name, v in arrays.items()}
        manifest = Manifest(info=info, parts=parts, table=layout)
        self._blobs.put(f"{stem}.manifest", [seal(manifest.model_dump_json().encode())])

    def delete(self, dataset: str) -> bool:
        """Remove a data set, even a damaged one, and say whether there was any of it."""
        folder = self._folder(dataset)
        names = [name for name in self._blobs.files(folder) if name.startswith(f"{dataset}.")]
        for name in sorted(names, key=lambda name: not name.endswith(".manifest")):
            self._blobs.delete(f"{folder}/{name}")
        return bool(names)
