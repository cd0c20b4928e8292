"""Keeps two processes out of one folder. A lock dies with its holder, even after `kill -9`."""

import contextlib
import fcntl
import itertools
import os
import random
import threading
import time
import uuid
from collections.abc import Iterator

from fscd.components.io import store
from fscd.schemas.errors import InputError

_HEARTBEAT_SECONDS = 10
LEASE_SECONDS = 45
_TICKETS = ".tickets"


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
    """An object store has no locks, so each taker writes a ticket and then lists all tickets.

    S3 and Google's store list every finished write, so of two takers at least one sees the other.
    The holder fills its ticket in, and keeps rewriting it to show that it is alive.
    """
    ticket, done = f"{uri}{_TICKETS}/{uuid.uuid4().hex}", threading.Event()

    def beat() -> None:
        while not done.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                store.write(ticket, "held")

    with contextlib.ExitStack() as stack:
        stack.callback(store.remove, ticket)
        taken = _take(ticket)
        if taken:
            store.write(ticket, "held")
            heart = threading.Thread(target=beat, daemon=True)
            heart.start()
            stack.callback(heart.join)
            stack.callback(done.set)
        yield taken


def _take(ticket: str) -> bool:
    """Whether this ticket is the only one. Takers that meet step back for a random time."""
    folder, own = ticket.rsplit("/", 1)
    for attempt in itertools.count():
        store.write(ticket, "")
        tickets = store.infos(folder)
        # Ages go by the store's clock, since this machine's may differ.
        oldest = tickets.pop(own).mtime_ns - LEASE_SECONDS * 1e9
        others = [entry for entry in tickets.values() if entry.mtime_ns > oldest]
        if not others:
            for name in tickets:
                store.remove(f"{folder}/{name}")
            return True
        store.remove(ticket)
        if any(entry.size for entry in others):
            break
        time.sleep(random.SystemRandom().uniform(0, min(2, 0.05 * 2**attempt)))
    return False


def names_in(folder: str) -> set[str]:
    """The locks that have been taken in a folder."""
    return {name.removesuffix(_TICKETS) for name in store.entries(folder)}
