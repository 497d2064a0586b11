"""Tries a change: estimates the changed launch and, if it is faster, checks that it is still correct."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aiwc.compiler.compile import compile_kernel
from aiwc.execution.runner import PreparedLaunch, estimate_time, prepare_launch
from aiwc.model.launch import Launch
from aiwc.profiling.access_names import get_user_location
from aiwc.profiling.advice.accesses import Access
from aiwc.profiling.advice.baseline import MIN_GAIN, Baseline, Seconds
from aiwc.support.dtypes import iter_leaf_fields
from aiwc_metrics.hardware.results import RejectedLaunch
from aiwc_metrics.traffic import Traffic, TrafficAnalysis, TrafficCounters
from aiwc_simulator.errors import AiwcError
from aiwc_simulator.native import allocate_zeros
from aiwc_simulator.overlap import find_overlapping_arguments
from aiwc_simulator.settings import SimulationSettings
from aiwc_simulator.signature import ParameterKind
lazy from aiwc.execution.equivalence import compare_outputs
lazy from aiwc.execution.sanitizer import find_defects
lazy from aiwc.execution.variants import Variant, make_variant

_SAMPLE_ACCESSES = 1 << 20
_MIN_SAMPLE_GROUPS = 8
_MIN_SAMPLED_LAUNCH_ACCESSES = 1 << 22
"""A longer launch is tried on a sample of its work-groups."""
_MAX_CHECKED_ACCESSES = 1 << 28
"""The longest launch that runs whole for an output check, as a change to its work-groups requires."""
_SANITIZED_GROUP_COUNT = 2
_MAX_IMPROVED_COST_RATIO = 0.9

type Buffers = Mapping[str, np.ndarray]


class TrialError(AiwcError):
    """The changed launch is not equivalent to the original, or a GPU cannot run it."""


class Trial(NamedTuple):
    launch: Launch
    """The changed launch, in the declared layout."""
    variant: "Variant | None"  # noqa: UP037 (NamedTuple would resolve the lazy import)
    seconds: Seconds


class CheckedTrial(NamedTuple):
    launch: Launch
    seconds: Seconds
    traffic: TrafficCounters
    """Of the whole launch."""
    site_traffic: Traffic
    """Of the work-groups that ran."""
    has_same_output: bool
    """False if the outputs could not be compared."""
    sampled_group_count: int | None

    def select_improved(self, accesses: Sequence[Access]) -> list[Access]:
        """Return the `accesses` that have fewer transactions per access. The change must keep the line numbers."""

        def is_improved(access: Access) -> bool:
            key = access.location[:2], access.space, access.kind == "write"
            columns = {each.site.location.column for each in access.sites}
            after = TrafficCounters.sum(
                each.counters
                for each in self.site_traffic.sites
                if (location := get_user_location(each.site, self.launch.source)).column in columns
                and (location[:2], str(each.site.space), each.site.write) == key
            )
            before = access.counters
            return (
                after.transactions * before.accesses < _MAX_IMPROVED_COST_RATIO * before.transactions * after.accesses
            )

        return list(filter(is_improved, accesses))


class TrialRunner:
    def __init__(self, prepared: PreparedLaunch, traffic: Traffic, baseline: Baseline, *, is_sampled: bool) -> None:
        self._prepared, self._traffic, self._baseline, self._is_sampled = prepared, traffic, baseline, is_sampled
        self._total = traffic.counters

    @functools.cached_property
    def launch(self) -> Launch:
        """The launch that changes start from. Data that a `trace_only` capture lacks is replaced by random numbers."""
        launch = replace(self._prepared.declared, owned_buffers=frozenset(), dumps=())
        if not self._prepared.settings.trace_only or self._is_sampled:
            return launch
        generator, arrays = np.random.default_rng(0), self._allocate_data_buffers(launch)
        for array in arrays.values():
            for values in iter_leaf_fields(array):
                if values.dtype.kind in "iuf":
                    values[...] = generator.integers(1, 100, values.shape, np.uint8)
        return replace(launch, arguments=launch.arguments | arrays)

    def try_change(self, launch: Launch, layout: str | None = None, min_gain: float = MIN_GAIN) -> CheckedTrial | None:
        """Return None if the gain is under `min_gain`. Raise `AiwcError` if the change fails or is incorrect."""
        trial = self.estimate_change(launch, layout)
        return self.check_trial(trial) if self._baseline.is_worthwhile(trial.seconds, min_gain) else None

    def estimate_change(self, launch: Launch, layout: str | None = None) -> Trial:
        """`launch` derives from `self.launch`. `layout` defaults to the layout that was measured."""
        variant = self._make_variant(launch, layout)
        seconds = {}
        for estimate in estimate_time(variant or launch, list(self._baseline.gpus.values()), self._copy_settings()):
            if isinstance(estimate, RejectedLaunch):
                raise TrialError(estimate.reason)
            seconds[estimate.gpu] = self._baseline.select_timing(estimate).seconds
        return Trial(launch, variant, seconds)

    def check_trial(self, trial: Trial, *, keeps_groups: bool = True) -> CheckedTrial:
        """Count the traffic, and raise `AiwcError` if the output differs or the sanitizer has a new finding.

        `keeps_groups` says that each work-group does the same work as in the original launch.
        """
        groups = self._select_groups(trial.launch)
        traffic, buffers = self._simulate(trial.launch, trial.variant, groups)
        if groups is None:
            total = traffic.counters
        elif keeps_groups:
            columns = zip(self._total, self._reference_run[0].counters, traffic.counters, strict=True)
            scale = trial.launch.ndrange.work_groups / len(groups)
            total = TrafficCounters(*(whole * new // old if old else round(new * scale) for whole, old, new in columns))
        else:
            total = traffic.counters.scale_by(self._total.accesses / max(traffic.counters.accesses, 1))

        has_same_output = False
        if not self._is_sampled:
            if keeps_groups or groups is None is self._select_groups(self.launch):
                has_same_output = self._compare_outputs(self._reference_run[1], buffers)
            elif self._total.accesses <= _MAX_CHECKED_ACCESSES:
                has_same_output = self._compare_outputs(
                    self._whole_output, self._run_whole(trial.launch, trial.variant)
                )
        if (defects := self._find_defects(trial.launch, trial.variant)) and (
            new_defects := defects.keys() - self._find_defects(self.launch, self._reference_variant).keys()
        ):
            raise TrialError(f"the sanitizer reports: {defects[min(new_defects)]}")
        sampled_group_count = None if groups is None else len(groups)
        return CheckedTrial(trial.launch, trial.seconds, total, traffic, has_same_output, sampled_group_count)

    def _copy_settings(self) -> SimulationSettings:
        settings = self._prepared.settings.suppress_output()
        variables = {symbol: value.copy() for symbol, value in settings.variables.items()}
        return replace(settings, groups=None, on_progress=None, trace_only=False, variables=variables)

    def _make_variant(self, launch: Launch, layout: str | None) -> Variant | None:
        if layout is None and self._prepared.variant is None:
            return None
        uninitialised = self._find_data_buffers(launch) if self._is_sampled else ()
        return make_variant(launch, layout or self._prepared.layout, uninitialised=uninitialised)

    @staticmethod
    def _find_data_buffers(launch: Launch) -> dict[str, np.ndarray]:
        """Return the buffers whose contents can change neither the traffic nor whether the kernel faults."""
        if find_overlapping_arguments(launch.arguments):
            return {}
        kernel = compile_kernel(launch.source, launch.build_options, launch.kernel)
        return {
            parameter.name: array
            for parameter in kernel.signature.parameters
            if parameter.kind is ParameterKind.BUFFER and parameter.name not in kernel.result_affecting_buffers
            if isinstance(array := launch.arguments[parameter.name], np.ndarray)
        }

    def _allocate_data_buffers(self, launch: Launch) -> dict[str, np.ndarray]:
        """Return zeroed replacements for the data buffers. Their pages cost nothing until they are touched."""
        return {
            name: np.ndarray(array.shape, array.dtype, allocate_zeros(array.nbytes, np.uint8))
            for name, array in self._find_data_buffers(launch).items()
        }

    def _select_groups(self, launch: Launch) -> list[int] | None:
        """Return the work-groups that a trial of `launch` runs, or None for all."""
        group_count, access_count = launch.ndrange.work_groups, self._total.accesses
        sample_size = max(_MIN_SAMPLE_GROUPS, group_count * _SAMPLE_ACCESSES // max(access_count, 1))
        if access_count < _MIN_SAMPLED_LAUNCH_ACCESSES or 2 * sample_size > group_count:
            return None
        # A work-group may wait for an earlier one through global atomics.
        if self._prepared.kernel.get_dataflow_code().observes_atomic_order:
            return list(range(sample_size))
        return np.sort(np.random.default_rng(0).choice(group_count, sample_size, replace=False)).tolist()

    def _simulate(self, launch: Launch, variant: Variant | None, groups: list[int] | None) -> tuple[Traffic, Buffers]:
        """Return the traffic and the output. A sampled measurement has no output, which avoids copies of its data."""
        analyses = [TrafficAnalysis(self._traffic.device)]
        if not self._is_sampled:
            prepared = prepare_launch(variant or launch, self._copy_settings())
            return prepared.simulate(analyses, groups).results[0], prepared.unpack_buffers()
        simulated = variant.launch if variant else launch
        arrays = self._allocate_data_buffers(simulated)
        simulated = replace(simulated, arguments=simulated.arguments | arrays, owned_buffers=frozenset(arrays))
        prepared = prepare_launch(simulated, self._copy_settings(), in_place=True)
        return prepared.simulate(analyses, groups).results[0], {}

    def _run_whole(self, launch: Launch, variant: Variant | None) -> Buffers:
        prepared = prepare_launch(variant or launch, self._copy_settings())
        prepared.simulate()
        return prepared.unpack_buffers()

    @functools.cached_property
    def _reference_variant(self) -> Variant | None:
        return self._make_variant(self.launch, None)

    @functools.cached_property
    def _reference_run(self) -> tuple[Traffic, Buffers]:
        if (groups := self._select_groups(self.launch)) is None:
            return self._traffic, self._whole_output
        return self._simulate(self.launch, self._reference_variant, groups)

    @functools.cached_property
    def _whole_output(self) -> Buffers:
        if self._prepared.settings.trace_only or self._prepared.settings.variables:
            return self._run_whole(self.launch, self._reference_variant)
        return self._prepared.unpack_buffers()

    def _compare_outputs(self, expected: Buffers, actual: Buffers) -> bool:
        """Return whether the outputs are known to be equal, and raise `TrialError` if they are known to differ."""
        # A trial may have extended a buffer to a whole number of records.
        actual = {name: actual[name].reshape(-1)[: array.size].reshape(array.shape) for name, array in expected.items()}
        status, reason = compare_outputs(self.launch, self.launch, reference_buffers=expected, candidate_buffers=actual)
        if status == "different":
            raise TrialError(reason)
        return status == "same"

    def _find_defects(self, launch: Launch, variant: Variant | None) -> dict[tuple[str, str], str]:
        """Return the sanitizer's findings in the first work-groups, by kind and declared buffer."""
        if self._is_sampled:
            return {}
        groups = list(range(min(_SANITIZED_GROUP_COUNT, launch.ndrange.work_groups)))
        findings = find_defects(variant.launch if variant else launch, replace(self._copy_settings(), groups=groups))
        return {
            (finding.kind, variant.find_origin(finding.buffer)[0] if variant else finding.buffer): str(finding)
            for finding in findings
        }
