"""Inner products of rows with atoms, on one thread, skipping zeros where the rows have many.

Every product is summed in the order of the columns, so it does not depend on the rows around it,
on the number of threads or on the BLAS.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.notation import Floats
from genbound.sparse.solver.lanes import (
    WIDE_REGISTERS,
    View,
    aligned_zeros,
    at,
    carve,
    keep_rolled,
    kernel,
    load,
    nonzero_bits,
    padded,
    prefetch,
    read_only,
    reordering_step,
    step,
    store,
    view,
    zeros,
)

Integers = NDArray[np.int32]

PANEL = 32
# Short vectors are processed this many entries at a time, which fill two registers.
RUN = 16 if WIDE_REGISTERS else 8
# Six rows by this many atoms fill three quarters of the vector registers.
_TILE = 32 if WIDE_REGISTERS else 8
# Below this share of non-zero entries, skipping the zeros beats sharing loads between rows.
_SPARSE = 0.35 if WIDE_REGISTERS else 0.65
# The rows that meet a panel while it is in the cache.
_BLOCK = 48
# Sparse rows meet this many of a panel's columns at a time, which fit the nearest cache.
_SPAN = 112


# For each byte, the places of its set bits, and how many they are.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_PLACES, _COUNTS = np.argsort(1 - _BITS, kind="stable").astype(np.uint8), _BITS.sum(1, np.uint8)


class _Listed(NamedTuple):
    """The non-zero entries of a block of rows: their places in their spans, and where each span's
    entries start."""

    places: View
    starts: View
    spans: int


def as_panels(atoms: Floats) -> Floats:
    """The atoms transposed, in runs of PANEL: entry (p, i, j) is column i of atom PANEL·p + j."""
    count, dimension = atoms.shape
    panels = aligned_zeros((padded(count, PANEL) // PANEL, dimension, PANEL))
    _transpose(read_only(atoms), panels)
    return panels


def multiply(rows: Floats, panels: Floats, atoms: int, out: Floats, lower: bool = False) -> Floats:
    """Set `out = rows @ atoms.T`, and return the rows' squared norms. `rows` is read-only.

    `out` has room for whole panels, and gets zeros up to the next multiple of RUN. With `lower`,
    entries above the diagonal may be left unset.
    """
    count, dimension = rows.shape
    squares, space = np.empty(count), np.empty(min(count, _BLOCK) * (dimension // 4 + 4) + 16)
    _multiply(rows, panels, atoms, lower, space, out, squares)
    return squares


@kernel
def complete_gram(gram: Floats, rough: NDArray[np.float32], ridges: Floats, scale: float) -> None:
    """Turn a lower triangle into a whole matrix, times `scale` and with `ridges` on its diagonal.

    `rough` gets a copy in single precision.
    """
    count, exact = len(gram), view(gram)
    # A few rows at a time, which stay in the cache while their columns are read.
    for top in range(0, count, PANEL):
        for j in range(min(top + PANEL, count)):
            for i in range(max(top, j), min(top + PANEL, count)):
                keep_rolled()
                exact[j, i] = exact[i, j]
    for i in range(count):
        for j in range(0, gram.shape[1], RUN):
            entries = load(exact, (i, j), RUN) * scale
            store(exact, (i, j), entries)
            store(view(rough), (i, j), entries)
        view(rough)[i, i] = exact[i, i] = exact[i, i] + view(ridges)[i]


@kernel
def largest_square(rows: Floats) -> float:
    """The largest squared norm of a row, or NaN if one is."""
    most = 0.0
    for i in range(len(rows)):
        row = at(view(rows), (i, 0))
        square = dot(row, row, rows.shape[1])
        if square > most or square != square:
            most = square
    return most


@kernel
def _transpose(atoms: Floats, panels: Floats) -> None:
    (count, dimension), source = atoms.shape, view(atoms)
    # Eight atoms at a time fill a cache line of the panel.
    for first in range(0, count, 8):
        target = at(view(panels), (first // PANEL * dimension, first % PANEL))
        for i in range(dimension):
            for j in range(8):
                if first + j < count:
                    target[i, j] = source[first + j, i]


@reordering_step
def dot(left: View, right: View, length: int) -> float:
    """The inner product of the first `length` entries."""
    result = 0.0
    for i in range(length):
        result += left[i] * right[i]
    return result


@reordering_step
def four_dots(
    vector: View, rows: View, chosen: View, length: int
) -> tuple[float, float, float, float]:
    """With the first four chosen rows, which share the loads of the vector."""
    first, second, third, fourth = chosen[0], chosen[1], chosen[2], chosen[3]
    a = b = c = d = 0.0
    for i in range(length):
        a += vector[i] * rows[first, i]
        b += vector[i] * rows[second, i]
        c += vector[i] * rows[third, i]
        d += vector[i] * rows[fourth, i]
    return a, b, c, d


@step
def _list_row(row: View, dimension: int, listed: _Listed, slot: int) -> int:
    """Without a branch on the entries, which no processor could predict."""
    places, count = at(listed.places, (slot, 0)), 0
    listed.starts[slot, 0] = 0
    for span in range(listed.spans):
        entries, length = at(row, span * _SPAN), min(_SPAN, dimension - span * _SPAN)
        for i in range(0, length & -8, 8):
            prefetch(entries, dimension + i)
            bits = nonzero_bits(load(entries, i, 8))
            store(places, count, load(view(_PLACES), 8 * bits, 8) + i)
            count += view(_COUNTS)[bits]
        for i in range(length & -8, length):
            keep_rolled()
            places[count] = i
            count += entries[i] != 0
        listed.starts[slot, span + 1] = count
    return count


@step
def _sparse_products(rows: View, count: int, listed: _Listed, panel: View, out: View) -> None:
    for span in range(listed.spans):
        columns = at(panel, span * _SPAN * PANEL)
        for slot in range(count):
            entries, places = at(rows, (slot, span * _SPAN)), at(listed.places, (slot, 0))
            sums = load(out, (slot, 0), PANEL) if span else zeros(out, PANEL)
            for i in range(listed.starts[slot, span], listed.starts[slot, span + 1]):
                sums = sums + entries[places[i]] * load(columns, places[i] * PANEL, PANEL)
            store(out, (slot, 0), sums)


@step
def _dense_products(rows: View, count: int, dimension: int, tile: View, out: View) -> None:
    for top in range(0, count, 6):
        last = count - 1
        second, third, fourth = min(top + 1, last), min(top + 2, last), min(top + 3, last)
        fifth, sixth = min(top + 4, last), min(top + 5, last)
        a = b = c = d = e = f = zeros(out, _TILE)
        for i in range(dimension):
            atoms = load(tile, i * PANEL, _TILE)
            a = a + rows[top, i] * atoms
            b = b + rows[second, i] * atoms
            c = c + rows[third, i] * atoms
            d = d + rows[fourth, i] * atoms
            e = e + rows[fifth, i] * atoms
            f = f + rows[sixth, i] * atoms
        store(out, (top, 0), a)
        store(out, (second, 0), b)
        store(out, (third, 0), c)
        store(out, (fourth, 0), d)
        store(out, (fifth, 0), e)
        store(out, (sixth, 0), f)


@kernel
def _multiply(
    rows: Floats,
    panels: Floats,
    atoms: int,
    lower: bool,
    space: Floats,
    out: Floats,
    squares: Floats,
) -> None:
    dimension = rows.shape[1]
    slots, spans = min(len(rows), _BLOCK), -(-dimension // _SPAN)
    starts = carve(view(space), 0, np.int32, spans + 1)
    listed = _Listed(carve(starts, (slots, 0), np.uint8, dimension + 8), starts, spans)
    for start in range(0, len(rows), _BLOCK):
        block, count = at(view(rows), (start, 0)), min(_BLOCK, len(rows) - start)
        sparse, entries = True, 0
        for slot in range(count):
            row = at(block, (slot, 0))
            if sparse:
                entries += _list_row(row, dimension, listed, slot)
                # One row of grace, so that a single dense row does not decide.
                sparse = entries <= (_SPARSE * slot + 1) * dimension
            view(squares)[start + slot] = dot(row, row, dimension)
        for first in range(0, start + count if lower else atoms, PANEL):
            panel, sums = at(view(panels), first * dimension), at(view(out), (start, first))
            # A last panel that is mostly padding takes only a few tiles.
            width = min(PANEL, padded(atoms - first, _TILE))
            if sparse and (count < 4 or entries * PANEL <= _SPARSE * count * dimension * width):
                _sparse_products(block, count, listed, panel, sums)
                continue
            for j in range(0, width, _TILE):
                _dense_products(block, count, dimension, at(panel, j), at(sums, j))
