"""A bracket on μ_s, the least eigenvalue of the Gram matrix of any s atoms.

This is Definition 1 of Mehta and Gray. It is NP-hard, and only the lower end may enter a bound.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from genbound.numerics.notation import Floats, Indices
from genbound.operations.operation import Progress, no_progress, stage
from genbound.sparse.analysis.bracket import Incoherence, Method, can_search
from genbound.sparse.analysis.gram import EPSILON, Gram
from genbound.sparse.analysis.subset_proof import find_subset_below
from genbound.sparse.model import unit_rows

# Budgets count operations, never time, so that an answer is the same on every machine.
_SEARCH_WORK = 4e8
_DUAL_WORK = 2e9
_DUAL_STEPS = 150
_RELAXATION = 1.6
_BEAM_WORK = 2.5e7
_BEAM_ENTRIES = 1e6
_WIDEST_BEAM = 32
_MAX_ROUNDS = 12


def certify_incoherence(dictionary: Any, tuned_for: Iterable[int] = ()) -> Floats:
    """Entry s, for s from 0 to the number of atoms, is at most μ_s. Entry 0 repeats entry 1.

    It costs one eigendecomposition. Each s in `tuned_for` adds a dual bound, which takes a few
    dozen more and is best near that s.
    """
    gram = Gram.of(dictionary)
    bounds = [bound for _, bound in _quick_bounds(gram)]
    count, dimension = gram.atoms.shape
    for size in tuned_for:
        if 1 < size <= min(count, dimension):
            guess = least_eigenvalue(gram.matrix, weakest_subset(gram.matrix, size, 0.0))
            bounds.append(_dual_bound(gram, _tune_dual(gram, size, guess, 1.0, no_progress)))
    lower: Floats = np.max(bounds, axis=0)
    return np.concatenate([lower[:1], lower])


def bracket_incoherence(
    dictionary: Any, sparsity: int, effort: float = 1.0, progress: Progress = no_progress
) -> Incoherence:
    """Bracket μ_s for s ≥ 1; past the number of atoms k it is μ_k. `effort` scales the budgets."""
    gram = Gram.of(dictionary)
    count, dimension = gram.atoms.shape
    size = min(sparsity, count)
    if size > dimension:
        subset = list(range(size))
        return Incoherence(
            sparsity=size, lower=0.0, upper=0.0, subset=subset, exact=True, method="dimension"
        )
    bracket = _Bracket(gram, weakest_subset(gram.matrix, size, effort, stage(progress, 0, 0.2)))
    for method, bounds in _quick_bounds(gram):
        bracket.raise_lower(bounds[size - 1], method)
        if bracket.exact:
            break
    searchable = can_search(count, size)
    if searchable:
        bracket.close(effort * _SEARCH_WORK)
    progress(0.5)
    if not bracket.exact:
        dual = _tune_dual(gram, size, bracket.upper, effort, stage(progress, 0.5, 0.8))
        bracket.raise_lower(_dual_bound(gram, dual)[size - 1], "dual")
    if searchable:
        bracket.narrow(effort * _SEARCH_WORK)
    return bracket.report()


def coherence(dictionary: Any) -> tuple[float, list[int]] | None:
    """The largest |cosine| between two atoms, and that pair. Zero atoms count as orthogonal."""
    if len(dictionary) < 2:
        return None
    directions = unit_rows(np.asarray(dictionary, dtype=np.float64))
    cosines = np.abs(directions @ directions.T)
    np.fill_diagonal(cosines, -1)
    pair = np.unravel_index(cosines.argmax(), cosines.shape)
    return min(float(cosines[pair]), 1.0), sorted(map(int, pair))


class _Bracket:
    """The best lower and upper ends found so far, with the subset that attains the upper."""

    def __init__(self, gram: Gram, subset: Indices) -> None:
        self.gram, self.subset = gram, subset
        self.upper = least_eigenvalue(gram.matrix, subset)
        self.lower = 0.0
        self.method: Method = "trivial"
        self.rounding = len(subset) * gram.entry_error

    @property
    def exact(self) -> bool:
        return self.upper - self.lower <= 64 * self.rounding

    def raise_lower(self, value: float, method: Method) -> None:
        """Take a proved lower end, if it is the best so far."""
        if value > self.lower:
            self.lower, self.method = float(value), method

    def close(self, budget: float) -> None:
        """Try to prove that no subset is weaker than the one in hand."""
        while budget > 0 and not self.exact:
            budget = self._test(self.upper - 8 * self.rounding, budget)

    def narrow(self, budget: float) -> None:
        """Bisect for the highest level that branch and bound can afford to prove."""
        ceiling = self.upper
        for _ in range(4):
            if not self.exact:
                level = (self.lower + min(ceiling, self.upper)) / 2
                if self._test(level, budget / 4) <= 0:
                    ceiling = level

    def _test(self, level: float, budget: float) -> float:
        """Prove μ_s above `level`, or find a weaker subset, or give up. Returns the budget left."""
        subset = np.full(len(self.subset), -1)
        left = find_subset_below(self.gram.matrix, level, budget, subset)
        if subset[0] >= 0:
            subset = improve_subset(self.gram.matrix, subset[subset >= 0], len(subset))
            value = least_eigenvalue(self.gram.matrix, subset)
            if value >= self.upper:
                return 0.0
            self.subset, self.upper = subset, value
        elif left > 0:
            # The search rescales at every step, so it rounds more than a plain factorisation.
            self.raise_lower(level - 3 * self.rounding, "search")
        return left

    def report(self) -> Incoherence:
        return Incoherence(
            sparsity=len(self.subset),
            lower=self.lower,
            upper=max(self.upper, 0.0) + self.rounding,
            subset=sorted(self.subset.tolist()),
            exact=self.exact,
            method=self.method,
        )


def _quick_bounds(gram: Gram) -> Iterator[tuple[Method, Floats]]:
    """Lower bounds for s from 1 to the number of atoms, the cheapest first."""
    count, dimension = gram.atoms.shape
    yield "gershgorin", _less_rounding(gram, -_largest_discs(-gram.matrix))
    if count <= dimension:
        yield "eigenvalue", _less_rounding(gram, np.full(count, _least_of_all(gram.matrix)))


def _dual_bound(gram: Gram, dual: Floats) -> Floats:
    """For any symmetric U and set S, λ_min(G_S) ≥ λ_min(G + U) − λ_max(U_S)."""
    return _less_rounding(gram, _least_of_all(gram.matrix + dual) - _largest_discs(dual))


def _least_of_all(matrix: Floats) -> float:
    allowance = 4 * (len(matrix) + 1) * EPSILON * np.linalg.norm(matrix)
    return float(np.linalg.eigvalsh(matrix)[0] - allowance)


def _largest_discs(matrix: Floats) -> Floats:
    """Gershgorin's upper bound on the eigenvalues of every s × s principal part, for each s."""
    terms = np.abs(matrix)
    np.fill_diagonal(terms, np.inf)
    terms = np.sort(terms, axis=1)[:, ::-1]
    terms[:, 0] = matrix.diagonal()
    sizes = np.arange(1, len(matrix) + 1)
    discs: Floats = terms.cumsum(axis=1).max(axis=0)
    return discs + sizes**2 * EPSILON * float(np.abs(matrix).max())


def _less_rounding(gram: Gram, bounds: Floats) -> Floats:
    """Pay for the rounding of the Gram matrix. More atoms than dimensions are dependent."""
    bounds = bounds - np.arange(1, len(bounds) + 1) * gram.entry_error
    bounds[gram.atoms.shape[1] :] = 0
    return np.maximum(bounds, 0.0)


def _tune_dual(gram: Gram, size: int, guess: float, effort: float, progress: Progress) -> Floats:
    """A good U, by alternating directions on min ⟨G, X⟩ over X ⪰ 0, tr X = 1, Σ|X_ij| ≤ s.

    It converges fastest with a penalty in proportion to μ_s, of which `guess` is an estimate.
    Whatever this returns, `_dual_bound` is sound.
    """
    count, scale = len(gram.matrix), gram.longest**2
    matrix = gram.matrix / scale
    steps = int(effort * min(_DUAL_STEPS, _DUAL_WORK / count**3))
    sparse, dual = np.zeros_like(matrix), np.zeros_like(matrix)
    penalty = max(25 * guess / scale, 0.03)
    for step in range(steps):
        values, vectors = np.linalg.eigh(sparse - dual - matrix / penalty)
        weights = values - _water_level(values, 1.0)
        vectors = vectors[:, weights > 0]
        dual += (
            _RELAXATION * (vectors * weights[weights > 0]) @ vectors.T + (1 - _RELAXATION) * sparse
        )
        level = max(_water_level(np.abs(dual).ravel(), size), 0.0)
        sparse = dual - dual.clip(-level, level)
        dual -= sparse
        progress(step / steps)
    return (dual + dual.T) * (penalty * scale / 2)


def _water_level(values: Floats, volume: float) -> float:
    """The t at which the parts of `values` above t sum to `volume`."""
    sums = np.sort(values)[::-1].cumsum()
    return float(((sums - volume) / np.arange(1, len(values) + 1)).max())


def least_eigenvalue(gram: Floats, subset: Indices) -> float:
    """The least eigenvalue of the Gram matrix of these atoms, as computed."""
    return float(np.linalg.eigvalsh(gram[np.ix_(subset, subset)])[0])


def weakest_subset(
    gram: Floats, size: int, effort: float, progress: Progress = no_progress
) -> Indices:
    """The upper end: a beam search that adds atoms from every start, followed by exchanges."""
    count = len(gram)
    if size == count:
        return np.arange(count)
    affordable = effort * min(_WIDEST_BEAM, _BEAM_WORK / (size**2 * (count + 20 * size)))
    width = max(1, int(min(affordable, count, _BEAM_ENTRIES / (size * count))))
    starts = np.argsort(_with_best_partner(gram) if size > 1 else gram.diagonal(), kind="stable")
    beam = _grow(gram, starts[: 2 * width, None], size, width, progress)
    return _exchange(gram, beam, width)


def improve_subset(gram: Floats, subset: Indices, size: int) -> Indices:
    """Fill a subset up to `size` atoms, and exchange atoms while that weakens it."""
    return _exchange(gram, _grow(gram, subset[None], size, 4), 4)


def _with_best_partner(gram: Floats) -> Floats:
    """For each atom, the least eigenvalue of a pair that holds it."""
    half = gram.diagonal() / 2
    pairs = half + half[:, None] - np.hypot(half - half[:, None], gram)
    np.fill_diagonal(pairs, np.inf)
    return np.asarray(pairs.min(axis=1))


def _exchange(gram: Floats, beam: Indices, width: int) -> Indices:
    size = beam.shape[1]
    best, value = beam[0], least_eigenvalue(gram, beam[0])
    for _ in range(_MAX_ROUNDS if 1 < size < len(gram) else 0):
        larger = _grow(gram, beam, min(size + 1 + size // 4, len(gram)), width)
        beam = _shrink(gram, larger, size, width)
        found = least_eigenvalue(gram, beam[0])
        if not found < value * (1 - 1e-9):
            break
        best, value = beam[0], found
    return np.asarray(best)


def _grow(
    gram: Floats, beam: Indices, size: int, width: int, progress: Progress = no_progress
) -> Indices:
    while (held := beam.shape[1]) < size:
        forecast = _forecast(gram, beam)
        np.put_along_axis(forecast, beam, np.inf, axis=1)
        stride = min(1 + held // 12, size - held)
        best = np.argsort(forecast, axis=1)[:, : min(stride + 3, len(gram) - held)]
        # Each child takes its parent's `stride − 1` best atoms and one of the next few.
        stems, choices = np.hstack([beam, best[:, : stride - 1]]), best[:, stride - 1 :]
        children = np.column_stack([stems.repeat(choices.shape[1], axis=0), choices.ravel()])
        beam = _fittest(gram, children, width)
        progress(beam.shape[1] / size)
    return beam


def _shrink(gram: Floats, beam: Indices, size: int, width: int) -> Indices:
    while (held := beam.shape[1]) > size:
        weights = np.abs(np.linalg.eigh(_parts(gram, beam))[1][:, :, 0])
        ranked = np.take_along_axis(beam, np.argsort(weights, axis=1), axis=1)
        ranked = ranked[:, min(held // 24, held - size - 1) :]
        children = [np.delete(ranked, lightest, axis=1) for lightest in range(2)]
        beam = _fittest(gram, np.vstack(children), width)
    return beam


def _forecast(gram: Floats, beam: Indices) -> Floats:
    """Beam × atoms: roughly the least eigenvalue after the atom joins the subset.

    It is a root of the secular equation, with all poles but the first replaced by their tangent.
    """
    values, vectors = np.linalg.eigh(_parts(gram, beam))
    squares = (vectors.transpose(0, 2, 1) @ gram[beam]) ** 2
    least = values[:, :1]
    guess = 0.8 * least - 1e-12 * gram.diagonal().max() - 1e-100
    poles = 1 / (values[:, None, 1:] - guess[:, None])
    slope = 1 + (poles**2 @ squares[:, 1:])[:, 0]
    other = guess + (gram.diagonal() - guess - (poles @ squares[:, 1:])[:, 0]) / slope
    spread = np.sqrt((least - other) ** 2 + 4 * squares[:, 0] / slope)
    return np.asarray((least + other - spread) / 2)


def _fittest(gram: Floats, subsets: Indices, width: int) -> Indices:
    distinct = np.array(list(dict.fromkeys(map(tuple, np.sort(subsets, axis=1).tolist()))))
    values = np.linalg.eigvalsh(_parts(gram, distinct))[:, 0]
    return np.asarray(distinct[np.argsort(values, kind="stable")[:width]])


def _parts(gram: Floats, subsets: Indices) -> Floats:
    return gram[subsets[:, :, None], subsets[:, None, :]]
