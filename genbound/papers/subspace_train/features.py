"""The random subspace, and the rows of a supersample as a model inside it sees them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dsyrk, dtrmm
from scipy.linalg.lapack import dpotrf, dtrtri

from genbound.operations.operation import Progress
from genbound.papers.subspace_train.schema import Setup
from genbound.sparse.model import unit_rows

Singles = NDArray[np.float32]

_BLOCK_ENTRIES = 1 << 18


def draw_stiefel(rows: int, columns: int, generator: np.random.Generator) -> Singles:
    """Θ with orthonormal columns, uniform among such: a Gaussian matrix's Q, by Cholesky."""
    basis = generator.standard_normal((rows, columns)).T
    # A nearly square Gaussian matrix is ill-conditioned; a second pass restores the lost digits.
    for _ in range(1 if rows >= 2 * columns else 2):
        factor, _ = dpotrf(dsyrk(1.0, basis, lower=1), lower=1, overwrite_a=1)
        inverse, _ = dtrtri(factor, lower=1, overwrite_c=1)
        basis = dtrmm(1.0, inverse, basis, lower=1, overwrite_b=1)
    return np.ascontiguousarray(basis.T, np.float32)


def lift(
    setup: Setup, rows: NDArray[np.intp], matrix: Singles | None, progress: Progress
) -> Singles:
    """The chosen rows, normalized and given their intercept as asked, times `matrix` if any."""
    x, normalize, width = setup.rows.x, setup.request.normalize, setup.layers[0][0]
    lifted = np.empty((len(rows), width if matrix is None else matrix.shape[1]), np.float32)
    size = 256 if x.info.sparse and matrix is not None else max(64, _BLOCK_ENTRIES // width)
    for start in range(0, len(rows), size):
        block = _singles(x.load()[rows[start : start + size]], normalize)
        if matrix is None:
            lifted[start : start + size, : x.shape[1]] = block.toarray() if x.info.sparse else block
        else:
            lifted[start : start + size] = block @ matrix[: x.shape[1]]
        progress(start / len(rows))
    if setup.request.bias and matrix is None:
        lifted[:, -1] = 1
    elif setup.request.bias and matrix is not None:
        lifted += matrix[-1]
    return lifted


@np.errstate(all="ignore")
def _singles(block: Any, normalize: bool) -> Any:
    """Dense or sparse rows in single precision."""
    singles = block.astype(np.float32)
    if not normalize:
        return singles
    if not isinstance(block, np.ndarray):
        rows = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
        norms = np.zeros(block.shape[0])
        np.hypot.at(norms, rows, block.data)
        singles.data[:] = block.data / np.where(norms > 0, norms, 1)[rows]
        return singles
    norms = np.sqrt(np.vecdot(singles, singles))
    singles *= 1 / norms[:, None]
    extreme = ~((norms > 1e-15) & (norms < 1e15))
    singles[extreme] = unit_rows(block[extreme].astype(np.float64))
    return singles
