"""Makes a Frame of any table: each column gets one of a few Arrow types, and is described."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from genbound.data.array_info import LONGEST_LABEL, MOST_LABELS, plain
from genbound.data.frames import (
    COUNTS_ROWS,
    ID_NAME,
    ColumnInfo,
    ColumnType,
    Frame,
    column_of_matrix,
    distinct_names,
    quoted,
)

RowNumber = Callable[[int], int]

_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_TYPES: dict[str, ColumnType] = {
    "int64": "integer",
    "bool": "boolean",
    "dictionary": "text",
    "fixed_size_list": "list",
    "null": "other",
}


def frame_of(table: Any) -> Frame:
    """Of a pandas, Polars or Arrow table, or of lists by name. Raises ValueError."""
    if isinstance(table, Mapping) or hasattr(table, "iloc"):
        pairs = [(str(name), arrow_column(values)) for name, values in table.items()]
    else:
        whole = pa.table(table)
        pairs = list(zip(whole.column_names, whole.columns, strict=True))
    lengths = {len(cells): name for name, cells in pairs}
    if len(lengths) > 1:
        sizes = ", ".join(f"{quoted(name)} has {n:,}" for n, name in islice(lengths.items(), 5))
        raise ValueError(f"the columns differ in length ({sizes}); give each a value for every row")
    if not any(lengths):
        raise ValueError("is empty; give at least one column and one row")
    names = distinct_names([name for name, _ in pairs])
    cells = {name: standard(column) for name, (_, column) in zip(names, pairs, strict=True)}
    infos = {
        name: describe_column(name, column, lambda row: row + 1) for name, column in cells.items()
    }
    return Frame(infos, next(iter(lengths)), cells.__getitem__, origin=id(table))


def packed(columns: Mapping[str, Any]) -> Any:
    """Columns as the bytes of a Feather file."""
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def unpacked(content: NDArray[np.uint8]) -> dict[str, Any]:
    """The columns that `packed` was given. They share the memory of `content`."""
    batch = pa.ipc.open_file(pa.py_buffer(content)).get_batch(0)
    return dict(zip(batch.column_names, batch.columns, strict=True))


def arrow_column(values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise ValueError('give {"dataset": id}, or a list of values under each column\'s name')
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if not isinstance(values, list | tuple | np.ma.MaskedArray) and not hasattr(values, "iloc"):
        values = plain(values)
    if getattr(values, "ndim", 1) == 2:
        flat, width = arrow_column(values.ravel()), values.shape[1]
        return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)
    kinds = set(map(type, values)) if isinstance(values, list | tuple) else ()
    if any(hasattr(kind, "__array__") for kind in kinds):
        values = list(map(_plain_cell, values))
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        gaps = values.isna() if hasattr(values, "isna") else [v is None or v != v for v in values]
        return pa.array([str(value) for value in values], mask=np.array(gaps, bool))


def _plain_cell(cell: Any) -> Any:
    """Arrow knows no tensors, and would read the values under a mask."""
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    return plain(cell).tolist() if hasattr(cell, "__array__") else cell


def standard(cells: Any) -> Any:
    """As integers, floats, booleans, coded text or lists of one length; anything else as nulls."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        return spread(_simple(cells.dictionary), cells.indices)
    cells = _simple(cells)
    return _coded(cells) if cells.type == pa.string() else cells


def _coded(text: Any) -> Any:
    """As a dictionary array of the words in use, so that a check need not read every row.

    Ids would gain nothing for the cost of hashing them, so each is taken for a new word.
    """
    if len(text[: 2 * MOST_LABELS].unique()) <= MOST_LABELS or text.null_count:
        return text.dictionary_encode()
    return pa.DictionaryArray.from_arrays(np.arange(len(text), dtype=np.int32), text, safe=False)


def spread(words: Any, indices: Any) -> Any:
    """The standard column that has these words at these indices. Some may be equal, or null."""
    if words.type != pa.string() or len(words) > MOST_LABELS:
        return standard(words.take(indices))
    used = indices.unique().drop_null()
    distinct = words.take(used).dictionary_encode()
    if not distinct.dictionary.equals(words):
        indices = distinct.indices.take(pc.index_in(indices, used))
    return pa.DictionaryArray.from_arrays(indices.cast(pa.int32()), distinct.dictionary, safe=False)


def _simple(cells: Any) -> Any:
    kind = cells.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return _equal_lists(cells.storage)
    if pa.types.is_null(kind):
        return cells.cast(pa.float64())
    if pa.types.is_decimal(kind):
        # Arrow's own cast is not correctly rounded, but its parser is.
        whole = kind.scale == 0 and kind.precision < 16
        return cells.cast(pa.string()).cast(pa.int64() if whole else pa.float64())
    if pa.types.is_floating(kind):
        cells = cells.cast(pa.float32()) if kind == pa.float16() else cells
        gaps = np.isnan(cells.to_numpy(zero_copy_only=False))
        return pc.if_else(gaps, None, cells) if gaps.any() else cells
    if pa.types.is_integer(kind):
        low, high = (each.as_py() or 0 for each in pc.min_max(cells).values())
        # Longer integers are ids, which would lose digits as floats.
        return cells.cast(pa.int64() if max(-low, high) <= 2**53 else pa.string())
    if isinstance(kind, _LISTS):
        return _equal_lists(cells)
    with suppress(pa.ArrowException):
        return cells if pa.types.is_boolean(kind) else cells.cast(pa.string())
    return pa.nulls(len(cells))


def whole_if_all_are(numbers: Any) -> Any:
    with suppress(pa.ArrowInvalid):
        if pa.types.is_floating(numbers.type) and (pc.max(pc.abs(numbers)).as_py() or 0) <= 2**53:
            return numbers.cast(pa.int64())
    return numbers


def _equal_lists(cells: Any) -> Any:
    """Lists of numbers, of one length. One that lacks an entry is a missing cell."""
    lengths = pc.list_value_length(cells).drop_null().unique().to_pylist()
    entries = standard(cells.flatten())
    if len(lengths) != 1 or not lengths[0] or _type(entries) in ("text", "list", "other"):
        return pa.nulls(len(cells))
    entries = entries if pa.types.is_floating(entries.type) else entries.cast(pa.float64())
    lists = pa.FixedSizeListArray.from_arrays(entries, lengths[0])
    if not cells.null_count and not entries.null_count:
        return lists
    present = cells.is_valid().to_numpy(zero_copy_only=False)
    places = np.cumsum(present) - 1
    filled = entries.is_valid().to_numpy(zero_copy_only=False).reshape(-1, lengths[0]).all(axis=1)
    return lists.take(pa.array(places, mask=~(present & filled[places])))


def _type(cells: Any) -> ColumnType:
    return _TYPES.get(str(cells.type).partition("<")[0], "number")


def first_true(flags: Any) -> int:
    return int(flags.fill_null(False).to_numpy(zero_copy_only=False).argmax())


def first_with(text: Any, word: str) -> int:
    """The first row of coded text that holds this word, or −1."""
    return int(text.indices.index(text.dictionary.index(word).as_py()).as_py())


def describe_matrix(
    names: Sequence[str], matrix: NDArray[Any], row_number: RowNumber
) -> list[ColumnInfo]:
    """Of columns that are held side by side. Reading them one by one would miss the cache."""
    finite, whole = np.ones(len(names), bool), np.ones(len(names), bool)
    step = max(1, (1 << 16) // max(1, len(names)))
    for block in (matrix[row : row + step] for row in range(0, len(matrix) if names else 0, step)):
        if not (flags := np.isfinite(block)).all():
            finite &= flags.all(axis=0)
        if whole.any():
            part = block if whole.all() else block[:, whole]
            odd = part > np.floor(part)
            if odd.any() or not -(2**53) < part.min() <= part.max() < 2**53:
                whole[whole] = ~(odd | (np.abs(part) >= 2**53)).any(axis=0)
    infos = []
    for place, name in enumerate(names):
        kind: ColumnType = "integer" if whole[place] else "number"
        info = ColumnInfo(name=name, type=kind, like_id=_like_id(name, matrix[:, place]))
        if not finite[place]:
            info = describe_column(name, column_of_matrix(matrix, place, info), row_number)
        infos.append(info)
    return infos


def _like_id(name: str, values: NDArray[Any]) -> str | None:
    if ID_NAME.fullmatch(name):
        return "is named like an id"
    # Fewer rows may count up by chance. A column with a name gets more benefit of the doubt.
    enough = len(values) >= (5 if name.isdecimal() else 10)
    spans = enough and values[0] in (0, 1) and values[-1] == values[0] + len(values) - 1
    return COUNTS_ROWS if spans and (np.diff(values) == 1).all() else None


def describe_column(name: str, cells: Any, row_number: RowNumber) -> ColumnInfo:
    """`row_number` gives the number under which the user finds a row."""
    kind = _type(cells)
    facts: dict[str, Any] = {"name": name, "type": kind}
    if kind == "other":
        cause = "holds neither numbers, text nor equally long lists of numbers"
        return ColumnInfo(**facts, not_numbers=cause, not_labels=cause)
    if cells.null_count:
        first = row_number(first_true(cells.is_null()))
        facts |= {"missing": cells.null_count, "first_missing": first}
    if kind == "text" and len(cells.dictionary):
        facts |= _text_faults(cells, row_number)
    if kind == "list":
        facts |= {"width": cells.type.list_size, "not_labels": "holds lists"}
        if (infinite := pc.is_inf(cells.flatten())).true_count:
            row = pc.indices_nonzero(cells.is_valid())[first_true(infinite) // facts["width"]]
            facts["first_infinite"] = row_number(row.as_py())
    if kind in ("integer", "number"):
        facts["like_id"] = _like_id(name, values := cells.to_numpy(zero_copy_only=False))
        if (infinite := np.isinf(values)).any():
            facts["first_infinite"] = row_number(int(infinite.argmax()))
    return ColumnInfo(**facts)


def non_numbers(words: Any, number: str = _NUMBER) -> Any:
    """The words that do not match the pattern of a number. Most text shows at once that none do."""
    if not pc.match_substring_regex(words[:MOST_LABELS], number).true_count:
        return words
    return words.filter(pc.invert(pc.match_substring_regex(words, number)))


def _text_faults(text: Any, row_number: RowNumber) -> dict[str, str]:
    words = text.dictionary
    example = (non_numbers(words) or words)[0].as_py()
    row = row_number(first_with(text, example))
    faults = {"not_numbers": f"holds text, such as {quoted(example)} in row {row}"}
    # Bytes are much quicker to count than characters, and are never fewer.
    lengths = pc.binary_length(words)
    lengths = pc.utf8_length(words) if pc.max(lengths).as_py() > 32 else lengths
    if (long := pc.greater(lengths, LONGEST_LABEL)).true_count:
        row = row_number(first_true(long.take(text.indices)))
        faults["not_labels"] = f"has over the {LONGEST_LABEL} characters of a label in row {row}"
    # numpy makes every label as wide as the longest.
    elif 4 * pc.max(lengths).as_py() * len(text) > 2**30:
        faults["not_labels"] = "has too many long texts to serve as labels; number them"
    return faults
