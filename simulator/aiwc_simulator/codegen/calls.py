"""Implements the interface in `builtins/call.py`, through which a builtin function emits its host code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from llvmlite import ir

from aiwc_simulator.abi import GEOMETRY_ROWS, PRINTF_VALUE_BYTES, ResumePoint, RuntimeCheck
from aiwc_simulator.builtins.call import SLOT_BYTES, DimensionQuery, ImageProperty, ScalarQuery, Scope
from aiwc_simulator.codegen.host import to_host_type, to_kernel_type
from aiwc_simulator.codegen.loops import LoopTags
from aiwc_simulator.codegen.machine import StateMachineBuilder
from aiwc_simulator.codegen.memory import AccessTarget, MemoryEmitter
from aiwc_simulator.codegen.text_builder import BYTE, INT32, WORD
from aiwc_simulator.ir import types
from aiwc_simulator.ir.values import Instruction, Value


@dataclass
class BuiltinContext:
    """The emitters that all builtin calls of a kernel share, and the run-time support that those calls require."""

    machine: StateMachineBuilder
    memory: MemoryEmitter
    tags: LoopTags
    get_value: Callable[[Value], ir.Value]
    callees: frozenset[str]
    """The names of all functions that the kernel calls."""
    printf_layouts: list[tuple[tuple[str, int], ...]] = field(default_factory=list)
    has_sub_groups: bool = False
    has_exchange_slots: bool = False


class BuiltinCall:
    def __init__(self, context: BuiltinContext, instruction: Instruction, live: Sequence[ir.Value]) -> None:
        self._context, self._instruction, self._live_variables = context, instruction, list(live)
        self._machine, self._memory = context.machine, context.memory
        self._location = instruction.locations[0]
        self.builder = context.machine.builder
        self.symbol: str = instruction.detail
        self.callees = context.callees
        self.result_type = to_host_type(instruction.type)
        self.argument_count = len(instruction.operands)
        self.call_id = len(context.machine.resume_points)

    def get_argument(self, index: int) -> ir.Value:
        return self._context.get_value(self._instruction.operands[index])

    def _make_target(self, argument: int, address: ir.Value) -> AccessTarget:
        return AccessTarget(self._instruction, self._instruction.operands[argument], address)

    def emit_load(self, argument: int, address: ir.Value, value_type: ir.Type, alignment: int) -> ir.Value:
        return self._memory.emit_load(self._make_target(argument, address), value_type, alignment)

    def emit_store(self, argument: int, address: ir.Value, value: ir.Value, alignment: int) -> None:
        self._memory.emit_store(self._make_target(argument, address), value, alignment)

    def emit_atomic(self, argument: int, address: ir.Value, operation: str, value: ir.Value) -> ir.Value:
        return self._memory.emit_atomic(self._make_target(argument, address), operation, value)

    def compare_exchange(self, argument: int, address: ir.Value, expected: ir.Value, value: ir.Value) -> ir.Value:
        return self._memory.compare_exchange(self._make_target(argument, address), expected, value)

    def get_address_space(self, address: ir.Value) -> ir.Value:
        return self._memory.load_dynamic_region_field(address, "space")

    def get_image_property(self, argument: int, name: ImageProperty) -> ir.Value:
        return self._memory.load_region_field(self._make_target(argument, self.get_argument(argument)), name)

    def query_dimension(self, name: DimensionQuery, dimension: ir.Value) -> ir.Value:
        builder, machine = self.builder, self._machine
        axis = dimension.constant if isinstance(dimension, ir.Constant) else None
        dimension = builder.resize_integer(dimension, WORD)
        if name == "local_id":
            row = builder.call_external("llvm.umin.i64", WORD, [dimension, WORD(3)])
            index = builder.add(builder.mul(row, machine.load_tile_field("pitch")), machine.item)
            return builder.zext(
                builder.load(builder.get_element_pointer(machine.load_worker_field("local_ids"), index, INT32)), WORD
            )
        values = [
            machine.prologue.load(machine.prologue.get_element_pointer(machine.load_worker_field("geometry"), index))
            for index in range(3 * GEOMETRY_ROWS.index(name), 3 * GEOMETRY_ROWS.index(name) + 3)
        ]
        if isinstance(axis, int) and 0 <= axis < 3:
            return values[axis]
        result = WORD(0 if name in ("global_offset", "group_id") else 1)
        for index, value in enumerate(values):
            result = builder.select(builder.icmp_unsigned("==", dimension, WORD(index)), value, result)
        return result

    def query_scalar(self, name: ScalarQuery) -> ir.Value:
        if name == "local_linear_id":
            return self._machine.item
        return (
            self._machine.load_tile_field(name) if name == "work_item_count" else self._machine.load_worker_field(name)
        )

    def emit_fault(self, condition: ir.Value, message: str) -> None:
        self._machine.value_checked_instructions.append(self._instruction)
        with self.builder.if_unlikely(condition):
            self._machine.emit_fault(RuntimeCheck(self._location, message))

    def emit_warning(self, condition: ir.Value, message: str) -> None:
        self._machine.value_checked_instructions.append(self._instruction)
        self._machine.emit_warning(condition, RuntimeCheck(self._location, message))

    def emit_print(self, values: Sequence[ir.Value]) -> None:
        builder, layout = self.builder, []
        buffer = builder.ptrtoint(
            self._machine.allocate_variable(ir.ArrayType(BYTE, PRINTF_VALUE_BYTES * len(values))), WORD
        )
        for index, value in enumerate(values):
            builder.store(
                value, builder.to_pointer(builder.add(buffer, WORD(index * PRINTF_VALUE_BYTES)), value.type), align=1
            )
            value_type = to_kernel_type(value.type)
            element, length = (
                (value_type.element, value_type.length) if isinstance(value_type, types.Vector) else (value_type, 1)
            )
            layout.append((f"{'f' if isinstance(element, types.Float) else 'i'}{element.size}", length))
        printer = builder.to_pointer(self._machine.load_worker_field("printf_address"), BYTE)
        status = builder.emit_call(printer, WORD, [WORD(len(self._context.printf_layouts)), buffer])
        self._context.printf_layouts.append(tuple(layout))
        self.emit_fault(builder.icmp_signed("!=", status, WORD(0)), "printf failed")

    def allocate_variable(self, value_type: ir.Type) -> ir.Value:
        self._live_variables.append(variable := self._machine.allocate_variable(value_type))
        return variable

    def emit_suspension_check(self) -> None:
        if counter := self._context.tags.builtin_counter:
            self.builder.emit_increment(counter, WORD(1))
        self._machine.emit_suspension_check(self._live_variables, self._location)

    def emit_barrier(self, scope: Scope, *, barrier: bool) -> None:
        sub_group = scope == Scope.SUB_GROUP
        self._context.has_sub_groups |= sub_group
        self._machine.emit_suspension(
            self._live_variables, ResumePoint(self._location, barrier), group=not sub_group, sub_group=sub_group
        )

    def wait_for_active_items(self) -> None:
        self._context.has_sub_groups = True
        self._machine.emit_suspension(
            self._live_variables, ResumePoint(self._location), sub_group=True, non_uniform=True
        )

    def get_exchange_slot(self, item: ir.Value, value_type: ir.Type, offset: int) -> ir.Value:
        self._context.has_exchange_slots = True
        wrapped_item = self.builder.urem(
            self.builder.resize_integer(item, WORD), self._machine.load_tile_field("work_item_count")
        )
        return self.builder.to_pointer(
            self.builder.add(
                self._machine.get_work_item_address("exchange_slots", SLOT_BYTES, wrapped_item), WORD(offset)
            ),
            value_type,
        )
