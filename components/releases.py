"""Changes which model is live outside a run: `fscd push`, `fscd rollback` and `fscd refresh`."""

import tempfile

from fscd.components.io import registry, store
from fscd.components.io.registry import Registry, Version
from fscd.schemas.artifacts import EXTRA
from fscd.schemas.errors import InputError, listing
from fscd.schemas.results import Metrics, Release


def push(run: str, to: str, ends_hold: bool = True) -> Version:
    """Makes the very model that a run's results describe live, and returns the live version."""
    if (metrics := store.load_if_there(Metrics, run)) and not metrics.blessed:
        raise InputError(f"{run} was rejected, so it has no model to push.")
    model, target = registry.find_model(run), Registry(to)
    release = store.load(Release, f"{model}/{EXTRA}").but(restores=None)
    with target.locked():
        live = target.live()
        if live and (not ends_hold if live.is_rollback else live.holds(release)):
            target.write_server_config()
            return live
        return target.add(model, release, registry.results_of(model))


def _serving_folder(path: str) -> Registry:
    """The serving folder at `path`, or that of the run or the model name which is there."""
    versions = registry.versions_in(path) or registry.versions_in(f"{path}/serving")
    if not versions:
        raise InputError(f"{path} holds no versions that fscd pushed. Give the serving folder.")
    return Registry(versions[0].folder.removesuffix(f"/{versions[0]}"))


def rollback(path: str, number: int | None = None) -> tuple[Version, Version]:
    """Copies an earlier version to a new highest one, which a running server then loads.

    Returns the version that was live, and the one that now is.
    """
    target = _serving_folder(path)
    with target.locked():
        *earlier, live = versions = target.versions()
        if number is None:
            before = live.release.restores or live.number
            options = [v for v in earlier if v.number < before and v.content != live.content]
        else:
            options = [version for version in versions if version.number == number]
        if not options:
            wanted = "earlier version" if number is None else f"version {number}"
            raise InputError(f"{target.root} has no {wanted}. It has {listing(versions)}.")
        old = options[-1]
        release = old.release.but(restores=old.release.restores or old.number)
        return live, target.add(old.folder, release, registry.results_of(old.folder))


def refresh(path: str, table: str) -> Version:
    """Makes the live model, with a new item table, the next version. A hold stays."""
    target = _serving_folder(path)
    with target.locked(), tempfile.TemporaryDirectory() as folder:
        live = target.versions()[-1]
        if live.inputs().item_id is None:
            raise InputError(f"{live} has no catalogue. Add `catalogue` to its config, and run it.")
        from fscd.components.catalogue import rebuild

        rebuild(live.folder, live.inputs(), table, folder)
        release = live.release.but(refresh=registry.model_id(folder))
        version = target.add(folder, release, registry.results_of(live.folder))
        target.prune(live.release.keep)
        return version
