"""An `IRBuilder` that formats its most frequent instructions as soon as it creates them.

llvmlite's instruction objects take several times longer to create and print than LLVM takes to compile them at level 0.
These instructions skip llvmlite's type checks; LLVM's parser makes the same checks.
"""

import functools
from collections.abc import Sequence

from llvmlite import ir

BIT, BYTE, INT32, WORD = (ir.IntType(bits) for bits in (1, 8, 32, 64))
_VOID = ir.VoidType()
_MAX_TERM_COUNT = 4
_PREDICATES = {"==": "eq", "!=": "ne", "<": "{}lt", "<=": "{}le", ">": "{}gt", ">=": "{}ge"}


class TextInstruction(ir.Value):
    addends: tuple[ir.Value, ir.Value] | None = None
    """The operands, if it is an `add`."""

    def __init__(self, parent: ir.Block, result_type: ir.Type, reference: str, text: str) -> None:
        self.parent, self.type, self._reference, self._text = parent, result_type, reference, text

    def get_reference(self) -> str:
        return self._reference

    def __str__(self) -> str:
        return self._text


def get_constant_word(value: ir.Value) -> int | None:
    """Return the value of a 64-bit integer constant, or None if `value` is anything else."""
    return value.constant if type(value) is ir.Constant and value.type is WORD and type(value.constant) is int else None


def _wrap_to_word(number: int) -> ir.Constant:
    return WORD((number + (1 << 63)) % (1 << 64) - (1 << 63))


def format_operands(*operands: ir.Value) -> str:
    return ", ".join([f"{operand.type} {operand.get_reference()}" for operand in operands])


class TextBuilder(ir.IRBuilder):
    """It also folds sums and differences of 64-bit constants, so that a constant address stays a constant."""

    def __init__(self, block: ir.Block, prefix: str) -> None:
        """`prefix` starts each value name, and must differ between the builders of one function."""
        super().__init__(block)
        self._prefix, self._value_count = prefix, 0

    def emit_text(self, result_type: ir.Type, text: str) -> ir.Value:
        """Insert the instruction `text`, which has no `%name =` part."""
        reference = ""
        if type(result_type) is not ir.VoidType:
            self._value_count += 1
            reference = f"%{self._prefix}{self._value_count}"
            text = f"{reference} = {text}"
        self._insert(instruction := TextInstruction(self._block, result_type, reference, text))
        return instruction

    def emit_terminator(self, text: str) -> None:
        assert not self._block.is_terminated
        self._block.terminator = self.emit_text(_VOID, text)

    def _emit_binary(self, opcode: str, left: ir.Value, right: ir.Value) -> ir.Value:
        return self.emit_text(left.type, f"{opcode} {left.type} {left.get_reference()}, {right.get_reference()}")

    def add(self, left: ir.Value, right: ir.Value) -> ir.Value:
        if (first := get_constant_word(left)) is not None and (second := get_constant_word(right)) is not None:
            return _wrap_to_word(first + second)
        total = self._emit_binary("add", left, right)
        total.addends = left, right
        return total

    def sub(self, left: ir.Value, right: ir.Value) -> ir.Value:
        if (first := get_constant_word(left)) is not None and (second := get_constant_word(right)) is not None:
            return _wrap_to_word(first - second)
        return self._emit_binary("sub", left, right)

    def subtract_base(self, address: ir.Value, base: ir.Value) -> ir.Value:
        """Return `address - base`. If `address` is a short sum that starts with `base`, add only the other terms."""
        terms, value = list[ir.Value](), address
        while value is not base and len(terms) < _MAX_TERM_COUNT and (addends := getattr(value, "addends", None)):
            value = addends[0]
            terms.append(addends[1])
        return functools.reduce(self.add, reversed(terms)) if value is base and terms else self.sub(address, base)

    def mul(self, left: ir.Value, right: ir.Value) -> ir.Value:
        return self._emit_binary("mul", left, right)

    def and_(self, left: ir.Value, right: ir.Value) -> ir.Value:
        return self._emit_binary("and", left, right)

    def xor(self, left: ir.Value, right: ir.Value) -> ir.Value:
        return self._emit_binary("xor", left, right)

    def shl(self, left: ir.Value, right: ir.Value) -> ir.Value:
        return self._emit_binary("shl", left, right)

    def _icmp(self, prefix: str, relation: str, left: ir.Value, right: ir.Value, name: str) -> ir.Value:
        """Implement `icmp_signed` (`prefix` is "s") and `icmp_unsigned` ("u")."""
        result_type = ir.VectorType(BIT, left.type.count) if isinstance(left.type, ir.VectorType) else BIT
        predicate = _PREDICATES[relation].format(prefix)
        return self.emit_text(result_type, f"icmp {predicate} {format_operands(left)}, {right.get_reference()}")

    def select(self, condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> ir.Value:
        return self.emit_text(if_true.type, f"select {format_operands(condition, if_true, if_false)}")

    def load(self, pointer: ir.Value, align: int | None = None, typ: ir.Type | None = None) -> ir.Value:
        value_type, suffix = typ or pointer.type.pointee, f", align {align}" if align else ""
        return self.emit_text(value_type, f"load {value_type}, ptr {pointer.get_reference()}{suffix}")

    def store(self, value: ir.Value, pointer: ir.Value, align: int | None = None) -> ir.Value:
        if value.type != pointer.type.pointee:  # LLVM's pointers are untyped, so its parser cannot check this.
            raise TypeError(f"cannot store {value.type} to {pointer.type}")
        suffix = f", align {align}" if align else ""
        return self.emit_text(
            _VOID, f"store {value.type} {value.get_reference()}, ptr {pointer.get_reference()}{suffix}"
        )

    def branch(self, target: ir.Block) -> None:
        self.emit_terminator(f"br label {target.get_reference()}")

    def emit_call(self, callee: ir.Value, result_type: ir.Type, arguments: Sequence[ir.Value]) -> ir.Value:
        return self.emit_text(
            result_type, f"call {result_type} {callee.get_reference()}({format_operands(*arguments)})"
        )
