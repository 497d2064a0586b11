"""Builds the host function that resumes each runnable work-item of a work-group once, which is one round.

A work-item is a coroutine. At a suspension it saves its live variables in its frame, stores its state, and returns to
the dispatch loop. In a later round, a switch on that state jumps to its resume point.
"""

import functools
from collections.abc import Hashable, Sequence

from llvmlite import ir

from aiwc_simulator.abi import (
    FINISHED,
    KERNEL_SYMBOL,
    NON_UNIFORM_WAIT,
    SUB_GROUP_WAIT,
    ResumePoint,
    RuntimeCheck,
    Worker,
)
from aiwc_simulator.codegen.host import HostBuilder, PrologueBuilder, to_kernel_type
from aiwc_simulator.codegen.text_builder import BYTE, INT32, WORD
from aiwc_simulator.ir.values import Instruction
from aiwc_simulator.source import Location
from aiwc_simulator.trace import Tile

MAX_HOISTED_COUNT = 64
"""The sites, and the branches, that get a value of their own in the prologue. More would slow register allocation."""


class StateMachineBuilder:
    """`prologue` emits values that are the same for all work-items. `builder` emits the code of one work-item.

    While a work-item runs, stack variables hold its row in the tile (`clock`), the host address of its entry in that
    row (`cursor`), and its entries of `Tile.instructions` and `Tile.last_access`.
    """

    def __init__(self, start: Location) -> None:
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(WORD, [WORD]), KERNEL_SYMBOL)
        function.attributes.add("nounwind")
        self.prologue = PrologueBuilder(function.append_basic_block(), "p")
        self.builder = HostBuilder(function.append_basic_block(), "v")
        self.checks: list[RuntimeCheck] = []
        self.value_checked_instructions: list[Instruction] = []
        """The instructions whose operand values, other than addresses, can cause a fault or a warning."""
        self.resume_points = [ResumePoint(start)]
        self.frame_bytes = 0
        self._frame_offsets: dict[Hashable, int] = {}
        self._worker = function.args[0]
        self.load_worker_field = functools.cache(lambda name: self.prologue.load(self.get_worker_field_pointer(name)))
        self.load_tile_field = functools.cache(lambda name: self.prologue.load(self.get_tile_field_pointer(name)))

        self.clock, self.cursor, self.instructions, self.last_access = (self.allocate_variable(WORD) for _ in range(4))
        self._failed_check, self._fault_pointer, self._state = (
            self.allocate_variable(WORD),
            self.allocate_variable(WORD),
            self.allocate_variable(INT32),
        )
        self._dispatch_block, self._exit_block, self._fault_block = (
            self.builder.block,
            self.append_block(),
            self.append_block(),
        )
        self._last_item = self.allocate_variable(WORD)
        self._frame_size = ir.GlobalVariable(self.module, WORD, "frame_size")
        self._frame_size.global_constant = True
        self._emit_dispatch_loop()

    def append_block(self) -> ir.Block:
        return self.builder.append_basic_block()

    def allocate_variable(self, value_type: ir.Type) -> ir.Value:
        return self.prologue.alloca(value_type)

    def get_worker_field_pointer(self, name: str) -> ir.Value:
        return self.prologue.get_element_pointer(self._worker, Worker.get_fields()[name][0])

    def get_tile_field_pointer(self, name: str) -> ir.Value:
        return self.prologue.get_element_pointer(self.load_worker_field("tile"), Tile.get_fields()[name][0])

    def _get_item_pointer(self, array: str, value_type: ir.Type = WORD) -> ir.Value:
        """Return a pointer to the current work-item's element of the `Tile` field `array`."""
        return self.builder.get_element_pointer(self.load_tile_field(array), self.item, value_type)

    def _emit_dispatch_loop(self) -> None:
        """Emit the dispatch loop and the shared exit blocks, and position `builder` where a work-item starts.

        The function returns 1 after a fault. It returns 0 after the last work-item, or earlier after `end_round_if`.
        """
        builder, next_item = self.builder, self.allocate_variable(WORD)
        self.prologue.store(self.load_worker_field("last_item"), self._last_item)
        self.prologue.store(self.load_worker_field("first_item"), next_item)
        self.item = builder.load(next_item)
        builder.emit_increment(next_item, WORD(1))
        with builder.if_unlikely(builder.icmp_signed(">", self.item, builder.load(self._last_item))):
            builder.ret(WORD(0))
        state = builder.load(self._get_item_pointer("item_states", INT32))
        clock = builder.zext(builder.load(self._get_item_pointer("clocks", INT32)), WORD)
        is_waiting = builder.icmp_unsigned(">=", state, INT32(SUB_GROUP_WAIT))
        with builder.if_then(
            builder.or_(is_waiting, builder.icmp_signed(">=", clock, self.load_worker_field("row_limit")))
        ):
            builder.branch(self._dispatch_block)

        builder.store(clock, self.clock)
        index = builder.add(builder.mul(clock, self.load_tile_field("pitch")), self.item)
        builder.store(builder.add(self.load_tile_field("accesses"), builder.shl(index, WORD(3))), self.cursor)
        builder.store(instruction_count := builder.load(self._get_item_pointer("instructions")), self.instructions)
        builder.store(builder.load(self._get_item_pointer("last_access")), self.last_access)
        self._instruction_limit = builder.add(instruction_count, self.load_worker_field("round_instruction_limit"))
        self._frame = builder.add(
            self.load_worker_field("frames"), builder.mul(self.item, builder.load(self._frame_size))
        )
        self._resume_switch = builder.switch(state, start := self.append_block())

        builder.position_at_end(self._exit_block)
        builder.store(builder.load(self._state), self._get_item_pointer("item_states", INT32))
        builder.store(builder.trunc(builder.load(self.clock), INT32), self._get_item_pointer("clocks", INT32))
        builder.store(builder.load(self.instructions), self._get_item_pointer("instructions"))
        builder.store(builder.load(self.last_access), self._get_item_pointer("last_access"))
        builder.branch(self._dispatch_block)

        builder.position_at_end(self._fault_block)
        builder.store(builder.load(self._failed_check), self.get_worker_field_pointer("failed_check"))
        builder.store(builder.load(self._fault_pointer), self.get_worker_field_pointer("fault_pointer"))
        builder.store(self.item, self.get_worker_field_pointer("fault_item"))
        builder.ret(WORD(1))

        builder.position_at_end(start)
        builder.store(WORD(0), self.last_access)

    def end_round_if(self, condition: ir.Value) -> None:
        """If `condition` holds, resume no further work-item in this round."""
        self.builder.store(
            self.builder.select(condition, WORD(-1), self.builder.load(self._last_item)), self._last_item
        )

    def finalise_module(self) -> str:
        """Terminate the prologue, and return the module as IR text."""
        self._frame_size.initializer = WORD(self.frame_bytes)
        self.prologue.branch(self._dispatch_block)
        return str(self.module)

    def _emit_exit(self, state: int) -> None:
        self.builder.store(INT32(state), self._state)
        self.builder.branch(self._exit_block)

    def emit_return(self) -> None:
        self._emit_exit(FINISHED)

    def _get_spill_pointer(self, variable: ir.Value) -> ir.Value:
        return self.get_frame_pointer(variable.name, variable.allocated_type)

    def get_frame_pointer(self, key: Hashable, value_type: ir.Type) -> ir.Value:
        """Return an unaligned pointer to the slot for `key` in the work-item's frame. The first call allocates it."""
        if key not in self._frame_offsets:
            self._frame_offsets[key] = self.frame_bytes
            self.frame_bytes += to_kernel_type(value_type).size
        return self.builder.to_pointer(self.builder.add(self._frame, WORD(self._frame_offsets[key])), value_type)

    def emit_suspension(
        self,
        live: Sequence[ir.Value],
        point: ResumePoint,
        *,
        group: bool = False,
        sub_group: bool = False,
        non_uniform: bool = False,
    ) -> None:
        """Save the `live` variables and suspend the work-item. Then position `builder` at its resume point.

        With `group` or `sub_group`, the work-item waits for the others in that scope. With `non_uniform` as well, it
        waits only until the rest of its sub-group is blocked.
        """
        builder, point_index = self.builder, len(self.resume_points)
        self.resume_points.append(point)
        for variable in live:
            builder.store(builder.load(variable), self._get_spill_pointer(variable), align=1)
        self._emit_exit(
            ~point_index if group else point_index | SUB_GROUP_WAIT * sub_group | NON_UNIFORM_WAIT * non_uniform
        )
        builder.position_at_end(self.append_block())
        self._resume_switch.add_case(INT32(point_index), builder.block)
        for variable in live:
            builder.store(builder.load(self._get_spill_pointer(variable), align=1), variable)

    def emit_suspension_check(self, live: Sequence[ir.Value], location: Location) -> None:
        """Suspend the work-item if it has reached `Worker.row_limit` or `Worker.round_instruction_limit`."""
        builder = self.builder
        is_full = builder.icmp_signed(">=", builder.load(self.clock), self.load_worker_field("row_limit"))
        with builder.if_unlikely(
            builder.or_(is_full, builder.icmp_signed(">=", builder.load(self.instructions), self._instruction_limit))
        ):
            self.emit_suspension(live, ResumePoint(location))

    def emit_fault(self, check: RuntimeCheck, pointer: ir.Value | None = None) -> None:
        """End the current block with a fault. `pointer` becomes `Worker.fault_pointer`."""
        self.builder.store(WORD(len(self.checks)), self._failed_check)
        self.builder.store(pointer or WORD(0), self._fault_pointer)
        self.builder.branch(self._fault_block)
        self.checks.append(check)

    def emit_warning(self, condition: ir.Value, check: RuntimeCheck) -> None:
        """If `condition` holds, record the work-item in `Worker.warnings`, unless an earlier one is recorded."""
        builder = self.builder
        with builder.if_unlikely(condition):
            first_id_pointer = builder.get_element_pointer(self.load_worker_field("warnings"), len(self.checks))
            item_id = builder.add(
                builder.mul(self.load_tile_field("group"), self.load_tile_field("pitch")),
                builder.add(self.item, WORD(1)),
            )
            first_id = builder.load(first_id_pointer)
            builder.store(
                builder.select(builder.icmp_signed("==", first_id, WORD(0)), item_id, first_id), first_id_pointer
            )
        self.checks.append(check)

    def get_work_item_address(self, array: str, size: int, item: ir.Value | None = None) -> ir.Value:
        """Return the host address of a work-item's `size` bytes in the `Worker` field `array`."""
        return self.builder.add(self.load_worker_field(array), self.builder.mul(item or self.item, WORD(size)))

    def clear_private_memory(self, size: int) -> None:
        """Zero the work-item's private memory, so that no value depends on the work-groups that ran before it."""
        self.builder.emit_memset(self.get_work_item_address("private_memory", size), BYTE(0), size)
