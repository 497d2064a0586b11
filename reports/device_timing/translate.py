"""Translates each case's layout to CUDA and compiles it: `python -m reports.device_timing.translate DIRECTORY`."""

import argparse
import pickle
import re
import subprocess
from pathlib import Path

import aiwc
from aiwc_simulator.program import compile_program
from aiwc_simulator.source import Source
from reports.device_timing.cases import CASES, EXPERIMENTS, INCLUDE_OPTIONS, particles
from reports.device_timing.measure import get_module_path

NVCC_OPTIONS = ("-cubin", "-prec-div=false", "-prec-sqrt=false", "-include", Path(__file__).with_name("opencl.cuh"))
"""Division and square root have OpenCL's default precision."""
SUBSTITUTIONS = {
    r"\bglobal ": "",
    r"\brestrict\b": "__restrict__",
    r"\blocal (?=\w+ \w+\[)": "__shared__ ",
    r"\bkernel void\b": 'extern "C" __global__ void',
    r"\((real3|float3|int3)\)\(": r"\1(",
    r"(?m)^(?=(real3?|int3?) \w+\()": "__device__ ",
    r".*\b(vload_half|increment_half)\b.*\n(}\n)?": "",
}


def translate_source(text: str) -> str:
    text = text.replace('#include "update.cl"', particles.SOURCE.read_text())
    for pattern, replacement in SUBSTITUTIONS.items():
        text = re.sub(pattern, replacement, text)
    return text


def compile_module(path: Path, layout: str, output_directory: Path, architecture: str) -> None:
    """Write the source, its machine code, and the name and dtype of each kernel's parameters."""
    text = path.read_text() if layout == "aos" else aiwc.rewrite(path, layout).source
    program = compile_program(Source(text, path.name), INCLUDE_OPTIONS if path == EXPERIMENTS else ())
    parameters = {
        kernel: {parameter.name: parameter.dtype for parameter in signature.parameters}
        for kernel, signature in program.signatures.items()
    }
    module = get_module_path(output_directory, path, layout)
    module.with_suffix(".pickle").write_bytes(pickle.dumps(parameters))
    module.with_suffix(".cu").write_text(translate_source(text))
    command = ["nvcc", f"-arch={architecture}", *NVCC_OPTIONS, "-o", module, module.with_suffix(".cu")]
    subprocess.run(command, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--architecture", default="sm_90")
    options = parser.parse_args()
    options.output_directory.mkdir(parents=True, exist_ok=True)
    for path, layout in sorted({(case.path, case.layout) for case in CASES.values()}):
        compile_module(path, layout, options.output_directory, options.architecture)


if __name__ == "__main__":
    main()
