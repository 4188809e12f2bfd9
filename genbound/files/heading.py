"""Tells the title, the header and the index columns of a table from its data.

DuckDB's own answers are not used here: it passes over data rows as if they were a title when a
later row is longer. Features are numbers, so the data starts at the first row of numbers.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np

from genbound.errors import InvalidInput
from genbound.files.columns import LABEL_NAMES, Columns, check_width, folded, is_position
from genbound.files.notation import MISSING, Notation, number_like
from genbound.files.suspects import FEWEST_COUNTED_ROWS, counts_rows
from genbound.files.text import Block, Row
from genbound.files.upload import ReadOptions, quoted

EMPTY_COLUMN = "an empty column"
# What pandas, R and readr call the row index.
_INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|index|level_0|rownames|row\.names|\.\.\.1")


@dataclass(frozen=True)
class Heading:
    columns: Columns
    skip_rows: int
    # The first rows of data.
    sample: list[Row]
    notes: list[str]


def read_heading(head: Block, delimiter: str, options: ReadOptions) -> Heading:
    rows = list(head.rows(delimiter))
    if not rows:
        raise InvalidInput("file", "has no values in its first rows; give `skip_rows`")
    check_width(max(len(row.cells) for row in rows))
    start, has_header = _find_start(rows, options)
    header, sample = rows[start] if has_header else None, rows[start + has_header :]
    if not sample:
        raise InvalidInput(
            "file", f"has no rows of numbers below row {rows[start].line}, which is its header"
        )
    names = header and _names(header, sample, head)
    count = len(names) if names else _usual_length(sample)
    notes = [
        f"Passed over row {row.line}: {quoted(' '.join(row.cells).strip())}."
        for row in rows[:start][:20]
    ]
    if all(row.length <= count < len(row.cells) for row in sample):
        notes.append("The rows end in a delimiter; the empty cells after it are no column.")
    if names and (twice := [name for name, n in Counter(names).items() if name and n > 1]):
        notes.append(f"Several columns are named {quoted(twice[0])}.")
    columns = Columns(count, names, _columns_without_data(names, count, sample))
    return Heading(columns, rows[start].line - 1, sample, notes)


def _find_start(rows: list[Row], options: ReadOptions) -> tuple[int, bool]:
    """The row at which the table starts, and whether that row is a header."""
    most = max(_numbers_in(row) for row in rows[:100] + rows[-10:])
    above = list(takewhile(lambda row: not _is_data(row, most), rows))
    data = rows[len(above) :]
    if not data:
        if options.header is None and rows[0].length == 1 and is_position(options.label or ""):
            raise _header_in_doubt(rows[0], "may be a label or the name of the column")
        return 0, options.header is not False
    comments = len(list(takewhile(_is_comment, above)))
    if options.header is False:
        return comments, False
    length = _usual_length(data)
    fitting = [row for row in above if _could_name(row, length, len(data[0].cells))]
    if options.skip_rows is not None and len(above) > comments:
        # The user has said where the table starts, so this row is no title.
        fitting = [above[comments]]
    if header := max(fitting, key=_filled, default=None):
        if options.header is None and any(map(number_like, header.cells)):
            _settle_numeric_header(header, data, options, in_doubt=True)
        return rows.index(header), True
    has_header = options.header or _settle_numeric_header(data[0], data[1:], options)
    if not has_header and (title := next((r for r in above if not _is_comment(r)), None)):
        raise InvalidInput(
            "skip_rows",
            f"row {title.line} is not a header for the {length} columns below it, nor a row of "
            f"numbers; mend it, give `skip_rows={data[0].line - 1}` if it is a title, "
            "or give `delimiter` if the columns are split wrongly",
        )
    return rows.index(data[0]), has_header


def _numbers_in(row: Row) -> int:
    return sum(number_like(cell) or (cell in MISSING and cell != "") for cell in row.cells)


def _is_data(row: Row, most: int) -> bool:
    return 2 * _numbers_in(row) > most and not _is_comment(row)


def _is_comment(row: Row) -> bool:
    """`#` starts a comment, but also an id such as #12 and an error such as #N/A."""
    first = row.cells[0]
    return first.startswith("#") and (first[1:2] in " #" or not any(map(number_like, row.cells)))


def _filled(row: Row) -> tuple[int, int]:
    """Of equally full rows the first is the header, but of comments the last."""
    if _is_comment(row):
        return sum(map(bool, row.cells)) - (row.cells[0] == "#"), row.line - 2**62
    return sum(map(bool, row.cells)), -row.line


def _usual_length(rows: list[Row]) -> int:
    return Counter(row.length for row in rows).most_common(1)[0][0]


def _could_name(row: Row, length: int, cells: int) -> bool:
    if _is_comment(row):
        # numpy.savetxt writes its header as a comment.
        lengths = [length, length + 1] if row.cells[0] == "#" else [length]
        return row.length in lengths and not any(map(number_like, row.cells))
    fits = row.length in (length - 1, length) or len(row.cells) == cells
    return fits and 2 * _filled(row)[0] >= length


def _settle_numeric_header(
    row: Row, below: list[Row], options: ReadOptions, in_doubt: bool = False
) -> bool:
    """Whether a first row with numbers in it is a header. Raises if that cannot be told."""
    if not below:
        return False
    words = {i: c for i, c in enumerate(row.cells) if c and c not in MISSING and not number_like(c)}
    names = set(map(folded, words.values()))
    if options.label and not options.unlabelled and folded(options.label) in names:
        return True
    values = _numbers(row)
    from_zero = len(values) > 0 and values == list(range(len(values)))
    even = len(values) >= 3 and _evenly_spaced(values)
    over_numbers = any(all(map(number_like, _cells(below, column))) for column in words)
    named = over_numbers or bool(names & LABEL_NAMES)
    indexed = row.cells[0] == "" and below[0].cells[0] != ""
    if (from_zero or even) and (named or indexed):
        return True
    if (from_zero and even) or _unlike_samples(values, [_numbers(other) for other in below[:20]]):
        raise _header_in_doubt(row, "counts up, as the names of columns do")
    if named or in_doubt:
        raise _header_in_doubt(row, "mixes numbers with text")
    return False


def _unlike_samples(values: list[float], below: list[list[float]]) -> bool:
    """Whether a row rises as years or wavelengths do, in a way that the rows below it do not."""
    if not values or not _rising(values):
        return False
    if len(values) >= 3 and _evenly_spaced(values) and not _evenly_spaced(below[0]):
        return True
    if len(values) >= 8 and not any(map(_rising, below)):
        return True
    fractions = sum(value % 1 != 0 for row in below for value in row) / (len(below) * len(values))
    if values == list(range(len(values))):
        return fractions > 0
    whole = not any(value % 1 for value in values)
    return whole and len(values) >= 2 and len(below) >= 5 and fractions > 0.6


def _rising(values: list[float]) -> bool:
    return all(a < b for a, b in pairwise(values))


def _header_in_doubt(row: Row, cause: str) -> InvalidInput:
    return InvalidInput(
        "header",
        f"row {row.line} ({quoted(', '.join(row.cells[:20]))}) {cause}; give `header=true` if it "
        "is a header, or `header=false` if it is a sample",
    )


def _numbers(row: Row) -> list[float]:
    plain = Notation()
    values = (plain.number(cell.replace(",", ".")) for cell in row.cells)
    return [value for value in values if value is not None]


def _evenly_spaced(values: list[float]) -> bool:
    with np.errstate(all="ignore"):
        steps = np.diff(values)
        return len(steps) > 0 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-6, atol=0)


def _cells(rows: list[Row], column: int) -> list[str]:
    return [row.cells[column] if column < len(row.cells) else "" for row in rows]


def _names(header: Row, sample: list[Row], head: Block) -> list[str]:
    names, length = header.cells[: header.length], _usual_length(sample)
    if _is_comment(header) and names[0] != "#":
        names = [names[0].lstrip("# "), *names[1:]]
    elif names[0] == "#" and len(names) == length + 1:
        names = names[1:]
    if len(names) != length - 1 or any(row.length < length for row in sample):
        return names
    if len(header.cells) >= length:
        return [*names, ""]
    # R's write.table gives the row names no name of their own, and quotes them.
    first = _cells(sample, 0)
    in_quotes = head.between(sample[0].line, None).text.startswith('"')
    if len(set(first)) == len(first) and (in_quotes or _are_row_names(first)):
        return ["", *names]
    raise InvalidInput(
        "file",
        f"the header in row {header.line} names {len(names)} columns, but row {sample[0].line} has "
        f"{length}; add the missing name, give `delimiter` if the columns are split wrongly, or "
        f"give `skip_rows={header.line}` to read the table without that row",
    )


def _are_row_names(cells: list[str]) -> bool:
    if all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return len(cells) >= FEWEST_COUNTED_ROWS and counts_rows(
            np.array([int(cell) for cell in cells])
        )
    return not any(map(number_like, cells))


def _columns_without_data(names: list[str] | None, count: int, sample: list[Row]) -> dict[int, str]:
    aside: dict[int, str] = {}
    for column in range(count):
        name = names[column] if names else ""
        if not name and not any(row.cells[column : column + 1] > [""] for row in sample):
            aside[column] = EMPTY_COLUMN
        elif names and len(aside) == column < count - 1 and _is_index(name, _cells(sample, column)):
            aside[column] = "a row index"
    return aside


def _is_index(name: str, cells: list[str]) -> bool:
    """Distinct whole numbers, names or dates, under a name that an index is given."""
    return (
        bool(_INDEX_NAME.fullmatch(name))
        and len(set(cells)) == len(cells)
        and all(cell.isdecimal() or not number_like(cell) for cell in cells)
    )
