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
from genbound.evaluation.predictions import QUESTION_COLUMN, Columns
from genbound.numerics.notation import Floats, Indices

# A table must fill a tenth of its grid of models and items, unless the grid is smaller than this.
_SMALL_GRID = 10**7
# The guard looks at this many of the main ways in which the models differ.
_CONTRASTS = 3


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

    clusters = _clusters_of_items(columns, items, kept)
    has_questions = QUESTION_COLUMN in columns.table.columns
    if has_questions and _describing_rows(columns, QUESTION_COLUMN, items) is None:
        warnings.append(
            f"Column {quoted(QUESTION_COLUMN)} differs between rows of one item. Check that the "
            "models answered the same questions, and not other ones with the same ids."
        )
    finders = [] if request.independent_rows else [*_tie_finders(columns, items, kept, clusters)]
    found = {
        suspect.column: suspect
        for outcomes in (_outcomes(grades) if finders else ())
        for finder in finders
        for suspect in finder.suspects(outcomes)
    }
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
        none = ". No item has a grade from every model: drop such models, or check that ids agree"
        message = (
            f'{gaps}. Set this to "worst", to count those as 0{other if len(common) else none}'
        )
        code: FaultCode = "missing_values" if request.unanswered is None else "too_few"
        raise InvalidInput("unanswered", message, code=code)
    return common, [f"{gaps}. The ranking is only for items that all of them answer."]


def _clusters_of_items(columns: Columns, items: Indices, kept: Indices) -> Indices | None:
    """The cluster of each item that is kept. One row of an item is enough to name it."""
    clusters = columns.clusters()
    if clusters is None:
        return None
    rows = _describing_rows(columns, columns.infos("cluster")[0].name, items)
    if rows is None:
        raise InvalidInput(
            "cluster",
            "differs between rows of one item, and an item must lie in one cluster. If items are "
            "numbered anew in each cluster, give them ids of their own",
            code="mismatch",
        )
    if lacking := np.count_nonzero(clusters[rows[kept]] < 0):
        message = f"has no value for {lacking:,} of the items; give each item its cluster"
        raise InvalidInput("cluster", message, code="missing_values")
    return np.unique(clusters[rows[kept]], return_inverse=True)[1]


def _tie_finders(
    columns: Columns, items: Indices, kept: Indices, clusters: Indices | None
) -> Iterator[TieFinder]:
    """One for each unused column that describes an item, not an answer, and could be an id."""
    frame = columns.table.frame
    for name in frame.columns.keys() - columns.used:
        if (rows := _describing_rows(columns, name, items)) is not None:
            scored = columns.scored(np.arange(frame.rows))[rows[kept]]
            finder = TieFinder(frame, frame.columns.keys() - {name}, scored, None, clusters)
            if finder.has_candidates:
                yield finder


def _describing_rows(columns: Columns, name: str, items: Indices) -> Indices | None:
    """For each item, a row that holds its value in this column; None if an item has two values.

    A missing cell is no second value, since only some of the stacked files may have the column.
    """
    cells = columns.table.frame.load(name).take(columns.scored(np.arange(columns.table.rows)))
    filled = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False))
    rows = np.zeros(items.max() + 1, dtype=np.intp)
    rows[items] = np.arange(len(items))
    rows[items[filled]] = filled
    return rows if cells.take(filled).equals(cells.take(rows[items[filled]])) else None


def _outcomes(grades: Floats) -> Iterator[Floats]:
    """How each item went: for all models, and along the main contrasts between them."""
    yield (means := grades.mean(axis=0))
    contrasts = grades - means
    contrasts -= contrasts.mean(axis=1, keepdims=True)
    spreads, directions = np.linalg.eigh(contrasts @ contrasts.T)
    # Rounded, so that items with equal grades keep equal outcomes.
    for direction in directions.T[spreads > 1e-9 * spreads[-1]][-_CONTRASTS:]:
        yield np.round(direction @ contrasts / max(grades.max(), 1e-300), 9)
