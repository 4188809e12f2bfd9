"""How the data fields of one request bear on each other.

A field's name means the same in every experiment, so these rules are stated once, by name.
"""

import os
import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from genbound.data.choices import Wanted, check_unnamed_mask, offered_columns
from genbound.data.column_info import ID_NAME
from genbound.data.frames import Frame, folded, listed, quoted
from genbound.errors import InvalidInput

# The fields whose columns each field's must match by name. The first that has names decides.
_FOLLOWS = {
    "train": ["weights"],
    "test": ["weights", "train"],
    "unlabeled": ["train"],
    "prior": ["weights"],
    "features": ["weights", "prior"],
    "second_dictionary": ["model", "dictionary"],
    "samples": ["model", "dictionary"],
    "held_out": ["samples"],
    "initial": ["samples"],
    "mask": ["samples"],
}
# These may be made from another field's data without harm to any figure.
_REUSABLE = frozenset(
    ["dictionary", "second_dictionary", "initial", "mask", "model", "classes", "prior_intercept"]
)
# These hold no samples, so they have no ids, and their headers may name something else.
_PARAMETERS = _REUSABLE | {"weights", "prior", "intercept"}
# Fields that give one row for each example.
PAIRED = [
    ("predictions", "labels"),
    ("features", "labels"),
    ("samples", "labels"),
    ("scores", "is_member"),
    ("x", "y"),
]
_CONSTANT_TERMS = ("bias", "intercept", "const")
_TRAINING = frozenset(["train", "data", "samples"])


def line_up(request: BaseModel, fields: Mapping[str, Any]) -> None:
    """Line up the rows and the columns of a request's arrays, data sets and tables."""
    for parent in {"".join(path.rpartition(".")[:2]) for path in fields} - {"table."}:
        _join(fields, parent)
    _allow_dropping(request, fields)
    if masked := fields.keys() >= {"samples", "mask"}:
        fields["samples"].is_masked, given = True, _given_columns(fields["samples"], "samples")
    for path in [*(path for path in fields if path not in _FOLLOWS), *_FOLLOWS]:
        if path in fields and path.partition(".")[0] not in fields.keys() - {path}:
            _default_to_x(path, fields)
            if path == "predictions" and fields[path].one_column:
                _default_to_probabilities(fields[path])
            fields[path].choose(path, _wanted(path, fields))
    if masked and not fields["mask"].columns:
        check_unnamed_mask(given, fields["samples"].columns)
    predictions, labels = fields.get("predictions"), fields.get("labels")
    if predictions and labels and predictions.one_column and len(predictions.shape) == 2:
        classes = fields["classes"].dense(None) if "classes" in fields else None
        predictions.replace_values(most_probable(predictions, labels, "predictions", classes))


def _given_columns(holder: Any, field: str) -> list[str] | None:
    """Before any are matched to another field's."""
    if (frame := holder.frame) is None:
        return holder.columns  # type: ignore[no-any-return]
    names = offered_columns(frame, holder.choice, None, field)
    return frame.feature_names(names)  # type: ignore[no-any-return]


def _wanted(path: str, fields: Mapping[str, Any]) -> Wanted | None:
    leaders = [leader for leader in _FOLLOWS.get(path, ()) if leader in fields]
    label = fields["train"].label if "train" in leaders else None
    for leader in leaders:
        if names := fields[leader].columns:
            if leader == "weights" and path != "prior" and folded(names[-1]) in _CONSTANT_TERMS:
                names = names[:-1]
            strict = leader == "model" or _PARAMETERS.isdisjoint([path, leader])
            return Wanted(names, leader, strict, label)
    return Wanted([], "train", label=label) if label else None


def _default_to_x(path: str, fields: Mapping[str, Any]) -> None:
    """Once another field has taken a table's `y`, a vector can only mean what is left."""
    holder = fields[path]
    if holder.frame and holder.frame.label and holder.reference:
        taken = {"dataset": holder.reference.dataset, "array": "y"}
        others = [each.reference for each in fields.values() if each.reference]
        if holder.choice.model_dump(exclude_none=True).keys() == {"dataset"} and any(
            other.model_dump(exclude_none=True) == taken for other in others
        ):
            holder.choice = holder.choice.model_copy(update={"drop": [holder.frame.label]})


def _default_to_probabilities(predictions: Any) -> None:
    """Columns of fractions that add up to 1 in each row can only be one for each class."""
    frame, choice = predictions.frame, predictions.choice
    if frame is None or choice.column is not None or choice.columns:
        return
    infos = [frame.columns[name] for name in offered_columns(frame, choice, None, "predictions")]
    names = [
        c.name for c in infos if not (c.like_id or c.name == frame.label or frame.faults(c.name))
    ]
    if len(names) < 2 or (values := frame.matrix(names)).min() < 0 or not (values % 1).any():
        return
    if np.allclose(values.sum(axis=1), 1, atol=0.02):
        predictions.choice = choice.model_copy(update={"columns": names})


def _allow_dropping(request: BaseModel, fields: Mapping[str, Any]) -> None:
    """Only an experiment that trains has the field `missing`."""
    default = getattr(request, "missing", None)
    for path, holder in fields.items():
        own = getattr(holder.choice, "missing", None)
        if default is not None and path in _TRAINING:
            if holder.frame is not None:
                holder.choice = holder.choice.model_copy(update={"missing": own or default})
        elif own == "drop":
            raise InvalidInput(
                f"{path}.missing",
                "only rows to train on can be dropped: without its incomplete rows, held-out data "
                "would flatter the model. Fill the cells in, or leave their columns out",
            )


def _join(fields: Mapping[str, Any], parent: str) -> None:
    """Put the tables that give one value a row into one order, by the column that `on` names."""
    tables = {
        path: holder
        for path, holder in fields.items()
        if re.fullmatch(rf"{re.escape(parent)}(?!table$)[^.]+", path) and holder.frame is not None
    }
    named = [path for path, holder in tables.items() if holder.choice.on is not None]
    if not named:
        for first, second in ((parent + a, parent + b) for a, b in PAIRED):
            if first in tables and second in tables:
                _refuse_two_orders(tables[first].frame, tables[second].frame, first)
        return
    first = tables[named[0]]
    on = first.frame.find(first.choice.on, f"{named[0]}.on")
    others = {
        path: holder
        for path, holder in tables.items()
        if holder is not first and (path in named or path not in _PARAMETERS)
    }
    if not others:
        raise InvalidInput(f"{named[0]}.on", "has no other table to match; give one, with the ids")
    ids = first.frame.ids(on, f"{named[0]}.on")
    for path, holder in others.items():
        own = holder.frame.find(on if holder.choice.on is None else holder.choice.on, f"{path}.on")
        if _uses(first, on, named[0]) and _uses(holder, own, path):
            raise InvalidInput(
                f"{named[0]}.on",
                f"names {quoted(on)}, the very column that is compared, so every row would agree; "
                "match the rows by a column of ids, or by their position",
            )
        holder.choice = holder.choice.model_copy(update={"on": own})
        holder.frame = holder.frame.in_order_of(ids, own, f"{path}.on")


def _uses(holder: Any, name: str, field: str) -> bool:
    """Whether the field's values are that one column."""
    column = getattr(holder.choice, "column", None)
    chosen = [column] if column is not None else holder.choice.columns or []
    return [holder.frame.find(word, field) for word in chosen] == [name]


def _refuse_two_orders(first: Frame, second: Frame, field: str) -> None:
    if first.origin == second.origin or first.rows != second.rows:
        return
    for name in first.columns.keys() & second.columns.keys():
        if ID_NAME.fullmatch(name) and not first.load(name).equals(second.load(name)):
            raise InvalidInput(
                f"{field}.on",
                f"the two tables differ in column {quoted(name)}, so their rows may be in two "
                f'orders; give `"on": "{name}"` to match them by it',
            )


def refuse_shared(origins: Mapping[str, Iterable[Hashable]]) -> None:
    """Refuse data that two fields were both made from. Equal values alone are no fault."""
    users: dict[Hashable, str] = {}
    for path, parts in origins.items():
        if path.partition(".")[0] in _REUSABLE:
            continue
        for part in parts:
            if (first := users.setdefault(part, path)) != path:
                raise InvalidInput(
                    path,
                    f"is the same data as `{first}`, or part of it, and one array cannot play two "
                    "roles; give each its own array, or its own `column` or `columns` of a table",
                )


def most_probable(scores: Any, labels: Any, field: str, classes: Any = None) -> Any:
    """The class with the highest score in each row of an Array that has a column for each class."""
    values = scores.rows(slice(None))
    if not np.isfinite(values.max(axis=1)).all():
        raise InvalidInput(field, "holds NaN or an infinity; drop or fill those entries")
    if scores.info.integral and not (
        np.isin(values, [0, 1]).all() and values.sum(axis=1).max() == 1
    ):
        raise InvalidInput(
            field,
            f"has {values.shape[1]:,} whole numbers in each row; give one class an example, or a "
            "probability for each class",
        )
    if classes is None:
        classes = _classes_of_columns(scores, labels.categories()[0], field)
    elif len(classes) != values.shape[1]:
        raise InvalidInput("classes", f"needs one class for each column of `{field}`")
    return classes[values.argmax(axis=1)]


def _classes_of_columns(scores: Any, found: Any, field: str) -> Any:
    """By their names, such as `cat` or `p_cat`; otherwise in the order of the sorted classes."""
    count, text = scores.shape[1], found.dtype.kind == "U"
    words = {folded(str(each)): each for each in found.tolist()}
    if scores.columns and scores.columns != list(map(str, range(count))):
        names = [folded(name) for name in scores.columns]
        shared = os.path.commonprefix(names)  # noqa: RUF071 (these are not paths)
        prefix = re.match(r"(.*[\W_])?" if text else r"[^\W\d_]*[\W_]*", shared)
        for start in (0, prefix.end() if prefix else 0):
            cut = [name[start:].rstrip(")]") for name in names]
            if words.keys() <= set(cut) and text:
                return np.array([words.get(name, name) for name in cut])
            if words.keys() <= set(cut) and all(re.fullmatch(r"-?\d+", name) for name in cut):
                return np.array(list(map(int, cut)))
        if text or any(character.isdigit() for character in "".join(names)):
            raise InvalidInput(
                field,
                f"its columns {listed(scores.columns)} do not name the classes {listed(words)}; "
                "name each column after its class, or list the `classes` in their order",
            )
    if not text and np.isin(found, np.arange(count)).all():
        return np.arange(count)
    if len(found) != count:
        raise InvalidInput(
            field,
            f"has {count:,} columns for {len(found):,} classes; give one class a row, or list "
            "the `classes` in the order of the columns",
        )
    return found
