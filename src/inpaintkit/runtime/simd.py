"""A SIMD vector of 16 float32 lanes, for kernels whose loops are too short for the compiler to vectorize.

A `Lanes` value supports + - * / with another one or with a scalar. LLVM maps it onto the registers of the machine.
Loads and stores take a C-contiguous float32 array and an index (an integer or a tuple), and do not check bounds.
Kernels inline these intrinsics, so this file is one of `jit.SHARED_KERNEL_FILES`: a change invalidates every cache.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Callable[..., Any] = extending.intrinsic  # numba's annotations count the typing context as an argument.

LANE_COUNT = 16
_IR_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_IR_INT32 = ir.IntType(32)
_IR_SHUFFLE_MASK = ir.VectorType(_IR_INT32, LANE_COUNT)
_FMA_FLAGS = ("contract",)  # Allow a fused multiply-add.

Lanes: TypeAlias = Any  # For annotations. Such a value exists only inside a kernel.


class _LanesType(types.Type):
    """The numba type of a `Lanes` value."""


_LANES_TYPE = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    """Represents a `Lanes` value as an LLVM vector."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _IR_FLOAT_VECTOR)


def _broadcast_arguments(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return `arguments` as LLVM vectors, with each scalar repeated in every lane."""
    vectors = []
    for argument_type, argument in zip(signature.args, arguments, strict=True):
        if argument_type == _LANES_TYPE:
            vectors.append(argument)
        else:
            scalar = context.cast(builder, argument, argument_type, types.float32)
            vector = builder.insert_element(_IR_FLOAT_VECTOR(None), scalar, _IR_INT32(0))
            vectors.append(builder.shuffle_vector(vector, vector, _IR_SHUFFLE_MASK(None)))
    return vectors


def _get_element_pointer(context: Any, builder: Any, signature: Any, arguments: Any, *, array_position: int = 0) -> Any:
    """Return the address of `array[index]`, where `array` is `arguments[array_position]` and `index` follows it."""
    array_type, index_type = signature.args[array_position : array_position + 2]
    array, index = arguments[array_position : array_position + 2]
    if isinstance(index_type, types.BaseTuple):
        typed_indices = zip(cgutils.unpack_tuple(builder, index), cast(Any, index_type), strict=True)
    else:
        typed_indices = zip([index], [index_type], strict=True)
    indices = [context.cast(builder, value, value_type, types.intp) for value, value_type in typed_indices]
    array_struct = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, array_struct, indices)


def _is_contiguous_float32(array_type: Any) -> bool:
    return isinstance(array_type, types.Array) and array_type.dtype == types.float32 and array_type.layout == "C"


@intrinsic
def load_lanes(typing_context: Any, array: Any, index: Any) -> Any:
    """Load the 16 consecutive values that start at `array[index]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_element_pointer(context, builder, signature, arguments)
        return builder.load(builder.bitcast(pointer, _IR_FLOAT_VECTOR.as_pointer()), align=4)

    return (_LANES_TYPE(array, index), generate_code) if _is_contiguous_float32(array) else None


@intrinsic
def store_lanes(typing_context: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Store `lanes` in the 16 consecutive elements that start at `array[index]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_element_pointer(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(pointer, _IR_FLOAT_VECTOR.as_pointer()), align=4)

    return (types.void(array, index, _LANES_TYPE), generate_code) if _is_contiguous_float32(array) else None


@intrinsic
def gather_lanes(typing_context: Any, array: Any, index: Any, offsets: Any, offset_index: Any) -> Any:
    """Load the values at 16 flat offsets from `array[index]`. The offsets start at `offsets[offset_index]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        base_pointer = _get_element_pointer(context, builder, signature, arguments)
        offsets_pointer = _get_element_pointer(context, builder, signature, arguments, array_position=2)
        vector = _IR_FLOAT_VECTOR(None)
        for lane in map(_IR_INT32, range(LANE_COUNT)):
            offset = builder.load(builder.gep(offsets_pointer, [lane]))
            vector = builder.insert_element(vector, builder.load(builder.gep(base_pointer, [offset])), lane)
        return vector

    return (_LANES_TYPE(array, index, offsets, offset_index), generate_code) if _is_contiguous_float32(array) else None


@intrinsic
def load_scalar(typing_context: Any, array: Any, index: Any) -> Any:
    """Load `array[index]` from an array of any dtype, without the negative-index test that would double the cost."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_element_pointer(context, builder, signature, arguments)
        return context.unpack_value(builder, array.dtype, pointer)

    return array.dtype(array, index), generate_code


def _create_code_generator(emit_operation: Callable[..., Any]) -> Callable[..., Any]:
    """Return a numba code generator that calls `emit_operation(builder, *vectors)` on the broadcast arguments."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_operation(builder, *_broadcast_arguments(context, builder, signature, arguments))

    return generate_code


def _create_unary_intrinsic(result_type: Any, emit_operation: Callable[..., Any]) -> Any:
    def define_intrinsic(typing_context: Any, operand: Any) -> Any:
        return result_type(operand), _create_code_generator(emit_operation)

    return intrinsic(define_intrinsic)


def _create_binary_intrinsic(result_type: Any, emit_operation: Callable[..., Any]) -> Any:
    def define_intrinsic(typing_context: Any, left: Any, right: Any) -> Any:
        return result_type(left, right), _create_code_generator(emit_operation)

    return intrinsic(define_intrinsic)


def _emit_horizontal_sum(builder: Any, vector: Any) -> Any:
    for shift in (8, 4, 2, 1):
        rotation = _IR_SHUFFLE_MASK([(lane + shift) % LANE_COUNT for lane in range(LANE_COUNT)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, rotation))
    return builder.extract_element(vector, _IR_INT32(0))


def _emit_sqrt(builder: Any, vector: Any) -> Any:
    function_type = ir.FunctionType(_IR_FLOAT_VECTOR, [_IR_FLOAT_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.sqrt.v{LANE_COUNT}f32")
    return builder.call(function, [vector])


def _emit_minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _emit_less_than(builder: Any, left: Any, right: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered("<", left, right), _IR_FLOAT_VECTOR)


broadcast_scalar = _create_unary_intrinsic(_LANES_TYPE, lambda builder, vector: vector)
reduce_sum = _create_unary_intrinsic(types.float32, _emit_horizontal_sum)
sqrt = _create_unary_intrinsic(_LANES_TYPE, _emit_sqrt)
minimum = _create_binary_intrinsic(_LANES_TYPE, _emit_minimum)
maximum = _create_binary_intrinsic(_LANES_TYPE, _emit_maximum)
is_less_than = _create_binary_intrinsic(_LANES_TYPE, _emit_less_than)  # Each lane is 1.0 or 0.0.


def _register_operators(instruction: str, *python_operators: Callable[..., Any]) -> None:
    """Implement `python_operators` by the LLVM `instruction`, if at least one operand is a `Lanes` value."""

    def get_result_type(left: Any, right: Any) -> Any:
        return _LANES_TYPE if _LANES_TYPE in (left, right) else None

    def emit_instruction(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=_FMA_FLAGS)

    for python_operator in python_operators:
        type_callable(python_operator)(lambda typing_context: get_result_type)
        for operand_types in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            lower_builtin(python_operator, *operand_types)(_create_code_generator(emit_instruction))


_register_operators("fadd", operator.add, operator.iadd)
_register_operators("fsub", operator.sub, operator.isub)
_register_operators("fmul", operator.mul, operator.imul)
_register_operators("fdiv", operator.truediv)


@extending.register_jitable
def round_up_to_lanes(count: int) -> int:
    """Return `count` rounded up to a multiple of `LANE_COUNT`. Both kernels and Python code may call this."""
    return count + -count % LANE_COUNT
