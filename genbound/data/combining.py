"""Several files as one table: two side by side, or any number one below the other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from genbound.data.frames import Frame, distinct_names, listed, quoted
from genbound.data.references import TableReference
from genbound.data.row_ids import SourceRows, describe_match, id_matches, join_order
from genbound.errors import InvalidInput

FILE_COLUMN = "file"


def combined(frames: Sequence[Frame], reference: TableReference, field: str) -> Frame:
    """The table that a reference means. `frames` are its data sets, in the order of its `ids`."""
    names = list(reference.filenames or ())
    names = [(names[n:] or [""])[0] or f"table {n + 1}" for n in range(len(frames))]
    if reference.join is not None and reference.stack is not None:
        raise InvalidInput(f"{field}.stack", "does not go with `join`; give one", code="conflict")
    if reference.join is not None:
        return _joined(frames[0], frames[1], names, reference, field)
    if reference.by_position or reference.on is not None or reference.join_on is not None:
        message = "is needed to pair rows; give the second table"
        raise InvalidInput(f"{field}.join", message, code="required")
    return frames[0] if reference.stack is None else _stacked(frames, names)


def _joined(
    first: Frame, second: Frame, files: Sequence[str], reference: TableReference, field: str
) -> Frame:
    join_on = None
    if reference.by_position:
        if reference.on is not None or reference.join_on is not None:
            message = "does not go with `on`; give one of them"
            raise InvalidInput(f"{field}.by_position", message, code="conflict")
        if first.rows != second.rows:
            raise InvalidInput(
                f"{field}.by_position",
                f"needs equally many rows, but {files[0]} has {first.rows:,} and {files[1]} has "
                f"{second.rows:,}",
                code="mismatch",
            )
    elif reference.on is None:
        raise InvalidInput(f"{field}.on", _how_to_pair(first, second), code="required")
    else:
        on = first.find(reference.on, f"{field}.on")
        if reference.join_on is None and second.lookup(on) is None:
            raise InvalidInput(
                f"{field}.join_on",
                f"is needed, as {files[1]} has no column {quoted(on)}; name its ids, one of "
                f"{listed(second.columns)}",
                code="required",
            )
        word = on if reference.join_on is None else reference.join_on
        join_on = second.find(word, f"{field}.join_on")
        order = join_order(SourceRows(first), on, SourceRows(second), join_on, f"{field}.on")
        second = second.take_rows(order)
    sources = [(0, first, name) for name in first.columns]
    sources += [(1, second, name) for name in second.columns if name != join_on]
    # A name that both tables have would leave open whose column is meant.
    named = dict(zip(distinct_names([name for *_, name in sources]), sources, strict=True))
    return Frame(
        {
            new: of.columns[old].model_copy(update={"name": new})
            for new, (_, of, old) in named.items()
        },
        first.rows,
        lambda name: named[name][1].raw_column(named[name][2]),
        first.named or second.named,
        files={new: files[number] for new, (number, *_) in named.items()},
    )


def _how_to_pair(first: Frame, second: Frame) -> str:
    matches = [m for m in id_matches(SourceRows(first), SourceRows(second)) if not m.counts_rows]
    found = f" Here {describe_match(matches[0])}." if matches else ""
    return (
        "say how the two tables' rows are paired: by a column of ids in `on`, with `join_on` if "
        f"the second calls it otherwise; or with `by_position` if both are in one order.{found}"
    )


def _stacked(frames: Sequence[Frame], files: Sequence[str]) -> Frame:
    """Columns are matched by name. Where a file lacks one, its cells are missing."""
    import pyarrow as pa

    infos = {name: info for frame in reversed(frames) for name, info in frame.columns.items()}
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for frame in frames for name in frame.columns):
        parts = [f.load(name) if name in f.columns else pa.nulls(f.rows) for f in frames]
        try:
            columns[name] = _concatenated(parts)
        except pa.ArrowException:
            # Lists beside single values are of no use as one column, but spoil no other.
            continue
    codes = np.repeat(np.arange(len(frames), dtype=np.int32), [frame.rows for frame in frames])
    file_column = pa.DictionaryArray.from_arrays(codes, distinct_names(files))
    # The files' own column of that name makes way.
    columns = {f"{name}#2" if name == FILE_COLUMN else name: c for name, c in columns.items()}
    frame = Frame.of({FILE_COLUMN: file_column, **columns})
    described = {
        name: info.model_copy(update=infos[name].model_dump(include={"role", "is_index"}))
        for name, info in frame.columns.items()
        if name in infos and name != FILE_COLUMN
    }
    return replace(frame, columns={**frame.columns, **described})


def _concatenated(parts: Sequence[Any]) -> Any:
    """In a type that holds them all. Numbers beside text are spelled out."""
    import pyarrow as pa

    kinds = {part.type for part in parts if part.null_count < len(part)}
    if len(kinds) == 1:
        kind = kinds.pop()
    else:
        kind = pa.float64() if all(map(pa.types.is_primitive, kinds)) else pa.string()
    return pa.concat_arrays(
        [
            pa.nulls(len(part), kind) if part.null_count == len(part) else part.cast(kind)
            for part in parts
        ]
    )
