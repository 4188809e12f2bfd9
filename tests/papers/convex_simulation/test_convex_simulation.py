import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from benchmarks import direct_simulation as direct
from genbound.numerics.monte_carlo import estimate, join
from genbound.numerics.notation import LN2
from genbound.operations.operation import no_progress
from genbound.papers.convex_simulation import operation
from genbound.papers.convex_simulation.information import (
    max_entropy_information,
    posterior_information,
    twin_information,
)
from genbound.papers.convex_simulation.schema import BOUND_LABELS
from genbound.papers.convex_simulation.trials import measure, simulate, train
from genbound.privacy.scheme import Scheme
from tests import running
from tests.agreement import assert_near, assert_same_mean
from tests.refusals import refused

PROBLEMS = ["linear", "strongly-convex", "squared-distance", "generalized-linear"]
ALGORITHMS = ["erm", "regularized-erm", "sgd"]

# The losses as the documentation states them, at L = 3 and R = 0.7.
SCALES = {"lipschitz": 3, "radius": 0.7}
LOSSES = [
    ({"problem": "linear"}, lambda z, w: -3 * z @ w),
    ({"problem": "strongly-convex", "strong_convexity": 5}, lambda z, w: -3 * z @ w + 2.5 * w @ w),
    ({"problem": "squared-distance"}, lambda z, w: 3 * np.square(w - z).sum(axis=-1)),
    ({"problem": "generalized-linear"}, lambda z, w: 2.1 * np.log1p(np.exp(-z @ w / 0.7))),
    (
        {"problem": "generalized-linear", "link": "sigmoid"},
        lambda z, w: -4.2 * np.tanh(z @ w / 1.4),
    ),
]


def run(**fields):
    return running.run("convex-simulation", **fields)


def trained(points, **fields):
    request = operation.request.parse({"n": len(points), **SCALES, **fields})
    return 0.7 * train(request, points, np.arange(len(points))[None])[0]


def unit_points(count, dimension, seed=0):
    points = np.random.default_rng(seed).standard_normal((count, dimension))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def counter_example():
    return run(n=[12, 36, 100], trials=400)


@pytest.mark.slow
def test_the_classical_bound_is_stuck_while_theorem_1_falls_as_the_gap_does(counter_example):
    rates = counter_example.rates
    assert rates["classical"].mean == pytest.approx(0, abs=1e-12)
    assert rates["gap"].mean == pytest.approx(-0.5, abs=0.002)
    assert rates["closed_form"].mean == pytest.approx(-0.5)
    assert_near(rates["theorem_1"], -0.5)
    assert rates["theorem_1"].standard_error < 0.04
    for point in counter_example.points:
        assert point.raw_cmi.floor.mean == pytest.approx(point.n * LN2)
        assert point.gap.mean < point.theorem_1.interval[0]
        assert point.theorem_1.interval[1] < point.closed_form.value


def test_the_papers_scale_gives_the_known_figures(counter_example):
    point = counter_example.points[-1]
    assert point.dimension == pytest.approx(4.6e8, rel=0.01)
    assert point.gap.mean == pytest.approx(0.1, abs=1e-5)
    assert point.classical.value == pytest.approx(2.35, abs=0.005)
    assert (point.classical.status, point.theorem_1.status) == ("certified", "estimated")
    assert_near(point.distortion, point.closed_form.terms["distortion"])


@pytest.mark.slow
def test_more_drawn_sets_bring_corollary_1_down_to_its_enumerated_figure():
    def per_sample(**fields):
        return run(n=9, trials=300, **fields).points[0].compressed_cmi.per_sample

    few, many = (per_sample(enumerate_up_to=0, drawn_sets=sets) for sets in (4, 256))
    exact = per_sample()
    assert few.mean > 2 * exact.mean
    assert_near(many, exact.mean, 4 * exact.standard_error)


def test_the_non_convex_link_gets_the_same_classical_bound_without_assuming_convexity():
    convex, other = (
        run(n=11, trials=2, problem="generalized-linear", link=link, **SCALES).points[0].classical
        for link in ("logistic", "sigmoid")
    )
    assert other.value == pytest.approx(convex.value)
    assert not any("convex" in condition.statement for condition in other.conditions)


def test_each_bound_is_its_formula_of_the_reported_terms():
    point = run(n=20, trials=20, **SCALES).points[0]
    for found, pairs in [(point.theorem_1, 20), (point.corollary_1_conditioned, 1)]:
        root = math.sqrt(2 * point.loss_spread.mean * found.terms["cmi"] / pairs)
        assert found.value == pytest.approx(root + point.distortion.mean)


def test_the_plot_puts_every_bound_beside_the_true_gap(counter_example):
    series = {each.label: each for each in counter_example.plots()["bounds"].series}
    assert set(series) == {*BOUND_LABELS.values(), "true gap"}
    assert series["true gap"].y == [point.gap.mean for point in counter_example.points]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(
    "data",
    [
        {"distribution": "sphere", "bias": 0.3},
        {"distribution": "hypercube", "dimension": 6, "subspace": 2, "clip": 3, "noise": 1},
    ],
)
def test_every_bound_covers_the_simulated_gap(problem, algorithm, data):
    result = run(problem=problem, algorithm=algorithm, n=[4, 12], trials=40, **data, **SCALES)
    for point in result.points:
        assert point.gap.mean > 0
        for name in BOUND_LABELS:
            assert getattr(point, name).value > point.gap.mean
        for other in point.closed_form.alternatives:
            assert other.value > point.gap.mean - 4 * point.gap.standard_error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("distribution", "dimension", "bias"), [("sphere", 5, 0.4), ("hypercube", 40, [0.5, 0])]
)
def test_the_terms_agree_with_a_direct_simulation(distribution, dimension, bias):
    fields, loss = LOSSES[2]
    data = {"n": 6, "dimension": dimension, "distribution": distribution, "bias": bias}

    def learner(members):
        mean = members.mean(axis=0)
        return mean / max(np.linalg.norm(mean), 0.7)

    theirs = direct.convex_trials(
        **data, trials=3000, scheme=(2, 1, 0.4), learner=learner, loss=lambda z, x: loss(z, 0.7 * x)
    )
    point = run(**data, **fields, **SCALES, subspace=2, trials=600).points[0]
    for name, samples in theirs.items():
        assert_same_mean(getattr(point, name), samples)


@pytest.mark.parametrize(("count", "dimension"), [(6, 9), (60, 2)])
@pytest.mark.parametrize("penalty", [0, 0.8])
@pytest.mark.parametrize(("fields", "loss"), LOSSES)
def test_erm_minimises_the_stated_loss_over_the_ball(fields, loss, penalty, count, dimension):
    points = unit_points(count, dimension)

    def objective(w):
        return loss(points, w).mean() + penalty / 2 * w @ w

    regularized = {"algorithm": "regularized-erm", "regularization": penalty} if penalty else {}
    model = trained(points, **fields, **regularized)
    ball = {"type": "ineq", "fun": lambda w: 0.49 - w @ w}
    best = minimize(objective, np.zeros(dimension), constraints=ball, tol=1e-13)
    np.testing.assert_allclose(model, best.x, atol=1e-5)


@pytest.mark.parametrize(("fields", "loss"), LOSSES)
def test_sgd_takes_projected_steps_on_the_stated_loss(fields, loss):
    points, iterates = unit_points(5, 3), [np.zeros(3)]
    for z in [*points, *points]:
        w = iterates[-1]
        gradient = np.array([loss(z, w + h) - loss(z, w - h) for h in 1e-6 * np.eye(3)]) / 2e-6
        w = w - 0.3 * gradient
        iterates.append(w * min(1, 0.7 / np.linalg.norm(w)))
    model = trained(points, **fields, algorithm="sgd", epochs=2, step_size=0.3)
    np.testing.assert_allclose(model, np.mean(iterates[1:], axis=0), atol=1e-7)


def test_the_raw_cmi_is_the_entropy_of_the_sum_over_all_choices():
    signs = np.random.default_rng(2).choice([-1, 1], (12, 3))
    sums = Counter(tuple(sum(rows)) for rows in itertools.product(*signs.reshape(6, 2, 3)))
    expected = -sum(count / 64 * math.log(count / 64) for count in sums.values())
    request = operation.request.parse({"n": 6, "problem": "squared-distance"})
    found = measure(request, signs / 3**0.5, np.random.default_rng(0))
    assert found["raw_cmi"] == pytest.approx(expected)
    assert expected < 5.5 * LN2, "some choices of J must give the same model"


def interval_information(centres, noise):
    """I(Ŵ; centre) on a line, exactly: the density of Ŵ is constant between the intervals' ends."""
    ends = np.sort(np.concatenate([centres - noise, centres + noise]))
    shares = (np.abs((ends[1:] + ends[:-1])[:, None] / 2 - centres) < noise).mean(axis=1)
    return -np.diff(ends) @ (shares * np.log(np.where(shares, shares, 1))) / (2 * noise)


@pytest.mark.slow
def test_the_compressed_cmi_agrees_with_exact_enumeration_in_real_coordinates():
    rng, n, rows = np.random.default_rng(0), 4, []
    for seed in range(700):
        sets = np.array(list(itertools.product(*unit_points(2 * n, 12, seed).reshape(n, 2, 12))))
        projected = np.array([direct.erm(members) for members in sets]) @ rng.standard_normal(12)
        centres = projected * (np.abs(projected) <= 1)
        whole = interval_information(centres, 0.4)
        given_first = np.mean([interval_information(half, 0.4) for half in centres.reshape(2, -1)])
        twins = np.mean([interval_information(pair, 0.4) for pair in centres.reshape(-1, 2)])
        rows.append([whole, whole - given_first, twins])
    whole, single, conditioned = np.transpose(rows)
    found = run(n=n, dimension=12, trials=700).points[0].compressed_cmi
    assert_same_mean(found.enumerated, whole)
    assert_same_mean(found.per_sample, single)
    assert_same_mean(found.per_sample_conditioned, conditioned)


@pytest.mark.slow
@pytest.mark.parametrize("data", [{}, {"distribution": "hypercube", "dimension": 4, "subspace": 3}])
def test_the_limits_used_at_large_n_enclose_the_enumerated_cmi(data):
    listed = run(n=7, trials=300, **data).points[0]
    drawn = run(n=7, trials=300, enumerate_up_to=0, drawn_sets=8, **data).points[0]
    assert drawn.raw_cmi.floor.mean <= listed.raw_cmi.enumerated.mean + 1e-9 <= 7 * LN2 + 2e-9
    exact, limits = listed.compressed_cmi, drawn.compressed_cmi
    assert exact.enumerated.mean < min(limits.max_entropy.mean, limits.ceiling)
    assert exact.per_sample.mean < limits.per_sample.mean
    assert_near(limits.max_entropy, exact.max_entropy.mean, 4 * exact.max_entropy.standard_error)


@pytest.mark.parametrize("subspace", [1, 2, 5])
def test_the_overlap_of_two_balls_agrees_with_counting(subspace):
    scheme, rng = Scheme(subspace, 1.0, 0.4), np.random.default_rng(0)
    centres, sources = np.outer([0, 0.3], np.eye(subspace)[0]), rng.integers(2, size=20_000)
    draws = scheme.quantize(centres[sources], rng)
    exact = twin_information(np.array(0.3), scheme)
    assert posterior_information(centres, sources, draws, 0.4) == pytest.approx(
        (exact, exact), abs=0.01
    )
    assert exact < max_entropy_information(0.15**2, scheme)


def test_the_max_entropy_limit_is_met_by_widely_spread_gaussian_centres():
    centres = 3 * np.random.default_rng(0).standard_normal(1500)
    limit = max_entropy_information(centres.var(), Scheme(1, 100.0, 0.4))
    assert limit - 0.03 < interval_information(centres, 0.4) < limit


@pytest.mark.slow
def test_the_standard_error_of_theorem_1_matches_its_spread_over_seeds():
    found = [run(n=11, trials=30, seed=seed).points[0].theorem_1 for seed in range(40)]
    spread = estimate([each.value for each in found]).standard_error * 40**0.5
    assert np.mean([each.standard_error for each in found]) == pytest.approx(spread, rel=0.35)


def test_a_trial_depends_neither_on_its_shard_nor_on_the_other_sizes():
    both, one = (operation.request.parse({"n": n, "trials": 4}) for n in ([3, 12], 12))
    whole = simulate(both, range(4), no_progress)
    split = join([simulate(one, shard, no_progress) for shard in (range(1), range(1, 4))])
    for name, table in split.items():
        np.testing.assert_array_equal(table[:, 0], whole[name][:, 1])


@pytest.mark.parametrize(
    "field", ["strong_convexity", "regularization", "epochs", "step_size", "link"]
)
def test_a_field_that_would_be_ignored_is_refused(field):
    with refused("conflict", field):
        run(n=3, **{field: "sigmoid" if field == "link" else 1})


EXTREMES = st.sampled_from([1e-6, 1, 1e6])


@pytest.mark.slow
@settings(max_examples=120)
@given(
    st.fixed_dictionaries(
        {
            "problem": st.sampled_from(PROBLEMS),
            "algorithm": st.sampled_from(ALGORITHMS),
            "distribution": st.sampled_from(["sphere", "hypercube"]),
            "n": st.lists(st.integers(1, 4), min_size=1, max_size=2),
            "dimension": st.sampled_from([None, 2, 3]),
            "bias": st.sampled_from([None, 0, 5e-324, 0.5, 1]),
            "subspace": st.sampled_from([None, 3]),
            "enumerate_up_to": st.sampled_from([0, 10]),
            "delta": st.sampled_from([5e-324, 0.05, 1 - 1e-16]),
            "trials": st.integers(1, 3),
            **dict.fromkeys(["lipschitz", "radius", "clip", "noise"], EXTREMES),
        }
    )
)
def test_extreme_requests_give_consistent_answers(fields):
    result = run(**fields)
    for point in result.points:
        assert abs(point.gap.mean) <= 4.001 * fields["lipschitz"] * fields["radius"]
        assert 0 <= point.compressed_cmi.per_sample.mean <= LN2 * (1 + 1e-9)
    assert result.plots()
