"""From a file's typed columns to an upload: applies the options, and notes what was mistyped."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from genbound.data.array_info import MAX_LABELS
from genbound.data.arrow_columns import coded_text, final_names
from genbound.data.column_facts import (
    RowNumber,
    cell_in_words,
    counted_from_one,
    describe_column,
)
from genbound.data.frames import listed, normalize_name, quoted
from genbound.data.reading import Reading
from genbound.errors import InvalidInput, TooLarge, as_invalid_input
from genbound.files.notation import MISSING
from genbound.files.text import ENCODING_CURE, UNDECODED
from genbound.files.upload import ReadOptions, Upload, unreadable

MAX_COLUMNS = 100_000


def check_width(count: int) -> None:
    """Refuse a table of too many columns."""
    if count > MAX_COLUMNS:
        raise TooLarge(f"a table may have {MAX_COLUMNS:,} columns; save the data as npz")


class ColumnFinder:
    """Finds the columns that the options name. Those `aside`, such as an index, hold no data."""

    def __init__(self, names: Sequence[str], aside: Set[int] = frozenset()) -> None:
        self._names, self._aside = names, aside
        self._data = [place for place in range(len(names)) if place not in aside]
        self._by_name: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            self._by_name.setdefault(normalize_name(name), []).append(place)

    def chosen(self, options: ReadOptions) -> tuple[int | None, set[int], set[int]]:
        """The places of the `label`, of the columns to `drop`, and of those to `keep`."""
        dropped, kept = self._all("drop", options.drop), self._all("keep", options.keep)
        label = None
        if options.label is not None and not options.unlabelled:
            label = self._one("label", options.label, self._aside <= dropped | kept)
        if dropped & (kept | {label}):
            raise InvalidInput("drop", "names a column also in `label` or `keep`", code="conflict")
        if dropped >= set(self._data) and not kept:
            raise InvalidInput("drop", "leaves no columns; drop fewer", code="too_many")
        return label, dropped, kept

    def _all(self, option: str, words: str | None) -> set[int]:
        given = [words] if words and self._named(words) else (words or "").split(",")
        return {self._one(option, word) for word in given if word.strip()}

    def _named(self, word: str) -> list[int]:
        alike = self._by_name.get(normalize_name(word), [])
        return [place for place in alike if self._names[place] == word.strip()] or alike

    def _one(self, option: str, word: str, counts_index: bool = False) -> int:
        """A position from the start may or may not count an index, unless the user knows of it."""
        named, placed = self._named(word), set[int]()
        position = int(word) if re.fullmatch(r"-?[0-9]{1,9}", word.strip()) else None
        if position is not None and -len(self._data) <= position < len(self._names):
            placed = set(self._data[position:][:1]) | ({position} - self._aside)
            if position >= 0 and (counts_index or (position in self._aside and option != "label")):
                placed = {position}
        placed = {place for place in placed if place >= 0}
        meant = sorted(placed.intersection(named) or placed.union(named))
        if len(meant) == 1:
            return meant[0]
        if meant:
            cause = ", as the file has a row index" if self._aside else ""
            ends = [self._data.index(p) - len(self._data) for p in meant[:5] if p in self._data]
            choices = (f"{end} for {quoted(self._names[self._data[end]])}" for end in ends)
            cure = f"give a position from the end: {' or '.join(choices)}"
            message = f"{quoted(word)} could mean {len(meant)} columns{cause}; {cure}"
            raise InvalidInput(option, message, code="ambiguous")
        names = f"one of {listed(self._names)}, or " if any(self._names) else ""
        cure = f"give {names}a position from 0 to {len(self._names) - 1}, or -1 for the last"
        message = f"there is no column {quoted(word)}; {cure}"
        raise InvalidInput(option, message, code="unknown_name")


def table_upload(
    reading: Reading,
    header: Sequence[str] | None,
    columns: Sequence[Any],
    options: ReadOptions,
    index: Set[int] = frozenset(),
    row_number: RowNumber = counted_from_one,
    known: Mapping[int, dict[str, Any]] | None = None,
) -> Upload:
    """The upload of these standard columns.

    Those at the places in `index` only name the rows. `known` holds, by place, the facts about a
    column that its cells no longer show.
    """
    if not columns or not len(columns[0]):
        raise unreadable("has no rows")
    check_width(len(columns))
    header, notes = header or [""] * len(columns), list(reading.notes)
    empty = {p for p, c in enumerate(columns[:-1]) if not header[p] and c.null_count == len(c)}
    label, dropped, kept = ColumnFinder(header, index | empty).chosen(options)
    vouched = kept if label is None else kept | {label}
    index, dropped = index - vouched, dropped | (empty - vouched)
    cells = {place: column for place, column in enumerate(columns) if place not in dropped}
    with as_invalid_input("file", "unreadable"):
        names = final_names(header, cells, index)
    infos = []
    for place, name in names.items():
        info = describe_column(name, cells[place], row_number)
        facts = {"is_index": place in index, **(known or {}).get(place, {})}
        if info.type == "text":
            cells[place], fault = _checked_text(name, cells[place], options, row_number, notes)
            facts |= {"not_labels": fault} if fault else {}
        if place in kept or (any(header) and not header[place] and place not in index):
            facts["like_id"] = None if place in kept else "has no name"
        infos.append(info.model_copy(update=facts))
    gone = [header[place] or str(place) for place in range(len(header)) if place not in names]
    notes += [f"Column {quoted(header[p] or str(p))} is a row index." for p in sorted(index)]
    table = pa.table({name: cells[place] for place, name in names.items()})
    return Upload(reading, table=table, columns=infos).with_facts(
        label=None if label is None else names[label],
        unlabelled=options.unlabelled or None,
        dropped=gone[:1000],
        notes=notes[:100],
    )


def _checked_text(
    name: str, text: Any, options: ReadOptions, row_number: RowNumber, notes: list[str]
) -> tuple[Any, str | None]:
    """The column, with any spellings merged, and why its words cannot be trusted as labels."""
    words = text.dictionary
    classes = words.to_pylist() if len(words) <= MAX_LABELS else []
    for word in sorted(MISSING.intersection(classes)):
        notes.append(f"In {quoted(name)}, {quoted(word)} is a class, not a gap.")
    foreign = words.filter(pc.invert(pc.string_is_ascii(words)))
    for word in foreign.filter(pc.match_substring(foreign, UNDECODED))[:1].to_pylist():
        cell = cell_in_words(text, word, row_number)
        return text, f"has {cell}, which is garbled ({ENCODING_CURE})"
    if options.similar_labels == "keep" or not (changes := _respellings(text, classes)):
        return text, None
    if options.similar_labels == "merge":
        notes += [f"{quoted(old)} is read as {quoted(new)}." for old, new in changes.items()]
        return coded_text(
            pa.array([changes.get(word, word) for word in classes]), text.indices
        ), None
    old, new = next(iter(changes.items()))
    return text, (
        f"has {cell_in_words(text, old, row_number)}, which differs from {quoted(new)} only in "
        "spelling (upload it with `similar_labels=merge` if they are one class, or "
        "`similar_labels=keep`)"
    )


def _respellings(text: Any, words: list[str]) -> dict[str, str]:
    """For each label that differs from a commoner one only in case or a full stop, that one."""
    keys = {word: normalize_name(word).removesuffix(".") for word in words}
    if len(set(keys.values())) == len(words):
        return {}
    counts = Counter(dict(zip(words, np.bincount(text.indices.drop_null()), strict=True)))
    usual = {keys[word]: word for word, _ in reversed(counts.most_common())}
    return {word: usual[key] for word, key in keys.items() if usual[key] != word}
