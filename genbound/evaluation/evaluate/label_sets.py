"""Reads a table with several labels a row into matrices with a column for each class."""

import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.data.arrays import Matrix
from genbound.data.classes import Classes, ClassName
from genbound.data.frames import listed, quoted
from genbound.errors import InvalidInput
from genbound.evaluation.evaluate.request import MAX_CLASSES
from genbound.evaluation.predictions import Columns


class LabelSets:
    """The classes of such a table, and any of its fields as a matrix in their order.

    A field holds either a list of classes in each row, or a number for each class.
    """

    def __init__(self, columns: Columns, declared: list[ClassName] | None) -> None:
        self.columns, self.declared = columns, declared
        given = [f for f in ("label", "prediction", "score", "baseline") if f in columns.names]
        self._lists = {
            field: columns.label_lists(field) for field in given if self._lists_in(field)
        }
        names: list[Any]
        if "label" in self._lists:
            names = sorted(self._lists["label"][0].tolist())
            names = [int(each) if isinstance(each, float) else each for each in names]
        else:
            names = self._column_names("label") or list(range(self._matrix("label").shape[1]))
        if not 0 < len(declared or names) <= MAX_CLASSES:
            message = f"has {len(names):,} classes; give between 1 and {MAX_CLASSES:,}"
            raise InvalidInput("label", message, code="too_many" if names else "too_few")
        self.classes = Classes(np.array(declared or names), column=str(columns.names["label"]))
        self.classes.check_spelling("label")
        if len(set(self.classes.names)) < self.classes.own:
            raise InvalidInput("classes", "has a name twice; give each once", code="repeated")

    def members(self, field: str) -> NDArray[np.bool]:
        """For each row and class, whether the row has it."""
        if field not in self._lists:
            values = self.scores(field)
            if not ((values == 0) | (values == 1)).all():
                message = "holds more than 0 and 1; give probabilities as `score`, with `threshold`"
                raise InvalidInput(field, message, code="wrong_type")
            return np.asfortranarray(values == 1)
        found, codes, rows = self._lists[field]
        places = np.array([self._place(each, field) for each in found.tolist()], np.intp)
        members = np.zeros((self.columns.size, self.classes.own), bool, "F")
        members[rows, places[codes]] = True
        return members

    def scores(self, field: str) -> NDArray[Any]:
        """The field's columns in the order of the classes, which their names or `classes` give."""
        values, names = self._matrix(field), self._column_names(field)
        if values.shape[1] != self.classes.own:
            message = f"has {values.shape[1]:,} columns for {self.classes.own:,} classes"
            raise InvalidInput(field, f"{message}; give one for each", code="wrong_shape")
        places = [self.classes.lookup(name) for name in names or []]
        if set(places) == set(range(self.classes.own)):
            return values[:, np.argsort(np.array(places))]
        # Lists of numbers have no names, so two of them can only be in one order.
        if self.declared is None and (names or self._column_names("label") or self._lists):
            raise InvalidInput(
                field,
                f"its columns do not name the classes {listed(map(str, self.classes.names))}; "
                "name each after its class, or list the `classes` in the columns' order",
                code="ambiguous",
            )
        return values

    def _place(self, label: ClassName, field: str) -> int:
        if (place := self.classes.match(label)) is None:
            raise InvalidInput(
                field,
                f"has {quoted(str(label))}, which is none of the classes "
                f"{listed(map(str, self.classes.names))}; spell it as they are, or list all the "
                "`classes`",
                code="mismatch",
            )
        return place

    def _matrix(self, field: str) -> NDArray[Any]:
        array = self.columns.table.take(self.columns.names[field], Matrix, field)
        return self.columns.scored(array.dense())

    def _column_names(self, field: str) -> list[str] | None:
        """Less what all start or end with: `true_cat#1` and `true_dog#1` are cat and dog."""
        names = [info.name for info in self.columns.infos(field)]
        if len(names) == 1:
            return None
        start, end = (
            len(re.sub(r"[^\W_]*$", "", os.path.commonprefix(each)))  # noqa: RUF071 (no paths)
            for each in (names, [name[::-1] for name in names])
        )
        cut = [name[start : len(name) - end] for name in names]
        return cut if all(cut) else names

    def _lists_in(self, field: str) -> bool:
        info, *others = self.columns.infos(field)
        if others or info.type != "list" or field == "score":
            return False
        if info.width is None:
            return True
        # Whole numbers beyond 1 are classes, of which each row happens to have equally many.
        values = self._matrix(field)
        return bool(values.max() > 1 and not (values % 1).any())
