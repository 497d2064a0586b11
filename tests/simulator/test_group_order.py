"""A launch gives the result of its work-groups in the order of their linear ids, at any thread count."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from aiwc_metrics.instructions import InstructionAnalysis
from aiwc_metrics.measure import measure_kernel
from aiwc_simulator.ndrange import NDRange
from aiwc_simulator.ordering.conflicts import find_unproven_sites
from aiwc_simulator.program import compile_program
from aiwc_simulator.runtime.address_map import AddressMap
from aiwc_simulator.runtime.execution import simulate
from aiwc_simulator.settings import SimulationSettings
from aiwc_simulator.source import Source

COUNT = 1 << 14
INSERTION_SORT = """
global int *row = a + i * n;
for (uint k = {first}; k < n; k++) {{
    uint key = row[k] * 3, j = k;
    for (; {test} && row[j - 1] > key; j--) row[j] = row[j - 1];
    row[j] = key;
}}"""


def compile_body(body):
    text = f"kernel void k(global int *a, global int *b, int n) {{ int i = get_global_id(0);\n{body} }}"
    return compile_program(Source(text, "k.cl")).get_kernel()


def run_body(body, thread_count, a=None, b=None, local_size=1):
    a = np.zeros(COUNT, np.int32) if a is None else a.copy()
    b = np.zeros(COUNT, np.int32) if b is None else b.copy()
    kernel, ndrange = compile_body(body), NDRange((COUNT,), (local_size,))

    def simulate_groups(analyses, groups):
        settings = SimulationSettings(threads=thread_count, groups=groups)
        return simulate(kernel, ndrange, [a, b, np.int32(COUNT)], analyses, settings)

    return a, b, measure_kernel(simulate_groups, ndrange.work_groups)


@pytest.mark.parametrize("thread_count", [1, 2, 7])
def test_racy_kernel_equals_sequential_loop(thread_count):
    start = np.random.default_rng(1).permutation(COUNT).astype(np.int32)
    expected, update_count = start.copy(), 0
    for index in range(COUNT):
        if (neighbour := expected[(index * 7919 + 1) % COUNT]) < expected[index]:
            expected[index], update_count = neighbour, update_count + 1
    body = "int v = a[(i * 7919 + 1) % n]; if (v < a[i]) { a[i] = v; b[i] += 1; }"
    a, b, measurement = run_body(body, thread_count, start)
    assert a.tolist() == expected.tolist()
    assert b.tolist() == (expected != start).tolist()
    assert measurement.metrics["writes"] == 2 * update_count
    assert measurement == run_body(body, 1, start)[2]
    (warning,) = measurement.warnings
    assert warning.startswith("k.cl:2: ") and "data race" in warning and "'a'" in warning


def test_conflict_between_first_and_last_group_is_found():
    body = """if (i == n - 1) b[0] = a[0];
        if (i == 0) { uint s = n; for (int j = 0; j < 3000000; j++) s = s * s + 1; a[0] = 5 + (s == 3); }"""
    _, b, measurement = run_body(body, 4)
    assert b[0] == 5
    assert "data race" in measurement.warnings[0]


@pytest.mark.parametrize(
    ("body", "expected", "is_race"),
    [
        ("a[0] = i;", COUNT - 1, True),
        ("a[0] = n;", COUNT, False),
        ("a[0] = 3;", 3, False),
        ("atomic_inc(a);", COUNT, False),
        ("if (i % 2) atomic_add(a, 3); else atomic_and(a, 1);", 3 + (COUNT // 2 - 1) % 2, False),
        ("atomic_inc(a); b[i] = a[0];", COUNT, True),
    ],
)
def test_only_non_atomic_conflicts_are_races(body, expected, is_race):
    a, _, measurement = run_body(body, 4)
    assert a[0] == expected
    assert ["data race" in warning for warning in measurement.warnings] == [True] * is_race


@pytest.mark.parametrize("body", ["a[b[i]] += i;", "((global char *)a)[b[i]] += 1;", "a[b[i] / 2] = 1;"])
def test_scatter_without_conflict_runs_once_in_parallel(body):
    thread_counts = []

    class BeginRecorder(InstructionAnalysis):
        def create_states(self, trace):
            thread_counts.append(trace.thread_count)
            return super().create_states(trace)

    arguments = [np.zeros(COUNT, np.int32), np.random.default_rng(2).permutation(COUNT).astype(np.int32), np.int32(0)]
    settings = SimulationSettings(threads=4)
    result = simulate(compile_body(body), NDRange((COUNT,), (16,)), arguments, [BeginRecorder()], settings)
    assert (thread_counts, result.warnings) == ([4], ())


def is_proven(body, ndrange, n, shift=None):
    kernel, memory = compile_body(body), np.zeros(COUNT, np.int32)
    arguments = [memory, memory.copy() if shift is None else memory[shift:], np.int32(n)]
    code, _ = kernel.compile_code()
    return not find_unproven_sites(
        code, ndrange, AddressMap(kernel.signature, code, arguments, (), ()), trace_only=False
    )


@pytest.mark.parametrize(
    ("body", "shift", "expected"),
    [
        ("a[i] += 1;", None, True),
        ("a[i] = b[i - 1] + b[i + 1];", None, True),
        ("a[2 * i] = a[2 * i + 1];", None, True),
        ("a[get_group_id(0)] = b[i];", None, True),
        ("a[n - i] = b[i];", None, True),
        ("a[n - i] = b[i];", 0, False),
        ("a[i] = 2 * b[i];", 0, True),
        ("a[i] = 2 * b[i];", 1, False),
        ("a[i] = a[i + 1];", None, False),
        ("a[get_local_id(0)] = i;", None, False),
        ("a[(uchar)i] = i;", None, False),
        ("a[i / 2] = i;", None, False),
        ("((global int (*)[3])a)[i][0] = ((global int (*)[3])a)[b[i]][2];", None, True),
        ("((global int (*)[3])a)[i][2] = ((global int (*)[3])a)[b[i]][2];", None, False),
        ("((global int (*)[3])a)[i][0] = ((global int (*)[2])a)[b[i]][1];", None, False),
        ("for (int j = i; j < 5 * n + 3; j += get_global_size(0)) a[j] += 1;", None, True),
        ("for (size_t j = i; j < 5 * n; j += get_global_size(0)) a[j] += 1;", None, True),
        ("for (int j = i; j < 5 * n; j += n - 1) a[j] += 1;", None, False),
        ("for (int j = 0; j < n; j++) a[i * n + j] += j;", None, True),
        ("for (int j = 0; j <= n; j++) a[i * n + j] += j;", None, False),
        ("for (int j = 0; j < 8; j++) a[i * 8 + j] += j;", None, True),
        ("for (int j = 0; j < 9; j++) a[i * 8 + j] += j;", None, False),
        ("for (int j = 0; j < 8; j++) a[i * 8 - j] += j;", None, True),
        ("for (int j = i * n; j < (i + 1) * n; j++) a[j] += j;", None, True),
        ("for (int j = 0; j < 8; j++) for (int k = 0; k < 8; k++) a[i * 64 + j * 8 + k] += j;", None, True),
        ("for (int j = 0; j < 8; j++) for (int k = 0; k < 8; k++) a[i * 8 + j - k] += j;", None, False),
        ("for (uchar j = 0; j != (uchar)(n + 7); j += 2) a[i * 8 + j] += j;", None, False),
        ("for (int j = 0; j < b[i]; j++) a[i * 8 + j] += j;", None, False),
        ("for (int j = n - 1; j >= 0; j--) a[i * n + j] += j;", None, True),
        ("for (int j = n; j >= 0; j--) a[i * n + j] += j;", None, False),
        ("for (int j = n - 1; j >= -1; j--) a[i * n + j] += j;", None, False),
        ("for (int j = n - 1; j > 0; j -= 3) a[i * n + j - 1] += a[i * n + j];", None, True),
        ("for (int j = n - 1; j > 0; j--) a[i * n + j - 2] += a[i * n + j];", None, False),
        ("for (uint j = n; j--;) a[j * get_global_size(0) + i] += j;", None, True),
        ("for (uint j = n - 1; j != 0; j -= 2) a[i * n + j] += j;", None, False),
        (INSERTION_SORT.format(test="j", first=0), None, True),
        (INSERTION_SORT.format(test="j != -1", first=0), None, False),
        (INSERTION_SORT.format(test="j != 1", first=0), None, False),
        (INSERTION_SORT.format(test="j != 1", first=1), None, True),
        ("int j = 0; if (b[i]) b[i] = 1, j = 7; a[i * 8 + j] += 1;", None, True),
        ("int j = 0; if (b[i]) b[i] = 1, j = 8; a[i * 8 + j] += 1;", None, False),
    ],
)
def test_static_proof(body, shift, expected):
    assert is_proven(body, NDRange((1024,), (64,)), 1024, shift) == expected


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        ("a[i + 1]", True),  # The row above the written ones.
        ("a[n + i + 1]", False),
        ("a[(y + 1) * n]", True),  # The column to their left.
        ("a[(y + 1) * n + 1]", False),
        ("a[y * n + 65]", True),  # The column to their right.
        ("a[y * n + 64]", False),
        ("a[y * n + n + 1 - n * n]", True),  # Before all written rows.
    ],
)
def test_static_proof_ignores_reads_of_rows_and_columns_that_are_not_written(read, expected):
    body = f"int y = get_global_id(1); a[(y + 1) * n + i + 1] -= {read};"
    assert is_proven(body, NDRange((64, 32), (16, 8)), 100) == expected


@pytest.mark.parametrize(("row_length", "expected"), [(64, True), (100, True), (63, False), (0, False)])
def test_static_proof_uses_row_length_argument(row_length, expected):
    assert is_proven("a[get_global_id(1) * n + i] += 1;", NDRange((64, 32), (16, 8)), row_length) == expected


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(1, 9),
    st.integers(-2, 2),
    st.sampled_from(["j > 0", "j >= 0", "j > 1", "j != -3"]),
    st.integers(1, 2),
    st.integers(-2, 2),
    st.integers(6, 12),
)
def test_proved_backward_loop_has_disjoint_work_groups(n, first, condition, step, offset, pitch):
    start = n + first
    assume(step == 1 or "!" not in condition)
    body = f"for (int j = n + {first}; {condition}; j -= {step}) a[i * {pitch} + j] += a[i * {pitch} + j + {offset}];"
    end = {"j > 0": 0, "j >= 0": -1, "j > 1": 1, "j != -3": -3}[condition]
    written = set(range(start, end, -step))
    accessed = written | {j + offset for j in written}
    has_conflict = any((j - other) % pitch == 0 and j != other for j in written for other in accessed)
    assert not (has_conflict and is_proven(body, NDRange((8,), (1,)), n))
