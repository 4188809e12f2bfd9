import math

import numpy as np
import pytest
from scipy.stats import binom

import genbound
from genbound.bounds.sweeps.grid import number_schema
from genbound.bounds.sweeps.solve import Solve, solve
from genbound.errors import InvalidInput
from genbound.operations.catalogue import find_bound, names
from tests.refusals import refused

every_bound = pytest.mark.parametrize("name", names("bounds"))
# Their examples need that many samples.
LEAST_100 = ("lossy-sgld", "pick-to-learn")


def meets(name, fields, target):
    try:
        bound = genbound.bound(name, **fields)
    except InvalidInput:
        return False
    if bound.value is None:
        return False
    return bound.value <= target if bound.direction == "upper" else bound.value >= target


def assert_at_the_limit(name, solution):
    answer, outward = solution.answer, -1 if solution.limit == "least" else 1
    beyond = answer + outward if type(answer) is int else math.nextafter(answer, outward * math.inf)
    assert meets(name, {**solution.held_fixed, solution.field: answer}, solution.target)
    assert not meets(name, {**solution.held_fixed, solution.field: beyond}, solution.target)


@every_bound
def test_example_is_met_and_its_neighbour_is_not(name):
    operation = find_bound(name)
    solution = solve(operation, Solve.parse(operation.solve_example))
    assert solution.reached
    assert solution.bound == genbound.bound(
        name, **solution.held_fixed, **{solution.field: solution.answer}
    )
    assert_at_the_limit(name, solution)


@every_bound
def test_every_numeric_field_can_be_solved_for(name):
    operation = find_bound(name)
    value = genbound.bound(name, **operation.example).value
    for field, given in operation.request.parse(operation.example):
        if given is not None and number_schema(operation.request, field):
            assert_at_the_limit(name, genbound.solve_bound(name, value, field, **operation.example))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fixed", "start"),
    [
        ("test-set", {"error_rate": 0.0084}, 1),
        ("test-set", {"error_rate": 0.37}, 1),
        ("test-set", {"error_rate": 0.0002, "delta": 1e-6}, 1),
        ("projected-cmi", {"problem": "generalized-linear"}, 1),
        ("projected-cmi", {"problem": "generalized-linear", "optimization_error": 0.1}, 1),
        (
            "overcomplete",
            {"dimension": 1, "atoms": 1, "sparsity": 1, "incoherence": 1, "margin": 0.9, "l1": 0.9},
            531,
        ),
    ],
)
def test_first_and_lasting_n_of_a_formula_that_steps_are_those_of_brute_force(name, fixed, start):
    span = {"start": start, "stop": start + 29_999, "points": 30_000}
    values = np.array(genbound.sweep_bound(name, {"n": span}, **fixed).value)
    (rises,) = np.nonzero(np.diff(values) > 0)
    assert len(rises) > 0
    # The bottom of a tooth is met at a single n, and then not again for a while.
    for target in [*values[rises[:: max(1, len(rises) // 12)]], *values[500::3000]]:
        solution = genbound.solve_bound(name, float(target), **fixed)
        assert solution.first_reached == start + np.argmax(values <= target)
        if values[-6000:].max() <= target:
            assert solution.answer == start + 1 + max(np.flatnonzero(values > target), default=-1)
        assert solution.ruled_out_below is None


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        *(("test-set", {"error_rate": rate}) for rate in (0.0, 0.003, 0.5, 0.97)),
        *(("test-set", {"error_rate": 0.1, "delta": delta}) for delta in (1e-30, 0.5, 0.9)),
        *(("projected-cmi", {"problem": "generalized-linear", "clip": c}) for c in (0.8, 1, 1.5)),
        ("reconstruction", {"atoms": 9, "l1": 10}),
        *((name, {}) for name in names("bounds") if "n" in find_bound(name).example),
    ],
)
@np.errstate(all="ignore")
def test_no_value_in_a_range_of_n_is_above_its_ceiling(name, fixed):
    operation, n = find_bound(name), np.arange(100.0 if name in LEAST_100 else 1.0, 400)
    fields = fixed or operation.request.restate(dict(operation.example), "n")
    request = operation.request.parse(fields | {"n": 10**6}).numeric({"n": n})
    fresh = operation.on_a_fresh_draw or (lambda _: None)
    for figures in filter(None, [operation.formula(request), fresh(request)]):
        for width in (1, 7, 100):
            most = np.lib.stride_tricks.sliding_window_view(figures.value, width + 1).max(axis=1)
            ceiling = figures.ceiling(n + width) if figures.ceiling else figures.value
            assert (most <= np.broadcast_to(ceiling, n.shape)[:-width] * (1 + 1e-12)).all()


def test_a_bound_that_rises_again_lasts_only_from_where_it_is_back_down():
    fixed = {"atoms": 9, "l1": 10, "delta": 0.9}
    values = np.array(
        genbound.sweep_bound("reconstruction", {"n": [*range(1, 300)]}, **fixed).value
    )
    answer = genbound.solve_bound("reconstruction", 0.66, **fixed).answer
    assert values[24] < 0.66
    assert answer == np.flatnonzero(values > 0.66)[-1] + 2 > 25


def test_a_scheme_that_is_searched_around_a_given_clip_is_not_promised_to_last():
    fixed = {"problem": "linear", "clip": 1, "best_scheme": True}
    assert [meets("projected-cmi", fixed | {"n": n}, 1.96) for n in (3, 4)] == [True, False]
    assert "may miss" in genbound.solve_bound("projected-cmi", 1.96, **fixed).summary


@pytest.mark.slow
def test_search_that_cannot_try_every_n_says_what_it_ruled_out():
    solution = genbound.solve_bound("test-set", 2e-8, error_rate=1e-8)
    assert solution.ruled_out_below < solution.first_reached <= solution.answer
    assert_at_the_limit("test-set", solution)


def test_sample_size_leads_with_the_n_from_which_the_target_is_always_met():
    solution = genbound.solve_bound("test-set", 0.01, error_rate=0.005)
    assert solution.first_reached == 1182
    assert not meets("test-set", {"n": 1300, "error_rate": 0.005}, 0.01)
    assert solution.answer > 1300
    assert solution.summary.startswith(f"From n = {solution.answer}, the bound reaches 0.01")
    assert f"use n = {solution.n_for_90_percent_power} or more" in solution.summary


@pytest.mark.parametrize(
    ("rate", "target", "delta"),
    [
        (0.005, 0.01, 0.05),
        (0.3, 0.35, 0.01),
        (0.9, 0.99, 0.05),
        (1e-6, 0.01, 0.05),
        (0.0, 0.02, 0.1),
        (0.02, 0.5, 0.05),
    ],
)
def test_n_for_90_percent_power_is_that_of_brute_force(rate, target, delta):
    n = np.arange(1, 8000)
    # The most errors that still certify the target.
    allowed = binom.ppf(delta, n, target) - 1
    weak = n[binom.cdf(allowed, n, rate) < 0.9]
    solution = genbound.solve_bound("test-set", target, error_rate=rate, delta=delta)
    assert solution.n_for_90_percent_power == weak.max() + 1 < 4000


def test_power_is_given_only_where_the_law_of_the_loss_is_known():
    solution = genbound.solve_bound("test-set", 0.1, empirical_risk=0.05)
    assert solution.n_for_90_percent_power is None
    assert solution.first_reached == solution.answer


def test_held_out_search_holds_the_error_rate_fixed_and_says_so():
    solution = genbound.solve_bound("test-set", 0.01, n=10_000, errors=84)
    assert solution.held_fixed["error_rate"] == 0.0084
    assert "error_rate = 0.0084" in solution.summary
    assert solution.bound.terms["errors"] == math.ceil(0.0084 * solution.answer)


def test_no_errors_need_no_sample_size():
    assert genbound.solve_bound("test-set", 0.01, errors=0).answer == math.ceil(
        math.log(0.05) / math.log(0.99)
    )


def test_loose_target_is_met_as_soon_as_the_theorem_applies():
    assert (
        genbound.solve_bound("overcomplete", 1.0, **find_bound("overcomplete").example).answer
        == 9_675_001
    )


def test_target_below_the_error_rate_is_reached_by_no_n():
    solution = genbound.solve_bound("test-set", 0.005, error_rate=0.0084)
    assert (solution.reached, solution.answer) == (False, None)
    assert solution.summary.startswith("No n reaches 0.005.")
    assert str(2**53) not in solution.summary
    assert solution.bound.value == pytest.approx(0.0084, rel=1e-5)


def test_theorem_that_never_applies_gives_its_cure():
    solution = genbound.solve_bound(
        "overcomplete", 0.5, **{**find_bound("overcomplete").example, "l2": 1}
    )
    assert not solution.reached
    assert "`l2` = 0" in solution.summary


def test_narrow_dip_is_found():
    fixed = {"problem": "generalized-linear", "n": 10**8}
    values = genbound.sweep_bound(
        "projected-cmi", {"subspace": list(range(1, 20_000))}, **fixed
    ).value
    assert genbound.solve_bound(
        "projected-cmi", min(values), "subspace", **fixed
    ).answer == 1 + np.argmin(values)


def test_n_is_the_unknown_whenever_it_is_left_out():
    assert genbound.solve_bound("compression", 1e-4, dimension=1000, subspace=100).field == "n"


@pytest.mark.parametrize(
    ("name", "field", "fixed", "fault"),
    [
        ("test-set", None, {"errors": 84}, ("ambiguous", "fixed.errors", "`error_rate`")),
        ("test-set", None, {"errors": 84, "n": 10}, ("out_of_range", "fixed.errors")),
        (
            "test-set",
            None,
            {"errors": 8, "n": 10, "error_rate": 0.1},
            ("conflict", "fixed.error_rate"),
        ),
        ("test-set", None, {}, ("required", "fixed.errors")),
        ("test-set", "m", {}, ("unknown_field", "field")),
        ("projected-cmi", "problem", {"n": 5}, ("wrong_type", "field")),
        ("pac-bayes", None, {"kl": 1}, ("required", "fixed.empirical_risk")),
        (
            "lossy-sgld",
            "noise",
            {**find_bound("lossy-sgld").example, "epochs": 9000, "step_size": [0.1] * 9000},
            ("too_many", "fixed"),
        ),
    ],
)
def test_bad_search_names_its_fault(name, field, fixed, fault):
    with refused(*fault):
        genbound.solve_bound(name, 0.01, field, **fixed)
