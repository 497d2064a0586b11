"""Runs a module of this project in a worker process."""

import os
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
lazy import subprocess

_POLL_SECONDS = 0.1


def start_worker(
    module: str, *arguments: object, environment: Mapping[str, str] | None = None, **options: Any
) -> subprocess.Popen[bytes]:
    """Start `python -m module`, which imports the same modules as this process. `options` are those of `Popen`."""
    variables = {
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "OPENBLAS_NUM_THREADS": "1",  # NumPy would start a thread for each core, and these spin at first.
    }
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, env={**(environment or os.environ), **variables}, **options)


def exit_with_parent(parent_pid: int) -> None:
    """Make this process exit soon after the process `parent_pid` has died."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()
