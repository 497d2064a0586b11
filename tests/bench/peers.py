"""Timing of ourselves and of Oclgrind, shared by the benchmarks."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

AIWC = sys.executable, "-m", "aiwc"


class Usage(NamedTuple):
    seconds: float
    peak_megabytes: float


def run_process(command, cwd=None):
    """Run a command to its end, with its output dropped, and return its wall time and peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - start, usage.ru_maxrss / 1024)


def measure_oclgrind_seconds(sim_path, build_options=""):
    """Time `oclgrind-kernel`, which uses every core and measures nothing."""
    path = Path(sim_path)
    return run_process(["oclgrind-kernel", "--build-options", build_options, path.name], path.parent).seconds


def measure_best_seconds(function, repeats=5):
    """Return the best wall time of a few calls, after one that compiles the code."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
