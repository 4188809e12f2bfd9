"""The risk of a model from its losses on examples that it never saw."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool

from genbound.bounds.theory.information import kl_risk
from genbound.bounds.theory.inputs import IID, Scale, surprisal
from genbound.errors import InvalidInput
from genbound.numerics import round_up
from genbound.numerics.notation import Indices
from genbound.operations.formula import AlternativeValue, BoundValues, Premise

EXACT_SOURCE = "Clopper and Pearson 1934"
MEAN_SOURCE = "Gaffke 2005; Vlassis and Thomas, arXiv 2607.08415"

INDEPENDENT_ROWS = Premise("iid", "The rows are independent draws from what the model will meet.")
INDEPENDENT_CLUSTERS = Premise(
    "iid-clusters",
    "The clusters are independent draws from what the model will meet. A metric is averaged within "
    "each cluster that has an eligible row, and then over those clusters. F1 is 2J/(1 + J) for "
    "that average J of TP/(TP + FP + FN), which can exceed the average of the clusters' own F1.",
)
_CLUSTERS_BY_ROW = Premise(
    "iid-clusters",
    "The clusters are independent draws from what the model will meet, and none can have more "
    "than `largest_cluster` rows. Each row counts once.",
)
_PREVALENCE = Premise(
    "prevalence",
    "The positive class's real share is `prevalence`, and within each class the rows are "
    "independent draws.",
)
HELD_OUT = Premise(
    "held-out",
    "The examples played no part in training the model, nor in choosing it other than among the "
    "`candidates`.",
)
LOSS_IN_RANGE = Premise(
    "bounded-loss", "Every possible loss, seen or not, is at most `loss_bound`."
)

LossBound = Annotated[
    Scale | None,
    Field(
        description="The most that a loss can ever be, seen or not. It is needed unless every loss "
        "is 0 or 1."
    ),
]
_UNBOUNDED_CURE = ". Log loss and squared error have no such limit: clip them, or use the 0-1 loss"

CODED_APART = (
    "many predictions name a class that no label has. Are both coded alike (0 and 1, against −1 "
    "and 1 or 1 and 2)?"
)

# The label with which PyTorch and Hugging Face mark positions that are not to be scored.
PADDING, PADDING_TEXTS = -100, ["-100", "-100.0"]
IgnorePadding = Annotated[
    StrictBool | None,
    Field(
        description="Needed if a label is −100, the usual padding: true leaves those rows out, and "
        "false scores them like any other."
    ),
]


def sampling_premises(
    clusters: Indices | None, largest_cluster: int | None, prevalence: tuple[float, float] | None
) -> list[Premise]:
    """What a limit assumes of how the rows were drawn."""
    by_class = [] if prevalence is None else [_PREVALENCE]
    if clusters is None:
        return by_class or [INDEPENDENT_ROWS]
    return [INDEPENDENT_CLUSTERS if largest_cluster is None else _CLUSTERS_BY_ROW, *by_class]


def held_out_figures(
    losses: NDArray[Any], loss_bound: float, delta: float, candidates: int
) -> BoundValues:
    """Gaffke's limit, which on losses of 0 and `loss_bound` is Clopper and Pearson's."""
    from genbound.numerics.gaffke import gaffke_upper

    n, errors = len(losses), np.count_nonzero(losses == loss_bound)
    zero_one = errors == np.count_nonzero(losses)
    mean = errors / n * loss_bound if zero_one else float(losses.mean())
    value = gaffke_upper(losses, delta, candidates, loss_bound)
    detail = {"errors": errors} if zero_one else {"standard_deviation": losses.std()}
    usual = kl_risk(round_up(mean, 1e-13), surprisal(delta, candidates) / n, loss_bound)
    return BoundValues(
        value=value,
        quantity="risk of this model",
        trivial=loss_bound,
        delta=delta,
        terms={**detail, "empirical_risk": mean, "gap": value - mean},
        assumed=[IID, HELD_OUT, LOSS_IN_RANGE],
        alternatives=[
            AlternativeValue("kl-inversion", usual, "The usual bound, from the mean alone.")
        ],
        source=f"{EXACT_SOURCE}; {MEAN_SOURCE}" if zero_one else MEAN_SOURCE,
    )


def loss_range(
    losses: NDArray[Any],
    loss_bound: float | None,
    field: str = "loss",
    bound_field: str = "loss_bound",
    kind: str = "loss",
) -> float:
    """The most that a loss can be: `loss_bound`, which only losses of 0 and 1 can do without.

    `field` holds the losses and `bound_field` their bound. `kind` is what messages call one.
    """
    zero_one = np.count_nonzero(losses == 1) == np.count_nonzero(losses)
    extent = float(losses.min()), float(losses.max())
    bound = checked_bound(extent, zero_one, loss_bound, field, bound_field, kind)
    check_not_read_off(losses, bound, kind)
    return bound


def checked_bound(
    extent: tuple[float, float],
    zero_one: bool,
    loss_bound: float | None,
    field: str,
    bound_field: str = "loss_bound",
    kind: str = "loss",
) -> float:
    """`loss_range`, from the least and greatest loss and whether all are 0 or 1."""
    least, greatest = extent
    cure = _UNBOUNDED_CURE if kind == "loss" else ""
    if least < 0:
        raise InvalidInput(
            field,
            f"holds {least:.6g}, and a {kind} cannot be negative. Logits, margins and "
            f"log-likelihoods will not do; shift a {kind} that has another lower limit",
            code="out_of_range",
        )
    if loss_bound is None:
        if zero_one:
            return 1.0
        raise InvalidInput(
            bound_field,
            f"is needed, because `{field}` holds values other than 0 and 1. A rare large {kind} "
            "can move the mean without occurring in these rows, so give the most that one can "
            f"ever be, not the most seen{cure}",
            code="required",
        )
    if greatest > loss_bound:
        raise InvalidInput(
            field,
            f"holds {greatest:.9g}, which is above `{bound_field}`, {loss_bound:.9g}; set that to "
            f"the most that a {kind} can ever be, not the most seen{cure}",
            code="out_of_range",
        )
    return loss_bound


def check_not_read_off(values: NDArray[Any], bound: float, kind: str) -> None:
    """A limit of many digits that one value meets came from the data. Several mean clipping."""
    if float(f"{bound:.5g}") != bound and np.count_nonzero(values == bound) == 1:
        raise InvalidInput(
            f"{kind}_bound",
            f"equals the largest {kind} seen, and a range read off the rows certifies nothing; set "
            f"it to the most that any {kind} can ever be, rounded up",
            code="premise",
        )


def is_padding(labels: NDArray[Any]) -> NDArray[np.bool]:
    """Which labels are −100, as a number or as text."""
    return np.isin(labels, PADDING_TEXTS if labels.dtype.kind == "U" else PADDING)


def scored_rows(
    padded: NDArray[np.bool], ignore_padding: bool | None, field: str
) -> Indices | None:
    """The rows to score; None for all. Padding must not pass for right answers."""
    if ignore_padding is False or not padded.any():
        return None
    if ignore_padding is None:
        raise InvalidInput(
            field,
            f"{np.count_nonzero(padded):,} rows are labelled -100, the usual padding; set "
            "`ignore_padding` to true to leave them out, or to false if -100 is a real label",
            code="ambiguous",
        )
    if padded.all():
        raise InvalidInput(
            field, "every row is labelled -100, so none is left to score", code="too_few"
        )
    return np.flatnonzero(~padded)
