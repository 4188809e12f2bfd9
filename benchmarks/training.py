"""Dictionary learning beside SPAMS `trainDL`, and predictive models beside SPAMS encodings."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import spams
from threadpoolctl import threadpool_limits

import genbound
from benchmarks.encoding import spams_codes
from benchmarks.harness import Comparison, load, timed
from genbound.sparse import encode, learn_dictionary

_L1 = 0.1
_STEPS = 200


def _learning(data: Path, name: str, atoms: int, threads: int) -> Comparison:
    """Ours gets the fewest steps, in tens, that reach their held-out objective."""
    train, test = (load(data, f"{name}-{part}")[0] for part in ("train", "test"))
    options = {
        "K": atoms,
        "lambda1": _L1,
        "batchsize": 512,
        "numThreads": threads,
        "verbose": False,
    }

    def held_out(dictionary: Any) -> float:
        return float(encode(test, dictionary, _L1).objectives.mean())

    with threadpool_limits(threads):
        theirs, learned = timed(partial(spams.trainDL, train.T, iter=_STEPS, **options), 1)
        goal = held_out(learned.T)
        for steps in range(10, 4 * _STEPS, 10):
            learn = partial(learn_dictionary, train, atoms, _L1, steps=steps, threads=threads)
            if (reached := held_out(learn().dictionary)) <= goal:
                break
        ours, _ = timed(learn)
    work = f"dictionary-learn, {name.upper()}, {atoms} atoms, {threads} thread(s)"
    note = f"objective {reached:.5f} in {steps} steps, against {goal:.5f} in {_STEPS}"
    return Comparison(work, ours, "SPAMS trainDL", theirs, reached <= goal, 2, note=note)


def _training(data: Path, name: str, task: str, **fields: Any) -> Comparison:
    train, test = (dict(np.load(data / f"{name}-{part}.npz")) for part in ("train", "test"))
    with threadpool_limits(1):
        ours, result = timed(
            lambda: genbound.run("sparse-train", train=train, test=test, **fields), 1
        )
        rows = load(data, f"{name}-train")[0]
        once, _ = timed(partial(spams_codes, rows, result.model["dictionary"], _L1, 1))
    note = f"test error {result.test_error:.2%}, certificate {result.certificate.value:.3%}"
    work = f"sparse-train, {name.upper()}, {task}, 1 thread"
    return Comparison(work, ours, "25 SPAMS encodings", 25 * once, None, 1, note=note)


def measure(data: Path) -> Iterator[Comparison]:
    genbound.run("sparse-train", train={"dataset": "digits"}, epochs=1)
    for name, (atoms, threads) in product(("usps", "mnist"), ((100, 1), (100, 2), (400, 2))):
        yield _learning(data, name, atoms, threads)
    for name in ("mnist", "usps"):
        yield _training(data, name, "4 against the rest", positive_label=4)
        yield _training(data, name, "ten classes")
