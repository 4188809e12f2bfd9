"""`sparse-stability` and `dictionary-analyze`. No library offers either, so the baseline is what
one would write: SPAMS for the codes, then the definitions in numpy."""

import multiprocessing
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

import genbound
from benchmarks.harness import ALLOWED, Comparison, load, raced, timed
from genbound.sparse import learn_dictionary
from genbound.sparse.analysis.incoherence import bracket_incoherence

L1 = 0.1
SPARE = 100


def spams_fit(samples, dictionary):
    import spams

    codes = spams.lasso(samples.T, dictionary.T, lambda1=L1, mode=2, numThreads=1).T.tocsr()
    residuals = samples - codes @ dictionary
    return codes, residuals, L1 - np.abs(residuals @ dictionary.T)


def numpy_margins(samples, dictionary):
    return np.sort(spams_fit(samples, dictionary)[2], axis=1).min(axis=0)


def numpy_analysis(samples, dictionary, size):
    """All that `dictionary-analyze` reports, with μ by enumeration."""
    codes, _, slacks = spams_fit(samples, dictionary)
    margins = np.sort(slacks, axis=1)
    directions = dictionary / np.linalg.norm(dictionary, axis=1, keepdims=True)
    return {
        "margins": margins.min(axis=0),
        "limiting_samples": margins.argmin(axis=0),
        "usage": codes.getnnz(0),
        "sparsity_counts": np.bincount(codes.getnnz(1)),
        "coherence": np.abs(np.triu(directions @ directions.T, 1)).max(),
        "incoherence": enumerate_incoherence(dictionary, size),
    }


def numpy_radii(samples, dictionary):
    """Every prefix's least eigenvalue in one batch a length, then bisection on all at once."""
    codes, residuals, slacks = spams_fit(samples, dictionary)
    gram, order, sizes = dictionary @ dictionary.T, np.argsort(slacks, axis=1), codes.getnnz(1)
    margins = np.take_along_axis(slacks, order, axis=1)
    z, r = np.linalg.norm(codes.toarray(), axis=1), np.linalg.norm(residuals, axis=1)
    best = np.zeros(len(samples))
    for length in range(1, min(sizes.max() + SPARE + 1, len(gram))):
        rows = np.flatnonzero((sizes <= length) & (length <= sizes + SPARE))
        atoms = order[rows, :length]
        least = np.linalg.eigvalsh(gram[atoms[:, :, None], atoms[:, None, :]])[:, 0]
        sigma = np.sqrt(np.maximum(least, 1e-20))
        low, high = np.zeros(len(rows)), sigma
        for _ in range(30):
            change = (low + high) / 2
            rate = r[rows] + (1 + change) * np.hypot(z[rows], r[rows] / (sigma - change))
            holds = change * rate < margins[rows, length]
            low, high = np.where(holds, change, low), np.where(holds, high, change)
        best[rows] = np.maximum(best[rows], low)
    return best


def enumerate_incoherence(dictionary, size):
    gram, subsets = (
        dictionary @ dictionary.T,
        np.array([*combinations(range(len(dictionary)), size)]),
    )
    return np.linalg.eigvalsh(gram[subsets[:, :, None], subsets[:, None, :]])[:, 0].min()


def run(name, samples, dictionary, **fields):
    return genbound.run(name, samples=samples, dictionary=dictionary, l1=L1, **fields)


def radii_time(name, samples, dictionary):
    ours, found = timed(partial(run, "sparse-stability", samples, dictionary))
    theirs, best = timed(partial(numpy_radii, samples, dictionary), repeats=1)
    shares = found.radius / best
    work = f"sparse-stability, {name}, {len(samples)} rows, {len(dictionary)} atoms"
    agrees = bool(1 / 1.0201 < shares.min() <= shares.max() < 1.0001)
    return Comparison(work, ours, "SPAMS and numpy", theirs, agrees, 2)


def margins_time(name, samples, dictionary):
    ours, found = timed(partial(run, "dictionary-analyze", samples, dictionary, sparsity=1))
    theirs, margins = timed(partial(numpy_margins, samples, dictionary))
    work = f"dictionary-analyze margins, {name}, {len(samples)} rows, {len(dictionary)} atoms"
    agrees = np.allclose(found.margins, margins, rtol=0, atol=1e-6)
    return Comparison(work, ours, "SPAMS and numpy", theirs, agrees, 2)


def analysis_time(name, samples, dictionary, size):
    (ours, found), (theirs, truth) = raced(
        partial(run, "dictionary-analyze", samples, dictionary, sparsity=size),
        partial(numpy_analysis, samples, dictionary, size),
    )
    work = f"dictionary-analyze with μ_{size}, {name}, {len(samples)} rows, {len(dictionary)} atoms"
    agrees = np.allclose(found.margins, truth["margins"], rtol=0, atol=1e-6)
    agrees &= bool(found.incoherence.lower <= truth["incoherence"] <= found.incoherence.upper)
    return Comparison(work, ours, "SPAMS and numpy", theirs, agrees, 2)


def incoherence_time(dictionary, size):
    ours, found = timed(partial(bracket_incoherence, dictionary, size))
    theirs, truth = timed(partial(enumerate_incoherence, dictionary, size), repeats=1)
    agrees = bool(found.exact and found.lower <= truth <= found.upper)
    work = f"exact μ_{size}, {len(dictionary)} atoms"
    return Comparison(work, ours, "enumeration in numpy", theirs, agrees, 2)


def radius_gain(samples, dictionary):
    found = run("sparse-stability", samples, dictionary)
    analysis = run("dictionary-analyze", samples, dictionary)
    bracket = analysis.incoherence
    facts = [f"{name} {values[50]:.2g}" for name, values in found.percentiles.items()]
    facts.append(f"allowed atoms {np.median(found.allowed_atoms.sum(axis=1)):g}")
    note = (
        f"medians: {', '.join(facts)}; "
        f"μ_{bracket.sparsity} in [{bracket.lower:.2g}, {bracket.upper:.2g}]"
    )
    work = f"Theorem 1's radius over the radius, USPS, {len(dictionary)} atoms"
    return Comparison(work, 1 / found.median_ratio, "Theorem 1", 1, None, 1000, "", note)


def peak_gigabytes(name, path, dictionary):
    with np.load(path) as arrays:
        samples = arrays["x"]
    extras = {"second_dictionary": 0.999 * dictionary, "weights": np.eye(10, len(dictionary))}
    run(name, samples, dictionary, normalize=True, **(extras if name == "sparse-stability" else {}))
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-9


def memory(name, path, dictionary):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        peak = fresh.submit(peak_gigabytes, name, path, dictionary).result()
    work = f"{name}, peak memory, MNIST, 60000 rows, {len(dictionary)} atoms"
    return Comparison(work, peak, ALLOWED, 1.5, None, 1, "GB")


def measure(data: Path) -> Iterator[Comparison]:
    usps, mnist = load(data, "usps-train")[0], load(data, "mnist-test")[0]
    learned = {atoms: learn_dictionary(usps, atoms, L1).dictionary for atoms in (50, 100, 200, 400)}
    large = learn_dictionary(mnist, 400, L1).dictionary
    for name in ("sparse-stability", "dictionary-analyze"):
        run(name, usps[:2], learned[50][:8])
    yield radii_time("USPS", usps[:20], learned[50])
    yield radii_time("USPS", usps[:500], learned[200])
    yield radii_time("MNIST", mnist[-300:], large)
    yield margins_time("USPS", usps[:100], learned[50])
    yield margins_time("USPS", usps, learned[200])
    yield margins_time("MNIST", mnist, large)
    for size in (1, 2, 3):
        yield analysis_time("USPS", usps[:100], learned[50], size)
    yield incoherence_time(learned[50][:20], 4)
    yield incoherence_time(learned[50], 5)
    yield incoherence_time(learned[200], 3)
    for dictionary in learned.values():
        yield radius_gain(usps, dictionary)
    for name in ("sparse-stability", "dictionary-analyze"):
        yield memory(name, data / "mnist-train.npz", large)
