"""Compiles OpenCL C with the extensions that aiwc accepts: unqualified pointers, `truncate_mantissa` and annotated
loops.
"""

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from aiwc_simulator import cache
from aiwc_simulator.errors import CompileError, LimitError, UnsupportedError
from aiwc_simulator.frontend import clang
from aiwc_simulator.frontend.build_options import is_cxx
from aiwc_simulator.precompile import precompilation_scope
from aiwc_simulator.program import Kernel, Program, compile_inputs, compile_program
from aiwc_simulator.source import Source
lazy from aiwc.compiler.analysis import parse_source
lazy from aiwc.compiler.codegen.program import KernelPlan, emit_program
lazy from aiwc.compiler.loops.lifting import lift_loops
lazy from aiwc.compiler.loops.plan import LoopPlan
lazy from aiwc.compiler.syntax.tree import TranslationUnit

_RECURSION_LIMIT = 20_000
_LOOP_ATTRIBUTE = re.compile(r"::\s*soa_conversion_")
_C_LIBRARY = Path(__file__).parent / "loops" / "include"
"""Minimal replacements for the C standard headers. OpenCL C has most of their contents built in."""


class CompiledSource(NamedTuple):
    """A `source`, its translation to standard OpenCL C in the declared layout (`plain`), and the compiled `program`."""

    source: Source
    options: tuple[str, ...]
    inputs: tuple[object, ...]
    plain: Source
    program: Program
    truncates: bool
    loops: Mapping[str, "LoopPlan"] = frozendict()  # noqa: UP037 (a class would import it at once)
    """The plan of each kernel that was a C function with an annotated loop. `source` is then the generated OpenCL C."""

    def derive_from_tree[T](self, key: object, derive: Callable[[TranslationUnit], T]) -> T:
        """Return `derive(syntax_tree)`, which is cached on disk under `key` and the source's inputs."""
        return _derive_from_tree(self.source, self.options, self.inputs, key, derive)


def compile_source(source: Source, options: Sequence[str] = ()) -> tuple[Source, Program]:
    """Return standard OpenCL C for `source`, and its program. A source that uses no extension is returned unchanged."""
    compiled = compile_declared(source, options)
    return compiled.plain, compiled.program


_scoped_programs: ContextVar[dict[tuple[Source, tuple[str, ...]], CompiledSource]] = ContextVar("programs")


@contextlib.contextmanager
def compilation_scope() -> Iterator[None]:
    """Assume that no header changes inside the block, which saves a run of the preprocessor for each compile.

    Compile workers that start in the block end with it.
    """
    with _scoped_programs.set(_scoped_programs.get({})), precompilation_scope():
        yield


def compile_once(source: Source, build_options: tuple[str, ...]) -> CompiledSource:
    """Compile `source`, or return the result of an earlier call in the same `compilation_scope`."""
    programs = _scoped_programs.get({})
    if (source, build_options) not in programs:
        programs[source, build_options] = compile_declared(source, build_options)
    return programs[source, build_options]


def compile_kernel(source: Source, build_options: tuple[str, ...], name: str | None) -> Kernel:
    return compile_once(source, build_options).program.get_kernel(name)


def compile_declared(source: Source, options: Sequence[str] = ()) -> CompiledSource:
    if not _LOOP_ATTRIBUTE.search(source.text):
        return _compile_cached(source, tuple(options), clang.collect_inputs(source, options))
    with_library = (*options, f"-I{_C_LIBRARY}")
    text, plans = _load_or_build(
        source, (clang.collect_inputs(source, with_library), "loops"), lambda: _lift_loops(source, with_library)
    )
    lifted = replace(source, text=text)
    compiled = _compile_cached(lifted, tuple(options), clang.collect_inputs(lifted, options))
    return compiled._replace(loops=plans, program=_attach_source_warnings(compiled.program, source, with_library))


# This wrapper defers the lazy import of `lift_loops` to a cache miss, which keeps a warm start short.


def _lift_loops(source: Source, options: Sequence[str]) -> tuple[str, dict[str, LoopPlan]]:
    return lift_loops(source, options)


@functools.lru_cache(maxsize=256)
def _compile_cached(source: Source, options: tuple[str, ...], inputs: tuple[object, ...]) -> CompiledSource:
    if "truncate_mantissa" in repr(inputs):
        return _compile_rewritten(source, options, inputs, truncates=True)
    try:
        return CompiledSource(source, options, inputs, source, compile_inputs(source, options, inputs), False)
    except CompileError as error:
        if is_cxx(options):
            raise
        # The source may be invalid only because its pointers omit address spaces, which the rewriter infers.
        try:
            return _compile_rewritten(source, options, inputs, truncates=False)
        except CompileError as remaining:
            # Only the first diagnostics have the source's own columns, so they are kept unless inference removed some.
            raise min(error, remaining, key=lambda item: str(item).count("error: ")) from None


def _compile_rewritten(
    source: Source, options: tuple[str, ...], inputs: tuple[object, ...], *, truncates: bool
) -> CompiledSource:
    """Compile `source` after inferring its address spaces and removing its layout attributes."""
    plain = replace(source, text=_derive_from_tree(source, options, inputs, "declared", _specialise_helpers))
    program = _attach_source_warnings(compile_program(plain, options), source, options)
    return CompiledSource(source, options, inputs, plain, program, truncates)


def _attach_source_warnings(program: Program, source: Source, options: Sequence[str]) -> Program:
    """Replace the warnings about generated code with the preprocessor's warnings about `source`."""
    key = clang.collect_inputs(source, options), "warnings"
    return replace(
        program, warnings=_load_or_build(source, key, lambda: clang.get_preprocessor_warnings(source, options))
    )


def _specialise_helpers(unit: TranslationUnit) -> str:
    return emit_program(unit, [KernelPlan(name, {}, {}) for name in unit.kernels]).mapped


@functools.cache
def _compute_compiler_digest() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return cache.compute_digest(
        [file.read_bytes() for file in (*files, clang.PRELUDE)], clang.find_executable().stat().st_size
    )


def _derive_from_tree[T](
    source: Source, options: tuple[str, ...], inputs: object, key: object, derive: Callable[[TranslationUnit], T]
) -> T:
    if is_cxx(options):
        raise UnsupportedError(f"{source.name} is C++ for OpenCL; the source rewriter supports only OpenCL C")

    def derive_value() -> T:
        return derive(parse_source(source, options, inputs))

    return _load_or_build(source, (inputs, key), derive_value)


def _load_or_build[T](source: Source, key: object, build: Callable[[], T]) -> T:
    def build_with_recursion_limit() -> T:
        # The tree walks are recursive, and a sum of n terms is a tree of depth n.
        sys.setrecursionlimit(max(_RECURSION_LIMIT, sys.getrecursionlimit()))
        try:
            return build()
        except RecursionError:
            raise LimitError(f"{source.name} has an expression that is nested too deeply to rewrite") from None

    return cache.load_or_build(cache.compute_digest(_compute_compiler_digest(), key), build_with_recursion_limit)
