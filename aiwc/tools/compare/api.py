"""Measures launches and layouts for a comparison."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from aiwc.compiler.compile import compilation_scope
from aiwc.launches.programs import is_directory, load_program
from aiwc.launches.resolve import LaunchLike, resolve_launch
from aiwc.model.keywords import CharacteriseKeywords, accept_keywords
from aiwc.model.launch import Launch
from aiwc.model.options import DEFAULT_GPUS, MeasureOptions, Options, load_gpus, resolve_options
from aiwc.model.records import ComparisonRecord
from aiwc.model.result import Result
from aiwc.profiling.characterise import is_results_path, load_or_characterise
from aiwc.support.names import Names, split_names
from aiwc.tools.compare.accuracy import MEASURES
from aiwc.tools.compare.comparison import Comparison
from aiwc.tools.compare.counting import find_counting_difference
from aiwc.tools.compare.deferred_buffers import isolate_inputs
from aiwc.tools.compare.findings import get_errors
from aiwc_simulator.errors import InputError
from aiwc_simulator.program import expect_tagged_code
from aiwc_simulator.settings import SimulationSettings
lazy from aiwc.compiler.layouts.mapping import parse_layout
lazy from aiwc.execution.equivalence import Equivalence, compare_outputs, compare_results
lazy from aiwc.tools.compare.layout_search import (
    apply_tolerance,
    list_default_layouts,
    measure_default_layouts,
    measure_default_truncation,
)
lazy from aiwc.tools.compare.program_variants import ProgramVariants
lazy from aiwc.tools.compare.variants import LaunchVariants, VariantSet

type Item = LaunchLike | Result


class _LayoutSearch(NamedTuple):
    layouts: Sequence[str] | None
    """None selects the default set."""
    tolerance: float | None
    error: str


class _ItemResults(NamedTuple):
    """The results of one launch in each layout, or one saved result."""

    item: Item
    results: list[Result]
    launch: Launch | None = None

    def find_exact_result(self) -> Result | None:
        """Return a result whose buffers hold the output of a complete run with no truncation."""
        return next((result for result in self.results if result.buffers and get_errors(result) is None), None)


@accept_keywords(CharacteriseKeywords)
def compare(
    *launches: Item | Iterable[Item],
    layouts: Names = None,
    tolerance: float | None = None,
    error: str = "max",
    kernel: Names = None,
    total: bool = False,
    **keywords: Unpack[CharacteriseKeywords],
) -> Comparison:
    """Measure launches side by side, each in every one of `layouts`. Ratios are to the first.

    Args:
        launches: Anything that `characterise` takes, results, JSON files of results, or lists of these.
        layouts: Names such as `soa` and `aosoa:32+m7`. By default, one launch gets a set that suits its records, and
            several are compared as they are written.
        tolerance: Also find the fewest mantissa bits that keep every written field's error within this.
        error: What `tolerance` bounds: the `max` or `rms` relative error, or the `scaled` one.
        total: Treat the launches as one program, and return each layout's sum over them. A bundled workload then
            stands for all of its launches, and so does a directory that `run` wrote with `save_launches`.
        keywords: Those of `characterise`. `kernel` may be a list, to compare the kernels of one file. `gpus` defaults
            to `h100`, `rtx3090`, `mi250x` and `w7800`, and an empty list gives a verdict by traffic.
    """
    items, options = flatten_items(launches), resolve_options(keywords)
    has_one_subject = total or (len(items) == 1 and len(split_names(kernel)) <= 1)
    names = None if layouts is None and has_one_subject else split_names("aos" if layouts is None else layouts)
    if total:
        return Comparison.from_results(_measure_program(items, _build_search(names, tolerance, error), options, kernel))
    return Comparison.from_results(
        measure_items(items, names, options, kernel=kernel, tolerance=tolerance, error=error, check_work=True)
    )


def flatten_items(items: Iterable[Item | Iterable[Item]]) -> list[Item]:
    flattened: list[Any] = []
    for item in items:
        flattened += item if isinstance(item, Iterable) and not isinstance(item, str) else [item]
    if not flattened:
        raise InputError("no launch was given")
    return flattened


@compilation_scope()
def measure_items(
    items: Sequence[Item],
    layouts: Sequence[str] | None,
    options: Options,
    *,
    kernel: Names = None,
    tolerance: float | None = None,
    error: str = "max",
    check_work: bool = False,
    annotate: Callable[[Launch, Result], Result] = lambda launch, result: result,
) -> list[Result]:
    """Return each item's results, under a name that no other item has. No `layouts` means the default set.

    With `check_work`, the results of each launch after the first say whether it did the same work as the first.
    `annotate` replaces the first result of each launch that is simulated.
    """
    search = _build_search(layouts, tolerance, error)
    settings, measure = options.settings, _add_defaults(options.measure)
    groups: list[_ItemResults] = []
    expect_tagged_code(True)
    for item in items:
        if isinstance(item, Result) or is_results_path(item):
            if tolerance is not None:
                raise InputError("a tolerance needs launches to run, and cannot be applied to a saved result")
            saved_results = load_or_characterise([item], "aos", options)
            groups += [_ItemResults(item, [_select_estimates(result, options.measure)]) for result in saved_results]
            continue
        if is_directory(item):
            raise InputError(f"{item} is a directory; give its launch files, or sum them with `aiwc compare --total`")
        for name in [*kernel_names] if (kernel_names := split_names(kernel)) else [None]:
            launch = isolate_inputs(resolve_launch(item, replace(options.launch, kernel=name), settings))
            first, *others = _measure_layouts(LaunchVariants(launch, settings, measure), search, measure)
            groups.append(_ItemResults(item, [annotate(launch, first), *others], launch))
    if check_work:
        equivalences = [None, *(_check_work(groups[0], group, settings) for group in groups[1:])]
        groups = [
            group._replace(results=[_attach_work(result, work) for result in group.results])
            for group, work in zip(groups, equivalences, strict=True)
        ]
    return _make_names_unique(groups)


@compilation_scope()
def _measure_program(items: Sequence[Item], search: _LayoutSearch, options: Options, kernel: Names) -> list[Result]:
    launches = [item for item in items if not isinstance(item, Result) and not is_results_path(item)]
    if len(launches) < len(items):
        raise InputError("a total needs launches to run, and cannot include a saved result")
    program, measure = load_program(launches, options.launch, options.settings, kernel), _add_defaults(options.measure)
    name = (len(launches) == 1 and _get_path(launches[0])) or " + ".join(
        dict.fromkeys(each.name for each, _ in program)
    )
    return _measure_layouts(ProgramVariants(name, program, options.settings, measure), search, measure)


def _build_search(layouts: Sequence[str] | None, tolerance: float | None, error: str) -> _LayoutSearch:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InputError(f"the tolerance is {tolerance}; expected a relative error of at least 0, such as 1e-3")
    if error not in MEASURES:
        raise InputError(f"error is {error!r}; expected one of {', '.join(MEASURES)}")
    if layouts is not None and layouts != ["aos"]:
        layouts = [str(parse_layout(layout)) for layout in layouts or [""]]
    return _LayoutSearch(layouts, tolerance, error)


def _add_defaults(options: MeasureOptions) -> MeasureOptions:
    return replace(options, traffic=True, gpus=load_gpus(DEFAULT_GPUS) if options.gpus is None else options.gpus)


def _select_estimates(result: Result, options: MeasureOptions) -> Result:
    """Keep only a saved result's estimates for `options.gpus`, if those are given."""
    if options.gpus is None or not result.estimates:
        return result
    by_gpu = {estimate["gpu"]: estimate for estimate in result.estimates}
    if missing := [gpu.name for gpu in options.gpus if gpu.name not in by_gpu]:
        raise InputError(
            f"the saved result {result.label} has no estimate for {missing[0]}; it has {', '.join(by_gpu)}"
        )
    return replace(result, estimates=tuple(by_gpu[gpu.name] for gpu in options.gpus) or None)


def _check_work(reference: _ItemResults, candidate: _ItemResults, settings: SimulationSettings) -> Equivalence | None:
    first, second = reference.results[0], candidate.results[0]
    if difference := find_counting_difference(first, second):
        return Equivalence("different", f"they were counted differently ({difference})")
    outputs, stored = None, (second.comparison or {}).get("work")
    exact, candidate_exact = reference.find_exact_result(), candidate.find_exact_result()
    if reference.launch and candidate.launch and exact and candidate_exact:
        outputs = compare_outputs(
            reference.launch,
            candidate.launch,
            settings,
            reference_buffers=exact.buffers,
            candidate_buffers=candidate_exact.buffers,
        )
    elif stored and reference.item is candidate.item and "work" not in (first.comparison or {}):
        # A saved comparison has the finding from its launches, which is stronger than one from checksums.
        return Equivalence(**stored)
    work = compare_results(first, second, outputs)
    # Layouts of one launch do the same work by construction.
    is_other_layout = (first.name, first.launch) == (second.name, second.launch) and first.layout != second.layout
    return None if is_other_layout and work.status != "different" else work


def _attach_work(result: Result, work: Equivalence | None) -> Result:
    record = (result.comparison or ComparisonRecord()).copy()
    record.pop("work", None)
    if work:
        record["work"] = {"status": work.status, "reason": work.reason}
    return replace(result, comparison=record or None)


def _measure_layouts(variants: VariantSet, search: _LayoutSearch, options: MeasureOptions) -> list[Result]:
    variants.precompile_layouts(list_default_layouts(variants) if search.layouts is None else search.layouts)
    if search.layouts is None:
        measure_default_layouts(variants)
        variants.measure_mixed_layout()
    for layout in (search.layouts or ())[1:]:
        variants.check_layout(layout)  # An unsupported layout fails before any has been simulated.
    for layout in search.layouts or ():
        variants.measure_layout(layout)
    if search.tolerance is not None:
        return apply_tolerance(variants, search.tolerance, search.error)
    if search.layouts is None and options.sample is None:  # An error needs a complete run, which a sample avoids.
        measure_default_truncation(variants)
    return list(variants.results.values())


def _make_names_unique(groups: Sequence[_ItemResults]) -> list[Result]:
    """Where two results would have one name and layout, use the paths that they came from, or else numbers."""
    results = [(group.item, result) for group in groups for result in group.results]
    name_counts = Counter((result.name, result.layout) for _, result in results)
    duplicate_names = {name for (name, _), count in name_counts.items() if count > 1}
    renamed, occurrences = [], Counter[tuple[str, str]]()
    for item, result in results:
        if result.name in duplicate_names:
            paths = [
                _get_path(other)
                for other, duplicate in results
                if (duplicate.name, duplicate.layout) == (result.name, result.layout)
            ]
            occurrences[result.name, result.layout] += 1
            by_path = all(paths) and len(set(paths)) == len(paths)
            suffix = f"in {_get_path(item)}" if by_path else f"#{occurrences[result.name, result.layout]}"
            result = replace(result, name=f"{result.name} {suffix}")
        renamed.append(result)
    return renamed


def _get_path(item: Item) -> str:
    return str(item) if isinstance(item, os.PathLike) or (isinstance(item, str) and "{" not in item) else ""
