"""The stored models that predict: a kernel's or a sparse code's, of rows or of image features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from genbound.data.arrays import Array, Matrix, Vector
from genbound.data.datasets import Dataset
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats, Indices
from genbound.operations.operation import Progress
from genbound.prediction import IMAGE_FEATURES
from genbound.sparse.model import SparseModel, Task, outline_model, outline_predictor, unit_rows
from genbound.sparse.training.settings import block_rows


def read_features(
    samples: Array, rows: Indices, image_shape: Sequence[int] | None, turn: float = 0.0
) -> Floats:
    """The rows as a model takes them. Do not write to them."""
    if image_shape is None:
        return samples.rows(rows)
    from genbound.prediction.images import image_features

    return image_features(samples.rows(rows), image_shape, turn)


@dataclass(frozen=True)
class StoredModel:
    """A model, checked from its metadata alone. Only `scores` loads its arrays."""

    arrays: Dataset
    # The columns of a sample.
    dimension: int
    task: Task
    outputs: int
    row_seconds: float

    @classmethod
    def of(cls, model: Dataset, samples: Array) -> "StoredModel":
        if "centres" in model:
            count, width = _check_kernel(model)
            task, outputs = outline_predictor(model, count)
            seconds = count * (2e-9 + 4e-11 * width)
        else:
            outline = outline_model(_sparse_part(model))
            if outline.task is None:
                raise InvalidInput(
                    "model",
                    "has no predictor; give a model from `sparse-train` or `self-certify`",
                    code="required",
                )
            width, task, outputs = outline.dimension, outline.task, outline.outputs
            seconds = outline.workload(samples).row_seconds
        if "image_shape" not in model:
            return cls(model, width, task, outputs, seconds)
        return cls(model, _check_image_shape(model, width), task, outputs, seconds + 1e-4)

    def scores(self, samples: Array, rows: range, progress: Progress) -> Floats:
        """Rows × outputs."""
        model = self.arrays
        shape = model["image_shape"].dense(np.int64).tolist() if "image_shape" in model else None
        score = _kernel_scorer(model) if "centres" in model else _sparse_scorer(model)
        step, parts = block_rows(self.dimension + model["weights"].shape[1]), []
        for start in range(rows.start, rows.stop, step):
            block = np.arange(start, min(start + step, rows.stop))
            parts.append(score(read_features(samples, block, shape)))
            progress((block[-1] + 1 - rows.start) / len(rows))
        return np.vstack(parts)


def _sparse_part(model: Dataset) -> Dataset:
    return Dataset(
        {name: array for name, array in model.items() if name not in ("image_shape", "columns")}
    )


def _check_kernel(model: Dataset) -> tuple[int, ...]:
    shape = model.take("centres", Matrix, "model").shape
    lengths = {"gamma": 1}
    if "origin" in model or "spread" in model:
        lengths |= {"origin": shape[1], "spread": shape[1]}
    for name, length in lengths.items():
        info = model.take(name, Vector, "model").info
        if info.shape != [length] or (name != "origin" and (info.minimum or 0) <= 0):
            raise InvalidInput(
                f"model.{name}",
                "is not as `self-certify` gave it; pass its model whole",
                code="wrong_shape",
            )
    return shape


def _check_image_shape(model: Dataset, width: int) -> int:
    """The columns of a sample."""
    info = model.take("image_shape", Vector, "model").info
    sides = info.label_counts or {}
    valid = sides and info.shape[0] in (2, 3) and (info.minimum or 0) >= 1
    if not valid or width != IMAGE_FEATURES:
        raise InvalidInput(
            "model.image_shape",
            "is not as `self-certify` gave it; pass its model whole",
            code="wrong_shape",
        )
    return math.prod(int(side) ** count for side, count in sides.items())


def _kernel_scorer(model: Dataset) -> Callable[[Floats], Floats]:
    from genbound.prediction.kernel import Scaling, similarities, weighted_sums

    scaling = Scaling(*(model[name].dense() for name in ("origin", "spread") if name in model))
    centres, gamma = model["centres"].dense(scaling.dtype), float(model["gamma"].dense()[0])
    weights = np.array(model["weights"].dense(np.float32))

    def score(rows: Floats) -> Floats:
        table = similarities(scaling.apply(rows), centres, gamma)
        return weighted_sums(table, np.arange(len(rows)), weights)

    return score


def _sparse_scorer(model: Dataset) -> Callable[[Floats], Floats]:
    from genbound.sparse.solver.encoder import Encoder

    sparse = SparseModel.from_dataset(_sparse_part(model))
    encoder, predictor = Encoder(sparse.dictionary, **sparse.mode.arguments()), sparse.predictor
    assert predictor is not None

    def score(rows: Floats) -> Floats:
        rows = unit_rows(rows) if sparse.normalize else rows
        return predictor.scores(encoder.encode(rows, threads=1).codes)

    return score
