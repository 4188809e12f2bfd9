"""`predict`: a stored model's predictions for new rows."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from genbound.data.arrays import Array, Labels, Matrix
from genbound.data.datasets import Dataset
from genbound.data.needs import Parameters, SameColumnsAs, SameRowsAs
from genbound.errors import InvalidInput, NumericalError
from genbound.fields import Model
from genbound.numerics.monte_carlo import trial_shards
from genbound.operations.operation import Cost, Experiment, Part, Progress, Sharded
from genbound.prediction.models import StoredModel
from genbound.results import Result
from genbound.sparse.model import Predictor
from genbound.sparse.training.targets import check_comparable, describe_error, errors, predictions


class PredictRequest(Model):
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
    predictions: Array = Field(
        description="A label or a quantity for each sample. A model of one label against the rest "
        "gives 1 for that label and 0 for the rest."
    )
    scores: Array = Field(description="Samples × outputs. A binary score above 0 is positive.")
    classes: list[float] | list[str] | None = Field(description="The model's; null for regression.")
    error: float | None = Field(
        description="With `labels`: the share misclassified, or the mean squared error."
    )


def check(request: PredictRequest) -> None:
    model = StoredModel.of(request.model, request.samples)
    if request.samples.shape[1] != model.dimension:
        raise InvalidInput(
            "samples",
            f"its rows have {request.samples.shape[1]} columns, but the model takes "
            f"{model.dimension}; give one row for each sample",
        )
    if request.labels is None:
        return
    given, count = request.labels.shape[0], request.samples.shape[0]
    if given != count:
        raise InvalidInput("labels", f"has {given} labels for {count} samples; give one a row")
    classes = request.model.get("classes")
    check_comparable(request.labels.info, model.task, classes.info if classes else None, "labels")


def cost(request: PredictRequest) -> Cost:
    model, rows = StoredModel.of(request.model, request.samples), request.samples.shape[0]
    inputs = request.model["weights"].shape[1]
    classes = request.model.get("classes")
    label = max(map(len, classes.info.label_counts or ["."])) if classes else 1
    numbers = rows * (3 * model.outputs + 2 * label + 4) + 3 * inputs * (
        min(inputs, 8192) + model.dimension
    )
    return Cost(0.01 + rows * model.row_seconds, 2e8 + 8 * numbers)


def plan(request: PredictRequest) -> Sequence[range]:
    # Each shard loads the model again, so it is given a few seconds of work.
    seconds = StoredModel.of(request.model, request.samples).row_seconds
    return trial_shards(request.samples.shape[0], seconds / 4)


def run_shard(request: PredictRequest, rows: range, progress: Progress) -> Part:
    with np.errstate(over="ignore", invalid="ignore"):
        scores = StoredModel.of(request.model, request.samples).scores(
            request.samples, rows, progress
        )
    if not np.isfinite(scores).all():
        raise NumericalError("model.weights: the scores overflow; rescale the weights or samples")
    return {"scores": scores}


def merge(request: PredictRequest, parts: Sequence[Part]) -> PredictResult:
    predictor = Predictor.from_dataset(
        request.model, StoredModel.of(request.model, request.samples).task
    )
    scores = np.vstack([part["scores"] for part in parts])
    summary, error = f"Predicted {len(scores):,} {'samples' if len(scores) > 1 else 'sample'}", None
    if request.labels is not None:
        with np.errstate(over="ignore"):
            error = float(errors(predictor, scores, request.labels.dense(None)).mean())
        if not math.isfinite(error):
            raise NumericalError("model.weights: the squared errors overflow; rescale the weights")
        summary += f", with {describe_error(predictor.task, error)}"
    return PredictResult(
        summary=summary + ".",
        predictions=Array(predictions(predictor, scores)),
        scores=Array(scores),
        classes=None if predictor.classes is None else predictor.classes.tolist(),
        error=error,
    )


operation = Experiment(
    name="predict",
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
