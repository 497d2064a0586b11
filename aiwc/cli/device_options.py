"""Options of the commands that run on a real device."""

import click

device_option = click.option(
    "--device", metavar="NAME|N", help="Its number, or part of its name, kind or platform. Default: a GPU if any."
)
repeats_option = click.option(
    "--repeats", type=click.IntRange(min=1), default=10, metavar="N", help="Timed runs, after a warm-up. Default: 10."
)
