"""What is recorded about an array, so that requests are checked without loading it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from genbound.errors import InvalidInput
from genbound.fields import Model

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Values: TypeAlias = "NDArray[Any] | csr_array[Any, tuple[int, int]]"
Categories: TypeAlias = tuple[NDArray[Any], NDArray[np.intp]]

MAX_LABELS = 1000
MAX_LABEL_LENGTH = 256
MAX_AXES = 4
_BLOCK = 1 << 16


class ArrayInfo(Model):
    """An array's shape, type, range and hash."""

    shape: list[int]
    dtype: str = Field(description="A numpy type name, or `text`.")
    sparse: bool = False
    digest: str = Field(description="A hash of the shape and the values, whatever their type.")
    finite: bool = True
    integral: bool = False
    minimum: float | None = None
    maximum: float | None = None
    norm: float | None = Field(None, description="The Euclidean norm of all the entries.")
    largest_row_norm: float | None = Field(None, description="Of a matrix.")
    longest_row: int | None = Field(None, description="The row that has that norm, from 0.")
    label_counts: dict[str, int] | None = Field(
        None, description=f"Of a vector of text or whole numbers with at most {MAX_LABELS} values."
    )
    columns: list[str] | None = Field(None, description="The names along its last axis.")


class Cells:
    """An array's values and its facts, each of which is worked out when it is first asked for.

    `source` is the values, or a function that loads them. Text may come `coded` as well.
    """

    def __init__(
        self,
        source: "Values | Callable[[], Values]",
        shape: Sequence[int],
        info: ArrayInfo | None = None,
        coded: Callable[[], Categories] | None = None,
    ) -> None:
        self._source, self.shape, self._info, self._coded = source, tuple(shape), info, coded

    @cached_property
    def values(self) -> Values:
        return self._source() if callable(self._source) else self._source

    @cached_property
    def info(self) -> ArrayInfo:
        if self._info is not None:
            return self._info
        return describe_text(*self.categories) if self._coded else describe(self.values)

    @cached_property
    def categories(self) -> Categories:
        return self._coded() if self._coded else categories(np.asarray(self.values))


def is_sparse(values: Any) -> bool:
    """Asks without importing SciPy, which would take longer than most commands do."""
    return hasattr(values, "tocsr")


def refuse_masked(values: Any) -> None:
    """Refuse a masked entry, at any depth of lists: numpy would unmask it."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InvalidInput(
            "",
            "has masked entries, whose hidden values would count; fill them, or leave them out "
            "of every array",
            code="missing_values",
        )
    level = [values] if _is_nesting(values) else []
    for _ in range(MAX_AXES + 1):
        kinds = set(map(type, chain.from_iterable(level)))
        if not any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
            return
        for masked in filter(np.ma.isMaskedArray, chain.from_iterable(level)):
            refuse_masked(masked)
        level = list(filter(_is_nesting, chain.from_iterable(level)))


def _is_nesting(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == object and value.ndim > 0
    return isinstance(value, list | tuple)


def plain(values: Any) -> NDArray[Any]:
    """Anything array-like as a numpy array, even a tensor on a GPU or one that requires grad."""
    refuse_masked(values)
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        # numpy lacks this type.
        values = values.float() if "bfloat16" in str(values.dtype) else values
    return np.asarray(values)


def as_storable(values: Any) -> Values:
    """Return `values` in a form that can be stored, or raise ValueError with the reason."""
    if is_sparse(values):
        return _storable_sparse(values)
    array = plain(values)
    if not 1 <= array.ndim <= MAX_AXES:
        raise ValueError(f"an array needs 1 to {MAX_AXES} axes, not {array.ndim}")
    if array.dtype.kind in "US":
        if array.ndim != 1 or array.itemsize > 4 * MAX_LABEL_LENGTH:
            raise ValueError(
                f"text must be one list of labels of up to {MAX_LABEL_LENGTH} characters"
            )
        return array.astype(str, copy=False)
    return _storable_numbers(array)


def _storable_sparse(values: Any) -> Values:
    from scipy.sparse import csr_array

    if values.ndim != 2:
        raise ValueError("a sparse array needs 2 axes")
    matrix: csr_array[Any, tuple[int, int]] = csr_array(values)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.data = _storable_numbers(matrix.data)
    return matrix


def _storable_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise ValueError(f"the type {array.dtype} is not supported; save real numbers or text")
    wide_integers = array.dtype.kind in "iu" and array.itemsize == 8 and array.size
    if wide_integers and max(-int(array.min()), int(array.max())) > 2**53:
        raise ValueError("integers beyond 2^53 lose digits as floats; rescale them or send text")
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    if array.dtype.kind == "f" and array.itemsize == 2:
        return array.astype(np.float32)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def parts_of(values: Values) -> list[NDArray[Any]]:
    """The dense arrays that hold the values: one, or the three of a CSR matrix."""
    if isinstance(values, np.ndarray):
        return [values]
    return [values.data, values.indices, values.indptr]


def categories(labels: NDArray[Any]) -> Categories:
    """The sorted classes, and each label's place among them."""
    if labels.dtype == np.intp and labels.ndim == 1 and 0 <= labels.min() <= labels.max() < 2**16:
        # The usual labels, which are ten times faster to count than to sort.
        occurs = np.bincount(labels) > 0
        return np.flatnonzero(occurs), labels if occurs.all() else (np.cumsum(occurs) - 1)[labels]
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels)


def describe_text(classes: NDArray[Any], codes: NDArray[np.intp]) -> ArrayInfo:
    """The facts of a vector of text, from its `categories`."""
    words, counts = classes.tolist(), None
    # This is the `repr` of the list of labels, without a call for each row.
    text = ", ".join(np.array(list(map(repr, words)), object)[codes].tolist())
    if len(words) <= MAX_LABELS:
        counts = dict(zip(words, np.bincount(codes).tolist(), strict=True))
    digest = hashlib.sha256(f"[{text}]".encode()).hexdigest()
    return ArrayInfo(shape=[len(codes)], dtype="text", digest=digest, label_counts=counts)


def describe(values: Values) -> ArrayInfo:
    """The facts of an array."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        return describe_text(*categories(values))
    stored = values if isinstance(values, np.ndarray) else values.data
    facts: dict[str, Any] = {"finite": True}
    if stored.size:
        facts = _value_facts(values, stored)
    return ArrayInfo(
        shape=list(values.shape),
        dtype=values.dtype.name,
        sparse=is_sparse(values),
        digest=_digest(values, _fits_bytes(facts)),
        **({"minimum": 0.0, "maximum": 0.0, "norm": 0.0, "largest_row_norm": 0.0} | facts),
    )


def named_digest(info: ArrayInfo) -> str:
    """A hash of the values and of their columns' names."""
    if info.columns is None:
        return info.digest
    return hashlib.sha256(repr((info.digest, info.columns)).encode()).hexdigest()


def dataset_id(arrays: Mapping[str, ArrayInfo]) -> str:
    """The id under which these arrays are stored."""
    listing = repr(sorted((name, named_digest(info)) for name, info in arrays.items()))
    return hashlib.sha256(listing.encode()).hexdigest()[:32]


def _value_facts(values: Values, stored: NDArray[Any]) -> dict[str, Any]:
    low, high = float(stored.min()), float(stored.max())
    if not np.isfinite([low, high]).all():
        return {"finite": False} | dict.fromkeys(["minimum", "maximum", "norm", "largest_row_norm"])
    if stored.size < np.prod(values.shape, dtype=float):
        low, high = min(low, 0.0), max(high, 0.0)
    integral = stored.dtype.kind != "f" or all((b == np.rint(b)).all() for b in _blocks(stored))
    facts = {"minimum": low, "maximum": high, "integral": integral, "largest_row_norm": None}
    facts |= _norms(values, max(-low, high))
    if values.ndim == 1 and _fits_bytes(facts):
        counts = np.bincount(stored.astype(np.uint8, copy=False)).tolist()
        return facts | {"label_counts": {str(v): n for v, n in enumerate(counts) if n}}
    if values.ndim == 1 and integral and max(-low, high) <= 2**53:
        return facts | {"label_counts": _label_counts(stored.astype(np.int64))}
    return facts


def _norms(values: Values, largest: float) -> dict[str, Any]:
    # Dividing by a power of two is exact, and keeps the squares of extreme values in range.
    scale = 1.0 if 1e-100 < largest < 1e100 else float(np.ldexp(0.5, np.frexp(largest)[1]))
    if not isinstance(values, np.ndarray):
        filled = np.flatnonzero(np.diff(values.indptr))
        squares: NDArray[Any] = np.zeros(values.shape[0])
        entries = np.divide(values.data, scale, dtype=np.float64)
        squares[filled] = np.add.reduceat(entries * entries, values.indptr[filled])
    elif values.ndim != 2 and largest == 1 and values.dtype.kind != "f":
        # Every entry is 0 or ±1, as in masks and 0-1 losses.
        squares = np.array([np.count_nonzero(values)], float)
    else:
        scaled = (block if scale == 1 else block / scale for block in _blocks(values))
        rows = (block.reshape(len(block) if values.ndim == 2 else 1, -1) for block in scaled)
        squares = np.concatenate([np.einsum("ij,ij->i", block, block) for block in rows])
    row = int(squares.argmax())
    norm, longest = (
        min(float(np.sqrt(square)) * scale, float(np.finfo(float).max))
        for square in (squares.sum(), squares[row])
    )
    return {"norm": norm} | (
        {"largest_row_norm": longest, "longest_row": row} if values.ndim == 2 else {}
    )


def _label_counts(labels: NDArray[Any]) -> dict[str, int] | None:
    names, counts = np.unique(labels, return_counts=True)
    if len(names) > MAX_LABELS:
        return None
    return dict(zip(map(str, names.tolist()), counts.tolist(), strict=True))


def _fits_bytes(facts: Mapping[str, Any]) -> bool:
    return bool(facts.get("integral") and facts["minimum"] >= 0 and facts["maximum"] <= 255)


def _digest(values: Values, fits_bytes: bool) -> str:
    """Pixels, masks and labels are hashed as bytes, whatever their type, and all else as floats."""
    if fits_bytes and isinstance(values, np.ndarray):
        digest = hashlib.sha256(repr((values.shape, "bytes")).encode())
        digest.update(np.ascontiguousarray(values, np.uint8).data)
        return digest.hexdigest()
    digest = hashlib.sha256(repr((values.shape, is_sparse(values))).encode())
    for part in parts_of(values):
        for block in _blocks(part):
            # Adding zero turns −0 into 0.
            digest.update((block + 0.0).data)
    return digest.hexdigest()


def _blocks(array: NDArray[Any]) -> Iterator[NDArray[np.float64]]:
    """Runs of whole rows as C-ordered float64, small enough to stay in the processor's cache."""
    if array.size:
        rows = max(1, _BLOCK * len(array) // array.size)
        for start in range(0, len(array), rows):
            yield np.ascontiguousarray(array[start : start + rows], dtype=np.float64)
