"""Measures every kernel that an unmodified program launches."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

lazy import pandas as pd

from aiwc.model.keywords import RunKeywords, accept_keywords
from aiwc.model.options import resolve_options
from aiwc.model.result import Result
from aiwc.support.files import FilePath
from aiwc.tools.capture.arena import Arena
from aiwc.tools.capture.output import LaunchDirectory, ResultDirectory
from aiwc.tools.capture.recorder import Recorder
from aiwc.tools.capture.replay import Replayer
from aiwc.tools.capture.selection import LaunchSelection
from aiwc.tools.capture.statistics import KernelStatistics, label_builds
from aiwc.tools.capture.summary import format_summary
from aiwc.tools.capture.supervision import Supervisor
from aiwc.tools.capture.writer import start_writer
from aiwc_metrics.memory.shadow_counters import retain_counters
from aiwc_simulator.errors import InputError
lazy from aiwc.launches.programs import add_launch_counts
lazy from aiwc.output.csv_text import format_records_csv
lazy from aiwc_metrics.sanitizer.findings import Finding


@dataclass(frozen=True, repr=False)
class ProgramRun:
    returncode: int
    """As in `subprocess`: -N if signal N ended the program."""
    results: tuple[Result, ...]
    """One for each measured launch, without buffers."""
    kernels: Mapping[str, KernelStatistics]
    """By name, or by a label such as `put[T=float]` where several builds have one name."""
    results_file: Path | None
    summary: str
    is_checked: bool = False
    is_sanitized: bool = False

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Each kernel's distinct findings, from `sanitize` or from a difference that `check` found."""
        return tuple(finding for statistics in self.kernels.values() for finding, _ in statistics.findings.values())

    @property
    def is_clean(self) -> bool:
        """Whether `sanitize` ran at least one launch, with no finding and no fault. It is true without `sanitize`."""
        all_statistics = self.kernels.values()
        has_defects = any(statistics.findings or statistics.unsanitized for statistics in all_statistics)
        return not self.is_sanitized or (any(statistics.sanitized for statistics in all_statistics) and not has_defects)

    @property
    def agrees(self) -> bool:
        """Whether `check` compared at least one launch, and found no difference. It is true without `check`."""
        all_statistics = self.kernels.values()
        has_differences = any(statistics.differences for statistics in all_statistics)
        return not self.is_checked or (any(statistics.agreed for statistics in all_statistics) and not has_differences)

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each measured launch."""
        return [
            {"kernel": result.kernel, "launch": result.launch["invocation"], **result.to_row()}
            for result in self.results
        ]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.to_rows())

    def to_json(self) -> str:
        return json.dumps([result.to_dict() for result in self.results], indent=2)

    def to_csv(self) -> str:
        return format_records_csv(self.to_rows())

    def __repr__(self) -> str:
        return self.summary


@accept_keywords(RunKeywords)
def run(
    command: FilePath | Sequence[FilePath],
    *,
    out: FilePath | None = None,
    kernels: str | Iterable[str] = (),
    launches: str | int | Iterable[int] | None = None,
    save_launches: FilePath | None = None,
    check: bool = False,
    sanitize: bool = False,
    cwd: FilePath | None = None,
    env: Mapping[str, str] | None = None,
    on_result: Callable[[Result], None] | None = None,
    **keywords: Unpack[RunKeywords],
) -> ProgramRun:
    """Run a program on its own OpenCL runtime, and simulate each launch on the data that it had there.

    `command` is the program and its arguments. `kernels` are names, which may have wildcards, and `launches` are
    numbers, counted from 0 for each build of a kernel. `out` and `save_launches` are directories, for the results
    and for launch files. `check` compares the simulator's buffers with the device's after each launch, and `sanitize`
    runs the sanitizer on each. `on_result` takes each result as it is ready, and they are then not kept.

    The other keywords are `characterise`'s and `subprocess.run`'s.
    """
    command_arguments = [command] if isinstance(command, str | os.PathLike) else list(command)
    if not command_arguments:
        raise InputError("there is no program to run")
    _, settings, options = resolve_options(keywords)
    if check and options.sample:
        raise InputError("a sample leaves buffers incomplete, so they cannot be checked: omit either check or sample")
    selection = LaunchSelection.parse(kernels, launches)
    # The device has already printed whatever the kernel prints.
    settings = settings.suppress_output()
    result_directory = None if out is None else ResultDirectory(out)
    launch_directory = None if save_launches is None else LaunchDirectory(save_launches)
    results: list[Result] = []

    with contextlib.closing(Arena()) as arena, retain_counters(), Supervisor(command_arguments, cwd, env) as program:
        with _open_result_sink(result_directory, on_result or results.append) as deliver_result:
            replayer = Replayer(
                selection,
                settings,
                options,
                check,
                launch_directory,
                deliver_result,
                program.allow_interruption,
                sanitize,
            )
            program.serve_connections(lambda connection: Recorder(connection, arena, replayer))
        statistics_by_label, legend = label_builds(
            statistics for builds in replayer.kernels.values() for statistics in builds.values() if statistics.launches
        )
        totals = _get_totals(statistics_by_label)
        if launch_directory and (saved := [each for each in statistics_by_label.values() if each.saved]):
            add_launch_counts(launch_directory.path, ((each.saved, each.launches) for each in saved))

        def add_totals(kernel: str, launch: Mapping[str, Any]) -> dict[str, Any]:
            launch = {**launch, **totals[kernel, launch["build"]]}
            return {"name": f"{launch['kernel_label']} #{launch['invocation']}", "launch": launch}

        results = [replace(result, **add_totals(result.kernel, result.launch)) for result in results]
        if result_directory and statistics_by_label:
            result_directory.add_transfers(statistics_by_label.values())
            result_directory.update_results(lambda stored: stored | add_totals(stored["kernel"], stored["launch"]))

    returncode, results_file = program.process.returncode, result_directory.results_file if result_directory else None
    text = format_summary(
        statistics_by_label,
        legend,
        selection,
        returncode,
        results_file,
        layer_loaded=bool(program.connection_count),
        checked=check,
        sanitized=sanitize,
    )
    return ProgramRun(returncode, tuple(results), statistics_by_label, results_file, text, check, sanitize)


@contextlib.contextmanager
def _open_result_sink(
    directory: ResultDirectory | None, on_result: Callable[[Result], None]
) -> Iterator[Callable[[Result], None]]:
    """Yield a function that writes a result in `directory`, if there is one, and passes it to `on_result`."""
    if directory is None:
        yield on_result
        return
    directory.create_results_file()
    with start_writer(directory) as write_result:

        def deliver_result(result: Result) -> None:
            write_result(result)
            on_result(result)

        yield deliver_result


def _get_totals(statistics_by_label: Mapping[str, KernelStatistics]) -> dict[tuple[str, int], dict[str, Any]]:
    """Return the keys of a result's `launch` that are known only when the program ends, by kernel and build index."""
    program_launches = sum(statistics.launches for statistics in statistics_by_label.values())
    return {
        (statistics.name, statistics.build_index): {
            "kernel_label": label,
            "kernel_launches": statistics.launches,
            "kernel_work_items": statistics.launched_work_items,
            "program_launches": program_launches,
        }
        for label, statistics in statistics_by_label.items()
    }
