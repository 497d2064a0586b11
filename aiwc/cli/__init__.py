"""The `aiwc` command: its table of subcommands, and how failures become messages and exit codes."""

import atexit
import contextlib
import functools
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import click

from aiwc.cli.progress import show_progress
from aiwc.version import __version__
from aiwc_simulator import progress as simulator_progress
from aiwc_simulator.errors import AiwcError, InputError
from aiwc_simulator.interrupts import preserve_interrupts

# Each command is `run_command` in the module of this package that is named here, imported only when it is run.
COMMANDS = {
    "list": ("listing", "Show the bundled workloads and their parameters."),
    "characterise": ("characterise", "Measure a launch. Also spelled characterize."),
    "compare": ("compare", "Put kernels or layouts side by side, with a verdict."),
    "tune": ("tune", "Search layouts, local sizes and macros for the fastest variant."),
    "plot": ("plot", "Draw PSL and entropy curves."),
    "trace": ("trace", "Write every access of a launch to a Parquet file."),
    "sanitize": ("sanitize", "Find data races, uninitialised values and bad indices."),
    "verify": ("verify", "Check buffers and metrics against a real device, and time it."),
    "rewrite": ("rewrite", "Print a source as plain OpenCL C 1.2, in another layout."),
    "offload": ("offload", "Measure the offload pipelines, stage by stage."),
    "run": ("run", "Measure every kernel that a program launches."),
    "report": ("report", "Write one self-contained HTML page."),
    "sweep": ("sweep", "Measure many launches into one table."),
    "check": ("check", "Fail when a launch is worse than a saved baseline."),
}
ALIASES = {"characterize": "characterise"}
_GC_THRESHOLDS = 20_000, 100
"""Allocations between young collections, and those between older ones.

Imports and compiling create many long-lived objects, and few cycles.
"""

_log = logging.getLogger("aiwc")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def _exit_on_signal(signal_number: int) -> NoReturn:
    sys.exit(128 + signal_number)


@contextlib.contextmanager
def _configure_process() -> Iterator[None]:
    """Log to standard error, escape unencodable output, and unwind on SIGTERM so that temporary files are removed."""
    handler, level = _StderrHandler(), _log.level
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # The process started with this descriptor closed.
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, lambda signal_number, _: _exit_on_signal(signal_number))
    thresholds = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    atexit.register(gc.freeze)  # The collection at interpreter shutdown takes 0.1 s, and seconds after a large kernel.
    simulator_progress.compilation_display = functools.partial(show_progress, "compiled")
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        simulator_progress.compilation_display = contextlib.nullcontext
        gc.set_threshold(*thresholds)
        _log.removeHandler(handler)
        _log.setLevel(level)


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        row = COMMANDS.get(ALIASES.get(cmd_name, cmd_name))
        return importlib.import_module(f"{__name__}.{row[0]}").run_command if row else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        ctx.with_resource(_configure_process())
        try:
            with preserve_interrupts():
                return super().invoke(ctx)
        except AiwcError as error:
            _log.error("%s", error)
            ctx.exit(error.exit_code)
        except MemoryError:
            _log.error("this machine does not have the memory that the launch needs")
            ctx.exit(InputError.exit_code)
        except KeyboardInterrupt:
            _log.info("Interrupted.")
            _exit_on_signal(signal.SIGINT)
        except BrokenPipeError:
            raise  # Click exits silently when standard output is closed.
        except OSError as error:
            _log.error("%s", error)
            ctx.exit(InputError.exit_code)


@click.group(
    "aiwc", cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__)
def main() -> None:
    """Characterise OpenCL kernels, independently of any device.

    \b
    Try:  aiwc characterise matmul/simple
          aiwc characterise kernel.cl -g 1024 -l 64 --arg n=1024
    """
