"""Converts the status and warning words of workers to exceptions and messages with source locations."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiwc_simulator.abi import (
    CHECK_FAILED,
    DIVERGED,
    FINISHED,
    NON_UNIFORM_WAIT,
    SUB_GROUP_WAIT,
    KernelCode,
    RuntimeCheck,
    Worker,
)
from aiwc_simulator.errors import BarrierDivergence, KernelFault, OutOfBounds, StepLimitExceeded
from aiwc_simulator.ndrange import NDRange, unravel_id
from aiwc_simulator.regions import REGION_SHIFT, get_base_address
from aiwc_simulator.runtime.address_map import AddressMap
from aiwc_simulator.signature import AddressSpace
from aiwc_simulator.source import Location


def _format_ids(ids: Sequence[int]) -> str:
    return f"({', '.join(map(str, ids))})"


@dataclass(frozen=True)
class Diagnosis:
    code: KernelCode
    ndrange: NDRange
    memory: AddressMap

    def _format_work_item(self, group: int, item: int) -> str:
        return f"work-item {_format_ids(self.ndrange.get_global_id(group, item))}"

    def describe_work_item(self, location: Location, group: int, item: int) -> str:
        group_id = _format_ids(unravel_id(group, self.ndrange.num_groups))
        return f"{location}: {self._format_work_item(group, item)} in work-group {group_id}"

    def make_fault(self, worker: Worker) -> KernelFault:
        """Return the exception for a worker whose status is `CHECK_FAILED`, `DIVERGED` or `OUT_OF_STEPS`."""
        if worker.status == CHECK_FAILED:
            check = self.code.checks[worker.failed_check]
            prefix = self.describe_work_item(check.location, worker.tile.group, worker.fault_item)
            fault = (
                KernelFault(f"{prefix}: {check.message}")
                if check.message
                else self._make_access_fault(worker, check, prefix)
            )
            fault.location = check.location.file, check.location.line
            region = worker.fault_pointer >> REGION_SHIFT if check.region is None else check.region
            if 0 < region < len(self.code.regions):
                fault.region_name = self.code.regions[region].name
            return fault
        states = worker.tile.item_states[: worker.tile.work_item_count].tolist()
        return (
            self._make_divergence_fault(worker, states)
            if worker.status == DIVERGED
            else self._make_step_limit_fault(worker, states)
        )

    def collect_warnings(self, workers: Sequence[Worker]) -> tuple[str, ...]:
        """Return one message for each distinct warning on a source line, with the first work-item to cause it."""
        first_ids: dict[RuntimeCheck, int] = {}
        for worker in workers:
            for index in worker.warnings.nonzero()[0]:
                check, item_id = self.code.checks[index], int(worker.warnings[index]) - 1
                check = check._replace(location=check.location._replace(column=0))
                first_ids[check] = min(first_ids.get(check, item_id), item_id)
        pitch = workers[0].tile.pitch
        return tuple(
            f"{self.describe_work_item(check.location, *divmod(item_id, pitch))}: {check.message}"
            for check, item_id in sorted(first_ids.items())
        )

    def _make_access_fault(self, worker: Worker, check: RuntimeCheck, prefix: str) -> KernelFault:
        region, offset = check.region, worker.fault_pointer
        if region is None:
            region = offset >> REGION_SHIFT
            offset -= get_base_address(region)
        access = f"{'write' if check.write else 'read'} of {check.size} byte{'s' * (check.size > 1)}"
        if not 0 < region < len(self.memory.bindings):
            return OutOfBounds(f"{prefix}: out-of-bounds {access} through a NULL or invalid pointer")
        binding, is_parameter = self.memory.bindings[region], region <= len(self.memory.arguments)
        name, space = binding.region.name, binding.region.space
        buffer = f"{space} {'buffer' if is_parameter else 'variable'} '{name}'"
        if check.write and space == AddressSpace.CONSTANT:
            return KernelFault(f"{prefix}: write to constant memory, at offset {offset} of {buffer}")
        if 0 <= offset <= binding.size - check.size:
            mode = "read-only" if check.write else "write-only"
            return KernelFault(f"{prefix}: {access} at offset {offset} of {buffer}, which is {mode}")
        is_null = is_parameter and not self.memory.arguments[region - 1]
        extent = "is NULL" if is_null else f"has {binding.size} bytes"
        message = f"{prefix}: out-of-bounds {access} at offset {offset} of {buffer}, which {extent}"
        return OutOfBounds(message, name if is_parameter and not is_null else None, offset, check.size)

    def _get_location(self, state: int) -> Location:
        """Return the source location of the resume point in a work-item's `state`."""
        return self.code.resume_points[~state if state < 0 else state % NON_UNIFORM_WAIT].location

    def _make_divergence_fault(self, worker: Worker, states: list[int]) -> KernelFault:
        group, sub_group_size = worker.tile.group, worker.sub_group_size
        waiting_item = max(
            range(len(states)), key=lambda item: (states[item] >= SUB_GROUP_WAIT, states[item] != FINISHED)
        )
        first_item = waiting_item - waiting_item % sub_group_size
        peers = (
            range(first_item, min(first_item + sub_group_size, len(states)))
            if states[waiting_item] > 0
            else range(len(states))
        )
        other_item = next(item for item in peers if states[item] != states[waiting_item])
        other_status = (
            "has finished"
            if states[other_item] == FINISHED
            else f"waits at another, at {self._get_location(states[other_item])}"
        )
        prefix = self.describe_work_item(self._get_location(states[waiting_item]), group, waiting_item)
        return BarrierDivergence(
            f"{prefix}: barrier divergence: "
            f"it waits at this barrier, but {self._format_work_item(group, other_item)} {other_status}"
        )

    def _make_step_limit_fault(self, worker: Worker, states: list[int]) -> KernelFault:
        instructions = worker.tile.instructions
        item = max(
            range(len(states)), key=lambda item: (states[item] >= 0, states[item] != FINISHED, instructions[item])
        )
        work_item = self.describe_work_item(self._get_location(states[item]), worker.tile.group, item)
        return StepLimitExceeded(
            f"{work_item}: stopped after the work-group had "
            f"executed {worker.steps:,} instructions. This may be an endless loop, or a wait for a work-group that "
            "has yet to start; if it is neither, set --max-steps higher"
        )
