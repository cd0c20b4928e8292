"""Makes every step's cache key, and turns the graph into jobs.

A step's folder is named by a key of its settings, outside files, code and inputs. A runner is
given the path of the step's job, which changes whenever that folder is new or damaged. So the
runners' own caches, which know nothing of files or code, are never stale.
"""

import functools
import importlib.metadata
import uuid
from pathlib import Path

import pydantic_core

from fscd import components, models, schemas
from fscd.components.io import progress, store
from fscd.pipeline import graph
from fscd.pipeline.cache.context import Context
from fscd.pipeline.cache.workspace import Workspace, intact_token
from fscd.schemas.cluster import Cluster
from fscd.schemas.config.config import Config
from fscd.schemas.job import Job, Site

_LIBRARIES = ("tensorflow", "tf-keras", "tensorflow-recommenders", "pyarrow")


def plan(config: Config, output: str) -> dict[str, str]:
    """Writes a job for each step, and returns their paths by step name."""
    context, workspace = Context(config, output), Workspace(output)
    context.check()
    workspace.refuse_if_busy()
    jobs, reused = jobs_for(context)
    paths = workspace.replace_jobs(jobs)
    progress.send(event="planned", steps=list(jobs), reused=reused)
    return paths


def plan_for_own_pipeline(config: Config, output: str, adopting: bool) -> dict[str, str]:
    """As `plan`, for a pipeline whose runner keeps the results and knows which it has.

    The same settings and files give the same paths, and no earlier job is removed.
    """
    context = Context(config, output, adopting)
    context.check()
    return Workspace(output).add_jobs(jobs_for(context, runner_keeps_results=True)[0])


def jobs_for(
    context: Context, runner_keeps_results: bool = False
) -> tuple[dict[str, Job], list[str]]:
    """Each step's job, and the steps whose results are already there."""
    workspace, cluster = Workspace(context.output), Cluster.from_environment()
    jobs: dict[str, Job] = {}
    reused = []
    for step in graph.steps(context.config, context.adopting):
        settings = pydantic_core.to_jsonable_python(step.settings(context))
        inputs = {name: jobs[maker] for name, maker in step.inputs.items()}
        reads = step.reads(context)
        files = store.digest({uri: seen.fingerprint for uri, seen in reads.items()})
        key = store.digest(
            graph.keyed(settings),
            files,
            step.also_keyed(context),
            code_fingerprint(),
            {name: job.token for name, job in inputs.items()},
        )
        fresh = key if runner_keeps_results and step.cached else uuid.uuid4().hex
        out = workspace.folder(step.name, key if step.cached else fresh[: len(key)])
        token = None if runner_keeps_results else intact_token(out)
        reused += [step.name] if token else []
        site = Site(checkpoints=workspace.checkpoints(step.name, key), cluster=cluster)
        jobs[step.name] = Job(
            step=step.name,
            function=f"fscd.components.{step.function}",
            settings=settings,
            work=workspace.root,
            out=out,
            inputs={name: job.out for name, job in inputs.items()},
            token=token or fresh,
            fingerprints={"key": key, "code": code_fingerprint(), "files": files},
            site=site if step.trains else None,
            reads={uri: seen.stamp for uri, seen in reads.items()},
        )
    return jobs, reused


@functools.cache
def code_fingerprint() -> str:
    """Covers all the code that steps run, and the libraries that shape results."""
    folders = [Path(package.__path__[0]) for package in (schemas, models, components)]
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    versions = [importlib.metadata.version(name) for name in _LIBRARIES]
    return store.digest([store.fingerprint(str(file)) for file in files], versions)
