"""The on-disk cache of compiled code, keyed by a digest of all its inputs. Results are never cached."""

import contextlib
import fcntl
import gc
import hashlib
import os
import pickle
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
lazy import tempfile

import platformdirs

_LOCK_TIMEOUT_SECONDS, _LOCK_POLL_SECONDS = 120, 0.01


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def get_directory() -> Path:
    return platformdirs.user_cache_path("aiwc")


def load_entry(key: str) -> Any | None:
    """Return the value stored under `key`, or None if the entry is missing or corrupt."""
    try:
        # zlib's checksum turns a damaged entry into a miss.
        return pickle.loads(zlib.decompress((get_directory() / key).read_bytes()))
    except OSError, zlib.error:
        return None


def store_entry(key: str, value: object) -> None:
    """Write `value` atomically under `key`. If the cache is not writable, nothing is stored."""
    with contextlib.suppress(OSError):
        get_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=get_directory(), suffix=".part")
        with os.fdopen(descriptor, "wb") as file:
            file.write(zlib.compress(pickle.dumps(value), 1))
        Path(temporary).replace(get_directory() / key)


def is_writable() -> bool:
    with contextlib.suppress(OSError):
        get_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=get_directory()).close()
        return True
    return False


def is_claimed(key: str) -> bool:
    """Return whether the entry `key` exists, or `load_or_build` has started to build it."""
    return (get_directory() / key).exists() or _get_lock_path([key]).exists()


def _get_lock_path(keys: Iterable[str]) -> Path:
    return get_directory() / f"{compute_digest(sorted(keys))}.lock"


@contextlib.contextmanager
def lock_entries(keys: Iterable[str]) -> Iterator[None]:
    """Wait for any other process that is building the entries `keys`.

    The lock only saves duplicate work, so the block also runs if locking is unsupported or its holder is suspended.
    """
    path = _get_lock_path(keys)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            file = stack.enter_context(path.open("wb"))
            stack.callback(path.unlink, missing_ok=True)
            for _ in range(round(_LOCK_TIMEOUT_SECONDS / _LOCK_POLL_SECONDS)):
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(_LOCK_POLL_SECONDS)
        yield


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """A compiler creates many objects that live until it ends, and each collection would traverse them again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def load_or_build[T](key: str, build: Callable[[], T]) -> T:
    if (value := load_entry(key)) is None:
        with lock_entries([key]), _pause_garbage_collection():
            if (value := load_entry(key)) is None:
                store_entry(key, value := build())
    return value
