"""Compiles `@native` functions with Numba. It runs as a worker process of `workers.py`."""

import gc
import operator
import pickle
import pkgutil
import sys
import typing
from collections.abc import Callable, Iterable
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.typing import templates
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from aiwc_simulator import jit
from aiwc_simulator.native import loader, networks, pipeline, primitives, vectors
from aiwc_simulator.native.record import ELEMENTS, Record

# With no reference counts and no exceptions, the code needs nothing from Numba's runtime.
OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}
WORD, INT32, BYTES = ir.IntType(64), ir.IntType(32), ir.IntType(8).as_pointer()


class RecordType(types.Type):
    """The Numba type of a `Record` subclass: an opaque pointer to its words."""

    def __init__(self, record: type[Record]) -> None:
        self.record = record
        super().__init__(f"{record.__module__}.{record.__name__}")


class ArrayType(types.CPointer):
    """The Numba type of an array field: a pointer without a length."""


register_model(RecordType)(models.OpaqueModel)
register_model(ArrayType)(models.PointerModel)


def _set_alias_class(alias_class: str, access: ir.Instruction) -> ir.Instruction:
    """Tag `access` with the TBAA type `alias_class`, so that LLVM can keep values in registers.

    Each record field is a type, and so is each element type: native code must not view one array as two dtypes.
    """
    module = access.module
    node = module.add_metadata([alias_class, module.add_metadata(["aiwc"]), WORD(0)])
    access.set_metadata("tbaa", module.add_metadata([node, node, WORD(0)]))
    return access


@lower_builtin(operator.getitem, ArrayType, types.Integer)
def _get_element(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    return _set_alias_class(str(signature.args[0].dtype), builder.load(builder.gep(values[0], [values[1]])))


@lower_builtin(operator.setitem, ArrayType, types.Integer, types.Any)
def _set_element(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].dtype)
    _set_alias_class(str(signature.args[0].dtype), builder.store(value, builder.gep(values[0], [values[1]])))


def get_numba_type(annotation: Any) -> types.Type:
    if annotation in ELEMENTS:
        return ArrayType(getattr(types, ELEMENTS[annotation]))
    return types.int64 if annotation is int else RecordType(annotation)


@infer_getattr
class RecordFields(templates.AttributeTemplate):
    """Gives Numba's type inference the types of a record's fields."""

    key = RecordType

    def generic_resolve(self, owner: RecordType, name: str) -> types.Type | None:
        field = owner.record.get_fields().get(name)
        return get_numba_type(field[1]) if field else None


def _emit_field_pointer(
    context: Any, builder: ir.IRBuilder, owner: RecordType, record: ir.Value, name: str
) -> tuple[Any, Any]:
    index, annotation = owner.record.get_fields()[name]
    numba_value_type = get_numba_type(annotation)
    words = builder.bitcast(record, context.get_value_type(numba_value_type).as_pointer())
    return builder.gep(words, [WORD(index)]), numba_value_type


@lower_getattr_generic(RecordType)
def _get_field(context: Any, builder: ir.IRBuilder, owner: RecordType, record: ir.Value, name: str) -> ir.Value:
    pointer, numba_value_type = _emit_field_pointer(context, builder, owner, record, name)
    return imputils.impl_ret_untracked(
        context, builder, numba_value_type, _set_alias_class(f"{owner}.{name}", builder.load(pointer))
    )


@lower_setattr_generic(RecordType)
def _set_field(context: Any, builder: ir.IRBuilder, signature: Any, values: Any, name: str) -> None:
    pointer, numba_value_type = _emit_field_pointer(context, builder, signature.args[0], values[0], name)
    value = context.cast(builder, values[1], signature.args[1], numba_value_type)
    _set_alias_class(f"{signature.args[0]}.{name}", builder.store(value, pointer))


def _emit_external_call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def _make_atomic_emitter(operation: str) -> Callable[..., ir.Value]:
    return lambda b, array, index, value: b.atomic_rmw(operation, b.gep(array, [index]), value, "acq_rel")


def _emit_indirect_call(builder: ir.IRBuilder, address: ir.Value, *values: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(WORD, [value.type for value in values])
    return builder.call(builder.inttoptr(address, function_type.as_pointer()), values)


def _emit_prefetch(builder: ir.IRBuilder, array: ir.Value, index: ir.Value) -> ir.Value:
    line = builder.bitcast(builder.gep(array, [index]), BYTES)
    _emit_external_call(builder, "llvm.prefetch.p0", ir.VoidType(), line, INT32(1), INT32(3), INT32(1))
    return WORD(0)


def _emit_unaligned_load(builder: ir.IRBuilder, address: ir.Value, size: ir.Value) -> ir.Value:
    word = cgutils.alloca_once(builder, WORD)
    builder.store(WORD(0), word)
    _emit_memcpy(builder, builder.bitcast(word, BYTES), builder.inttoptr(address, BYTES), size)
    return builder.load(word)


def _emit_unaligned_store(builder: ir.IRBuilder, address: ir.Value, size: ir.Value, value: ir.Value) -> ir.Value:
    builder.store(value, word := cgutils.alloca_once(builder, WORD))
    _emit_memcpy(builder, builder.inttoptr(address, BYTES), builder.bitcast(word, BYTES), size)
    return WORD(0)


def _emit_memcpy(builder: ir.IRBuilder, destination: ir.Value, source: ir.Value, size: ir.Value) -> None:
    _emit_external_call(builder, "llvm.memcpy.p0.p0.i64", ir.VoidType(), destination, source, size, cgutils.false_bit)


PRIMITIVES: dict[Any, Callable[..., ir.Value]] = {
    primitives.popcount: lambda b, x: b.ctpop(x),
    primitives.bit_length: lambda b, x: b.sub(WORD(64), b.ctlz(x, cgutils.false_bit)),
    primitives.trailing_zeros: lambda b, x: b.cttz(x, cgutils.false_bit),
    primitives.logical_shift: lambda b, x, count: b.lshr(x, count),
    primitives.wrapping_add: lambda b, x, y: b.add(x, y),
    primitives.wrapping_multiply: lambda b, x, y: b.mul(x, y),
    primitives.advance: lambda b, array, count: b.gep(array, [count]),
    primitives.peek: _emit_unaligned_load,
    primitives.poke: _emit_unaligned_store,
    primitives.prefetch: _emit_prefetch,
    primitives.atomic_add: _make_atomic_emitter("add"),
    primitives.atomic_min: _make_atomic_emitter("min"),
    primitives.atomic_exchange: _make_atomic_emitter("xchg"),
    primitives.yield_thread: lambda b: b.sext(_emit_external_call(b, "sched_yield", INT32), WORD),
    primitives.call: _emit_indirect_call,
    primitives.sort_block: networks.make_intra_block_step(1, 3, 1, 7, 2, 1, 15, 4, 2, 1),
    primitives.finish_block: networks.make_intra_block_step(8, 4, 2, 1),
    primitives.order_blocks: networks.make_inter_block_step(0),
    primitives.flip_blocks: networks.make_inter_block_step(15),
}


def _register_primitive(primitive: Any, emit: Callable[..., ir.Value]) -> None:
    @type_callable(primitive)
    def make_typer(_: Any) -> Any:
        def infer_type(first: Any = None, second: Any = None, third: Any = None) -> types.Type:
            return first if primitive is primitives.advance else types.int64

        return infer_type

    @lower_builtin(primitive, types.VarArg(types.Any))
    def lower_call(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        widened = [
            context.cast(builder, value, numba_value_type, types.int64)
            if isinstance(numba_value_type, types.Integer)
            else value
            for value, numba_value_type in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *widened)


def compile_entry(function: Callable[..., Any]) -> bytes:
    """Return an object file whose one symbol calls `function` with 64-bit words."""
    hints = typing.get_type_hints(function)
    hints.pop("return")
    compiled = numba.njit(tuple(map(get_numba_type, hints.values())), **OPTIONS)(function)
    (result,) = compiled.overloads.values()
    # Numba's function returns a status, and takes pointers to the result and the exception before the arguments.
    parameters = ", ".join(f"{'i64' if hint is int else 'ptr'} %{name}.in" for name, hint in hints.items())
    entry = f"""
        define i64 @{loader.SYMBOL}({parameters}) {{
          %result = alloca i64
          %exception = alloca ptr
          call i32 @"{result.fndesc.llvm_func_name}"(ptr %result, ptr %exception, {parameters})
          %word = load i64, ptr %result
          ret i64 %word
        }}"""
    return jit.compile_object(result.library.get_llvm_str() + entry, loader.SYMBOL, level=3)


def main(names: Iterable[str]) -> None:
    """For each `MODULE:FUNCTION` in `names`, write its pickled object file to standard output."""
    gc.disable()  # Collecting would take a fifth of this short-lived process's time.
    # A stride in these loops is seldom 1, so testing for that would only slow the short ones.
    binding.set_option("aiwc", "-enable-mem-access-versioning=false")
    pipeline.install_pipeline()
    for primitive, emit in PRIMITIVES.items():
        _register_primitive(primitive, emit)
    vectors.register_vector_operations()
    registered: set[Callable[..., Any]] = set()
    for name in names:
        entry = pkgutil.resolve_name(name.strip())
        for function in loader.FUNCTIONS.keys() - registered:
            registered.add(register_jitable(forceinline=loader.FUNCTIONS[function], **OPTIONS)(function))
        pickle.dump(compile_entry(entry), sys.stdout.buffer)
        sys.stdout.flush()
    gc.freeze()


if __name__ == "__main__":
    main(sys.stdin)
