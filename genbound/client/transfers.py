"""Arrays on their way to the service and back."""

import io
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import IO, Any
from urllib.parse import quote

import numpy as np
from pydantic import BaseModel

from genbound.client.exchange import Exchange, Steps
from genbound.data.array_info import Values, dataset_id, refuse_masked
from genbound.data.arrays import Array, NamedArray, is_array, origin_of
from genbound.data.contents import Contents, with_sheet
from genbound.data.data_field import (
    SOURCE_FIELDS,
    DataField,
    is_source,
    is_table,
    refuse_result,
    replace_sources,
)
from genbound.data.datasets import Dataset
from genbound.data.descriptions import DatasetInfo, DatasetList, Preview, TableIds
from genbound.data.needs import needs_of
from genbound.data.references import Reference
from genbound.data.resolving import refuse_shared
from genbound.data.tables import Table
from genbound.errors import Damaged, InvalidInput, NotFound, as_invalid_input
from genbound.fields import Model
from genbound.files.table_writer import feather
from genbound.files.writer import in_one_file

_MAX_INLINE_VALUES = 2000
# By the origin of each object that one request has uploaded: its id and name, and the object.
_Sent = dict[Hashable, tuple[str, str, Any]]


def segment(name: str) -> str:
    """A caller's text as one segment of a path, whatever it holds."""
    return quote(name, safe="").replace(".", "%2E") or "-"


class Transfers(Exchange):
    """The calls that move data sets, and the uploads that a request needs."""

    # How to read the files that requests name by their paths, as for `upload`.
    read_options: Mapping[str, Any] = MappingProxyType({})

    def _upload(self, source: Any, /, **options: Any) -> Steps[DatasetInfo]:
        """Store a file, a table, an array or arrays by name. `options` say how to read it."""
        if isinstance(source, str | PathLike):
            with Path(source).expanduser().open("rb") as file:
                return (yield from self._send_file(Path(source).name, file, options))
        if is_source(source):
            contents = _converted("source", source, Contents.of)
            if (frame := contents.frame) is not None:
                label = {} if frame.label is None else {"label": frame.label or "none"}
                packed = io.BytesIO((yield partial(feather, frame)))
                return (yield from self._send_file("table", packed, label | options))
            source = contents.arrays
        values: Values | dict[str, Values]
        if isinstance(source, Mapping):
            values = {name: _converted(name, each).load() for name, each in source.items()}
        elif (array := _converted("source", source)).columns is not None:
            values = {"x": array.load(), "columns": np.array(array.columns)}
        else:
            values = array.load()
        packed = yield partial(in_one_file, values)
        return (yield from self._send_file("array", packed, options))

    def _send_file(self, name: str, file: IO[bytes], options: dict[str, Any]) -> Steps[DatasetInfo]:
        form = {
            option: ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            for option, value in options.items()
        }
        response = yield from self._send(
            "POST", "/v1/datasets", files={"file": (name, file)}, data=form
        )
        return DatasetInfo.model_validate_json(response.content, extra="ignore")

    def _dataset(self, dataset: str) -> Steps[DatasetInfo]:
        """Describe a data set."""
        return self._get(DatasetInfo, f"/v1/datasets/{segment(dataset)}")

    def _datasets(self) -> Steps[list[DatasetInfo]]:
        """Your uploads, newest first, then the built-in data set."""
        return (yield from self._get(DatasetList, "/v1/datasets")).datasets

    def _delete_dataset(self, dataset: str) -> Steps[None]:
        """Delete a data set, unless an unfinished job needs it."""
        yield from self._send("DELETE", f"/v1/datasets/{segment(dataset)}", removes=True)

    def _export(self, dataset: str, array: str = "x", format: str = "npy") -> Steps[bytes]:
        """One array as a file: npy, csv, json or sparse npz."""
        path = f"/v1/datasets/{segment(dataset)}/arrays/{segment(array)}"
        return (yield from self._send("GET", path, params={"format": format})).content

    def _export_table(self, dataset: str, format: str = "csv") -> Steps[bytes]:
        """A table, such as a result's for each row, as a file: csv or feather."""
        path = f"/v1/datasets/{segment(dataset)}/table"
        return (yield from self._send("GET", path, params={"format": format})).content

    def _download(self, dataset: str, array: str = "x") -> Steps[Values]:
        """One array: from numpy, or from SciPy if it is sparse."""
        fetched = yield from self._fetch((yield from self._dataset(dataset)), array)
        return fetched.plain()  # type: ignore[no-any-return]

    def _fetch(self, info: DatasetInfo, array: str) -> Steps[Array]:
        facts = info.arrays.get(array)
        sparse = facts is not None and facts.sparse
        file = io.BytesIO((yield from self._export(info.id, array, "npz" if sparse else "npy")))
        if not sparse:
            return Array(np.load(file), facts.columns if facts else None)
        from scipy.sparse import load_npz

        return Array(load_npz(file))

    def _load(self, field: Any) -> Steps[Any]:
        """The values that a reference in a result stands for."""
        if field.kind is Table:
            import pyarrow as pa

            content = yield from self._export_table(field.reference.dataset, "feather")
            return pa.ipc.open_file(content).read_all()
        info, arrays = (yield from self._dataset(field.reference.dataset)), {}
        if field.kind is not Dataset:
            return (yield from self._fetch(info, field.reference.array or "x")).plain()
        for name in info.arrays:
            arrays[name] = yield from self._fetch(info, name)
        return Dataset(arrays).plain()

    def _preview(self, dataset: str, limit: int = 10) -> Steps[Preview]:
        """The first rows of a table."""
        return self._get(Preview, f"/v1/datasets/{segment(dataset)}/rows", limit=limit)

    def _ids(self, dataset: str, join: str | None = None) -> Steps[TableIds]:
        """The columns of a table that can be ids, and how well they match a table to `join`."""
        query = {"join": join} if join else {}
        return self._get(TableIds, f"/v1/datasets/{segment(dataset)}/ids", **query)

    def _request_body(self, request: type[Model], fields: Mapping[str, Any]) -> Steps[Any]:
        """Fields as JSON holds them. Tables and large arrays are uploaded, and referred to."""
        kinds, body, sent = needs_of(request).kinds, {}, _Sent()
        arrays = _arrays_in({name: v for name, v in fields.items() if kinds.get(name) is not Table})
        # The service cannot tell which values were one object, so that is settled here.
        refuse_shared(request, {path: [origin_of(value)] for path, value in arrays})
        for name, value in fields.items():
            if kinds.get(name) is Table and _is_columns(value):
                value = _converted(name, value, Table.of).plain()
            elif kinds.get(name) is Dataset and isinstance(value, list | tuple):
                message = 'give its arrays by name, as {"x": …, "y": …}'
                raise InvalidInput(name, message, code="wrong_type")
            body[name] = yield from self._sendable(value, name, sent)
            if kinds.get(name) is Table and isinstance(body[name], dict):
                body[name].pop("separate", None)
        return body

    def _sendable(self, value: Any, path: str, sent: _Sent) -> Steps[Any]:
        if isinstance(value, DataField) and value.reference is not None:
            value = value.reference
        if _is_stored_whole(value):
            value = {"dataset": value}
        if isinstance(value, BaseModel):
            _converted(path, value, refuse_result)
            return value.model_dump(mode="json", exclude_none=isinstance(value, Reference))
        if isinstance(value, Mapping):
            return (yield from self._sendable_mapping(value, path, sent))
        if isinstance(value, list | tuple) and value:
            _converted(path, value, refuse_masked)
            # JSON has no infinity.
            if is_array(value[0]) or hasattr(value[0], "detach") or _has_infinity(value):
                value = _converted(path, value)
        if not is_array(value):
            return value
        array = _converted(path, value)
        values = array.load()
        is_small = isinstance(values, np.ndarray) and values.size <= _MAX_INLINE_VALUES
        if is_small and array.info.finite and array.columns is None:
            return values.tolist()
        dataset = dataset_id({"x": (yield lambda: array.info)})
        try:
            yield from self._dataset(dataset)
        except (NotFound, Damaged):
            dataset = (yield from self._upload(array)).id
        sent[origin_of(value)] = dataset, "", value
        return _numbered({"dataset": dataset, "array": "x", "filenames": [""]}, value, sent)

    def _sendable_mapping(self, given: Mapping[str, Any], path: str, sent: _Sent) -> Steps[Any]:
        fields, sources = dict(given), list[Any]()
        for name, child in given.items():
            # A model has the names of its columns in an array of their own.
            child = (
                np.asarray(child) if "columns" in given and isinstance(child, NamedArray) else child
            )
            if name not in SOURCE_FIELDS:
                fields[name] = yield from self._sendable(child, f"{path}.{name}", sent)
        replace_sources(given, sources.append)
        if not any(map(_is_stored_whole, sources)):
            return fields
        for source in sources:
            if _origin(source) not in sent:
                sent[_origin(source)] = *(yield from self._stored(source)), source
        fields = replace_sources(fields, lambda source: sent[_origin(source)][0])
        fields.setdefault("filenames", [sent[_origin(source)][1] for source in sources])
        is_local = not isinstance(sources[0], str | DatasetInfo)
        return _numbered(fields, sources[0], sent) if is_local else fields

    def _stored(self, source: Any) -> Steps[tuple[str, str]]:
        """A source's id, and what an answer calls it."""
        if isinstance(source, str):
            return source, ""
        if isinstance(source, PathLike):
            source = yield from self._upload(source, **self.read_options)
        if isinstance(source, DatasetInfo):
            return source.id, with_sheet(source.filename, source.reading)
        # As in the library, a table in memory is taken as it is.
        is_arrays = not is_table(source) and getattr(source, "table", None) is None
        options = {} if is_arrays else {"similar_labels": "keep"}
        return (yield from self._upload(source, **options)).id, ""


def _is_stored_whole(value: Any) -> bool:
    return isinstance(value, DatasetInfo | PathLike) or is_source(value)


def _is_columns(value: Any) -> bool:
    """Whether it is a table's columns by name, of which one may be called `dataset`."""
    source = value.get("dataset") if isinstance(value, Mapping) else ""
    return not isinstance(source, str) and not _is_stored_whole(source)


def _origin(source: Any) -> Hashable:
    return Path(source).resolve() if isinstance(source, PathLike) else origin_of(source)


def _numbered(reference: dict[str, Any], source: Any, sent: _Sent) -> dict[str, Any]:
    """Equal data share an id. A number tells the service that they came from two objects."""
    sharing = [origin for origin, (dataset, *_) in sent.items() if dataset == reference["dataset"]]
    number = sharing.index(_origin(source))
    return reference | {"separate": number} if number else reference


def _arrays_in(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays in memory, with their paths."""
    for name, value in fields.items():
        if is_table(value) or getattr(value, "reference", None) is not None:
            continue
        if isinstance(value, Mapping) and "dataset" not in value:
            yield from _arrays_in(value, f"{prefix}{name}.")
        elif is_array(value) or (isinstance(value, list | tuple) and value):
            yield f"{prefix}{name}", value


def _has_infinity(values: Sequence[Any]) -> bool:
    rows = values if isinstance(values[0], list) else [values]
    return any(
        isinstance(row, list | tuple) and (math.inf in row or -math.inf in row) for row in rows
    )


def _converted(field: str, value: Any, convert: Callable[[Any], Any] = Array.of) -> Any:
    with as_invalid_input(field):
        return convert(value)
