"""`python -m aiwc`."""

from aiwc.cli import main

main(prog_name="aiwc")
