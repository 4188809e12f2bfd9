"""What `subspace-train` is asked and answers, and the sizes and costs that follow from it."""

import math
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import Discriminator, Field, Tag

from genbound.data.arrays import Array
from genbound.data.classes import LabelledRows, LabelList
from genbound.data.datasets import Dataset
from genbound.data.needs import MayDropRows
from genbound.data.references import Missing
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Model, NonNegative, Positive, Seed
from genbound.numerics.monte_carlo import trial_shards
from genbound.numerics.notation import Floats
from genbound.operations.operation import Cost
from genbound.privacy.gap_bound import GapBound
from genbound.results import Bound, Estimate, Plot, Result, Series

MAX_EPOCHS = 2000
# With every scale below this, no product in a step leaves the range of single precision.
LARGEST_SCALE = 1e6

Scale = Annotated[Positive, Field(le=LARGEST_SCALE)]
ScaleOrZero = Annotated[NonNegative, Field(le=LARGEST_SCALE)]
Entry = TypeVar("Entry")
ByEpoch = Annotated[
    Annotated[Entry, Tag("number")]
    | Annotated[list[Entry], Field(min_length=1, max_length=MAX_EPOCHS), Tag("list")],
    Discriminator(lambda value: "list" if isinstance(value, list) else "number"),
]

_NOISE_POWERS = {"constant": 0.0, "langevin": 0.5, "proportional": 1.0}


class SubspaceTrainRequest(Model):
    """Labelled rows, a small model, and the settings of its noisy training."""

    data: Annotated[Dataset, MayDropRows()] = Field(
        description="Labelled rows, `x` and `y`. Each trial draws 2n of them."
    )
    missing: Missing = "refuse"
    labels: LabelList | None = Field(
        None,
        description="The classes to keep; by default all. Of two, the second is the positive one.",
    )
    n: Count | None = Field(
        None,
        description="Training rows in a trial, each paired with a ghost row. By default half of "
        "the rows kept.",
    )
    model: Literal["logistic", "softmax", "mlp"] | None = Field(
        None, description="By default `logistic` for two classes and `softmax` for more."
    )
    hidden: Annotated[Count, Field(le=4096)] = Field(
        32, description="The ReLU units in the one hidden layer of `mlp`."
    )
    bias: bool = Field(False, description="Whether each layer has an intercept.")
    normalize: bool = Field(True, description="Whether each row is scaled to unit norm.")
    subspace: Count | None = Field(
        None, description="d, the dimension trained in. By default the whole parameter space."
    )
    epochs: Annotated[Count, Field(le=MAX_EPOCHS)] = Field(
        20, description="Passes over the training rows, each in a new random order."
    )
    batch_size: Count = Field(
        200, description="b, at most n. An epoch's last batch holds what is left."
    )
    step_size: ByEpoch[Scale] = Field(
        description="η, which multiplies the batch's mean gradient: a number, or one an epoch."
    )
    noise: ByEpoch[ScaleOrZero] = Field(
        description="σ, the standard deviation added to each coordinate at each step: a number, "
        "or one an epoch. 0 is SGD."
    )
    schedule: Literal["constant", "linear", "cosine", "inverse-sqrt"] = Field(
        "constant", description="How a single `step_size` decays from epoch to epoch."
    )
    noise_schedule: Literal["constant", "langevin", "proportional"] = Field(
        "constant",
        description="How a single `noise` follows the step size: not at all, as its root, or in "
        "proportion.",
    )
    gradient_clip: Scale | None = Field(
        None, description="Each sample's gradient in the subspace is shortened to this norm."
    )
    weight_decay: ScaleOrZero = Field(
        0.0, description="λ: the training loss gains λ‖w′‖²/2, whose gradient is never clipped."
    )
    radius: Scale | None = Field(
        None, description="R: each step ends with `Proj` onto the ball of this radius."
    )
    loss: Literal["zero-one", "ramp"] = Field(
        "zero-one",
        description="The loss whose gap is bounded. Training always uses the cross-entropy.",
    )
    margin: Annotated[Scale, Field(ge=1 / LARGEST_SCALE)] = Field(
        1.0, description="The ramp loss falls from 1 at margin 0 to 0 at this margin."
    )
    perturbation: ScaleOrZero | None = Field(
        None,
        description="ν, the extra noise on Theorem 13's auxiliary path. By default it is chosen "
        "from the request, before any training.",
    )
    trials: Annotated[Count, Field(le=100_000)] = Field(
        20, description="Independent runs, each with its own rows, subspace, batches and noise."
    )
    delta: Annotated[Delta, Field(ge=1e-300)] = Field(
        0.05, description="Intervals have the approximate level 1 − delta."
    )
    seed: Seed = 0


class Setup:
    """A checked request with its defaults worked out. It loads no array."""

    def __init__(self, request: SubspaceTrainRequest) -> None:
        self.request = request
        self.rows = LabelledRows(request.data, "data", request.labels)
        self.rows.require_every_class("data")
        classes, most = len(self.rows.classes), self.rows.count // 2
        self.model = request.model or ("logistic" if classes == 2 else "softmax")
        if self.model == "logistic" and classes > 2:
            raise InvalidInput(
                "model",
                f"`logistic` needs 2 classes, not {classes}; use `softmax` or `labels`",
                code="conflict",
            )
        self.pairs = request.n or most
        if self.pairs > most:
            raise InvalidInput(
                "n",
                f"each training row needs a ghost row, and these classes have {self.rows.count} "
                f"rows; use at most {most}",
                code="out_of_range",
            )
        self.layers = self._layers()
        self.parameters = sum(inputs * outputs for inputs, outputs in self.layers)
        self.subspace = request.subspace or self.parameters
        if self.subspace > self.parameters:
            raise InvalidInput(
                "subspace",
                f"the model has {self.parameters} parameters; use at most that many",
                code="out_of_range",
            )
        self.batch_size = min(request.batch_size, self.pairs)
        self.steps = -(-self.pairs // self.batch_size)
        self.last_batch = self.pairs - (self.steps - 1) * self.batch_size
        self.step_sizes = self._step_sizes()
        self.noises = self._noises()
        self.feature_bound = self._feature_bound()

    @property
    def whole_space(self) -> bool:
        return self.subspace == self.parameters

    @property
    def score_lipschitz(self) -> float:
        """Of a linear model's margin in w′. It also bounds the cross-entropy's gradient."""
        return self.feature_bound * (1 if self.model == "logistic" else math.sqrt(2))

    @property
    def gradient_bound(self) -> float:
        """G, which no sample's gradient exceeds; infinite for an unclipped `mlp`."""
        unclipped = math.inf if self.model == "mlp" else self.score_lipschitz
        return min(unclipped, self.request.gradient_clip or math.inf)

    def _layers(self) -> list[tuple[int, int]]:
        """Each layer's inputs, its intercept included, and its outputs."""
        hidden = [self.request.hidden] if self.model == "mlp" else []
        inputs = [self.rows.x.shape[1], *hidden]
        outputs = [*hidden, 1 if self.model == "logistic" else len(self.rows.classes)]
        return [(i + self.request.bias, o) for i, o in zip(inputs, outputs, strict=True)]

    def _step_sizes(self) -> Floats:
        request = self.request
        done = np.arange(request.epochs)
        decay = {
            "constant": np.ones(request.epochs),
            "linear": 1 - done / request.epochs,
            "cosine": np.cos(np.pi * done / (2 * request.epochs)) ** 2,
            "inverse-sqrt": 1 / np.sqrt(done + 1),
        }[request.schedule]
        sizes = self._by_epoch("step_size", "schedule", decay)
        if sizes.max() * request.weight_decay > 2:
            raise InvalidInput(
                "weight_decay",
                f"above 2/step_size the weights diverge; use at most {2 / sizes.max():.6g}",
                code="out_of_range",
            )
        return sizes

    def _noises(self) -> Floats:
        decay = self.step_sizes / self.step_sizes.max()
        power = _NOISE_POWERS[self.request.noise_schedule]
        return self._by_epoch("noise", "noise_schedule", decay**power)

    def _by_epoch(self, field: str, rule: str, decay: Floats) -> Floats:
        given = getattr(self.request, field)
        if not isinstance(given, list):
            return float(given) * decay
        if getattr(self.request, rule) != "constant":
            raise InvalidInput(
                rule, f"`{field}` is already a list; give one number, or drop this", code="conflict"
            )
        if len(given) != len(decay):
            raise InvalidInput(
                field,
                f"has {len(given)} entries for {len(decay)} epochs; give one an epoch",
                code="wrong_shape",
            )
        return np.array(given)

    def _feature_bound(self) -> float:
        longest = 1.0 if self.request.normalize else self.rows.x.info.largest_row_norm or 0.0
        if longest > LARGEST_SCALE:
            raise InvalidInput(
                "data.x",
                f"has a row of norm {longest:.3g}, above {LARGEST_SCALE:.0e}; rescale the rows or "
                "leave `normalize` on",
                code="out_of_range",
            )
        return math.hypot(max(longest, 1 / LARGEST_SCALE), self.request.bias)


class Epoch(Model):
    """The figures of a run that had stopped here. Each interval is for its own epoch alone."""

    epoch: int = Field(description="From 1.")
    step_size: float
    noise: float
    train_error: Estimate
    ghost_error: Estimate
    gap: Estimate = Field(description="The measured gap of the chosen `loss`.")
    information: Estimate = Field(description="Theorem 10's sum in nats, averaged over the pairs.")
    published: GapBound = Field(description="Theorem 10, averaged before the root.")
    sharper: GapBound = Field(description="The same with Corollary 1's loss spread.")
    lossy: GapBound | None = Field(description="Theorem 13, if its assumptions hold.")


class SubspaceTrainResult(Result):
    """The measured gap and its estimated bounds, by epoch."""

    model: str = Field(description="The model that was trained.")
    classes: list[int | str] = Field(description="The classes, in the order of the outputs.")
    n: int = Field(description="Training rows in a trial.")
    parameters: int = Field(description="D, the number of the model's parameters.")
    subspace: int = Field(description="d, the dimension trained in.")
    train_error: Estimate = Field(description="The final 0-1 error on the training rows.")
    ghost_error: Estimate = Field(description="The final 0-1 error on rows never trained on.")
    train_loss: Estimate = Field(description="The chosen `loss` on the training rows.")
    gap: Estimate = Field(description="The chosen `loss` on the ghost rows, less `train_loss`.")
    bound: Bound = Field(
        description="On the expected gap. `published` is Theorem 10, `value` its sharper form."
    )
    lossy_bound: Bound = Field(description="Theorem 13, or which of its assumptions fails.")
    by_epoch: list[Epoch] = Field(description="The same figures after each epoch.")
    weights: Array = Field(
        description="The first trial's model: a vector (`logistic`), classes × features "
        "(`softmax`), or each layer's inputs × outputs in turn (`mlp`). An intercept is the last "
        "input. Its noise follows from `seed`, so it is not private."
    )
    members: Array = Field(description="The rows of `data` that the first trial trained on.")

    def plots(self) -> dict[str, Plot]:
        x = [float(epoch.epoch) for epoch in self.by_epoch]

        def measured(label: str, figure: str) -> Series:
            return Series.measured(label, x, [getattr(epoch, figure) for epoch in self.by_epoch])

        def bounded(label: str, figure: str) -> Series:
            found = [getattr(epoch, figure) for epoch in self.by_epoch]
            return Series.bounded(label, x, found, dashed=True)

        errors = [measured("training", "train_error"), measured("ghost", "ghost_error")]
        bounds = [bounded("Theorem 10", "published"), bounded("with the loss spread", "sharper")]
        if self.by_epoch[0].lossy:
            bounds.append(bounded("Theorem 13", "lossy"))
        bounds.append(measured("measured gap", "gap"))
        return {
            "errors": Plot(title="Error", x_label="epoch", y_label="0-1 error", series=errors),
            "bounds": Plot(title="Gap and bounds", x_label="epoch", y_label="gap", series=bounds),
        }


def check(request: SubspaceTrainRequest) -> None:
    """Refuse settings that do not fit the rows or each other."""
    Setup(request)


def cost(request: SubspaceTrainRequest) -> Cost:
    """The time and memory of all the trials."""
    setup = Setup(request)
    rows, (inputs, outputs), subspace = 2 * setup.pairs, setup.layers[0], setup.subspace
    # The numbers that stand for a row, and the entries of Θ.
    width = inputs if setup.whole_space else outputs * subspace
    basis = 0 if setup.whole_space else subspace * setup.parameters
    start = 1e-9 * rows * inputs + basis * (1e-8 + 1e-10 * subspace + 2e-11 * rows)
    step = 1e-8 * subspace + (0 if setup.model == "logistic" else 1.5e-4)
    row = 1e-7 + 4e-10 * (setup.parameters if setup.whole_space else width)
    epoch = 1e-4 + setup.steps * step + rows * row
    held = (
        4 * rows * (width + 25) + 16 * basis + 80 * setup.parameters + 16_000 * (inputs + outputs)
    )
    figures = 340 * request.trials * request.epochs
    return Cost(request.trials * (start + request.epochs * epoch), 1e8 + held + figures)


def plan(request: SubspaceTrainRequest) -> list[range]:
    """Divide the trials into shards."""
    return trial_shards(request.trials, cost(request).core_seconds / request.trials)
