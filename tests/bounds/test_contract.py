"""What every bound promises. A new bound fails here until it has draws, an oracle and trends."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import genbound
from genbound.bounds.sweeps.grid import number_schema
from genbound.errors import InvalidInput, NumericalError
from genbound.operations.catalogue import find_bound, names
from tests.bounds.draws import requests
from tests.bounds.soundness import assert_sound_and_tight

every_bound = pytest.mark.parametrize("name", names("bounds"))

# The fields in which the value never falls, and those in which it never rises.
TRENDS = {
    "cmi": ("cmi loss_bound lipschitz radius loss_spread distortion optimization_error", "n"),
    "compression": ("", "n clip"),
    "description-length": ("errors bytes candidates", "n delta"),
    "dimension-free": ("atoms sparsity radius candidates", "n incoherence incoherence_2s delta l1"),
    "finite-class": ("hypotheses bits loss_bound", "n delta"),
    "lasso-stability": ("perturbation sparsity", "incoherence l1"),
    "lossy-sgld": ("loss_bound lipschitz subspace contraction gradient_bound radius", "noise"),
    "membership": ("false_positive_rate true_positive_rate", ""),
    "mixture-information": ("", ""),
    "mutual-information": ("information subgaussian loss_bound", "n"),
    "overcomplete": ("dimension atoms sparsity radius lipschitz", "n incoherence delta l1"),
    "pac-bayes": ("empirical_risk kl subspace clip candidates", "n delta noise draws"),
    "pick-to-learn": ("kept candidates", "n delta"),
    "privacy-audit": ("correct delta", "canaries guesses privacy_delta candidates"),
    "projected-cmi": ("lipschitz radius feature_bound optimization_error", "n"),
    "rademacher-linear": ("lipschitz radius feature_bound loss_bound candidates", "n delta"),
    "reconstruction": ("atoms candidates", "n l1 delta"),
    "sample-compression": ("size loss_bound", "n"),
    "sgld": ("epochs step_size gradient_bound loss_bound", "noise batch_size"),
    "test-set": ("errors error_rate empirical_risk candidates", "delta"),
    "tracing": ("cmi soundness", "recalled"),
}
EXTREMES = [
    0,
    1,
    2,
    8,
    10**15,
    2**53,
    5e-324,
    1e-300,
    1e-40,
    0.5,
    1 - 2**-53,
    1e40,
    sys.float_info.max,
]


@pytest.mark.slow
@every_bound
def test_value_is_on_the_safe_side_and_within_1e_9_of_mpmath(name):
    for fields in requests(name, 100):
        assert_sound_and_tight(name, fields)


@pytest.mark.slow
@every_bound
def test_value_moves_the_right_way(name):
    rising, falling = (each.split() for each in TRENDS[name])
    compared = 0
    for fields in requests(name, 60, seed=1):
        value = genbound.bound(name, **fields).value
        for field in {*rising, *falling} & {f for f in fields if not isinstance(fields[f], list)}:
            if field != "clip" and "distortion" in fields and name == "compression":
                continue
            try:
                moved = genbound.bound(name, **fields | {field: fields[field] * 2}).value
            except InvalidInput:
                continue
            if moved is not None and not (name == "compression" and "subspace" not in fields):
                low, high = (value, moved) if field in rising else (moved, value)
                searched = fields.get("best_scheme") or name == "lossy-sgld"
                assert low <= high * (1 + (1e-5 if searched else 1e-12)), (field, fields)
                compared += 1
    assert compared >= 10 * bool(rising or falling)


@every_bound
def test_example_gives_a_full_answer(name):
    operation = find_bound(name)
    answer = genbound.bound(name, **json.loads(json.dumps(operation.example)))
    assert (operation.name, answer.status) == (name, "certified")
    assert answer.value > 0
    assert answer.vacuous is (name == "dimension-free")
    assert all([answer.quantity, answer.source, answer.terms, answer.conditions])
    assert answer.confidence == (0.95 if "delta" in operation.request.model_fields else None)
    assert all(each.holds is (True if each.checked else None) for each in answer.conditions)
    assert all(field.description for field in operation.request.model_fields.values())


@pytest.mark.slow
@every_bound
@settings(max_examples=60)
@given(data=st.data())
def test_extreme_input_gives_finite_figures_or_names_its_fault(name, data):
    model = find_bound(name).request
    numeric = [field for field in model.model_fields if number_schema(model, field)]
    changes = st.dictionaries(st.sampled_from(numeric), st.sampled_from(EXTREMES), max_size=3)
    fields = data.draw(st.sampled_from(requests(name, 5, seed=2))) | data.draw(changes)
    try:
        answer = genbound.bound(name, **fields)
    except InvalidInput as error:
        blamed = {fault.field.split(".")[0] for fault in error.faults}
        assert blamed <= set(model.model_fields)
        return
    except NumericalError:
        assert (
            min(fields.get("incoherence", 1), fields.get("incoherence_2s", 1)) < 1e-200
            or max(value for value in fields.values() if type(value) is float) > 1e200
        )
        return
    failed = [each for each in answer.conditions if each.holds is False]
    assert (answer.value is None) == (answer.status == "not_applicable") == bool(failed)
    assert all(each.cure for each in failed)
    assert min([answer.value or 0, *(other.value for other in answer.alternatives)]) >= 0


@every_bound
@pytest.mark.parametrize("wrong", [-1e9, float("nan"), float("inf"), "1", True])
def test_value_outside_its_domain_is_refused_by_name(name, wrong):
    example = find_bound(name).example
    for field in example:
        if (field, wrong) != ("separation", -1e9):
            with pytest.raises(InvalidInput) as caught:
                genbound.bound(name, **{**example, field: wrong})
            assert caught.value.field.split(".")[0] == field


@every_bound
def test_answer_names_the_request_that_gives_it_again(name):
    operation = find_bound(name)
    answer = genbound.bound(name, **operation.example)
    assert (answer.operation, answer.version) == (name, operation.version)
    assert answer.request.items() >= operation.example.items()
    assert genbound.bound(answer.operation, **json.loads(json.dumps(answer.request))) == answer
