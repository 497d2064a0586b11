"""Times every case with CuPy and reads its counters with Nsight Compute. It runs on Python 3.12, without aiwc."""

import argparse
import csv
import functools
import importlib
import pickle
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from reports.device_timing.cases import CASES, Case

REPETITIONS = 9
COUNTERS = {
    "profiled_time_ns": "gpu__time_duration.sum",
    "cycles": "sm__cycles_elapsed.max",
    "dram_read_sectors": "dram__sectors_read.sum",
    "dram_write_sectors": "dram__sectors_write.sum",
    "l2_read_sectors": "lts__t_sectors_srcunit_tex_op_read.sum",
    "l2_write_sectors": "lts__t_sectors_srcunit_tex_op_write.sum",
    "l2_atomic_sectors": "lts__t_sectors_srcunit_tex_op_red.sum",
    "global_load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "global_store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1_passes": "l1tex__data_pipe_lsu_wavefronts.sum",
    "local_load_passes": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "local_store_passes": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
    "private_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    "warp_instructions": "smsp__inst_executed.sum",
    "occupancy_percent": "sm__warps_active.avg.pct_of_peak_sustained_active",
}


@functools.cache
def import_cupy() -> Any:
    return importlib.import_module("cupy")


def get_module_path(directory: Path, source_path: Path, layout: str) -> Path:
    return directory / f"{source_path.stem}-{layout.replace(':', '')}.cubin"


def pack_argument(name: str, dtype: np.dtype, declared: dict[str, Any]) -> Any:
    """Return the value of a rewritten kernel's parameter, from the arguments of the declared kernel."""
    if name in declared:
        return declared[name] if np.ndim(declared[name]) else dtype.type(declared[name])
    buffer, part = name.split("_", 1)
    records = declared[buffer]
    if part == "stride":
        return dtype.type(len(records))
    if part == "blocks":
        blocks = np.zeros(len(records) // dtype[0].shape[-1], dtype)
        for field in dtype.names:
            values = records[field]
            blocks[field] = np.moveaxis(values.reshape(len(blocks), -1, *values.shape[1:]), 1, -1)
        return blocks
    if part in records.dtype.names:
        return records[part].T
    field, component = part.rsplit("_", 1)
    return records[field][:, int(component)]


def prepare_case(case: Case, directory: Path) -> tuple[Any, Callable[[], None], Callable[[], None]]:
    """Return the kernel, a function that launches it, and a function that restores its buffers."""
    cupy, step, path = import_cupy(), case.create_step(), get_module_path(directory, case.path, case.layout)
    kernel = cupy.RawModule(path=str(path)).get_function(step.kernel)
    arguments, originals = [], []
    for name, dtype in pickle.loads(path.with_suffix(".pickle").read_bytes())[step.kernel].items():
        value = pack_argument(name, dtype, dict(step.args))
        if name in ("box", "cells"):
            value = np.frombuffer(value.tobytes(), [("components", value.dtype, 4)])
        elif np.ndim(value):
            value = cupy.asarray(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
            originals.append((value, value.copy()))
        arguments.append(value)
    grid = tuple(size // local for size, local in zip(step.global_size, step.local_size, strict=True))

    def restore_buffers() -> None:
        for buffer, original in originals:
            buffer[:] = original

    return kernel, functools.partial(kernel, grid, step.local_size, tuple(arguments)), restore_buffers


def time_launches(launch: Callable[[], None], restore_buffers: Callable[[], None], count: int) -> list[float]:
    """Return the microseconds per launch of `count` consecutive launches, for each repetition."""
    cupy, times = import_cupy(), []
    flushed = cupy.zeros(1 << 28, np.float32)
    for _ in range(REPETITIONS):
        restore_buffers()
        # This read evicts the L2 cache, and keeps the GPU busy until the launches are enqueued.
        flushed.sum()
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        for _ in range(count):
            launch()
        end.record()
        end.synchronize()
        times.append(1000 * cupy.cuda.get_elapsed_time(start, end) / count)
    return times


def time_case(case: Case, directory: Path) -> dict[str, Any]:
    kernel, launch, restore_buffers = prepare_case(case, directory)
    cold, repeated = time_launches(launch, restore_buffers, 1), time_launches(launch, restore_buffers, 8)
    lower, median, upper = statistics.quantiles(cold)
    return {
        "device": import_cupy().cuda.runtime.getDeviceProperties(0)["name"].decode(),
        "case": case.name,
        "time_us": round(median, 2),
        "time_iqr_us": round(upper - lower, 2),
        "repeated_time_us": round(statistics.median(repeated), 2),
        "register_count": kernel.num_regs,
        "private_bytes": kernel.local_size_bytes,
    }


def read_counters(directory: Path, log_path: Path) -> list[dict[str, str]]:
    """Run every case once under Nsight Compute, and return the counters in the order of `CASES`."""
    options = "--clock-control none --profile-from-start off --csv --page raw --print-units base"
    command = [sys.executable, "-m", "reports.device_timing.measure", directory, log_path, "--profile"]
    metrics = ",".join(COUNTERS.values())
    subprocess.run(["ncu", *options.split(), "--metrics", metrics, "--log-file", log_path, *command], check=True)
    _units, *rows = csv.DictReader(line for line in log_path.read_text().splitlines() if line.startswith('"'))
    return [{name: row[metric].replace(",", "") for name, metric in COUNTERS.items()} for row in rows]


def write_rows(path: Path, rows: list[dict[str, Any]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the output directory of translate.py")
    parser.add_argument("output_path", type=Path, help="the CSV file to write")
    parser.add_argument("--profile", action="store_true", help="only launch each case once, for Nsight Compute")
    options = parser.parse_args()
    rows = []
    for case in CASES.values():
        if options.profile:
            _, launch, _ = prepare_case(case, options.directory)
            import_cupy().cuda.runtime.profilerStart()
            launch()
            import_cupy().cuda.runtime.profilerStop()
        else:
            rows.append(time_case(case, options.directory))
            write_rows(options.output_path, rows)
    if not options.profile:
        counters = read_counters(options.directory, options.output_path.with_suffix(".log"))
        write_rows(options.output_path, [row | values for row, values in zip(rows, counters, strict=True)])


if __name__ == "__main__":
    main()
