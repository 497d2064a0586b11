"""Kernel signatures, and the types of kernel arguments."""

from dataclasses import dataclass
from enum import Enum, IntEnum

import numpy as np


class AddressSpace(IntEnum):
    """OpenCL address spaces, with SPIR's numbering."""

    PRIVATE = 0
    GLOBAL = 1
    CONSTANT = 2
    LOCAL = 3
    GENERIC = 4

    def __str__(self) -> str:
        return self.name.lower()


class ParameterKind(Enum):
    """The category of argument that a kernel parameter accepts."""

    VALUE = "value"
    BUFFER = "buffer"
    LOCAL = "local"
    IMAGE = "image"
    SAMPLER = "sampler"


@dataclass(frozen=True)
class Parameter:
    """A kernel parameter.

    `dtype` is that of the value, or of one element behind the pointer (`uint8` for `void`). A struct is a structured
    dtype with the device's offsets and size. A `float4` is `("f4", (4,))`, and so is a `float3`, which is stored alike.
    """

    name: str
    kind: ParameterKind
    space: AddressSpace
    type_name: str
    """Such as `float`, `particle*` or `image2d_t`."""
    base_type_name: str
    """`type_name` with typedefs resolved."""
    dtype: np.dtype

    @property
    def pointer_alignment(self) -> int:
        """The alignment that OpenCL requires of the argument. A struct may be packed, so it counts as 1."""
        return 1 if self.dtype.base.names else self.dtype.itemsize & -self.dtype.itemsize or 1

    def __str__(self) -> str:
        qualifier = f"{self.space} " if self.kind in (ParameterKind.BUFFER, ParameterKind.LOCAL) else ""
        return f"{qualifier}{self.type_name} {self.name}"


@dataclass(frozen=True)
class Signature:
    """A kernel's name, parameters and constraints on the work-group size."""

    name: str
    parameters: tuple[Parameter, ...]
    required_local_size: tuple[int, ...] | None
    uniform_groups: bool
    """Whether the local size must divide the global size, as it must before OpenCL C 2.0."""
    required_sub_group_size: int | None = None
    """The value of the `intel_reqd_sub_group_size` attribute."""

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"


@dataclass(frozen=True)
class LocalMemory:
    """The argument for a `local` pointer."""

    nbytes: int


@dataclass(frozen=True)
class Image:
    """The argument for an image. The order and type are OpenCL's constants, and pitches are in bytes."""

    data: np.ndarray
    channel_order: int
    channel_data_type: int
    width: int
    height: int
    depth: int
    array_size: int
    row_pitch: int
    slice_pitch: int


type Argument = np.ndarray | np.generic | LocalMemory | Image | None
"""A buffer is a C-contiguous array, or None for NULL; arrays that overlap in memory share addresses.
A value is a NumPy scalar or array with exactly its bytes. A sampler is a `uint32` of `CLK_` flags."""
