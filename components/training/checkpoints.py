"""One model's checkpoints and TensorBoard log. With several workers, the chief writes them."""

from collections.abc import Sequence

import tensorflow as tf

from fscd.components.io import progress, store
from fscd.schemas.artifacts import Progress, Round
from fscd.schemas.job import Site


class FileCheckpoints:
    """`progress.json` is replaced last, so it always names a round whose checkpoint is whole."""

    def __init__(self, name: str, site: Site, out: str) -> None:
        self._name, self._is_chief, self._logs = name, site.cluster.rank == 0, f"{out}/logs/{name}"
        self._folder = site.checkpoints and f"{site.checkpoints}/{name}"

    def restore(self, checkpoint: tf.train.Checkpoint) -> Progress:
        found = store.load_if_there(Progress, self._folder)
        if not found:
            return Progress()
        progress.say(f"{self._name}: going on from epoch {found.history[-1].epoch:.1f}")
        with store.downloaded(f"{self._folder}/{len(found.history)}") as local:
            checkpoint.read(f"{local}/state").expect_partial()
        self._log(found.history)
        return found

    def record(self, checkpoint: tf.train.Checkpoint, state: Progress) -> None:
        last, rounds = state.history[-1], len(state.history)
        progress.say(
            f"{self._name}: epoch {last.epoch:.3g}, validation loss {last.validation_loss:.4f}"
        )
        self._log([last])
        if self._folder and self._is_chief:
            with store.uploaded(f"{self._folder}/{rounds}") as local:
                checkpoint.write(f"{local}/state")
            store.save(state, self._folder)
            store.remove(f"{self._folder}/{rounds - 1}")

    def _log(self, rounds: Sequence[Round]) -> None:
        """Each call writes a file of its own, since an object store can't append."""
        with store.uploaded(self._logs) as local:
            writer = tf.summary.create_file_writer(local)
            for entry in rounds:
                scalars = {"loss/train": entry.train_loss, "loss/validation": entry.validation_loss}
                if entry.keep_probabilities:
                    scalars["gates/expected_fields"] = sum(entry.keep_probabilities)
                with writer.as_default(entry.step):
                    for tag, value in scalars.items():
                        tf.summary.scalar(tag, value)
            writer.close()
