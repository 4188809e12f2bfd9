"""A user's own estimator and rows, as `genbound.audit` and `genbound.self_certify` take them."""

import inspect
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from pickle import PicklingError
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from genbound.bounds.premises.copies import MatrixRows, Repeats
from genbound.data.array_info import is_sparse, plain
from genbound.data.arrays import Array, Labels
from genbound.data.resolving import resolve_array
from genbound.errors import InvalidInput, as_invalid_input


def nested(value: Any, parent: Any = None) -> Iterator[tuple[Any, Any]]:
    """Every estimator and splitter in `value`, however deep, with the estimator that has it."""
    if isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from nested(each, parent)
    elif isinstance(value, type):
        return
    elif hasattr(value, "get_params"):
        yield value, parent
        yield from nested([value.get_params(deep=False), vars(value).get("best_estimator_")], value)
    elif hasattr(value, "get_n_splits"):
        yield value, parent


def _not_retrained(field: str) -> InvalidInput:
    return InvalidInput(
        field,
        "holds a model that was fitted beforehand and is not trained again, so it may have seen "
        "every row. Give it unfitted. If it was fitted on other rows, give its outputs as `x`, or "
        "use `evaluate`",
        code="premise",
    )


def seeded_clone(estimator: Any, seed: int, field: str) -> Any:
    """An unfitted copy, with every unset `random_state` fixed, even that of a nested `KFold`."""
    copy = clone(estimator)
    for part, _ in nested(copy):
        if isinstance(folds := vars(part).get("cv"), str) and folds == "prefit":
            raise _not_retrained(field)
        if not hasattr(part, "get_params"):
            if getattr(part, "random_state", seed) is None:
                part.random_state = seed
        # A frozen part is not copied, and stays the caller's.
        elif part.get_params(deep=False).get("random_state", seed) is None and not _is_fitted(part):
            part.set_params(random_state=seed)
    return copy


def _is_fitted(part: Any) -> bool:
    with suppress(NotFittedError, AttributeError, TypeError):
        check_is_fitted(part)
        return True
    return False


class TrainedPart(NamedTuple):
    """A part of a model that was handed to it already trained."""

    reference: weakref.ref[Any]
    # Of its state, so that a copy is recognised. None if it cannot be pickled.
    digest: str | None


def _called_by(part: Any) -> Iterator[Any]:
    """The estimators behind a part's functions, as in `FunctionTransformer(model.predict)`."""
    for function in vars(part).values():
        reached = [getattr(function, "__self__", None)]
        if inspect.isfunction(function):
            names = inspect.getclosurevars(function)
            reached = [*names.nonlocals.values(), *names.globals.values()]
        yield from (
            each for each in reached if isinstance(each, BaseEstimator) and each is not part
        )


def trained_parts(model: Any) -> list[TrainedPart]:
    """The parts that `model` did not train itself, and that learned from labels.

    Those are the contents of a `FrozenEstimator`, the members of a stack with `cv="prefit"`, and
    any that a step calls. A pipeline trains its own steps.
    """
    parts, held = [], list(nested(model))
    called = [(each, caller) for caller, _ in held for each in _called_by(caller)]
    for part, parent in held + called:
        is_handed = parent is not None and not hasattr(parent, "steps")
        if not is_handed or part is vars(parent).get("best_estimator_") or not _is_fitted(part):
            continue
        if is_classifier(part) or is_regressor(part) or get_tags(part).target_tags.required:
            digest = None
            with suppress(PicklingError, TypeError):
                # A neighbours' search tree counts its queries, so it is left out.
                digest = joblib.hash(vars(part) | {"_tree": None})
            parts.append(TrainedPart(weakref.ref(part), digest))
    return parts


def check_retrained(
    first: Sequence[TrainedPart], second: Sequence[TrainedPart], field: str
) -> None:
    """Refuse a learner if its fits on different data have one of `trained_parts` in common."""
    for one, other in product(first, second):
        is_same = one.reference() is not None and one.reference() is other.reference()
        if is_same or (one.digest is not None and one.digest == other.digest):
            raise _not_retrained(field)


def has_class_scores(model: Any) -> bool:
    """Whether `decision_function` scores each class. An SVC may score each pair of them instead."""
    by_pair = (getattr(part, "decision_function_shape", "") == "ovo" for part, _ in nested(model))
    is_binary = len(getattr(model, "classes_", ())) == 2
    return hasattr(model, "decision_function") and (is_binary or not any(by_pair))


def row_count(x: Any) -> int:
    """The number of rows of an array, a table or a list."""
    return int(x.shape[0]) if hasattr(x, "shape") else len(x)


def read_labels(y: Any) -> Labels:
    """The argument `y` as checked labels."""
    labels: Labels = resolve_array(Labels, y, "y")
    labels.check("y")
    return labels


def comparable_rows(x: Any) -> Array | list[bytes]:
    """A matrix; or how each row prints, if the rows are not finite numbers, as texts are not."""
    if isinstance(x, list | tuple) and isinstance(x[0], str):
        return [repr(row).encode() for row in x]
    with as_invalid_input("x"):
        values: Any = x if is_sparse(x) else plain(x)
    if values.dtype.kind in "biuf":
        matrix = Array(values if is_sparse(values) else values.reshape(len(values), -1))
        if matrix.info.finite:
            return matrix
    rows = values.toarray() if is_sparse(values) else values
    return [repr(row).encode() for row in rows.tolist()]


def find_repeats(rows: Array | list[bytes], *, natural: bool) -> Repeats:
    """Which of the `comparable_rows` repeat another."""
    if isinstance(rows, Array):
        return Repeats.among(MatrixRows(rows), natural=natural)
    repeated = np.ones(len(rows), bool)
    repeated[list({row: place for place, row in enumerate(rows)}.values())] = False
    return Repeats(repeated, natural)
