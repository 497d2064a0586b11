"""The memory metrics against closed forms, the paper, and their definitions in NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aiwc
from aiwc_metrics.memory.shadow_counters import retain_counters
from aiwc_simulator.native import record
from tests.support.measuring import measure_metrics
from tests.support.oracle import ACCESS, compute_entropy, compute_parallel_spatial_locality, count_accessed_blocks

STRIDED = "kernel void k(global int *a, int stride) { a[get_global_id(0) * stride] = 1; }"


@pytest.mark.parametrize(
    ("kernel", "footprint", "footprint_90", "address_entropy", "local_usage", "psl"),
    [
        ("simple", 196608, 118196, 17.01841, 0, (0.5010, 0.2505, 0.2505)),
        ("coalescedA", 196864, 56192, 13.18591, 0.50, (0.5303, 0.2651, 0.0156)),
        ("coalescedAB", 197120, 489, 9.78321, 0.94, (0.5563, 0.2782, 0.0286)),
        ("coalescedABT", 197120, 489, 9.78321, 0.94, (0.5563, 0.0563, 0.0286)),
    ],
)
def test_the_published_matrix_multiplies(kernel, footprint, footprint_90, address_entropy, local_usage, psl):
    metrics = aiwc.characterise(f"matmul/{kernel}").metrics
    assert (metrics.footprint, metrics.footprint_90) == (footprint, footprint_90)
    assert metrics.address_entropy[0] == pytest.approx(address_entropy, abs=5e-6)
    assert metrics.local_usage == pytest.approx(local_usage, abs=5e-3)
    assert [metrics.psl[bits] for bits in (0, 6, 10)] == pytest.approx(psl, abs=5e-5)


@pytest.mark.parametrize("stride", [1, 4, 256, 32768])
def test_a_constant_stride(stride):
    metrics = measure_metrics(STRIDED, np.zeros(512 * stride, "i4"), np.int32(stride), size=(512,), local=(64,))
    items_per_block = [max(2**bits // (4 * stride), 1) for bits in range(11)]
    assert metrics["psl"] == pytest.approx([max(1 - math.log2(count) / 6, 0) for count in items_per_block])
    assert metrics["address_entropy"] == pytest.approx([9 - math.log2(count) for count in items_per_block])
    assert metrics["footprint_blocks"] == [2048, 1024, *(512 // count for count in items_per_block[2:])]
    assert (metrics["footprint"], metrics["footprint_90"], metrics["unique_reads"]) == (512, 461, 0)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("distinct_count", [3, 500, 1 << 18])
def test_irregular_reads_of_a_large_table_are_counted_exactly(distinct_count, threads):
    """Three addresses overflow the weight of a combined update, and the most make combining stop."""
    source = "kernel void k(volatile global int *table, global const int *index) { table[index[get_global_id(0)]]; }"
    generator, count = np.random.default_rng(5), 1 << 22
    index = generator.choice(generator.choice(1 << 20, distinct_count, replace=False), count).astype("i4")
    arguments = [np.zeros(1 << 20, "i4"), index]
    metrics = aiwc.characterise(source, global_size=count, local_size=128, args=arguments, threads=threads).metrics
    counts = np.unique_counts(index).counts
    assert (metrics.reads, metrics.footprint) == (2 * count, count + len(counts))
    expected = math.log2(2 * count) - (counts * np.log2(counts)).sum() / (2 * count)
    assert metrics.address_entropy[0] == pytest.approx(expected, abs=1e-9)


def test_an_access_that_straddles_two_blocks():
    source = "kernel void k(volatile global int *a) { *(volatile global int *)((global char *)a + 1022); a[258]; }"
    blocks = measure_metrics(source, np.zeros(2048, "i1"))["footprint_blocks"]
    assert blocks == [8, 4, 3, 3, 2, 2, 2, 2, 2, 2, 2]


def test_a_kernel_with_no_access_gets_zeros(monkeypatch):
    # The per-site arrays are empty. Placing them at address 0 makes any read of them crash.
    monkeypatch.setattr(record, "get_address", lambda array, real=record.get_address: real(array) * bool(array.size))
    metrics = measure_metrics("kernel void k() {}", size=(8,))
    assert metrics["psl"] == metrics["address_entropy"] == metrics["footprint_blocks"] == [0] * 11
    assert metrics["footprint"] == metrics["footprint_90"] == metrics["local_usage"] == 0
    assert not np.isnan(np.hstack(list(metrics.values()))).any()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("elements", [16, 1 << 20])
def test_counts_that_overflow_a_counter(threads, elements):
    source = """kernel void k(volatile global int *a, int n) {
      volatile global int *own = a + n + get_local_id(0) % 2;
      for (int k = 0; k < 1500; k++) own[0], own[0], own[2];
    }"""
    a = np.zeros(elements, "i4")
    metrics = measure_metrics(source, a, np.int32(elements - 4), size=(8192,), local=(1024,), threads=threads)
    assert metrics["reads"] == 3 * 1500 * 8192
    assert metrics["address_entropy"][0] == pytest.approx(compute_entropy([0, 0, 1, 1, 2, 3]))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("size", "stride"), [(4, 272), (4, 16388), (6, 1027), (48, 52), (200, 1000), (3000, 3004)])
def test_equal_blocks_with_overhanging_accesses(size, stride, threads):
    """The second launch reuses the counters of the first, larger one, so they must have been zeroed."""
    source = f"""typedef struct {{ char bytes[{size}]; }} Part;
    kernel void k(global char *a) {{
      Part own = {{{{1}}}};
      *(global Part *)(a + 3 * {size % 4} + get_global_id(0) * {stride}) = own;
    }}"""
    with retain_counters():
        for items in (9 << 20) // stride, (2 << 20) // stride:
            buffer = np.zeros(items * stride + size + 8, "i1")
            metrics = measure_metrics(
                source, buffer, size=(items,), local=(1,), options="-cl-opt-disable", threads=threads
            )
            starts = 3 * (size % 4) + np.arange(items) * stride
            covered = (starts[:, None] + np.arange(size)).ravel()
            assert metrics["footprint_blocks"] == [np.count_nonzero(np.diff(covered >> bits)) + 1 for bits in range(11)]
            assert metrics["address_entropy"] == pytest.approx([compute_entropy(starts >> bits) for bits in range(11)])
            assert metrics["footprint"] == metrics["unique_writes"] == items


def test_two_arguments_bound_to_one_buffer_share_its_addresses():
    source = "kernel void k(global int *a, global int *b) { b[get_global_id(0)] = a[get_global_id(0)] + (a == b); }"
    a = np.zeros(8, "i4")
    assert measure_metrics(source, a, a, size=(8,))["footprint"] == 8
    assert a.tolist() == [1] * 8
    assert measure_metrics(source, a[:4], a[2:], size=(4,))["footprint"] == 6


@pytest.mark.parametrize("options", ["", "-cl-opt-disable"])
def test_the_compilers_constants_do_not_count_and_the_users_do(options):
    source = """constant int table[3] = {5, 6, 7};
    kernel void k(global int *a) { int i = get_global_id(0), own[3] = {1, 2, 4}; a[i] = own[i] * table[i]; }"""
    a = np.zeros(3, "i4")
    metrics = measure_metrics(source, a, size=(3,), options=options)
    assert (metrics["constant_accesses"], metrics["global_accesses"], a.tolist()) == (3, 3, [5, 12, 28])


@pytest.mark.parametrize("options", ["", "-cl-opt-disable"])
@pytest.mark.parametrize(
    ("statement", "reads", "writes", "expected"),
    [
        ("a->y = 9", 0, 1, [0, 9, 2, 3]),
        ("a->yz = (float2)(8, 9)", 0, 1, [0, 8, 9, 3]),
        ("a->wx = (float2)(8, 9)", 0, 2, [9, 1, 2, 8]),
        ("a->xyz = (float3)(7, 8, 9)", 0, 1, [7, 8, 9, 3]),
        ("a->hi.x = 9", 0, 1, [0, 1, 9, 3]),
        ("(*a)[get_global_size(0)] = 9", 0, 1, [0, 9, 2, 3]),
        ("a->z += 5", 1, 1, [0, 1, 7, 3]),
        ("a->z++", 1, 1, [0, 1, 3, 3]),
        ("*a = a->yxzw", 1, 1, [1, 0, 2, 3]),
        ("((global float3 *)a)->xz = (float2)(8, 9)", 0, 2, [8, 1, 9, 3]),
        ("volatile local float4 t; t = *a; SWAP(t); *a = t", 3, 3, [1, 0, 2, 3]),
    ],
)
def test_a_store_to_part_of_a_vector(statement, reads, writes, expected, options):
    a = np.arange(4, dtype="f4")
    source = f"#define SWAP(v) v = v.yxzw\nkernel void k(global float4 *a) {{ {statement}; }}"
    metrics = measure_metrics(source, a, options=options)
    assert (metrics["reads"], metrics["writes"], a.tolist()) == (reads, writes, expected)


def test_a_generic_pointer_counts_where_it_points():
    source = """kernel void k(global int *a) {
      local int tile[6];
      int own[6], i = get_global_id(0);
      int *choices[3] = {a, tile, own};
      choices[i % 3][i] = 1;
    }"""
    metrics = measure_metrics(source, np.zeros(6, "i4"), size=(6,), options="-cl-std=CL2.0 -cl-opt-disable")
    assert (metrics["global_accesses"], metrics["local_accesses"], metrics["footprint"]) == (2, 2, 4)


STRIDED_LOOP = """kernel void k(volatile global int *a, int start, int item_stride, int loop_stride, int iterations) {
  for (int k = 0; k < iterations; k++) a[start + item_stride * (int)get_global_id(0) + loop_stride * k];
}"""


@pytest.mark.parametrize("loop_stride", [0, 1, -1, 3, 24, -24, 20000])
@pytest.mark.parametrize("item_stride", [0, 1, -2, 9000])
def test_strided_runs(item_stride, loop_stride):
    offsets = item_stride * np.arange(72)[:, None] + loop_stride * np.arange(50)
    address = 4 * (offsets - offsets.min()).ravel().astype("u8")
    scalars = map(np.int32, (-offsets.min(), item_stride, loop_stride, 50))
    metrics = measure_metrics(STRIDED_LOOP, np.zeros(2_000_000, "i4"), *scalars, size=(72,), local=(24,), threads=2)
    assert metrics["address_entropy"] == pytest.approx(
        [compute_entropy(address >> np.uint64(bits)) for bits in range(11)]
    )
    assert metrics["footprint_blocks"] == count_accessed_blocks(address, np.full_like(address, 4))


@pytest.mark.parametrize("columns", [3, 40, 5000])
@pytest.mark.parametrize(("height", "width"), [(16, 16), (16, 5), (6, 30)])
def test_diagonal_runs(height, width, columns):
    """Each group sweeps its tile's diagonals, which grow, keep their length or move down, and then shrink."""
    source = """kernel void k(volatile global int *a, int width, int columns) {
      int row = get_local_id(0);
      for (int diagonal = 0; diagonal < get_local_size(0) + width; diagonal++) {
        if (0 <= diagonal - row && diagonal - row < width) a[row * columns + 7 * get_group_id(0) + diagonal - row];
        barrier(CLK_GLOBAL_MEM_FENCE);
      }
    }"""
    group, row, column = np.indices((30, height, width), "u8")
    address = 4 * (row * columns + 7 * group + column).ravel()
    scalars = np.int32(width), np.int32(columns)
    metrics = measure_metrics(
        source, np.zeros(1 << 20, "i4"), *scalars, size=(30 * height,), local=(height,), threads=2
    )
    assert metrics["reads"] == len(address)
    assert metrics["address_entropy"] == pytest.approx(
        [compute_entropy(address >> np.uint64(bits)) for bits in range(11)]
    )
    assert metrics["footprint_blocks"] == count_accessed_blocks(address, np.full_like(address, 4))


@pytest.mark.parametrize("bins", [3, 1000, 200_000])
def test_random_accesses(bins):
    """No access pattern repeats, so every access is counted individually."""
    source = """kernel void k(volatile global int *a, global const int *at) {
      for (int k = 0; k < 5000; k++) a[at[k * 256 + get_global_id(0)]]; }"""
    index = np.random.default_rng(0).integers(bins, size=5000 * 256, dtype="i4")
    metrics = measure_metrics(source, np.zeros(bins, "i4"), index, size=(256,))
    address = np.concatenate([index, bins + np.arange(index.size)])
    assert (metrics["reads"], metrics["footprint"]) == (address.size, len(np.unique(address)))
    assert metrics["address_entropy"][0] == pytest.approx(compute_entropy(address), abs=1e-9)


REPLAY = """kernel void k(volatile global char *bytes, global const int *plan, int steps) {
  for (int step = 0; step < steps; step++) {
    int at = plan[step * get_global_size(0) + get_global_id(0)];
    if (at < 0) return;
    if (at % 4) bytes[at]; else *(volatile global int2 *)(bytes + at);
  }
}"""


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from([2, 5, 33, 100]),
    st.sampled_from([3, 300, 5000, 3_000_000]),
    st.sampled_from([1, 4]),
)
def test_any_trace_equals_the_definitions(seed, group, span, unit):
    """Timesteps are drawn from four access patterns, so that the pattern cache both hits and misses."""
    random, steps, items = np.random.default_rng(seed), 40, 3 * group
    patterns = random.integers(0, span, (4, items))
    patterns[0].sort()
    patterns[1] = np.arange(items) * (span // items)
    plan = (patterns[random.integers(0, 4, steps)] + random.integers(0, 600, (steps, 1))) * unit
    plan[np.arange(steps)[:, None] >= random.integers(0, 4 * steps, items)] = -1
    buffer = np.zeros((span + 608) * unit, "i1")
    metrics = measure_metrics(
        REPLAY, buffer, plan.astype("i4"), np.int32(steps), size=(items,), local=(group,), threads=3
    )

    rows = []
    for (step, item), index in np.ndenumerate(plan):
        if step == 0 or plan[step - 1, item] >= 0:
            rows.append(((1 << 40) + 4 * (step * items + item), item // group, 2 * step, 4, 0, 0))
        if index >= 0:
            rows.append((index, item // group, 2 * step + 1, 1 if index % 4 else 8, 0, 0))
    trace = np.array(rows, ACCESS)
    address = trace["address"]
    assert metrics["psl"] == pytest.approx(compute_parallel_spatial_locality(trace, address, group), abs=1e-9)
    assert metrics["address_entropy"] == pytest.approx(
        [compute_entropy(address >> np.uint64(bits)) for bits in range(11)]
    )
    assert metrics["footprint_blocks"] == count_accessed_blocks(address, trace["size"])
    assert (metrics["reads"], metrics["footprint"]) == (len(address), len(np.unique(address)))
