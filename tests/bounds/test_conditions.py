import re

import pytest

import genbound
from genbound.errors import NumericalError
from genbound.operations.catalogue import find_bound
from tests.refusals import refused


def answer(name, **changes):
    return genbound.bound(name, **{**find_bound(name).example, **changes})


def failed(bound):
    return [condition for condition in bound.conditions if condition.holds is False]


@pytest.mark.parametrize(
    ("name", "changes", "condition"),
    [
        ("pac-bayes", {"n": 7}, "sample-size"),
        ("overcomplete", {"n": 7291}, "sample-size"),
        ("overcomplete", {"margin": 0}, "sample-size"),
        ("overcomplete", {"incoherence": 0}, "incoherence"),
        ("overcomplete", {"sparsity": 21}, "sparsity"),
        ("overcomplete", {"l2": 0.1}, "no-ridge"),
        ("dimension-free", {"incoherence_2s": 0}, "incoherence"),
        ("dimension-free", {"n": 7291}, "sample-size"),
        ("lasso-stability", {"perturbation": 1e-6}, "radius"),
        ("lasso-stability", {"margin": 0}, "radius"),
        ("lasso-stability", {"incoherence": 1e-15}, "incoherence"),
        ("lasso-stability", {"l1": 1}, "l1"),
        ("lasso-stability", {"l2": 1}, "no-ridge"),
        ("sgld", {"noise": 0}, "noise"),
        ("sgld", {"noise": [0.1] * 9 + [0]}, "noise"),
        ("lossy-sgld", {"contraction": 1.01}, "contraction"),
        ("compression", {"subspace": None, "rate": 1, "guarantee": "fixed-gap"}, "rate"),
        ("compression", {"subspace": None, "rate": 0.5, "guarantee": "fixed-risk"}, "rate"),
        ("compression", {"subspace": None, "distortion": 1e-3, "clip": 1}, "reachable"),
    ],
)
def test_failed_condition_withholds_the_value_and_names_a_cure(name, changes, condition):
    bound = answer(name, **changes)
    assert (bound.status, bound.value, bound.published, bound.vacuous) == (
        "not_applicable",
        None,
        None,
        None,
    )
    assert [(each.name, each.checked, bool(each.cure)) for each in failed(bound)] == [
        (condition, True, True)
    ]


@pytest.mark.parametrize(
    ("name", "needed"), [("overcomplete", 9_675_001), ("dimension-free", 1_075_000)]
)
def test_sample_size_in_the_cure_is_the_least_that_applies(name, needed):
    short = answer(name, n=needed - 1)
    assert f"n ≥ {needed}," in failed(short)[0].cure
    assert short.terms["n_needed"] == needed
    assert [other.name for other in short.alternatives] == ["held-out"]
    assert answer(name, n=needed).status == "certified"


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"least_slack": 0.05, "least_coefficient": 0.2},
        {"least_slack": 0.9, "least_coefficient": 0.9, "l1": 0.9, "sparsity": 1},
    ],
)
def test_radius_in_the_cure_is_permissible_and_nearly_the_largest(changes):
    cure = failed(answer("lasso-stability", perturbation=0.5, **changes))[0].cure
    radius = float(re.search(r"at most (\S+)\.$", cure)[1])
    assert answer("lasso-stability", perturbation=radius, **changes).status == "certified"
    assert answer("lasso-stability", perturbation=radius * 1.001, **changes).value is None


def test_linear_radius_reaches_where_theorem_1_does_not():
    bound = answer("lasso-stability", perturbation=1e-3)
    assert bound.value is None
    assert [other.name for other in bound.alternatives] == ["linear-radius"]
    assert answer("lasso-stability", perturbation=1e-2).alternatives == []


@pytest.mark.parametrize(
    ("name", "changes", "field", "code"),
    [
        ("test-set", {"errors": 10_001}, "errors", "out_of_range"),
        ("test-set", {"errors": None}, "errors", "required"),
        ("test-set", {"error_rate": 0.1}, "error_rate", "conflict"),
        ("pac-bayes", {"empirical_risk": 2}, "empirical_risk", "out_of_range"),
        ("pac-bayes", {"clip": 1}, "clip", "conflict"),
        ("cmi", {"loss_bound": 2, "lipschitz": 1}, "loss_bound", "conflict"),
        ("cmi", {"cmi": None, "per_sample_cmi": [0.1]}, "per_sample_cmi", "wrong_shape"),
        ("cmi", {"per_sample_spread": [0.1]}, "per_sample_spread", "conflict"),
        ("sgld", {"step_size": [0.1, 0.1]}, "step_size", "wrong_shape"),
        ("lossy-sgld", {"n": 10}, "batch_size", "out_of_range"),
        ("tracing", {"n": 10}, "recalled", "out_of_range"),
        ("tracing", {"probability": 0.5}, "probability", "conflict"),
        ("membership", {"true_positive_rate": 0.5}, "true_positive_rate", "conflict"),
        ("compression", {"subspace": None, "distortion": 0.1, "clip": 0.5}, "clip", "out_of_range"),
        ("overcomplete", {"sparsity": 51}, "sparsity", "out_of_range"),
        ("overcomplete", {"margin": 0.2}, "margin", "out_of_range"),
        ("lasso-stability", {"margin": None}, "margin", "required"),
        ("lasso-stability", {"least_slack": 0.01}, "least_slack", "conflict"),
        ("privacy-audit", {"correct": 101}, "correct", "out_of_range"),
        ("privacy-audit", {"canaries": 99}, "guesses", "out_of_range"),
        ("mutual-information", {"subgaussian": 1, "loss_bound": 1}, "subgaussian", "conflict"),
        ("sample-compression", {"n": 19}, "size", "out_of_range"),
    ],
)
def test_contradictory_fields_are_refused_by_name(name, changes, field, code):
    with refused(code, field):
        answer(name, **changes)


def test_overflow_is_an_error_not_a_number():
    with pytest.raises(NumericalError):
        answer("overcomplete", incoherence=5e-324)


@pytest.mark.parametrize("name", ["sgld", "lossy-sgld"])
def test_noisy_descent_lists_what_it_assumes_of_the_steps(name):
    listed = {each.name for each in answer(name).conditions}
    assert listed >= {"plain-steps", "gaussian-noise", "fixed-start"}


def test_a_limit_is_not_written_out_in_forty_digits():
    with refused("out_of_range", "loss_bound", "1e-40"):
        answer("test-set", loss_bound=0)
