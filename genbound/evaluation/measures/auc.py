"""The area under the ROC curve, and its gain over a baseline's scores.

The rows are dealt at random into blocks that hold both classes. The blocks' own AUCs are
independent, and each has the true AUC as its mean, so Gaffke's limit applies to them.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genbound.bounds.premises.held_out import MEAN_SOURCE
from genbound.evaluation.measures.deals import WorstDeal, deals_needed, limit_around, seeded_by
from genbound.evaluation.measures.means import Mean, cluster_means
from genbound.evaluation.measures.measure import UNIT, Measure, Range
from genbound.numerics.notation import Floats, Indices
from genbound.reports.quoting import Direction

# A cluster holds only positives, only negatives, or both.
_POSITIVE, _NEGATIVE, _MIXED = range(3)
# Rows of each class in a block, where the classes are equally common, and the number of errors from
# which that size beats a smaller one. Where one class is rarer, a block takes fewer of its rows.
_BLOCK_SIZES = ((12, 12_000), (4, 350), (2, 25))
# Up to this many rows, the blocks are so few that a lucky deal must be guarded against.
_FEW_ROWS = 20_000
# A gain does not tell how many errors there are, so its blocks are sized for this share of them.
_USUAL_ERROR = 0.1


def auc_of(
    scores: Floats,
    positive: NDArray[np.bool],
    clusters: Indices | None,
    baseline: Floats | None = None,
) -> Measure:
    """The chance that a positive outranks a negative, less that chance for `baseline` if given.

    Ties count half. With clusters, the two rows come from two clusters, each counted once.
    """
    possible = UNIT if baseline is None else Range(-1.0, 1.0)
    if positive.all() or not positive.any():
        return Mean(np.empty(0), possible)
    columns = [scores] if baseline is None else [scores, baseline]
    if clusters is None:
        return _of_rows(columns, positive, possible)
    return _of_clusters(columns, positive, clusters, possible)


class _Ranking:
    """Where one column of scores puts each positive among the negatives."""

    def __init__(self, positives: Floats, negatives: Floats) -> None:
        self.order = np.argsort(negatives, kind="stable")
        ordered = negatives[self.order]
        self.below = ordered.searchsorted(positives)
        self.up_to = ordered.searchsorted(positives, "right")

    def beaten(self, ups: Indices, downs: Indices, weights: Floats | None = None) -> Floats:
        """For each positive, the number or weight of its own block's negatives that it outranks.

        `ups` are the blocks of the positives, and `downs` those of the negatives.
        """
        stride = len(downs) + 1
        keys = np.sort(downs[self.order] * stride + np.arange(len(downs)))
        # Searching block by block keeps the keys in the processor's cache.
        by_block, places = np.argsort(ups), [np.empty_like(ups) for _ in range(3)]
        for found, rank in zip(places, (np.zeros_like(ups), self.below, self.up_to), strict=True):
            found[by_block] = keys.searchsorted((ups * stride + rank)[by_block])
        if weights is not None:
            masses = np.r_[0, np.cumsum(weights[self.order[keys % stride]])]
            places = [masses[each] for each in places]
        beaten: Floats = (places[1] + places[2]) / 2 - places[0]
        return beaten


def _less_baseline(values: list[Floats]) -> Floats:
    return values[0] if len(values) == 1 else values[0] - values[1]


class _Auc(Measure):
    """An AUC or a gain in it. `blocks_of` deals the rows into the given number of blocks.

    Larger blocks vary less, but the limit also pays a block's worth for what was not seen, which
    matters most near an end of the range. So each possible value of the AUC is tested with a size
    of block that suits it. Only the true value's test can err, so δ is not shared.
    """

    source = MEAN_SOURCE
    randomized = True

    def __init__(
        self,
        estimate: float,
        count: int,
        possible: Range,
        class_sizes: Sequence[int],
        blocks_of: Callable[[int], Measure],
    ) -> None:
        super().__init__(estimate, count, possible)
        self.rarer, self.commoner = sorted(class_sizes)
        self.blocks_of = cache(blocks_of)

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        sign, far_end = (1, 1.0) if side == "lower" else (-1, 0.0)

        def signed_limit(size: int) -> float:
            blocks = self.blocks_of(self.rarer // math.ceil(size * self.rarer / self.commoner))
            return sign * limit_around(self.estimate, blocks, side, delta, growth)

        ruled_out = -math.inf
        for size, errors in _BLOCK_SIZES:
            # This size tests the values that leave at least this many errors among the rarer rows.
            until = sign * far_end - errors / self.rarer
            if self.possible != UNIT:
                until = math.inf if self.rarer * _USUAL_ERROR >= errors else -math.inf
            if until > sign * self.possible.end(side) and (limit := signed_limit(size)) < until:
                return sign * max(limit, ruled_out)
            ruled_out = until
        return sign * max(signed_limit(1), ruled_out)


def _of_rows(columns: list[Floats], positive: NDArray[np.bool], possible: Range) -> Measure:
    sides = [_sorted_rows([each[rows] for each in columns]) for rows in (positive, ~positive)]
    rankings = [_Ranking(*pair) for pair in zip(*sides, strict=True)]
    positives, negatives = int(positive.sum()), int((~positive).sum())
    beaten = [(each.below + each.up_to) / 2 for each in rankings]
    generator = seeded_by(negatives, *beaten)

    def blocks_of(turns: list[Indices], count: int) -> Measure:
        ups, downs = (each % count for each in turns)
        wins = np.bincount(ups, _less_baseline([each.beaten(ups, downs) for each in rankings]))
        return Mean(wins / (np.bincount(ups) * np.bincount(downs)), possible)

    estimate, rarer = float(_less_baseline(beaten).mean() / negatives), min(positives, negatives)
    sizes, is_short = (positives, negatives), len(positive) <= _FEW_ROWS
    deals, undealt = [], []
    for _ in range(deals_needed(_less_baseline(beaten)) if is_short else 1):
        turns = [generator.permutation(size) for size in sizes]
        deals.append(_Auc(estimate, rarer, possible, sizes, partial(blocks_of, turns)))
    if is_short:
        # Each row's own AUC, against all rows of the other class.
        mirrored = [_Ranking(-down, -up) for up, down in zip(*sides, strict=True)]
        beating = [(each.below + each.up_to) / 2 for each in mirrored]
        shares = _less_baseline(beaten) / negatives, _less_baseline(beating) / positives
        undealt = [Mean(each, possible) for each in shares]
    return WorstDeal(deals, undealt)


def _sorted_rows(columns: list[Floats]) -> list[Floats]:
    if len(columns) == 1:
        return [np.sort(columns[0])]
    order = np.lexsort(columns[::-1])
    return [each[order] for each in columns]


class _Deal(NamedTuple):
    """For each cluster, the seat of its positives and that of its negatives; 0 if they have none.

    Block b has seat 2b + 2. Two mixed clusters also meet the other way round, in the next seat.
    """

    ups: Indices
    downs: Indices
    blocks: int


def _of_clusters(
    columns: list[Floats], positive: NDArray[np.bool], clusters: Indices, possible: Range
) -> Measure:
    clusters, marks = _numbered_by_content(columns, positive, clusters)
    ups, downs = clusters[positive], clusters[~positive]
    sizes = [np.bincount(each, minlength=clusters.max() + 1) for each in (ups, downs)]
    kinds = np.where(sizes[1] == 0, _POSITIVE, np.where(sizes[0] == 0, _NEGATIVE, _MIXED))
    holders = [np.flatnonzero(each) for each in sizes]
    pairs = len(holders[0]) * len(holders[1]) - np.count_nonzero(kinds == _MIXED)
    if not pairs:
        return Mean(np.empty(0), possible)
    rankings = [_Ranking(each[positive], each[~positive]) for each in columns]

    def wins(up_seats: Indices, down_seats: Indices) -> Floats:
        """For each seat, the sum of the AUCs of its pairs of clusters."""
        seats, weights = (up_seats[ups], down_seats[downs]), 1 / sizes[1][downs]
        beaten = _less_baseline([each.beaten(*seats, weights) for each in rankings])
        return np.bincount(seats[0], beaten / sizes[0][ups], 2 * len(kinds) + 2).astype(float)

    one, own = np.zeros_like(kinds), np.arange(len(kinds))
    estimate = float(np.clip((wins(one, one).sum() - wins(own, own).sum()) / pairs, *possible))
    # The marks tell only the order within each class, and these how the two classes interleave.
    placed = [cluster_means((each.below + each.up_to) / 2, ups) for each in rankings]
    generator = seeded_by(marks, *placed)
    deals = deals_needed(_less_baseline(placed)) if len(kinds) <= _FEW_ROWS else 1

    def mean_of_blocks(dealt: _Deal) -> Measure:
        seated = [
            np.bincount(seats[each], minlength=2 * len(kinds) + 2)
            for seats, each in zip(dealt[:2], holders, strict=True)
        ]
        totals, met = (
            each.reshape(-1, 2).sum(axis=1)[1 : dealt.blocks + 1]
            for each in (wins(dealt.ups, dealt.downs), seated[0] * seated[1])
        )
        values = (totals[met > 0] / met[met > 0]).clip(*possible)
        return _WithUnfilled(values, dealt.blocks - len(values), possible)

    def dealt_anew() -> Measure:
        pools = [generator.permutation(np.flatnonzero(kinds == kind)) for kind in range(3)]
        if len(pools[_MIXED]):
            blocks = mean_of_blocks(_deal_mixed(pools, generator))
            return _Auc(estimate, len(kinds), possible, (1, 1), lambda _: blocks)
        held = [len(each) for each in holders]
        return _Auc(
            estimate, min(held), possible, held, lambda n: mean_of_blocks(_deal_pure(pools, n))
        )

    return WorstDeal([dealt_anew() for _ in range(deals)])


def _numbered_by_content(
    columns: list[Floats], positive: NDArray[np.bool], clusters: Indices
) -> tuple[Indices, NDArray[np.uint64]]:
    """Numbers the clusters by their rows rather than by their names, and gives a mark for each."""
    rows = positive.astype(np.intp)
    for column in columns:
        ranks = np.unique(column, return_inverse=True)[1]
        rows = np.unique(rows * len(rows) + ranks, return_inverse=True)[1]
    clusters = np.unique(clusters, return_inverse=True)[1]
    marks = np.zeros(clusters.max() + 1, dtype=np.uint64)
    np.add.at(marks, clusters, np.random.default_rng(0).bit_generator.random_raw(len(rows))[rows])
    order = np.argsort(marks)
    return np.argsort(order)[clusters], marks[order]


def _deal_pure(pools: list[Indices], blocks: int) -> _Deal:
    """Deals shuffled clusters of one class each into blocks, as rows would be."""
    seats = np.zeros((2, sum(map(len, pools))), dtype=np.intp)
    for kind in (_POSITIVE, _NEGATIVE):
        seats[kind, pools[kind]] = 2 * (np.arange(len(pools[kind])) % blocks) + 2
    return _Deal(seats[0], seats[1], blocks)


def _deal_mixed(pools: list[Indices], generator: np.random.Generator) -> _Deal:
    """Seats clusters in blocks that all have the same mean, whichever kinds of cluster there are.

    Each block draws, independently, the two kinds of a random pair of clusters. It is then filled
    with unused clusters of those kinds, and stays empty if they have run out.
    """
    supply = np.array([len(pool) for pool in pools])
    seats = np.zeros((2, supply.sum()), dtype=np.intp)
    pairings = np.array([(up, down) for up in (_POSITIVE, _MIXED) for down in (_NEGATIVE, _MIXED)])
    pairs = supply[pairings].prod(axis=1) - supply[_MIXED] * (pairings == _MIXED).all(axis=1)
    chances = pairs / pairs.sum()
    blocks, takes = _plan_blocks(pairings, chances, supply)
    wanted = generator.choice(pairings, blocks, p=chances)
    turns = np.zeros_like(wanted)
    for kind in range(3):
        turns[wanted == kind] = np.arange(np.count_nonzero(wanted == kind))
    filled = (turns < (supply // takes)[wanted]).all(axis=1)
    for kind, pool in enumerate(pools):
        block, role = np.nonzero((wanted == kind) & filled[:, None])
        members = pool[turns[block, role][:, None] * takes[kind] + np.arange(takes[kind])]
        seats[role[:, None], members] = 2 * block[:, None] + 2
        both = (wanted[block] == _MIXED).all(axis=1)
        seats[1 - role[both, None], members[both]] = 2 * block[both, None] + 3
    return _Deal(seats[0], seats[1], blocks)


def _plan_blocks(pairings: Indices, chances: Floats, supply: Indices) -> tuple[int, Indices]:
    """How many blocks there are, and how many clusters of each kind a block takes at a time."""
    needs = (pairings[:, :, None] == np.arange(3)).sum(axis=1)
    mean = chances @ needs
    spread = np.sqrt(chances @ (needs - mean) ** 2)
    # An empty block counts as the worst, so leave a margin, unless a kind is very seldom wanted.
    scarce = min(supply[kind] / mean[kind] for kind in range(3) if mean[kind] > 0)
    margins = 1.2 * spread * math.sqrt(scarce) * (mean * scarce > 20)
    blocks = min((supply - margins)[kind] / mean[kind] for kind in range(3) if mean[kind] > 0)
    demand = blocks * mean + 3 * spread * math.sqrt(blocks)
    takes = np.maximum(1, supply // np.maximum(demand, 1)).astype(np.intp)
    takes[_MIXED] = 1
    return max(1, int(blocks + 1e-9)), takes


class _WithUnfilled(Measure):
    """The mean of blocks, of which some could not be filled and count as the worst possible."""

    def __init__(self, values: Floats, unfilled: int, possible: Range) -> None:
        super().__init__(Mean(values, possible).estimate, len(values), possible)
        self.padded = {end: Mean(np.r_[values, [end] * unfilled], possible) for end in possible}

    def _limit(self, side: Direction, delta: float, growth: float) -> float:
        padded = self.padded[self.possible.end(side)]
        return limit_around(self.estimate, padded, side, delta, growth)
