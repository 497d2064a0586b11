"""Times `aiwc run` beside `oclgrind`, which measures nothing.

python -m tests.bench.capture                    # 2,000 small launches: the fixed cost of each
python -m tests.bench.capture -- PROGRAM ARGS... # any program, in the working directory, with a cold kernel cache
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from tests.bench.peers import AIWC, run_process
from tests.support.host_program import N, build_host_program

LAUNCH_COUNT = 2000


def run_under_aiwc(command):
    """Return the usage, and the number of measured launches."""
    with tempfile.TemporaryDirectory() as output_directory:
        usage = run_process([*AIWC, "run", "--out", output_directory, "--", *command])
        return usage, len(json.loads(Path(output_directory, "results.json").read_text()))


def time_small_launches():
    with tempfile.TemporaryDirectory() as directory:
        program = build_host_program(directory)
        commands = [[program, "many", str(count), str(N)] for count in (1, LAUNCH_COUNT + 1)]
        run_under_aiwc(commands[0])  # Fills the code caches.
        (one, _), (many, measured_count) = map(run_under_aiwc, commands)
        assert measured_count == LAUNCH_COUNT + 1
        peer = run_process(["oclgrind", *commands[1]])
    print(f"{LAUNCH_COUNT:,} launches of {N} work-items: aiwc run {many.seconds:.2f} s, oclgrind {peer.seconds:.2f} s")
    print(f"each further launch: {(many.seconds - one.seconds) / LAUNCH_COUNT * 1000:.2f} ms")
    print(f"peak memory: {one.peak_megabytes:.0f} MB with one launch, {many.peak_megabytes:.0f} MB with all")


def time_program(command):
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["XDG_CACHE_HOME"] = cache_directory
        # These compile the native functions and the layer, and fill the OpenCL runtime's own cache.
        run_process([*AIWC, "characterise", "matmul/simple"])
        run_process([*AIWC, "run", "--out", Path(cache_directory, "results"), "--", "true"])
        run_process(command)
        (cold, _), (warm, measured_count) = run_under_aiwc(command), run_under_aiwc(command)
        alone, peer = run_process(command), run_process(["oclgrind", *command])
    print(f"{' '.join(command)}: by itself {alone.seconds:.2f} s, oclgrind {peer.seconds:.2f} s")
    for title, usage in ("cold", cold), ("warm", warm):
        speedup = (peer.seconds - alone.seconds) / (usage.seconds - alone.seconds)
        print(
            f"aiwc run, {title} cache, {measured_count:,} launches: {usage.seconds:.2f} s, "
            f"{speedup:.1f}x without the program's own time"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", nargs="*")
    if command := parser.parse_args().command:
        time_program(command)
    else:
        time_small_launches()
