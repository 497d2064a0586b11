"""Searches, the checks of their finalists, and the files that they write."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import aiwc
from aiwc.tools.tune.candidate import PortableLaunch
from aiwc.tools.tune.space import list_local_sizes
from tests.support.command_line import run_aiwc

LATTICE = """
kernel void relax(global const float *cells, global float *next) {
    int i = get_global_id(0);
    for (int q = 0; q < 8; q++) next[i * 8 + q] = 0.5f * cells[i * 8 + q] + 1;
}
"""
PARTICLES = """
typedef struct { float x, v, mass, charge, cold[12]; } particle;
kernel void drift(global particle *particles) { particles[get_global_id(0)].x += particles[get_global_id(0)].v; }
kernel void weigh(global const particle *bodies, global float *out) {
    out[get_global_id(0)] = bodies[get_global_id(0)].mass;
}
"""
# Every odd STRIDE visits each element once, and only a stride of 1 is coalesced.
STRIDED = """
#if STRIDE == 5
#error five is not supported
#endif
kernel void scale(global float *a) {
    int i = get_global_id(0) * STRIDE % 4096;
    if (STRIDE != 3 || i < 64) a[i + (STRIDE == 7) * 4096] *= 2;
}
"""
STRIDED_KEYWORDS = {"global_size": 4096, "local_size": 64, "keep_local_size": True, "gpus": "h100", "jobs": 1}


@pytest.mark.needs("pocl-opencl-icd")
def test_a_flat_array_is_tuned_written_timed_and_resumed(tmp_path):
    (source := tmp_path / "lattice.cl").write_text(LATTICE)
    output = tmp_path / "tuned"
    options = "-g 4096 -l 64 --keep-local-size --record cells=8,next=8 --layouts aos,soa --gpu mi250x --top 1 -j 1"
    completed = run_aiwc("tune", source, *options.split(), "-o", output, "--time", "--format", "json")
    (best,) = json.loads(completed.stdout)
    assert (best["layout"], best["local_size"], best["defines"]) == ("soa", [64], {})
    assert best["speedups"]["mi250x"] > 1.2 and best["device_seconds"] > 0
    assert "lattice_tuned_cells_create" in (output / "lattice_tuned.h").read_text()
    assert run_aiwc("verify", output / "relax_tuned.toml").exit_code == 0
    # The written source takes the launch file's packed arguments.
    launch = aiwc.resolve(output / "relax_tuned.toml")
    buffers = aiwc.characterise(output / "lattice_tuned.cl", global_size=4096, args=launch.arguments).buffers
    cells, results = (array.view(np.float32) for array in buffers.values())
    assert np.array_equal(results, np.float32(0.5) * cells + 1)

    journal = (output / "tune.journal").read_bytes()
    assert "steady state" in " ".join(run_aiwc("tune", source, *options.split(), "-o", output).stdout.split())
    assert (output / "tune.journal").read_bytes() == journal


def test_failed_candidates_are_recorded_and_the_search_continues():
    tuning = aiwc.tune(STRIDED, defines={"STRIDE": [33, 5, 7, 3, 1]}, **STRIDED_KEYWORDS)
    assert [candidate.defines["STRIDE"] for candidate in tuning] == [1, 33]
    reasons = {failure.settings.defines["STRIDE"]: failure.reason for failure in tuning.failures}
    assert "five is not supported" in reasons[5] and "output differs" in reasons[3]
    assert "out-of-bounds" in reasons[7]


def test_a_fault_in_the_original_ends_the_search():
    source = "kernel void store(global int *a) { a[get_global_id(0) == ID ? -1 : 0] = 1; }"
    with pytest.raises(aiwc.KernelFault, match="the original launch"):
        aiwc.tune(source, global_size=1 << 20, local_sizes=[32], defines={"ID": [777, -1]}, args=[[0]], jobs=1)


def test_a_local_size_that_changes_the_output_is_rejected():
    source = "kernel void number(global int *ids) { ids[get_global_id(0)] = get_local_id(0); }"
    tuning = aiwc.tune(source, global_size=128, local_size=32, gpus="h100", jobs=1)
    assert [candidate.local_size for candidate in tuning] == [[32]]
    assert sorted(failure.settings.local_size for failure in tuning.failures) == [[64], [128]]


def test_a_race_that_leaves_the_output_unchanged_is_rejected():
    source = """kernel void forward(global int *out) {
        local int shared[64];
        int i = get_local_id(0);
        shared[i] = i;
        if (SYNC) barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = shared[max(i - 1, 0)];
    }"""
    tuning = aiwc.tune(source, defines={"SYNC": [1, 0]}, **STRIDED_KEYWORDS | {"global_size": 64})
    assert [candidate.defines for candidate in tuning] == [{"SYNC": 1}]
    assert "sanitizer" in tuning.failures[0].reason


def test_truncation_stays_within_the_tolerance():
    source = "kernel void copy(global const double *a, global double *b) { b[get_global_id(0)] = a[get_global_id(0)]; }"
    # With smaller work-groups, the rate at which they start would be the limit.
    keywords = STRIDED_KEYWORDS | {"local_size": 512, "args": {"a": "random:1:2"}}
    best = aiwc.tune(source, tolerance=2**-20, top=1, **keywords)[0]
    # Dropping all but 20 mantissa bits changes a value by less than 2^-20 of itself, and leaves 4 bytes of 8.
    assert best.layout == "aos+m20" and 2**-21 < best.largest_error <= 2**-20
    assert 1.2 < best.speedups["h100"] <= 2.1


def test_a_program_gets_one_layout_for_a_shared_buffer(tmp_path):
    for kernel in "drift", "weigh":
        aiwc.save_launch(
            aiwc.resolve(PARTICLES, kernel=kernel, global_size=4096, local_size=64), tmp_path / f"{kernel}.toml"
        )
    (tmp_path / "launch_counts.json").write_text('{"drift.toml": 10, "weigh.toml": 1}')
    keywords = {"layouts": "split", "keep_local_size": True, "gpus": "h100", "jobs": 1}
    tuning = aiwc.tune(tmp_path, tmp_path / "tuned", **keywords)
    assert (tuning[0].layout, tuning[0].local_size) == ("split", {"drift": [64], "weigh": [64]})
    launches = [aiwc.resolve(path) for path in tuning.files if path.suffix == ".toml"]
    # The hot array holds x, v and mass in both kernels.
    assert [next(iter(launch.arguments.values())).itemsize for launch in launches] == [12, 12]
    estimates = [aiwc.characterise(launch, gpus="h100").estimates[0]["steady_state"]["seconds"] for launch in launches]
    assert tuning[0].seconds["h100"] == pytest.approx(10 * estimates[0] + estimates[1])


def test_a_large_space_is_searched_within_the_budget_and_repeatably(tmp_path):
    keywords = STRIDED_KEYWORDS | {"vary": {"SCALE": range(400), "SHIFT": range(400)}, "budget": 4, "top": 1}
    keywords |= {"defines": {"STRIDE": ["{9 + 2 * (SHIFT + SCALE)}"]}, "journal": tmp_path / "journal"}
    first, second = (aiwc.tune(STRIDED, **keywords | {"jobs": jobs}) for jobs in (1, 2))
    assert first.to_list() == second.to_list()
    assert "tried: 4, with a budget of 4 and the seed 0" in first.search_summary


def test_gpus_that_disagree_are_reported(tmp_path):
    source = """kernel void fill(global float *out) {
        REAL value = get_global_id(0) % 2;
        for (int i = 0; i < 256; i++) value = value * value;
        out[get_global_id(0)] = value;
    }"""
    # Each description has the full rate in one precision only.
    for name, lanes in {"single": (128, 2), "double": (2, 64)}.items():
        (tmp_path / f"{name}.toml").write_text('base = "h100"\nfp32_lanes = {}\nfp64_lanes = {}\n'.format(*lanes))
    keywords = STRIDED_KEYWORDS | {"gpus": [tmp_path / "single.toml", tmp_path / "double.toml"]}
    tuning = aiwc.tune(source, defines={"REAL": ["float", "double"]}, top=1, **keywords)
    assert len(tuning) == 2 and "prefers number 2" in " ".join(str(tuning).split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-D STRIDE=1,3 --restrict STRIDE>3", "empty: none of its 2 combinations satisfies the restriction 'STRIDE>3'"),
        ("-D STRIDE=3,9 -l 64/STRIDE", "empty: no combination gives sizes"),
        ("-D STRIDE=", "empty"),
        ("-D STRIDE=1 -D STRID=1,3", "-D STRID has no effect"),
        ("-D STRIDE=1,3 --restrict TILE>3", "uses TILE"),
        ("-D STRIDE=1,3 --restrict STRIDE>", "is not an expression"),
        ("-D STRIDE=1,3 --restrict open(STRIDE)", "cannot evaluate"),
        ("-D STRIDE=1 --layouts soa+m7", "--tolerance"),
        ("-D STRIDE=1 --layouts soa", "--record a=N"),
    ],
)
def test_bad_input(options, message):
    completed = run_aiwc("tune", STRIDED, "-g", 4096, *options.split())
    assert completed.exit_code == 2 and message in completed.stderr


def test_an_index_that_does_not_follow_the_record_size_is_refused():
    with pytest.raises(aiwc.InputError, match="the layout of cells cannot change"):
        aiwc.tune(LATTICE, global_size=64, records={"cells": 9})


@pytest.mark.parametrize("global_size", [(4096,), (1000,), (96, 1, 1), (256, 256), (30, 50), (64, 64, 64)])
def test_local_sizes_are_legal(global_size):
    sizes = list_local_sizes(global_size)
    assert sizes and not np.mod(global_size, sizes).any()
    assert all(32 <= np.prod(size) <= 1024 for size in sizes)


def test_aliased_buffers_stay_aliased_in_a_worker():
    data = np.zeros(8, np.float32)
    launch = aiwc.resolve(LATTICE, global_size=1, args={"cells": data, "next": data[4:]})
    arguments = pickle.loads(pickle.dumps(PortableLaunch.from_launch(launch))).restore_launch().arguments
    assert arguments["next"].ctypes.data - arguments["cells"].ctypes.data == 16


@pytest.mark.needs("pocl-opencl-icd")
def test_the_kernel_tuner_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = Path(__file__).parents[4] / "docs" / "tune.md"
    exec(re.search(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)[1], variables := {})
    scoring = aiwc.tune(variables["source"], measured="transpose.json", gpus="a100", args={"n": 256}, jobs=1)
    expected = {(row["block_size_x"], row["block_size_y"]): row["time"] / 1000 for row in variables["results"]}
    assert {tuple(item.settings.local_size): item.measured_seconds for item in scoring.times["a100"]} == pytest.approx(
        expected
    )
    assert expected.keys() == {tuple(finalist.local_size) for finalist in variables["finalists"]}
