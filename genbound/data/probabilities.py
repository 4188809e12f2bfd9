"""Predictions that are given as a probability for each class."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.data.arrays import Array
from genbound.data.frames import Frame, listed, normalize_name
from genbound.errors import InvalidInput

_WHOLE = re.compile(r"-?\d+")


def probability_columns(frame: Frame, offered: Sequence[str]) -> list[str] | None:
    """The columns of fractions that add up to 1 in each row, and so are one for each class."""
    names = [name for name in offered if not (frame.columns[name].like_id or frame.faults(name))]
    names = [name for name in names if np.all(np.abs(frame.numbers(name) - 0.5) <= 0.5)]
    if len(names) < 2 or not ((values := frame.matrix(names)) % 1).any():
        return None
    return names if np.allclose(values.sum(axis=1), 1, atol=0.02) else None


def most_probable(
    scores: Array, found: NDArray[Any], field: str, classes: NDArray[Any] | None = None
) -> NDArray[Any]:
    """The class with the highest score in each row. `found` are the sorted distinct labels."""
    values = scores.dense()
    if not np.isfinite(values.max(axis=1)).all():
        message = "holds NaN or an infinity; drop or fill those entries"
        raise InvalidInput(field, message, code="missing_values")
    is_whole = not (values[:100] % 1).any() and not (values % 1).any()
    if is_whole and not (np.isin(values, [0, 1]).all() and values.sum(axis=1).max() == 1):
        raise InvalidInput(
            field,
            f"has {values.shape[1]:,} whole numbers in each row; give one class an example, or a "
            "probability for each class",
            code="wrong_shape",
        )
    if classes is None:
        classes = _classes_of_columns(scores, found, field)
        # So that a tie does not go to whichever column comes first.
        order = np.argsort(classes, kind="stable")
        if (np.diff(order) < 0).any():
            classes, values = classes[order], values[:, order]
    elif len(classes) != values.shape[1]:
        message = f"needs one class for each column of `{field}`"
        raise InvalidInput("classes", message, code="wrong_shape")
    return np.asarray(classes[values.argmax(axis=1)])


def _classes_of_columns(scores: Array, found: NDArray[Any], field: str) -> NDArray[Any]:
    """By their names, such as `cat` or `p_cat`; otherwise in the order of the sorted classes."""
    count, is_text = scores.shape[1], found.dtype.kind == "U"
    words = {normalize_name(str(each)): each for each in found.tolist()}
    if scores.columns:
        names = [normalize_name(name) for name in scores.columns]
        shared = os.path.commonprefix(names)  # noqa: RUF071 (these are not paths)
        prefix = re.match(r"(.*[\W_])?" if is_text else r"\D*(?<!-)", shared)
        for start in (0, prefix.end() if prefix else 0):
            cut = [name[start:].rstrip(")]") for name in names]
            if words.keys() <= set(cut) and is_text:
                return np.array([words.get(name, name) for name in cut])
            if words.keys() <= set(cut) and all(map(_WHOLE.fullmatch, cut)):
                return np.array(list(map(int, cut)))
        if set(cut) == set(map(str, range(count))) and len(found) == count:
            # They are numbered from 0, as `predict_proba` orders the sorted classes.
            return found[list(map(int, cut))]
        if cut != list(map(str, range(count))):
            raise InvalidInput(
                field,
                f"its columns {listed(scores.columns)} do not name the classes {listed(words)}; "
                "name each column after its class",
                code="mismatch",
            )
    if not is_text and np.isin(found, np.arange(count)).all():
        return np.arange(count)
    if len(found) != count:
        raise InvalidInput(
            field,
            f"has {count:,} columns, but the labels have {len(found):,} classes; give one class a "
            "row, or a table whose columns are named after their classes",
            code="mismatch",
        )
    return found
