"""How a text table is written: its delimiter, its numbers and its missing cells."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from genbound.data.arrow_columns import coded, spread, standard, whole_if_all_are
from genbound.data.frames import quoted
from genbound.errors import InvalidInput
from genbound.files.text import Block, Row
from genbound.files.upload import ReadOptions

_GAPS = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])
# Among words, these three may be classes.
MISSING = _GAPS | {"None", ".", "-"}
_BLANKS = " \t\r\n\0\xa0\u2009\u202f\u3000\ufeff"
_MARK_NAMES = {",": "comma", ".": "point", " ": "space", "'": "apostrophe"}
_TYPOGRAPHY = {"−": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'"}
_NUMBER_LIKE = re.compile(
    r"(?i)[-+−($€£]?[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?[-)%]?|true|false|[-+]?inf(inity)?"
    r"|#N/A|#(DIV/0|NUM|REF|VALUE)!|#NAME\?"
)
# 1,234 and 1.234 are each a number in both notations, and a different one.
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_ONE_NUMBER = re.compile(
    r"(?i)[-+−]?(\d{1,3}([.,'\xa0\u202f]\d{3})+|\d*)([.,]?\d+)?(?<=\d)\.?(e[-+]?\d+)?"
)
_QUOTED = re.compile(r'(?<![^,;|\s"])"([^"]{0,10000})"')
_PADDING = re.compile(r" (?=[,;|\t])|(?<=[,;|\t]) ")
_LONG_INTEGER = re.compile(r"[-+]?[0-9]{16,}$")


def number_like(cell: str) -> bool:
    """Whether a cell is meant as a number, in any notation, or is a spreadsheet's error."""
    return bool(_NUMBER_LIKE.fullmatch(cell))


@dataclass(frozen=True)
class Notation:
    decimal: str = "."
    thousands: str | None = None

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        point = re.escape(self.decimal)
        grouped = rf"|[1-9]\d{{0,2}}(?:[{self.thousands}]\d{{3}})+" if self.thousands else ""
        digits = rf"(?:\d+{grouped})(?:{point}\d*)?|{point}\d+"
        return re.compile(rf"(?i)^[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)$", re.ASCII)

    def spells_number(self, cell: str) -> bool:
        plain = cell if cell.isascii() else cell.translate(str.maketrans(_TYPOGRAPHY))
        return bool(self.pattern.match(plain))

    def is_plain(self, cell: str) -> bool:
        """Whether Arrow reads the cell as a float, and loses nothing by it."""
        plain = self.spells_number(cell) and not _LONG_INTEGER.match(cell)
        return cell in MISSING or (plain and cell.isascii() and (self.thousands or "_") not in cell)

    def other_reading(self, cell: str) -> str | None:
        """The options under which a cell would be a number, if there are any."""
        other = "," if self.decimal == "." else "."
        choices = [f"`decimal={other}`"] if Notation(other).spells_number(cell) else []
        for mark, name in _MARK_NAMES.items():
            grouped = (Notation(d, mark).spells_number(cell) for d in ".," if d != mark)
            if any(grouped) and mark in cell.translate(str.maketrans(_TYPOGRAPHY)):
                choices.append(f"`thousands={name}`")
        return " or ".join(choices) or None

    def typed(self, cells: Any) -> Any:
        """Text as numbers or booleans if all its cells are, else coded, with nulls for gaps."""
        cells = coded(cells)
        words, indices = pc.utf8_trim(cells.dictionary, _BLANKS), cells.indices
        for convert in (self._numbers, _truths):
            # Most text shows at once that it is neither.
            if convert(_without(words[:100], MISSING)) is None:
                continue
            if (values := convert(_without(words, MISSING))) is not None:
                return values.take(indices)
        if pc.string_is_ascii(words).false_count:
            words = pc.utf8_normalize(words, "NFC")
        codes = {word for word in words[:1000].to_pylist() if re.fullmatch("[A-Z]{2}", word)}
        # Among codes such as EU and SA, NA is North America or Namibia.
        words = _without(words, _GAPS - {"NA"} if codes - {"NA", "NO", "OK"} else _GAPS)
        return standard(spread(words, indices))

    def _numbers(self, cells: Any) -> Any:
        if pc.string_is_ascii(cells).false_count:
            for fancy, plain in _TYPOGRAPHY.items():
                cells = pc.replace_substring(cells, fancy, plain)
        if pc.match_substring_regex(cells, self.pattern.pattern).false_count:
            return None
        if self.thousands:
            cells = pc.replace_substring(cells, self.thousands, "")
        if self.decimal != ".":
            cells = pc.replace_substring(cells, self.decimal, ".")
        values = cells.cast(pa.float64())
        # Integers past 2^53 are ids, which would lose digits as floats.
        large = cells.filter(pc.greater_equal(pc.abs(values), 2.0**53))
        if len(large) and not pc.match_substring_regex(large, r"^[-+]?\d+$").false_count:
            return None
        return whole_if_all_are(values)


def _without(cells: Any, gaps: frozenset[str]) -> Any:
    # Measuring ids is much quicker than looking them up.
    if (pc.min(pc.binary_length(cells)).as_py() or 0) > max(map(len, gaps)):
        return cells
    found = pc.is_in(cells, pa.array(sorted(gaps)))
    return pc.if_else(found, None, cells) if found.true_count else cells


def _truths(cells: Any) -> Any:
    lower = pc.ascii_lower(cells)
    true, false = pc.equal(lower, "true"), pc.equal(lower, "false")
    return None if pc.or_(true, false).false_count else true


def choose_delimiter(head: Block) -> str:
    """Of the marks that most rows have, the one that leaves the largest share of numbers."""
    text = _QUOTED.sub(lambda cell: re.sub(r"[,;|\s]", "", cell[1]), head.text)
    whole = [line[:5000] for line in Block(1, text).filled_lines(",;").values() if line[0] != "#"]
    # The middle of the table is away from its title and its footer.
    chosen = [*whole[:1], *whole[len(whole) // 3 : -1 if len(whole) > 5 else None][-24:]]
    top, *lines = (_PADDING.sub("", re.sub(" +", " ", x).strip(" ")) for x in chosen or [""])
    shares = {}
    for mark in "\t;|, ":
        if 2 * sum(mark in line for line in lines) > len(lines):
            cells = [cell for line in lines for cell in line.split(mark)[:100]]
            shares[mark] = sum(bool(_ONE_NUMBER.fullmatch(cell)) for cell in cells) / len(cells)
    # Spaces also stand between words, so they must split nearly all lines alike.
    spaces = Counter(line.count(" ") for line in lines if len(line) < 2000)
    for usual, count in spaces.most_common(1):
        as_first, others = top.count(" ") == usual, shares.keys() - {" "}
        numeric = shares.get(" ", 0) >= 0.5 and (as_first or others.isdisjoint(top))
        if 2 * count <= spaces.total() or not (numeric or (as_first and not others)):
            shares.pop(" ", None)
    # A header has the delimiter too, but seldom the marks of the text below it.
    return max(shares, key=lambda mark: (shares[mark], mark in top), default=",")


def choose_notation(rows: Sequence[Row], delimiter: str, options: ReadOptions) -> Notation:
    """The decimal mark that most of these rows' cells use, and the mark between thousands."""
    if options.decimal and options.decimal == options.thousands:
        raise InvalidInput("thousands", f"{quoted(options.decimal)} is already the decimal mark")
    if decimal := options.decimal or {".": ",", ",": "."}.get(options.thousands or ""):
        return Notation(decimal, options.thousands)
    votes, doubted = Counter[str](), []
    cells = ((row.line, cell) for row in rows for cell in row.cells if "." in cell or "," in cell)
    notations = [Notation(mark, options.thousands) for mark in ".,"]
    for (line, cell), notation in ((each, n) for each in cells for n in notations):
        mark = notation.decimal
        if mark in cell and notation.spells_number(cell):
            # Files with decimal commas use semicolons, so elsewhere 1.234 is not in doubt.
            if _TWO_WAYS.fullmatch(cell) and (mark == "," or delimiter == ";"):
                doubted.append((line, cell, mark))
            else:
                votes[mark] += 1
        if votes.total() > 200:
            break
    if doubted and not votes:
        line, cell, mark = doubted[0]
        raise InvalidInput(
            "decimal",
            f"row {line}: the {_MARK_NAMES[mark]} in {quoted(cell)} may mark decimals or "
            f"thousands; give `decimal={mark}` or `thousands={_MARK_NAMES[mark]}`",
        )
    return Notation(max(".,", key=votes.__getitem__), options.thousands)
