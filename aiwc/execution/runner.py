"""The runner: the only caller of the simulator. It never changes the arrays of a `Launch` that it does not own."""

import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aiwc.compiler.compile import compile_kernel, compile_once
from aiwc.model.launch import Launch
from aiwc_simulator.ndrange import NDRange
from aiwc_simulator.overlap import copy_written_arguments
from aiwc_simulator.program import Kernel
from aiwc_simulator.runtime.execution import SimulationResult, simulate
from aiwc_simulator.settings import SimulationSettings
from aiwc_simulator.signature import Argument, Image, ParameterKind, Signature
from aiwc_simulator.trace import Analysis
lazy from aiwc.execution.dumps import format_dump
lazy from aiwc.execution.precompilation import precompile_launch
lazy from aiwc.execution.variants import Variant, make_variant
lazy from aiwc_metrics.hardware.description import Gpu
lazy from aiwc_metrics.hardware.estimate import estimate_launch
lazy from aiwc_metrics.hardware.results import Estimate, RejectedLaunch

_log = logging.getLogger("aiwc")


def simulate_kernel(
    kernel: Kernel,
    ndrange: NDRange,
    arguments: Sequence[Argument],
    analyses: Sequence[Analysis],
    settings: SimulationSettings,
) -> SimulationResult:
    """Simulate a compiled kernel in place, for a caller that has no complete `Launch`."""
    return simulate(kernel, ndrange, arguments, analyses, settings)


class PreparedLaunch(NamedTuple):
    """A compiled launch that is ready for one simulation, which changes `arguments`."""

    declared: Launch
    """The launch as its source declares it."""
    variant: "Variant | None"  # noqa: UP037 (NamedTuple would resolve the lazy import)
    """`declared` in another layout, or None if `declared` itself is simulated."""
    kernel: Kernel
    arguments: dict[str, Argument]
    settings: SimulationSettings

    @property
    def launch(self) -> Launch:
        """The launch that is simulated."""
        return self.variant.launch if self.variant else self.declared

    @property
    def layout(self) -> str:
        return self.variant.layout if self.variant else "aos"

    @property
    def build_warnings(self) -> tuple[str, ...]:
        """Clang's warnings for the declared source, whichever layout is simulated."""
        if self.variant:
            return compile_once(self.declared.source, self.declared.build_options).program.warnings
        return self.kernel.program.warnings

    def simulate(self, analyses: Sequence[Analysis] = (), groups: Sequence[int] | None = None) -> SimulationResult:
        """`groups` has the linear ids of the only work-groups to run, and overrides `settings.groups`."""
        settings = self.settings if groups is None else replace(self.settings, groups=groups)
        return simulate_kernel(self.kernel, self.launch.ndrange, list(self.arguments.values()), analyses, settings)

    def estimate(self, gpus: Sequence[Gpu], *, accesses: bool = False) -> list[Estimate | RejectedLaunch]:
        """Estimate the launch on each of `gpus`. It changes no buffer, and must come before `simulate`, which does.

        `accesses` adds the cost of each source line and buffer.
        """
        settings = replace(self.settings.suppress_output(), on_progress=None, groups=None)
        arguments = list(self.arguments.values())
        precompile_launch(self.launch, (gpu.vendor for gpu in gpus), settings)
        return estimate_launch(
            self.kernel, self.launch.ndrange, arguments, gpus, simulate_kernel, settings, accesses=accesses
        )

    def get_buffers(self) -> dict[str, np.ndarray]:
        """Return the simulated kernel's own buffers, which are packed if there is a variant."""
        return select_buffers(self.kernel.signature, self.arguments)

    def unpack_buffers(self) -> dict[str, np.ndarray]:
        """Return the buffers in the layout that the source declares, and in the shapes that they were given in."""
        buffers = self.variant.unpack(self.get_buffers()) if self.variant else self.get_buffers()
        return restore_shapes(self.declared, buffers)

    def finish_run(self, warnings: Iterable[str], *, is_complete: bool = True) -> dict[str, np.ndarray]:
        """Log `warnings`, print the launch's dumps, and return the unpacked buffers.

        Unless `is_complete`, only some work-groups ran, so there are no dumps and no buffers.
        """
        for warning in warnings:
            _log.warning("%s", warning)
        if not is_complete:
            return {}
        buffers = self.unpack_buffers()
        for dump in self.declared.dumps:
            (self.settings.on_output or sys.stderr.write)(format_dump(dump, buffers[dump.name]))
        return buffers


def prepare_launch(
    launch: Launch | Variant, settings: SimulationSettings | None = None, *, in_place: bool = False
) -> PreparedLaunch:
    """Compile a launch or a variant, and copy the arrays that its kernel may write.

    With `in_place`, the arrays in `Launch.owned_buffers` are not copied.
    """
    prepared = _compile_launch(launch, settings or SimulationSettings())
    owned = prepared.launch.owned_buffers if in_place else frozenset()
    written, thread_count = prepared.kernel.written_buffers, prepared.settings.thread_count
    return prepared._replace(arguments=copy_written_arguments(prepared.arguments, written, owned, thread_count))


def estimate_time(
    launch: Launch | Variant, gpus: Sequence[Gpu], settings: SimulationSettings
) -> list[Estimate | RejectedLaunch]:
    """Estimate a launch that will not be simulated, and so needs neither copies of its arrays nor host code."""
    return _compile_launch(launch, settings).estimate(gpus)


def _compile_launch(launch: Launch | Variant, settings: SimulationSettings) -> PreparedLaunch:
    """Return a `PreparedLaunch` that has the launch's own arrays."""
    declared, variant = (launch, None) if isinstance(launch, Launch) else (launch.declared, launch)
    simulated = variant.launch if variant else declared
    kernel = compile_kernel(simulated.source, simulated.build_options, simulated.kernel)
    settings = replace(settings, read_only=simulated.read_only, write_only=simulated.write_only)
    return PreparedLaunch(declared, variant, kernel, dict(simulated.arguments), settings)


def prepare_layout(launch: Launch, layout: str, settings: SimulationSettings) -> PreparedLaunch:
    """Prepare the only simulation of `launch`, in `layout`. It may change `launch.owned_buffers`."""
    if layout == "aos" and not compile_once(launch.source, launch.build_options).truncates:
        return prepare_launch(launch, settings, in_place=True)
    variant = make_variant(launch, layout)
    variant.selection.log_warnings()
    return prepare_launch(variant, settings)


def run_launch(launch: Launch | Variant, settings: SimulationSettings | None = None) -> dict[str, np.ndarray]:
    """Simulate with no analysis, and return the unpacked buffers. Unwritten ones are read-only views."""
    prepared = prepare_launch(launch, settings)
    prepared.simulate()
    return prepared.unpack_buffers()


def select_buffers(signature: Signature, arguments: Mapping[str, Argument]) -> dict[str, np.ndarray]:
    """Return the arrays of the global buffers, constant buffers and images in `arguments`."""
    buffers = {}
    for parameter in signature.parameters:
        argument = arguments[parameter.name]
        if isinstance(argument, Image):
            buffers[parameter.name] = argument.data
        elif parameter.kind is ParameterKind.BUFFER and isinstance(argument, np.ndarray):
            buffers[parameter.name] = argument
    return buffers


def restore_shapes(launch: Launch, buffers: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `buffers` in the shapes that the caller gave them in."""
    return {name: array.reshape(launch.shapes.get(name, array.shape)) for name, array in buffers.items()}
