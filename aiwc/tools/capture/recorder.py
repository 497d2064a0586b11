"""Tracks one process's OpenCL objects, and directs the layer to copy the memory of each selected launch."""

import functools
import hashlib
import itertools
import math
import os
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from aiwc.launches.completion import choose_local_size
from aiwc.model.launch import Launch
from aiwc.tools.capture import programs
from aiwc.tools.capture.arena import Arena, ArenaBlock
from aiwc.tools.capture.arguments import (
    ArenaLayout,
    ArgumentSetting,
    MemoryArgument,
    ObjectProperties,
    decode_arguments,
    plan_layout,
)
from aiwc.tools.capture.device_macros import DeviceMacros
from aiwc.tools.capture.programs import CompiledKernel, ProgramBuild
from aiwc.tools.capture.protocol import Connection, Message, MessageKind
from aiwc.tools.capture.replay import CapturedLaunch, Replayer
from aiwc.tools.capture.statistics import KernelStatistics
from aiwc.tools.capture.unfilled import CL_MEM_COPY_HOST_PTR, UnfilledBuffers
from aiwc.tools.capture.variables import ProgramVariables, find_variables
from aiwc_simulator.ndrange import NDRange
from aiwc_simulator.signature import Argument

CL_MAP_READ, CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION = 1, 2, 4

LARGE_BYTES = 1 << 18
"""A buffer of at least this size is copied only if its contents can affect the metrics."""

_MAX_DEFERRED_BYTES = 1 << 21
_NO_COPIES = (0, 0, 0, 0)
_UNOBSERVED = "its program was created where the layer did not observe it, such as before a fork"
_IN_COMMAND_BUFFER = "it was enqueued in a command buffer (cl_khr_command_buffer)"


@dataclass
class _Executable:
    """The result of one build of one program object, which has its own program-scope variables."""

    build: ProgramBuild
    variables: ProgramVariables = field(default_factory=ProgramVariables)


@dataclass
class _KernelObject:
    name: str
    executable: _Executable
    settings: dict[int, ArgumentSetting] = field(default_factory=dict)


@dataclass
class _PendingLaunch:
    """A launch between its LAUNCH message and the arrival of both its copy status and its launch status."""

    statistics: KernelStatistics
    number: int
    kernel: _KernelObject
    work_items: int
    is_selected: bool
    may_wait: bool
    captured: CapturedLaunch | None = None
    failure: str | None = None
    block: ArenaBlock | None = None
    compiled: CompiledKernel | None = None
    copy_status: int | None = None
    launch_status: int | None = None


class Recorder:
    def __init__(self, connection: Connection, arena: Arena, replayer: Replayer) -> None:
        self._connection, self._arena, self._replayer = connection, arena, replayer
        # Entries are replaced when the runtime reuses an address, so these stay in proportion to the program's heap.
        self._sources: dict[int, str] = {}
        self._executables: dict[int, _Executable] = {}
        self._previous_executables: dict[int, _Executable] = {}
        self._devices: dict[int, DeviceMacros] = {}
        self._command_buffers: dict[int, list[tuple[_KernelObject, int]]] = {}
        self._kernels: dict[int, _KernelObject] = {}
        self._allocations: dict[int, int] = {}
        self._texts: list[str] = []
        self._headers: dict[str, str] = {}
        self._pending_launches: dict[int, _PendingLaunch] = {}
        self._ids = itertools.count()
        self._last_statistics: KernelStatistics | None = None
        self._pending_upload_count = 0
        self._unfilled, self._properties = UnfilledBuffers(), ObjectProperties(connection)
        self._deferred_launch: _PendingLaunch | None = None
        """A small launch that is replayed after the next is planned, so that the device's copies overlap the replay."""
        self._handlers: dict[int, Callable[..., None]] = {
            kind: handler for kind in MessageKind if (handler := getattr(self, f"_on_{kind.name.lower()}", None))
        }

    def handle_message(self, message: Message) -> None:
        self._handlers[message.kind](message.data, *message.words)

    @property
    def has_deferred_work(self) -> bool:
        return self._deferred_launch is not None

    def finish_deferred_work(self) -> None:
        pending, self._deferred_launch = self._deferred_launch, None
        if pending:
            self._replay_launch(pending)

    def close(self) -> None:
        """Complete the pending launches after the process has exited."""
        for launch_id, pending in list(self._pending_launches.items()):
            if pending.copy_status is None and pending.captured:
                pending.failure = "the program ended before this launch could start"
            self._complete_launch(launch_id)
        self.finish_deferred_work()
        if self._last_statistics:
            self._last_statistics.to_device += self._pending_upload_count

    # Programs and kernels

    def _on_program(self, source: bytes, program: int) -> None:
        self._sources[program] = source.decode("utf-8-sig", errors="replace")
        self._executables[program] = _Executable(ProgramBuild(failure=programs.NO_SOURCE))

    def _on_binary_exported(self, binary: bytes, program: int) -> None:
        self._replayer.builds_by_binary[hashlib.sha256(binary).digest()] = self._get_executable(program).build
        self._connection.send_message(MessageKind.CONTINUE)

    def _on_binary_imported(self, binary: bytes, program: int) -> None:
        if build := self._replayer.builds_by_binary.get(hashlib.sha256(binary).digest()):
            self._executables[program] = _Executable(build)

    def _on_text(self, text: bytes) -> None:
        self._texts.append(os.fsdecode(text))

    def _on_header(self, name: bytes, program: int) -> None:
        self._headers.setdefault(os.fsdecode(name), self._sources.get(program, ""))

    def _on_build(self, _: bytes, program: int, device: int) -> None:
        self._record_build(program, device, programs.capture_build)

    def _on_compile(self, _: bytes, program: int, device: int) -> None:
        self._record_build(program, device, functools.partial(programs.capture_compile, headers=self._headers))

    def _record_build(self, program: int, device: int, capture: Callable[..., ProgramBuild]) -> None:
        """A build's callback may create kernels, so the build takes effect now and is reverted if it fails."""
        directory, options = self._texts
        previous = self._previous_executables[program] = self._get_executable(program)
        build = previous.build
        if source := self._sources.get(program):
            macros = self._devices.setdefault(device, DeviceMacros(self._connection.build_probe))
            build = capture(source, options, Path(directory), device=macros)
        self._executables[program] = _Executable(build)
        self._texts, self._headers = [], {}
        self._connection.send_message(MessageKind.CONTINUE)

    def _on_build_status(self, _: bytes, program: int, status: int) -> None:
        if (previous := self._previous_executables.pop(program, None)) and status:
            self._executables[program] = previous

    def _on_link(self, inputs: bytes, program: int) -> None:
        self._sources.pop(program, None)
        builds = [self._get_executable(handle).build for (handle,) in struct.iter_unpack("P", inputs)]
        self._executables[program] = _Executable(programs.capture_link(builds))

    def _get_executable(self, program: int) -> _Executable:
        return self._executables.get(program) or _Executable(ProgramBuild(failure=_UNOBSERVED))

    def _on_kernel(self, name: bytes, kernel: int, program: int, original: int) -> None:
        settings = self._get_kernel(original).settings if original else {}
        self._kernels[kernel] = _KernelObject(
            name.decode(errors="replace"), self._get_executable(program), dict(settings)
        )

    def _get_kernel(self, kernel: int) -> _KernelObject:
        return self._kernels.get(kernel) or _KernelObject("unknown", _Executable(ProgramBuild(failure=_UNOBSERVED)))

    def _on_argument(self, value: bytes, kernel: int, index: int, size: int, svm_pointer: int) -> None:
        self._get_kernel(kernel).settings[index] = ArgumentSetting(size, svm_pointer, value)

    def _on_allocation(self, _: bytes, pointer: int, size: int) -> None:
        allocations = self._allocations.items()
        self._allocations = {
            start: allocation_size
            for start, allocation_size in allocations
            if start + allocation_size <= pointer or pointer + size <= start
        }
        self._allocations[pointer] = size

    # Transfers. As in the original AIWC, an upload counts for the next kernel, and a download for the previous one.

    def _on_write(self, _: bytes, flags: int, memory: int) -> None:
        self._pending_upload_count += 1
        self._unfilled.mark_filled(memory)

    def _on_device_write(self, _: bytes, flags: int, buffer: int) -> None:
        self._unfilled.mark_filled(buffer)

    def _on_sub_buffer(self, _: bytes, buffer: int, parent: int) -> None:
        self._unfilled.add_sub_buffer(buffer, parent)

    def _on_release(self, _: bytes, memory: int) -> None:
        self._properties.discard_object(memory)

    def _on_read(self, *_: object) -> None:
        if self._last_statistics:
            self._last_statistics.to_host += 1

    def _on_creation(self, _: bytes, flags: int, memory: int) -> None:
        self._unfilled.add_buffer(memory, flags)
        self._pending_upload_count += bool(flags & CL_MEM_COPY_HOST_PTR)

    def _on_mapping(self, data: bytes, flags: int, memory: int) -> None:
        if flags & CL_MAP_READ:
            self._on_read()
        if flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION):
            self._on_write(data, flags, memory)

    # Command buffers

    def _on_command_buffer_created(self, _: bytes, buffer: int) -> None:
        self._command_buffers[buffer] = []

    def _on_command_recorded(self, _: bytes, buffer: int, kernel: int, work_items: int) -> None:
        self._command_buffers.setdefault(buffer, []).append((self._get_kernel(kernel), work_items))

    def _on_command_buffer_enqueued(self, _: bytes, buffer: int) -> None:
        self._unfilled.mark_all_filled()
        for kernel, work_items in self._command_buffers.get(buffer, ()):
            launch_id, pending = self._begin_launch(kernel, work_items, may_wait=False)
            pending.failure, pending.copy_status = _IN_COMMAND_BUFFER, 0
            self._on_enqueued(b"", launch_id, 0, 0, 0)

    # Launches

    def _begin_launch(self, kernel: _KernelObject, work_items: int, *, may_wait: bool) -> tuple[int, _PendingLaunch]:
        build = kernel.executable.build
        statistics = self._replayer.get_statistics(kernel.name, build)
        is_selected = self._replayer.selection.includes_launch(kernel.name, statistics.launches)
        pending = _PendingLaunch(statistics, statistics.launches, kernel, work_items, is_selected, may_wait)
        self._pending_launches[launch_id := next(self._ids)] = pending
        statistics.launches += 1
        if is_selected or build.allows_variables:
            compiled = self._replayer.call_catching_errors(lambda: build.get_kernel(kernel.name))
            pending.failure, pending.compiled = (compiled, None) if isinstance(compiled, str) else (None, compiled)
        return launch_id, pending

    def _on_launch(self, _: bytes, handle: int, may_wait: int, *sizes: int) -> None:
        kernel = self._get_kernel(handle)
        launch_id, pending = self._begin_launch(kernel, math.prod(sizes[0::3]), may_wait=bool(may_wait))
        plan: tuple[int, ...] | str = _NO_COPIES
        # A launch that writes program-scope variables is simulated even if it is not chosen.
        if (compiled := pending.compiled) and (pending.is_selected or find_variables(compiled.kernel, written=True)):
            # Not interruptible: the reply to a query must be read, or the connection loses synchronisation.
            plan = self._replayer.call_catching_errors(
                lambda: self._plan_copies(pending, compiled, kernel, sizes), interruptible=False
            )
        if isinstance(plan, str):
            pending.failure, plan = plan, _NO_COPIES
        for index, setting in kernel.settings.items():
            if (
                not compiled
                or not pending.captured
                or compiled.kernel.signature.parameters[index].name in compiled.written
            ):
                self._unfilled.mark_filled(setting.handle)
        self._connection.send_message(MessageKind.PLAN, (launch_id, *plan), self._arena.path.encode())
        self.finish_deferred_work()

    def _plan_copies(
        self, pending: _PendingLaunch, compiled: CompiledKernel, kernel: _KernelObject, sizes: tuple[int, ...]
    ) -> tuple[int, ...]:
        signature, written = compiled.kernel.signature, compiled.written
        global_size, local_size, offset = sizes[0::3], sizes[1::3], sizes[2::3]
        is_local_size_defaulted = not any(local_size) and not signature.required_local_size
        if not any(local_size):
            local_size = (signature.required_local_size or choose_local_size(global_size))[: len(global_size)]
        ndrange = NDRange(global_size, local_size, offset if any(offset) else ())

        decoded = decode_arguments(signature, kernel.settings, self._allocations, self._properties)
        memories = {name: value for name, value in decoded.items() if isinstance(value, MemoryArgument)}
        checked = self._replayer.checks and pending.may_wait and pending.is_selected
        large = frozenset(name for name, memory in memories.items() if memory.size >= LARGE_BYTES)
        needs_data = checked or self._replayer.sanitizes or self._replayer.should_save(pending.number)
        copies_all = needs_data or find_variables(compiled.kernel, written=True)
        before = plan_layout(memories, frozenset() if copies_all else large - compiled.result_affecting_buffers)
        outputs = {name: memory for name, memory in memories.items() if checked and name in written}
        after = plan_layout(outputs, frozenset())

        scratch = self._arena.get_scratch_bytes(before.size - before.filled)
        pending.block = self._arena.allocate_block(before.filled + after.size)
        block = self._arena.get_bytes(pending.block)

        def view_argument(name: str, memory: MemoryArgument) -> Argument:
            start = before.starts[name]
            return (
                memory.view_in_block(block, start)
                if start < before.filled
                else memory.view_in_block(scratch, start - before.filled)
            )

        arguments = {
            name: view_argument(name, value) if isinstance(value, MemoryArgument) else value
            for name, value in decoded.items()
        }
        launch = Launch(
            f"{kernel.name} #{pending.number}", compiled.source, kernel.name, ndrange, arguments, compiled.options
        )
        if needs_data:
            unfilled = {
                name for name, memory in memories.items() if not memory.image and memory.handle in self._unfilled
            }
            launch = replace(launch, unfilled_buffers=compiled.kernel.read_buffers & unfilled)
        on_device = {
            name: memory.view_in_block(block, before.filled + after.starts[name]) for name, memory in outputs.items()
        }
        trace_only = before.filled < before.size and compiled.compiles_quickly
        pending.captured = CapturedLaunch(
            launch,
            pending.number,
            compiled,
            is_local_size_defaulted,
            on_device if checked else None,
            trace_only,
            {name: memory.pointer_offset for name, memory in memories.items() if memory.pointer_offset},
        )
        return (
            *(pending.block.start, before.filled + after.size, len(before.copied), len(after.copied)),
            *_encode_copies(memories, before, 0),
            *_encode_copies(memories, after, before.filled),
        )

    def _on_copied(self, _: bytes, launch_id: int, status: int) -> None:
        pending = self._pending_launches[launch_id]
        pending.copy_status = status
        if status and pending.captured:
            pending.failure = f"its memory could not be read from the device (OpenCL error -{status})"
        if pending.launch_status is not None:
            self._complete_launch(launch_id)

    def _on_delivered(self, data: bytes, launch_id: int, status: int) -> None:
        self._on_copied(data, launch_id, status)
        self._connection.send_message(MessageKind.CONTINUE)

    def _on_enqueued(self, _: bytes, launch_id: int, status: int, copy_status: int, is_pending: int) -> None:
        pending = self._pending_launches[launch_id]
        pending.launch_status = status
        if not status:
            pending.statistics.launched_work_items += pending.work_items
            pending.statistics.to_device += self._pending_upload_count
            self._last_statistics, self._pending_upload_count = pending.statistics, 0
        elif pending.statistics.launches == pending.number + 1:
            pending.statistics.launches -= 1  # The runtime rejected the launch, so it takes no number.
        if is_pending:
            pending.block = None  # The device may still write to the block, so it is never reused.
        if (copy_status or is_pending) and pending.captured:
            pending.captured = pending.captured._replace(on_device=None)
        if pending.copy_status is not None:
            self._complete_launch(launch_id)

    def _complete_launch(self, launch_id: int) -> None:
        self.finish_deferred_work()
        pending = self._deferred_launch = self._pending_launches.pop(launch_id)
        is_small = pending.block is not None and pending.block.size <= _MAX_DEFERRED_BYTES
        # A kernel's first replay compiles it, and a signal meanwhile would lose a launch that had long ended.
        if not (is_small and pending.may_wait and pending.statistics.measured):
            self.finish_deferred_work()

    def _replay_launch(self, pending: _PendingLaunch) -> None:
        variables = pending.kernel.executable.variables
        if pending.launch_status:
            pass  # The runtime refused the launch.
        elif pending.failure:
            if pending.is_selected:
                pending.statistics.skipped.add_remark(pending.failure, pending.number)
            variables.invalidate(
                pending.compiled and pending.compiled.kernel, f"{pending.kernel.name} #{pending.number}"
            )
        elif captured := pending.captured:
            captured = captured._replace(on_device=None) if pending.launch_status is None else captured
            self._replayer.replay_launch(captured, pending.statistics, variables, is_selected=pending.is_selected)
        if pending.block:
            self._arena.free_block(pending.block, keep_pages=pending.may_wait)


def _encode_copies(memories: dict[str, MemoryArgument], placement: ArenaLayout, start: int) -> list[int]:
    words: list[int] = []
    for name in placement.copied:
        memory = memories[name]
        words += memory.method, memory.handle, start + placement.starts[name], memory.size, *memory.region
    return words
