"""Whole-process time to answer for a kernel that is not in the cache: `python -m tests.bench.latency`."""

import tempfile
import uuid
from pathlib import Path

from tests.bench.peers import AIWC, run_process

SMALL_KERNEL = """
typedef struct { float x, y, z, mass; int id; } Particle;
kernel void NAME(global const Particle *particles, global float *sums) {
    int index = get_global_id(0);
    float sum = 0;
    for (int step = 0; step < 8; step++) sum += sqrt(particles[(index + step) % 1024].x);
    sums[index] = sum * particles[index].mass;
}"""
COMMANDS = "characterise", "characterise --lines", "characterise --gpu h100", "sanitize", "compare"


def make_wide_kernel(field_count):
    fields = "".join(f"float f{index};" for index in range(field_count))
    return f"""
typedef struct {{ {fields} }} Wide;
kernel void NAME(global Wide *inputs, global Wide *outputs) {{
    Wide record = inputs[get_global_id(0)];
    record.f0 += record.f1;
    outputs[get_global_id(0)] = record;
}}"""


def print_row(title, command, source):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "kernel.cl")
        path.write_text(source.replace("NAME", f"kernel_{uuid.uuid4().hex}"))  # No cache entry has this name.
        arguments = [*AIWC, *command.split(), path, "-g", "1024", "-l", "64"]
        new, cached = run_process(arguments), run_process(arguments)
    print(f"| {title} | {new.seconds:.2f} | {cached.seconds:.2f} |", flush=True)


def main():
    run_process([*AIWC, "characterise", "matmul/simple"])
    print("| command | new kernel, s | again, s |\n|---|--:|--:|")
    for command in COMMANDS:
        print_row(f"`{command}`", command, SMALL_KERNEL)
    for field_count in 30, 300:
        print_row(f"`compare`, a record of {field_count} fields", "compare", make_wide_kernel(field_count))


if __name__ == "__main__":
    main()
