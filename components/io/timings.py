"""How long the steps behind some artifacts took."""

from collections.abc import Iterable

from fscd.components.io import store
from fscd.schemas.artifacts import Manifest


def seconds_before(folders: Iterable[str | None]) -> dict[str, float]:
    manifests = filter(None, (store.load_if_there(Manifest, folder) for folder in folders))
    return {step: time for manifest in manifests for step, time in manifest.seconds.items()}
