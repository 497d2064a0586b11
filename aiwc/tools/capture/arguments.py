"""Decodes the values of `clSetKernelArg` calls, and plans the copies of their memory objects into the arena."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aiwc.tools.capture.arena import round_up
from aiwc.tools.capture.protocol import Connection, CopyMethod, QuerySubject
from aiwc_simulator.errors import InputError
from aiwc_simulator.signature import Argument, Image, LocalMemory, Parameter, ParameterKind, Signature

CL_MEM_FLAGS, CL_MEM_SIZE, CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_OFFSET = 0x1101, 0x1102, 0x1107, 0x1108
CL_MEM_HOST_WRITE_ONLY, CL_MEM_HOST_NO_ACCESS = 1 << 7, 1 << 9
CL_IMAGE_FORMAT, CL_IMAGE_ELEMENT_SIZE, CL_IMAGE_ARRAY_SIZE = 0x1110, 0x1111, 0x1117
CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH = 0x1114, 0x1115, 0x1116
CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE, CL_SAMPLER_FILTER_MODE = 0x1152, 0x1153, 0x1154
CL_ADDRESS_NONE, CL_FILTER_NEAREST = 0x1130, 0x1140

_INFO_QUERIES = {
    ParameterKind.BUFFER: (
        QuerySubject.OF_MEMORY,
        (CL_MEM_FLAGS, CL_MEM_SIZE, CL_MEM_ASSOCIATED_MEMOBJECT, CL_MEM_OFFSET),
    ),
    ParameterKind.IMAGE: (
        QuerySubject.OF_IMAGE,
        (CL_IMAGE_FORMAT, CL_IMAGE_ELEMENT_SIZE, CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH, CL_IMAGE_ARRAY_SIZE),
    ),
    ParameterKind.SAMPLER: (
        QuerySubject.OF_SAMPLER,
        (CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE, CL_SAMPLER_FILTER_MODE),
    ),
}
_ALIGNMENT = 256


class ArgumentSetting(NamedTuple):
    """One call of `clSetKernelArg`, or of `clSetKernelArgSVMPointer`."""

    size: int
    svm_pointer: int
    value: bytes

    @property
    def handle(self) -> int:
        return int.from_bytes(self.value, sys.byteorder)


class MemoryArgument(NamedTuple):
    """A buffer, image or SVM argument that starts `offset` bytes into the memory object `root`."""

    method: CopyMethod
    handle: int
    root: int
    offset: int
    size: int
    dtype: np.dtype = np.dtype(np.uint8)
    image: Image | None = None
    region: tuple[int, ...] = (0, 0, 0)
    pointer_offset: int = 0
    """How many bytes into this memory the argument points. A kernel may access all of an SVM allocation."""

    def view_in_block(self, block: np.ndarray, start: int) -> np.ndarray | Image:
        data = block[start : start + self.size]
        if self.image:
            return replace(self.image, data=data)
        is_element_multiple = self.dtype.itemsize and self.size % self.dtype.itemsize == 0
        return np.frombuffer(data, self.dtype) if is_element_multiple else data


class ObjectProperties:
    """The fixed properties of the program's objects. A memory object is queried once, which saves a round trip."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._values: dict[tuple[ParameterKind, int], tuple[int, ...]] = {}

    def discard_object(self, handle: int) -> None:
        for kind in _INFO_QUERIES:
            self._values.pop((kind, handle), None)

    def query_values(self, kind: ParameterKind, handle: int) -> tuple[int, ...]:
        # The layer does not report the release of a sampler, so its handle may have been reused.
        if kind is ParameterKind.SAMPLER or (kind, handle) not in self._values:
            subject, names = _INFO_QUERIES[kind]
            self._values[kind, handle] = self._connection.query_objects((subject, handle, name) for name in names)
        return self._values[kind, handle]


def decode_arguments(
    signature: Signature,
    settings: Mapping[int, ArgumentSetting],
    allocations: Mapping[int, int],
    properties: ObjectProperties,
) -> dict[str, Argument | MemoryArgument]:
    """Return each parameter's value, or where its memory is. `allocations` has SVM sizes by address."""
    if len(settings) != len(signature.parameters):
        raise InputError(f"the program set {len(settings)} arguments, and the simulator compiled {signature}")
    return {
        parameter.name: _decode_argument(parameter, settings[index], properties, allocations)
        for index, parameter in enumerate(signature.parameters)
    }


def _decode_argument(
    parameter: Parameter, setting: ArgumentSetting, properties: ObjectProperties, allocations: Mapping[int, int]
) -> Argument | MemoryArgument:
    if parameter.kind is ParameterKind.LOCAL:
        return LocalMemory(setting.size)
    if parameter.kind is ParameterKind.VALUE:
        if setting.size != parameter.dtype.itemsize:
            raise InputError(f"the program gave {setting.size} bytes for {parameter}, of {parameter.dtype.itemsize}")
        return np.frombuffer(setting.value, parameter.dtype)[0]
    if setting.svm_pointer:
        return _decode_svm_pointer(parameter, setting.svm_pointer, allocations)
    if not setting.handle:
        return None
    info_values = properties.query_values(parameter.kind, setting.handle)
    if parameter.kind is ParameterKind.SAMPLER:
        return _encode_sampler(*info_values)
    if parameter.kind is ParameterKind.IMAGE:
        return _decode_image(setting.handle, *info_values)
    flags, size, parent, offset = info_values
    is_unreadable = flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS)
    method = CopyMethod.FROM_UNREADABLE_BUFFER if is_unreadable else CopyMethod.FROM_BUFFER
    return MemoryArgument(method, setting.handle, parent or setting.handle, offset, size, parameter.dtype)


def _decode_svm_pointer(parameter: Parameter, pointer: int, allocations: Mapping[int, int]) -> MemoryArgument:
    for start, size in allocations.items():
        if 0 <= (offset := pointer - start) < size:
            return MemoryArgument(CopyMethod.FROM_SVM, start, start, 0, size, parameter.dtype, pointer_offset=offset)
    raise InputError(f"{parameter.name} points to host memory that is not from clSVMAlloc, so its size is unknown")


def _encode_sampler(normalised: int, addressing: int, filtering: int) -> np.uint32:
    """Return the kernel's `CLK_` flags, whose modes are numbered in the order of the host's."""
    return np.uint32(normalised | (addressing - CL_ADDRESS_NONE) << 1 | 0x10 << (filtering - CL_FILTER_NEAREST))


def _decode_image(
    handle: int, image_format: int, texel_bytes: int, width: int, height: int, depth: int, array_size: int
) -> MemoryArgument:
    region = (*filter(None, (width, height, depth, array_size)), 1, 1)[:3]
    row_pitch = width * texel_bytes
    slice_pitch = row_pitch * (height or 1)
    image = Image(
        np.empty(0, np.uint8),
        *(image_format & 0xFFFFFFFF, image_format >> 32),
        *(width, height or 1, depth or 1, array_size or 1, row_pitch, slice_pitch),
    )
    size = slice_pitch * (depth or array_size or 1)
    return MemoryArgument(CopyMethod.FROM_IMAGE, handle, handle, 0, size, image=image, region=region)


class ArenaLayout(NamedTuple):
    """Each memory argument's offset in a block of `size` bytes. The `copied` ones are in the first `filled` bytes."""

    starts: dict[str, int]
    copied: list[str]
    filled: int
    size: int


def plan_layout(memories: Mapping[str, MemoryArgument], uncopied: frozenset[str]) -> ArenaLayout:
    """Assign offsets so that arguments overlap as on the device. Those in `uncopied` need no contents."""
    groups: list[dict[str, MemoryArgument]] = []
    root = end = 0
    for name, memory in sorted(memories.items(), key=lambda item: (item[1].root, item[1].offset)):
        if memory.root != root or memory.offset >= end:
            groups.append({})
            root, end = memory.root, 0
        groups[-1][name] = memory
        end = max(end, memory.offset + memory.size)
    if len(groups) < len(memories):
        # With aliasing, a write through one argument may affect an address or a branch through another.
        uncopied = frozenset()

    starts: dict[str, int] = {}
    filled = size = 0
    for group in sorted(groups, key=uncopied.issuperset):
        first = next(iter(group.values())).offset
        starts |= {name: size + memory.offset - first for name, memory in group.items()}
        size = round_up(max(starts[name] + memory.size for name, memory in group.items()), _ALIGNMENT)
        filled = filled if uncopied.issuperset(group) else size
    copied = {(memory.handle, memory.size): name for name, memory in memories.items() if name not in uncopied}
    return ArenaLayout(starts, list(copied.values()), filled, size)
