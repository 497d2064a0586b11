"""The memory analysis: one pass over each timestep computes its entropy curve and updates the address counters."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from aiwc_metrics.histogram import divide_or_zero
from aiwc_metrics.memory.counts import (
    SPACES,
    AddressCounter,
    count_access,
    count_accesses,
    flush_counts,
    flush_recent_accesses,
    iter_counters,
)
from aiwc_metrics.memory.entropy import (
    LEVELS,
    EntropyWorkspace,
    allocate_entropy_workspace,
    compact_row,
    compute_row_entropy,
)
from aiwc_metrics.memory.footprint import summarise_chunks, summarise_footprint
from aiwc_metrics.memory.pattern_cache import (
    AccessPatternCache,
    allocate_pattern_cache,
    find_access_pattern,
    get_pattern,
    get_pattern_entropy,
)
from aiwc_metrics.memory.strides import allocate_strided_runs, count_pattern_accesses, flush_strided_runs
from aiwc_simulator.native import Float64s, Int64s, Record, allocate_zeros, load_functions, native
from aiwc_simulator.native.primitives import LANES, advance, load_lanes, store_lanes
from aiwc_simulator.native.record import sum_arrays
from aiwc_simulator.trace import ADDRESS_MASK, GROUP_END, Analysis, Tile, Trace

_LIMB_BITS = 22
"""Work-group means are summed in fixed point, as two limbs of this many bits, so the order does not matter."""
IS_REGULAR, TIMESTEP_ENTRY_WORDS = LEVELS, LEVELS + 1
"""An entry of `timestep_entropies` is the entropy curve, then whether the timestep matched a cached pattern."""
_ACCESS_KIND_COUNT = 2 * len(SPACES)
_GROUP_WORDS = 2 + LEVELS + _ACCESS_KIND_COUNT


class MemoryState(Record):
    """One thread's state."""

    counter: AddressCounter
    workspace: EntropyWorkspace
    pattern_cache: AccessPatternCache
    strided_runs: Int64s
    """The open strided runs; see strides.py."""
    curve: Float64s
    """The entropy curve of the latest timestep that matched no cached pattern."""
    group_sums: Float64s
    """Per level, the sum of the entropies of the current work-group's timesteps. Further lanes are ignored."""
    mean_sums: Int64s
    """Per level, the sum of the work-groups' mean entropies: all high limbs, then all low limbs."""
    active_group_count: int
    """The number of work-groups that made at least one access."""
    group_rows: Float64s
    """Per recorded work-group: its id, whether it is active, its mean entropies, and the running `counter.totals`."""
    group_capacity: int
    group_count: int
    records_entropies: int
    timestep_entropies: Float64s
    """If `records_entropies` is set, an entry for each timestep of the tile that spans several work-items."""


@native
def consume_memory(state: MemoryState, tile: Tile) -> int:
    counter, workspace, pattern_cache, sums = state.counter, state.workspace, state.pattern_cache, state.group_sums
    previous, previous_width = tile.accesses, 0
    for timestep in range(tile.timestep_count):
        width = tile.ends[timestep] - tile.begins[timestep]
        row = advance(tile.accesses, timestep * tile.pitch + tile.begins[timestep])
        if width == 1:
            count_access(counter, row[0], 1)
            continue
        index = find_access_pattern(pattern_cache, row, width)
        if index >= 0:
            count_pattern_accesses(state.strided_runs, counter, pattern_cache, index, row[0])
            curve = get_pattern_entropy(pattern_cache, workspace, get_pattern(pattern_cache, index), row[0])
        else:
            curve, (accesses, length) = state.curve, compact_row(workspace, row, width)
            count_accesses(counter, accesses, length)
            # `curve` is still valid if the addresses repeat, as when a write follows a read.
            if width != previous_width or not _has_same_addresses(row, previous, width):
                compute_row_entropy(workspace, accesses, length, curve)
            previous, previous_width = row, width
        store_lanes(sums, load_lanes(sums) + load_lanes(curve))
        if state.records_entropies:
            timestep_entry = advance(state.timestep_entropies, timestep * TIMESTEP_ENTRY_WORDS)
            for level in range(LEVELS):
                timestep_entry[level] = curve[level]
            timestep_entry[IS_REGULAR] = index >= 0
    if tile.ending == GROUP_END:
        _end_group(state, tile)
    return 0


@native
def finish_thread(state: MemoryState, merge: int) -> int:
    """Apply the thread's deferred updates. If `merge` is set, add its private counters to the shared ones."""
    _flush_deferred_accesses(state)
    flush_counts(state.counter, merge)
    return 0


@native
def _flush_deferred_accesses(state: MemoryState) -> None:
    flush_strided_runs(state.strided_runs, state.counter, state.pattern_cache)
    flush_recent_accesses(state.counter)


@native
def _has_same_addresses(row: Int64s, other: Int64s, width: int) -> bool:
    differences = row[0] ^ other[0]
    if differences & ADDRESS_MASK:
        return False
    for item in range(width):
        differences |= row[item] ^ other[item]
    return differences & ADDRESS_MASK == 0


@native
def _end_group(state: MemoryState, tile: Tile) -> None:
    timesteps, sums = tile.first_timestep + tile.timestep_count, state.group_sums
    state.active_group_count += timesteps > 0
    store_lanes(sums, load_lanes(sums) * (1.0 / max(timesteps, 1)))
    if state.group_count < state.group_capacity:
        _flush_deferred_accesses(state)
        row = advance(state.group_rows, state.group_count * _GROUP_WORDS)
        row[0], row[1] = tile.group, timesteps > 0
        for level in range(LEVELS):
            row[2 + level] = sums[level]
        for kind in range(_ACCESS_KIND_COUNT):
            row[2 + LEVELS + kind] = state.counter.totals[kind]
        state.group_count += 1
    for level in range(LEVELS):
        mean = int(sums[level] * (1 << 2 * _LIMB_BITS) + 0.5)
        state.mean_sums[level] += mean >> _LIMB_BITS
        state.mean_sums[LEVELS + level] += mean & (1 << _LIMB_BITS) - 1
    store_lanes(sums, load_lanes(sums) * 0.0)


def _name_access_counts(totals: list[Any]) -> dict[str, Any]:
    """Return the access counts by metric key. `totals` has numbers or arrays, laid out as `AddressCounter.totals`."""
    reads, writes = totals[::2], totals[1::2]
    by_space = {f"{space}_accesses": reads[index] + writes[index] for index, space in enumerate(SPACES)}
    return {"reads": sum(reads), "writes": sum(writes), **by_space}


class MemoryAnalysis(Analysis):
    """Computes the memory metrics. `get_group_metrics` has per-group values for up to `keep_groups` work-groups."""

    consume_tile = staticmethod(consume_memory)
    native_dependencies = (finish_thread, summarise_chunks)

    def __init__(self, keep_groups: int = 0) -> None:
        self._keep_groups = keep_groups
        self._records_entropies = False
        self._states: list[MemoryState] = []
        self.global_footprint_bytes = 0
        """After `build_result`, the distinct bytes accessed in global and constant memory."""

    def record_timestep_entropies(self) -> Iterator[Float64s]:
        """Return an iterator over each thread's `timestep_entropies`, for an analysis that runs after this one."""
        self._records_entropies = True
        return (self._states[-1].timestep_entropies for _ in itertools.count())

    def create_states(self, trace: Trace) -> Iterator[MemoryState]:
        self._trace, width = trace, trace.ndrange.group_size
        for counter in iter_counters(trace):
            state = MemoryState(
                counter=counter,
                workspace=allocate_entropy_workspace(width),
                pattern_cache=allocate_pattern_cache(trace),
                strided_runs=allocate_strided_runs(),
                curve=allocate_zeros(LANES, np.float64),
                group_sums=allocate_zeros(LANES, np.float64),
                mean_sums=allocate_zeros(2 * LEVELS),
                group_rows=allocate_zeros(self._keep_groups * _GROUP_WORDS, np.float64),
                group_capacity=self._keep_groups,
                records_entropies=self._records_entropies,
                timestep_entropies=allocate_zeros(
                    self._records_entropies * trace.row_capacity * TIMESTEP_ENTRY_WORDS, np.float64
                ),
            )
            self._states.append(state)
            yield state

    @property
    def _psl_scale(self) -> float:
        return divide_or_zero(1.0, math.log2(self._trace.ndrange.group_size))

    def end_thread(self, thread: int) -> None:
        load_functions(finish_thread)[0](self._states[thread], False)

    def build_result(self) -> dict[str, Any]:
        trace, states = self._trace, self._states
        for state in states[1:]:
            load_functions(finish_thread)[0](state, True)
        totals = sum_arrays(state.counter.totals for state in states)
        counts = _name_access_counts(totals.tolist())
        accesses = counts["reads"] + counts["writes"]
        footprint, self.global_footprint_bytes = summarise_footprint(states[0].counter.shared, trace, accesses)
        high, low = sum_arrays(state.mean_sums for state in states).reshape(2, LEVELS).tolist()
        divisor = sum(state.active_group_count for state in states) << 2 * _LIMB_BITS
        return {
            "work_items": trace.ndrange.work_items,
            "work_groups": trace.ndrange.work_groups,
            **counts,
            **footprint,
            "local_usage": divide_or_zero(counts["local_accesses"], accesses),
            "psl": [
                min(divide_or_zero((upper << _LIMB_BITS) + lower, divisor) * self._psl_scale, 1.0)
                for upper, lower in zip(high, low, strict=True)
            ],
        }

    def get_group_metrics(self) -> dict[str, np.ndarray]:
        """Return each recorded work-group's access counts, `psl` and `active` flag, in order of group id."""
        tables = [state.group_rows.reshape(-1, _GROUP_WORDS)[: state.group_count].copy() for state in self._states]
        for table in tables:
            table[1:, -_ACCESS_KIND_COUNT:] = np.diff(table[:, -_ACCESS_KIND_COUNT:], axis=0)
        rows = np.concatenate(tables)
        rows = rows[rows[:, 0].argsort()]
        return {
            "active": rows[:, 1],
            "psl": rows[:, 2:-_ACCESS_KIND_COUNT] * self._psl_scale,
            **_name_access_counts(list(rows[:, -_ACCESS_KIND_COUNT:].T)),
        }
