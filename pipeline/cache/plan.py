"""Makes every step's cache key, and turns the graph into jobs.

A step's folder is named by a key of its settings, outside files, code and inputs. A runner is
given the path of the step's job, which changes whenever that folder is new or damaged. So the
runners' own caches, which know nothing of files or code, are never stale.
"""

import functools
import importlib.metadata
import importlib.util
import re
import uuid
from pathlib import Path

import pydantic_core

from fscd.components.io import progress, store
from fscd.pipeline import graph
from fscd.pipeline.cache.context import Context
from fscd.pipeline.cache.workspace import Workspace, intact_token
from fscd.schemas.config.config import Config
from fscd.schemas.job import Job

_LIBRARIES = ("tensorflow", "tf-keras", "tensorflow-recommenders", "pyarrow")
_IMPORT = re.compile(r"^\s*from (fscd[\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


def plan(config: Config, output: str, adopting: bool = False) -> dict[str, str]:
    """Writes a job for each step, and returns their paths by step name."""
    context, workspace = Context(config, output, adopting), Workspace(output)
    context.check()
    workspace.refuse_if_busy()
    jobs: dict[str, Job] = {}
    reused = []
    for step in graph.steps(config, adopting):
        settings = pydantic_core.to_jsonable_python(step.settings(context))
        inputs = {name: jobs[maker] for name, maker in step.inputs.items() if maker in jobs}
        reads = step.reads(context)
        key = store.digest(
            {name: value for name, value in settings.items() if name not in graph.UNKEYED},
            {uri: seen.fingerprint for uri, seen in reads.items()},
            step.also_keyed(context),
            code_fingerprint(f"fscd.components.{step.function.partition('.')[0]}"),
            {name: job.token for name, job in inputs.items()},
        )
        out = workspace.folder(step.name, key if step.cached else "0" * len(key))
        token = intact_token(out) if step.cached else None
        reused += [step.name] if token else []
        jobs[step.name] = Job(
            step=step.name,
            function=f"fscd.components.{step.function}",
            settings=settings,
            work=workspace.root,
            out=out,
            inputs={name: job.out for name, job in inputs.items()},
            token=token or uuid.uuid4().hex,
            trains=step.trains,
            reads={uri: seen.stamp for uri, seen in reads.items()},
        )
    paths = workspace.replace_jobs(jobs)
    progress.send(event="planned", steps=list(jobs), reused=reused)
    return paths


def code_fingerprint(module: str) -> str:
    """Covers a module, all of ours that it imports, and the libraries that shape results."""
    found, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in found and (source := _source(name)) is not None:
            found[name] = source
            for parent, names in _IMPORT.findall(source):
                waiting += [parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))]
    return store.digest(sorted(found.items()), _library_versions())


@functools.cache
def _source(module: str) -> str | None:
    """A module's text, without importing it. None if the name is not that of a module."""
    _, layer, *rest = module.split(".")
    spec = importlib.util.find_spec(f"fscd.{layer}")
    assert spec and spec.origin
    file = Path(spec.origin).parent.joinpath(*rest).with_suffix(".py")
    return file.read_text(encoding="utf-8") if file.is_file() else None


@functools.cache
def _library_versions() -> list[str]:
    return [importlib.metadata.version(name) for name in _LIBRARIES]
