"""The property on which the theorem rests, and coverage where the true risk is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.stats import binomtest

import genbound
from genbound.evaluation.self_certify import learners
from tests.evaluation.self_certify.runs import SOME, certify, exact
from tests.sparse.samples import PIXELS, clusters

_bits = np.random.default_rng(0).integers(2, size=(300, 6))
CASES = {
    "pixels": (SOME, {}),
    "images": (SOME, {"image_shape": [8, 8]}),
    "sparse": (SOME, {"learner": "sparse"}),
    "sparse, one against the rest": (SOME, {"learner": "sparse", "positive_label": 8}),
    "table with wrong labels": (clusters(300, 0, flipped=0.1), {}),
    "ties and repeats": ({"x": _bits, "y": _bits[:, :3].sum(axis=1)}, {"natural_repeats": True}),
}


def same_model(first, second):
    return first.model.keys() == second.model.keys() and all(
        np.array_equal(first.model[name], second.model[name]) for name in first.model
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_shuffling_or_dropping_rows_that_were_not_kept_gives_the_same_model(case):
    data, fields = CASES[case]
    whole, generator = certify(data, **fields), np.random.default_rng(1)
    others = np.setdiff1d(np.arange(len(data["y"])), whole.kept_rows)
    assert 5 < len(whole.kept_rows) < len(others)
    for count in (len(others), len(others) // 2, 1, 0):
        rows = generator.permutation(np.r_[whole.kept_rows, generator.permutation(others)[:count]])
        again = certify(data, rows, **fields)
        assert same_model(again, whole)
        assert len(again.kept_rows) == len(whole.kept_rows)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("stop", [{}, {"max_kept": 16}, {"noisy_labels": True}], ids=str)
def test_the_stored_model_is_right_on_every_row_that_is_not_paid_for(case, stop):
    data, fields = CASES[case]
    found = certify(data, **fields, **stop)
    predicted = genbound.run("predict", model=found.model, samples=data["x"]).predictions
    truth = data["y"]
    if "positive_label" in fields:
        predicted, truth = (each == fields["positive_label"] for each in (predicted, truth))
    assert set(np.flatnonzero(predicted != truth)) <= set(found.kept_rows)
    share = found.certificate.terms["share_of_delta"]
    assert share <= (1 / 32 if found.stopped_early else 1)
    assert found.certificate.value == pytest.approx(
        exact(len(found.kept_rows), len(truth), 0.05 * share)
    )


@pytest.mark.slow
@settings(max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([1, 2, 70]), st.integers(2, 4))
def test_a_new_row_that_the_model_gets_wrong_is_always_kept(seed, columns, classes):
    generator = np.random.default_rng(seed)
    y = np.r_[0, 1, generator.integers(classes, size=38)]
    data = {"x": y[:, None] + generator.integers(3, size=(40, columns)), "y": y}
    before, after = certify(data, slice(39)), certify(data)
    predicted = genbound.run("predict", model=before.model, samples=data["x"][39:]).predictions
    assert same_model(before, after) or 39 in after.kept_rows or _has_twin(data)
    if predicted[0] != y[39]:
        assert sorted(map(_content(data), before.kept_rows)) != sorted(
            map(_content(data), after.kept_rows)
        )


def _content(data):
    return lambda row: (*data["x"][row], data["y"][row])


def _has_twin(data):
    return _content(data)(39) in map(_content(data), range(39))


def test_neither_the_layout_nor_the_memory_at_hand_changes_the_model(monkeypatch):
    whole = certify(SOME)
    assert same_model(certify(SOME | {"x": csr_array(SOME["x"].astype(np.uint8))}), whole)
    monkeypatch.setattr(learners, "CACHED_ENTRIES", 40_000)
    assert same_model(certify(SOME), whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flipped", "fields"),
    [(0.0, {}), (0.1, {}), (0.1, {"noisy_labels": True}), (0.1, {"max_kept": 16})],
    ids=str,
)
def test_the_certificate_covers_a_known_risk(flipped, fields):
    # 400 equally likely points, so the risk of any model is a finite sum.
    points = np.stack(np.meshgrid(np.arange(20.0), np.arange(20.0)), axis=-1).reshape(-1, 2)
    truth, misses, slack = (points.sum(axis=1) > 19).astype(int), 0, []
    for seed in range(40):
        generator = np.random.default_rng(seed)
        rows = generator.integers(400, size=120)
        data = {"x": points[rows], "y": truth[rows] ^ (generator.random(120) < flipped)}
        found = certify(data, natural_repeats=True, delta=0.3, **fields)
        wrong = genbound.run("predict", model=found.model, samples=points, labels=truth).error
        risk = wrong * (1 - flipped) + (1 - wrong) * flipped
        misses += risk > found.certificate.value
        slack.append(found.certificate.value - risk)
    assert binomtest(misses, 40, 0.3, alternative="greater").pvalue > 0.01
    assert 0 < np.mean(slack) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize(
    "fields", [{}, {"learner": "sparse"}, {"noisy_labels": True}, {"max_kept": 16}], ids=str
)
def test_random_labels_give_a_vacuous_answer(classes, fields):
    labels = np.random.default_rng(0).integers(classes, size=150)
    found = certify({"x": PIXELS[:150], "y": labels}, **fields)
    assert found.certificate.value > 1 - 1 / classes
    assert found.certificate.vacuous
    assert "vacuous" in found.summary


@pytest.mark.parametrize("scales", [False, True])
def test_copies_of_rows_with_random_labels_earn_nothing(scales):
    generator = np.random.default_rng(0)
    x, y = np.tile(PIXELS[:30], (40, 1)), np.tile(generator.integers(2, size=30), 40)
    x = (x * generator.uniform(1, 2, (1200, 1))).astype(np.float32) if scales else x
    guarded = certify({"x": x, "y": y})
    assert guarded.certificate.value > 0.97
    assert "1,170 training rows repeat" in guarded.summary
    assert certify({"x": x, "y": y}, natural_repeats=True).certificate.value < 0.06


def test_charging_a_copy_never_lowers_the_certificate_of_the_distinct_rows():
    n, kept = np.meshgrid([2, 5, 30, 1000, 10**6], [0, 1, 2, 20, 900])
    n, kept = n[kept <= n], kept[kept <= n]
    for size, count in zip(n.tolist(), kept.tolist(), strict=True):
        values = [
            genbound.bound("pick-to-learn", n=size + r, kept=count + r).value for r in (0, 1, 2, 50)
        ]
        assert values == sorted(values)
