"""`aiwc.run` measures the build that the device ran, and the state that the device had."""

import sys
import textwrap

import pytest

import aiwc
from aiwc.tools.capture import programs
from aiwc.tools.capture.device_macros import DeviceMacros

pytestmark = pytest.mark.needs("pocl-opencl-icd")

PREAMBLE = """
import numpy as np, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1 << 14, np.int32))
def launch(program, name="k", size=64):
    cl.Kernel(program, name)(queue, (size,), (64,), buffer).wait()
"""
REPEAT = "kernel void k(volatile global int *a) { for (int j = 0; j < COUNT; j++) a[get_global_id(0)] = j; }"


def run_script(script, **keywords):
    run = aiwc.run([sys.executable, "-c", f"{PREAMBLE}REPEAT = {REPEAT!r}\n{textwrap.dedent(script)}"], **keywords)
    assert run.returncode == 0
    return run


def get_writes(run):
    return [result.metrics.writes for result in run.results]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-D TRANS='N'  -DSPACE=' '", ["-D", "TRANS='N'", "-DSPACE=' '"]),
        (r"-DEOL='\n' -DQUOTE='\"'", [r"-DEOL='\n'", r"-DQUOTE='\"'"]),
        ('-D SUM="1 + 2" -I "my headers"', ["-D", "SUM=1 + 2", "-I", "my headers"]),
        (r"-DNAME=\"text\" -I 'my headers'", ['-DNAME="text"', "-I", "my headers"]),
    ],
)
def test_options_are_split_as_a_driver_splits_them(text, expected):
    assert programs.split_driver_options(text) == expected


def test_macros_in_a_header_have_the_devices_values(tmp_path):
    (tmp_path / "count.h").write_text(
        "#if __OPENCL_VERSION__ >= 200 && !defined(cl_khr_subgroups) && MODE == 'N'\n"
        "#define COUNT 3\n#else\n#define COUNT 5\n#endif\n"
    )
    script = """launch(cl.Program(context, '#include "count.h"\\n' + REPEAT).build("-I . -D MODE='N'"))"""
    run = run_script(script, cwd=tmp_path, check=True)
    assert run.agrees, run


def test_a_path_that_cannot_be_compiled_falls_back_to_the_portable_one(tmp_path):
    device = DeviceMacros(lambda source, options: ["probe", "probe_0_32"])
    text = f"#ifdef cl_amd_media_ops\n#define COUNT amd_bitalign(1, 2, 3)\n#else\n#define COUNT 2\n#endif\n{REPEAT}"
    note = programs.capture_build(text, "", tmp_path, device).get_kernel("k").note
    assert "portable path" in note
    assert "cl_amd_media_ops" in note


def test_each_build_has_its_own_launches_and_a_binary_is_its_source():
    script = """
        for count in 2, 3:
            program = cl.Program(context, REPEAT).build(f"-DCOUNT={count} -DSAME=1")
            launch(program)
        launch(cl.Program(context, context.devices, program.binaries).build())
    """
    run = run_script(script, launches="0-1")
    assert get_writes(run) == [2 * 64, 3 * 64, 3 * 64]
    assert [result.name for result in run.results] == ["k[COUNT=2] #0", "k[COUNT=3] #0", "k[COUNT=3] #1"]


def test_a_refused_build_changes_nothing():
    script = """
        program = cl._cl._Program(context, REPEAT)
        program._build(b"-DCOUNT=2", None)
        attached = cl.Kernel(program, "k")
        try:
            program._build(b"-DCOUNT=8", None)
        except cl.Error:
            launch(program)
    """
    assert get_writes(run_script(script)) == [2 * 64]


def test_program_scope_variables_persist_through_launches_that_are_not_selected():
    script = """
        text = "global int COUNT = 1; kernel void add(global int *a) { if (!get_global_id(0)) COUNT += 2; }" + REPEAT
        program = cl.Program(context, text).build("-cl-std=CL2.0")
        for name in "k", "add", "add", "k":
            launch(program, name)
        launch(cl.Program(context, text).build("-cl-std=CL2.0"))
    """
    assert get_writes(run_script(script, kernels="k")) == [64, 5 * 64, 64]


def test_an_svm_pointer_can_address_its_entire_allocation():
    script = """
        text = "kernel void k(global int *a) { a[(int)get_global_id(0) - 1] = 1; }"
        kernel = cl.Program(context, text).build().k
        array = cl.svm_empty(context, cl.svm_mem_flags.READ_WRITE, 128, np.int32)
        for start in 1, 2:
            kernel(queue, (64,), (64,), cl.SVM(array[start:])).wait()
    """
    # Each warp of 32 writes 128 bytes: four sectors if they are aligned, and otherwise five.
    assert [result.metrics.sectors for result in run_script(script, traffic=True).results] == [8, 10]


def test_a_misaligned_svm_pointer_is_named_as_the_reason():
    script = """
        kernel = cl.Program(context, "kernel void k(global int *a) { if (get_global_id(1)) *a = 1; }").build().k
        array = cl.svm_empty(context, cl.svm_mem_flags.READ_WRITE, 128, np.uint8)
        kernel(queue, (1,), (1,), cl.SVM(array[2:])).wait()
    """
    assert "points 2 bytes into its allocation; expected a multiple of 4" in run_script(script).summary


def test_a_handle_that_is_reused_for_a_larger_buffer_gets_the_new_size():
    script = """
        kernel = cl.Program(context, "kernel void k(global int *a) { a[get_global_id(0)] = 1; }").build().k
        for size in range(1, 21):
            buffer.release()
            buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * size)
            kernel(queue, (size,), (1,), buffer).wait()
    """
    results = run_script(script).results
    assert [result.arguments["buffers"]["a"]["bytes"] for result in results] == list(range(4, 84, 4))


def test_a_report_ranks_all_launches_and_advises_on_the_heaviest(tmp_path):
    script = """
        text = "kernel void k(global int *a) { a[get_global_id(0)] = 1; }"
        program = cl.Program(context, text + text.replace(" k(", " once(")).build()
        launch(program, "once", 256)
        for size in [64, 128, 64] + [64] * 8:
            launch(program, size=size)
    """
    run = run_script(script, launches="0-2", lines=True, out=tmp_path)
    assert [result.advice is not None for result in run.results] == [True, True, True, False]
    html = aiwc.report(tmp_path).html
    assert "k accounts for 75% of the sectors in this program&#39;s 12 launches. 4 of the 12 were measured" in html


def test_a_check_of_no_launch_fails():
    run = aiwc.run("true", check=True)
    assert not run.agrees
    assert "no launch was checked" in run.summary
