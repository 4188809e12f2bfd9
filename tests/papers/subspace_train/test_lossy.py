import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi, norm

import genbound
from genbound.errors import NumericalError
from genbound.operations.operation import no_progress
from genbound.papers.subspace_train.lossy import plan_lossy
from tests.papers.subspace_train.reference import Reference, blobs, first_trial, train

RAMP = {"data": blobs(24, 4, 2), "n": 8, "subspace": 3, "batch_size": 3, "epochs": 2}
RAMP |= {"loss": "ramp", "step_size": 1.0, "noise": 0.2, "trials": 1}


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        ({"loss": "zero-one"}, {"lipschitz": "ramp"}),
        ({"step_size": [1.0, 8.1]}, {"contraction": "at most 8."}),
        ({"step_size": 5, "bias": True}, {"contraction": "at most 4."}),
        ({"model": "softmax", "gradient_clip": 0.5}, {"contraction": "gradient_clip"}),
        ({"model": "mlp"}, {"lipschitz": "linear", "contraction": "not convex"}),
    ],
)
def test_a_failed_assumption_is_named_with_its_cure(change, failed):
    result = train(**RAMP | change)
    bound = result.lossy_bound
    assert (bound.status, bound.value, result.by_epoch[0].lossy) == ("not_applicable", None, None)
    cures = {each.name: each.cure for each in bound.conditions if each.holds is False}
    assert cures.keys() == failed.keys()
    assert all(failed[name] in cures[name] and cures[name] in result.summary for name in failed)


@pytest.mark.parametrize("radius", [None, 0.05])
def test_the_bound_is_equation_53_on_the_perturbed_path(radius):
    steps, noises, extra, decay = np.array([0.6, 0.3]), np.array([0.0, 0.4]), 0.5, 0.5
    fields = RAMP | {"step_size": list(steps), "noise": list(noises), "perturbation": extra}
    fields |= {"weight_decay": decay, "radius": radius, "margin": 2.0}
    bound, reference, total = (
        train(**fields).lossy_bound,
        Reference(**fields),
        np.hypot(noises, extra),
    )
    kept = 1 - 2 * norm.sf((radius + steps) / total) if radius else np.ones(2)
    weights, by_posterior, faded = reference.run(steps, total, kept)
    assert (faded.mean() < by_posterior.mean()) == bool(radius)
    information = faded.mean() if radius else by_posterior.mean()
    alphas = np.repeat(1 - steps * decay, 3)
    drift = sum(extra * alphas[t + 1 :].prod() for t in range(6))
    distortion = 2 * (1 / 2.0) * chi.mean(3) * drift
    spread = np.mean(np.diff(np.clip(1 - reference.margins(weights) / 2, 0, 1)) ** 2)
    assert bound.terms["distortion"] == pytest.approx(distortion)
    assert bound.published - distortion == pytest.approx(math.sqrt(2 * information), rel=1e-5)
    assert bound.value - distortion == pytest.approx(math.sqrt(2 * spread * information), rel=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"step_size": 8.0, "gradient_clip": 0.55},
        {"step_size": 3.0, "bias": True, "weight_decay": 0.1},
        {"step_size": 3.0, "model": "softmax", "weight_decay": 0.15},
    ],
)
def test_the_contraction_and_lipschitz_constants_hold_and_are_nearly_reached(change):
    fields = RAMP | change | {"subspace": None}
    reference, generator = Reference(**fields), np.random.default_rng(0)
    plan, request, stretches, slopes = plan_lossy(reference.setup), reference.request, [], []

    def step(w):
        return w - request.step_size * (reference.gradient(w, 0) + request.weight_decay * w)

    for _ in range(60):
        one = 0.3 * generator.standard_normal(reference.setup.subspace)
        along = reference.gradient(one, 0) * generator.choice([0, 100])
        move = 1e-4 * (along + generator.standard_normal(len(one)))
        stretches.append(np.linalg.norm(step(one + move) - step(one)) / np.linalg.norm(move))
        moved = reference.margins(one + move) - reference.margins(one)
        slopes.append(abs(moved).max() / np.linalg.norm(move))
    assert 0.95 * plan.contraction < max(stretches) <= plan.contraction + 1e-8
    assert 0.95 * plan.lipschitz < max(slopes) <= plan.lipschitz + 1e-8


def test_the_perturbed_path_strays_no_further_than_the_distortion_pays_for():
    fields = RAMP | {"noise": 0, "perturbation": 0.1, "weight_decay": 0.8, "epochs": 4}
    strays = []
    for seed in range(40):
        setup, trial = first_trial(**fields, seed=seed)
        plan = plan_lossy(setup)
        real, perturbed = (
            trial.follow(s, None, no_progress)[1] for s in (setup.noises, plan.noises)
        )
        strays.append(np.linalg.norm(real - perturbed))
    paid = plan.distortions[-1] / (2 * plan.lipschitz)
    assert paid / 2 < np.mean(strays) < paid


def test_it_bounds_plain_sgd_where_theorem_10_is_vacuous():
    fields = {"data": blobs(4000, 30, 2, separation=0.3), "n": 400, "subspace": 8, "epochs": 3}
    fields |= {"batch_size": 400, "step_size": 3.0, "weight_decay": 0.2, "noise": 0}
    result = train(**fields, loss="ramp", margin=0.5, trials=30)
    bound = result.lossy_bound
    assert result.bound.vacuous
    assert all(epoch.gap.mean < epoch.lossy.value < 0.2 for epoch in result.by_epoch)
    settings = {name: fields[name] for name in fields if name not in ("data", "weight_decay")}
    constants = {name: bound.terms[name] for name in ("lipschitz", "contraction", "perturbation")}
    closed = genbound.bound("lossy-sgld", **settings, **constants, gradient_bound=1)
    assert bound.terms["distortion"] < bound.value < bound.published < closed.value
    assert len(result.plots()["bounds"].series) == 4


scales = st.sampled_from([5e-324, 1e-160, 1e-6, 0.3, 2.0, 1e6])


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.fixed_dictionaries(
        {"step_size": scales, "noise": scales | st.just(0), "loss": st.just("ramp")},
        optional={
            "model": st.sampled_from(["softmax", "mlp"]),
            "subspace": st.just(1),
            "n": st.just(1),
            "batch_size": st.sampled_from([1, 2**53]),
            "gradient_clip": scales,
            "radius": scales,
            "perturbation": scales | st.just(0),
            "weight_decay": st.sampled_from([5e-324, 1e-6]),
            "margin": st.sampled_from([1e-6, 1e6]),
            "schedule": st.just("cosine"),
            "noise_schedule": st.just("langevin"),
            "normalize": st.just(False),
            "delta": st.sampled_from([1e-300, 1 - 1e-16]),
        },
    ),
    st.sampled_from([0, 1e-300, 1, 1e5]),
)
def test_extreme_settings_give_finite_figures_or_a_named_error(fields, scale):
    data = blobs(7, 2, 2)
    try:
        result = train(**fields, data=data | {"x": data["x"] * scale}, epochs=3, trials=2)
    except NumericalError:
        assert fields["model"] == "mlp"
        return
    for bound in (result.bound, result.lossy_bound):
        assert bound.value is None or bound.interval[0] <= bound.value <= bound.interval[1]
    assert result.plots()
