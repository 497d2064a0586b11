"""The fitted constants of the time model. docs/estimates.md says how they were fitted."""

from typing import NamedTuple


class Calibration(NamedTuple):
    """The defaults are the starting point of the fit. A factor multiplies the time that a GPU's description gives."""

    exponent: float = 3
    """Of the norm that combines the limits."""
    activation_bytes: float = 128
    """The DRAM bandwidth that opening a row takes."""
    l2_factor: float = 1
    l2_line_bytes: float = 64
    """The least L2 bandwidth that an access to a cache line takes."""
    slice_cycles: float = 1
    """For each sector from one slice of the L2."""
    l1_factor: float = 1
    tag_factor: float = 1
    """For the L1's time on each cache line of a request."""
    local_factor: float = 1
    arithmetic_factor: float = 1
    latency_factor: float = 1
    group_cycles: float = 500
    """From the end of a work-group to the first instruction of the next in its slot."""
    dispatch_factor: float = 1


CALIBRATIONS = {
    "ampere": Calibration(2.53, 120, 1.12, 57.4, 0.919, 0.927, 1.33, 1.09, 1.27, 0.886, 467, 0.5),
    "kepler": Calibration(2.55, 118, 1.18, 57.7, 0.824, 0.849, 1.4, 1.05, 1.15, 0.902, 464, 0.499),
    "maxwell": Calibration(2.96, 113, 1.12, 57.6, 0.93, 0.924, 1.32, 0.979, 1.09, 0.89, 467, 0.494),
    "pascal": Calibration(2.92, 122, 0.964, 56.3, 0.987, 0.936, 1.24, 1.01, 1.12, 0.9, 466, 0.499),
    "turing": Calibration(2.53, 126, 1.19, 57.2, 0.92, 1, 1.34, 1.02, 1.22, 0.91, 468, 0.5),
}
POOLED_CALIBRATION = Calibration(2.68, 120, 1.11, 57.3, 0.918, 0.94, 1.33, 1.04, 1.17, 0.9, 466, 0.5)
# Hopper's `group_launch_cycles` is measured, and the fitted factor is for the assumed figure.
CALIBRATIONS["hopper"] = POOLED_CALIBRATION._replace(dispatch_factor=1)


def get_calibration(family: str) -> Calibration:
    """A family with no measurements of its own to fit, AMD's among them, has the constants of all Nvidia GPUs."""
    return CALIBRATIONS.get(family, POOLED_CALIBRATION)
