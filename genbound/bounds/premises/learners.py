"""A user's own estimator and rows, as `genbound.audit` and `genbound.self_certify` take them."""

from typing import Any

import numpy as np
from sklearn.base import clone

from genbound.bounds.premises.copies import Repeats, Rows
from genbound.data.array_info import is_sparse, plain
from genbound.data.arrays import Array, Labels
from genbound.errors import as_invalid_input


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy, with any unset `random_state` fixed, even deep in a pipeline."""
    copy = clone(estimator)
    unset = [name for name, value in copy.get_params().items() if value is None]
    copy.set_params(**{name: seed for name in unset if name.endswith("random_state")})
    return copy


def row_count(x: Any) -> int:
    return int(x.shape[0]) if hasattr(x, "shape") else len(x)


def read_labels(y: Any) -> Labels:
    with as_invalid_input("y"):
        labels = Labels.of(y)
    labels.choose("y")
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
    if isinstance(rows, Array):
        return Repeats.among(Rows(rows), natural=natural)
    repeated = np.ones(len(rows), bool)
    repeated[list({row: place for place, row in enumerate(rows)}.values())] = False
    return Repeats(repeated, natural)
