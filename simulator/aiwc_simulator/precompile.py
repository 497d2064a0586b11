"""Compiles kernels into the cache in worker processes, ahead of the process that needs them.

That process compiles whatever no worker has begun, so a job that fails or is skipped only costs time.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple
lazy import tempfile

from aiwc_simulator import cache, processes
from aiwc_simulator.errors import AiwcError
from aiwc_simulator.program import Kernel, compile_program
from aiwc_simulator.source import Source
lazy from aiwc_simulator.targets.compilation import VendorKernel
lazy from aiwc_simulator.targets.resources import Vendor

MIN_IR_BYTES = 1 << 17
"""If the jobs' programs have less IR in total, compiling takes about as long as starting a worker."""
_MAX_WORKER_COUNT = 8


class CompileJob(NamedTuple):
    """A kernel of standard OpenCL C, as an estimate needs it for `vendor`, or else as tagged code."""

    source: Source
    options: tuple[str, ...]
    kernel: str
    vendor: "Vendor | None"  # noqa: UP037 (NamedTuple would resolve the lazy import)


class _WorkerPool(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.workers: list[subprocess.Popen[bytes]] = []

    def submit_jobs(self, jobs: Sequence[CompileJob], worker_count: int) -> None:
        """Give all jobs to each worker, in a file: a busy worker would block a large write to its pipe."""
        while len(self.workers) < worker_count:
            null = subprocess.DEVNULL
            worker = processes.start_worker(__name__, os.getpid(), stdin=subprocess.PIPE, stdout=null, stderr=null)
            self.workers.append(self.enter_context(worker))
            self.callback(worker.kill)
        job_file = self.enter_context(tempfile.NamedTemporaryFile(dir=cache.get_directory(), suffix=".part"))  # noqa: SIM115
        pickle.dump(jobs, job_file)
        job_file.flush()
        for worker in self.workers:
            assert worker.stdin
            with contextlib.suppress(BrokenPipeError):
                os.write(worker.stdin.fileno(), f"{Path(job_file.name).name}\n".encode())


_pool: ContextVar[_WorkerPool | None] = ContextVar("pool", default=None)


@contextlib.contextmanager
def precompilation_scope() -> Iterator[None]:
    """Let `precompile_jobs` start workers, which are killed when the outermost such block ends."""
    if _pool.get():
        yield
        return
    with _WorkerPool() as pool, _pool.set(pool):
        yield


def precompile_jobs(jobs: Sequence[CompileJob], ir_bytes: int, thread_count: int) -> None:
    """Start on `jobs`, whose programs each have about `ir_bytes` of IR.

    They are in the order in which the caller will need them, and the workers start from the other end.
    """
    pool, worker_count = _pool.get(), min(thread_count - 1, len(jobs) - 1, _MAX_WORKER_COUNT)
    if pool and worker_count > 0 and (pool.workers or ir_bytes * len(jobs) >= MIN_IR_BYTES) and cache.is_writable():
        with contextlib.suppress(OSError):
            pool.submit_jobs(jobs[:0:-1], worker_count)


def is_unclaimed(kernel: Kernel, vendor: Vendor | None) -> bool:
    """Return whether no process has compiled `kernel` for `vendor`, or is doing so."""
    return not (VendorKernel(kernel.program, kernel.name, vendor) if vendor else kernel).is_claimed()


def run_job(job: CompileJob) -> None:
    kernel = compile_program(job.source, job.options).get_kernel(job.kernel)
    if is_unclaimed(kernel, job.vendor):
        if job.vendor:
            (kernel := VendorKernel(kernel.program, kernel.name, job.vendor)).get_profile()
        kernel.compile_code(tagged=True, trace_only=bool(job.vendor))[1].load_address()


if __name__ == "__main__":
    processes.exit_with_parent(int(sys.argv[1]))
    for line in sys.stdin:
        for job in pickle.loads((cache.get_directory() / line.strip()).read_bytes()):
            with contextlib.suppress(AiwcError):
                run_job(job)
