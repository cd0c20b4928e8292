"""The Python API."""

import importlib.util
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from fscd.components.io import store
from fscd.pipeline.loading import ConfigLike, load_config
from fscd.schemas.cluster import Cluster
from fscd.schemas.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fscd.schemas.results import Metrics
    from fscd.schemas.selection import Selection

Runner = Literal["tfx", "kfp"]
Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    """A finished run."""

    output: str
    selection: "Selection"
    """`selection.json`."""
    metrics: "Metrics"
    """`metrics.json`."""

    @classmethod
    def load(cls, output: Folder) -> "Result":
        """The last successful run in an output folder."""
        from fscd.schemas.results import Metrics
        from fscd.schemas.selection import Selection

        folder = store.absolute(os.fspath(output))
        return cls(folder, store.load(Selection, folder), store.load(Metrics, folder))

    @property
    def selected(self) -> list[str]:
        return self.selection.selected

    @property
    def saved_model(self) -> str:
        return f"{self.output}/{self.metrics.saved_model}"

    @property
    def report(self) -> str:
        return f"{self.output}/report.html"

    def __repr__(self) -> str:
        return f"Result(output={self.output!r}, selected={self.selected})"


def default_runner() -> Runner:
    return "tfx" if importlib.util.find_spec("tfx") else "kfp"


def run(
    config: ConfigLike,
    output: Folder = "fscd-output",
    *,
    data: "pd.DataFrame | None" = None,
    runner: Runner | None = None,
    listen: Callable[[dict[str, Any]], None] = lambda _: None,
) -> Result:
    """Runs the whole pipeline, and reuses the steps that are already done in `output`.

    Args:
        config: A YAML file, a mapping of the same shape, or a `Config`.
        output: A folder, or an `s3://` or `gs://` URI.
        data: The log, in place of `data.path`. It is saved in the output folder.
        runner: `tfx`, the default where TFX is installed, or `kfp`.
        listen: Called with each progress event.

    Raises:
        InputError: The config or the data has a mistake.
        RejectedError: The Validator refused the model.
        RunError: A step failed for another reason.
    """
    folder = store.absolute(os.fspath(output))
    if data is not None and isinstance(config, Mapping):
        config = {**config, "data": {**config.get("data", {}), "path": "."}}
    loaded = load_config(config)

    from fscd.pipeline.cache import unchanged
    from fscd.pipeline.cache.context import Context
    from fscd.pipeline.cache.workspace import Workspace
    from fscd.pipeline.runners import workers
    from fscd.pipeline.runners.launch import launch

    if runner not in (None, "kfp", default_runner()):
        raise InputError(f"runner: {runner!r} is not available. Use kfp, or install the tfx extra.")
    Context(loaded, folder, adopting=data is not None).check()
    workspace = Workspace(folder)
    with workspace.locked():
        if data is not None:
            file = _save_frame(data, f"{workspace.root}/frame.parquet")
            loaded = loaded.but(data=loaded.data.but(path=file))
        with workers.leading(workspace.root, Cluster.from_environment()):
            if steps := unchanged.confirm(Context(loaded, folder)):
                listen({"event": "planned", "step": None, "steps": steps, "reused": steps})
            else:
                launch(loaded, folder, runner or default_runner(), listen)
        return Result.load(folder)


def _save_frame(frame: "pd.DataFrame", uri: str) -> str:
    try:
        with store.replacing(uri) as draft:
            frame.rename(columns=str).to_parquet(draft, index=any(frame.index.names))
    except (ValueError, TypeError) as error:
        raise InputError(f"data: each column needs one name and one type: {error}") from None
    return uri


def tfx_pipeline(config: ConfigLike, output: Folder, metadata: Any = None) -> Any:
    """The pipeline for TFX's `LocalDagRunner`. It looks at the files, so it serves one run.

    `metadata` is the `ConnectionConfig` of your ML Metadata store. By default there is one in
    `output`.
    """
    from fscd.pipeline.runners import tfx_dag

    return tfx_dag.build(load_config(config), store.absolute(os.fspath(output)), metadata)


def tfx_components(config: ConfigLike, output: Folder, examples: Any = None) -> dict[str, Any]:
    """Components for a TFX pipeline of your own, by step name. Their ids start with `Fscd`.

    Args:
        config: As for `run`.
        output: Where the jobs go, and where the Pusher publishes if you include it.
        examples: A stock ExampleGen's `outputs["examples"]`, in place of `data.path`. Or a
            stock Transform's `outputs["transformed_examples"]`, whose graph the export then holds.
    """
    from fscd.pipeline.runners import tfx_dag

    if examples is not None and isinstance(config, Mapping):
        config = {**config, "data": {"path": ".", **config.get("data", {})}}
    return tfx_dag.components(load_config(config), store.absolute(os.fspath(output)), examples)


def kfp_pipeline(config: ConfigLike, image: str, output: str | None = None) -> Any:
    """The Kubeflow pipeline, to compile or to submit. Building it reads no data."""
    from fscd.pipeline.runners import kfp_dag

    return kfp_dag.build(load_config(config), image, output)
