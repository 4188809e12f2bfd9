"""Turns the columns of a request's table into the arrays that the metrics are computed from."""

from dataclasses import dataclass, field

import numpy as np

from genbound.bounds.premises.held_out import CODED_APART, check_not_read_off, loss_range
from genbound.data.classes import Classes, ClassName
from genbound.data.frames import listed, quoted
from genbound.errors import InvalidInput
from genbound.evaluation.dependence import checked_largest_cluster
from genbound.evaluation.evaluate.doubts import baseline_warnings
from genbound.evaluation.evaluate.label_sets import LabelSets
from genbound.evaluation.evaluate.metrics import Task
from genbound.evaluation.evaluate.request import MAX_GROUPS, EvaluateRequest
from genbound.evaluation.evaluate.rows import Scope, ScoredRows
from genbound.evaluation.measures import unlike_the_rest
from genbound.evaluation.predictions import QUESTION_COLUMN, Columns
from genbound.evaluation.prevalence import prevalence_range
from genbound.numerics.notation import Floats


@dataclass(eq=False)
class ScoredTable:
    """A request's table as it is scored: its rows, and the names behind their numbers."""

    request: EvaluateRequest
    columns: Columns
    rows: ScoredRows
    task: Task | None
    classes: Classes | None = None
    groups: Classes | None = None
    # The column whose values are the clusters.
    cluster_column: str | None = None
    warnings: list[str] = field(default_factory=list)

    def class_name(self, place: int | None) -> ClassName | None:
        """The name of the class that has this number."""
        return None if self.classes is None or place is None else self.classes.names[place]


def read(request: EvaluateRequest) -> ScoredTable:
    """Reads and checks every column that the request, or the format of its log, gives a role."""
    request = _with_roles_of_log(request.with_grade_of_log())
    columns = request.columns()
    rows = ScoredRows(columns.size, Scope(growing=request.growing))
    table = ScoredTable(request, columns, rows, _task(request, columns))
    _read_clusters(table)
    if table.task is not None:
        readers = {"classification": _read_classes, "multilabel": _read_label_sets}
        readers |= {"regression": _read_errors}
        readers[table.task](table)
    if request.grade is not None:
        _read_grades(table)
    if request.loss is not None:
        _read_losses(table)
    if request.group is not None:
        _read_groups(table)
    if request.judge is not None:
        _check_spread_of_checked_rows(table)
    if request.prevalence is not None:
        _read_prevalence(table)
    rows.note_kinds_of_values()
    table.warnings += columns.warnings()
    if not request.weak_baseline:
        values = columns.numbers("baseline") if rows.baseline_errors is not None else None
        table.warnings += baseline_warnings(rows, values)
    return table


def _with_roles_of_log(request: EvaluateRequest) -> EvaluateRequest:
    """A log's models are never pooled, and the epochs of one of its items are a cluster."""
    for name in request.columns_with_role("model"):
        models = request.columns().categories_of_column(name)[0]
        if len(models) > 1:
            raise InvalidInput(
                "where",
                f"the log has several models, {listed(map(str, models))}; choose one by its value "
                f"in column {quoted(name)}, or rank them with `compare`",
                code="ambiguous",
            )
    for name in request.columns_with_role("item") if request.cluster is None else ():
        items, codes = request.columns().categories_of_column(name)
        if len(items) < len(codes) or any(claim.k for claim in request.claims):
            return request.model_copy(update={"cluster": name, "per": request.per or "cluster"})
    return request


def _read_clusters(table: ScoredTable) -> None:
    request, columns, rows = table.request, table.columns, table.rows
    rows.clusters, largest = columns.clusters(), request.largest_cluster
    rows.largest_cluster = checked_largest_cluster(rows.clusters, request.per, largest)
    if rows.clusters is None:
        return
    table.cluster_column = columns.infos("cluster")[0].name
    # In a log, a wider `cluster` may hold several questions.
    items = request.columns_with_role("item")
    rows.questions = columns.categories_of_column(items[0])[1] if items else rows.clusters
    asked, reference = columns.table.columns.get(QUESTION_COLUMN), columns.table.reference
    if items and reference and reference.stack and asked and asked.type != "list":
        cells = columns.table.frame.load(QUESTION_COLUMN).dictionary_encode(null_encoding="encode")
        pairs = rows["questions"] * len(cells.dictionary) + columns.scored(cells.indices.to_numpy())
        rows.questions = np.unique(pairs, return_inverse=True)[1]


def _task(request: EvaluateRequest, columns: Columns) -> Task | None:
    if request.prediction is None and request.score is None:
        return None
    if request.has_label_sets:
        return "multilabel"
    task, claimed = request.task, {claim.definition.task for claim in request.claims}
    if task is None and (request.error_bound is not None or "regression" in claimed):
        task = "regression"
    if task is None and columns.has_fractions("label"):
        task = "regression"
    predicted = ["prediction", "baseline"] if request.compared == "prediction" else ["prediction"]
    for name in filter(columns.has_fractions, predicted if task != "regression" else []):
        values, found = columns.categories(name)[0], columns.categories("label")[0]
        like_scores = len(found) <= 2 or (values.min() >= 0 and values.max() <= 1)
        if task != "classification" and not like_scores and found.dtype.kind != "U":
            task = "regression"
        elif task != "regression" and not columns.has_fractions("label"):
            cure = "Give probabilities as `score`, with a `threshold` for accuracy and recall"
            if name == "baseline":
                cure = "Give the baseline's predicted classes, or claim `auc_gain` for its scores"
            raise InvalidInput(
                name,
                f"holds fractions, but the labels are classes. {cure}; for a regression, set "
                "`task`",
                code="wrong_type",
            )
    if task == "regression" and request.score is not None:
        message = "is for classes, and this is a regression; see `task`"
        raise InvalidInput("score", message, code="conflict")
    return task or "classification"


def _allow_unanswered(table: ScoredTable, name: str, missing: np.ndarray) -> None:
    """Rows without an answer are never dropped, and are counted as wrong only if so asked."""
    if not (count := np.count_nonzero(missing)):
        return
    column = quoted(table.columns.infos(name)[0].name)
    gaps = f"column {column} has a missing value in {count:,} of {len(missing):,} rows"
    if table.request.unanswered == "worst":
        table.warnings.append(f"{gaps}, which count as wrong.")
        if name == "baseline":
            table.rows.baseline_gaps = missing
        return
    cure = 'to count those as wrong, set `unanswered` to "worst"'
    if name == "grade":
        cure += "; if only a random part was graded, name a `judge` for all rows"
    first = table.columns.scored(np.arange(table.columns.table.rows))[missing.argmax()] + 1
    raise InvalidInput(name, f"{gaps}, first in row {first}; {cure}", code="missing_values")


def _read_classes(table: ScoredTable) -> None:
    request, columns, rows = table.request, table.columns, table.rows
    table.classes = classes = columns.classes("label", request.classes)
    rows.labels = labels = columns.categories("label")[1]
    predicted = {
        name: columns.predicted(name, classes, request.classes)
        for name in ("prediction", "baseline")
        if name in columns.names and (name == "prediction" or request.compared == "prediction")
    }
    if 10 * np.count_nonzero(predicted.get("prediction", labels) >= classes.own) > columns.size:
        table.warnings.append(CODED_APART)
    if request.score is None:
        positive = classes.positive(request.positive_label)
    else:
        rows.scores, positive = (
            columns.numbers("score"),
            classes.needed_positive(request.positive_label),
        )
        rows.baseline_scores = columns.numbers("baseline") if request.compared == "score" else None
        if request.threshold is not None:
            _make_two(classes)
            is_positive = rows.scores >= request.threshold
            predicted["prediction"] = np.where(is_positive, positive, 1 - positive)
    for place, claim in enumerate(request.claims):
        if claim.class_ is not None:
            classes.find_class(claim.class_, f"claims.{place}.class")
    count = len(classes.names)
    for name, predictions in predicted.items():
        _allow_unanswered(table, name, missing := predictions < 0)
        # Of two classes, a wrong answer is the other one. Of more, it is none of them.
        predictions[missing] = 1 - labels[missing] if count == 2 else count
    rows.predictions = predicted.get("prediction")
    rows.baseline_predictions = predicted.get("baseline")
    rows.scope.positive = positive
    rows.grade_predictions()
    _count_classes(table)


def _count_classes(table: ScoredTable) -> None:
    assert table.classes is not None
    scope, predictions = table.rows.scope, table.rows.predictions
    scope.class_count, scope.labelled_classes = len(table.classes.names), range(table.classes.own)
    scope.seen_classes = list(scope.labelled_classes)
    own = table.classes.own
    if table.request.classes is None and predictions is not None and scope.class_count > own:
        strays = np.flatnonzero(np.bincount(predictions)[own : scope.class_count])
        scope.seen_classes += (own + strays).tolist()


def _make_two(classes: Classes) -> None:
    if len(classes.names) > 2:
        raise InvalidInput(
            "threshold",
            f"decides between two classes, and there are {len(classes.names):,}; give "
            "`prediction`, or labels that only say whether a row is positive",
            code="conflict",
        )
    if len(classes.names) == 1:
        classes.add(f"not {classes.names[0]}")


def _read_label_sets(table: ScoredTable) -> None:
    request, rows = table.request, table.rows
    sets = LabelSets(table.columns, request.classes)
    table.classes, rows.labels = sets.classes, sets.members("label")
    if request.prediction is not None:
        rows.predictions = sets.members("prediction")
    if request.score is not None:
        rows.scores = sets.scores("score")
        if request.threshold is not None:
            rows.predictions = np.asfortranarray(rows.scores >= request.threshold)
    if request.compared == "prediction":
        rows.baseline_predictions = sets.members("baseline")
    elif request.compared == "score":
        rows.baseline_scores = sets.scores("baseline")
    if request.positive_label is not None:
        rows.scope.positive = sets.classes.find(request.positive_label, "positive_label")
    rows.grade_predictions()
    _count_classes(table)


def _read_errors(table: ScoredTable) -> None:
    columns, rows, bound = table.columns, table.rows, table.request.error_bound
    rows.values = values = columns.numbers("label")

    @np.errstate(over="ignore")
    def errors(name: str) -> Floats:
        found = np.abs(columns.numbers(name) - values)
        if bound is not None and found.max() > bound:
            raise InvalidInput(
                "error_bound",
                f"`{name}` is off by {found.max():.9g} in one row; set this to the most that an "
                "error can ever be, not the most seen. Without such a limit, use `error_quantile`",
                code="out_of_range",
            )
        if found.max() > 1e150:
            message = "is off by more than 1e150; rescale the columns"
            raise InvalidInput(name, message, code="out_of_range")
        if bound is not None:
            check_not_read_off(found.max(keepdims=True), bound, "error")
        return found

    rows.errors, rows.scope.error_bound = errors("prediction"), bound or np.inf
    if table.request.compared == "prediction":
        if bound is None:
            message = "is needed to compare with `baseline`; add it"
            raise InvalidInput("error_bound", message, code="required")
        rows.baseline_errors = errors("baseline")


def _bounded(table: ScoredTable, name: str, kind: str, *, in_part: bool = False) -> Floats:
    """A column of grades or losses, in range. If it is given only `in_part`, gaps stay NaN."""
    values, declared = table.columns.numbers(name), getattr(table.request, f"{kind}_bound")
    missing = np.isnan(values)
    if missing.all():
        raise InvalidInput(name, "has no value in any scored row", code="missing_values")
    bound = loss_range(values[~missing], declared, name, f"{kind}_bound", kind)
    if in_part or not missing.any():
        return values
    _allow_unanswered(table, name, missing)
    return np.where(missing, bound if kind == "loss" else 0, values)


def _read_losses(table: ScoredTable) -> None:
    rows = table.rows
    rows.losses, rows.scope.loss_bound = (
        _bounded(table, "loss", "loss"),
        table.request.loss_bound or 1,
    )
    if table.request.compared == "loss":
        rows.baseline_losses = _bounded(table, "baseline", "loss")


def _read_grades(table: ScoredTable) -> None:
    request, rows = table.request, table.rows
    rows.scope.grade_bound = request.grade_bound or 1
    rows.grades = _bounded(table, "grade", "grade", in_part=request.has("judge"))
    if request.compared == "grade":
        in_part, unchecked = request.has("baseline_judge"), np.isnan(rows.grades)
        if not in_part and unchecked.any():
            _refuse_baseline_of_checked_rows(table.columns.numbers("baseline")[unchecked])
        rows.baseline_grades = _bounded(table, "baseline", "grade", in_part=in_part)
    if request.has("judge"):
        rows.judge = _judges_grades(table, "judge")
        # A baseline that is graded in every row is its own judge.
        has_own = request.has("baseline_judge")
        rows.baseline_judge = (
            _judges_grades(table, "baseline_judge") if has_own else rows.baseline_grades
        )


def _refuse_baseline_of_checked_rows(unchecked: Floats) -> None:
    """Such gaps are not unanswered rows: counted as 0, they would inflate the gain."""
    if np.isnan(unchecked).all():
        message = "is given only for the checked rows; name a `baseline_judge` for all rows"
        raise InvalidInput("baseline", message, code="missing_values")


def _judges_grades(table: ScoredTable, name: str) -> Floats:
    """They may have fractions where the true grades have none, but not another range."""
    grades, bound = table.columns.numbers(name), table.rows.scope.grade_bound
    if gaps := np.count_nonzero(np.isnan(grades)):
        # Were these rows left unchecked too, the limits would be for the answered rows alone.
        raise InvalidInput(
            name,
            f"has a missing value in {gaps:,} of {len(grades):,} rows. Give a row without an "
            "answer 0 here, and also 0 as its true grade if it is among those drawn for checking",
            code="missing_values",
        )
    if grades.min() < 0 or grades.max() > bound:
        raise InvalidInput(
            name,
            f"runs from {grades.min():g} to {grades.max():g}, and a grade from 0 to {bound:g}; put "
            "it on the scale of `grade`, or set `grade_bound`",
            code="out_of_range",
        )
    return grades


def _read_groups(table: ScoredTable) -> None:
    found, codes = table.columns.categories("group")
    if len(found) > MAX_GROUPS:
        raise InvalidInput(
            "group",
            f"has {len(found):,} values, and at most {MAX_GROUPS:,} groups fit; put them into "
            "bins, or name a column of ids as `cluster`",
            code="too_many",
        )
    table.groups = table.columns.classes("group", table.request.groups)
    table.rows.groups, table.rows.scope.group_count = codes.astype(np.int16), table.groups.own


def _check_spread_of_checked_rows(table: ScoredTable) -> None:
    """A random part has about its share of each group, and of each word in any other column."""
    columns, units = table.columns, table.rows.clusters
    # Whole clusters are checked, so one row stands for each.
    rows = slice(None) if units is None else np.unique(units, return_index=True)[1]
    checked = ~np.isnan(table.rows["grades"][rows])
    coded = {} if table.groups is None else {columns.infos("group")[0].name: table.rows["groups"]}
    for name, info in sorted(columns.table.columns.items()):
        if info.type == "text" and not info.missing and name not in columns.used:
            words = columns.scored(columns.word_numbers(name))
            # A column whose words set the checked rows apart only records who checked them.
            if np.isin(words[rows][checked], words[rows][~checked]).any():
                coded[name] = words
    for name, codes in coded.items():
        # By size, so that the values' names play no part.
        sizes = np.argsort(np.argsort(np.bincount(codes[rows]), kind="stable"))[codes[rows]]
        if unlike_the_rest(checked, sizes):
            raise InvalidInput(
                "grade",
                "the rows that have a grade are plainly not a random part: some values of column "
                f"{quoted(name)} have far more than their share. Draw them at random from all "
                "rows, or evaluate each value alone with `where`. If the column was filled in by "
                "those who graded, remove it",
                code="premise",
            )


def _read_prevalence(table: ScoredTable) -> None:
    scope, given = table.rows.scope, table.request.prevalence
    if table.task != "classification" or scope.class_count != 2:
        message = "needs labels and predictions of exactly two classes; see `classes`"
        raise InvalidInput("prevalence", message, code="unsupported")
    if scope.positive is None:
        assert table.classes is not None
        names = listed(map(str, table.classes.names))
        message = f"is needed to say whose share `prevalence` is; give one of {names}"
        raise InvalidInput("positive_label", message, code="required")
    assert given is not None
    scope.prevalence = prevalence_range(given)
