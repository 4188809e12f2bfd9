"""Looks in a table of predictions for ids that repeat, whose rows would not be independent."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool

from genbound.data.column_info import ID_NAME
from genbound.data.frames import quoted
from genbound.evaluation.predictions import Columns
from genbound.numerics.notation import Indices

IndependentRows = Annotated[
    StrictBool,
    Field(
        description="True if the rows are independent although a column of ids, such as "
        "`patient_id`, repeats its values. Without this or `cluster`, nothing is then certified."
    ),
]

# What rows are usually gathered by. Even without a sign of it, a rare one may be all wrong.
_SOURCE_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|user|customer|speaker|session|doc|document)"
    r"[ _.-]?(id|no|number)?"
)
# Any other id with no more values than this is taken for a category, such as a site.
_MOST_CATEGORIES = 20
# Repeats matter if they could raise a mean's variance by this share, or are seen to.
_MOST_EXTRA_VARIANCE = 0.2
_SAMPLED_ROWS = 20_000


def doubt_independence(
    columns: Columns, outcomes: Sequence[NDArray[Any]], *, declared: bool
) -> str | None:
    """Why the rows cannot be taken as independent, if so. `outcomes` say how they fared."""
    if declared:
        return None
    for name in _unused_ids(columns):
        ids = _numbered(columns, name)
        rows: slice | Indices = slice(None)
        if (clusters := columns.clusters()) is not None:
            # Only an id that spans several clusters is left to doubt.
            rows = np.unique(ids * (clusters.max() + 1) + clusters, return_index=True)[1]
        sizes = np.bincount(ids[rows])
        if len(sizes) == 1 or sizes @ sizes <= (1 + _MOST_EXTRA_VARIANCE) * sizes.sum():
            continue
        # A cluster's sessions are often numbered 1, 2, 3, and then have only the number in common.
        is_ordinal = clusters is not None and sizes.sum() > clusters.max() + 1
        is_ordinal = is_ordinal and name.lower().startswith("session")
        if (_SOURCE_NAME.fullmatch(name) and not is_ordinal) or (
            len(sizes) > _MOST_CATEGORIES
            and any(_are_alike(each[rows], ids[rows]) for each in outcomes)
            and not _restates_a_column(columns, ids)
        ):
            return (
                f"Column {quoted(name)} repeats its values, and rows that share one may be "
                "right or wrong together. Name it as `cluster`; or, if the rows are independent "
                "draws all the same, set `independent_rows`."
            )
    return None


def _unused_ids(columns: Columns) -> list[str]:
    """Those that repeat within a sample of the rows, which spares a pass over unique ones."""
    frame, rows = columns.table.frame, columns.table.rows
    assert frame is not None
    used = {frame.lookup(name) for name in columns.names.values() if isinstance(name, str)}
    found = []
    for name, info in frame.columns.items():
        is_id = ID_NAME.fullmatch(name) or _SOURCE_NAME.fullmatch(name)
        if is_id and name not in used and info.type in ("integer", "number", "text"):
            sample = np.random.default_rng(0).choice(rows, min(rows, _SAMPLED_ROWS), replace=False)
            cells = frame.load(name).take(sample).drop_null()
            if len(cells.unique()) < len(cells):
                found.append(name)
    return found


def _numbered(columns: Columns, name: str) -> Indices:
    """Each scored row's id as a number from 0. A row without one is on its own."""
    frame = columns.table.frame
    assert frame is not None
    cells = frame.load(name).dictionary_encode()
    places = cells.indices.fill_null(-1).to_numpy()
    blank = cells.dictionary.index("").as_py() if frame.columns[name].type == "text" else -1
    ids = np.where((places < 0) | (places == blank), -1 - np.arange(len(places)), places)
    return np.unique(ids if columns.kept is None else ids[columns.kept], return_inverse=True)[1]


@np.errstate(all="ignore")
def _are_alike(outcomes: NDArray[Any], ids: Indices) -> bool:
    """Whether outcomes that share an id go together, by far more than luck explains."""
    deviations = outcomes - outcomes.mean()
    sums, squares = np.bincount(ids, deviations), np.bincount(ids, deviations**2)
    extra_variance = sums @ sums - squares.sum()
    luck = np.sqrt(2 * (squares @ squares - np.sum(deviations**4)))
    return bool(extra_variance > max(4 * luck, _MOST_EXTRA_VARIANCE * squares.sum()))


def _restates_a_column(columns: Columns, ids: Indices) -> bool:
    """As `class_id` does the label."""
    for field in {"label", "prediction", "group"} & columns.arrays.keys():
        found, codes = columns.categories(field)
        if len(found) == ids.max() + 1 == len(np.unique(ids * len(found) + codes)):
            return True
    return False
