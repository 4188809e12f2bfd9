"""Looks in a table for a column that ties rows together, as a patient's id does.

Such rows are not independent, so a limit that counts each of them is too tight. Any unused column
whose values repeat is a suspect if it has many values and shows one of three signs:

- rows that share a value fare alike, and rows with neighbouring values do not, as they would if
  the column were a measurement such as an age;
- its values nearly fix the label;
- its counts are too even for independent draws, as when each question is asked five times.

The last two need no error to compare. They are dropped if there are errors, and those are spread
as among independent rows. docs/derivations/dependence.md has the statistics and their error rates.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.likeness import (
    Likeness,
    are_even,
    label_agreement,
    number_values,
    repeat_enough,
)
from genbound.data.frames import Frame, quoted
from genbound.numerics.notation import Floats, Indices

# A column with no more values than this is a category, such as a region or a month.
_MAX_CATEGORIES = 12
# From this many values, equal counts and a strong likeness together still mark an id.
_MIN_EQUAL_SOURCES, _STRONG_CORRELATION = 8, 0.02
# A class with no more rows than this, and as many as every other, may be one repeated question.
_MAX_REPEATS_OF_A_QUESTION = 16
# Such a name adds a doubt where the cells show no sign. No doubt needs one.
_SOURCE_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|user|customer|speaker|session|doc|document)"
    r"[ _.-]?(id|no|number)?"
)


@dataclass(frozen=True, eq=False)
class Suspect:
    """A column that seems to tie rows together, and the sign that it shows."""

    column: str
    sign: str
    # Each scored row's cluster, numbered from 0, if the column were named as `cluster`.
    codes: Indices

    @property
    def cause(self) -> str:
        """What is wrong, as a sentence for a summary."""
        return (
            f"The rows may not be independent: column {quoted(self.column)} repeats its values, "
            f"and {self.sign}."
        )

    @property
    def sentence(self) -> str:
        """The cause, and the cure for a request that takes a `cluster`."""
        return (
            f"{self.cause} Name it as `cluster`; or, if the rows are independent draws all the "
            "same, set `independent_rows`."
        )


@dataclass(frozen=True, eq=False)
class TieFinder:
    """Finds the suspect columns of one table. It reads a column only when asked."""

    frame: Frame
    # The columns that play a role in the request.
    used: Collection[str]
    # The rows that are scored; None for all.
    scored: Indices | None = None
    # Gives the distinct labels and each scored row's place among them, if there are labels.
    labels: Callable[[], tuple[NDArray[Any], Indices]] | None = None
    # Each scored row's cluster, if the request names any.
    clusters: Indices | None = None

    @property
    def size(self) -> int:
        """How many rows are scored."""
        return self.frame.rows if self.scored is None else len(self.scored)

    @property
    def has_candidates(self) -> bool:
        """Whether any column could be a suspect. If not, outcomes need not be worked out."""
        return any(candidate.could_be_an_id for candidate in self._candidates)

    def suspects(
        self, outcomes: NDArray[Any], counted: NDArray[Any] | None = None
    ) -> list[Suspect]:
        """The columns that tie together the rows that a claim counts, sorted by name.

        `outcomes` has a number for how each scored row fared. `counted` is a mask or the indices
        of the rows that the claim counts, and None for all.
        """
        rows = slice(None) if counted is None else counted
        signs = ((each, each.sign(outcomes, rows)) for each in self._candidates)
        return [Suspect(each.name, sign, each.codes) for each, sign in signs if sign]

    @cached_property
    def _candidates(self) -> list["_Candidate"]:
        used = set(self.used)
        # Rows with the same answer or grade fare alike, however they were drawn.
        return [
            _Candidate(self, name)
            for name, info in sorted(self.frame.columns.items())
            if name not in used
            and info.type in ("integer", "number", "text")
            and info.role not in ("answer", "grade")
        ]


class _Candidate:
    """One unused column, with what is known of it whatever the claim."""

    def __init__(self, table: TieFinder, name: str) -> None:
        self.table, self.name, self.info = table, name, table.frame.columns[name]
        self.is_text = self.info.type == "text"
        self.has_source_name = bool(_SOURCE_NAME.fullmatch(name))

    @property
    def could_be_an_id(self) -> bool:
        """Whether some of its values repeat, and they are many enough."""
        fewest = 2 if self.has_source_name else _MIN_EQUAL_SOURCES
        return self._cells is not None and fewest <= self._value_count < self.table.size

    def sign(self, outcomes: NDArray[Any], rows: NDArray[Any] | slice) -> str | None:
        """The sign that these rows show, as the end of a sentence; None if they show none."""
        if self._cells is None or not repeat_enough(self._cells[rows]) or not self.could_be_an_id:
            return None
        codes, fared = self._units(rows, outcomes[rows].astype(np.float64))
        if not repeat_enough(codes):
            return None
        if self.has_source_name and not self._cuts_across_clusters:
            return "its name says that each stands for one source of rows"
        likeness = Likeness(fared, codes, ordered=not self.is_text)
        even = not self._cuts_across_clusters and (self._is_even or are_even(np.bincount(codes)))
        if self._value_count <= _MAX_CATEGORIES:
            is_strong = likeness.marks_an_id and likeness.correlation > _STRONG_CORRELATION
            sign = "rows that share one fare alike" if even and is_strong else None
        elif likeness.marks_an_id:
            sign = "rows that share one fare alike"
        elif likeness.is_ruled_out or self._cuts_across_clusters:
            sign = None
        elif even:
            sign = "each occurs about equally often, which independent draws would not"
        else:
            sign = (
                "rows that share one nearly always share their label" if self._fixes_label else None
            )
        return None if sign is None or self._names_classes else sign

    def _units(self, rows: NDArray[Any] | slice, outcomes: Floats) -> tuple[Indices, Floats]:
        """The codes and outcomes of the rows; with `cluster`, of each value's part of a cluster."""
        codes, clusters = self.codes[rows], self.table.clusters
        if clusters is None:
            return codes, outcomes
        count = int(clusters.max()) + 1
        parts, part = np.unique(codes * count + clusters[rows], return_inverse=True)
        return parts // count, np.bincount(part, outcomes) / np.bincount(part)

    @cached_property
    def _cells(self) -> NDArray[Any] | None:
        """A number for each scored row, in the cells' order; None if no two rows share one."""
        import pyarrow.compute as pc

        cells = self.table.frame.raw_column(self.name)
        if self.is_text:
            if len(cells.dictionary) >= len(cells):
                # Ids are held with a code for each row, even where they repeat.
                cells = cells.cast("string").dictionary_encode()
                if len(cells.dictionary) == len(cells):
                    return None
            ranks = pc.rank(cells.dictionary, tiebreaker="dense")
            cells = pc.if_else(pc.equal(cells.dictionary, ""), None, ranks).take(cells.indices)
        elif cells.null_count:
            cells = pc.if_else(cells.is_valid(), pc.rank(cells, tiebreaker="dense"), None)
        values: NDArray[Any] = cells.fill_null(0).to_numpy()
        if cells.null_count:
            # A row without a value is on its own.
            missing = cells.is_null().to_numpy(zero_copy_only=False)
            values = np.where(missing, -np.cumsum(missing), values.astype(np.int64))
        return values if self.table.scored is None else values[self.table.scored]

    @cached_property
    def codes(self) -> Indices:
        assert self._cells is not None
        return number_values(self._cells)

    @cached_property
    def _value_count(self) -> int:
        """How many different values there are. Missing cells are no values."""
        assert self._cells is not None
        has_gaps = self.is_text or self.info.missing
        return int(self.codes.max() + 1 - (np.count_nonzero(self._cells < 0) if has_gaps else 0))

    @cached_property
    def _all_units(self) -> Indices:
        return self._units(slice(None), np.zeros(self.table.size))[0]

    @cached_property
    def _cuts_across_clusters(self) -> bool:
        """As a visit's number does: patients with a third visit have nothing else in common."""
        clusters = self.table.clusters
        return clusters is not None and len(self._all_units) > clusters.max() + 1

    @cached_property
    def _is_even(self) -> bool:
        return are_even(np.bincount(self._all_units))

    @cached_property
    def _fixes_label(self) -> bool:
        """Whether a value nearly fixes the label, and not as a score does, with its neighbours."""
        if self.table.labels is None or self.table.clusters is not None:
            return False
        labels = self.table.labels()[1]
        if label_agreement(self.codes, labels) < 0.9:
            return False
        # Ids are often numbered class by class, and then their neighbours share a label too.
        is_integer = self.info.type == "integer"
        if self.is_text or (is_integer and 2 * self._value_count > self.table.size):
            return True
        return not Likeness(labels, self.codes, ordered=True).is_smooth

    @cached_property
    def _names_classes(self) -> bool:
        """Whether it stands for classes, as their names or another model's predictions do."""
        if self.table.labels is None:
            return False
        classes, labels = self.table.labels()
        if classes.dtype.kind == "f" and (classes != np.rint(classes)).any():
            return False
        if self._is_even and len(labels) <= _MAX_REPEATS_OF_A_QUESTION * self._value_count:
            return False
        is_few = self._value_count <= 1.1 * (labels.max() + 1)
        return bool(is_few and label_agreement(labels, self.codes) > 0.05)
