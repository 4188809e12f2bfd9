"""Inner products of samples with atoms, skipping the columns where the samples are zero.

Every product is summed in the order of the columns, so it does not depend on the rows around it,
on the number of threads or on the BLAS.
"""

import numpy as np
from numpy.typing import NDArray

from genbound.sparse.lanes import (
    aligned_zeros,
    item,
    kernel,
    load,
    padded,
    step,
    store,
    total,
    zeros,
)

Floats = NDArray[np.float64]
Integers = NDArray[np.int32]

# A tile of GROUP samples by PANEL atoms fills twelve of AVX2's sixteen registers.
GROUP = 3
PANEL = 16
# The rows that meet a panel while it is in the cache.
BLOCK = 16 * GROUP


def as_panels(atoms: Floats) -> Floats:
    """The atoms transposed, in runs of PANEL: entry (p, i, j) is column i of atom PANEL·p + j."""
    count, dimension = atoms.shape
    panels = aligned_zeros((padded(count, PANEL) // PANEL, dimension, PANEL))
    whole = count // PANEL
    panels[:whole] = atoms[: whole * PANEL].reshape(whole, PANEL, dimension).transpose(0, 2, 1)
    panels[whole:, :, : count % PANEL] = atoms[whole * PANEL :].T
    return panels


def packing_space(rows: int, dimension: int) -> tuple[Floats, Integers]:
    groups = padded(min(rows, BLOCK), GROUP) // GROUP
    return np.empty((groups, dimension, GROUP)), np.empty((groups, dimension + 1), np.int32)


@step
def dot(left: Floats, right: Floats) -> float:
    sums = zeros(left, 16)
    whole = len(left) & -16
    for i in range(0, whole, 16):
        sums = sums + load(left, i, 16) * load(right, i, 16)
    result: float = total(sums)
    for i in range(whole, len(left)):
        result += left[i] * right[i]
    return result


@step
def _pack(samples: Floats, first: int, values: Floats, columns: Integers) -> None:
    """Gather the columns where a group of rows is not all zero. Their count goes last."""
    second, third = min(first + 1, len(samples) - 1), min(first + 2, len(samples) - 1)
    count = np.uint64(0)
    for i in range(samples.shape[1]):
        a, b, c = item(samples, (first, i)), item(samples, (second, i)), item(samples, (third, i))
        values[count, 0], values[count, 1], values[count, 2] = a, b, c
        columns[count] = i
        count += np.uint64(abs(a) + abs(b) + abs(c) > 0)
    columns[-1] = count


@kernel
def multiply(
    samples: Floats, panels: Floats, values: Floats, columns: Integers, out: Floats
) -> None:
    """`out = samples @ atoms.T`. `out` is padded to whole groups and panels."""
    for start in range(0, len(samples), BLOCK):
        groups = (min(BLOCK, len(samples) - start) + GROUP - 1) // GROUP
        for group in range(groups):
            _pack(samples, start + GROUP * group, values[group], columns[group])
        for panel in range(len(panels)):
            for group in range(groups):
                a = b = c = zeros(out, PANEL)
                for i in range(columns[group, -1]):
                    atoms = load(panels, (panel, item(columns, (group, i)), 0), PANEL)
                    a = a + item(values, (group, i, 0)) * atoms
                    b = b + item(values, (group, i, 1)) * atoms
                    c = c + item(values, (group, i, 2)) * atoms
                row = start + GROUP * group
                store(out, (row, PANEL * panel), a)
                store(out, (row + 1, PANEL * panel), b)
                store(out, (row + 2, PANEL * panel), c)
