"""Runs the graph in a process of its own.

The libraries' noise goes to a log, the caller's process stays free of TensorFlow, and when the
caller dies, even by `kill -9`, every step dies with it.
"""

import contextlib
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any

from fscd.components.io import progress, store
from fscd.pipeline import compare
from fscd.pipeline.cache.workspace import Workspace
from fscd.pipeline.runners import workers
from fscd.pipeline.runners.call import reporting
from fscd.pipeline.runners.process import collect_less_garbage
from fscd.schemas.cluster import Cluster
from fscd.schemas.config.config import Config
from fscd.schemas.errors import InputError, RejectedError, RunError

Event = dict[str, Any]

# NumPy's products here are too small to share, and its threads spin when the cores are busy.
_DEFAULTS = {"OPENBLAS_NUM_THREADS": "1"}


def launch(
    config: Config, output: str, runner: str, listen: Callable[[Event], None], *budgets: str
) -> None:
    """Returns when the run has succeeded, and raises its error otherwise.

    `runner` is `tfx` or `kfp`, `worker` for one that only trains, or `compare` with `budgets`.
    """
    work, failure = Workspace(output).root, None
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        name = "run" if runner != "worker" else f"worker-{os.getpid()}"
        stack.callback(_keep_log, f"{folder}/log", f"{work}/{name}.log")
        store.write(f"{folder}/config", config.model_dump_json(exclude_unset=True))
        log = stack.enter_context(open(f"{folder}/log", "wb"))
        events = stack.enter_context(open(f"{folder}/events", "a+", encoding="utf-8"))
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, runner, f"{folder}/config", output, *budgets],
            env=_DEFAULTS | dict(os.environ) | {progress.VARIABLE: events.name, "TMPDIR": folder},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        stack.callback(_end, child)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(0.1)
            for event in map(json.loads, events.readlines()):
                failure = failure or (event if event["event"] == "failed" else None)
                listen(event)
            if child.returncode is not None:
                break
    if child.returncode:
        expected = {kind.__name__: kind for kind in (InputError, RejectedError)}
        if failure and failure["kind"] in expected:
            raise expected[failure["kind"]](failure["text"])
        cause = failure["text"] if failure else f"The run ended with status {child.returncode}."
        raise RunError(f"{cause}\nThe next run goes on from here. The log is {work}/{name}.log")


def _end(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.communicate()


def _keep_log(log: str, place: str) -> None:
    with contextlib.suppress(OSError):  # The disk may be full, and that error matters more.
        store.copy(log, place)


def _die_with_caller(temporary: str) -> None:
    os.read(0, 1)  # Returns when the caller's end of the pipe closes.
    shutil.rmtree(temporary, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _main(runner: str, config_file: str, output: str, *budgets: str) -> None:
    threading.Thread(
        target=_die_with_caller, args=[os.path.dirname(config_file)], daemon=True
    ).start()
    config = store.load_file(Config, config_file)
    with reporting("The run"):
        if runner == "worker":
            workers.serve(Workspace(output).root, Cluster.from_environment())
        elif runner == "compare":
            with workers.leading(Workspace(output).root, Cluster.from_environment()):
                compare.run(config, output, budgets)
        else:
            importlib.import_module(f"fscd.pipeline.runners.{runner}_dag").run(config, output)


if __name__ == "__main__":
    collect_less_garbage()
    _main(*sys.argv[1:])
