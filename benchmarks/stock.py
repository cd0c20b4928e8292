"""What a team would write with stock TFX and Keras: the baselines for speed."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras as keras


def preprocessing_fn(inputs):
    import tensorflow_transform as tft

    outputs = {"label": inputs["label"]}
    for name, values in inputs.items():
        if name.startswith("I"):
            outputs[name] = tft.bucketize(values, 32)
        elif name.startswith("C"):
            outputs[name] = tft.compute_and_apply_vocabulary(values, frequency_threshold=10)
    return outputs


def network(hidden: Sequence[int]) -> keras.Model:
    return keras.Sequential(
        [*(keras.layers.Dense(n, "relu") for n in hidden), keras.layers.Dense(1)]
    )


def model(sizes: Sequence[int], width: int, hidden: Sequence[int], gate=None) -> keras.Model:
    """An `Embedding` for each field, on one matrix of ids."""
    ids = keras.Input([len(sizes)], dtype="int32")
    columns = tf.unstack(ids, axis=1)
    embeddings = [keras.layers.Embedding(n, width)(x) for n, x in zip(sizes, columns, strict=True)]
    if gate:
        joined = keras.layers.Flatten()(gate(tf.stack(embeddings, axis=1)))
    else:
        joined = keras.layers.Concatenate()(embeddings)
    return keras.Model(ids, network(hidden)(joined))


def compiled(stock: keras.Model, optimizer) -> keras.Model:
    stock.compile(
        optimizer, keras.losses.BinaryCrossentropy(from_logits=True), steps_per_execution=32
    )
    return stock


def batches(ids: np.ndarray, label: np.ndarray, size: int = 1024) -> tf.data.Dataset:
    """Shuffled batches from memory, the fastest input that Keras can have."""
    ids, label = tf.constant(ids), tf.constant(label)
    orders = tf.data.Dataset.range(1).map(lambda _: tf.random.shuffle(tf.range(len(label))))
    picks = orders.flat_map(
        lambda order: tf.data.Dataset.from_tensor_slices(
            tf.reshape(order[: len(label) // size * size], [-1, size])
        )
    )
    rows = picks.map(lambda pick: (tf.gather(ids, pick), tf.gather(label, pick)))
    return rows.apply(tf.data.experimental.assert_cardinality(len(label) // size)).prefetch(2)


def export_examples_model(
    keys: dict[str, list[str]], width: int, hidden: Sequence[int], folder: str
) -> None:
    """A SavedModel that takes a tf.Example for each candidate. A number's `keys` are its edges."""
    layers, inputs, embeddings, spec = keras.layers, {}, [], {}
    for name, own in keys.items():
        is_text = isinstance(own[0], str)
        inputs[name] = keras.Input([], name=name, dtype="string" if is_text else "float32")
        ids = layers.StringLookup(vocabulary=own) if is_text else layers.Discretization(own)
        embeddings.append(layers.Embedding(len(own) + 1, width)(ids(inputs[name])))
        spec[name] = tf.io.FixedLenFeature([], inputs[name].dtype, "" if is_text else 0.0)
    stock = keras.Model(inputs, tf.sigmoid(network(hidden)(layers.Concatenate()(embeddings))))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def serve(examples):
        return {"score": stock(tf.io.parse_example(examples, spec))}

    tf.saved_model.save(
        stock, folder, serve, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )


def export_two_tower(
    keys: dict[str, list[str]], items: list[str], width: int, hidden: Sequence[int], folder: str
) -> None:
    """A SavedModel that runs the user tower once, and looks the item vectors up."""
    layers, module = keras.layers, tf.Module()
    inputs = {name: keras.Input([], name=name, dtype="string") for name in keys}
    x = layers.Concatenate()(
        [
            layers.Embedding(len(own) + 1, width)(layers.StringLookup(vocabulary=own)(inputs[name]))
            for name, own in keys.items()
        ]
    )
    for units in hidden[:-1]:
        x = layers.Dense(units, "relu")(x)
    module.tower = keras.Model(inputs, layers.Dense(hidden[-1])(x))
    module.rows = layers.StringLookup(vocabulary=items)
    module.vectors = tf.Variable(tf.random.normal([len(items) + 1, hidden[-1]]))

    @tf.function
    def serve(item_id, **user):
        vectors = tf.gather(module.vectors, module.rows(item_id[0]))
        return {"score": tf.sigmoid(tf.linalg.matvec(vectors, module.tower(user)[0]))}

    specs = {name: tf.TensorSpec([None], tf.string, name) for name in keys}
    signature = serve.get_concrete_function(
        tf.TensorSpec([None, None], tf.string, "item_id"), **specs
    )
    tf.saved_model.save(
        module, folder, signature, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )
