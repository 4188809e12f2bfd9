"""The LASSO beside SPAMS on USPS and MNIST, at equal thread counts.

On a processor with AVX-512, run it again with NUMBA_CPU_NAME=haswell and
NUMBA_CPU_FEATURES=+avx2,+fma,+bmi2 to time the solver without.
"""

import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import spams
from sklearn.decomposition import sparse_encode
from threadpoolctl import threadpool_limits

from benchmarks.harness import Comparison, load, raced, timed
from genbound.sparse import encode, learn_dictionary
from genbound.sparse.solver.lanes import WIDE_REGISTERS
from tests.sparse.solver.optimality import objective, violation

# Slow peers are timed on this many rows, and scaled.
PEER_ROWS = 200


def spams_codes(samples: Any, dictionary: Any, l1: float, threads: int) -> Any:
    return spams.lasso(samples.T, D=dictionary.T, lambda1=l1, numThreads=threads).T


def lars_codes(samples: Any, dictionary: Any, l1: float) -> Any:
    return sparse_encode(samples, dictionary, algorithm="lasso_lars", alpha=l1)


def agree(samples: Any, dictionary: Any, l1: float, ours: Any, theirs: Any) -> bool:
    """Ours meets the optimality conditions, and theirs has the same objective."""
    x, ours, theirs = (each[:PEER_ROWS] for each in (samples, ours, theirs))
    mine, other = (objective(x, dictionary, codes, l1) for codes in (ours, theirs))
    return bool(violation(x, dictionary, ours, l1).max() < 1e-9 and np.allclose(mine, other, 1e-5))


def beside_spams(work: str, samples: Any, dictionary: Any, l1: float, threads: int) -> Any:
    with threadpool_limits(threads):
        (ours, found), (theirs, codes) = raced(
            partial(encode, samples, dictionary, l1, threads=threads),
            partial(spams_codes, samples, dictionary, l1, threads),
            rounds=3,
        )
    agrees = agree(samples, dictionary, l1, found.codes, codes)
    return Comparison(work, ours, "SPAMS", theirs, agrees), found.codes


def race(work: str, ours: Callable[..., Any], peer: Any, target: float) -> Comparison:
    """Two partial calls that should give the same codes, each on one thread."""
    (mine, found), (theirs, codes) = raced(
        partial(ours, threads=1), partial(peer, numThreads=1), rounds=3
    )
    # SPAMS's path loses its way on the odd row.
    same = abs(found.codes - codes.T).max(axis=1).toarray() < 1e-5
    note = f"mean support {found.codes.nnz / len(same):.1f}"
    return Comparison(
        work, mine, f"SPAMS {peer.func.__name__}", theirs, same.mean() > 0.99, target, note=note
    )


def mean_of(work: str, cells: list[Comparison], target: float) -> Comparison:
    ours, theirs = (
        statistics.geometric_mean(getattr(cell, side) for cell in cells)
        for side in ("ours", "theirs")
    )
    note = f"least {min(cell.ratio for cell in cells):.3g}×"
    return Comparison(work, ours, "SPAMS", theirs, all(c.agrees for c in cells), target, note=note)


def measure(data: Path) -> Iterator[Comparison]:
    cells: dict[int, list[Comparison]] = {1: [], 2: []}
    for name in ("usps", "mnist"):
        samples = load(data, f"{name}-train")[0][:10_000]
        for atoms, l1 in product((50, 100, 200, 400), (0.05, 0.1, 0.2)):
            dictionary = learn_dictionary(samples, atoms, l1, steps=40).dictionary
            for threads in cells:
                work = f"{name.upper()}, {atoms} atoms, λ = {l1}, {threads} thread(s)"
                cell, _ = beside_spams(work, samples, dictionary, l1, threads)
                with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
                    floor, _ = timed(partial(np.matmul, samples, dictionary.T))
                    lars, _ = timed(partial(lars_codes, samples[:PEER_ROWS], dictionary, l1), 1)
                lars *= len(samples) / PEER_ROWS
                note = f"`X @ D.T` {floor:.2g} s, scikit-learn {lars:.2g} s"
                cells[threads].append(cell)
                yield cell._replace(target=4, note=note)
    registers, target = ("AVX-512", 10) if WIDE_REGISTERS else ("without AVX-512", 6)
    for threads, found in cells.items():
        work = f"Geometric mean of the grid, {threads} thread(s), {registers}"
        yield mean_of(work, found, target)
