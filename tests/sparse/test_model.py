import numpy as np
import pytest

from genbound.sparse.mode import Mode
from genbound.sparse.model import Predictor, SparseModel, unit_rows
from tests import running
from tests.refusals import refused

SAMPLES = np.array([[0.6, 0.1], [0.2, -0.7], [0.3, 0.3]])
MODEL = {"dictionary": np.eye(2), "l1": [0.1]}
BINARY = MODEL | {"task": ["binary"], "weights": [[1, -1]], "classes": [0, 1]}
both = pytest.mark.parametrize("name", ["dictionary-analyze", "sparse-stability"])


def test_a_model_survives_storage():
    predictor = Predictor("multiclass", np.eye(2), np.array([1.0, 2.0]), np.array(["a", "b"]))
    model = SparseModel.from_dataset(
        SparseModel(np.eye(2), Mode(0.1, 0.2), True, predictor).to_dataset()
    )
    assert (model.l1, model.l2, model.normalize) == (0.1, 0.2, True)
    assert model.predictor.classes.tolist() == ["a", "b"]
    assert model.predictor.scores(np.array([[3, 0]])).tolist() == [[4, 2]]


def test_a_model_in_the_first_releases_format_gives_the_same_codes():
    stored = {"dictionary": np.eye(2), "l1": np.array([0.1]), "l2": np.array([1.0])}
    stored |= {"normalize": np.array([1], np.uint8), "intercept": np.zeros(1)}
    found = running.run("sparse-encode", samples=[[30, -40]], model=BINARY | stored)
    assert found.codes.dense() == pytest.approx(np.array([[0.25, -0.35]]))


@pytest.mark.parametrize("scale", [5e-324, 1e-170, 1, 1e307])
def test_rows_of_any_size_are_normalized(scale):
    rows = unit_rows(scale * np.array([[3.0, -4.0], [0, 0]]))
    assert rows == pytest.approx(np.array([[0.6, -0.8], [0, 0]]))


@pytest.mark.parametrize("field", ["samples", "dictionary"])
def test_a_row_outside_the_unit_ball_is_named_and_normalize_cures_it(field):
    name = "dictionary-analyze"
    fields = {"samples": unit_rows(SAMPLES), "dictionary": np.eye(2), "l1": 0.1}
    expected = running.run(name, **fields).summary
    fields[field][1] *= 1.01
    with refused("out_of_range", field, "row 1 has norm 1.01", "`normalize`"):
        running.run(name, **fields)
    assert running.run(name, **fields, normalize=True).summary == expected


@both
def test_a_model_stands_in_for_its_dictionary_and_settings(name):
    stored = running.run(name, samples=9 * SAMPLES, model=MODEL | {"normalize": [1], "l2": [0.1]})
    given = running.run(name, samples=unit_rows(SAMPLES), dictionary=np.eye(2), l1=0.1, l2=0.1)
    assert stored.summary == given.summary


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({}, ("required", "dictionary")),
        ({"dictionary": np.eye(2)}, ("required", "l1")),
        ({"dictionary": np.eye(3), "l1": 0.1}, ("wrong_shape", "samples")),
        ({"model": MODEL, "dictionary": np.eye(2)}, ("conflict", "dictionary")),
        ({"model": MODEL, "l1": 0.2}, ("conflict", "l1")),
        ({"model": MODEL, "samples": 2 * SAMPLES}, ("out_of_range", "samples", "row 1")),
        (
            {"model": MODEL | {"dictionary": [[1, 0], [0, 2]]}},
            ("out_of_range", "model.dictionary", "row 1"),
        ),
        ({"model": MODEL | {"l1": [0]}}, ("out_of_range", "model.l1")),
        ({"model": MODEL | {"l1": [1, 2, 3]}}, ("wrong_shape", "model.l1")),
        ({"model": MODEL | {"bias": [1]}}, ("unknown_field", "model.bias")),
        ({"model": BINARY | {"task": ["ranking"]}}, ("unknown_name", "model.task")),
        ({"model": BINARY | {"weights": [[1]]}}, ("wrong_shape", "model.weights")),
        ({"model": BINARY | {"classes": [1, 1]}}, ("repeated", "model.classes")),
        ({"model": BINARY | {"task": ["multiclass"]}}, ("wrong_shape", "model")),
    ],
)
def test_a_faulty_model_or_request_is_refused(fields, fault):
    with refused(*fault):
        running.run("dictionary-analyze", **({"samples": SAMPLES} | fields))
