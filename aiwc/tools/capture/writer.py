"""Writes each launch's files in a worker process, so that the next launch does not wait for them."""

import contextlib
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator

from aiwc.model.result import Result
from aiwc.tools.capture.output import ResultDirectory
from aiwc_simulator.errors import InputError
from aiwc_simulator.processes import start_worker


@contextlib.contextmanager
def start_writer(directory: ResultDirectory) -> Iterator[Callable[[Result], None]]:
    """Yield a function that passes a result to `directory.add_result`. All are written when the block ends.

    The worker ends only with its input, so it also writes the results of a process that was killed.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        process = start_worker(__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def send_value(value: object) -> None:
        assert process.stdin
        process.stdin.write(pickle.dumps(value))
        process.stdin.flush()

    try:
        send_value(directory)
        yield send_value
    finally:
        message, _ = process.communicate()
        if process.returncode:
            raise InputError(
                message.decode() or f"cannot write in {directory.path}: the writer process ended"
            ) from None


def write_results() -> None:
    """Read a `ResultDirectory` and then results from standard input, and report an error on standard output."""
    try:
        directory = pickle.load(sys.stdin.buffer)
        while True:
            directory.add_result(pickle.load(sys.stdin.buffer))
    except EOFError, pickle.UnpicklingError:
        pass
    except InputError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(1)


if __name__ == "__main__":
    write_results()
