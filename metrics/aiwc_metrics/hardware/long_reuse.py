"""Corrects a replay's misses for the reuse that it was too short to see: in later iterations, or in later waves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aiwc_metrics.hardware import hierarchy as events
from aiwc_metrics.hardware.recording import FIRST_RUN, PATTERN_MASK, RUN_COUNT, RUN_SHIFT
from aiwc_metrics.hardware.sample import Window
from aiwc_metrics.hardware.streams import Streams
from aiwc_simulator.native import Float64s, Int64s
from aiwc_simulator.trace import ADDRESS_BITS, ADDRESS_MASK, TraceBuffer

_BISECTION_STEPS = 24
_ACCOUNT_BITS = 21
_MAX_RECORD_BYTES = 1 << 18


class Novelty(NamedTuple):
    """By account: the fraction of a warp's requests that are its first access, or first write, to an address."""

    truncated: Float64s
    whole: Float64s
    footprint_ratio: float
    """The resident work-groups' footprint with truncated loops, over that with whole loops."""
    iteration_lines: float
    """The cache lines that they touch in one iteration of the truncated loops."""


def _count_first_lines(window: Window, slot_count: int, line_bits: int, account_count: int) -> Float64s:
    """Count, by account, the distinct lines at which the resident warps' first executions of each site start."""
    streams = window.streams
    words = streams.words[streams.ordinals == 0]
    accounts, addresses, share = words >> ADDRESS_BITS, words & ADDRESS_MASK, slot_count / len(window.templates)
    if window.strides.any():
        addresses, share = addresses + (window.distances[:slot_count] @ window.strides.T)[:, accounts], 1
    keys = np.sort(addresses >> line_bits << _ACCOUNT_BITS | accounts, axis=None)
    distinct = keys[np.diff(keys >> _ACCOUNT_BITS, prepend=-1) > 0]
    return np.bincount(distinct & (1 << _ACCOUNT_BITS) - 1, minlength=account_count).astype(np.float64) * share


def _find_first_indices(keys: Int64s) -> Int64s:
    """Return the index of each distinct key's first occurrence. `np.unique` would use a slower, stable sort."""
    order = np.argsort(keys)
    return np.minimum.reduceat(order, np.flatnonzero(np.diff(keys[order], prepend=-1)))


def measure_novelty(
    window: Window, slot_count: int, execution_limit: int, line_bits: int, request_lines: Float64s, flags: Int64s
) -> Novelty:
    """Measure the longest stream, and its first `execution_limit` executions of each site."""
    streams = window.streams
    longest = np.argmax(np.diff(streams.starts))
    own = slice(streams.starts[longest], streams.starts[longest + 1])
    is_kept = streams._replace(details=streams.details[own]).ordinals < execution_limit

    def count_requests(words: Int64s) -> Float64s:
        """Return each account's requests, those that are the first to their line, and those that are new."""
        accounts, addresses = words >> ADDRESS_BITS, words & ADDRESS_MASK
        is_write = flags[accounts] & events.WRITES > 0
        first_lines, first = map(_find_first_indices, (addresses >> line_bits, addresses))
        first_writes = np.flatnonzero(is_write)[_find_first_indices(addresses[is_write])]
        is_new = np.zeros(len(words), bool)
        is_new[first] = is_new[first_writes] = True
        selections = accounts, accounts[first_lines], accounts[is_new]
        return np.array([np.bincount(each, minlength=len(flags)) for each in selections], float)

    whole, kept = count_requests(streams.words[own]), count_requests(streams.words[own][is_kept])
    lines = _count_first_lines(window, slot_count, line_bits, len(flags)) * np.maximum(request_lines, 1)
    # Private memory has the same addresses in every stream, and is distinct for each resident warp.
    lines[flags & events.IS_PRIVATE > 0] *= slot_count * streams.warp_count
    return Novelty(
        kept[2] / np.maximum(kept[0], 1),
        whole[2] / np.maximum(whole[0], 1),
        float(lines @ np.maximum(kept[1], 1) / (lines @ np.maximum(whole[1], 1))),
        float(lines @ (kept[0] < whole[0])),
    )


def rescale_misses(ratios: Float64s, novelty: Novelty) -> Float64s:
    """Return the events for each requested byte of whole loops, from those of truncated loops.

    Misses are taken to fall on new addresses first. Those grow with the footprint, and the others with the requests.
    """
    truncated, whole, rescaled = novelty.truncated, novelty.whole, ratios.copy()
    for byte_columns, other_columns in (
        ([events.L2_READ, events.L2_WRITTEN], [events.L2_LINES, events.L1_WAITS]),
        ([events.L3_READ, events.L3_WRITTEN], [events.L2_MISSES]),
        ([events.DRAM_READ, events.DRAM_WRITTEN], [events.FILLED, events.DRAM_LINES, events.ACTIVATIONS]),
    ):
        misses = np.clip(ratios[:, byte_columns].max(axis=1), 1e-30, 1)
        first_misses = np.minimum(misses, truncated)
        repeated = (misses - first_misses) * (1 - whole) / np.maximum(1 - truncated, 1e-30)
        factors = np.where(truncated < 1, (first_misses * whole / np.maximum(truncated, 1e-30) + repeated) / misses, 1)
        rescaled[:, byte_columns + other_columns] *= np.minimum(factors, 1)[:, None]
    return rescaled


def measure_densities(
    streams: Streams, patterns: Int64s, buffer: TraceBuffer, record_bytes: int, block_sizes: Sequence[int]
) -> list[float]:
    """Return the share of the aligned blocks of `buffer`, for each of `block_sizes`, that hold an accessed field."""
    offsets = (streams.words & ADDRESS_MASK) - buffer.address
    is_own = (offsets >= 0) & (offsets < buffer.size)
    # The requests must cover whole records, or they would show only some of the accessed fields.
    if record_bytes > _MAX_RECORD_BYTES or not is_own.any() or np.ptp(offsets[is_own]) < 2 * record_bytes:
        return [1] * len(block_sizes)
    keys = np.unique((streams.details[is_own] & PATTERN_MASK) * record_bytes + offsets[is_own] % record_bytes)
    indices, starts = np.divmod(keys, record_bytes)
    run_counts = patterns[indices + RUN_COUNT]
    runs = patterns[
        np.repeat(indices + FIRST_RUN - np.cumsum(run_counts) + run_counts, run_counts) + np.arange(run_counts.sum())
    ]
    starts = (np.repeat(starts, run_counts) + (runs >> RUN_SHIFT)) % record_bytes
    ends = starts + np.minimum(runs & (1 << RUN_SHIFT) - 1, record_bytes)
    depths = np.cumsum(np.bincount(starts, minlength=2 * record_bytes) - np.bincount(ends, minlength=2 * record_bytes))
    is_accessed = depths.reshape(2, -1).any(axis=0)
    return [
        float(np.resize(is_accessed, math.lcm(record_bytes, size)).reshape(-1, size).any(axis=1).mean())
        for size in block_sizes
    ]


def compute_miss_factors(
    traffic: Float64s, sizes: Float64s, spans: Float64s, capacity: float, unfilled_share: float
) -> Float64s:
    """Return the share of the extrapolated miss `traffic`, `[buffer, is write]`, that remains with long reuse.

    Traffic beyond a buffer's size is repeated reference. It is taken to be random over the `spans` that are in use at
    one time, and hits as Che's approximation for an LRU cache of `capacity` bytes predicts.
    """
    excess, references = np.maximum(traffic - sizes[:, None], 0), traffic.max(axis=1)
    if not excess.any():
        return np.ones(traffic.shape)

    def compute_resident_bytes(duration: float) -> Float64s:
        return np.where(references > sizes, -spans * np.expm1(-references * duration / spans), references * duration)

    # `duration` is the fraction of the launch for which a line stays in the cache.
    low, high = -40.0, 0.0
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        low, high = (middle, high) if compute_resident_bytes(2**middle).sum() < capacity else (low, middle)
    hit_ratios = 1 if high == 0 else (compute_resident_bytes(2**high) / spans)[:, None]
    return 1 - excess * hit_ratios * unfilled_share / np.maximum(traffic, 1)
