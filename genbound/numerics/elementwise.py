"""Lets one formula serve a single number and a whole grid, and be quick on both.

Loading numba takes as long as thousands of interpreted calls, and first compiling takes seconds.
A command that computes one bound would spend most of its time on that. So a process runs its
kernels as plain Python until it has computed a set number of entries, and only then loads numba.
Both ways give the same bits, provided that no kernel calls `math.lgamma` or `math.hypot`, of which
Python has versions of its own.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from typing import Any, TypeAlias, cast

import numpy as np

from genbound.numerics.compiling import FunctionT, caching, compiled, one_process_at_a_time

# A number or an array. Numpy's stubs cannot say "an array exactly when an argument is one".
Values: TypeAlias = Any

_MAX_INTERPRETED_ENTRIES = 2500
_INTERPRETED_ENTRIES_IN_ALL = 60_000

_unregistered_steps: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_loaders: list[Callable[[], object]] = []


class _Interpreter:
    """Runs kernels as plain Python, until its allowance is spent."""

    # For `elementwise` kernels, which take up to 70 µs an entry.
    ufunc_entries_left = 2500
    # For `over_vector` kernels, which are interpreted only within `single_answer`.
    entries_left = 0

    def apply(
        self, kernel: Callable[..., Any], rows: int, work: int, arguments: tuple[Values, ...]
    ) -> Values:
        """The ufunc's answer; None if compiled code must give it."""
        arrays = [np.asarray(each, dtype=np.float64) for each in arguments]
        tables = [*np.broadcast_arrays(*arrays[:rows])]
        shape = np.broadcast(*(each[..., 0] for each in tables), *arrays[rows:]).shape
        entries = work * math.prod(shape) * (tables[0].shape[-1] if rows else 1)
        if entries > self.ufunc_entries_left:
            return None
        self.ufunc_entries_left -= entries
        tables = [np.broadcast_to(each, (*shape, each.shape[-1])) for each in tables]
        answers = np.empty(shape)
        flat = answers.reshape(-1)
        for i, (*numbers, _) in enumerate(np.broadcast(*arrays[rows:], answers)):
            if rows:
                lists = [each[np.unravel_index(i, shape)].tolist() for each in tables]
                kernel(*lists, *map(float, numbers), flat[i:])
            else:
                flat[i] = kernel(*map(float, numbers))
        return answers[()]


_interpreter = _Interpreter()


def step(function: FunctionT, **options: Any) -> FunctionT:
    """Marks a function that kernels call. Numba hears of it later: its import is slow."""
    _unregistered_steps.append((function, options))
    return function


def _load_numba() -> None:
    from numba.extending import register_jitable

    # From here on, another kernel costs little.
    _interpreter.ufunc_entries_left = 0
    with caching():
        while _unregistered_steps:
            function, options = _unregistered_steps.pop()
            register_jitable(error_model="numpy", **options)(function)


@cache
def _ufunc(kernel: Callable[..., Any], rows: int) -> Any:
    import numba

    _load_numba()
    arguments, number = kernel.__code__.co_argcount, numba.float64
    with caching() as cached:
        if not rows:
            return numba.vectorize([number(*[number] * arguments)], cache=cached)(kernel).ufunc
        numbers = arguments - rows - 1
        types = (*[number[:]] * rows, *[number] * numbers, number[:])
        layout = ",".join(["(n)"] * rows + ["()"] * numbers) + "->()"
        with one_process_at_a_time(kernel):
            return numba.guvectorize([types], layout, cache=cached)(kernel).ufunc


def elementwise(
    kernel: Callable[..., float | None], rows: int = 0, work: int = 1
) -> Callable[..., Values]:
    """A ufunc over floats, compiled or read from numba's cache once there is enough to compute.

    The first `rows` arguments are read a whole last axis at a time. A kernel that has any writes
    its answer to its last argument, an array of one entry. An entry of a slow kernel counts as
    `work` entries.
    """
    _loaders.append(partial(_ufunc, kernel, rows))
    # A search asks for many points twice. The interpreter's allowance limits this cache.
    interpreted = kernel if rows else cache(kernel)

    @wraps(kernel)
    @np.errstate(all="ignore")
    def apply(*arguments: Values) -> Values:
        if _interpreter.ufunc_entries_left > 0:
            # Python raises where compiled code goes on with an infinity or a NaN.
            with suppress(ArithmeticError, ValueError):
                if (answer := _interpreter.apply(interpreted, rows, work, arguments)) is not None:
                    return answer
        return _ufunc(kernel, rows)(*arguments)

    return apply


def over_vector(kernel: FunctionT, **options: Any) -> FunctionT:
    """`compiled`, once it is called, for a kernel of one contiguous vector and some floats."""

    @cache
    def load() -> Any:
        from numba import float64

        _load_numba()
        dispatcher: Any = compiled(**options)(kernel)
        dispatcher.compile((float64[::1], *[float64] * (kernel.__code__.co_argcount - 1)))
        return dispatcher

    @wraps(kernel)
    def apply(vector: Values, *numbers: float) -> Any:
        if len(vector) <= min(_interpreter.entries_left, _MAX_INTERPRETED_ENTRIES):
            _interpreter.entries_left -= len(vector)
            with suppress(ArithmeticError, ValueError), np.errstate(all="ignore"):
                return kernel(vector, *numbers)
        _interpreter.entries_left = 0
        return load()(vector, *numbers)

    _loaders.append(load)
    return cast("FunctionT", apply)


@contextmanager
def single_answer() -> Iterator[None]:
    """For a process that ends with this work, so that loading numba would pay off only once.

    It interprets for longer, and `over_vector` kernels too. Compiled code reorders their sums:
    either order is sound, but the last digits differ, so a process that goes on must keep to one.
    """
    _interpreter.entries_left = _INTERPRETED_ENTRIES_IN_ALL
    if _interpreter.ufunc_entries_left > 0:
        _interpreter.ufunc_entries_left = 15_000
    try:
        yield
    finally:
        _interpreter.entries_left = 0


def warm_up() -> None:
    """Compile or load every kernel now, so that no request waits for one."""
    for load in _loaders:
        load()


def where(condition: Values, chosen: Values, otherwise: Values) -> Values:
    """`numpy.where`, without its microseconds of overhead on a single number."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, chosen, otherwise)
    # A numpy float, because dividing by a Python zero raises.
    return np.float64(chosen if condition else otherwise)


def minimum(first: Values, second: Values) -> Values:
    """The smaller one, or NaN if `first` is NaN."""
    return where(second < first, second, first)


def maximum(first: Values, second: Values) -> Values:
    """The larger one, or NaN if `first` is NaN."""
    return where(second > first, second, first)
