import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import genbound
from benchmarks import direct_simulation as direct
from genbound.numerics.monte_carlo import MAX_SHARDS, estimate, join
from genbound.operations.operation import no_progress
from genbound.papers.recall_game import operation
from genbound.papers.recall_game.images import FixedProjection, Surroundings
from genbound.papers.recall_game.trials import play, projection_generator
from tests import running
from tests.agreement import assert_near, assert_same_law


def run(**fields):
    return running.run("recall-game", **fields)


def games_of(**fields):
    request = operation.request.parse(fields)
    return play(request, range(request.trials), no_progress)


def assert_same_games(ours, theirs, n):
    def figures(games, model):
        scores = games["scores"][:, model]
        members, ghosts = scores[:, :n], scores[:, n:]
        singles = [members[:, 0], ghosts[:, 0], games["risk"][:, model], games["norm"][:, model]]
        return [*singles, members.mean(axis=1), members.min(axis=1), ghosts.max(axis=1)]

    for model in (0, 1):
        for first, second in zip(figures(ours, model), figures(theirs, model), strict=True):
            assert_same_law(first, second)


@pytest.fixture(scope="module")
def paper_scale():
    return run(n=100, dimension=460_000_000, subspace=[2303, 100], trials=1000)


@pytest.mark.slow
def test_the_raw_model_gives_away_every_member(paper_scale):
    raw = paper_scale.raw
    assert raw.gap.mean == pytest.approx(0.1, abs=1e-5)
    assert (raw.recall.mean, raw.traces.recalled, raw.traces.probability.mean) == (1, 100, 1)
    assert raw.beats_dummy


def test_theorem_6s_subspace_still_memorizes_and_a_small_one_does_not(paper_scale):
    wide, narrow = paper_scale.trade_off
    assert paper_scale.compressed == wide
    assert_near(wide.gap, 0.100)
    assert_near(wide.recall, 0.88)
    assert_near(narrow.gap, 0.089, slack=0.0005)
    assert_near(narrow.recall, 0.007)
    assert wide.recall.standard_error < 0.015
    assert narrow.recall.standard_error < 0.001
    assert "still memorizes" in paper_scale.summary


def test_the_attack_is_as_sound_as_asked(paper_scale):
    for attack in (paper_scale.raw, *paper_scale.trade_off):
        assert_near(attack.traces.soundness, 0.05)
    assert 1 - (1 - paper_scale.dummy.recall) ** 100 == pytest.approx(0.05)


def test_plots_show_recall_against_the_subspace(paper_scale):
    plots = paper_scale.plots()
    assert set(plots) == {"recall", "gap", "risk", "norm", "tracing"}
    assert plots["recall"].series[0].x == [100, 2303]
    assert plots["recall"].series[0].y[1] == paper_scale.compressed.recall.mean


@pytest.mark.slow
@pytest.mark.parametrize(
    ("distribution", "dimension", "bias"),
    [
        ("sphere", 1, 0.0),
        ("sphere", 2, 0.5),
        ("sphere", 3, 0.0),
        ("sphere", 30, 0.4),
        ("hypercube", 2, 0.0),
        ("hypercube", 70, [0.5, -0.25]),
    ],
)
def test_games_with_a_fresh_projection_follow_the_direct_simulation(distribution, dimension, bias):
    fields = {"n": 4, "dimension": dimension, "subspace": 3, "trials": 1500}
    fields |= {"distribution": distribution, "bias": bias}
    assert_same_games(games_of(**fields), direct.recall_games(**fields), 4)


@pytest.mark.slow
@pytest.mark.parametrize(("dimension", "subspace"), [(7, 3), (4, 6)])
def test_games_with_a_fixed_projection_follow_a_direct_one_with_its_spectrum(dimension, subspace):
    fields = {"n": 4, "dimension": dimension, "subspace": subspace, "trials": 1500, "bias": 0.5}
    request = operation.request.parse(fields)
    generator = projection_generator(request, subspace)
    fixed = FixedProjection(request.schemes[0], Surroundings(dimension - 1, True), generator)
    theta = np.vstack([fixed.anchor_row, bidiagonal(fixed, dimension - 1)])
    theirs = direct.recall_games(**fields, fixed=np.float32(theta))
    assert_same_games(games_of(**fields, projection="fixed"), theirs, 4)


def bidiagonal(fixed, rows):
    matrix = np.zeros((rows, fixed.scheme.subspace))
    np.fill_diagonal(matrix, fixed.diagonal)
    np.fill_diagonal(matrix[:, 1:], fixed.above)
    return matrix


@pytest.mark.parametrize(("rows", "subspace"), [(6, 3), (3, 6), (4, 4)])
def test_the_fixed_projection_has_the_singular_values_of_a_gaussian_matrix(rows, subspace):
    scheme = operation.request.parse({"n": 1, "dimension": rows, "subspace": subspace}).schemes[0]
    rng = np.random.default_rng(0)
    ours = [
        bidiagonal(FixedProjection(scheme, Surroundings(rows, False), rng), rows)
        for _ in range(1500)
    ]
    theirs = rng.normal(0, subspace**-0.5, (1500, rows, subspace))
    for pair in zip(np.linalg.svdvals(ours).T, np.linalg.svdvals(theirs).T, strict=True):
        assert_same_law(*pair)


def test_the_hypercube_streams_the_same_fixed_projection_in_every_trial():
    fields = {"n": 4, "dimension": 21, "subspace": 3, "trials": 1500}
    fields |= {"distribution": "hypercube", "bias": [0.75, 0.25]}
    request = operation.request.parse(fields)
    theta = request.schemes[0].draw_projection(21, projection_generator(request, 3))
    theirs = direct.recall_games(**fields, fixed=np.float32(theta))
    assert_same_games(games_of(**fields, projection="fixed"), theirs, 4)


@pytest.mark.slow
def test_the_norm_and_the_change_of_gap_match_their_closed_forms():
    games = games_of(n=20, dimension=10**6, subspace=10, trials=3000)
    terms = genbound.bound("compression", n=20, dimension=10**6, subspace=10).terms
    assert_near(estimate(games["norm"][:, 1] ** 2), terms["squared_norm"])
    assert_near(estimate(games["gap"] @ [1, -1]), terms["average_gap_change"])


def test_the_limits_cover_the_attack_where_they_bite():
    result = run(n=30, dimension=10**6, subspace=[1, 4], trials=500, soundness=0.9)
    for attack in result.trade_off:
        assert attack.recall.mean < attack.membership_limit.value < 1
        assert attack.traces.probability.mean <= attack.tracing_limit.value
        curve = zip(attack.curve.recalled, attack.curve.probability, strict=True)
        for recalled, probability in curve:
            fields = {"cmi": attack.cmi, "recalled": recalled, "soundness": 0.9}
            assert probability <= genbound.bound("tracing", **fields).value
        assert attack.gap.mean <= genbound.bound("projected-cmi", problem="linear", n=30).value


def test_a_model_that_is_always_zeroed_leaks_nothing():
    result = run(n=10, dimension=1000, subspace=20, clip=0.01, trials=400, soundness=0.3)
    assert result.compressed.zeroed.mean == 1
    assert_near(result.compressed.gap, 0)
    assert "raise `clip`" in result.summary


@pytest.mark.slow
def test_a_model_that_leaks_nothing_beats_the_dummy_no_more_often_than_the_tests_level():
    fields = {"n": 3, "dimension": 50, "subspace": 20, "clip": 0.01, "soundness": 0.5}
    results = [run(**fields, trials=40, calibration_trials=9, seed=seed) for seed in range(150)]
    alarms = sum(result.compressed.beats_dummy for result in results)
    assert binomtest(alarms, 150, 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.slow
def test_the_standard_error_covers_the_thresholds_own_noise():
    fields = {"n": 20, "dimension": 10**6, "subspace": 200, "trials": 100}
    recalls = [run(**fields, seed=seed).compressed.recall for seed in range(40)]
    spread = np.std([each.mean for each in recalls], ddof=1)
    assert np.mean([each.standard_error for each in recalls]) == pytest.approx(spread, rel=0.35)


@pytest.mark.parametrize("projection", ["fresh", "fixed"])
@pytest.mark.parametrize("distribution", ["sphere", "hypercube"])
def test_the_trials_do_not_depend_on_how_they_are_sharded(distribution, projection):
    fields = {"n": 5, "dimension": 9000, "subspace": [2, 7], "trials": 5, "soundness": 0.2}
    request = operation.request.parse(
        {**fields, "distribution": distribution, "projection": projection}
    )
    shares = []
    whole = play(request, range(10), shares.append)
    split = join([play(request, range(*ends), no_progress) for ends in [(0, 2), (2, 7), (7, 10)]])
    for name, table in whole.items():
        np.testing.assert_allclose(split[name], table, rtol=1e-5, atol=1e-6)
    assert np.diff(shares).min() > -1e-12
    assert shares[-1] == pytest.approx(1)


@given(st.integers(1, 10**7), st.integers(1, 10**7), st.sampled_from(["fresh", "fixed"]))
def test_a_plan_holds_every_game_once_in_a_bounded_number_of_shards(trials, subspace, projection):
    fields = {"n": 3, "dimension": 50, "distribution": "hypercube", "projection": projection}
    request = operation.request.parse({**fields, "subspace": subspace, "trials": trials})
    shards = operation.run.plan(request)
    games = trials + request.calibrations
    assert [shard.start for shard in shards] + [games] == [0] + [shard.stop for shard in shards]
    assert all(shards)
    assert len(shards) <= MAX_SHARDS


def test_the_hypercube_runs_in_memory_that_does_not_grow_with_the_dimension():
    fields = {"n": 20, "subspace": 10, "trials": 1, "distribution": "hypercube"}
    games_of(**fields, dimension=10)
    tracemalloc.start()
    games = games_of(**fields, dimension=10**7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
    bias = 1 / 20
    expected = (1 - bias) / 20 / math.sqrt(bias + (1 - bias) / 20)
    assert games["gap"][0, 0] == pytest.approx(expected, rel=2e-3)


def test_the_cost_grows_with_the_dimension_only_on_the_hypercube():
    def cost(**fields):
        return operation.cost(operation.request.parse({"n": 100, "subspace": 100, **fields}))

    assert cost(dimension=1000) == cost(dimension=2**53)
    streamed = cost(dimension=2**53, distribution="hypercube")
    assert streamed.core_seconds > 1e9
    assert streamed.peak_bytes < 5e8


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"calibration_trials": 18}, "calibration_trials"),
        ({"bias": [0.1, 0.2]}, "bias"),
        ({"bias": [0.1] * 11, "distribution": "hypercube"}, "bias"),
        ({"bias": 0.5, "dimension": 1}, "dimension"),
        ({"subspace": []}, "subspace"),
        ({"noise": 0}, "noise"),
    ],
)
def test_a_request_that_cannot_run_names_its_field(fields, field):
    with pytest.raises(genbound.InvalidInput) as refusal:
        run(**{"n": 3, "dimension": 10, "subspace": 2, **fields})
    assert refusal.value.faults[0].field == field


@pytest.mark.slow
@settings(max_examples=120)
@given(
    st.fixed_dictionaries(
        {
            "n": st.integers(1, 4),
            "dimension": st.integers(2, 4) | st.just(65),
            "subspace": st.lists(st.integers(1, 6), min_size=1, max_size=2),
            "distribution": st.sampled_from(["sphere", "hypercube"]),
            "projection": st.sampled_from(["fresh", "fixed"]),
            "bias": st.sampled_from([None, 0, 5e-324, 0.5, 1]),
            "clip": st.sampled_from([1e-6, 1.1, 1e6]),
            "noise": st.sampled_from([1e-6, 0.4, 1e6]),
            "soundness": st.sampled_from([0.2, 0.5, 1 - 1e-16]),
            "probability": st.sampled_from([5e-324, 0.5, 1]),
            "trials": st.integers(1, 3),
        }
    )
)
def test_extreme_requests_give_consistent_answers(fields):
    result = run(**fields)
    for attack in (result.raw, *result.trade_off):
        assert attack.traces.probability.mean >= fields["probability"]
        assert abs(attack.gap.mean) <= 2.001 * attack.norm.mean
    assert result.plots()


def test_declaring_the_experiments_imports_nothing_heavy():
    script = (
        "import sys, genbound.papers.recall_game, genbound.papers.convex_simulation;"
        "print([m for m in ('numba', 'scipy.special', 'scipy.linalg') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
