"""A second simulated funnel, a video feed. Nothing in the product was tuned on it.

Its ranker is a random two-layer network, and its score is a probability times a video's value. It
rules out videos that the user has seen, and those in a language that the user doesn't read.
"""

import datetime

import numpy as np
import pyarrow as pa

from fscd.pipeline.cli.simulate import SHOWN, Funnel
from fscd.schemas.fields import Declared

_VIDEOS, _TOPICS, _DAYS = 5000, 12, 10


def funnel(requests: int, logged: int, candidates: int, seed: int) -> Funnel:
    random, request = np.random.default_rng(seed), np.arange(requests).repeat(candidates)
    video = np.concatenate(
        [random.choice(_VIDEOS, candidates, replace=False) for _ in range(requests)]
    )
    sides = {"user": (request, requests), "item": (video, _VIDEOS), "cross": (np.s_[:], len(video))}
    columns, fields = {}, {}

    def add(name: str, side: str, draw, compute: str = "simple") -> np.ndarray:
        owner, count = sides[side]
        columns[name] = draw(count)[owner]
        kind = "numeric" if columns[name].dtype.kind == "f" else "categorical"
        fields[name] = Declared(kind=kind, side=side, compute=compute)
        return columns[name]

    def normal(count: int) -> np.ndarray:
        return random.standard_normal(count, np.float32)

    def keys(size: int):
        return lambda count: random.integers(0, size, count, np.int32)

    persona, topic = add("persona", "user", keys(8)), add("topic", "item", keys(_TOPICS))
    reads, language = add("reads", "user", keys(3)), add("language", "item", keys(4))
    seen = add("seen", "cross", lambda count: (random.random(count) < 0.15).astype(np.int32))
    value = add("value", "item", lambda count: np.exp(0.5 * normal(count)))
    signals = [add(f"user_{n}", "user", normal) for n in range(4)]
    signals += [add(f"video_{n}", "item", normal) for n in range(6)]
    signals += [add(f"match_{n}", "cross", normal, "complex") for n in range(6)]
    strengths = np.array(
        [1, 0.6, 0.3, 0.1, 1, 0.6, 0.4, 0.2, 0.1, 0.05, 1.5, 1, 0.5, 0.25, 0.1, 0.05]
    )
    first = (random.normal(size=(16, 12)) * strengths[:, None] / 2).astype(np.float32)
    taste = random.normal(0, 0.5, (8, _TOPICS))[persona, topic]
    logit = np.tanh(np.column_stack(signals) @ first) @ random.normal(0, 0.5, 12) + taste - 4
    for number in range(18):
        add(f"other_{number}", list(sides)[number % 3], keys(20) if number % 2 else normal)

    is_out = (seen == 1) | ((language != reads) & (language != 3))
    score = value / (1 + np.exp(-logit)) * ~is_out
    best = np.argsort(-score.reshape(requests, -1))[:, :SHOWN]
    shown = (best + candidates * np.arange(requests)[:, None]).ravel()
    days = pa.array([datetime.date(2022, 1, 1) + datetime.timedelta(day) for day in range(_DAYS)])
    known = {"request_id": request, "date": days.take(request * _DAYS // requests)}
    table = pa.table(known | {"ranker_score": score} | columns)
    click = (random.logistic(size=len(shown)) < logit[shown]).astype(np.int8)
    sampled = np.isin(request, np.linspace(0, requests - 1, logged).round())
    return Funnel(
        table.take(shown).append_column("click", [click]), table.filter(sampled), fields, candidates
    )
