"""From a file's columns to an upload: those that `drop` leaves out, and the usual `x` and `y`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from genbound.data.array_info import MOST_LABELS, Values
from genbound.data.arrow_columns import spread, whole_if_all_are
from genbound.data.column_facts import RowNumber, describe_column, first_with, non_numbers
from genbound.data.frames import Frame, distinct_names, folded, labels_by_name, listed, quoted
from genbound.data.reading import Reading
from genbound.errors import InvalidInput, TooLarge
from genbound.files.notation import MISSING, Notation
from genbound.files.text import ENCODING_CURE, UNDECODED
from genbound.files.upload import ReadLimits, ReadOptions, Upload

MOST_COLUMNS = 100_000
_MOST_REPORTED = 1000
# An index without a name of its own is not kept. One that has a name may serve to join tables.
_NO_NAME = re.compile(r"|Unnamed: .*|__index_level_\d+__|\.\.\.1")


def check_width(count: int) -> None:
    if count > MOST_COLUMNS:
        raise TooLarge(f"a table may have {MOST_COLUMNS:,} columns; save the data as npz")


@dataclass(frozen=True)
class Columns:
    """`aside` says what each column is that holds no data, such as "a row index"."""

    count: int
    names: list[str] | None = None
    aside: dict[int, str] = field(default_factory=dict)

    def name(self, column: int) -> str:
        """What `label` and `drop` can call the column."""
        return (self.names and self.names[column][:256]) or str(column)

    def describe(self, column: int) -> str:
        named = self.names and self.names[column]
        return f"column {quoted(named)}" if named else f"column {column} (counted from 0)"

    def find_all(self, option: str, words: str | None) -> set[int]:
        if words is None:
            return set()
        given = [words] if self._named(words) else words.split(",")
        return {self.find(option, word) for word in given if word.strip()}

    def find(self, option: str, word: str, settled: frozenset[int] = frozenset()) -> int:
        """The column that a name or a position means. The user knows of the `settled` columns."""
        named, placed = self._named(word), []
        if re.fullmatch(r"-?[0-9]{1,9}", word.strip()):
            # A position from the start may or may not count an index column.
            position, counts_all = int(word), self.aside.keys() <= settled
            placed = [position] if 0 <= position < self.count else []
            is_aside = position in self.aside and option != "label"
            if position < 0 or not (counts_all or is_aside):
                placed = [c for c in placed if c not in self.aside] + self._data[position:][:1]
            placed = placed if position >= -len(self._data) else []
        meant = [column for column in named if column in placed] or sorted({*named, *placed})
        if len(meant) == 1:
            return meant[0]
        if meant:
            raise InvalidInput(option, self._ambiguity(word, meant))
        names = f"one of {listed(self.names)}, or " if self.names else ""
        positions = f"a position from 0 to {self.count - 1}, or -1 for the last"
        raise InvalidInput(option, f"there is no column {quoted(word)}; give {names}{positions}")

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

    def _ambiguity(self, word: str, meant: list[int]) -> str:
        from_end = {column: place for place, column in enumerate(self._data, -len(self._data))}
        choices = [f"{from_end[c]} for {self.describe(c)}" for c in meant[:5] if c in from_end]
        cause = f", as the file has {next(iter(self.aside.values()))}" if self.aside else ""
        cure = f"give a position from the end: {' or '.join(choices)}"
        return f"{quoted(word)} could mean {len(meant)} columns{cause}; {cure}"


@dataclass(frozen=True)
class Roles:
    """`stored` are the columns that the upload keeps, and `vouched` those named in `keep`."""

    columns: Columns
    stored: list[int]
    features: list[int]
    label: int | None
    dropped: list[int]
    vouched: set[int]
    notes: list[str]

    def report(self) -> dict[str, Any]:
        """The fields of a Reading that tell of columns."""
        label = None if self.label is None else self.columns.name(self.label)
        return {"label": label, "dropped": [*map(self.columns.name, self.dropped[:_MOST_REPORTED])]}


def assign_roles(columns: Columns, options: ReadOptions) -> Roles:
    check_width(columns.count)
    dropped, kept = (columns.find_all(name, getattr(options, name)) for name in ("drop", "keep"))
    names, settled, label, notes = columns.names or [], frozenset(dropped | kept), None, []
    if options.label is not None:
        label = None if options.unlabelled else columns.find("label", options.label, settled)
    elif len(found := labels_by_name([n for c, n in enumerate(names) if c not in settled])) == 1:
        label = names.index(found[0])
        notes.append(f"`y` is {columns.describe(label)}, because of its name.")
    if both := dropped & (kept | {label}):
        raise InvalidInput("drop", f"{columns.describe(min(both))} is also in `label` or `keep`")
    aside = columns.aside.keys() - settled - {label}
    notes += [f"Left out {columns.describe(c)}: {columns.aside[c]}." for c in sorted(aside)[:20]]
    gone = dropped | {c for c in aside if not names or _NO_NAME.fullmatch(names[c])}
    stored = [column for column in range(columns.count) if column not in gone]
    features = [column for column in stored if column not in aside and column != label]
    if not features and label is None:
        raise InvalidInput("drop", "leaves no columns; drop fewer, or name one in `keep`")
    return Roles(columns, stored, features, label, sorted(dropped | aside), kept, notes)


@dataclass(frozen=True)
class Cells:
    """Columns by position: `standard` Arrow arrays, and those `in_matrix`, where NaN is a gap."""

    columns: dict[int, Any]
    row_number: RowNumber = lambda row: row + 1
    notation: Notation = field(default_factory=Notation)
    matrix: NDArray[Any] = field(default_factory=lambda: np.empty((0, 0)))
    in_matrix: Sequence[int] = ()


def table_upload(
    cells: Cells, roles: Roles, options: ReadOptions, limits: ReadLimits, reading: dict[str, Any]
) -> Upload:
    header = roles.columns.names or [""] * roles.columns.count
    given = distinct_names([header[column] or str(column) for column in roles.stored])
    names = dict(zip(roles.stored, given, strict=True))
    notes = [*reading.get("notes", ()), *roles.notes]
    frame = _frame(cells, roles, names, options, notes)
    features, arrays = [names[column] for column in roles.features], dict[str, Values]()
    faults = [fault for name in features for fault in frame.faults(name)]
    if faults := faults + frame.id_faults(features):
        notes.append(f"There is no `x`, as {faults[0]}. A request can name its `columns`.")
        features = []
    size = 8 * frame.rows * sum(frame.columns[name].width or 1 for name in features)
    if features:
        limits.check_arrays(size)
        arrays["x"] = cells.matrix if cells.in_matrix == roles.features else frame.matrix(features)
    if frame.label is not None and (faults := frame.faults(frame.label, text=True)):
        notes.append(f"There is no `y`, as {faults[0]}.")
    elif frame.label is not None:
        if frame.columns[frame.label].type == "text":
            # numpy makes each label as wide as the longest.
            longest = pc.max(pc.utf8_length(frame.raw_column(frame.label).dictionary)).as_py()
            limits.check_arrays(size + 4 * longest * frame.rows)
        arrays["y"] = frame.labels(frame.label)
    columns = (frame.feature_names(features) or [])[:_MOST_REPORTED] or None
    facts = (
        reading
        | roles.report()
        | {
            "unlabelled": options.unlabelled or None,
            "label": frame.label,
            "columns": columns,
            "notes": notes[:100],
        }
    )
    return Upload(arrays, Reading(**facts), frame, features)


def _frame(
    cells: Cells, roles: Roles, names: dict[int, str], options: ReadOptions, notes: list[str]
) -> Frame:
    infos: dict[str, Any] = {}
    parts = (pa.array(part, from_pandas=True) for part in cells.matrix.T)
    given = cells.columns | dict(zip(cells.in_matrix, map(whole_if_all_are, parts), strict=True))
    arrays, indexes = {}, set(roles.dropped)
    for column, name in names.items():
        facts: dict[str, Any] = {}
        if name not in infos:
            arrays[name] = given[column]
            infos[name] = describe_column(name, arrays[name], cells.row_number)
        if infos[name].type == "text":
            arrays[name], facts = _checked_text(name, arrays[name], cells, options, notes)
        if column in roles.vouched:
            facts["like_id"] = None
        elif column in indexes:
            facts["is_index"] = True
        elif roles.columns.names and not roles.columns.names[column]:
            facts["like_id"] = "has no name"
        infos[name] = infos[name].model_copy(update=facts) if facts else infos[name]
    return Frame(
        columns={name: infos[name] for name in names.values()},
        rows=len(cells.matrix) or len(next(iter(arrays.values()))),
        raw_column=arrays.__getitem__,
        named=roles.columns.names is not None,
        label=None if roles.label is None else names[roles.label],
    )


def _checked_text(
    name: str, text: Any, cells: Cells, options: ReadOptions, notes: list[str]
) -> tuple[Any, dict[str, str]]:
    """The column, with any spellings merged, and what a person may have mistyped in it."""

    def place(word: str) -> str:
        return f"{quoted(word)} in row {cells.row_number(first_with(text, word))}"

    words, faults = text.dictionary, {}
    strays = non_numbers(words, cells.notation.pattern.pattern)
    suspects = (word for word in strays[:20].to_pylist() if word not in MISSING)
    cures = {word: cells.notation.other_reading(word) for word in suspects}
    if cures and (cures[first := next(iter(cures))] or len(strays) < len(words)):
        cure = f" (upload it with {cures[first]})" if cures[first] else ""
        faults["not_numbers"] = f"has {place(first)}, which is not a number{cure}"
        # A few words among numbers are no classes if they are errors, or numbers misread.
        if all(option or word.startswith("#") for word, option in cures.items()):
            faults["not_labels"] = faults["not_numbers"]
    classes = words.to_pylist() if len(words) <= MOST_LABELS else []
    for word in sorted(MISSING.intersection(classes)):
        notes.append(f"In {quoted(name)}, {quoted(word)} is a class, not a gap.")
    changes = {} if options.similar_labels == "keep" else _respellings(text, classes)
    foreign = words.filter(pc.invert(pc.string_is_ascii(words)))
    if garbled := foreign.filter(pc.match_substring(foreign, UNDECODED))[:1].to_pylist():
        faults["not_labels"] = f"has {place(garbled[0])}, which is garbled ({ENCODING_CURE})"
    elif changes and options.similar_labels == "merge":
        notes += [f"{quoted(old)} is read as {quoted(new)}." for old, new in changes.items()]
        text = spread(pa.array([changes.get(word, word) for word in classes]), text.indices)
    elif changes:
        old, new = next(iter(changes.items()))
        faults["not_labels"] = (
            f"has {place(old)}, which differs from {quoted(new)} only in spelling (upload it "
            "with `similar_labels=merge` if they are one class, or `similar_labels=keep`)"
        )
    return text, faults


def _respellings(text: Any, words: list[str]) -> dict[str, str]:
    """For each label that differs from a commoner one only in case or a full stop, that one."""
    keys = {word: folded(word).removesuffix(".") for word in words}
    if len(set(keys.values())) == len(words):
        return {}
    counts = Counter(dict(zip(words, np.bincount(text.indices.drop_null()), strict=True)))
    usual = {keys[word]: word for word, _ in reversed(counts.most_common())}
    return {word: usual[key] for word, key in keys.items() if usual[key] != word}
