from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import Lasso

import genbound
from genbound.sparse.analysis.incoherence import certify_incoherence
from genbound.sparse.model import unit_rows
from tests.sparse.samples import FIRST, SECOND, clusters, failed, quick, stored


def exact_codes(result, rows):
    dictionary, l1 = stored(result, "dictionary"), stored(result, "l1")[0]
    lasso = Lasso(l1 / rows.shape[1], fit_intercept=False, tol=1e-14, max_iter=10**5)
    return lasso.fit(dictionary.T, unit_rows(rows).T).coef_


def exact_margins(result, rows):
    dictionary = stored(result, "dictionary")
    residuals = unit_rows(rows) - exact_codes(result, rows) @ dictionary
    return np.sort(stored(result, "l1") - abs(residuals @ dictionary.T), axis=1).min(axis=0)


def restated(result, name, count, **changes):
    """The bound again, from nothing but what the result reports."""
    report = getattr(result, name.replace("-", "_"))
    atoms, dimension = stored(result, "dictionary").shape
    fields = report.model_dump(include={"sparsity", "margin", "incoherence"})
    own = {"dimension": dimension}
    if name == "dimension-free":
        own = {"incoherence_2s": report.incoherence_2s}
    fields |= own | {"l1": stored(result, "l1")[0], "radius": result.weight_norm} | changes
    return genbound.bound(name, n=count, atoms=atoms, radius_from_data=True, **fields)


@pytest.fixture(scope="module")
def fours():
    return quick(train=FIRST, test=SECOND, positive_label=4, atoms=14, l1=0.3, epochs=10)


def tight_clusters(count, seed):
    data = clusters(count, seed)
    return data | {"x": data["x"] + 5 * np.eye(4)[data["y"]]}


@pytest.fixture(scope="module")
def wide():
    """Each sample lies near its own atom and far from the other, so the theorems apply."""
    fields = {"train": tight_clusters(5000, 0), "test": tight_clusters(50, 1), "atoms": 2}
    fields |= {"l1": 0.8, "epochs": 1, "step_size": 1e-3}
    return lambda **more: quick(**fields | more)


def test_what_enters_the_theorems_is_measured_and_errs_downward(fours):
    codes, margins = exact_codes(fours, FIRST["x"]), exact_margins(fours, FIRST["x"])
    assert fours.sparsity == np.count_nonzero(codes, axis=1).max()
    np.testing.assert_allclose(fours.margins, margins, atol=1e-8)
    report, dictionary = fours.overcomplete, stored(fours, "dictionary")
    subsets = dictionary[list(combinations(range(14), report.sparsity))]
    assert 0 < report.margin <= margins[report.sparsity]
    assert 0 < report.incoherence <= np.linalg.svd(subsets, compute_uv=False).min() ** 2
    signed = np.where(FIRST["y"] == 4, 1, -1) * (codes @ stored(fours, "weights")[0])
    assert report.train_loss == pytest.approx((1 - signed).clip(0, 1).mean())
    assert report.train_loss >= fours.train_error


@pytest.mark.parametrize("name", ["overcomplete", "dimension-free"])
def test_the_sample_sizes_are_the_least_that_do(fours, name):
    report = getattr(fours, name.replace("-", "_"))
    assert report.bound.status == "not_applicable"
    applies, useful = report.samples_to_apply, report.samples_to_be_non_vacuous
    assert restated(fours, name, applies).status == "certified"
    assert restated(fours, name, applies - 1).status == "not_applicable"
    assert restated(fours, name, int(useful * (1 + 1e-9))).vacuous is False
    assert restated(fours, name, int(useful * (1 - 1e-9))).vacuous is not False


def test_no_other_s_needs_fewer_samples(fours):
    fewer = fours.overcomplete.samples_to_be_non_vacuous - 1
    incoherence = certify_incoherence(stored(fours, "dictionary"))
    for s in range(fours.sparsity, 14):
        at_s = {"sparsity": s, "margin": fours.margins[s], "incoherence": incoherence[s]}
        assert restated(fours, "overcomplete", fewer, **at_s).vacuous is not False


def test_with_a_wide_margin_both_are_certified_and_pay_for_the_radius(wide):
    result = wide(unlabeled=tight_clusters(5000, 2)["x"], candidates=3)
    for name in ["overcomplete", "dimension-free"]:
        found = getattr(result, name.replace("-", "_")).bound
        assert found.status == "certified"
        assert found.value == pytest.approx(restated(result, name, 5000, candidates=3).value)
        assert found.terms["radius"] == 2 ** np.ceil(np.log2(result.weight_norm))


@pytest.mark.parametrize(
    "unlabeled", [None, tight_clusters(4999, 2)["x"], tight_clusters(5000, 0)["x"][::-1]]
)
def test_theorem_4_needs_a_whole_fresh_second_sample(wide, unlabeled):
    report = wide(unlabeled=unlabeled).dimension_free
    assert (report.bound.status, report.bound.value) == ("not_applicable", None)
    assert failed(report.bound) == ["unlabeled"]
    assert report.samples_to_apply < 5000


def test_the_second_sample_narrows_the_margin_of_theorem_4_alone(wide):
    rows = tight_clusters(5000, 2)["x"]
    rows[-1] = [1, 0.9, 0, 0]
    result = wide(unlabeled=rows)
    assert result.dimension_free.margin == pytest.approx(exact_margins(result, rows[-2:])[1])
    assert result.dimension_free.margin < result.overcomplete.margin / 2


def test_a_regression_with_a_given_cap_is_covered(wide):
    result = wide(task="regression", intercept=False, loss_bound=9.0)
    expected = restated(result, "overcomplete", 5000, loss_bound=9, lipschitz=6)
    assert result.overcomplete.bound.value == pytest.approx(expected.value)


def test_without_incoherence_no_sample_size_is_enough():
    result = quick(atoms=40, l1=0.01)
    report = result.dimension_free
    assert report.incoherence_2s == 0
    assert "incoherence" in failed(report.bound)
    assert report.samples_to_apply is report.samples_to_be_non_vacuous is None


@pytest.mark.parametrize(
    ("fields", "conditions"),
    [
        ({"task": "multiclass", "intercept": False}, ["one-output"]),
        ({"intercept": True}, ["no-intercept"]),
        ({"l2": 0.1}, ["no-ridge"]),
        ({"task": "regression", "intercept": False}, ["fixed-loss"]),
        ({"atoms": 1}, ["spare-atom"]),
    ],
)
def test_a_model_outside_their_scope_gets_no_value(fields, conditions):
    result = quick(**fields)
    assert result.certificate.status == "certified"
    for report in (result.overcomplete, result.dimension_free):
        assert (report.bound.value, report.samples_to_apply) == (None, None)
        assert failed(report.bound) == conditions
