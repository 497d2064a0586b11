"""Addresses as affine functions of ids and loop iterations, and the proof that work-groups use disjoint bytes."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from aiwc_simulator.ndrange import NDRange, pad_dimensions

type AffineForm = tuple[int, ...]
"""A constant, then the coefficients of the three group ids, the three local ids and any further variables.

A further variable is a loop's iteration index, or an integer of which only the range is known.
"""

_FIRST_GROUP_ID, _FIRST_LOCAL_ID, _FORM_LENGTH = 1, 4, 7


class Term(NamedTuple):
    """One step of an integer calculation. `operands` are the indices of earlier terms."""

    opcode: str
    """An LLVM opcode, `constant`, `argument`, `unknown`, `phi`, a work-item function, or a key of `LOOP_PREDICATES`."""
    operands: tuple[int, ...] = ()
    value: int = 0
    """The constant, the parameter's index, the dimension, or the first operand's width in bits."""


LOOP_PREDICATES = {"slt": 0, "ult": 0, "ne": 0, "sle": 1, "ule": 1, "sgt": 0, "ugt": 0, "sge": 1, "uge": 1}
"""The opcodes of an induction variable, each with the amount that makes its bound exclusive.

The operands are its initial value, its step, the first value that the loop's back edge compares, the bound, a constant
that is 1 if the initial value is known to satisfy the predicate, and a constant that is unique to the loop. The loop
continues while the predicate holds.
"""


def make_constant(value: int) -> AffineForm:
    return (value,) + (0,) * (_FORM_LENGTH - 1)


def _add_forms(left: AffineForm, right: AffineForm, factor: int = 1) -> AffineForm:
    """Return `left + factor * right`."""
    return tuple(one + factor * other for one, other in itertools.zip_longest(left, right, fillvalue=0))


def may_overlap(one: tuple[int, int, int], other: tuple[int, int, int]) -> bool:
    """Return whether two results of `compute_residues` may share a byte. Different fields of a record do not."""
    (modulus, start, size), (other_modulus, other_start, other_size) = one, other
    if not (modulus := math.gcd(modulus, other_modulus)):
        return start < other_start + other_size and other_start < start + size
    return not size <= (other_start - start) % modulus <= modulus - other_size


class AffineEvaluator:
    """Evaluates terms for one launch. A form equals its term's value modulo the term's width; None is not affine."""

    def __init__(self, ndrange: NDRange, get_argument: Callable[[int], int]) -> None:
        self._ndrange, self._get_argument = ndrange, get_argument
        self._extents = [*pad_dimensions(ndrange.num_groups), *pad_dimensions(ndrange.local_size)]

    def evaluate(self, terms: Sequence[Term], roots: Iterable[int]) -> Mapping[int, AffineForm | None]:
        required = set(roots)
        for index in range(max(required, default=-1), -1, -1):
            if index in required:
                required.update(terms[index].operands)
        forms: dict[int, AffineForm | None] = {}
        for index in sorted(required):
            operands = [form for operand in terms[index].operands if (form := forms[operand])]
            is_affine = len(operands) == len(terms[index].operands)
            if not is_affine:
                forms[index] = None
            elif terms[index].opcode in LOOP_PREDICATES:
                forms[index] = self._evaluate_induction(terms[index], *operands[:4], is_guarded=bool(operands[4][0]))
            elif terms[index].opcode == "phi":
                forms[index] = self._enclose_forms(operands, operands)
            else:
                forms[index] = self._evaluate_term(terms[index], *operands)
            if not forms[index] and terms[index].opcode in ("sext", "zext") and terms[index].value <= 32:
                value_count = 1 << terms[index].value
                minimum = -value_count // 2 if terms[index].opcode == "sext" else 0
                forms[index] = _add_forms(make_constant(minimum), self._add_variable(1, value_count))
        return forms

    def _add_variable(self, coefficient: int, extent: int) -> AffineForm:
        """Return `coefficient` times a new variable in `range(extent)`."""
        self._extents.append(extent)
        return (0,) * len(self._extents) + (coefficient,)

    def _enclose_forms(self, lower: Sequence[AffineForm], upper: Sequence[AffineForm]) -> AffineForm | None:
        """Return a form for any value from the least of `lower` to the greatest of `upper`, if their ids agree."""
        ids = (0, *lower[0][1:_FORM_LENGTH])
        if any(form[1:_FORM_LENGTH] != ids[1:] for form in (*lower, *upper)):
            return None
        lowest = min(self._compute_range(_add_forms(form, ids, -1))[0] for form in lower)
        highest = max(self._compute_range(_add_forms(form, ids, -1))[1] for form in upper)
        return _add_forms((lowest, *ids[1:]), self._add_variable(1, max(highest - lowest + 1, 1)))

    def _evaluate_descent(
        self, term: Term, initial: AffineForm, step: int, compared: AffineForm, bound: AffineForm, is_guarded: bool
    ) -> AffineForm | None:
        """Return the range of a decreasing induction variable: from its last possible value up to `initial`."""
        lead = compared[0] - initial[0]
        last = _add_forms(bound, make_constant(1 - LOOP_PREDICATES[term.opcode] - lead + step))
        if "l" in term.opcode or not (
            values := self._enclose_forms([last] if is_guarded else [last, initial], [initial])
        ):
            return None
        if term.opcode == "ne":
            is_bounded = step == -1 and self._compute_range(_add_forms(compared, bound, -1))[0] >= -is_guarded
        else:
            operands = initial, _add_forms(values, make_constant(lead)), bound
            is_bounded = all(self.fits(form, term.value, signed=term.opcode[0] == "s") for form in operands)
        return values if is_bounded else None

    def _evaluate_induction(
        self,
        term: Term,
        initial: AffineForm,
        step: AffineForm,
        compared: AffineForm,
        bound: AffineForm,
        *,
        is_guarded: bool,
    ) -> AffineForm | None:
        """Return `initial + step * k` for a new iteration index k, if the loop's trip count has an upper bound."""
        if any(step[1:]) or not step[0]:
            return None
        if step[0] < 0:
            return self._evaluate_descent(term, initial, step[0], compared, bound, is_guarded)
        if "g" in term.opcode:
            return None
        distance = _add_forms(bound, compared, -1)
        lowest, highest = self._compute_range(distance)
        back_edge_count = max(-(-(highest + LOOP_PREDICATES[term.opcode]) // step[0]), 0)
        advance = self._add_variable(step[0], back_edge_count + 1)
        if term.opcode == "ne":
            is_bounded = lowest >= 0 and not any(coefficient % step[0] for coefficient in distance)
        else:
            operands = _add_forms(compared, advance), bound
            is_bounded = all(self.fits(form, term.value, signed=term.opcode[0] == "s") for form in operands)
        return _add_forms(initial, advance) if is_bounded else None

    def _evaluate_term(self, term: Term, left: AffineForm = (), right: AffineForm = ()) -> AffineForm | None:
        opcode, constant = term.opcode, right[0] if right and not any(right[1:]) else None
        match opcode:
            case "constant":
                return make_constant(term.value)
            case "argument":
                return make_constant(self._get_argument(term.value))
            case "add" | "sub":
                return _add_forms(left, right, 1 if opcode == "add" else -1)
            case "mul" if constant is not None:
                return tuple(coefficient * constant for coefficient in left)
            case "mul" if not any(left[1:]):
                return tuple(coefficient * left[0] for coefficient in right)
            case "shl" if constant is not None and 0 <= constant < term.value:
                return tuple(coefficient << constant for coefficient in left)
            case "ashr" | "lshr" if constant is not None and 0 <= constant < term.value:
                is_exact = not any(coefficient % (1 << constant) for coefficient in left[1:])
                if is_exact and self.fits(left, term.value, signed=opcode == "ashr"):
                    return tuple(coefficient >> constant for coefficient in left)
            case "and" if constant is not None and constant >= 0 and not constant & constant + 1:
                return left if self.fits(left, constant.bit_length(), signed=False) else None
            case "sext" | "zext" if self.fits(left, term.value, signed=opcode == "sext"):
                return left
            case _ if opcode.startswith("get_"):
                return self._evaluate_query(opcode, term.value)
        return None

    def _evaluate_query(self, name: str, dimension: int) -> AffineForm | None:
        ndrange = self._ndrange
        global_size, local_size = (
            pad_dimensions(size)[dimension] for size in (ndrange.global_size, ndrange.local_size)
        )
        offset = pad_dimensions(ndrange.global_offset, 0)[dimension]
        if name == "get_local_size" and global_size % local_size:
            return None
        constant, group_coefficient, local_coefficient = {
            "get_global_id": (offset, local_size, 1),
            "get_group_id": (0, 1, 0),
            "get_local_id": (0, 0, 1),
            "get_global_size": (global_size, 0, 0),
            "get_local_size": (local_size, 0, 0),
            "get_num_groups": (self._extents[dimension], 0, 0),
        }[name]
        form = list(make_constant(constant))
        for index, coefficient in (_FIRST_GROUP_ID, group_coefficient), (_FIRST_LOCAL_ID, local_coefficient):
            form[index + dimension] = coefficient * (self._extents[index + dimension - 1] > 1)
        return tuple(form)

    def _compute_range(self, form: AffineForm) -> tuple[int, int]:
        """Return the lowest and the highest value of `form`."""
        spans = [coefficient * (extent - 1) for coefficient, extent in zip(form[1:], self._extents, strict=False)]
        return form[0] + sum(span for span in spans if span < 0), form[0] + sum(span for span in spans if span > 0)

    def compute_residues(self, form: AffineForm, size: int, modulus: int | None) -> tuple[int, int, int]:
        """Return `(modulus, start, length)`: modulo `modulus`, an access of `size` bytes at `form` is in that range.

        A `modulus` of 0 gives the plain range, and None selects the largest for which `start` is constant.
        """
        if modulus is None:
            return math.gcd(*form[1:]), form[0], size
        remainder = (0 if modulus and coefficient % modulus == 0 else coefficient for coefficient in form[1:])
        lowest, highest = self._compute_range((form[0], *remainder))
        return modulus, lowest, highest - lowest + size

    def fits(self, form: AffineForm, bits: int, *, signed: bool) -> bool:
        """Return whether every value of `form` is in the range of an integer of `bits` bits."""
        lowest, highest = self._compute_range(form)
        minimum = -(1 << bits - 1) if signed else 0
        return minimum <= lowest and highest < minimum + (1 << bits)

    def are_groups_disjoint(self, accesses: Sequence[tuple[AffineForm, int]]) -> bool:
        """Return whether these accesses, each an address and a size, never give one byte to two work-groups.

        They must share the coefficients of their ids. From the smallest group id's coefficient up, each coefficient
        must step over all the bytes that the smaller ones reach, like the digits of a mixed-radix number.
        """
        coefficients = accesses[0][0][1:_FORM_LENGTH]
        if not all(form[1:_FORM_LENGTH] == coefficients for form, _ in accesses):
            return False
        # Loops with equal strides become one digit, which covers each access's range.
        loop_steps, ranges = Counter[int](), []
        for form, size in accesses:
            start, steps = form[0], Counter[int]()
            for stride, extent in zip(form[_FORM_LENGTH:], self._extents[_FORM_LENGTH - 1 :], strict=False):
                start += min(stride, 0) * (extent - 1)
                steps[abs(stride)] += extent - 1
            loop_steps |= steps
            ranges.append((start, size, steps))
        lowest, span = min(start for start, _, _ in ranges), 0
        for start, size, steps in ranges:
            # An access with fewer steps than its digit may be taken to start earlier.
            for stride, spare_count in (loop_steps - steps).items():
                start -= stride * min(spare_count, (start - lowest) // (stride or 1))
            span = max(span, start + size - lowest)
        digits = [
            (abs(coefficient), index < _FIRST_LOCAL_ID, self._extents[index - 1] - 1)
            for index, coefficient in enumerate(coefficients, 1)
        ] + [(stride, False, step_count) for stride, step_count in loop_steps.items()]
        has_group_id = False
        for stride, is_group, step_count in sorted(digits):
            if step_count:
                has_group_id |= is_group
                if has_group_id and stride < span:
                    return False
                span += stride * step_count
        return True
