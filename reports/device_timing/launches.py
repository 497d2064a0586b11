"""Rebuilds each timed case as a launch."""

from aiwc.execution.variants import make_variant
from aiwc.launches.workloads import resolve_step
from aiwc.model.launch import Launch
from reports.device_timing.cases import CASES


def create_launch(name: str) -> Launch:
    """Return the launch that was timed as the case `name`, in its layout."""
    case = CASES[name]
    launch = resolve_step(case.create_step())
    return launch if case.layout == "aos" else make_variant(launch, case.layout).launch
