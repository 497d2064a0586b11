"""Counts the accesses to each address, from several threads.

Each thread has private counters for the lowest addresses, which hold local memory and small buffers. All other counters
are shared and divided into stripes, which are interleaved address ranges with one lock each. A thread queues its
updates per stripe, and applies a full queue under that stripe's lock.

An access's weight is the number of times that it is counted. A run is a sequence of evenly spaced accesses of one site.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from aiwc_metrics.memory.entropy import GOLDEN
from aiwc_metrics.memory.shadow_counters import (
    CARRIED,
    COUNT_BITS,
    COUNT_SHIFT,
    COUNTERS_PER_BLOCK,
    PLANES,
    RANK_MASK,
    READ,
    WORD,
    WRITTEN,
    ShadowCounters,
    acquire_counters,
    allocate_counters,
    compute_block_mark,
    get_block_start,
)
from aiwc_simulator import limits
from aiwc_simulator.native import Int32s, Int64s, Record, allocate_zeros, native
from aiwc_simulator.native.primitives import (
    advance,
    atomic_exchange,
    logical_shift,
    prefetch,
    wrapping_multiply,
    yield_thread,
)
from aiwc_simulator.signature import AddressSpace
from aiwc_simulator.trace import ADDRESS_BITS, ADDRESS_MASK, BLOCK_BITS, Site, Trace

_FLAG_MASK, _OVERFLOW = (1 << COUNT_SHIFT) - 1, 1 << COUNT_SHIFT + COUNT_BITS
SPACES = (AddressSpace.GLOBAL, AddressSpace.CONSTANT, AddressSpace.LOCAL)
_ACCESS_SIZE_LIMIT = limits.Limit(RANK_MASK, "different sizes of access")
_PRIVATE_BYTES = 1 << 21
_STRIPE_BITS, _STRIPE_COUNT, _QUEUE_CAPACITY = 16, 64, 128
_SPARSE_STRIDE = 1 << _STRIPE_BITS - 4
"""A run with at least this stride has few accesses per stripe, so they are queued and prefetched individually."""
_QUEUE_PITCH = 2 * _QUEUE_CAPACITY + 8
_LOCK_PITCH = 8
_RECENT_SLOT_BITS = 13
_MISS_COST, _MISS_THRESHOLD, _LOOKUP_INTERVAL = 4, 1 << 14, 23
"""A miss in `recent_accesses` adds `_MISS_COST` to the score, and an access subtracts 1. At `_MISS_THRESHOLD`, only one
timestep in `_LOOKUP_INTERVAL` uses the table."""
_FIELD_BITS = 20
MAX_WEIGHT = _FIELD_MASK = (1 << _FIELD_BITS) - 1


class AddressCounter(Record):
    """One thread's handle on the address counters."""

    private: ShadowCounters
    """The counters of addresses below `private_limit`. For thread 0 this is `shared`."""
    private_limit: int
    shared: ShadowCounters
    locks: Int64s
    """Per stripe, a spin lock, padded to a cache line."""
    queues: Int64s
    """Per stripe, two words per update: the flags and address, then the packed weight, length and stride."""
    queue_lengths: Int32s
    first_stripe: int
    """The stripe at which `flush_counts` starts. It differs between threads, which reduces lock contention."""
    site_flags: Int32s
    """Per site, a counter's size rank and `READ` or `WRITTEN` flag, and above them an index into `totals`."""
    totals: Int64s
    """The read count and the write count for each of `SPACES`."""
    recent_accesses: Int64s
    """A direct-mapped table of pairs: an access of an irregular timestep, and its weight that is not yet counted."""
    timestep_count: int
    """The irregular timesteps since that table was flushed."""
    miss_score: int


def list_access_sizes(sites: Sequence[Site]) -> list[int]:
    """Return 0 and the distinct access sizes of `sites`, in ascending order. A size's index is its rank."""
    sizes = sorted({0, *(site.size for site in sites)})
    _ACCESS_SIZE_LIMIT.check(len(sizes), "the kernel")
    return sizes


def iter_counters(trace: Trace) -> Iterator[AddressCounter]:
    ranks = {size: rank for rank, size in enumerate(list_access_sizes(trace.sites))}
    flags = [
        ranks[site.size] | (WRITTEN if site.write else READ) | 2 * SPACES.index(site.space) + site.write << COUNT_SHIFT
        for site in trace.sites
    ]
    ends = ((buffer.address + buffer.size - 1 >> BLOCK_BITS) + 1 << BLOCK_BITS for buffer in trace.buffers)
    private_limit = max((end for end in ends if end <= _PRIVATE_BYTES), default=0)
    shared, locks = acquire_counters(trace.address_limit), allocate_zeros(_STRIPE_COUNT * _LOCK_PITCH)
    for thread in range(trace.thread_count):
        yield AddressCounter(
            private=allocate_counters(private_limit) if thread else shared,
            private_limit=private_limit,
            shared=shared,
            locks=locks,
            queues=allocate_zeros(_STRIPE_COUNT * _QUEUE_PITCH),
            queue_lengths=allocate_zeros(_STRIPE_COUNT, np.int32),
            first_stripe=thread * _STRIPE_COUNT // trace.thread_count,
            site_flags=np.array(flags, np.int32),
            totals=allocate_zeros(2 * len(SPACES)),
            recent_accesses=allocate_zeros(2 << _RECENT_SLOT_BITS),
        )


@native(inline=True)
def _get_counter_index(shadow: ShadowCounters, address: int) -> int:
    return (address & 3) * shadow.plane_size + (address >> 2)


@native(inline=True)
def _update_counter_value(value: int, flags: int, weight: int) -> int:
    """Return the counter `value` with `flags` merged in and `weight` added to its count."""
    rank = max(value & RANK_MASK, flags & RANK_MASK)
    return ((value | flags & _FLAG_MASK) & ~RANK_MASK | rank) + (weight << COUNT_SHIFT)


@native(inline=True)
def _add_access(shadow: ShadowCounters, address: int, flags: int, weight: int) -> None:
    index, mark = _get_counter_index(shadow, address), compute_block_mark(address, address)
    value = _update_counter_value(shadow.counters[index], flags, weight)
    if value >= _OVERFLOW:
        shadow.carries[index] += 1
        value, mark = value - _OVERFLOW, mark | CARRIED
    shadow.counters[index] = value
    if shadow.marks[address >> BLOCK_BITS] & mark != mark:
        shadow.marks[address >> BLOCK_BITS] |= mark


@native
def _add_run(shadow: ShadowCounters, address: int, flags: int, weight: int, length: int, stride: int) -> None:
    if stride == WORD and length >= 8 and _add_words(shadow, address, flags, weight, length):
        return
    for index in range(length):
        _add_access(shadow, address + index * stride, flags, weight)


@native(inline=True)
def _add_words(shadow: ShadowCounters, address: int, flags: int, weight: int, length: int) -> bool:
    """Update `length` adjacent counters with vector instructions. Return False, with no update, on overflow."""
    run, highest = advance(shadow.counters, _get_counter_index(shadow, address)), np.int32(0)
    for index in range(length):
        highest = max(highest, run[index])
    if highest >= _OVERFLOW - (weight + 1 << COUNT_SHIFT):
        return False
    for index in range(length):
        run[index] = _update_counter_value(run[index], flags, weight)
    last = address + WORD * (length - 1)
    while address <= last:
        block = address >> BLOCK_BITS
        next_address = block + 1 << BLOCK_BITS | address & 3
        shadow.marks[block] |= compute_block_mark(address, min(last, next_address - WORD))
        address = next_address
    return True


@native(inline=True)
def _enqueue_update(counter: AddressCounter, address: int, flags: int, packed_run: int) -> None:
    stripe = address >> _STRIPE_BITS & _STRIPE_COUNT - 1
    length = counter.queue_lengths[stripe]
    entry = advance(counter.queues, stripe * _QUEUE_PITCH + 2 * length)
    entry[0], entry[1] = flags << ADDRESS_BITS | address, packed_run
    counter.queue_lengths[stripe] = length + 1
    if length + 1 == _QUEUE_CAPACITY:
        _flush_queue(counter, stripe)


@native
def _flush_queue(counter: AddressCounter, stripe: int) -> None:
    queue, shadow = advance(counter.queues, stripe * _QUEUE_PITCH), counter.shared
    for index in range(counter.queue_lengths[stripe]):
        prefetch(shadow.counters, _get_counter_index(shadow, queue[2 * index] & ADDRESS_MASK))
    while atomic_exchange(counter.locks, stripe * _LOCK_PITCH, 1):
        yield_thread()
    for index in range(counter.queue_lengths[stripe]):
        address, flags = queue[2 * index] & ADDRESS_MASK, queue[2 * index] >> ADDRESS_BITS
        packed_run = queue[2 * index + 1]
        if packed_run <= _FIELD_MASK:
            _add_access(shadow, address, flags, packed_run)
        else:
            length, stride = packed_run >> _FIELD_BITS & _FIELD_MASK, packed_run >> 2 * _FIELD_BITS
            _add_run(shadow, address, flags, packed_run & _FIELD_MASK, length, stride)
    atomic_exchange(counter.locks, stripe * _LOCK_PITCH, 0)
    counter.queue_lengths[stripe] = 0


@native(inline=True)
def count_access(counter: AddressCounter, access: int, weight: int) -> None:
    address, flags = access & ADDRESS_MASK, counter.site_flags[access >> ADDRESS_BITS]
    counter.totals[flags >> COUNT_SHIFT] += weight
    if address < counter.private_limit:
        _add_access(counter.private, address, flags, weight)
    else:
        _enqueue_update(counter, address, flags, weight)


@native
def count_accesses(counter: AddressCounter, accesses: Int64s, length: int) -> None:
    """Count each of `length` accesses once."""
    highest = 0
    for index in range(length):
        highest = max(highest, accesses[index] & ADDRESS_MASK)
    if highest < counter.private_limit:
        shadow, site_flags, totals = counter.private, counter.site_flags, counter.totals
        for index in range(length):
            flags = site_flags[accesses[index] >> ADDRESS_BITS]
            totals[flags >> COUNT_SHIFT] += 1
            _add_access(shadow, accesses[index] & ADDRESS_MASK, flags, 1)
        return
    counter.timestep_count += 1
    if counter.miss_score < _MISS_THRESHOLD or counter.timestep_count % _LOOKUP_INTERVAL == 0:
        _combine_accesses(counter, accesses, length)
    else:
        for index in range(length):
            count_access(counter, accesses[index], 1)


@native
def _combine_accesses(counter: AddressCounter, accesses: Int64s, length: int) -> None:
    """Add `accesses` to `recent_accesses`, so that repeats share one update of a shared counter."""
    recent, miss_count = counter.recent_accesses, 0
    for index in range(length):
        access = accesses[index]
        entry = advance(recent, 2 * logical_shift(wrapping_multiply(access, GOLDEN), 64 - _RECENT_SLOT_BITS))
        if entry[0] == access and entry[1] < MAX_WEIGHT:
            entry[1] += 1
        else:
            _flush_recent_access(counter, entry)
            entry[0], entry[1] = access, 1
            miss_count += 1
    counter.miss_score = min(max(counter.miss_score + _MISS_COST * miss_count - length, 0), _MISS_THRESHOLD)


@native(inline=True)
def _flush_recent_access(counter: AddressCounter, entry: Int64s) -> None:
    if entry[1]:
        count_access(counter, entry[0], entry[1])
        entry[1] = 0


@native
def flush_recent_accesses(counter: AddressCounter) -> None:
    for slot in range(1 << _RECENT_SLOT_BITS if counter.timestep_count else 0):
        _flush_recent_access(counter, advance(counter.recent_accesses, 2 * slot))
    counter.timestep_count = 0


@native
def count_run(counter: AddressCounter, access: int, weight: int, length: int, stride: int) -> None:
    """Count `length` accesses of one site, `stride` bytes apart, `weight` times each."""
    address, flags = access & ADDRESS_MASK, counter.site_flags[access >> ADDRESS_BITS]
    counter.totals[flags >> COUNT_SHIFT] += weight * length
    if stride >= _SPARSE_STRIDE and address >= counter.private_limit:
        for index in range(length):
            _enqueue_update(counter, address + index * stride, flags, weight)
        return
    while length:
        is_private = address < counter.private_limit
        bytes_to_boundary = (counter.private_limit - 1 if is_private else address | (1 << _STRIPE_BITS) - 1) - address
        if (length - 1) * stride <= bytes_to_boundary:
            part_length = length
        else:
            part_length = 1 if stride > bytes_to_boundary else bytes_to_boundary // stride + 1
        if is_private:
            _add_run(counter.private, address, flags, weight, part_length, stride)
        else:
            packed_run = weight if part_length == 1 else weight | (part_length | stride << _FIELD_BITS) << _FIELD_BITS
            _enqueue_update(counter, address, flags, packed_run)
        address, length = address + part_length * stride, length - part_length


@native
def flush_counts(counter: AddressCounter, merge: int) -> None:
    """Apply a finished thread's queued updates. If `merge` is set, add its private counters to the shared ones."""
    for step in range(_STRIPE_COUNT):
        stripe = counter.first_stripe + step & _STRIPE_COUNT - 1
        if counter.queue_lengths[stripe]:
            _flush_queue(counter, stripe)
    private, shared = counter.private, counter.shared
    for block in range(counter.private_limit >> BLOCK_BITS if merge else 0):
        mark = private.marks[block]
        for plane in range(PLANES):
            if mark >> plane & 1:
                source, target = get_block_start(private, block, plane), get_block_start(shared, block, plane)
                shared.marks[block] |= mark | _merge_block(private, source, shared, target, mark & CARRIED)


@native
def _merge_block(private: ShadowCounters, source: int, shared: ShadowCounters, target: int, carried: int) -> int:
    """Add one plane of a private block to the shared block. Return `CARRIED` if the sums use `carries`, else 0."""
    source_counters, target_counters = advance(private.counters, source), advance(shared.counters, target)
    combined_bits = 0
    for index in range(COUNTERS_PER_BLOCK):
        value = _update_counter_value(
            target_counters[index], source_counters[index], source_counters[index] >> COUNT_SHIFT
        )
        target_counters[index] = value
        combined_bits |= value
    if not carried and combined_bits < _OVERFLOW:
        return 0
    for index in range(COUNTERS_PER_BLOCK):
        shared.carries[target + index] += private.carries[source + index] + (target_counters[index] < 0)
        target_counters[index] &= _OVERFLOW - 1
    return CARRIED
