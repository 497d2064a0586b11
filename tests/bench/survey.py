"""Times every command on each launch: `python -m tests.bench.survey [--api] [--only COMMAND...] -- LAUNCH...`.

A command runs as a whole process, and its kernel is not in the cache. With `--api`, the time is that of the second of
two Python calls, and `check` includes measuring its baseline.
A dash marks a command that refuses the launch, as `offload` does if it has no records.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import aiwc
from tests.bench.peers import AIWC, measure_best_seconds

TIMEOUT_SECONDS = 60
CALLS = {
    "characterise": aiwc.characterise,
    "characterise --lines": lambda launch: aiwc.characterise(launch, lines=True),
    "characterise --gpu h100": lambda launch: aiwc.characterise(launch, gpus=["h100"]),
    "sanitize": aiwc.sanitize,
    "compare": aiwc.compare,
    "tune": aiwc.tune,
    "check --baseline base.json --update": lambda launch: aiwc.check(
        launch, baseline=aiwc.characterise(launch, traffic=True)
    ),
    "sweep": lambda launch: aiwc.sweep([launch]),
    "trace -o trace.parquet": lambda launch: aiwc.trace(launch, "trace.parquet"),
    "plot -o plot.png": lambda launch: aiwc.plot(aiwc.characterise(launch), path="plot.png"),
    "report -o report.html": lambda launch: aiwc.report(launch, path="report.html"),
    "verify": aiwc.verify,
    "rewrite": lambda launch: aiwc.rewrite(aiwc.resolve(launch)),
    "offload": aiwc.offload,
}


def time_command(command, launch, cache_template):
    shutil.copytree(cache_template, "cache")
    start = time.perf_counter()
    try:
        process = subprocess.run(
            [*AIWC, *command.split(), launch],
            capture_output=True,
            env=os.environ | {"XDG_CACHE_HOME": str(Path("cache").absolute())},
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f">{TIMEOUT_SECONDS}"
    return "-" if process.returncode == aiwc.InputError.exit_code else f"{time.perf_counter() - start:.1f}"


def time_call(command, launch):
    try:
        return f"{measure_best_seconds(lambda: CALLS[command](launch), repeats=1):.2f}"
    except aiwc.AiwcError:
        return "-"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("launches", nargs="+", type=lambda text: str(Path(text).resolve()) if "." in text else text)
    parser.add_argument("--api", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""], metavar="COMMAND", help="the end of a column's title")
    options = parser.parse_args()
    titles = {command: command.split(" -o")[0].split(" --baseline")[0].split("characterise ")[-1] for command in CALLS}
    commands = [command for command, title in titles.items() if title.endswith(tuple(options.only))]
    print(f"| launch | {' | '.join(titles[command] for command in commands)} |\n|---|{'--:|' * len(commands)}")
    with tempfile.TemporaryDirectory() as cache_template:
        if not options.api:
            environment = os.environ | {"XDG_CACHE_HOME": cache_template}
            subprocess.run([*AIWC, "characterise", "matmul/simple"], env=environment, capture_output=True, check=True)
        for launch in options.launches:
            cells = []
            for command in commands:
                with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
                    cells.append(
                        time_call(command, launch) if options.api else time_command(command, launch, cache_template)
                    )
            print(f"| {'/'.join(Path(launch).with_suffix('').parts[-2:])} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
