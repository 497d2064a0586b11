"""Builds a kernel's `AccessSummary` from its lowered code."""

from collections import defaultdict
from collections.abc import Sequence

from aiwc_simulator.builtins.atomic_semantics import describe_atomic
from aiwc_simulator.builtins.mangling import demangle_symbol
from aiwc_simulator.codegen.memory import SiteOrigin
from aiwc_simulator.ir.types import Array, Integer, Pointer, Type, get_member
from aiwc_simulator.ir.values import Constant, Instruction, Register, Value, iter_instructions
from aiwc_simulator.lowering.body import KernelBody
from aiwc_simulator.lowering.dataflow import Provenance
from aiwc_simulator.lowering.inlining import PHI_SUFFIX
from aiwc_simulator.ordering.affine import LOOP_PREDICATES, Term
from aiwc_simulator.ordering.summary import READ, WRITE, AccessSummary, Effect, SiteSummary
from aiwc_simulator.signature import AddressSpace
from aiwc_simulator.trace import Site

_QUERIES = {f"get_{name}" for name in ("global_id", "group_id", "local_id", "global_size", "local_size", "num_groups")}
_ARITHMETIC = {"add", "sub", "mul", "shl", "ashr", "lshr", "and", "sext", "zext"}
_IDENTITIES = {"copy", "freeze", "addrspacecast", "trunc"}
"""A truncation changes no value modulo the result's width."""
_NEGATED_PREDICATES = {"eq": "ne", "sge": "slt", "sgt": "sle", "uge": "ult", "ugt": "ule"}
_NEGATED_PREDICATES |= {negated: predicate for predicate, negated in _NEGATED_PREDICATES.items()}
_MAX_INVARIANT_DEPTH = 6


def summarise_accesses(
    body: KernelBody, provenance: Provenance, sites: Sequence[Site], origins: Sequence[SiteOrigin]
) -> AccessSummary:
    builder = _TermBuilder(body)
    used = {
        operand for each in iter_instructions(body.blocks) for operand in each.operands if isinstance(operand, Register)
    }
    summaries, observes_order = [], False
    for index, (site, (instruction, pointer, offset)) in enumerate(zip(sites, origins, strict=True)):
        if site.space != AddressSpace.GLOBAL:
            continue
        regions = provenance.get_possible_regions(pointer)
        regions = {region for region in regions if body.regions[region].space == AddressSpace.GLOBAL}
        effect = _get_effect(site, instruction, pointer)
        is_exchange = site.atomic and not effect.commutes
        observes_order |= effect.atomic and (is_exchange or instruction.result in used)
        is_at_pointer = instruction.opcode != "call" or instruction.detail.startswith("llvm.") or effect.atomic
        term = builder.get_term(pointer) if is_at_pointer and site.has_single_buffer else None
        alignment = site.alignment if is_at_pointer else 1
        summaries.append(SiteSummary(index, frozenset(regions), effect, term, offset, alignment))
    return AccessSummary(tuple(summaries), tuple(builder.terms), observes_order)


def _get_effect(site: Site, instruction: Instruction, pointer: Value) -> Effect:
    if instruction.opcode == "call" and (atomic := describe_atomic(instruction.detail)):
        if pointer == instruction.operands[0]:
            key = atomic.operation, atomic.operand_type
            return Effect(key, atomic.operation != "load", atomic.commutes, atomic=True)
    elif instruction.opcode == "store" and isinstance(value := instruction.operands[0], Constant):
        # Aligned stores of one constant either coincide or are disjoint.
        is_aligned = site.size == value.type.store_size <= instruction.alignment
        return Effect(repr(value), writes=True, commutes=True) if is_aligned else WRITE
    return WRITE if site.write else READ


class _TermBuilder:
    """Gives a term to each integer or pointer register that is a phi, or whose definitions are equal.

    A pointer's term is its offset.
    """

    def __init__(self, body: KernelBody) -> None:
        self.terms: dict[Term, int] = {}
        self._indices: dict[Value, int | None] = {}
        self._blocks = body.blocks
        self._definitions: dict[Value, list[tuple[Instruction, str]]] = defaultdict(list)
        """Each register's defining instructions, with the labels of their blocks."""
        scalars = [
            (each.result, each, label)
            for label, block in body.blocks.items()
            for each in block
            if each.result and isinstance(each.type, Integer | Pointer)
        ]
        for register, each, label in scalars:
            self._definitions[register].append((each, label))
        defined_terms: dict[Register, list[int | None]] = defaultdict(list)
        for register, each, label in scalars:
            term = self._translate_instruction(each)
            (terms := defined_terms[register]).append(self._translate_induction(each, label) if term is None else term)
            if len(terms) < len(self._definitions[register]):
                continue
            if len(set(terms)) == 1:
                self._indices[register] = terms[0]
            elif register.name.endswith(PHI_SUFFIX):
                self._indices[register] = self._add_term("phi", *terms, value=len(self.terms))

    def get_term(self, value: Value) -> int | None:
        if isinstance(value, Constant) and isinstance(value.type, Integer):
            return self._add_term("constant", value=value.value or 0)
        return self._indices.get(value) if isinstance(value, Register) else None

    def _add_term(self, opcode: str, *operands: int | None, value: int = 0) -> int | None:
        if opcode in ("sext", "zext") and operands == (None,):
            operands = (self._add_term("unknown", value=len(self.terms)),)
        if None in operands:
            return None
        indices = [operand or 0 for operand in operands]
        term = Term(opcode, tuple(sorted(indices) if opcode in ("add", "mul") else indices), value)
        return self.terms.setdefault(term, len(self.terms))

    def _translate_instruction(self, instruction: Instruction) -> int | None:
        opcode, operands = "add" if "disjoint" in instruction.flags else instruction.opcode, instruction.operands
        if opcode == "argument":
            is_pointer = isinstance(instruction.type, Pointer)
            return self._add_term("constant") if is_pointer else self._add_term(opcode, value=instruction.detail)
        if opcode in _IDENTITIES:
            return self.get_term(operands[0])
        if opcode in _ARITHMETIC and isinstance(operand_type := operands[0].type, Integer):
            return self._add_term(opcode, *map(self.get_term, operands), value=operand_type.bits)
        if opcode == "getelementptr":
            return self._translate_element_pointer(instruction)
        if opcode == "call" and (name := demangle_symbol(instruction.detail)[0]) in _QUERIES and operands:
            dimension = operands[0]
            if isinstance(dimension, Constant) and dimension.value in (0, 1, 2):
                return self._add_term(name, value=dimension.value)
        return None

    def _get_definition(self, value: Value) -> Instruction | None:
        """Return the instruction that defines `value`, if there is exactly one."""
        definitions = self._definitions.get(value, ()) if isinstance(value, Register) else ()
        return definitions[0][0] if len(definitions) == 1 else None

    def _translate_invariant(self, value: Value, depth: int = 0) -> int | None:
        """Return the term of a loop-invariant value that may be computed inside the loop, as a convergent call is."""
        if depth < _MAX_INVARIANT_DEPTH and self.get_term(value) is None and (each := self._get_definition(value)):
            for operand in each.operands:
                self._translate_invariant(operand, depth + 1)
            self._indices[value] = self._translate_instruction(each)
        return self.get_term(value)

    def _translate_induction(self, phi: Instruction, header: str) -> int | None:
        """Return the term of a lowered phi that its loop steps, and compares with a bound at the back edge."""
        incoming = phi.operands[0] if phi.opcode == "copy" else None
        if not (isinstance(incoming, Register) and incoming.name.endswith(PHI_SUFFIX)):
            return None
        if len(definitions := self._definitions[incoming]) != 2 or not isinstance(phi.type, Integer):
            return None
        (entry_copy, entry), (latch_copy, latch) = definitions
        increment = self._get_definition(latch_copy.operands[0])
        if not (increment and increment.opcode == "add" and phi.result in increment.operands):
            return None
        if not (condition := self._find_edge_condition(latch, header, (phi.result, increment.result))):
            return None
        (compared, predicate, bound), start = condition, entry_copy.operands[0]
        initial = self.get_term(start)
        step = self._translate_invariant(increment.operands[increment.operands[0] == phi.result])
        first = initial if compared == phi.result else self._add_term("add", initial, step, value=phi.type.bits)
        # LLVM rotates a `while` loop into a test of the initial value, and the same test of each next value.
        guard = self._find_edge_condition(entry, header, (start,))
        is_guarded = compared != phi.result and guard == (start, predicate, bound)
        constants = [self._add_term("constant", value=value) for value in (int(is_guarded), len(self.terms))]
        operands = initial, step, first, self._translate_invariant(bound)
        return self._add_term(predicate, *operands, *constants, value=phi.type.bits)

    def _find_edge_condition(
        self, source: str, target: str, subjects: Sequence[Value | None]
    ) -> tuple[Value, str, Value] | None:
        """Return `(subject, predicate, bound)`: a comparison of one of `subjects` that holds on this edge."""
        branch = self._blocks[source][-1]
        comparison = self._get_definition(branch.operands[0]) if branch.opcode == "br" and branch.operands else None
        if not (comparison and comparison.opcode == "icmp" and branch.labels.count(target) == 1):
            return None
        predicate = comparison.detail if branch.labels[0] == target else _NEGATED_PREDICATES[comparison.detail]
        subject, bound = comparison.operands
        if bound in subjects:
            subject, bound, predicate = bound, subject, predicate.translate(str.maketrans("lg", "gl"))
        return (subject, predicate, bound) if predicate in LOOP_PREDICATES and subject in subjects else None

    def _translate_element_pointer(self, instruction: Instruction) -> int | None:
        offset = self.get_term(instruction.operands[0])
        indexed: Type = Array(0, instruction.detail)
        for index in instruction.operands[1:]:
            indexed, size = get_member(indexed, (index.value or 0) if isinstance(index, Constant) else 1)
            step = self._add_term("constant", value=size)
            if not isinstance(index, Constant):
                extended = self._add_term("sext", self.get_term(index), value=8 * index.type.store_size)
                step = self._add_term("mul", extended, step)
            offset = self._add_term("add", offset, step)
        return offset
