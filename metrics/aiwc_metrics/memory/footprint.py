"""Computes the footprint and the address entropy from the final address counters.

Threads take chunks of `_CHUNK_BLOCKS` blocks. An access is counted at its first byte, and may extend into later blocks:
a block's overhang is the number of bytes, from its start, that accesses in earlier blocks cover.
"""

import math
from typing import Any

import numpy as np

from aiwc_metrics.histogram import (
    Histogram,
    HistogramAccumulator,
    HistogramBins,
    add_to_histogram,
    count_90_percent_cover,
    divide_or_zero,
)
from aiwc_metrics.memory.counts import list_access_sizes
from aiwc_metrics.memory.entropy import BLOCK, GOLDEN, LEVELS
from aiwc_metrics.memory.shadow_counters import (
    CARRIED,
    COUNT_BITS,
    COUNT_SHIFT,
    PLANES,
    RANK_MASK,
    READ,
    WORD,
    WRITTEN,
    ShadowCounters,
    clear_block,
    get_block_start,
    get_marked_range,
    list_marked_blocks,
    recycle_counters,
    should_recycle_counters,
)
from aiwc_simulator import threads
from aiwc_simulator.native import Int32s, Int64s, Record, allocate_zeros, load_functions, native
from aiwc_simulator.native.primitives import advance, atomic_add, bit_length, logical_shift, wrapping_multiply
from aiwc_simulator.native.record import sum_arrays
from aiwc_simulator.signature import AddressSpace
from aiwc_simulator.trace import BLOCK_BITS, Trace

_CHUNK_BLOCKS = 512
_BLOCKS_PER_THREAD = 4096
_SLOT_BITS = 9
_BLOCK, _OVERHANG, _NEXT_OVERHANG, _COPIES, _ENTRY_WORDS = range(5)
_ENTROPY_TOLERANCE = 1e-13
_MAX_TABLE_COUNT = 512
_FRACTION_BITS = 40
_FIXED_POINT_ONE, _MAX_COPIES = 1 << _FRACTION_BITS, 1 << 62 - _FRACTION_BITS
_TERMS = np.array([round(count * math.log2(count or 1) * _FIXED_POINT_ONE) for count in range(_MAX_TABLE_COUNT + 1)])
"""`count * log2(count)` in fixed point, so that vector code may add the terms in any order."""
_VECTOR_COUNT_LIMIT = 8
_UNIQUE_READS, _UNIQUE_WRITES, _TOTAL_WORDS = range(LEVELS, LEVELS + 3)


class FootprintState(Record):
    counters: ShadowCounters
    block_count: int
    local_block_count: int
    """The blocks up to the end of the last local buffer. All other buffers follow them."""
    local_bytes: int
    """The accessed bytes in those blocks."""
    chunk_count: int
    sizes: Int64s
    """The access sizes in bytes, by rank."""
    rank_count: int
    max_access_bytes: int
    should_clear: int
    """Whether to zero each block after it is read, so that the next launch can reuse the counters."""
    next_chunk: Int64s
    """The index of the next unclaimed chunk, shared by all threads."""
    overhangs: Int64s
    """Per chunk, the overhang of its first block."""
    marked_blocks: Int64s
    entries: Int64s
    """A direct-mapped table of uncleared blocks, by a hash of their counters. `_COPIES` includes the block itself."""
    terms: Int64s
    log_sums: Int64s
    """Per level, the sum of `count * log2(count)` in fixed point: an integer part and a fraction."""
    totals: Int64s
    """Per level, the number of accessed blocks; then the unique read count and the unique write count."""
    bins: HistogramBins
    """The histogram of the per-address access counts."""
    row: Int32s
    """The current block's counters in address order. `counts` has their counts, and `covered` their accessed bytes."""
    counts: Int64s
    covered: Int32s


def summarise_footprint(shadow: ShadowCounters, trace: Trace, accesses: int) -> tuple[dict[str, Any], int]:
    """Return the footprint and address entropy metrics, and the bytes of the footprint outside local memory.

    The caller must not use `shadow` afterwards.
    """
    (function,), sizes, blocks = (
        load_functions(summarise_chunks),
        list_access_sizes(trace.sites),
        trace.address_limit >> BLOCK_BITS,
    )
    touched_blocks, chunks = int(np.count_nonzero(shadow.marks[:blocks])), -(-blocks // _CHUNK_BLOCKS)
    local_ends = (buffer.address + buffer.size for buffer in trace.buffers if buffer.space == AddressSpace.LOCAL)
    local_block_count = -(-max(local_ends, default=0) >> BLOCK_BITS)
    next_chunk, overhangs = allocate_zeros(1), allocate_zeros(chunks)
    should_clear = should_recycle_counters(shadow, touched_blocks)
    histograms = [
        HistogramAccumulator() for _ in range(min(trace.thread_count, touched_blocks // _BLOCKS_PER_THREAD + 1))
    ]
    states = [
        FootprintState(
            counters=shadow,
            block_count=blocks,
            local_block_count=local_block_count,
            chunk_count=chunks,
            sizes=np.array(sizes, np.int64),
            rank_count=len(sizes),
            max_access_bytes=sizes[-1],
            should_clear=should_clear,
            next_chunk=next_chunk,
            overhangs=overhangs,
            marked_blocks=allocate_zeros(_CHUNK_BLOCKS + 1),
            entries=allocate_zeros(_ENTRY_WORDS << _SLOT_BITS),
            terms=_TERMS,
            log_sums=allocate_zeros(2 * LEVELS),
            totals=allocate_zeros(_TOTAL_WORDS),
            bins=histogram.bins,
            row=allocate_zeros(BLOCK, np.int32),
            counts=allocate_zeros(2 * BLOCK),
            covered=allocate_zeros(2 * BLOCK, np.int32),
        )
        for histogram in histograms
    ]
    function(states[0], True)
    if touched_blocks < _BLOCKS_PER_THREAD:
        function(states[0], False)
    else:
        threads.run_on_threads(lambda state: function(state, False), states, stop=lambda: next_chunk.put(0, chunks))
    if should_clear:
        recycle_counters(shadow)

    totals = sum_arrays(state.totals for state in states).tolist()
    counts = [(value, count) for value, count in Histogram.from_accumulators(histograms).bins if value]
    sums = sum_arrays(state.log_sums for state in states).reshape(LEVELS, 2).tolist()
    entropies = (
        math.log2(accesses or 1) - divide_or_zero(whole * _FIXED_POINT_ONE + part, accesses * _FIXED_POINT_ONE)
        for whole, part in sums
    )
    metrics = {
        "unique_reads": totals[_UNIQUE_READS],
        "unique_writes": totals[_UNIQUE_WRITES],
        "footprint": sum(count for _, count in counts),
        "footprint_90": count_90_percent_cover(counts),
        "footprint_bytes": totals[0],
        "footprint_blocks": totals[:LEVELS],
        "address_entropy": [entropy if entropy > _ENTROPY_TOLERANCE else 0.0 for entropy in entropies],
    }
    return metrics, totals[0] - states[0].local_bytes


@native
def summarise_chunks(state: FootprintState, prepare: int) -> int:
    """With `prepare`, add local memory and compute `overhangs`, which decouples the chunks. Otherwise, add chunks."""
    for chunk in range(1, state.chunk_count if prepare else 0):
        first = chunk * _CHUNK_BLOCKS
        for block in range(max(first - (state.max_access_bytes >> BLOCK_BITS) - 1, 0), first):
            if state.counters.marks[block] or state.overhangs[chunk]:
                state.overhangs[chunk] = _add_block(state, block, state.overhangs[chunk], 0)
    if prepare:
        _add_local_blocks(state)
    while not prepare:
        chunk = atomic_add(state.next_chunk, 0, 1)
        if chunk >= state.chunk_count:
            break
        _add_chunk(state, chunk)
    for slot in range(0 if prepare else 1 << _SLOT_BITS):
        _flush_entry(state, advance(state.entries, slot * _ENTRY_WORDS))
    return 0


@native(inline=True)
def _add_local_blocks(state: FootprintState) -> None:
    overhang = 0
    for block in range(state.local_block_count):
        if state.counters.marks[block] or overhang:
            overhang = _add_block(state, block, overhang, 1)
            if state.should_clear:
                clear_block(state.counters, block)
    state.local_bytes = state.totals[0]


@native(inline=True)
def _add_chunk(state: FootprintState, chunk: int) -> None:
    block, end = chunk * _CHUNK_BLOCKS, min((chunk + 1) * _CHUNK_BLOCKS, state.block_count)
    marked, overhang = state.marked_blocks, state.overhangs[chunk]
    if block < state.local_block_count:
        block, overhang = min(state.local_block_count, end), 0
    marked[list_marked_blocks(state.counters, block, end, marked)] = end
    while (block := block if overhang else marked[0]) < end:
        marked = advance(marked, int(block == marked[0]))
        block, overhang = block + 1, _deduplicate_block(state, block, overhang)


@native(inline=True)
def _deduplicate_block(state: FootprintState, block: int, overhang: int) -> int:
    """Add `block`, or defer it as a copy of an equal block, and return the next block's overhang.

    Equal blocks are common in arrays of records and in matrices.
    """
    shadow = state.counters
    entry = advance(state.entries, _hash_block(shadow, block, overhang) * _ENTRY_WORDS)
    if (
        0 < entry[_COPIES] < _MAX_COPIES
        and entry[_OVERHANG] == overhang
        and _are_blocks_equal(shadow, entry[_BLOCK], block)
    ):
        entry[_COPIES] += 1
        if state.should_clear:
            clear_block(shadow, block)
    else:
        _flush_entry(state, entry)
        entry[_BLOCK], entry[_OVERHANG], entry[_COPIES] = block, overhang, 1
        entry[_NEXT_OVERHANG] = _add_block(state, block, overhang, 1)
    return entry[_NEXT_OVERHANG]


@native(inline=True)
def _flush_entry(state: FootprintState, entry: Int64s) -> None:
    """Add the deferred copies of the block in `entry`, and clear that block if `should_clear` is set."""
    if entry[_COPIES] > 1:
        _add_block(state, entry[_BLOCK], entry[_OVERHANG], entry[_COPIES] - 1)
    if entry[_COPIES] and state.should_clear:
        clear_block(state.counters, entry[_BLOCK])


@native
def _hash_block(shadow: ShadowCounters, block: int, overhang: int) -> int:
    mark = shadow.marks[block]
    (start, end), digest = get_marked_range(mark), np.int32(overhang << 16 | mark)
    for plane in range(PLANES):
        if mark >> plane & 1:
            counters = advance(shadow.counters, get_block_start(shadow, block, plane) + start)
            for index in range(end - start):
                digest = np.int32(digest + counters[index] * ((index + 1) * (index + 1)))
    return logical_shift(wrapping_multiply(int(digest), GOLDEN), 64 - _SLOT_BITS)


@native
def _are_blocks_equal(shadow: ShadowCounters, block: int, other: int) -> bool:
    mark, differences = shadow.marks[block], np.int32(0)
    if shadow.marks[other] != mark or mark & CARRIED:
        return False
    start, end = get_marked_range(mark)
    for plane in range(PLANES):
        if mark >> plane & 1:
            first = advance(shadow.counters, get_block_start(shadow, block, plane) + start)
            second = advance(shadow.counters, get_block_start(shadow, other, plane) + start)
            for index in range(end - start):
                differences = np.int32(differences | first[index] ^ second[index])
    return differences == 0


@native
def _add_block(state: FootprintState, block: int, overhang: int, copy_count: int) -> int:
    """Add `block` to the totals `copy_count` times, and return the next block's overhang."""
    mark = state.counters.marks[block]
    start, length = _find_accessed_range(mark, overhang, state.max_access_bytes)
    # If all accesses are word-aligned and no count has carried, read one counter per word.
    counter_bytes = WORD if mark & 2 * CARRIED - 1 <= 1 else 1
    _load_counters(state, block, start, length, counter_bytes)
    next_overhang = (
        _compute_coverage(state, length * WORD // counter_bytes, counter_bytes, overhang) + start * WORD - BLOCK
    )
    if copy_count:
        _accumulate_levels(state, length * WORD // counter_bytes, counter_bytes == WORD, copy_count)
    return max(next_overhang, 0)


@native(inline=True)
def _find_accessed_range(mark: int, overhang: int, max_access_bytes: int) -> tuple[int, int]:
    """Return the first word and the word count of an aligned range that contains the block's accessed bytes."""
    start, end = get_marked_range(mark)
    widest_end = max_access_bytes + (WORD - 1 if mark & CARRIED - 2 else 0)
    last = min(max((end - 1) * WORD + widest_end if mark else 1, overhang) - 1, BLOCK - 1) // WORD
    first = 0 if overhang or not mark else start
    bits = bit_length(first ^ last)
    return first >> bits << bits, 1 << bits


@native(inline=True)
def _load_counters(state: FootprintState, block: int, start: int, words: int, counter_bytes: int) -> None:
    """Fill `state.row` and `state.counts`, in address order, for `words` words of `block` from word `start`."""
    shadow, row, counts = state.counters, state.row, state.counts
    if counter_bytes == WORD:
        counters = advance(shadow.counters, get_block_start(shadow, block, 0) + start)
        for index in range(words):
            row[index], counts[index] = counters[index], counters[index] >> COUNT_SHIFT
        return
    mark = shadow.marks[block]
    for offset in range(words * WORD):
        index = get_block_start(shadow, block, offset & 3) + start + (offset >> 2)
        row[offset] = shadow.counters[index] if mark >> (offset & 3) & 1 else 0
        counts[offset] = (row[offset] >> COUNT_SHIFT) + (shadow.carries[index] << COUNT_BITS if mark & CARRIED else 0)


@native(inline=True)
def _compute_coverage(state: FootprintState, length: int, counter_bytes: int, overhang: int) -> int:
    """Fill `state.covered`, and return the end of the accesses in bytes from the first counter.

    Return 0 if no access can extend past its own counter.
    """
    row, sizes, covered = state.row, state.sizes, state.covered
    if state.max_access_bytes <= counter_bytes and overhang == 0:
        # At most 5 sizes are possible here. Packed into one integer, they can be read by a vector shift.
        packed = 0
        for rank in range(state.rank_count):
            packed |= sizes[rank] << 4 * rank
        for index in range(length):
            covered[index] = packed >> 4 * (row[index] & 7) & 15
        return 0
    for index in range(length):
        overhang = max(overhang, index * counter_bytes + sizes[row[index] & RANK_MASK])
        covered[index] = min(overhang - index * counter_bytes, counter_bytes)
    return overhang


@native
def _accumulate_levels(state: FootprintState, length: int, by_words: bool, copy_count: int) -> None:
    """Add the loaded counters to the totals at every level. Each level sums adjacent pairs of the previous one."""
    totals, bins, row, counts, covered = state.totals, state.bins, state.row, state.counts, state.covered
    reads = writes = covered_bytes = covered_pairs = max_count = 0
    for index in range(length):
        reads += row[index] & READ != 0
        writes += row[index] & WRITTEN != 0
        covered_bytes += covered[index]
        covered_pairs += covered[index] + 1 >> 1
        max_count = max(max_count, counts[index])
    _add_counts_to_histogram(bins, counts, length, max_count, copy_count)
    totals[_UNIQUE_READS] += reads * copy_count
    totals[_UNIQUE_WRITES] += writes * copy_count

    level, log_sum = 0, _compute_log_sum(counts, length, max_count, state.terms)
    if by_words:
        totals[0] += covered_bytes * copy_count
        totals[1] += covered_pairs * copy_count
        _add_log_sum(state, 0, log_sum, copy_count)
        _add_log_sum(state, 1, log_sum, copy_count)
        level = 2
    while True:
        blocks = 0
        for index in range(length):
            blocks += covered[index] != 0
        totals[level] += blocks * copy_count
        _add_log_sum(state, level, log_sum, copy_count)
        if length == 1:
            break
        sums, unions = advance(counts, length), advance(covered, length)
        level, length, max_count = level + 1, length >> 1, 2 * max_count
        for index in range(length):
            sums[index] = counts[2 * index] + counts[2 * index + 1]
            unions[index] = covered[2 * index] | covered[2 * index + 1]
        counts, covered = sums, unions
        log_sum = _compute_log_sum(counts, length, max_count, state.terms)
    for higher in range(level + 1, LEVELS):
        totals[higher] += copy_count
        _add_log_sum(state, higher, log_sum, copy_count)


@native(inline=True)
def _add_log_sum(state: FootprintState, level: int, log_sum: float, copy_count: int) -> None:
    sums, whole = advance(state.log_sums, 2 * level), int(log_sum)
    fraction = sums[1] + int((log_sum - whole) * _FIXED_POINT_ONE) * copy_count
    sums[0], sums[1] = sums[0] + whole * copy_count + (fraction >> _FRACTION_BITS), fraction & _FIXED_POINT_ONE - 1


@native
def _compute_log_sum(counts: Int64s, length: int, max_count: int, terms: Int64s) -> float:
    """Return the sum of `count * log2(count)` over `counts`, none of which exceeds `max_count`."""
    small, large = 0, 0.0
    for index in range(length):
        small += terms[counts[index] if counts[index] <= _MAX_TABLE_COUNT else 0]
    for index in range(length if max_count > _MAX_TABLE_COUNT else 0):
        if counts[index] > _MAX_TABLE_COUNT:
            large += counts[index] * math.log2(float(counts[index]))
    return small / _FIXED_POINT_ONE + large


@native
def _add_counts_to_histogram(bins: HistogramBins, counts: Int64s, length: int, max_count: int, copy_count: int) -> None:
    if max_count >= _VECTOR_COUNT_LIMIT:
        for index in range(length):
            add_to_histogram(bins, counts[index], copy_count)
        return
    # With few distinct values, one vector pass per value is faster than repeated updates of one bin.
    for value in range(1, max_count + 1):
        matches = 0
        for index in range(length):
            matches += counts[index] == value
        add_to_histogram(bins, value, matches * copy_count)
