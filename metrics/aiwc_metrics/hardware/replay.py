"""Interleaves the recorded streams of the resident warps, and feeds their requests to a `Hierarchy`.

Warps take turns. In its turn a warp issues one burst: the requests that it can issue without waiting for a load. A
slot holds one resident work-group, and takes the next group when that one ends.
"""

from aiwc_metrics.hardware.caches import hash_block
from aiwc_metrics.hardware.hierarchy import IS_PRIVATE, READS, WRITES, Hierarchy, access_pattern, flush_hierarchy
from aiwc_metrics.hardware.recording import FIRST_RUN, PATTERN_MASK, RUN_COUNT, RUN_SHIFT, SPAN
from aiwc_simulator.native import Int8s, Int64s, Record, native
from aiwc_simulator.native.primitives import advance, logical_shift
from aiwc_simulator.trace import ADDRESS_BITS, ADDRESS_MASK

SLICE_BITS = 8
_SLICE_BLOCK_BITS, _ATOMIC_BLOCK_BITS = 11, 8
"""The bytes that lie together in one slice of the L2, and those whose atomic operations serialise."""
WARP_WORDS = 5
_CURSOR, _END, _DELAY, _SLOT, _GROUP = range(WARP_WORDS)


class Replay(Record):
    hierarchy: Hierarchy
    words: Int64s
    details: Int64s
    """The two words of each recorded request, ordered by stream."""
    ends_burst: Int8s
    stream_starts: Int64s
    patterns: Int64s
    flags: Int64s
    strides: Int64s
    """`[3 * account + dimension]`: how far the account's addresses move from one work-group to the next."""
    private_stride: int

    group_count: int
    templates: Int64s
    distances: Int64s
    """For each work-group: the recorded group that it repeats, and its distance from that in each dimension."""
    warm_up_count: int
    """Earlier groups count their events in row `2 * account`, and the others in the next row."""
    warp_count: int
    slot_count: int
    unit_count: int
    stagger_turns: int
    """The last slot starts this many turns after the first."""

    warps: Int64s
    queue: Int64s
    running_counts: Int64s
    request_counts: Int64s
    """By event row."""
    extents: Int64s
    """By account: the complement of the lowest address, and the end of the highest access."""
    slice_requests: Int64s
    """`[account << SLICE_BITS | slice]`, by one run of each request, taken in rotation."""


@native(inline=True)
def _start_group(replay: Replay, slot: int, group: int, delay: int) -> None:
    if group == replay.warm_up_count:
        for cache in (replay.hierarchy.l2, replay.hierarchy.l3):
            cache.allocation_count = cache.eviction_count = 0
    replay.running_counts[slot] = replay.warp_count
    starts = advance(replay.stream_starts, replay.templates[group] * replay.warp_count)
    for index in range(replay.warp_count):
        warp = advance(replay.warps, (slot * replay.warp_count + index) * WARP_WORDS)
        warp[_CURSOR], warp[_END], warp[_DELAY] = starts[index], starts[index + 1], delay
        warp[_SLOT], warp[_GROUP] = slot, group


@native(inline=True)
def _issue_burst(replay: Replay, warp: Int64s, warp_index: int) -> None:
    unit, distance = warp[_SLOT] % replay.unit_count, advance(replay.distances, 3 * warp[_GROUP])
    cursor, phase = warp[_CURSOR], int(warp[_GROUP] >= replay.warm_up_count)
    while cursor < warp[_END]:
        account, address = logical_shift(replay.words[cursor], ADDRESS_BITS), replay.words[cursor] & ADDRESS_MASK
        flags, strides = replay.flags[account], advance(replay.strides, 3 * account)
        if flags & IS_PRIVATE:
            address += warp_index * replay.private_stride
        else:
            address += strides[0] * distance[0] + strides[1] * distance[1] + strides[2] * distance[2]
        replay.request_counts[2 * account + phase] += 1
        pattern = advance(replay.patterns, replay.details[cursor] & PATTERN_MASK)
        extent = advance(replay.extents, 2 * account)
        extent[0], extent[1] = max(extent[0], ADDRESS_MASK - address), max(extent[1], address + pattern[SPAN])
        run = pattern[FIRST_RUN + replay.request_counts[2 * account + phase] % pattern[RUN_COUNT]]
        block_bits = _ATOMIC_BLOCK_BITS if flags & READS and flags & WRITES else _SLICE_BLOCK_BITS
        l2_slice = logical_shift(hash_block(address + (run >> RUN_SHIFT) >> block_bits), 64 - SLICE_BITS)
        replay.slice_requests[account << SLICE_BITS | l2_slice] += 1
        access_pattern(replay.hierarchy, 2 * account + phase, flags, unit, address, pattern)
        cursor += 1
        if replay.ends_burst[cursor - 1]:
            break
    warp[_CURSOR] = cursor


@native
def replay_groups(replay: Replay) -> int:
    queue, capacity = replay.queue, replay.slot_count * replay.warp_count
    for slot in range(replay.slot_count):
        _start_group(replay, slot, slot, slot * replay.stagger_turns // replay.slot_count)
    for index in range(capacity):
        queue[index] = index
    head, tail, length, next_group = 0, 0, capacity, replay.slot_count
    while length:
        first = queue[head]
        head, length, count = head + 1 if head + 1 < capacity else 0, length - 1, 1
        warp = advance(replay.warps, first * WARP_WORDS)
        replay.hierarchy.turn += 1
        replay.hierarchy.round_turns = length
        if warp[_DELAY]:
            warp[_DELAY] -= 1
        else:
            _issue_burst(replay, warp, first)
            if warp[_CURSOR] == warp[_END]:
                slot, count = warp[_SLOT], 0
                replay.running_counts[slot] -= 1
                if not replay.running_counts[slot] and next_group < replay.group_count:
                    _start_group(replay, slot, next_group, 0)
                    first, count, next_group = slot * replay.warp_count, replay.warp_count, next_group + 1
        for index in range(first, first + count):
            queue[tail] = index
            tail = tail + 1 if tail + 1 < capacity else 0
        length += count
    flush_hierarchy(replay.hierarchy)
    return 0
