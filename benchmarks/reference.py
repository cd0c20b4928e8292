"""The neutral network in which every method's fields are retrained: plain Keras and Adam."""

import sys
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import tf_keras as keras
from sklearn.metrics import roc_auc_score

from benchmarks.common import Run, remembered
from fscd.components.io import parts, store
from fscd.components.io.batches import Prepared
from fscd.models import metrics
from fscd.models.estimate import units
from fscd.schemas.config.data import SPLITS
from fscd.schemas.cost import price


class Rows(NamedTuple):
    ids: np.ndarray
    """`[rows, fields]`, each field's own. A number has the id of its bucket."""
    label: np.ndarray
    groups: np.ndarray | None


class Bench:
    """One data set, encoded, with its costs. Retraining results are cached on disk."""

    def __init__(self, name: str) -> None:
        run = Run.of(name, "Transform")
        self.name, self.encoded = name, run.folders["Transform"]
        self.prepared = Prepared(self.encoded)
        self.encoding = self.prepared.encoding
        self.names = self.encoding.names
        self.costs = price(self.encoding.fields, run.config.fields, run.config.costs, 8)
        label, self.rows = parts.label_column(run.config.data.main_label), {}
        for split in SPLITS:
            found = self.prepared.columns("log", split, [*self.names, label, parts.USER], 10**9)
            ids = np.column_stack([found[name] for name in self.names]).astype(np.int32)
            self.rows[split] = Rows(ids, found[label], found.get(parts.USER))

    def ids(self, split: str, names: Collection[str]) -> np.ndarray:
        """Ids into one table that holds just these fields."""
        sizes = [field.size for field in self.encoding.only(names).fields]
        places = [index for index, name in enumerate(self.names) if name in names]
        return self.rows[split].ids[:, places] + (np.cumsum(sizes) - sizes).astype(np.int32)

    def fit(self, names: Collection[str], seed: int) -> keras.Model:
        """Width 8, 128-64 hidden units, batches of 1,024, and early stopping on validation loss."""
        keras.backend.clear_session()
        keras.utils.set_random_seed(seed)
        layers = keras.layers
        model = keras.Sequential(
            [
                layers.Embedding(
                    sum(f.size for f in self.encoding.only(names).fields),
                    8,
                    input_length=len(names),
                ),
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
                if rows.groups is not None:
                    gauc = metrics.gauc(rows.label, score, np.ones(len(score)), units(rows.groups))
                    found[f"{split}_gauc"] = gauc.value
            return found

        return self.remember(f"retrain {seed} {sorted(names)}", measure)

    def remember(self, key: str, compute, *modules):
        """The key also covers this file, any other `modules`, and the encoding."""
        key = f"{self.name} {store.digest(self.encoding)} {key}"
        return remembered(key, compute, sys.modules[__name__], *modules)
