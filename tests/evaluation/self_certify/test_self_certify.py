import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

import genbound
from genbound.errors import InvalidInput
from genbound.plotting import render
from tests.evaluation.self_certify.runs import SOME, certify, exact
from tests.sparse.samples import FIRST, SECOND, clusters, quick


def predict(model, samples, **fields):
    return genbound.run("predict", model=model, samples=samples, **fields)


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{}, {"image_shape": [8, 8]}, {"learner": "sparse"}], ids=str)
def test_digits_are_certified_well_and_the_test_error_lies_below(fields):
    found = certify(FIRST, **fields)
    error = predict(found.model, SECOND["x"], labels=SECOND["y"]).error
    assert error < min(0.06, found.certificate.value)
    assert found.certificate.value < 0.2
    assert (found.stopped_early, found.classes) == (False, list(range(10)))
    assert "not private" in found.summary
    assert found.curve.upper[-1] == found.certificate.value
    assert b"<svg" in render(found.plots()["certificate"], "svg")


def test_the_sparse_model_is_the_papers_and_stands_beside_its_theorem():
    found = certify(FIRST, learner="sparse", positive_label=4)
    assert found.certificate.value < 0.06
    assert found.overcomplete.bound.status == "not_applicable"
    assert found.overcomplete.samples_to_apply > 10**5
    assert "Theorem 3 does not apply" in found.summary
    rows = SECOND["x"] / np.linalg.norm(SECOND["x"], axis=1, keepdims=True)
    codes = genbound.sparse.encode(rows, found.model["dictionary"], 0.1).codes
    by_hand = np.where(codes @ found.model["weights"][0] > 0, 4, -1)
    assert np.array_equal(predict(found.model, SECOND["x"]).predictions, by_hand)
    assert np.array_equal(
        genbound.run("predict", model=found.model, samples=rows).predictions, by_hand
    )


def test_noisy_labels_stop_early_and_do_better_for_it():
    data = clusters(1500, 0, flipped=0.1)
    plain, noisy = certify(data), certify(data, noisy_labels=True)
    assert "`noisy_labels` does better" in plain.summary
    assert noisy.stopped_early
    assert 0.1 < noisy.certificate.value < 0.17 < 0.2 < plain.certificate.value


def test_a_run_that_reaches_its_limit_falls_back_on_the_order_for_noisy_labels():
    found = certify(clusters(1500, 0, flipped=0.1), max_kept=40)
    assert found.trained_on <= 40
    assert 0.1 < found.certificate.value < 0.18


def test_candidates_share_delta():
    found = certify(SOME, candidates=5, delta=0.01)
    assert found.certificate.value == pytest.approx(exact(len(found.kept_rows), 400, 0.9 * 0.002))


def test_a_table_is_scaled_by_column_matched_by_name_and_pays_for_its_incomplete_rows():
    cancer = load_breast_cancer()
    columns = dict(zip(cancer.feature_names.tolist(), cancer.data.T, strict=True))
    labels, gaps = cancer.target_names[cancer.target], np.arange(569) % 50 == 0
    holed = columns | {"mean area": pa.array(columns["mean area"], mask=gaps), "label": labels}
    found = genbound.run("self-certify", train=pa.table(holed), missing="drop")
    assert found.certificate.value == pytest.approx(exact(len(found.kept_rows) + 12, 569, 0.045))
    assert found.certificate.value < 0.2
    assert not gaps[found.kept_rows].any()
    predicted = predict(found.model, pa.table(dict(reversed(columns.items())))).predictions
    assert set(np.flatnonzero((predicted != labels) & ~gaps)) <= set(found.kept_rows)


def test_image_features_ignore_polarity_position_and_size():
    found, images = certify(FIRST, image_shape=[8, 8]), SECOND["x"][:200].reshape(-1, 8, 8)
    padded = np.pad(images.repeat(8, axis=1).repeat(8, axis=2), [(0, 0), (3, 20), (17, 2)])
    colour = (255 - 10 * padded)[..., None].repeat(3, axis=3)
    model = found.model | {"image_shape": np.array(colour.shape[1:])}
    assert predict(model, colour.reshape(200, -1), labels=SECOND["y"][:200]).error < 0.25


def test_a_noisy_run_ends_soon_after_its_best_round():
    found = genbound.run("self-certify", train=clusters(4000, 0, flipped=0.2), noisy_labels=True)
    assert found.curve.trained_on[-1] < len(found.kept_rows) / 2


def test_predict_takes_a_model_of_sparse_train():
    model, rows = quick().model, clusters(50, 1)
    assert predict(model, rows["x"], labels=rows["y"]).error < 0.1


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"image_shape": [8, 9]}, "image_shape"),
        ({"positive_label": 11}, "positive_label"),
        ({"l1": 0.2}, "l1"),
        ({"learner": "sparse", "scaling": "rows"}, "scaling"),
        ({"train": SOME | {"y": np.zeros(400)}}, "train.y"),
        ({"train": SOME | {"y": np.linspace(0, 1, 400)}}, "train.y"),
        ({"train": SOME | {"y": SOME["y"][:9]}}, "train.y"),
    ],
)
def test_a_bad_request_names_its_field(change, field):
    with pytest.raises(InvalidInput) as caught:
        genbound.run("self-certify", **{"train": SOME} | change)
    assert caught.value.faults[0].field == field


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"gamma": [-1.0]}, "model.gamma"),
        ({"origin": [0.0]}, "model.origin"),
        ({"image_shape": [8, 8]}, "model.image_shape"),
        ({"centres": np.ones((3, 64))}, "model.weights"),
    ],
)
def test_a_damaged_model_is_refused(change, field):
    with pytest.raises(InvalidInput) as caught:
        predict(certify(SOME, slice(50)).model | change, SOME["x"])
    assert caught.value.faults[0].field == field


@pytest.mark.slow
@settings(max_examples=30, deadline=None)
@given(
    st.sampled_from([0, 5e-324, 1e-200, 1, 1e308]),
    st.sampled_from([2, 3, 30]),
    st.sampled_from([{}, {"scaling": "rows"}, {"image_shape": [2, 2]}, {"learner": "sparse"}]),
    st.booleans(),
)
def test_extreme_rows_give_a_model_that_keeps_its_word(scale, count, fields, noisy):
    x, y = scale * np.random.default_rng(count).uniform(-1, 1, (count, 4)), np.arange(count) % 2
    found = certify({"x": x, "y": y}, noisy_labels=noisy, **fields)
    assert set(np.flatnonzero(predict(found.model, x).predictions != y)) <= set(found.kept_rows)
    assert found.certificate.vacuous


@pytest.mark.slow
def test_the_service_keeps_the_model_and_predicts_with_it(embedded):
    job = embedded.submit(
        "self-certify", {"train": {"dataset": "digits"}, "image_shape": [8, 8]}, wait=100
    )
    assert (job["state"], job["expires_at"], job["plots"]) == ("succeeded", None, ["certificate"])
    digits = {"samples": {"dataset": "digits"}, "labels": {"dataset": "digits", "array": "y"}}
    predicted = embedded.submit("predict", {"model": job["result"]["model"], **digits}, wait=100)
    assert predicted["result"]["error"] < 0.01


def test_a_table_of_images_suits_the_sparse_learner_too():
    table = pa.table({f"p{j}": x for j, x in enumerate(SOME["x"].T)} | {"label": SOME["y"]})
    found = genbound.run("self-certify", train=table, learner="sparse", image_shape=[8, 8])
    predicted = predict(found.model, table.select(table.column_names[::-1])).predictions
    assert set(np.flatnonzero(predicted != SOME["y"])) <= set(found.kept_rows)
