"""Chooses the layouts to try: a default set, and the fewest mantissa bits that a tolerance allows."""

import bisect
import logging
from dataclasses import replace

from aiwc.model.records import ComparisonRecord, ToleranceRecord
from aiwc.model.result import Result
from aiwc.tools.compare.basis import select_basis
from aiwc.tools.compare.findings import get_errors, is_truncated
from aiwc.tools.compare.variants import VariantSet
from aiwc.tools.compare.verdict import find_smallest_close_block
from aiwc_simulator.errors import AiwcError, InputError

_DEFAULT_BLOCK_SIZES = 8, 16, 32
_LARGER_BLOCK_SIZES = 64, 128
"""Tried while no smaller block is close to SoA. Fields of one or two bytes need them to fill a cache line."""
_DEFAULT_MANTISSA_BITS = 7
"""A float with this many mantissa bits is a bfloat16."""

_log = logging.getLogger("aiwc")


def list_default_layouts(variants: VariantSet) -> list[str]:
    """Return the default layouts that do not depend on any result, in the order in which they are measured."""
    exact = ["aos", "soa", *["split"] * variants.has_unused_fields, *(f"aosoa:{size}" for size in _DEFAULT_BLOCK_SIZES)]
    return [*exact, f"soa+m{_DEFAULT_MANTISSA_BITS}"]


def measure_default_layouts(variants: VariantSet) -> None:
    variants.measure_layout("aos")
    if not variants.has_records:
        return
    variants.measure_layout("soa")
    if variants.has_unused_fields:
        variants.measure_layout("split")
    for block_size in _DEFAULT_BLOCK_SIZES + _LARGER_BLOCK_SIZES:
        results = list(variants.results.values())
        if block_size in _DEFAULT_BLOCK_SIZES or find_smallest_close_block(select_basis(results), results) is None:
            variants.measure_layout(f"aosoa:{block_size}")


def measure_default_truncation(variants: VariantSet) -> None:
    if variants.has_records and variants.list_mantissa_widths():
        try:
            variants.measure_layout(layout := f"soa+m{_DEFAULT_MANTISSA_BITS}")
        except AiwcError as error:
            _log.warning("%s is omitted: %s", layout, error)


def apply_tolerance(variants: VariantSet, limit: float, measure: str) -> list[Result]:
    """Return the results, each truncated one with whether it meets `limit`, and add the one with the fewest bits."""
    if not (widths := variants.list_mantissa_widths()):
        raise InputError(f"a tolerance is for truncation, and {variants.name} has no floating-point field to truncate")
    results = list(variants.results.values())
    base = next(filter(is_truncated, results), select_basis(results).select_best(results)).layout

    def format_layout(bits: int) -> str:
        return "/".join(f"{part.partition('+')[0]}+m{bits}" for part in base.split("/"))

    def meets_tolerance(layout: str) -> bool:
        return variants.compute_largest_error(layout, measure) <= limit

    # No +mN may be wider than the narrowest type. If none passes, the search ends at that width.
    bits = 1 + bisect.bisect_left(range(1, min(widths)), True, key=lambda bits: meets_tolerance(format_layout(bits)))
    searched = variants.measure_layout(format_layout(bits))

    def attach_tolerance(result: Result) -> Result:
        if result is not searched and get_errors(result) is None:
            return result
        searched_bits = bits if result is searched else None
        tolerance = ToleranceRecord(
            limit=limit, measure=measure, met=meets_tolerance(result.layout), searched_bits=searched_bits
        )
        return replace(result, comparison=(result.comparison or ComparisonRecord()) | {"tolerance": tolerance})

    return list(map(attach_tolerance, variants.results.values()))
