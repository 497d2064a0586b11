"""The interface between the simulator and the analyses.

The trace is the sequence of memory accesses of each work-item. Timestep n of a work-group holds the nth access of each
of its work-items, and a barrier aligns their timesteps. An `Analysis` receives the trace as a series of `Tile`s.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from aiwc_simulator.native import Int32s, Int64s, Record, loader
from aiwc_simulator.native.record import sum_arrays
from aiwc_simulator.ndrange import NDRange
from aiwc_simulator.signature import AddressSpace
from aiwc_simulator.source import Location

ADDRESS_BITS = 42
ADDRESS_MASK = (1 << ADDRESS_BITS) - 1
"""An access is the word `site << ADDRESS_BITS | address`. No trace address is 0, so the word 0 means no access."""
BLOCK_BITS = 10
"""Each allocation starts on a multiple of `1 << BLOCK_BITS` in the trace's addresses."""
MAX_ACCESS_BYTES = 16
"""The most bytes that one GPU instruction moves for one work-item."""
BITMAP_LANES, BITMAP_WORDS = 32, 128
"""The work-items that share a bitmap of loop iterations, and its length in 64-bit words."""

CONTINUES, BARRIER, GROUP_END = range(3)
"""Values of `Tile.ending`: what follows the tile's last timestep."""


class Site(NamedTuple):
    """A static memory access: one load or store instruction, on one call path."""

    location: Location
    space: AddressSpace
    write: bool
    size: int
    callers: tuple[Location, ...] = ()
    """The locations of the calls on that path, innermost first."""
    has_single_buffer: bool = False
    """Whether every access of this site is proved to be to the same buffer."""
    follows_previous: bool = False
    """Whether this site executes exactly when the previous site does, one timestep later and in the same round."""
    alignment: int = MAX_ACCESS_BYTES
    """The alignment that the compiler proved. A builtin such as `vload4` counts as fully aligned."""
    atomic: bool = False
    """Whether this site is part of an atomic operation, which has a read site and then a write site."""
    uniform: bool = False
    """For a GPU target: whether it is proved to load one address for a whole warp, which nothing has written.
    For an atomic: whether the compiler combines the lanes' operations on their one address."""
    read_only: bool = False
    """For a GPU target: whether it loads from a global buffer that the kernel is proved not to write."""
    block: int = 0
    """The index in `Trace.blocks` of the block that contains this site."""
    round_trip: int = 0
    """For a GPU target: a load's position, from 1, in its block's chain of dependent global and private loads."""


class TraceBuffer(NamedTuple):
    """A buffer's range in the trace's addresses. Aliased arguments overlap.

    Private arrays are traced only for a GPU target, and have the same addresses in every work-item.
    """

    name: str
    space: AddressSpace
    address: int
    size: int
    region: int = 0
    """Its index in `KernelCode.regions`."""


class CountedInstruction(NamedTuple):
    """An instruction of the compiled kernel: its opcode, and the vector width of its result."""

    opcode: str
    width: int
    flops: int = 0
    atomic: bool = False
    """Whether it is an atomic read-modify-write operation."""


@dataclass(frozen=True)
class Trace:
    """The static description of a launch's trace, which an analysis receives before the launch runs."""

    ndrange: NDRange
    sites: tuple[Site, ...]
    buffers: tuple[TraceBuffer, ...]
    thread_count: int
    """The maximum number of threads that the launch will use."""
    blocks: tuple[tuple[CountedInstruction, ...], ...] = ()
    """The compiled kernel's basic blocks, split at calls."""
    branches: tuple[int, ...] = ()
    """For each conditional branch, the index in `blocks` of the block that it terminates."""
    pitch: int = 0
    row_capacity: int = 0
    """The maximum number of timesteps in a tile."""
    block_counts: list[Int64s] = field(default_factory=list)
    """For each thread that has started, its `Tile.block_counts`."""

    def count_block_executions(self) -> list[int]:
        """Return how often each block has been executed."""
        return sum_arrays(self.block_counts).tolist()

    @property
    def address_limit(self) -> int:
        """The smallest multiple of `1 << BLOCK_BITS` that is above every buffer."""
        end = max((buffer.address + buffer.size for buffer in self.buffers), default=0)
        return (end >> BLOCK_BITS) + 1 << BLOCK_BITS


class Tile(Record):
    """Consecutive timesteps of one work-group: a matrix with a row per timestep and a column per work-item.

    The tiles of a work-group arrive in order, on one thread.
    """

    group: int
    """The work-group's linear id, in which dimension 0 varies fastest."""
    work_item_count: int
    first_timestep: int
    """The timestep of row 0, counted from the start of the work-group and not reset at barriers."""
    timestep_count: int
    """The number of complete rows, which may be 0."""
    ending: int
    pitch: int
    accesses: Int64s
    """Indexed by `row * pitch + linear local id`. A row is valid for the ids in `range(begins[row], ends[row])`."""
    begins: Int32s
    ends: Int32s

    iterations: Int64s
    """With `needs_iterations`: for each entry of `accesses`, a hash of the iteration of every enclosing loop."""
    progress: Int64s
    """With `needs_iterations`: for each entry of `accesses`, a number that never decreases in one work-item.

    It increases with each iteration of an outermost loop, and from one such loop to the next. Accesses with the same
    site and iteration have the same value.
    """
    item_states: Int32s
    """Each work-item's state: negative once it has reached a barrier or its end. Later tiles may still hold its rows.
    """
    clocks: Int32s
    """For each work-item, the rows that it has written. Rows beyond the complete ones reappear in later tiles."""

    instructions: Int64s
    """For each work-item, the instructions that it has executed so far."""
    last_access: Int64s
    """At `GROUP_END`: for each work-item, the value of `instructions` after its last load or store instruction."""
    is_barrier_call: int
    """At `BARRIER`: 1 if the kernel calls `barrier`, and 0 if a collective function synchronises."""
    block_counts: Int64s
    """How often this thread has executed each of `Trace.blocks`."""
    lane_counts: Int64s
    """For a GPU target: `[block * pitch + linear local id]` is how often the work-item has executed the block."""
    bitmap_starts: Int64s
    """For each block, 0 or the index in `lane_counts` of its bitmaps: one for each `BITMAP_LANES` work-items."""
    outcomes: Int64s
    """Indexed by `branch * pitch + linear local id`: a 1 bit, then the branch's latest outcomes since the last barrier.
    """
    branches: Int32s
    """At `BARRIER` or `GROUP_END`: the `branch_count` branches that have executed since the previous barrier."""
    branch_count: int
    overflows: Int64s
    """`overflow_count` pairs: an index into `outcomes`, and the full word of 63 outcomes that was moved from there."""
    overflow_count: int


class Analysis:
    """A consumer of a launch's trace. It reads each tile on the thread that produced it."""

    consume_tile: ClassVar[Callable[..., int]]
    """A `staticmethod` of a native function that takes a thread's state and a tile. Returning 1 stops the launch."""
    native_dependencies: ClassVar[tuple[Callable[..., Any], ...]] = ()
    """The other native functions that the analysis calls, listed so that they are compiled and loaded together."""
    needs_iterations: ClassVar[bool] = False
    needs_order: ClassVar[bool] = False
    """Whether work-groups must run in ascending order, on one thread."""
    probe: Record | None = None
    """For an instrumented kernel, the record that its code reads. It is set when the first state is yielded."""

    def __init_subclass__(cls) -> None:
        loader.ENTRY_POINTS.update(cls.native_dependencies)

    def create_states(self, trace: Trace) -> Iterable[Record]:
        """Yield one state for each thread. A state is requested when its thread starts, so some are never requested."""
        raise NotImplementedError

    def end_thread(self, thread: int) -> None:
        """Finalise the state of `thread`. This runs on that thread, while others may still execute work-groups."""

    def get_group_metrics(self) -> dict[str, np.ndarray]:
        """Return each sampled work-group's values of the metrics that a sample estimates, after `build_result`."""
        return {}

    def build_result(self) -> Any:
        """Merge the threads' states into the result."""
        raise NotImplementedError

    def make_checkpoint(self) -> Callable[[], None]:
        """Return a function that discards a run, so that `create_states` can be called again.

        It truncates each list attribute to its present length. An analysis that keeps its threads' states in any other
        way must create them in `create_states`.
        """
        lengths = [(value, len(value)) for value in vars(self).values() if isinstance(value, list)]

        def discard_run() -> None:
            for items, length in lengths:
                del items[length:]

        return discard_run
