"""SIMD vectors, here called *lanes*, which compiled loops keep in registers.

Left to itself the compiler vectorises only an innermost loop, so a sum over features would pass
through memory at every term. Lanes are LLVM's own vectors, which it maps to whatever instructions
the processor has. Each operation is stated in NumPy, and then as the code that numba emits for it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.polynomial import chebyshev

# Four to eight registers: fewer would wait for one another's results, and more would spill.
_BYTES = 256
_CACHE_LINE = 64
_INVERTER = 0x7EF311C7
TAGS = 4096
"""How many places `tagged` can tell apart. They leave a number 12 bits of its own."""
_KEPT = ("nnan",)  # an operation with no flag of its own would get numba's, and be reordered

ROOMY = bool(binding.get_host_cpu_features().get("avx512f"))
"""Whether the registers hold five sets of lanes at once."""


def aligned_zeros(size: int, like: Any) -> Any:
    """Zeros that start a cache line. A load across two lines takes twice as long."""
    spare = np.zeros(size + _CACHE_LINE, like.dtype)
    start = (_CACHE_LINE - np.intp(spare.ctypes.data % _CACHE_LINE)) // like.itemsize
    return spare[start : start + size]


def count(array: Any) -> int:
    """How many numbers of the array's type fill the lanes."""
    return int(_BYTES // array.itemsize)


def load(array: Any, start: Any) -> Any:
    """The numbers from this place on, in C order. No bounds are checked."""
    return array.flat[start : start + count(array)]


def store(array: Any, start: int, lanes: Any) -> None:
    """The reverse of `load`."""
    array.flat[start : start + len(lanes)] = lanes


def prefetch(array: Any, index: int) -> None:
    """Start fetching an entry's cache line. An index beyond the end does no harm."""


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """a·b + c, where b is lanes. A single number stands for itself in every lane."""
    return a * b + c


def exp2(x: Any) -> Any:
    """2^x to rounding, for x ≤ 0."""
    return np.exp2(x)


def tanh(x: Any) -> Any:
    """tanh x to rounding."""
    return np.tanh(x)


def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane."""
    return np.maximum(a, b)


def largest(x: Any) -> Any:
    """The largest of the lanes."""
    return x.max()


def dot(a: Any, b: Any) -> Any:
    """The sum of a·b over the lanes."""
    return (a * b).sum()


def approximate_inverse(x: Any) -> Any:
    """1/x to 12%, for x > 0 in float32: negating the exponent's bits is faster than dividing."""
    return (_INVERTER - x.view(np.int32)).view(np.float32)


def tagged(x: Any, start: int) -> Any:
    """float32 with each lane's place in its last bits, so that a maximum tells where it was."""
    return (x.view(np.int32) & -TAGS | start + np.arange(len(x), dtype=np.int32)).view(np.float32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * _BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _emits(operation: Any, result: Callable[..., Any]) -> Callable[[Any], Any]:
    """Decorates what emits an operation's code. `result` gives its type from the arguments'."""
    type_callable(operation)(lambda _: result)
    return lower_builtin(operation, types.VarArg(types.Any))  # type: ignore[no-any-return]


def _address(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


@_emits(count, lambda array: types.intp)
def _emit_count(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.get_constant(types.intp, _Lanes(signature.args[0].dtype).count)


@_emits(load, lambda array, start: _Lanes(array.dtype))
def _emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature.args[0], *values), align=4)


@_emits(store, lambda array, start, lanes: types.none)
def _emit_store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature.args[0], *values[:2]), align=4)
    return context.get_dummy_value()


@_emits(prefetch, lambda array, index: types.none)
def _emit_prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    pointer, number = cgutils.voidptr_t, cgutils.int32_t
    kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
    address = builder.bitcast(builder.gep(data, [values[1]]), pointer)
    hint = [number(0), number(3), number(1)]  # for reading, into every cache, as data
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, *hint])
    return context.get_dummy_value()


@_emits(multiply_add, lambda a, b, c: b)
def _emit_multiply_add(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes, vector = signature.return_type, values[1].type

    def spread(value: Any, kind: Any) -> Any:
        if kind == lanes:
            return value
        number = context.cast(builder, value, kind, lanes.dtype)
        first = builder.insert_element(vector(None), number, cgutils.int32_t(0))
        zeros = ir.VectorType(cgutils.int32_t, vector.count)(None)
        return builder.shuffle_vector(first, first, zeros)

    return _fused(builder, *map(spread, values, signature.args))


@_emits(exp2, lambda x: x)
def _emit_exp2(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _by_halves(builder, _exp2, values[0], signature.return_type.dtype.bitwidth)


@_emits(tanh, lambda x: x)
def _emit_tanh(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _by_halves(builder, _tanh, values[0], signature.return_type.dtype.bitwidth)


@_emits(maximum, lambda a, b: a)
def _emit_maximum(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", *values), *values)


@_emits(largest, lambda x: x.dtype)
def _emit_largest(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    x = values[0]
    while x.type.count > 1:
        x = _emit_maximum(context, builder, None, _halves(builder, x))
    return builder.extract_element(x, cgutils.int32_t(0))


@_emits(dot, lambda a, b: a.dtype)
def _emit_dot(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (a, c), (b, d) = (_halves(builder, x) for x in values)
    x = _fused(builder, a, b, builder.fmul(c, d, flags=_KEPT))
    while x.type.count > 1:
        x = builder.fadd(*_halves(builder, x), flags=_KEPT)
    return builder.extract_element(x, cgutils.int32_t(0))


@_emits(approximate_inverse, lambda x: x)
def _emit_approximate_inverse(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    x, integer = values[0], ir.VectorType(cgutils.int32_t, values[0].type.count)
    return builder.bitcast(builder.sub(integer(_INVERTER), builder.bitcast(x, integer)), x.type)


@_emits(tagged, lambda x, start: x)
def _emit_tagged(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (x, start), size = values, values[0].type.count
    integer, start = ir.VectorType(cgutils.int32_t, size), builder.trunc(start, cgutils.int32_t)
    first = builder.insert_element(integer(None), start, cgutils.int32_t(0))
    places = builder.add(_pick(builder, first, first, [0] * size), integer(list(range(size))))
    kept = builder.and_(builder.bitcast(x, integer), integer(-TAGS))
    return builder.bitcast(builder.or_(kept, places), x.type)


def _pick(builder: Any, a: Any, b: Any, places: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, len(places))(list(places)))


def _halves(builder: Any, x: Any) -> list[Any]:
    size = x.type.count
    return [_pick(builder, x, x, half) for half in (range(size // 2), range(size // 2, size))]


def _by_halves(builder: Any, emit: Any, x: Any, bits: int) -> Any:
    """One half after the other: all at once needs more than the 16 registers of AVX2."""
    low, high = (emit(builder, half, bits) for half in _halves(builder, x))
    return _pick(builder, low, high, range(x.type.count))


def _exp2(builder: Any, x: Any, bits: int) -> Any:
    """2^x = 2^whole · 2^fraction, by a shift into the exponent's bits."""
    real, (shift, fraction, slope) = x.type, _split(builder, x, bits)
    power = builder.bitcast(_fused(builder, slope, fraction, real(1.0)), shift.type)
    floor = real(-60.0 if bits == 32 else -700.0)  # then 0, since subnormal numbers are slow
    value = builder.bitcast(builder.add(power, shift), real)
    return builder.select(builder.fcmp_ordered(">", x, floor), value, real(None))


def _tanh(builder: Any, x: Any, bits: int) -> Any:
    """e/(e + 2), where e = exp(2x) − 1 is formed so that it keeps its digits near 0."""
    real, one = x.type, x.type(1.0)
    x = builder.fmul(x, real(2 / math.log(2)))
    for beyond, limit in ((">", real(60.0)), ("<", real(-60.0))):
        x = builder.select(builder.fcmp_ordered(beyond, x, limit), limit, x)
    shift, fraction, slope = _split(builder, x, bits)
    whole = builder.bitcast(builder.add(builder.bitcast(one, shift.type), shift), real)
    rest = builder.fmul(slope, fraction, flags=_KEPT)
    e = _fused(builder, whole, rest, builder.fsub(whole, one, flags=_KEPT))
    return builder.fdiv(e, builder.fadd(e, real(2.0), flags=_KEPT), flags=_KEPT)


def _split(builder: Any, x: Any, bits: int) -> tuple[Any, Any, Any]:
    """x's nearest whole number in the exponent's bits, the rest r, and (2^r − 1)/r."""
    real, integer = x.type, ir.VectorType(ir.IntType(bits), x.type.count)
    degree, mantissa = (4, 23) if bits == 32 else (10, 52)
    # Adding this rounds x to a whole number, and leaves that in the low bits, ready to shift.
    rounder = real(1.5 * 2**mantissa)
    rounded = builder.fadd(x, rounder, flags=_KEPT)
    fraction = builder.fsub(x, builder.fsub(rounded, rounder, flags=_KEPT), flags=_KEPT)
    slope, *series = map(real, _series(degree))
    for coefficient in series:
        slope = _fused(builder, slope, fraction, coefficient)
    return builder.shl(builder.bitcast(rounded, integer), integer(mantissa)), fraction, slope


def _series(degree: int) -> list[float]:
    """(2^r − 1)/r for |r| ≤ ½, highest power first: Taylor's series, shortened by Chebyshev's."""
    taylor = [math.log(2) ** k / math.factorial(k) / 2 ** (k - 1) for k in range(1, 20)]
    tail = chebyshev.poly2cheb([0] * (degree + 1) + taylor[degree + 1 :])
    powers = taylor[: degree + 1] + chebyshev.cheb2poly(tail[: degree + 1])
    return [float(powers[k]) * 2**k for k in range(degree, -1, -1)]


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has it."""
    return builder.fadd(builder.fmul(a, b, flags=("contract",)), c, flags=("contract",))
