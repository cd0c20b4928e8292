"""What each command does. Each imports what it needs, so that mistakes answer at once."""

import os
import posixpath
from argparse import Namespace
from typing import TypeVar

import pydantic

from fscd.components.io import store
from fscd.components.release.overruling import Overrule
from fscd.components.release.registry import Version
from fscd.pipeline import api
from fscd.pipeline.cli import console, data_flags
from fscd.pipeline.loading import load_config, with_column_names
from fscd.schemas.base import explain
from fscd.schemas.cluster import Cluster
from fscd.schemas.config.config import Config
from fscd.schemas.config.data import Data, Dialect
from fscd.schemas.errors import InputError

D = TypeVar("D", bound=Dialect)

_RUNNERS = {"tfx": "TFX's LocalDagRunner", "kfp": "kfp.local"}


def _say(text: str) -> None:
    print(console.printable(text), flush=True)


def _name(config: str) -> str:
    return posixpath.splitext(posixpath.basename(config))[0]


def _from_flags(kind: type[D], arguments: Namespace, **more: object) -> D:
    given = {k: v for k, v in vars(arguments).items() if k in kind.model_fields and v is not None}
    if names := given.get("columns"):
        is_list = "," in names and not os.path.isfile(names)
        given["columns"] = [name.strip() for name in names.split(",")] if is_list else names
    try:
        return with_column_names(kind.model_validate(given | more))
    except pydantic.ValidationError as error:
        raise explain(error, "options") from None


def _run(config: Config, output: str, runner: api.Runner | None) -> api.Result:
    _say(f"Running with {_RUNNERS[runner or api.default_runner()]}.")
    with console.showing_progress() as listen:
        result = api.run(config, output, runner=runner, listen=listen)
    console.show(result)
    return result


def demo(arguments: Namespace) -> None:
    from fscd.pipeline.cli import simulate

    funnel = simulate.funnel()
    config = simulate.write(funnel, f"{store.absolute(arguments.output)}/funnel")
    _say(
        f"Simulated an ad funnel with {len(funnel.fields)} fields: {len(funnel.clicks):,} shown "
        f"rows, and {len(funnel.lists) // funnel.candidates:,} lists of {funnel.candidates}."
    )
    result = _run(load_config(config), arguments.output, arguments.runner)
    found, planted = len(set(result.selected).intersection(simulate.SIGNAL)), len(simulate.SIGNAL)
    _say(f"The ranker's order was simulated from {planted} fields, of which it kept {found}.")


def init(arguments: Namespace) -> None:
    file = store.absolute(arguments.file)
    if store.exists(file) and not arguments.force:
        raise InputError(f"{arguments.file} exists. Give another name with -o, or add --force.")
    data = _from_flags(Data, arguments, **data_flags.settings(arguments))
    from fscd.pipeline.cache.context import Context

    Context(Config(data=data), "").check()
    with console.quiet():
        from fscd.pipeline.cli import draft

        text, summary = draft.draft(data, posixpath.dirname(file), arguments.date_format)
    store.write(file, text)
    _say(f"{summary}\nWrote {arguments.file}. Check it, then: fscd run {arguments.file}")


def run(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    output = arguments.output or f"fscd-output/{_name(arguments.config)}"
    if rank := Cluster.from_environment().rank:
        from fscd.pipeline.runners.launch import launch

        _say(f"Worker {rank}: training with the chief.")
        launch(config, store.absolute(output), "worker", lambda _: None)
    else:
        _run(config, output, arguments.runner)


def compare(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    from fscd.pipeline.cache.context import Context
    from fscd.pipeline.cache.workspace import Workspace
    from fscd.pipeline.compare import Comparison, select_for
    from fscd.pipeline.runners.launch import launch

    output = store.absolute(arguments.output or f"fscd-output/{_name(arguments.config)}")
    for budget in arguments.budgets:
        select_for(budget, config)
    Context(config, output).check()
    with Workspace(output).locked(), console.showing_progress(reused=False) as listen:
        launch(config, output, "compare", listen, *arguments.budgets)
        console.show_comparison(store.load(Comparison, Workspace(output).root).rows)


def score(arguments: Namespace) -> None:
    from fscd.components.serving import scoring

    model, data, file = map(store.absolute, (arguments.model, arguments.data, arguments.file))
    with console.quiet():
        rows = scoring.score(model, data, file, _from_flags(Dialect, arguments))
    _say(f"Wrote {rows:,} scores to {arguments.file}.")


def _announce(version: Version, text: str) -> None:
    _say(f"{version} is live{text}")
    if warning := version.access_note():
        _say(warning)


def push(arguments: Namespace) -> None:
    from fscd.components.release import releases

    run, to = store.absolute(arguments.run), store.absolute(arguments.to)
    with console.quiet():
        version = releases.push(run, to, Overrule(arguments.overrule, arguments.reason))
    _announce(version, f" in {arguments.to}.")
    if version.name != version.release.name:
        _say(
            f"Its inputs differ from those of {version.release.name}, so callers must use its name."
        )


def rollback(arguments: Namespace) -> None:
    from fscd.components.release import releases

    old, new = releases.rollback(store.absolute(arguments.folder), arguments.version)
    _announce(new, f", as a copy of version {new.release.restores}. It holds until `fscd push`.")
    if old.name != new.name:
        _say(f"{old} takes other inputs and is still served. Move its callers back to {new.name}.")


def refresh(arguments: Namespace) -> None:
    from fscd.components.release import releases

    folder, items = store.absolute(arguments.folder), store.absolute(arguments.items)
    overrule = Overrule(arguments.overrule, arguments.reason)
    with console.quiet():
        version = releases.refresh(folder, items, arguments.network, overrule)
    _announce(version, ", with the new catalogue.")


def _cluster_output(config: Config, arguments: Namespace) -> str | None:
    """`--output`, or else a folder on the volume. Without either, each run must name one."""
    volume = config.kubeflow.volume
    if arguments.output:
        return store.absolute(arguments.output)
    return f"{volume.mount}/fscd-output/{_name(arguments.config)}" if volume else None


def compile(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    from fscd.pipeline.runners import kfp_dag

    output = _cluster_output(config, arguments)
    kfp_dag.write(config, arguments.image, output, store.absolute(arguments.file))
    _say(f"Wrote {arguments.file}." + " Set `output` when you start a run." * (not output))


def submit(arguments: Namespace) -> None:
    config = load_config(arguments.config)
    output = _cluster_output(config, arguments)
    with console.quiet():
        from fscd.pipeline.runners import submit

        started = submit.submit(
            config,
            arguments.image,
            output,
            arguments.host,
            _name(arguments.config),
            arguments.namespace,
            arguments.experiment,
            arguments.cron,
        )
    _say(f"Started the {'recurring ' * bool(arguments.cron)}run {started}.")
