"""Parquet, read a batch of rows at a time once its metadata shows that it fits."""

import json
from collections.abc import Iterator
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

_BATCH_CELLS = 1 << 17
# Arrow holds a page and a dictionary, a few megabytes, for each column that it is reading.
_OPEN_COLUMNS = 8


def read_parquet(source: Source, options: ReadOptions, limits: ReadLimits) -> Upload:
    options.allow_only("label", "drop", "keep", "similar_labels", kind="a Parquet file")
    with source.open() as stream:
        metadata = pq.read_metadata(stream)
        schema = metadata.schema.to_arrow_schema()
        roles = assign_roles(_columns(schema, metadata), options)
        _check_types(schema, roles)
        used = roles.features + ([] if roles.label is None else [roles.label])
        # Text stays dictionary-encoded: a long label that repeats would otherwise be a bomb.
        text = [field.name for field in schema if _is_text(field.type)]
        file = pq.ParquetFile(
            stream, metadata=metadata, read_dictionary=text, pre_buffer=False, buffer_size=1 << 16
        )
        _check_size(file, used, limits)
        widths = _widths(file, roles)
        x = _features(file, roles, widths, limits)
        label_name = [] if roles.label is None else [schema.names[roles.label]]
        labels = [batch[0] for _, batch in _batches(file, label_name, 1)]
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


def _check_size(file: Any, used: list[int], limits: ReadLimits) -> None:
    metadata = file.metadata
    first_leaf = np.cumsum([0, *map(_leaves, file.schema_arrow.types)]).tolist()
    cells = unpacked = rows = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        rows += group.num_rows
        for chunk in (group.column(first_leaf[column]) for column in used):
            cells += max(chunk.num_values, group.num_rows)
            unpacked += chunk.total_uncompressed_size
    limits.check_unpacked(unpacked)
    limits.check_arrays(8 * cells)
    if rows != metadata.num_rows:
        raise ValueError("its counts of rows disagree")
    if rows <= 0:
        raise InvalidInput("file", "has no rows")


def _batches(file: Any, names: list[str], width: int) -> Iterator[tuple[int, list[Any]]]:
    """Runs of rows of these columns, each after the number of its first row."""
    if not names:
        return
    done, size = 0, max(1, _BATCH_CELLS // max(1, width))
    for batch in file.iter_batches(size, columns=names, use_threads=False):
        yield done, batch.select(names).columns
        done += len(batch)
    if done != file.metadata.num_rows:
        raise ValueError(f"it has {done} rows of {file.metadata.num_rows}")


def _widths(file: Any, roles: Roles) -> dict[int, int]:
    """The features in each column: a list of numbers, such as an embedding, gives several."""
    schema, widths = file.schema_arrow, dict.fromkeys(roles.features, 1)
    for column in roles.features:
        if _is_list((field := schema.field(column)).type):
            _, [first] = next(_batches(file, [field.name], _BATCH_CELLS))
            widths[column] = len(first.flatten())
            if not widths[column]:
                raise _unusable(0, roles, column)
    check_width(sum(widths.values()))
    return widths


def _features(file: Any, roles: Roles, widths: dict[int, int], limits: ReadLimits) -> NDArray[Any]:
    schema, shape = file.schema_arrow, (file.metadata.num_rows, sum(widths.values()))
    limits.check_arrays(8 * shape[0] * shape[1])
    kinds = (schema.field(column).type for column in widths)
    single = all(getattr(kind, "value_type", kind) == pa.float32() for kind in kinds)
    x, left = np.empty(shape, np.float32 if single else np.float64), 0
    for start in range(0, len(widths), _OPEN_COLUMNS):
        group = roles.features[start : start + _OPEN_COLUMNS]
        width = sum(widths[column] for column in group)
        for row, batch in _batches(file, [schema.field(c).name for c in group], width):
            parts = [
                _numbers(values, widths[column], row, roles, column).T
                for values, column in zip(batch, group, strict=True)
            ]
            x[row : row + len(batch[0]), left : left + width] = np.concatenate(
                parts, dtype=x.dtype
            ).T
        left += width
    return x


def _with_lists_spread(roles: Roles, widths: dict[int, int]) -> Roles:
    """Roles with a column of its own for each entry of a list, as `x` has."""
    names, features = [*(roles.columns.names or ())], []
    for column, width in widths.items():
        if width == 1:
            features.append(column)
        else:
            features += range(len(names), len(names) + width)
            names += [f"{names[column]}[{entry}]" for entry in range(width)]
    kept = roles.kept | set(range(roles.columns.count, len(names)))
    return replace(roles, columns=Columns(len(names), names), features=features, kept=kept)


def _numbers(values: Any, width: int, row: int, roles: Roles, column: int) -> NDArray[Any]:
    """A column's values from `row` on, as a matrix."""
    if values.null_count:
        raise _unusable(row + _first_null(values), roles, column)
    if _is_list(values.type):
        lengths = as_numpy(pc.list_value_length(values))
        if (odd := np.flatnonzero(lengths != width)).size:
            cause = f"the list has {lengths[odd[0]]} values, but the first has {width}"
            raise _unusable(row + int(odd[0]), roles, column, cause)
        values = values.flatten()
        if values.null_count:
            raise _unusable(row + _first_null(values) // width, roles, column)
    numbers = _plain(values)
    if not (finite := np.isfinite(numbers)).all():
        cause = "the value is NaN or infinite"
        raise _unusable(row + int(finite.argmin()) // width, roles, column, cause)
    return numbers.reshape(-1, width)


def _first_null(values: Any) -> int:
    return int(pc.indices_nonzero(values.is_null())[0].as_py())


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
        row = _first_null(cells)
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
