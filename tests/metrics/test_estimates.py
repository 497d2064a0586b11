"""Occupancy, the time model, and the contract of `estimate_launch`."""

import json

import numpy as np
import pytest

import aiwc
from aiwc.execution.runner import prepare_launch
from aiwc_metrics.hardware.description import list_gpu_names, load_gpu
from aiwc_metrics.hardware.occupancy import compute_occupancy
from aiwc_metrics.hardware.results import Limits, RejectedLaunch
from aiwc_metrics.hardware.scoring import compute_scores
from aiwc_simulator.runtime.execution import simulate
from aiwc_simulator.signature import LocalMemory
from reports import h100
from reports.matmul import KERNELS, P100_MILLISECONDS
from tests.support.estimates import create_floats, estimate_kernel

LARGE = 1 << 24


def estimate_copy(gpus, count, group_size=256, **options):
    return estimate_kernel(gpus, "copy", count, group_size, create_floats(count), create_floats(count), **options)


@pytest.mark.parametrize(
    ("gpu", "group_size", "registers", "local_bytes", "group_count", "limit"),
    [
        ("a100", 256, 32, 0, 8, "warps"),
        ("a100", 256, 33, 0, 6, "registers"),  # 40 * 32 registers a warp: 12 warps in each 16,384.
        ("a100", 32, 16, 0, 32, "groups"),
        ("a100", 128, 32, 40 << 10, 4, "local_memory"),  # 4 * (40 + 1) KiB is all 164.
        ("rtx2080", 96, 128, 0, 5, "registers"),
        ("mi250x", 256, 128, 0, 4, "registers"),  # 512 registers for each lane of a SIMD.
    ],
)
def test_occupancy(gpu, group_size, registers, local_bytes, group_count, limit):
    assert compute_occupancy(load_gpu(gpu), group_size, registers, local_bytes)[:2] == (group_count, limit)


def test_large_copy_runs_near_dram_bandwidth_on_every_gpu():
    for estimate in estimate_copy(list_gpu_names(), 1 << 27):
        floor = (8 << 27) / (load_gpu(estimate.gpu).dram_peak_gbs * 1e9)
        assert estimate.fills_gpu
        assert floor < estimate.seconds < 2 * floor, estimate.gpu


def test_small_launch_is_mostly_overhead_and_its_steady_state_scales():
    small, large = estimate_copy("h100", 4096), estimate_copy("h100", LARGE)
    assert not small.fills_gpu
    assert small.launch.overhead_seconds > small.seconds / 2
    assert small.steady_state.seconds * LARGE / 4096 == pytest.approx(large.steady_state.seconds, rel=0.05)


def test_tiny_work_groups_are_bound_by_latency():
    tiny, normal = estimate_copy("rtx3090", 1 << 20, 1), estimate_copy("rtx3090", 1 << 20)
    assert tiny.bound == "latency"
    assert tiny.seconds > 20 * normal.seconds


def test_loop_of_exponentials_is_bound_by_arithmetic():
    count = 1 << 20
    for estimate in estimate_kernel(
        ["h100", "mi250x"], "exponentials", count, 256, *map(create_floats, (512, count)), 512
    ):
        gpu = load_gpu(estimate.gpu)
        assert estimate.bound == "arithmetic"
        assert estimate.seconds > count * 512 / (gpu.special_lanes * gpu.compute_units * gpu.clock_hz)


def test_contended_atomics_serialise():
    count, gpu = 1 << 22, load_gpu("h100")
    same, distinct = (
        estimate_kernel(gpu, "histogram", count, 256, keys, np.zeros(count, np.int32))
        for keys in (np.zeros(count, np.int32), np.arange(count, dtype=np.int32))
    )
    assert same.bound == "atomics"
    assert same.limits.atomics == pytest.approx(count * gpu.global_atomic_cycles / gpu.clock_hz, rel=0.05)
    assert distinct.seconds < same.seconds / 20


@pytest.mark.parametrize("name", ["h100", "mi250x"])
def test_atomics_on_a_uniform_address_are_combined_by_warp(name):
    count, gpu = 1 << 22, load_gpu(name)
    estimate = estimate_kernel(gpu, "sum", count, 256, np.zeros(count, np.int32), np.zeros(1, np.int32))
    expected = count / gpu.warp_size * gpu.global_atomic_cycles / gpu.clock_hz
    assert estimate.limits.atomics == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("size", [256, 2048])
def test_matrix_multiplies_have_the_published_order_on_a_p100(size):
    launches = (aiwc.resolve(f"matmul/{kernel}", params={"size": size}) for kernel in KERNELS)
    estimated = [prepare_launch(launch).estimate([load_gpu("p100")])[0].seconds * 1e3 for launch in launches]
    scores = compute_scores(estimated, P100_MILLISECONDS[size])
    assert (scores.order, scores.first_choice) == (1, 1)
    assert scores.error < 0.25


@pytest.mark.parametrize("name", ["h100", "mi250x"])
def test_lone_work_item_waits_for_each_miss(name):
    count, gpu = 1 << 13, load_gpu(name)
    estimate = estimate_kernel(gpu, "serial_sum", 1, 1, create_floats(32 * count), create_floats(1), count)
    assert estimate.seconds == pytest.approx(count * gpu.dram_latency_cycles / gpu.clock_hz, rel=0.3)


def test_triangular_loop_is_sampled_without_bias():
    count = 1 << 15
    estimate = estimate_kernel("rtx3090", "triangle", count, 64, create_floats(count), create_floats(count))
    assert estimate.roofline.flops == pytest.approx(count * (count - 32) / 2, rel=1e-3)


def test_saving_of_an_ideal_line_matches_the_repaired_kernel():
    def estimate_stride(stride):
        return estimate_kernel("rtx3090", "banks", LARGE, 256, create_floats(LARGE), LocalMemory(32 << 10), stride)

    conflicted, repaired = estimate_stride(32), estimate_stride(1)
    assert conflicted.counters.local_store_passes == 32 * repaired.counters.local_store_passes == LARGE
    stores = [access for access in conflicted.launch.accesses if (access.space, access.kind) == ("local", "write")]
    saved = conflicted.launch.compute_seconds_saved(stores)
    assert saved == pytest.approx(conflicted.seconds - repaired.seconds, rel=0.05)
    assert repaired.launch.compute_seconds_saved(repaired.launch.accesses) < 0.02 * repaired.seconds
    assert Limits.sum(access.limits for access in conflicted.launch.accesses).dram == pytest.approx(
        conflicted.limits.dram
    )


def test_simulated_work_does_not_grow_and_is_shared_between_gpus():
    def count_groups(gpus, count):
        simulated = []

        def simulate_counting(kernel, ndrange, arguments, analyses, settings):
            simulated.extend(settings.groups)
            return simulate(kernel, ndrange, arguments, analyses, settings)

        estimate_copy(gpus, count, simulate=simulate_counting)
        return len(simulated)

    assert count_groups(["h100", "rtx3090", "a100"], 1 << 28) == count_groups(["h100"], 1 << 20) <= 64


def test_result_does_not_depend_on_the_other_gpus():
    count = 1 << 20
    indices = np.random.default_rng(3).integers(0, count, count, dtype=np.int32)
    launch = "gather", count, 256, create_floats(count), create_floats(count), indices
    assert estimate_kernel(["h100", "rtx2080"], *launch)[1] == estimate_kernel("rtx2080", *launch)


def test_buffers_are_unchanged():
    indices, output = np.arange(4096, dtype=np.int32), create_floats(4096)
    estimate_kernel(["h100", "w7800"], "follow", 4096, 64, indices, output)
    assert np.array_equal(indices, np.arange(4096))
    assert not output.any()


def test_overlapping_buffers_share_cache_lines():
    data = np.ones(1 << 12, np.float32)
    assert estimate_kernel("h100", "strided", 1 << 12, 256, data, data, 0).traffic.dram_written == data.nbytes


def test_work_groups_that_wait_for_earlier_ones_run_in_order():
    estimate = estimate_kernel("h100", "chain", 1 << 22, 32, np.zeros(1, np.int32))
    assert estimate.counters.atomic_requests == pytest.approx(2 << 17)


def test_kernel_without_accesses():
    estimate = estimate_kernel("h100", "empty", 1 << 20, 64)
    assert estimate.dram_bytes == 0 < estimate.seconds


@pytest.mark.parametrize(
    ("group_size", "local_bytes", "reason"),
    [
        (2048, 8192, "2,048 work-items, and the limit of h100 is 1,024"),
        (64, 1 << 20, "1,048,576 bytes of local memory"),
    ],
)
def test_launch_that_cannot_run_has_a_reason_and_no_time(group_size, local_bytes, reason):
    result = estimate_kernel("h100", "banks", 4096, group_size, create_floats(4096), LocalMemory(local_bytes), 1)
    assert isinstance(result, RejectedLaunch)
    assert reason in result.reason
    assert result.to_json()["seconds"] is None


def test_json_has_the_documented_keys():
    document = json.loads(json.dumps(estimate_copy("mi250x", 4096).to_json(), allow_nan=False))
    keys = "gpu seconds limits bound dram_bytes l2_bytes registers private_bytes occupancy warp_instructions"
    assert document.keys() >= set(keys.split())
    assert list(document["limits"]) == ["dram", "l2", "l1", "local", "atomics", "arithmetic", "latency"]
    assert [(buffer["name"], buffer["dram_read"]) for buffer in document["buffers"]] == [("a", 16384), ("b", 0)]


def test_scores():
    # Five pairs differ by more than 20%. The estimates reverse (10, 20) and (11, 20).
    assert compute_scores([12, 22, 10, 40], [10, 11, 20, 40]) == pytest.approx((3 / 5, 2, 0.35))
    assert compute_scores([1, 2], [10, 11]).order is None


@pytest.mark.parametrize("name", ["triad local_size=32", "histogram_global bins=16", "histogram_global bins=4096"])
def test_dispatch_and_atomic_limits_are_near_the_times_on_an_h100(name):
    measured_seconds = float(h100.read_rows("h100.csv")[name]["time_us"]) * 1e-6
    assert 0.5 < h100.estimate_case(name).seconds / measured_seconds < 2


def test_dram_reads_of_a_random_gather_are_near_the_count_on_an_h100():
    name = "gather_records run_length=1 soa"
    measured_sectors = float(h100.read_rows("h100.csv")[name]["dram_read_sectors"])
    assert h100.estimate_case(name).counters.dram_read_sectors == pytest.approx(measured_sectors, rel=0.2)


def test_only_the_accessed_fields_of_a_table_need_to_fit_in_the_cache():
    source = """
        typedef struct { float used[32], unused[480]; } Block;
        kernel void gather(global const Block *table, global float *output, uint mask) {
            uint index = get_global_id(0) * 2654435761u >> 8 & mask;
            output[get_global_id(0)] = table[index / 32].used[index % 32];
        }"""
    count = 1 << 20  # The table has 64 MiB, of which 4 MiB are read.
    arguments = {"table": np.zeros(16 * count, np.float32).tobytes(), "output": create_floats(LARGE), "mask": count - 1}
    result = aiwc.characterise(source, global_size=LARGE, local_size=256, args=arguments, gpus=["h100"], sample=2)
    assert result.estimates[0]["traffic"]["dram_read"] == pytest.approx(4 * count, rel=0.25)
