"""Gives each column of a table one of a few Arrow types, whichever file or library it came from.

The types are int64, float32 and float64, bool, coded text, equally long lists of numbers, lists of
text, and null for anything else. A missing cell is null. Text stays text, even if it spells
numbers: `as_numbers` gives those to whoever asks for them.
"""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from genbound.data.array_info import MAX_LABELS, plain
from genbound.data.column_facts import describe_column
from genbound.data.column_info import MAX_NAME_LENGTH, ColumnInfo
from genbound.data.frames import distinct_names, quoted
from genbound.data.row_ids import counts_rows

# What pandas and readr call a row index that has no name of its own.
_UNNAMED_INDEX = re.compile(r"|Unnamed: .*|__index_level_\d+__|\.\.\.1")
# No format has a class of these names. The second is how Weka writes a missing label.
_NO_WORDS = ["", "1:?"]
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
# A list of records, such as a chat's messages, stays text.
_WRITTEN_LIST = r"(?s)^\[([^{].*)?\]$"
# Longer bytes are a picture or a sound, and no id.
_MAX_ID_BYTES = 64


def typed_table(table: Any) -> tuple[Any, list[ColumnInfo]]:
    """A pandas, Polars or Arrow table, or lists by name, as standard columns and their facts.

    Raises ValueError if it is no table.
    """
    given = _columns_of(table)
    lengths = {len(cells): name for name, cells in given}
    if len(lengths) > 1:
        sizes = ", ".join(f"{quoted(name)} has {n:,}" for n, name in islice(lengths.items(), 5))
        raise ValueError(f"the columns differ in length ({sizes}); give each a value for every row")
    if not any(lengths):
        raise ValueError("is empty; give at least one column and one row")
    names, columns = zip(*flattened(given), strict=True)
    index = pandas_index(table, names)
    cells = dict(enumerate(map(standard, columns)))
    kept = final_names(names, cells, index)
    infos = [
        describe_column(name, cells[place]).model_copy(update={"is_index": place in index})
        for place, name in kept.items()
    ]
    return pa.table({name: cells[place] for place, name in kept.items()}), infos


def _columns_of(table: Any) -> list[tuple[str, Any]]:
    if not isinstance(table, Mapping) and not hasattr(table, "iloc"):
        whole = pa.table(table)
        return list(zip(whole.column_names, whole.columns, strict=True))
    pairs = [(str(name), arrow_column(values)) for name, values in table.items()]
    levels = (table.index.get_level_values(level) for level in _index_levels(table))
    return [*(("" if i.name is None else str(i.name), arrow_column(i)) for i in levels), *pairs]


def _index_levels(table: Any) -> list[int]:
    """The levels of a pandas table's index that are not among its columns too."""
    names = table.index.names if hasattr(table, "iloc") else []
    return [level for level, name in enumerate(names) if name not in table]


def pandas_index(table: Any, names: Sequence[str]) -> set[int]:
    """The places, among these names of its columns, of a table's pandas index."""
    if not isinstance(table, pa.Table | pa.RecordBatch):
        return set(range(len(_index_levels(table))))
    index = json.loads((table.schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
    return {place for place, name in enumerate(names) if name in index}


def final_names(names: Sequence[str], cells: Mapping[int, Any], index: Set[int]) -> dict[int, str]:
    """A distinct name for each of the columns in `cells`, by its place.

    An index without a name is called `index`, or is left out if it only counts the rows.
    Raises ValueError for a name that is too long.
    """
    kept = {place: names[place] or str(place) for place in cells}
    for place in index & kept.keys():
        if _UNNAMED_INDEX.fullmatch(names[place]):
            kept[place] = "row index" if "index" in names else "index"
            if counts_rows(cells[place]) and len(kept) > 1:
                del kept[place]
    if len(longest := max(kept.values(), key=len)) > MAX_NAME_LENGTH:
        raise ValueError(f"the name {quoted(longest)} has over {MAX_NAME_LENGTH:,} characters")
    return dict(zip(kept, distinct_names(list(kept.values())), strict=True))


def flattened(columns: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The columns, with each field of a record as a column of its own, under its dotted path."""
    for name, cells in columns:
        if pa.types.is_struct(cells.type) and cells.type.num_fields:
            paths = [f"{name}.{field.name}" for field in cells.type]
            yield from flattened(zip(paths, cells.flatten(), strict=True))
        else:
            yield name, cells


def to_feather(columns: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> Any:
    """Columns as the bytes of a Feather file."""
    table, sink = pa.table(columns, metadata=metadata), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def from_feather(content: NDArray[np.uint8]) -> dict[str, Any]:
    """The columns that `to_feather` was given. They share the memory of `content`."""
    batch = pa.ipc.open_file(pa.py_buffer(content)).get_batch(0)
    return dict(zip(batch.column_names, batch.columns, strict=True))


def arrow_column(values: Any) -> Any:
    """A list, an array or a series as an Arrow array. Cells of mixed types become text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise ValueError('give {"dataset": id}, or a list of values under each column\'s name')
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if hasattr(values, "isna"):
        values = _plain_series(values)
    elif not isinstance(values, list | tuple | np.ma.MaskedArray):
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


def _plain_series(series: Any) -> Any:
    """Arrow knows no sparse series, and would hold the bins of `pandas.cut` as pairs of numbers."""
    if hasattr(series, "sparse"):
        return series.sparse.to_dense()
    values = getattr(series.dtype, "categories", series)
    if str(values.dtype).startswith(("interval", "period")):
        return series.astype("category").map(str, na_action="ignore")
    return series


def _plain_cell(cell: Any) -> Any:
    """Arrow knows no tensors, and would read the values under a mask."""
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    return plain(cell).tolist() if hasattr(cell, "__array__") else cell


def standard(cells: Any) -> Any:
    """An Arrow column as one array, of one of the types that this module lists."""
    is_text = cells.type in (pa.string(), pa.large_string(), pa.string_view())
    cells = coded(cells) if is_text else _one_array(cells)
    if not pa.types.is_dictionary(cells.type):
        cells = _simple(cells)
        return standard(cells) if cells.type == pa.string() else cells
    words = _simple(cells.dictionary)
    if words.type != pa.string():
        return standard(words.take(cells.indices))
    text = coded_text(with_gaps(words, _NO_WORDS), cells.indices)
    lists = _written_lists(text.dictionary)
    return text if lists is None else _lists(lists.take(text.indices))


def _one_array(cells: Any) -> Any:
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def coded(text: Any) -> Any:
    """Text as a dictionary array, so that a check reads its words and not every row.

    Ids would gain nothing for the cost of hashing them, so each is taken for a new word.
    """
    if pa.types.is_dictionary(text.type):
        return _one_array(text)
    if len(text[: 2 * MAX_LABELS].unique()) <= MAX_LABELS or text.null_count:
        return _one_array(text.dictionary_encode())
    rows = np.arange(len(text), dtype=np.int32)
    return pa.DictionaryArray.from_arrays(rows, _one_array(text), safe=False)


def coded_text(words: Any, indices: Any) -> Any:
    """Coded text that has these words at these indices. Some may be equal, unused or null."""
    if len(words) > MAX_LABELS:
        in_order = len(words) == len(indices) and not words.null_count and not indices.null_count
        if in_order and (np.diff(indices.to_numpy()) == 1).all():
            return pa.DictionaryArray.from_arrays(indices.cast(pa.int32()), words, safe=False)
        return coded(words.take(indices))
    # Most columns show all their words in their first rows.
    used = indices[: 20 * MAX_LABELS].unique().drop_null()
    used = used if len(used) == len(words) else indices.unique().drop_null()
    if len(used) < len(words) or words.null_count or len(words.unique()) < len(words):
        distinct = words.take(used).dictionary_encode()
        words, indices = distinct.dictionary, distinct.indices.take(pc.index_in(indices, used))
    return pa.DictionaryArray.from_arrays(indices.cast(pa.int32()), words, safe=False)


def with_gaps(words: Any, gaps: Iterable[str]) -> Any:
    """The words, with null for each of the `gaps`."""
    # Measuring ids is much quicker than looking them up.
    if (pc.min(pc.binary_length(words)).as_py() or 0) > max(map(len, gaps)):
        return words
    found = pc.is_in(words, pa.array(sorted(gaps)))
    return pc.if_else(found, None, words) if found.true_count else words


def _simple(cells: Any) -> Any:
    kind = cells.type
    if isinstance(kind, pa.FixedShapeTensorType | pa.UuidType):
        return _simple(cells.storage)
    if isinstance(kind, _LISTS) and pa.types.is_struct(kind.value_type):
        with suppress(OverflowError, ValueError):  # Python holds fewer dates than Arrow does.
            return _as_text(cells, repr)
    if isinstance(kind, _LISTS):
        return _lists(cells)
    if pa.types.is_null(kind):
        return cells.cast(pa.float64())
    if pa.types.is_decimal(kind):
        # Arrow's own cast is not correctly rounded, but its parser is.
        text = cells.cast(pa.string())
        numbers = text.cast(pa.float64())
        return text if loses_digits(text, numbers) else whole_if_all_are(numbers)
    if pa.types.is_floating(kind):
        cells = cells.cast(pa.float32()) if kind == pa.float16() else cells
        gaps = np.isnan(cells.to_numpy(zero_copy_only=False))
        return pc.if_else(gaps, None, cells) if gaps.any() else cells
    if pa.types.is_integer(kind):
        low, high = (each.as_py() or 0 for each in pc.min_max(cells).values())
        # Longer integers are ids, which would lose digits as floats.
        return cells.cast(pa.int64() if max(-low, high) <= 2**53 else pa.string())
    with suppress(pa.ArrowException):
        return cells if pa.types.is_boolean(kind) else cells.cast(pa.string())
    with suppress(pa.ArrowException):
        if pc.max(pc.binary_length(cells)).as_py() <= _MAX_ID_BYTES:
            return _as_text(cells, bytes.hex)
    return pa.nulls(len(cells))


def _as_text(cells: Any, write: Callable[[Any], str]) -> Any:
    """For cells that Arrow cannot write, but that may say which rows belong together."""
    return pa.array([None if cell is None else write(cell) for cell in cells.to_pylist()], "string")


def loses_digits(words: Any, numbers: Any) -> bool:
    """Whether two different words are one of these numbers, or one is an id too long for it."""
    large = words.filter(pc.greater_equal(pc.abs(numbers), 2.0**53))
    if len(large) and not pc.match_substring_regex(large, r"^[-+]?\d+(\.0*)?$").false_count:
        return True
    # Sorting numbers is much quicker than hashing words, and often shows that none repeats.
    ordered = np.sort(numbers.drop_null().to_numpy())
    repeats = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
    return repeats > 0 and len(ordered) - repeats < pc.count_distinct(words).as_py()


def as_numbers(cells: Any) -> Any:
    """The numbers that a column of text spells. A column of another type stays as it is."""
    if not pa.types.is_dictionary(cells.type):
        return cells
    return pc.utf8_trim_whitespace(cells.dictionary).cast(pa.float64()).take(cells.indices)


def whole_if_all_are(numbers: Any) -> Any:
    """Floats as integers, if that changes none of them."""
    with suppress(pa.ArrowInvalid):
        if pa.types.is_floating(numbers.type):
            # Most fractions show at once, and Arrow would go through the whole column.
            numbers[:100].cast(pa.int64())
            if (pc.max(pc.abs(numbers)).as_py() or 0) <= 2**53:
                return numbers.cast(pa.int64())
    return numbers


def _written_lists(words: Any) -> Any:
    """The lists that all the words spell, as Python, JSON or numpy print them; or else None."""
    for some in (words[:1], words):
        if not len(some) or pc.match_substring_regex(some, _WRITTEN_LIST).false_count:
            return None
    inner = pc.utf8_trim(pc.utf8_slice_codeunits(words, 1, -1), " \n")
    entries = pc.split_pattern_regex(pc.if_else(pc.equal(inner, ""), None, inner), r"\s*,\s*|\s+")
    with suppress(pa.ArrowInvalid):
        return entries.cast(pa.list_(pa.float64())).fill_null([])
    with suppress(pa.ArrowException, ValueError, TypeError, SyntaxError, RecursionError):
        # numpy puts no commas between words, which Python would then join.
        separated = pc.replace_substring_regex(words, r"'\s+'", "', '").to_pylist()
        return pa.array(list(map(ast.literal_eval, separated)))
    return None


def _lists(cells: Any) -> Any:
    """Equally long lists of numbers, where one that lacks an entry is missing; or lists of text."""
    lengths = pc.list_value_length(cells)
    widths, entries = lengths.drop_null().unique().to_pylist(), cells.flatten()
    entries = _simple(entries.dictionary_decode() if hasattr(entries, "dictionary") else entries)
    if pa.types.is_nested(entries.type) or pa.types.is_null(entries.type):
        return pa.nulls(len(cells))
    if len(widths) != 1 or not widths[0] or entries.type == pa.string():
        starts = np.cumsum(np.append(0, lengths.fill_null(0)), dtype=np.int32)
        return pa.ListArray.from_arrays(starts, entries.cast(pa.string()), mask=cells.is_null())
    entries = entries if pa.types.is_floating(entries.type) else entries.cast(pa.float64())
    lists = pa.FixedSizeListArray.from_arrays(entries, widths[0])
    if not cells.null_count and not entries.null_count:
        return lists
    present = cells.is_valid().to_numpy(zero_copy_only=False)
    places = np.cumsum(present) - 1
    filled = entries.is_valid().to_numpy(zero_copy_only=False).reshape(-1, widths[0]).all(axis=1)
    return lists.take(pa.array(places, mask=~(present & filled[places])))
