"""Samples are drawn from finite populations, whose metrics are known by plain counting."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genbound

DELTA, TRIALS = 0.2, 60
PER_CLASS = ["precision", "recall", "f1", "false_positive_rate"]
COLUMNS = {"label": "y", "prediction": "p", "baseline": "b", "group": "g"}


def population(shares, accuracy, size, rare_group=0.3, silent=False):
    """3,000 units of `size` rows. Rows of one unit are much alike, and small units are harder."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, size + 1, 3000)
    unit = np.repeat(np.arange(3000), sizes)
    y = rng.choice(len(shares), 3000, p=shares)[unit]
    g = (rng.random(3000) < rare_group)[unit]
    luck = np.where(rng.random(len(y)) < 0.9, rng.random(3000)[unit], rng.random(len(y)))
    right = luck < accuracy - 0.1 * g - 0.1 * (sizes[unit] < size / 2)
    p = np.where(right, y, (y + 1) % len(shares))
    noise = rng.normal(size=3000)[unit]
    value = rng.normal(size=len(y))
    return pd.DataFrame(
        {
            "unit": unit,
            "g": g.astype(int),
            "y": y,
            "p": np.where(p == 2, 0, p) if silent else p,
            "b": np.where(rng.random(3000)[unit] < 0.15, 0, p),
            "s": np.round(stats.norm.cdf(noise + 1.5 * (y == 1) - 1), 1),
            "l": rng.beta(0.1, 2, 3000)[unit],
            "l2": rng.beta(0.2, 2, 3000)[unit],
            "v": value,
            "w": value + np.round(rng.exponential(0.5, 3000).clip(0, 4), 1)[unit],
            "w2": value + rng.random(3000)[unit],
        }
    )


def truth(rows, metric, name=None, quantile=None):
    if metric.startswith("worst_group_") or metric.endswith("_gap"):
        base = metric.removeprefix("worst_group_").removesuffix("_gap")
        parts = [truth(part, base, name, quantile) for _, part in rows.groupby("g")]
        higher = base.endswith(("accuracy", "precision", "recall", "f1", "auc", "gain"))
        return np.ptp(parts) if metric.endswith("_gap") else (min if higher else max)(parts)
    if metric.startswith("macro_"):
        return np.mean([truth(rows, metric[6:], each) for each in rows.y.unique()])
    y, p, b, s, unit = (rows[column].to_numpy() for column in ("y", "p", "b", "s", "unit"))
    error = (rows.w - rows.v).abs().to_numpy()

    def mean(values, eligible=slice(None)):
        sizes = np.bincount(unit[eligible])
        means = np.bincount(unit[eligible], values[eligible])[sizes > 0] / sizes[sizes > 0]
        return means.mean() if len(means) else np.nan

    if metric == "f1":
        overlap = mean(y == p, (y == name) | (p == name))
        return 2 * overlap / (1 + overlap)
    if metric == "auc":
        up, down = (rows[side].groupby("unit").s.first().to_numpy() for side in (y == 1, y != 1))
        return stats.mannwhitneyu(up, down).statistic / len(up) / len(down)
    if metric == "error_quantile":
        return np.quantile(pd.Series(error).groupby(unit).first(), quantile, method="inverted_cdf")
    values, eligible = {
        "accuracy": (y == p, ...),
        "error": (y != p, ...),
        "precision": (y == name, p == name),
        "recall": (p == name, y == name),
        "false_positive_rate": (p == name, y != name),
        "accuracy_gain": (1.0 * (y == p) - (y == b), ...),
        "recall_gain": (1.0 * (y == p) - (y == b), y == name),
        "brier": ((s - (y == 1)) ** 2, ...),
        "loss": (rows.l.to_numpy(), ...),
        "loss_gain": ((rows.l2 - rows.l).to_numpy(), ...),
        "mean_absolute_error": (error, ...),
        "mean_squared_error": (error**2, ...),
        "mean_absolute_error_gain": ((rows.w2 - rows.v).abs().to_numpy() - error, ...),
    }[metric]
    return mean(values, eligible)


def samples(rows, units, trials=TRIALS):
    """Tables of independent units. One that lacks a class or a group has other metrics."""
    rng, sizes = np.random.default_rng(1), np.bincount(rows.unit)
    columns, starts = {name: rows[name].to_numpy() for name in rows}, np.cumsum(sizes) - sizes
    kinds = {name: rows[name].nunique() for name in "yg"}
    while trials:
        drawn = rng.integers(len(sizes), size=units)
        unit = np.repeat(np.arange(units), sizes[drawn])
        within = np.arange(len(unit)) - np.searchsorted(unit, unit)
        table = {name: cells[starts[drawn][unit] + within] for name, cells in columns.items()}
        if all(len(np.unique(table[name])) == count for name, count in kinds.items()):
            trials -= 1
            yield table | {"unit": unit}


def at_most_delta(misses, trials=TRIALS, level=1e-4):
    return stats.binomtest(int(misses), trials, DELTA, alternative="greater").pvalue > level


def check_coverage(rows, units, fields, subjects):
    known = {}

    def misses(row):
        key = row.metric, row.class_, row.group, row.quantile
        if key not in known:
            part = rows if row.group is None else rows[rows.g == row.group]
            known[key] = truth(part, row.metric, row.class_, row.quantile)
        value = known[key]
        below = row.low is not None and value < row.low - 1e-12
        return below, row.high is not None and value > row.high + 1e-12

    claims = [subject | {"at_least": 0} for subject in subjects]
    alone, together = [], 0
    for table in samples(rows, units):
        result = genbound.run(
            "evaluate", table=table, **fields, claims=claims, delta=DELTA, loss_bound=1
        )
        alone.append([misses(claim) for claim in result.claims])
        together += any(any(misses(row)) for row in result.metrics)
    counts = np.sum(alone, axis=0)
    assert at_most_delta(counts.max()), subjects[counts.max(axis=1).argmax()]
    assert at_most_delta(together)
    # Limits that never miss at this δ would be far wider than they need be.
    assert counts.max() >= TRIALS * DELTA / 4


CLASSIFICATION = [
    *({"metric": name} for name in ["accuracy", "error", "auc", "brier", "loss", "accuracy_gain"]),
    *({"metric": name, "class": 1} for name in [*PER_CLASS, "recall_gain", "worst_group_recall"]),
    *({"metric": f"macro_{name}"} for name in PER_CLASS),
    *({"metric": name} for name in ["worst_group_accuracy", "worst_group_error", "accuracy_gap"]),
    {"metric": "precision", "class": 0, "group": 1},
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "units"),
    [
        ({"shares": [0.5, 0.5], "accuracy": 0.8, "size": 1}, 8),
        ({"shares": [0.92, 0.08], "accuracy": 0.97, "size": 1}, 500),
        (
            {
                "shares": [0.6, 0.3, 0.1],
                "accuracy": 0.9,
                "size": 1,
                "rare_group": 0.02,
                "silent": True,
            },
            60,
        ),
        ({"shares": [0.6, 0.4], "accuracy": 0.9, "size": 40}, 50),
    ],
    ids=["tiny", "imbalanced", "silent-class-and-group-of-one", "clustered"],
)
def test_every_metric_of_a_classifier_is_covered(kind, units):
    fields = COLUMNS | {"score": "s", "loss": "l", "positive_label": 1}
    clustered = {"cluster": "unit"} if kind["size"] > 1 else {}
    check_coverage(population(**kind), units, fields | clustered, CLASSIFICATION)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "units"), [(1, 12), (1, 150), (10, 40)])
def test_every_metric_of_skewed_errors_and_losses_is_covered(size, units):
    rows = population([0.5, 0.5], 0.9, size)
    shared = {"group": "g"} | ({"cluster": "unit"} if size > 1 else {})
    means = ["mean_absolute_error", "mean_squared_error", "mean_absolute_error_gain"]
    quantiles = [
        {"metric": name, "quantile": share}
        for name, share in [("error_quantile", 0.5), ("worst_group_error_quantile", 0.9)]
    ]
    fields = {"label": "v", "prediction": "w", "baseline": "w2", "error_bound": 4.5}
    subjects = [{"metric": name} for name in means] + quantiles
    check_coverage(rows, units, shared | fields | {"quantiles": [0.8]}, subjects)
    subjects = [{"metric": name} for name in ["loss", "loss_gain", "loss_gap"]]
    check_coverage(rows, units, shared | {"loss": "l", "baseline": "l2"}, subjects)


@pytest.mark.slow
@pytest.mark.parametrize("candidates", [1, 4])
def test_a_gate_with_one_barely_false_claim_passes_about_delta_of_the_time(candidates):
    rows = population([0.7, 0.3], 0.9, 1)
    claims = [
        {"metric": "recall", "at_least": truth(rows, "recall", 1) + 1e-9},
        *[{"metric": "accuracy", "at_least": 0.6}] * 5,
    ]
    fields = {"label": "y", "prediction": "p", "claims": claims, "candidates": candidates}
    passes = [
        genbound.run(
            "evaluate", table={"y": table["y"], "p": table["p"]}, **fields, delta=DELTA
        ).passed
        for table in samples(rows, 600, 120 * candidates)
    ]
    best_of_candidates = np.reshape(passes, (120, candidates)).any(axis=1).sum()
    assert at_most_delta(best_of_candidates, 120, 0.01)
    assert best_of_candidates > 120 * DELTA / 3


@pytest.mark.slow
def test_fifty_patients_of_forty_like_rows_need_the_cluster():
    rng, patient, misses = np.random.default_rng(0), np.repeat(np.arange(50), 40), np.zeros(2)
    for _ in range(TRIALS):
        table = {"loss": (rng.random(50) < 0.2)[patient], "patient": patient}
        for place, declared in enumerate([{"independent_rows": True}, {"cluster": "patient"}]):
            claims = [{"metric": "loss", "at_most": 0.2 - 1e-9}]
            result = genbound.run("evaluate", table=table, loss="loss", claims=claims, **declared)
            misses[place] += result.passed
    assert misses[0] > TRIALS / 4
    assert misses[1] <= TRIALS / 10
