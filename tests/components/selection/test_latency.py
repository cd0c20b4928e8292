"""A budget in milliseconds, the network's size, and a choice that holds still."""

import csv
import itertools
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ruamel.yaml import YAML

from fscd.components.io import store
from fscd.components.selection.latency import Clock
from fscd.pipeline import load_config
from fscd.schemas.config.learning import Architecture
from fscd.schemas.cost import Costs, Pricing
from fscd.schemas.encoding import Encoded, Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.selection import Selection
from tests import logs, support

SLOPES = {"a": 0.5, "b": 0.7, "=c": 0.9, "d": 1.1, "e": 0.6, "f": 0.2}
GROUPS = {
    "profile": {"fields": ["a", "b"], "request_ms": 4},
    "store": {"fields": ["=c"], "request_ms": 2, "candidate_ms": 0.01},
    "model": {"fields": ["d"], "request_ms": 9, "after": "profile"},
    "graph": {"fields": ["e"], "request_ms": 3, "after": "store"},
}


def fetch_ms(names):
    """By hand, for 500 candidates."""
    ends = {"a": 4, "b": 4, "=c": 7, "d": 13, "e": 10, "f": 0}
    return max(ends[name] for name in names)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """Independent fields, so a set is as good as the sum of its squared slopes. `twin` is `f`."""
    folder, random = tmp_path_factory.mktemp("latency"), np.random.default_rng(0)
    x = dict(zip(SLOPES, random.normal(size=(6, 40_000)), strict=True))
    click = logs.clicks(random, sum(slope * x[name] for name, slope in SLOPES.items()))
    others = {"twin": x["f"], "noise": random.normal(size=40_000)}
    pq.write_table(pa.table(x | others | {"click": click}), folder / "log.parquet")
    return {
        "data": {"path": str(folder / "log.parquet"), "label": "click"},
        "fields": [*SLOPES, *others],
        "costs": {"groups": GROUPS},
        "funnel": {"candidates": 500},
        "baselines": {"ranker": False, "two_tower": False},
    }, folder / "out"


def test_look_ups_run_side_by_side_unless_one_waits():
    groups = {n: {"fields": [n], "request_ms": ms} for n, ms in zip("abc", (4, 7, 9), strict=True)}
    assert Costs(own=dict.fromkeys("abc", 0), groups=groups).fetch_ms("abc") == 9
    groups["b"]["after"] = ["a"]
    assert [Costs(own={}, groups=groups).fetch_ms(names) for names in ("abc", "b", "c")] == [
        11,
        11,
        9,
    ]
    groups["a"]["after"] = ["b"]
    with pytest.raises(ValueError, match="wait for each other"):
        Pricing(groups=groups)


def test_a_field_with_many_keys_takes_longer_to_score():
    fields = [
        Encoded(name=name, kind="categorical", wire="int64", keys=list(map(str, range(count))))
        for name, count in [("few", 10), ("many", 10_000)]
    ]
    clock = Clock(Costs(own={}), Encoding(fields=fields), [])
    assert clock.scoring_ms(["many"], Architecture()) > clock.scoring_ms(["few"], Architecture())


@pytest.mark.parametrize(("budget", "top_k"), [(6, None), (9, None), (12, 4), (15, 3)])
def test_the_choice_is_that_of_an_exhaustive_search(settings, budget, top_k):
    select = {"latency": f"{budget}ms", "top_k": top_k}
    jobs = support.steps(settings[0] | {"select": select}, settings[1], "Selector")
    sets = (
        own for size in range(1, (top_k or 6) + 1) for own in itertools.combinations(SLOPES, size)
    )
    best = max(
        (own for own in sets if fetch_ms(own) < budget),
        key=lambda s: sum(SLOPES[n] ** 2 for n in s),
    )
    assert set(store.load(Selection, jobs["Selector"].out).selected) == set(best)


@pytest.mark.parametrize("seed", [1, 4])
def test_of_two_copies_the_same_one_is_kept_under_any_seed(settings, seed):
    asked = settings[0] | {"select": {"latency": "6ms"}, "seed": seed}
    jobs = support.steps(asked, settings[1].with_name("seeds"), "Selector")
    assert set(store.load(Selection, jobs["Selector"].out).selected) == {"a", "b", "f"}


def test_a_budget_that_nothing_meets_is_refused_with_the_least_that_would_do(settings, tmp_path):
    asked = settings[0] | {"select": {"latency": "5ms", "keep": ["=c"]}}
    with pytest.raises(InputError, match=r"It takes 7\.\d\dms") as refusal:
        support.steps(asked, tmp_path)
    assert not (tmp_path / "fscd-work/steps/Trainer").exists()
    asked["select"]["latency"] = str(refusal.value).split("It takes ")[1].split()[0]
    assert "Preflight" in support.steps(asked, tmp_path, "Preflight")


@pytest.fixture(scope="module")
def result(settings):
    return support.run(settings[0] | {"select": {"latency": "9ms"}}, settings[1])


def test_a_small_network_ships_and_the_time_is_accounted_for(result):
    assert result.selection.network.hidden in ([16], [32, 16])
    assert {f.width for f in result.selection.fields if f.selected} <= {2, 4}
    assert result.metrics.look_ups == {"profile": (0, 4), "store": (0, 7)}
    assert (
        "fetching takes 7.00 ms"
        in next(c for c in result.metrics.checks if c.name == "latency").detail
    )
    assert result.metrics.pre_ranker.scoring_p99_ms >= result.metrics.pre_ranker.scoring_ms > 0


def test_each_field_has_a_figure_and_the_limit_that_kept_it_out(result):
    fields = {field.name: field for field in result.selection.fields}
    assert [(fields[n].verdict, fields[n].limit) for n in ("d", "e", "noise")] == [
        ("too dear", "latency")
    ] * 2 + [("little signal", None)]
    assert fields["d"].gain > 2 * fields["e"].gain > 20 * fields["noise"].gain
    assert (fields["b"].firm, fields["f"].firm, fields["f"].stand_ins) == (True, False, ["twin"])
    assert fields["twin"].reason == "covered by f"


def test_the_live_fields_stay_and_the_sheet_says_what_to_add_and_retire(settings, tmp_path):
    serving = {"serving": {"path": str(tmp_path / "live")}, "model": {"width": 2, "hidden": [16]}}
    first = support.run(
        settings[0] | serving | {"select": {"latency": "6ms", "drop": ["f"]}}, tmp_path
    )
    assert set(first.selected) == {"a", "b", "twin"}
    again = support.run(settings[0] | serving | {"select": {"latency": "6ms"}, "seed": 1}, tmp_path)
    assert (set(again.selected), again.metrics.live) == (set(first.selected), "pre_ranker/2")

    support.run(
        settings[0] | serving | {"select": {"latency": "9ms", "top_k": 3}, "seed": 1}, tmp_path
    )
    with open(tmp_path / "look_ups.csv") as sheet:
        rows = [
            (r["look_up"], r["look_up_ms"], r["field"], r["change"]) for r in csv.DictReader(sheet)
        ]
    assert rows == [
        ("", "", "twin", "retire"),
        ("profile", "4", "a", "keep"),
        ("profile", "", "b", "keep"),
        ("store", "7", "'=c", "add"),
    ]


def test_compare_trains_each_budget_and_its_settings_reproduce_it(settings, tmp_path):
    config = support.write_config(settings[0], tmp_path / "config.yaml")
    shown = support.fscd("compare", config, "6ms", "top_k=2", "--output", tmp_path / "out").stdout
    assert shown.count("Trainer") == 1
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["fscd-work"]
    *_, row = json.loads((tmp_path / "out/fscd-work/comparison.json").read_text())["rows"]
    assert row["setting"] in shown and f"{row['evaluation']['pre_ranker']['auc']:.4f}" in shown
    shipped = support.run(
        load_config(settings[0] | YAML(typ="safe").load(row["setting"])), tmp_path / "out"
    )
    assert (set(shipped.selected), shipped.metrics.pre_ranker.auc) == (
        {"=c", "d"},
        pytest.approx(row["evaluation"]["pre_ranker"]["auc"], abs=1e-6),
    )
