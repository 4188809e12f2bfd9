"""How a file writes its numbers, and why a cell is not one."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from genbound.errors import InvalidInput
from genbound.files.upload import ReadOptions, quoted

MISSING = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "?", ".", "-"]
)
_TRUTH = {"false": 0.0, "true": 1.0}
_MARK_NAMES = {",": "comma", ".": "point", " ": "space", "'": "apostrophe"}
_TYPOGRAPHY = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'"})
_NUMBER_LIKE = re.compile(r"[-+−($€£]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[-)%]?")
# 1,234 and 1.234 are each a number in both notations, and a different one.
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def number_like(cell: str) -> bool:
    """Whether a cell is meant as a number, in any notation."""
    return bool(_NUMBER_LIKE.fullmatch(cell)) or cell.lower() in _TRUTH


@dataclass(frozen=True)
class Notation:
    decimal: str = "."
    thousands: str | None = None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        point = re.escape(self.decimal)
        grouped = rf"|[1-9]\d{{0,2}}(?:[{self.thousands}]\d{{3}})+" if self.thousands else ""
        digits = rf"(?:\d+{grouped})(?:{point}\d*)?|{point}\d+"
        return re.compile(rf"[-+]?(?:{digits})(?:[eE][-+]?\d+)?")

    def number(self, cell: str) -> float | None:
        """The finite number that a cell spells, if it does."""
        cell = cell if cell.isascii() else cell.translate(_TYPOGRAPHY)
        if not self._pattern.fullmatch(cell):
            return None
        value = float(cell.replace(self.thousands or "_", "").replace(self.decimal, "."))
        return value if math.isfinite(value) else None

    def feature(self, cell: str) -> float | None:
        """As `number`, with true and false as 1 and 0."""
        value = self.number(cell)
        return _TRUTH.get(cell.lower()) if value is None else value

    def other_reading(self, cell: str) -> str | None:
        """The options under which a cell would be a number, if there are any."""
        other = "," if self.decimal == "." else "."
        choices = [
            f"`thousands={name}`"
            for mark, name in _MARK_NAMES.items()
            if any(Notation(d, mark).number(cell) is not None for d in ".," if d != mark)
            and mark in cell.translate(_TYPOGRAPHY)
        ]
        if Notation(other).number(cell) is not None:
            choices.insert(0, f"`decimal={other}`")
        return " or ".join(choices) or None


def choose_notation(
    cells: Iterable[tuple[str, tuple[int, int]]], delimiter: str, options: ReadOptions
) -> Notation | tuple[int, int]:
    """The notation of these cells, or the place of one that could be read in two ways."""
    if options.decimal and options.decimal == options.thousands:
        raise InvalidInput("thousands", f"{quoted(options.decimal)} is already the decimal mark")
    if decimal := options.decimal or {".": ",", ",": "."}.get(options.thousands or ""):
        return Notation(decimal, options.thousands)
    notations = [Notation(mark, options.thousands) for mark in ".,"]
    # Files with decimal commas use semicolons, so elsewhere 1.234 is not in doubt.
    doubted_marks = ".," if delimiter == ";" else ","
    doubted = None
    for cell, place in cells:
        for notation in notations:
            if notation.decimal in cell and notation.number(cell) is not None:
                if notation.decimal not in doubted_marks or not _TWO_WAYS.fullmatch(cell):
                    return notation
                doubted = doubted or place
    return notations[0] if doubted is None else doubted
