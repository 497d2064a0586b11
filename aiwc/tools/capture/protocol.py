"""The messages between the layer and `aiwc run`.

A message is three 64-bit words (its kind, a count of words and a count of bytes), then those words and bytes.
Both ends come from one installation, so there is no version.
"""

import socket
import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple


class MessageKind(IntEnum):
    # From the layer. Each docstring lists the message's words, and after a semicolon its bytes.
    # Handles are the program's own pointers, and a status is an OpenCL error code, negated.
    PROGRAM = auto()
    """program; its source, which is empty if it was made from a binary."""
    BINARY_EXPORTED = auto()
    """program; a binary that `clGetProgramInfo` returned for it. Waits for CONTINUE."""
    BINARY_IMPORTED = auto()
    """program; the binary that it was created from."""
    TEXT = auto()
    """The working directory, and then the options, of the BUILD or COMPILE that follows."""
    HEADER = auto()
    """program; its name as a header of the COMPILE that follows."""
    BUILD = auto()
    """program, device. Waits for CONTINUE."""
    COMPILE = auto()
    """program, device. Waits for CONTINUE."""
    BUILD_STATUS = auto()
    """program, the status of its BUILD or COMPILE."""
    LINK = auto()
    """program; the handles of its inputs."""
    KERNEL = auto()
    """kernel, program, the kernel that it is a clone of; its name."""
    ARGUMENT = auto()
    """kernel, index, size, SVM pointer; the value."""
    ALLOCATION = auto()
    """SVM pointer, size."""
    CREATION = auto()
    """A new buffer's or image's flags, and its handle."""
    SUB_BUFFER = auto()
    """buffer, its parent."""
    RELEASE = auto()
    """A memory object that is about to lose a reference."""
    MAPPING = auto()
    """A mapping's flags, and its memory object."""
    READ = auto()
    WRITE = auto()
    """0, the memory object that the host writes."""
    DEVICE_WRITE = auto()
    """0, the buffer that a fill or copy command writes."""
    LAUNCH = auto()
    """kernel, whether the layer may wait for the device, then each dimension's global size, local size and offset.
    Waits for PLAN."""
    QUERY_RESULT = auto()
    """One word for each query of a QUERY, or the kernel names of a PROBE, which are empty if its build failed."""
    COPIED = auto()
    """id, the status of the copies before the launch."""
    DELIVERED = auto()
    """As COPIED, for a deferred launch. Waits for CONTINUE, so that the device does not run ahead of the replay."""
    ENQUEUED = auto()
    """id, the launch's status, the status of the copies after it, whether those timed out and are still pending."""
    COMMAND_BUFFER_CREATED = auto()
    """command buffer."""
    COMMAND_RECORDED = auto()
    """command buffer, kernel, the number of work-items."""
    COMMAND_BUFFER_ENQUEUED = auto()
    """command buffer."""

    # To the layer.
    QUERY = auto()
    """Triples of a `QuerySubject`, a handle and a `clGet*Info` parameter name."""
    PROBE = auto()
    """Build options, a NUL byte, and source to build for the device of the current BUILD or COMPILE."""
    PLAN = auto()
    """id, the start and size to map, the number of copies before and after the launch, those; the arena's path."""
    CONTINUE = auto()


class QuerySubject(IntEnum):
    OF_MEMORY = auto()
    OF_IMAGE = auto()
    OF_SAMPLER = auto()


class CopyMethod(IntEnum):
    FROM_BUFFER = auto()
    FROM_UNREADABLE_BUFFER = auto()
    """A buffer with CL_MEM_HOST_WRITE_ONLY or CL_MEM_HOST_NO_ACCESS, which is copied through a staging buffer."""
    FROM_IMAGE = auto()
    FROM_SVM = auto()


class Message(NamedTuple):
    kind: int
    words: tuple[int, ...]
    data: bytes


class Disconnected(Exception):
    """The process has ended."""


_HEADER = struct.Struct("3Q")


class Connection:
    """The supervisor's end of one process's socket."""

    def __init__(self, stream: socket.socket) -> None:
        self.stream = stream
        self._receive_buffer = bytearray()

    def receive_bytes(self) -> None:
        """Block until bytes arrive, and append them to the receive buffer."""
        try:
            data = self.stream.recv(1 << 16)
        except ConnectionError:
            raise Disconnected from None
        if not data:
            raise Disconnected
        self._receive_buffer += data

    def pop_message(self) -> Message | None:
        """Remove and return the next message, or None if it has not been fully received."""
        if len(self._receive_buffer) < _HEADER.size:
            return None
        kind, count, size = _HEADER.unpack_from(self._receive_buffer)
        start = _HEADER.size + 8 * count
        if len(self._receive_buffer) < start + size:
            return None
        words = struct.unpack_from(f"{count}Q", self._receive_buffer, _HEADER.size)
        data = bytes(self._receive_buffer[start : start + size])
        del self._receive_buffer[: start + size]
        return Message(kind, words, data)

    def send_message(self, kind: MessageKind, words: Sequence[int] = (), data: bytes = b"") -> None:
        try:
            message = struct.pack(f"{3 + len(words)}Q", kind, len(words), len(data), *words) + data
            self.stream.sendall(message, socket.MSG_NOSIGNAL)
        except ConnectionError:
            raise Disconnected from None

    def query_objects(self, queries: Iterable[tuple[QuerySubject, int, int]]) -> tuple[int, ...]:
        self.send_message(MessageKind.QUERY, [word for query in queries for word in query])
        return self._receive_message().words

    def build_probe(self, source: str, options: str) -> list[str]:
        """Build `source` with the device's compiler, and return its kernel names. A failed build has none."""
        self.send_message(MessageKind.PROBE, data=f"{options}\0{source}".encode())
        return [name for name in self._receive_message().data.decode(errors="replace").split(";") if name]

    def _receive_message(self) -> Message:
        while (message := self.pop_message()) is None:
            self.receive_bytes()
        return message
