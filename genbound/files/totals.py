"""Notices a last row that sums up the others, which would otherwise count as a sample."""

import re
from typing import Any

import numpy as np

from genbound.data.column_facts import RowNumber, first_with
from genbound.errors import InvalidInput
from genbound.files.upload import Upload

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt):?")
# These are classes too, such as the leukaemia ALL and the rating "average".
_AVERAGE = re.compile(r"(?i)(mean|average|avg|median|all|overall):?")


def refuse_totals(upload: Upload, row_number: RowNumber) -> None:
    """Ask for `skip_footer` if the table's last row is named as a summary is, or adds up."""
    numbers, named, averaged = [], False, False
    for info, column in zip(upload.columns or (), upload.table.columns, strict=True):
        cells = column.chunk(0)
        last = cells[-1].as_py()
        if info.type == "text" and last and first_with(cells, last) == len(cells) - 1:
            among_ids = len(cells.dictionary) + cells.null_count == len(cells) > 5
            averaged |= bool(_AVERAGE.fullmatch(last))
            named |= bool(_TOTAL.fullmatch(last) or (among_ids and _AVERAGE.fullmatch(last)))
        elif info.type in ("integer", "number") and last is not None and not info.is_index:
            numbers.append(cells.drop_null().to_numpy() if cells.null_count else cells.to_numpy())
    with np.errstate(all="ignore"):
        named = named or (averaged and all(map(_ends_in_summary, numbers)))
        if not numbers or not (named or _all_add_up(numbers)):
            return
    raise InvalidInput(
        "skip_footer",
        f"row {row_number(len(upload.table) - 1)} looks like "
        f"{'a summary' if named else 'the sum'} of the rows above it; give `skip_footer=1` to "
        "leave it out, or `skip_footer=0` if it is a sample",
        code="ambiguous",
    )


def _ends_in_summary(values: Any) -> bool:
    rest, last = values[:-1], values[-1]
    summaries = (summary(rest) for summary in (np.sum, np.mean, np.median) if len(rest))
    return any(np.isclose(each, last, rtol=1e-2) or round(each, 2) == last for each in summaries)


def _all_add_up(columns: list[Any]) -> bool:
    filled = [values for values in columns if values[-1] and np.isfinite(values[-1])]
    # With fewer terms or columns than these, small whole numbers add up by chance.
    if not filled or max(map(len, filled)) < (4 if len(filled) > 1 else 10):
        return False
    adds_up = all(np.isclose(each[:-1].sum(), each[-1], rtol=1e-3) for each in columns)
    return adds_up and any(np.count_nonzero(values[:-1]) >= 3 for values in filled)
