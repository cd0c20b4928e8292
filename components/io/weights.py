"""Trained models and training checkpoints on disk."""

import io
from collections.abc import Callable, Sequence

import numpy as np
import pydantic
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from fscd.components.io import progress, store
from fscd.models.model import Ranker
from fscd.models.training.loop import Checkpoint
from fscd.models.training.warm_start import Weights
from fscd.schemas.artifacts import ModelSpec, Round
from fscd.schemas.cluster import Cluster
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError

_WEIGHTS = "weights.npz"
_HISTORY = pydantic.TypeAdapter(list[Round])


def _write_arrays(uri: str, **groups: Sequence[np.ndarray]) -> None:
    arrays = {f"{name}/{i}": array for name, own in groups.items() for i, array in enumerate(own)}
    with store.replacing(uri) as draft, open(draft, "wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def _read_arrays(uri: str, *groups: str) -> list[list[np.ndarray]]:
    with store.reader(uri) as file, np.load(file) as arrays:
        return [[arrays[key] for key in arrays if key.startswith(f"{name}/")] for name in groups]


def save_model(model: Ranker, folder: str) -> None:
    store.save(model.encoding, folder)
    store.save(model.spec, folder)
    _write_arrays(f"{folder}/{_WEIGHTS}", model=model.arrays())


def read_model(folder: str) -> Weights:
    [arrays] = _read_arrays(f"{folder}/{_WEIGHTS}", "model")
    return Weights(store.load(Encoding, folder), store.load(ModelSpec, folder), arrays)


def load_model(folder: str, network: str | None = None) -> Ranker:
    """Rebuilds a model. If it has a network of the user's own, only `network` may name the code."""
    encoding, spec, arrays = read_model(folder)
    if spec.architecture.is_own and not spec.two_tower:
        if not network:
            raise InputError(
                f"The model was built by your own code, which was at {spec.architecture.network}. "
                "Name that function with --network, since a model's folder can't choose what runs."
            )
        spec = spec.but(architecture=spec.architecture.but(network=network))
    model = Ranker(encoding, spec)
    try:
        model.assign(arrays)
    except ValueError:
        raise InputError(
            f"The weights in {folder} don't fit {spec.architecture.network}."
        ) from None
    return model


class FileJournal:
    """Keeps one model's checkpoint and TensorBoard log. With several workers, the chief does."""

    def __init__(self, name: str, checkpoints: str | None, out: str) -> None:
        self._name = name
        self._checkpoint = checkpoints and f"{checkpoints}/{name}.npz"
        self._log = f"{out}/logs/{name}/events.out.tfevents.0.fscd"

    def restore(self) -> Checkpoint:
        if not self._checkpoint or not store.exists(self._checkpoint):
            return Checkpoint()
        [history], variables, best = _read_arrays(self._checkpoint, "history", "variables", "best")
        rounds = _HISTORY.validate_json(history.item())
        progress.say(f"{self._name}: going on from epoch {rounds[-1].epoch:.1f}")
        self._write_log(rounds)
        return Checkpoint(rounds, variables, best)

    def record(self, history: list[Round], checkpoint: Callable[[], Checkpoint]) -> None:
        last = history[-1]
        progress.say(
            f"{self._name}: epoch {last.epoch:.3g}, validation loss {last.validation_loss:.4f}"
        )
        self._write_log(history)
        if self._checkpoint and Cluster.from_environment().rank == 0:
            state, rounds = checkpoint(), [np.array(_HISTORY.dump_json(history))]
            _write_arrays(
                self._checkpoint, history=rounds, variables=state.variables, best=state.best
            )

    def _write_log(self, history: list[Round]) -> None:
        """Writes the whole log, since an object store can't append."""
        log = io.BytesIO()
        records = RecordWriter(log)
        records.write(Event(file_version="brain.Event:2").SerializeToString())
        for entry in history:
            scalars = {"loss/train": entry.train_loss, "loss/validation": entry.validation_loss}
            if entry.keep_probabilities:
                scalars["gates/expected_fields"] = sum(entry.keep_probabilities)
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
            records.write(Event(step=entry.step, summary=Summary(value=values)).SerializeToString())
        store.write(self._log, log.getvalue())
