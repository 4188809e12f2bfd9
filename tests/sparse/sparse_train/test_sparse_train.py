import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine
from sklearn.linear_model import LogisticRegression

from genbound.errors import InvalidInput, NumericalError
from genbound.operations.catalogue import find_experiment
from genbound.plotting import render
from genbound.sparse import SparseEncoder
from tests import running
from tests.refusals import refused
from tests.sparse.samples import DIGITS, FIRST, SECOND, clusters, quick, stored

DATA = clusters(200, 0)


@pytest.fixture(scope="module")
def ten_classes():
    return quick(train=FIRST, test=SECOND, atoms=16, epochs=30)


def test_training_together_beats_a_classifier_on_an_unsupervised_dictionary(ten_classes):
    encoder = SparseEncoder(16).fit(FIRST["x"])
    apart = LogisticRegression(C=100, max_iter=1000).fit(encoder.transform(FIRST["x"]), FIRST["y"])
    error = 1 - apart.score(encoder.transform(SECOND["x"]), SECOND["y"])
    assert ten_classes.task == "multiclass"
    assert ten_classes.test_error < 0.7 * error < 0.2 < ten_classes.baseline_error


def test_the_learning_curve_descends_to_the_last_epoch(ten_classes):
    curve = ten_classes.learning_curve
    assert curve.epoch[-1] == ten_classes.kept_epoch == 30
    assert curve.loss[-1] < curve.loss[0] / 2
    assert curve.error[-1] == pytest.approx(ten_classes.train_error, abs=0.01)
    assert np.linalg.norm(stored(ten_classes, "dictionary"), axis=1) == pytest.approx(1, abs=1e-14)


def test_every_plot_can_be_drawn(ten_classes):
    assert all(b"<svg" in render(plot, "svg") for plot in ten_classes.plots().values())


def test_one_label_against_the_rest_may_be_text():
    names = np.where(DIGITS == 4, "four", np.where(DIGITS % 2, "odd", "even"))
    train = {"x": np.vstack([FIRST["x"], SECOND["x"]]), "y": np.r_[names[::2], names[1::2]]}
    result = quick(train=train, positive_label="four", atoms=16, epochs=10)
    assert (result.task, result.classes) == ("binary", ["four"])
    assert result.test_error < 0.02 < 0.05 < result.baseline_error


def test_a_regression_answers_in_the_units_of_its_targets():
    def data(seed):
        rows = np.random.default_rng(seed).normal(size=(600, 3))
        # An odd function, since negating a sample negates its code.
        return {"x": rows, "y": 1000 + 50 * (rows[:, 0] / np.linalg.norm(rows, axis=1)) ** 3}

    result = quick(train=data(0), test=data(1), atoms=20, epochs=60)
    assert result.task == "regression"
    assert result.baseline_error == pytest.approx(50**2 / 7, rel=0.15)
    assert result.test_error < result.baseline_error / 3
    assert result.learning_curve.error[-1] == pytest.approx(result.train_error, rel=0.3)


def test_validation_keeps_the_best_point_of_the_curve():
    result = quick(train=clusters(200, 0, 0.3), validation_share=0.5, atoms=40, epochs=40)
    curve = result.learning_curve
    assert result.samples.model_dump() == {"train": 80, "validation": 80, "test": 40, "repeats": 0}
    assert result.validation_error == min(curve.validation_error) < curve.validation_error[-1]
    assert curve.validation_error[curve.epoch.index(result.kept_epoch)] == result.validation_error


def test_the_seed_alone_decides_the_model():
    first = stored(quick(), "weights")
    np.testing.assert_array_equal(stored(quick(), "weights"), first)
    sparse = quick(train=DATA | {"x": csr_array(DATA["x"])})
    np.testing.assert_allclose(stored(sparse, "weights"), first)
    assert not np.allclose(stored(quick(seed=1), "weights"), first)


def test_progress_rises_to_one():
    shares = []
    quick(progress=shares.append, unlabeled=clusters(160, 1)["x"])
    assert shares == sorted(shares)
    assert len(set(shares)) > 20
    assert shares[-1] == 1


def test_a_class_on_one_side_only_is_named_and_scored():
    test = clusters(50, 1)
    result = quick(test=test | {"y": np.where(test["y"], 7, 0)})
    assert result.test_error == pytest.approx(test["y"].mean())
    assert "No held-out sample has the label 1." in result.summary
    assert "No training sample has the label 7" in result.summary


def long_row(row):
    rows = clusters(200, 5)["x"] / 10
    rows[row] = 3
    return rows


SHORT = {"train": DATA | {"x": DATA["x"] / 2}, "normalize": False}


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"train": {"x": DATA["x"]}}, ("required", "train", "`y`")),
        ({"train": DATA | {"y": DATA["y"][1:]}}, ("wrong_shape", "train.y", 199, 200)),
        ({"train": DATA | {"y": [3] * 200}}, ("too_few", "train.y")),
        ({"train": DATA | {"y": np.arange(200)}}, ("ambiguous", "task")),
        ({"train": DATA | {"y": DATA["y"] / 2}, "task": "binary"}, ("wrong_type", "train.y")),
        (
            {"train": DATA | {"y": ["a", "b"] * 100}, "task": "regression"},
            ("wrong_type", "train.y"),
        ),
        (
            {"train": DATA | {"y": DATA["y"] * 1e300}, "task": "regression"},
            ("out_of_range", "train.y"),
        ),
        ({"train": DATA | {"x": 0 * DATA["x"]}}, ("premise", "train.x")),
        ({"train": FIRST, "task": "binary"}, ("required", "positive_label")),
        ({"positive_label": 4}, ("unknown_name", "positive_label", "0, 1")),
        ({"positive_label": 1, "task": "regression"}, ("conflict", "positive_label")),
        ({"atoms": 161}, ("out_of_range", "atoms", 161, 160)),
        ({"l1": 1.0}, ("out_of_range", "l1")),
        ({"loss_bound": 2.0}, ("conflict", "loss_bound")),
        ({"test": {"x": [[1.0]], "y": [1]}}, ("wrong_shape", "test.x")),
        ({"test": {"x": [[1.0] * 4], "y": ["1"]}}, ("mismatch", "test.y")),
        ({"test": DATA}, ("same_data", "test.x")),
        ({"unlabeled": DATA["x"]}, ("same_data", "unlabeled")),
        (
            SHORT | {"train": DATA | {"x": long_row(7)}},
            ("out_of_range", "train.x", "row 7", "`normalize`"),
        ),
        (
            SHORT | {"test": {"x": long_row(8), "y": DATA["y"].copy()}},
            ("out_of_range", "test.x", "row 8", "`normalize`"),
        ),
        (SHORT | {"unlabeled": long_row(9)}, ("out_of_range", "unlabeled", "row 9", "`normalize`")),
    ],
)
def test_a_request_that_cannot_be_served_is_refused_with_its_cause(fields, fault):
    with refused(*fault):
        quick(**fields)


def test_a_label_that_falls_wholly_in_the_split_is_refused():
    labels = np.zeros(200, int)
    labels[quick().test_rows.dense(None)[0]] = 1
    with refused("unknown_name", "positive_label"):
        quick(train=DATA | {"y": labels}, positive_label=1)


EXTREMES = st.sampled_from([0.0, 1.0, -1.0, 0.5, 0.3, 2.0, 1e308, -1e308, 5e-324, 1e-200, 1e18])


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.lists(st.tuples(EXTREMES, EXTREMES, EXTREMES), min_size=4, max_size=8),
    st.fixed_dictionaries(
        {"atoms": st.integers(1, 3)},
        optional={
            "task": st.just("regression"),
            "intercept": st.booleans(),
            "l1": st.sampled_from([1e-6, 0.999999]),
            "l2": st.sampled_from([5e-324, 1e6]),
            "delta": st.sampled_from([5e-324, 1 - 1e-16]),
            "step_size": st.sampled_from([5e-324, 1.0]),
            "reconstruction": st.just(1e6),
            "candidates": st.just(2**53),
        },
    ),
)
def test_extreme_requests_end_in_a_result_or_a_named_error(rows, fields):
    table = np.array(rows)
    try:
        result = quick(train={"x": table[:, :2], "y": table[:, 2].clip(-1e18, 1e18)}, **fields)
    except (InvalidInput, NumericalError):
        return
    assert result.certificate.value > 0
    assert np.isfinite(stored(result, "weights")).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sparse-train", "predict", "margin-study"])
def test_the_example_runs(name):
    assert running.run(name, **find_experiment(name).example).summary.endswith(".")


@pytest.mark.parametrize("load", [load_wine, load_iris, load_breast_cancer])
@pytest.mark.parametrize("epochs", [None, 200])
def test_training_does_not_diverge_on_a_table_whose_rows_all_point_one_way(load, epochs):
    x, y = load(return_X_y=True)
    short, long = (
        running.run("sparse-train", train={"x": x, "y": y}, epochs=each) for each in (1, epochs)
    )
    assert long.train_error <= short.train_error + 0.02


def test_the_default_does_better_than_a_long_run_that_overfits():
    x, y = load_diabetes(return_X_y=True, scaled=False)
    fields = {"train": {"x": x, "y": y}, "task": "regression", "test_share": 0.5}
    default, long = (
        sum(running.run("sparse-train", **fields, **each, seed=seed).test_error for seed in (0, 1))
        for each in ({}, {"epochs": 400})
    )
    assert default < long
