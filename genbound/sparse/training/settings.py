"""The settings of task-driven training, with the checks and the cost that follow from metadata."""

import math
from typing import Annotated

from pydantic import Field, StrictBool

from genbound.data.arrays import Array
from genbound.errors import InvalidInput
from genbound.fields import Count, Model, NonNegative, Real, Seed
from genbound.operations.operation import Cost
from genbound.sparse.cost import Workload
from genbound.sparse.mode import Mode
from genbound.sparse.model import check_unit_ball

Atoms = Annotated[Count, Field(le=10_000)]
Penalty = Annotated[Real, Field(ge=1e-6, le=1e6)]
Weight = Annotated[NonNegative, Field(le=1e6)]

# The unsupervised start: this many batches, drawn from at most this many samples.
START_STEPS = 30
START_SAMPLES = 8192
# The points of a learning curve.
CHECKPOINTS = 40
_EPOCHS = 8
_MIN_STEPS = 400
# On this many samples, trial runs choose the number of epochs.
_FEW_SAMPLES = range(25, 1001)
_BLOCK_ENTRIES = 1 << 21
# All that encoding and measuring one block of rows holds at once.
BLOCK_BYTES = 48 * _BLOCK_ENTRIES


class Schedule(Model):
    """How training runs, whatever the size of the dictionary."""

    normalize: StrictBool = Field(
        True, description="Scale every sample to unit norm. If false, none may be longer than 1."
    )
    epochs: Annotated[Count, Field(le=100_000)] | None = Field(
        None,
        description=f"Passes over the training samples. By default {_EPOCHS}, or as many as make "
        f"{_MIN_STEPS} steps. On up to {_FEW_SAMPLES[-1]:,} samples, trial runs may choose "
        "fewer.",
    )
    batch_size: Annotated[Count, Field(le=8192)] = Field(256, description="Samples in one step.")
    step_size: Annotated[Real, Field(gt=0, le=1)] = Field(
        0.1,
        description="About how far an atom may move in a step; less if the "
        "samples all point one way. It scales the weights' steps too.",
    )
    reconstruction: Weight = Field(
        0.03,
        description="The weight of the LASSO objective beside the task's loss. More gives sparser "
        "codes, and 0 trains for the task alone.",
    )
    seed: Seed = 0

    def batches(self, samples: int) -> int:
        return math.ceil(samples / self.batch_size)

    def passes(self, samples: int) -> int:
        return self.epochs or max(_EPOCHS, math.ceil(_MIN_STEPS / self.batches(samples)))

    def has_trial_runs(self, samples: int) -> bool:
        return self.epochs is None and samples in _FEW_SAMPLES


class TrainingSettings(Schedule):
    """The settings of task-driven training: the schedule, the dictionary and its codes."""

    atoms: Atoms = Field(100, description="The number of atoms in the dictionary.")
    l1: Penalty = Field(0.1, description="λ in ½‖x − zD‖² + λ‖z‖₁ + ½·l2·‖z‖².")
    l2: Weight = Field(0.0, description="The elastic net's weight. Theorems 3 and 4 need 0.")
    positive: StrictBool = Field(
        False, description="Allow no negative entry in a code. Theorems 3 and 4 need false."
    )
    intercept: StrictBool | None = Field(
        None,
        description="Add a constant to each score. By default only a binary task has none, so "
        "that Theorems 3 and 4 cover it.",
    )

    @property
    def mode(self) -> Mode:
        return Mode(self.l1, self.l2, self.positive)


def check_trainable(
    samples: Array, count: int, atoms: int, l1: float, normalize: bool, field: str = "train.x"
) -> None:
    """Refuse a dictionary that `count` of these samples cannot train, or the theorems not cover."""
    if not normalize:
        check_unit_ball(samples, field)
    check_learnable(samples.info.largest_row_norm or 0.0, l1, normalize, field)
    if atoms > count:
        raise InvalidInput(
            "atoms",
            f"{atoms} is more than the {count} samples to train on; lower it, or add samples",
            code="out_of_range",
        )


def check_learnable(longest: float, l1: float, normalize: bool, field: str) -> None:
    """Refuse samples, none longer than `longest`, whose codes would all be zero."""
    if longest == 0:
        raise InvalidInput(
            field, "every row is zero, so there is nothing to learn; give others", code="premise"
        )
    if l1 >= (norm := 1.0 if normalize else longest):
        raise InvalidInput(
            "l1",
            f"no sample is longer than {norm:.6g}, so every code would be zero; try a tenth of "
            "that norm",
            code="out_of_range",
        )


def check_initial(shape: tuple[int, ...], atoms: int, dimension: int) -> None:
    """Refuse a starting dictionary of the wrong shape."""
    if shape != (atoms, dimension):
        raise InvalidInput(
            "initial",
            f"has shape {shape}; give {atoms} rows (`atoms`) of {dimension} columns",
            code="wrong_shape",
        )


def block_rows(width: int) -> int:
    """How many rows of this many numbers take some megabytes."""
    return max(1, _BLOCK_ENTRIES // width)


def measuring_seconds(settings: TrainingSettings, dimension: int) -> float:
    """To encode one sample and measure its margins."""
    return 3 * Workload.of(settings.mode, settings.atoms, dimension).row_seconds


def training_cost(settings: TrainingSettings, count: int, dimension: int, outputs: int) -> Cost:
    """About how much time and memory it takes to train on `count` samples."""
    work, atoms = Workload.of(settings.mode, settings.atoms, dimension), settings.atoms
    row = 2 * work.row_seconds + outputs * (2e-8 + 2e-9 * work.support)
    step = 5e-4 + 2 * work.setup_seconds + 1e-8 * atoms * (dimension + outputs)
    start = min(count, START_SAMPLES)
    seconds = settings.passes(count) * (count * row + settings.batches(count) * step)
    seconds += 3 * start * row + 2 * START_STEPS * step + 3e-11 * atoms**3
    rows = start + 3 * min(count, settings.batch_size)
    numbers = (8 * atoms + rows) * (atoms + dimension + outputs) + 8 * count
    return Cost(
        0.5 + seconds * (1 + 1.5 * settings.has_trial_runs(count)), 8 * numbers + BLOCK_BYTES
    )
