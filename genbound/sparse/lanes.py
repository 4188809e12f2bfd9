"""Short vectors of floats that numba keeps in SIMD registers, on any processor.

LLVM vectorises plain loops, but it will not hold a tile of sums in registers across an outer loop,
which is what the solver's products need. Nothing here checks bounds: callers pad their arrays.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
_CACHE_LINE = 64
# Numba's decorators have no types.
_intrinsic: Callable[[Any], Any] = intrinsic(prefer_literal=True)


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing, and so need not count references to arrays."""
    options: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    compiled: Function = njit(cache=True, nogil=True, **options)(function)
    return compiled


def step(function: Function) -> Function:
    """Compile a part of a kernel into its caller. Python cannot call it."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiled: Function = njit(error_model="numpy", forceinline=True, **options)(function)
    return compiled


def padded(length: int, width: int) -> int:
    return -(-length // width) * width


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    buffer = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % _CACHE_LINE)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Lanes) -> Any:
    """A pointer to the lanes at `array[index]`, those being the first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    if isinstance(index_type, types.BaseTuple):
        index = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    else:
        index = zip([arguments[1]], [index_type], strict=True)
    offsets = [context.cast(builder, value, kind, types.intp) for value, kind in index]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, offsets)
    return builder.bitcast(pointer, context.get_value_type(lanes).as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """`value` as lanes: a number is repeated in each."""
    if isinstance(kind, Lanes):
        return value
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), lanes.width)(None))


@_intrinsic
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    """`width` numbers from `array[index]` on. The width is a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = Lanes(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, lanes), align=1)

    return lanes(array, index, width), emit


@_intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the cost of allowing for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, Lanes(array.dtype, 1))
        return builder.load(builder.bitcast(address, address.type.pointee.element.as_pointer()))

    return array.dtype(array, index), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write the lanes from `array[index]` on, in the array's precision."""
    stored = Lanes(array.dtype, lanes.width)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        convert = builder.fptrunc if array.dtype < lanes.dtype else builder.fpext
        value = convert(arguments[2], context.get_value_type(stored))
        builder.store(value, _address(context, builder, signature, arguments, stored), align=1)

    return types.none(array, index, lanes), emit


@_intrinsic
def zeros(_: Any, array: Any, width: Any) -> Any:
    """Zeros in the precision of `array`."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = Lanes(array.dtype, width.literal_value)
    return lanes(array, width), lambda context, *_: context.get_value_type(lanes)(None)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _lanewise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two operands, of which one may be a plain number."""

    def typer(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = zip(arguments, signature.args, strict=True)
            return operation(builder, *(_spread(context, builder, *o, lanes) for o in operands))

        return lanes(left, right), emit

    return _intrinsic(typer)


def _define(symbol: Any, instruction: str) -> None:
    # `contract` lets a product and a sum fuse. Sums are never reordered.
    apply = _lanewise(lambda builder, *xs: getattr(builder, instruction)(*xs, flags=["contract"]))

    @overload(symbol, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
greater = _lanewise(_greater)


def _reduction(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """Folds lanes into one number, half against half."""

    def emit(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (half := value.type.count // 2) > 0:
            picks = ir.VectorType(ir.IntType(32), half)
            low, high = (picks(list(range(start, start + half))) for start in (0, half))
            halves = (builder.shuffle_vector(value, value, pick) for pick in (low, high))
            value = operation(builder, *halves)
        return builder.extract_element(value, ir.IntType(32)(0))

    return _intrinsic(lambda _, lanes: (lanes.dtype(lanes), emit))


total = _reduction(lambda builder, left, right: builder.fadd(left, right))
largest = _reduction(_greater)


@_intrinsic
def magnitude(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(ir.IntType(lanes.dtype.bitwidth), lanes.width)
        unsigned = words([2 ** (lanes.dtype.bitwidth - 1) - 1] * lanes.width)
        bits = builder.and_(builder.bitcast(arguments[0], words), unsigned)
        return builder.bitcast(bits, arguments[0].type)

    return lanes(lanes), emit
