"""What the solver's kernels are written in: bare views of arrays, and short vectors of floats.

A view is an address and a row length. Unlike an array, it counts no references when it is passed
on, and checks neither bounds nor signs: callers pad their arrays, and keep them alive. Lanes stay
in SIMD registers, on any processor. LLVM vectorises plain loops, but it will not hold a tile of
sums in registers across an outer loop. Only `numba.extending` is used, which is public.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)
from numpy.typing import DTypeLike, NDArray

from genbound.numerics.compiling import FunctionT, compiled

# These exist only in compiled code. A view is indexed like an array, by one number or by two.
View: TypeAlias = Any
Lanes: TypeAlias = Any

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
# These features are part of the key of numba's cache, so cached code always agrees with this.
WIDE_REGISTERS = "+avx512f" in (
    binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES
)
_CACHE_LINE = 64
# Numba's decorators have no types.
_intrinsic: Callable[[Any], Any] = intrinsic(prefer_literal=True)
_ir: Any = ir
_LANE, _WORD = _ir.IntType(32), _ir.IntType(64)

# For functions that Python calls.
kernel = compiled()


def _part(**options: Any) -> Callable[[FunctionT], FunctionT]:
    return cast(Callable[[FunctionT], FunctionT], register_jitable(error_model="numpy", **options))


# For the parts of a kernel, which are compiled into their callers.
step = _part(forceinline=True)
# For a step whose sums LLVM may reorder, and so vectorise by itself.
reordering_step = _part(fastmath={"reassoc", "contract"})


@step
def padded(length: int, width: int) -> int:
    """`length`, rounded up to a multiple of `width`."""
    return -(-length // width) * width


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    buffer = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % _CACHE_LINE)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Numba compiles a kernel again for a read-only array, so every input is passed as one."""
    frozen = array.view()
    frozen.setflags(write=False)
    return frozen


class _ViewType(types.Type):
    """Numba's type for a view."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"View({dtype})")


class _LanesType(types.Type):
    """Numba's type for `width` numbers that are held in vector registers."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(_ViewType)
class _ViewModel(models.StructModel):
    """In machine code, a view is a pointer and a row length."""

    def __init__(self, manager: Any, kind: _ViewType) -> None:
        members = [("start", types.CPointer(kind.dtype)), ("row_length", types.int64)]
        super().__init__(manager, kind, members)  # type: ignore[no-untyped-call]


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    """In machine code, lanes are an LLVM vector."""

    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, _ir.VectorType(element, lanes.width))  # type: ignore[no-untyped-call]


def _is_tuple(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple)


def _as_view(kind: Any) -> Any:
    if _is_tuple(kind):
        return types.BaseTuple.from_types([*map(_as_view, kind)])
    return _ViewType(kind.dtype) if isinstance(kind, types.Array) else kind


def _make_view(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if _is_tuple(kind):
        members = [builder.extract_value(value, place) for place in range(len(kind))]
        parts = [_make_view(context, builder, *each) for each in zip(kind, members, strict=True)]
    elif isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        parts = [array.data, builder.extract_value(array.shape, kind.ndim - 1)]
    else:
        return value
    return _join(context, builder, _as_view(kind), parts)


def _join(context: Any, builder: Any, kind: Any, parts: list[Any]) -> Any:
    whole = context.get_value_type(kind)(None)
    for place, part in enumerate(parts):
        whole = builder.insert_value(whole, part, place)
    return whole


@_intrinsic
def view(_: Any, source: Any) -> Any:
    """A view of an array in C order, or a tuple with a view in place of each array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _make_view(context, builder, source, arguments[0])

    return _as_view(source)(source), emit


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A pointer to `view[index]`, those being the first two arguments."""
    (source, index), kind = arguments[:2], signature.args[1]
    if _is_tuple(kind):
        row, column = (
            context.cast(builder, builder.extract_value(index, axis), each, types.int64)
            for axis, each in enumerate(kind)
        )
        offset = builder.add(builder.mul(row, builder.extract_value(source, 1)), column)
    else:
        offset = context.cast(builder, index, kind, types.int64)
    return builder.gep(builder.extract_value(source, 0), [offset])


@type_callable(operator.getitem)
def _type_get(_: Any) -> Any:
    def element(source: Any, index: Any) -> Any:
        if not isinstance(source, _ViewType):
            return None
        # One type for all whole numbers, or each step would be compiled for each.
        return types.int64 if isinstance(source.dtype, types.Integer) else source.dtype

    return element


@type_callable(operator.setitem)
def _type_set(_: Any) -> Any:
    return lambda target, index, number: types.none if isinstance(target, _ViewType) else None


@lower_builtin(operator.getitem, _ViewType, types.Any)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    number = builder.load(_address(context, builder, signature, arguments))
    return context.cast(builder, number, signature.args[0].dtype, signature.return_type)


@lower_builtin(operator.setitem, _ViewType, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    number = context.cast(builder, arguments[2], signature.args[2], signature.args[0].dtype)
    builder.store(number, _address(context, builder, signature, arguments))


@_intrinsic
def at(_: Any, source: Any, index: Any) -> Any:
    """The view from `source[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments)
        return builder.insert_value(arguments[0], start, 0)

    return source(source, index), emit


@_intrinsic
def carve(_: Any, space: Any, index: Any, dtype: Any, row_length: Any) -> Any:
    """A view of another type, from the first cache line at or after `space[index]`."""
    kind = _ViewType(dtype.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.ptrtoint(_address(context, builder, signature, arguments), _WORD)
        aligned = builder.and_(builder.add(address, _WORD(_CACHE_LINE - 1)), _WORD(-_CACHE_LINE))
        start = builder.inttoptr(aligned, context.get_value_type(kind).elements[0])
        return _join(context, builder, kind, [start, arguments[3]])

    return kind(space, index, dtype, types.int64), emit


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _LanesType) -> Any:
    """`value` as lanes: a number is repeated in each."""
    if isinstance(kind, _LanesType):
        return value
    blank = context.get_value_type(lanes)(_ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, lanes.dtype), _LANE(0))
    return builder.shuffle_vector(first, blank, _ir.VectorType(_LANE, lanes.width)(None))


def _keep_rolled(builder: Any) -> None:
    """An empty instruction, which stops LLVM from unrolling the loop around it.

    Loops over lanes are short, and full already. Unrolled, they mispredict and spill registers.
    """
    builder.asm(_ir.FunctionType(_ir.VoidType(), []), "", "", [], side_effect=True)


@_intrinsic
def keep_rolled(_: Any) -> Any:
    """For a short loop over plain numbers. `load` and `store` do this by themselves."""
    return types.none(), lambda _, builder, *__: _keep_rolled(builder)


@_intrinsic
def prefetch(_: Any, source: Any, index: Any) -> Any:
    """Start to fetch `source[index]` into the cache. It need not exist."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte = _ir.IntType(8).as_pointer()
        kind = _ir.FunctionType(_ir.VoidType(), [byte, _LANE, _LANE, _LANE])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        address = builder.bitcast(_address(context, builder, signature, arguments), byte)
        builder.call(fetch, [address, _LANE(0), _LANE(2), _LANE(1)])

    return types.none(source, index), emit


@_intrinsic
def load(_: Any, source: Any, index: Any, width: Any) -> Any:
    """`width` numbers from `source[index]` on. Here and below, the width is a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = _LanesType(source.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _keep_rolled(builder)
        start = _address(context, builder, signature, arguments)
        pointer = builder.bitcast(start, context.get_value_type(lanes).as_pointer())
        return builder.load(pointer, align=1)

    return lanes(source, index, width), emit


@_intrinsic
def gather(_: Any, source: Any, places: Any, width: Any) -> Any:
    """`source[places[0]]`, `source[places[1]]` and so on."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = _LanesType(source.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers, indices = (builder.extract_value(each, 0) for each in arguments[:2])
        result = context.get_value_type(lanes)(None)
        for lane in map(_LANE, range(lanes.width)):
            place = builder.load(builder.gep(indices, [lane]))
            number = builder.load(builder.gep(numbers, [place]))
            result = builder.insert_element(result, number, lane)
        return result

    return lanes(source, places, width), emit


@_intrinsic
def store(_: Any, target: Any, index: Any, lanes: Any) -> Any:
    """Write the lanes from `target[index]` on, in the target's precision."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _keep_rolled(builder)
        stored = context.get_value_type(_LanesType(target.dtype, lanes.width))
        start = _address(context, builder, signature, arguments)
        pointer = builder.bitcast(start, stored.as_pointer())
        builder.store(builder.fptrunc(arguments[2], stored), pointer, align=1)

    return types.none(target, index, lanes), emit


@_intrinsic
def zeros(_: Any, like: Any, width: Any) -> Any:
    """Zeros in the precision of a view."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = _LanesType(like.dtype, width.literal_value)
    return lanes(like, width), lambda context, *_: context.get_value_type(lanes)(None)


def _lanewise(operation: Callable[..., Any]) -> Any:
    """Emits an operation on lanes, of whose operands some may be plain numbers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, operands = signature.return_type, zip(arguments, signature.args, strict=True)
        return operation(builder, *(_spread(context, builder, *each, lanes) for each in operands))

    return emit


def _either_lanes(left: Any, right: Any) -> _LanesType | None:
    return next((kind for kind in (left, right) if isinstance(kind, _LanesType)), None)


def _define(symbol: Any, instruction: str) -> None:
    def operate(builder: Any, left: Any, right: Any) -> Any:
        if isinstance(left.type.element, _ir.IntType):
            return getattr(builder, instruction)(left, right)
        # `contract` lets a product and a sum fuse. Sums are never reordered.
        return getattr(builder, f"f{instruction}")(left, right, flags=["contract"])

    type_callable(symbol)(lambda _: _either_lanes)
    lower_builtin(symbol, _LanesType, types.Any)(_lanewise(operate))
    lower_builtin(symbol, types.Number, _LanesType)(_lanewise(operate))


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
_define(operator.truediv, "div")


def _choose(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return _choose(builder, left, right, left, right)


@_intrinsic
def if_above(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then if left > right else otherwise`."""
    return left(left, right, then, otherwise), _lanewise(_choose)


@_intrinsic
def greater(_: Any, left: Any, right: Any) -> Any:
    """The greater in each lane, and `right` where `left` is NaN."""
    return left(left, right), _lanewise(_greater)


def _reduction(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """Folds lanes into one number, half against half."""

    def emit(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (half := value.type.count // 2) > 0:
            picks = _ir.VectorType(_LANE, half)
            low, high = (picks(list(range(start, start + half))) for start in (0, half))
            halves = (builder.shuffle_vector(value, value, pick) for pick in (low, high))
            value = operation(builder, *halves)
        return builder.extract_element(value, _LANE(0))

    return _intrinsic(lambda _, lanes: (lanes.dtype(lanes), emit))


total = _reduction(lambda builder, left, right: builder.fadd(left, right))
largest = _reduction(_greater)


@_intrinsic
def lane(_: Any, lanes: Any, place: Any) -> Any:
    """The number in one lane."""
    return lanes.dtype(lanes, types.int64), lambda _, builder, __, xs: builder.extract_element(*xs)


def _words(context: Any, builder: Any, word: Any, lanes: _LanesType) -> Any:
    """An int64, repeated in integers as wide as the lanes."""
    integers = _LanesType(types.Integer.from_bitwidth(lanes.dtype.bitwidth), lanes.width)
    return _spread(context, builder, word, types.int64, integers)


@_intrinsic
def magnitude(_: Any, lanes: Any, keep_sign: Any) -> Any:
    """The absolute values, or with `keep_sign` the lanes as they are."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kept = builder.select(arguments[1], _WORD(-1), _WORD(2 ** (lanes.dtype.bitwidth - 1) - 1))
        kept = _words(context, builder, kept, lanes)
        bits = builder.and_(builder.bitcast(arguments[0], kept.type), kept)
        return builder.bitcast(bits, arguments[0].type)

    return lanes(lanes, types.boolean), emit


def _replacement(comparison: str) -> Any:
    """(lanes, place, other): `other` in each lane whose number compares so with `place`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (lanes, _, kind), (old, place, other) = signature.args, arguments
        places = _words(context, builder, place, lanes)
        here = builder.icmp_signed(comparison, places.type(list(range(lanes.width))), places)
        return builder.select(here, _spread(context, builder, other, kind, lanes), old)

    return _intrinsic(lambda _, lanes, place, other: (lanes(lanes, types.int64, other), emit))


replaced_at = _replacement("==")
replaced_from = _replacement(">=")


@_intrinsic
def nonzero_bits(_: Any, lanes: Any) -> Any:
    """A word whose bit i says whether lane i differs from zero, as NaN does."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real = lanes.dtype in types.real_domain
        compare = builder.fcmp_unordered if real else builder.icmp_signed
        flags = compare("!=", arguments[0], arguments[0].type(None))
        return builder.zext(builder.bitcast(flags, _ir.IntType(lanes.width)), _WORD)

    return types.int64(lanes), emit


@_intrinsic
def labelled(_: Any, lanes: Any, first: Any, labels: Any) -> Any:
    """The lanes with `first`, `first + 1`… in their last bits, so a maximum says where it is.

    `labels` is a power of two above every label.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _words(context, builder, arguments[1], lanes)
        kept = _words(context, builder, builder.neg(arguments[2]), lanes)
        bits = builder.and_(builder.bitcast(arguments[0], kept.type), kept)
        places = builder.add(start, start.type(list(range(lanes.width))))
        return builder.bitcast(builder.or_(bits, places), arguments[0].type)

    return lanes(lanes, types.int64, types.int64), emit


@_intrinsic
def unlabelled(_: Any, number: Any, labels: Any) -> Any:
    """The value, rounded towards zero, and the label of a number that `labelled` gave."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], _ir.IntType(number.bitwidth))
        kept = builder.trunc(builder.neg(arguments[1]), bits.type)
        value = builder.bitcast(builder.and_(bits, kept), arguments[0].type)
        label = builder.zext(builder.and_(bits, builder.not_(kept)), _WORD)
        parts = [builder.fpext(value, _ir.DoubleType()), label]
        return _join(context, builder, signature.return_type, parts)

    return types.Tuple([types.float64, types.int64])(number, types.int64), emit
