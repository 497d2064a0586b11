"""Options of the commands that put launches and layouts side by side."""

import click

kernels_option = click.option(
    "-k", "--kernel", multiple=True, metavar="NAME[,NAME...]", help="The kernel, or several of one file."
)
layouts_option = click.option(
    "--layouts",
    "--layout",
    "layouts",
    multiple=True,
    metavar="NAME[,NAME...]",
    help="Layouts of the struct buffers: aos, soa, aosoa:B or split, each with any +mN.",
)
tolerance_option = click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    metavar="ERROR",
    help="Find the fewest mantissa bits that keep each written field's relative error within this, such as 1e-3.",
)
error_option = click.option(
    "--error",
    type=click.Choice(["max", "rms", "scaled"]),
    default="max",
    help="The error that --tolerance bounds. Default: max.",
)
