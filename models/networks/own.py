"""A network of the user's own: a function that returns a Keras layer."""

import contextlib
import inspect
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from fscd.models.grid import Grid
from fscd.models.networks.network import Joined, Terms
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError


class Builder:
    """The function that `model.network` names.

    Attributes:
        by_name: Whether it takes `fields` and `outputs`. Its layer then gets a dict of embeddings.
    """

    def __init__(self, network: str) -> None:
        self.network, (self._place, _, name) = network, network.rpartition(":")
        try:
            with self._importing():
                self._function: Callable[..., Any] = (
                    runpy.run_path(self._place)[name]
                    if self._place.endswith(".py")
                    else pkgutil.resolve_name(network)
                )
            parameters = inspect.signature(self._function).parameters.values()
        except (OSError, KeyError, ImportError, AttributeError, SyntaxError, TypeError) as error:
            raise InputError(f"model.network: can't load {network}: {error!r}") from error
        self.by_name = any(parameter.name == "fields" for parameter in parameters)

    @contextlib.contextmanager
    def _importing(self) -> Iterator[None]:
        """A file may import the files beside it, as it could if it were run as a script."""
        beside = [os.path.dirname(self._place)] if self._place.endswith(".py") else []
        sys.path[:0] = beside
        try:
            yield
        finally:
            del sys.path[: len(beside)]

    def __call__(self, encoding: Encoding, outputs: int) -> keras.layers.Layer:
        fields = [field.bare() for field in encoding.fields]
        with self._importing():
            layer = self._function(fields, outputs) if self.by_name else self._function()
        if not isinstance(layer, keras.layers.Layer):
            raise InputError(
                f"model.network: {self.network} must give a tf_keras layer, but gave {type(layer)}."
            )
        return layer


class Own(Joined):
    def __init__(
        self, terms: Terms, encoding: Encoding, builder: Builder, heads: Sequence[str], seed: int
    ) -> None:
        super().__init__(terms, encoding.names, heads, seed)
        self._by_name = builder.by_name
        self._lengths = {f.name: f.length for f in encoding.fields if f.kind == "sequence"}
        if not builder.by_name and len({width for _, width in self.widths}) > 1:
            raise InputError(
                "model.network: the fields' embeddings differ in width, so they can't be one "
                "tensor. Let your function take `fields` and `outputs`, to get them by name."
            )
        self.layer = builder(encoding, len(heads))
        shape = "a dict of embeddings" if builder.by_name else "[batch, fields, width]"
        rule = f"model.network must turn {shape} into logits [batch, {len(heads)}]"
        try:
            zeros = self._shaped(tf.zeros([2, sum(width for _, width in self.widths)]))
            found = tf.TensorShape(self.layer(zeros).shape)
        except (ValueError, TypeError, KeyError, AttributeError, tf.errors.OpError) as error:
            raise InputError(f"{rule}, but on {len(encoding.fields)} fields: {error!r}") from error
        if found != [2, len(heads)] and (found, len(heads)) != ([2], 1):
            raise InputError(f"{rule}, but gave {found} for a batch of 2.")

    def _shaped(self, flat: tf.Tensor) -> Any:
        names, widths = zip(*self.widths, strict=True)
        if not self._by_name:
            return tf.reshape(flat, [-1, len(names), widths[0]])
        embeddings = dict(zip(names, tf.split(flat, widths, axis=1), strict=True))
        for name, length in self._lengths.items():
            width = embeddings[name].shape[1] // length
            embeddings[name] = tf.reshape(embeddings[name], [-1, length, width])
        return embeddings

    def finish(self, partials: Mapping[str, tf.Tensor], grid: Grid, training: bool) -> tf.Tensor:
        logits = self.layer(self._shaped(self.joined(partials, grid)), training=training)
        return tf.reshape(logits, [-1, len(self.heads)])
