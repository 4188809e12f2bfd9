"""The problem that a code solves, and what the solvers are given and report."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from genbound.data.array_info import is_sparse, plain, refuse_masked
from genbound.data.arrays import Array
from genbound.errors import InvalidInput
from genbound.numerics.notation import Floats
from genbound.sparse.mode import LARGEST_NORM, Mode, check_longest_atom, check_sample_norm
from genbound.sparse.model import NOT_FINITE
from genbound.sparse.solver.lanes import read_only, step, view
from genbound.sparse.solver.products import Integers, largest_square

# Correlations this near l1, as a share of the size of their terms, are taken to tie with it.
TIE = 1e-12
EPSILON = 2.0**-52
# A scan labels each atom in the last bits of a float32.
_MAX_ATOMS = 1 << 22

# A row's verdict, which is 0 only if UNIQUE. A TIED code is optimal, but may not be alone.
UNIQUE, NOT_UNIQUE, TIED, UNSOLVED, NEEDS_ROOM = range(5)

# A named tuple on its way into a kernel. Numba takes microseconds to read the names of its fields.
Plain: TypeAlias = tuple[Any, ...]


@lru_cache(maxsize=8)
def filled(length: int, value: float, dtype: type = np.float64) -> NDArray[Any]:
    """Shared between calls, whose setup counts when they encode one row. Do not write to it."""
    return np.full(length, value, dtype)


@dataclass(eq=False, slots=True)
class CodingProblem:
    """Minimise ½‖x − z·atoms‖² + Σ l1·|z| + ½·Σ l2·z², or what `mode` asks for instead."""

    atoms: Floats
    mode: Mode
    # One entry an atom. For `max_error`, l1 is 1.
    l1: Floats
    l2: Floats
    least_l1: float
    # No atom is longer.
    longest: float

    @classmethod
    def of(cls, dictionary: Any, mode: Mode) -> Self:
        """The problem for a dictionary of any array type, which is checked."""
        atoms = read_only(as_floats(as_matrix(dictionary, "dictionary")))
        if len(atoms) > _MAX_ATOMS:
            raise InvalidInput(
                "dictionary",
                f"has {len(atoms):,} atoms; give at most {_MAX_ATOMS:,}",
                code="too_many",
            )
        mode.check_atoms(len(atoms))
        longest = math.sqrt(largest_square(atoms))
        if not 1 / LARGEST_NORM <= longest <= LARGEST_NORM:
            if not np.isfinite(atoms).all():
                raise InvalidInput(
                    "dictionary",
                    "holds NaN or an infinity; drop those atoms",
                    code="missing_values",
                )
            check_longest_atom(longest or float(abs(atoms).max()))
        least_l1 = mode.least_l1 if mode.penalised else 1.0
        l1 = filled(len(atoms), least_l1) if mode.atom_l1 is None else mode.atom_l1.dense()
        l2 = filled(len(atoms), mode.l2)
        return cls(atoms, mode, l1, l2, least_l1, longest or 1.0)


class AtomTable(NamedTuple):
    """The dictionary, with the sizes that a scan over its atoms needs."""

    rows: Floats
    size: int
    dimension: int
    # No atom is longer.
    longest: float
    # `size`, rounded up to a whole number of scanning steps.
    padded_size: int
    # A power of two above every atom's number, for `lanes.labelled`.
    label_range: int


class ScaledGram(NamedTuple):
    """The matrix (D·Dᵀ + diag(l2))/(longest²·ridge_factor), in which no entry exceeds 1."""

    # If false, the next three are empty, and each row works from its residual instead.
    stored: bool
    exact: Floats
    # A copy in single precision, for scans.
    rough: NDArray[np.float32]
    # The square roots of the diagonal.
    norms: Floats
    # Each atom's l2, scaled like the matrix.
    ridges: Floats
    # 1 + l2/longest².
    ridge_factor: float


class Goal(NamedTuple):
    """What makes a code the right one: the request's mode, as numbers."""

    # The largest and the smallest of the atoms' penalties.
    l1: float
    least_l1: float
    # Each atom's penalty as a share of `l1`, padded with ones; and a copy in single precision.
    weights: Floats
    rough_weights: NDArray[np.float32]
    has_l2: bool
    positive: bool
    # Negative if there is none.
    max_error: float
    # The most atoms that a kernel puts in one code.
    max_active: int


class KernelProblem(NamedTuple):
    """A `CodingProblem` as the kernels take it: scaled, padded, and free of Python objects."""

    atoms: AtomTable
    gram: ScaledGram
    goal: Goal


@step
def unpack_problem(parts: Plain) -> KernelProblem:
    """Inside a kernel: the problem whose three parts were passed as plain tuples."""
    atoms, gram, goal = view(parts)
    return KernelProblem(AtomTable(*atoms), ScaledGram(*gram), Goal(*goal))


class KernelRows(NamedTuple):
    """Samples as the kernels take them. An array that is not needed is empty."""

    values: Floats
    mask: NDArray[np.uint8]
    # With a Gram matrix: each row's products with the atoms, and with itself.
    products: Floats
    squares: Floats
    length: int
    masked: bool
    normalize: bool

    def after(self, done: int) -> "KernelRows":
        """The rows that are left when the first `done` are solved."""
        arrays = self.values[done:], self.mask[done:], self.products[done:], self.squares[done:]
        return KernelRows(*arrays, self.length - done, self.masked, self.normalize)


class SampleRows(NamedTuple):
    """Some samples, with the numbers by which errors call them."""

    values: Floats
    mask: NDArray[np.uint8] | None
    normalize: bool
    numbers: range | NDArray[Any]

    def take(self, chosen: NDArray[np.intp]) -> "SampleRows":
        """Only the chosen rows, which keep their numbers."""
        mask = None if self.mask is None else self.mask[chosen]
        return SampleRows(
            self.values[chosen], mask, self.normalize, np.asarray(self.numbers)[chosen]
        )


class RowReports(NamedTuple):
    """What a solver reports of each row's code. `Encoding` explains the last three."""

    counts: Integers
    verdicts: NDArray[np.uint8]
    violations: Floats
    duality_gaps: Floats
    objectives: Floats

    @classmethod
    def blank(cls, rows: int) -> Self:
        """Space for a solver to fill."""
        counts, verdicts = np.empty(rows, np.int32), np.empty(rows, np.uint8)
        return cls(counts, verdicts, np.empty(rows), np.empty(rows), np.empty(rows))

    def part(self, rows: slice) -> "RowReports":
        """A view of some rows, through which they can be filled."""
        return RowReports._make([entries[rows] for entries in self])


class CodeEntries(NamedTuple):
    """The non-zero entries of some rows' codes, one row after another."""

    indices: Integers
    data: Floats
    # The worst violation, as a share of ‖sample‖·‖longest atom‖.
    optimality: float

    @classmethod
    def join(cls, parts: "list[CodeEntries]") -> "CodeEntries":
        """The entries of consecutive runs of rows."""
        if len(parts) == 1:
            return parts[0]
        indices, data, optimality = zip(*parts, strict=True)
        return cls(np.concatenate(indices), np.concatenate(data), max(optimality))


@step
def record_penalised(
    found: RowReports, row: int, violation: float, objective: float, doubt: float, least_l1: float
) -> None:
    """The code's true objective is within `doubt` of `objective`."""
    # The residual, shrunk by this share, is feasible for the dual. That loses at most
    # share²·½‖residual‖² + 2·share·Σ l1·|z| of the objective, and the dual point 0 loses it all.
    share = violation / (least_l1 + violation) if violation else 0.0
    found.violations[row], found.objectives[row] = violation, objective
    found.duality_gaps[row] = min(2 * share, 1.0) * (objective + doubt)


@step
def record_least_l1(
    found: RowReports,
    row: int,
    violation: float,
    reach: float,
    unit: float,
    mass: float,
    level: float,
) -> None:
    """`reach` is the unit of `violation` and `level`; `unit` is that of `mass`, which is ‖z‖₁."""
    # The residual over level + violation is feasible for the dual, and loses at most this.
    gap = violation * (2 * mass + 1) / (level + violation)
    found.violations[row], found.objectives[row] = violation * reach, unit * mass
    found.duality_gaps[row] = unit * min(gap, mass)


def check_row(values: Floats, row: int, normalize: bool) -> None:
    """Refuse a sample that is not finite, or is too long."""
    if not np.isfinite(values).all():
        raise InvalidInput("samples", f"row {row} holds {NOT_FINITE}", code="missing_values")
    if not normalize:
        check_sample_norm(math.hypot(*values.tolist()), row)


def as_matrix(values: Any, field: str) -> Any:
    """A dense or CSR matrix of real numbers, in the type that it came in."""
    matrix = values if type(values) is np.ndarray else _convert(values, field)
    if matrix.dtype.kind not in "biuf":
        raise InvalidInput(
            field, f"has the type {matrix.dtype}; give real numbers", code="wrong_type"
        )
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InvalidInput(
            field,
            f"has shape {matrix.shape}; give a matrix with at least one row and column",
            code="wrong_shape",
        )
    return matrix


def _convert(values: Any, field: str) -> Any:
    try:
        refuse_masked(values)
    except ValueError:
        cure = "fill them in, or use `mask` for samples with gaps"
        raise InvalidInput(field, f"has masked entries; {cure}", code="missing_values") from None
    if isinstance(values, Array):
        return values.load()
    try:
        return values.tocsr() if is_sparse(values) else plain(values)
    except ValueError:
        raise InvalidInput(
            field, "the rows differ in length; give a matrix", code="wrong_shape"
        ) from None


def as_mask(mask: Any, shape: tuple[int, ...]) -> Any:
    """A dense or CSR matrix of zeros and ones."""
    matrix = as_matrix(mask, "mask")
    if matrix.shape != shape:
        raise InvalidInput(
            "mask", f"has shape {matrix.shape}; give the samples', {shape}", code="wrong_shape"
        )
    entries = matrix.data if is_sparse(matrix) else matrix
    if entries.dtype != bool and not ((entries == 0) | (entries == 1)).all():
        raise InvalidInput(
            "mask",
            "give true or 1 where an entry is observed, else false or 0",
            code="out_of_range",
        )
    return matrix


def as_floats(rows: Any, dtype: Any = np.float64) -> NDArray[Any]:
    """Dense or sparse rows as a dense array in C order."""
    return np.ascontiguousarray(rows if isinstance(rows, np.ndarray) else rows.toarray(), dtype)
