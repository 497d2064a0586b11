"""Tells the compile workers which kernels a command is about to need."""

import contextlib
from collections.abc import Iterable, Sequence

from aiwc.compiler.compile import compile_once
from aiwc.model.launch import Launch
from aiwc_simulator.errors import AiwcError
from aiwc_simulator.precompile import CompileJob, is_unclaimed, precompile_jobs
from aiwc_simulator.settings import SimulationSettings
from aiwc_simulator.targets.resources import Vendor
lazy from aiwc.execution.variants import emit_variant_source

type Stage = Vendor | None
"""The code that an estimate needs for a vendor, or None for the code that measures traffic."""


def precompile_launch(launch: Launch, stages: Iterable[Stage], settings: SimulationSettings) -> None:
    """`stages` are in the order in which the caller will need them."""
    compiled = compile_once(launch.source, launch.build_options)
    kernel = compiled.program.get_kernel(launch.kernel)
    jobs = [
        CompileJob(compiled.plain, launch.build_options, launch.kernel, stage)
        for stage in dict.fromkeys(stages)
        if is_unclaimed(kernel, stage)
    ]
    precompile_jobs(jobs, len(kernel.program.ir_text), settings.thread_count)


def precompile_variants(
    launch: Launch, layouts: Sequence[str], stages: Iterable[Stage], settings: SimulationSettings
) -> None:
    """Compile `launch` in each of `layouts`, unless its declared layout is cached, and so probably the others are."""
    program, stages = compile_once(launch.source, launch.build_options).program, list(dict.fromkeys(stages))
    if settings.thread_count == 1 or not is_unclaimed(program.get_kernel(launch.kernel), stages[0]):
        return
    jobs = []
    for layout in layouts:
        with contextlib.suppress(AiwcError):  # The caller reports it when it reaches this layout.
            source = emit_variant_source(launch, layout)
            jobs += [CompileJob(source, launch.build_options, launch.kernel, stage) for stage in stages]
    precompile_jobs(jobs, len(program.ir_text), settings.thread_count)
