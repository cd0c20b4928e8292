"""The gate in a model of one's own."""

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

from fscd.models import Gate, select_fields
from fscd.models.keras3 import Gate as Gate3

COSTS = {"signal": 1.0, "noise": 1.0, "copy": 3.0}


def own_model():
    inputs = {name: keras.Input([], name=name, dtype="int32") for name in COSTS}
    widths = {"signal": 4, "noise": 16, "copy": 4}
    gate = Gate(COSTS, cost_weight=0.005)
    gated = gate({name: keras.layers.Embedding(10, widths[name])(x) for name, x in inputs.items()})
    output = keras.layers.Dense(1, "sigmoid")(keras.layers.Concatenate()(list(gated.values())))
    return keras.Model(inputs, output), gate


def test_it_selects_among_embeddings_of_different_widths():
    keras.utils.set_random_seed(0)
    signal, noise = np.random.default_rng(0).integers(0, 10, (2, 10_000))
    model, gate = own_model()
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    model.fit(
        {"signal": signal, "noise": noise, "copy": signal}, signal > 4, 64, epochs=5, verbose=0
    )
    assert gate.select(top_k=1) == ["signal"]
    assert gate.select(budget=2.5) == ["signal", "noise"]
    assert gate.keep_probabilities()["signal"] > 0.9 > 0.1 > gate.keep_probabilities()["noise"]


def test_it_is_saved_with_the_model(tmp_path):
    model, gate = own_model()
    gate.logits.assign([2, -1, 0.5])
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    x = {name: np.arange(5) for name in COSTS}
    assert loaded(x).numpy() == pytest.approx(model(x).numpy())
    assert loaded.get_layer(gate.name).scores() == {"signal": 2, "noise": -1, "copy": 0.5}


def test_saturated_gates_still_have_an_order():
    gate = Gate(COSTS)
    gate.logits.assign([40, 60, 50])
    assert set(gate.keep_probabilities().values()) == {1}
    assert gate.select() == ["noise", "copy", "signal"]


@pytest.mark.parametrize(
    "embeddings", [{"signal": np.ones((1, 2))}, [np.ones((1, 2))], np.ones((1, 2, 4))]
)
def test_other_fields_are_refused(embeddings):
    with pytest.raises(ValueError, match="one embedding for each of"):
        Gate(COSTS)(tf.nest.map_structure(tf.constant, embeddings))


@pytest.mark.parametrize("bad", [{"costs": {"a": -1}}, {"temperature": 0}, {"method": "lasso"}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match=f"`{next(iter(bad))}` must"):
        Gate(**{"costs": COSTS} | bad)


def with_a_memorized_id(library, gate):
    """A model of 4,000 rows in which `noise` has 2,000 ids, which it can learn by heart."""
    library.utils.set_random_seed(0)
    layers, sizes = library.layers, {"signal": 10, "noise": 2000, "copy": 10}
    inputs = {name: library.Input([], name=name, dtype="int32") for name in COSTS}
    gated = gate({name: layers.Embedding(sizes[name], 4)(x) for name, x in inputs.items()})
    model = library.Model(
        inputs, layers.Dense(1, "sigmoid")(layers.Concatenate()(list(gated.values())))
    )
    model.compile(library.optimizers.Adam(0.03), "binary_crossentropy")

    def rows(seed):
        random = np.random.default_rng(seed)
        signal, noise = random.integers(0, 10, 4000), random.integers(0, 2000, 4000)
        label = random.logistic(size=4000) < (signal - 4.5) / 2
        return {"signal": signal, "noise": noise, "copy": signal}, label.astype("float32")

    return model, rows(0), rows(1)


@pytest.mark.parametrize("library", [keras, keras3], ids=["Keras 2", "Keras 3"])
def test_held_out_rows_close_the_gate_of_a_memorized_id(library):
    gate = Gate(COSTS, cost_weight=0.01)
    model, train, held_out = with_a_memorized_id(library, gate)
    model.fit(*train, batch_size=128, epochs=10, verbose=0)
    assert gate.keep_probabilities()["noise"] > 0.9
    assert select_fields(model, held_out, steps=200) == ["signal"]

    fresh, *_ = with_a_memorized_id(library, Gate(COSTS, cost_weight=0.01))
    assert select_fields(fresh, held_out, train, steps=200) == ["signal"]


def test_keras_3_saves_it_and_trains_it_in_a_subclassed_model(tmp_path):
    model, (x, y), _ = with_a_memorized_id(keras3, gate := Gate(COSTS))
    gate.logits.assign([2, -1, 0.5])
    model.save(tmp_path / "model.keras")
    loaded = keras3.models.load_model(tmp_path / "model.keras")
    assert loaded.get_layer(gate.name).scores() == {"signal": 2, "noise": -1, "copy": 0.5}

    class Own(keras3.Model):
        def __init__(self, gate):
            super().__init__()
            self.gate, self.dense = gate, keras3.layers.Dense(1)

        def call(self, x, training=False):
            return self.dense(self.gate(x, training=training)[:, :, 0])

    x = np.stack([x["signal"] - 4.5, x["noise"] / 1000 - 1, x["copy"] - 4.5], axis=1)[..., None]
    with pytest.raises(TypeError, match="keras3 import Gate"):
        Own(Gate(COSTS))(x)
    own = Own(Gate3(COSTS, cost_weight=0.01))
    own.compile(keras3.optimizers.Adam(0.03), keras3.losses.BinaryCrossentropy(from_logits=True))
    own.fit(x, y, batch_size=64, epochs=5, verbose=0)
    assert (
        own.gate.keep_probabilities()["signal"] > 0.8 > 0.2 > own.gate.keep_probabilities()["noise"]
    )
