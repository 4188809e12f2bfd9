"""The certificate from held-out samples, sound even if some are copies, and its verdict."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.copies import Repeats
from genbound.bounds.premises.held_out import HELD_OUT, MEAN_SOURCE, held_out_figures
from genbound.bounds.theory.inputs import IID
from genbound.data.frames import listed
from genbound.numerics.notation import Floats
from genbound.operations.formula import AlternativeValue, BoundValues, Premise
from genbound.reports.quoting import quote, quote_confidence, quote_percent
from genbound.results import Bound
from genbound.sparse.model import Predictor, Task
from genbound.sparse.sparse_train.schema import SampleCounts
from genbound.sparse.training.targets import Targets, describe_error, errors

_UNTOUCHED = Premise("untouched", "This job's training read no held-out row.")


def default_loss_bound(targets: Floats) -> float:
    """The squared range of the training targets, so fixed before a held-out sample is read."""
    return max(float(np.ptp(targets)) ** 2, 1e-40) if np.ptp(targets) else 1.0


def baseline_error(predictor: Predictor, targets: Targets, labels: NDArray[Any]) -> float:
    """The error on `labels` of the constant prediction that is best for the training `targets`."""
    if targets.task == "regression":
        constant = np.array([targets.values.mean()])
    elif targets.task == "binary":
        constant = np.array([targets.values.mean() - 0.5])
    else:
        constant = np.bincount(targets.values).astype(np.float64)
    scores = np.broadcast_to(constant, (len(labels), len(constant)))
    return float(errors(predictor, scores, labels).mean())


def certify(
    losses: Floats,
    repeats: Repeats,
    incomplete: int,
    loss_bound: float | None,
    delta: float,
    candidates: int,
) -> Bound:
    """`losses` are 0 or 1, or with a `loss_bound` they are squared errors, to be capped at it.

    `incomplete` more rows were held out. They have a missing cell, so the model cannot answer them.
    """
    worst, charged = loss_bound or 1.0, repeats.charged

    def limit(scored: Floats) -> BoundValues:
        capped = np.r_[np.minimum(scored, worst), np.full(incomplete, worst)]
        return held_out_figures(capped, worst, delta, candidates)

    figures = limit(np.where(charged, worst, losses))
    alternatives = list(figures.alternatives)
    if charged.any():
        note = "Holds only if the repeats are independent draws, as with a few discrete features."
        alternatives = [AlternativeValue("repeats-scored", limit(losses).value, note)]
    if charged.any() and not charged.all():
        note = "Holds only if the repeats are copies, and the other rows are independent draws."
        alternatives.append(
            AlternativeValue("repeats-dropped", limit(losses[~charged]).value, note)
        )
    quantity = "risk of this model: its chance of misclassifying a new sample"
    if loss_bound is not None:
        quantity = f"risk of this model: its mean squared error, each capped at {loss_bound:.6g}"
    return replace(
        figures,
        quantity=quantity,
        terms={**figures.terms, "repeats": repeats.count, "incomplete": incomplete},
        checks=[_UNTOUCHED.check(True, "")],
        assumed=[IID, HELD_OUT, repeats.premise],
        alternatives=alternatives,
    ).bound(MEAN_SOURCE)


def describe_certificate(
    task: Task, error: float, counts: SampleCounts, certificate: Bound
) -> list[str]:
    """The summary's first lines: the certificate, and the measured error."""
    assert certificate.value is not None
    assert certificate.confidence is not None
    claim = f"the model's error on new samples is at most {quote_percent(certificate.value)}"
    if task == "regression":
        claim = "the model's mean capped squared error on new samples is at most " + quote(
            certificate.value
        )
    return [
        f"With {quote_confidence(certificate.confidence)} confidence, {claim}.",
        f"On {counts.test:,} held-out samples it has {describe_error(task, error)}.",
    ]


def describe_incomplete(count: int) -> list[str]:
    """A line on held-out rows with a missing cell, if there are any."""
    if not count:
        return []
    return [f"{count:,} more have a missing cell, and the certificate charges them the worst loss."]


def describe_labels(targets: Targets, held_out: NDArray[Any]) -> list[str]:
    """Lines on labels that only the training rows have, or only the held-out ones."""
    if targets.classes is None:
        return []
    sentences = []
    if missing := targets.classes[~np.isin(targets.classes, held_out)].tolist():
        sentences.append(f"No held-out sample has the label {listed(missing)}.")
    unseen = np.setdiff1d(held_out, targets.classes).tolist()
    if unseen and len(targets.classes) > 1:
        sentences.append(
            f"No training sample has the label {listed(unseen)}, which counts as an error."
        )
    return sentences
