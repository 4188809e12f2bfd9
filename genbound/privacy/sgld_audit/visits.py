"""Theorem 10 of the CMI paper from a training log, with p = ½ at every visit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.numerics import mixture_information, round_up
from genbound.numerics.notation import Floats
from genbound.operations.operation import Progress
from genbound.privacy.sgld_audit.schema import SgldAuditRequest

# Beyond this separation a visit reveals the whole bit.
_REVEALING = 100.0
CHECKPOINTS = 40


@dataclass(frozen=True)
class VisitTotals:
    """What each run's visits reveal. Only the pairs that the log names have an entry."""

    pairs: NDArray[Any]
    # Runs × checkpoints: the nats revealed so far, summed over the pairs.
    revealed: Floats
    visits: NDArray[np.int64]
    visited: NDArray[np.int64]
    # Each pair's nats, summed over the runs.
    by_pair: Floats
    # In the first run's schedule, whatever the gradients: the most nats that a pair reveals, and
    # the largest root of a pair's squared separations. The two pairs may differ.
    worst_information: float
    worst_separation: float

    @property
    def information(self) -> Floats:
        """Each run's mean over the pairs that it visited, lest a partial log dilute it."""
        return self.revealed[:, -1] / self.visited


def read_log(request: SgldAuditRequest, progress: Progress) -> VisitTotals:
    """Add up what each visit reveals, by run and by pair."""
    names, pairs = _renumber(request.pairs.dense(np.int64).ravel(), request.n)
    differences, gains = request.gradient_differences.dense(None).ravel(), _gains(request)
    runs, by_pair = _runs(request), np.zeros(len(names))
    revealed = np.empty((len(runs), CHECKPOINTS))
    visits, visited = np.empty((2, len(runs)), np.int64)
    for index, run in enumerate(runs):
        nats = _information(differences[run] * gains[run])
        np.add.at(by_pair, pairs[run], nats)
        lasts = (len(nats) * np.arange(1, CHECKPOINTS + 1) - 1) // CHECKPOINTS
        revealed[index] = nats.cumsum()[lasts]
        visits[index], visited[index] = len(nats), len(_renumber(pairs[run], len(names))[0])
        progress(index / len(runs))
    worst = _worst_pairs(pairs[runs[0]], gains[runs[0]], request.gradient_bound or 0.0)
    return VisitTotals(names, revealed, visits, visited, by_pair, *worst)


def _information(separations: Floats) -> Floats:
    nats: Floats = mixture_information(np.minimum(separations, _REVEALING))
    return nats


def _gains(request: SgldAuditRequest) -> Floats:
    """η/(bσ) at each visit: it turns a gradient difference into a separation."""
    if request.noise_multiplier is not None:
        # DP-SGD has σ = η·multiplier·G/b, so η and b cancel.
        step, spread = np.ones(1), request.noise_multiplier.dense() * (request.gradient_bound or 0)
    else:
        assert request.step_size is not None
        assert request.noise is not None
        assert request.batch_size is not None
        step, spread = request.step_size.dense(), request.noise.dense() * request.batch_size.dense()
    return np.broadcast_to(step / spread, request.pairs.shape).ravel()


def _runs(request: SgldAuditRequest) -> list[Any]:
    """Where each run's visits lie in the flattened log, in the order of the runs' numbers."""
    if request.run is None:
        length = request.pairs.shape[-1]
        count = math.prod(request.pairs.shape[:-1])
        return [slice(run * length, (run + 1) * length) for run in range(count)]
    numbers = request.run.dense(np.int32)
    sizes = np.bincount(numbers)
    return np.split(np.argsort(numbers, kind="stable"), sizes[sizes > 0].cumsum()[:-1])


def _renumber(indices: NDArray[Any], count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct indices, all below `count`, and each entry's place among them."""
    if count > 8 * len(indices):
        return np.unique(indices, return_inverse=True)
    present = np.zeros(count, bool)
    present[indices] = True
    if present.all():
        return np.arange(count), indices
    return np.flatnonzero(present), (present.cumsum() - 1)[indices]


def _worst_pairs(pairs: NDArray[Any], gains: Floats, limit: float) -> list[float]:
    # A schedule changes once a step at most, so evaluate each stretch of it once.
    starts = np.flatnonzero(np.r_[True, gains[1:] != gains[:-1]])
    lengths = np.diff(starts, append=len(gains))
    # The floor keeps the squares from underflowing.
    separations = np.clip(round_up(2 * limit * gains[starts]), 1e-100, _REVEALING)
    nats, squares = (
        round_up(np.bincount(pairs, np.repeat(each, lengths)).max(), 1e-12 + len(pairs) * 2.0**-52)
        for each in (_information(separations), separations**2)
    )
    return [nats, math.sqrt(squares)]
