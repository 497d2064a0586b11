"""Caches access patterns, so that a timestep that repeats one reuses its entropy and its runs.

A timestep's access pattern is the offset of each work-item's access from the first access. A hash selects the candidate
pattern, and every offset is then compared, so the cache never changes a result.
"""

import functools

import numpy as np

from aiwc_metrics.memory.entropy import BLOCK, GOLDEN, LEVELS, EntropyWorkspace, compute_weighted_entropy
from aiwc_metrics.memory.sorting import sort_wide
from aiwc_simulator.native import Float64s, Int32s, Int64s, Record, allocate_zeros, native
from aiwc_simulator.native.primitives import LANES, advance, logical_shift, wrapping_add, wrapping_multiply
from aiwc_simulator.trace import ADDRESS_BITS, ADDRESS_MASK, Trace

_ABSENT = 1 << 62
"""The offset of a work-item that makes no access."""
_SITE_BITS = 62 - ADDRESS_BITS
_INSERT_THRESHOLD = 4
"""Store a pattern on this occurrence. Storing it costs about as much as analysing this many timesteps."""
_MISS_THRESHOLD, _LOOKUP_INTERVAL = 128, 11
"""After `_MISS_THRESHOLD` consecutive misses, look up only one timestep in `_LOOKUP_INTERVAL`."""
_OCCURRENCE_SLOT_BITS = 12
_CURVE_SLOT_BITS = 11
_CAPACITY_ACCESSES = 1 << 17
_SMALL_LAUNCH_WORK_ITEMS = 1 << 14

# The header words of a pattern. Four arrays follow: the offset of each work-item, the distinct offsets in address
# order, their weights, and the runs. A pattern with a nonzero `PIN_COUNT` is never evicted.
_WIDTH, _SERIAL, _DISTINCT_COUNT, RUN_COUNT, PIN_COUNT = range(5)
_HEADER_WORDS = 8
RUN_WORDS = 4
"""The words of a run: the offset of its first access, its weight, its length and its stride."""


class AccessPatternCache(Record):
    width: int
    capacity: int
    last_serial: int
    """The serial number of the newest pattern. A pattern's index is its serial number modulo `capacity`."""
    miss_count: int
    """The number of consecutive timesteps that matched no pattern."""
    patterns: Int64s
    site_patterns: Int32s
    """Per site, the pattern index of the latest timestep whose first access was at that site."""
    last_match: int
    """Index of the most recently looked-up pattern. Consecutive sites often change to the same pattern."""
    multipliers: Int64s
    """Per work-item, the factor of its offset in a pattern's hash."""
    occurrence_counts: Int64s
    """A direct-mapped table of (pattern hash, occurrence count, pattern index)."""
    curve_keys: Int64s
    curves: Float64s
    """A direct-mapped cache of entropy curves. `curve_keys` has each one's pattern serial and offset in a block."""
    sort_buffer: Int64s


@functools.cache
def _generate_hash_multipliers(width: int) -> Int64s:
    # SplitMix64's mixing function avoids the import time of numpy.random.
    mixed = np.arange(1, width + 1) * GOLDEN
    for shift, factor in (30, -0x40A7B892E31B1A47), (27, -0x6B2FB644ECCEEE15):
        mixed = (mixed ^ mixed >> shift) * factor
    return mixed ^ mixed >> 31 | 1


def allocate_pattern_cache(trace: Trace) -> AccessPatternCache:
    width = trace.ndrange.group_size
    capacity = min(max(_CAPACITY_ACCESSES // width, 128), 1024)
    return AccessPatternCache(
        width=width,
        capacity=capacity,
        patterns=allocate_zeros(
            capacity * (_HEADER_WORDS + (3 + RUN_WORDS) * width),
            dense=trace.ndrange.work_items > _SMALL_LAUNCH_WORK_ITEMS,
        ),
        site_patterns=allocate_zeros(len(trace.sites), np.int32),
        multipliers=_generate_hash_multipliers(width),
        occurrence_counts=allocate_zeros(3 << _OCCURRENCE_SLOT_BITS),
        curve_keys=allocate_zeros(1 << _CURVE_SLOT_BITS),
        curves=allocate_zeros((LEVELS << _CURVE_SLOT_BITS) + LANES, np.float64),
        sort_buffer=allocate_zeros(2 * width),
    )


@native(inline=True)
def get_pattern(pattern_cache: AccessPatternCache, index: int) -> Int64s:
    return advance(pattern_cache.patterns, index * (_HEADER_WORDS + (3 + RUN_WORDS) * pattern_cache.width))


@native(inline=True)
def get_pattern_runs(pattern_cache: AccessPatternCache, pattern: Int64s) -> Int64s:
    return advance(pattern, _HEADER_WORDS + 3 * pattern_cache.width)


@native(inline=True)
def _get_offset(access: int, base: int) -> int:
    return access - base if access else _ABSENT


@native(inline=True)
def _matches_pattern(pattern: Int64s, row: Int64s, width: int) -> bool:
    item_offsets, base, differences = advance(pattern, _HEADER_WORDS), row[0], 0
    if pattern[_WIDTH] != width or item_offsets[width - 1] != row[width - 1] - base:
        return False
    for item in range(width):
        differences |= _get_offset(row[item], base) ^ item_offsets[item]
    return differences == 0


@native(inline=True)
def find_access_pattern(pattern_cache: AccessPatternCache, row: Int64s, width: int) -> int:
    """Return the index of the pattern of `row`, or -1 if it is not cached."""
    site = row[0] >> ADDRESS_BITS
    index = pattern_cache.site_patterns[site]
    if not _matches_pattern(get_pattern(pattern_cache, index), row, width):
        should_look_up = pattern_cache.miss_count < _MISS_THRESHOLD or pattern_cache.miss_count % _LOOKUP_INTERVAL == 0
        index = _look_up_pattern(pattern_cache, row, width) if should_look_up else -1
        pattern_cache.site_patterns[site] = pattern_cache.last_match = max(index, 0)
    pattern_cache.miss_count = pattern_cache.miss_count + 1 if index < 0 else 0
    return index


@native
def _look_up_pattern(pattern_cache: AccessPatternCache, row: Int64s, width: int) -> int:
    """Find the pattern of `row` by hash, and store it once it has occurred `_INSERT_THRESHOLD` times."""
    if _matches_pattern(get_pattern(pattern_cache, pattern_cache.last_match), row, width):
        return pattern_cache.last_match
    multipliers, base, digest = pattern_cache.multipliers, row[0], width
    for item in range(width):
        digest = wrapping_add(digest, wrapping_multiply(_get_offset(row[item], base), multipliers[item]))
    slot = logical_shift(wrapping_multiply(digest, GOLDEN), 64 - _OCCURRENCE_SLOT_BITS)
    occurrence = advance(pattern_cache.occurrence_counts, 3 * slot)
    if occurrence[0] != digest:
        occurrence[0], occurrence[1] = digest, 0
    elif occurrence[1] == _INSERT_THRESHOLD:
        if _matches_pattern(get_pattern(pattern_cache, occurrence[2]), row, width):
            return occurrence[2]
        occurrence[1] = 0
    occurrence[1] += 1
    if occurrence[1] < _INSERT_THRESHOLD:
        return -1
    pattern_cache.last_serial += 1
    while get_pattern(pattern_cache, pattern_cache.last_serial % pattern_cache.capacity)[PIN_COUNT]:
        pattern_cache.last_serial += 1
    occurrence[2] = pattern_cache.last_serial % pattern_cache.capacity
    _store_pattern(pattern_cache, get_pattern(pattern_cache, occurrence[2]), row, width)
    return occurrence[2]


@native
def _store_pattern(pattern_cache: AccessPatternCache, pattern: Int64s, row: Int64s, width: int) -> None:
    """Fill `pattern` with the offsets, weights and runs of `row`."""
    item_offsets, keys, base, access_count = advance(pattern, _HEADER_WORDS), pattern_cache.sort_buffer, row[0], 0
    for item in range(width):
        item_offsets[item] = _get_offset(row[item], base)
        keys[access_count] = (row[item] & ADDRESS_MASK) << _SITE_BITS | row[item] >> ADDRESS_BITS
        access_count += row[item] != 0
    keys, distinct_count = sort_wide(keys, advance(keys, pattern_cache.width), access_count), 0
    offsets = advance(item_offsets, pattern_cache.width)
    weights = advance(item_offsets, 2 * pattern_cache.width)
    runs = get_pattern_runs(pattern_cache, pattern)
    for index in range(access_count):
        if not distinct_count or keys[index] != keys[distinct_count - 1]:
            keys[distinct_count], weights[distinct_count] = keys[index], 0
            distinct_count += 1
        weights[distinct_count - 1] += 1
    pattern[_WIDTH], pattern[_SERIAL], pattern[_DISTINCT_COUNT] = width, pattern_cache.last_serial, distinct_count

    run_count = 0
    for index in range(distinct_count):
        key, weight = keys[index], weights[index]
        offsets[index] = ((key & (1 << _SITE_BITS) - 1) << ADDRESS_BITS | key >> _SITE_BITS) - base
        if index and weight == weights[index - 1] and (key ^ keys[index - 1]) & (1 << _SITE_BITS) - 1 == 0:
            run, stride = advance(runs, RUN_WORDS * (run_count - 1)), offsets[index] - offsets[index - 1]
            if run[2] == 1 or run[3] == stride:
                run[2], run[3] = run[2] + 1, stride
                continue
        run = advance(runs, RUN_WORDS * run_count)
        run[0], run[1], run[2], run[3] = offsets[index], weight, 1, 1
        run_count += 1
    pattern[RUN_COUNT] = run_count


@native(inline=True)
def get_pattern_entropy(
    pattern_cache: AccessPatternCache, workspace: EntropyWorkspace, pattern: Int64s, base: int
) -> Float64s:
    """Return the entropy curve of `pattern` when its first access is `base`."""
    key = pattern[_SERIAL] * BLOCK + (base & BLOCK - 1)
    slot = logical_shift(wrapping_multiply(key, GOLDEN), 64 - _CURVE_SLOT_BITS)
    curve = advance(pattern_cache.curves, slot * LEVELS)
    if pattern_cache.curve_keys[slot] != key:
        pattern_cache.curve_keys[slot] = key
        offsets = advance(pattern, _HEADER_WORDS + pattern_cache.width)
        compute_weighted_entropy(
            workspace, offsets, base, advance(offsets, pattern_cache.width), pattern[_DISTINCT_COUNT], curve
        )
    return curve
