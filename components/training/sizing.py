"""Finds the fastest network that is as good as the best, where `model` leaves its size open."""

from collections.abc import Callable, Sequence

from fscd.components.io import weights
from fscd.models.model import Model
from fscd.models.training.shrink import shrink
from fscd.schemas.config.learning import Architecture

_OF_THE_GAIN, _OF_THE_LOSS = 0.005, 0.03
"""A network is as good if its validation loss is higher by less than both of these shares: of what
the best one saves over knowing nothing, and of the best one's loss."""


def smallest(
    largest: Model,
    loss: float,
    sizes: Sequence[Architecture],
    narrow: bool,
    train: Callable[[Model], float],
    seed: int,
) -> Model:
    """Bisects `sizes`, which run from large to small. Each starts as a cut of the `largest` model.

    Args:
        largest: A trained model.
        loss: Its validation loss.
        sizes: Those that fit the latency budget. The first may be the largest model's own.
        narrow: Whether fields may get widths of their own.
        train: Trains a model, and returns its validation loss.
        seed: As for `Model`.
    """
    source, tried = weights.weights_of(largest), dict[int, tuple[Model, float]]()

    def attempt(number: int) -> float:
        if sizes[number] == largest.spec.architecture:
            tried[number] = largest, loss
        else:
            start = shrink(source, sizes[number], narrow)
            model = Model(start.encoding, start.spec, seed)
            model.assign({**model.arrays(), **start.arrays})
            tried[number] = model, train(model)
        return tried[number][1]

    best = attempt(0)
    margin = min(_OF_THE_GAIN * max(0, largest.objective.baseline - best), _OF_THE_LOSS * best)
    good, bad = 0, len(sizes)
    while bad - good > 1:
        middle = (good + bad) // 2
        found = attempt(middle)
        good, bad = (middle, bad) if found <= best + margin else (good, middle)
        best = min(best, found)
    return tried[good][0]
