"""Changes which model is live outside a run: `fscd push`, `fscd rollback` and `fscd refresh`."""

import posixpath
import tempfile

from fscd.components.io import store
from fscd.components.release import bundles, registry
from fscd.components.release.overruling import Overrule, admit
from fscd.components.release.registry import Registry, Version
from fscd.schemas.artifacts import EXTRA, Manifest
from fscd.schemas.config.deployment import Serving
from fscd.schemas.errors import InputError, listing
from fscd.schemas.results import Check, Metrics, Release


def push(run: str, to: str, overrule: Overrule = Overrule()) -> Version:  # noqa: B008
    """Makes the very model that a run's results describe live, and returns the live version."""
    bundles.refuse_unloadable(to)
    if (metrics := store.load_if_there(Metrics, run)) and not metrics.saved_model:
        raise InputError(f"{run} was rejected, and has no model to push.")
    model = registry.find_model(run)
    bundles.model_files(model)  # Refuses links out of the folder, before anything is read.
    release = store.load(Release, f"{model}/{EXTRA}").but(restores=None)
    metrics = store.load(Metrics, f"{model}/{EXTRA}")
    checks = [check for check in metrics.checks if check.name not in release.overruled]
    target = Registry(to, release.name)
    with target.locked():
        live = target.live()
        # A refresh of the live model stays, unless this is another refresh of it.
        is_there = live and release.content in (live.release.model, live.release.content)
        if live and is_there and not live.is_rollback:
            target.write_server_config()
            return live
        if live and metrics.pre_ranker and not _has_met(metrics, release, live):
            check = _against_live(model, metrics, live)
            checks = [*(other for other in checks if other.name != check.name), check]
        version = target.add(model, admit(release, checks, overrule), bundles.results_of(model))
        target.prune(release.keep)
        return version


def _has_met(metrics: Metrics, release: Release, live: Version) -> bool:
    """Whether the live model is this one, or the one that its run compared it with."""
    return release.model == live.release.model or (
        metrics.lineage.compared_with == live.release.content
    )


def _against_live(model: str, metrics: Metrics, live: Version) -> Check:
    from fscd.components.release.comparison import Challenger, against_live

    def in_the_run(path: str | None) -> str | None:
        """A held model lies two folders down in its run's output, and any other three."""
        outputs = (model.rsplit("/", depth)[0] for depth in (2, 3))
        folders = (posixpath.join(output, path) for output in outputs if path)
        return next((own for own in folders if store.exists(f"{own}/{Manifest.FILE}")), None)

    rows = map(in_the_run, (metrics.lineage.examples, metrics.lineage.evaluation))
    return against_live(Challenger(metrics, metrics.data, *rows), live, _serving(metrics))


def _serving(metrics: Metrics) -> Serving:
    return Serving.model_validate(metrics.settings["serving"])


def rollback(path: str, number: int | None = None) -> tuple[Version, Version]:
    """Copies an earlier version to a new highest one, which a running server then loads.

    Returns the version that was live, and the one that now is.
    """
    target = Registry.at(path)
    with target.locked():
        *earlier, live = versions = target.versions()
        if number is None:
            before, content = live.release.restores or live.number, live.release.content
            options = [v for v in earlier if v.number < before and v.release.content != content]
        else:
            options = [version for version in versions if version.number == number]
        if not options:
            wanted = "earlier version" if number is None else f"version {number}"
            raise InputError(f"{target.name} has no {wanted}. It has {listing(versions)}.")
        old = options[-1]
        release = old.release.but(restores=old.release.restores or old.number)
        return live, target.add(old.folder, release, bundles.results_of(old.folder))


def refresh(
    path: str,
    table: str,
    network: str | None = None,
    overrule: Overrule = Overrule(),  # noqa: B008
) -> Version:
    """Makes the live model, with a new item table, the next version. A hold stays."""
    target = Registry.at(path)
    with target.locked(), tempfile.TemporaryDirectory() as folder:
        live = target.versions()[-1]
        bundles.model_files(live.folder)
        if live.inputs().item_id is None:
            raise InputError(f"{live} has no catalogue. Add `catalogue` to its config, and run it.")
        from fscd.components.release import new_table

        checks = new_table.build_and_check(live, table, folder, network, _serving(live.metrics()))
        release = admit(live.release, checks, overrule).but(refresh=bundles.model_id(folder))
        version = target.add(folder, release, bundles.results_of(live.folder))
        target.prune(live.release.keep)
        return version
