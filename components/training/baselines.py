"""Baselines: the all-fields ranker and a two-tower model, trained just as the pre-ranker is."""

from fscd.components.io import parts, progress, weights
from fscd.components.io.batches import Prepared
from fscd.components.training.checkpoints import FileCheckpoints
from fscd.components.training.course import Course
from fscd.models.model import Model
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.config.data import SPLITS
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.encoding import Encoding
from fscd.schemas.job import Site


def run(
    encoded: str,
    out: str,
    ranker: bool,
    two_tower: bool,
    architecture: Architecture,
    training: Training,
    funnel: Funnel,
    seed: int,
    site: Site,
) -> None:
    """The ranker learns the labels. It then scores any lists, which have no score of their own."""
    course = Course(Prepared(encoded, teacher=out if ranker else None), training, funnel, seed)
    encoding = course.prepared.encoding
    spec = ModelSpec(architecture=architecture.settled(), goal=course.goal)

    def train(name: str, fields: Encoding, spec: ModelSpec) -> Model:
        with course.scope(site):
            model = Model(fields, spec, seed)
            course.start(model)
            course.fit(model, FileCheckpoints(name, site, out))
        weights.save(weights.weights_of(model), f"{out}/{name}")
        return model

    if ranker:
        model = train("ranker", encoding, spec.but(goal=course.goal.but(passed=None)))
        if course.prepared.statistics.lists:
            progress.say("scoring the lists")
            feed = course.prepared.feed(model, "lists", *SPLITS, ordered=False)
            for index, stem in enumerate(feed.stems):
                scores = model.scores_for(feed.load(index))["score"]
                parts.write(f"{out}/scores/{stem}", {parts.RANKER_SCORE: scores})
    # A tower sees one side, so there a history can't attend to the candidate.
    sided = [field.but(candidate=None) for field in encoding.fields if field.side != "cross"]
    if two_tower and {field.side for field in sided} == {"user", "item"}:
        train("two_tower", Encoding(fields=sided), spec.but(two_tower=True))
