"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro 2010) that replaces dead atoms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from genbound.data.matching import ExpectedColumns, column_names, with_columns_of
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats, Indices
from genbound.operations.operation import Progress, no_progress
from genbound.sparse.cost import MAX_GRAM_ATOMS
from genbound.sparse.mode import LARGEST_NORM, Mode, check_count
from genbound.sparse.model import unit_rows
from genbound.sparse.solver.encoder import Encoder, Encoding
from genbound.sparse.solver.problem import (
    as_floats,
    as_mask,
    as_matrix,
    check_row,
)
from genbound.sparse.training.atom_update import Surrogate
from genbound.sparse.training.settings import check_initial

STEPS, BATCH_SIZE = 100, 512
# After t steps, the batch of step u has the weight (u/t) to this power: old codes are stale.
_FORGETTING = 12
# Two atoms that start this close share their samples for ever, while others may go unserved.
_TWINS, _EARLY_STEPS = 0.98, 4


@dataclass(frozen=True, eq=False)
class LearnedDictionary:
    """What `learn_dictionary` returns: the atoms, and how the learning went."""

    # Atoms × dimension. Every atom has unit norm.
    dictionary: Floats
    # Each batch's mean objective, before the dictionary learned from it.
    curve: Floats
    # How many times an atom that no sample used, or a twin, was replaced.
    replaced: int


def learn_dictionary(
    samples: Any,
    atoms: int,
    l1: Any = None,
    l2: float = 0.0,
    *,
    positive: bool = False,
    positive_atoms: bool = False,
    nonzeros: int | None = None,
    max_error: float | None = None,
    mask: Any = None,
    normalize: bool = False,
    steps: int = STEPS,
    batch_size: int = BATCH_SIZE,
    initial: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> LearnedDictionary:
    """Unit atoms that make the mean of the objective of `encode` over `samples` small.

    The codes' settings are those of `encode`, and `positive_atoms` forbids negative entries in
    the atoms. Each step encodes one batch and moves every atom. The first atoms are `initial`, or
    else random samples. The result depends on `seed`, and not on `threads`.
    """
    mode = Mode.of(l1, l2, positive, nonzeros, max_error)
    source = LearningSamples.of(samples, mask, normalize)
    learner = OnlineLearner(source, atoms, mode, positive_atoms, initial, seed)
    learner.learn(source, steps, batch_size, threads, progress)
    return LearnedDictionary(learner.dictionary, np.array(learner.curve), learner.replaced)


class LearningSamples(NamedTuple):
    """Samples to learn from, dense or CSR."""

    samples: Any
    mask: Any
    normalize: bool

    @classmethod
    def of(cls, samples: Any, mask: Any, normalize: bool) -> Self:
        mask = with_columns_of(
            mask, ExpectedColumns(column_names(samples) or [], "samples", False), "mask"
        )
        samples = as_matrix(samples, "samples")
        return cls(samples, None if mask is None else as_mask(mask, samples.shape), normalize)

    def read(self, index: Indices) -> tuple[Floats, NDArray[np.bool] | None]:
        """Some rows, with zeros for hidden entries, and their mask."""
        rows, mask = as_floats(self.samples[index]), None
        if self.mask is not None:
            mask = as_floats(self.mask[index], bool)
            rows = np.where(mask, rows, 0.0)
        # Checked here, where a row's number among all the samples is known.
        for row in np.flatnonzero(~(np.einsum("ij,ij->i", rows, rows) <= LARGEST_NORM**2)):
            check_row(rows[row], int(index[row]), self.normalize)
        return unit_rows(rows) if self.normalize else rows, mask


class OnlineLearner:
    """All that learning remembers, so that it can go on with further samples."""

    def __init__(
        self,
        source: LearningSamples,
        atoms: int,
        mode: Mode,
        positive_atoms: bool,
        initial: Any,
        seed: int,
    ) -> None:
        check_count(atoms, "atoms")
        if atoms > MAX_GRAM_ATOMS:
            raise InvalidInput(
                "atoms", f"is {atoms}; give at most {MAX_GRAM_ATOMS}", code="too_many"
            )
        mode.check_atoms(atoms)
        self.mode, self.positive_atoms = mode, positive_atoms
        self._generator = np.random.default_rng(seed)
        self.dictionary = self._as_atoms(self._first_rows(source, atoms, initial))
        self._surrogate = Surrogate(*self.dictionary.shape)
        # How many samples in a row each atom has sat out.
        self._idle = np.zeros(atoms, int)
        self.curve: list[float] = []
        self.replaced = 0

    def learn(
        self,
        source: LearningSamples,
        steps: int | None,
        batch_size: int,
        threads: int | None = None,
        progress: Progress = no_progress,
    ) -> None:
        """Take so many steps. With None, pass once over the samples, as a part of a stream."""
        check_count(batch_size, "batch_size")
        count, patience, early = source.samples.shape[0], 1000 + 4 * len(self._idle), _EARLY_STEPS
        if steps is None:
            steps = -(-count // batch_size)
        else:
            check_count(steps, "steps")
            patience, early = min(patience, 2 * count), min(early, steps // 4)
        batches = islice(shuffled_batches(count, batch_size, self._generator), steps)
        for done, batch in enumerate(batches, start=1):
            rows, mask = source.read(np.sort(batch))
            encoder = Encoder(self.dictionary, **self.mode.arguments())
            found = encoder.encode(rows, mask=mask, threads=threads)
            if mask is not None:
                # Entries that the codes fit exactly add nothing to the error or to its gradient.
                rows = np.where(mask, rows, np.asarray(found.codes @ self.dictionary))
            self._descend(rows, found)
            if len(self.curve) <= early:
                cosines = encoder.gram if self.mode.positive else abs(encoder.gram)
                self._idle[np.triu(cosines > _TWINS, 1).any(axis=0)] = patience
            if len(dead := np.flatnonzero(self._idle >= patience)):
                self._replace(dead, rows[self._worst_served(rows, found)[: len(dead)]])
            progress(done / steps)

    def _descend(self, rows: Floats, found: Encoding) -> None:
        step = len(self.curve)
        self.curve.append(float(found.objectives.mean()))
        self._surrogate.add(rows, found.codes, (step / (step + 1)) ** _FORGETTING)
        self.dictionary = self._surrogate.descend(self.dictionary, self.positive_atoms)
        self._idle += len(rows)
        self._idle[found.codes.indices] = 0

    def _replace(self, dead: Indices, rows: Floats) -> None:
        dead = dead[: len(rows)]
        self.dictionary[dead], self._idle[dead] = self._as_atoms(rows), 0
        self._surrogate.forget(dead)
        self.replaced += len(dead)

    def _worst_served(self, rows: Floats, found: Encoding) -> Indices:
        """The rows that would gain from an atom of their own, those that gain most first."""
        mode, norms = self.mode, np.linalg.norm(rows, axis=1)
        if mode.penalised:
            own_atom = (norms**2 - np.maximum(norms - mode.l1, 0) ** 2 / (1 + mode.l2)) / 2
        elif mode.nonzeros is None:
            own_atom = np.maximum(norms - math.sqrt(mode.max_error or 0.0), 0)
        else:
            own_atom = np.minimum(norms**2, mode.max_error or 0.0) / 2
        gains = found.objectives - own_atom
        return np.argsort(-gains)[: np.count_nonzero(gains > 1e-6 * found.objectives + 1e-300)]

    def _first_rows(self, source: LearningSamples, atoms: int, initial: Any) -> Floats:
        count, dimension = source.samples.shape
        if initial is None:
            chosen = self._generator.choice(count, min(atoms, count), replace=False)
            return np.pad(source.read(chosen)[0], [(0, atoms - len(chosen)), (0, 0)])
        rows = as_floats(as_matrix(initial, "initial"))
        check_initial(rows.shape, atoms, dimension)
        if not np.isfinite(rows).all():
            raise InvalidInput(
                "initial", "holds NaN or an infinity; drop those atoms", code="missing_values"
            )
        return rows

    def _as_atoms(self, rows: Floats) -> Floats:
        """Random directions make up for zero rows."""
        atoms = np.maximum(rows, 0) if self.positive_atoms else rows.copy()
        blank = ~atoms.any(axis=1)
        directions = self._generator.standard_normal((blank.sum(), atoms.shape[1]))
        atoms[blank] = abs(directions) if self.positive_atoms else directions
        return unit_rows(atoms)


def shuffled_batches(count: int, size: int, generator: np.random.Generator) -> Iterator[Indices]:
    """Pass after pass over the samples, each in a new order and in even batches."""
    while True:
        yield from np.array_split(generator.permutation(count), -(-count // size))
