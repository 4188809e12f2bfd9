"""A PAC-Bayes certificate for a linear classifier, from the rows that it was trained on.

The prior is N(0, I) on each class's weights, and the posterior a normal law around a multiple of
the given weights (Langford and Shawe-Taylor 2002). The theorem holds for every posterior at once,
so its scale and its shape are fitted to the rows at no cost beyond their divergence. Given prior
weights, the prior is centred on a whole multiple of their direction, and that choice is paid for.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.copies import MatrixRows
from genbound.data.arrays import Array
from genbound.numerics import kl_upper, round_up
from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats, Indices
from genbound.operations.catalogue import find_bound
from genbound.operations.formula import BoundValues
from genbound.operations.operation import Progress

# The prior's scale for the intercept is one of these, chosen after the fact and paid for.
_INTERCEPT_SCALES = 4.0 ** np.arange(-8, 8)
# The posterior is fitted to a sample of the rows; the certificate uses them all.
_SAMPLE_MARGINS, _SAMPLE_ROWS = 20_000, 2000
_MAX_AXES, _MIN_VARIANCE = 64, 1e-3
_BLOCK = 1 << 19
_TINY = 1e-140
# The quadrature's error for one row is less than this.
QUADRATURE_ERROR = 1e-9
_EDGE, _CERTAIN = 6.5, 7.5


class Layer(NamedTuple):
    """`weights` has a row a class, or one row whose positive side is class 1."""

    weights: Floats
    intercept: Floats | None

    def direction(self, constant: float) -> tuple[Floats, float]:
        """A row for each class, at unit norm in all, and the norm before.

        The last column is the weight of an added feature whose value is `constant`.
        """
        offsets = np.zeros(len(self.weights))
        if self.intercept is not None:
            offsets = self.intercept / constant
        weights = np.column_stack([self.weights, offsets])
        if len(weights) > 1:
            # What all classes share changes no prediction. Subtracting a row cancels it exactly.
            weights = weights - weights[0]
            weights -= weights.mean(axis=0)
        length = max(float(np.linalg.norm(weights)), _TINY)
        if len(weights) == 1:
            # Two classes with opposite weights, and the same norm in all, predict as one row does.
            weights = np.concatenate([-weights, weights]) * math.sqrt(0.5)
        return weights / length, length


class LayerInputs(NamedTuple):
    """The training rows of a linear layer, their classes, and which of them are copies."""

    rows: MatrixRows
    # Each row's class, as a row of the weights.
    targets: Indices
    # The rows that count as errors whatever the model says.
    charged: NDArray[np.bool]


@dataclass(frozen=True)
class LinearCertificate:
    """The best bound that was found, with the noise that gives it."""

    figures: BoundValues
    train_error: float
    gibbs_error: float
    # The standard deviations to add to the weights and the intercept as given.
    weight_noise: float
    intercept_noise: float
    quiet_directions: Floats
    # Rows of a noise level, and the error and the bound that it gives on the sample.
    curve: Floats


class _UnitRows:
    """Some rows, dense or sparse, as if given a last entry `constant` and scaled to unit norm."""

    def __init__(self, stored: Any, constant: float) -> None:
        rows: Any = stored.astype(np.float64, copy=False)
        dense = isinstance(rows, np.ndarray)
        squares = np.einsum("ij,ij->i", rows, rows) if dense else (rows * rows).sum(axis=1)
        norms = np.sqrt(squares + constant**2)[:, None]
        self.rows, self.constant, self.blank = rows, constant, norms <= _TINY
        self.inverses = 1 / np.maximum(norms, _TINY)

    def times(self, matrix: Floats) -> Floats:
        product: Floats = (self.rows @ matrix[:-1] + self.constant * matrix[-1]) * self.inverses
        return product

    def principal_axes(self) -> Floats:
        """Orthonormal columns that nearly span the rows' leading directions."""
        width = self.rows.shape[1] + 1
        count = max(1, min(_MAX_AXES, width, len(self.blank), 4_000_000 // width))
        axes = np.random.default_rng(0).standard_normal((width, count))
        for _ in range(2):
            loads = self.times(axes) * self.inverses
            axes = np.linalg.qr(np.vstack([self.rows.T @ loads, self.constant * loads.sum(0)]))[0]
        loads = self.times(axes)
        rotated: Floats = axes @ np.linalg.eigh(loads.T @ loads)[1][:, ::-1]
        return rotated


@dataclass(frozen=True)
class _Prior:
    """The model's unit direction, split into its parts along and across the prior weights'."""

    along: float = 0.0
    across: float = 1.0
    given: bool = False

    @classmethod
    def of(cls, direction: Floats, prior: Floats, rounding: float) -> "_Prior":
        along = max(0.0, float(np.vdot(direction, prior)))
        # The allowance covers the rounding of both directions and of `along`.
        return cls(along, float(np.linalg.norm(direction - along * prior)) + 4 * rounding, True)

    def distance(self, scale: float) -> float:
        """What a posterior's mean of this norm costs, in nats.

        The prior centred on r times the prior weights' direction has 1/((r + 1)(r + 2)) of δ.
        """
        if not self.given:
            return scale**2 / 2
        reach = scale * self.along
        costs = (
            (reach - r) ** 2 / 2 + math.log((r + 1) * (r + 2))
            for r in (0, math.floor(reach), math.ceil(reach))
        )
        return (scale * self.across) ** 2 / 2 + min(costs)


@dataclass(frozen=True)
class _Posterior:
    """Its mean has norm `scale`. Its variance is 1 except along the principal axes."""

    scale: float
    variances: Floats
    divergence: float

    @classmethod
    def sharpened(
        cls, sharpness: float, energies: Floats, classes: int, prior: _Prior
    ) -> "_Posterior":
        """The least divergence at which the mean is `sharpness` times a typical score's noise."""
        # Noise that all the classes share changes no prediction, so it stays as in the prior.
        free = classes - 1
        precisions = 1 + (sharpness * prior.across) ** 2 * energies / free
        variances = np.maximum(1 / precisions, _MIN_VARIANCE)
        scale = sharpness * math.sqrt(1 - (1 - variances) @ energies)
        shape = free * float(np.sum(variances - 1 - np.log(variances)))
        return cls(scale, variances, prior.distance(scale) + shape / 2)

    def summed_error(self, leads: Floats, squared_loads: Floats) -> float:
        deviations = np.sqrt(1 - squared_loads @ (1 - self.variances))
        return summed_error(leads / deviations[:, None], self.scale)


def certify_linear(
    sample: LayerInputs,
    layer: Layer,
    prior_layer: Layer | None,
    delta: float,
    candidates: int,
    progress: Progress,
) -> LinearCertificate:
    """Search for the noise on the weights that gives the least PAC-Bayes bound."""
    n, constant = sample.rows.size, _intercept_scale(sample.rows.matrix, layer)
    direction, length = layer.direction(constant)
    classes, distinct = len(direction), np.flatnonzero(~sample.charged)
    size = _sample_size(len(distinct), classes)
    chosen = np.sort(np.random.default_rng(0).choice(distinct, size, replace=False))
    few = _UnitRows(sample.rows.take(chosen), constant)
    axes = few.principal_axes()
    basis = np.column_stack([direction.T, axes])
    # Leads and loads are products of unit vectors, and dividing by a deviation magnifies them.
    rounding = (basis.size + 1000) * 1e-15
    prior = _Prior()
    if prior_layer is not None:
        prior = _Prior.of(direction, prior_layer.direction(constant)[0], rounding)
    choices = math.log(candidates) + (math.log(len(_INTERCEPT_SCALES)) if constant else 0)
    surprise = choices + math.log(2 * math.sqrt(n) / delta)
    projected = _project(few, sample.targets[chosen], basis, classes)
    posterior, curve = _fit(*projected, prior, surprise, sample.charged)
    errors, gibbs = _errors(sample, constant, basis, posterior, progress)
    allowance = rounding * (posterior.scale / math.sqrt(_MIN_VARIANCE) + 5 / _MIN_VARIANCE)
    gibbs = min(1.0, gibbs + QUADRATURE_ERROR + allowance)
    divergence = round_up(posterior.divergence + choices, rounding)
    divergence += rounding * (1 + 8 * posterior.scale)
    fields = {"n": n, "empirical_risk": gibbs, "kl": divergence, "delta": delta}
    return LinearCertificate(
        figures=find_bound("pac-bayes").figures(**fields),
        train_error=errors,
        gibbs_error=gibbs,
        weight_noise=length / posterior.scale,
        intercept_noise=length / posterior.scale * constant,
        quiet_directions=(axes * np.sqrt(1 - np.sqrt(posterior.variances))).T,
        curve=curve * [length, 1, 1],
    )


def _errors(
    sample: LayerInputs, constant: float, basis: Floats, posterior: _Posterior, progress: Progress
) -> tuple[float, float]:
    """The training error of the model as given, and the posterior's with copies charged."""
    n, stored = sample.rows.size, sample.rows.matrix.load()
    classes = basis.shape[1] - len(posterior.variances)
    height = max(16, _BLOCK // max(basis.shape[1], math.ceil(stored.size / stored.shape[0])))
    errors = gibbs = 0.0
    for start in range(0, n, height):
        block = slice(start, start + height)
        rows = _UnitRows(sample.rows.take(block), constant)
        leads, loads = _project(rows, sample.targets[block], basis, classes)
        errors += np.count_nonzero(leads.min(axis=1) <= 0)
        leads[sample.charged[block]] = -np.inf
        gibbs += posterior.summed_error(leads, loads)
        progress(start / n)
    return errors / n, gibbs / n


def _sample_size(n: int, classes: int) -> int:
    return min(n, _SAMPLE_ROWS, max(200, _SAMPLE_MARGINS // classes))


def _intercept_scale(features: Array, layer: Layer) -> float:
    """The constant feature c that makes (‖W‖² + ‖b‖²/c²)(‖x‖² + c²) least; 0 without intercept."""
    weights, intercept = layer
    if intercept is None:
        return 0.0
    row = (features.info.norm or 0.0) / math.sqrt(features.shape[0])
    weight, offset = float(np.linalg.norm(weights)), float(np.linalg.norm(intercept))
    best = math.sqrt(offset * row) / math.sqrt(max(weight, _TINY))
    return float(_INTERCEPT_SCALES[np.abs(np.log(_INTERCEPT_SCALES / max(best, _TINY))).argmin()])


def _project(
    rows: _UnitRows, targets: Indices, basis: Floats, classes: int
) -> tuple[Floats, Floats]:
    """The true class's lead over each other class, and the squared load on each axis."""
    scores, loads = np.hsplit(rows.times(basis), [classes])
    true = np.arange(classes) == targets[:, None]
    leads = scores[true][:, None] - scores[~true].reshape(len(scores), -1)
    # A row of zeros gets no noise, and ties every class: it counts as an error.
    return np.where(rows.blank, -np.inf, leads), np.square(loads)


def _fit(
    leads: Floats, loads: Floats, prior: _Prior, surprise: float, charged: NDArray[np.bool]
) -> tuple[_Posterior, Floats]:
    """The best posterior; and 1/scale, the error and the bound along a coarse grid."""
    energies, classes = loads.mean(axis=0), leads.shape[1] + 1
    n, copies = len(charged), float(charged.mean())

    def evaluate(sharpness: float) -> tuple[float, float, float]:
        posterior = _Posterior.sharpened(sharpness, energies, classes, prior)
        error = copies + (1 - copies) * posterior.summed_error(leads, loads) / len(leads)
        return 1 / posterior.scale, error, kl_upper(error, (posterior.divergence + surprise) / n)

    # Beyond the last, the divergence alone makes the bound vacuous.
    grid = np.geomspace(1, 2 * math.sqrt(n / _MIN_VARIANCE) / max(prior.across, 1e-2), 12)
    curve = np.array([evaluate(sharpness) for sharpness in grid])
    best = int(curve[:, 2].argmin())
    fine = np.geomspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 9)
    sharpness = min(fine, key=lambda each: evaluate(each)[2])
    return _Posterior.sharpened(float(sharpness), energies, classes, prior), curve


@compiled()
def _normal_below(x: float) -> float:
    return 0.5 * math.erfc(-x * math.sqrt(0.5))


@compiled()
def summed_error(margins: Floats, scale: float) -> float:
    """Σ over rows of 1 − ∫ φ(t)·Πₖ Φ(t + scale·marginₖ) dt, a column being a wrong class.

    With K classes the integrand's integral along Im t = a is at most exp(Ka²/2), so the trapezoid
    rule with step h errs by at most about 2·exp(−2π²/(Kh²)), which is 2e-10 here.
    """
    rows, rivals = margins.shape
    step = math.pi * math.sqrt(2 / (23 * (rivals + 1)))
    nodes = step * np.arange(-math.ceil(_EDGE / step), math.ceil(_EDGE / step) + 1)
    weights = step * np.exp(-nodes * nodes / 2) / math.sqrt(2 * math.pi)
    wins, total = np.empty(len(nodes)), 0.0
    for row in range(rows):
        if rivals == 1:
            total += _normal_below(-scale * margins[row, 0] * math.sqrt(0.5))
            continue
        wins[:] = weights
        for rival in range(rivals):
            for node in range(len(nodes)):
                lead = nodes[node] + scale * margins[row, rival]
                if lead > _CERTAIN:
                    break
                wins[node] *= _normal_below(lead)
        total += max(0.0, 1 - wins.sum())
    return total
