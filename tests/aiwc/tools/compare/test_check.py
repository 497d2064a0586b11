import json

import pytest

import aiwc
from tests.support.command_line import run_aiwc


@pytest.fixture
def check(tmp_path):
    """A kernel whose sectors grow with its stride, and a baseline at a stride of 2."""
    (path := tmp_path / "k.cl").write_text("kernel void k(global int *a) { a[STRIDE * get_global_id(0)] = 1; }")

    def run_check(stride, *arguments):
        launch = path, "-g", 64, "-l", 32, f"-DSTRIDE={stride}"
        return run_aiwc("check", *launch, "--baseline", tmp_path / "base.json", *arguments)

    assert run_check(2, "--update").exit_code == 0
    return run_check


@pytest.mark.parametrize(
    ("stride", "arguments", "exit_code"),
    [
        (1, [], 0),
        (2, ["--threshold", "0"], 0),
        (3, [], 1),
        (3, ["--threshold", "50%"], 0),
        (3, ["--threshold", "50%", "--metric", "sectors=49%"], 1),
        (3, ["--metric", "writes"], 0),
        (3, ["--metric", "psl"], 1),
    ],
)
def test_it_exits_with_1_past_the_threshold(check, stride, arguments, exit_code):
    assert check(stride, *arguments).exit_code == exit_code


def test_it_shows_the_change(check):
    assert "WORSE  k  sectors: 16 -> 24 (+50.0%; threshold 5%)" in check(3).stdout
    assert json.loads(check(3, "--format", "json").stdout)[0]["regressed"]


@pytest.mark.parametrize(
    ("baseline", "arguments", "message"),
    [
        (None, ["--metric", "speed"], "unknown metric 'speed'"),
        (None, ["--threshold", "5"], "expected a percentage"),
        ('{"schema": 2}', [], "upgrade aiwc"),
        ('{"name": "left-pad"}', [], "is not a result of aiwc"),
    ],
)
def test_bad_input(check, tmp_path, baseline, arguments, message):
    if baseline:
        (tmp_path / "base.json").write_text(baseline)
    completed = check(2, *arguments)
    assert completed.exit_code == 2 and message in completed.stderr


def test_it_estimates_only_for_named_gpus(check, tmp_path):
    assert "estimates" not in json.loads((tmp_path / "base.json").read_text())[0]
    assert "name them with --gpu" in check(2, "--metric", "seconds").stderr
    assert "no estimate for a100" in check(2, "--gpu", "a100").stderr
    assert check(2, "--gpu", "a100", "--update").exit_code == 0
    assert "ok     k  a100_seconds: estimated" in check(2, "--gpu", "a100").stdout
    assert check(8, "--gpu", "a100", "--metric", "seconds=50%").exit_code == 1


def test_from_python():
    size = {"params": {"size": 32}}
    tiled = aiwc.characterise("matmul/coalescedA", traffic=True, **size)
    assert aiwc.check("matmul/coalescedA", baseline=tiled, **size)
    worse = aiwc.check("matmul/simple", baseline=tiled, **size).regressions
    assert [change.metric for change in worse] == ["sectors", "cache_lines"]
