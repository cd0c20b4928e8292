"""Cuts a trained MLP down to a smaller one, which then has little left to learn."""

from collections.abc import Sequence

import numpy as np

from fscd.models.training.warm_start import Weights
from fscd.schemas.config.learning import Architecture
from fscd.schemas.encoding import Encoded, Encoding

_WIDTHS = (2, 4, 8)
"""Fields of one width are computed together, so there are only a few."""
_KEPT_ENERGY = 0.98
_PLAIN = ("categorical", "numeric", "multi")


def shrink(source: Weights, size: Architecture, narrow: bool) -> Weights:
    """The source with the layers of `size`. If `narrow`, each field also gets its own width."""
    # A calibration is fitted anew.
    arrays = {name: own for name, own in source.arrays.items() if not name.startswith("level/")}
    fields = source.encoding.fields
    if narrow:
        shared = {field.keys_of for field in fields}
        fields = [
            _narrowed(field, arrays, size.embedding_width)
            if not field.width and field.name not in shared and field.kind in _PLAIN
            else field.but(width=field.width or source.spec.architecture.embedding_width)
            for field in fields
        ]
    _keep_units(arrays, size.layers)
    return Weights(Encoding(fields=fields), source.spec.but(architecture=size), arrays)


def _narrowed(field: Encoded, arrays: dict[str, np.ndarray], most: int) -> Encoded:
    """Keeps the main directions of what the field adds to the first layer, by an SVD."""
    table, kernel = arrays[f"embedding/{field.name}"], arrays[f"first/{field.name}"]
    directions, energy, _ = np.linalg.svd(kernel.T @ (table.T @ table) @ kernel, hermitian=True)
    share = np.cumsum(energy) / max(energy.sum(), 1e-30)
    enough = (w for w in _WIDTHS if w < most and share[min(w, len(share)) - 1] >= _KEPT_ENERGY)
    width = next(enough, most)
    basis = np.zeros((kernel.shape[1], width))
    basis[:, : directions.shape[1]] = directions[:, :width]
    gain = np.linalg.norm(kernel, 2) or 1.0  # The two factors keep the sizes that they had.
    arrays[f"embedding/{field.name}"] = (table @ (kernel @ basis) / gain).astype(np.float32)
    arrays[f"first/{field.name}"] = (basis.T * gain).astype(np.float32)
    return field.but(width=width)


def _keep_units(arrays: dict[str, np.ndarray], layers: Sequence[int]) -> None:
    """Keeps the units with the largest weights. With fewer layers, the heads are made anew."""
    firsts = [name for name in arrays if name.startswith("first/")]
    heads = [name for name in arrays if name.startswith("head/")]
    depth = sum(name.endswith("/bias") for name in arrays if name.startswith("hidden/"))
    incoming = firsts
    for number, units in enumerate(layers):
        outgoing = heads if number + 1 == depth else [f"hidden/{number + 1}/kernel"]
        bias = f"hidden/{number}/bias"
        size = len(arrays[bias])
        leaving = np.column_stack([arrays[name][:size] for name in outgoing])
        entering = np.vstack([arrays[name] for name in incoming])
        kept = np.argsort(-np.linalg.norm(entering, axis=0) * np.linalg.norm(leaving, axis=1))[
            :units
        ]
        for name in [*incoming, bias]:
            arrays[name] = arrays[name][..., kept]
        for name in outgoing:
            arrays[name] = np.concatenate([arrays[name][kept], arrays[name][size:]])
        incoming = outgoing
    # The layers that go are replaced by their product, as if their units were half of the time on.
    for name in heads if len(layers) < depth else []:
        weights = arrays[name][:-1]
        for number in reversed(range(len(layers), depth)):
            weights = arrays[f"hidden/{number}/kernel"] @ weights / 2
        arrays[name] = np.append(weights, arrays[name][-1]).astype(np.float32)
