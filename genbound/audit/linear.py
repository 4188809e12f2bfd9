"""A PAC-Bayes certificate for a linear classifier, from the rows that it was trained on.

The prior is N(0, I) on the weights, and the posterior N(scale·W, I) (Langford and Shawe-Taylor
2002). The theorem holds for every posterior at once, so the scale is tuned at no cost.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.arrays import Array
from genbound.audit.gibbs import QUADRATURE_ERROR, summed_error
from genbound.catalogue import bound
from genbound.numerics import kl_upper, round_up
from genbound.operation import Progress, stage
from genbound.results import Bound

# The prior's scale for the intercept is one of these, chosen after the fact and paid for.
_INTERCEPT_SCALES = 4.0 ** np.arange(-8, 8)
_BLOCK = 1 << 18
# The scale is tuned on about this many margins; the certificate uses them all.
_TUNING_MARGINS = 10_000


@dataclass(frozen=True)
class LinearCertificate:
    bound: Bound
    train_error: float
    gibbs_error: float
    # The standard deviations to add to the weights and the intercept as given.
    weight_noise: float
    intercept_noise: float
    # The training error and the bound at other noise levels, on the tuning rows.
    noise_levels: list[float]
    errors: list[Any]
    bounds: list[Any]


def certify_linear(
    features: Array,
    targets: NDArray[np.intp],
    weights: NDArray[np.float64],
    intercept: NDArray[np.float64] | None,
    delta: float,
    candidates: int,
    progress: Progress,
) -> LinearCertificate:
    """`weights` has a row a class, or one row whose positive side is class 1."""
    n, unit = len(targets), _intercept_scale(features, weights, intercept)
    offsets = np.zeros(len(weights)) if intercept is None else intercept / unit
    direction, length = _direction(np.column_stack([weights, offsets]))
    margins = _margins(features, targets, direction, unit, stage(progress, 0, 0.3))
    choices = math.log(candidates) + (math.log(len(_INTERCEPT_SCALES)) if unit else 0)
    scale, scales, errors, bounds = _tune(margins, choices + math.log(2 * math.sqrt(n) / delta))
    # A margin is a sum of products of unit vectors, and moves the error by less than itself.
    allowance = QUADRATURE_ERROR + scale * (direction.size + 16) * 1e-15
    gibbs = min(1.0, _mean_error(margins, scale, stage(progress, 0.5, 1)) + allowance)
    divergence = round_up(scale**2 / 2 + choices, (direction.size + 64) * 1e-15)
    return LinearCertificate(
        bound=bound("pac-bayes", n=n, empirical_risk=gibbs, kl=divergence, delta=delta),
        train_error=float((margins.min(axis=1) <= 0).mean()),
        gibbs_error=gibbs,
        weight_noise=length / scale,
        intercept_noise=length / scale * unit,
        noise_levels=(length / scales).tolist(),
        errors=errors.tolist(),
        bounds=bounds.tolist(),
    )


def _intercept_scale(
    features: Array, weights: NDArray[np.float64], intercept: NDArray[np.float64] | None
) -> float:
    """The constant feature c that makes (‖W‖² + ‖b‖²/c²)(‖x‖² + c²) least; 0 without intercept."""
    if intercept is None:
        return 0.0
    row = (features.info.norm or 0.0) / math.sqrt(features.shape[0])
    weight, offset = float(np.linalg.norm(weights)), float(np.linalg.norm(intercept))
    best = math.sqrt(offset * row) / math.sqrt(max(weight, 1e-100))
    return float(_INTERCEPT_SCALES[np.abs(np.log(_INTERCEPT_SCALES / max(best, 1e-100))).argmin()])


def _direction(weights: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """The weights at unit norm, and their norm. What all classes share changes no prediction."""
    if len(weights) > 1:
        # Equal rows cancel exactly in the first subtraction, which a mean alone would not ensure.
        weights = weights - weights[0]
        weights -= weights.mean(axis=0)
    length = max(float(np.linalg.norm(weights)), 1e-140)
    return weights / length, length


def _margins(
    features: Array,
    targets: NDArray[np.intp],
    direction: NDArray[np.float64],
    unit: float,
    progress: Progress,
) -> NDArray[np.float64]:
    """The true class's lead over each other class, in standard deviations of one class's score."""
    if len(direction) == 1:
        # Two classes with opposite weights, and the same norm in all, make the same predictor.
        direction = np.concatenate([-direction, direction]) * math.sqrt(0.5)
    (n, width), classes = features.shape, len(direction)
    margins, values = np.empty((n, classes - 1)), features.load()
    weights = np.ascontiguousarray(direction[:, :-1].T)
    height = max(1, _BLOCK // max(classes, math.ceil(values.size / n), 1))
    for start in range(0, n, height):
        block = slice(start, start + height)
        rows: Any = values[block].astype(np.float64, copy=False)
        dense = isinstance(rows, np.ndarray)
        squares = np.einsum("ij,ij->i", rows, rows) if dense else (rows * rows).sum(axis=1)
        norms = np.sqrt(squares + unit**2)[:, None]
        scores = (rows @ weights + unit * direction[:, width]) / np.maximum(norms, 1e-140)
        true = np.arange(classes) == targets[block, None]
        leads = scores[true][:, None] - scores[~true].reshape(len(scores), -1)
        # A row of zeros gets no noise, and ties every class: it counts as an error.
        margins[block] = np.where(norms > 1e-140, leads, -np.inf)
        progress(start / n)
    return margins


def _tune(margins: NDArray[np.float64], surprise: float) -> tuple[float, Any, Any, Any]:
    """The best scale; and a coarse grid of scales, with the error and the bound at each."""
    n = len(margins)
    rows = max(200, _TUNING_MARGINS // margins.shape[1])
    sample = margins if n <= rows else margins[np.random.default_rng(0).choice(n, rows, False)]

    def evaluate(scales: NDArray[np.float64]) -> tuple[Any, Any]:
        errors = np.array([summed_error(sample, scale) / len(sample) for scale in scales])
        return errors, kl_upper(errors, (scales**2 / 2 + surprise) / n)

    # Beyond 3√n the divergence alone makes the bound vacuous.
    grid = np.geomspace(1, 3 * math.sqrt(n), 10)
    errors, bounds = evaluate(grid)
    best = int(bounds.argmin())
    fine = np.geomspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 9)
    return float(fine[evaluate(fine)[1].argmin()]), grid, errors, bounds


def _mean_error(margins: NDArray[np.float64], scale: float, progress: Progress) -> float:
    height, total = max(1, 50_000 // margins.shape[1]), 0.0
    for start in range(0, len(margins), height):
        total += summed_error(margins[start : start + height], scale)
        progress(start / len(margins))
    return total / len(margins)
