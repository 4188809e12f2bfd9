"""Certificates from MNIST's training rows alone, beside their targets and a held-out figure."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import genbound
from benchmarks.harness import ALLOWED, Comparison
from genbound.reports.quoting import quote_percent

# The defaults were chosen on other data, but MNIST was run under this many sets of them.
_LOOKS = 3
# Each task's request, and the largest certificate that meets its target.
TASKS = {
    "ten classes, pixels": ({}, 0.045),
    "ten classes, image features": ({"image_shape": [28, 28]}, 0.015),
    "4 against the rest, sparse": ({"learner": "sparse", "positive_label": 4}, 0.015),
}


def certify(data: Path, task: str) -> Iterator[Comparison]:
    train, test = (dict(np.load(data / f"mnist-{part}.npz")) for part in ("train", "test"))
    fields: dict[str, Any] = TASKS[task][0]
    genbound.run("self-certify", train={name: train[name][:200] for name in "xy"}, **fields)
    start, processor = time.perf_counter(), time.process_time()
    result = genbound.run("self-certify", train=train, candidates=_LOOKS, **fields)
    seconds, processor = time.perf_counter() - start, time.process_time() - processor
    error = genbound.run("predict", model=result.model, samples=test["x"], labels=test["y"]).error
    held_out = genbound.bound("test-set", n=len(test["y"]), errors=round(error * len(test["y"])))
    note = (
        f"{len(result.kept_rows):,} rows kept in {seconds:.0f} s ({processor:.0f} s of processor); "
        f"test error {error:.2%}, which certifies {quote_percent(held_out.value)}"
    )
    if result.overcomplete:
        note += ". " + result.overcomplete.describe("Theorem 3")
    work, value = f"self-certify on MNIST: {task}", result.certificate.value
    yield Comparison(work, 100 * value, ALLOWED, 100 * TASKS[task][1], error <= value, 1, "%", note)
    if "image_shape" in fields:
        yield Comparison(f"{work}: test error", 100 * error, ALLOWED, 0.7, None, 1, "%")
        yield Comparison(f"{work}: time", seconds, ALLOWED, 30, None, 1)


def measure(data: Path) -> Iterator[Comparison]:
    for task in TASKS:
        yield from certify(data, task)
