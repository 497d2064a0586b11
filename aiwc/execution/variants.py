"""Variants of a launch: its kernel rewritten for another layout, with its arguments packed to match."""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, replace

import numpy as np

from aiwc.compiler.compile import compile_once
from aiwc.compiler.layout_plan import (
    BufferSelection,
    LayoutRequest,
    emit_rewritten_kernels,
    find_struct_buffers,
    plan_layout,
    rewrite_kernels,
)
from aiwc.compiler.layouts.mapping import parse_layout
from aiwc.compiler.layouts.storage import Storage
from aiwc.compiler.records import StructBuffer
from aiwc.model.launch import Launch
from aiwc_simulator.errors import InputError
from aiwc_simulator.overlap import find_overlapping_arguments
from aiwc_simulator.signature import Argument
from aiwc_simulator.source import Source


@dataclass(frozen=True)
class Variant:
    declared: Launch
    layout: str
    launch: Launch
    """Standard OpenCL C, with the line numbers of the original source, and packed arguments."""
    storages: Mapping[str, Storage]
    """The storage of every record buffer, including those whose layout is unchanged."""
    selection: BufferSelection

    def unpack(self, buffers: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Convert `buffers`, the results of running `launch`, to the declared layout."""
        unpacked = {}
        for name, argument in self.declared.arguments.items():
            storage = self.storages.get(name)
            if storage and not storage.is_declared and isinstance(argument, np.ndarray):
                unpacked[name] = storage.unpack(buffers, argument)
            elif name in buffers:
                unpacked[name] = buffers[name]
        return unpacked

    def find_origin(self, argument: str) -> tuple[str, tuple[str, ...]]:
        """Return the declared buffer that `argument` of `launch` derives from, and the fields that `argument` holds."""
        for buffer, storage in self.storages.items():
            for array in storage.arrays:
                if array.name == argument:
                    return buffer, array.fields
        return argument, ()


def get_struct_buffers(launch: Launch, layout: str = "aos") -> dict[str, StructBuffer]:
    """Return the record buffers of `launch`. A truncating `layout` can add its plain floating-point buffers."""
    compiled = compile_once(launch.source, launch.build_options)
    request = LayoutRequest(parse_layout(layout), (), launch.layout_buffers, launch.records)
    record_sizes = request.get_record_sizes(compiled.program.signatures[launch.kernel])
    return find_struct_buffers(compiled, launch.kernel, record_sizes)[0]


def _plan_storages(
    launch: Launch, layout: str, buffers: Collection[str] | None
) -> tuple[Mapping[str, Storage], BufferSelection]:
    compiled = compile_once(launch.source, launch.build_options)
    request = LayoutRequest(parse_layout(layout), launch.exact_fields, buffers or launch.layout_buffers, launch.records)
    return plan_layout(compiled, [launch.kernel], request, launch.arguments)[launch.kernel]


def emit_variant_source(launch: Launch, layout: str) -> Source:
    """Return the source that `make_variant` would give, without compiling it."""
    return rewrite_launch_source(launch, _plan_storages(launch, layout, None)[0], checks=False)


def rewrite_launch_source(launch: Launch, storages: Mapping[str, Storage], *, checks: bool = True) -> Source:
    """Return the source of the kernel of `launch`, rewritten for `storages`. With `checks`, it is also compiled."""
    compiled = compile_once(launch.source, launch.build_options)
    if all(storage.is_declared for storage in storages.values()):
        return compiled.plain
    aliased = set().union(*find_overlapping_arguments(launch.arguments))
    rewrite = rewrite_kernels if checks else emit_rewritten_kernels
    return replace(compiled.source, text=rewrite(compiled, {launch.kernel: storages}, aliased).mapped)


def make_variant(
    launch: Launch, layout: str = "aos", *, buffers: Collection[str] | None = None, uninitialised: Collection[str] = ()
) -> Variant:
    """Rewrite `launch` with `buffers` (default: every record buffer that can change) in `layout`.

    The buffers in `uninitialised` are allocated but not packed.
    """
    layout = str(parse_layout(layout))
    storages, selection = _plan_storages(launch, layout, buffers)
    alias_groups = find_overlapping_arguments(launch.arguments)
    changed = {name: storage for name, storage in storages.items() if not storage.is_declared}
    source = rewrite_launch_source(launch, changed)
    packed: dict[str, dict[str, Argument]] = {}
    for name, storage in changed.items():
        aliases = [other for group in alias_groups if name in group for other in sorted(group) if other != name]
        if aliases:
            _check_aliases(launch, name, aliases, changed)
        alias_arguments = next((packed[alias] for alias in aliases if alias in packed), None)
        names = storage.build_arguments(dict.fromkeys(storage.layout_arrays), 0)
        packed[name] = (
            dict(zip(names, alias_arguments.values(), strict=True))
            if alias_arguments
            else _pack_buffer(storage, launch.arguments[name], name in uninitialised)
        )
    arguments = {
        key: value
        for name, argument in launch.arguments.items()
        for key, value in packed.get(name, {name: argument}).items()
    }

    def get_array_names(names: Set[str]) -> frozenset[str]:
        return frozenset(key for name in names for key in (changed[name].layout_arrays if name in changed else [name]))

    rewritten = replace(
        launch,
        source=source,
        arguments=arguments,
        read_only=get_array_names(launch.read_only),
        # A store to a bit-packed field also reads the word that contains it.
        write_only=get_array_names(
            {name for name in launch.write_only if not storages.get(name) or not storages[name].mantissa_bits}
        ),
        dumps=() if changed else launch.dumps,
        shapes={name: shape for name, shape in launch.shapes.items() if name not in changed},
        owned_buffers=frozenset() if changed else launch.owned_buffers,
        layout_buffers=frozenset(),
        records={name: size for name, size in launch.records.items() if name not in changed},
    )
    return Variant(launch, layout, rewritten, storages, selection)


def _pack_buffer(storage: Storage, records: Argument, is_uninitialised: bool) -> dict[str, Argument]:
    if not isinstance(records, np.ndarray):
        return storage.build_arguments(dict.fromkeys(storage.layout_arrays), 0)
    storage.buffer.check_record_count(records)
    count = records.nbytes // storage.buffer.dtype.itemsize
    return storage.build_arguments(storage.allocate_arrays(count) if is_uninitialised else storage.pack(records), count)


def _check_aliases(launch: Launch, name: str, aliases: list[str], changed: Mapping[str, Storage]) -> None:
    """Raise unless buffer `name` and its `aliases` are the same records in identical storages."""

    def describe_storage(buffer: str) -> object:
        records = launch.arguments[buffer]
        if buffer not in changed or not isinstance(records, np.ndarray):
            return None
        return (
            records.ctypes.data,
            records.nbytes,
            changed[buffer].buffer.type_name,
            list(changed[buffer].layout_arrays.values()),
        )

    if other := next((alias for alias in aliases if describe_storage(alias) != describe_storage(name)), None):
        raise InputError(
            f"{name} and {other} overlap in memory but are not the same records, so their layout cannot change"
        )
