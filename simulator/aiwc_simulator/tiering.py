"""Compiles a kernel's host IR in two tiers: baseline code at once, and optimised code when it will repay its cost.

Both tiers come from one IR module and so share the frame layout. A worker can change tier between any two rounds.
"""

import zlib

from aiwc_simulator import cache, jit
from aiwc_simulator.abi import KERNEL_SYMBOL, KernelCode

_BASELINE_LEVEL, _OPTIMISED_LEVEL = 0, 1
_EAGER_IR_BYTES = 1 << 18
"""A module up to this size skips the baseline tier, unless its launches are known to be short."""
_BREAK_EVEN_SECONDS_PER_BYTE = 2e-6
"""The baseline run time, per byte of IR, above which optimising saves more time than it takes."""


def is_compile_claimed(cache_key: str) -> bool:
    return any(cache.is_claimed(_get_level_key(cache_key, level)) for level in (_BASELINE_LEVEL, _OPTIMISED_LEVEL))


def _get_level_key(cache_key: str, level: int) -> str:
    return cache.compute_digest(cache_key, level)


class TieredFunction:
    """The best machine code that exists for one `KernelCode`."""

    def __init__(self, code: KernelCode, cache_key: str, *, has_short_launches: bool) -> None:
        self._code, self._cache_key = code, cache_key
        self._is_eager = code.ir_bytes <= _EAGER_IR_BYTES and not has_short_launches
        self._functions: dict[int, jit.NativeFunction] = {}
        """By level. Baseline code stays loaded, since another thread may still be executing it."""
        self.baseline_seconds = 0.0
        """The time that completed launches have spent in baseline code."""

    @property
    def is_optimised(self) -> bool:
        return _OPTIMISED_LEVEL in self._functions

    def load_address(self) -> int:
        """Return the entry point of the highest tier. The first call compiles one, or loads it from the cache."""
        if not self._functions:
            is_cheap = self._is_eager or cache.load_entry(_get_level_key(self._cache_key, _OPTIMISED_LEVEL))
            self._load_level(_OPTIMISED_LEVEL if is_cheap else _BASELINE_LEVEL)
        return self._functions[max(self._functions)].address

    def optimise_if_profitable(self, launch_seconds: float) -> None:
        """Compile the optimised tier if a launch that is predicted to last `launch_seconds` justifies it."""
        threshold = self._code.ir_bytes * _BREAK_EVEN_SECONDS_PER_BYTE
        if not self.is_optimised and self.baseline_seconds + launch_seconds > threshold:
            self._load_level(_OPTIMISED_LEVEL)

    def _load_level(self, level: int) -> None:
        def compile_level() -> bytes:
            return jit.compile_interruptibly(
                zlib.decompress(self._code.compressed_ir).decode(), KERNEL_SYMBOL, level=level
            )

        # `setdefault` keeps the code that a concurrent launch has loaded and may be executing.
        self._functions.setdefault(
            level,
            jit.NativeFunction(
                cache.load_or_build(_get_level_key(self._cache_key, level), compile_level), KERNEL_SYMBOL
            ),
        )
