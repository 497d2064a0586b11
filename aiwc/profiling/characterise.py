"""`aiwc.characterise`: simulates a launch with the selected analyses, and builds its `Result`."""

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from aiwc.compiler.compile import compilation_scope
from aiwc.execution.runner import PreparedLaunch, prepare_layout
from aiwc.launches.resolve import LaunchLike, resolve_launch
from aiwc.model.keywords import CharacteriseKeywords, accept_keywords
from aiwc.model.options import MeasureOptions, Options, resolve_options
from aiwc.model.result import Metrics, Result, load_results, to_json_value
from aiwc.profiling.lockstep import check_lockstep_races
from aiwc.profiling.provenance import add_output_checksums, describe_arguments, describe_counting, describe_launch
from aiwc_metrics.measure import measure_kernel
from aiwc_metrics.registry import AnalysisOptions
from aiwc_metrics.sampling import BOUNDS, CONFIDENCE, estimate_totals
from aiwc_simulator.errors import OutOfBounds
from aiwc_simulator.overlap import copy_written_arguments
from aiwc_simulator.program import expect_tagged_code
lazy from aiwc.execution.precompilation import precompile_launch
lazy from aiwc.profiling.advice.api import add_advice
lazy from aiwc.profiling.estimates import build_estimate_record
lazy from aiwc.profiling.line_profile import LineProfileBuilder, get_element_types, get_source_line
lazy from aiwc_metrics.traffic import Traffic

_LINE_ANALYSES = "traffic", "line_locality", "reuse", "window"


@accept_keywords(CharacteriseKeywords)
def characterise(
    launch: LaunchLike, *, kernel: str | None = None, layout: str = "aos", **keywords: Unpack[CharacteriseKeywords]
) -> Result:
    """Simulate a launch, and return its metrics and buffers. The caller's arrays are never changed.

    Args:
        launch: A bundled workload's name, a `.sim`, `.toml` or kernel file, source text, or a `Launch`.
        kernel: Its name, if the source has several.
        global_size, local_size, global_offset: One to three integers each.
        args: NumPy arrays and numbers, as a dict by name or a list in signature order.
        params, step: A bundled workload's parameters, and which of its launches to measure.
        build_options: Text as for `clBuildProgram`, or a list of options.
        layout: How structs are stored, such as `soa` or `aosoa:32+m7`. `exact_fields` are not truncated by `+mN`.
        lines: Whether to add the traffic, in total and for each source line, with reuse distance and advice.
        traffic: Whether to add the traffic's totals alone. `advice=False` leaves the advice out of `lines`.
        device_model, reuse_line_bytes: The class of device that traffic describes, and reuse distance's line size.
        gpus: Names of GPUs, or paths of `.toml` descriptions. Each adds an estimate of the launch's time.
        sample: Simulate only this many work-groups, and estimate the metrics. The result then has no buffers.
        threads, max_steps, sub_group_size: As the command line's options.
        on_progress: Called with the work-groups done and their total.
        on_output: Takes the text of `printf` and of dumps, which otherwise goes to standard error.
    """
    return characterise_launch(launch, layout, resolve_options({"kernel": kernel, **keywords}))


characterize = characterise


@compilation_scope()
def characterise_launch(launch: LaunchLike, layout: str, options: Options) -> Result:
    """Resolve and measure `launch` in `layout`, log its warnings, and return the result with its buffers."""
    sample = options.measure.sample
    expect_tagged_code(options.measure.lines or options.measure.traffic)
    resolved = resolve_launch(
        launch,
        options.launch,
        options.settings,
        sample=options.measure.get_sizing_sample(),
        # The padding of another layout could hide an access beyond an estimated size.
        estimate_sizes=sample is None and layout == "aos",
    )
    prepared = prepare_layout(resolved, layout, options.settings)
    try:
        result = measure_launch(prepared, options.measure)
    except OutOfBounds:
        if resolved.fallback is None:
            raise
        prepared = prepare_layout(resolved.fallback(), layout, options.settings)
        result = measure_launch(prepared, options.measure)
    return replace(result, buffers=prepared.finish_run(result.warnings, is_complete=result.sample is None))


@compilation_scope()
def measure_launch(prepared: PreparedLaunch, options: MeasureOptions) -> Result:
    """Simulate `prepared`, and return a result with no buffers. The warnings are returned and not logged."""
    if options.lines and options.advice:
        prepared = _preserve_inputs(prepared, is_sampled=options.sample is not None)
    launch, group_count = prepared.declared, prepared.launch.ndrange.work_groups
    names = _LINE_ANALYSES if options.lines else ("traffic",) if options.traffic else ()
    # Only a result with traffic can be compared, and only a complete run leaves its output in the buffers.
    with_checksums = bool(names) and options.sample is None and not prepared.settings.trace_only
    arguments = describe_arguments(prepared, with_checksums=with_checksums)
    _precompile_stages(prepared, options)
    estimates = prepared.estimate(options.gpus, accesses=options.lines) if options.gpus else []
    lockstep_warnings = check_lockstep_races(prepared)
    analysis_options = _get_analysis_options(prepared, options)
    metrics, results, warnings, intervals = measure_kernel(
        prepared.simulate, group_count, names, analysis_options, options.sample
    )
    if with_checksums:
        add_output_checksums(arguments, prepared)
    if names:
        traffic = results["traffic"]
        totals = traffic.totals
        if intervals is not None:
            totals, traffic_intervals = estimate_totals(traffic.get_group_metrics(), group_count)
            traffic, intervals = _scale_traffic(traffic, totals, group_count), intervals | traffic_intervals
        metrics |= totals
    result = Result(
        name=launch.name,
        kernel=launch.kernel,
        layout=prepared.layout,
        launch=describe_launch(prepared),
        metrics=Metrics(metrics),
        warnings=(*prepared.build_warnings, *warnings, *lockstep_warnings, *_check_sample(prepared, intervals)),
        sample=None if intervals is None else _describe_sample(metrics, intervals, options.sample),
        counting=describe_counting(prepared, options),
        arguments=arguments,
        estimates=tuple(build_estimate_record(estimate, launch.source) for estimate in estimates) or None,
    )
    if not options.lines:
        return result
    profile = LineProfileBuilder(launch, traffic, results["line_locality"], results["reuse"], results["window"])
    result = replace(result, lines=tuple(profile.iter_line_records()), detail=profile.build_detail())
    if options.advice and metrics["sectors"] + metrics["bank_passes"] >= options.min_advice_transactions:
        return add_advice(result, prepared, profile, options.gpus, estimates)
    return result


def _precompile_stages(prepared: PreparedLaunch, options: MeasureOptions) -> None:
    """Named GPUs are estimated before the simulation, and the default ones of advice after it."""
    if options.gpus and (options.lines or options.traffic):
        precompile_launch(prepared.launch, [*(gpu.vendor for gpu in options.gpus), None], prepared.settings)
    elif options.lines and options.advice:
        precompile_launch(prepared.launch, [None, "nvidia", "amd"], prepared.settings)


def _preserve_inputs(prepared: PreparedLaunch, *, is_sampled: bool) -> PreparedLaunch:
    """Copy the inputs that an in-place run would change, if the trial runs of advice depend on their contents."""
    launch, kernel = prepared.declared, prepared.kernel
    has_output = not (is_sampled or prepared.settings.trace_only)
    if prepared.variant or not (has_output or kernel.result_affecting_buffers):
        return prepared
    if all(prepared.arguments[name] is not launch.arguments[name] for name in kernel.written_buffers):
        return prepared
    return prepared._replace(
        declared=replace(launch, arguments=copy_written_arguments(launch.arguments, kernel.written_buffers))
    )


def _get_analysis_options(prepared: PreparedLaunch, options: MeasureOptions) -> AnalysisOptions:
    if not options.lines:
        return AnalysisOptions(device_model=options.device_model)
    return AnalysisOptions(
        device_model=options.device_model,
        reuse_line_bytes=options.reuse_line_bytes,
        element_types=get_element_types(prepared.kernel.signature),
        get_source_line=functools.partial(get_source_line, prepared.declared.source),
    )


def _scale_traffic(sampled: Traffic, totals: dict[str, int], group_count: int) -> Traffic:
    """Scale a sample's traffic to the launch. Sampled groups have unequal weights, so the factor is from `totals`."""
    request_count = sampled.totals["requests"]
    return sampled.scale_by(totals["requests"] / request_count if request_count else group_count / len(sampled.groups))


def _check_sample(prepared: PreparedLaunch, intervals: dict[str, Any] | None) -> Iterator[str]:
    """Yield a warning if intervals have no width although a branch could make other work-groups differ."""
    is_uniform = intervals is not None and len(set(intervals["instructions"])) == 1
    if is_uniform and prepared.kernel.compile_code()[0].branch_instruction_count:
        yield (
            "every sampled work-group executed the same number of instructions, so intervals have zero width; "
            "they exclude any rare work-group that branches differently"
        )


def _describe_sample(metrics: dict[str, Any], intervals: dict[str, Any], sample: int | None) -> dict[str, Any]:
    bounds = {key: side for key, side in BOUNDS.items() if key in metrics}
    return to_json_value({"work_groups": sample, "confidence": CONFIDENCE, "intervals": intervals, "bounds": bounds})


def is_results_path(item: object) -> bool:
    """Return whether `item` is the path of a JSON file of results."""
    return isinstance(item, str | os.PathLike) and Path(item).suffix.lower() == ".json"


def load_or_characterise(items: Iterable[LaunchLike | Result], layout: str, options: Options) -> list[Result]:
    """Return each `Result` as it is, load each JSON file of results, and characterise every other item."""
    results: list[Result] = []
    for item in items:
        if isinstance(item, Result):
            results.append(item)
        elif is_results_path(item):
            results += load_results(str(item))
        else:
            results.append(characterise_launch(item, layout, options))
    return results
