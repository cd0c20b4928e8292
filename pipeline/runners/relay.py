"""Lets the tasks of a local Kubeflow run do their work in the process that started it.

`kfp.local` starts a process for each task, and each would import TensorFlow or Beam anew. On a
small log that takes longer than the steps do.
"""

import contextlib
import os
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from typing import Any, TypeVar

from fscd.schemas.errors import RunError

T = TypeVar("T")

_ADDRESS, _KEY = "FSCD_RELAY", "FSCD_RELAY_KEY"


def call(function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function in the process that is `serving`, or in this one if none is."""
    if _ADDRESS not in os.environ:
        return function(*arguments)
    with Client(_address(), authkey=os.environ[_KEY].encode()) as connection:
        connection.send((function, arguments))
        failure, result = connection.recv()
    if failure:
        raise RunError(failure)
    return result


@contextlib.contextmanager
def serving() -> Iterator[None]:
    """Answers `call` for this process's children, one at a time. Only they know the key."""
    os.environ.update({_ADDRESS: f"fscd-{uuid.uuid4().hex}", _KEY: os.urandom(32).hex()})
    with Listener(_address(), backlog=16, authkey=os.environ[_KEY].encode()) as listener:
        threading.Thread(target=_answer, args=[listener], daemon=True).start()
        try:
            yield
        finally:
            del os.environ[_ADDRESS], os.environ[_KEY]


def _address() -> str:
    """A name in Linux's abstract namespace, which leaves no file behind after a kill."""
    return f"\0{os.environ[_ADDRESS]}"


def _answer(listener: Listener) -> None:
    while _ADDRESS in os.environ:
        with (
            contextlib.suppress(OSError, EOFError, AuthenticationError),
            listener.accept() as connection,
        ):
            function, arguments = connection.recv()
            try:
                answer: tuple[str | None, Any] = None, function(*arguments)
            except BaseException:
                answer = traceback.format_exc(), None
            connection.send(answer)
