"""One pass over a range of pairs, which leaves all the sums that a supersample audit needs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from genbound.bounds.premises.verdicts import extent
from genbound.numerics.compiling import compiled
from genbound.numerics.monte_carlo import trial_generator
from genbound.numerics.notation import LN2, Floats, Indices
from genbound.operations.operation import Part, Progress
from genbound.privacy.supersample import MIN_RUNS
from genbound.privacy.supersample_audit.schema import (
    MAX_CLASSES,
    MAX_LEVELS,
    SupersampleAuditRequest,
)

# A block of this many entries stays in the processor's cache.
_BLOCK = 1 << 14
_MAX_GROUPS = 32
# The outcomes whose information is measured, from the coarsest to the finest.
DIFFERENCE, LOSSES, PREDICTIONS = range(3)
# The rows of `by_run`.
MEMBER, GHOST, ROUNDED_MEMBER, ROUNDED_GHOST = range(4)
# The last axis of `examples`.
TRAINED, TOTAL, SQUARES = range(3)
# The rows of `per_sample`.
ROOT, NATS = 0, 1
# Its columns. Those from `LEFT_OUT` on each leave one run out.
SHUFFLED, PLUG_IN, WHOLE, LEFT_OUT = range(4)
# These are laid end to end along the pairs; the other sums add up.
_BY_PAIR = ("examples", "ones", "spread", "information")


def pooled_steps(request: SupersampleAuditRequest) -> tuple[int, float]:
    """How many steps the pooled differences take to each side of zero, and the size of one."""
    least, greatest = extent(request.losses)
    width, layout = max(greatest - least, 1e-100 * request.largest_loss), request.layout
    steps = min(32, max(1, int(math.cbrt(layout.runs * layout.pairs) / 2)))
    if request.losses.info.integral and 1 <= width < steps:
        steps = int(width)
    return steps, width / request.largest_loss / steps


def tally(request: SupersampleAuditRequest, pairs: range, progress: Progress) -> Part:
    """Sums over these pairs, one row a supersample, with losses in units of `loss_bound`."""
    counter = _Counter(request, pairs)
    supersamples, width = request.layout.supersamples, max(1, _BLOCK // request.layout.runs)
    for table in range(supersamples):
        for start in range(0, len(pairs), width):
            counter.add(table, slice(start, min(start + width, len(pairs))))
            progress((table + start / len(pairs)) / supersamples)
    return counter.sums


def combine(parts: Sequence[Part]) -> dict[str, NDArray[Any]]:
    """Join the shards' figures for each pair, and add up their other sums."""
    return {
        name: np.concatenate([part[name] for part in parts], axis=1)
        if name in _BY_PAIR
        else np.sum([part[name] for part in parts], axis=0)
        for name in parts[0]
    }


class _Counter:
    """Counts the outcomes of a range of pairs, by the mask that they came with."""

    def __init__(self, request: SupersampleAuditRequest, pairs: range) -> None:
        self.request, layout = request, request.layout
        chosen = np.s_[:, :, pairs.start : pairs.stop]
        self.losses = layout.by_example(request.losses)[chosen]
        self.masks = layout.by_pair(request.masks)[chosen]
        self.predictions = None
        if request.predictions is not None and request.has_classes:
            self.predictions = layout.by_example(request.predictions)[chosen]
            self.first_class = extent(request.predictions)[0]
        self.steps, (reach, self.pooled_step) = request.steps, pooled_steps(request)
        tables, runs = layout.supersamples, layout.runs
        groups = min(_MAX_GROUPS, runs)
        self.sums: dict[str, NDArray[Any]] = {
            "by_run": np.zeros((tables, 4, runs)),
            "per_sample": np.zeros((tables, 3, 2, LEFT_OUT + runs)),
            "pooled": np.zeros((tables, groups, 2 * reach + 1, 2), np.int64),
            "pooled_rounding": np.zeros((tables, groups)),
            "examples": np.zeros((tables, len(pairs), 2, 3)),
            "ones": np.zeros((tables, len(pairs))),
            "spread": np.zeros((tables, len(pairs))),
            "information": np.zeros((tables, len(pairs))),
        }
        self.x_log_x = xlogy(np.arange(runs + 1.0), np.arange(runs + 1.0))
        # The floor is a mean over pairs and shuffles, so many pairs need only one shuffle each.
        self.repeats = max(1, min(4000 // layout.pairs, 2_000_000 // layout.entries))
        count = min(len(pairs) * self.repeats, max(1, _BLOCK // runs) * self.repeats)
        generator = trial_generator(request.seed, "shuffles", pairs.start)
        self.shuffles = generator.permuted(
            np.tile(np.arange(runs, dtype=np.int32), (count, 1)), axis=1
        )

    def add(self, table: int, block: slice) -> None:
        sums = {name: values[table] for name, values in self.sums.items()}
        losses = np.divide(
            self.losses[table, :, block], self.request.largest_loss, dtype=np.float64, order="C"
        )
        masks = np.array(self.masks[table, :, block].T, np.uint8, order="C")
        sums["ones"][block] = masks.sum(axis=1)
        outcomes = np.empty((3, *masks.shape), np.int64)
        _add_losses(losses, masks, self.steps, outcomes, sums["by_run"], sums["examples"][block])
        _add_pooled(losses, masks, self.pooled_step, sums["pooled"], sums["pooled_rounding"])
        if len(losses) < MIN_RUNS:
            return
        sums["spread"][block] = np.square(outcomes[DIFFERENCE] / self.steps).mean(axis=1)
        kinds = [LOSSES, DIFFERENCE]
        if self.predictions is not None:
            classes = np.subtract(self.predictions[table, :, block], self.first_class, dtype=float)
            both = (classes[..., 0] * MAX_CLASSES + classes[..., 1]).astype(np.int64).T
            # The losses add nothing if the predictions determine them, and keep it sound if not.
            outcomes[PREDICTIONS] = both * MAX_LEVELS**2 + outcomes[LOSSES]
            kinds.insert(0, PREDICTIONS)
        # The difference comes last, so its `information` is the one that stays.
        for kind in kinds:
            _add_pair_information(
                outcomes[kind],
                masks,
                self.shuffles,
                self.repeats,
                self.x_log_x,
                sums["per_sample"][kind],
                sums["information"][block],
            )


@compiled()
def _add_losses(
    losses: Floats,
    masks: NDArray[np.uint8],
    steps: int,
    outcomes: Indices,
    by_run: Floats,
    examples: Floats,
) -> None:
    for run in range(losses.shape[0]):
        members = ghosts = 0.0
        member_levels = all_levels = 0
        for pair in range(losses.shape[1]):
            column = masks[pair, run]
            left = int(losses[run, pair, 0] * steps + 0.5)
            right = int(losses[run, pair, 1] * steps + 0.5)
            outcomes[DIFFERENCE, pair, run] = right - left
            outcomes[LOSSES, pair, run] = left * MAX_LEVELS + right
            members += losses[run, pair, column]
            ghosts += losses[run, pair, 1 - column]
            member_levels += left + column * (right - left)
            all_levels += left + right
            examples[pair, column, TRAINED] += losses[run, pair, column]
            for side in range(2):
                examples[pair, side, TOTAL] += losses[run, pair, side]
                examples[pair, side, SQUARES] += losses[run, pair, side] * losses[run, pair, side]
        by_run[MEMBER, run] += members
        by_run[GHOST, run] += ghosts
        by_run[ROUNDED_MEMBER, run] += member_levels / steps
        by_run[ROUNDED_GHOST, run] += (all_levels - member_levels) / steps


@compiled()
def _add_pooled(
    losses: Floats,
    masks: NDArray[np.uint8],
    step: float,
    counts: Indices,
    rounding: Floats,
) -> None:
    """Count rounded differences by group of runs."""
    runs, reach = losses.shape[0], counts.shape[1] // 2
    for run in range(runs):
        group = run % len(counts)
        for pair in range(losses.shape[1]):
            difference, column = losses[run, pair, 1] - losses[run, pair, 0], masks[pair, run]
            level = min(max(int(np.rint(difference / step)), -reach), reach)
            counts[group, reach + level, column] += 1
            rounding[group] += (1.0 - 2.0 * column) * (difference - level * step)


@compiled()
def _add_pair_information(
    outcomes: Indices,
    masks: NDArray[np.uint8],
    shuffles: NDArray[np.int32],
    repeats: int,
    x_log_x: Floats,
    sums: Floats,
    information: Floats,
) -> None:
    """Write each pair's `information`, and add it and its root to `sums`. A row is a pair."""
    pairs, runs = outcomes.shape
    bits = int(math.log2(runs)) + 3
    holders, cells = np.empty(1 << bits, np.int32), np.empty(runs, np.int32)
    counts = np.empty(2 * runs, np.int32)
    for pair in range(pairs):
        mask = masks[pair]
        used = _number_cells(outcomes[pair], bits, holders, cells)
        for repeat in range(repeats):
            order = shuffles[(pair * repeats + repeat) % len(shuffles)]
            counts[: 2 * used] = 0
            for run in range(runs):
                counts[2 * cells[run] + mask[order[run]]] += 1
            _add(sums, SHUFFLED, LN2 - _entropy(counts, used, x_log_x) / runs, 1 / repeats)
        counts[: 2 * used] = 0
        ones = 0
        for run in range(runs):
            counts[2 * cells[run] + mask[run]] += 1
            ones += mask[run]
        entropy = _entropy(counts, used, x_log_x)
        information[pair] = max(LN2 - entropy / runs, 0.0)
        _add(sums, WHOLE, information[pair], 1.0)
        marginal = x_log_x[runs] - x_log_x[ones] - x_log_x[runs - ones]
        _add(sums, PLUG_IN, (marginal - entropy) / runs, 1.0)
        for run in range(runs):
            own = counts[2 * cells[run] + mask[run]]
            both = own + counts[2 * cells[run] + 1 - mask[run]]
            rest = entropy - x_log_x[both] + x_log_x[both - 1] + x_log_x[own] - x_log_x[own - 1]
            _add(sums, LEFT_OUT + run, LN2 - rest * (1 / (runs - 1)), 1.0)


@compiled(inline="always")
def _add(sums: Floats, column: int, nats: float, weight: float) -> None:
    nats = max(nats, 0.0)
    sums[ROOT, column] += weight * math.sqrt(2 * nats)
    sums[NATS, column] += weight * nats


@compiled()
def _entropy(counts: NDArray[np.int32], used: int, x_log_x: Floats) -> float:
    """Ĥ(J | X) times the number of runs."""
    total = 0.0
    for cell in range(used):
        zeros, ones = counts[2 * cell], counts[2 * cell + 1]
        total += x_log_x[zeros + ones] - x_log_x[zeros] - x_log_x[ones]
    return total


@compiled()
def _number_cells(
    outcomes: Indices, bits: int, holders: NDArray[np.int32], cells: NDArray[np.int32]
) -> int:
    """Number the distinct outcomes from 0, by a hash table of the runs that first show them."""
    holders[:] = -1
    used, last = 0, len(holders) - 1
    for run in range(len(outcomes)):
        slot = (outcomes[run] * 0x61C8864680B583EB >> 64 - bits) & last
        while holders[slot] >= 0 and outcomes[holders[slot]] != outcomes[run]:
            slot = (slot + 1) & last
        if holders[slot] < 0:
            holders[slot], cells[run] = run, used
            used += 1
        else:
            cells[run] = cells[holders[slot]]
    return used
