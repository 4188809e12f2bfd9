"""How wide the limits of `evaluate` are, beside the bootstrap's and DeLong's uncertified ones.

A width is the distance from the estimate to a one-sided 95% limit, averaged over draws. In the
table of intervals it is half the width of a two-sided one. Each note says how often the limits
missed the truth.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import genbound
from benchmarks.harness import Comparison

DRAWS, RESAMPLES = 40, 300
Z = stats.norm.isf(0.05)
# Two unit normals this far apart have an AUC of 0.85.
SHIFT = 2**0.5 * stats.norm.ppf(0.85)
# Our width and the usual one, and whether each missed the truth.
Trial = tuple[float, float, bool, bool]


def measure(_: Path) -> Iterator[Comparison]:
    for classes, rows in [(10, 2000), (10, 10_000), (100, 10_000)]:
        for skewed in (False, True):
            yield from _class_means(classes, rows, skewed)
    for sizes in [(200, 200), (200, 2000), (1000, 1000), (1000, 20_000), (10_000, 10_000)]:
        work = "AUC of 0.85, {:,} positives and {:,} negatives".format(*sizes)
        yield _compared(work, "DeLong", _trials(partial(_auc, *sizes)), 1.6)
    for size in (4, 20):
        work = f"AUC, 200 mixed clusters of {size} rows"
        yield _compared(work, "bootstrap of clusters", _trials(partial(_clustered_auc, size)), 3.5)
    for sizes in [(200, 200), (500, 500), (5000, 5000), (500, 5000)]:
        work = "Gap in accuracy, groups of {:,} and {:,}".format(*sizes)
        yield _compared(work, "bootstrap", _trials(partial(_gap, *sizes)), 1.2)


def _trials(trial: Callable[[np.random.Generator], Any]) -> Any:
    return np.array([trial(np.random.default_rng(seed)) for seed in range(DRAWS)], dtype=float)


def _compared(work: str, usual: str, trials: Any, allowed: float) -> Comparison:
    ours, theirs, our_misses, their_misses = trials.mean(axis=0)
    note = f"{ours / theirs:.2f} times as wide; missed {our_misses:.0%} and {their_misses:.0%}"
    return Comparison(work, ours, usual, theirs, None, 1 / allowed, "", note)


def _lower(claim: Any, usual: float, truth: float) -> Trial:
    return claim.estimate - claim.low, claim.estimate - usual, claim.low > truth, usual > truth


def _macro(confusion: Any, metric: str) -> Any:
    hits, labelled = np.einsum("...ii->...i", confusion), confusion.sum(axis=-1)
    sizes = labelled if metric == "macro_recall" else (labelled + confusion.sum(axis=-2)) / 2
    return (hits / np.maximum(sizes, 1e-300)).mean(axis=-1)


def _class_means(classes: int, rows: int, skewed: bool) -> Iterator[Comparison]:
    """Nine rows in ten are right. Skewed classes follow Zipf's law, and so do the errors."""
    shares = 1 / np.arange(1, classes + 1) if skewed else np.ones(classes)
    shares /= shares.sum()
    chances = 0.9 * np.diag(shares) + 0.1 * np.outer(shares, shares)
    metrics = ["macro_f1", "macro_recall"]

    def trial(rng: np.random.Generator) -> Iterator[Trial]:
        counts = rng.multinomial(rows, chances.ravel())
        label, prediction = np.divmod(np.repeat(np.arange(classes**2), counts), classes)
        result = genbound.run(
            "evaluate",
            table={"y": label, "guess": prediction},
            label="y",
            prediction="guess",
            claims=[{"metric": metric, "at_least": 0.5} for metric in metrics],
        )
        resampled = rng.multinomial(rows, counts / rows, RESAMPLES).reshape(-1, classes, classes)
        for metric, claim in zip(metrics, result.claims, strict=True):
            truth, values = _macro(chances, metric), _macro(resampled, metric)
            low, one_sided, high = np.quantile(values, [0.025, 0.05, 0.975])
            yield _lower(claim, one_sided, truth)
            row = next(each for each in result.metrics if each.metric == metric)
            missed = not row.low <= truth <= row.high, not low <= truth <= high
            yield (row.high - row.low) / 2, (high - low) / 2, *missed

    trials = _trials(lambda rng: list(trial(rng)))
    data = f"{classes} {'skewed' if skewed else 'balanced'} classes, {rows:,} rows"
    allowed = {"a claim": 2.5 if skewed else 1.6, "the table": 3.5 if skewed else 2.5}
    for place, (metric, where) in enumerate((m, w) for m in metrics for w in allowed):
        work = f"`{metric}` in {where}, {data}"
        yield _compared(work, "bootstrap", trials[:, place], allowed[where])


def _auc_claim(table: dict[str, Any], **fields: Any) -> Any:
    claims = [{"metric": "auc", "at_least": 0.5}]
    run = genbound.run("evaluate", table=table, label="y", score="s", claims=claims, **fields)
    return run.claims[0]


def _auc(positives: int, negatives: int, rng: np.random.Generator) -> Trial:
    above, below = np.sort(rng.normal(SHIFT, 1, positives)), np.sort(rng.normal(size=negatives))
    claim = _auc_claim({"y": np.repeat([1, 0], [positives, negatives]), "s": np.r_[above, below]})
    variance = (below.searchsorted(above) / negatives).var(ddof=1) / positives
    variance += (above.searchsorted(below) / positives).var(ddof=1) / negatives
    return _lower(claim, claim.estimate - Z * variance**0.5, 0.85)


def _clustered_auc(size: int, rng: np.random.Generator) -> Trial:
    """Half of a score's variance belongs to its cluster, and half of each cluster is positive."""
    positive = np.tile(np.arange(size) % 2, (200, 1))
    scores = (rng.normal(size=(200, 1)) + rng.normal(size=(200, size))) / 2**0.5 + SHIFT * positive
    table = {"y": positive.ravel(), "s": scores.ravel(), "c": np.repeat(np.arange(200), size)}
    wins = (scores[:, None, 1::2, None] > scores[None, :, None, ::2]).mean(axis=(2, 3))
    weights = rng.multinomial(200, np.full(200, 1 / 200), RESAMPLES) / 200
    usual = np.quantile(np.sum(weights @ wins * weights, axis=1), 0.05)
    return _lower(_auc_claim(table, cluster="c"), usual, 0.85)


def _gap(first: int, second: int, rng: np.random.Generator) -> Trial:
    """One group is right 90% of the time, and the other 85%."""
    sizes, group = np.array([first, second]), np.repeat([0, 1], [first, second])
    label = rng.integers(2, size=len(group))
    right = rng.random(len(group)) < np.where(group, 0.85, 0.9)
    claim = genbound.run(
        "evaluate",
        table={"y": label, "guess": np.where(right, label, 1 - label), "g": group},
        label="y",
        prediction="guess",
        group="g",
        claims=[{"metric": "accuracy_gap", "at_most": 0.5}],
    ).claims[0]
    resampled = rng.binomial(sizes, np.bincount(group, right) / sizes, (RESAMPLES, 2)) / sizes
    usual = np.quantile(np.ptp(resampled, axis=1), 0.95)
    return claim.high - claim.estimate, usual - claim.estimate, claim.high < 0.05, usual < 0.05
