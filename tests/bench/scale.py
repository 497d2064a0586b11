"""Time and peak memory as the trace grows, and the cost of starting: `python -m tests.bench.scale`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench.peers import AIWC, run_process

CASES = Path(__file__).with_name("cases")


def get_multiply_arguments(size):
    return "characterise", "matmul/simple", "--param", f"size={size}"


def get_nbody_arguments(bodies_read):
    return "characterise", CASES / "mixed.cl", "-k", "nbody", "-g", "8192", "-l", "64", "--arg", f"n={bodies_read}"


def print_row(title, *command, repeats=1):
    seconds, megabytes = min(run_process([str(word) for word in command]) for _ in range(repeats))
    print(f"| {title} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


def main():
    print("| whole process | seconds | peak MB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        print_row("the first run, with an empty cache", *AIWC, "characterise", "matmul/simple")
        print_row('`python -c "import numba"`', sys.executable, "-c", "import numba", repeats=3)
        print_row("`aiwc list`", *AIWC, "list", repeats=3)
        print_row("a 256 x 256 multiply", *AIWC, "characterise", "matmul/simple", repeats=3)
        print_row(
            "a 1024 x 1024 multiply, 2.1 billion accesses",
            *AIWC,
            "characterise",
            "matmul/simple",
            "--param",
            "size=1024",
        )
        print_row("`stream.sim`", *AIWC, "characterise", CASES / "stream.sim", repeats=2)
        for count in (8192, 81920):
            print_row(
                f"N-body, {8192 * count / 1e6:.0f} million accesses", *AIWC, *get_nbody_arguments(count), repeats=2
            )
        print_row(
            "a 2048 x 2048 multiply, 17 billion accesses",
            *AIWC,
            "characterise",
            "matmul/simple",
            "--param",
            "size=2048",
        )
        command = [*AIWC, *get_multiply_arguments(2048), "--format", "json"]
        reads = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["metrics"]["reads"]
        print(f"\nThe 2048 x 2048 multiply made {reads:,} reads, and 2 n^3 is {2 * 2048**3:,}.")


if __name__ == "__main__":
    main()
