"""Compiles `@native` entry points in parallel, in worker processes that run `backend.py`."""

import contextlib
import os
import pickle
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Set
from typing import Any

from aiwc_simulator import processes, threads

type Function = Callable[..., Any]

_MAX_WORKER_COUNT = 8
"""With this many workers, the largest entry point alone determines the elapsed time."""


def _count_bytecode_bytes(functions: Set[Function]) -> int:
    return sum(len(function.__code__.co_code) for function in functions)


def compile_entries(
    callees: Mapping[Function, Set[Function]],
    on_compiled: Callable[[Function, bytes], object],
    on_progress: Callable[[int, int], object],
) -> None:
    """Pass each key of `callees` and its object file to `on_compiled`. Its value has all the functions that it reaches.

    `on_progress` takes the percentage that is complete, and 100.
    """
    sizes = {entry: _count_bytecode_bytes(functions) for entry, functions in callees.items()}
    pending, completed_sizes = list(callees), list[int]()
    translated: dict[subprocess.Popen[bytes], set[Function]] = {}
    lock = threading.Lock()

    def take_entry(process: subprocess.Popen[bytes]) -> Function | None:
        """Return a large entry point. A worker translates a callee once, so avoid those of the other workers."""
        with lock:
            if not pending:
                return None
            foreign = set().union(*translated.values()) - translated[process]
            entry = max(pending, key=lambda entry: sizes[entry] - 3 * _count_bytecode_bytes(callees[entry] & foreign))
            pending.remove(entry)
            translated[process] |= callees[entry]
            return entry

    def drive_worker(process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        while entry := take_entry(process):
            try:
                os.write(process.stdin.fileno(), f"{entry.__module__}:{entry.__name__}\n".encode())
                code = pickle.load(process.stdout)
            except BrokenPipeError, EOFError, pickle.UnpicklingError:
                error_file.seek(0)
                details = error_file.read().decode(errors="replace")
                raise RuntimeError(f"Numba could not compile {entry.__name__}:\n{details}") from None
            on_compiled(entry, code)
            completed_sizes.append(sizes[entry])

    def kill_workers() -> None:
        for process in translated:
            process.kill()

    # Numba's settings are global and come from the environment, so it runs in separate processes.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_OPT": "0", "NUMBA_LOOP_VECTORIZE": "0"}
    with contextlib.ExitStack() as stack:
        error_file = stack.enter_context(tempfile.TemporaryFile())
        for _ in range(min(threads.count_available_cpus(), len(pending), _MAX_WORKER_COUNT)):
            pipe = subprocess.PIPE
            process = processes.start_worker(
                "aiwc_simulator.native.backend", environment=environment, stdin=pipe, stdout=pipe, stderr=error_file
            )
            translated[stack.enter_context(process)] = set()
            stack.callback(process.kill)
        threads.run_on_threads(
            drive_worker,
            translated,
            poll=lambda: on_progress(100 * sum(completed_sizes) // sum(sizes.values()), 100),
            stop=kill_workers,
        )
