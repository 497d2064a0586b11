"""Divides a launch's demand by a GPU's rates. No fitted constant is used here."""

import math
from typing import Any, NamedTuple

import numpy as np

from aiwc_metrics.hardware import hierarchy as events
from aiwc_metrics.hardware import recording as costs
from aiwc_metrics.hardware.demand import Accounts, Demand
from aiwc_metrics.hardware.description import Gpu
from aiwc_simulator.native import Float64s
from aiwc_simulator.signature import AddressSpace

PART_EXPONENT = 3
"""Of the norm that combines the parts of one resource, such as DRAM's bandwidth and its activations."""
_BARRIER_CYCLES, _MAX_LINE_CYCLES = 40, 2
_PHASE_SHARE = 0.5
"""Barriers keep a work-group's warps in one phase, so a warp waits for this share of the others' work."""
_DRAM_BYTES = [events.DRAM_READ, events.DRAM_WRITTEN, events.FILLED]
_L2_BYTES, _L3_BYTES = [events.L2_READ, events.L2_WRITTEN], [events.L3_READ, events.L3_WRITTEN]


class Parts(NamedTuple):
    """Seconds, before the constant of `Calibration` that a part's name or comment gives.

    Each has an element for each account, and a last one for what belongs to no account.
    """

    dram: Float64s
    activations: Float64s
    l2: Float64s
    l2_lines: Float64s
    slice: Float64s
    l3: Float64s
    l1: Float64s
    tags: Float64s
    """What an account's cache lines take in the L1 beyond its `l1`."""
    local: Float64s
    atomics: Float64s
    atomic_slice: Float64s
    """The atomic operations on the busiest slice."""
    arithmetic: Float64s
    latency: Float64s
    groups: Float64s
    dispatch: Float64s


def compute_norm(*parts: Float64s) -> Float64s:
    return np.sum(np.power(parts, PART_EXPONENT), axis=0) ** (1 / PART_EXPONENT)


def idealise_accounts(gpu: Gpu, accounts: Accounts) -> Accounts:
    """Return the accounts with each request contiguous, aligned, and free of bank and address conflicts."""
    own, counts = accounts.costs.copy(), accounts.events.copy()
    requests = own[:, costs.REQUESTS]
    for column, size in (costs.SECTORS, gpu.sector_bytes), (costs.LINES, gpu.line_bytes):
        own[:, column] = np.clip(own[:, costs.DISTINCT_BYTES] / size, requests, own[:, column])
    own[:, costs.PASSES], own[:, costs.CONFLICTS] = own[:, costs.IDEAL_PASSES], requests
    own[accounts.is_constant, costs.ADDRESSES] = requests[accounts.is_constant]
    ideal_bytes = own[:, [costs.SECTORS]] * gpu.sector_bytes
    for columns in _L2_BYTES, _L3_BYTES, _DRAM_BYTES:
        counts[:, columns] = np.minimum(counts[:, columns], ideal_bytes)
    lines = [events.L2_LINES, events.L2_MISSES, events.DRAM_LINES]
    counts[:, lines] = np.minimum(counts[:, lines], own[:, [costs.LINES]])
    counts[:, events.FILLED] = 0
    dram_lines = counts[:, _DRAM_BYTES].sum(axis=1) / gpu.line_bytes
    counts[:, events.ACTIVATIONS] = np.minimum(counts[:, events.ACTIVATIONS], dram_lines / 2)
    return accounts._replace(costs=own, events=counts)


def _count_access_cycles(gpu: Gpu, accounts: Accounts) -> Float64s:
    """Return the cycles of each account in the L1, the constant cache or local memory."""
    own, is_local = accounts.costs, accounts.spaces == AddressSpace.LOCAL
    issue = own[:, costs.REQUESTS] * gpu.warp_size / gpu.load_store_lanes
    pass_bytes = own[:, costs.PASSES] * gpu.local_banks * gpu.bank_bytes
    # An L1 that is separate from local memory is a texture cache, which has no banks and moves every lane's bytes.
    l1_bytes = pass_bytes if gpu.local_carveout_bytes else own[:, costs.LANE_BYTES]
    transfer = np.where(is_local, pass_bytes / gpu.local_bytes_per_cycle, l1_bytes / gpu.l1_bytes_per_cycle)
    # The constant cache serves one address at a time, and a uniform load costs no more than its instruction.
    replays = own[:, costs.ADDRESSES] - own[:, costs.REQUESTS]
    return np.where(accounts.is_constant & ~is_local, replays, compute_norm(issue, transfer))


def _count_global_atomic_cycles(gpu: Gpu, accounts: Accounts, address_atomics: float) -> tuple[Float64s, Float64s]:
    """Return the cycles of the whole GPU, and of its busiest slice. The busiest address has `address_atomics`."""
    own = accounts.costs * (accounts.is_atomic & (accounts.spaces != AddressSpace.LOCAL))[:, None]
    operations = own[:, costs.SECTORS] + own[:, costs.CONFLICTS] - own[:, costs.REQUESTS]
    shares = own[:, costs.CONFLICTS] / max(own[:, costs.CONFLICTS].sum(), 1e-30)
    cycles = np.maximum(operations / gpu.global_atomics_per_cycle, address_atomics * gpu.global_atomic_cycles * shares)
    return cycles, operations * accounts.slice_shares * gpu.global_atomic_cycles


def _count_unit_cycles(gpu: Gpu, instructions: Float64s) -> Float64s:
    """Return the cycles of a compute unit's busiest execution unit, for each row of `instructions`."""
    fp32, fp64, integer, special, _, _, scalar = instructions.T
    lane_counts = gpu.fp32_lanes, gpu.fp64_lanes, gpu.integer_lanes, gpu.special_lanes
    units = np.array([fp32, fp64, integer, special]).T * gpu.warp_size / lane_counts
    if gpu.scalar_loads:  # One vector unit runs all four kinds, and the other instructions issue beside it.
        return np.maximum(units.sum(axis=-1), scalar * gpu.schedulers / 4 / gpu.issue_rate)
    return np.maximum(units.max(axis=-1), instructions.sum(axis=-1) / gpu.issue_rate)


def _count_wait_cycles(gpu: Gpu, accounts: Accounts) -> Float64s:
    """Return the cycles for which warps wait for each account. A round trip lasts as long as its slowest load."""
    l3_latency = gpu.l3_latency_cycles if gpu.l3_bytes else gpu.l2_latency_cycles
    increments = np.diff([0, gpu.l1_latency_cycles, gpu.l2_latency_cycles, l3_latency, gpu.dram_latency_cycles])
    # A constant or scalar load delays its warp only if it misses. A block's are in flight together.
    blocks = np.array([site.block for site in accounts.sites], np.int64)
    trips = np.where(accounts.is_constant, accounts.round_trips.max(initial=0) + 1 + blocks, accounts.round_trips)
    requests = accounts.costs[:, costs.REQUESTS] * (accounts.round_trips > 0)
    misses = accounts.events[:, [events.L1_WAITS, events.L2_MISSES, events.DRAM_LINES]]
    cycles = np.zeros(len(trips))
    for increment, counts in zip(np.maximum(increments, 0), (requests, *misses.T), strict=True):
        trip_totals = np.maximum(np.bincount(trips, counts)[trips], accounts.trip_counts)
        cycles += increment * counts * accounts.trip_counts / np.maximum(trip_totals, 1e-30)
    return cycles * (trips > 0)


def _count_execution_cycles(gpu: Gpu, demand: Demand) -> float:
    """Return the cycles that warps would spend on all but global memory if each ran alone, on one scheduler."""
    issue = np.maximum(_count_unit_cycles(gpu, demand.instructions) * gpu.schedulers, demand.instructions.sum(axis=1))
    cycles = np.maximum(issue, demand.chain_lengths * gpu.arithmetic_latency_cycles)
    cycles += demand.local_round_trips * gpu.local_latency_cycles + demand.barriers * _BARRIER_CYCLES
    return float(demand.totals.warp_executions @ cycles)


def compute_parts(gpu: Gpu, demand: Demand, *, steady: bool, ideal: bool = False) -> Parts:
    accounts, totals = idealise_accounts(gpu, demand.accounts) if ideal else demand.accounts, demand.totals
    counts, group_count = accounts.events, demand.group_count

    def count_rounds(parallel_groups: int) -> float:
        """Return the durations of a mean work-group that the launch takes, when so many run at once."""
        rounds = group_count / parallel_groups
        return rounds if steady else max(math.ceil(rounds), totals.group_imbalance)

    # These turn cycles into seconds: summed over the compute units, of one work-group, and summed over the warps.
    unit_scale = count_rounds(gpu.compute_units) / group_count / gpu.clock_hz
    wave_scale = count_rounds(gpu.compute_units * demand.unit_groups) / gpu.clock_hz
    warp_scale = wave_scale * totals.warp_imbalance / (group_count * demand.group_warps)
    has_barriers = totals.warp_executions @ demand.barriers > 0
    phase_scale = _PHASE_SHARE * wave_scale / group_count if has_barriers and demand.group_warps > 1 else 0

    is_local = accounts.spaces == AddressSpace.LOCAL
    access_cycles = _count_access_cycles(gpu, accounts)
    local_atomic_cycles = accounts.costs[:, costs.CONFLICTS] * gpu.local_atomic_cycles * (accounts.is_atomic & is_local)
    atomic_cycles, slice_cycles = _count_global_atomic_cycles(gpu, accounts, 0 if ideal else totals.address_atomics)
    arithmetic_cycles = _count_unit_cycles(gpu, totals.warp_executions @ demand.instructions)
    line_cycles = min(gpu.line_bytes / gpu.l1_bytes_per_cycle, _MAX_LINE_CYCLES)
    tag_cycles = accounts.costs[:, costs.LINES] * ~(is_local | accounts.is_constant) * line_cycles
    l2_bytes = counts[:, _L2_BYTES].sum(axis=1)
    slice_seconds = l2_bytes * accounts.slice_shares / gpu.sector_bytes / gpu.clock_hz * (not ideal)
    by_account = {
        "dram": counts[:, _DRAM_BYTES].sum(axis=1) / (gpu.dram_bandwidth_gbs * 1e9),
        "activations": counts[:, events.ACTIVATIONS] / (gpu.dram_bandwidth_gbs * 1e9),
        "l2": l2_bytes / (gpu.l2_bandwidth_gbs * 1e9),
        "l2_lines": counts[:, events.L2_LINES] / (gpu.l2_bandwidth_gbs * 1e9),
        "slice": slice_seconds * ~accounts.is_atomic,
        "l3": counts[:, _L3_BYTES].sum(axis=1) / (gpu.l3_bandwidth_gbs * 1e9 or math.inf),
        "l1": access_cycles * ~is_local * unit_scale,
        "tags": np.maximum(tag_cycles - access_cycles, 0) * unit_scale,
        "local": access_cycles * is_local * unit_scale,
        "atomics": local_atomic_cycles * unit_scale + atomic_cycles / gpu.clock_hz,
        "atomic_slice": slice_cycles / gpu.clock_hz * (not ideal),
        "latency": _count_wait_cycles(gpu, accounts) * warp_scale
        + (access_cycles + local_atomic_cycles) * (warp_scale + phase_scale),
    }
    others: dict[str, Any] = {
        "arithmetic": arithmetic_cycles * unit_scale,
        "latency": _count_execution_cycles(gpu, demand) * warp_scale + arithmetic_cycles * phase_scale,
        "groups": wave_scale,
        "dispatch": gpu.group_launch_cycles * group_count * unit_scale,
    }
    zeros = np.zeros(len(counts))
    return Parts(*(np.append(by_account.get(name, zeros), others.get(name, 0)) for name in Parts._fields))
