"""Worker processes compile kernels into the cache."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from aiwc_simulator import cache, precompile
from aiwc_simulator.precompile import CompileJob, is_unclaimed, precompilation_scope, precompile_jobs
from aiwc_simulator.program import compile_program
from aiwc_simulator.source import Source

SOURCE = Source("kernel void k(global int *a) { a[get_global_id(0)] = 19; }")
JOBS = [CompileJob(SOURCE, (), "k", vendor) for vendor in ("nvidia", "amd", None)]


@pytest.fixture
def workers(monkeypatch, tmp_path):
    """Return the list of the processes that start, with an empty cache."""
    processes, popen = [], subprocess.Popen

    def start_process(command, **keywords):
        process = popen(command, **keywords)
        processes.extend([process] * (precompile.__name__ in command))
        return process

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(subprocess, "Popen", start_process)
    return processes


def test_worker_compiles_all_but_the_first_job_despite_a_bad_one(workers):
    kernel = compile_program(SOURCE).get_kernel()
    assert all(is_unclaimed(kernel, job.vendor) for job in JOBS)
    with precompilation_scope():
        precompile_jobs([*JOBS, CompileJob(Source("not OpenCL"), (), "k", None)], precompile.MIN_IR_BYTES, 2)
        (worker,) = workers
        worker.stdin.close()
        assert worker.wait(60) == 0
    assert [is_unclaimed(kernel, job.vendor) for job in JOBS] == [True, False, False]
    assert not list(cache.get_directory().glob("*.*"))


def test_workers_end_with_the_outermost_block(workers):
    with pytest.raises(KeyError), precompilation_scope():
        with precompilation_scope():
            precompile_jobs(JOBS, precompile.MIN_IR_BYTES, 8)
        assert [worker.poll() for worker in workers] == [None, None]
        raise KeyError
    assert None not in [worker.returncode for worker in workers]


@pytest.mark.parametrize(("ir_bytes", "thread_count"), [(1000, 2), (precompile.MIN_IR_BYTES, 1)])
def test_small_kernels_and_one_thread_start_no_worker(workers, ir_bytes, thread_count):
    with precompilation_scope():
        precompile_jobs(JOBS, ir_bytes, thread_count)
        assert not workers


def test_concurrent_builders_share_one_build(workers):
    cache.get_directory().mkdir()
    builds = []

    def build_entry():
        builds.append(cache.is_claimed("key"))
        time.sleep(0.1)
        return "value"

    with ThreadPoolExecutor(2) as executor:
        values = list(executor.map(cache.load_or_build, ["key"] * 2, [build_entry] * 2))
    assert (values, builds) == (["value"] * 2, [True])
