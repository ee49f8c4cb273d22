"""Vectors of 64 bytes for numba kernels, which LLVM maps to whatever SIMD the processor has.

numba widens byte arithmetic to 64 bits, and its loops then run several times slower. On these vectors
`+` and `-` saturate at 255 and 0. Positions are flat indices into contiguous uint8 arrays, unchecked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

LANES = 64
_BYTE = ir.IntType(8)
_VECTOR = ir.VectorType(_BYTE, LANES)


class _Bytes(types.Type):  # type: ignore[misc]
    """numba's name for the vector."""


_BYTES = _Bytes("bytes64")
register_model(_Bytes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _unary(result: Any, emit: Callable[..., Any]) -> Any:
    """A kernel's function that is the instructions `emit(builder, a)`. No `result` means a's own type."""
    return intrinsic(lambda _, a: ((result or a)(a), lambda _, builder, __, args: emit(builder, *args)))


def _binary(result: Any, emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (result(a, b), lambda _, builder, __, args: emit(builder, *args)))


def _llvm(name: str, result: Any = None) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        signature = ir.FunctionType(result or kind, [value.type for value in values])
        suffix = f"v{LANES}i8" if kind == _VECTOR else kind
        return builder.call(
            get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), values
        )

    return emit


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), builder.trunc(value, _BYTE), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _first_equal(builder: Any, a: Any, b: Any) -> Any:
    mask = builder.bitcast(builder.icmp_unsigned("==", a, b), ir.IntType(LANES))
    return builder.cttz(mask, ir.IntType(1)(0))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=1)


def _store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[2], _address(context, builder, signature, args), align=1)


def _operator(symbol: Any, emit: Callable[..., Any]) -> None:
    function = _binary(_BYTES, emit)
    overload(symbol)(lambda a, b: (lambda a, b: function(a, b)) if a == b == _BYTES else None)


load: Any = intrinsic(lambda _, array, at: (_BYTES(array, types.intp), _load))
store: Any = intrinsic(lambda _, array, at, vector: (types.void(array, types.intp, vector), _store))
spread = _unary(_BYTES, _spread)
count_bits = _unary(None, _llvm("ctpop"))  # of each lane, or of an integer
lowest = _unary(types.uint8, _llvm("vector.reduce.umin", _BYTE))
lesser = _binary(_BYTES, _llvm("umin"))
first_equal = _binary(types.int64, _first_equal)  # LANES if there is none
_operator(operator.add, _llvm("uadd.sat"))
_operator(operator.sub, _llvm("usub.sat"))
_operator(operator.xor, lambda builder, a, b: builder.xor(a, b))
_operator(operator.and_, lambda builder, a, b: builder.and_(a, b))
_operator(operator.or_, lambda builder, a, b: builder.or_(a, b))
_operator(operator.rshift, lambda builder, a, b: builder.lshr(a, b))
