"""Theorem 13 for a training request: its assumptions, its extra noise ν and what that costs."""

from dataclasses import dataclass

import numpy as np

from genbound.bounds.theory.langevin import log_retention, path_distortion
from genbound.numerics import geometric_sum
from genbound.numerics.notation import Floats
from genbound.operations.formula import Check, Premise
from genbound.papers.subspace_train.schema import Setup

# ν is chosen before training, for pairs whose losses differ by this much and whose gradients are
# this share of their bound apart. Every ν gives a valid bound, and the best one is a flat optimum.
_TYPICAL = 0.5
_CANDIDATES = np.r_[0.0, np.logspace(-12, 4, 257)]

_LIPSCHITZ = Premise(
    "lipschitz", "The loss whose gap is bounded is Lipschitz in w′ (Assumption 11)."
)
_CONTRACTION = Premise(
    "contraction", "A gradient step moves no two points further apart: α ≤ 1 (Assumption 12)."
)
_WITH_BALL = Premise(
    "forgetting", "Each step ends with `Proj` onto a ball, so the factors q credit forgetting."
)
_WITHOUT_BALL = Premise(
    "forgetting", "Without `radius` there is no `Proj`, so every factor q is taken as 1."
)


@dataclass(frozen=True)
class LossyPlan:
    """The auxiliary path of eq. 321. Each array has one entry an epoch."""

    perturbation: float
    noises: Floats
    distortions: Floats
    # The factors q; None without `Proj`.
    forgetting: Floats | None
    lipschitz: float
    contraction: float


def lossy_checks(setup: Setup) -> list[Check]:
    """The conditions of Theorem 13, tested on this run's settings."""
    # Only the factors q need the ball, so the theorem survives without it.
    forgetting = _WITH_BALL if setup.request.radius else _WITHOUT_BALL
    return [_check_lipschitz(setup), _check_contraction(setup), forgetting.check(True, "")]


def plan_lossy(setup: Setup) -> LossyPlan | None:
    """None if an assumption fails."""
    if not all(check.holds for check in lossy_checks(setup)):
        return None
    request, contractions = setup.request, _contractions(setup)
    lipschitz = setup.score_lipschitz / request.margin
    prices = path_distortion(lipschitz, setup.subspace, _drifts(contractions, setup.steps))
    perturbation = request.perturbation
    if perturbation is None:
        perturbation = _choose_perturbation(setup, prices[-1])
    noises = np.hypot(setup.noises, perturbation)
    return LossyPlan(
        perturbation=perturbation,
        noises=noises,
        distortions=perturbation * prices,
        forgetting=_forgetting(setup, noises),
        lipschitz=lipschitz,
        contraction=float(contractions.max()),
    )


def _check_lipschitz(setup: Setup) -> Check:
    if setup.model == "mlp":
        cure = "The `mlp` has no global Lipschitz constant; use a linear model and the ramp loss."
        return _LIPSCHITZ.check(False, cure)
    cure = "The 0-1 loss jumps; set `loss` to `ramp`, which lies above it."
    return _LIPSCHITZ.check(setup.request.loss == "ramp", cure)


def _check_contraction(setup: Setup) -> Check:
    if setup.model == "mlp":
        return _CONTRACTION.check(
            False, "The `mlp`'s loss is not convex; use `logistic` or `softmax`."
        )
    if setup.model == "softmax" and setup.gradient_bound < setup.score_lipschitz:
        cure = "A clipped softmax gradient is no convex function's gradient; drop `gradient_clip`."
        return _CONTRACTION.check(False, cure)
    longest = 2 / (_smoothness(setup) + setup.request.weight_decay)
    return _CONTRACTION.check(
        _contractions(setup).max() <= 1, f"Use a `step_size` of at most {longest:.6g}."
    )


def _smoothness(setup: Setup) -> float:
    """β, the largest curvature of the cross-entropy. Clipping a logistic slope only flattens it."""
    return setup.feature_bound**2 / (4 if setup.model == "logistic" else 2)


def _contractions(setup: Setup) -> Floats:
    """α of each epoch: the loss's curvature lies between λ and λ + β."""
    flattest = setup.step_sizes * setup.request.weight_decay
    steepest = flattest + setup.step_sizes * _smoothness(setup)
    return np.maximum(abs(1 - flattest), abs(1 - steepest))


@np.errstate(all="ignore")
def _drifts(contractions: Floats, steps: int) -> Floats:
    """Σ α^(T−t) of eq. 54 at the end of each epoch, with each step's own α."""
    drifts = geometric_sum(np.log(contractions), steps) * 1.0
    for epoch in range(1, len(drifts)):
        drifts[epoch] += drifts[epoch - 1] * contractions[epoch] ** steps
    return np.asarray(drifts)


@np.errstate(all="ignore")
def _choose_perturbation(setup: Setup, price: float) -> float:
    """The ν that minimises a forecast of the bound, with f(a, ½) ≈ a²/8."""
    shifts = _TYPICAL * setup.gradient_bound * setup.step_sizes / setup.batch_size
    separations = shifts / np.hypot(setup.noises, _CANDIDATES[:, None])
    forecast = _TYPICAL * np.linalg.norm(separations, axis=1) / 2 + price * _CANDIDATES
    return float(_CANDIDATES[np.nanargmin(forecast)])


@np.errstate(all="ignore")
def _forgetting(setup: Setup, noises: Floats) -> Floats | None:
    """Eq. 57. Its 𝔏 bounds the training gradient, not the slope of the evaluated loss."""
    if setup.request.radius is None:
        return None
    reach = setup.request.radius + setup.step_sizes * setup.gradient_bound
    return np.asarray(np.exp(log_retention(reach, noises)))
