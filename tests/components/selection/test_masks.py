from types import SimpleNamespace

from fscd.components.selection.masks import pool
from fscd.schemas.cost import Costs

NAMES = list("abcdefghijkl")


def masks(chosen, partners="", **groups):
    limits = SimpleNamespace(costs=Costs(own=dict.fromkeys(NAMES, 1), groups=groups), keep=[])
    return pool(NAMES, frozenset(chosen), frozenset(partners), limits, seed=0)


def test_a_shared_look_up_is_paid_for_once():
    """All twelve fields cost 112, and no mask for these three could pay for the look-up twice."""
    found = masks("abc", store={"cost": 100, "fields": list("abc")})
    assert found[:, :3].all(axis=1).mean() > 0.4


def test_partners_meet_more_often():
    without, given = (masks("a", own)[:, :2].all(axis=1).mean() for own in ("", "b"))
    assert given > 1.25 * without
