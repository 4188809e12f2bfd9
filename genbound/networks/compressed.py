"""`train_compressed`: trains a network into a code, and states what the code proves."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import torch
from pydantic import Field, StrictBool

from genbound.bounds import membership, mutual_information
from genbound.bounds.description_length import ASSUMED, information_in
from genbound.bounds.premises.copies import Repeats
from genbound.fields import Count, Delta, Model, Probability, Seed
from genbound.networks import coding
from genbound.networks.certificate import (
    PROBE_ROWS,
    certificate_of,
    commonest_class_error,
    mistakes,
    require_same,
)
from genbound.networks.rows import TrainingRows
from genbound.networks.subspace import evaluation_copy, expand, trainable
from genbound.networks.training import search
from genbound.operations.formula import Premise
from genbound.operations.operation import BoundOperation
from genbound.reports.quoting import quote_confidence, quote_percent
from genbound.results import Bound

_DEFAULT_EPOCHS, _MIN_DEFAULT_UPDATES = 40, 2000
_ROWS_PER_BYTE = 64
_TRIAL_ROWS = 512
# These premises of the bounds hold for any code, under the 0-1 loss.
_PROVEN = ("cmi", "information", "bounded-loss")
_ONE_RELEASE = Premise(
    "one-release",
    "`max_bytes` was fixed without seeing these rows, and this code, or its network, is all that "
    "is released of them. Each further release adds its own information.",
)


@dataclass(frozen=True, eq=False)
class CompressedNetwork:
    """A trained network, the bytes that rebuild it, and the bounds that those bytes prove."""

    summary: str
    # A trained copy, in evaluation mode. It equals `expand(untrained, code)`.
    network: torch.nn.Module = field(repr=False)
    code: bytes = field(repr=False)
    # On this network's error on new rows.
    certificate: Bound = field(repr=False)
    # On the error on new rows less the training error, averaged over training sets. As for the
    # certificate, the training error counts repeated rows as wrong.
    gap: Bound = field(repr=False)
    # On the share of training rows that any membership attack finds.
    membership: Bound = field(repr=False)


class _Settings(Model):
    """The options of `train_compressed`, checked before any training."""

    max_bytes: Annotated[Count, Field(ge=coding.MIN_BYTES)] | None
    subspace: Annotated[Count, Field(ge=coding.SUBSPACES[0], le=coding.SUBSPACES[-1])] | None
    epochs: Count | None
    batch_size: Count
    delta: Delta
    candidates: Count
    false_positive_rate: Probability
    natural_repeats: StrictBool
    seed: Seed


def train_compressed(
    network: torch.nn.Module,
    x: Any,
    y: Any = None,
    *,
    max_bytes: int | None = None,
    subspace: int | None = None,
    epochs: int | None = None,
    batch_size: int = 64,
    delta: float = 0.05,
    candidates: int = 1,
    false_positive_rate: float = 0.01,
    natural_repeats: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> CompressedNetwork:
    """Trains a copy of a classifier so that a short code describes it, and certifies its error.

    Only the parameters that require gradients are trained, on the device that they are on.

    Args:
        network: Gives a row of logits for each row, or one logit for two classes. It is left as it
            is. Neither it nor the preprocessing of `x` may have been fitted to these rows.
        x: An array, a dict of arrays for the network's keywords, or a Dataset that holds `y` too.
        y: Each row's class, as the number of the network's output for it.
        max_bytes: The longest code allowed, which sets `gap` and `membership`. By default one byte
            for every 64 rows, and at least 64. The code is shorter where that certifies more.
        subspace: The most coordinates to train, from 16 to 3,072. By default twice `max_bytes`,
            but from 512 to 1,024.
        epochs: Passes over the rows. By default 40, or enough for 2,000 batches.
        batch_size: Rows in a batch.
        delta: The chance that the certificate is allowed to fail.
        candidates: How many untrained networks or ways of preprocessing were tried on these rows.
            Trying other options of this function is free for the certificate.
        false_positive_rate: The share of other rows that an attack in `membership` may accuse.
        natural_repeats: True if equal rows are independent draws. By default they count as errors.
        seed: Fixes the batches and the noise of training. `expand` does not need it.
        progress: Whether to show a progress bar on standard error.
    """
    arguments = locals()
    settings = _Settings.parse({name: arguments[name] for name in _Settings.model_fields})
    trainable(network)
    rows = TrainingRows.read(x, y)
    repeats = rows.repeats(natural=natural_repeats)
    # This also refuses an unfit network before the long wait.
    untrained_error = float(mistakes(network, rows, _TRIAL_ROWS).float().mean())
    probe = torch.arange(len(rows))[:PROBE_ROWS]
    with torch.no_grad():
        untrained_scores = rows.scores(evaluation_copy(network), probe)

    max_bytes = settings.max_bytes or max(64, len(rows) // _ROWS_PER_BYTE)
    subspace = settings.subspace or min(max(2 * max_bytes, 512), 1024)
    batches = math.ceil(len(rows) / settings.batch_size)
    updates = max(_DEFAULT_EPOCHS * batches, _MIN_DEFAULT_UPDATES)
    with torch.enable_grad():
        code = search(
            network,
            rows,
            max_bytes=max_bytes,
            subspace=max(each for each in coding.SUBSPACES if each <= subspace),
            updates=settings.epochs * batches if settings.epochs else updates,
            batch_size=settings.batch_size,
            seed=settings.seed,
            progress=progress,
        )
    # Training on a copy can still reach the original, through a global variable or a closure.
    with torch.no_grad():
        require_same(untrained_scores, rows.scores(evaluation_copy(network), probe))

    certificate = certificate_of(network, code, rows, repeats, delta, settings.candidates)
    information = information_in(max_bytes, settings.candidates)
    gap = _from_information(mutual_information.operation, repeats, information=information)
    attack = _from_information(
        membership.operation, repeats, cmi=information, false_positive_rate=false_positive_rate
    )
    lines = _verdicts(certificate, gap, attack, max_bytes, repeats)
    if untrained_error < commonest_class_error(rows) / 2:
        lines.append(
            f"Before training, the network already got about {1 - untrained_error:.0%} of these "
            "rows right. If it was ever trained on them, none of these bounds holds."
        )
    summary = "\n".join(lines)
    return CompressedNetwork(summary, expand(network, code), code, certificate, gap, attack)


def _from_information(operation: BoundOperation[Any], repeats: Repeats, **given: float) -> Bound:
    """A bound from the information in a code, with the code's premises. Copies are not rows."""
    fields = {"n": int((~repeats.charged).sum()), **given}
    values = operation.figures(**fields)
    kept = [each for each in values.assumed if each.name not in _PROVEN]
    values = replace(values, assumed=[*kept, ASSUMED[1], _ONE_RELEASE, repeats.premise])
    return operation.answer(operation.request.parse(fields), values)


def _verdicts(
    certificate: Bound, gap: Bound, attack: Bound, max_bytes: int, repeats: Repeats
) -> list[str]:
    terms = {name: term or 0.0 for name, term in (certificate.terms | attack.terms).items()}
    vacuous = " That is vacuous: always giving the commonest class does as well."
    return [
        f"With {quote_confidence(certificate.confidence or 0.0)} confidence, the network's error "
        f"on new rows is at most {quote_percent(certificate.number())}."
        + (vacuous if certificate.vacuous else ""),
        f"Its code has {terms['bytes']:,.0f} bytes, and it gets {terms['training_error']:.2%} of "
        f"the {terms['n']:,.0f} training rows wrong"
        + (", with repeats counted as wrong." if repeats.charged.any() else "."),
        f"No code could exceed {max_bytes:,} bytes, so the expected gap between new and training "
        f"error is at most {quote_percent(min(gap.number(), 1))}.",
        f"A membership attack that accuses {100 * terms['baseline']:g}% of other rows finds at "
        f"most {quote_percent(attack.number())} of the training rows, on average.",
        "All this assumes that the untrained network and any preprocessing never saw these rows.",
        *repeats.sentences("training rows"),
    ]
