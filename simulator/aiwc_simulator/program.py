"""`Program` and `Kernel`: OpenCL C compiled to IR and to host code, with caches in memory and on disk."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

from aiwc_simulator import cache, jit
from aiwc_simulator.abi import KernelCode
from aiwc_simulator.errors import InputError, UnsupportedError
from aiwc_simulator.frontend import clang
from aiwc_simulator.frontend.build_options import NON_UNIFORM_GROUPS_OPTION
from aiwc_simulator.regions import get_parameter_region
from aiwc_simulator.signature import ParameterKind, Signature
from aiwc_simulator.source import Source
from aiwc_simulator.tiering import TieredFunction, is_compile_claimed
lazy from aiwc_simulator.codegen.emitter import generate_kernel_code
lazy from aiwc_simulator.frontend import overruns, unsupported
lazy from aiwc_simulator.frontend.partial_stores import narrow_partial_stores
lazy from aiwc_simulator.frontend.recursion import find_recursion
lazy from aiwc_simulator.frontend.signatures import read_signatures
lazy from aiwc_simulator.ir.module import Module
lazy from aiwc_simulator.lowering.body import KernelBody
lazy from aiwc_simulator.lowering.passes import lower_kernel


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    compiler: str
    """Clang's version and optimisation level."""
    signatures: dict[str, Signature]
    kernel_errors: dict[str, str] = field(repr=False)
    """The error message for each kernel that is recursive or uses an unsupported feature."""
    ir_text: str = field(repr=False)
    warnings: tuple[str, ...] = field(default=(), kw_only=True)
    """Clang's warnings."""

    @property
    def is_optimised(self) -> bool:
        return not self.compiler.endswith("-O0")

    @functools.cached_property
    def ir_digest(self) -> str:
        return cache.compute_digest(self.ir_text)

    def get_kernel(self, name: str | None = None) -> Kernel:
        """Return the kernel called `name`. `name` may be None if the program has only one kernel."""
        names = ", ".join(self.signatures)
        if not self.signatures:
            raise InputError(f"{self.name} has no kernel")
        if name is None and len(self.signatures) > 1:
            raise InputError(f"{self.name} has several kernels, so choose one with -k: {names}")
        if (name := name or next(iter(self.signatures))) not in self.signatures:
            raise InputError(f"{self.name} has no kernel named {name!r}; its kernels are: {names}")
        if name in self.kernel_errors:
            raise UnsupportedError(self.kernel_errors[name])
        return Kernel(self, name)


_recent_variant = SimpleNamespace(is_tagged=False)
"""Whether the next request for complete code, of any kernel, is expected to be for tagged code."""


def expect_tagged_code(is_tagged: bool) -> None:
    """Say which variant the next launch will need, so that `get_dataflow_code` does not compile the other."""
    _recent_variant.is_tagged = is_tagged


@dataclass(frozen=True)
class Kernel:
    program: Program
    name: str
    has_short_launches: ClassVar[bool] = False

    @property
    def signature(self) -> Signature:
        return self.program.signatures[self.name]

    def compile_code(self, *, tagged: bool = False, trace_only: bool = False) -> tuple[KernelCode, TieredFunction]:
        if not trace_only:
            expect_tagged_code(tagged)
        return _load_kernel_code(self, tagged, trace_only)

    def is_claimed(self) -> bool:
        """Return whether the tagged machine code is in the cache, or a process has started to compile it."""
        return is_compile_claimed(_get_code_key(self, True, False))

    def get_cache_key(self, *parts: object) -> str:
        return cache.compute_digest(_compute_version_digest(), self.program.ir_digest, self.name, *parts)

    def generate_code(self, *, tagged: bool, trace_only: bool) -> KernelCode:
        """Lower the kernel and emit its host IR, bypassing the cache."""
        body = _lower_cached(self)
        ignored = (
            set(range(len(body.regions))) - self.get_dataflow_code().result_affecting_regions if trace_only else ()
        )
        return generate_kernel_code(body, tagged=tagged, ignored=ignored)

    def get_dataflow_code(self) -> KernelCode:
        """Return the variant of the code whose sets of regions the properties below report.

        Plain and tagged code have equal sets, so this takes the variant that the next launch is most likely to need.
        """
        return _load_kernel_code(self, _recent_variant.is_tagged, False)[0]

    def _get_buffer_names(self, regions: frozenset[int]) -> frozenset[str]:
        return frozenset(
            parameter.name
            for index, parameter in enumerate(self.signature.parameters)
            if get_parameter_region(index) in regions and parameter.kind in (ParameterKind.BUFFER, ParameterKind.IMAGE)
        )

    @property
    def address_or_control_inputs(self) -> frozenset[str]:
        """The buffers and images whose contents may affect an address or a branch condition."""
        return self._get_buffer_names(self.get_dataflow_code().address_or_control_regions)

    @property
    def result_affecting_buffers(self) -> frozenset[str]:
        """`address_or_control_inputs`, and the buffers and images whose contents may cause a warning or a fault."""
        return self._get_buffer_names(self.get_dataflow_code().result_affecting_regions)

    @property
    def read_buffers(self) -> frozenset[str]:
        return self._get_buffer_names(self.get_dataflow_code().read_regions)

    @property
    def written_buffers(self) -> frozenset[str]:
        return self._get_buffer_names(self.get_dataflow_code().written_regions)


@functools.cache
def _compute_version_digest() -> str:
    """Return a digest of the simulator's source and of Clang's size, so that an upgrade invalidates the cache."""
    package = Path(__file__).parent
    files = (
        Path(directory, name)
        for directory, _, names in os.walk(package)
        for name in names
        if name.endswith((".py", ".h"))
    )
    compiler = clang.find_executable().stat()
    return cache.compute_digest(sorted(cache.compute_digest(file.read_bytes()) for file in files), compiler.st_size)


def compile_program(source: Source, options: Sequence[str] = ()) -> Program:
    return compile_inputs(source, tuple(options), clang.collect_inputs(source, options))


@functools.lru_cache(maxsize=256)
def compile_inputs(source: Source, options: tuple[str, ...], inputs: tuple[object, ...]) -> Program:
    """Like `compile_program`, given the result of `clang.collect_inputs`, which may run the preprocessor."""
    return cache.load_or_build(
        cache.compute_digest(_compute_version_digest(), inputs), lambda: _build_program(source, options)
    )


def _get_code_key(kernel: Kernel, tagged: bool, trace_only: bool) -> str:
    return kernel.get_cache_key(jit.get_host_target(), tagged, trace_only)


@functools.lru_cache(maxsize=1024)
def _load_kernel_code(kernel: Kernel, tagged: bool, trace_only: bool) -> tuple[KernelCode, TieredFunction]:
    cache_key = _get_code_key(kernel, tagged, trace_only)
    code = cache.load_or_build(cache_key, lambda: kernel.generate_code(tagged=tagged, trace_only=trace_only))
    return code, TieredFunction(code, cache_key, has_short_launches=kernel.has_short_launches)


@functools.lru_cache(maxsize=1)
def _lower_cached(kernel: Kernel) -> KernelBody:
    """Lower `kernel` once for its plain, tagged and trace-only code. Emitting code does not modify the body."""
    return lower_kernel(Module(kernel.program.ir_text), kernel.signature, optimised=kernel.program.is_optimised)


def _build_program(source: Source, options: Sequence[str]) -> Program:
    unoptimised, level = unsupported.emit_with_extension_stubs(source, options), clang.get_optimisation_level(options)
    module = Module(unoptimised.text)
    signatures, messages = read_signatures(module), unsupported.find_unsupported_functions(module)
    if NON_UNIFORM_GROUPS_OPTION in options:
        signatures = {name: replace(signature, uniform_groups=False) for name, signature in signatures.items()}
    kernels = list(signatures)
    refusals = find_recursion(module, kernels) | unsupported.find_refused_kernels(module, kernels, messages)
    # The passes below parse every function that is listed, and the IR reader rejects these.
    for name in [name for name in module.function_lines if name in messages or module.contains_word(name, " asm ")]:
        del module.function_lines[name]
    may_overrun = overruns.WARNING in unoptimised.warnings or any(item.startswith(("-w", "-Wno-")) for item in options)
    overrun_edits = overruns.keep_overruns(module) if may_overrun and level != "-O0" else {}
    text = module.render_text(narrow_partial_stores(module) | overrun_edits)
    if "sub_group" in text:
        text += module.format_loop_list()
    (version,) = module.get_metadata(module.get_metadata("!llvm.ident")[0])
    optimised = text if level == "-O0" else clang.optimise_ir(text, level)
    return Program(
        source.name, f"{version} {level}", signatures, refusals, optimised, warnings=unoptimised.parse_warnings()
    )
