import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from sklearn.linear_model import Lasso, RidgeCV
from sklearn.utils.estimator_checks import check_estimator

from genbound.sparse import SparseClassifier, SparseEncoder, SparseRegressor, encode
from tests import running
from tests.sparse.solver.optimality import unit

SAMPLES, DIGITS = load_digits(return_X_y=True)


@pytest.mark.parametrize(
    "estimator",
    [SparseEncoder(6, steps=5), SparseClassifier(10, epochs=20), SparseRegressor(10, epochs=20)],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.slow
def test_passes_the_checks_of_scikit_learn(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_a_given_dictionary_gives_the_codes_of_coordinate_descent():
    generator = np.random.default_rng(0)
    dictionary, samples = generator.normal(size=(5, 8)), generator.normal(size=(6, 8))
    encoder = SparseEncoder(dictionary=dictionary, l1=0.8, sparse_output=True)
    codes = encoder.fit_transform(samples)
    expected = Lasso(0.8 / 8, fit_intercept=False, tol=1e-13).fit(dictionary.T, samples.T).coef_
    assert 0 < codes.nnz < 30
    np.testing.assert_allclose(codes.toarray(), expected, atol=1e-9)
    np.testing.assert_allclose(encoder.inverse_transform(codes), expected @ dictionary, atol=1e-8)


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"l1": -1}, "l1"),
        ({"l1": 1, "normalize": True}, "l1"),
        ({"steps": 0}, "steps"),
        ({"initial": np.eye(3)}, "initial"),
        ({"dictionary": np.eye(3)}, "X"),
        ({"dictionary": np.eye(64), "atoms": 3}, "atoms"),
    ],
)
def test_a_bad_parameter_is_named(settings, field):
    with pytest.raises(ValueError, match=f"^{field}:"):
        SparseEncoder(**settings).fit(SAMPLES)


def test_a_fitted_classifier_is_a_model_for_the_experiments():
    names = np.array(list("abcdefghij"), dtype=object)[DIGITS]
    classifier = SparseClassifier(np.int64(30), epochs=10).fit(csr_array(SAMPLES[::2]), names[::2])
    served = running.run("predict", model=classifier.model_.to_dataset(), samples=SAMPLES)
    assert served.predictions.dense(None).tolist() == classifier.predict(SAMPLES).tolist()
    assert classifier.score(SAMPLES[1::2], names[1::2]) > 0.93


def test_the_regressor_beats_a_linear_one_on_a_target_that_is_not_linear():
    learn, score = (SAMPLES[::2], DIGITS[::2]), (SAMPLES[1::2], DIGITS[1::2])
    ours = SparseRegressor(40, epochs=20).fit(*learn).score(*score)
    assert ours > RidgeCV().fit(*learn).score(*score) + 0.2


def test_the_units_of_the_samples_and_of_the_targets_do_not_matter():
    def predict(length, unit):
        model = SparseRegressor(10, l1=4 * length, normalize=False, epochs=2)
        return model.fit(length * SAMPLES[:300], unit * DIGITS[:300]).predict(length * SAMPLES)

    np.testing.assert_allclose(predict(2.0**-17, 2.0**30) / 2**30, predict(2.0**-7, 1), atol=1e-6)


def test_the_encoder_agrees_with_encode_by_default():
    codes = SparseEncoder(dictionary=np.eye(2), l1=1).fit_transform([[3, 4]])
    np.testing.assert_allclose(codes, [[2, 3]])
    np.testing.assert_array_equal(codes, encode([[3, 4]], np.eye(2), 1).codes.toarray())


@pytest.mark.parametrize("kind", [SparseClassifier, SparseRegressor])
@pytest.mark.parametrize(
    ("settings", "scale", "field"),
    [
        ({"l1": 1.0}, 1, "l1"),
        ({"l1": 0.99, "atoms": 20}, 1, "l1"),
        ({"normalize": False}, 1e-3, "l1"),
        ({"normalize": False, "l1": 0.069, "atoms": 20}, 1e-3, "l1"),
        ({"normalize": False}, 1, "(X|train.x)"),
        ({"atoms": 201}, 1, "atoms"),
        ({}, 0, "(X|train.x)"),
        ({"step_size": 2.0}, 1, "step_size"),
    ],
)
def test_what_sparse_train_refuses_is_refused(kind, settings, scale, field):
    x, y = scale * SAMPLES[:200], DIGITS[:200]
    with pytest.raises(ValueError, match=f"^{field}:"):
        running.run("sparse-train", train={"x": x, "y": y}, **settings)
    with pytest.raises(ValueError, match=f"^{field}:"):
        kind(**settings).fit(x, y)


@pytest.mark.parametrize("l1", [0.5, 0.9])
def test_a_summary_says_if_many_codes_are_zero(l1):
    x, settings = unit(SAMPLES[:300]), {"atoms": 20, "l1": l1}
    trained = running.run("sparse-train", train={"x": x, "y": DIGITS[:300]}, epochs=1, **settings)
    learned = running.run("dictionary-learn", samples=x, steps=5, **settings)
    encoded = running.run("sparse-encode", samples=x, model=learned.model)
    share = np.mean(~encoded.codes.dense().any(axis=1))
    assert ("samples are zero" in trained.summary) == (l1 == 0.9)
    for result in (learned, encoded):
        assert (f"of {share:.0%} of the samples are zero" in result.summary) == (l1 == 0.9)


def test_masked_entries_are_not_read_as_data():
    with pytest.raises(ValueError, match=r"^X: has masked"):
        SparseClassifier().fit(np.ma.masked_equal(SAMPLES, 16), DIGITS)


def test_learning_from_a_stream_matches_learning_at_once_and_survives_pickling():
    learn, score = unit(SAMPLES[::2]), unit(SAMPLES[1::2])
    stream = SparseEncoder(20).partial_fit(learn[:100])
    first = stream.score(score)
    for part in np.array_split(np.tile(learn, (8, 1)), 30):
        stream = pickle.loads(pickle.dumps(stream)).partial_fit(part)
    whole = SparseEncoder(20, steps=30).fit(learn).score(score)
    assert first < 1.05 * whole < 1.02 * whole < stream.score(score)
