"""Lets one formula serve a single number and a whole grid, and be quick on both."""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeAlias

import numba
import numpy as np

# A number or an array. Numpy's stubs cannot say "an array exactly when an argument is one".
Values: TypeAlias = Any

_compiling = threading.Lock()


def elementwise(kernel: Callable[..., float]) -> Callable[..., Values]:
    """A ufunc over floats, compiled or read from numba's cache when it is first called."""

    @cache
    def ufunc() -> Any:
        signature = numba.float64(*[numba.float64] * kernel.__code__.co_argcount)
        with _compiling:
            return numba.vectorize([signature], cache=True)(kernel).ufunc

    @wraps(kernel)
    @np.errstate(all="ignore")
    def apply(*arguments: Values) -> Values:
        return ufunc()(*arguments)

    return apply


def where(condition: Values, chosen: Values, otherwise: Values) -> Values:
    """`numpy.where`, without its microseconds of overhead on a single number."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, chosen, otherwise)
    return chosen if condition else otherwise


def minimum(first: Values, second: Values) -> Values:
    """The smaller one, or NaN if `first` is NaN."""
    return where(second < first, second, first)


def maximum(first: Values, second: Values) -> Values:
    """The larger one, or NaN if `first` is NaN."""
    return where(second > first, second, first)
