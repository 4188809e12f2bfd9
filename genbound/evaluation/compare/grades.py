"""Turns a long table, a wide one or several logs into a grade for each model and item."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.held_out import loss_range
from genbound.bounds.premises.tied_rows import Suspect, TieFinder
from genbound.data.classes import Classes, ClassName
from genbound.data.combining import FILE_COLUMN
from genbound.data.frames import quoted
from genbound.errors import FaultCode, InvalidInput
from genbound.evaluation.compare.request import MAX_MODELS, CompareRequest
from genbound.evaluation.predictions import Columns
from genbound.numerics.notation import Floats, Indices

# A table must fill a tenth of its grid of models and items, unless the grid is smaller than this.
_SMALL_GRID = 10**7
# The guard looks at this many of the main ways in which the models differ.
_CONTRASTS = 3
# Inspect numbers the items of every task from 1, so only this column tells two tasks apart.
_QUESTION = "input"


@dataclass(frozen=True, eq=False)
class GradeGrid:
    """The grades, with a row for each model and a column for each item."""

    names: list[ClassName]
    grades: Floats
    bound: float
    # Each item's cluster, numbered from 0.
    clusters: Indices | None
    # The unused columns that seem to tie items together. Their codes are for items.
    suspects: list[Suspect]
    warnings: list[str]


def read_grades(request: CompareRequest) -> GradeGrid:
    """Reads and checks the columns that the request, or the format of its logs, gives a role."""
    columns = request.columns()
    items = columns.categories("item")[1] if "item" in columns.names else np.arange(columns.size)
    values = np.stack([columns.numbers(field) for field in request.grade_columns])
    field, missing = "grade" if request.models is None else "models", np.isnan(values)
    if missing.all():
        raise InvalidInput(field, "has no value in any chosen row", code="missing_values")
    bound = loss_range(values[~missing], request.grade_bound, field, "grade_bound", "grade")
    names, models = _models(request, columns, items)
    shape = len(names), int(items.max()) + 1
    if shape[0] * shape[1] > max(10 * values.size, _SMALL_GRID):
        message = "has few values that the models share; name the column that they have in common"
        raise InvalidInput("item", message, code="mismatch")

    cells = (models * shape[1] + items).ravel()
    totals, gaps, answers = (
        np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        for weights in (np.nan_to_num(values).ravel(), missing.ravel(), None)
    )
    kept, warnings = _items_to_keep(request, names, (gaps > 0) | (answers == 0))
    grades = (totals / np.maximum(answers, 1))[:, kept].clip(0, bound)
    if repeated := np.count_nonzero(answers[:, kept] > 1):
        averaged = f"In {repeated:,} cases a model answered an item more than once; those grades"
        warnings.append(f"{averaged} are averaged, and the item counts once.")

    row_of_item = np.zeros(shape[1], dtype=np.intp)
    row_of_item[items] = np.arange(columns.size)
    leaders = row_of_item[items]
    clusters = _clusters_of_items(columns, leaders, row_of_item[kept])
    if _QUESTION in columns.table.columns and _varies_within_items(columns, _QUESTION, leaders):
        warnings.append(
            f"Column {quoted(_QUESTION)} differs between rows of one item. Check that the models "
            "answered the same questions, and not other ones with the same ids."
        )
    suspects = []
    if not request.independent_rows:
        finder = _tie_finder(columns, leaders, row_of_item[kept], clusters)
        outcomes = _outcomes(grades) if finder.has_candidates else ()
        found = {suspect.column: suspect for each in outcomes for suspect in finder.suspects(each)}
        suspects = [found[column] for column in sorted(found)]
    return GradeGrid(names, np.ascontiguousarray(grades), bound, clusters, suspects, warnings)


def _models(
    request: CompareRequest, columns: Columns, items: Indices
) -> tuple[list[ClassName], Indices]:
    """The models' names, and the model of each grade."""
    if request.models is not None:
        names: list[ClassName] = [columns.infos(field)[0].name for field in request.grade_columns]
        return names, np.arange(len(names))[:, None]
    found, models = columns.categories("model")
    names = list(Classes(found).names)
    if request.is_stacked and request.model is None:
        files, cells = columns.categories_of_column(FILE_COLUMN)[1], items * len(names) + models
        answered = np.unique(cells * (files.max() + 1) + files) // (files.max() + 1)
        if len(twice := answered[1:][np.diff(answered) == 0]):
            raise InvalidInput(
                "model",
                f"{quoted(str(names[twice[0] % len(names)]))} answers the same items in several "
                f"files. To rank the files, name column {quoted(FILE_COLUMN)}; to average a "
                f"model's runs, name column {quoted(columns.infos('model')[0].name)}",
                code="ambiguous",
            )
    if not 2 <= len(names) <= MAX_MODELS:
        raise InvalidInput(
            "model",
            f"from 2 to {MAX_MODELS} models can be ranked, and this column has {len(names):,}. For "
            "one model, use `evaluate`",
            code="too_few" if len(names) < 2 else "too_many",
        )
    return names, models


def _items_to_keep(
    request: CompareRequest, names: list[ClassName], lacking: NDArray[np.bool]
) -> tuple[Indices, list[str]]:
    """A missing grade is never dropped, nor counted as 0, unless the request says so."""
    every, common = np.arange(lacking.shape[1]), np.flatnonzero(~lacking.any(axis=0))
    if len(common) == len(every):
        return every, []
    counts = lacking.sum(axis=1)
    gaps = (
        f"{np.count_nonzero(counts):,} of the {len(names):,} models lack a grade somewhere, "
        f"{quoted(str(names[counts.argmax()]))} for {counts.max():,} of the {len(every):,} items"
    )
    if request.unanswered == "worst":
        return every, [f"{gaps}. Those count as 0."]
    if request.unanswered is None or not len(common):
        other = f'; or to "common", to keep only the {len(common):,} items that every model has'
        none = ". No item has a grade from every model, so check that the items' ids agree"
        message = (
            f'{gaps}. Set this to "worst", to count those as 0{other if len(common) else none}'
        )
        code: FaultCode = "missing_values" if request.unanswered is None else "too_few"
        raise InvalidInput("unanswered", message, code=code)
    return common, [f"{gaps}. The ranking is only for items that all of them answer."]


def _clusters_of_items(columns: Columns, leaders: Indices, rows: Indices) -> Indices | None:
    """`leaders` has, for each row, the row that stands for its item. `rows` are those kept."""
    clusters = columns.clusters()
    if clusters is None:
        return None
    if (clusters != clusters[leaders]).any():
        raise InvalidInput(
            "cluster",
            "differs between rows of one item, and an item must lie in one cluster. If items are "
            "numbered anew in each cluster, give them ids of their own",
            code="mismatch",
        )
    return np.unique(clusters[rows], return_inverse=True)[1]


def _tie_finder(
    columns: Columns, leaders: Indices, rows: Indices, clusters: Indices | None
) -> TieFinder:
    """Looks at one row for each item, and at the columns that describe an item, not an answer."""
    frame = columns.table.frame
    unused = frame.columns.keys() - columns.used
    varying = (name for name in unused if _varies_within_items(columns, name, leaders))
    scored = columns.scored(np.arange(frame.rows))[rows]
    return TieFinder(frame, {*columns.used, *varying}, scored, None, clusters)


def _varies_within_items(columns: Columns, name: str, leaders: Indices) -> bool:
    cells, scored = columns.table.frame.load(name), columns.scored(np.arange(columns.table.rows))
    return not cells.take(scored).equals(cells.take(scored[leaders]))


def _outcomes(grades: Floats) -> Iterator[Floats]:
    """How each item went: for all models, and along the main contrasts between them."""
    yield (means := grades.mean(axis=0))
    contrasts = grades - means
    contrasts -= contrasts.mean(axis=1, keepdims=True)
    spreads, directions = np.linalg.eigh(contrasts @ contrasts.T)
    # Rounded, so that items with equal grades keep equal outcomes.
    for direction in directions.T[spreads > 1e-9 * spreads[-1]][-_CONTRASTS:]:
        yield np.round(direction @ contrasts / max(grades.max(), 1e-300), 9)
