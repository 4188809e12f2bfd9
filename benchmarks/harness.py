"""What every benchmark shares: the row it reports, the clock and the data."""

import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
ALLOWED = "limit: the most allowed"


class Comparison(NamedTuple):
    """One piece of work done by genbound and by a baseline. Smaller figures are better.

    A baseline is a peer that does the same job, unless its name starts with `limit:`, for a figure
    to stay within or less work that is part of the job, or `genbound:`, for another of our own.
    """

    work: str
    ours: float
    baseline: str
    theirs: float
    # Whether the two answers agree; None if there is nothing to compare.
    agrees: bool | None
    # The least acceptable `ratio`.
    target: float | None = None
    unit: str = "s"
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.ours else math.nan


def timed(work: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The median wall time of `work`, and its last answer. Warm it up first."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), answer


def raced(*works: Callable[[], Any], rounds: int = 5) -> list[tuple[float, Any]]:
    """`timed` for rivals, which take turns so that a slow spell of the machine hits them all."""

    def turn(work: Callable[[], Any]) -> tuple[float, Any]:
        # The idle threads of OpenMP and OpenBLAS spin for a while, on a core that the rival needs.
        time.sleep(0.02)
        first = timed(work, 1)
        repeats = min(int(0.05 / first[0]), 100)
        return timed(work, repeats) if repeats else first

    results = [[turn(work) for work in works] for _ in range(rounds)]
    return [
        (statistics.median(seconds for seconds, _ in turns), turns[-1][1])
        for turns in zip(*results, strict=True)
    ]


def load(data: Path, name: str) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The unit-norm rows and the labels of `usps-train`, `mnist-test` and so on."""
    with np.load(data / f"{name}.npz") as arrays:
        rows, labels = arrays["x"].astype(np.float64), arrays["y"].astype(np.int64)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows, labels


def memory(kind: str, process: int | str = "self") -> float:
    """In MB. `VmHWM` is a process's peak, `VmRSS` what it holds, and `RssAnon` that less files."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition(f"{kind}:")[2].split()[0]) * 1024 / 1e6
