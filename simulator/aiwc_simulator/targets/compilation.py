"""Compiles a kernel for a GPU. The code is shared by all architectures of one vendor, and is cached."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from aiwc_simulator import cache
from aiwc_simulator.abi import KernelCode
from aiwc_simulator.program import Kernel
from aiwc_simulator.targets.allocation import KernelProfile, estimate_resources
from aiwc_simulator.targets.resources import Resources, Target, Vendor
lazy from aiwc_simulator.codegen.emitter import generate_kernel_code
lazy from aiwc_simulator.targets.lowering import LoweredKernel, lower_for_vendor
lazy from aiwc_simulator.targets.optimisation import optimise_kernel
lazy from aiwc_simulator.targets.slicing import slice_body


@dataclass(frozen=True)
class VendorKernel(Kernel):
    """A kernel whose trace has the accesses that one vendor's compiler would emit."""

    vendor: Vendor
    has_short_launches = True
    """An estimate simulates only a sample."""

    def get_cache_key(self, *parts: object) -> str:
        return super().get_cache_key(self.vendor, *parts)

    def is_claimed(self) -> bool:
        """Return whether a process has started on the profile, which an estimate needs before any code."""
        return cache.is_claimed(self.get_cache_key("profile"))

    def get_profile(self) -> KernelProfile:
        return _get_profile(self)

    def get_dataflow_code(self) -> KernelCode:
        return self.compile_code(tagged=True, trace_only=True)[0]

    def generate_code(self, *, tagged: bool, trace_only: bool) -> KernelCode:
        body = _lower_kernel(self).body
        body, ignored = slice_body(body) if trace_only else (body, set())
        return generate_kernel_code(body, tagged=tagged, ignored=ignored)


class CompiledKernel(NamedTuple):
    kernel: VendorKernel
    """For `simulate`. It is equal for all targets of one vendor."""
    resources: Resources


def compile_for_target(kernel: Kernel, target: Target) -> CompiledKernel:
    compiled = VendorKernel(kernel.program, kernel.name, target.vendor)
    return CompiledKernel(compiled, estimate_resources(compiled.get_profile(), target))


@functools.lru_cache(maxsize=1024)
def _get_profile(kernel: VendorKernel) -> KernelProfile:
    return cache.load_or_build(kernel.get_cache_key("profile"), lambda: _lower_kernel(kernel).profile)


@functools.lru_cache(maxsize=4)
def _lower_kernel(kernel: VendorKernel) -> LoweredKernel:
    ir_text = cache.load_or_build(kernel.get_cache_key("ir"), lambda: optimise_kernel(kernel, kernel.vendor))
    return lower_for_vendor(ir_text, kernel.signature, kernel.vendor)
