"""The training loop, its feed and its checkpoints, and the ways to start from another model."""

import dataclasses
import textwrap

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorflow import make_ndarray

from fscd.components.io.weights import weights_of
from fscd.components.training.checkpoints import FileCheckpoints
from fscd.models import Gate
from fscd.models.batch import Bags, Batch
from fscd.models.model import Model
from fscd.models.training.feed import PIECE_ROWS, Stream
from fscd.models.training.loop import fit, mean_loss
from fscd.models.training.shrink import shrink
from fscd.models.training.stepper import Lesson
from fscd.models.training.subsets import Masks, SubsetScorer
from fscd.models.training.warm_start import warm_start
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.cluster import Cluster
from fscd.schemas.config.learning import Architecture, Gating, Training
from fscd.schemas.encoding import Encoded, Encoding
from fscd.schemas.job import Site
from tests.support import random_batch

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
    parts = [random_batch(Model(ENCODING, SPEC), 700, seed + i) for i in range(3)]
    for rows in parts:
        rows.labels["label"][rows.per_row["0/ids"][:, 0] < 3] = 1
    return Parts(parts)


def held_out_lessons():
    return [Lesson(feed(0), 0.5, "model"), Lesson(feed(5), 0.5, "gates")]


def gated_model(spec=SPEC):
    return Model(ENCODING, spec, gate=Gate(dict.fromkeys("abcd", 1.0)))


def randomized(model):
    random = np.random.default_rng(0)
    model.assign(
        {n: random.normal(0, 0.3, own.shape).astype("f") for n, own in model.arrays().items()}
    )
    return model


def logits(model):
    return model.outputs_for(random_batch(model))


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
    gated = randomized(gated_model(spec))
    gated.gate.logits.assign([-99, 99, -99, 99])
    pruned = Model(ENCODING.only("bd"), spec, seed=1)
    assert warm_start(pruned, weights_of(gated))
    assert logits(pruned) == pytest.approx(logits(gated), abs=1e-5)
    assert "embedding/a" not in pruned.arrays()


def test_a_subsets_score_is_that_of_the_model_with_the_other_fields_at_zero():
    model = randomized(Model(ENCODING, SPEC, gate=Masks(np.ones((1, 4)), seed=0)))
    scorer, pruned = SubsetScorer(model, random_batch(model)), Model(ENCODING.only("bd"), SPEC)
    warm_start(pruned, weights_of(model))
    for anchor in ("", "abc", "bd"):
        scorer.anchor(anchor)
        assert scorer("bd")[0] == pytest.approx(logits(pruned), abs=1e-5)


def test_shrinking_drops_only_the_directions_and_units_that_do_nothing():
    model = randomized(Model(ENCODING, SPEC))
    arrays = model.arrays()
    arrays["embedding/a"][:, 2:] = 0
    arrays["hidden/1/kernel"][::2] = 0
    model.assign(arrays)
    small = shrink(weights_of(model), Architecture(width=4, hidden=[8, 8]), narrow=True)
    assert small.encoding.fields[0].width == 2
    cut = Model(small.encoding, small.spec)
    cut.assign(small.arrays)
    assert np.corrcoef(logits(cut).T, logits(model).T)[0, 1] > 0.98


def test_yesterdays_embeddings_are_matched_by_key_and_by_value():
    def model(keys, edges):
        fields = [
            Encoded(name="id", kind="categorical", wire="bytes", keys=keys),
            Encoded(name="x", kind="numeric", wire="float", edges=edges, interpolated=True),
        ]
        return randomized(Model(Encoding(fields=fields), SPEC))

    old, new = model(["a", "b"], [1, 3]), model(["b", "new", "a"], [0, 1.5, 3])
    warm_start(new, weights_of(old))
    before, after = old.arrays(), new.arrays()
    assert (after["embedding/id"] == before["embedding/id"][[0, 1, 3, 1, 2]]).all()
    missing, _, low, high, _ = before["embedding/x"]
    expected = [missing, low, 0.75 * low + 0.25 * high, high]
    assert after["embedding/x"][[0, 2, 3, 4]] == pytest.approx(np.array(expected), abs=1e-5)


def test_each_epoch_has_every_row_once_with_its_own_bag_and_its_own_user():
    def part(numbers, sizes):
        request = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
        bags = Bags(numbers.repeat(numbers % 3 + 1), (numbers % 3 + 1)[:, None])
        users = {"first row": numbers[np.cumsum(sizes) - sizes]}
        labels = {"row": numbers, "first row": users["first row"][request]}
        return Batch(users, {"bag": bags}, labels, numbers, request)

    parts = Parts([part(np.arange(50), [10] * 5), part(np.arange(50, 1150), [1000] + [5] * 20)])
    stream = Stream(parts, seed=0)
    first, position, second = stream.take(1150), stream.position, stream.take(1150)
    assert sorted(first.weight) == sorted(second.weight) == list(range(1150))
    assert (first.weight != second.weight).mean() > 0.9
    assert (first.per_row["bag"].values == first.weight.repeat(first.weight % 3 + 1)).all()
    assert (first.per_request["first row"][first.request] == first.labels["first row"]).all()
    assert first.request[-1] > 26 and np.median(np.bincount(first.request)) <= PIECE_ROWS
    assert (Stream(parts, 0, position).take(100).weight == second.weight[:100]).all()


def test_workers_read_an_epoch_between_them_and_no_part_twice():
    class Watched(Parts):
        def part(self, index):
            read.append(index)
            return super().part(index)

    rows, read = random_batch(Model(ENCODING, SPEC), 600), []
    rows = rows._replace(weight=np.arange(600))
    parts = Watched([rows.between(start, start + 100) for start in range(0, 600, 100)])
    taken = [Stream(parts, 0, cluster=Cluster(size=3, rank=rank)).take(200) for rank in range(3)]
    assert sorted(read) == list(range(6))
    assert sorted(np.concatenate([own.weight for own in taken])) == list(range(600))


def test_training_stops_on_validation_loss_and_keeps_the_best_weights():
    model, validation = Model(ENCODING, SPEC), feed(10)
    history = fit(model, [Lesson(feed(0))], [validation], Training(max_epochs=500), seed=0)
    assert len(history) < 30
    losses = [mean_loss(model, part) for part in validation.parts]
    assert np.mean(losses) == pytest.approx(min(entry.validation_loss for entry in history), 1e-5)


def test_interrupted_training_goes_on_from_its_checkpoint_to_the_same_weights(tmp_path):
    class Interrupted(FileCheckpoints):
        def record(self, checkpoint, progress):
            super().record(checkpoint, progress)
            assert len(progress.history) <= 3
            if len(progress.history) == 3:
                raise KeyboardInterrupt

    class Resumed(FileCheckpoints):
        def record(self, checkpoint, progress):
            assert len(progress.history) > 3
            super().record(checkpoint, progress)

    def train(kind, out):
        model, settings = gated_model(), Training(max_epochs=6, patience=9)
        checkpoints = kind and kind("m", Site(checkpoints=str(tmp_path)), f"{tmp_path}/{out}")
        return model, fit(model, held_out_lessons(), [feed(10)], settings, 0, checkpoints, Gating())

    whole, expected = train(None, "")
    with pytest.raises(KeyboardInterrupt):
        train(Interrupted, "first")
    resumed, history = train(Resumed, "second")
    assert history == expected
    assert all((own == resumed.arrays()[name]).all() for name, own in whole.arrays().items())

    events = EventAccumulator(str(tmp_path / "second/logs/m"), {"tensors": 0}).Reload()
    logged = {e.step: make_ndarray(e.tensor_proto) for e in events.Tensors("loss/validation")}
    assert logged == pytest.approx({entry.step: entry.validation_loss for entry in history})
