"""Chooses where each register of a lowered kernel is stored between basic blocks."""

from collections import Counter

from llvmlite import ir

from aiwc_simulator.codegen.host import to_host_type
from aiwc_simulator.codegen.machine import StateMachineBuilder
from aiwc_simulator.ir.values import Blocks, Register, iter_instructions
from aiwc_simulator.lowering.counting import may_suspend
from aiwc_simulator.lowering.flow import compute_liveness

_MAX_SPILL_COUNT = 8
"""A register that is live at more suspension points than this stays in the frame, so that code size is linear."""


def _find_suspension_blocks(blocks: Blocks) -> set[str]:
    """Return the blocks at whose start a work-item may suspend: loop headers, and those with a barrier or the like."""
    visited, labels = set(), set()
    for label, block in blocks.items():
        visited.add(label)
        labels |= visited.intersection(block[-1].labels)
        if may_suspend(block[0]):
            labels.add(label)
    return labels


class RegisterStorage:
    """A register that crosses blocks is an invariant, a slot in the work-item's frame, or a stack variable.

    LLVM promotes a stack variable to SSA form. Each suspension saves and restores the stack variables that are live.
    """

    def __init__(self, machine: StateMachineBuilder, blocks: Blocks) -> None:
        self._machine, self._builder = machine, machine.builder
        self._live_in, self._crossing = compute_liveness(blocks)
        self._undefined = dict.fromkeys(self._live_in["start"])
        """The registers that some path reads before it assigns them."""
        self._definition_counts = Counter(each.result for each in iter_instructions(blocks))
        spill_counts = Counter(each for label in _find_suspension_blocks(blocks) for each in self._live_in[label])
        self._in_frame = {register for register, count in spill_counts.items() if count > _MAX_SPILL_COUNT}
        self._invariants: dict[Register, ir.Value] = {}
        self._variables: dict[Register, ir.Value] = {}
        self._block_values: dict[Register, ir.Value] = {}
        """The values that the current block has assigned."""

    def begin_block(self) -> None:
        self._block_values = {}

    def zero_undefined(self) -> None:
        for register in self._undefined:
            self._store_value(register, ir.Constant(to_host_type(register.type), None))

    def get_live_variables(self, label: str) -> list[ir.Value]:
        """Return the stack variables that a suspension at the start of block `label` must save."""
        live = self._live_in[label]
        return [
            self._get_variable(each) for each in live if each not in self._in_frame and each not in self._invariants
        ]

    def read_value(self, register: Register) -> ir.Value:
        value = self._block_values.get(register) or self._invariants.get(register)
        return value or self._builder.load(*self._get_pointer(register))

    def write_value(self, register: Register, value: ir.Value) -> None:
        self._block_values[register] = value
        if register not in self._crossing:
            return
        is_invariant = isinstance(value, ir.Constant) or getattr(value, "parent", None) is self._machine.prologue.block
        if is_invariant and self._definition_counts[register] == 1 and register not in self._undefined:
            self._invariants[register] = value
        else:
            self._store_value(register, value)

    def _store_value(self, register: Register, value: ir.Value) -> None:
        self._builder.store(value, *self._get_pointer(register))

    def _get_variable(self, register: Register) -> ir.Value:
        if register not in self._variables:
            self._variables[register] = self._machine.allocate_variable(to_host_type(register.type))
        return self._variables[register]

    def _get_pointer(self, register: Register) -> tuple[ir.Value, int | None]:
        """Return a pointer to the storage of `register`, and its alignment if that is not the type's own."""
        if register in self._in_frame:
            return self._machine.get_frame_pointer(register, to_host_type(register.type)), 1
        return self._get_variable(register), None
