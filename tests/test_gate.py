"""The gate in a model of one's own."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

from fscd.models import Gate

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
