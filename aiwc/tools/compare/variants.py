"""Measures one launch in many layouts, each with its record sizes and its truncation error."""

import functools
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from aiwc.compiler.compile import compile_kernel
from aiwc.compiler.layouts.storage import Storage
from aiwc.compiler.records import StructBuffer
from aiwc.execution.runner import PreparedLaunch, estimate_time, prepare_launch, run_launch, select_buffers
from aiwc.execution.variants import BufferSelection, Variant, get_struct_buffers, make_variant, rewrite_launch_source
from aiwc.model.launch import Launch
from aiwc.model.options import MeasureOptions
from aiwc.model.records import ComparisonRecord, EstimateRecord, StorageRecord
from aiwc.model.result import Result
from aiwc.profiling.characterise import measure_launch
from aiwc.tools.compare.accuracy import FieldError, compute_field_errors
from aiwc.tools.compare.deferred_buffers import Buffers, DeferredBuffers, should_defer_buffers
from aiwc_simulator.errors import KernelFault
from aiwc_simulator.settings import SimulationSettings
lazy from aiwc.execution.precompilation import precompile_variants

_log = logging.getLogger("aiwc")


class VariantSet(ABC):
    """A launch or a program, and its results in the layouts that have been measured."""

    name: str
    results: dict[str, Result]

    @property
    @abstractmethod
    def has_records(self) -> bool: ...

    @property
    @abstractmethod
    def has_unused_fields(self) -> bool: ...

    @abstractmethod
    def list_mantissa_widths(self) -> list[int]:
        """Return the full mantissa width of each field that `+mN` would truncate."""

    @abstractmethod
    def check_layout(self, layout: str) -> None:
        """Raise the error that `measure` would raise for a layout that cannot be applied, without simulating."""

    @abstractmethod
    def measure_layout(self, layout: str) -> Result:
        """Return the result for `layout`, and add it to `results`."""

    @abstractmethod
    def compute_largest_error(self, layout: str, measure: str) -> float:
        """Return the error of `layout` by `measure`, without its metrics. It is infinite if the kernel faults."""

    def precompile_layouts(self, layouts: Sequence[str]) -> None:  # noqa: B027 (it only saves time)
        """Make spare cores compile `layouts`, which will be measured in that order."""

    def measure_mixed_layout(self) -> None:  # noqa: B027 (a single launch does not need one)
        """Add a result in which the buffers have different layouts, if that is faster than any of `results`."""


class LaunchVariants(VariantSet):
    """Only the first layout that is measured prints, warns and gets advice.

    Packed arrays and large outputs are released after each simulation, so memory does not grow with the layout count.
    """

    def __init__(self, launch: Launch, settings: SimulationSettings, options: MeasureOptions) -> None:
        self.launch, self.name, self.results = launch, launch.name, {}
        self._settings, self._quiet_settings, self._options = settings, settings.suppress_output(), options
        self._kernel = compile_kernel(launch.source, launch.build_options, launch.kernel)
        self._has_warned = False
        self._errors: dict[str, list[FieldError]] = {}
        self._estimates: dict[str, Sequence[EstimateRecord]] = {}
        self._exact_buffers: Buffers | None = None

    @functools.cached_property
    def structs(self) -> Mapping[str, StructBuffer]:
        return get_struct_buffers(self.launch)

    @property
    def has_records(self) -> bool:
        return bool(self.structs)

    @property
    def has_unused_fields(self) -> bool:
        return any(0 < len(buffer.used_fields) < len(buffer.fields) for buffer in self.structs.values())

    def list_mantissa_widths(self) -> list[int]:
        buffers = get_struct_buffers(self.launch, "aos+m1").values()
        storages = (Storage(buffer, "aos+m1", self.launch.exact_fields) for buffer in buffers)
        return [
            storage.fields[name].full_mantissa_bits
            for storage in storages
            for name, bits in storage.mantissa_bits.items()
            if bits == 1
        ]

    def build_variant(self, layout: str, uninitialised: Collection[str] = ()) -> Variant | None:
        """Return a new variant, or None for the declared layout of a kernel that has no records."""
        if layout == "aos" and not self.structs:
            return None
        variant = make_variant(self.launch, layout, uninitialised=uninitialised)
        if layout != "aos" and not self._has_warned:
            variant.selection.log_warnings()
            self._has_warned = True
        return variant

    def check_layout(self, layout: str) -> None:
        self.build_variant(layout, uninitialised=self.structs)

    def precompile_layouts(self, layouts: Sequence[str]) -> None:
        if self.structs:
            stages = [*(gpu.vendor for gpu in self._options.gpus or ()), None]
            precompile_variants(self.launch, layouts, stages, self._settings)

    def estimate_time(self, layout: str) -> Sequence[EstimateRecord]:
        """Return the estimates for `layout`, without its metrics."""
        if layout not in self._estimates:
            launch = self.build_variant(layout) or self.launch
            estimates = estimate_time(launch, self._options.gpus or (), self._quiet_settings)
            self._estimates[layout] = [cast(EstimateRecord, estimate.to_json()) for estimate in estimates]
        return self._estimates[layout]

    def measure_layout(self, layout: str) -> Result:
        if layout in self.results:
            return self.results[layout]
        is_first = not self.results
        options = replace(self._options, advice=is_first and self._options.advice)
        settings = self._settings if is_first else self._quiet_settings
        try:
            prepared = self._prepare_layout(layout, settings, keep_inputs=options.lines and options.advice)
            result = measure_launch(prepared, options)
        except KernelFault as fault:
            fault.args = (f"with the layout {layout}: {fault}",) if layout != "aos" else fault.args
            raise
        records = _describe_storages(prepared.variant) if prepared.variant else []
        is_truncated = any(record["mantissa_bits"] for record in records)
        is_deferred = result.sample is None and should_defer_buffers(self.launch)
        needs_buffers = result.sample is None and bool(not is_deferred or is_truncated or self.launch.dumps)
        buffers: Buffers = prepared.finish_run(result.warnings if is_first else (), is_complete=needs_buffers)
        del prepared
        errors = [error.to_record() for error in self._compute_errors(layout, buffers)] if is_truncated else None
        if is_deferred:
            names = select_buffers(self._kernel.signature, self.launch.arguments)
            buffers = DeferredBuffers(names, functools.partial(self._simulate_layout, layout))
        elif buffers and not is_truncated:
            self._exact_buffers = buffers
        comparison = ComparisonRecord(records=records, errors=errors)
        self._estimates[layout] = result.estimates or ()
        self.results[layout] = replace(result, buffers=buffers, comparison=comparison)
        return self.results[layout]

    def compute_largest_error(self, layout: str, measure: str) -> float:
        try:
            errors = self._compute_errors(layout, {}) if self._is_truncated(layout) else []
        except KernelFault as fault:
            _log.warning("with the layout %s: %s", layout, fault)
            return math.inf
        return max((getattr(error, measure) for error in errors), default=0.0)

    def _prepare_layout(
        self, layout: str, settings: SimulationSettings, *, keep_inputs: bool = False
    ) -> PreparedLaunch:
        """Unless `keep_inputs`, the simulation changes the variant's packed arrays and needs no copy of them."""
        if (variant := self.build_variant(layout)) is None:
            return prepare_launch(self.launch, settings)
        packed_names = frozenset(variant.launch.arguments.keys() - self.launch.arguments.keys())
        variant = replace(variant, launch=replace(variant.launch, owned_buffers=packed_names))
        return prepare_launch(variant, settings, in_place=not keep_inputs)

    def _simulate_layout(self, layout: str) -> Buffers:
        prepared = self._prepare_layout(layout, replace(self._quiet_settings, on_progress=None))
        prepared.simulate()
        return prepared.unpack_buffers()

    def _is_truncated(self, layout: str) -> bool:
        variant = self.build_variant(layout, uninitialised=self.structs)
        return variant is not None and any(storage.mantissa_bits for storage in variant.storages.values())

    def _compute_errors(self, layout: str, buffers: Buffers) -> list[FieldError]:
        """`buffers` are the layout's output, or empty if no complete run has produced it."""
        if layout not in self._errors:
            self._errors[layout] = list(self._iter_field_errors(buffers or self._simulate_layout(layout)))
        return self._errors[layout]

    def _get_exact_buffers(self) -> Buffers:
        if self._exact_buffers is None:
            launch = self.launch
            if self._is_truncated("aos"):
                storages = {name: Storage.from_declaration(buffer) for name, buffer in self.structs.items()}
                launch = replace(launch, source=rewrite_launch_source(launch, storages))
            self._exact_buffers = run_launch(launch, self._quiet_settings)
        return self._exact_buffers

    def _iter_field_errors(self, buffers: Buffers) -> Iterator[FieldError]:
        """Yield the error of each written field, and of each written buffer of plain numbers."""
        for name, exact in self._get_exact_buffers().items():
            if buffer := self.structs.get(name):
                fields = [(name, field.name) for field in buffer.fields if field.name in buffer.written_fields]
                if fields:
                    records, exact_records = buffer.view_records(buffers[name]), buffer.view_records(exact)
                    yield from compute_field_errors({name: records}, {name: exact_records}, fields)
            elif name in self._kernel.written_buffers:
                yield from compute_field_errors(buffers, {name: exact}, [(name, "")])


def _describe_storages(variant: Variant) -> list[StorageRecord]:
    return [_describe_storage(storage, variant.selection) for storage in variant.storages.values()]


def _describe_storage(storage: Storage, selection: BufferSelection) -> StorageRecord:
    buffer = storage.buffer
    return {
        "buffer": buffer.name,
        "type": buffer.type_name,
        "bytes_per_record": storage.bytes_per_record,
        "selected": buffer.name in selection.names,
        "refusal": selection.skipped.get(buffer.name),
        "read": [field.name for field in buffer.fields if field.name in buffer.read_fields],
        "written": [field.name for field in buffer.fields if field.name in buffer.written_fields],
        "unused": [field.name for field in buffer.fields if field.name not in buffer.used_fields],
        "mantissa_bits": dict(storage.mantissa_bits),
    }
