"""Finds copies of rows, which a certificate must not take for independent draws.

Nothing in the rows tells a copy from a natural repeat, so each repeat is charged the worst loss.
If it is an independent draw, that only overstates the losses' sum. If it is a copy, the limit is no
lower than that of the other rows alone.

An exact copy equals another row up to scale and single-precision rounding. A near copy, such as a
jittered one, shows as a gap among the distances between rows: many pairs are close, and hardly any
are a little further apart. Independent draws leave no such gap, in any dimension.

Rows also repeat one another if an unused column of their table gives them one source, as the id of
a patient does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StrictBool

from genbound.bounds.premises.tied_rows import Suspect, TieFinder
from genbound.data.arrays import Array
from genbound.numerics.notation import Floats, Indices
from genbound.operations.formula import Premise

NaturalRepeats = Annotated[
    StrictBool,
    Field(
        description="True if rows that are equal, or that seem to share a source such as a "
        "patient, are independent draws all the same, as with a few discrete features. By default "
        "they are charged the worst loss."
    ),
]

_SKETCH_WIDTH = 12
# Several roundings to single precision move a row's direction by less than this.
_TOLERANCE = 5e-7
_SAMPLED_ROWS, _SAMPLED_ENTRIES, _BLOCK_ENTRIES = 512, 1 << 19, 1 << 19
# From this many continuous columns on, near copies may also be rescaled, or jittered where the
# original is constant. With fewer, allowing for that would erase what tells real rows apart.
_MANY_CONTINUOUS = 4
# The distances at which pairs are counted, as shares of a usual distance between two rows.
_RADII = np.geomspace(0.1, 1e-8, 48)
# Pairs are counted in the ring just inside a radius, and in the one just outside. Independent draws
# put more in the outer ring, in any dimension. At a gap it holds at most this share of the inner.
_RINGS, _GAP_SHARE = np.array([0.4, 1, 2.5]), 0.25
_PROBES, _BATCH, _MIN_PAIRS, _ENOUGH_PAIRS = 2048, 64, 30, 300
# A few tight clumps are more likely classes than copies. Clumps may be as wide as this share of a
# usual distance, times the square of their number.
_RADIUS_PER_CLUMPS = 3e-5


@dataclass(frozen=True, eq=False)
class MatrixRows:
    """Some rows of a matrix, dense or sparse; by default all."""

    matrix: Array
    index: Indices | None = None

    @property
    def size(self) -> int:
        return self.matrix.shape[0] if self.index is None else len(self.index)

    @property
    def numbers(self) -> Indices:
        """Each row's place in the matrix."""
        return np.arange(self.size) if self.index is None else self.index

    def take(self, part: slice | Indices) -> Any:
        return self.matrix.load()[part if self.index is None else self.index[part]]


@dataclass(frozen=True, eq=False)
class Repeats:
    """Which rows repeat an earlier one, and whether the user declared that natural."""

    found: NDArray[np.bool]
    natural: bool
    # The column by which some of them repeat an earlier row's source.
    source: Suspect | None = None

    @classmethod
    def among(
        cls,
        rows: MatrixRows,
        seen: Sequence[MatrixRows] = (),
        *,
        natural: bool,
        labels: Array | None = None,
    ) -> "Repeats":
        """A row repeats if it, a near copy or a row of its source is in `seen` or came before.

        `labels` has an entry for each row of the matrix of `rows`.
        """
        parts = [part for part in (*seen, rows) if part.size]
        exact, near, apart = _sketches(parts)
        start, found = len(exact) - rows.size, _shares_a_cell(near, 1e-13 * np.abs(near).max())
        # With one or two features, independent rows also come within the tolerance, by chance.
        close, wider = _Neighbours(exact, found, start).pairs([_TOLERANCE, 10 * _TOLERANCE])
        if 2 * close >= wider:
            found |= _has_earlier_twin(exact, _TOLERANCE)
        if radius := _Neighbours(near, found | apart, start).widest_gap():
            found |= _has_earlier_twin(near, 2 * radius)
        same_table = np.concatenate([np.full(p.size, p.matrix is rows.matrix) for p in parts])
        index = [part.numbers for part in parts if part.matrix is rows.matrix]
        source = _source_column(rows.matrix, index, labels, near[same_table], ~found[same_table])
        if source is not None:
            is_later = np.ones(len(source.codes), bool)
            is_later[np.unique(source.codes, return_index=True)[1]] = False
            found[same_table] |= is_later
        return cls(found[start:], natural, source)

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.found))

    @property
    def charged(self) -> NDArray[np.bool]:
        """The rows that a certificate must count as having the worst loss."""
        return np.zeros_like(self.found) if self.natural else self.found

    @property
    def premise(self) -> Premise:
        """What the certificate assumes of the repeats."""
        if self.natural:
            return Premise(
                "natural-repeats",
                f"Rows that repeat another ({self.count:,} do) are independent draws, as declared.",
            )
        return Premise(
            "no-hidden-copies",
            "No row is an altered copy of another. Those that repeat one, up to scale, rounding or "
            f"slight noise, or share its source ({self.count:,} do), are charged the worst loss.",
        )

    def sentences(self, rows: str) -> list[str]:
        """For a summary. `rows` names them, as in "held-out samples"."""
        opening = f"{self.count:,} {rows} repeat another row"
        if self.natural:
            return [f"{opening}; repeats were declared natural, so they count as independent."]
        if not self.count:
            return []
        if self.source is not None:
            return [
                self.source.cause,
                f"{self.count:,} {rows} repeat another row's value, and the certificate charges "
                "them the worst loss. Keep one row for each value; or, if the rows are independent "
                "draws all the same, set `natural_repeats`.",
            ]
        return [
            f"{opening}, and the certificate charges them the worst loss. Drop them if they are "
            "copies, or set `natural_repeats` if they are independent draws."
        ]


def _source_column(
    matrix: Array,
    parts: list[Indices],
    labels: Array | None,
    sketches: Floats,
    counted: NDArray[np.bool],
) -> Suspect | None:
    """An unused column of the matrix's table that ties these rows together.

    Errors say nothing here, since a model that has trained on a source gets all its rows right. So
    the column must show a sign that needs none, and the features must not rule it out.
    """
    if matrix.source_rows is None or not parts:
        return None
    rows = np.concatenate(parts)

    def classes() -> tuple[NDArray[Any], Indices]:
        assert labels is not None
        found, codes = labels.categories()
        return found, codes[rows]

    table = matrix.source_rows
    finder = TieFinder(table.frame, table.used, rows, None if labels is None else cache(classes))
    for suspect in finder.suspects(np.zeros(len(rows)), counted):
        alike = (s.column for axis in sketches.T[:3] for s in finder.suspects(axis, counted))
        if suspect.column in alike:
            return suspect
    return None


@np.errstate(all="ignore")
def _sketches(parts: Sequence[MatrixRows]) -> tuple[Floats, Floats, NDArray[np.bool]]:
    """A few numbers for each row: those that exact copies share, and those that near copies do.

    Columns are put in units of their size for the first, and of their spread for the second, so
    that none drowns the rest. Last come the rows whose distances are unlike the others'.
    """
    sample = np.vstack([_sample(part) for part in parts])
    sizes = np.abs(sample).max(axis=0)
    # This is 1 for any flag. By its mean deviation a rare flag would drown the other columns, and
    # all the rows that have it would look alike.
    deviations = np.abs(sample - np.median(sample, axis=0))
    spreads = np.nan_to_num(deviations.mean(axis=0) / np.sqrt(deviations).mean(axis=0)) ** 2
    distinct = np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0)
    continuous = np.sort(spreads[2 * distinct > np.maximum(2, np.count_nonzero(sample, axis=0))])
    if wide := len(continuous) >= _MANY_CONTINUOUS:
        # A column that holds only noise must not count as much, even if most columns do.
        usual = continuous[-max(_MANY_CONTINUOUS, len(continuous) // 4)]
        spreads = np.maximum(spreads, max(usual, continuous[-_MANY_CONTINUOUS] / 100))
    normal = np.random.default_rng(0).standard_normal((len(sizes), _SKETCH_WIDTH))
    axes = np.linalg.qr(normal)[0]
    basis = np.hstack([axes / _units(sizes), axes / _units(np.maximum(spreads, 1e-9 * sizes))])
    products, lone = map(np.concatenate, zip(*_in_blocks(parts, basis), strict=True))
    exact, near = np.hsplit(products, 2)

    def directions(points: Floats, order: float) -> Floats:
        """A row with a single number has no direction of its own, and keeps its size too."""
        lengths = np.linalg.norm(points, order, axis=1, keepdims=True)
        return np.hstack([points / lengths, lone[:, None] * np.log(lengths)])

    exact = directions(exact, np.inf)
    if wide:
        near = directions(near, 2)
    exact, near = (np.where(np.isfinite(each), each, 0) for each in (exact, near))
    return exact, near, lone & (wide and not lone.all())


def _sample(rows: MatrixRows) -> Floats:
    count = min(rows.size, _SAMPLED_ROWS, max(8, _SAMPLED_ENTRIES // rows.matrix.shape[1]))
    chosen = rows.take(np.random.default_rng(0).choice(rows.size, count, replace=False))
    return np.asarray(chosen if isinstance(chosen, np.ndarray) else chosen.toarray(), np.float64)


def _units(scales: Floats) -> Floats:
    """A column that the sample shows nothing of gets the usual scale."""
    usual = np.quantile(scales[scales > 0], 0.5, method="lower") if scales.any() else 1.0
    return np.maximum(np.where(scales > 0, scales, usual), 1e-300)[:, None]


def _in_blocks(
    parts: Sequence[MatrixRows], basis: Floats
) -> Iterator[tuple[Floats, NDArray[np.bool]]]:
    """The rows times `basis`, and which of them have a single entry that is not zero."""
    for rows in parts:
        stored = rows.matrix.load()
        height = max(16, _BLOCK_ENTRIES * stored.shape[0] // max(1, stored.size))
        for start in range(0, rows.size, height):
            block = rows.take(slice(start, start + height))
            yield block @ basis, (block != 0).sum(axis=1) == 1


def _tree(points: Floats) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, balanced_tree=False, compact_nodes=False)


class _Neighbours:
    """Counts the points around a sample of those from `start` on. It leaves out known repeats."""

    def __init__(self, points: Floats, repeats: NDArray[np.bool], start: int) -> None:
        rng, judged = np.random.default_rng(0), points[start:][~repeats[start:]]
        self.probes = rng.choice(judged, min(len(judged), _PROBES), replace=False)
        self.tree = _tree(points[~repeats])
        # Each probe is known to have no neighbour within this, which spares most searches.
        self.clear = np.full(len(self.probes), -1.0)
        first, second = rng.choice(self.tree.data, (2, _PROBES))
        self.distances = np.abs(first - second).max(axis=1)

    def pairs(self, radii: Sequence[float] | Floats) -> Indices:
        """Within each of the rising radii, around as many probes as it takes to tell."""
        pairs = np.zeros(len(radii), np.int64)
        for start in range(0, len(self.probes), _BATCH):
            batch = start + np.flatnonzero(self.clear[start : start + _BATCH] < radii[-1])
            probes = self.probes[batch, None].repeat(len(radii), axis=1)
            found = self.tree.query_ball_point(probes, radii, p=np.inf, return_length=True)
            pairs += (found - 1).sum(axis=0)
            self.clear[batch[found[:, -1] == 1]] = radii[-1]
            if pairs[-1] >= _ENOUGH_PAIRS:
                break
        return pairs

    def widest_gap(self) -> float | None:
        usual = np.quantile(self.distances, 0.75)
        for share in _RADII:
            radius = float(share * usual)
            pairs = self.pairs(radius * _RINGS)
            if pairs[-1] < _MIN_PAIRS:
                break
            inner, outer = np.diff(pairs)
            few_clumps = share * np.mean(self.distances <= radius) ** 2 > _RADIUS_PER_CLUMPS
            if pairs[1] >= _MIN_PAIRS and outer + 2 <= _GAP_SHARE * inner and not few_clumps:
                return radius
        return None


def _shares_a_cell(points: Floats, width: float) -> NDArray[np.bool]:
    """With an earlier point, in a grid of this width."""
    cells = np.floor(points / max(width, 1e-300)).clip(-(2.0**62), 2.0**62).astype(np.int64)
    keys = cells @ np.random.default_rng(0).integers(2**63, size=points.shape[1])
    shares = np.ones(len(points), dtype=bool)
    shares[np.unique(keys, return_index=True)[1]] = False
    return shares


def _has_earlier_twin(points: Floats, tolerance: float) -> NDArray[np.bool]:
    # A tree would search the points of one cell one by one.
    twin = _shares_a_cell(points, tolerance)
    left = np.flatnonzero(~twin)
    # Listing all close pairs would take quadratic time. Each round drops the later of two nearest
    # neighbours, until only the first of each clump is left.
    while len(left) > 1:
        found = _tree(points[left]).query(
            points[left], [2], p=np.inf, distance_upper_bound=tolerance
        )
        nearest = np.ravel(found[1])
        close = nearest < len(left)
        twin[np.maximum(left[close], left[nearest[close]])] = True
        left = left[close & ~twin[left]]
    return twin
