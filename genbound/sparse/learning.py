"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro 2010)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from genbound.arrays import Array
from genbound.operation import Progress, no_progress
from genbound.sparse.encoder import Encoder
from genbound.sparse.model import Floats, read_rows, unit_rows


@dataclass(frozen=True)
class LearnedDictionary:
    dictionary: Floats


def learn_dictionary(
    samples: Any,
    atoms: int,
    l1: float,
    l2: float = 0.0,
    *,
    normalize: bool = False,
    steps: int = 100,
    batch_size: int = 512,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> LearnedDictionary:
    samples = samples if isinstance(samples, Array) else Array(samples)
    count, dimension = samples.shape
    generator = np.random.default_rng(seed)
    dictionary = unit_rows(samples.rows(generator.choice(count, atoms, replace=atoms > count)))
    usage, targets = np.zeros((atoms, atoms)), np.zeros((atoms, dimension))
    for t in range(steps):
        rows = read_rows(
            samples, generator.choice(count, min(count, batch_size), replace=False), normalize
        )
        codes = Encoder(dictionary, l1, l2).encode(rows, threads=threads).codes
        keep = (t / (t + 1)) ** 8
        usage = keep * usage + codes.T @ codes.toarray()
        targets = keep * targets + codes.T @ rows
        for j in np.flatnonzero(usage.diagonal() > 0):
            atom = dictionary[j] + (targets[j] - usage[j] @ dictionary) / usage[j, j]
            dictionary[j] = atom / np.linalg.norm(atom)
        progress((t + 1) / steps)
    return LearnedDictionary(dictionary)
