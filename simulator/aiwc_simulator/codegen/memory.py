"""Emits memory accesses. Each is checked against its region's bounds and appended to the trace.

The trace of one work-item is a column of the tile, with one word for each access.
"""

import functools
from collections.abc import Callable, Container
from typing import NamedTuple

from llvmlite import ir

from aiwc_simulator import limits
from aiwc_simulator.abi import RuntimeCheck
from aiwc_simulator.codegen.host import HostBuilder, to_kernel_type
from aiwc_simulator.codegen.loops import LoopTags
from aiwc_simulator.codegen.machine import MAX_HOISTED_COUNT, StateMachineBuilder
from aiwc_simulator.codegen.text_builder import BIT, BYTE, WORD, get_constant_word
from aiwc_simulator.ir.values import Instruction, Value
from aiwc_simulator.lowering.body import READ_ONLY, UNIFORM, KernelBody
from aiwc_simulator.lowering.dataflow import MemoryEffect, Provenance
from aiwc_simulator.lowering.merging import TracedRange, get_accessed_type
from aiwc_simulator.regions import BIAS, REGION_FIELDS, REGION_SHIFT, get_base_address
from aiwc_simulator.signature import AddressSpace
from aiwc_simulator.source import GENERATED
from aiwc_simulator.trace import ADDRESS_BITS, MAX_ACCESS_BYTES, Site

_ATOMIC_UPDATES = {
    "add": HostBuilder.add,
    "sub": HostBuilder.sub,
    "and": HostBuilder.and_,
    "or": HostBuilder.or_,
    "xor": HostBuilder.xor,
}


class AccessTarget(NamedTuple):
    """A virtual address that an instruction derived from one of its pointer operands."""

    instruction: Instruction
    pointer: Value
    address: ir.Value


class SiteOrigin(NamedTuple):
    """The instruction of a site, and the pointer operand that the site's first byte is `offset` bytes from."""

    instruction: Instruction
    pointer: Value
    offset: int


class RegionOffset(NamedTuple):
    """An address as a byte offset in a region. `region` is None if it is known only at run time."""

    load_field: Callable[[str], ir.Value]
    """Emits a load of one field of the region's row in `Worker.regions`."""
    offset: ir.Value
    region: int | None


def _get_traced_range(instruction: Instruction, size: int) -> TracedRange:
    """Return the bytes that the trace records for an access of `size` bytes, which differ if it was merged."""
    if isinstance(instruction.detail, TracedRange):
        return instruction.detail
    is_builtin = instruction.opcode == "call" and not instruction.detail.startswith("llvm.")
    return TracedRange(0, size, MAX_ACCESS_BYTES if is_builtin else instruction.alignment)


class MemoryEmitter:
    def __init__(self, machine: StateMachineBuilder, body: KernelBody, tags: LoopTags, ignored: Container[int]) -> None:
        self._machine, self._builder, self._body, self._tags = machine, machine.builder, body, tags
        self._ignored_regions = ignored
        self._run_key: tuple[str, int] | None = None
        """The block label and resume point count at the previous site, or None if that site is conditional."""
        self.provenance = Provenance(body)
        self.sites: list[Site] = []
        self.block = 0
        """The index in `Trace.blocks` of the block that is being emitted."""
        self.effects: list[MemoryEffect] = []
        self.site_origins: list[SiteOrigin] = []
        self.load_base_address = functools.cache(self._emit_base_address)
        self.load_static_region_field = functools.cache(self._emit_static_region_field)
        self._row_bytes = machine.prologue.shl(machine.load_tile_field("pitch"), WORD(3))

    def _emit_base_address(self, region: int) -> ir.Value:
        """Return a region's virtual address. For a parameter it is the argument, which may be NULL or an alias."""
        if not 0 < region <= len(self._body.signature.parameters):
            return WORD(get_base_address(region))
        prologue = self._machine.prologue
        return prologue.load(prologue.get_element_pointer(self._machine.load_worker_field("arguments"), region - 1))

    def _emit_static_region_field(self, index: int, name: str) -> ir.Value:
        """Load the field `name` of the region `index` in the prologue."""
        prologue = self._machine.prologue
        return prologue.load(
            prologue.get_element_pointer(
                self._machine.load_worker_field("regions"), index * len(REGION_FIELDS) + REGION_FIELDS.index(name)
            )
        )

    def load_dynamic_region_field(self, address: ir.Value, name: str) -> ir.Value:
        """Load the field `name` of the region in the high bits of `address`. An invalid region reads as NULL's."""
        builder = self._builder
        index = builder.lshr(address, WORD(REGION_SHIFT))
        index = builder.select(builder.icmp_unsigned("<", index, WORD(len(self._body.regions))), index, WORD(0))
        position = builder.add(builder.mul(index, WORD(len(REGION_FIELDS))), WORD(REGION_FIELDS.index(name)))
        return builder.load(builder.get_element_pointer(self._machine.load_worker_field("regions"), position))

    def load_region_field(self, target: AccessTarget, name: str) -> ir.Value:
        region = self.provenance.get_unique_region(target.pointer)
        return (
            self.load_dynamic_region_field(target.address, name)
            if region is None
            else self.load_static_region_field(region, name)
        )

    def locate_target(self, target: AccessTarget) -> RegionOffset:
        builder, region = self._builder, self.provenance.get_unique_region(target.pointer)
        if region is None:
            offset = builder.sub(builder.and_(target.address, WORD((1 << REGION_SHIFT) - 1)), WORD(BIAS))
        else:
            offset = builder.subtract_base(target.address, self.load_base_address(region))
        return RegionOffset(functools.partial(self.load_region_field, target), offset, region)

    def _emit_bounds_check(self, target: AccessTarget, region_offset: RegionOffset, size: int, *, write: bool) -> None:
        """Emit a fault for an access of `size` bytes that does not lie wholly within its region."""
        builder: HostBuilder = self._builder
        static_region = self._body.regions[region_offset.region] if region_offset.region is not None else None
        if (
            static_region
            and static_region.size
            and (not write or static_region.frame_offset is not None or static_region.space == AddressSpace.LOCAL)
        ):
            end = WORD(max(static_region.size - size + 1, 0))
        else:
            accessible_bytes = region_offset.load_field("writable" if write else "readable")
            end = (self._machine.prologue if static_region else builder).call_external(
                "llvm.usub.sat.i64", WORD, [accessible_bytes, WORD(size - 1)]
            )
        constant_offset, constant_end = get_constant_word(region_offset.offset), get_constant_word(end)
        if constant_offset is None or constant_end is None or not 0 <= constant_offset < constant_end:
            with builder.if_unlikely(builder.icmp_unsigned(">=", region_offset.offset, end)):
                locations = target.instruction.locations
                location = next((each for each in locations if each.file != GENERATED), locations[0])
                check = RuntimeCheck(location, "", size, write, region_offset.region)
                self._machine.emit_fault(
                    check, target.address if region_offset.region is None else region_offset.offset
                )
        self.effects.append(MemoryEffect(target.instruction, target.pointer, write))

    def get_host_address(self, region_offset: RegionOffset) -> ir.Value:
        builder, base = self._builder, region_offset.load_field("host")
        if region_offset.region is None:
            base = builder.add(base, builder.mul(self._machine.item, region_offset.load_field("frame_stride")))
        elif self._body.regions[region_offset.region].frame_offset is not None:
            base = builder.add(base, builder.mul(self._machine.item, WORD(self._body.private_bytes)))
        return builder.add(base, region_offset.offset)

    def _find_traced_spaces(self, target: AccessTarget) -> list[AddressSpace]:
        """Return the traced address spaces that the access may be in."""
        regions = (self._body.regions[index] for index in self.provenance.get_possible_regions(target.pointer))
        return sorted({region.space for region in regions if region.traced})

    def record_access(
        self, target: AccessTarget, region_offset: RegionOffset, size: int, *, write: bool, atomic: bool = False
    ) -> None:
        builder, site = self._builder, None
        traced = _get_traced_range(target.instruction, size)
        if not traced.size:
            return
        for space in self._find_traced_spaces(target):
            site_bits = WORD(
                self._add_site(target.instruction, traced, space, region_offset.region, write=write, atomic=atomic)
            )
            self.site_origins.append(SiteOrigin(target.instruction, target.pointer, traced.offset))
            site = (
                builder.select(
                    builder.icmp_signed("==", region_offset.load_field("space"), WORD(space.value)), site_bits, site
                )
                if site
                else site_bits
            )
        if site is None:
            return
        base = region_offset.load_field("address")
        offset = builder.add(region_offset.offset, WORD(traced.offset)) if traced.offset else region_offset.offset
        if region_offset.region is not None and len(self.sites) <= MAX_HOISTED_COUNT:
            # The fields do not overlap, and LLVM would move the constant of an `add` back into the loop.
            self.append_word(builder.add(self._machine.prologue.xor(base, site), offset))
            return
        # For an untraced region the cursor does not advance, so the next access overwrites this word.
        is_traced = builder.icmp_signed("!=", base, WORD(0)) if region_offset.region is None else None
        self.append_word(builder.add(builder.add(base, offset), site), is_traced)

    def _add_site(
        self,
        access: Instruction,
        traced: TracedRange,
        space: AddressSpace,
        region: int | None,
        *,
        write: bool,
        atomic: bool,
    ) -> int:
        """Append a `Site` to `sites`, and return its index, shifted to its position in a trace word."""
        location, *callers = access.locations
        # A builtin may branch or suspend, so only load and store instructions form a straight-line run.
        is_plain = access.opcode in ("load", "store") and region is not None
        run_key = (self._tags.label, len(self._machine.resume_points)) if is_plain else None
        follows, self._run_key = is_plain and run_key == self._run_key, run_key
        site = Site(location, space, write, traced.size, tuple(callers), region is not None, follows)
        self.sites.append(
            site._replace(
                alignment=traced.alignment,
                atomic=atomic,
                uniform=UNIFORM in access.flags,
                read_only=READ_ONLY in access.flags,
                block=self.block,
                round_trip=access.round_trip,
            )
        )
        limits.SITES.check(len(self.sites), self._body.signature.name)
        return len(self.sites) - 1 << ADDRESS_BITS

    def append_word(self, word: ir.Value, condition: ir.Value | None = None) -> None:
        """Write `word` to the work-item's column, and advance to the next timestep unless `condition` is false."""
        builder, machine = self._builder, self._machine
        cursor = builder.load(machine.cursor)
        builder.store(word, builder.to_pointer(cursor, WORD))
        self._tags.record_tags(cursor)
        row_count, byte_count = WORD(1), self._row_bytes
        if condition:
            row_count = builder.zext(condition, WORD)
            byte_count = builder.mul(byte_count, row_count)
        builder.store(builder.add(cursor, byte_count), machine.cursor)
        builder.emit_increment(machine.clock, row_count)

    def check_access(self, target: AccessTarget, size: int, *, write: bool) -> None:
        self._emit_bounds_check(target, self.locate_target(target), size, write=write)

    def get_trace_address(self, target: AccessTarget) -> ir.Value:
        region_offset = self.locate_target(target)
        return self._builder.add(region_offset.load_field("address"), region_offset.offset)

    def add_batch_site(self, access: Instruction, base: Value, offset: int) -> int | None:
        """Return the trace word of `access` minus its address, or None if the access is not recorded."""
        region, write = self.provenance.get_unique_region(base), access.opcode == "store"
        assert region is not None
        self.effects.append(MemoryEffect(access, base, write))
        traced = _get_traced_range(access, get_accessed_type(access).store_size)
        if not (traced.size and self._body.regions[region].traced):
            return None
        space = self._body.regions[region].space
        self.site_origins.append(SiteOrigin(access, base, offset + traced.offset))
        return self._add_site(access, traced, space, region, write=write, atomic=False) + traced.offset

    def _emit_misalignment_test(self, region_offset: RegionOffset, alignment: int) -> ir.Value:
        return self._builder.icmp_signed("!=", self._builder.and_(region_offset.offset, WORD(alignment - 1)), WORD(0))

    def emit_access(self, target: AccessTarget, size: int, alignment: int, *, write: bool) -> ir.Value:
        """Check and record an access, and return its host address."""
        region_offset = self.locate_target(target)
        self._emit_bounds_check(target, region_offset, size, write=write)
        if alignment > 1 and self._find_traced_spaces(target):
            message = f"misaligned {'write' if write else 'read'}: the address is not a multiple of {alignment}"
            self._machine.emit_warning(
                self._emit_misalignment_test(region_offset, alignment),
                RuntimeCheck(target.instruction.locations[0], message),
            )
        self.record_access(target, region_offset, size, write=write)
        return self.get_host_address(region_offset)

    def emit_load(self, target: AccessTarget, value_type: ir.Type, alignment: int) -> ir.Value:
        host = self.emit_access(target, to_kernel_type(value_type).store_size, alignment, write=False)
        if self.provenance.get_unique_region(target.pointer) in self._ignored_regions:
            return ir.Constant(value_type, None)
        return self._builder.load(self._builder.to_pointer(host, value_type), align=1)

    def emit_store(self, target: AccessTarget, value: ir.Value, alignment: int) -> None:
        host = self.emit_access(target, to_kernel_type(value.type).store_size, alignment, write=True)
        if self.provenance.get_unique_region(target.pointer) not in self._ignored_regions:
            self._builder.store(value, self._builder.to_pointer(host, value.type), align=1)

    def emit_copy(self, destination: AccessTarget, source: AccessTarget, size: int) -> None:
        builder = self._builder
        source_address, destination_address = (
            self.emit_access(source, size, 1, write=False),
            self.emit_access(destination, size, 1, write=True),
        )
        arguments = [
            builder.to_pointer(destination_address, BYTE),
            builder.to_pointer(source_address, BYTE),
            WORD(size),
            BIT(0),
        ]
        builder.call_external("llvm.memmove.p0.p0.i64", ir.VoidType(), arguments)

    def _begin_atomic(self, target: AccessTarget, value_type: ir.Type) -> tuple[RegionOffset, int, ir.Value, bool]:
        """Check an atomic operation and record its read.

        Return its location, its size, its host pointer, and whether another thread may access the same memory.
        """
        region_offset, size = self.locate_target(target), to_kernel_type(value_type).store_size
        for write in (False, True):
            self._emit_bounds_check(target, region_offset, size, write=write)
        with self._builder.if_unlikely(self._emit_misalignment_test(region_offset, size)):
            message = f"misaligned atomic: the address is not a multiple of {size}"
            self._machine.emit_fault(RuntimeCheck(target.instruction.locations[0], message))
        self.record_access(target, region_offset, size, write=False, atomic=True)
        is_shared = AddressSpace.GLOBAL in self._find_traced_spaces(target)
        return (
            region_offset,
            size,
            self._builder.to_pointer(self.get_host_address(region_offset), value_type),
            is_shared,
        )

    def emit_atomic(self, target: AccessTarget, operation: str, value: ir.Value) -> ir.Value:
        region_offset, size, pointer, is_shared = self._begin_atomic(target, value.type)
        self.record_access(target, region_offset, size, write=True, atomic=True)
        # Only global memory is shared between threads, so other updates avoid the slow locked instruction.
        if is_shared or operation not in _ATOMIC_UPDATES:
            return self._builder.atomic_rmw(operation, pointer, value, "monotonic")
        old = self._builder.load(pointer)
        self._builder.store(_ATOMIC_UPDATES[operation](self._builder, old, value), pointer)
        return old

    def compare_exchange(self, target: AccessTarget, expected: ir.Value, value: ir.Value) -> ir.Value:
        # A kernel with a global compare-and-swap runs on one thread, so the host needs no atomic instruction.
        builder = self._builder
        region_offset, size, pointer, _ = self._begin_atomic(target, value.type)
        self.effects.append(MemoryEffect(target.instruction, target.pointer, write=False, decides=True))
        old = builder.load(pointer)
        with builder.if_then(builder.icmp_unsigned("==", old, expected)):
            self.record_access(target, region_offset, size, write=True, atomic=True)
            builder.store(value, pointer)
        return old
