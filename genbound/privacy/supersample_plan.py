"""`supersample-plan`: which rows each run trains on, and what that many runs can resolve."""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from genbound.data.arrays import Array
from genbound.errors import InvalidInput
from genbound.fields import Count, Delta, Model, Seed
from genbound.numerics.monte_carlo import trial_generator
from genbound.operations.operation import Cost, Experiment, Progress
from genbound.privacy.supersample import (
    MAX_RUNS,
    MAX_SUPERSAMPLES,
    MIN_RUNS,
    runs_to_find_memorization,
    table_information,
)
from genbound.results import Plot, Result, Series

_SIMULATED_PAIRS = 2000
_CURVE_RUNS = (10, 20, 30, 50, 100, 200, 500, 1000)


class SupersamplePlanRequest(Model):
    """The size of a data set, and how many models will be trained on halves of it."""

    size: Annotated[Count, Field(ge=2)] = Field(description="The number of rows in the data.")
    runs: Annotated[Count, Field(le=MAX_RUNS)] = Field(
        description="How many models will be trained on each supersample."
    )
    supersamples: Annotated[Count, Field(le=MAX_SUPERSAMPLES)] = Field(
        1, description="They share no row. Several make the audit hold for fresh data too."
    )
    n: Count | None = Field(
        None, description="The pairs in each supersample; by default as many as fit."
    )
    delta: Annotated[Delta, Field(ge=1e-12)] = 0.05
    seed: Seed = 0

    @property
    def pairs(self) -> int:
        return self.n or self.size // (2 * self.supersamples)


class Resolution(Model):
    """What the audit reads when each loss is a fair coin that ignores the masks."""

    runs: int
    per_sample_floor: float | None = Field(
        description=f"The reading of `e-cmi`; null with fewer than {MIN_RUNS} runs."
    )
    pooled_floor: float = Field(description="The reading of `pooled`.")
    gap_standard_error: float = Field(description="The standard error of the measured gap.")
    memorization_standard_error: float | None = Field(
        description="The standard error of one example's score; null with one run."
    )


class SupersamplePlanResult(Result):
    """The pairs of rows, and which row of each pair every run trains on."""

    n: int = Field(description="The pairs in each supersample: the size of each training set.")
    pairs: Array = Field(
        description="n × 2 row numbers. With several supersamples, each array gains a first axis."
    )
    masks: Array = Field(description="Runs × n: the column of each pair to train on.")
    train_rows: Array = Field(description="Runs × n: the rows to train on, pairs[i, mask[i]].")
    runs_needed: int = Field(description="The fewest runs that can show an example memorized.")
    resolution: Resolution = Field(description="Gaps below these figures are lost in noise.")
    other_run_counts: list[Resolution] = Field(description="The same for other numbers of runs.")

    def plots(self) -> dict[str, Plot]:
        runs = [float(each.runs) for each in self.other_run_counts]
        curves: dict[str, list[float | None]] = {
            "per-sample bounds": [each.per_sample_floor for each in self.other_run_counts],
            "pooled bound": [each.pooled_floor for each in self.other_run_counts],
        }
        plot = Plot(
            title="What pure noise reads",
            x_label="Runs",
            y_label="Noise floor",
            series=[Series(label=label, x=runs, y=y) for label, y in curves.items()],
            log_x=True,
            log_y=True,
        )
        return {"resolution": plot}


def check(request: SupersamplePlanRequest) -> None:
    """Refuse what is wrong with a request, before any work starts."""
    needed = 2 * request.supersamples * max(1, request.pairs)
    if needed > request.size:
        raise InvalidInput(
            "n" if request.n else "supersamples",
            f"needs {needed:,} rows, but `size` is {request.size:,}; ask for fewer",
            code="too_few",
        )
    if request.runs * request.supersamples > MAX_RUNS:
        raise InvalidInput(
            "runs", f"an audit takes at most {MAX_RUNS:,} runs in all; use fewer", code="too_many"
        )
    if request.runs * request.supersamples * request.pairs >= 10**9:
        raise InvalidInput(
            "size", "the masks would have 10⁹ entries or more; set a smaller `n`", code="too_many"
        )


def cost(request: SupersamplePlanRequest) -> Cost:
    """About how much time and memory a request takes."""
    pairs = request.supersamples * request.pairs
    # Drawing a large share of the rows shuffles them all.
    rows = min(request.size, 100 * pairs)
    return Cost(
        0.3 + 4e-8 * pairs * request.runs + 2e-7 * pairs + 5e-9 * rows,
        2e8 + 20 * pairs * request.runs + 60 * pairs + 8 * rows,
    )


def run(request: SupersamplePlanRequest, progress: Progress) -> SupersamplePlanResult:
    """Pair the rows at random, and draw the masks."""
    tables, runs, n = request.supersamples, request.runs, request.pairs
    pairs = trial_generator(request.seed, "pairs").choice(request.size, (tables, n, 2), False)
    pairs = pairs.astype(np.int32 if request.size < 2**31 else np.int64)
    masks = _balanced_masks(tables, runs, n, trial_generator(request.seed, "masks"))
    progress(0.7)
    rows = np.where(masks, pairs[:, None, :, 1], pairs[:, None, :, 0])
    shown = slice(None) if tables > 1 else 0
    resolution = _resolution(request, runs)
    needed = runs_to_find_memorization(pairs.size, request.delta)
    return SupersamplePlanResult(
        summary=_summary(request, resolution, needed),
        n=n,
        pairs=Array(pairs[shown]),
        masks=Array(masks[shown]),
        train_rows=Array(rows[shown]),
        runs_needed=needed,
        resolution=resolution,
        other_run_counts=[_resolution(request, count) for count in _CURVE_RUNS],
    )


def _balanced_masks(
    tables: int, runs: int, n: int, generator: np.random.Generator
) -> NDArray[np.uint8]:
    """Each run's mask is n fair coins, yet each example is trained on in half of the runs."""
    first = generator.integers(2, size=(tables, 1, n), dtype=np.uint8)
    masks: NDArray[np.uint8] = first ^ (np.arange(runs) % 2).astype(np.uint8)[:, None]
    return generator.permuted(masks, axis=1, out=masks)


def _resolution(request: SupersamplePlanRequest, runs: int) -> Resolution:
    entries = runs * request.pairs
    return Resolution(
        runs=runs,
        per_sample_floor=_noise_root(runs, [1 / 4] * 4) if runs >= MIN_RUNS else None,
        # The difference of two coins has mean square ½.
        pooled_floor=_noise_root(entries, [1 / 4, 1 / 2, 1 / 4]) / math.sqrt(2),
        gap_standard_error=math.sqrt(0.5 / entries / request.supersamples),
        memorization_standard_error=1 / math.sqrt(runs) if runs > 1 else None,
    )


def _noise_root(draws: int, chances: list[float]) -> float:
    """The mean of √(2·I) for outcomes that ignore their balanced masks."""
    halves = [[draws // 2, draws - draws // 2]] * _SIMULATED_PAIRS
    counts = trial_generator(0, "noise").multinomial(halves, chances).swapaxes(-2, -1)
    return float(np.sqrt(2 * table_information(counts)).mean())


def _summary(request: SupersamplePlanRequest, resolution: Resolution, needed: int) -> str:
    per_sample = f"The per-sample bounds need {MIN_RUNS} runs, so only the pooled one applies."
    if resolution.per_sample_floor is not None:
        per_sample = f"The per-sample bounds can read {resolution.per_sample_floor:.2g}."
    if request.runs < needed:
        per_sample += f" The audit cannot tell what is memorized: that takes {needed} runs or more."
    return (
        f"Train once on each row of `train_rows` ({request.runs * request.supersamples:,} in all, "
        f"of {request.pairs:,} examples each), and record each model's losses on `pairs`. On pure "
        f"noise the pooled bound reads {resolution.pooled_floor:.2g}. {per_sample}"
    )


operation = Experiment(
    name="supersample-plan",
    version=2,
    topic="leaks",
    rank=30,
    title="Plan the runs of an audit",
    statement="Pairs the data's rows at random and draws, for each run, the example of each pair "
    "to train on. Each example is trained on in half of the runs.",
    assumptions=["The rows are independent: no two are copies, or come from one person."],
    source="Steinke and Zakynthinou 2020, Reasoning About Generalization via Conditional Mutual "
    "Information",
    request=SupersamplePlanRequest,
    result=SupersamplePlanResult,
    check=check,
    cost=cost,
    run=run,
    example={"size": 1797, "runs": 30},
)
