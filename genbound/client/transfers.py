"""Arrays on their way to the service and back."""

import io
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import numpy as np
from pydantic import BaseModel

from genbound.client.exchange import Exchange, Steps
from genbound.data.array_info import Values, dataset_id, refuse_masked
from genbound.data.arrays import Array, is_array, origin_of
from genbound.data.choices import ArrayReference, Reference
from genbound.data.datasets import Dataset
from genbound.data.descriptions import DatasetInfo, DatasetList, Preview
from genbound.data.frames import Frame
from genbound.data.referable import Referable, as_frame, is_table, refuse_result
from genbound.data.roles import refuse_shared
from genbound.errors import Damaged, InvalidInput, NotFound, as_invalid_input
from genbound.files.writer import in_one_file

_MOST_INLINE_VALUES = 2000
# By the origin of each object that one request has uploaded: its id, and the object itself.
_Sent = dict[Hashable, tuple[str, Any]]


def segment(name: str) -> str:
    """A caller's text as one segment of a path, whatever it holds."""
    return quote(name, safe="").replace(".", "%2E") or "-"


class Transfers(Exchange):
    def _upload(self, source: Any, /, **options: Any) -> Steps[DatasetInfo]:
        """Store a file, a table, an array or arrays by name. `options` say how to read it."""
        if isinstance(source, str | PathLike):
            with Path(source).expanduser().open("rb") as file:
                return (yield from self._send_file(Path(source).name, file, options))
        if is_table(source):
            packed = yield partial(_feather, _as_array("source", source, as_frame))
            return (yield from self._send_file("table", packed, options))
        values: Values | dict[str, Values]
        if isinstance(source, Mapping):
            values = {name: _as_array(name, each).load() for name, each in source.items()}
        else:
            values = _as_array("source", source).load()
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
        response = yield from self._send("GET", f"/v1/datasets/{segment(dataset)}")
        return DatasetInfo.model_validate_json(response.content, extra="ignore")

    def _datasets(self) -> Steps[list[DatasetInfo]]:
        """Your uploads, newest first, then the built-in data set."""
        response = yield from self._send("GET", "/v1/datasets")
        return DatasetList.model_validate_json(response.content, extra="ignore").datasets

    def _delete_dataset(self, dataset: str) -> Steps[None]:
        """Delete a data set, unless an unfinished job needs it."""
        yield from self._send("DELETE", f"/v1/datasets/{segment(dataset)}", removes=True)

    def _export(self, dataset: str, array: str = "x", format: str = "npy") -> Steps[bytes]:
        """One array as a file: npy, csv, json or sparse npz."""
        path = f"/v1/datasets/{segment(dataset)}/arrays/{segment(array)}"
        return (yield from self._send("GET", path, params={"format": format})).content

    def _download(self, dataset: str, array: str = "x") -> Steps[Values]:
        """One array: from numpy, or from SciPy if it is sparse."""
        return (yield from self._fetch((yield from self._dataset(dataset)), array))

    def _fetch(self, info: DatasetInfo, array: str) -> Steps[Values]:
        sparse = array in info.arrays and info.arrays[array].sparse
        file = io.BytesIO((yield from self._export(info.id, array, "npz" if sparse else "npy")))
        if not sparse:
            return np.asarray(np.load(file))
        from scipy.sparse import csr_array, load_npz

        return csr_array(load_npz(file))

    def _load(self, holder: Array | Dataset) -> Steps[None]:
        assert holder.reference is not None
        info = yield from self._dataset(holder.reference.dataset)
        reference, values = holder.reference, {}
        names = [reference.array or "x"] if isinstance(reference, ArrayReference) else info.arrays
        for name in names:
            values[name] = yield from self._fetch(info, name)
        holder.bind(info.arrays, values.__getitem__)

    def _preview(self, dataset: str, limit: int = 10) -> Steps[Preview]:
        """The first rows of a table."""
        path = f"/v1/datasets/{segment(dataset)}/rows"
        response = yield from self._send("GET", path, params={"limit": limit})
        return Preview.model_validate_json(response.content, extra="ignore")

    def _request_body(self, fields: Mapping[str, Any]) -> Steps[Any]:
        """The service cannot tell which values were one object, so that is settled here."""
        refuse_shared({path: [origin_of(value)] for path, value in _arrays_in(fields)})
        if fields.keys() & {"features", "train", "test"}:
            fields = {name: _named_weights(name, value) for name, value in fields.items()}
        return (yield from self._sendable(fields, "", {}))

    def _sendable(self, value: Any, path: str, sent: _Sent) -> Steps[Any]:
        """Fields as JSON holds them. Tables and large arrays are uploaded, and referred to."""
        if isinstance(value, Referable) and value.reference is not None:
            value = value.reference
        if isinstance(value, DatasetInfo | PathLike) or is_table(value):
            value = {"dataset": value}
        if isinstance(value, BaseModel):
            _as_array(path, value, refuse_result)
            return value.model_dump(mode="json", exclude_none=isinstance(value, Reference))
        if isinstance(value, Mapping):
            return (yield from self._sendable_mapping(value, path, sent))
        if isinstance(value, list | tuple) and value:
            if path in ("train", "test", "data"):
                raise InvalidInput(path, 'give its arrays by name, as {"x": …, "y": …}')
            _as_array(path, value, refuse_masked)
            # JSON has no infinity.
            if is_array(value[0]) or hasattr(value[0], "detach") or _has_infinity(value):
                value = _as_array(path, value)
        if not is_array(value):
            return value
        array = _as_array(path, value)
        values = array.load()
        if (
            isinstance(values, np.ndarray)
            and values.size <= _MOST_INLINE_VALUES
            and array.info.finite
        ):
            return values.tolist()
        dataset = dataset_id({"x": (yield lambda: array.info.model_copy(update={"columns": None}))})
        try:
            yield from self._dataset(dataset)
        except (NotFound, Damaged):
            dataset = (yield from self._upload(array)).id
        return _numbered({"dataset": dataset, "array": "x"}, value, sent)

    def _sendable_mapping(self, given: Mapping[str, Any], path: str, sent: _Sent) -> Steps[Any]:
        source = given.get("dataset")
        if path == "table" and (source is None or isinstance(source, list) or _is_column(source)):
            given = {"dataset": _table(path, given)}
        fields = {}
        for name, child in given.items():
            if path and name in ("dataset", "join") and not isinstance(child, str):
                fields[name] = yield from self._id_of(child, sent)
            else:
                fields[name] = yield from self._sendable(child, f"{path}.{name}".lstrip("."), sent)
        in_memory = isinstance(source, PathLike) or is_table(source)
        return _numbered(fields, source, sent) if in_memory and path != "table" else fields

    def _id_of(self, source: Any, sent: _Sent) -> Steps[str]:
        if isinstance(source, DatasetInfo):
            return source.id
        if (origin := _origin(source)) not in sent:
            # As in the library, a table in memory is taken as it is.
            label = getattr(getattr(source, "frame", None), "label", None) or "none"
            options = {"label": label, "similar_labels": "keep"} if is_table(source) else {}
            sent[origin] = (yield from self._upload(source, **options)).id, source
        return sent[origin][0]


def _named_weights(field: str, value: Any) -> Any:
    """A Series of weights has the features' names as its index. A table of one row keeps them."""
    is_series = field in ("weights", "prior") and hasattr(value, "to_frame")
    return value.to_frame().T if is_series and _as_array(field, value).columns else value


def _origin(source: Any) -> Hashable:
    return Path(source).resolve() if isinstance(source, PathLike) else origin_of(source)


def _numbered(reference: dict[str, Any], source: Any, sent: _Sent) -> dict[str, Any]:
    """Equal data share an id. A number tells the service that they came from two objects."""
    sent[_origin(source)] = reference["dataset"], source
    sharing = [origin for origin, (dataset, _) in sent.items() if dataset == reference["dataset"]]
    number = sharing.index(_origin(source))
    return reference | {"separate": number} if number else reference


def _arrays_in(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays in memory, with their paths."""
    for name, value in fields.items():
        if name == "table" or is_table(value) or getattr(value, "reference", None) is not None:
            continue
        if isinstance(value, Mapping) and "dataset" not in value:
            yield from _arrays_in(value, f"{prefix}{name}.")
        elif is_array(value) or (isinstance(value, list | tuple) and value):
            yield f"{prefix}{name}", value


def _is_column(value: Any) -> bool:
    return is_array(value) and not is_table(value)


def _has_infinity(values: Sequence[Any]) -> bool:
    rows = values if isinstance(values[0], list) else [values]
    return any(
        isinstance(row, list | tuple) and (math.inf in row or -math.inf in row) for row in rows
    )


def _table(field: str, columns: Mapping[str, Any]) -> Any:
    import pyarrow as pa

    return pa.table(_as_array(field, columns, as_frame).cells_without())


def _as_array(field: str, value: Any, convert: Callable[[Any], Any] = Array.of) -> Any:
    with as_invalid_input(field):
        return convert(value)


def _feather(frame: Frame) -> IO[bytes]:
    from genbound.data.arrow_columns import packed

    return io.BytesIO(
        packed(frame.cells_without(n for n, c in frame.columns.items() if c.is_index))
    )
