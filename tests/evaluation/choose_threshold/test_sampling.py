"""Thresholds from tables that were sampled by class, or whose rows come in clusters."""

import numpy as np
import pytest
from scipy import stats

import genbound


def choose(table, metric="precision", **fields):
    return genbound.choose_threshold(table, label="y", score="s", metric=metric, **fields)


def by_class(rng, positives=1000, negatives=1000):
    y = np.arange(positives + negatives) < positives
    return {"y": y, "s": rng.normal(size=len(y)) + 3 * y}


def true_precision(threshold, prevalence):
    hits = prevalence * stats.norm.sf(threshold - 3)
    return hits / (hits + (1 - prevalence) * stats.norm.sf(threshold))


def is_plausible(misses, trials, delta):
    return stats.binomtest(int(misses), trials, delta, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize("prevalence", [0.1, [0.1, 0.3], 0.8])
def test_precision_holds_at_the_real_prevalence(prevalence):
    rng, lowest = np.random.default_rng(0), np.min(prevalence)
    found = [choose(by_class(rng), at_least=0.85, prevalence=prevalence) for _ in range(30)]
    truths = np.array(
        [true_precision(r.threshold, lowest) for r in found if r.threshold is not None]
    )
    assert len(truths) > 25
    assert is_plausible(np.sum(truths < 0.85), 30, 0.05)
    assert np.median(truths) < 0.97


def test_without_the_prevalence_the_same_table_would_flatter_the_model():
    threshold = choose(by_class(np.random.default_rng(0)), at_least=0.85).threshold
    assert true_precision(threshold, 0.1) < 0.5


@pytest.mark.slow
def test_a_precision_that_just_misses_everywhere_rarely_passes():
    """Scores that say nothing have the prevalence as their precision, at every threshold."""
    rng, y = np.random.default_rng(0), np.arange(120) < 100
    tables = ({"y": y, "s": rng.random(120)} for _ in range(200))
    found = [choose(t, at_least=0.3 + 1e-9, prevalence=0.3, delta=0.3).threshold for t in tables]
    assert is_plausible(sum(each is not None for each in found), 200, 0.3)


def test_recall_survives_sampling_by_class_and_the_measured_precision_is_reweighted():
    table = by_class(np.random.default_rng(0), 4000, 4000)
    result = choose(table, "recall", at_least=0.9, prevalence=0.05)
    assert result.threshold == choose(table, "recall", at_least=0.9).threshold
    assert result.measured["precision"] == pytest.approx(
        true_precision(result.threshold, 0.05), abs=0.03
    )


def test_the_order_of_clustered_rows_does_not_matter():
    rng = np.random.default_rng(0)
    table = by_class(rng) | {"c": rng.permutation(2000) // 2}
    order = rng.permutation(2000)
    other = {name: cells[order] for name, cells in table.items()}
    first, second = (choose(each, at_least=0.8, cluster="c") for each in (table, other))
    assert first.threshold == second.threshold is not None


@pytest.mark.slow
def test_clusters_that_are_all_right_or_all_wrong_are_covered():
    """Few different tables can occur, so a split that followed from the content would be fixed."""
    rng, ids = np.random.default_rng(0), np.arange(200) // 2
    tables = ({"y": (rng.random(100) < 0.9)[ids], "s": ids * 0, "c": ids} for _ in range(300))
    found = [choose(t, at_least=0.9 + 1e-9, cluster="c", per="cluster").threshold for t in tables]
    assert is_plausible(sum(each is not None for each in found), 300, 0.05)


def sick_patients(rng):
    """40 sick patients with 5 scans that score alike, among 4,800 healthy ones with one."""
    ids = np.r_[np.repeat(np.arange(40), 5), np.arange(40, 4840)]
    scores = rng.normal(size=4840)[ids] + 3 * (ids < 40)
    return {"y": ids < 40, "s": scores, "MRN": ids}


def test_repeated_scans_do_not_pass_for_more_patients():
    rng = np.random.default_rng(0)
    tables = [sick_patients(rng) for _ in range(40)]

    def misses(**fields):
        found = (choose(each, "recall", at_least=0.8, **fields).threshold for each in tables)
        return sum(stats.norm.sf(threshold - 3) < 0.8 for threshold in found)

    assert is_plausible(misses(), 40, 0.05)
    assert not is_plausible(misses(independent_rows=True), 40, 0.05)


def test_a_threshold_is_withheld_if_the_clusters_would_give_none():
    table = sick_patients(np.random.default_rng(0))
    result = choose(table, "recall", at_least=0.95)
    assert (result.threshold, result.rows_needed) == (None, None)
    assert "'MRN'" in result.summary
    assert choose(table, "recall", at_least=0.95, independent_rows=True).threshold is not None
    assert choose(table, "recall", at_least=0.95, cluster="MRN").clusters_needed > 4840


def test_heavy_users_cannot_hide_in_a_mean_over_users():
    """950 users with one row score high, and 50 with 100 rows score low."""
    rng, users = (
        np.random.default_rng(0),
        np.r_[np.arange(950), np.repeat(np.arange(950, 1000), 100)],
    )
    table = {"y": np.ones(len(users), bool), "s": rng.normal(3.0 * (users < 950)), "user": users}

    def recall_of_rows(**fields):
        result = choose(table, "recall", at_least=0.8, cluster="user", **fields)
        share = 950 * stats.norm.sf(result.threshold - 3) + 5000 * stats.norm.sf(result.threshold)
        return share / 5950, result.summary

    recall, summary = recall_of_rows(per="cluster")
    assert recall < 0.3
    assert "for each 'user'" in summary
    recall, summary = recall_of_rows()
    assert recall > 0.8
    assert "`per`" in summary
    assert 0.8 < recall_of_rows(per="row", largest_cluster=150)[0] < 0.87


def test_a_threshold_that_unused_weights_refute_is_withheld():
    table = by_class(np.random.default_rng(0))
    table["sample_weight"] = np.where(table["y"], 1, 9)
    assert choose(table, at_least=0.85).threshold is None
    assert choose(table, at_least=0.85, ignore_weights=True).threshold is not None
    assert choose(table, at_least=0.85, prevalence=0.1).threshold is not None


@pytest.mark.parametrize(("metric", "target"), [("precision", 0.95), ("recall", 0.99)])
def test_a_fresh_set_of_the_planned_size_nearly_always_gives_a_threshold(metric, target):
    rng = np.random.default_rng(0)
    table = by_class(rng, 40, 40)
    size = choose(table, metric, at_least=target).rows_needed
    draws = (rng.integers(80, size=size) for _ in range(40))
    fresh = ({name: cells[rows] for name, cells in table.items()} for rows in draws)
    assert sum(choose(t, metric, at_least=target).threshold is not None for t in fresh) >= 33


def test_a_range_of_prevalence_is_planned_for_its_low_end():
    table = by_class(np.random.default_rng(0), 50, 50)
    plans = {choose(table, at_least=0.9, prevalence=p).rows_needed for p in (0.1, [0.1, 0.9])}
    assert len(plans - {None}) == len(plans) == 1
