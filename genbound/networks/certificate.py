"""The certificate of a code: counts the errors of the network that it expands to."""

from dataclasses import replace
from typing import Any

import torch

from genbound.bounds import description_length
from genbound.bounds.premises.copies import Repeats
from genbound.errors import InvalidInput
from genbound.networks.rows import TrainingRows
from genbound.networks.subspace import evaluation_copy, expand
from genbound.results import Bound

_BATCH_SIZE = 256
PROBE_ROWS = 32
# Rounding may decide between two scores that differ by this share of their size.
_TIE = 1e-5
# A row alone takes another route through the arithmetic, perhaps in half precision. That may move
# its lead by this share of a usual lead.
_BATCH_ROUNDING = 0.25


def certify(
    network: torch.nn.Module,
    code: bytes,
    x: Any,
    y: Any = None,
    *,
    delta: float = 0.05,
    candidates: int = 1,
    natural_repeats: bool = False,
) -> Bound:
    """Checks a certificate: bounds the error of `expand(network, code)` from its training rows.

    It trusts nothing about how the code was found. The arguments are those of `train_compressed`.
    """
    rows = TrainingRows.read(x, y)
    repeats = rows.repeats(natural=natural_repeats is True)
    return certificate_of(network, code, rows, repeats, delta, candidates)


def certificate_of(
    network: torch.nn.Module,
    code: bytes,
    rows: TrainingRows,
    repeats: Repeats,
    delta: float,
    candidates: int,
) -> Bound:
    """The `description-length` bound, with each copied row counted as an error."""
    wrong = mistakes(expand(network, code), rows, len(rows)).numpy() | repeats.charged
    fields = {"n": len(rows), "errors": int(wrong.sum()), "bytes": len(code)}
    fields_and_shares = fields | {"delta": delta, "candidates": candidates}
    operation, constant_error = description_length.operation, commonest_class_error(rows)
    values = operation.figures(**fields_and_shares)
    values = replace(
        values,
        quantity="risk of this network: its chance of misclassifying a new row",
        trivial=constant_error,
        terms={
            **fields,
            "training_error": wrong.mean(),
            "repeats": repeats.count,
            "commonest_class_error": constant_error,
        },
        assumed=[*values.assumed[:2], repeats.premise],
    )
    return operation.answer(operation.request.parse(fields_and_shares), values)


def commonest_class_error(rows: TrainingRows) -> float:
    """The error of always giving the commonest class."""
    return 1 - int(rows.labels.bincount().max()) / len(rows)


def mistakes(network: torch.nn.Module, rows: TrainingRows, count: int) -> torch.Tensor:
    """Which rows the network gets wrong, of `count` random ones, in the rows' own order.

    Ties and NaN count as wrong. The bound is about one fixed function of a row, so a network is
    refused if its scores for a row depend on chance, on the rest of the batch, or on earlier rows.
    """
    # In a sorted table, a row's neighbours would give its class away.
    chosen = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:count]
    used, probe = evaluation_copy(network), chosen[:PROBE_ROWS]
    with torch.no_grad():
        try:
            first = rows.scores(used, probe)
        except (IndexError, RuntimeError, TypeError) as error:
            message = (
                f"the network cannot take it ({error}). Check its shape, and give pixels as floats"
            )
            raise InvalidInput("x", message, code="mismatch") from error
        if (largest := int(rows.labels.max())) >= first.shape[1]:
            message = (
                f"it holds the class {largest}, but the network scores {first.shape[1]} classes"
            )
            raise InvalidInput("y", f"{message}, which are numbered from 0", code="out_of_range")
        scores = torch.cat([rows.scores(used, batch).cpu() for batch in chosen.split(_BATCH_SIZE)])
        require_same(first, rows.scores(used, probe))
        unused = evaluation_copy(network)
        try:
            alone = torch.cat([rows.scores(unused, row) for row in probe.flip(0).split(1)]).flip(0)
        except ValueError as error:
            raise _not_a_function_of_the_row() from error
    doubt = _batch_rounding(scores[:PROBE_ROWS], alone.cpu())
    own, rival = _own_and_rival(scores, rows.labels[chosen])
    size = torch.maximum(own.abs(), rival.abs()).nan_to_num(0, 0, 0)
    return ~(own - rival > (_TIE * size).clamp(min=2 * doubt))[chosen.argsort()]


def require_same(scores: torch.Tensor, again: torch.Tensor) -> None:
    """Refuses a network that has scored the same batch in two ways."""
    if not torch.allclose(
        scores, again, rtol=_TIE, atol=_TIE * _usual_lead(scores), equal_nan=True
    ):
        raise _not_a_function_of_the_row()


def _batch_rounding(together: torch.Tensor, alone: torch.Tensor) -> float:
    """The most that a row's batch moved the lead of its best class. Too much is refused.

    Leads ignore what predictions ignore, such as a common offset or a class that is masked out.
    """
    best = together.argmax(dim=1)
    before, after = (torch.sub(*_own_and_rival(each, best)) for each in (together, alone))
    allowed = _BATCH_ROUNDING * _usual_lead(together)
    if not torch.allclose(before, after, rtol=_TIE, atol=allowed, equal_nan=True):
        raise _not_a_function_of_the_row()
    return float((before - after).nan_to_num(0).abs().max())


def _usual_lead(scores: torch.Tensor) -> float:
    leads = torch.sub(*_own_and_rival(scores, scores.argmax(dim=1)))
    return float(leads.nan_to_num(0, 0, 0).median())


def _own_and_rival(scores: torch.Tensor, classes: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Each row's score for its given class, and its highest score for any other."""
    others = scores.scatter(1, classes[:, None], -torch.inf)
    return scores.gather(1, classes[:, None])[:, 0], others.amax(dim=1)


def _not_a_function_of_the_row() -> InvalidInput:
    return InvalidInput(
        "network",
        "in evaluation mode, its scores for a row depend on chance or on other rows, so no code "
        "can describe it. Look for dropout that ignores `self.training`, batch normalization "
        "without running statistics, or a value that `forward` stores",
        code="premise",
    )
