"""Simulates as few of a launch's work-groups as an estimate needs.

Probes are groups spread over the launch, and give its totals. A window is consecutive groups from the middle of the
launch, and gives the caches' miss ratios. If the probes are translations of one another, the window is not simulated.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aiwc_metrics.device import DeviceModel
from aiwc_metrics.hardware.recording import (
    COST_COUNT,
    GROUP_ID,
    GROUP_WORDS,
    LONGEST_WARP,
    MAX_GROUPS,
    MEAN_WARP,
    REQUEST_END,
    RequestRecording,
)
from aiwc_metrics.hardware.streams import Streams, Translation, count_fitting_groups, find_translation
from aiwc_simulator.abi import KernelCode
from aiwc_simulator.native import Float64s, Int64s, allocate_zeros
from aiwc_simulator.ndrange import NDRange, pad_dimensions
from aiwc_simulator.overlap import copy_written_arguments, find_overlapping_arguments, get_array
from aiwc_simulator.program import Kernel
from aiwc_simulator.regions import get_parameter_region
from aiwc_simulator.runtime.execution import SimulationResult
from aiwc_simulator.settings import SimulationSettings
from aiwc_simulator.signature import AddressSpace, Argument, Image, ParameterKind
from aiwc_simulator.targets.warps import WarpExecutions
from aiwc_simulator.trace import Analysis, Site, TraceBuffer

PROBE_WORK, WINDOW_WORK = 1 << 18, 1 << 22
"""Budgets of simulation, in accesses. A window below `PROBE_WORK` is simulated even if it could be translated."""
PROBE_COUNT = 64
_MAX_PROBE_COUNT, _MIN_ACTIVE_SHARE = 2048, 1 / 8
SPIN_LOOP_STEPS = 1 << 26
"""The instructions after which a work-group that runs out of order is taken to be waiting for an earlier one."""
_PROBE_STEPS = np.array([(5**0.5 - 1) / 2, 2**0.5 - 1, 3**0.5 - 1])
"""Irrational steps spread the probes evenly, and never in step with a period of the launch."""

type Simulate = Callable[
    [Kernel, NDRange, Sequence[Argument], Sequence[Analysis], SimulationSettings], SimulationResult
]


class Window(NamedTuple):
    streams: Streams
    templates: Int64s
    distances: Int64s
    """For each work-group: its group in `streams`, and `[group, dimension]` steps from that one."""
    strides: Int64s


class Totals(NamedTuple):
    """Figures of the whole launch."""

    costs: Float64s
    """`[account, cost]`, with the columns of `recording`."""
    warp_executions: Float64s
    lane_executions: Float64s
    """By block."""
    address_atomics: float
    """The global atomics on the address that has the most."""
    warp_imbalance: float
    """A work-group's longest warp over its mean warp, in instructions."""
    group_imbalance: float
    """The longest work-group over the mean work-group."""


def select_probes(ndrange: NDRange, count: int = PROBE_COUNT) -> Int64s:
    """Return distinct linear group ids. Each is followed by its mirror image, so a linear trend cancels in a pair."""
    shape = np.array(pad_dimensions(ndrange.num_groups))
    points = (np.arange(1, count // 2 + 1)[:, None] * _PROBE_STEPS % 1 * shape).astype(np.int64)
    groups = np.ravel_multi_index(tuple(points.T), tuple(shape), order="F")
    pairs = np.stack([groups, ndrange.work_groups - 1 - groups], axis=1).ravel()
    return np.array(list(dict.fromkeys(pairs.tolist())))


def may_wait_for_groups(code: KernelCode) -> bool:
    """Return whether global memory that the kernel writes can affect its addresses or branches."""
    regions = code.written_regions & code.address_or_control_regions
    return any(code.regions[region].space == AddressSpace.GLOBAL for region in regions)


def isolate_settings(settings: SimulationSettings) -> SimulationSettings:
    """Return settings with which a simulation prints nothing and changes no program-scope variable."""
    variables = {name: array.copy() for name, array in settings.variables.items()}
    return dataclasses.replace(settings.suppress_output(), variables=variables, on_progress=None)


def _isolate_arguments(kernel: Kernel, arguments: Sequence[Argument]) -> tuple[list[Argument], bool]:
    """Return arguments that the simulation may change, and whether it can skip values that the trace does not need."""
    parameters = kernel.signature.parameters
    named = {parameter.name: argument for parameter, argument in zip(parameters, arguments, strict=True)}
    trace_only = not find_overlapping_arguments(named)
    code, _ = kernel.compile_code(tagged=True, trace_only=trace_only)
    regions = {
        parameter.name: get_parameter_region(index)
        for index, parameter in enumerate(parameters)
        if parameter.kind in (ParameterKind.BUFFER, ParameterKind.IMAGE)
    }
    written = {name for name, region in regions.items() if region in code.written_regions}
    unread = {name for name in written if trace_only and regions[name] not in code.result_affecting_regions}
    copies = copy_written_arguments(named, written - unread)
    for name in unread:
        if (array := get_array(argument := copies[name])) is not None:
            # These pages are never touched by a plain store, so the cost does not follow the buffer's size.
            blank = allocate_zeros(array.nbytes, np.uint8)
            copies[name] = dataclasses.replace(argument, data=blank) if isinstance(argument, Image) else blank
    return list(copies.values()), trace_only


class LaunchSample:
    """The recorded requests of one launch, for GPUs that share a compiled kernel and a `DeviceModel`.

    With `in_order`, the sample is the launch's first work-groups, so each sees what the earlier ones wrote.
    """

    def __init__(
        self,
        kernel: Kernel,
        ndrange: NDRange,
        arguments: Sequence[Argument],
        device: DeviceModel,
        settings: SimulationSettings,
        simulate: Simulate,
        *,
        in_order: bool = False,
    ) -> None:
        self._simulate = simulate
        self.ndrange, self._kernel, self._warp_size = ndrange, kernel, device.lanes
        self._arguments, trace_only = _isolate_arguments(kernel, arguments)
        code, _ = kernel.compile_code(tagged=True, trace_only=trace_only)
        # A work-group may wait for an earlier one through global atomics, so such a kernel runs from its first group.
        self._has_atomic_order, self._is_ordered = code.observes_atomic_order, in_order or code.observes_atomic_order
        self._settings = dataclasses.replace(isolate_settings(settings), threads=1, trace_only=trace_only)
        if not self._is_ordered and may_wait_for_groups(code):
            self._settings = dataclasses.replace(self._settings, max_steps=settings.max_steps or SPIN_LOOP_STEPS)
        self._warp_executions = self._lane_executions = np.zeros(())
        self._first_group_counts: list[Float64s] = []
        self._translation: Translation | None = None
        self._windows: dict[int, Window] = {}
        dimension_count = sum(count > 1 for count in ndrange.num_groups)

        probes = np.arange(min(ndrange.work_groups, PROBE_COUNT)) if self._is_ordered else select_probes(ndrange)
        minimum_count = count_fitting_groups(self._get_coordinates(probes), dimension_count) or 4
        self._recording = RequestRecording(device, PROBE_WORK, minimum_count)
        self._simulate_probes(probes)
        self._probe_totals = self._compute_totals()
        self._probe_count = self._recording.recorder.group_count
        self._group_work = self._recording.recorder.work / self._probe_count
        if self._group_work * ndrange.work_groups > PROBE_WORK and self._probe_count < ndrange.work_groups:
            streams = Streams.from_recorder(self._recording.recorder, range(self._probe_count))
            coordinates = self._get_coordinates(self._get_group_ids())
            self._translation = find_translation(streams, coordinates, dimension_count, len(self.account_sites))

    @functools.cached_property
    def account_sites(self) -> Int64s:
        return np.repeat(np.arange(len(self.sites)), np.diff(self._recording.recorder.first_accounts))

    @property
    def account_buffers(self) -> Int64s:
        """Each account's index in `buffers`, or -1 if it made no request."""
        return self._recording.recorder.account_buffers

    @property
    def patterns(self) -> Int64s:
        return self._recording.recorder.patterns

    @property
    def sites(self) -> tuple[Site, ...]:
        return self._recording.trace.sites

    @functools.cached_property
    def buffers(self) -> list[TraceBuffer]:
        return sorted(self._recording.trace.buffers, key=lambda buffer: buffer.address)

    def get_record_bytes(self, buffer: TraceBuffer) -> int:
        """Return the size of the struct that `buffer` is an array of, or 0."""
        parameters = enumerate(self._kernel.signature.parameters)
        dtypes = (parameter.dtype for index, parameter in parameters if get_parameter_region(index) == buffer.region)
        return next((dtype.itemsize for dtype in dtypes if dtype.names), 0)

    def record_window(self, group_count: int, effort: float) -> tuple[Window, Totals]:
        """Return a window of up to `group_count` work-groups, and the totals. `effort` scales `WINDOW_WORK`."""
        total = self.ndrange.work_groups
        group_count = min(group_count, total, MAX_GROUPS - self._probe_count)
        if not self._translation:
            group_count = min(group_count, max(int(effort * WINDOW_WORK / self._group_work), self._probe_count))
        first = 0 if self._is_ordered else (total - group_count) // 2
        groups = np.arange(first, first + group_count)
        if group_count == self._probe_count and not self._translation:
            groups = np.sort(self._get_group_ids()[:group_count])
        if group_count not in self._windows:
            self._windows[group_count] = self._translate_window(groups) or self._simulate_window(groups)
        is_exact = len(self._windows[group_count].templates) == total and not self._translation
        return self._windows[group_count], self._compute_totals() if is_exact else self._probe_totals

    def _simulate_probes(self, probes: Int64s) -> None:
        """Simulate `probes`, and more if too few of them access global memory, as under a guard like `id < count`."""
        if self._has_atomic_order and len(probes) > 1:
            self._simulate_first_group()
            self._simulate_groups(probes[1:])
            return
        self._simulate_groups(probes)
        active_count = np.count_nonzero(np.diff(self._get_group_rows()[:, REQUEST_END], prepend=0))
        if not self._is_ordered and active_count < len(self._get_group_rows()) * _MIN_ACTIVE_SHARE:
            if 0 not in self._get_group_ids():
                self._simulate_first_group()
            extra = select_probes(self.ndrange, _MAX_PROBE_COUNT)
            if len(extra := extra[~np.isin(extra, self._get_group_ids())]):
                self._recording.recorder.work_limit = self._recording.recorder.work + 2 * PROBE_WORK
                self._simulate_groups(extra)

    def _simulate_first_group(self) -> None:
        before = self._get_counts()
        self._simulate_groups(np.zeros(1, np.int64))
        self._first_group_counts = [count - earlier for count, earlier in zip(self._get_counts(), before, strict=True)]

    def _translate_window(self, groups: Int64s) -> Window | None:
        if not self._translation:
            return None
        template, strides = self._translation
        distances = self._get_coordinates(groups) - self._get_coordinates(self._get_group_ids()[[template]])
        streams = Streams.from_recorder(self._recording.recorder, [template])
        return Window(streams, np.zeros(len(groups), np.int64), distances, strides)

    def _simulate_window(self, groups: Int64s) -> Window:
        recorder = self._recording.recorder
        if len(missing := np.setdiff1d(groups, self._get_group_ids(), assume_unique=True)):
            recorder.work_limit, recorder.minimum_groups = recorder.work + 4 * WINDOW_WORK, 0
            self._simulate_groups(missing)
        group_ids = self._get_group_ids()
        recorded = np.flatnonzero(np.isin(group_ids, groups))
        streams, templates = Streams.from_recorder(recorder, recorded.tolist()), np.argsort(group_ids[recorded])
        strides = np.zeros((len(self.account_sites), 3), np.int64)
        return Window(streams, templates, np.zeros((len(templates), 3), np.int64), strides)

    def _simulate_groups(self, groups: Int64s) -> None:
        settings = dataclasses.replace(self._settings, groups=groups.tolist())
        analyses = WarpExecutions(self._warp_size), self._recording
        warp_executions, _ = self._simulate(self._kernel, self.ndrange, self._arguments, analyses, settings).results
        self._warp_executions = self._warp_executions + warp_executions
        self._lane_executions = self._lane_executions + self._recording.trace.count_block_executions()

    def _get_group_rows(self) -> Int64s:
        recorder = self._recording.recorder
        return recorder.groups[: recorder.group_count * GROUP_WORDS].reshape(-1, GROUP_WORDS)

    def _get_group_ids(self) -> Int64s:
        return self._get_group_rows()[:, GROUP_ID]

    def _get_coordinates(self, groups: Int64s) -> Int64s:
        return np.stack(np.unravel_index(groups, pad_dimensions(self.ndrange.num_groups), order="F"), axis=1)

    def _get_counts(self) -> list[Float64s]:
        is_started = bool(self._warp_executions.ndim)
        costs = self._recording.recorder.costs.reshape(-1, COST_COUNT) if is_started else np.zeros(())
        return [costs.astype(np.float64), self._warp_executions, self._lane_executions]

    def _compute_totals(self) -> Totals:
        """A first work-group that was simulated on its own counts once, and the others stand for the rest."""
        recorder, rows, counts = self._recording.recorder, self._get_group_rows(), self._get_counts()
        exact_count = int(bool(self._first_group_counts))
        scale = (self.ndrange.work_groups - exact_count) / (len(rows) - exact_count)
        costs, warp_executions, lane_executions = (
            first + (count - first) * scale
            for first, count in zip(self._first_group_counts or [np.zeros(())] * len(counts), counts, strict=True)
        )
        if self._has_atomic_order and len(rows) > 2 and rows[0, MEAN_WARP] > rows[1:, MEAN_WARP].sum():
            # In the simulator the first work-group empties an atomic work queue, which a GPU's groups would share.
            rows = rows[1:]
        even, odd = recorder.atomic_counts.reshape(-1, 2).T
        # Only an address that both halves of the sample use is expected in the groups outside the sample.
        address_atomics = (even + odd + 2 * (scale - 1) * np.minimum(even, odd)).max(initial=0)
        longest = np.maximum(rows[:, LONGEST_WARP], 1)
        return Totals(
            costs,
            warp_executions,
            lane_executions,
            float(address_atomics),
            float(longest.sum() / np.maximum(rows[:, MEAN_WARP], 1).sum()),
            float(longest.max() / longest.mean()),
        )
