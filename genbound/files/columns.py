"""Gives each column of a table its role: a feature, the label, or left out."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from genbound.errors import InvalidInput, TooLarge
from genbound.files.text import ENCODING_CURE, UNDECODED
from genbound.files.upload import ReadOptions, quoted

MOST_COLUMNS = 100_000
LABEL_NAMES = frozenset(["label", "labels", "target", "class", "y"])
_MOST_REPORTED = 1000
_POSITION = re.compile(r"-?[0-9]{1,9}")


def folded(text: str) -> str:
    """Text without its letter case, character width and extra blanks."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def check_width(count: int) -> None:
    if count > MOST_COLUMNS:
        raise TooLarge(f"a table may have {MOST_COLUMNS:,} columns; save the data as npz")


def is_position(word: str) -> bool:
    return bool(_POSITION.fullmatch(word.strip()))


@dataclass(frozen=True)
class Columns:
    """`aside` says what each column is that holds no data, such as "a row index"."""

    count: int
    names: list[str] | None = None
    aside: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_width(self.count)

    def name(self, column: int) -> str:
        """What `label` and `drop` can call the column."""
        return (self.names and self.names[column][:256]) or str(column)

    def describe(self, column: int) -> str:
        named = self.names and self.names[column]
        return f"column {quoted(named)}" if named else f"column {column} (counted from 0)"

    def find_all(self, option: str, words: str | None) -> set[int]:
        if words is None:
            return set()
        listed = [words] if self._named(words) else words.split(",")
        return {self.find(option, word) for word in listed if word.strip()}

    def find(self, option: str, word: str, settled: frozenset[int] = frozenset()) -> int:
        """The column that a name or a position means. The user knows of the `settled` columns."""
        named, placed = self._named(word), self._placed(word, settled)
        if option == "label":
            placed = [column for column in placed if column not in self.aside] or placed
        meant = [column for column in named if column in placed] or sorted({*named, *placed})
        if option != "label" and not named and placed and placed[0] in self.aside:
            return placed[0]
        if len(meant) > 1:
            raise InvalidInput(option, self._ambiguity(word, meant))
        if not meant:
            raise InvalidInput(option, self._absence(word))
        return meant[0]

    @cached_property
    def _data(self) -> list[int]:
        return [column for column in range(self.count) if column not in self.aside]

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for column, name in enumerate(self.names or ()):
            found.setdefault(folded(name), []).append(column)
        return found

    def _named(self, word: str) -> list[int]:
        alike = self._by_name.get(folded(word), [])
        return [column for column in alike if self.name(column) == word.strip()] or alike

    def _placed(self, word: str, settled: frozenset[int]) -> list[int]:
        """A position from the start may or may not count an index column: both are returned."""
        if not is_position(word):
            return []
        position = int(word)
        among_data = (
            [self._data[position]] if -len(self._data) <= position < len(self._data) else []
        )
        if position < 0:
            return among_data
        in_file = [position] if position < self.count else []
        return in_file if self.aside.keys() <= settled else in_file + among_data

    def _ambiguity(self, word: str, meant: list[int]) -> str:
        choices = " or ".join(
            f"{self._data.index(column) - len(self._data)} for {self.describe(column)}"
            for column in meant[:5]
            if column not in self.aside
        )
        cause = f", as the file has {next(iter(self.aside.values()))}" if self.aside else ""
        return (
            f"{quoted(word)} could mean {len(meant)} columns{cause}; "
            f"give a position from the end: {choices}"
        )

    def _absence(self, word: str) -> str:
        positions = f"a position from 0 to {self.count - 1}, or -1 for the last"
        if not self.names:
            return f"there is no column {quoted(word)}, and no header; give {positions}"
        listed = ", ".join(map(quoted, self.names[:12])) + ", …" * (self.count > 12)
        garbled = f"; or {ENCODING_CURE}" if any(UNDECODED in name for name in self.names) else ""
        return f"there is no column {quoted(word)}; give one of {listed}, or {positions}{garbled}"


@dataclass(frozen=True)
class Roles:
    columns: Columns
    features: list[int]
    label: int | None
    dropped: list[int]
    # Features that the user has vouched for.
    kept: set[int]
    notes: list[str]

    def report(self, *notes: str) -> dict[str, Any]:
        """The fields of a Reading that tell of columns."""
        name = self.columns.name
        features = [name(column) for column in self.features[:_MOST_REPORTED]]
        return {
            "label": None if self.label is None else name(self.label),
            "columns": features if self.columns.names else None,
            "dropped": [name(column) for column in self.dropped[:_MOST_REPORTED]],
            "notes": [*self.notes, *notes],
        }


def assign_roles(columns: Columns, options: ReadOptions, needs_label: bool = True) -> Roles:
    dropped, kept = (columns.find_all(name, getattr(options, name)) for name in ("drop", "keep"))
    notes = []
    if options.label is not None:
        settled = frozenset(dropped | kept)
        label = None if options.unlabelled else columns.find("label", options.label, settled)
    elif columns.names is None and needs_label:
        raise InvalidInput(
            "label",
            "a table without a header must say which column holds the labels: 0 for the first, "
            "-1 for the last, or `none`",
        )
    elif (label := _label_by_name(columns, dropped | kept)) is not None:
        notes.append(f"The labels are taken from {columns.describe(label)}, because of its name.")
    if both := dropped & (kept | {label}):
        raise InvalidInput("drop", f"{columns.describe(min(both))} is also in `label` or `keep`")
    aside = sorted(columns.aside.keys() - dropped - kept - {label})
    notes += [f"Left out {columns.describe(c)}: {columns.aside[c]}." for c in aside[:20]]
    dropped.update(aside)
    features = [c for c in range(columns.count) if c not in dropped and c != label]
    if not features and label is None:
        raise InvalidInput("drop", "leaves no columns; drop fewer, or name one in `keep`")
    if not features:
        notes.append("The labels are the only column, so there is no `x`.")
    return Roles(columns, features, label, sorted(dropped), kept, notes)


def _label_by_name(columns: Columns, taken: set[int]) -> int | None:
    names = [folded(name) for name in columns.names or ()]
    found = [c for c, name in enumerate(names) if name in LABEL_NAMES and c not in taken]
    coordinates = "x" in names and any(names[column] == "y" for column in found)
    if len(found) > 1 or coordinates:
        listed = " or ".join(columns.describe(column) for column in found[:5])
        raise InvalidInput("label", f"{listed} may hold the labels; name the column, or `none`")
    return found[0] if found else None
