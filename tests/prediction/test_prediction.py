import numpy as np
import pytest

from genbound.errors import NumericalError
from genbound.prediction.predict import PredictRequest, plan
from tests import running
from tests.refusals import refused

# With these atoms a code is the sample, moved 0.1 towards zero.
CODER = {"dictionary": np.eye(2), "l1": [0.1]}
BINARY = CODER | {"task": ["binary"], "weights": [[-1.0, 1.0]], "classes": ["wide", "tall"]}
REGRESSION = CODER | {"task": ["regression"], "weights": [[1.0, 2.0]], "intercept": [10.0]}
SAMPLES = [[0.8, 0.3], [0.2, 0.9], [0.0, 0.0]]


def predict(model, **fields):
    return running.run("predict", **{"model": model, "samples": SAMPLES} | fields)


def test_a_binary_model_answers_with_its_labels():
    result = predict(BINARY, labels=["wide", "tall", "round"])
    np.testing.assert_allclose(result.scores.dense(), [[-0.5], [0.7], [0]])
    assert result.predictions.dense(None).tolist() == ["wide", "tall", "wide"]
    assert result.error == 1 / 3


@pytest.mark.parametrize(
    ("labels", "others"), [([7, 4, 0], -1), ([7, -1, 0], 0), (["a", "b", "c"], "not b")]
)
def test_one_label_against_the_rest_answers_with_that_label(labels, others):
    result = predict(BINARY | {"classes": labels[1:2]}, labels=labels)
    assert result.predictions.dense(None).tolist() == [others, labels[1], others]
    assert result.error == 0


@pytest.mark.parametrize("operation", ["self-certify", "sparse-train"])
@pytest.mark.parametrize("classes", [["ham", "spam"], [0, 1]])
def test_a_positive_label_of_two_leaves_the_predictions_in_the_original_labels(operation, classes):
    x = np.random.default_rng(0).normal(size=(300, 3))
    y = np.array(classes)[(x[:, 0] > 0).astype(int)]
    trained = running.run(operation, train={"x": x, "y": y}, positive_label=classes[0])
    result = predict(trained.model, samples=x, labels=y)
    assert (result.predictions.dense(None) != y).mean() == result.error < 0.15
    assert ((result.scores.dense()[:, 0] > 0) == (y == classes[0])).mean() > 0.85


def test_a_multiclass_model_takes_the_highest_score():
    model = {"weights": [[1.0, 0], [0, 1], [0, 0]], "intercept": [0, 0, 0.1], "classes": [5, 3, 8]}
    result = predict(CODER | model | {"task": ["multiclass"]})
    assert result.predictions.dense(None).tolist() == [5, 3, 8]


def test_the_models_own_preprocessing_is_applied():
    result = predict(REGRESSION | {"normalize": [1]}, samples=[[30, 40]], labels=[12])
    assert result.predictions.dense() == pytest.approx([11.9])
    assert result.error == pytest.approx(0.01)


def test_shards_give_the_answer_of_one_piece(monkeypatch):
    samples = np.random.default_rng(0).normal(size=(101, 2))
    whole = predict(REGRESSION, samples=samples).scores.dense()
    monkeypatch.setattr("genbound.numerics.monte_carlo.SHARD_SECONDS", 1e-6)
    request = PredictRequest(model=REGRESSION, samples=samples)
    assert len(plan(request)) > 2
    np.testing.assert_array_equal(predict(REGRESSION, samples=samples).scores.dense(), whole)


@pytest.mark.parametrize(
    ("model", "fields", "refusal"),
    [
        (CODER, {}, ("required", "model")),
        (BINARY, {"samples": [[1.0]]}, ("wrong_shape", "samples")),
        (BINARY, {"labels": ["wide"]}, ("wrong_shape", "labels")),
        (BINARY, {"labels": [0, 1, 0]}, ("mismatch", "labels")),
        (REGRESSION, {"labels": ["a", "b", "c"]}, ("wrong_type", "labels")),
    ],
)
def test_a_request_that_does_not_add_up_is_refused(model, fields, refusal):
    with refused(*refusal):
        predict(model, **fields)


@pytest.mark.parametrize("fields", [{"samples": [[9.0, 9.0]]}, {"labels": [0, 0, 0]}])
def test_an_overflow_is_an_error(fields):
    with pytest.raises(NumericalError, match="overflow"):
        predict(REGRESSION | {"weights": [[1e308, 1e308]]}, **fields)
