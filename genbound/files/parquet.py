"""Parquet, read a batch of rows at a time once its metadata shows that it fits."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow import types

from genbound.errors import InvalidInput
from genbound.files.columns import Columns, Roles, assign_roles, check_width
from genbound.files.labels import LabelReader, as_numpy, whole_if_possible
from genbound.files.source import Source
from genbound.files.suspects import check_features
from genbound.files.upload import Reading, ReadLimits, ReadOptions, Upload

_BATCH_CELLS = 1 << 20


def read_parquet(source: Source, options: ReadOptions, limits: ReadLimits) -> Upload:
    options.allow_only("label", "drop", "keep", "similar_labels", kind="a Parquet file")
    with source.open() as stream:
        metadata = pq.read_metadata(stream)
        schema = metadata.schema.to_arrow_schema()
        roles = assign_roles(_columns(schema, metadata), options)
        _check_types(schema, roles)
        used = roles.features + ([] if roles.label is None else [roles.label])
        # Text stays dictionary-encoded: a long label that repeats would otherwise be a bomb.
        text = [schema.names[column] for column in used if _is_text(schema.types[column])]
        file = pq.ParquetFile(
            stream, metadata=metadata, read_dictionary=text, pre_buffer=False, buffer_size=1 << 16
        )
        cells = _check_size(file, used, limits)
        x, labels, widths = _read_batches(file, roles, used, cells, limits)
    roles = _with_lists_spread(roles, widths)
    arrays = {"x": x} if roles.features else {}
    notes = check_features(x, roles, options) if roles.features else []
    if roles.label is not None:
        column = roles.columns.describe(roles.label)
        reader = LabelReader(lambda i: f"row {i + 1}, {column}", options, limits, x.nbytes)
        arrays["y"] = _labels(pa.chunked_array(labels), reader)
        notes += reader.notes
    return Upload(dict(arrays), Reading(format="parquet", **roles.report(*notes)))


def _columns(schema: Any, metadata: Any) -> Columns:
    pandas = json.loads((metadata.metadata or {}).get(b"pandas", "{}"))
    index = pandas.get("index_columns", [])
    aside = {i: "a pandas index" for i, name in enumerate(schema.names) if name in index}
    if len(set(schema.names)) < len(schema.names):
        raise InvalidInput("file", "has two columns of one name; rename one")
    return Columns(len(schema.names), schema.names, aside)


def _is_text(kind: Any) -> bool:
    kind = kind.value_type if types.is_dictionary(kind) else kind
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def _is_number(kind: Any) -> bool:
    kind = kind.value_type if types.is_dictionary(kind) else kind
    tests = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal)
    return any(test(kind) for test in tests)


def _is_list(kind: Any) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _check_types(schema: Any, roles: Roles) -> None:
    kinds, columns = schema.types, roles.columns
    for column in roles.features:
        kind, name = kinds[column], columns.name(column)
        if not _is_number(kind.value_type if _is_list(kind) else kind):
            raise InvalidInput(
                "file",
                f"{columns.describe(column)} holds {str(kind)[:60]}, not numbers; give "
                f"`label={name}` if it holds the labels, or `drop={name}` to leave it out",
            )
    if roles.label is not None and not (_is_number(kind := kinds[roles.label]) or _is_text(kind)):
        where = columns.describe(roles.label)
        raise InvalidInput("label", f"{where} holds {str(kind)[:60]}; labels are numbers or text")


def _leaves(kind: Any) -> int:
    """How many of Parquet's own columns hold a column of this type."""
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaves(kind.field(i).type) for i in range(kind.num_fields)) or 1


def _check_size(file: Any, used: list[int], limits: ReadLimits) -> int:
    """The number of values that the metadata promises in these columns."""
    metadata = file.metadata
    first_leaf = np.cumsum([0, *map(_leaves, file.schema_arrow.types)]).tolist()
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    cells = unpacked = 0
    for group in groups:
        for chunk in (group.column(first_leaf[column]) for column in used):
            cells += max(chunk.num_values, group.num_rows)
            unpacked += chunk.total_uncompressed_size
    limits.check_unpacked(unpacked)
    limits.check_arrays(8 * cells)
    if cells <= 0 or metadata.num_rows <= 0:
        raise InvalidInput("file", "has no rows")
    return int(cells)


def _read_batches(
    file: Any, roles: Roles, used: list[int], cells: int, limits: ReadLimits
) -> tuple[NDArray[Any], list[Any], list[int]]:
    names, rows = file.schema_arrow.names, file.metadata.num_rows
    wanted = [names[column] for column in used]
    size = max(1, _BATCH_CELLS * rows // cells)
    x, labels, done, widths = np.empty((rows, 0)), [], 0, [0] * len(roles.features)
    for batch in file.iter_batches(size, columns=wanted, use_threads=False):
        columns = batch.select(wanted).columns
        parts = [
            _numbers(values, width, done, roles, column)
            for values, width, column in zip(columns, widths, roles.features, strict=False)
        ]
        if parts and not done:
            widths = [part.shape[1] for part in parts]
            check_width(sum(widths))
            limits.check_arrays(8 * rows * sum(widths))
            single = all(part.dtype == np.float32 for part in parts)
            x = np.empty((rows, sum(widths)), np.float32 if single else np.float64)
        if parts:
            _fill(x[done : done + len(batch)], parts, done, roles)
        labels += columns[len(parts) :]
        done += len(batch)
    if done != rows:
        raise ValueError(f"it has {done} rows of {rows}")
    return x, labels, widths


def _with_lists_spread(roles: Roles, widths: list[int]) -> Roles:
    """Roles with a column of its own for each entry of a list, as `x` has."""
    names, features = [*(roles.columns.names or ())], []
    for column, width in zip(roles.features, widths, strict=True):
        if width == 1:
            features.append(column)
        else:
            features += range(len(names), len(names) + width)
            names += [f"{names[column]}[{entry}]" for entry in range(width)]
    kept = roles.kept | set(range(roles.columns.count, len(names)))
    return replace(roles, columns=Columns(len(names), names), features=features, kept=kept)


def _numbers(values: Any, width: int, done: int, roles: Roles, column: int) -> NDArray[Any]:
    """A column as a matrix: a list of numbers, such as an embedding, gives several features."""
    rows = len(values)
    if values.null_count:
        raise _unusable(done + pc.index(values.is_null(), True).as_py(), roles, column)
    if _is_list(values.type):
        lengths = as_numpy(pc.list_value_length(values))
        width = width or int(lengths[0])
        if (odd := np.flatnonzero(lengths != width)).size:
            cause = f"the list has {lengths[odd[0]]} values, but the first has {width}"
            raise _unusable(done + int(odd[0]), roles, column, cause)
        values = values.flatten()
        if values.null_count:
            raise _unusable(done + pc.index(values.is_null(), True).as_py() // width, roles, column)
    return _plain(values).reshape(rows, len(values) // rows)


def _fill(block: NDArray[Any], parts: list[NDArray[Any]], done: int, roles: Roles) -> None:
    # Joining the columns end to end and transposing once is faster than strided writes.
    block[:] = np.concatenate([part.T for part in parts], dtype=block.dtype).T
    if not np.isfinite(block).all():
        row = int(np.isfinite(block).all(axis=1).argmin())
        index = next(i for i, part in enumerate(parts) if not np.isfinite(part[row]).all())
        raise _unusable(done + row, roles, roles.features[index], "the value is NaN or infinite")


def _unusable(
    row: int, roles: Roles, column: int, cause: str = "the value is missing"
) -> InvalidInput:
    return InvalidInput(
        "file",
        f"row {row + 1}, {roles.columns.describe(column)}: {cause}; mend or remove the row, or "
        f"give `drop={roles.columns.name(column)}` to leave the column out",
    )


def _labels(cells: Any, reader: LabelReader) -> NDArray[Any]:
    if cells.null_count:
        row = pc.index(cells.is_null(), True).as_py()
    elif _is_text(cells.type):
        return reader.read(cells)
    else:
        values = _plain(cells.combine_chunks())
        if (finite := np.isfinite(values)).all():
            return whole_if_possible(values.copy())
        row = int(finite.argmin())
    raise InvalidInput("file", f"{reader.place(row)}: the label is missing; mend or remove the row")


def _plain(values: Any) -> NDArray[Any]:
    """Booleans, decimals and categories become floats."""
    plain = types.is_floating(values.type) or types.is_integer(values.type)
    return as_numpy(values if plain else pc.cast(values, pa.float64()))
