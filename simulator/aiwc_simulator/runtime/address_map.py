"""Binds a launch's arguments to the kernel's regions, and assigns each buffer a range of trace addresses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aiwc_simulator import limits
from aiwc_simulator.abi import KernelCode
from aiwc_simulator.errors import InputError
from aiwc_simulator.native import Int8s, Int64s
from aiwc_simulator.native.record import get_address
from aiwc_simulator.regions import IMAGE_FIELDS, REGION_FIELDS, Region, get_base_address, get_parameter_region
from aiwc_simulator.signature import AddressSpace, Argument, Image, LocalMemory, Parameter, ParameterKind, Signature
from aiwc_simulator.trace import BLOCK_BITS, TraceBuffer

_LOCAL_ALIGNMENT = 128
_ARGUMENT_TYPES = {
    ParameterKind.BUFFER: np.ndarray | None,
    ParameterKind.LOCAL: LocalMemory,
    ParameterKind.IMAGE: Image,
}


@dataclass
class RegionBinding:
    """A region's memory. A local or private region has no `data`, and is at `offset` in each worker's own array."""

    region: Region
    size: int
    data: np.ndarray | None = None
    offset: int = 0
    image: Image | None = None
    address: int = 0
    """The trace address of the first byte, or 0 if the region is not traced."""
    pointer_offset: int = 0
    readable: bool = True
    writable: bool = True


class _Allocation(NamedTuple):
    """Bindings that overlap in host memory, each with its byte offset from the lowest."""

    size: int
    members: list[tuple[RegionBinding, int]]


class AddressMap:
    def __init__(
        self,
        signature: Signature,
        code: KernelCode,
        arguments: Sequence[Argument],
        read_only: Collection[str],
        write_only: Collection[str],
        pointer_offsets: Mapping[str, int] = frozendict(),
        variables: Mapping[str, np.ndarray] = frozendict(),
    ) -> None:
        if len(arguments) != len(signature.parameters):
            raise InputError(f"{len(arguments)} arguments were given; expected those of {signature}")
        self._private_bytes = code.private_bytes
        self.bindings = [_bind_variable(region, variables) for region in code.regions]
        self.arguments = np.zeros(len(arguments), np.int64)
        regions_by_extent: dict[tuple[int, int], int] = {}
        for index, (parameter, argument) in enumerate(zip(signature.parameters, arguments, strict=True)):
            region = get_parameter_region(index)
            binding = self.bindings[region] = _bind_argument(code.regions[region], parameter, argument)
            binding.pointer_offset = pointer_offsets.get(parameter.name, 0)
            if binding.pointer_offset and binding.pointer_offset % parameter.pointer_alignment:
                raise InputError(
                    f"`{parameter}` points {binding.pointer_offset} bytes into its allocation; "
                    f"expected a multiple of {parameter.pointer_alignment}"
                )
            binding.readable, binding.writable = (
                parameter.name not in write_only,
                binding.writable and parameter.name not in read_only,
            )
            if (
                parameter.kind == ParameterKind.BUFFER
                and parameter.space == AddressSpace.GLOBAL
                and binding.data is not None
            ):
                # Parameters that are bound to one buffer share a virtual address, so their pointers compare equal.
                region = regions_by_extent.setdefault((get_address(binding.data), binding.size), region)
            if argument is not None:
                self.arguments[index] = (
                    np.asarray(argument).item() if parameter.kind == ParameterKind.SAMPLER else get_base_address(region)
                )

        self.local_bytes = 0
        for binding in self.bindings:
            if binding.region.space == AddressSpace.LOCAL:
                binding.offset = self.local_bytes
                self.local_bytes += binding.size + -binding.size % _LOCAL_ALIGNMENT
        limits.LOCAL_BYTES.check(self.local_bytes, "the launch")
        self.allocations: list[frozenset[int]] = []
        """The sets of global and constant regions that overlap in memory."""
        self.buffers = self._assign_trace_addresses()

    def _assign_trace_addresses(self) -> tuple[TraceBuffer, ...]:
        """Assign trace addresses to local memory, then to buffers by size. Analyses keep low addresses per thread."""
        traced = [binding for binding in self.bindings if binding.region.traced and binding.size]
        regions = {id(binding): region for region, binding in enumerate(self.bindings)}
        allocations = [_Allocation(each.size, [(each, 0)]) for each in traced if each.data is None]
        address = 1 << BLOCK_BITS
        for size, members in allocations + sorted(_group_allocations(traced), key=lambda allocation: allocation.size):
            for binding, byte_offset in members:
                binding.address = address + byte_offset
            if members[0][0].data is not None:
                self.allocations.append(frozenset(regions[id(binding)] for binding, _ in members))
            address += size + -size % (1 << BLOCK_BITS)
        limits.TOTAL_BYTES.check(address, "the launch")
        return tuple(
            TraceBuffer(each.region.name, each.region.space, each.address, each.size, regions[id(each)])
            for each in traced
        )

    def build_region_table(self, local_memory: Int8s, private_memory: Int8s) -> Int64s:
        """Return `Worker.regions` for the worker that owns `local_memory` and `private_memory`."""
        rows = []
        for binding in self.bindings:
            is_private = binding.region.frame_offset is not None
            memory = binding.data if binding.data is not None else private_memory if is_private else local_memory
            row = {
                "host": get_address(memory) + binding.offset,
                "frame_stride": self._private_bytes * is_private,
                "readable": binding.size * binding.readable,
                "writable": binding.size * binding.writable,
                "address": binding.address,
                "space": binding.region.space,
                "pointer_offset": binding.pointer_offset,
            } | ({name: getattr(binding.image, name) for name in IMAGE_FIELDS} if binding.image else {})
            rows.append([row.get(name, 0) for name in REGION_FIELDS])
        return np.array(rows, np.int64)


def get_initial_value(region: Region) -> np.ndarray:
    data = np.zeros(region.size, np.uint8)
    data[: len(region.contents)] = np.frombuffer(region.contents, np.uint8)
    return data


def _bind_variable(region: Region, variables: Mapping[str, np.ndarray]) -> RegionBinding:
    if region.space == AddressSpace.LOCAL or region.frame_offset is not None or not region.size:
        return RegionBinding(region, region.size, offset=region.frame_offset or 0)
    if (data := variables.get(region.symbol)) is None:
        data = get_initial_value(region)
    elif not data.flags.writeable:
        data = data.copy()
    return RegionBinding(region, region.size, data, writable=region.space == AddressSpace.GLOBAL)


def _bind_argument(region: Region, parameter: Parameter, argument: Argument) -> RegionBinding:
    if not isinstance(argument, _ARGUMENT_TYPES.get(parameter.kind, np.ndarray | np.generic)):
        raise InputError(f"the argument for `{parameter}` is a {type(argument).__name__}")
    if argument is None:
        return RegionBinding(region, 0)
    if isinstance(argument, LocalMemory):
        return RegionBinding(region, argument.nbytes)
    image = argument if isinstance(argument, Image) else None
    data = argument.data if isinstance(argument, Image) else np.asarray(argument)
    if parameter.kind in (ParameterKind.VALUE, ParameterKind.SAMPLER):
        if data.nbytes != parameter.dtype.itemsize:
            raise InputError(
                f"the argument for `{parameter}` has {data.nbytes} bytes; expected {parameter.dtype.itemsize}"
            )
        data = np.ascontiguousarray(data)
    elif not data.flags.c_contiguous:
        raise InputError(f"the argument for `{parameter}` is not contiguous in memory")
    limits.BUFFER_BYTES.check(data.nbytes, parameter.name)
    writable = parameter.space == AddressSpace.GLOBAL and data.flags.writeable
    return RegionBinding(region, data.nbytes, data, image=image, writable=writable)


def _group_allocations(bindings: Sequence[RegionBinding]) -> list[_Allocation]:
    """Group the bindings that overlap. The groups are in region order, so that no result depends on host addresses."""
    starts = sorted((get_address(each.data), index) for index, each in enumerate(bindings) if each.data is not None)
    groups: list[tuple[int, int, list[tuple[int, int]]]] = []
    for start, index in starts:
        base, end, members = groups.pop() if groups and start < groups[-1][1] else (start, start, [])
        groups.append((base, max(end, start + bindings[index].size), [*members, (index, start - base)]))
    return [
        _Allocation(end - base, [(bindings[index], byte_offset) for index, byte_offset in members])
        for base, end, members in sorted(groups, key=lambda group: min(group[2]))
    ]
