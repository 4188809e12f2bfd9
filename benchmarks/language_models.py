"""A judge beside ppi-python, and `compare` on LiveBench and on a million grades."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ppi_py import ppi_mean_ci
from scipy import stats

import genbound
from benchmarks.harness import ALLOWED, Comparison, timed

CHECKED, ROWS, DRAWS = 300, 6300, 400
# The true mean, and how often the judge is right on passes and on failures.
JUDGES = {
    "right 96% of the time": (0.7, 0.96, 0.96),
    "right 90% of the time": (0.5, 0.9, 0.9),
    "1% of answers fail": (0.99, 0.998, 0.8),
    "a coin": (0.6, 0.5, 0.5),
}
# The checked rows that would be as narrow without a judge, and the least acceptable ratio to them.
WITHOUT_JUDGE = {"right 96% of the time": (750, 1), "a coin": (CHECKED, 1 / 1.2)}


def measure(data: Path) -> Iterator[Comparison]:
    for name in JUDGES:
        yield from _judge(name)
    yield _livebench(data)
    yield from _million_grades()


def _interval(grades: Any, **judge: Any) -> tuple[float, float]:
    """Two-sided, at 95%."""
    table, named = {"grade": grades, **judge}, {name: name for name in judge}
    result = genbound.evaluate(table, grade="grade", claims=["grade >= 0.5"], delta=0.025, **named)
    return result.claims[0].low, result.claims[0].high


def _judge(name: str) -> Iterator[Comparison]:
    rng, (mean, on_passes, on_failures) = np.random.default_rng(0), JUDGES[name]
    rows, target = WITHOUT_JUDGE.get(name, (CHECKED, None))
    found = []
    for _ in range(DRAWS):
        passed = rng.random(ROWS) < mean
        judge = (passed == (rng.random(ROWS) < np.where(passed, on_passes, on_failures))) * 1.0
        ours = _interval(np.where(np.arange(ROWS) < CHECKED, passed, np.nan), judge=judge)
        theirs = ppi_mean_ci(passed[:CHECKED] * 1.0, judge[:CHECKED], judge[CHECKED:], alpha=0.05)
        found.append([ours, np.ravel(theirs), _interval(passed[:rows])])
    low, high = np.transpose(found)
    (ours, theirs, alone), missed = (
        (high - low).mean(axis=1),
        ((low > mean) | (high < mean)).mean(1),
    )
    work, note = f"Width with a judge: {name}", "missed {:.1%} and {:.1%}".format(*missed)
    yield Comparison(work, ours, "ppi-python (not certified)", theirs, None, unit="", note=note)
    yield Comparison(work, ours, f"genbound: {rows} checked rows alone", alone, None, target, "")


def _livebench(data: Path) -> Comparison:
    """The models that have every question. The questions are taken as independent by both."""
    table = pd.read_parquet(data / "evals" / "livebench.parquet")
    wide = table.pivot_table("score", "question_id", "model").dropna(axis=1)
    ours = genbound.compare(wide, models=list(wide), grade_bound=1)
    differences = np.array([wide[a] - wide[b] for a, b in combinations(wide, 2)])
    scores = np.abs(differences.mean(axis=1)) / stats.sem(differences, axis=1)
    pairs, theirs = len(scores), int(np.sum(2 * stats.norm.sf(scores) <= 0.05 / len(scores)))
    return Comparison(
        f"Pairs left open among {wide.shape[1]} models of LiveBench",
        pairs - len(ours.pairs),
        "normal approximation with Bonferroni's correction",
        pairs - theirs,
        None,
        target=1,
        unit="pairs",
        note=f"{len(ours.pairs)} and {theirs} of {pairs} are ordered",
    )


def _million_grades() -> Iterator[Comparison]:
    rng, skills = np.random.default_rng(0), np.linspace(0.3, 0.8, 100)[:, None]
    ids = {
        "model": np.repeat([f"model {each}" for each in range(100)], 10_000),
        "item": np.tile([f"question {each}" for each in range(10_000)], 100),
    }
    right, scores = rng.random((100, 10_000)) < skills, rng.beta(skills, 1 - skills, (100, 10_000))
    for kind, grades, growing in [
        ("0-1", right, False),
        ("real", scores, False),
        ("real", scores, True),
    ]:
        table = pd.DataFrame(ids | {"grade": grades.ravel()})
        named = {name: name for name in table}
        seconds, _ = timed(
            partial(genbound.compare, table, **named, grade_bound=1, growing=growing)
        )
        work = f"`compare`, 100 models on 10,000 items, {kind} grades{', `growing`' * growing}"
        yield Comparison(work, seconds, ALLOWED, 5, None, target=1)
