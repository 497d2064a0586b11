"""Whole-process times of the commands beside `import numba`, and the trace export beside Oclgrind."""

import functools
import sys
import tempfile
from pathlib import Path

import aiwc
from tests.bench.peers import AIWC, measure_best_seconds, measure_oclgrind_seconds, run_process

SMALL = "matmul/simple --param size=32"
CASES = Path(__file__).with_name("cases")


def time_process(command, directory):
    return measure_best_seconds(functools.partial(run_process, command, directory), repeats=3)


def main():
    with tempfile.TemporaryDirectory() as directory:
        peer = time_process([sys.executable, "-c", "import numba"], directory)
        print(f"{'import numba':45}{peer:7.2f} s")
        for arguments in "--help", "list", f"characterise {SMALL}", f"trace {SMALL}", f"plot {SMALL}":
            seconds = time_process([*AIWC, *arguments.split()], directory)
            print(f"{arguments:45}{seconds:7.2f} s {seconds / peer:6.2f} times import numba")
        for name in "simple.sim", "gather.sim":
            export = functools.partial(aiwc.trace, CASES / name, Path(directory, "trace.parquet"))
            rows, seconds = export(), measure_best_seconds(export, repeats=1)
            ratio = measure_oclgrind_seconds(CASES / name) / seconds
            print(f"{'trace ' + name:45}{seconds:7.2f} s {ratio:6.1f} times Oclgrind's speed, {rows:,} rows")


if __name__ == "__main__":
    main()
