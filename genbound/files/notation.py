"""How a text table is written: its delimiter, its numbers and its missing cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from genbound.data.array_info import MAX_LABELS
from genbound.data.arrow_columns import (
    coded,
    loses_digits,
    standard,
    whole_if_all_are,
    with_gaps,
)
from genbound.data.column_facts import SPREADSHEET_ERROR, RowNumber, cell_in_words, non_numbers
from genbound.data.frames import quoted
from genbound.errors import InvalidInput
from genbound.files.text import Block, Row
from genbound.files.upload import ReadOptions

_GAPS = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])
# Among words, these three may be classes.
MISSING = _GAPS | {"None", ".", "-"}
# Beside one of these, NA is North America or Namibia.
_PLACES = pa.array(["EMEA", "APAC", "APJ", "LATAM", "EU", "US", "GB", "ZA"])
_BLANKS = " \t\r\n\0\xa0\u2009\u202f\u3000\ufeff"
_MARK_NAMES = {",": "comma", ".": "point", " ": "space", "'": "apostrophe"}
_TYPOGRAPHY = {"−": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'"}
_NUMBER_LIKE = re.compile(
    r"(?i)[-+−($€£]?[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?[-)%]?|true|false|[-+]?inf(inity)?"
    f"|{SPREADSHEET_ERROR}"
)
# 1,234 and 1.234 are each a number in both notations, and a different one.
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_ONE_NUMBER = re.compile(
    r"(?i)[-+−]?(\d{1,3}([.,'\xa0\u202f]\d{3})+|\d*)([.,]?\d+)?(?<=\d)\.?(e[-+]?\d+)?"
)
_QUOTED = re.compile(r'(?<![^,;|\s"])"([^"]{0,10000})"')
_PADDING = re.compile(r" (?=[,;|\t])|(?<=[,;|\t]) ")
_FRACTION = r"^\d+\.\d*[1-9]0*$"
_LOOSE_COMMA = re.compile(r"(?<!\d),|,(?!\d)")


def number_like(cell: str) -> bool:
    """Whether a cell is meant as a number, in any notation, or is a spreadsheet's error."""
    return bool(_NUMBER_LIKE.fullmatch(cell))


def gap_word(written: Any, kept: Any) -> str | None:
    """A word such as NA that a column of text has in the file, and that was read as missing."""
    gaps = pa.array(sorted(_GAPS - {""}))
    lost = gaps.filter(pc.and_not(pc.is_in(gaps, written), pc.is_in(gaps, kept)))
    return next(iter(lost.to_pylist()), None)


@dataclass(frozen=True)
class Notation:
    """The marks within a file's numbers, and whether words such as `NA` are missing cells."""

    decimal: str = "."
    thousands: str | None = None
    na: str | None = None

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """What a number looks like."""
        point = re.escape(self.decimal)
        grouped = rf"|[1-9]\d{{0,2}}(?:[{self.thousands}]\d{{3}})+" if self.thousands else ""
        digits = rf"(?:\d+{grouped})(?:{point}\d*)?|{point}\d+"
        return re.compile(rf"(?i)^[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)$", re.ASCII)

    def spells_number(self, cell: str) -> bool:
        """Whether a cell is a number in this notation."""
        plain = cell if cell.isascii() else cell.translate(str.maketrans(_TYPOGRAPHY))
        return bool(self.pattern.match(plain))

    def misread(self, text: Any, row_number: RowNumber) -> dict[str, str]:
        """The faults of a column of coded text that holds numbers in another notation."""
        strays = non_numbers(text.dictionary, self.pattern.pattern)[:MAX_LABELS].to_pylist()
        words = {word: word.strip(_BLANKS) for word in strays}
        odd = (w for w, bare in words.items() if not (bare in MISSING or self.spells_number(bare)))
        cures = {word: self._other_reading(words[word]) for word in islice(odd, 20)}
        if not cures or not cures[first := next(iter(cures))]:
            return {}
        cell = cell_in_words(text, first, row_number)
        fault = f"has {cell}, which is not a number (upload it with {cures[first]})"
        return {"not_numbers": fault} | ({"not_labels": fault} if all(cures.values()) else {})

    def _other_reading(self, cell: str) -> str | None:
        """The options under which a cell would be a number, if there are any."""
        other = "," if self.decimal == "." else "."
        choices = [f"`decimal={other}`"] if Notation(other).spells_number(cell) else []
        for mark, name in _MARK_NAMES.items():
            grouped = (Notation(d, mark).spells_number(cell) for d in ".," if d != mark)
            if any(grouped) and mark in cell.translate(str.maketrans(_TYPOGRAPHY)):
                choices.append(f"`thousands={name}`")
        return " or ".join(choices) or None

    def typed(self, columns: Sequence[Any]) -> list[Any]:
        """Columns of text as standard ones: numbers or booleans if that loses nothing."""
        texts = [coded(cells) for cells in columns]
        words = [self._typed_words(pc.utf8_trim(text.dictionary, _BLANKS)) for text in texts]
        few = {p: spelled for p, (spelled, _) in enumerate(words) if len(spelled) <= MAX_LABELS}
        # Few predicted classes may be among many labelled ones, but so is a 0 or 1 among ids.
        codes = _spelled_otherwise(few, _FRACTION, str.rstrip, min)
        codes |= _spelled_otherwise(few, r"^\d+$", str.lstrip, max)
        typed = []
        for place, (text, (spelled, values)) in enumerate(zip(texts, words, strict=True)):
            if values is None or place in codes:
                text = pa.DictionaryArray.from_arrays(text.indices, spelled, safe=False)
                typed.append(standard(text))
            else:
                typed.append(values.take(text.indices))
        return typed

    def _typed_words(self, words: Any) -> tuple[Any, Any]:
        """The words with null for a gap, and the numbers or booleans that can stand for them."""
        # Most text shows at once that it is neither.
        first = with_gaps(words[:100], MISSING)
        if _truths(first) and (truths := _truths(with_gaps(words, MISSING))) and truths.drop_null():
            return words, truths
        plain = self._plain(first) and self._plain(with_gaps(words, MISSING))
        if plain and plain.null_count < len(plain):
            numbers = plain.cast(pa.float64())
            is_code = pc.match_substring_regex(plain, r"^0\d+$").true_count
            lossy = is_code or loses_digits(plain, numbers)
            return plain, None if lossy else whole_if_all_are(numbers)
        if pc.string_is_ascii(words).false_count:
            words = pc.utf8_normalize(words, "NFC")
        if self.na is None and pc.is_in(words[:MAX_LABELS], _PLACES).true_count:
            return with_gaps(words, _GAPS - {"NA"}), None
        return words if self.na == "text" else with_gaps(words, _GAPS), None

    def _plain(self, words: Any) -> Any:
        """The words as Python writes numbers, or None unless all are numbers."""
        if pc.string_is_ascii(words).false_count:
            for fancy, plain in _TYPOGRAPHY.items():
                words = pc.replace_substring(words, fancy, plain)
        if pc.match_substring_regex(words, self.pattern.pattern).false_count:
            return None
        if self.thousands:
            words = pc.replace_substring(words, self.thousands, "")
        return words if self.decimal == "." else pc.replace_substring(words, self.decimal, ".")


def _spelled_otherwise(
    columns: dict[int, Any], pattern: str, strip: Callable[[str, str], str], choose: Any
) -> set[int]:
    """The columns that share most of such numbers with another, but not the zeros around them.

    So 250.1 or 01 among labels is not 250.10 or 1 among predictions. But 1 is commonly 1.0 there.
    `choose` picks the column, by its size, of which half must be shared.
    """
    found = ((p, w.filter(pc.match_substring_regex(w, pattern))) for p, w in columns.items())
    spelled = {p: set(words.to_pylist()) for p, words in islice(filter(itemgetter(1), found), 50)}
    values = {place: {strip(word, "0") for word in words} for place, words in spelled.items()}
    places = set()
    for one, other in combinations(spelled, 2):
        shared = values[one] & values[other]
        if 2 * len(shared) >= choose(len(values[one]), len(values[other])):
            spellings = sum(strip(w, "0") in shared for w in spelled[one] | spelled[other])
            places |= {one, other} if spellings > len(shared) else set()
    return places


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
    # Commas that all stand between digits are decimal marks, if another mark splits each line.
    splits = [mark for mark in shares.keys() & set("\t;|") if all(mark in line for line in lines)]
    # Nor do commas split the lines if another mark splits them all as it does a header without any.
    as_header = any({line.count(mark) for line in lines} == {top.count(mark)} for mark in splits)
    if (splits and not any(map(_LOOSE_COMMA.search, lines))) or (as_header and "," not in top):
        shares.pop(",", None)
    # A header has the delimiter too, but seldom the marks of the text below it.
    return max(shares, key=lambda mark: (shares[mark], mark in top), default=",")


def choose_notation(rows: Sequence[Row], delimiter: str, options: ReadOptions) -> Notation:
    """The decimal mark that most of these rows' cells use, and the mark between thousands."""
    if options.decimal and options.decimal == options.thousands:
        cause = f"{quoted(options.decimal)} is already the decimal mark"
        raise InvalidInput("thousands", cause, code="conflict")
    if decimal := options.decimal or {".": ",", ",": "."}.get(options.thousands or ""):
        return Notation(decimal, options.thousands, options.na)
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
            code="ambiguous",
        )
    return Notation(max(".,", key=votes.__getitem__), options.thousands, options.na)
