"""Weighs the parts of a launch's demand into the time that each resource alone would take."""

from typing import NamedTuple

import numpy as np

from aiwc_metrics.hardware.calibration import Calibration
from aiwc_metrics.hardware.demand import Demand
from aiwc_metrics.hardware.description import Gpu
from aiwc_metrics.hardware.parts import Parts, compute_norm, compute_parts
from aiwc_metrics.hardware.results import Limits, Timing
from aiwc_simulator.native import Float64s


class AccountLimits(NamedTuple):
    """`[account, limit]`, in the order of the fields of `Limits`."""

    actual: Float64s
    ideal: Float64s


def weigh_parts(parts: Parts, calibration: Calibration) -> Float64s:
    """Return `[element, limit]`, in the order of the fields of `Limits`."""
    l2 = np.maximum(parts.l2, parts.l2_lines * calibration.l2_line_bytes) * calibration.l2_factor
    latency = parts.latency * calibration.latency_factor + parts.groups * calibration.group_cycles
    return np.column_stack(
        [
            compute_norm(parts.dram, parts.activations * calibration.activation_bytes),
            compute_norm(l2, parts.slice * calibration.slice_cycles, parts.l3),
            parts.l1 * calibration.l1_factor + parts.tags * calibration.tag_factor,
            parts.local * calibration.local_factor,
            np.maximum(parts.atomics, parts.atomic_slice),
            parts.arithmetic * calibration.arithmetic_factor,
            np.maximum(latency, parts.dispatch * calibration.dispatch_factor),
        ]
    )


def _weigh_totals(parts: Parts, calibration: Calibration) -> Float64s:
    return weigh_parts(Parts(*np.sum(parts, axis=1, keepdims=True)), calibration)[0]


def compute_timing(gpu: Gpu, demand: Demand, calibration: Calibration, *, steady: bool) -> Timing:
    limits = Limits(*_weigh_totals(compute_parts(gpu, demand, steady=steady), calibration).tolist())
    overhead = 0 if steady else gpu.launch_overhead_us * 1e-6
    return Timing(limits, overhead, calibration.exponent, bool(gpu.local_carveout_bytes))


def attribute_limits(gpu: Gpu, demand: Demand, calibration: Calibration, *, steady: bool) -> AccountLimits:
    """Divide each limit among the accounts, in proportion to what each would take alone."""
    parts = compute_parts(gpu, demand, steady=steady)
    alone = weigh_parts(parts, calibration)
    ideal = weigh_parts(compute_parts(gpu, demand, steady=steady, ideal=True), calibration)
    scales = _weigh_totals(parts, calibration) / np.maximum(alone.sum(axis=0), 1e-30)
    return AccountLimits((alone * scales)[:-1], (np.minimum(ideal, alone) * scales)[:-1])
