"""LLVM's values, instructions and functions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aiwc_simulator.ir.types import Pointer, Type
from aiwc_simulator.source import Location


@dataclass(frozen=True)
class Register:
    """A virtual register, identified by `name`. After lowering it may be assigned more than once."""

    name: str
    type: Type = field(compare=False)

    # The generated methods build a tuple on each call, and every pass looks registers up.
    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return type(other) is Register and self.name == other.name


@dataclass(frozen=True)
class Constant:
    """`value` is an int, a float's text, a string's bytes or a tuple of elements. None is zero, null or undefined."""

    value: Any
    type: Type


@dataclass(frozen=True)
class Symbol:
    """The address of a global variable, a function or, once lowered, any region of memory."""

    name: str
    type: Type = field(compare=False)


@dataclass(frozen=True)
class ConstantExpression:
    """A constant that an instruction computes."""

    instruction: Instruction
    type: Type


type Value = Register | Constant | Symbol | ConstantExpression


@dataclass(eq=False)
class Instruction:
    """One instruction, compared by identity. `type` is its result type, and `text_line` indexes `Module.lines`."""

    opcode: str
    type: Type
    operands: tuple[Value, ...] = ()
    result: Register | None = None
    labels: tuple[str, ...] = ()
    """A terminator's successors, or a phi's predecessors."""
    detail: Any = None
    """A comparison's predicate, a callee's name, the type that is indexed or allocated, or aggregate indices."""
    alignment: int = 1
    locations: tuple[Location, ...] = ()
    """The instruction's source location, followed by that of each call that it was inlined through."""
    text_line: int = 0
    flags: frozenset[str] = frozenset()
    """The keywords after its opcode that the passes use, such as `volatile` and `nsw`."""
    round_trip: int = 0
    """Becomes `Site.round_trip`."""


class FormalParameter(NamedTuple):
    """A parameter of a `Function`. `is_restricted` is LLVM's `noalias`."""

    register: Register
    by_value: Type | None
    """The struct type of a `byval` parameter, which the callee receives a copy of."""
    is_restricted: bool = False


type Blocks = dict[str, list[Instruction]]
"""Basic blocks by label. The first is the entry block."""


@dataclass(frozen=True)
class Function:
    """A function definition in SSA form."""

    name: str
    parameters: tuple[FormalParameter, ...]
    blocks: Blocks
    location: Location


@dataclass(frozen=True)
class GlobalVariable:
    """A module-level variable. `initialiser` is None if it is only declared."""

    name: str
    pointer: Pointer
    type: Type
    initialiser: Value | None
    linkage: str


def iter_instructions(blocks: Blocks) -> Iterator[Instruction]:
    for block in blocks.values():
        yield from block
