import dataclasses
import textwrap

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fscd.components.io.weights import FileJournal
from fscd.models import Gate
from fscd.models.batch import Rows, Stream, shuffled
from fscd.models.model import Ranker
from fscd.models.training.loop import fit
from fscd.models.training.warm_start import Weights, warm_start
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.config.learning import Architecture, Gating, Training
from fscd.schemas.encoding import Encoded, Encoding
from tests.support import random_rows

ENCODING = Encoding(
    fields=[Encoded(name=n, kind="categorical", wire="bytes", keys=list("vwxyz")) for n in "abcd"]
)
SPEC = ModelSpec(architecture=Architecture(width=4, hidden=[16, 8]))


@dataclasses.dataclass
class Parts:
    parts: list

    @property
    def sizes(self):
        return [part.size for part in self.parts]

    def part(self, index):
        return self.parts[index]


def feed(seed):
    parts = [random_rows(ENCODING, 700, seed + i) for i in range(3)]
    return Parts(
        [rows._replace(label=np.where(rows.ids[:, 0] < 3, 1, rows.label)) for rows in parts]
    )


def gated_model():
    return Ranker(ENCODING, SPEC, gate=Gate(dict.fromkeys("abcd", 1.0)))


@pytest.mark.parametrize("network", ["mlp", "dcn", "own"])
def test_the_pruned_model_starts_as_the_gated_one_with_gates_of_one_and_zero(network, tmp_path):
    if network == "own":
        source = """
            import tf_keras as k
            def build():
                hidden = k.layers.Dense(16, "tanh")
                return k.Sequential([k.layers.Flatten(), hidden, k.layers.Dense(1)])
        """
        (tmp_path / "own.py").write_text(textwrap.dedent(source))
        network = f"{tmp_path}/own.py:build"
    spec = ModelSpec(architecture=SPEC.architecture.but(network=network))
    gated = Ranker(ENCODING, spec, gate=Gate(dict.fromkeys("abcd", 1.0)))
    random = np.random.default_rng(0)
    gated.assign([random.normal(0, 0.3, array.shape) for array in gated.arrays()])
    gated.gate.logits.assign([-99, 99, -99, 99])
    pruned = Ranker(ENCODING.only("bd"), spec, seed=1)
    assert warm_start(pruned, Weights(ENCODING, spec, gated.arrays()))

    rows = random_rows(ENCODING)
    kept = rows._replace(ids=rows.ids[:, [1, 3]] - np.int32([7, 14]))
    assert pruned.logits(kept) == pytest.approx(gated.logits(rows), abs=1e-5)
    assert pruned.embedding.table.shape == (14, 4)


def test_yesterdays_embeddings_are_matched_by_key_and_by_value():
    def model(keys, edges):
        fields = [
            Encoded(name="id", kind="categorical", wire="bytes", keys=keys),
            Encoded(name="x", kind="numeric", wire="float", edges=edges),
        ]
        return Ranker(Encoding(fields=fields), SPEC, seed=len(keys))

    old, new = model(["a", "b"], [1, 2]), model(["b", "new", "a"], [1.1, 1.5, 2])
    warm_start(new, Weights(old.encoding, SPEC, old.arrays()))
    assert (new.arrays()[0] == old.arrays()[0][[0, 1, 3, 1, 2, 4, 5, 6, 7, 7, 8]]).all()


def test_each_epoch_has_every_row_once_in_a_new_order_with_its_own_bag():
    def part(numbers):
        sizes = (numbers % 3 + 1)[:, None]
        return Rows(numbers[:, None], numbers.repeat(sizes[:, 0]), sizes, numbers, numbers)

    parts = Parts([part(np.arange(0, 50)), part(np.arange(50, 120))])
    stream = Stream(shuffled(parts, seed=0))
    first, second = stream.take(120), stream.take(120)
    assert sorted(first.label) == sorted(second.label) == list(range(120))
    assert (first.label != second.label).mean() > 0.9
    assert (first.bag_ids == first.label.repeat(first.label % 3 + 1)).all()
    assert (
        Stream(shuffled(parts, seed=0, start=135)).take(100).label == second.label[15:115]
    ).all()


def test_training_stops_on_validation_loss_and_keeps_the_best_weights():
    model, validation = Ranker(ENCODING, SPEC), feed(10)
    history = fit(model, feed(0), validation, Training(max_epochs=500), seed=0)
    assert len(history) < 30
    losses = [float(model.compute_loss(part)) for part in validation.parts]
    assert np.mean(losses) == pytest.approx(min(entry.validation_loss for entry in history), 1e-5)


def test_interrupted_training_goes_on_from_its_checkpoint_to_the_same_weights(tmp_path):
    class Interrupted(FileJournal):
        def record(self, history, checkpoint):
            super().record(history, checkpoint)
            assert len(history) <= 2
            if len(history) == 2:
                raise KeyboardInterrupt

    def train(journal):
        model = gated_model()
        return model, fit(
            model, feed(0), feed(10), Training(max_epochs=6, patience=9), 0, journal, Gating()
        )

    class Resumed(FileJournal):
        def record(self, history, checkpoint):
            assert len(history) > 2
            super().record(history, checkpoint)

    whole, expected = train(None)
    with pytest.raises(KeyboardInterrupt):
        train(Interrupted("m", str(tmp_path), str(tmp_path)))
    resumed, history = train(Resumed("m", str(tmp_path), str(tmp_path)))
    assert history == expected
    assert all((a == b).all() for a, b in zip(whole.arrays(), resumed.arrays(), strict=True))

    logged = EventAccumulator(str(tmp_path / "logs/m")).Reload().Scalars("loss/validation")
    assert [event.value for event in logged] == pytest.approx([r.validation_loss for r in history])
