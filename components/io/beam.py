"""Runs a Beam pipeline, and brings its small results and its errors back through files."""

import functools
import gc
import math
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import loky
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from fscd.components.io import store
from fscd.schemas.errors import InputError

_CELLS_PER_WORKER = 2**22
_MAX_WORKERS = 8
_CELLS_FOR_PROCESSES = 2**26
"""From here on it pays to start processes, which don't wait for each other as threads do."""
_THREADS_PER_PROCESS = 4
"""Beam shares elements out in advance. With more threads, an idle process always finds work."""

_LOCAL_RUNNERS = (None, "direct", "directrunner", "fnapirunner")
_PACKAGE_FLAGS = (
    "--sdk_container_image",
    "--environment_",
    "--extra_package",
    "--setup_file",
    "--requirements_file",
)


def _options(flags: Sequence[str], cells: float) -> tuple[PipelineOptions, int]:
    """Beam's options, and how many local processes its threads hand their work to, if any."""
    given = PipelineOptions(list(flags))
    runner = given.view_as(StandardOptions).runner
    if (runner and runner.lower()) not in _LOCAL_RUNNERS:
        if not any(flag.startswith(_PACKAGE_FLAGS) for flag in flags):
            raise InputError(
                "beam: the workers need this package. Build the Dockerfile's `beam` stage, and "
                "name it in --sdk_container_image or --environment_config."
            )
        return given, 0
    # In memory, workers are threads. Beam's other modes listen on every network interface.
    workers = min(loky.cpu_count(), _MAX_WORKERS, math.ceil(cells / _CELLS_PER_WORKER)) or 1
    is_ours = not any(flag.startswith("--direct_") for flag in flags)
    processes = workers if is_ours and workers > 1 and cells >= _CELLS_FOR_PROCESSES else 0
    threads = f"--direct_num_workers={processes * _THREADS_PER_PROCESS or workers}"
    # DirectRunner would first try to download Prism.
    local = [threads, *flags, "--runner=FnApiRunner", "--no_save_main_session"]
    return PipelineOptions(local), processes


class BeamJob:
    """One pipeline. Workers share nothing with the driver but the `scratch` folder.

    Args:
        flags: The user's pipeline options.
        scratch: A path or URI that the workers can reach.
        cells: The input's size, roughly.
    """

    def __init__(self, flags: Sequence[str], scratch: str, cells: float) -> None:
        self.scratch, self._folder = scratch, f"{scratch}/{uuid.uuid4().hex}"
        options, self._processes = _options(flags, cells)
        self._pipeline = beam.Pipeline(options=options)
        if self._processes:
            _pool(self._processes)  # Threads would race to make it.

    def start(self, elements: Iterable[Any]) -> beam.PCollection:
        """These elements, spread over the workers."""
        return self._pipeline | beam.Create(list(elements))

    def flat_map(self, function: Callable[..., Iterator[Any]], *args: Any) -> beam.PTransform:
        """`beam.FlatMap`, except that an `InputError` stops the work and reaches the driver."""
        # Beam would compress large arguments, and unpack them again for each of its threads.
        call = f"{self._folder}/{function.__name__}.call"
        store.write(call, pickle.dumps((function, args)))
        return function.__name__ >> beam.FlatMap(_work, call, self._folder, self._processes)

    def collect(self, results: beam.PCollection) -> list[Any]:
        """Runs the pipeline, and returns the elements of `results` in no order."""
        _ = results | beam.ParDo(_Save(f"{self._folder}/results"))
        try:
            store.write(f"{self._folder}/running", "")
            self._pipeline.run().wait_until_finish()
            if store.exists(f"{self._folder}/error"):
                raise InputError(store.read(f"{self._folder}/error").decode())
            names = store.files(f"{self._folder}/results")
            saved = [pickle.loads(store.read(f"{self._folder}/results/{name}")) for name in names]
        except Exception:
            _pool.cache_clear()  # A pool that has lost a process takes no more work.
            raise
        finally:
            store.remove(self._folder)
            _loaded.cache_clear()
            pa.default_memory_pool().release_unused()  # Later steps may share this process.
        # A runner may retry a bundle that it has already saved, so results go by key.
        return list({key: value for bundle in saved for key, value in bundle}.values())


def _work(element: Any, call: str, folder: str, processes: int) -> list[Any]:
    if not processes:
        return _guarded(element, call, folder)
    return _pool(processes).submit(_guarded, element, call, folder).result()


@functools.cache
def _pool(processes: int) -> loky.ProcessPoolExecutor:
    """Its processes talk through pipes, serve the next job too, and end when they are idle."""
    # A process would be replaced for holding a block, and would return its memory after each one.
    settings = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12", "MIMALLOC_PURGE_DELAY": "1000"}
    return loky.ProcessPoolExecutor(processes, timeout=5, env=settings, initializer=_start_process)


def _start_process() -> None:
    """Naming this makes every process import the slow libraries at once, and not in turn."""
    gc.set_threshold(100_000)


def _guarded(element: Any, call: str, folder: str) -> list[Any]:
    """A runner would retry a failure and let other workers go on, so they leave a note instead."""
    if not store.exists(f"{folder}/running"):
        raise RuntimeError(f"Beam's workers can't see {folder}. Give an output folder they share.")
    function, args = _loaded(call)
    coming, results = function(element, *args), []
    try:
        while not store.exists(f"{folder}/error") and (result := next(coming, None)) is not None:
            results.append(result)
    except InputError as error:
        store.write(f"{folder}/error", str(error))
    return results


@functools.lru_cache(maxsize=1)
def _loaded(call: str) -> tuple[Callable[..., Iterator[Any]], tuple[Any, ...]]:
    return pickle.loads(store.read(call))


class _Save(beam.DoFn):
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def start_bundle(self) -> None:
        self.pairs: list[Any] = []

    def process(self, pair: Any) -> None:
        self.pairs.append(pair)

    def finish_bundle(self) -> None:
        store.write(f"{self.folder}/{uuid.uuid4().hex}", pickle.dumps(self.pairs))
