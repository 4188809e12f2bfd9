import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from genbound.data.data_field import data_fields
from genbound.errors import InvalidInput, NumericalError
from genbound.operations.operation import no_progress
from genbound.sparse import encode
from genbound.sparse.mode import Mode
from genbound.sparse.model import Predictor, SparseModel
from genbound.sparse.stability import operation
from tests import running
from tests.refusals import refused
from tests.sparse.cases import KINDS, make_dictionary, unit

GENERATOR = np.random.default_rng(5)
DICTIONARY = make_dictionary("gaussian", 16, 12, GENERATOR)
SAMPLES = unit(GENERATOR.normal(size=(200, 12)))
WEIGHTS = GENERATOR.normal(size=(3, 16))
NOISE = GENERATOR.normal(size=DICTIONARY.shape)
FIELDS = {"samples": SAMPLES, "dictionary": DICTIONARY, "l1": 0.2}


def run(**fields):
    return running.run("sparse-stability", **(FIELDS | fields))


def test_a_second_dictionary_is_held_against_the_certificates():
    second = unit(DICTIONARY + 0.004 * NOISE)
    result = run(second_dictionary=second, weights=WEIGHTS)
    old, new = (encode(SAMPLES, atoms, 0.2).codes.toarray() for atoms in (DICTIONARY, second))
    change, certified = result.change, result.change.certified.dense(bool)
    flipped = (old @ WEIGHTS.T).argmax(axis=1) != (new @ WEIGHTS.T).argmax(axis=1)
    stayed = ~((new != 0) & ~result.allowed_atoms.dense(bool)).any(axis=1)

    assert change.distance == pytest.approx(np.linalg.norm(second - DICTIONARY, 2))
    assert 0 < change.certified_count == certified.sum() < 200
    assert (certified == (result.radius.dense() >= change.distance)).all()
    assert change.moved.dense() == pytest.approx(np.linalg.norm(new - old, axis=1))
    assert (change.moved.dense() <= change.movement_bound.dense()).all()
    assert (change.movement_bound.dense() <= result.movement.dense())[certified].all()
    assert (change.stayed.dense(bool) == stayed).all()
    assert stayed[certified].all()
    assert (change.flipped.dense(bool) == flipped).all()
    assert flipped.any()
    assert change.cannot_flip_count > 0
    assert not flipped[change.cannot_flip.dense(bool)].any()


def test_a_code_that_leaves_its_atoms_is_reported():
    change = run(second_dictionary=DICTIONARY[::-1]).change
    assert change.certified_count == 0
    assert change.stayed.dense().sum() < 50
    assert (change.moved.dense() <= change.movement_bound.dense()).all()


def test_the_size_of_a_change_is_enough_for_a_verdict():
    result = run(perturbation=0.01)
    assert result.change.certified_count == (result.radius.dense() >= 0.01).sum() > 0
    assert result.change.moved is result.change.cannot_flip is None


def test_the_limiting_atom_is_the_nearest_outside_the_allowed_ones():
    result, codes = run(), encode(SAMPLES, DICTIONARY, 0.2).codes.toarray()
    correlations = np.abs((SAMPLES - codes @ DICTIONARY) @ DICTIONARY.T)
    allowed = result.allowed_atoms.dense(bool)
    assert allowed[codes != 0].all()
    assert (result.limiting_atom.dense() == (correlations * ~allowed).argmax(axis=1)).all()
    assert (result.support_limiting_atom.dense() == (correlations * (codes == 0)).argmax(1)).all()
    assert result.margin.dense() == pytest.approx(0.2 - (correlations * ~allowed).max(axis=1))
    assert (result.radius.dense() >= result.support_radius.dense()).all()


def test_a_model_brings_its_preprocessing_and_its_classes():
    classes = np.array(["ant", "bee", "cat"])
    predictor = Predictor("multiclass", WEIGHTS, np.zeros(3), classes)
    model = SparseModel(DICTIONARY, Mode(0.2), normalize=True, predictor=predictor).to_dataset()
    stored = running.run("sparse-stability", samples=csr_array(7 * SAMPLES), model=model)
    given = run(weights=WEIGHTS)
    assert stored.prediction_radius.dense() == pytest.approx(given.prediction_radius.dense())
    assert (stored.predictions.dense(None) == classes[given.predictions.dense(int)]).all()


def test_a_regression_needs_a_tolerance():
    predictor = Predictor("regression", WEIGHTS, np.zeros(3))
    model = SparseModel(DICTIONARY, Mode(0.2), predictor=predictor).to_dataset()
    without = running.run("sparse-stability", samples=SAMPLES, model=model)
    assert without.prediction_radius is None
    assert "`tolerance`" in without.summary
    found = running.run("sparse-stability", samples=SAMPLES, model=model, tolerance=0.1)
    assert found.prediction_radius.dense().min() > 0


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scale_of_the_weights_does_not_matter(scale):
    scaled, plain = (run(weights=w).prediction_radius.dense() for w in (scale * WEIGHTS, WEIGHTS))
    assert scaled == pytest.approx(plain)


def test_a_prediction_on_the_boundary_has_no_radius():
    result = run(samples=[[0.5, 0.5, 0]], dictionary=np.eye(3), weights=[1, -1, 0], perturbation=0)
    assert (result.change.certified_count, result.change.cannot_flip_count) == (1, 0)


def test_a_code_on_duplicate_atoms_is_certified_only_with_l2():
    fields = {"samples": [[1, 0]], "dictionary": [[1, 0], [1, 0], [0, 1]]}
    lasso, net = run(**fields), run(**fields, l2=0.1)
    for radius in (lasso.radius, lasso.published_radius, lasso.restricted_radius):
        assert radius.dense() == 0
    assert "from row 0" in lasso.summary
    assert net.radius.dense() > 0.01
    assert net.published_radius.dense() == net.restricted_radius.dense() == 0
    assert [each.holds for each in net.conditions] == [False, True, True]


def test_an_atom_at_the_edge_of_a_code_must_be_allowed_in():
    result = run(samples=[[0.5, 0.2, 0]], dictionary=np.eye(3))
    assert result.allowed_atoms.dense().tolist() == [[1, 1, 0]]
    assert result.radius.dense() > 0.1
    assert result.support_radius.dense() == result.restricted_radius.dense() == 0


def test_empty_and_full_codes_get_finite_radii():
    result = run(samples=[[0, 0], [0.1, 0], [0.5, 0.5]], dictionary=np.eye(2), spare_atoms=0)
    assert result.radius.dense() == pytest.approx([2 * 2**0.5, 1, 0.99])
    assert result.movement.dense()[:2].tolist() == [0, 0]
    assert result.limiting_atom.dense()[1:].tolist() == [0, -1]


def test_shards_join_up():
    request = operation.request.parse(FIELDS | {"second_dictionary": 0.99 * DICTIONARY})
    shards = [range(7), range(7, 200)]
    parts = [operation.run.run_shard(request, rows, no_progress) for rows in shards]
    joined, whole = operation.run.merge(request, parts), operation.run(request, no_progress)
    assert joined.summary == whole.summary
    assert (joined.allowed_atoms.dense() == whole.allowed_atoms.dense()).all()


def test_the_plot_gives_the_share_certified():
    result = run()
    curve = result.plots()["radii"].series[0]
    shares = (result.radius.dense() >= np.array(curve.x)[:, None]).mean(axis=1)
    assert curve.y == pytest.approx(shares, abs=0.011)


def test_normalize_shortens_the_second_dictionary_too():
    assert run(second_dictionary=5 * DICTIONARY, normalize=True).change.distance < 1e-14


def test_a_change_is_measured_after_normalize_which_can_enlarge_it():
    atoms, size = np.c_[np.eye(32), np.ones(32)] / np.sqrt(2), 1e-4
    problem = {"samples": atoms.sum(axis=0)[None], "dictionary": atoms, "l1": 0.001}
    longer = atoms + size * np.eye(32, 33)
    change = run(**problem, normalize=True, second_dictionary=longer).change
    assert change.distance == pytest.approx(size * np.sqrt(33) / 2, rel=0.01)
    assert change.moved.dense() <= change.movement_bound.dense()
    assert "`normalize`" in run(**problem, normalize=True, perturbation=size).summary
    assert "`normalize`" not in run(**problem, perturbation=size).summary


def test_the_summary_never_rounds_the_covered_size_up():
    assert "size 0.00123," in run(perturbation=0.001239).summary


def test_a_model_learned_with_default_settings_is_certified_for_its_own_codes():
    samples = 40 * SAMPLES
    model = running.run("dictionary-learn", samples=samples, atoms=8, l1=4, steps=5).model
    codes = running.run("sparse-encode", samples=samples, model=model).codes.dense()
    result = running.run("sparse-stability", samples=samples, model=model, spare_atoms=0)
    assert result.radius.dense().all()
    assert (result.allowed_atoms.dense(bool) == (codes != 0)).all()


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({"second_dictionary": DICTIONARY[1:]}, "wrong_shape", "second_dictionary"),
        ({"second_dictionary": NOISE.T, "match_atoms": True}, "wrong_shape", "second_dictionary"),
        ({"match_atoms": True}, "required", "second_dictionary"),
        ({"second_dictionary": NOISE, "perturbation": 0.1}, "conflict", "perturbation"),
        ({"weights": [1, 2]}, "wrong_shape", "weights"),
        ({"weights": WEIGHTS, "intercept": [1]}, "wrong_shape", "intercept"),
        ({"intercept": [1]}, "conflict", "intercept"),
        ({"tolerance": 1}, "conflict", "tolerance"),
    ],
)
def test_a_request_that_does_not_add_up_is_refused(fields, code, field):
    with refused(code, field):
        run(**fields)


extremes = st.sampled_from([5e-324, 1e-300, 1e-160, 1e-20, 1e-3, 0.3, 1.0, 1e20, 1e99, 1e308])


@pytest.mark.slow
@settings(max_examples=200)
@given(st.sampled_from(KINDS), st.integers(1, 5), st.integers(1, 4), st.data())
def test_extreme_values_end_in_a_finite_result_or_a_named_error(kind, atoms, dimension, data):
    generator = np.random.default_rng(0)
    dictionary = make_dictionary(kind, atoms, dimension, generator)
    samples = unit(generator.normal(size=(3, dimension)))
    shared = {
        "samples": samples * data.draw(extremes),
        "dictionary": dictionary * data.draw(extremes),
        "l1": data.draw(extremes),
        "l2": data.draw(st.just(0.0) | extremes),
    }
    own = {
        "positive": data.draw(st.booleans()),
        "match_atoms": data.draw(st.booleans()),
        "second_dictionary": dictionary * data.draw(extremes),
        "weights": generator.uniform(-1, 1, (data.draw(st.integers(1, 3)), atoms)),
        "tolerance": data.draw(st.none() | extremes),
    }
    own["weights"] *= data.draw(extremes)
    for name, fields in (("dictionary-analyze", shared), ("sparse-stability", shared | own)):
        try:
            result = running.run(name, **fields)
        except (InvalidInput, NumericalError):
            continue
        assert all(array.info.finite for name, array in data_fields(result) if name != "per_row")
        assert all(plot.series for plot in result.plots().values())


def test_weights_do_not_replace_a_models_own():
    model = SparseModel(DICTIONARY, Mode(0.2), False, Predictor("regression", WEIGHTS, np.zeros(3)))
    with refused("conflict", "weights"):
        running.run("sparse-stability", samples=SAMPLES, model=model.to_dataset(), weights=NOISE.T)
