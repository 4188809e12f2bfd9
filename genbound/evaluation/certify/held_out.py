"""Certifies the mean loss on held-out examples, which `evaluate` reads and guards."""

import re
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.held_out import MEAN_SOURCE, held_out_figures
from genbound.bounds.premises.verdicts import summarize
from genbound.data.arrays import Array
from genbound.data.frames import Frame, distinct_names, quoted
from genbound.data.tables import Table
from genbound.errors import FaultCode, InvalidInput
from genbound.evaluation.certify.schema import CertifyRequest, CertifyResult
from genbound.evaluation.evaluate.quantities import Quantity
from genbound.evaluation.evaluate.reading import ScoredTable, read
from genbound.evaluation.evaluate.request import EvaluateRequest, check
from genbound.evaluation.evaluate.rows import Key
from genbound.evaluation.evaluate.verdicts import Gate
from genbound.reports.quoting import quote, quote_confidence

# The fields of `evaluate`, and what `certify` calls them.
_FIELDS = {"loss": "losses", "prediction": "predictions", "label": "labels"}


def certify_held_out(request: CertifyRequest) -> CertifyResult:
    """An upper limit on the risk, which is only an estimate if the rows seem tied together."""
    table = _read(request)
    gate, rows = Gate(table), table.rows
    losses = ~rows["grades"] if rows.losses is None else rows.losses
    doubt = _doubt(table, gate)
    figures = held_out_figures(losses, rows.scope.loss_bound, request.delta, request.candidates)
    mean, warnings = figures.terms["empirical_risk"], _warnings(table, gate, losses)
    compared = (
        f", as one of {request.candidates:,} models compared" if request.candidates > 1 else ""
    )
    confidence, limit = quote_confidence(figures.confidence), quote(figures.value)
    verdict = f"With {confidence} confidence the model's risk is at most {limit}."
    if doubt:
        verdict = f"There is no certificate.\n{doubt}"
    measured = f"The mean loss on {len(losses):,} held-out examples is {mean:.4g}{compared}."
    return CertifyResult(
        summary=summarize(f"{verdict}\n{measured}", warnings),
        warnings=warnings,
        method="clopper-pearson" if "errors" in figures.terms else "bounded-loss",
        n=len(losses),
        empirical_risk=mean,
        certificate=replace(figures, estimated=doubt is not None).bound(MEAN_SOURCE),
    )


def _read(request: CertifyRequest) -> ScoredTable:
    """As `evaluate` would read the same columns. A refusal names this request's own fields."""
    given = {field: getattr(request, own) for field, own in _FIELDS.items()}
    table, names = _as_table({field: each for field, each in given.items() if each is not None})
    fields = {"loss_bound", "ignore_padding", "independent_rows"}
    task = None if request.losses is not None else "classification"
    evaluation = EvaluateRequest(
        table=table, task=task, **names, **request.model_dump(include=fields)
    )
    try:
        check(evaluation)
        return read(evaluation)
    except InvalidInput as error:
        fault = error.faults[0]
        message = re.sub(r"(?<=`)\w+(?=`)", lambda word: _own_name(word[0]), fault.message)
        code = cast(FaultCode, fault.code)
        raise InvalidInput(_own_name(fault.field), message, code=code) from None


def _own_name(field: str) -> str:
    return _FIELDS.get(field, field)


def _as_table(arrays: dict[str, Array]) -> tuple[Table, dict[str, Any]]:
    """The arrays beside the other columns of the tables that they came from, and their names."""
    sources = [array.source_rows for array in arrays.values() if array.source_rows]
    columns = [_column(array, _FIELDS[field]) for field, array in arrays.items()]
    known = [(rows.frame, name) for rows in sources for name in rows.used]
    for frame, name in ((rows.frame, name) for rows in sources for name in rows.frame.columns):
        # Two arrays may come from one table, or from two that share a column.
        namesakes = (other for other, other_name in known + columns if other_name == name)
        if not any(f is frame or f.load(name).equals(frame.load(name)) for f in namesakes):
            columns.append((frame, name))
    named = dict(zip(distinct_names([name for _, name in columns]), columns, strict=True))
    frame = Frame(
        {new: f.columns[old].model_copy(update={"name": new}) for new, (f, old) in named.items()},
        columns[0][0].rows,
        lambda name: named[name][0].raw_column(named[name][1]),
    )
    return Table(frame), dict(zip(arrays, named, strict=False))


def _column(array: Array, field: str) -> tuple[Frame, str]:
    """The table's column that the array is; or else a new one."""
    rows = array.source_rows
    if rows is not None and len(rows.used) == 1:
        (name,) = rows.used
        if rows.frame.columns[name].width is None:
            return rows.frame, name
    return Frame.of({field: array.dense(None)}), field


def _doubt(table: ScoredTable, gate: Gate) -> str | None:
    if table.cluster_column is not None:
        return "The log repeats its items, so its rows are not independent; give it to `evaluate`."
    quantity = Quantity(Key("error" if table.rows.losses is None else "loss"))
    if (suspect := next(gate.suspects(quantity.evidence(table.rows)), None)) is None:
        return None
    return (
        f"{suspect.cause} Use `evaluate`, with that column as `cluster`; or, if the rows are "
        "independent draws all the same, set `independent_rows`."
    )


def _warnings(table: ScoredTable, gate: Gate, losses: NDArray[Any]) -> list[str]:
    warnings = list(table.warnings)
    if gate.weights is not None:
        warnings.append(
            f"column {quoted(gate.weights[0])} is not used as weights: every row counts alike. If "
            "the table was sampled by class, use `evaluate` with `prevalence`."
        )
    if table.rows.losses is not None and losses.mean() > table.rows.scope.loss_bound / 2:
        warnings.append("the losses are high. If they are accuracies, give 1 − accuracy.")
    if not np.any(losses):
        warnings.append("there is not one error. Check that these examples were held out.")
    return warnings
