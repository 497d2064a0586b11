"""How closely the estimates match the times and counters of the project's own kernels on an H100."""

import csv
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from aiwc.execution.runner import estimate_time
from aiwc.model.options import load_gpus
from aiwc_metrics.hardware.results import Estimate
from aiwc_metrics.hardware.scoring import compute_scores
from aiwc_simulator.settings import SimulationSettings
from reports.device_timing.cases import CASES, LAYOUTS
from reports.device_timing.launches import create_launch
from reports.experiments import score_verdicts
from reports.page import REPORTS_DIRECTORY, Page, format_table, write_page

CALIBRATION_CASES = "empty", "copy_vectors", "histogram_global"
"""The kernels that figures of the GPU's description were derived from. No score includes them."""
COUNTERS = "global_load_requests", "global_store_requests", "l2_read_sectors", "l2_write_sectors", "dram_read_sectors"
_VARIANT_PATTERN = re.compile(r"(?<=matmul)/\w+| (aos|soa|aosoa:\d+)$|(?<=transpose)_\w+|(?<=increment)_\w+|(?<==)\w+$")
"""What distinguishes the variants of one series, such as a layout or a local size."""


class Measurement(NamedTuple):
    name: str
    row: Mapping[str, str]
    estimate: Estimate
    held_out_us: float

    @property
    def measured_us(self) -> float:
        return float(self.row["time_us"])

    @property
    def current_us(self) -> float:
        return self.estimate.seconds * 1e6


MODELS: dict[str, Callable[[Measurement], float]] = {
    "held out": lambda measurement: measurement.held_out_us,
    "current": lambda measurement: measurement.current_us,
}


def read_rows(name: str) -> dict[str, dict[str, str]]:
    with (REPORTS_DIRECTORY / "data" / name).open(encoding="utf-8", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def estimate_case(name: str) -> Estimate:
    (estimate,) = estimate_time(create_launch(name), load_gpus(["h100"]), SimulationSettings())
    assert isinstance(estimate, Estimate)
    return estimate


def _group_series(measurements: Sequence[Measurement]) -> list[list[Measurement]]:
    """Return the series that have a pair of clearly different times."""
    groups = defaultdict(list)
    for measurement in measurements:
        is_matmul = measurement.name.startswith("matmul")
        groups[_VARIANT_PATTERN.sub("", measurement.name, count=is_matmul)].append(measurement)
    times = ([each.measured_us for each in group] for group in groups.values())
    return [
        group for group, own in zip(groups.values(), times, strict=True) if compute_scores(own, own).order is not None
    ]


def _iter_score_rows(
    measurements: Sequence[Measurement], groups: Sequence[Sequence[Measurement]]
) -> Iterator[list[object]]:
    for title, get_time in MODELS.items():
        ratios = [get_time(each) / each.measured_us for each in measurements]
        series = [(list(map(get_time, group)), [each.measured_us for each in group]) for group in groups]
        scores, verdicts = [compute_scores(*each) for each in series], [score_verdicts(*each) for each in series]
        yield [
            title,
            f"{statistics.median(abs(ratio - 1) for ratio in ratios):.0%}",
            f"{statistics.mean(0.5 <= ratio <= 2 for ratio in ratios):.0%}",
            f"{statistics.mean(score.order or 0 for score in scores):.0%}",
            f"{statistics.geometric_mean(score.first_choice for score in scores):.2f}x",
            *(f"{statistics.mean(shares):.1%}" for shares in zip(*verdicts, strict=True)),
        ]


def _iter_layout_rows(by_name: Mapping[str, Measurement]) -> Iterator[list[object]]:
    for name in (name.removesuffix(" aos") for name in by_name if name.endswith(" aos")):
        declared, *others = (by_name[f"{name} {layout}"] for layout in LAYOUTS)
        cells = (
            f"{declared.measured_us / other.measured_us:.2f}x, {declared.current_us / other.current_us:.2f}x"
            for other in others
        )
        yield [f"`{name}`", f"{declared.measured_us:,.0f}", *cells]


def _iter_counter_rows(measurements: Sequence[Measurement]) -> Iterator[list[object]]:
    for counter in (*COUNTERS, "dram_write_sectors", "warp_instructions", "register_count"):
        errors = []
        for each in measurements:
            counts = vars(each.estimate.counters) | {
                "warp_instructions": each.estimate.warp_instructions,
                "register_count": each.estimate.registers,
            }
            if measured := float(each.row[counter]):
                errors.append(abs(counts[counter] / measured - 1))
        if errors:
            within_tenth = statistics.mean(error <= 0.1 for error in errors)
            yield [counter.replace("_", " "), len(errors), f"{statistics.median(errors):.0%}", f"{within_tenth:.0%}"]


def _plot_times(measurements: Sequence[Measurement]) -> Figure:
    figure, times = Figure(figsize=(11, 5.5), layout="constrained"), [each.measured_us for each in measurements]
    ends = min(times) / 2, max(times) * 3
    for axes, (title, get_time) in zip(figure.subplots(1, 2), MODELS.items(), strict=True):
        axes.plot(times, list(map(get_time, measurements)), "o", markersize=4)
        axes.plot(ends, ends, color="grey", linewidth=0.8)
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, title=title)
        axes.set(xlabel="measured, µs", ylabel="estimated, µs")
    return figure


def build_page(*, quick: bool = False) -> Page:
    """`quick` takes only the smallest launches."""
    rows, held_out = read_rows("h100.csv"), read_rows("h100_held_out.csv")
    names = [name for name in CASES if not quick or re.match(r"matmul/.*=256|particles/.*=4096 ", name)]
    by_name = {
        name: Measurement(name, rows[name], estimate_case(name), float(held_out[name]["estimate_us"])) for name in names
    }
    scored = [each for name, each in by_name.items() if name.split()[0] not in CALIBRATION_CASES]
    groups = _group_series(scored)
    score_header = "model", "error", "within 2x", "order", "first choice", "verdict right", "verdict reversed"
    case_rows = (
        [f"`{name}`", each.estimate.bound, f"{each.measured_us:,.1f}"]
        + [f"{get_time(each) / each.measured_us:.2f}" for get_time in MODELS.values()]
        for name, each in by_name.items()
    )
    values = {
        "device": rows[names[0]]["device"],
        "case_count": len(names),
        "scored_count": len(scored),
        "series_count": len(groups),
        "scores": format_table(score_header, _iter_score_rows(scored, groups)),
        "layouts": format_table(["launch", "aos, µs", *LAYOUTS[1:]], _iter_layout_rows(by_name)),
        "counters": format_table(["counter", "launches", "error", "within 10%"], _iter_counter_rows(scored)),
        "cases": format_table(["launch", "limit", "measured, µs", *MODELS], case_rows, text_columns=2),
    }
    return Page("h100", {"times": _plot_times(scored)}, values)


if __name__ == "__main__":
    print(write_page(build_page()))
