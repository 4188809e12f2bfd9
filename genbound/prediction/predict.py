"""`predict`: a stored model's predictions for new rows."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from genbound.data.arrays import Array, Labels, Matrix, check_dimension, check_same_rows
from genbound.data.datasets import Dataset
from genbound.data.needs import Parameters, SameColumnsAs, SameRowsAs
from genbound.data.tables import Table
from genbound.errors import NumericalError
from genbound.fields import Model
from genbound.numerics.monte_carlo import trial_shards
from genbound.operations.operation import Cost, Experiment, Part, Progress, Sharded
from genbound.prediction.models import StoredModel
from genbound.results import Result
from genbound.sparse.model import Predictor
from genbound.sparse.training.targets import check_comparable, describe_error, errors, predictions


class PredictRequest(Model):
    """A trained model, and the rows to apply it to."""

    model: Annotated[Dataset, Parameters()] = Field(
        description="The `model` that `self-certify` or `sparse-train` gave."
    )
    samples: Annotated[Matrix, SameColumnsAs("model")] = Field(
        description="The samples, one a row. The model preprocesses them."
    )
    labels: Annotated[Labels | None, SameRowsAs("samples")] = Field(
        None, description="The true labels, to measure the error."
    )


class PredictResult(Result):
    """The model's answer for each sample."""

    per_row: Table = Field(
        description="Each sample's id and `prediction`, with a binary model's `score`. With "
        "`labels`, also its `label`, and its `loss`, of which `error` is the mean."
    )
    predictions: Array = Field(
        description="A label or a quantity for each sample. A model of one label against several "
        "others answers `not LABEL` for them; or, if labels are numbers, −1 (0 if the label is −1)."
    )
    scores: Array = Field(description="Samples × outputs. A binary score above 0 is positive.")
    classes: list[float] | list[str] | None = Field(description="The model's; null for regression.")
    error: float | None = Field(
        description="With `labels`: the share misclassified, or the mean squared error."
    )


def check(request: PredictRequest) -> None:
    """Refuse samples or labels that do not fit the model."""
    model = StoredModel.of(request.model, request.samples)
    check_dimension(request.samples, model.dimension, "samples", "the model")
    if request.labels is None:
        return
    check_same_rows(request.labels, "labels", request.samples, "samples")
    classes = request.model.get("classes")
    check_comparable(request.labels.info, model.task, classes.info if classes else None, "labels")


def cost(request: PredictRequest) -> Cost:
    """About how much time and memory a request takes."""
    model, rows = StoredModel.of(request.model, request.samples), request.samples.shape[0]
    inputs = request.model["weights"].shape[1]
    classes = request.model.get("classes")
    label = max(map(len, classes.info.label_counts or ["."])) if classes else 1
    numbers = rows * (3 * model.outputs + 2 * label + 4) + 3 * inputs * (
        min(inputs, 8192) + model.dimension
    )
    return Cost(0.01 + rows * model.row_seconds, 2e8 + 8 * numbers)


def plan(request: PredictRequest) -> Sequence[range]:
    """The runs of rows that workers take. Each loads the model, so it gets seconds of work."""
    seconds = StoredModel.of(request.model, request.samples).row_seconds
    return trial_shards(request.samples.shape[0], seconds / 4)


def run_shard(request: PredictRequest, rows: range, progress: Progress) -> Part:
    """The scores of a run of rows."""
    with np.errstate(over="ignore", invalid="ignore"):
        scores = StoredModel.of(request.model, request.samples).scores(
            request.samples, rows, progress
        )
    if not np.isfinite(scores).all():
        raise NumericalError("model.weights: the scores overflow; rescale the weights or samples")
    return {"scores": scores}


def merge(request: PredictRequest, parts: Sequence[Part]) -> PredictResult:
    """The predictions, and their error if there are labels."""
    predictor = Predictor.from_dataset(
        request.model, StoredModel.of(request.model, request.samples).task
    )
    scores = np.vstack([part["scores"] for part in parts])
    summary, error = f"Predicted {len(scores):,} {'samples' if len(scores) > 1 else 'sample'}", None
    predicted, is_binary = predictions(predictor, scores), predictor.task == "binary"
    columns = {"prediction": predicted, "score": scores[:, 0] if is_binary else None}
    if request.labels is not None:
        labels = request.labels.dense(None)
        with np.errstate(over="ignore"):
            losses = errors(predictor, scores, labels)
            error = float(losses.mean())
        columns |= {"label": labels, "loss": losses}
        if not math.isfinite(error):
            raise NumericalError("model.weights: the squared errors overflow; rescale the weights")
        summary += f", with {describe_error(predictor.task, error)}"
    return PredictResult(
        summary=summary + ".",
        per_row=Table.for_rows(request.samples, columns),
        predictions=Array(predicted),
        scores=Array(scores),
        classes=None if predictor.classes is None else predictor.classes.tolist(),
        error=error,
    )


operation = Experiment(
    name="predict",
    version=2,
    title="Predict with a trained model",
    topic="quality",
    rank=60,
    statement="Applies a model from `self-certify` or `sparse-train` to new rows, with the "
    "preprocessing that it was trained with. Columns are matched by name where both have names.",
    assumptions=["`error` is a measurement. For a certificate, see `evaluate`."],
    source="Paccagnan, Campi and Garatti (2023), Pick-to-Learn; Mehta and Gray, On the Sample "
    "Complexity of Predictive Sparse Coding, §1",
    request=PredictRequest,
    result=PredictResult,
    check=check,
    cost=cost,
    run=Sharded(plan=plan, run_shard=run_shard, merge=merge),
    example={
        "model": {
            "dictionary": [[1.0, 0.0], [0.0, 1.0]],
            "l1": [0.1],
            "task": ["binary"],
            "weights": [[-1.0, 1.0]],
            "classes": ["wide", "tall"],
        },
        "samples": [[0.8, 0.3], [0.2, 0.9]],
    },
)
