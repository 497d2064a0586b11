"""Streams a launch's accesses to a Parquet file."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from aiwc.compiler.compile import compilation_scope
from aiwc.execution.runner import prepare_layout
from aiwc.launches.extents import find_interval
from aiwc.launches.resolve import LaunchLike, resolve_launch
from aiwc.model.keywords import LaunchKeywords, accept_keywords
from aiwc.model.options import resolve_options
from aiwc.profiling.provenance import describe_launch
from aiwc.support.files import FilePath, atomic_write, write_arrays
from aiwc_simulator.native import Callback, Int32s, Int64s, Record, allocate_zeros, native
from aiwc_simulator.native.primitives import call
from aiwc_simulator.trace import ADDRESS_BITS, ADDRESS_MASK, Analysis, Tile, Trace, TraceBuffer

FORMAT = 1
_ROW_GROUP_SIZE = 1 << 20
_STRING_TYPE = pa.dictionary(pa.int32(), pa.string())
COLUMNS = pa.schema(
    pa.field(name, column_type, nullable=False)
    for name, column_type in {
        "group": pa.int64(),
        "work_item": pa.int32(),
        "timestep": pa.int64(),
        "space": _STRING_TYPE,
        "buffer": _STRING_TYPE,
        "offset": pa.int64(),
        "size": pa.int32(),
        "access": _STRING_TYPE,
        "file": _STRING_TYPE,
        "line": pa.int32(),
    }.items()
)


class RowBuffer(Record):
    count: int
    flush: int
    starts: Int64s
    """The start of each address interval that belongs to one buffer, between two sentinels."""
    bases: Int64s
    """The base address of each interval's buffer."""
    group: Int64s
    work_item: Int32s
    timestep: Int64s
    site: Int32s
    interval: Int32s
    offset: Int64s


@native
def append_rows(rows: RowBuffer, tile: Tile) -> int:
    interval = 0
    for timestep in range(tile.timestep_count):
        if rows.count + tile.work_item_count > _ROW_GROUP_SIZE and call(rows.flush, 0, 0):
            return 1
        row = rows.count
        for item in range(tile.begins[timestep], tile.ends[timestep]):
            access = tile.accesses[timestep * tile.pitch + item]
            address = access & ADDRESS_MASK
            if address:
                interval = find_interval(rows.starts, address, interval)
                rows.group[row] = tile.group
                rows.work_item[row] = item
                rows.timestep[row] = tile.first_timestep + timestep
                rows.site[row] = access >> ADDRESS_BITS
                rows.interval[row] = interval
                rows.offset[row] = address - rows.bases[interval]
                row += 1
        rows.count = row
    return 0


def _partition_addresses(buffers: Sequence[TraceBuffer]) -> dict[int, TraceBuffer]:
    """Return the buffer of each interval, by start address.

    Overlapping bytes belong to the buffer that starts first.
    """
    intervals, covered = {}, 0
    for buffer in sorted(buffers, key=lambda buffer: (buffer.address, -buffer.size)):
        if buffer.address + buffer.size > covered:
            intervals[max(covered, buffer.address)] = buffer
            covered = buffer.address + buffer.size
    return intervals


def _wrap_column(numbers: np.ndarray) -> pa.Array:
    """Wrap `numbers` as an Arrow array. `pa.array` would import pandas, which takes half a second."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, pa.py_buffer(numbers)])


def _make_column_lookup(values: list[Any], column_type: pa.DataType) -> Callable[[np.ndarray], pa.Array]:
    """Return a function from indices into `values` to a column."""
    if column_type != _STRING_TYPE:
        numbers = np.array(values, np.int32)
        return lambda indices: _wrap_column(numbers.take(indices))
    texts = [text.encode(errors="replace") for text in dict.fromkeys(values)]
    ends = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    dictionary = pa.StringArray.from_buffers(len(texts), pa.py_buffer(ends), pa.py_buffer(b"".join(texts)))
    codes = np.array([texts.index(text.encode(errors="replace")) for text in values], np.int32)
    return lambda indices: pa.DictionaryArray.from_arrays(_wrap_column(codes.take(indices)), dictionary, safe=False)


class ParquetAnalysis(Analysis):
    """Writes a row for each access, in order of group, timestep and work-item, and returns their number.

    `executor` encodes one row group while the simulator fills the next.
    """

    consume_tile = staticmethod(append_rows)
    needs_order = True

    def __init__(self, writer: pq.ParquetWriter, executor: Executor) -> None:
        self._writer, self._executor, self._row_count = writer, executor, 0
        self._pending_write: Future[None] | None = None

    def create_states(self, trace: Trace) -> Sequence[Record]:
        intervals = _partition_addresses(trace.buffers)
        site_columns: dict[str, list[Any]] = {
            "space": [str(site.space) for site in trace.sites],
            "size": [site.size for site in trace.sites],
            "access": ["write" if site.write else "read" for site in trace.sites],
            "file": [site.location.file for site in trace.sites],
            "line": [site.location.line for site in trace.sites],
        }
        self._site_lookups = {
            name: _make_column_lookup(values, COLUMNS.field(name).type) for name, values in site_columns.items()
        }
        names = [buffer.name for buffer in intervals.values()]
        self._buffer_lookup = _make_column_lookup(names[:1] + names, _STRING_TYPE)
        self._callback = Callback(lambda *_: self._flush_rows())
        self._rows = RowBuffer(
            flush=self._callback.address,
            starts=np.array([0, *intervals, ADDRESS_MASK + 1], np.int64),
            bases=np.array([0, *(buffer.address for buffer in intervals.values())], np.int64),
            **{name: allocate_zeros(_ROW_GROUP_SIZE) for name in ("group", "timestep", "offset")},
            **{name: allocate_zeros(_ROW_GROUP_SIZE, np.int32) for name in ("work_item", "site", "interval")},
        )
        return [self._rows]

    def _flush_rows(self) -> None:
        rows, count = self._rows, self._rows.count
        sites = rows.site[:count].astype(np.intp)
        columns = {name: lookup(sites) for name, lookup in self._site_lookups.items()}
        columns["buffer"] = self._buffer_lookup(rows.interval[:count])
        columns |= {
            name: _wrap_column(getattr(rows, name)[:count].copy())
            for name in ("group", "work_item", "timestep", "offset")
        }
        table = pa.Table.from_arrays([columns[name] for name in COLUMNS.names], schema=COLUMNS)
        self._wait_for_write()
        self._pending_write = self._executor.submit(self._writer.write_table, table)
        self._row_count += count
        rows.count = 0

    def _wait_for_write(self) -> None:
        if self._pending_write:
            self._pending_write.result()

    def build_result(self) -> int:
        self._callback.raise_pending_error()
        if self._rows.count:
            self._flush_rows()
        self._wait_for_write()
        return self._row_count


@accept_keywords(LaunchKeywords)
def trace(
    launch: LaunchLike,
    path: FilePath,
    *,
    kernel: str | None = None,
    layout: str = "aos",
    save_buffers: FilePath | None = None,
    **keywords: Unpack[LaunchKeywords],
) -> int:
    """Write each access of a launch as a row of a Parquet file, and return the number of rows.

    The keywords are those of `characterise`, except `lines` and `sample`. Memory does not grow with the trace.
    """
    options = resolve_options({"kernel": kernel, **keywords})
    with atomic_write(path) as temporary, compilation_scope():
        prepared = prepare_layout(resolve_launch(launch, options.launch, options.settings), layout, options.settings)
        metadata = {
            "format": FORMAT,
            "kernel": prepared.declared.kernel,
            "layout": prepared.layout,
            **describe_launch(prepared),
        }
        with (
            pq.ParquetWriter(
                temporary,
                COLUMNS.with_metadata({"aiwc": json.dumps(metadata)}),
                compression="zstd",
                use_dictionary=[field.name for field in COLUMNS if field.type == _STRING_TYPE],
                # The 32-bit columns repeat, so zstd compresses their plain values faster than they are delta-encoded.
                column_encoding={field.name: "DELTA_BINARY_PACKED" for field in COLUMNS if field.type == pa.int64()},
                max_rows_per_page=_ROW_GROUP_SIZE,
                write_statistics=["group"],
                write_batch_size=1 << 14,
            ) as writer,
            ThreadPoolExecutor(1) as executor,
        ):
            execution = prepared.simulate([ParquetAnalysis(writer, executor)])
        buffers = prepared.finish_run((*prepared.build_warnings, *execution.warnings))
        if save_buffers:
            write_arrays(save_buffers, buffers)
    return execution.results[0]
