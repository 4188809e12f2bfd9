import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import genbound
from genbound.evaluation.choose_threshold import boundary
from genbound.evaluation.choose_threshold.search import Scored, for_precision
from genbound.plotting import render
from tests.refusals import refused


def choose(y, s, metric, target, cluster=None, **fields):
    side = "at_least" if metric in ("precision", "recall") else "at_most"
    table, fields = {"y": y, "s": s}, {side: target} | fields
    if cluster is not None:
        table["c"], fields["cluster"] = cluster, "c"
    return genbound.run(
        "choose-threshold", table=table, label="y", score="s", metric=metric, **fields
    )


def gaussians(rng, n):
    y = rng.random(n) < 0.3
    return y, rng.normal(size=n) + 3 * y


def true_metrics(threshold):
    recall, alarms = stats.norm.sf(threshold - 3), stats.norm.sf(threshold)
    precision = 0.3 * recall / (0.3 * recall + 0.7 * alarms)
    return {
        "recall": recall,
        "precision": precision,
        "false_positive_rate": alarms,
        "error": 1 - precision,
    }


def plausible(misses, trials, delta):
    return stats.binomtest(int(misses), trials, delta, alternative="greater").pvalue > 0.01


def test_the_crossing_chance_is_that_of_all_the_sequences():
    needed, total = np.array([3, 5, 5, 9]), 0
    for tosses in itertools.product([0, 1], repeat=12):
        heads = np.cumsum(tosses)
        tails = np.arange(1, 13) - heads
        if any(t < 4 and h >= needed[t] for h, t in zip(heads, tails, strict=True)):
            total += 0.7 ** heads[-1] * 0.3 ** tails[-1]
    assert total <= boundary.crossing_chance(needed, 0.7) == pytest.approx(total)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "target", "cells"), [(40, 0.8, 3e6), (400, 0.5, 3e6), (3000, 0.9, 300)]
)
def test_a_score_that_just_misses_at_every_threshold_passes_at_most_delta(
    n, target, cells, monkeypatch
):
    """The hardest case. With few cells, most of the boundary is made of lines."""
    monkeypatch.setattr(boundary, "_MAX_CELLS", cells)
    rng = np.random.default_rng(0)
    samples = (Scored(rng.random(n), rng.random(n) < target - 1e-9, None) for _ in range(600))
    passes = sum(len(for_precision(rows, target, 0.2).thresholds) for rows in samples)
    assert plausible(passes, 600, 0.2)
    assert passes > 600 * 0.2 / 3


@pytest.mark.slow
def test_a_precision_that_rises_and_falls_is_covered():
    rng, trials = np.random.default_rng(0), 300
    # Tied scores, in bands whose precision from the top returns to just under 0.8 again and again.
    masses = np.repeat(2.0 ** np.arange(6), 2) / 126
    chances = np.tile([0.9, 0.7 - 1e-9], 6)
    precisions = np.cumsum(masses * chances) / np.cumsum(masses)
    misses = found = 0
    for _ in range(trials):
        band = rng.choice(12, 1000, p=masses)
        choice = for_precision(
            Scored(-1.0 * band, rng.random(1000) < chances[band], None), 0.8, 0.2
        )
        found += len(choice.thresholds)
        misses += any(precisions[(-choice.thresholds).astype(int)] < 0.8)
    assert plausible(misses, trials, 0.2)
    assert found > trials / 2


@pytest.mark.slow
@pytest.mark.parametrize("copies", [1, 8])
@pytest.mark.parametrize(
    ("metric", "target"),
    [("precision", 0.8), ("recall", 0.9), ("false_positive_rate", 0.05), ("error", 0.2)],
)
def test_the_chosen_threshold_meets_its_target_on_new_rows(metric, target, copies):
    rng, slack, trials = np.random.default_rng(0), [], 80
    rows = np.repeat(np.arange(400), copies)
    for _ in range(trials):
        y, s = gaussians(rng, 400)
        result = choose(y[rows], s[rows], metric, target, rows if copies > 1 else None, delta=0.2)
        value, limit = true_metrics(result.threshold)[metric], result.certificate
        slack.append(value - limit.value if limit.direction == "lower" else limit.value - value)
    assert plausible(np.sum(np.array(slack) < 0), trials, 0.2)
    assert np.median(slack) < 0.1


def test_recall_and_false_positives_get_the_best_order_statistic():
    y, s = gaussians(np.random.default_rng(0), 1000)
    needed = int(stats.binom.isf(0.05 / 2, y.sum(), 0.9)) + 1
    assert choose(y, s, "recall", 0.9, candidates=2).threshold == np.sort(s[y])[-needed]
    allowed = int(stats.binom.ppf(0.05, (~y).sum(), 0.02)) - 1
    threshold = choose(y, s, "false_positive_rate", 0.02).threshold
    assert threshold == s[s > np.sort(s[~y])[-allowed - 1]].min()


@pytest.mark.parametrize("score", [0.0, 0.7, -3e9])
def test_tied_scores_are_passed_or_kept_out_together(score):
    y, s = np.arange(200) % 2, np.full(200, score, np.float32)
    assert not (s >= choose(y, s, "false_positive_rate", 0.1).threshold).any()
    assert (s >= choose(y, s, "recall", 0.5).threshold).all()
    assert choose(np.sort(y), s, "precision", 0.6).threshold is None


@pytest.mark.parametrize(("n", "recall"), [(1000, 0.58), (2000, 0.71)])
def test_a_certified_precision_keeps_much_recall(n, recall):
    rng = np.random.default_rng(0)
    found = [choose(*gaussians(rng, n), "precision", 0.95).threshold for _ in range(40)]
    assert np.mean([0 if each is None else true_metrics(each)["recall"] for each in found]) > recall


def test_only_the_order_of_the_scores_matters_and_not_that_of_the_rows():
    y, s = gaussians(np.random.default_rng(0), 40_000)
    result = choose(y, s, "precision", 0.9)
    assert (
        choose(y[::-1], np.exp(s)[::-1], "precision", 0.9).threshold
        == np.exp(s)[s == result.threshold]
    )
    assert 0.9 < true_metrics(result.threshold)["precision"] < 0.915
    assert result.measured["precision"] == y[s >= result.threshold].mean()


def test_the_error_is_among_the_rows_that_are_answered():
    rng = np.random.default_rng(0)
    y, confidence = rng.integers(5, size=3000), rng.random(3000) ** 0.3
    answers = np.where(rng.random(3000) < confidence, y, (y + 1) % 5)
    table = {"y": y, "answer": answers.astype(str), "s": confidence}
    fields = {"label": "y", "prediction": "answer", "score": "s", "metric": "error"}
    result = genbound.run("choose-threshold", table=table, **fields, at_most=0.1)
    answered = confidence >= result.threshold
    assert result.measured == pytest.approx(
        {"error": (answers != y)[answered].mean(), "answered": answered.mean()}
    )
    assert 0.78 < result.threshold < 0.88
    assert (result.certificate.value, result.certificate.direction) == (0.1, "upper")


@pytest.mark.parametrize(
    ("metric", "target"), [("precision", 0.99), ("recall", 0.99), ("false_positive_rate", 0.001)]
)
def test_without_a_threshold_it_names_about_the_rows_that_would_give_one(metric, target):
    y, s = gaussians(np.random.default_rng(0), 100)
    result = choose(y, s, metric, target)
    assert (result.threshold, result.certificate.status) == (None, "not_applicable")
    assert f"about {result.rows_needed:,} rows" in result.summary
    for share, found in [(0.1, False), (1.0, True)]:
        times = int(share * result.rows_needed / 100)
        again = choose(np.tile(y, times), np.tile(s, times), metric, target)
        assert (again.threshold is not None) == found


@pytest.mark.parametrize("cluster", [None, [0, 1, 2]])
@pytest.mark.parametrize(
    ("metric", "label"), [("precision", 0), ("recall", 0), ("false_positive_rate", 1)]
)
def test_rows_of_one_class_give_no_threshold(metric, label, cluster):
    result = choose([label] * 3, [0.1, 0.2, 0.3], metric, 0.5, cluster)
    assert (result.threshold, result.rows_needed) == (None, None)
    assert "add some" in result.summary


@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from([-1e300, 0.0, 0.5, 1e300])), min_size=1),
    st.sampled_from(["precision", "recall", "false_positive_rate", "error"]),
    st.sampled_from([1e-9, 0.01, 0.5, 1 - 1e-9]),
    st.sampled_from([1e-100, 0.3]),
    st.booleans(),
)
def test_a_threshold_meets_its_target_at_least_on_the_rows(rows, metric, target, delta, clustered):
    y, s = zip(*rows, strict=True)
    result = choose(y, s, metric, target, np.arange(len(y)) if clustered else None, delta=delta)
    if result.threshold is not None and not clustered:
        lower = result.certificate.direction == "lower"
        assert result.measured[metric] >= target if lower else result.measured[metric] <= target
    assert (result.threshold is None) == (result.certificate.status == "not_applicable")


def test_the_score_of_the_other_class_is_pointed_out():
    y, s = gaussians(np.random.default_rng(0), 300)
    assert "Check `positive_label`" in choose(y, -s, "recall", 0.9).summary
    assert not choose(y, -s, "recall", 0.9, positive_label="false").warnings


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({"at_least": None}, "required", "at_least"),
        ({"at_most": 0.1}, "conflict", "at_most"),
        ({"at_least": 90}, "out_of_range", "at_least"),
        ({"prediction": "t"}, "conflict", "prediction"),
        ({"label": "t"}, "required", "positive_label"),
        ({"label": "s", "score": "y"}, "wrong_type", "label"),
        ({"label": "pad"}, "ambiguous", "label"),
        ({"score": "y"}, "same_data", "score"),
        ({"per": "cluster"}, "required", "cluster"),
        ({"per": "row", "cluster": "t"}, "required", "largest_cluster"),
        ({"prevalence": 2}, "out_of_range", "prevalence"),
        ({"prevalence": 0.1, "label": "pad", "ignore_padding": True}, "unsupported", "prevalence"),
    ],
)
def test_a_faulty_request_is_refused_with_its_cause(fields, code, field):
    table = {"y": [0, 1], "s": [0.2, 0.7], "t": ["a", "b"], "pad": [1, -100]}
    fields = {"metric": "recall", "at_least": 0.9} | fields
    with refused(code, field):
        genbound.run("choose-threshold", table=table, **{"label": "y", "score": "s"} | fields)


@pytest.mark.slow
def test_the_plot_marks_the_chosen_threshold():
    result = choose(*gaussians(np.random.default_rng(0), 500), "precision", 0.9)
    plot = result.plots()["threshold"]
    assert plot.series[-1].x[0] == result.threshold
    assert b"chosen" in render(plot, "svg")
