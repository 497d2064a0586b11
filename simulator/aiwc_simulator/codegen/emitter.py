"""Translates each instruction of a lowered kernel to host IR, and collects the tables that describe the result."""

import functools
import zlib
from collections.abc import Callable, Container

from llvmlite import ir

from aiwc_simulator.abi import KernelCode, RuntimeCheck
from aiwc_simulator.builtins.registry import find_builtin
from aiwc_simulator.codegen.batches import emit_batch
from aiwc_simulator.codegen.calls import BuiltinCall, BuiltinContext
from aiwc_simulator.codegen.host import to_host_type
from aiwc_simulator.codegen.intrinsics import emit_intrinsic
from aiwc_simulator.codegen.loops import LoopTags
from aiwc_simulator.codegen.machine import MAX_HOISTED_COUNT, StateMachineBuilder
from aiwc_simulator.codegen.memory import AccessTarget, MemoryEmitter
from aiwc_simulator.codegen.operations import OPERATION_EMITTERS
from aiwc_simulator.codegen.registers import RegisterStorage
from aiwc_simulator.codegen.text_builder import BYTE, WORD
from aiwc_simulator.errors import CompileError
from aiwc_simulator.ir.types import Pointer
from aiwc_simulator.ir.values import ConstantExpression, Instruction, Register, Symbol, Value, iter_instructions
from aiwc_simulator.lowering.body import KernelBody
from aiwc_simulator.lowering.dataflow import find_influencing_regions
from aiwc_simulator.ordering.extraction import summarise_accesses
from aiwc_simulator.regions import get_parameter_region


def generate_kernel_code(body: KernelBody, *, tagged: bool, ignored: Container[int]) -> KernelCode:
    """Return host code that is valid for any launch. `tagged` code also records each access's loop iteration.

    A load or store instruction in an `ignored` region is checked and recorded, but moves no data.
    """
    return compile_kernel_body(body, KernelEmitter(body, tagged, ignored))


def compile_kernel_body(body: KernelBody, emitter: KernelEmitter) -> KernelCode:
    emitter.emit_blocks()
    machine, memory, builtin_context = emitter.machine, emitter.memory, emitter.builtin_context
    tag_plane_count = emitter.tags.finalise_planes()

    def find_accessed_regions(*, write: bool) -> frozenset[int]:
        pointers = {effect.pointer for effect in memory.effects if effect.write == write}
        return frozenset().union(*map(memory.provenance.get_possible_regions, pointers))

    host_ir = machine.finalise_module().encode()
    return KernelCode(
        compressed_ir=zlib.compress(host_ir, 1),
        ir_bytes=len(host_ir),
        regions=tuple(body.regions),
        sites=tuple(memory.sites),
        checks=tuple(machine.checks),
        resume_points=tuple(machine.resume_points),
        printf_layouts=tuple(builtin_context.printf_layouts),
        blocks=tuple(body.counted_blocks),
        branches=tuple(body.branches),
        branch_instruction_count=emitter.branch_instruction_count,
        private_bytes=body.private_bytes,
        frame_bytes=machine.frame_bytes,
        tag_plane_count=tag_plane_count,
        has_sub_groups=builtin_context.has_sub_groups,
        has_exchange_slots=builtin_context.has_exchange_slots,
        accesses=summarise_accesses(body, memory.provenance, memory.sites, memory.site_origins),
        address_or_control_regions=frozenset(find_influencing_regions(body, memory.provenance, memory.effects)),
        result_affecting_regions=frozenset(
            find_influencing_regions(body, memory.provenance, memory.effects, machine.value_checked_instructions)
        ),
        read_regions=find_accessed_regions(write=False),
        written_regions=find_accessed_regions(write=True),
        bitmap_blocks=body.divergent_loop_blocks if emitter.tags.enabled else None,
    )


class KernelEmitter:
    """Emits the blocks of one kernel in order. A subclass adds instrumentation by overriding the public methods."""

    def __init__(self, body: KernelBody, tagged: bool, ignored: Container[int]) -> None:
        self._body = body
        self.machine = StateMachineBuilder(body.blocks["start"][0].locations[0])
        self._builder = self.machine.builder
        self.tags = LoopTags(self.machine, body.blocks, enabled=tagged)
        self.memory = self.create_memory_emitter(ignored)
        callees = frozenset(each.detail for each in iter_instructions(body.blocks) if each.opcode == "call")
        self.builtin_context = BuiltinContext(self.machine, self.memory, self.tags, self.get_value, callees)
        self.branch_instruction_count = 0
        """The number of conditional branch instructions emitted. Inlining copies a branch once for each call site."""
        self._registers = RegisterStorage(self.machine, body.blocks)
        self._blocks = {label: self.machine.append_block() for label in body.blocks}
        self._get_back_edge = functools.cache(self._emit_back_edge)
        self._handlers: dict[str, Callable[[Instruction], ir.Value | None]] = {
            "argument": self._emit_argument,
            "count": self._emit_count,
            "load": self._emit_load,
            "store": self._emit_store,
            "batch": lambda batch: emit_batch(self.machine, self.memory, batch, self.get_operand_values(batch)),
            "call": self._emit_function_call,
            "br": self._emit_branch,
            "switch": self._emit_switch,
            "ret": lambda _: self.machine.emit_return(),
            "unreachable": self._emit_unreachable,
        }

    def create_memory_emitter(self, ignored: Container[int]) -> MemoryEmitter:
        return MemoryEmitter(self.machine, self._body, self.tags, ignored)

    def emit_entry(self) -> None:
        """Emit the code that a work-item runs before the kernel's first instruction."""
        if self._body.private_bytes:
            self.machine.clear_private_memory(self._body.private_bytes)
        self._registers.zero_undefined()

    def emit_instruction(self, instruction: Instruction) -> ir.Value | None:
        return self._handlers.get(instruction.opcode, self._emit_operation)(instruction)

    def emit_blocks(self) -> None:
        builder = self._builder
        self.emit_entry()
        builder.branch(self._blocks["start"])
        for label, block in self._body.blocks.items():
            builder.position_at_end(self._blocks[label])
            self.tags.label = label
            self._registers.begin_block()
            for instruction in block:
                value = self.emit_instruction(instruction)
                if instruction.result:
                    self._registers.write_value(instruction.result, value)

    def get_live_variables(self, label: str) -> list[ir.Value]:
        """Return the stack variables that a suspension at the start of block `label` must save."""
        return [*self._registers.get_live_variables(label), *self.tags.get_live_tags(label)]

    def get_value(self, value: Value) -> ir.Value:
        if isinstance(value, Register):
            return self._registers.read_value(value)
        if isinstance(value, Symbol):
            return self.memory.load_base_address(self._body.symbols[value.name])
        if isinstance(value, ConstantExpression):
            return self._emit_operation(value.instruction)
        host_type = to_host_type(value.type)
        if isinstance(value.value, str):
            return ir.FormattedConstant(host_type, value.value)
        if isinstance(value.value, tuple):
            return ir.Constant(host_type, list(map(self.get_value, value.value)))
        return ir.Constant(host_type, list(map(BYTE, value.value)) if isinstance(value.value, bytes) else value.value)

    def get_operand_values(self, instruction: Instruction) -> list[ir.Value]:
        return list(map(self.get_value, instruction.operands))

    def _emit_operation(self, instruction: Instruction) -> ir.Value:
        return OPERATION_EMITTERS[instruction.opcode](self.machine, instruction, self.get_operand_values(instruction))

    def _emit_argument(self, instruction: Instruction) -> ir.Value:
        """Load a kernel argument in the prologue. A pointer argument becomes a virtual address."""
        region = get_parameter_region(instruction.detail)
        prologue = self.machine.prologue
        if isinstance(instruction.type, Pointer):
            # The mask changes no valid offset. It lets LLVM remove the alignment checks of plain array accesses.
            mask = WORD(-self._body.signature.parameters[instruction.detail].pointer_alignment)
            offset = prologue.and_(self.memory.load_static_region_field(region, "pointer_offset"), mask)
            return prologue.add(self.memory.load_base_address(region), offset)
        return prologue.load(
            prologue.to_pointer(self.memory.load_static_region_field(region, "host"), to_host_type(instruction.type)),
            align=1,
        )

    def _emit_count(self, instruction: Instruction) -> None:
        """Update the block and instruction counters, which describe Clang's code and not the host's."""
        builder, machine, count = self._builder, self.machine, instruction.detail
        self.memory.block = count.block
        builder.emit_increment(
            builder.get_element_pointer(machine.load_tile_field("block_counts"), count.block), WORD(1)
        )
        total = builder.emit_increment(machine.instructions, WORD(count.instructions))
        if count.last_access:
            builder.store(builder.sub(total, WORD(count.instructions - count.last_access)), machine.last_access)
        if self.tags.enabled and (bitmap_blocks := self._body.divergent_loop_blocks) is not None:
            self.tags.count_lane(count.block, has_bitmap=count.block in bitmap_blocks)

    def _emit_load(self, instruction: Instruction) -> ir.Value:
        target = AccessTarget(instruction, instruction.operands[0], *self.get_operand_values(instruction))
        return self.memory.emit_load(target, to_host_type(instruction.type), instruction.alignment)

    def _emit_store(self, instruction: Instruction) -> None:
        value, address = self.get_operand_values(instruction)
        self.memory.emit_store(
            AccessTarget(instruction, instruction.operands[1], address), value, instruction.alignment
        )

    def _emit_function_call(self, instruction: Instruction) -> ir.Value | None:
        if instruction.detail.startswith("llvm."):
            return emit_intrinsic(self.machine, self.memory, instruction, self.get_operand_values(instruction))
        if not (builtin := find_builtin(instruction.detail)):
            raise CompileError(f"{instruction.locations[0]}: {instruction.detail} is declared but not defined")
        call = BuiltinCall(
            self.builtin_context, instruction, self.get_live_variables(self.tags.label) if builtin.suspends else ()
        )
        if builtin.suspends and self.tags.enabled:
            self.tags.builtin_counter = call.allocate_variable(WORD)
            self._builder.store(WORD(0), self.tags.builtin_counter)
        value = builtin.emit(call)
        self.tags.builtin_counter = None
        return value

    def _emit_unreachable(self, instruction: Instruction) -> None:
        message = "undefined behaviour: the compiler took it that no work-item gets here"
        self.machine.emit_fault(RuntimeCheck(instruction.locations[0], message + "; -cl-opt-disable may show why"))

    def _emit_back_edge(self, header: str) -> ir.Block:
        """Return a block that suspends the work-item if its round is over, and then jumps to the loop `header`."""
        with self._builder.goto_block(block := self.machine.append_block()):
            self.machine.emit_suspension_check(
                self.get_live_variables(header), self._body.blocks[self.tags.label][-1].locations[0]
            )
            self._builder.branch(self._blocks[header])
        return block

    def _emit_edge(self, label: str) -> ir.Block:
        """Return the host block that implements the edge from the current block to `label`."""
        is_back_edge = self.tags.positions[label] <= self.tags.positions[self.tags.label]
        target = self._get_back_edge(label) if is_back_edge else self._blocks[label]
        if not self.tags.enabled:
            return target
        with self._builder.goto_block(block := self.machine.append_block()):
            self.tags.update_on_edge(label)
            self._builder.branch(target)
        return block

    def _emit_branch(self, instruction: Instruction) -> None:
        if not instruction.operands:
            self._builder.branch(self._emit_edge(instruction.labels[0]))
            return
        (condition,) = self.get_operand_values(instruction)
        self.record_outcome(instruction.detail, condition)
        self._builder.cbranch(condition, *map(self._emit_edge, instruction.labels))

    def record_outcome(self, branch: int, condition: ir.Value) -> None:
        """Shift `condition` into the work-item's word of `Tile.outcomes`, and move a full word to `Tile.overflows`."""
        builder, machine = self._builder, self.machine
        self.branch_instruction_count += 1
        row_builder = machine.prologue if branch < MAX_HOISTED_COUNT else builder
        row_start = row_builder.mul(machine.load_tile_field("pitch"), WORD(branch))
        row = row_builder.add(machine.load_tile_field("outcomes"), row_builder.shl(row_start, WORD(3)))
        history = builder.get_element_pointer(row, machine.item)
        outcomes = builder.add(builder.shl(builder.load(history), WORD(1)), builder.zext(condition, WORD))
        builder.store(outcomes, history)
        with builder.if_unlikely(builder.icmp_signed("<", outcomes, WORD(0))):
            overflow_count = builder.emit_increment(machine.get_tile_field_pointer("overflow_count"), WORD(1))
            machine.end_round_if(builder.icmp_signed(">", overflow_count, machine.load_worker_field("overflow_limit")))
            index, end = builder.add(row_start, machine.item), builder.shl(overflow_count, WORD(1))
            for distance, word in (2, index), (1, outcomes):
                builder.store(
                    word,
                    builder.get_element_pointer(machine.load_tile_field("overflows"), builder.sub(end, WORD(distance))),
                )
            builder.store(WORD(1), history)

    def _emit_switch(self, instruction: Instruction) -> None:
        (value, *cases), (default, *targets) = (
            self.get_operand_values(instruction),
            map(self._emit_edge, instruction.labels),
        )
        switch = self._builder.switch(value, default)
        for case, target in zip(cases, targets, strict=True):
            switch.add_case(case, target)
