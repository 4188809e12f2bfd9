"""Describes a standard column: its type, its missing cells, and why it cannot serve a purpose."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genbound.data.array_info import MAX_LABEL_LENGTH, MAX_LABELS
from genbound.data.column_info import COUNTS_ROWS, ID_NAME, ColumnInfo, ColumnType
from genbound.data.frames import quoted
from genbound.data.row_ids import counts_from_start

# From a row's place in the table to the number under which the user finds it in the file.
RowNumber = Callable[[int], int]

# Stands for the value of a formula that no spreadsheet has worked out.
UNCALCULATED = "#UNCALCULATED!"
SPREADSHEET_ERROR = r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC|UNCALCULATED)!)"
_NUMBER = r"(?i)^\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)\s*$"
_LONG_ID = r"^\s*[-+]?\d{16,}(\.0*)?\s*$"
_TYPES: dict[str, ColumnType] = {
    "int64": "integer",
    "bool": "boolean",
    "dictionary": "text",
    "fixed_size_list": "list",
    "list": "list",
    "null": "other",
}


def counted_from_one(row: int) -> int:
    """The number of a row in a table that has no lines of its own."""
    return row + 1


def describe_column(name: str, cells: Any, row_number: RowNumber = counted_from_one) -> ColumnInfo:
    """The facts about a column that `arrow_columns.standard` has typed."""
    kind = _TYPES.get(str(cells.type).partition("<")[0], "number")
    facts: dict[str, Any] = {"name": name, "type": kind}
    if kind == "other":
        cause = "holds neither numbers, text nor lists of them"
        return ColumnInfo(**facts, not_numbers=cause, not_labels=cause)
    if cells.null_count:
        first = row_number(_first_true(cells.is_null()))
        facts |= {"missing": cells.null_count, "first_missing": first}
    if kind == "text" and len(cells.dictionary):
        facts |= _text_facts(name, cells, row_number)
    if kind == "list":
        facts |= _list_facts(cells, row_number)
    if kind in ("integer", "number"):
        facts["like_id"] = _like_id(name, cells)
    if kind == "number" and (infinite := np.isinf(cells.to_numpy(zero_copy_only=False))).any():
        facts["first_infinite"] = row_number(int(infinite.argmax()))
    return ColumnInfo(**facts)


def cell_in_words(text: Any, word: str, row_number: RowNumber) -> str:
    """A word and the first row that holds it, for a message."""
    return f"{quoted(word)} in row {row_number(first_with(text, word))}"


def first_with(text: Any, word: str) -> int:
    """The first row of coded text that holds this word, or −1."""
    return int(text.indices.index(text.dictionary.index(word).as_py()).as_py())


def non_numbers(words: Any, number: str = _NUMBER) -> Any:
    """The words that do not match the pattern of a number. Most text shows at once that none do."""
    if not pc.match_substring_regex(words[:MAX_LABELS], number).true_count:
        return words
    return words.filter(pc.invert(pc.match_substring_regex(words, number)))


def _first_true(flags: Any) -> int:
    return int(flags.fill_null(False).to_numpy(zero_copy_only=False).argmax())


def _like_id(name: str, cells: Any) -> str | None:
    if ID_NAME.fullmatch(name):
        return "is named like an id"
    # Fewer rows may count up by chance. A column with a name gets more benefit of the doubt.
    enough = len(cells) >= (5 if name.isdecimal() else 10)
    return COUNTS_ROWS if enough and counts_from_start(cells) else None


def _list_facts(lists: Any, row_number: RowNumber) -> dict[str, Any]:
    facts: dict[str, Any] = {"not_labels": "holds lists"}
    if not pa.types.is_fixed_size_list(lists.type):
        return facts | {"not_numbers": "holds lists of text, or lists of several lengths"}
    facts["width"] = lists.type.list_size
    if (infinite := pc.is_inf(lists.flatten())).true_count:
        row = pc.indices_nonzero(lists.is_valid())[_first_true(infinite) // facts["width"]]
        facts["first_infinite"] = row_number(row.as_py())
    return facts


def _text_facts(name: str, text: Any, row_number: RowNumber) -> dict[str, Any]:
    words = text.dictionary
    if cause := _spreadsheet_error(text, row_number):
        return {"not_numbers": cause, "not_labels": cause}
    if strays := non_numbers(words)[:1].to_pylist():
        facts = {"not_numbers": f"holds text, such as {cell_in_words(text, strays[0], row_number)}"}
    else:
        facts = _facts_as_numbers(name, text, row_number)
    # Bytes are much quicker to count than characters, and are never fewer.
    lengths = pc.binary_length(words)
    lengths = pc.utf8_length(words) if pc.max(lengths).as_py() > 32 else lengths
    if (longest := pc.max(lengths).as_py()) > MAX_LABEL_LENGTH:
        row = row_number(_first_true(pc.greater(lengths, MAX_LABEL_LENGTH).take(text.indices)))
        facts["not_labels"] = f"has over the {MAX_LABEL_LENGTH} characters of a label in row {row}"
    # numpy makes every label as wide as the longest.
    elif 4 * longest * len(text) > 2**30:
        facts["not_labels"] = "has too many long texts to serve as labels; number them"
    return facts


def _facts_as_numbers(name: str, text: Any, row_number: RowNumber) -> dict[str, Any]:
    """Of text whose words all spell numbers."""
    words = text.dictionary
    numbers = pc.utf8_trim_whitespace(words).cast(pa.float64())
    large = words.filter(pc.greater_equal(pc.abs(numbers), 2.0**53))
    if len(large) and not pc.match_substring_regex(large, _LONG_ID).false_count:
        cell = cell_in_words(text, large[0].as_py(), row_number)
        return {"not_numbers": f"holds ids that would lose digits as numbers, such as {cell}"}
    facts = describe_column(name, numbers.take(text.indices), row_number)
    return {"like_id": facts.like_id, "first_infinite": facts.first_infinite}


def _spreadsheet_error(text: Any, row_number: RowNumber) -> str | None:
    marked = text.dictionary.filter(pc.starts_with(text.dictionary, "#"))
    errors = marked.filter(pc.match_substring_regex(marked, f"^{SPREADSHEET_ERROR}$"))
    if not len(errors):
        return None
    if (error := errors[0].as_py()) != UNCALCULATED:
        return f"has {cell_in_words(text, error, row_number)}, which is a spreadsheet's error"
    return (
        f"has a formula that was never calculated in row {row_number(first_with(text, error))} "
        "(open the workbook in Excel and save it, or write values in place of formulas)"
    )
