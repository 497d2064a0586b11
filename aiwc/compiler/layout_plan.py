"""Applies a layout to a program: selects the buffers, plans their storages, and rewrites the kernels."""

import logging
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from aiwc.compiler.compile import CompiledSource, compile_once
from aiwc.compiler.flat_buffers import find_float_buffers, format_record_hint
from aiwc.compiler.layouts.mapping import LayoutName, parse_layout
from aiwc.compiler.layouts.storage import Storage
from aiwc.compiler.records import StructBuffer
from aiwc_simulator.errors import CompileError, InputError
from aiwc_simulator.overlap import find_allocations, find_overlapping_arguments
from aiwc_simulator.signature import Argument, ParameterKind, Signature
lazy from aiwc.compiler.analysis import find_buffers, get_record_trees
lazy from aiwc.compiler.codegen.program import KernelPlan, ProgramText, emit_program
lazy from aiwc.compiler.syntax.tree import TranslationUnit

_log = logging.getLogger("aiwc")


@dataclass(frozen=True)
class BufferSelection:
    """The struct buffers that a layout applies to."""

    names: frozenset[str]
    skipped: Mapping[str, str]
    """The reason for each buffer that is skipped because the rewrite cannot change it."""
    index_warnings: tuple[str, ...] = ()
    """The `StructBuffer.warning` of each selected buffer that has one."""

    @property
    def warnings(self) -> list[str]:
        skipped = (f"{name} keeps its declared layout: {reason}" for name, reason in self.skipped.items())
        return [*skipped, *self.index_warnings]

    def log_warnings(self) -> None:
        for warning in self.warnings:
            _log.warning("%s", warning)


def select_buffers(
    buffers: Mapping[str, StructBuffer], requested: Collection[str] | None, arguments: Mapping[str, Argument]
) -> BufferSelection:
    """Return the `requested` buffers, or by default those that the rewrite can change.

    If it can change no buffer that the kernel uses, all are selected, so that the rewrite raises its error.
    """
    if requested:
        return BufferSelection(frozenset(requested), {})
    skipped = {name: buffer.unsupported_reason for name, buffer in buffers.items() if buffer.unsupported_reason}
    for _, parts in find_allocations(arguments):
        views = {
            (offset, array.nbytes, buffers[name].type_name if name in buffers else None)
            for name, (offset, array) in parts.items()
        }
        if len(views) > 1 or not skipped.keys().isdisjoint(parts):
            for name in (name for name in parts if name in buffers):
                others = " and ".join(other for other in parts if other != name)
                skipped.setdefault(name, f"it overlaps {others} in memory")
    if not any(buffer.used_fields for name, buffer in buffers.items() if name not in skipped):
        skipped = {}
    return BufferSelection(frozenset(buffers.keys() - skipped.keys()), skipped)


def find_struct_buffers(
    compiled: CompiledSource, kernel: str, record_sizes: Mapping[str, int] = frozendict()
) -> tuple[dict[str, StructBuffer], frozenset[str]]:
    """Return the record buffers of `kernel`, and the source's identifiers that generated names must avoid."""
    signature = compiled.program.signatures[kernel]
    if not (record_sizes or _has_struct_parameter(signature)):
        return {}, frozenset()

    def analyse_tree(unit: TranslationUnit) -> tuple[dict[str, StructBuffer], frozenset[str]]:
        names = frozenset(name for name in (*unit.tokens.texts, *unit.tokens.macros) if "_" in name)
        return find_buffers(unit, signature, record_sizes), names

    buffers, names = compiled.derive_from_tree(("buffers", kernel, sorted(record_sizes.items())), analyse_tree)
    # For a buffer that the points-to analysis could not track, the compiled IR still shows whether it is written.
    read_only = {
        name: replace(buffer, written_fields=frozenset())
        for name, buffer in buffers.items()
        if buffer.unsupported_reason and name not in compiled.program.get_kernel(kernel).written_buffers
    }
    return buffers | read_only, names


def _has_struct_parameter(signature: Signature) -> bool:
    return any(parameter.kind is ParameterKind.BUFFER and parameter.dtype.names for parameter in signature.parameters)


class LayoutRequest(NamedTuple):
    """A layout, and the options of `Launch` that say what it applies to."""

    layout: LayoutName
    exact_fields: Collection[str] = ()
    layout_buffers: Collection[str] = ()
    records: Mapping[str, int] = frozendict()

    def get_record_sizes(self, signature: Signature) -> dict[str, int]:
        """Return the record size of each flat buffer of a kernel: those in `records`, and those that are truncated.

        `+mN` truncates a plain floating-point buffer if the buffer is named, or if nothing else could be truncated.
        """
        sizes = {item.name: self.records[item.name] for item in signature.parameters if item.name in self.records}
        is_implicit = not (self.records or self.layout_buffers or _has_struct_parameter(signature))
        for name, size in find_float_buffers(signature).items():
            is_named = name in self.layout_buffers or self.layout.get_override(signature.name, name)
            if (is_implicit or is_named) and self.layout.get_buffer_layout(signature.name, name).mantissa_bits:
                sizes.setdefault(name, size)
        return sizes


class KernelLayout(NamedTuple):
    storages: dict[str, Storage]
    """For every record buffer, including those whose layout is unchanged."""
    selection: BufferSelection


def plan_layout(
    compiled: CompiledSource,
    kernels: Sequence[str],
    request: LayoutRequest,
    arguments: Mapping[str, Argument] = frozendict(),
) -> dict[str, KernelLayout]:
    """Return the storages of each of `kernels`. `arguments`, for a single kernel, shows which buffers are aliased.

    Several kernels may be passed the same buffers, so all buffers of one record type then get the same hot fields,
    and a buffer that one kernel cannot change is skipped in every kernel that has a parameter of that name and type.
    """
    layout, signatures = request.layout, [compiled.program.signatures[kernel] for kernel in kernels]
    found = {item.name: find_struct_buffers(compiled, item.name, request.get_record_sizes(item)) for item in signatures}
    all_buffers = [buffer for buffers, _ in found.values() for buffer in buffers.values()]
    subject = kernels[0] if len(kernels) == 1 else compiled.source.name
    valid_names = {
        key for kernel, (buffers, _) in found.items() for name in buffers for key in (name, f"{kernel}.{name}")
    }
    try:
        overridden = [name for name, _ in layout.overrides if name not in valid_names]
        check_layout_request(
            subject, all_buffers, str(layout), request.exact_fields, [*request.layout_buffers, *overridden]
        )
    except MissingBufferError as error:
        raise InputError(". ".join(filter(None, [str(error), format_record_hint(signatures)]))) from None
    unsupported = {(item.name, item.dtype): item.unsupported_reason for item in all_buffers if item.unsupported_reason}
    # If no buffer can change, none is skipped, so that the rewrite raises its error.
    is_shared = len(kernels) > 1 and any((item.name, item.dtype) not in unsupported for item in all_buffers)
    alias_groups, plans = find_overlapping_arguments(arguments), {}
    for kernel, (buffers, identifiers) in found.items():
        buffers = {
            name: replace(item, unsupported_reason=item.unsupported_reason or unsupported.get((name, item.dtype), ""))
            for name, item in buffers.items()
        }
        selection = _select_requested_buffers(kernel, buffers, request, arguments, is_shared=is_shared)
        reserved_names, storages = set(identifiers), {}
        for name, buffer in buffers.items():
            if len(kernels) > 1:
                peers = [other for other in all_buffers if other.dtype == buffer.dtype]
            else:
                group = next((group for group in alias_groups if name in group), {name})
                peers = [buffers[other] for other in group if other in buffers]
            storages[name] = Storage(
                buffer,
                str(layout.get_buffer_layout(kernel, name)) if name in selection.names else "aos",
                request.exact_fields,
                hot_fields=frozenset().union(*(peer.used_fields for peer in peers)),
                reserved_names=reserved_names,
            )
        plans[kernel] = KernelLayout(storages, selection)
    return plans


def _select_requested_buffers(
    kernel: str,
    buffers: Mapping[str, StructBuffer],
    request: LayoutRequest,
    arguments: Mapping[str, Argument],
    *,
    is_shared: bool,
) -> BufferSelection:
    """Return the buffers that `request` applies to. A named one is never skipped, so the rewrite raises."""
    layout, selection = request.layout, select_buffers(buffers, request.layout_buffers, arguments)
    named = {name for name in buffers if layout.get_override(kernel, name)}
    named |= set() if request.layout_buffers else buffers.keys() & request.records.keys()
    skipped = dict(selection.skipped)
    if is_shared and not request.layout_buffers:
        skipped |= {name: buffer.unsupported_reason for name, buffer in buffers.items() if buffer.unsupported_reason}
    names = selection.names.difference(skipped) | named
    changed = [name for name in buffers if str(layout.get_buffer_layout(kernel, name)) != "aos"]
    return BufferSelection(
        names,
        {
            name: reason
            for name, reason in skipped.items()
            if name not in named and (name in changed or not layout.overrides)
        },
        tuple(buffers[name].warning for name in changed if name in names and buffers[name].warning),
    )


class MissingBufferError(InputError):
    """A layout applies to no buffer, or names one that does not hold records."""


def check_layout_request(
    subject: str,
    buffers: Collection[StructBuffer],
    layout: str,
    exact_fields: Collection[str],
    selected: Collection[str] | None,
) -> None:
    names = sorted({buffer.name for buffer in buffers})
    if layout != "aos" and not buffers:
        raise MissingBufferError(
            f"the layout {layout} needs a global or constant buffer of structs, and {subject} has no struct buffer"
        )
    if unknown := sorted(set(selected or ()).difference(names)):
        raise MissingBufferError(
            f"{subject} has no struct buffer named {unknown[0]!r}; it has: {', '.join(names) or 'none'}"
        )
    fields = [(buffer, field) for buffer in buffers for field in buffer.fields]
    known = ", ".join(dict.fromkeys(field.name for _, field in fields))
    for name in sorted(exact_fields) if "+m" in layout else ():
        if not any(buffer.is_exact(field, [name]) for buffer, field in fields):
            raise InputError(f"{subject} has no field named {name!r} to leave exact; its fields are: {known}")
    parsed = parse_layout(layout)
    for name in (name for part in (parsed, *dict(parsed.overrides).values()) for name in part.hot_fields):
        if not any(field.matches_name(name) for _, field in fields):
            raise InputError(f"the layout {layout} names the field {name!r}, but the fields of {subject} are: {known}")


def rewrite_kernels(
    compiled: CompiledSource, storages: Mapping[str, Mapping[str, Storage]], aliased: Set[str] | None
) -> ProgramText:
    """Return what `emit_rewritten_kernels` does, after checking that it compiles."""
    rewritten = emit_rewritten_kernels(compiled, storages, aliased)
    try:
        compile_once(replace(compiled.source, text=rewritten.mapped), compiled.options)
    except CompileError as error:
        raise CompileError(f"the rewrite does not handle something in {compiled.source.name}:\n{error}") from None
    return rewritten


def emit_rewritten_kernels(
    compiled: CompiledSource, storages: Mapping[str, Mapping[str, Storage]], aliased: Set[str] | None
) -> ProgramText:
    """Return the source of the kernels in `storages`, each rewritten for its buffers' storages."""
    changed = {
        kernel: {name: storage for name, storage in buffers.items() if not storage.is_declared}
        for kernel, buffers in storages.items()
    }

    def emit_kernels(unit: TranslationUnit) -> ProgramText:
        plans = []
        for kernel, buffers in changed.items():
            record_sizes = {name: len(item.buffer.fields) for name, item in buffers.items() if item.buffer.is_flat}
            trees = get_record_trees(unit, compiled.program.signatures[kernel], record_sizes)
            plans.append(KernelPlan(kernel, {name: trees[name] for name in buffers}, buffers, aliased))
        return emit_program(unit, plans)

    cache_key = {
        kernel: [(item.layout_arrays, item.stride_name, item.name, item.buffer.type_name) for item in items.values()]
        for kernel, items in changed.items()
    }
    return compiled.derive_from_tree((cache_key, None if aliased is None else sorted(aliased)), emit_kernels)
