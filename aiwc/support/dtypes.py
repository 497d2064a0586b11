"""Converts users' numbers and arrays to a parameter's dtype, without reinterpreting or truncating values."""

import contextlib
import math
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from aiwc_simulator.errors import InputError

SCALAR_TYPES = {
    name: np.dtype(code)
    for name, code in zip(
        ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double"],
        ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"],
        strict=True,
    )
}
_TYPE_NAMES = {dtype: name for name, dtype in SCALAR_TYPES.items()}


@contextlib.contextmanager
def prefix_errors(subject: str) -> Iterator[None]:
    """Prefix the message of any `InputError` that the block raises with `subject`."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None


def format_type_name(dtype: np.dtype) -> str:
    if dtype.names:
        return f"a struct of {', '.join(dtype.names)}"
    name = _TYPE_NAMES.get(dtype.base.newbyteorder("=")) or str(dtype.base)
    return name + "".join(f"[{size}]" for size in dtype.shape)


def iter_leaf_fields(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a view of each field that is made of plain numbers, however deeply it is nested."""
    if array.dtype.names is None:
        yield array
    for name in array.dtype.names or ():
        yield from iter_leaf_fields(array[name])


def parse_number(text: str) -> int | float:
    """Parse a C numeric literal. A leading 0 does not mean octal."""
    literal = text.strip().lower()
    parsers: list[tuple[Callable[[str], int | float], str]] = [
        (int, literal.rstrip("ul")),
        (float, literal),
        (float, literal.removesuffix("f")),
    ]
    if "0x" in literal:
        parsers = [(lambda digits: int(digits, 16), literal.rstrip("ul")), (float.fromhex, literal.removesuffix("f"))]
    for parser, digits in parsers:
        with contextlib.suppress(ValueError, OverflowError):
            return parser(digits)
    raise InputError(f"got {reprlib.repr(text)}; expected a number")


def convert_number(value: Any, dtype: np.dtype) -> int | float:
    """Return a number that a scalar type holds exactly or, if that is a floating-point type, after rounding."""
    number = parse_number(value) if isinstance(value, str) else value
    number = number.item() if isinstance(number, np.generic | np.ndarray) and number.size == 1 else number
    if not isinstance(number, int | float):
        raise InputError(f"got {_describe_value(value)}; expected one {format_type_name(dtype)}")
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        # A value less than half an ULP above the maximum still rounds to it.
        if math.inf > abs(number) > float(limits.max) * (1 + float(limits.eps) / 4):
            raise InputError(f"got {_describe_value(value)}, which is too large for {format_type_name(dtype)}")
        return number
    low, high = (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) if dtype.kind in "iu" else (0, 1)
    if not low <= number <= high or number != int(number):
        raise InputError(
            f"got {_describe_value(value)}; expected {format_type_name(dtype)}, an integer from {low} to {high}"
        )
    return int(number)


def convert_value(value: Any, dtype: np.dtype) -> np.ndarray:
    """Return one scalar, vector or struct, as an array with exactly its bytes. Numbers are converted by value."""
    storage = np.zeros(1, dtype)
    _store_value(storage[0, ...], value)
    return storage[0, ...]


def convert_values(values: list[Any] | tuple[Any, ...], dtype: np.dtype) -> np.ndarray:
    """Return a buffer from a list of elements, or of their components."""
    is_nested = any(isinstance(value, list | tuple | np.ndarray | np.void) for value in values[:1])
    if dtype.names or (dtype.shape and is_nested):
        array = np.zeros(len(values), dtype)
        _store_value(array, values)
        return array
    if is_nested:
        return np.concatenate([convert_values(_get_members(row), dtype) for row in values])
    return convert_buffer(np.array([convert_number(value, dtype.base) for value in values], dtype.base), dtype)


def _get_complex_dtype(dtype: np.dtype) -> np.dtype | None:
    """Return the complex type that a struct or union of two floats is stored as, such as PyOpenCL's `cfloat_t`."""
    if dtype.names and dtype.itemsize in (8, 16):
        component = np.dtype(f"f{dtype.itemsize // 2}")
        if all(leaf.dtype == component for leaf in iter_leaf_fields(np.zeros(1, dtype))):
            return np.dtype(f"c{dtype.itemsize}")
    return None


def _store_value(target: np.ndarray, value: Any) -> None:
    if (
        isinstance(value, complex | np.complexfloating)
        and (complex_dtype := _get_complex_dtype(target.dtype)) is not None
    ):
        target.view(complex_dtype)[...] = value
        return
    if isinstance(value, np.void | np.ndarray):
        value = _unpack_one_level(_view_components(np.asarray(value)), target.ndim)
    if target.ndim:
        members = _get_members(value) if not np.isscalar(value) else [value] * len(target)
        if len(members) != len(target) and (len(members), *target.shape) != (3, 4):
            raise InputError(f"got {len(members)} values; expected {len(target)}")
        for index, member in enumerate(members):
            _store_value(target[index, ...], member)
    elif names := target.dtype.names:
        if isinstance(value, list | tuple) and len(value) == len(names):
            value = dict(zip(names, value, strict=True))
        if not isinstance(value, Mapping):
            raise InputError(f"got {_describe_value(value)}; expected {format_type_name(target.dtype)}")
        for name in _match_fields(list(value), target.dtype):
            with prefix_errors(f"field {name}"):
                _store_value(target[name], value[name])
    elif target.dtype.kind == "V":
        raise InputError("its type has no fields that can be set; give it as bytes")
    else:
        target[...] = convert_number(value, target.dtype)


def _unpack_one_level(array: np.ndarray, dimensions: int) -> Any:
    """Convert the outermost level of `array`: a struct to a dict of its fields, or an axis to a list."""
    while array.ndim > dimensions and len(array) == 1:
        array = array[0, ...]
    if array.ndim:
        return list(array)
    return {name: array[name] for name in array.dtype.names} if array.dtype.names else array.item()


def _get_members(value: Any) -> list[Any]:
    members = _view_components(np.asarray(value)).tolist() if isinstance(value, np.void | np.ndarray) else value
    if not isinstance(members, list | tuple):
        raise InputError(f"got {_describe_value(value)}; expected a list of values")
    return list(members)


def _describe_value(value: Any) -> str:
    if isinstance(value, np.ndarray | list | tuple):
        return f"{value.size if isinstance(value, np.ndarray) else len(value):,} values"
    return "a huge number" if isinstance(value, int) and value.bit_length() > 1024 else reprlib.repr(value)


def _match_fields(field_names: list[str], dtype: np.dtype) -> list[str]:
    """Return the `field_names` that `dtype` has, or raise `InputError` for a missing or unknown one.

    Padding fields are ignored, and a union needs only one member.
    """
    fields: Mapping[str, Any] = dtype.fields or {}
    offsets = {fields[name][1] for name in field_names if name in fields}
    missing = [name for name in dtype.names or () if name not in field_names and fields[name][1] not in offsets]
    extra = [str(name) for name in field_names if name not in fields and not str(name).lstrip("_").startswith("pad")]
    if missing or extra:
        problems = [f"{verb} {', '.join(names)}" for verb, names in (("lacks", missing), ("has", extra)) if names]
        raise InputError(f"the value {' and '.join(problems)}; expected {format_type_name(dtype)}")
    return [name for name in field_names if name in fields]


def _view_components(array: np.ndarray) -> np.ndarray:
    """View PyOpenCL's vector types, whose fields are x or s0 and so on, and complex numbers as a last axis."""
    fields: Mapping[str, Any] = array.dtype.fields or {}
    if "s0" in fields and "x" in fields and fields["s0"][:2] == fields["x"][:2]:
        return array[..., np.newaxis].view(fields["s0"][0])
    return array[..., np.newaxis].view(array.real.dtype) if array.dtype.kind == "c" else array


def convert_buffer(array: np.ndarray, dtype: np.dtype, *, three_components: bool = False) -> np.ndarray:
    """Return an array as a buffer of `dtype`: itself if it is stored as the device stores it, and otherwise a copy.

    Its scalars must already have the required type. Byte order, strides and field offsets may differ.
    """
    array = np.atleast_1d(array)
    if array.dtype.kind == "c" and dtype.names:
        complex_dtype = _get_complex_dtype(dtype)
        if complex_dtype is None or array.dtype.itemsize != dtype.itemsize:
            expected = format_type_name(dtype if complex_dtype is None else complex_dtype)
            raise InputError(f"got an array of {array.dtype}; expected {expected}")
        array = np.ascontiguousarray(array, complex_dtype).view(dtype)
    if not (dtype.names and array.dtype == dtype):
        array = _view_components(array)
    if dtype.shape:
        width = dtype.shape[-1]
        last = array.shape[-1] if array.ndim > 1 else None
        if three_components and last == 3:
            return _copy_to_new_array(array, dtype, array.shape[:-1])
        if array.size % math.prod(dtype.shape) or (last and last % width):
            raise InputError(f"got an array of shape {array.shape}; expected {width} components for each element")
    if array.dtype == dtype.base and array.flags.c_contiguous and array.flags.aligned:
        return array
    return _copy_to_new_array(array, dtype.base, array.shape)


def _copy_to_new_array(array: np.ndarray, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    target = np.zeros(shape, dtype)
    _copy_array(target, array)
    return target


def _copy_array(target: np.ndarray, array: np.ndarray) -> None:
    array = array if target.dtype.names else _view_components(array)
    if array.ndim == target.ndim > 1 and (array.shape[-1], target.shape[-1]) == (3, 4):
        target = target[..., :3]
    if array.shape != target.shape:
        raise InputError(f"got an array of shape {array.shape}; expected {target.shape}")
    if target.dtype.names and array.dtype.names:
        for name in _match_fields(list(array.dtype.names), target.dtype):
            with prefix_errors(f"field {name}"):
                _copy_array(target[name], array[name])
    elif target.dtype.names:
        raise InputError(
            f"got an array of {array.dtype}; expected a structured array, with fields {', '.join(target.dtype.names)}"
        )
    elif not _has_compatible_scalars(array, target.dtype):
        advice = f". Convert it with .astype(numpy.{target.dtype})" if array.dtype.kind in "biuf" else ""
        raise InputError(
            f"got an array of {array.dtype}; expected {target.dtype} ({format_type_name(target.dtype)}){advice}"
        )
    else:
        target[...] = array


def _has_compatible_scalars(array: np.ndarray, dtype: np.dtype) -> bool:
    """Return whether `array` has the scalar type `dtype`. Signedness may differ if every value fits both types."""
    if array.dtype.newbyteorder("=") == dtype:
        return True
    if array.dtype.itemsize != dtype.itemsize or not {array.dtype.kind, dtype.kind} <= set("biu"):
        return False
    highest = 1 if dtype.kind == "b" else (1 << 8 * dtype.itemsize - 1) - 1
    return int(array.min(initial=0)) >= 0 and int(array.max(initial=0)) <= highest
