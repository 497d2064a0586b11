"""Compiles LLVM IR to machine code for the host CPU, and loads that code into this process."""

import ctypes
import functools
import itertools
import operator
import os
import sys
import threading
from typing import SupportsIndex
lazy import subprocess

import llvmlite.binding as llvm

from aiwc_simulator import libcalls, processes
from aiwc_simulator.interrupts import call_with_signals_deferred

_IN_PROCESS_IR_BYTES = 1 << 18
"""The largest module that is compiled in this process, where no signal handler runs until LLVM returns."""
_LEVEL_0_SPEEDUP = 8
"""How many times faster LLVM compiles at level 0 than at level 1."""
_LARGE_MODULE_OPTIONS = (
    # Invariants hoisted out of the loop over work-items are live everywhere, so register allocation becomes quadratic.
    "-disable-machine-licm",
    # Otherwise CodeGenPrepare rescans the whole function after each change to its control flow.
    "-cgpp-huge-func=0",
)
"""They keep compile time linear. LLVM's options are global, so only the compile subprocess sets them."""

_lock = threading.RLock()
_library_numbers = itertools.count()


@functools.cache
def get_host_target() -> tuple[str, str, str, tuple[int, ...]]:
    """Initialise LLVM, and return the inputs that determine machine code: triple, CPU, features and LLVM version."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for option in libcalls.WIDE_INTEGER_OPTIONS:
        llvm.set_option("aiwc", option)
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features, llvm.llvm_version_info


def _create_target_machine(level: int) -> llvm.TargetMachine:
    triple, cpu, features, _ = get_host_target()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, level, reloc="pic", codemodel="small")


def _build_o3_pipeline(machine: llvm.TargetMachine) -> tuple[llvm.ModulePassManager, llvm.PassBuilder]:
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = True
    tuning.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, tuning)
    return builder.getModulePassManager(), builder


def _build_fast_pipeline(machine: llvm.TargetMachine) -> tuple[llvm.ModulePassManager, llvm.PassBuilder]:
    """Clang has already optimised the kernel, so further passes double the compile time and gain no speed."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))


def compile_object(ir_text: str, symbol: str, *, level: int) -> bytes:
    """Return an object file that exports only `symbol`. Level 0 runs no IR pass, and level 3 vectorises."""
    with _lock:
        machine = _create_target_machine(level)
        module = llvm.parse_assembly(ir_text, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.name != symbol:
                value.linkage = "internal"
        if level:
            passes, builder = _build_o3_pipeline(machine) if level == 3 else _build_fast_pipeline(machine)
            passes.run(module, builder)
        return machine.emit_object(module)


def compile_interruptibly(ir_text: str, symbol: str, *, level: int) -> bytes:
    """Like `compile_object`, but a slow compilation runs in a subprocess, which an interrupt kills."""
    if len(ir_text) <= _IN_PROCESS_IR_BYTES * (1 if level else _LEVEL_0_SPEEDUP):
        return compile_object(ir_text, symbol, level=level)
    pipe = subprocess.PIPE
    with processes.start_worker(__name__, symbol, level, os.getpid(), stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            code, errors = process.communicate(ir_text.encode())
        finally:
            process.kill()
    if process.returncode:
        raise RuntimeError(f"LLVM exited with code {process.returncode}:\n{errors.decode(errors='replace')}")
    return code


@functools.cache
def _get_engine() -> llvm.LLJIT:
    return llvm.create_lljit_compiler(_create_target_machine(0), use_jit_link=True)


class NativeFunction:
    """A loaded function whose arguments and result are 64-bit integers. A call releases the GIL."""

    def __init__(self, code: bytes, symbol: str) -> None:
        with _lock:
            library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(symbol)
            if b"__extendhfsf2" in code or b"__truncsfhf2" in code:
                library.add_ir(libcalls.HALF_CONVERSIONS)
            self._library = library.link(_get_engine(), f"aiwc{next(_library_numbers)}")
        self.address: int = self._library[symbol]
        self._call = ctypes.CFUNCTYPE(ctypes.c_int64)(self.address)

    def __call__(self, *words: SupportsIndex) -> int:
        return call_with_signals_deferred(self._call, *(ctypes.c_int64(operator.index(word)) for word in words))


if __name__ == "__main__":
    processes.exit_with_parent(int(sys.argv[3]))
    for option in _LARGE_MODULE_OPTIONS:
        llvm.set_option("aiwc", option)
    sys.stdout.buffer.write(compile_object(sys.stdin.buffer.read().decode(), sys.argv[1], level=int(sys.argv[2])))
