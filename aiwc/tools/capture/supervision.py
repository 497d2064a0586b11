"""Starts the program with the layer loaded, passes signals on to it, and serves its processes until they end."""

import contextlib
import os
import selectors
import signal
import socket
import struct
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from aiwc.support.files import FilePath
from aiwc.tools.capture import layer
from aiwc.tools.capture.arena import MemoryFile
from aiwc.tools.capture.protocol import Connection, Disconnected, Message
from aiwc_simulator.errors import InputError

_TERMINATING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_FORWARDED_SIGNALS = (*_TERMINATING_SIGNALS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT)
_DEFERRAL_SECONDS = 0.001
"""How long a handler may defer work in the expectation of another message."""


class Interrupted(KeyboardInterrupt):
    """A terminating signal arrived inside `Supervisor.allow_interruption`."""


class MessageHandler(Protocol):
    def handle_message(self, message: Message) -> None: ...
    @property
    def has_deferred_work(self) -> bool: ...
    def finish_deferred_work(self) -> None: ...
    def close(self) -> None: ...


class Supervisor:
    """A context manager that starts the program and waits for it. After an exception, it continues unmeasured."""

    def __init__(self, command: Sequence[FilePath], cwd: FilePath | None, env: Mapping[str, str] | None) -> None:
        self._command, self._cwd, self._env = command, cwd, dict(os.environ if env is None else env)
        self._is_interruptible = False
        self._terminating_signal: int | None = None
        self.connection_count = 0

    def __enter__(self) -> Supervisor:
        with contextlib.ExitStack() as stack:
            library = stack.enter_context(contextlib.closing(MemoryFile("aiwc-layer", layer.load_library())))
            # An abstract address needs no file, whose path could be too long for a socket.
            name = f"aiwc-{os.urandom(16).hex()}"
            self._listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            self._listener.bind(f"\0{name}")
            self._listener.listen(socket.SOMAXCONN)
            self._wakeup_reader, self._wakeup_writer = map(stack.enter_context, socket.socketpair())
            # The first layer is nearest the runtime, so it sees the calls as other layers have changed them.
            layers = ":".join(filter(None, (library.path, self._env.get("OPENCL_LAYERS"))))
            env = self._env | {"OPENCL_LAYERS": layers, "AIWC_CAPTURE_SOCKET": name, "PYOPENCL_NO_CACHE": "1"}
            try:
                self.process = subprocess.Popen(self._command, cwd=self._cwd, env=env, close_fds=False)
            except OSError as error:
                raise InputError(f"cannot run {error.filename or self._command[0]}: {error.strerror}") from None
            if threading.current_thread() is threading.main_thread():
                for signal_number in _FORWARDED_SIGNALS:
                    if signal.getsignal(signal_number) not in (signal.SIG_IGN, None):
                        stack.callback(signal.signal, signal_number, signal.signal(signal_number, self._forward_signal))
            waiter = threading.Thread(target=self._wait_for_exit)
            waiter.start()
            stack.callback(waiter.join)
            stack.callback(self._listener.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _wait_for_exit(self) -> None:
        self.process.wait()
        if (
            self._terminating_signal and self._is_interruptible
        ):  # An interruptible block started after the signal arrived.
            os.kill(os.getpid(), self._terminating_signal)
        self._wakeup_writer.send(b"!")

    def _forward_signal(self, signal_number: int, _: object) -> None:
        if signal_number not in _KEYBOARD_SIGNALS or not _is_foreground_process():
            self.process.send_signal(signal_number)
        if signal_number in _TERMINATING_SIGNALS:
            self._terminating_signal = signal_number
            self._wakeup_writer.send(b"!")
            if self._is_interruptible:
                self._is_interruptible = False
                raise Interrupted

    @property
    def _is_terminated(self) -> bool:
        return self._terminating_signal is not None and self.process.returncode is not None

    @contextlib.contextmanager
    def allow_interruption(self) -> Iterator[None]:
        """Raise `Interrupted` in the block if a terminating signal arrives."""
        self._is_interruptible = True
        try:
            if self._is_terminated:
                raise Interrupted
            yield
        finally:
            self._is_interruptible = False

    def serve_connections(self, make_client: Callable[[Connection], MessageHandler]) -> None:
        """Return when the program has ended, and so has each of its descendants that has loaded the layer."""
        with selectors.DefaultSelector() as selector, contextlib.ExitStack() as streams:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._wakeup_reader, selectors.EVENT_READ)
            clients: dict[Connection, MessageHandler] = {}
            streams.callback(_close_all, clients)
            while True:
                waiting = self.process.returncode is None or (clients and not self._is_terminated)
                deferring_clients = [client for client in clients.values() if client.has_deferred_work]
                timeout = _DEFERRAL_SECONDS if deferring_clients else None
                events = selector.select(timeout if waiting else 0)
                if not events:
                    for client in deferring_clients:
                        client.finish_deferred_work()
                    if not waiting:
                        return
                for key, _ in events:
                    if key.fileobj is self._wakeup_reader:
                        self._wakeup_reader.recv(64)
                    elif key.fileobj is self._listener:
                        if connection := self._accept_connection():
                            clients[connection] = make_client(connection)
                            selector.register(connection.stream, selectors.EVENT_READ, connection)
                    elif not _dispatch_messages(key.data, clients[key.data]) or self._is_terminated:
                        selector.unregister(key.fileobj)
                        key.data.stream.close()
                        clients.pop(key.data).close()

    def _accept_connection(self) -> Connection | None:
        stream, _ = self._listener.accept()
        _, user, _ = struct.unpack("iII", stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user != os.geteuid():  # Anyone on this machine can reach an abstract address.
            stream.close()
            return None
        self.connection_count += 1
        return Connection(stream)


def _close_all(connections: Iterable[Connection]) -> None:
    for connection in connections:
        connection.stream.close()


def _dispatch_messages(connection: Connection, client: MessageHandler) -> bool:
    try:
        connection.receive_bytes()
        while message := connection.pop_message():
            client.handle_message(message)
    except Disconnected:
        return False
    return True


def _is_foreground_process() -> bool:
    """Whether the terminal sends its keys' signals to our process group, and so to the program too."""
    with contextlib.suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
