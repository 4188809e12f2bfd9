"""Theorems 10 and 13 for noisy gradient descent, with Δ ≤ 2G and p = ½.

A schedule has the epochs on its last axis. A constant one has a single entry, which is repeated.
"""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Discriminator, Field, Tag

from genbound.bounds.theory.inputs import LARGEST_SCALE, LossBound, Scale
from genbound.fields import Count, NonNegative
from genbound.numerics import Values, chi_mean, log_normal_within, past_underflow, round_up
from genbound.numerics.rounding import SLACK
from genbound.operations.formula import BoundRequest, Constraint, Premise

LONGEST_SCHEDULE = 10_000

ONCE_AN_EPOCH = Premise(
    "once-an-epoch",
    "Every batch has `batch_size` samples, no sample is used twice in an epoch, and the order "
    "does not depend on the data.",
)
BOUNDED_GRADIENT = Premise(
    "bounded-gradient", "Each sample's gradient has norm at most `gradient_bound`."
)
PLAIN_STEPS = Premise(
    "plain-steps",
    "A step subtracts `step_size` times the batch's mean gradient: no momentum, no adaptive "
    "scaling, and a schedule that does not depend on the data.",
)
GAUSSIAN_NOISE = Premise(
    "gaussian-noise", "A step's noise is Gaussian, fresh, and independent in every coordinate."
)
FIXED_START = Premise(
    "fixed-start", "The starting weights, and the subspace if any, do not depend on the data."
)
# What both theorems assume of the training run.
TRAINING = (PLAIN_STEPS, GAUSSIAN_NOISE, FIXED_START, BOUNDED_GRADIENT, ONCE_AN_EPOCH)


def _form(value: Any) -> str:
    return "list" if isinstance(value, list) else "number"


Amount = Annotated[NonNegative, Field(le=LARGEST_SCALE)]
PerEpoch = Annotated[
    Annotated[Amount, Tag("number")]
    | Annotated[list[Amount], Field(min_length=1, max_length=LONGEST_SCHEDULE), Tag("list")],
    Discriminator(_form),
]


class NoiseSchedule(NamedTuple):
    """The first arguments of `run_information`."""

    # 2ηG/b: the most that swapping one sample moves a step.
    sensitivity: Values
    noise: Values
    # R + ηG, or infinity if no step projects onto a ball.
    reach: Values
    repeats: Values


class LangevinRequest(BoundRequest):
    """The settings of a run of noisy gradient descent."""

    epochs: Count = Field(description="The number of passes over the training set.")
    batch_size: Count = Field(description="The number of samples whose gradients a step averages.")
    step_size: PerEpoch = Field(description="The learning rate, or a list with one an epoch.")
    noise: PerEpoch = Field(
        description="The standard deviation of the noise added to each coordinate at each step, "
        "or a list with one an epoch."
    )
    gradient_bound: Scale = Field(description="A bound on the norm of one sample's gradient.")
    loss_bound: LossBound = 1.0

    def _lists(self) -> dict[str, list[float]]:
        fields = {"step_size": self.step_size, "noise": self.noise}
        return {name: value for name, value in fields.items() if isinstance(value, list)}

    def constraints(self) -> Iterator[Constraint]:
        for name, entries in self._lists().items():
            message = f"give one entry an epoch, or a single number; this list has {len(entries)}"
            yield Constraint(name, self.epochs == len(entries), message, "wrong_shape")

    def microseconds(self) -> float:
        return 1 + 0.5 * max(map(len, self._lists().values()), default=1)

    def schedule(self, radius: Values = np.inf) -> NoiseSchedule:
        step_size, noise = _by_epoch(self.step_size), _by_epoch(self.noise)
        if step_size.shape != noise.shape:
            step_size, noise = np.broadcast_arrays(step_size, noise)
        move = step_size * each_epoch(self.gradient_bound)
        # Rounded up, also where it underflows.
        sensitivity = move * each_epoch((2 + SLACK) / self.batch_size)
        sensitivity = past_underflow(sensitivity, step_size > 0)
        return NoiseSchedule(
            sensitivity, noise, each_epoch(radius) + move, self.epochs / noise.shape[-1]
        )


def each_epoch(value: Values) -> Values:
    """The value with an axis for the epochs, along which it stays the same."""
    return np.asarray(value)[..., np.newaxis]


def _by_epoch(value: Values) -> Values:
    return np.array(value) if isinstance(value, list) else each_epoch(value)


def log_retention(reach: Values, noise: Values) -> Values:
    """ln q of eq. 57, never less, for `reach` = R + ηG: the information that a step keeps."""
    return log_normal_within(np.divide(reach, noise))


def path_distortion(lipschitz: Values, subspace: Values, total_perturbation: Values) -> Values:
    """Lemma 6: 2√2·L·Γ((d+1)/2)/Γ(d/2) times `total_perturbation`, which is Σ ν_t·α^(T−t)."""
    return round_up(2 * lipschitz * chi_mean(subspace) * total_perturbation, 1e-13)
