"""Keeps two processes out of one folder. A lock dies with its holder, even after `kill -9`."""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Iterator

from fscd.components.io import store
from fscd.schemas.errors import InputError

_HEARTBEAT_SECONDS = 10
LEASE_SECONDS = 45


@contextlib.contextmanager
def held(uri: str, refusal: str, wait: bool = False) -> Iterator[None]:
    """Holds the lock. If it is taken, waits for it or raises `refusal`."""
    with contextlib.ExitStack() as stack:
        lock = _lease if store.is_remote(uri) else _file_lock
        while not stack.enter_context(lock(uri)):
            if not wait:
                raise InputError(refusal)
            stack.close()
            time.sleep(0.5)
        yield


@contextlib.contextmanager
def _file_lock(path: str) -> Iterator[bool]:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken = True
        except BlockingIOError:
            taken = False
        yield taken


@contextlib.contextmanager
def _lease(uri: str) -> Iterator[bool]:
    """An object store has no locks, so the holder keeps rewriting an object."""
    entry = store.info(uri)
    if entry.is_file and time.time() - entry.mtime_ns / 1e9 < LEASE_SECONDS:
        yield False
        return
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                store.write(uri, "")

    store.write(uri, "")
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield True
    finally:
        done.set()
        heart.join()
        store.remove(uri)
