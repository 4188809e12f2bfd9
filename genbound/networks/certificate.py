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
PROBE_ROWS = 8
# As shares of the largest score. Rounding may decide between scores this near, and other batch
# sizes take other routes through the arithmetic, some of them in half precision.
_TIE, _BATCH_ROUNDING = 1e-5, 0.03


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
    wrong = mistakes(expand(network, code), rows, torch.arange(len(rows))).numpy()
    fields = {"n": len(rows), "errors": int((wrong | repeats.charged).sum()), "bytes": len(code)}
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


def mistakes(network: torch.nn.Module, rows: TrainingRows, chosen: torch.Tensor) -> torch.Tensor:
    """Which of the chosen rows the network gets wrong. Ties and NaN count as wrong.

    The bound is about one fixed function of a row. So a network is refused if its scores for a row
    depend on chance, on the rest of the batch, or on rows that it was given earlier.
    """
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
        wrong = [
            _wrong(rows.scores(used, batch).cpu(), rows.labels[batch])
            for batch in chosen.split(_BATCH_SIZE)
        ]
        require_same(first, rows.scores(used, probe))
        unused = evaluation_copy(network)
        try:
            alone = torch.cat([rows.scores(unused, row) for row in probe.flip(0).split(1)]).flip(0)
        except ValueError as error:
            raise _not_a_function_of_the_row() from error
        require_same(first, alone, _BATCH_ROUNDING)
    return torch.cat(wrong)


def require_same(scores: torch.Tensor, again: torch.Tensor, tolerance: float = _TIE) -> None:
    """Refuses a network that has scored the same rows in two ways."""
    allowed = tolerance * float(scores.nan_to_num(0, 0, 0).abs().max())
    if not torch.allclose(scores, again, rtol=0, atol=allowed, equal_nan=True):
        raise _not_a_function_of_the_row()


def _not_a_function_of_the_row() -> InvalidInput:
    return InvalidInput(
        "network",
        "in evaluation mode, its scores for a row depend on chance or on other rows, so no code "
        "can describe it. Look for dropout that ignores `self.training`, batch normalization "
        "without running statistics, or a value that `forward` stores",
        code="premise",
    )


def _wrong(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    own = scores.gather(1, labels[:, None])[:, 0]
    rival = scores.scatter(1, labels[:, None], -torch.inf).amax(dim=1)
    return ~(own - rival > _TIE * scores.nan_to_num(0, 0, 0).abs().amax(dim=1))
