"""Keeps the exception of a signal handler, such as `KeyboardInterrupt`, from being discarded.

Python runs signal handlers on the main thread, in whatever Python code is executing. An exception cannot propagate from
a ctypes callback or a finaliser, so Python reports it to `sys.unraisablehook` and continues.
"""

import _signal  # type: ignore[import-not-found]  # `signal` wraps these functions in slow enum conversions.
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

_SIGNALS = tuple(_signal.valid_signals())
_discarded: list[BaseException] = []


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def call_with_signals_deferred[T](function: Callable[..., T], *arguments: object) -> T:
    """Call a native function, and run Python's signal handlers only after it returns.

    A handler that raised on entry to a ctypes callback would skip the callback and leave its return value undefined.
    """
    if not _is_main_thread():
        return function(*arguments)
    handlers = {number: handler for number in _SIGNALS if callable(handler := _signal.getsignal(number))}
    pending: list[tuple[int, FrameType | None]] = []
    is_deferring = True

    def handle_signal(number: int, frame: FrameType | None) -> None:
        if is_deferring:
            pending.append((number, frame))
        else:  # A signal arrived while the handlers were being restored.
            handlers[number](number, frame)

    try:
        for number in handlers:
            _signal.signal(number, handle_signal)
        return function(*arguments)
    finally:
        is_deferring = False
        for number, handler in handlers.items():
            _signal.signal(number, handler)
        for number, frame in pending:
            handlers[number](number, frame)


@contextlib.contextmanager
def preserve_interrupts() -> Iterator[None]:
    """Record a `KeyboardInterrupt` or `SystemExit` that a finaliser discards, and raise it by the end of the block."""
    if not _is_main_thread():
        yield
        return
    previous_hook = sys.unraisablehook

    def record_interrupt(unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt | SystemExit) and _is_main_thread():
            _discarded.append(unraisable.exc_value)
        else:
            previous_hook(unraisable)

    try:
        sys.unraisablehook = record_interrupt
        yield
    finally:
        sys.unraisablehook = previous_hook
        raise_discarded_interrupt()


def raise_discarded_interrupt() -> None:
    if _discarded and _is_main_thread():
        interrupt = _discarded[0]
        _discarded.clear()
        raise interrupt
