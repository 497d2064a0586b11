"""State that Python and native code share."""

import contextlib
import ctypes
import functools
import mmap
import threading
import typing
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from aiwc_simulator.errors import LimitError

# Signed types only: Numba makes a float of any sum of a signed and an unsigned 64-bit integer.
type Int8s = npt.NDArray[np.int8]
type Int16s = npt.NDArray[np.int16]
type Int32s = npt.NDArray[np.int32]
type Int64s = npt.NDArray[np.int64]
type Float64s = npt.NDArray[np.float64]
ELEMENTS: dict[Any, str] = {Int8s: "int8", Int16s: "int16", Int32s: "int32", Int64s: "int64", Float64s: "float64"}
_DTYPES = {annotation: np.dtype(name) for annotation, name in ELEMENTS.items()}

_NO_BYTES = ctypes.c_char * 0
_CACHE_LINE = 64
_MAPPED_BYTES = 1 << 15
_HUGE_PAGE = 1 << 21


class _Slab(threading.local):
    """A per-thread bump allocator for small arrays, of which a launch needs about 100."""

    def __init__(self) -> None:
        self.block = np.zeros(2 * _MAPPED_BYTES + _CACHE_LINE, np.uint8)
        self.used = -self.block.ctypes.data % _CACHE_LINE

    def allocate_array(self, count: int, dtype: npt.DTypeLike, size: int) -> np.ndarray:
        if self.used + size > 2 * _MAPPED_BYTES:
            _Slab.__init__(self)
        start, self.used = self.used, self.used + (size | _CACHE_LINE - 1) + 1
        return np.ndarray(count, dtype, self.block, start)


_slab = _Slab()


def allocate_zeros(count: int, dtype: npt.DTypeLike = np.int64, *, dense: bool = False) -> Any:
    """Return an array that shares no cache line, and whose pages are committed only on first access.

    Set `dense` if most pages will be accessed: huge pages then save most of the page faults.
    """
    item_size = np.dtype(dtype).itemsize
    if (size := count * item_size) < _MAPPED_BYTES:
        return _slab.allocate_array(count, dtype, size)
    use_huge_pages = dense and size >= _HUGE_PAGE // 2 and hasattr(mmap, "MADV_HUGEPAGE")
    try:
        pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE * use_huge_pages, access=mmap.ACCESS_COPY)
    except OSError:
        raise LimitError(f"this machine does not have the {size:,} bytes of memory that the launch needs") from None
    if use_huge_pages:
        with contextlib.suppress(OSError):  # Linux returns EINVAL if it was built without transparent huge pages.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(
        pages, dtype, count, -get_address(np.frombuffer(pages, np.uint8)) % _HUGE_PAGE * use_huge_pages
    )


def sum_arrays(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Return the element-wise sum of the threads' arrays. A single array is returned without a copy."""
    return functools.reduce(np.add, arrays)


def get_address(array: np.ndarray) -> int:
    try:
        return ctypes.addressof(_NO_BYTES.from_buffer(array))  # A third of the time of `ctypes.data`.
    except TypeError, ValueError:  # It is read-only, or its type has no buffer format.
        return array.ctypes.data


class Record:
    """A struct of 64-bit words, one for each annotated field: an `int`, an array, or another record.

    Fields start as 0. The record keeps its arrays and records alive.
    """

    def __init__(self, **fields: Any) -> None:
        words = allocate_zeros(len(self._get_layout()))
        vars(self).update(_words=words.data, _address=get_address(words))
        self._set_fields(fields)

    def _set_fields(self, values: dict[str, Any]) -> None:
        attributes, layout = vars(self), self._get_layout()
        words = attributes["_words"]
        for name, value in values.items():
            index, is_reference, dtype = layout[name]
            if is_reference:
                attributes[name] = value
            if dtype is None:
                words[index] = int(value)
            elif value.dtype == dtype and value.flags.c_contiguous:
                words[index] = get_address(value)
            else:
                raise TypeError(f"{type(self).__name__}.{name} must be a contiguous {dtype} array")

    @classmethod
    @functools.cache
    def _get_layout(cls) -> dict[str, tuple[int, bool, np.dtype | None]]:
        """Return each field's word index, whether it refers to an object, and the dtype if that is an array."""
        return {name: (index, hint is not int, _DTYPES.get(hint)) for name, (index, hint) in cls.get_fields().items()}

    @classmethod
    @functools.cache
    def get_fields(cls) -> dict[str, tuple[int, Any]]:
        """Return each field's word index and annotation."""
        return {
            name: (index, annotation) for index, (name, annotation) in enumerate(typing.get_type_hints(cls).items())
        }

    def __index__(self) -> int:
        """Return the record's address, so that it can be passed to a native function."""
        return vars(self)["_address"]

    if not typing.TYPE_CHECKING:

        def __getattr__(self, name: str) -> int:
            if name not in self.get_fields():
                raise AttributeError(name)
            return self._words[self.get_fields()[name][0]]

        def __setattr__(self, name: str, value: Any) -> None:
            self._set_fields({name: value})
