"""Refuses what would pass for data but probably is not: ids, unclaimed labels and totals."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.errors import InvalidInput
from genbound.files.columns import Roles
from genbound.files.upload import ReadOptions

_ID_NAME = re.compile(
    r"(?i:id|idx|index|#|no\.?|nr\.?|row|row[ _]?(number|num|no|id)|unnamed: \d+|.*[ _.-]id)"
    r"|.*[a-z]I[dD]"
)
_TOTALS_NAME = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average|avg|median|all):?")
_SAMPLE_ROWS = 1000
# Fewer rows may count up by chance.
FEWEST_COUNTED_ROWS = 5


def counts_rows(values: NDArray[Any]) -> bool:
    return values[0] in (0, 1) and np.array_equal(values, np.arange(len(values)) + values[0])


def check_features(x: NDArray[Any], roles: Roles, options: ReadOptions) -> list[str]:
    """Raise if a column of `x` may be an id or the labels. Returns notes for the user."""
    _refuse_ids(x, roles)
    if options.label is not None or roles.label is not None:
        return []
    _refuse_unclaimed_labels(x[:_SAMPLE_ROWS], roles)
    return ["No `label` was given and no column looks like one, so all are features."]


def _refuse_ids(x: NDArray[Any], roles: Roles) -> None:
    columns = roles.columns
    # A column with a name gets more benefit of the doubt.
    enough = len(x) >= FEWEST_COUNTED_ROWS * (2 if columns.names else 1) and x.shape[1] > 1
    counting = np.flatnonzero((x[-1] >= len(x) - 1) & (x[-1] <= len(x)) & enough)
    counters = {roles.features[i] for i in counting if counts_rows(x[:, i])}
    for column in roles.features:
        named = _ID_NAME.fullmatch(name := columns.name(column))
        if (named or column in counters) and column not in roles.kept:
            cause = "is named like an id" if named else "counts the rows"
            raise InvalidInput(
                "drop",
                f"{columns.describe(column)} {cause}, so it is probably not a feature; "
                f"give `drop={name}` to leave it out, or `keep={name}` to use it",
            )


def _refuse_unclaimed_labels(x: NDArray[Any], roles: Roles) -> None:
    whole = np.flatnonzero((x == np.rint(x)).all(axis=0)).tolist()
    # Labels are usually last, and otherwise first.
    for index in whole[-1:] + whole[:-1]:
        column = roles.features[index]
        if column not in roles.kept and len(np.unique(x[:, index])) <= 0.75 * len(x):
            raise InvalidInput(
                "label",
                f"{roles.columns.describe(column)} repeats whole numbers, as labels do; name the "
                "column that holds the labels, or give `label=none` if all are features",
            )


def refuse_totals(x: NDArray[Any], words: list[str], line: int) -> None:
    """`words` are the cells of the last row, on `line`, that no row above it shares."""
    named = any(_TOTALS_NAME.fullmatch(word) for word in words)
    if named or _sums_the_rest(x):
        raise InvalidInput(
            "skip_footer",
            f"row {line} looks like {'a summary' if named else 'the sum'} of the rows above it; "
            "give `skip_footer=1` to leave it out, or `skip_footer=0` if it is a sample",
        )


def _sums_the_rest(x: NDArray[Any]) -> bool:
    # With fewer terms or columns than these, small whole numbers add up by chance.
    if len(x) < (4 if x.shape[1] > 1 else 10):
        return False
    with np.errstate(all="ignore"):
        if not np.allclose(x[:-1].sum(axis=0), x[-1], rtol=1e-3, atol=1e-9):
            return False
    return bool((np.count_nonzero(x[:-1, x[-1] != 0], axis=0) >= 3).any())
