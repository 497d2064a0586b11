"""Decides which sites could make one work-group depend on another, and checks those while the launch runs."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from aiwc_simulator.abi import KernelCode
from aiwc_simulator.native import allocate_zeros, load_functions
from aiwc_simulator.native.record import get_address
from aiwc_simulator.ndrange import NDRange
from aiwc_simulator.ordering.affine import AffineEvaluator, AffineForm, may_overlap
from aiwc_simulator.ordering.bitmaps import ENTRY_SHIFT, MAX_EFFECTS, ConflictTable, check_tile, merge_tables
from aiwc_simulator.ordering.summary import WRITE, Effect, SiteSummary
from aiwc_simulator.overlap import view_as_bytes
from aiwc_simulator.regions import get_parameter_region
from aiwc_simulator.runtime.address_map import AddressMap
from aiwc_simulator.signature import AddressSpace
from aiwc_simulator.trace import ADDRESS_BITS, ADDRESS_MASK, Analysis, Trace

_MAX_MODULUS_COUNT = 3


def find_unproven_sites(
    code: KernelCode, ndrange: NDRange, memory: AddressMap, *, trace_only: bool
) -> list[SiteSummary]:
    """Return the sites of each allocation that work-groups may access with effects that do not commute."""

    def get_argument(index: int) -> int:
        data = memory.bindings[get_parameter_region(index)].data
        return 0 if data is None else int.from_bytes(data.tobytes(), "little", signed=True)

    evaluator, unproven = AffineEvaluator(ndrange, get_argument), dict[int, SiteSummary]()
    for regions in memory.allocations:
        if regions.isdisjoint(code.written_regions) or (
            trace_only and regions.isdisjoint(code.result_affecting_regions)
        ):
            continue
        sites = [each for each in code.accesses.sites if not regions.isdisjoint(each.regions)]
        effects = {each.effect for each in sites}
        if len(effects) <= 1 and all(effect.commutes for effect in effects):
            continue
        forms = evaluator.evaluate(code.accesses.terms, (each.term for each in sites if each.term is not None))
        accesses: dict[SiteSummary, tuple[AffineForm, int]] = {}
        for each in sites:
            if each.term is not None and (form := forms[each.term]) and evaluator.fits(form, 63, signed=True):
                binding = memory.bindings[min(each.regions)]
                start = form[0] + binding.address + binding.pointer_offset + each.offset
                accesses[each] = (start, *form[1:]), code.sites[each.site].size
        if len(accesses) == len(sites) and evaluator.are_groups_disjoint(list(accesses.values())):
            continue
        sites = _drop_independent_reads(sites, accesses, evaluator)
        remaining = [accesses[each] for each in sites if each in accesses]
        if sites and (len(remaining) < len(sites) or not evaluator.are_groups_disjoint(remaining)):
            unproven |= {each.site: each for each in sites}
    return list(unproven.values())


def _drop_independent_reads(
    sites: list[SiteSummary], accesses: Mapping[SiteSummary, tuple[AffineForm, int]], evaluator: AffineEvaluator
) -> list[SiteSummary]:
    """Return `sites` without the reads that overlap no write: those of other fields, or other rows or columns."""
    if not all(each in accesses for each in sites if each.effect.writes):
        return sites
    writes = {accesses[each] for each in sites if each.effect.writes}
    strides = sorted({abs(coefficient) for form, _ in writes for coefficient in form[1:]} - {0})
    for modulus in None, 0, *strides[-_MAX_MODULUS_COUNT:]:
        written = {evaluator.compute_residues(*write, modulus) for write in writes}
        reads = (each for each in sites if each in accesses and not each.effect.writes)
        residues = {each: evaluator.compute_residues(*accesses[each], modulus) for each in reads}
        sites = [each for each in sites if each not in residues or any(may_overlap(residues[each], x) for x in written)]
    return sites


def save_buffers(code: KernelCode, memory: AddressMap, sites: Sequence[SiteSummary]) -> Callable[[], None]:
    """Copy what a second run would need, and return the function that restores it.

    A second run overwrites all that the first wrote to an allocation that is never read, unless a conflict can change
    which addresses are written.
    """
    checked = frozenset().union(*(each.regions for each in sites))
    may_diverge = not checked.isdisjoint(code.address_or_control_regions)
    arrays = [
        view_as_bytes(binding.data)
        for regions in memory.allocations
        if may_diverge or not regions.isdisjoint(code.read_regions)
        for region in regions & code.written_regions
        if (binding := memory.bindings[region]).writable and binding.data is not None
    ]
    copies = [array.copy() for array in arrays]

    def restore_buffers() -> None:
        for array, copy in zip(arrays, copies, strict=True):
            array[:] = copy

    return restore_buffers


class ConflictAnalysis(Analysis):
    """Stops the launch at a conflict. With `finds_race`, it instead records the first race of a launch in order."""

    consume_tile = staticmethod(check_tile)
    native_dependencies = (merge_tables,)

    def __init__(self, memory: AddressMap, sites: Sequence[SiteSummary], *, finds_race: bool) -> None:
        self._memory, self._finds_race = memory, finds_race
        self._site_effects = {each.site: each.effect for each in sites}
        if len(set(self._site_effects.values())) > MAX_EFFECTS:
            # Stores of constants are then checked like any other store.
            self._site_effects |= {each.site: _generalise_effect(each.effect) for each in sites}
        self._bindings = [memory.bindings[region] for region in frozenset().union(*(each.regions for each in sites))]
        self._alignment = math.gcd(*(each.alignment for each in sites))
        self._tables: list[ConflictTable] = []

    def create_states(self, trace: Trace) -> Iterator[ConflictTable]:
        self._trace, effects = trace, list(dict.fromkeys(self._site_effects.values()))
        site_effects = np.full(len(trace.sites), -1)
        site_effects[list(self._site_effects)] = list(map(effects.index, self._site_effects.values()))
        sizes = (trace.sites[site].size for site in self._site_effects)
        granule = math.gcd(self._alignment, *sizes, *(each.address + each.pointer_offset for each in self._bindings))
        shift = (granule & -granule).bit_length() - 1
        entry_count, entry_words = (trace.address_limit >> shift + ENTRY_SHIFT) + 1, 1 + 2 * len(effects)

        def make_masks(is_set: Callable[[Effect, Effect], bool]) -> np.ndarray:
            return np.array([sum(is_set(one, other) << bit for bit, other in enumerate(effects)) for one in effects])

        conflicts = make_masks(lambda one, other: one != other or not one.commutes)
        stores = make_masks(lambda *pair: all(effect.writes and not effect.atomic for effect in pair))
        non_atomic = make_masks(lambda one, other: not (one.atomic and other.atomic))
        allocations = sorted(
            (binding.address, get_address(binding.data))
            for binding in self._memory.bindings
            if binding.address and binding.data is not None
        )
        for _ in range(trace.thread_count):
            table = ConflictTable(
                entries=allocate_zeros(entry_count * entry_words),
                entry_words=entry_words,
                granule_shift=shift,
                touched=allocate_zeros(entry_count),
                site_effects=site_effects,
                site_sizes=np.array([site.size for site in trace.sites]),
                effect_count=len(effects),
                conflicts=conflicts,
                finds_race=self._finds_race,
                races=conflicts & non_atomic & ~stores,
                value_races=stores,
                allocations=np.array(allocations[::-1]),
                values=allocate_zeros(trace.address_limit * self._finds_race, np.int8),
            )
            self._tables.append(table)
            yield table

    def has_conflict(self) -> bool:
        (first, *others), (merge,) = self._tables, load_functions(merge_tables)
        return any(table.has_conflict for table in self._tables) or any(merge(first, other) for other in others)

    def describe_race(self, describe_work_item: Callable[..., str]) -> tuple[str, ...]:
        """Return the warning for the first race, if there was one."""
        table = self._tables[0]
        if not table.race_access:
            return ()
        site, address = self._trace.sites[table.race_access >> ADDRESS_BITS], table.race_access & ADDRESS_MASK
        buffer = next(
            each
            for each in self._trace.buffers
            if each.space == AddressSpace.GLOBAL and each.address <= address < each.address + each.size
        )
        return (
            f"{describe_work_item(site.location, table.race_group, table.race_item)}: data race: it "
            f"{'writes' if site.write or site.atomic else 'reads'} offset {address - buffer.address} of "
            f"'{buffer.name}', which another work-group also accesses. Work-groups ran in the order of their linear "
            "ids, and a device may give other results; `aiwc sanitize` shows both accesses",
        )


def _generalise_effect(effect: Effect) -> Effect:
    if effect.atomic:
        return Effect("atomic", writes=True, commutes=False, atomic=True)
    return WRITE if effect.writes else effect
