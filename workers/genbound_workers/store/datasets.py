"""Data sets: uploads, and the arrays that a job brought or produced."""

import hashlib
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from genbound.data.array_info import Cells, Values, dataset_id
from genbound.data.arrays import Array
from genbound.data.builtin_data import DIGITS, find_builtin
from genbound.data.choosing import ColumnChoice, usual_arrays, usual_label
from genbound.data.contents import Contents, with_sheet
from genbound.data.data_field import DataField, replace_data
from genbound.data.datasets import Dataset
from genbound.data.descriptions import DatasetInfo
from genbound.data.frames import Frame, frame_of_arrays
from genbound.data.tables import Table
from genbound.errors import Damaged, NotFound
from genbound.files import Upload
from genbound_workers.store.array_files import flush_original, read_array, write_array
from genbound_workers.store.blobs import Blobs, Entry, seal, unseal
from genbound_workers.store.index import GRACE_SECONDS, Index
from genbound_workers.store.jobs import latest_generation

ModelT = TypeVar("ModelT", bound=BaseModel)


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
    # The name and sheet with which the same content was last uploaded, if not those in `info`.
    last_filename: str | None = None


# The part that holds a table's Feather file. No array can have this name.
_COLUMNS = "/columns"


@lru_cache(maxsize=64)
def _parse_manifest(content: bytes) -> Manifest | None:
    lines = unseal(content)
    return Manifest.model_validate_json(lines[0]) if lines else None


def _no_such(dataset: str) -> NotFound:
    return NotFound(
        f"there is no data set `{dataset}`; upload the file, or submit the job that made it, again"
    )


def holding_job(dataset: str) -> str | None:
    """A job's data set has the id `<job>-<hash>`, lies in that job's folder and goes with it."""
    job, dash, _ = dataset.partition("-")
    return job if dash else None


def _listing(frame: Frame | None) -> dict[str, Any]:
    return {} if frame is None else {"columns": list(frame.columns.values()), "rows": frame.rows}


def _to_store(contents: Contents) -> tuple[Mapping[str, Array], Frame | None]:
    """A table's usual features are stored as one matrix, which each shard can then map."""
    if (frame := contents.frame) is None:
        return contents.arrays, None
    arrays = usual_arrays(frame)
    if "x" in arrays:
        features = ColumnChoice(frame).offered([usual_label(frame)])
        # A matrix would keep the numbers that a text spells, but not the text.
        if all(frame.columns[name].type != "text" for name in features):
            return arrays, replace(frame, cached_arrays={tuple(features): arrays["x"].cells})
        del arrays["x"]
    return arrays, frame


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
            raise _no_such(dataset)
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
        """What is recorded about a data set. No cell is read."""
        if dataset == DIGITS:
            arrays = find_builtin(DIGITS).arrays
            return DatasetInfo(id=DIGITS, arrays={name: each.info for name, each in arrays.items()})
        manifest = self._manifest(dataset)
        if manifest.table is None and (frame := self._contents(manifest).frame) is not None:
            return manifest.info.model_copy(update=_listing(frame))
        return manifest.info

    def find(self, dataset: str) -> Contents:
        """A data set, whose cells are read when they are needed."""
        return (
            find_builtin(DIGITS) if dataset == DIGITS else self._contents(self._manifest(dataset))
        )

    def _contents(self, manifest: Manifest) -> Contents:
        info, layout, reading = manifest.info, manifest.table, manifest.info.reading
        filename = manifest.last_filename or with_sheet(info.filename, reading)
        cells = {
            name: Cells(partial(self._load, manifest, name), facts.shape, facts)
            for name, facts in info.arrays.items()
        }
        if layout is not None:
            return Contents({}, self._frame(manifest, layout, cells.get("x")), filename)
        if reading is not None and reading.format in ("table", "parquet"):
            # Format 1 kept only `x` and `y` of a table, and their names in `reading`.
            x, y = cells.get("x"), cells.get("y")
            return Contents(
                {}, frame_of_arrays(x, y, reading.columns, reading.label or "y"), filename
            )
        arrays = {name: Array(each, each.info.columns) for name, each in cells.items()}
        return Contents(arrays, None, filename)

    def _frame(self, manifest: Manifest, layout: TableLayout, x: Cells | None) -> Frame:
        @cache
        def others() -> dict[str, Any]:
            from genbound.data.arrow_columns import from_feather

            return from_feather(np.asarray(self._load(manifest, _COLUMNS)))

        frame = Frame(
            {column.name: column for column in manifest.info.columns or ()},
            manifest.info.rows or 0,
            lambda name: others()[name],
            layout.named,
            layout.label or "",
            stored_digest=layout.digest,
        )
        return frame.within(x, layout.features) if x and layout.features else frame

    def _load(self, manifest: Manifest, name: str) -> Values:
        info = manifest.info
        shape = info.arrays[name].shape if name in info.arrays else []
        values = read_array(self._blobs, self._stem(info.id), manifest.parts[name], shape)
        if values is None:
            # The data set may have been deleted meanwhile, and perhaps stored again.
            before = self._manifest_file(info.id)
            values = read_array(self._blobs, self._stem(info.id), manifest.parts[name], shape)
            if values is None:
                is_unchanged = before is not None and before == self._manifest_file(info.id)
                raise self._damaged(info.id) if is_unchanged else _no_such(info.id)
        return values

    def _manifest_file(self, dataset: str) -> Entry | None:
        """None if it is gone, or if a late worker wrote it for a job that is deleted."""
        files = self._blobs.files(self._folder(dataset))
        outcome = files.get(f"{latest_generation(files)}.outcome")
        return None if outcome and not outcome.size else files.get(f"{dataset}.manifest")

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
            arrays, frame = _to_store(Contents.of(upload))
            infos = {name: array.info for name, array in arrays.items()}
        dataset = dataset_id(infos)
        if frame is not None:
            content = repr((frame.digest, usual_label(frame)))
            dataset = hashlib.sha256(content.encode()).hexdigest()[:32]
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
                self._write(info, arrays, frame, flushing.result() if flushing else {})
            return info
        if (name := with_sheet(filename, upload.reading)) != self._contents(stored).filename:
            self._put(stored.model_copy(update={"last_filename": name}))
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

    def save_with_job(self, job: str, model: ModelT, fields: Collection[DataField]) -> ModelT:
        """A copy of a job's request or result, in which these fields are stored and referred to."""
        chosen = set(map(id, fields))

        def stored(field: Any) -> Any:
            if id(field) in chosen:
                return field.with_reference(self._save_field(job, field))
            if isinstance(field, Dataset) and field.reference is None:
                return Dataset({name: stored(array) for name, array in field.items()})
            return field

        saved: ModelT = replace_data(model, stored)
        return saved

    def _save_field(self, job: str, field: Array | Dataset | Table) -> Any:
        if isinstance(field, Table):
            dataset = f"{job}-{field.frame.digest[:16]}"
            self._write(
                DatasetInfo(id=dataset, arrays={}, **_listing(field.frame)), {}, field.frame
            )
        else:
            arrays = (
                {"x": field} if isinstance(field, Array) else {n: field.named(n) for n in field}
            )
            infos = {name: array.info for name, array in arrays.items()}
            dataset = f"{job}-{dataset_id(infos)[:16]}"
            self._write(DatasetInfo(id=dataset, arrays=infos), arrays)
        self._blobs.delete(f"{self._stem(dataset)}.damaged")
        part = {"array": "x"} if isinstance(field, Array) else {}
        return field.reference_model(dataset=dataset, **part)

    def _write(
        self,
        info: DatasetInfo,
        arrays: Mapping[str, Array],
        frame: Frame | None = None,
        originals: Mapping[str, Path] = MappingProxyType({}),
    ) -> None:
        values, layout = {name: array.load() for name, array in arrays.items()}, None
        if frame is not None:
            from genbound.data.arrow_columns import to_feather

            features = list(next(iter(frame.cached_arrays), ())) if "x" in arrays else []
            layout = TableLayout(
                digest=frame.digest, named=frame.named, label=usual_label(frame), features=features
            )
            if others := frame.cells_without(features):
                values[_COLUMNS] = np.frombuffer(to_feather(others), np.uint8)
        stem = self._stem(info.id)
        parts = {name: write_array(self._blobs, stem, v, originals) for name, v in values.items()}
        self._put(Manifest(info=info, parts=parts, table=layout))

    def _put(self, manifest: Manifest) -> None:
        content = seal(manifest.model_dump_json().encode())
        self._blobs.put(f"{self._stem(manifest.info.id)}.manifest", [content])

    def delete(self, dataset: str) -> bool:
        """Remove a data set, even a damaged one, and say whether there was any of it."""
        folder = self._folder(dataset)
        names = [name for name in self._blobs.files(folder) if name.startswith(f"{dataset}.")]
        for name in sorted(names, key=lambda name: not name.endswith(".manifest")):
            self._blobs.delete(f"{folder}/{name}")
        return bool(names)
