"""Trained models on disk: the encoding, the model's description, and its weights by name."""

import numpy as np

from fscd.components.io import store
from fscd.models.model import Model
from fscd.models.training.warm_start import Weights
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError

_WEIGHTS = "weights.npz"


def weights_of(model: Model) -> Weights:
    return Weights(model.encoding, model.spec, model.arrays())


def save(weights: Weights, folder: str) -> None:
    store.save(weights.encoding, folder)
    store.save(weights.spec, folder)
    with store.replacing(f"{folder}/{_WEIGHTS}") as draft, open(draft, "wb") as file:
        np.savez(file, **weights.arrays)  # type: ignore[arg-type]


def read_arrays(uri: str) -> dict[str, np.ndarray]:
    with store.reader(uri) as file, np.load(file) as arrays:
        return dict(arrays)


def read(folder: str) -> Weights:
    """The model as it was stored. Building it may run the code that it names: see `runnable`."""
    encoding, spec = store.load(Encoding, folder), store.load(ModelSpec, folder)
    arrays = read_arrays(f"{folder}/{_WEIGHTS}")
    if "model/0" in arrays:
        arrays = _from_version_1(encoding, spec, list(arrays.values()))
    return Weights(encoding, spec, arrays)


def runnable(folder: str, network: str | None = None) -> Weights:
    """A stored model. If it has a network of the user's own, only `network` may name the code."""
    encoding, spec, arrays = read(folder)
    if spec.architecture.is_own and not spec.two_tower:
        if not network:
            raise InputError(
                f"The model was built by your own code, which was at {spec.architecture.network}. "
                "Name that function with --network, since a model's folder can't choose what runs."
            )
        spec = spec.but(architecture=spec.architecture.but(network=network))
    return Weights(encoding, spec, arrays)


def load_model(folder: str, network: str | None = None) -> Model:
    weights = runnable(folder, network)
    model = Model(weights.encoding, weights.spec)
    model.assign(weights.arrays)
    return model


def _from_version_1(
    encoding: Encoding, spec: ModelSpec, arrays: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """Version 1 held one table for all fields, and then the network's weights, by position."""
    (table, *network), names = arrays, encoding.names
    tables = np.split(table, np.cumsum([field.size for field in encoding.fields])[:-1])
    found = {f"embedding/{name}": own for name, own in zip(names, tables, strict=True)}
    if spec.architecture.network != "mlp":
        found |= {f"width/{name}": np.array(table.shape[1]) for name in names}
        return found | {f"network/{number}": own for number, own in enumerate(network)}
    (first, *kernels, last), biases = network[::2], network[1::2]
    found |= {f"first/{n}": own for n, own in zip(names, np.split(first, len(names)), strict=True)}
    found |= {f"hidden/{number}/kernel": own for number, own in enumerate(kernels, 1)}
    found |= {f"hidden/{number}/bias": own for number, own in enumerate(biases[:-1])}
    return found | {f"head/{spec.goal.heads[0]}": np.append(last[:, 0], biases[-1])}
