"""Runs a Beam pipeline, and brings its small results and its errors back through files."""

import math
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from fscd.components.io import store
from fscd.schemas.errors import InputError

_CELLS_PER_THREAD = 2**22
_MAX_THREADS = 8  # Arrow and NumPy run outside Python's lock, but the code between them doesn't.

_LOCAL_RUNNERS = (None, "direct", "directrunner", "fnapirunner")
_PACKAGE_FLAGS = (
    "--sdk_container_image",
    "--environment_",
    "--extra_package",
    "--setup_file",
    "--requirements_file",
)


def _options(flags: Sequence[str], cells: float) -> PipelineOptions:
    runner = PipelineOptions(list(flags)).view_as(StandardOptions).runner
    if (runner and runner.lower()) not in _LOCAL_RUNNERS:
        if not any(flag.startswith(_PACKAGE_FLAGS) for flag in flags):
            raise InputError(
                "beam: the workers need this package. Build the Dockerfile's `beam` stage, and "
                "name it in --sdk_container_image or --environment_config."
            )
        return PipelineOptions(list(flags))
    # In memory, workers are threads. Beam's other modes listen on every network interface.
    useful = min(_MAX_THREADS, math.ceil(cells / _CELLS_PER_THREAD))
    workers = f"--direct_num_workers={min(len(os.sched_getaffinity(0)), useful) or 1}"
    # DirectRunner would first try to download Prism.
    return PipelineOptions([workers, *flags, "--runner=FnApiRunner", "--no_save_main_session"])


class BeamJob:
    """One pipeline. Workers share nothing with the driver but the `scratch` folder.

    Args:
        flags: The user's pipeline options.
        scratch: A path or URI that the workers can reach.
        cells: The input's size, roughly.
    """

    def __init__(self, flags: Sequence[str], scratch: str, cells: float) -> None:
        self.scratch, self._folder = scratch, f"{scratch}/{uuid.uuid4().hex}"
        self._pipeline = beam.Pipeline(options=_options(flags, cells))

    def start(self, elements: Iterable[Any]) -> beam.PCollection:
        """These elements, spread over the workers."""
        return self._pipeline | beam.Create(list(elements))

    def flat_map(self, function: Callable[..., Iterator[Any]], *args: Any) -> beam.PTransform:
        """`beam.FlatMap`, except that an `InputError` stops the work and reaches the driver."""
        return function.__name__ >> beam.FlatMap(_guarded, _Call(function, args), self._folder)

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
        finally:
            store.remove(self._folder)
            pa.default_memory_pool().release_unused()  # Later steps may share this process.
        # A runner may retry a bundle that it has already saved, so results go by key.
        return list({key: value for bundle in saved for key, value in bundle}.values())


class _Call:
    """Hides arguments from Beam, which would search them for side inputs."""

    def __init__(self, function: Callable[..., Iterator[Any]], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args


def _guarded(element: Any, call: _Call, folder: str) -> Iterator[Any]:
    """A runner would retry a failure and let other workers go on, so they leave a note instead."""
    if not store.exists(f"{folder}/running"):
        raise RuntimeError(f"Beam's workers can't see {folder}. Give an output folder they share.")
    results = call.function(element, *call.args)
    try:
        while not store.exists(f"{folder}/error") and (result := next(results, None)) is not None:
            yield result
    except InputError as error:
        store.write(f"{folder}/error", str(error))


class _Save(beam.DoFn):
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def start_bundle(self) -> None:
        self.pairs: list[Any] = []

    def process(self, pair: Any) -> None:
        self.pairs.append(pair)

    def finish_bundle(self) -> None:
        store.write(f"{self.folder}/{uuid.uuid4().hex}", pickle.dumps(self.pairs))
