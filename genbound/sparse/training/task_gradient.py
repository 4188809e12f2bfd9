"""The losses that training descends, and their gradient with respect to the dictionary.

Mairal, Bach and Ponce, Task-Driven Dictionary Learning (2012), Proposition 1: on the support S of
a code z, put β = (D_S·D_Sᵀ + l2·I)⁻¹·∂loss/∂z_S. Atom j in S has the gradient β_j·r − z_j·βD,
where r is the residual.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genbound.numerics.compiling import compiled
from genbound.numerics.notation import Floats
from genbound.sparse.analysis.gram import SparseRows
from genbound.sparse.model import Task
from genbound.sparse.solver.lanes import read_only
from genbound.sparse.training.targets import choose_classes

_compiled = compiled(fastmath={"reassoc", "contract"})
# An atom whose squared sine with the earlier atoms of a support is below this lies in their span.
_DEPENDENT = 1e-12
# The share of each label that is spread over all classes. It keeps scores, and so ‖w‖, finite.
_SMOOTHING = 0.03


class BatchLoss(NamedTuple):
    """Sums over a batch, and the gradient of the first with respect to the scores."""

    total: float
    # Misclassified samples, or squared errors.
    error: float
    gradient: Floats


def task_loss(task: Task, scores: Floats, targets: NDArray[Any]) -> BatchLoss:
    """`scores` is samples × outputs, and `targets` is as in `Targets.values`."""
    if task == "regression":
        residuals = scores - targets[:, None]
        squares = float(np.square(residuals).sum())
        return BatchLoss(squares / 2, squares, residuals)
    logs = log_probabilities(scores)
    wanted = np.full(logs.shape, _SMOOTHING / logs.shape[1])
    wanted[np.arange(len(scores)), targets] += 1 - _SMOOTHING
    gradient = (np.exp(logs) - wanted)[:, -scores.shape[1] :]
    mistakes = np.count_nonzero(choose_classes(scores) != targets)
    return BatchLoss(-float(np.vdot(wanted, logs)), float(mistakes), gradient)


def log_probabilities(scores: Floats) -> Floats:
    """Samples × classes. Beside a single output, the negative class has the score zero."""
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    shifted = scores - scores.max(axis=1, keepdims=True)
    logs: Floats = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return logs


def dictionary_gradient(
    samples: Floats,
    dictionary: Floats,
    gram: Floats,
    codes: Any,
    code_gradients: Floats,
    damping: float = 0.0,
    reconstruction: float = 0.0,
) -> Floats:
    """The gradient of Σ loss + `reconstruction`·Σ LASSO objective over the samples.

    `gram` is D·Dᵀ + l2·I, `codes` is CSR, and `code_gradients` holds ∂loss/∂z for each stored
    entry of it. `damping` joins the diagonal of `gram`; at 0 the gradient is exact.
    """
    gradient, rows = np.zeros(dictionary.shape), SparseRows.of(codes)
    largest, adjoints = int(np.diff(rows.pointers).max()), code_gradients.copy()
    _solve_supports(gram, rows, damping, np.empty((largest, largest)), adjoints)
    _accumulate(read_only(samples), read_only(dictionary), rows, adjoints, reconstruction, gradient)
    return gradient


@_compiled
def _solve_supports(
    gram: Floats, codes: SparseRows, damping: float, factor: Floats, adjoints: Floats
) -> None:
    """Turn ∂loss/∂z into β in place, by Cholesky's method. A dependent atom gets β = 0."""
    pointers, indices, _ = codes
    for row in range(len(pointers) - 1):
        first, size = pointers[row], pointers[row + 1] - pointers[row]
        for i in range(size):
            atom = indices[first + i]
            pivot, entry = gram[atom, atom] + damping, adjoints[first + i]
            for j in range(i):
                total = gram[atom, indices[first + j]]
                for p in range(j):
                    total -= factor[i, p] * factor[j, p]
                # The diagonal holds reciprocals.
                factor[i, j] = total = total * factor[j, j]
                pivot -= total * total
                entry -= total * adjoints[first + j]
            factor[i, i] = 1 / np.sqrt(pivot) if pivot > _DEPENDENT * gram[atom, atom] else 0.0
            adjoints[first + i] = entry * factor[i, i]
        for i in range(size - 1, -1, -1):
            adjoints[first + i] = entry = adjoints[first + i] * factor[i, i]
            for j in range(i):
                adjoints[first + j] -= entry * factor[i, j]


@_compiled
def _accumulate(
    samples: Floats,
    dictionary: Floats,
    rows: SparseRows,
    adjoints: Floats,
    reconstruction: float,
    gradient: Floats,
) -> None:
    pointers, indices, codes = rows
    residual, pull = np.empty(samples.shape[1]), np.empty(samples.shape[1])
    for row in range(len(samples)):
        for c in range(len(residual)):
            residual[c], pull[c] = samples[row, c], 0.0
        for p in range(pointers[row], pointers[row + 1]):
            atom, code, adjoint = dictionary[indices[p]], codes[p], adjoints[p]
            for c in range(len(residual)):
                residual[c] -= code * atom[c]
                pull[c] += adjoint * atom[c]
        for p in range(pointers[row], pointers[row + 1]):
            total, code = gradient[indices[p]], codes[p]
            weight = adjoints[p] - reconstruction * code
            for c in range(len(residual)):
                total[c] += weight * residual[c] - code * pull[c]
