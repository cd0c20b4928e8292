"""The neutral network in which every method's fields are retrained: plain Keras and Adam."""

import json
from collections.abc import Collection

import numpy as np
import tf_keras as keras
from sklearn.metrics import roc_auc_score

from benchmarks.common import WORK, Run
from fscd.components.io import batches
from fscd.components.io.batches import Batches
from fscd.models import metrics
from fscd.models.batch import sample
from fscd.models.estimate import units
from fscd.schemas.config.data import SPLITS
from fscd.schemas.cost import price
from fscd.schemas.encoding import Encoding


class Bench:
    """One data set, encoded, with its costs. Retraining results are cached on disk."""

    def __init__(self, name: str) -> None:
        run = Run.of(name, "Transform")
        self.name, self.encoded = name, run.folders["Transform"]
        self.encoding = run.load(Encoding, "Transform")
        self.names = self.encoding.names
        self.costs = price(self.encoding.fields, run.config.fields, run.config.costs, 8)
        feeds = {split: Batches(self.encoded, self.encoding, split) for split in SPLITS}
        self.rows = {split: sample(feed, 10**9) for split, feed in feeds.items()}
        self.groups = {split: feed.column(batches.USER, 10**9) for split, feed in feeds.items()}

    def ids(self, split: str, names: Collection[str]) -> np.ndarray:
        """Ids into one table that holds just these fields."""
        places = [index for index, name in enumerate(self.names) if name in names]
        shift = np.array(self.encoding.offsets)[places] - self.encoding.only(names).offsets[:-1]
        return self.rows[split].ids[:, places] - shift.astype(np.int32)

    def fit(self, names: Collection[str], seed: int) -> keras.Model:
        """Width 8, 128-64 hidden units, batches of 1,024, and early stopping on validation loss."""
        keras.backend.clear_session()
        keras.utils.set_random_seed(seed)
        layers = keras.layers
        model = keras.Sequential(
            [
                layers.Embedding(self.encoding.only(names).offsets[-1], 8, input_length=len(names)),
                layers.Flatten(),
                layers.Dense(128, "relu"),
                layers.Dense(64, "relu"),
                layers.Dense(1),
            ]
        )
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        model.compile(keras.optimizers.legacy.Adam(), loss, steps_per_execution=64)
        model.fit(
            self.ids("train", names),
            self.rows["train"].label,
            batch_size=1024,
            epochs=15,
            validation_data=(self.ids("validation", names), self.rows["validation"].label),
            callbacks=[keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)],
            verbose=0,
        )
        return model

    def retrain(self, names: Collection[str], seed: int) -> dict[str, float]:
        """AUC and GAUC on the validation and test splits."""

        def measure() -> dict[str, float]:
            model, found = self.fit(names, seed), {}
            for split in SPLITS[1:]:
                rows, score = self.rows[split], model(self.ids(split, names)).numpy()[:, 0]
                found[f"{split}_auc"] = roc_auc_score(rows.label, score)
                if (groups := self.groups[split]) is not None:
                    found[f"{split}_gauc"] = metrics.gauc(
                        rows.label, score, rows.weight, units(groups)
                    ).value
            return found

        return self.remember(f"retrain {seed} {sorted(names)}", measure)

    def remember(self, key: str, compute):
        file = WORK / f"{self.name}-results.jsonl"
        known = dict(map(json.loads, file.read_text().splitlines())) if file.exists() else {}
        if key not in known:
            known[key] = compute()
            with file.open("a") as lines:
                lines.write(json.dumps([key, known[key]]) + "\n")
        return known[key]
