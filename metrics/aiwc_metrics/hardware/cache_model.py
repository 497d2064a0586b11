"""Estimates the launch's events at each level of one GPU's memory, by replaying a window of its work-groups.

A small window is replayed whole. A larger one is replayed twice: on a few compute units for the L1, and on all of
them, for a sample of the pages, for the lower levels. Either may keep only the first iterations of long loops.
"""

import math
from typing import NamedTuple

import numpy as np

from aiwc_metrics.hardware import hierarchy as events
from aiwc_metrics.hardware import recording as costs
from aiwc_metrics.hardware.caches import GRANULE_COUNT, WRITER_MASK, Cache
from aiwc_metrics.hardware.description import Gpu
from aiwc_metrics.hardware.hierarchy import EVENT_COUNT, ROW_TABLE_BITS, SAMPLING_RANGE, Hierarchy
from aiwc_metrics.hardware.long_reuse import (
    Novelty,
    compute_miss_factors,
    measure_densities,
    measure_novelty,
    rescale_misses,
)
from aiwc_metrics.hardware.occupancy import Occupancy
from aiwc_metrics.hardware.replay import SLICE_BITS, WARP_WORDS, Replay, replay_groups
from aiwc_metrics.hardware.sample import LaunchSample
from aiwc_metrics.hardware.streams import Streams
from aiwc_simulator.native import Float64s, Int64s, allocate_zeros, load_functions
from aiwc_simulator.signature import AddressSpace
from aiwc_simulator.trace import ADDRESS_MASK, Site, TraceBuffer

WINDOW_WAVES, WINDOW_WARPS = 3, 1 << 13
"""A window has this many waves of resident work-groups, and at least this many warps."""
EXACT_LINES, L1_LINES, L2_LINES = 1 << 16, 1 << 16, 1 << 17
"""Budgets in accesses to cache lines: of a whole replay, of the replay for the L1, and of the sampled pages."""
REPLAY_LINES = 1 << 23
"""Loops are truncated to keep a sampled replay near this many lines, sampled or not."""
L1_WAYS, L2_WAYS, DIRTY_DEPTH = 8, 16, 10
ROW_WINDOW = 256
STAGGER_WAVES = 16
"""After this many waves, the starts of the resident work-groups are spread evenly over a group's duration."""
BURST_LOCATIONS = 8
"""A warp's turn ends after this many requests that are not within a cache line of the request before."""
_RECORD_BYTES = 128
"""Consecutive requests to a buffer that are closer than this are taken to be to the same records."""
_MIN_EFFORT = 1 / 8
"""A launch that does not fill the GPU gets budgets in proportion, down to this share."""
_MIN_EXECUTIONS, _MIN_SAMPLED_LINES = 16, 1 << 9
_GRANULE_EVENTS = slice(events.FILLED + 1)
_L1_EVENTS = [events.L2_READ, events.L2_WRITTEN, events.L2_LINES, events.L1_WAITS]
_L3_EVENTS = [events.L3_READ, events.L3_WRITTEN, events.L2_MISSES]
_DRAM_EVENTS = [events.DRAM_READ, events.DRAM_WRITTEN, events.FILLED, events.DRAM_LINES, events.ACTIVATIONS]


class MemoryEvents(NamedTuple):
    counts: Float64s
    """`[account, event]` for the whole launch, with the columns of `hierarchy`, but in bytes instead of granules."""
    slice_shares: Float64s
    """Each account's fraction of its requests that go to the busiest slice of the L2."""


class _Schedule(NamedTuple):
    """Which work-groups of the window run where."""

    groups: Int64s
    warm_up_count: int
    slot_count: int
    unit_count: int
    l1_lines: float
    l2_scale: float
    """The share of the shared caches that the slots have."""


def uses_constant_cache(gpu: Gpu, site: Site) -> bool:
    return site.uniform and not site.atomic if gpu.scalar_loads else site.space == AddressSpace.CONSTANT


def _number_bursts(sites: tuple[Site, ...]) -> Int64s:
    """Return a number for each site, which is equal for consecutive sites that a warp issues without waiting."""
    numbers, block, round_trip = [], -1, 0
    for index, site in enumerate(sites):
        if site.block != block or site.round_trip > round_trip:
            first, block, round_trip = index, site.block, max(site.round_trip, 1)
        numbers.append(first)
    return np.array(numbers, np.int64)


def _get_flags(gpu: Gpu, site: Site) -> int:
    if site.atomic:
        return events.READS | events.WRITES
    is_private = site.space == AddressSpace.PRIVATE
    if is_private:
        is_cached = gpu.l1_caches_private
    else:
        policy = gpu.l1_global_loads
        is_cached = policy == "all" or (policy == "read_only" and site.read_only) or uses_constant_cache(gpu, site)
    return (
        (events.WRITES if site.write else events.READS)
        | events.USES_L1 * is_cached
        | events.ALLOCATES_ON_WRITE * (gpu.l1_global_loads == "all")
        | events.IS_PRIVATE * is_private
    )


class CacheModel:
    def __init__(self, gpu: Gpu, occupancy: Occupancy, sample: LaunchSample) -> None:
        self._gpu, self._occupancy, self._sample = gpu, occupancy, sample
        self._group_total, self._resident_count = sample.ndrange.work_groups, occupancy.group_count * gpu.compute_units
        warp_count = -(-sample.ndrange.group_size // gpu.warp_size)
        window_size = max(WINDOW_WAVES * self._resident_count, WINDOW_WARPS // warp_count)
        self._effort = min(max(self._group_total / self._resident_count, _MIN_EFFORT), 1)
        self._window, self.totals = sample.record_window(window_size, self._effort)
        self._flags = np.array([_get_flags(gpu, site) for site in sample.sites], np.int64)[sample.account_sites]
        self._bursts = _number_bursts(sample.sites)[sample.account_sites]
        self._blocks = np.array([site.block for site in sample.sites], np.int64)[sample.account_sites]
        self._granule_bytes = max(gpu.line_bytes // GRANULE_COUNT, 1)
        self._fetch_bytes = min(max(gpu.dram_fetch_bytes, gpu.sector_bytes), gpu.line_bytes)
        is_traced = [site.space != AddressSpace.LOCAL for site in sample.sites]
        self._costs = self.totals.costs * np.array(is_traced, bool)[sample.account_sites, None]
        self._request_lines = self._divide_costs(costs.LINES, costs.REQUESTS)
        self._private_bytes = sum(map(costs.get_private_bytes, sample.buffers))
        # The lines that each work-group of the streams accesses in the first so many executions of each site.
        streams = self._window.streams
        lines = np.bincount(streams.ordinals, np.maximum(self._request_lines, 1)[streams.accounts], minlength=1)
        self._group_lines = np.cumsum(lines) * warp_count / (len(streams.starts) - 1)

    def estimate_events(self, *, steady: bool) -> MemoryEvents:
        """With `steady`, other copies of a launch that does not fill the GPU take their share of each cache."""
        schedule = self._schedule_groups(steady=steady)
        line_count = self._group_lines[-1] * len(schedule.groups)
        if line_count <= EXACT_LINES:
            counts, replay = self._replay_window(schedule, math.inf, 1)
        else:
            capacity = self._gpu.l2_bytes * schedule.l2_scale / self._gpu.line_bytes
            sampled_lines, replayed_lines = L2_LINES * self._effort, REPLAY_LINES * self._effort
            rate = min(max(sampled_lines / min(line_count, replayed_lines), _MIN_SAMPLED_LINES / capacity), 1)
            counts, replay = self._replay_window(schedule, min(replayed_lines, 8 * sampled_lines / rate), rate)
            if rate < 1:
                l1_counts, _ = self._replay_window(self._select_units(schedule), 4 * L1_LINES * self._effort, 1)
                counts[:, _L1_EVENTS] = l1_counts[:, _L1_EVENTS]
                self._add_unsampled_buffers(counts, replay)
        if len(schedule.groups) < self._group_total:
            self._apply_long_reuse(counts, replay, schedule)
        counts[:, events.FILLED] *= self._gpu.partial_write_fills

        slices = replay.slice_requests.reshape(-1, 1 << SLICE_BITS)
        is_used = replay.request_counts.reshape(-1, 2).any(axis=1)
        shares = slices[is_used] / slices[is_used].sum(axis=1, keepdims=True)
        l2_bytes = counts[is_used, events.L2_READ] + counts[is_used, events.L2_WRITTEN]
        slice_shares = np.zeros(len(counts))
        slice_shares[is_used] = shares[:, np.argmax(l2_bytes @ shares)]
        if steady:  # Other copies of the launch use other slices. An atomic's address is taken to be shared.
            slice_shares[self._flags != events.READS | events.WRITES] *= schedule.l2_scale
        return MemoryEvents(counts, slice_shares)

    def _add_unsampled_buffers(self, counts: Float64s, replay: Replay) -> None:
        """Give a buffer with no sampled page its compulsory misses: one for each byte of its accessed range."""
        sampled_bytes = replay.hierarchy.events.reshape(-1, 2, EVENT_COUNT)[..., events.REQUESTED].sum(axis=1)
        is_used = replay.request_counts.reshape(-1, 2).any(axis=1) & (self._flags & events.IS_PRIVATE == 0)
        for buffer in np.unique(self._sample.account_buffers[is_used]):
            accounts = np.flatnonzero(is_used & (self._sample.account_buffers == buffer))
            if sampled_bytes[accounts].any():
                continue
            span = int(replay.extents.reshape(-1, 2)[accounts].max(axis=0).sum()) - ADDRESS_MASK + self._gpu.line_bytes
            size = self._sample.buffers[buffer].size
            span = min(span, size + -size % self._gpu.sector_bytes)
            l2_bytes = counts[np.ix_(accounts, _L1_EVENTS[:2])]
            misses = l2_bytes * span / np.maximum(l2_bytes.sum(axis=0), span)
            for columns in (_L3_EVENTS, _DRAM_EVENTS) if self._gpu.l3_bytes else (_DRAM_EVENTS,):
                counts[np.ix_(accounts, columns[:2])] = misses

    def _divide_costs(self, numerator: int, denominator: int) -> Float64s:
        return self._costs[:, numerator] / np.maximum(self._costs[:, denominator], 1e-30)

    def _schedule_groups(self, *, steady: bool) -> _Schedule:
        """A window that is too small for two waves runs on a GPU that is scaled down to match."""
        group_count = len(self._window.templates)
        real_slots = self._resident_count if steady else min(self._resident_count, self._group_total)
        real_units = min(self._gpu.compute_units, real_slots)
        wave_count = min(self._group_total / min(real_slots, self._group_total), 2)
        slot_count = min(real_slots, max(round(group_count / wave_count), 1))
        warm_up_count = min(max(slot_count, group_count // 3), group_count - slot_count)
        unit_groups = min(self._occupancy.group_count, real_slots / real_units)
        unit_count = min(max(round(slot_count / unit_groups), 1), real_units)
        return _Schedule(
            np.arange(group_count),
            warm_up_count if group_count < self._group_total else 0,
            slot_count,
            unit_count,
            self._occupancy.l1_bytes / self._gpu.line_bytes * slot_count / unit_count / unit_groups,
            slot_count / real_slots,
        )

    def _select_units(self, schedule: _Schedule) -> _Schedule:
        """Return the schedule of the first few compute units, without the shared caches."""
        unit_lines = self._group_lines[-1] * len(schedule.groups) / schedule.unit_count
        unit_count = min(max(int(L1_LINES * self._effort / unit_lines), 1), schedule.unit_count)
        groups = schedule.groups[schedule.groups % schedule.unit_count < unit_count]
        slot_count, warm_up_count = np.searchsorted(groups, [schedule.slot_count, schedule.warm_up_count]).tolist()
        if unit_lines > 4 * L1_LINES:  # Such long groups have little reuse between waves.
            groups, warm_up_count = groups[:slot_count], 0
        return _Schedule(groups, warm_up_count, slot_count, unit_count, schedule.l1_lines, 0)

    def _build_hierarchy(self, schedule: _Schedule, rate: float, novelty: Novelty | None) -> Hierarchy:
        gpu = self._gpu
        private_bytes = self._private_bytes * gpu.warp_size * self._window.streams.warp_count * schedule.slot_count
        footprint = sum(buffer.size + gpu.line_bytes for buffer in self._sample.buffers) + private_bytes
        # Without a cache below them, the parts of the L2 are coherent copies that DRAM fills once.
        owner_count = gpu.l2_partitions if gpu.l3_bytes else 1

        def allocate_cache(size: float, copy_count: int) -> Cache:
            line_count = size * schedule.l2_scale / gpu.line_bytes
            if novelty:  # Reuse between work-groups shrinks with their loops, and reuse between iterations does not.
                line_count = min(max(line_count * novelty.footprint_ratio, 4 * novelty.iteration_lines), line_count)
            # Sets that are at most an eighth full evict nothing, and more of them would only cost page faults.
            return Cache.allocate(min(line_count, 8 * footprint * copy_count / gpu.line_bytes) * rate, L2_WAYS)

        if rate < 1:  # The sampled share of one L1 would be a few lines, so the units pool theirs.
            l1 = Cache.allocate(schedule.l1_lines * schedule.unit_count * rate, L1_WAYS)
        else:
            l1 = Cache.allocate(schedule.l1_lines, L1_WAYS, schedule.unit_count)
        return Hierarchy(
            l1=l1,
            l2=allocate_cache(gpu.l2_bytes * owner_count / gpu.l2_partitions, owner_count),
            l3=allocate_cache(gpu.l3_bytes, 1),
            l2_owner_count=owner_count,
            dirty_depth=DIRTY_DEPTH,
            line_bits=gpu.line_bytes.bit_length() - 1,
            granule_bits=self._granule_bytes.bit_length() - 1,
            sector_granules=max(gpu.sector_bytes // self._granule_bytes, 1),
            fetch_granules=self._fetch_bytes // self._granule_bytes or 1,
            sampling_threshold=round(rate * SAMPLING_RANGE),
            turn=WRITER_MASK // 2,
            open_rows=allocate_zeros(2 << ROW_TABLE_BITS),
            row_window=max(round(ROW_WINDOW * rate), 16),
            events=allocate_zeros(2 * len(self._flags) * EVENT_COUNT),
        )

    def _mark_burst_ends(self, streams: Streams) -> np.ndarray:
        """Return whether each request is the last of its warp's turn."""
        accounts, addresses, line_bytes = streams.accounts, streams.words & ADDRESS_MASK, self._gpu.line_bytes
        branches = (np.diff(self._blocks[accounts]) != 0) | (np.diff(streams.ordinals) != 0)
        branches[streams.starts[(streams.starts > 0) & (streams.starts < len(accounts))] - 1] = True
        waits = branches | (np.diff(self._bursts[accounts]) != 0)
        moves = abs(np.diff(addresses)) >= line_bytes
        move_counts = np.cumsum(moves)
        move_counts -= np.maximum.accumulate(move_counts * waits)
        ends = moves & (move_counts % BURST_LOCATIONS == 0) & ~waits | branches
        if (waits & ~branches).any():
            # A load beside the last access to its buffer, in the same block, hits in the L1 and does not end the turn.
            order = np.argsort(self._sample.account_buffers.astype(np.int16)[accounts], kind="stable")
            runs, is_near = np.append(0, np.cumsum(branches))[order], np.zeros(len(accounts), bool)
            is_near[order[1:]] = (abs(np.diff(addresses[order])) < _RECORD_BYTES) & (np.diff(runs) == 0)
            ends |= waits & ~is_near[1:]
        return np.append(ends, True)[: len(accounts)]

    def _replay_window(self, schedule: _Schedule, line_budget: float, rate: float) -> tuple[Float64s, Replay]:
        """Return `[account, event]` for the whole launch, from a replay of the share `rate` of the pages."""
        streams, account_count = self._window.streams, len(self._flags)
        execution_limit = max(
            int(np.searchsorted(self._group_lines, line_budget / len(schedule.groups))), _MIN_EXECUTIONS
        )
        novelty = None
        if execution_limit < len(self._group_lines):
            line_bits, request_lines = self._gpu.line_bytes.bit_length() - 1, self._request_lines
            novelty = measure_novelty(
                self._window, schedule.slot_count, execution_limit, line_bits, request_lines, self._flags
            )
            streams = streams.truncate_loops(execution_limit)
        ends_burst = self._mark_burst_ends(streams)
        stagger = min(max(self._group_total / self._resident_count - 1, 0) / STAGGER_WAVES, 1) ** 2
        warp_slots = schedule.slot_count * streams.warp_count
        replay = Replay(
            hierarchy=self._build_hierarchy(schedule, rate, novelty),
            words=streams.words,
            details=streams.details,
            ends_burst=ends_burst.view(np.int8),
            stream_starts=streams.starts,
            patterns=self._sample.patterns,
            flags=self._flags,
            strides=self._window.strides,
            private_stride=self._private_bytes * self._gpu.warp_size,
            group_count=len(schedule.groups),
            templates=self._window.templates[schedule.groups],
            distances=self._window.distances[schedule.groups],
            warm_up_count=schedule.warm_up_count,
            warp_count=streams.warp_count,
            slot_count=schedule.slot_count,
            unit_count=schedule.unit_count,
            stagger_turns=round(stagger * np.count_nonzero(ends_burst) / (len(streams.starts) - 1)),
            warps=allocate_zeros(warp_slots * WARP_WORDS),
            queue=allocate_zeros(warp_slots),
            running_counts=allocate_zeros(schedule.slot_count),
            request_counts=allocate_zeros(2 * account_count),
            extents=allocate_zeros(2 * account_count),
            slice_requests=allocate_zeros(account_count << SLICE_BITS),
        )
        load_functions(replay_groups)[0](replay)
        ratios = self._compute_ratios(replay, schedule)
        if novelty:
            ratios = rescale_misses(ratios, novelty)
        return ratios * self._costs[:, [costs.SECTORS]] * self._gpu.sector_bytes, replay

    def _compute_ratios(self, replay: Replay, schedule: _Schedule) -> Float64s:
        """Return each account's events for one requested byte. The warm-up stands for the launch's first groups."""
        counts = replay.hierarchy.events.reshape(-1, 2, EVENT_COUNT).astype(float)
        counts[..., _GRANULE_EVENTS] *= self._granule_bytes
        request_bytes = self._divide_costs(costs.SECTORS, costs.REQUESTS) * self._gpu.sector_bytes
        rate = replay.hierarchy.sampling_threshold / SAMPLING_RANGE
        requested, expected = counts[..., events.REQUESTED], replay.request_counts.reshape(-1, 2) * float(rate)
        expected *= request_bytes[:, None]
        if rate < 1:  # The sampled bytes are the better denominator unless a few pages have most of the accesses.
            requested = np.where(abs(requested - expected) < expected / 4, requested, expected)
        warm_up_share = schedule.warm_up_count / len(schedule.groups) * len(self._window.templates) / self._group_total
        weights = (requested > 0) * [warm_up_share, 1 - warm_up_share]
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        ratios = (counts * (weights / np.maximum(requested, 1e-30))[..., None]).sum(axis=1)

        # An account that the window lacks is taken to miss everywhere.
        is_absent, writes = ~weights.any(axis=1), (self._flags & events.WRITES) > 0
        ratios[np.ix_(is_absent & ~writes, [events.L2_READ, events.DRAM_READ])] = 1
        ratios[np.ix_(is_absent & writes, [events.L2_WRITTEN, events.DRAM_WRITTEN])] = 1
        ratios[:, events.REQUESTED] = 1
        return ratios

    def _apply_long_reuse(self, counts: Float64s, replay: Replay, schedule: _Schedule) -> None:
        """Remove the misses that a longer window, on the whole GPU, would have found to be hits."""
        gpu, buffers = self._gpu, self._sample.buffers
        is_private = (self._flags & events.IS_PRIVATE) > 0
        accounts = np.flatnonzero(replay.request_counts.reshape(-1, 2).any(axis=1) & ~is_private)
        owners = self._sample.account_buffers[accounts]
        is_write = (self._flags[accounts] & events.READS == 0).astype(int)
        extents = np.zeros((len(buffers), 2), np.int64)
        np.maximum.at(extents, owners, replay.extents.reshape(-1, 2)[accounts])
        sizes = np.array([buffer.size + -buffer.size % gpu.sector_bytes for buffer in buffers], float)
        window_spans = extents.sum(axis=1) - ADDRESS_MASK + gpu.line_bytes
        # Further resident work-groups extend a span by their share of the buffer, and share the halo of a stencil.
        absent_share = max(self._resident_count - len(schedule.groups), 0) / self._group_total
        spans = np.clip(np.minimum(window_spans / schedule.l2_scale, window_spans + sizes * absent_share), 1, sizes)
        fetch_densities, line_densities = np.array(list(map(self._measure_densities, buffers))).reshape(-1, 2).T
        sizes, spans = sizes * line_densities, spans * line_densities
        l2_events = _L3_EVENTS if gpu.l3_bytes else [*_DRAM_EVENTS, events.L2_MISSES]
        levels = [(replay.hierarchy.l2, gpu.l2_bytes / gpu.l2_partitions, l2_events)]
        levels += [(replay.hierarchy.l3, gpu.l3_bytes, _DRAM_EVENTS)] if gpu.l3_bytes else []
        for cache, capacity, columns in levels:
            traffic = np.zeros((len(buffers), 2))
            np.add.at(traffic, owners, counts[np.ix_(accounts, columns[:2])])
            # A cache of the right size that has to evict for every new line has seen all the reuse that it can serve.
            unfilled = 1 - cache.eviction_count / max(cache.allocation_count, 1) * (schedule.l2_scale == 1)
            line_traffic = traffic * (line_densities / fetch_densities)[:, None]
            factors = compute_miss_factors(line_traffic, sizes, spans, capacity, unfilled)
            counts[np.ix_(accounts, columns)] *= factors[owners, is_write, None]

    def _measure_densities(self, buffer: TraceBuffer) -> list[float]:
        """Return the shares of `buffer` that DRAM supplies, and that occupy cache lines. Unused fields lower them."""
        block_sizes = self._fetch_bytes, self._gpu.line_bytes
        if (record_bytes := self._sample.get_record_bytes(buffer)) <= self._fetch_bytes:
            return [1, 1]
        return measure_densities(self._window.streams, self._sample.patterns, buffer, record_bytes, block_sizes)
