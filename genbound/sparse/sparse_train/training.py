"""Splits the samples, trains on one part, and certifies the model on another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.copies import MatrixRows, Repeats
from genbound.data.arrays import Array
from genbound.data.datasets import Dataset
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats
from genbound.operations.operation import Progress, no_progress, stage
from genbound.sparse.mode import describe_zero_codes
from genbound.sparse.model import SparseModel
from genbound.sparse.sparse_train.report import (
    baseline_error,
    certify,
    default_loss_bound,
    describe_certificate,
    describe_incomplete,
    describe_labels,
)
from genbound.sparse.sparse_train.schema import (
    LearningCurve,
    SampleCounts,
    SparseTrainRequest,
    SparseTrainResult,
    split_sizes,
)
from genbound.sparse.theorems import MeasuredModel, evaluate_theorems
from genbound.sparse.training.scoring import score, score_with_margins
from genbound.sparse.training.targets import (
    Targets,
    errors,
)
from genbound.sparse.training.task_driven import Checkpoint, train


@dataclass(frozen=True, eq=False)
class LabelledPart:
    """Some rows of a matrix, and their labels."""

    source: Array
    rows: NDArray[np.int64]
    labels: NDArray[Any]

    def errors(self, model: SparseModel, progress: Progress = no_progress) -> Floats:
        assert model.predictor is not None
        return errors(model.predictor, score(model, self.source, self.rows, progress), self.labels)


def _split(request: SparseTrainRequest) -> tuple[LabelledPart, LabelledPart, LabelledPart]:
    """Training, validation and held-out samples. The split looks at no row and no label.

    So it is made of all the table's rows, and only then do the incomplete ones drop out.
    """

    def sample(data: Dataset, rows: NDArray[np.int64]) -> LabelledPart:
        if data.kept_rows is not None:
            rows = np.flatnonzero(np.isin(data.kept_rows, rows))
        return LabelledPart(data["x"], rows, data["y"].rows(rows, None))

    sizes = split_sizes(request)
    order = np.random.default_rng([request.seed, 1]).permutation(sum(sizes))
    parts = np.split(order, np.cumsum(sizes)[:2])
    training, validation, held_out = (sample(request.train, np.sort(rows)) for rows in parts)
    if request.test is not None:
        held_out = sample(request.test, np.arange(request.test["x"].shape[0]))
    if not (len(training.rows) and len(held_out.rows)):
        raise InvalidInput(
            "train", "has too few complete rows to split; fill its missing cells", code="too_few"
        )
    return training, validation, held_out


def train_and_certify(request: SparseTrainRequest, progress: Progress) -> SparseTrainResult:
    """Train on one part of the samples, and certify the model on another."""
    training, validation, held_out = _split(request)
    targets = Targets.of(training.labels, request.task, request.positive_label, "train.y")
    model, curve, kept = train(
        training.source,
        training.rows,
        targets,
        request,
        stage(progress, 0, 0.85),
        (lambda model: float(validation.errors(model).mean())) if len(validation.rows) else None,
    )
    assert model.predictor is not None
    scores, margins = score_with_margins(
        model, training.source, training.rows, stage(progress, 0.85, 0.92)
    )
    test_errors = held_out.errors(model, stage(progress, 0.92, 0.94))
    seen = (
        MatrixRows(training.source, training.rows),
        MatrixRows(validation.source, validation.rows),
    )
    natural = request.natural_repeats
    tested, labels = (
        MatrixRows(held_out.source, held_out.rows),
        (request.test or request.train)["y"],
    )
    repeats = Repeats.among(tested, seen, natural=natural, labels=labels)
    cap = None
    if targets.task == "regression":
        cap = request.loss_bound or default_loss_bound(targets.values)
    incomplete = split_sizes(request).split_off - len(held_out.rows) if request.test is None else 0
    certificate = certify(test_errors, repeats, incomplete, cap, request.delta, request.candidates)
    overcomplete, dimension_free = evaluate_theorems(
        MeasuredModel(
            model,
            targets,
            scores,
            margins,
            *_independence(request, seen),
            request.unlabeled,
            request.loss_bound,
        ),
        request.delta,
        request.candidates,
        stage(progress, 0.95, 1),
    )
    counts = SampleCounts(
        train=len(training.rows),
        validation=len(validation.rows),
        test=len(held_out.rows),
        repeats=repeats.count,
    )
    sentences = [
        *describe_certificate(targets.task, float(test_errors.mean()), counts, certificate),
        *repeats.sentences("held-out samples"),
        *describe_incomplete(incomplete),
        *describe_zero_codes(model.mode, (scores == model.predictor.intercept).all(axis=1).mean()),
        *describe_labels(targets, held_out.labels),
        overcomplete.describe("Theorem 3"),
        dimension_free.describe("Theorem 4"),
    ]
    progress(1.0)
    return SparseTrainResult(
        summary="\n".join(sentences),
        model=model.to_dataset(),
        task=targets.task,
        classes=None if targets.classes is None else targets.classes.tolist(),
        test_error=float(test_errors.mean()),
        certificate=certificate,
        train_error=float(errors(model.predictor, scores, training.labels).mean()),
        validation_error=kept.validation_error,
        kept_epoch=kept.epoch,
        baseline_error=baseline_error(model.predictor, targets, held_out.labels),
        samples=counts,
        test_rows=Array(request.train.table_rows(held_out.rows)) if request.test is None else None,
        learning_curve=_learning_curve(curve),
        sparsity=margins.sparsity,
        margins=margins.margins.tolist(),
        weight_norm=float(np.linalg.norm(model.predictor.weights)),
        overcomplete=overcomplete,
        dimension_free=dimension_free,
    )


def _independence(
    request: SparseTrainRequest, seen: tuple[MatrixRows, MatrixRows]
) -> tuple[int, int]:
    """How many training rows, and how many rows of Theorem 4's second sample, are copies."""
    natural = request.natural_repeats
    copies = int(Repeats.among(seen[0], natural=natural, labels=request.train["y"]).charged.sum())
    if request.unlabeled is None:
        return copies, 0
    second = MatrixRows(request.unlabeled, np.arange(min(seen[0].size, request.unlabeled.shape[0])))
    return copies, int(Repeats.among(second, seen, natural=natural).charged.sum())


def _learning_curve(curve: list[Checkpoint]) -> LearningCurve:
    epoch, loss, error, validation = map(list, zip(*curve, strict=True))
    return LearningCurve(
        epoch=epoch,
        loss=loss,
        error=error,
        validation_error=None if None in validation else validation,
    )
