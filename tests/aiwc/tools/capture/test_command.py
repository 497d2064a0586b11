"""`aiwc run` as a command: its files, its streams, and how it ends."""

import csv
import json
import resource
import signal
import subprocess
import sys

import pytest

import aiwc
from tests.support.command_line import run_aiwc
from tests.support.host_program import N

pytestmark = pytest.mark.needs("pocl-opencl-icd", "opencl-c-headers", "g++")

COMMAND = [sys.executable, "-m", "aiwc", "run"]


def run_aiwc_process(directory, *arguments, **keywords):
    return subprocess.run(
        [*COMMAND, *arguments], cwd=directory, capture_output=True, text=True, timeout=120, **keywords
    )


def test_output_and_exit_code_pass_through_and_the_files_are_the_originals(host, tmp_path):
    completed = run_aiwc_process(tmp_path, "--", host, "transfers", "7")
    assert (completed.returncode, completed.stdout) == (7, "7\n")
    program_output, _, *rows = completed.stderr.splitlines()
    assert program_output == "to standard error"
    assert [row.split()[:5] for row in rows[:2]] == [["bump", "1", "1", "64", "128"], ["count", "1", "1", "64", "512"]]

    assert [result.metrics.writes for result in aiwc.load_results(tmp_path / "results.json")] == [N, 7 * N]
    metrics = list(csv.reader((tmp_path / "aiwc_count_0.csv").read_text().splitlines()))
    assert metrics[0] == ["metric", "category", "count"]
    assert ["Work-items", "Parallelism", str(N)] in metrics
    assert (tmp_path / "aiwc_memory_transfers_0.csv").read_text().splitlines() == [
        "metric,kernel,count",
        "transfer: host to device,bump,2",
        "transfer: device to host,bump,1",
        "transfer: device to host,count,3",
    ]


def test_earlier_results_are_never_overwritten(host, tmp_path):
    out = tmp_path / "new" / "résultats 1"
    assert run_aiwc("run", "--out", out, host, "many", 2, N).exit_code == 0
    earlier = {path.name: path.read_bytes() for path in out.iterdir()}
    assert "results_1.json" in run_aiwc("run", "--out", out, host, "many", 1, N).stderr
    later = {path.name: path.read_bytes() for path in out.iterdir()}
    assert later.items() > earlier.items()
    assert later.keys() - earlier.keys() == {"results_1.json", "aiwc_count_2.csv", "aiwc_memory_transfers_1.csv"}


def test_json_format_prints_the_results_with_estimates(host, tmp_path):
    completed = run_aiwc("run", "--out", tmp_path, "--format", "json", "--gpu", "h100", host, "many", 2, N)
    assert [result["estimates"][0]["gpu"] for result in json.loads(completed.stdout)] == ["h100"] * 2


def test_a_failed_write_is_reported_and_leaves_valid_results(host, tmp_path):
    run_aiwc_process(tmp_path, "--out", "first", host, "many", "1", str(N))  # Fills the caches, which have large files.
    completed = run_aiwc_process(
        tmp_path,
        host,
        "many",
        "1000",
        str(N),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2),
    )
    assert completed.returncode == 2
    assert "cannot write in .: File too large" in completed.stderr
    assert 0 < len(aiwc.load_results(tmp_path / "results.json")) < 1000


def test_a_crash_keeps_the_launches_so_far(host, tmp_path):
    completed = run_aiwc_process(tmp_path, host, "crash")
    assert completed.returncode == -signal.SIGKILL
    assert "ended by signal 9" in completed.stderr
    assert [result["metrics"]["writes"] for result in json.loads((tmp_path / "results.json").read_text())] == [N, 2 * N]


@pytest.mark.parametrize(("signal_number", "expected"), [(signal.SIGTERM, 42), (signal.SIGINT, -signal.SIGINT)])
def test_a_signal_reaches_the_program_and_interrupts_a_long_simulation(host, tmp_path, signal_number, expected):
    with subprocess.Popen(
        [*COMMAND, host, "endless"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "launched\n"
        process.send_signal(signal_number)
        _, summary = process.communicate(timeout=60)
    assert process.returncode == expected
    assert "endless, launch 0: not measured: a signal interrupted it" in summary, summary
    assert [result.kernel for result in aiwc.load_results(tmp_path / "results.json")] == ["count"]


def test_a_difference_from_the_device_fails_the_check(host, tmp_path):
    completed = run_aiwc("run", "--out", tmp_path, "--check", host, "differ")
    assert completed.exit_code == 1
    assert "width, launch 0: differs from the device: n" in completed.stderr


def test_input_passes_through_and_no_launch_is_explained(host, tmp_path):
    completed = run_aiwc_process(tmp_path, "cat", "-n", input="text\n")
    assert (completed.returncode, completed.stdout.split()) == (0, ["1", "text"])
    assert "No kernel launch was seen, and the program never loaded" in completed.stderr
    assert "though the program called OpenCL" in run_aiwc("run", "--out", tmp_path, host, "nothing").stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["./missing"], "cannot run ./missing: No such file"),
        (["--launches", "x", "true"], "the launches are 'x'"),
        (["--check", "--sample", "4", "true"], "cannot be checked"),
        (["--out", "/dev/null/below", "true"], "cannot write in"),
        ([], "Missing argument"),
    ],
)
def test_bad_input(arguments, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    completed = run_aiwc("run", *arguments)
    assert completed.exit_code == 2
    assert expected in completed.stderr
    assert not list(tmp_path.iterdir())
