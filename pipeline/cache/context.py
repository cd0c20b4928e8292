"""What a run finds outside the pipeline when it starts: files, a frozen list, the live model."""

import importlib.util
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from fscd.components.io import sources, store
from fscd.components.io.readers import Reader, open_log
from fscd.components.io.sources import DataFile
from fscd.components.release import bundles
from fscd.components.release.output import refuse_to_overwrite
from fscd.components.release.registry import Registry, Version
from fscd.schemas.config.config import Config
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared
from fscd.schemas.results import Lineage
from fscd.schemas.selection import Selection


class Seen(NamedTuple):
    """A file at planning time. The stamp is taken first, so no later write can go unnoticed."""

    stamp: str
    fingerprint: str


def _look_at(uris: Iterable[str]) -> dict[str, Seen]:
    return {uri: Seen(store.stamp(uri), store.fingerprint(uri)) for uri in uris}


class Context:
    """Each fact is looked up once, when a step's settings first need it.

    Args:
        config: A loaded config.
        output: The output folder.
        adopting: Whether TFX supplies the log, in which case `data.path` is not read.
    """

    def __init__(self, config: Config, output: str, adopting: bool = False) -> None:
        assert not isinstance(config.fields, str)
        self.config, self.output, self.adopting = config, output, adopting
        self.declared: dict[str, Declared] | None = config.fields
        self.serving = config.serving.but(path=config.serving.path or f"{output}/serving")

    def check(self) -> None:
        """Refuses what the files' names and the first header already show to be wrong."""
        data, catalogue = self.config.data, self.config.catalogue
        wanted = [
            ("select.from" if self.frozen else "fields", name) for name in self._field_columns
        ]
        wanted += [("catalogue.id", catalogue.id)] if catalogue else []
        firsts = {(file.origin, file.split): file for file in reversed(self.files)}
        for origin, _, source in reversed(firsts.values()):
            own = [*((f"data.{key}", name) for key, name in data.needed(origin)), *wanted]
            open_log(source, data, origin, [name for _, name in wanted]).require(own)
        _ = self.vocabulary_files
        if catalogue:
            sources.find(catalogue.path, "catalogue.path")
        for folder in filter(None, (self.output, self.config.serving.path)):
            bundles.refuse_unloadable(folder)
            if store.info(folder).is_file:
                raise InputError(f"{folder} is a file. Give a folder.")
        if self.output:
            refuse_to_overwrite(self.output)

    @cached_property
    def files(self) -> list[DataFile]:
        """The files of the log and the lists. They are listed once, and ExampleGen reads these."""
        data = self.config.data
        return sources.data_files(data.but(path=None) if self.adopting else data)

    @cached_property
    def data_files(self) -> dict[str, Seen]:
        return _look_at(dict.fromkeys(file.source.uri for file in self.files))

    @cached_property
    def vocabulary_files(self) -> dict[str, Seen]:
        uris = {name: own.vocabulary for name, own in (self.fields or {}).items() if own.vocabulary}
        for name, uri in uris.items():
            if not store.info(uri).is_file:
                raise InputError(f"fields.{name}.vocabulary: {uri} is not a file.")
        return _look_at(uris.values())

    @cached_property
    def data_fingerprint(self) -> str:
        return store.digest([{uri: seen.fingerprint for uri, seen in self.data_files.items()}])

    @property
    def catalogue_files(self) -> dict[str, Seen]:
        assert self.config.catalogue
        return _look_at(s.uri for s in sources.find(self.config.catalogue.path, "catalogue.path"))

    @cached_property
    def network_files(self) -> dict[str, Seen]:
        place = self.config.model.network.rpartition(":")[0]
        if not place:
            return {}
        try:
            file = place if place.endswith(".py") else importlib.util.find_spec(place).origin  # type: ignore[union-attr]
            return _look_at([str(file)])
        except (ImportError, AttributeError, OSError):
            raise InputError(f"model.network: {place} is neither a file nor a module.") from None

    @cached_property
    def frozen(self) -> Selection | None:
        if not self.config.select.frozen:
            return None
        selection = store.load_file(Selection, self.config.select.frozen)
        if set(selection.selected) != {field.name for field in selection.fields if field.selected}:
            raise InputError(
                f"select.from: `selected` and `fields` disagree in {self.config.select.frozen}. To "
                "change the list, run again with select.keep and select.drop."
            )
        return selection.but(method="frozen", notes=[])

    @cached_property
    def fields(self) -> dict[str, Declared] | None:
        """What Transform needs of the declared fields, so that a new cost doesn't rerun it."""
        if self.frozen:
            return {field.name: field.declared() for field in self.frozen.fields if field.selected}
        return self.declared and {
            n: f.but(compute=None, cost=None) for n, f in self.declared.items()
        }

    @property
    def _field_columns(self) -> list[str]:
        """The declared fields, and the columns whose keys their sequences share."""
        fields = self.fields or {}
        return list(dict.fromkeys([*fields, *(own.keys for own in fields.values() if own.keys)]))

    @property
    def prices(self) -> dict[str, Any]:
        return {"declared": self.declared or {}, "pricing": self.config.costs}

    @property
    def columns(self) -> list[str] | None:
        """The columns to read, or None for all, which a split that hashes whole rows needs."""
        data, catalogue = self.config.data, self.config.catalogue
        if not self.frozen or not (data.split or data.request or "test" in data.patterns()):
            return None
        names = {*self._field_columns, *(name for _, name in data.roles())}
        names |= {catalogue.id} if catalogue else set()
        if self.predecessor:  # The Validator scores the test rows with it.
            names |= {field.name for field in self.predecessor.inputs().all_fields}
        return sorted(names)

    @cached_property
    def predecessor(self) -> Version | None:
        """The live version, or if that learned from this very log, the one that was live before.

        So an unchanged rerun sees what the first run saw, and finds its steps done.
        """
        versions = Registry(str(self.serving.path), self.serving.name).versions()
        if not versions:
            return None
        lineage = versions[-1].metrics().lineage
        if self.adopting or lineage.data != self.data_fingerprint:
            return versions[-1]
        return next((v for v in reversed(versions) if v.release.model == lineage.predecessor), None)

    @cached_property
    def incumbent(self) -> list[str]:
        """The live fields, or if this very run chose those, the ones that were live before it."""
        live = Registry(str(self.serving.path), self.serving.name).live()
        if not live or self.frozen:
            return []
        record = live.metrics()
        before = record.settings | {"serving": self.recorded_settings["serving"]}
        is_this_run = (
            before == self.recorded_settings and record.lineage.data == self.data_fingerprint
        )
        return record.lineage.incumbent if is_this_run else sorted(record.data.rates)

    @cached_property
    def stored(self) -> list[str]:
        """The columns of the catalogue, where its time counts."""
        catalogue, data = self.config.catalogue, self.config.data
        if not catalogue or not self.config.select.latency:
            return []
        first = sources.find(catalogue.path, "catalogue.path")[0]
        return Reader(first, data.but(columns=None, separator=None), [catalogue.id]).names() or []

    @property
    def start(self) -> Version | None:
        """The version that the FineTuner starts from."""
        return self.predecessor if self.config.fine_tune.from_live else None

    @property
    def recorded_settings(self) -> dict[str, Any]:
        """What the results keep of the config. Beam's options may hold secrets, and stay out."""
        hidden = {"version", "fields", "beam", "kubeflow"}
        settings = self.config.model_dump(mode="json", by_alias=True, exclude=hidden)
        settings["fields"] = (
            self.declared and f"{len(self.declared)} declared ({store.digest(self.declared)[:8]})"
        )
        return settings

    @property
    def lineage(self) -> Lineage:
        before = self.predecessor and self.predecessor.release.model
        return Lineage(data=self.data_fingerprint, predecessor=before, incumbent=self.incumbent)
