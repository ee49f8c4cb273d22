"""Vectors of bytes for numba kernels, which LLVM maps to whatever SIMD the processor has.

numba widens byte arithmetic to 64 bits, and its loops then run several times slower. On these vectors
`+` and `-` saturate at 255 and 0, and an integer on the right counts for every lane.
A kernel is compiled for the length of its `shape`: a tuple with one item for every `GROUP` lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

GROUP = 64
_BYTE, _INT = ir.IntType(8), ir.IntType(32)
Vector = Any


class _Bytes(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"bytes{lanes}")


register_model(_Bytes)(
    lambda owner, kind: models.PrimitiveModel(owner, kind, ir.VectorType(_BYTE, kind.lanes))
)


def _unary(emit: Callable[..., Any], result: Any = None) -> Any:
    """A kernel's function that is the instructions `emit(builder, a)`, by default of a's own type."""
    return intrinsic(lambda _, a: ((result or a)(a), lambda _, builder, __, args: emit(builder, *args)))


def _binary(emit: Callable[..., Any], result: Any = None) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = args
        if a.type != b.type:
            first = builder.insert_element(a.type(None), builder.trunc(b, _BYTE), _INT(0))
            b = _shuffle(builder, first, [0] * a.type.count)
        return emit(builder, a, b)

    return intrinsic(lambda _, a, b: ((result or a)(a, b), generate))


def _llvm(name: str, result: Any = None) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        signature = ir.FunctionType(result or kind, [value.type for value in values])
        suffix = f"v{kind.count}i8" if isinstance(kind, ir.VectorType) else kind
        return builder.call(
            get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), values
        )

    return emit


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(order))(order))


def _lesser_neighbour(builder: Any, vector: Any) -> Any:
    lanes = list(range(vector.type.count))
    below, above = (
        _shuffle(builder, vector, [0, *lanes[:-1]]),
        _shuffle(builder, vector, [*lanes[1:], lanes[-1]]),
    )
    return _llvm("umin")(builder, below, above)


def _first_equal(builder: Any, a: Any, b: Any) -> Any:
    equal, first = builder.icmp_unsigned("==", a, b), ir.IntType(64)(0)
    for start in reversed(range(0, a.type.count, GROUP)):
        bits = builder.bitcast(_shuffle(builder, equal, list(range(start, start + GROUP))), first.type)
        place = builder.add(builder.cttz(bits, ir.IntType(1)(0)), first.type(start))
        first = builder.select(builder.icmp_unsigned("!=", bits, first.type(0)), place, first)
    return first


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), context.get_value_type(kind).as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args, signature.return_type), align=1)


def _store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[2], _address(context, builder, signature, args, signature.args[2]), align=1)


def _operator(symbol: Any, emit: Callable[..., Any]) -> None:
    function = _binary(emit)
    overload(symbol)(lambda a, b: (lambda a, b: function(a, b)) if isinstance(a, _Bytes) else None)


# `at` counts bytes from the start of a contiguous uint8 array, and is not checked.
load: Any = intrinsic(
    lambda _, array, at, shape: (_Bytes(GROUP * len(shape))(array, types.intp, shape), _load)
)
store: Any = intrinsic(lambda _, array, at, vector: (types.void(array, types.intp, vector), _store))
count_bits = _unary(_llvm("ctpop"))  # of each lane, or of an integer
lowest = _unary(_llvm("vector.reduce.umin", _BYTE), types.uint8)
lesser = _binary(_llvm("umin"))
lesser_neighbour = _unary(_lesser_neighbour)
distance = _binary(
    lambda builder, a, b: builder.sub(_llvm("umax")(builder, a, b), _llvm("umin")(builder, a, b))
)
first_equal = _binary(_first_equal, types.int64)
_operator(operator.add, _llvm("uadd.sat"))
_operator(operator.sub, _llvm("usub.sat"))
_operator(operator.xor, ir.IRBuilder.xor)
_operator(operator.and_, ir.IRBuilder.and_)
_operator(operator.rshift, ir.IRBuilder.lshr)
