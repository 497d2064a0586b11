"""Executors for the points of a sweep: local worker processes, or a Dask cluster."""

import contextlib
import functools
import logging
import pickle
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from aiwc_simulator.errors import AiwcError, InputError
from aiwc_simulator.processes import start_worker

type TaskFunction = Callable[[], Any]

_CONNECT_TIMEOUT_SECONDS = 10

_log = logging.getLogger("aiwc")


class TaskExecutor(NamedTuple):
    submit: Callable[[TaskFunction], Future[Any]]
    """Submits a task. The future raises only if the task's process could not complete it."""
    get_capacity: Callable[[], int]
    """Returns the number of tasks that can run concurrently. It changes as workers join or leave a cluster."""
    is_remote: bool = False
    """Whether a task may see another file system."""


class WorkerDied(Exception):
    """A process ended in the middle of a task."""


class _WorkerProcess:
    """A process that runs one task at a time, so that a crash is attributable to one task.

    `multiprocessing` would import the caller's script again in each process, and so run an unguarded sweep again.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False

    def run(self, task: TaskFunction, working_directory: Path) -> Any:
        try:
            return self._run_once(task, working_directory)
        except WorkerDied:
            if self._stopped:
                raise
            # Retry once: the out-of-memory killer may have ended the process because of another task.
            return self._run_once(task, working_directory)

    def _run_once(self, task: TaskFunction, working_directory: Path) -> Any:
        if self._process is None or self._process.poll() is not None:
            self.close()
            # In a session of its own, the process does not get the terminal's Ctrl-C, and is ended by `stop` alone.
            self._process = start_worker(
                "aiwc.tools.sweep.worker", stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        process = self._process
        assert process.stdin and process.stdout
        try:
            pickle.dump((task, working_directory), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except EOFError, OSError, pickle.UnpicklingError:
            self.close()
            raise WorkerDied(f"its process ended with status {process.returncode}; it may need more memory") from None

    def stop(self) -> None:
        self._stopped = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


def _run_on_idle_worker(idle: list[_WorkerProcess], task: TaskFunction, working_directory: Path) -> Any:
    try:
        worker = idle.pop()
    except IndexError:
        worker = _WorkerProcess()
    try:
        return worker.run(task, working_directory)
    finally:
        idle.append(worker)


@contextlib.contextmanager
def start_local_runner(jobs: int) -> Iterator[TaskExecutor]:
    workers, threads, working_directory = [_WorkerProcess() for _ in range(jobs)], ThreadPoolExecutor(jobs), Path.cwd()
    idle = list(workers)
    try:
        yield TaskExecutor(
            lambda task: threads.submit(_run_on_idle_worker, idle, task, working_directory), lambda: jobs
        )
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
        threads.shutdown()
        for worker in workers:
            worker.close()


_idle_node_workers: list[_WorkerProcess] = []


def run_aiwc_point(task: TaskFunction, working_directory: Path) -> Any:
    """Run `task` on a Dask worker, in a subprocess, so that its working directory affects no other Dask task."""
    return _run_on_idle_worker(_idle_node_workers, task, working_directory)


@contextlib.contextmanager
def connect_cluster(address: str) -> Iterator[TaskExecutor]:
    """Use an existing scheduler. When a worker dies, Dask gives its tasks to another."""
    try:
        import distributed
    except ImportError:
        raise InputError("a scheduler needs Dask: install aiwc with its `cluster` extra") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def get_capacity() -> int:
        with contextlib.suppress(OSError):
            if client.status == "running":
                return sum(client.nthreads().values())
        raise AiwcError(f"lost the Dask scheduler at {address}; run the sweep again to resume it")

    with client:
        if not get_capacity():
            _log.warning("the scheduler at %s has no workers yet; waiting for one", address)
        executor, working_directory = client.get_executor(pure=False), Path.cwd()
        # As a `partial`, the task is opaque to Dask, which would look for its own keys inside a tuple.
        yield TaskExecutor(
            lambda task: executor.submit(run_aiwc_point, functools.partial(task), working_directory),
            get_capacity,
            is_remote=True,
        )
