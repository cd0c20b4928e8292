"""The Trainer and the search together, against stock Keras with the same gates and epochs.

Both times include building the model and checking validation loss after each epoch. Stock Keras
runs with Adam and with Adagrad, and the faster counts. The top 12 fields of each are then retrained
in the neutral network.
"""

import shutil

import numpy as np
import tensorflow as tf
import tf_keras as keras
from absl import app, flags

from benchmarks import stock
from benchmarks.common import NO_BASELINES, WORK, Run, print_table, settings_for, spread, timed
from benchmarks.reference import Bench
from fscd.models import Gate, loss
from fscd.models.objectives.objective import Objective
from fscd.schemas.artifacts import Gates
from fscd.schemas.config.config import Config
from fscd.schemas.labels import Goal
from fscd.schemas.selection import Selection

DATA_SETS = flags.DEFINE_list("data_sets", ["kuairand", "census"], "Which to run.")
SEEDS = flags.DEFINE_integer("seeds", 3, "How many.")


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


def theirs(bench: Bench, config: Config, epochs: int, optimizer) -> tuple[float, list[str]]:
    rows, [label] = len(bench.rows["train"].label), bench.prepared.statistics.targets
    keras.utils.set_random_seed(config.seed)
    weight = loss.cost_weight(config.gate, rows, Objective(Goal(labels=[label])).baseline)
    gate, shape = Gate(bench.costs.own, weight, seed=config.seed), config.model.settled()
    train, validation = (stock.batches(*bench.rows[split][:2]) for split in ("train", "validation"))

    def fit() -> None:
        sizes = [field.size for field in bench.encoding.fields]
        model = stock.model(sizes, shape.width, shape.hidden, gate)
        model = stock.compiled(_TwoRates(model, gate, config.gate.learning_rate), optimizer)
        model.fit(train, epochs=epochs, validation_data=validation, verbose=0)

    return timed(fit), gate.select(12)


def compare(bench: Bench, seed: int) -> list[float]:
    shutil.rmtree(WORK / "timed", ignore_errors=True)
    settings = settings_for(bench.name) | {"select": {"top_k": 12}, "baselines": NO_BASELINES}
    run = Run.of("timed", "Selector", seed=seed, **settings)
    epochs = round(run.load(Gates, "Trainer").history[-1].epoch)
    optimizers = keras.optimizers.legacy.Adam(), keras.optimizers.legacy.Adagrad(0.05)
    other, their_fields = min(theirs(bench, run.config, epochs, own) for own in optimizers)
    lists = run.load(Selection, "Selector").selected, their_fields
    gates, search = run.seconds("Trainer"), run.seconds("Selector")
    aucs = [bench.retrain(fields, seed)["test_auc"] for fields in lists]
    return [epochs, gates, search, other, other / (gates + search), *aucs]


def row(name: str) -> list[str]:
    bench = Bench(name)
    found = np.transpose([compare(bench, seed) for seed in range(SEEDS.value)])
    return [name, *(spread(own, 1) for own in found[:-2]), *map(spread, found[-2:])]


def main(_: list[str]) -> None:
    header = ["epochs", "Trainer s", "search s", "stock s", "ratio", "our AUC", "stock AUC"]
    print_table(["", *header], map(row, DATA_SETS.value))


if __name__ == "__main__":
    app.run(main)
