"""Thousands of atoms in hundreds of dimensions, beside SPAMS and scikit-learn, on one thread."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spams
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode
from threadpoolctl import threadpool_limits

import genbound
from benchmarks.encoding import agree, race
from benchmarks.harness import ALLOWED, Comparison, load, timed
from genbound.sparse import encode, learn_dictionary
from tests.sparse.solver.optimality import unit

_L1, _NONZEROS, _STEPS = 0.1, 32, 20


def _planted(rows: int, atoms: int, dimension: int) -> tuple[Any, Any]:
    """Noisy sums of about 25 random atoms each, and those atoms."""
    generator = np.random.default_rng(0)
    dictionary = unit(generator.normal(size=(atoms, dimension)))
    codes = generator.normal(size=(rows, atoms)) * (generator.random((rows, atoms)) < 25 / atoms)
    return unit(codes @ dictionary + generator.normal(0, 0.05, (rows, dimension))), dictionary


def coding(name: str, samples: Any, dictionary: Any) -> Iterator[Comparison]:
    for rows in (samples[:100], samples):
        work = f"{name}, {len(rows):,} rows, {len(dictionary):,} atoms of {rows.shape[1]}"
        ours = partial(encode, rows, dictionary)
        lasso = partial(spams.lasso, rows.T, dictionary.T, lambda1=_L1)
        omp = partial(spams.omp, rows.T, dictionary.T, L=_NONZEROS)
        yield (plain := race(f"{work}, LASSO", partial(ours, _L1), lasso, 2))
        positive = partial(ours, _L1, positive=True)
        yield race(f"{work}, positive", positive, partial(lasso, pos=True), 2)
        yield race(f"{work}, nonzeros = {_NONZEROS}", partial(ours, nonzeros=_NONZEROS), omp, 2)
        if len(rows) == 100:
            descent = partial(sparse_encode, rows, dictionary, algorithm="lasso_cd", alpha=_L1)
            theirs, codes = timed(descent, 1)
            agrees = agree(rows, dictionary, _L1, ours(_L1).codes, codes)
            yield plain._replace(baseline="scikit-learn descent", theirs=theirs, agrees=agrees)


def learning(name: str, train: Any, test: Any, atoms: int) -> Iterator[Comparison]:
    """Ours gets the fewest steps that reach the peer's held-out objective."""

    def by_spams() -> Any:
        options = {"batchsize": 512, "iter": _STEPS, "numThreads": 1, "verbose": False}
        return spams.trainDL(train.T, K=atoms, lambda1=_L1, **options).T

    def by_scikit_learn() -> Any:
        options = {"batch_size": 512, "max_iter": 1, "fit_algorithm": "cd", "random_state": 0}
        learner = MiniBatchDictionaryLearning(atoms, alpha=_L1, **options)
        return learner.fit(train[: 512 * 5]).components_

    def held_out(dictionary: Any) -> float:
        return float(encode(test, dictionary, _L1).objectives.mean())

    for peer, learn in (("SPAMS trainDL", by_spams), ("scikit-learn, 5 steps", by_scikit_learn)):
        theirs, dictionary = timed(learn, 1)
        goal = held_out(dictionary)
        for steps in range(5, 4 * _STEPS, 5):
            ours, found = timed(
                partial(learn_dictionary, train, atoms, _L1, steps=steps, threads=1), 1
            )
            if (reached := held_out(found.dictionary)) <= goal:
                break
        note = f"objective {reached:.5f} in {steps} steps, against {goal:.5f}"
        work = f"dictionary-learn, {name}, {atoms:,} atoms of {train.shape[1]}"
        yield Comparison(work, ours, peer, theirs, reached <= goal, 2, note=note)


def stability(name: str, samples: Any, dictionary: Any) -> Comparison:
    """Rounding each atom to 8 bits."""
    step = np.abs(dictionary).max(axis=1, keepdims=True) / 127
    fields = {"dictionary": dictionary, "second_dictionary": (dictionary / step).round() * step}
    seconds, found = timed(
        partial(genbound.run, "sparse-stability", samples=samples, l1=_L1, **fields)
    )
    work = f"sparse-stability, {name}, {len(samples):,} rows, {len(dictionary):,} atoms in int8"
    note = f"agreement {found.change.agreement.value:.3f}"
    return Comparison(work, seconds, ALLOWED, 20, None, 1, note=note)


def measure(data: Path) -> Iterator[Comparison]:
    train, test = load(data, "mnist-train")[0][:10_000], load(data, "mnist-test")[0][:1000]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        learned = learn_dictionary(train, 4096, _L1, steps=_STEPS).dictionary
        yield from coding("MNIST", test, learned)
        yield from coding("Random", *_planted(1000, 3072, 768))
        yield from learning("MNIST", train, test, 2048)
        yield stability("MNIST", test, learned)
