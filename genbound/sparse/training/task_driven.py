"""Task-driven dictionary learning (Mairal, Bach and Ponce 2012, Algorithm 1), with Adam's steps.

It starts from an unsupervised dictionary and a ridge predictor, and then moves both together.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import vstack

from genbound.data.arrays import Array
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats, Indices
from genbound.operations.operation import Progress, no_progress, stage
from genbound.sparse.model import Predictor, SparseModel, read_rows, unit_rows
from genbound.sparse.solver.encoder import Encoder
from genbound.sparse.training.learning import learn_dictionary, shuffled_batches
from genbound.sparse.training.scoring import encode_blocks, score
from genbound.sparse.training.settings import (
    CHECKPOINTS,
    START_SAMPLES,
    START_STEPS,
    TrainingSettings,
)
from genbound.sparse.training.targets import Targets
from genbound.sparse.training.task_gradient import BatchLoss, dictionary_gradient, task_loss

_WARM_UP = 0.05
# Keeps one sample whose atoms are nearly dependent from ruling a batch's gradient.
_DAMPING = 1e-3
_RIDGE = 0.01
# The rows' distance from their mean, as a share of their length, in images such as digits.
_USUAL_SPREAD = 0.5
# The score that the ridge start aims at for a sample's own class, and minus it for the others.
_START_SCORE = 4.0
# The weights' step, as a share of the atoms', for codes of unit norm.
_WEIGHT_STEP = {"binary": 0.3, "multiclass": 0.3, "regression": 0.05}
# The weight of ½‖w‖² beside the sum of all losses, for codes of unit norm. It fades as n grows.
_DECAY = {"binary": 0.2, "multiclass": 0.2, "regression": 10.0}


class Checkpoint(NamedTuple):
    """Means over the batches since the last checkpoint, each scored before it was learned from."""

    epoch: float
    loss: float
    error: float
    validation_error: float | None


class Trained(NamedTuple):
    """A trained model, with its learning curve."""

    model: SparseModel
    curve: list[Checkpoint]
    # Where `model` was taken.
    kept: Checkpoint


class Gradients(NamedTuple):
    """Of sums over a batch."""

    loss: BatchLoss
    dictionary: Floats
    weights: Floats
    intercept: Floats


def batch_gradients(
    model: SparseModel,
    samples: Floats,
    targets: NDArray[Any],
    reconstruction: float = 0.0,
    damping: float = 0.0,
) -> Gradients:
    """The gradients of the task's loss plus `reconstruction` times the LASSO objective."""
    assert model.predictor is not None
    encoder = Encoder(model.dictionary, **model.mode.arguments())
    codes = encoder.encode(samples, threads=1).codes
    loss = task_loss(model.predictor.task, model.predictor.scores(codes), targets)
    owners = np.repeat(np.arange(len(samples)), np.diff(codes.indptr))
    by_code = np.einsum("ij,ij->i", loss.gradient[owners], model.predictor.weights.T[codes.indices])
    by_atom = dictionary_gradient(
        samples, model.dictionary, encoder.gram, codes, by_code, damping, reconstruction
    )
    return Gradients(
        loss, by_atom, np.asarray(codes.T @ loss.gradient).T, loss.gradient.sum(axis=0)
    )


def train(
    samples: Array,
    rows: Indices,
    targets: Targets,
    settings: TrainingSettings,
    progress: Progress = no_progress,
    validate: Callable[[SparseModel], float] | None = None,
) -> Trained:
    """Learn from the chosen rows, whose labels are `targets`. No other row is read.

    With `validate`, the model kept is the latest of those with the least validation error.
    """
    if validate is None and settings.has_trial_runs(len(rows)):
        epochs = _best_epochs(samples, rows, targets, settings, stage(progress, 0, 0.5))
        settings, progress = settings.model_copy(update={"epochs": epochs}), stage(progress, 0.5, 1)
    generator = np.random.default_rng(settings.seed)
    learner = _Learner(samples, rows, targets, settings, generator, stage(progress, 0, 0.05))
    batches = settings.batches(len(rows))
    steps = settings.passes(len(rows)) * batches
    curve: list[Checkpoint] = []
    sums, least = np.zeros(3), math.inf
    order = shuffled_batches(len(rows), settings.batch_size, generator)
    for step, batch in enumerate(islice(order, steps), start=1):
        loss = learner.step(batch, min(step / (_WARM_UP * steps), 1 - (step - 1) / steps))
        sums += (loss.total, loss.error, len(batch))
        if step * CHECKPOINTS % steps < CHECKPOINTS:
            model, means = learner.result(), (sums[:2] / sums[2] * learner.spread**2).tolist()
            validation = None if validate is None else validate(model)
            curve.append(Checkpoint(step / batches, means[0], means[1], validation))
            if (validation or 0.0) <= least:
                least, trained = validation or 0.0, Trained(model, curve, curve[-1])
            sums[:] = 0
        progress(0.05 + 0.95 * step / steps)
    return trained


def _best_epochs(
    samples: Array, rows: Indices, targets: Targets, settings: TrainingSettings, progress: Progress
) -> int:
    """How long to train on a few rows, which a long run can overfit.

    It tries three lengths on four fifths of the rows, and compares their losses on the rest.
    """
    order = np.random.default_rng([settings.seed, 2]).permutation(len(rows))
    aside, used = np.split(order, [len(rows) // 5])
    own_targets, longest = replace(targets, values=targets.values[used]), settings.passes(len(rows))

    def loss(epochs: int) -> float:
        trial = settings.model_copy(
            update={"epochs": epochs, "atoms": min(settings.atoms, len(used))}
        )
        model = train(samples, rows[used], own_targets, trial).model
        progress(epochs / longest)
        return task_loss(
            targets.task, score(model, samples, rows[aside]), targets.values[aside]
        ).total

    return min([1, math.ceil(longest / 8), longest], key=loss)


class _Adam:
    """Kingma and Ba's running means of a gradient and of its square."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.mean, self.steps = np.zeros(shape), 0
        self.square: Any = 0.0

    def direction(self, gradient: Floats, square: Floats | float, length: float) -> Floats:
        """A step of about `length`. This overwrites `gradient`."""
        self.steps += 1
        self.mean *= 0.9
        self.mean += gradient
        self.square = 0.99 * self.square + 0.01 * square
        size = np.sqrt(self.square / (1 - 0.99**self.steps)) + 1e-100
        np.multiply(self.mean, 0.1 * length / size, out=gradient)
        return gradient


class _Learner:
    """Works on standardised targets, and scales each step to the data: no setting has a unit."""

    def __init__(
        self,
        samples: Array,
        rows: Indices,
        targets: Targets,
        settings: TrainingSettings,
        generator: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.samples, self.rows, self.targets, self.settings = samples, rows, targets, settings
        self.has_intercept = (
            targets.task != "binary" if settings.intercept is None else settings.intercept
        )
        self.centre, self.spread, self.values = 0.0, 1.0, targets.values
        if targets.task == "regression":
            self.centre = float(targets.values.mean()) if self.has_intercept else 0.0
            self.spread = math.sqrt(np.square(targets.values - self.centre).mean()) or 1.0
            self.values = (targets.values - self.centre) / self.spread
        self._start(np.sort(generator.permutation(len(rows))[:START_SAMPLES]), progress)
        self.moments = [_Adam(part.shape) for part in (self.atoms, self.weights, self.intercept)]

    def _start(self, chosen: Indices, progress: Progress) -> None:
        settings, subset = self.settings, Array(self.samples.load()[self.rows[chosen]])
        self.atoms = learn_dictionary(
            subset,
            settings.atoms,
            **settings.mode.arguments(),
            normalize=settings.normalize,
            steps=START_STEPS,
            seed=settings.seed,
            threads=1,
            progress=progress,
        ).dictionary
        energy, nonzero_rows, parts, total = 0.0, 0, [], np.zeros(self.atoms.shape[1])
        for block, part in encode_blocks(self._model(None), subset, np.arange(len(chosen))):
            energy += float(np.vdot(block, block))
            nonzero_rows += int(block.any(axis=1).sum())
            total += block.sum(axis=0)
            parts.append(part)
        codes = vstack(parts, format="csr")
        # A zero code has no gradient, so training would leave it zero.
        if 2 * (coded := np.count_nonzero(np.diff(codes.indptr))) < nonzero_rows:
            raise InvalidInput(
                "l1",
                f"{settings.l1:g} leaves the codes of {1 - coded / nonzero_rows:.0%} of the "
                "samples zero, so they would all get one prediction; try a tenth of a row's norm",
                code="out_of_range",
            )
        self.reconstruction = settings.reconstruction / max(energy / len(chosen), 1e-12)
        # Rows that all point one way, as when one column dwarfs the rest, differ by less than a
        # usual step. Such a step would scramble which atoms they use.
        spread = math.sqrt(max(1 - float(total @ total) / len(chosen) / max(energy, 1e-300), 0))
        self.step_size = settings.step_size * min(1, spread / _USUAL_SPREAD)
        self.code_norm = max(math.sqrt(codes.data @ codes.data / len(chosen)), 1e-7)
        self.decay = _DECAY[self.targets.task] * self.code_norm**2
        self._fit_ridge(codes, self._start_scores(self.values[chosen]))

    def _start_scores(self, values: NDArray[Any]) -> Floats:
        if self.targets.task == "regression":
            return values[:, None]
        outputs = self.targets.outputs
        own = values[:, None] == (np.arange(outputs) if outputs > 1 else 1)
        return np.asarray(2 * _START_SCORE * (own - 1 / max(outputs, 2)))

    def _fit_ridge(self, codes: Any, wanted: Floats) -> None:
        count, atoms = codes.shape
        code_mean, mean = (
            part.mean(axis=0) if self.has_intercept else np.zeros(part.shape[1])
            for part in (codes, wanted)
        )
        gram = (codes.T @ codes).toarray() - count * np.outer(code_mean, code_mean)
        gram[np.diag_indices(atoms)] += _RIDGE * count * self.code_norm**2 / atoms
        self.weights = np.linalg.solve(gram, codes.T @ (wanted - mean)).T
        self.intercept = mean - self.weights @ code_mean

    def step(self, batch: Indices, share: float) -> BatchLoss:
        samples = read_rows(self.samples, self.rows[batch], self.settings.normalize)
        model = self._model(Predictor(self.targets.task, self.weights, self.intercept))
        loss, by_atom, by_weight, by_intercept = batch_gradients(
            model, samples, self.values[batch], self.reconstruction, _DAMPING
        )
        length = self.step_size * share
        self._move_atoms(by_atom, length)
        by_weight += self.decay * len(batch) / len(self.rows) * self.weights
        length *= _WEIGHT_STEP[self.targets.task]
        self.weights -= self.moments[1].direction(by_weight, by_weight**2, length / self.code_norm)
        if self.has_intercept:
            self.intercept -= self.moments[2].direction(by_intercept, by_intercept**2, length)
        return loss

    def _move_atoms(self, gradient: Floats, length: float) -> None:
        """A step along the unit sphere, with one scale for all atoms: the busiest move most."""
        gradient -= np.einsum("ij,ij->i", gradient, self.atoms)[:, None] * self.atoms
        square = float(np.vdot(gradient, gradient)) / len(gradient)
        self.atoms = unit_rows(self.atoms - self.moments[0].direction(gradient, square, length))

    def _model(self, predictor: Predictor | None) -> SparseModel:
        settings = self.settings
        return SparseModel(
            self.atoms, settings.mode, settings.normalize, predictor, self.samples.columns
        )

    def result(self) -> SparseModel:
        weights = np.ascontiguousarray(self.spread * self.weights)
        intercept = self.spread * self.intercept + self.centre
        return self._model(Predictor(self.targets.task, weights, intercept, self.targets.classes))
