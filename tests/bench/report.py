"""The size of a report on two billion accesses, whose target is under 3 MB."""

import tempfile
from pathlib import Path

from tests.bench.peers import AIWC, run_process


def main():
    with tempfile.TemporaryDirectory() as directory:
        page = Path(directory, "report.html")
        usage = run_process([*AIWC, "report", "matmul/simple", "-p", "size=1024", "-o", page])
        print(f"report on a 1024 x 1024 multiply: {usage.seconds:.1f} s, {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
