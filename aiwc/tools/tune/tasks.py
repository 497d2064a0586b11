"""The tasks that a worker process runs for one candidate of one launch: its estimate, and its check."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aiwc.compiler.compile import compilation_scope, compile_kernel
from aiwc.execution.opencl.agreement import describe_differences
from aiwc.execution.runner import estimate_time, run_launch
from aiwc.execution.variants import Variant, get_struct_buffers
from aiwc.launches.resolve import LaunchLike, resolve_launch
from aiwc.model.launch import Launch
from aiwc.model.options import LaunchOptions
from aiwc.tools.compare.accuracy import compute_field_errors
from aiwc.tools.sweep.task import FAULT, OK, PointOutcome, compute_fingerprint
from aiwc.tools.tune.candidate import LaunchCandidate, PortableLaunch, get_simulated_launch
from aiwc_metrics.hardware.description import Gpu
from aiwc_simulator.cache import compute_digest
from aiwc_simulator.errors import KernelFault
from aiwc_simulator.overlap import view_as_bytes
from aiwc_simulator.settings import SimulationSettings
lazy from aiwc.execution.sanitizer import find_defects


class LaunchRequest(NamedTuple):
    """A launch that the worker resolves itself, because its problem size is its own."""

    launch: LaunchLike | PortableLaunch
    options: LaunchOptions


class EstimateTask(NamedTuple):
    original: PortableLaunch | LaunchRequest
    candidate: LaunchCandidate
    gpus: tuple[Gpu, ...]
    settings: SimulationSettings
    stored_outcome: PointOutcome | None = None

    def run(self) -> PointOutcome:
        with compilation_scope():
            if isinstance(self.original, PortableLaunch):
                return self._estimate(self.original.restore_launch())
            item, options = self.original
            item = item.restore_launch() if isinstance(item, PortableLaunch) else item
            launch = resolve_launch(item, options, self.settings.suppress_output(), estimate_sizes=True)
            try:
                return self._estimate(launch)
            except KernelFault:
                if not launch.fallback:
                    raise
                return self._estimate(launch.fallback())

    def _estimate(self, original: Launch) -> PointOutcome:
        variant = self.candidate.build_variant(original, self.settings.suppress_output())
        launch = get_simulated_launch(variant)
        fingerprint = compute_fingerprint(launch)
        if self.stored_outcome and self.stored_outcome.fingerprint == fingerprint:
            return self.stored_outcome
        estimates = estimate_time(variant, self.gpus, self.settings.suppress_output())
        row = {
            "global_size": list(launch.ndrange.global_size),
            "local_size": list(launch.ndrange.local_size),
            "estimates": [estimate.to_json() for estimate in estimates],
        }
        return PointOutcome(OK, row, fingerprint)


class CheckTask(NamedTuple):
    """Its row has `rejection`, which is None if the candidate passes, and `largest_error` if it is truncated."""

    original: PortableLaunch
    candidate: LaunchCandidate
    error_measure: str | None
    """The field of `FieldError` to report. If it is None, the output must equal the original's."""
    sanitized_fraction: float
    """The fraction of the work-groups that the sanitizer runs."""
    settings: SimulationSettings
    stored_outcome: PointOutcome | None = None

    def run(self) -> PointOutcome:
        with compilation_scope():
            original = self.original.restore_launch()
            variant = self.candidate.build_variant(original, self.settings.suppress_output())
            launch = get_simulated_launch(variant)
            original_fingerprint = compute_fingerprint(original)
            fingerprint = compute_digest(original_fingerprint, compute_fingerprint(launch))
            if self.stored_outcome and self.stored_outcome.fingerprint == fingerprint:
                return self.stored_outcome
            if original_fingerprint not in _references:
                _references.clear()
                try:
                    reference = _Reference(original, self.settings.suppress_output(), self.sanitized_fraction)
                except KernelFault as fault:
                    return PointOutcome(FAULT, {"original_fault": str(fault)})
                _references[original_fingerprint] = reference
            try:
                row = self._check(_references[original_fingerprint], variant)
            except KernelFault as fault:
                row = {"rejection": f"it faults: {fault}"}
            return PointOutcome(OK, row, fingerprint)

    def _check(self, reference: _Reference, variant: Launch | Variant) -> dict[str, Any]:
        expected, actual = reference.buffers, run_launch(variant, self.settings.suppress_output())
        for name in (name for name in expected if name in reference.kernel.written_buffers):
            if name not in actual or actual[name].nbytes != expected[name].nbytes:
                return {"rejection": f"it has no output {name} of {expected[name].nbytes:,} bytes"}
        row: dict[str, Any] = {"rejection": None}
        if self.error_measure:
            row["largest_error"] = reference.compute_largest_error(actual, self.error_measure)
        elif difference := next(
            describe_differences(reference.launch, reference.kernel, expected, actual, where="in the candidate"), None
        ):
            return {"rejection": f"its output differs from the original's: {difference}"}
        for key, message in _sanitize_sample(variant, self.settings, self.sanitized_fraction).items():
            if key not in reference.defects:
                return {"rejection": f"the sanitizer reports {message}"}
            row["original_defect"] = reference.defects[key]
        return row


class _Reference:
    """The original launch's output and defects."""

    def __init__(self, launch: Launch, settings: SimulationSettings, sanitized_fraction: float) -> None:
        self.launch, self._settings, self._sanitized_fraction = launch, settings, sanitized_fraction
        self.kernel = compile_kernel(launch.source, launch.build_options, launch.kernel)
        self._variant = LaunchCandidate().build_variant(launch, settings)
        self.buffers = run_launch(self._variant, settings)

    @functools.cached_property
    def defects(self) -> dict[tuple[str, str], str]:
        return _sanitize_sample(self._variant, self._settings, self._sanitized_fraction)

    def compute_largest_error(self, buffers: Mapping[str, np.ndarray], measure: str) -> float:
        written = list(self._iter_written_fields())
        actual = {
            name: view_as_bytes(buffers[name]).view(self.buffers[name].dtype).reshape(self.buffers[name].shape)
            for name, _ in written
        }
        errors = compute_field_errors(actual, self.buffers, written)
        return max((getattr(error, measure) for error in errors), default=0.0)

    def _iter_written_fields(self) -> Iterator[tuple[str, str]]:
        structs = get_struct_buffers(self.launch)
        for name, array in self.buffers.items():
            if array.dtype.names and name in structs:
                yield from ((name, field) for field in sorted(structs[name].written_fields))
            elif name in self.kernel.written_buffers:
                yield name, ""


_references: dict[str, _Reference] = {}
"""The most recent original, by fingerprint. Consecutive checks in a worker usually share it."""


def _sanitize_sample(
    variant: Launch | Variant, settings: SimulationSettings, fraction: float
) -> dict[tuple[str, str], str]:
    """Sanitize the first and last work-groups, and return a message for each kind of defect and declared buffer."""
    launch = get_simulated_launch(variant)
    group_ids = range(launch.ndrange.work_groups)
    count = math.ceil(fraction * len(group_ids) / 2)
    defects: dict[tuple[str, str], str] = {}
    for finding in find_defects(launch, replace(settings, groups=sorted({*group_ids[:count], *group_ids[-count:]}))):
        buffer = finding.buffer or ""
        defects[finding.kind, variant.find_origin(buffer)[0] if isinstance(variant, Variant) else buffer] = str(finding)
    return defects
