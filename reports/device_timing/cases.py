"""The launches that are timed. This module needs only NumPy and Python 3.12, so that it runs beside the GPU."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aiwc_kernels.matmul import host as matmul
from aiwc_kernels.particles import host as particles
from aiwc_kernels.sph import host as sph
from aiwc_kernels.workload import Host, Step

KERNELS = Path(__file__).with_name("kernels.cl")
EXPERIMENTS = Path(__file__).parents[1] / "experiments.cl"
INCLUDE_OPTIONS = ("-I", str(particles.SOURCE.parent))
LAYOUTS = ("aos", "soa", "aosoa:32")
LARGE, MEDIUM, MATRIX_SIZE = 1 << 25, 1 << 22, 4096


class Case(NamedTuple):
    name: str
    path: Path
    layout: str
    create_step: Callable[[], Step]
    """Returns the launch before the layout is applied."""


def create_ones(count: int, dtype: Any = np.float32) -> np.ndarray:
    return np.ones(count, dtype)


def create_records(count: int, fields: str) -> np.ndarray:
    return np.ones(count, [(name, np.float32) for name in fields.split()])


def create_indices(count: int, limit: int) -> np.ndarray:
    return np.random.default_rng(0).integers(limit, size=count, dtype=np.uint32)


def create_permutation(count: int, run_length: int) -> np.ndarray:
    """Return the indices below `count`, shuffled in runs of `run_length` consecutive ones."""
    starts = np.random.default_rng(0).permutation(count // run_length).astype(np.uint32) * run_length
    return (starts[:, None] + np.arange(run_length, dtype=np.uint32)).ravel()


def define_case(
    name: str,
    global_size: int | tuple[int, ...],
    local_size: int | tuple[int, ...] = 256,
    path: Path = KERNELS,
    layout: str = "aos",
    **arguments: Any,
) -> Case:
    """Define a case whose `name` starts with its kernel's. An argument is a scalar, or a function and its arguments."""

    def create_step() -> Step:
        values = {key: value[0](*value[1:]) if isinstance(value, tuple) else value for key, value in arguments.items()}
        sizes = (size if isinstance(size, tuple) else (size,) for size in (global_size, local_size))
        return Step(path, name.split()[0], *sizes, values, INCLUDE_OPTIONS)

    return Case(name, path, layout, create_step)


def define_workload_case(name: str, path: Path, layout: str, host: Callable[..., Host], *arguments: Any) -> Case:
    return Case(name, path, layout, functools.partial(_create_first_step, host, *arguments))


@functools.lru_cache(maxsize=1)
def _create_first_step(host: Callable[..., Host], *arguments: Any) -> Step:
    return next(host(*arguments))


def _generate_workload_cases() -> Iterator[Case]:
    for size in 256, 2048:
        for kernel in "simple", "coalescedA", "coalescedAB", "coalescedABT":
            name = f"matmul/{kernel} size={size}"
            yield define_workload_case(name, matmul.SOURCE, "aos", matmul.multiply_matrices, kernel, size)
    for count in 4096, MEDIUM:
        for layout in (*LAYOUTS, "aosoa:4"):
            name = f"particles/update particles={count} {layout}"
            yield define_workload_case(name, particles.SOURCE, layout, particles.update_particles, count)
    variants = [(kernel, "sorted") for kernel in ("density", "ghost", "force", "kick", "drift")]
    for kernel, order in (*variants, ("density", "shuffled"), ("force", "shuffled")):
        for layout in LAYOUTS:
            name = f"sph/{kernel} particles={1 << 20} order={order} {layout}"
            options = kernel, 1 << 20, "float", "lattice", order
            yield define_workload_case(name, sph.SOURCE, layout, sph.run_kernel, *options)


def _generate_experiment_cases() -> Iterator[Case]:
    define = functools.partial(define_case, path=EXPERIMENTS)
    records = create_ones, MEDIUM, particles.PARTICLE
    yield define("update_whole_records", MEDIUM, particles=records, dt=0.01, count=MEDIUM)
    for name, dtype in {"uchar": np.uint8, "ushort": np.uint16, "uint": np.uint32, "float": np.float32}.items():
        yield define(f"increment_{name}", LARGE, values=(create_ones, LARGE, dtype))
    words = create_ones, LARGE, np.uint32
    for run_length in LARGE, 32, 8, 1:
        indices = create_permutation, LARGE, run_length
        yield define(f"gather run_length={run_length}", LARGE, table=words, indices=indices, out=words)


def _generate_microbenchmark_cases() -> Iterator[Case]:
    large, medium = (create_ones, LARGE), (create_ones, MEDIUM)
    yield define_case("empty", 32, 32, output=(create_ones, 1))
    yield define_case("empty work_groups=131072", MEDIUM, 32, output=(create_ones, 1))
    yield define_case("copy_vectors", LARGE, input=(create_ones, 4 * LARGE), output=(create_ones, 4 * LARGE))
    yield define_case("triad", LARGE, a=large, b=large, output=large)
    for size in 1, 8, 32, 64, 256, 1024:
        yield define_case(f"triad local_size={size}", MEDIUM, size, a=medium, b=medium, output=medium)
    for stride in 1, 2, 4, 8, 16, 32:
        source = create_ones, MEDIUM * stride
        yield define_case(f"copy_strided stride={stride}", MEDIUM, input=source, output=medium, stride=stride)
    for count in 1 << 12, 1 << 21, 1 << 22:
        name = f"sum_repeatedly elements={count}"
        yield define_case(name, MEDIUM, input=(create_ones, count), output=medium, mask=count - 1)
    matrix, shape = (create_ones, MATRIX_SIZE**2), (MATRIX_SIZE, MATRIX_SIZE)
    for kernel, local_sizes in {
        "transpose_naive": [(16, 16), (256, 1), (1, 256), (4, 64)],
        "transpose_tiled": [(16, 16)],
        "transpose_padded": [(16, 16)],
        "stencil": [(16, 16), (256, 1), (1, 256)],
    }.items():
        for x, y in local_sizes:
            yield define_case(f"{kernel} local_size={x}x{y}", shape, (x, y), input=matrix, output=matrix, n=MATRIX_SIZE)
    for run_length in MEDIUM, 1:
        for layout in LAYOUTS:
            buffers = {
                "records": (create_records, MEDIUM, "a b c d e f g h"),
                "indices": (create_permutation, MEDIUM, run_length),
                "output": medium,
            }
            yield define_case(f"gather_records run_length={run_length} {layout}", MEDIUM, layout=layout, **buffers)
    for kernel, work_items, bin_counts in (
        ("histogram_global", MEDIUM, (1, 16, 256, 4096, 1 << 20)),
        ("histogram_local", MEDIUM // 16, (1, 16, 256)),
    ):
        for count in bin_counts:
            buffers = {"indices": (create_indices, MEDIUM, count), "bins": (create_ones, max(count, 256), np.uint32)}
            yield define_case(f"{kernel} bins={count}", work_items, **buffers)
    yield define_case("sum_exponentials", 1 << 20, input=medium, output=medium, count=256)
    for limit in 1, 64:
        indices = create_indices, 1 << 20, limit
        yield define_case(f"index_private offsets={limit}", 1 << 20, indices=indices, output=medium, count=64)


CASES = {
    case.name: case
    for case in (*_generate_workload_cases(), *_generate_experiment_cases(), *_generate_microbenchmark_cases())
}
