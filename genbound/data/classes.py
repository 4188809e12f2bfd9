"""From labels to classes, by one rule: `Classes.match`.

Two texts name one class only if they are equal. A text and a number do if the text spells the
number: 1, 1.0, "1" and "true" are one class.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool, StrictInt

from genbound.data.array_info import MAX_LABEL_LENGTH, MAX_LABELS, ArrayInfo
from genbound.data.arrays import Labels, Matrix, check_same_rows
from genbound.data.datasets import Dataset
from genbound.data.frames import listed, normalize_name, quoted
from genbound.errors import InvalidInput
from genbound.fields import Integer, Real
from genbound.numerics.notation import Floats, Indices

ClassName: TypeAlias = StrictBool | StrictInt | Real | Annotated[str, Field(max_length=1000)]
Label = Integer | Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]
LabelList = Annotated[list[Label], Field(min_length=2, max_length=MAX_LABELS)]

# Among more classes than these, such as letters or words, two may well differ only in case.
_FEW_SPELLINGS = 20
_WHOLE = re.compile(r"([+-]?[0-9]{1,30})(\.0*)?")
_TRUTHS = {"true": "1", "false": "0"}


def class_counts(labels: ArrayInfo, field: str) -> dict[int | str, int]:
    """The rows of each class, in sorted order, from metadata alone. Refuses other labels."""
    if labels.label_counts is None:
        raise InvalidInput(
            field,
            f"must name classes: give text or whole numbers, with at most {MAX_LABELS} values",
            code="wrong_type",
        )
    kind = str if labels.dtype == "text" else int
    return dict(sorted((kind(name), count) for name, count in labels.label_counts.items()))


def find_classes(labels: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """The sorted classes, as text or integers, and each label's place among them."""
    classes, places = np.unique(labels, return_inverse=True)
    whole = classes.dtype.kind != "U" and not (classes % 1).any()
    return classes.astype(np.int64) if whole else np.array(classes.tolist()), places


def class_indices(labels: NDArray[Any], classes: Sequence[Any] | NDArray[Any]) -> Indices:
    """Each label's place in `classes`, or −1 if it is not there."""
    found, places = np.unique(labels, return_inverse=True)
    matches = map(Classes(np.asarray(classes)).match, found.tolist())
    return np.array([-1 if place is None else place for place in matches])[places]


def check_same_kind(labels: ArrayInfo, classes: ArrayInfo, field: str) -> None:
    """Refuse text where the classes are numbers, and the reverse."""
    if (labels.dtype == "text") != (classes.dtype == "text"):
        kind = "text" if classes.dtype == "text" else "numbers"
        message = f"the classes are {kind}, and these labels are not; give {kind}"
        raise InvalidInput(field, message, code="mismatch")


def labelled(data: Dataset, field: str) -> tuple[Matrix, Labels]:
    """The `x` and `y` of labelled data, checked to have equally many rows."""
    samples, labels = data.take("x", Matrix, field), data.take("y", Labels, field)
    check_same_rows(labels, f"{field}.y", samples, f"{field}.x")
    return samples, labels


class LabelledRows:
    """The rows of `data` in the chosen classes, or in all. Only `members` loads an array."""

    def __init__(self, data: Dataset, field: str, labels: Sequence[int | str] | None) -> None:
        self.x, self.y = labelled(data, field)
        counts = class_counts(self.y.info, f"{field}.y")
        self.classes, self._found = list(labels or counts), list(counts)
        if len(set(map(str, self.classes))) < len(self.classes):
            raise InvalidInput("labels", "names a class twice; name each once", code="repeated")
        self._places = class_indices(np.array(self._found), self.classes)
        self.count = int(np.array(list(counts.values()))[self._places >= 0].sum())

    def require_every_class(self, field: str) -> None:
        """Refuse a chosen class that no row has, and data of only one class."""
        for place, label in enumerate(self.classes):
            if place not in self._places:
                known = listed(self._found)
                raise InvalidInput(
                    "labels",
                    f"`{field}` has no class {label!r}; it has {known}",
                    code="unknown_name",
                )
        if len(self.classes) < 2:
            raise InvalidInput(
                f"{field}.y", "holds one class; give rows of at least two", code="too_few"
            )

    def members(self) -> tuple[Indices, Indices]:
        """The index of each kept row, and the place of its class in `classes`."""
        places = class_indices(self.y.dense(None), self.classes)
        kept = np.flatnonzero(places >= 0)
        return kept, places[kept]


def class_margins(scores: NDArray[Any], classes: Indices) -> Floats:
    """Each row's score for its class, less its best other score. A margin ≤ 0 is an error."""
    rows, others = np.arange(len(scores)), np.array(scores, dtype=np.float64)
    own = others[rows, classes]
    others[rows, classes] = -np.inf
    return np.asarray(own - others.max(axis=1))


def _spelling(name: ClassName) -> str:
    """The same for every way to write one class."""
    text = normalize_name(str(name))
    whole = _WHOLE.fullmatch(text)
    return str(int(whole[1])) if whole else _TRUTHS.get(text, text)


class Classes:
    """The classes of a column of labels, followed by any that only other columns hold."""

    def __init__(self, found: NDArray[Any], boolean: bool = False, column: str = "") -> None:
        self.names: list[ClassName] = (found.astype(bool) if boolean else found).tolist()
        self.column, self.is_text = column, found.dtype.kind == "U"
        # How many of the names are the first column's.
        self.own = len(self.names)
        self._exact = {name: place for place, name in enumerate(self.names)}
        self._spelled = {_spelling(name): place for place, name in enumerate(self.names)}

    def check_spelling(self, field: str) -> None:
        """A claim on a class that is spelled in two ways would cover only some of its rows."""
        if self.own > _FEW_SPELLINGS:
            return
        for name in self.names:
            if (twin := self.names[self._spelled[_spelling(name)]]) != name:
                raise InvalidInput(
                    field,
                    f"has both {quoted(name)} and {quoted(twin)}; if that is one class, "
                    "spell it in one way, and otherwise rename one of them",
                    code="ambiguous",
                )

    def match(self, label: ClassName) -> int | None:
        """The class of a label in the data."""
        both_text = self.is_text and isinstance(label, str)
        return self._exact.get(label) if both_text else self.lookup(label)

    def lookup(self, name: ClassName) -> int | None:
        """The class that a request names. What people type may be in another letter case."""
        return self._exact.get(name, self._spelled.get(_spelling(name)))

    def add(self, name: ClassName) -> int:
        """Append a class that the first column lacks, and give its place."""
        place = self._exact[name] = len(self.names)
        self._spelled.setdefault(_spelling(name), place)
        self.names.append(name)
        return place

    def find(self, name: ClassName, field: str) -> int:
        """As `lookup`, but an unknown name is refused."""
        place = self.lookup(name)
        if place is None:
            raise InvalidInput(
                field,
                f"no row of column {quoted(self.column)} has {quoted(name)}; give one of "
                f"{listed(self.names)}",
                code="unknown_name",
            )
        return place

    def find_class(self, name: ClassName, field: str) -> int:
        """As `find`; but rows of one class only may just lack the class that is named."""
        if len(self.names) == 1 and self.lookup(name) is None:
            return self.add(name)
        return self.find(name, field)

    def positive(self, name: ClassName | None) -> int | None:
        """The class named; by default 1 or true, if the other label is 0, −1 or false."""
        if name is not None:
            return self.find_class(name, "positive_label")
        spellings = set(map(_spelling, self.names[: self.own]))
        if not (spellings <= {"0", "1"} or spellings <= {"-1", "1"}):
            return None
        place = self.lookup(1)
        return self.add(1) if place is None else place

    def needed_positive(self, name: ClassName | None) -> int:
        """As `positive`, but it asks for `positive_label` if there is no default."""
        place = self.positive(name)
        if place is None:
            raise InvalidInput(
                "positive_label",
                "is needed to say which class a high `score` stands for; give one of "
                f"{listed(self.names)}",
                code="required",
            )
        return place

    def places(self, found: NDArray[Any], field: str) -> Indices:
        """The class of each distinct value of a column of predictions."""
        is_text, places = found.dtype.kind == "U", []
        for name in found.tolist():
            place, alike = self.match(name), self.lookup(name)
            if place is None and alike is not None and alike < self.own:
                raise InvalidInput(
                    field,
                    f"has {quoted(name)} where the labels have {quoted(self.names[alike])}; "
                    "spell each class alike in both columns",
                    code="mismatch",
                )
            places.append(self.add(name) if place is None else place)
        differ = is_text != self.is_text or min(len(places), self.own) > 1
        if differ and min(places) >= self.own:
            raise InvalidInput(
                field,
                f"holds {listed(found[:5].tolist())}, and the labels hold "
                f"{listed(self.names[: min(5, self.own)])}; they share no class, so "
                "code both columns alike. For a regression, set `task`",
                code="mismatch",
            )
        return np.array(places, np.int64)
