"""How many rows `growing` takes to decide, beside one fixed test that has 90% power.

The growing table is looked at whenever it has gained a twentieth of the fixed test's rows. Each
note says how often a claim at the boundary passed within 60 such looks.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Comparison
from genbound.evaluation.compare.ranking import JointRanking
from genbound.evaluation.measures import Extreme, Gap, Measure, Range, mean_of

DRAWS, MAX_ROWS, DELTA = 300, 40_000, 0.05
# From a generator and a margin, the rows; and whether the first of them pass, growing or not.
Draw = Callable[[np.random.Generator, float], Any]
Passes = Callable[[Any, bool], bool]


def _at_least(target: float, build: Callable[[Any], Measure], side: Any = "lower") -> Passes:
    def passes(rows: Any, growing: bool) -> bool:
        measure: Any = build(rows).growing if growing else build(rows)
        return bool((measure.limit(side, DELTA) >= target) == (side == "lower"))

    return passes


def _coins(*chances: float, moved: int = 1) -> Draw:
    """Columns of right and wrong answers, of which the first `moved` gain the margin."""
    gains = np.arange(len(chances)) < moved
    return lambda rng, margin: rng.random((MAX_ROWS, len(chances))) < chances + margin * gains


def _scores(rng: np.random.Generator, margin: float) -> Any:
    return rng.beta(4 * (0.7 + margin), 4 * (0.3 - margin), MAX_ROWS)


def _gains(rng: np.random.Generator, margin: float) -> Any:
    return rng.choice([1.0, -1.0, 0.0], MAX_ROWS, p=[0.04 + margin, 0.04, 0.92 - margin])


def _share(rows: Any) -> Measure:
    return mean_of(rows[:, 0], None)


def _groups(rows: Any) -> list[Measure]:
    return [mean_of(each, None) for each in rows.T]


def _first_is_best(rows: Any, growing: bool) -> bool:
    return bool(JointRanking(rows.T * 1.0, 1, DELTA, growing=growing).order()[0, 1])


CASES: dict[str, tuple[Draw, float, Passes]] = {
    "a share of 0.93 against 0.9": (_coins(0.9), 0.03, _at_least(0.9, _share)),
    "a share of 0.97 against 0.9": (_coins(0.9), 0.07, _at_least(0.9, _share)),
    "a share of 0.995 against 0.99": (_coins(0.99), 0.005, _at_least(0.99, _share)),
    "a share of 0.55 against 0.5": (_coins(0.5), 0.05, _at_least(0.5, _share)),
    "a mean score of 0.73 against 0.7": (_scores, 0.03, _at_least(0.7, lambda r: mean_of(r, None))),
    "a gain of 0.03": (_gains, 0.03, _at_least(0, lambda r: mean_of(r, None, None, Range(-1, 1)))),
    "the worst of 3 groups, each 0.94 against 0.9": (
        _coins(0.9, 0.9, 0.9, moved=3),
        0.04,
        _at_least(0.9, lambda rows: Extreme(_groups(rows), "lower", False)),
    ),
    "a gap of 0.02 between two groups against 0.08": (
        _coins(0.82, 0.9),
        0.06,
        _at_least(0.08, lambda rows: Gap(_groups(rows), False, independent=True), "upper"),
    ),
    "`compare`, 0.78 against 0.7 among 3 models": (_coins(0.7, 0.7, 0.5), 0.08, _first_is_best),
}


def measure(_: Path) -> Iterator[Comparison]:
    for name, (draw, margin, passes) in CASES.items():
        tables = [draw(np.random.default_rng(seed), margin) for seed in range(DRAWS)]
        fixed = _rows_for_power(tables, passes)
        looks = range(fixed // 20, MAX_ROWS, fixed // 20)
        rows = [next((n for n in looks if passes(each[:n], True)), MAX_ROWS) for each in tables]
        boundary = (draw(np.random.default_rng(seed), 0) for seed in range(DRAWS // 3))
        false = np.mean([any(passes(each[:n], True) for n in looks[:60]) for each in boundary])
        ours = float(np.mean(rows))
        note = f"{ours / fixed:.2f} times as many; a false claim passed {false:.0%}"
        work, rival = f"Rows until it holds: {name}", "genbound: one fixed test"
        yield Comparison(work, ours, rival, fixed, None, 1 / 1.2, "rows", note)


def _rows_for_power(tables: list[Any], passes: Passes) -> int:
    def has_power(rows: int) -> bool:
        return bool(np.mean([passes(each[:rows], False) for each in tables]) >= 0.9)

    sizes = np.geomspace(40, MAX_ROWS, 256).astype(int).tolist()
    return int(sizes[bisect_left(sizes, True, key=has_power)])
