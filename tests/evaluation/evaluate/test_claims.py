"""Claims as text, their targets, and the one entry that each metric has."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta
from sklearn import metrics

from genbound.evaluation.evaluate.claims import Claim, parse_claim
from genbound.evaluation.evaluate.metrics import METRICS, NAMES
from tests.evaluation.evaluate.tables import FRAUD, answer, by_name, evaluate
from tests.refusals import refused


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("accuracy>=.9", {"metric": "accuracy", "at_least": 0.9}),
        (
            " Error in north america ≤ 7% ",
            {"metric": "error", "group": "north america", "at_most": 0.07},
        ),
        (
            "f1[a in b] in [c] >= 1e-1",
            {"metric": "f1", "class": "a in b", "group": "[c]", "at_least": 0.1},
        ),
        ("recall[<=50K] >= 0.5", {"metric": "recall", "class": "<=50K", "at_least": 0.5}),
        ("recall[x[1]] >= 0.5", {"metric": "recall", "class": "x[1]", "at_least": 0.5}),
        ("error in age>=65 <= 0.1", {"metric": "error", "group": "age>=65", "at_most": 0.1}),
        ("error_quantile[0.9] <= 3", {"metric": "error_quantile", "quantile": 0.9, "at_most": 3}),
        ("pass_at[3] >= 0.5", {"metric": "pass_at", "k": 3, "at_least": 0.5}),
        ("pass@3 >= 0.5", {"metric": "pass_at", "k": 3, "at_least": 0.5}),
        ("grade_gain >= -0.01", {"metric": "grade_gain", "at_least": -0.01}),
    ],
)
def test_text_gives_the_fields_of_a_claim(text, fields):
    assert Claim.parse(parse_claim(text)) == Claim.parse(fields)


@given(st.sampled_from(sorted(NAMES)), st.floats(-1e9, 1e9), st.sampled_from([None, "eu", "a b"]))
def test_a_claims_text_reads_back_as_that_claim(metric, target, group):
    claim = Claim(metric=metric, at_most=target, group=group)
    assert Claim.parse(parse_claim(claim.text)) == claim


@pytest.mark.parametrize(
    "text", ["", "recall 0.5", "recall > 0.5", ">= 0.5", "a b >= 1", " " * 10**6]
)
def test_text_that_is_no_claim_is_refused(text):
    with refused("wrong_type", "claims.1"):
        evaluate(FRAUD, "accuracy >= 0.5", text)


def test_text_and_fields_give_one_answer():
    fields = {"metric": "recall", "class": "fraud", "at_least": 0.6}
    assert evaluate(FRAUD, "recall[fraud] >= 60%") == evaluate(FRAUD, fields)


@pytest.mark.parametrize("claim", ["accuracy >= 80", "error <= -0.5", "auc >= 80", "loss <= 80"])
def test_a_target_outside_the_range_is_refused(claim):
    table = FRAUD | {"score": np.arange(1000), "loss": np.arange(1000) % 2}
    with refused("out_of_range", "claims.0", "0.8"):
        evaluate(table, claim, positive_label="fraud")


def test_a_gain_may_be_negative_but_not_beyond_its_range():
    table = {"grade": [0, 1, 1] * 50, "baseline": [0, 1, 0] * 50}
    assert evaluate(table, "grade_gain >= -0.5").passed
    with refused("out_of_range", "claims.0"):
        evaluate(table, "grade_gain >= -2")


@pytest.mark.parametrize(
    ("name", "hits", "rows"),
    [
        ("sensitivity", 57, 80),
        ("false_negative_rate", 23, 80),
        ("specificity", 916, 920),
        ("npv", 916, 939),
        ("selection_rate", 61, 1000),
    ],
)
def test_the_rates_that_people_name_have_binomial_limits(name, hits, rows):
    result = evaluate(FRAUD, f"{name} >= 0.01", positive_label="fraud")
    (claim,) = result.claims
    exact = (
        hits / rows,
        beta.ppf(0.05, hits, rows - hits + 1),
        beta.isf(0.05, hits + 1, rows - hits),
    )
    assert (claim.estimate, claim.low, claim.high) == pytest.approx(exact)
    assert by_name(result)[f"{name}[fraud]"].low < claim.low


def test_the_other_named_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=900)
    p = np.where(rng.random(900) < 0.7, y, rng.integers(3, size=900))
    s, old = (np.round((y == 1) + rng.normal(0, noise, 900), 1) for noise in (0.5, 1))
    table = {"label": y, "prediction": p, "score": s, "baseline": old}
    result = evaluate(table, "balanced_accuracy >= 0.7", "auc_gain >= 0.05", positive_label=1)
    gain = metrics.roc_auc_score(y == 1, s) - metrics.roc_auc_score(y == 1, old)
    expected = [metrics.balanced_accuracy_score(y, p), gain]
    assert [claim.estimate for claim in result.claims] == pytest.approx(expected)
    assert result.passed
    assert result.measured == pytest.approx(
        {
            "average_precision": metrics.average_precision_score(y == 1, s),
            "mcc": metrics.matthews_corrcoef(y, p),
        }
    )
    expected = {"rmse": metrics.root_mean_squared_error(s, old), "r2": metrics.r2_score(s, old)}
    assert evaluate({"label": s, "prediction": old}).measured == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "nearest"),
    [
        ("average_precision", "auc"),
        ("mcc", "balanced_accuracy"),
        ("rmse", "mean_squared_error"),
        ("r2", "mean_squared_error"),
    ],
)
def test_a_claim_on_a_measured_figure_names_the_nearest_certified_one(name, nearest):
    with refused("unsupported", "claims.0.metric", f"`{nearest}`"):
        evaluate(FRAUD, f"{name} >= 0.5")


def test_every_metric_is_computed_by_its_own_entry():
    """No two have one value, other than those that are said to follow from another."""
    rng = np.random.default_rng(0)
    y, (a, b, c) = rng.integers(3, size=600), rng.random((3, 600))
    classes = {
        "label": y,
        "prediction": np.where(a < 0.7, y, rng.integers(3, size=600)),
        "score": (b + (y == 1)) / 2,
    }
    requests = [
        (classes | {"baseline": np.where(c < 0.5, y, 0)}, {"positive_label": 1}),
        ({"label": y, "score": classes["score"], "baseline": a}, {"positive_label": 1}),
        ({"loss": a * a, "baseline": b}, {"loss_bound": 1}),
        ({"label": a, "prediction": b, "baseline": c}, {"error_bound": 1}),
        ({"grade": a, "baseline": c}, {"grade_bound": 1}),
    ]
    found = {r.metric: r.estimate for t, fields in requests for r in evaluate(t, **fields).metrics}
    for name in ("npv", "selection_rate"):
        found[name] = answer(classes, f"{name} >= 0", positive_label=1).estimate
    assert {name for name, metric in METRICS.items() if not metric.follows} - {*found} == {
        "pass_at"
    }
    assert len(set(found.values())) == len(found)


def test_a_ceiling_on_the_lowest_selection_rate_is_not_taken_for_one_on_every_group():
    with refused("ambiguous", "claims.0"):
        evaluate(FRAUD, "worst_group_selection_rate <= 0.5")
