"""The Trainer and the search, against stock Keras with the same gates, network and epochs.

Both times include building the model and checking validation loss after each epoch. The top 12
fields of each are then retrained in the neutral network. Figures are means over three seeds.
"""

import tempfile

import numpy as np
import tensorflow as tf
import tf_keras as keras
from absl import app

from benchmarks import stock
from benchmarks.common import Run, print_table, timed
from benchmarks.reference import Bench
from fscd.components.io import store
from fscd.components.selection import selector
from fscd.components.training import trainer
from fscd.models import Gate, loss
from fscd.schemas.artifacts import Gates, Statistics
from fscd.schemas.config.config import Config
from fscd.schemas.selection import Select


class _TwoRates(keras.Model):
    """Gives the gates their own step size, which they need to settle in the same epochs."""

    def __init__(self, model: keras.Model, gate: Gate, rate: float) -> None:
        super().__init__(model.inputs, model.outputs)
        self.gate, self.gate_optimizer = gate, keras.optimizers.legacy.Adam(rate)

    def train_step(self, data):
        with tf.GradientTape() as tape:
            total = self.compute_loss(*data, self(data[0], training=True))
        others = [weight for weight in self.trainable_weights if weight is not self.gate.logits]
        own, rest = tape.gradient(total, (self.gate.logits, others))
        self.gate_optimizer.apply_gradients([(own, self.gate.logits)])
        self.optimizer.apply_gradients(zip(rest, others, strict=True))
        return {"loss": total}


def theirs(bench: Bench, config: Config, epochs: int) -> tuple[float, list[str]]:
    train = store.load(Statistics, bench.encoded).splits["train"]
    keras.utils.set_random_seed(config.seed)
    gate = Gate(bench.costs.own, loss.cost_weight(config.gate, train), seed=config.seed)
    offsets, shape = bench.encoding.offsets[:-1], config.model
    train, validation = (
        stock.batches((rows.ids - offsets).astype("int32"), rows.label)
        for rows in (bench.rows["train"], bench.rows["validation"])
    )

    def fit() -> None:
        model = stock.model(
            [field.size for field in bench.encoding.fields], shape.width, shape.hidden, gate
        )
        model = stock.compiled(
            _TwoRates(model, gate, config.gate.learning_rate), keras.optimizers.legacy.Adam()
        )
        model.fit(train, epochs=epochs, validation_data=validation, verbose=0)

    return timed(fit), gate.select(12)


def compare(bench: Bench, seed: int) -> list[float]:
    config = Run.of(bench.name, "Transform", seed=seed).config
    learning = (config.model, config.train, config.seed)
    with tempfile.TemporaryDirectory() as out:
        own = timed(
            lambda: trainer.run(
                bench.encoded, out, config.fields, config.costs, config.gate, *learning
            )
        )
        search = timed(
            lambda: selector.run(out, bench.encoded, out, Select(budget="6%"), *learning)
        )
        gates = store.load(Gates, out)
    epochs = round(gates.history[-1].epoch)
    other, their_fields = theirs(bench, config, epochs)
    our_fields = [name for _, name in sorted(zip(gates.scores, gates.names, strict=True))[-12:]]
    aucs = [bench.retrain(fields, seed)["test_auc"] for fields in (our_fields, their_fields)]
    return [epochs, own, other, search, *aucs]


def row(name: str) -> list[object]:
    bench = Bench(name)
    epochs, own, other, search, *aucs = np.mean([compare(bench, seed) for seed in range(3)], axis=0)
    return [name, *(f"{value:.1f}" for value in (epochs, own, other, other / own, search)), *aucs]


def main(_: list[str]) -> None:
    header = ["data", "epochs", "Trainer s", "stock s", "ratio", "search s", "our AUC", "stock AUC"]
    print_table(header, map(row, ["kuairand", "simulated"]))


if __name__ == "__main__":
    app.run(main)
