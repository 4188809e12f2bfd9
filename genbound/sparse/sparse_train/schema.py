"""What `sparse-train` is asked, what it answers and what it costs."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from genbound.bounds.premises.copies import NaturalRepeats
from genbound.data.arrays import Array, Matrix, check_dimension
from genbound.data.classes import Label, labelled
from genbound.data.datasets import Dataset
from genbound.data.needs import MayDropRows, SameColumnsAs
from genbound.data.references import Missing
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Model, Real
from genbound.operations.operation import Cost
from genbound.results import Bound, Plot, Result, Series
from genbound.sparse.model import Task, check_unit_ball
from genbound.sparse.theorems import TheoremReport
from genbound.sparse.training.settings import (
    CHECKPOINTS,
    TrainingSettings,
    check_trainable,
    measuring_seconds,
    training_cost,
)
from genbound.sparse.training.targets import (
    check_comparable,
    choose_task,
)


class SparseTrainRequest(TrainingSettings):
    """Labelled samples, how to split them, and the settings of training."""

    train: Annotated[Dataset, MayDropRows()] = Field(
        description="Labelled samples: `x`, one a row, and `y`."
    )
    test: Annotated[Dataset | None, SameColumnsAs("train")] = Field(
        None, description="Held-out labelled samples. If absent, they are split off `train`."
    )
    unlabeled: Annotated[Matrix | None, SameColumnsAs("train")] = Field(
        None, description="Theorem 4's second sample: fresh rows, as many as are trained on."
    )
    task: Task | None = Field(
        None, description="By default, text or whole numbers are classes, and fractions quantities."
    )
    positive_label: Label | None = Field(None, description="Tell this label from all the others.")
    test_share: Annotated[Real, Field(gt=0, lt=1)] = Field(
        0.2, description="The share of `train` that is held out at random if `test` is absent."
    )
    validation_share: Annotated[Real, Field(ge=0, lt=1)] = Field(
        0.0,
        description="The share of the rest that is kept from training, to tune settings on. The "
        "model is then taken from the point of the learning curve where it does best there.",
    )
    loss_bound: Annotated[Real, Field(ge=1e-40, le=1e40)] | None = Field(
        None,
        description="Regression: the certificate caps each squared error at this. By default the "
        "squared range of the training targets; Theorems 3 and 4 need it to be given.",
    )
    natural_repeats: NaturalRepeats = False
    missing: Missing = "refuse"
    delta: Delta = 0.05
    candidates: Count = Field(
        1, description="How many models you compare by their certificates. Each gets δ over this."
    )


class LearningCurve(Model):
    """Training figures are means over the batches since the last point."""

    epoch: list[float] = Field(description="Passes over the training samples so far.")
    loss: list[float] = Field(description="The loss that training descends.")
    error: list[float] = Field(description="The error on each batch, before learning from it.")
    validation_error: list[float] | None = Field(description="Null without a `validation_share`.")


class SampleCounts(Model):
    """How many samples served each purpose."""

    train: int = Field(description="Samples that the model learned from.")
    validation: int = Field(description="Samples split off for tuning.")
    test: int = Field(description="Held-out samples behind the certificate.")
    repeats: int = Field(description="Those of them that repeat another row.")


class SparseTrainResult(Result):
    """The trained model, its certificate, and the paper's bounds for it."""

    model: Dataset = Field(description="For `predict` and every sparse-coding experiment.")
    task: Task = Field(description="The task that was trained.")
    classes: list[int] | list[str] | None = Field(
        description="The labels in the order of the scores. One alone stands against the rest."
    )
    test_error: float = Field(
        description="The share of held-out samples misclassified, or their mean squared error."
    )
    certificate: Bound = Field(description="An upper limit on the risk, from held-out samples.")
    train_error: float = Field(description="The final model's error on the training samples.")
    validation_error: float | None = Field(description="Its error on the validation samples.")
    kept_epoch: float = Field(description="Where the model was taken: the end, or the best point.")
    baseline_error: float = Field(
        description="The held-out error of always giving the commonest class, or the mean."
    )
    samples: SampleCounts = Field(description="How the samples were used.")
    test_rows: Array | None = Field(
        description="The rows of `train` that were held out, from 0; null if `test` was given."
    )
    learning_curve: LearningCurve = Field(description="It never reads the held-out samples.")
    sparsity: int = Field(description="The most atoms in the code of a training sample.")
    margins: list[float] = Field(description="Entry s is the training samples' s-margin.")
    weight_norm: float = Field(description="‖w‖, over all outputs.")
    overcomplete: TheoremReport = Field(description="Theorem 3.")
    dimension_free: TheoremReport = Field(description="Theorem 4.")

    def plots(self) -> dict[str, Plot]:
        return {"learning-curve": self._errors(), "loss": self._loss(), "margins": self._margins()}

    def _errors(self) -> Plot:
        curve = self.learning_curve
        lines = {"training batches": curve.error, "validation": curve.validation_error}
        levels = {"held out, final model": self.test_error, "certificate": self.certificate.value}
        series = [Series(label=name, x=curve.epoch, y=list(y)) for name, y in lines.items() if y]
        series += [Series.level(name, [0, curve.epoch[-1]], y) for name, y in levels.items()]
        label = "mean squared error" if self.task == "regression" else "share misclassified"
        return Plot(title="Error during training", x_label="epoch", y_label=label, series=series)

    def _loss(self) -> Plot:
        curve = self.learning_curve
        series = [Series(label="", x=curve.epoch, y=list(curve.loss))]
        return Plot(title="Loss during training", x_label="epoch", y_label="loss", series=series)

    def _margins(self) -> Plot:
        return Plot(
            title=f"Margin of the training samples, whose codes have up to {self.sparsity} atoms",
            x_label="s",
            y_label="s-margin",
            series=[Series(label="", x=list(range(len(self.margins))), y=list(self.margins))],
        )


class Sizes(NamedTuple):
    """How many rows of `train` are trained on, kept for validation, and held out."""

    train: int
    validation: int
    split_off: int


def split_sizes(request: SparseTrainRequest) -> Sizes:
    """The sizes of the request's split, counting rows that `missing` drops."""
    count = request.train["x"].shape[0] + request.train.dropped_rows
    split_off = max(1, round(count * request.test_share)) if request.test is None else 0
    validation = math.ceil((count - split_off) * request.validation_share)
    return Sizes(count - split_off - validation, validation, split_off)


def check(request: SparseTrainRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    samples, labels = labelled(request.train, "train")
    task = choose_task(labels.info, request.task, request.positive_label, "train.y")
    count = min(split_sizes(request).train, samples.shape[0])
    check_trainable(samples, count, request.atoms, request.l1, request.normalize)
    if request.loss_bound is not None and task != "regression":
        raise InvalidInput(
            "loss_bound", f"is for regression, and the task is {task}; remove it", code="conflict"
        )
    if request.test is not None:
        test_samples, test_labels = labelled(request.test, "test")
        _check_fresh(request, test_samples, "test.x")
        check_comparable(test_labels.info, task, labels.info, "test.y")
    if request.unlabeled is not None:
        _check_fresh(request, request.unlabeled, "unlabeled")


def _check_fresh(request: SparseTrainRequest, samples: Matrix, field: str) -> None:
    trained = request.train["x"]
    check_dimension(samples, trained.shape[1], field, "a model of `train.x`")
    if samples.info.digest == trained.info.digest:
        raise InvalidInput(
            field,
            "is the same as `train.x`, and a bound needs samples that training has not seen; "
            f"give others, or leave `{field.removesuffix('.x')}` out",
            code="same_data",
        )
    if not request.normalize:
        check_unit_ball(samples, field)


def cost(request: SparseTrainRequest) -> Cost:
    """About how much time and memory a request takes."""
    samples, labels = labelled(request.train, "train")
    task = choose_task(labels.info, request.task, request.positive_label, "train.y")
    outputs = len(labels.info.label_counts or ()) if task == "multiclass" else 1
    sizes, dimension = split_sizes(request), samples.shape[1]
    training = training_cost(request, sizes.train, dimension, outputs)
    rows = samples.shape[0] + (0 if request.test is None else request.test["x"].shape[0])
    rows += 0 if request.unlabeled is None else min(sizes.train, request.unlabeled.shape[0])
    seconds = (rows + CHECKPOINTS * sizes.validation) * measuring_seconds(request, dimension)
    incoherence = 2 * min(1.0, 5e-8 * request.atoms**3) + 3e-10 * request.atoms**3
    label_bytes = 4 * max(map(len, labels.info.label_counts or ["."]))
    return Cost(
        training.core_seconds + seconds + incoherence,
        training.peak_bytes + rows * (300 + 16 * outputs + 4 * label_bytes),
    )
