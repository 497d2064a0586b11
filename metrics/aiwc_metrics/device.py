"""The class of device that the traffic metrics describe."""

from dataclasses import dataclass

from aiwc_simulator.errors import InputError

MAX_LANES = 64
MAX_BLOCK = 1024
"""Buffers are aligned to this many bytes, so larger blocks would depend on where a driver puts them."""
DEFAULT_REUSE_LINE_BYTES = 64
"""A CPU's cache line."""


def check_power_of_two(value: int, subject: str) -> None:
    if not isinstance(value, int) or not 1 <= value <= MAX_BLOCK or value & value - 1:
        raise InputError(f"{subject} is {value!r}; expected a power of two from 1 to {MAX_BLOCK}")


@dataclass(frozen=True)
class DeviceModel:
    """How many work-items run in lockstep, and the units in which memory serves them."""

    lanes: int = 32
    sector_bytes: int = 32
    line_bytes: int = 128
    banks: int = 32
    bank_bytes: int = 4

    def __post_init__(self) -> None:
        if not isinstance(self.lanes, int) or not 1 <= self.lanes <= MAX_LANES:
            raise InputError(f"the number of lanes is {self.lanes!r}; expected 1 to {MAX_LANES}")
        check_power_of_two(self.sector_bytes, "the sector size")
        check_power_of_two(self.line_bytes, "the cache line size")
        check_power_of_two(self.banks, "the number of banks")
        check_power_of_two(self.bank_bytes, "the bank width")
        if self.sector_bytes > self.line_bytes:
            raise InputError(
                f"the sector size is {self.sector_bytes}; expected at most the cache line size, {self.line_bytes}"
            )
