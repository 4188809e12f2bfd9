"""Statistics of a column whose values repeat, from which `tied_rows` reads its signs."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.notation import Floats, Indices

# Repeats matter if they could raise a mean's variance by this share, or are seen to.
_MIN_EXTRA_VARIANCE = 0.2
# In standard deviations: a likeness that luck does not explain, and one that it easily does.
_SURE, _SLIGHT = 3.5, 1.5
# So many must be left once neighbouring values have explained what they can.
_UNEXPLAINED = 3.0
# With fewer errors than this, finding no likeness says little.
_MIN_ERRORS = 20
# A value's neighbours are at least this share of the rows, on each side of it.
_NEIGHBOURHOOD = 0.05
# A number that more of the rows have is a default, such as an amount of 0, and has no neighbours.
_MAX_SHARE = 0.2


def _is_compact(values: NDArray[Any]) -> bool:
    """Whether these are integers in so short a range that counting them beats sorting them."""
    return values.dtype.kind in "iu" and int(values.max()) - int(values.min()) <= 2 * len(values)


def _offsets(values: NDArray[Any]) -> Indices:
    offsets: Indices = np.subtract(values, values.min(), dtype=np.intp, casting="unsafe")
    return offsets


def _counts(values: NDArray[Any]) -> Indices:
    """How often each value occurs, in no useful order and perhaps with zeros."""
    if _is_compact(values):
        return np.bincount(_offsets(values))
    return np.unique(values, return_counts=True)[1]


def number_values(values: NDArray[Any]) -> Indices:
    """Each value's place among the sorted distinct values."""
    if not _is_compact(values):
        return np.unique(values, return_inverse=True)[1]
    offsets = _offsets(values)
    places: Indices = np.cumsum(np.bincount(offsets) > 0) - 1
    return places[offsets]


def repeat_enough(values: NDArray[Any]) -> bool:
    """Whether the repeats would matter, if rows that share a value were copies of each other."""
    if len(values) < 2:
        return False
    counts = _counts(values)
    return bool(counts @ counts > (1 + _MIN_EXTRA_VARIANCE) * len(values))


def are_even(counts: Indices) -> bool:
    """Whether the counts vary far less than those of independent draws would.

    Among the values that independent draws show at all, the counts' variance is at least about
    their mean less one.
    """
    from scipy.special import chdtr

    counts = counts[counts > 0]
    if len(counts) < 2 or (mean := counts.mean()) < 1.5:
        return False
    ratio = counts.var() / (mean - 1)
    return bool(ratio < 0.4 and chdtr(len(counts) - 1, len(counts) * ratio) < 1e-5)


def label_agreement(codes: Indices, labels: Indices) -> float:
    """How often two rows with one code have one label: 0 as by chance, and 1 if always."""

    def pairs(values: Indices) -> int:
        counts = _counts(values)
        return int(counts @ (counts - 1))

    chance = pairs(labels) / (len(labels) * (len(labels) - 1))
    if chance == 1 or not (sharing := pairs(codes)):
        return 0.0
    return (pairs(codes * (int(labels.max()) + 1) + labels) / sharing - chance) / (1 - chance)


class Likeness:
    """How alike the outcomes are of rows that share a code.

    It sums the products of such rows' deviations from the mean, which is about 0 for independent
    rows. Each code's sum is divided by its count, so that one common value cannot drown the rest.
    """

    def __init__(self, outcomes: NDArray[Any], codes: Indices, *, ordered: bool) -> None:
        """`ordered` says that the codes follow the order of numbers, and so have neighbours."""
        deviations = outcomes / (np.abs(outcomes).max() or 1.0)
        deviations -= deviations.mean()
        squared = deviations**2
        counts = np.bincount(codes)
        present = counts > 0
        self._counts, self._ordered = counts[present], ordered
        self._sums, squares, fourths = (
            np.bincount(codes, each)[present] for each in (deviations, squared, squared**2)
        )
        self._products = (self._sums**2 - squares) / self._counts
        self._within = float(self._products.sum())
        self._luck = math.sqrt(2 * abs(np.sum((squares**2 - fourths) / self._counts**2)))
        self._total = float(squares.sum())
        self._extra_variance = float(self._sums @ self._sums) - self._total
        # For 0-1 outcomes, about the number of the rarer kind.
        self._errors = self._total**2 / fourths.sum() if np.ptp(outcomes) else 0.0

    @property
    def correlation(self) -> float:
        """The correlation between two rows that share a code."""
        rows = self._counts.sum()
        return float(self._within / (rows - len(self._counts)) / (self._total / rows))

    @property
    def marks_an_id(self) -> bool:
        """Whether the likeness is sure, large enough to matter, and not that of a measurement."""
        is_sure = self._errors > 0 and self._within > _SURE * self._luck
        matters = self._extra_variance > _MIN_EXTRA_VARIANCE * self._total
        return is_sure and matters and not self.is_smooth

    @property
    def is_ruled_out(self) -> bool:
        """Whether there are errors enough to show a likeness, and they show none that matters."""
        is_slight = self._within < _SLIGHT * self._luck
        is_small = self._extra_variance < _MIN_EXTRA_VARIANCE / 2 * self._total
        return self._errors >= _MIN_ERRORS and (is_slight or is_small)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether neighbouring values explain the likeness, as for an age or a score."""
        if not self._ordered:
            return False
        usual = self._counts <= _MAX_SHARE * self._counts.sum()
        counts, sums, within = self._counts[usual], self._sums[usual], self._products[usual].sum()
        unexplained = within - (counts - 1) / counts * sums @ _nearby_means(counts, sums)
        return bool(unexplained < max(within / 2, _UNEXPLAINED * self._luck))


def _nearby_means(counts: Indices, sums: Floats) -> Floats:
    """For each value in order, the mean outcome of the rows just below it and just above it."""
    edges, running = np.r_[0, np.cumsum(counts)], np.r_[0, np.cumsum(sums)]
    reach = np.maximum(counts, _NEIGHBOURHOOD * edges[-1])
    low, high = np.maximum(edges[:-1] - reach, 0), np.minimum(edges[1:] + reach, edges[-1])
    around = np.interp(high, edges, running) - np.interp(low, edges, running) - sums
    means: Floats = around / np.maximum(high - low - counts, 1)
    return means
