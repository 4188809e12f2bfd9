"""The other modes beside SPAMS on one thread, and the quality of a restored photograph."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spams
from threadpoolctl import threadpool_limits

from benchmarks.encoding import race
from benchmarks.encoding_shapes import patch_problem
from benchmarks.harness import Comparison, load, timed
from genbound.sparse import encode, learn_dictionary
from tests.sparse import images


def _modes(name: str, samples: Any, atoms: Any, lasso_target: float) -> Iterator[Comparison]:
    ours, lasso = partial(encode, samples, atoms), partial(spams.lasso, samples.T, atoms.T)
    yield race(f"{name}, LASSO", partial(ours, 0.1), partial(lasso, lambda1=0.1), lasso_target)
    peer = partial(lasso, lambda1=0.1, pos=True)
    yield race(f"{name}, positive", partial(ours, 0.1, positive=True), peer, lasso_target)
    for count in (3, 10, 30):
        peer = partial(spams.omp, samples.T, atoms.T, L=count)
        yield race(f"{name}, nonzeros = {count}", partial(ours, nonzeros=count), peer, 2)
    for error in (0.3, 0.6):
        peer = partial(lasso, lambda1=error, mode=1)
        yield race(f"{name}, max_error = {error}", partial(ours, max_error=error), peer, 2)
    rows = samples[:1000]
    for share in (0.5, 0.75):
        # Every row has the same share, by which SPAMS scales λ.
        shown = np.tile(np.arange(rows.shape[1]) < share * rows.shape[1], (len(rows), 1))
        mask = np.random.default_rng(0).permuted(shown, axis=1)
        masked = partial(encode, rows, atoms, 0.1 * mask.mean(), mask=mask)
        peer = partial(spams.lassoMask, rows.T, atoms.T, mask.T, lambda1=0.1)
        yield race(f"{name}, {share:.0%} observed", masked, peer, 2)


def measure(data: Path) -> Iterator[Comparison]:
    usps = load(data, "usps-train")[0]
    with threadpool_limits(1):
        yield from _modes(
            "8 × 8 patches, 256 atoms", *patch_problem("china.jpg", 8, 10_000, 256), 4
        )
        learned = learn_dictionary(usps, 300, 0.1, steps=40).dictionary
        yield from _modes("USPS, 300 atoms", usps, learned, 4)
        image = images.photograph(200)
        for restore in (images.denoise, images.inpaint):
            (ours, mine), (theirs, other) = (
                timed(partial(restore, image, ours), 1) for ours in (True, False)
            )
            mine, other = images.psnr(image, mine), images.psnr(image, other)
            work, note = f"Learn and {restore.__name__}", f"PSNR {mine:.2f} against {other:.2f} dB"
            yield Comparison(work, ours, "SPAMS", theirs, mine >= other - 0.05, note=note)
