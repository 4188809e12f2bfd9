"""Tells the title and the header of a text table from its data.

Arrow leaves that to its caller. The sniffers of DuckDB and of `csv` never answer "cannot tell", and
a row of data that is taken for a header or a title is lost without a word.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np

from genbound.data.frames import normalize_name, quoted
from genbound.errors import InvalidInput
from genbound.files.columns import check_width
from genbound.files.notation import MISSING, number_like
from genbound.files.text import Block, Row
from genbound.files.upload import ReadOptions, unreadable
from genbound.numerics.notation import Floats

_MAX_ROWS = 300
# Of a wide table, this many columns tell enough.
_MAX_COLUMNS = 200
_DECIMAL = re.compile(r"-?[0-9]{1,99}([.,][0-9]*)?")
_USUAL_NAME = re.compile(
    r"(?i)(.*[ _.])?(labels?|target|class|y|pred(s|ict(ed|ions?))?|truth|actual|gold|expected|id"
    r"|guess|name|file(name)?|path|text|group|category|kind|type|species)([ _.].*)?"
    r"|y[ _.]?(true|hat|pred)"
)
_ALSO_CLASSES = {"gold", "expected", "name", "text", "kind"}


@dataclass(frozen=True)
class Header:
    """The top of a table: its titles, its names if it has any, and a sample of its first rows."""

    names: list[str] | None
    width: int
    sample: list[Row]
    titles: list[Row]
    line: int
    # The names are words above words, and could be the first sample instead.
    in_doubt: bool


def find_header(head: Block, delimiter: str, options: ReadOptions) -> Header:
    """Where the table starts, and what its columns are called. Raises if that cannot be told."""
    rows = list(islice(head.rows(delimiter), _MAX_ROWS))
    if not rows:
        raise unreadable("has no values in its first rows; give `skip_rows`")
    check_width(max(len(row.cells) for row in rows))
    start, has_header = _find_start(rows, options)
    sample = rows[start + has_header :]
    if not sample:
        raise unreadable(f"has no rows below row {rows[start].line}, its header")
    names = _names(rows[start], sample, head) if has_header else None
    width = len(names) if names else _width(sample)
    in_doubt = has_header and not options.header and _may_be_a_sample(rows[start], sample, options)
    if in_doubt and options.label and not options.unlabelled:
        raise _in_doubt(rows[start], "may be the names of the columns")
    return Header(names, width, sample, rows[:start], rows[start].line, in_doubt)


def _width(rows: list[Row]) -> int:
    """The columns of the usual row, without those at the end that are always empty."""
    usual = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    return max(row.length for row in rows if len(row.cells) == usual)


def _find_start(rows: list[Row], options: ReadOptions) -> tuple[int, bool]:
    """The row at which the table starts, and whether that row is a header."""
    body = [row for row in rows if not _is_comment(row)] or rows
    width, later = _width(body), body[len(body) // 2 :][:20]
    numeric = [c for c in range(min(width, _MAX_COLUMNS)) if _holds_numbers(_cells(later, c))]
    above = list(takewhile(lambda row: not _is_data(row, numeric, width), rows[:-1]))
    # A title that is as wide as a table of text stands apart from it.
    first, *below = rows[len(above) :]
    apart = len(below) > 1 and first.line + 1 < below[0].line == below[1].line - 1
    if apart and not numeric and _USUAL_NAME.fullmatch(below[0].cells[0]):
        above.append(first)
    data, comments = rows[len(above) :], len(list(takewhile(_is_comment, above)))
    if options.header is False:
        return comments, False
    fitting = [row for row in above if _could_name(row, width, len(data[0].cells))]
    # Blank lines set a title apart, and a header stands right above its rows.
    if len(data) > 1 and data[1].line == data[0].line + 1:
        gaps = set(range(rows[0].line, data[0].line)) - {r.line for r in above if any(r.cells)}
        fitting = [row for row in fitting if row.line > max(gaps, default=0)] or fitting
    if options.skip_rows is not None and len(above) > comments:
        # The user has said where the table starts, so this row is no title.
        fitting = [above[comments]]
    elif not numeric:
        # Above words, a comment names the columns only if their first row does not.
        fitting = [row for row in fitting if _is_comment(row)]
        fitting = [] if fitting and _words_are_names(data[0], data[1:], options) else fitting
    if header := max(fitting, key=_fullness, default=None):
        mixed = any(map(number_like, _cells([header], *numeric)))
        if options.header is None and mixed and not _numbers_are_names(header, data, options):
            raise _in_doubt(header, "mixes numbers with text")
        start = rows.index(header)
        if options.header is None and start + 1 < len(above):
            _refuse_units(above[start + 1], numeric)
        return start, True
    are_names = _numbers_are_names if numeric else _words_are_names
    has_header = options.header or are_names(data[0], data[1:], options)
    if not has_header and len(above) > comments:
        raise InvalidInput(
            "skip_rows",
            f"row {above[comments].line} is not a header for the {width} columns below it, nor "
            f"like their rows; mend it, give `skip_rows={data[0].line - 1}` if it is a title, "
            "or give `delimiter` if the columns are split wrongly",
            code="ambiguous",
        )
    return len(above), has_header


def _refuse_units(row: Row, numeric: list[int]) -> None:
    """Words right below the header, in every column of numbers, would be a sample in the others."""
    cells = _cells([row], *numeric)
    if len(cells) > 1 and not any(cell in MISSING or number_like(cell) for cell in cells):
        raise InvalidInput(
            "skip_rows",
            f"row {row.line} has words such as {quoted(cells[0])} above numbers; if they are "
            f"units, remove them or give `skip_rows={row.line}`, and if not, give `header=true`",
            code="ambiguous",
        )


def _cells(rows: list[Row], *columns: int) -> list[str]:
    return [row.cell(column) for row in rows for column in columns]


def _holds_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(number_like, cells)) > sum(cell not in MISSING for cell in cells)


def _is_data(row: Row, numeric: list[int], width: int) -> bool:
    # Among words, #love may be a tag.
    if _is_comment(row) and (numeric or not re.match(r"#\w", row.cells[0])):
        return False
    if not numeric:
        return len(row.cells) >= width - 1 and _fullness(row)[0] >= min(2, width)
    cells = [cell for cell in _cells([row], *numeric) if cell]
    numbers = sum(number_like(cell) or cell in MISSING for cell in cells)
    if numbers < len(cells) or len(row.cells) < width:
        return 2 * numbers > len(numeric)
    return numbers > 0 or _fullness(row)[0] > 1


def _is_comment(row: Row) -> bool:
    """`#` starts a comment, but also an id such as #12 and a spreadsheet's error."""
    first = row.cells[0]
    if row.line == 1 and re.fullmatch("sep=.?", first):
        # Excel's note of the delimiter.
        return True
    return first.startswith("#") and (first[1:2] in " #" or not any(map(number_like, row.cells)))


def _fullness(row: Row) -> tuple[int, ...]:
    """Of equally full rows the first of words is the header, but of comments the last."""
    if _is_comment(row):
        return sum(map(bool, row.cells)) - (row.cells[0] == "#"), 0, row.line
    return sum(map(bool, row.cells)), 1, -sum(map(number_like, row.cells)), -row.line


def _could_name(row: Row, width: int, cells: int) -> bool:
    if _is_comment(row):
        # numpy.savetxt writes its header as a comment.
        fits = row.length in ((width, width + 1) if row.cells[0] == "#" else (width,))
        return fits and row.cells[0][0] == "#" and not any(map(number_like, row.cells))
    fits = row.length in (width - 1, width) or len(row.cells) == cells
    return fits and 2 * _fullness(row)[0] >= width


def _is_asked_for(row: Row, options: ReadOptions) -> bool:
    label = "" if options.unlabelled else normalize_name(options.label or "")
    return bool(label) and not number_like(label) and label in map(normalize_name, row.cells)


def _words_are_names(row: Row, below: list[Row], options: ReadOptions) -> bool:
    """Whether the first row of a table of text may be a header. Raises if it is too unclear."""
    counted = row.cells[: row.length] == list(map(str, range(row.length)))
    if _is_asked_for(row, options) or counted or not below or options.header:
        return True
    pairs = [(cell, set(_cells(below, c))) for c, cell in enumerate(row.cells) if cell]
    repeated = any(other.cells == row.cells for other in below)
    named = any(_USUAL_NAME.fullmatch(c) and (repeated or c not in seen) for c, seen in pairs)
    if not named and any(cell in seen for cell, seen in pairs):
        return False
    # Paths, ids and dates have digits or marks in the same places as those below them.
    alike = any(_shape(c).strip("a _") and _shape(c) in map(_shape, seen) for c, seen in pairs)
    twice = len(set(row.cells) - {""}) < len(pairs)
    unsplit = len(row.cells) == 1 and re.search(r"[^\w\s.()/-]", row.cells[0])
    if alike or unsplit or (not named and (twice or _is_comment(row))):
        cause = ", or cells that need a `delimiter`" if len(row.cells) == 1 else ""
        raise _in_doubt(row, f"may be the names of the columns{cause}")
    return True


def _may_be_a_sample(header: Row, below: list[Row], options: ReadOptions) -> bool:
    """Whether nothing shows that a header is one: its words could be labels that occur once."""
    if _is_asked_for(header, options) or _is_comment(header) or not header.cells[0]:
        return False
    columns = {name: _cells(below, c) for c, name in enumerate(header.cells[:_MAX_COLUMNS]) if name}
    if any(number_like(name) or _holds_numbers(cells) for name, cells in columns.items()):
        return False
    words = {cell for cells in columns.values() for cell in cells}
    usual = any(_USUAL_NAME.fullmatch(n) and n.lower() not in _ALSO_CLASSES for n in columns)
    return not usual or not words.isdisjoint(columns)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", cell))


def _numbers_are_names(row: Row, below: list[Row], options: ReadOptions) -> bool:
    """Whether a first row with numbers in it is a header. Raises if that cannot be told."""
    if not below or _is_asked_for(row, options):
        return bool(below)
    words = {i: c for i, c in enumerate(row.cells) if c not in MISSING and not number_like(c)}
    named = any(
        all(map(number_like, _cells(below, column)))
        or (word.isalpha() and _USUAL_NAME.fullmatch(word) and word not in _cells(below, column))
        for column, word in words.items()
    )
    indexed = row.cells[0] == "" and below[0].cells[0] != ""
    values, others = _values(row), [_values(other) for other in below[:20]]
    counts = [cell for cell in row.cells if number_like(cell)]
    from_zero = bool(counts) and counts == list(map(str, range(len(counts))))
    even = len(values) >= 3 and _evenly_spaced(values)
    words_only = not counts and all(row.cells[1:])
    if (indexed and words_only) or ((from_zero or even) and (named or indexed)):
        return True
    if from_zero and not words:
        # pandas names columns 0, 1, …. Only 0.0 or True below a 0 shows that it is not a sample.
        columns = {name: set(_cells(below, int(name))) for name in counts[:_MAX_COLUMNS]}
        for name, cells in columns.items():
            if cells & {f"{name}.0", "True", "False"} and not any(map(str.isdecimal, cells)):
                return True
        raise _in_doubt(row, "may be a sample, or the names 0, 1, … that pandas gives to columns")
    if (even and not _evenly_spaced(others[0])) or _rises_alone(values, others):
        raise _in_doubt(row, "counts up, as the names of columns do")
    if named:
        raise _in_doubt(row, "mixes numbers with text")
    return False


def _rises_alone(values: Floats, others: list[Floats]) -> bool:
    """Whether a row rises as years or wavelengths do, in a way that the rows below it do not."""
    rising = [(np.diff(row) > 0).all() for row in (values, *others)]
    if len(values) < 2 or not rising[0]:
        return False
    fractions = int(np.count_nonzero(np.concatenate(others) % 1)) / len(others) / len(values)
    whole_above_fractions = not (values % 1).any() and len(others) >= 5 and fractions > 0.6
    return whole_above_fractions or (len(values) >= 8 and not any(rising[1:]))


def _evenly_spaced(values: Floats) -> bool:
    steps = np.diff(values)
    return len(steps) > 0 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-6, atol=0)


def _values(row: Row) -> Floats:
    cells = filter(_DECIMAL.fullmatch, row.cells[:_MAX_COLUMNS])
    return np.array([float(cell.replace(",", ".")) for cell in cells])


def _in_doubt(row: Row, cause: str) -> InvalidInput:
    return InvalidInput(
        "header",
        f"row {row.line} ({quoted(', '.join(row.cells[:20]))}) {cause}; give `header=true` if it "
        "is a header, or `header=false` if it is a sample",
        code="ambiguous",
    )


def _names(header: Row, sample: list[Row], head: Block) -> list[str]:
    names, width = header.cells[: header.length], _width(sample)
    if _is_comment(header) and names[0] != "#":
        names = [names[0].lstrip("# "), *names[1:]]
    elif names[0] == "#" and len(names) == width + 1:
        names = names[1:]
    if len(names) < width <= len(header.cells):
        return names + [""] * (width - len(names))
    if len(names) != width - 1 or any(row.length < width for row in sample):
        return names
    # R's write.table gives the row names no name of their own, and quotes them.
    first = _cells(sample, 0)
    in_quotes = head.filled_lines().get(sample[0].line, "").startswith('"')
    counted = len(first) >= 5 and first == [str(i + (first[0] != "0")) for i in range(len(first))]
    if len(set(first)) == len(first) and (in_quotes or counted or not _holds_numbers(first)):
        return ["", *names]
    raise unreadable(
        f"the header in row {header.line} names {len(names)} columns, but row {sample[0].line} has "
        f"{width}; add the missing name, give `delimiter` if the columns are split wrongly, or "
        f"give `skip_rows={header.line}` to read the table without that row",
    )
