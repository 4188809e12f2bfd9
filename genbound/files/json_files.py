"""JSON and JSON Lines: records, columns by name, or one of the layouts that pandas writes."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import Any

from pydantic_core import from_json

from genbound.data.arrow_columns import arrow_column, standard
from genbound.data.frames import listed
from genbound.data.reading import Reading
from genbound.errors import InvalidInput
from genbound.files.columns import check_width, table_upload
from genbound.files.logs import Record, RecordTable, find_log
from genbound.files.source import SourceFile
from genbound.files.text import Text
from genbound.files.upload import ReadLimits, ReadOptions, Upload, unreadable

# About what a value takes as a Python object.
_OBJECT_BYTES = 32
# Longer lists of records are transcripts and the like, and would make thousands of columns.
_MAX_ENTRIES = 10
_INDEX = "__index_level_0__"


def read_json(source: SourceFile, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The table in a JSON file, or the samples in it if it is the log of an evaluation."""
    with source.open() as stream:
        limits.check_arrays(sum(map(parsed_size, iter(lambda: stream.read(1 << 18), b""))))
    content = _parsed(Text(source, options).read())
    if log := find_log(content, source.name):
        return records_upload(log, options, limits)
    records = _records(content, options.orient, limits) if isinstance(content, dict) else content
    if set(map(type, records)) - {dict}:
        records = [{"0": record} for record in records]
    return records_upload(RecordTable(Reading(format="json"), records, {}), options, limits)


def parsed_size(text: bytes) -> int:
    """About how many bytes some JSON takes once it is parsed."""
    return len(text) + _OBJECT_BYTES * sum(map(text.count, b",:[{"))


def records_upload(table: RecordTable, options: ReadOptions, limits: ReadLimits) -> Upload:
    """The upload of a table that has a row for each record, and a column for each dotted path."""
    names, columns, known = list[str](), [], {}
    for name, values in _fields(table.records):
        known[len(names)] = {"role": table.role_of(name, values)}
        names.append(name)
        check_width(len(names))
        limits.check_arrays(8 * len(names) * len(values))
        columns.append(standard(arrow_column(values)))
    index = {place for place, name in enumerate(names) if name == _INDEX}
    return table_upload(table.reading, names, columns, options, index, known=known)


def _fields(records: list[Record], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key in dict.fromkeys(chain.from_iterable(records)):
        values = [record.get(key) for record in records]
        if list in (kinds := set(map(type, values))):
            kinds = set(map(type, values := list(map(_by_position, values))))
        if dict in kinds:
            nested = [value if isinstance(value, dict) else {} for value in values]
            yield from _fields(nested, f"{prefix}{key}.")
            values = [None if isinstance(value, dict) else value for value in values]
            if values.count(None) == len(values):
                continue
        yield prefix + key, values


def _by_position(value: Any) -> Any:
    """A list of records as one record, so that `choices.0.text` is a path."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {str(place): entry for place, entry in enumerate(value[:_MAX_ENTRIES])}
    return value


def _records(content: Record, orient: str | None, limits: ReadLimits) -> list[Any]:
    """The rows of a JSON object."""
    values = list(content.values())
    if content.keys() - {"index"} == {"columns", "data"}:
        names = list(map(str, content["columns"]))
        if len(set(names)) < len(names):
            raise unreadable("has two columns of one name; rename one")
        rows = [dict(zip(names, row, strict=True)) for row in content["data"]]
        return _indexed(content.get("index", range(len(rows))), rows)
    lists = {name: value for name, value in content.items() if isinstance(value, list) and value}
    if len(lists) > 1 and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if tables := dict(_lists_of_records(content)):
        [rows, *others] = tables.values()
        if others or any(len(each) > len(rows) for each in lists.values()):
            cause = f"holds several lists that could be its rows ({listed(tables | lists)})"
            raise InvalidInput("file", f"{cause}; save one of them alone", code="ambiguous")
        return rows
    if len(lists) == len(content) == 1:
        return [dict.fromkeys(content, value) for value in values[0]]
    if not all(isinstance(each, dict) for each in values):
        is_series = all(map(str.isdecimal, content))
        return _indexed(content, [{"0": value} for value in values]) if is_series else [content]
    keys = list(dict.fromkeys(key for each in values for key in each))
    limits.check_arrays(_OBJECT_BYTES * len(keys) * len(content))
    turned = {key: {name: each.get(key) for name, each in content.items()} for key in keys}
    rows_by_key = content if (orient or _orientation(content, turned)) == "index" else turned
    return _indexed(rows_by_key, list(rows_by_key.values()))


def _indexed(keys: Any, rows: list[Record]) -> list[Record]:
    """JSON has only text for keys, so pandas' whole numbers are made numbers again."""
    whole = all(str(key).isdecimal() and str(int(key)) == str(key) for key in keys)
    return [{_INDEX: int(k) if whole else k, **row} for k, row in zip(keys, rows, strict=True)]


def _lists_of_records(content: Record) -> Iterator[tuple[str, list[Record]]]:
    for key, value in content.items():
        # The schema of pandas' `orient="table"` has a list of its own.
        if isinstance(value, dict) and key != "schema":
            yield from ((f"{key}.{path}", rows) for path, rows in _lists_of_records(value))
        elif isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            yield key, value


def _orientation(content: Record, turned: Record) -> str:
    """Whether objects within an object are rows or columns. Raises if that cannot be told."""

    def mixes_types(objects: Record) -> bool:
        kinds = (
            {isinstance(v, str) for v in o.values() if v is not None} for o in objects.values()
        )
        return any(len(each) > 1 for each in kinds)

    def are_rows(objects: Record, others: Record) -> bool:
        if mixes_types(objects) != mixes_types(others):
            return mixes_types(objects)
        numbered = all(map(str.isdecimal, objects)) and not all(map(str.isdecimal, others))
        return numbered and len(objects) >= len(others)

    if (by_index := are_rows(content, turned)) != are_rows(turned, content):
        return "index" if by_index else "columns"
    raise InvalidInput(
        "orient",
        f"the file may hold {len(content):,} rows or {len(content):,} columns; give `orient=index` "
        "if its outer keys name the rows, or `orient=columns`, which is pandas' default",
        code="ambiguous",
    )


def _parsed(text: str) -> Any:
    """One document, or a list of the documents of JSON Lines."""
    try:
        return from_json(text, allow_inf_nan=True)
    except ValueError as error:
        if "trailing characters" not in str(error):
            raise unreadable(f"is not valid JSON ({error}); mend it") from None
    records = []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            records += [from_json(line, allow_inf_nan=True)] if line.strip() else []
        except ValueError as error:
            cause = str(error).partition(" at line")[0]
            raise unreadable(f"row {number} is not JSON ({cause}); mend it") from None
    return records
