"""Selects the machine operations for a kernel's IR."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable

from aiwc_simulator.ir.types import VOID, Float, Pointer, split_type
from aiwc_simulator.ir.values import Blocks, Constant, Instruction, Register, Value, iter_instructions
from aiwc_simulator.lowering.aliasing import MemoryAccess
from aiwc_simulator.lowering.body import TRACED, UNIFORM
from aiwc_simulator.lowering.flops import get_operation_name
from aiwc_simulator.lowering.merging import TracedRange, get_accessed_type
from aiwc_simulator.signature import AddressSpace
from aiwc_simulator.targets.accesses import list_pointers
from aiwc_simulator.targets.address_selection import AddressSelector
from aiwc_simulator.targets.builtin_costs import get_builtin_operations
from aiwc_simulator.targets.components import count_used_components
from aiwc_simulator.targets.costs import Operations
from aiwc_simulator.targets.function import TargetFunction
from aiwc_simulator.targets.instruction_costs import count_words, get_instruction_operations, is_fast_math
from aiwc_simulator.targets.operations import Selection
from aiwc_simulator.trace import MAX_ACCESS_BYTES

_FUSED_OPERANDS = {"fadd": ("fmul",), "fsub": ("fmul",), "add": ("mul", "shl", "add"), "sub": ("mul",)}
"""For each opcode, the opcodes of an operand that the same machine instruction can compute."""
_ROOTS = {"count", "br", "switch", "ret", "unreachable"}


def select_operations(function: TargetFunction) -> Blocks:
    """Return the live operations of each block. `count` and `phi` instructions are kept as they are."""
    selected = _Selector(function).select()
    definitions: dict[Value | None, Instruction] = {step.result: step for step in iter_instructions(selected)}
    live: set[Instruction] = set()
    pending = [
        instruction
        for instruction in iter_instructions(selected)
        if instruction.opcode in _ROOTS or instruction.opcode == "effect"
    ]
    while pending:
        if (instruction := pending.pop()) not in live:
            live.add(instruction)
            pending += (definitions[operand] for operand in instruction.operands if operand in definitions)
    return {label: [instruction for instruction in block if instruction in live] for label, block in selected.items()}


class _Selector:
    def __init__(self, function: TargetFunction) -> None:
        self._function, self._addresses = function, function.addresses
        self._selected: Blocks = {}
        self._label = ""
        self._labels = function.definition_labels
        self._address_selector = AddressSelector(function, self._selected)
        self._component_counts = count_used_components(function.blocks)
        self._divisors: set[tuple[str, Value]] = set()
        self._use_counts: Counter[Value | None] = Counter(
            operand
            for instruction in iter_instructions(function.blocks)
            for operand in instruction.operands
            if type(operand) is Register
        )
        self._fused: set[Instruction] = set()

    def select(self) -> Blocks:
        for label, block in self._function.blocks.items():
            self._label, self._selected[label] = label, []
            for instruction in block:
                self._fuse_operand(instruction)
            for instruction in block:
                self._select_instruction(instruction)
        return self._selected

    def _fuse_operand(self, instruction: Instruction) -> None:
        for operand in instruction.operands if instruction.opcode in _FUSED_OPERANDS else ():
            if isinstance(operand, Register) and self._use_counts[operand] == 1:
                step = self._addresses.get_definition(operand)
                is_local = step and self._labels[operand] == self._label and step not in self._fused
                if step and is_local and step.opcode in _FUSED_OPERANDS[instruction.opcode]:
                    self._fused.add(instruction)
                    return

    def _emit(self, source: Instruction, operands: Iterable[Value], selection: Selection, opcode: str = "pure") -> None:
        registers = tuple(operand for operand in operands if isinstance(operand, Register))
        selection = selection._replace(is_uniform=source not in self._function.divergent)
        operation = Instruction(opcode, source.type, registers, source.result, source.labels, selection)
        self._selected[self._label].append(operation)

    def _select_instruction(self, instruction: Instruction) -> None:
        if instruction.opcode == "count":
            self._selected[self._label].append(instruction)
        elif instruction.opcode == "phi":
            self._select_phi(instruction)
        elif instruction.opcode in _ROOTS:
            self._emit(
                instruction,
                instruction.operands,
                Selection(self._get_branch_operations(instruction)),
                instruction.opcode,
            )
        elif instruction.opcode in ("load", "store"):
            self._select_access(instruction)
        elif instruction.opcode == "call":
            self._select_call(instruction)
        elif instruction.opcode == "getelementptr":
            self._select_address(instruction)
        else:
            self._select_arithmetic(instruction)

    def _select_phi(self, phi: Instruction) -> None:
        """A phi is free, unless it takes the value of another phi of its block, as in a sliding window."""
        block, is_uniform = self._selected[self._label], phi not in self._function.divergent
        block.append(dataclasses.replace(phi, detail=Selection({}, is_uniform)))
        sources = (self._addresses.get_definition(operand) for operand in phi.operands)
        if any(step and step.opcode == "phi" and self._labels[step.result] == self._label for step in sources):
            block.append(Instruction("effect", VOID, detail=Selection({"integer": count_words(phi.type)}, is_uniform)))

    def _is_loaded(self, instruction: Instruction) -> bool:
        step = (
            self._addresses.get_definition(instruction.operands[0]) if instruction.opcode in ("zext", "sext") else None
        )
        return bool(step and step.opcode == "load")

    def _get_branch_operations(self, instruction: Instruction) -> Operations:
        if instruction.opcode == "br" and not instruction.operands:
            return {"branch": 1} if instruction.labels[0] in self._selected else {}
        count = math.log2(len(instruction.labels)) if instruction.opcode == "switch" else 1
        # A branch that ends a loop reconverges once, and not in each iteration.
        reconverges = instruction in self._function.divergent and not any(
            label in self._selected for label in instruction.labels
        )
        return {"branch": count, "integer": count * (instruction.opcode == "switch"), "reconverge": reconverges}

    def _select_address(self, instruction: Instruction) -> None:
        is_wide = self._addresses.get_space(instruction.operands[0]) in (AddressSpace.GLOBAL, AddressSpace.CONSTANT)
        base = self._address_selector.select_base(instruction, is_wide=is_wide)
        self._emit(instruction, [base], Selection({"pointer_increment" if is_wide else "integer": 1}))

    def _select_arithmetic(self, instruction: Instruction) -> None:
        width = self._component_counts.get(instruction, split_type(instruction.type)[1])
        if instruction in self._fused or self._is_loaded(instruction):
            operations: Operations = {}
        elif instruction.opcode == "fdiv" and split_type(instruction.type)[0] != Float(64):
            operations = self._get_division_operations(instruction, width)
        else:
            operations = self._scale_to_used_components(instruction, get_instruction_operations(instruction))
        self._emit(instruction, instruction.operands, Selection(operations, width=max(width, 1)))

    def _scale_to_used_components(self, instruction: Instruction, operations: Operations) -> Operations:
        if instruction not in self._component_counts:
            return operations
        share = self._component_counts[instruction] / split_type(instruction.type)[1]
        return {name: count * share for name, count in operations.items()}

    def _find_broadcast_source(self, vector: Value) -> Value | None:
        """Return a value that stands for the one component of `vector`, if it is a broadcast."""
        shuffle = self._addresses.get_definition(vector)
        if not (shuffle and shuffle.opcode == "shufflevector" and isinstance(mask := shuffle.operands[2], Constant)):
            return None
        if mask.value:
            return vector if len(set(mask.value)) == 1 else None
        step = self._addresses.get_definition(shuffle.operands[0])
        return step.operands[1] if step and step.opcode == "insertelement" else vector

    def _get_division_operations(self, instruction: Instruction, width: int) -> Operations:
        """A quotient is a product with a reciprocal, which all divisions by one value in a block share."""
        scalar = self._find_broadcast_source(instruction.operands[1])
        divisor, reciprocal_count = (scalar, 1) if scalar else (instruction.operands[1], width)
        step = self._addresses.get_definition(divisor)
        is_reciprocal_root = step and get_operation_name(step) == "sqrt" and self._use_counts[divisor] == 1
        if isinstance(divisor, Constant) or (self._label, divisor) in self._divisors or is_reciprocal_root:
            reciprocal_count = 0
        self._divisors.add((self._label, divisor))
        division = get_builtin_operations("divide", Float(32), Float(32), is_fast=is_fast_math(instruction))
        operations = {name: count * reciprocal_count for name, count in division.items()}
        return operations | {"fp32": operations["fp32"] + width - reciprocal_count}

    def _select_access(self, instruction: Instruction) -> None:
        pointer, write = instruction.operands[-1], instruction.opcode == "store"
        address, space = self._addresses.decompose_pointer(pointer), self._addresses.get_space(pointer)
        size = get_accessed_type(instruction).store_size
        operands = (*instruction.operands[:-1], self._address_selector.get_base(pointer))
        opcode = "effect" if write or "volatile" in instruction.flags else "pure"
        if space == AddressSpace.PRIVATE and TRACED not in instruction.flags:
            operands = (*operands, address.root)  # The whole array is live until its last access.
            self._emit(instruction, operands, Selection(self._get_register_array_operations(instruction, size)), opcode)
            return
        traced = (
            instruction.detail
            if isinstance(instruction.detail, TracedRange)
            else TracedRange(0, size, instruction.alignment)
        )
        count = math.ceil(traced.size / min(traced.alignment, MAX_ACCESS_BYTES))
        if UNIFORM in instruction.flags and self._function.vendor == "amd":
            self._emit(instruction, operands, Selection({"scalar_load": count}))
        elif space == AddressSpace.CONSTANT and self._function.vendor == "nvidia":
            is_operand = not address.terms and self._addresses.get_definition(address.root) is None
            selection = Selection({} if is_operand else {"constant_load": math.ceil(traced.size / 8)})
            self._emit(instruction, operands, selection, "operand" if is_operand else "pure")
        else:
            name = "local_access" if space == AddressSpace.LOCAL else "access"
            # AMD's `ds_read2` and `ds_write2` access two offsets from one base address.
            is_paired = self._function.vendor == "amd" and space == AddressSpace.LOCAL and traced.size in (4, 8)
            access = MemoryAccess(instruction, address, size, write)
            self._emit(
                instruction, operands, Selection({name: count / (1 + is_paired)}, access=access, space=space), opcode
            )

    def _get_register_array_operations(self, instruction: Instruction, size: int) -> Operations:
        """Return the cost of an access to a struct argument, or to a private array that is kept in registers."""
        address = self._addresses.decompose_pointer(instruction.operands[-1])
        if not address.terms:
            return {}
        if not (variable := self._addresses.get_definition(address.root)) or variable.opcode != "alloca":
            return {"constant_load": 1}
        # Lanes with different indices need a comparison and a select for each element.
        is_divergent = self._addresses.get_definition(instruction.operands[-1]) in self._function.divergent
        return {"integer": 2 * (max(variable.detail.size // size, 1) if is_divergent else 1)}

    def _select_call(self, instruction: Instruction) -> None:
        name = get_operation_name(instruction)
        operands = [self._address_selector.get_base(operand) for operand in instruction.operands]
        pointers = [
            pointer
            for pointer in list_pointers(instruction)
            if (self._addresses.get_space(pointer) != AddressSpace.PRIVATE or TRACED in instruction.flags)
            and not name.startswith(("get_", "__"))
        ]
        operand = next((value.type for value in instruction.operands if not isinstance(value.type, Pointer)), VOID)
        expansion = get_builtin_operations(name, operand, instruction.type, is_fast=is_fast_math(instruction))
        operations = Counter(self._scale_to_used_components(instruction, expansion))
        selection = Selection(operations, width=split_type(instruction.type)[1])
        is_copy = name.startswith(("memcpy", "memmove", "async_"))
        for pointer in pointers if is_copy else pointers[:1]:
            space = self._addresses.get_space(pointer)
            operations["local_access" if space == AddressSpace.LOCAL else "access"] += _count_call_accesses(
                instruction, name
            )
            # A warp does not wait for an atomic operation whose result is unused.
            is_written = pointer is instruction.operands[0] if is_copy else not self._use_counts[instruction.result]
            access = MemoryAccess(instruction, self._addresses.decompose_pointer(pointer), None, is_written)
            selection = selection._replace(access=access, space=space)
        is_effect = list_pointers(instruction) or instruction.type == VOID or "barrier" in operations
        is_operand = name.startswith("get_") and not name.endswith("global_id")
        self._emit(instruction, operands, selection, "operand" if is_operand else "effect" if is_effect else "pure")


def _count_call_accesses(call: Instruction, name: str) -> int:
    if name in ("memcpy", "memmove", "memset") and isinstance(length := call.operands[2], Constant):
        return math.ceil((length.value or 0) / min(call.alignment, MAX_ACCESS_BYTES))
    return 1
