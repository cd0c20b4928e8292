"""Planted truths, limits and evidence, through the real steps."""

import itertools
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from fscd.components.evaluation import predictions
from fscd.components.io import store
from fscd.components.selection.choice import Choice
from fscd.components.selection.latency import Clock
from fscd.components.selection.limits import Limits
from fscd.components.selection.search import Search
from fscd.components.selection.top_k import gate_order, top_fields
from fscd.models.estimate import Estimate
from fscd.schemas.artifacts import FieldStatistics, Gates, Rates, Statistics
from fscd.schemas.config.learning import Architecture
from fscd.schemas.cost import Costs
from fscd.schemas.encoding import Encoded, Encoding
from fscd.schemas.errors import InputError, RejectedError
from fscd.schemas.selection import Select, Selection
from tests import logs, support


def select(settings, output):
    return store.load(Selection, support.steps(settings, output, "Selector")["Selector"].out)


@pytest.mark.parametrize("seed", range(4))
def test_the_gates_find_the_planted_truth(seed, tmp_path):
    jobs = support.steps(logs.planted_settings(tmp_path, seed), tmp_path / "out", "Trainer")
    gates = store.load(Gates, jobs["Trainer"].out)
    kept = {name for name, p in zip(gates.names, gates.keep_probabilities, strict=True) if p > 0.5}
    assert kept - {"twin"} == logs.PLANTED_TRUTH  # A gate that has opened is slow to close.
    assert set(gate_order(gates)[:4]) == logs.PLANTED_TRUTH


def test_a_budget_with_room_for_all_fields_buys_no_noise(tmp_path):
    """A ranker's score has so little noise that any quirk of the estimates looks like a gain."""
    random = np.random.default_rng(0)
    columns = {
        f"{kind}_{n}": random.normal(size=40_000) for kind in ("real", "noise") for n in range(8)
    }
    real = {name for name in columns if name.startswith("real")}
    score = sum(columns[name] for name in real) + random.normal(0, 0.3, 40_000)
    lists = pa.table(columns | {"request": np.arange(40_000) // 100, "score": score})
    pq.write_table(lists, tmp_path / "lists.parquet")
    data = {
        "candidates": str(tmp_path / "lists.parquet"),
        "request": "request",
        "ranker_score": "score",
    }
    settings = {"data": data, "select": {"budget": "100%"}, "baselines": {"two_tower": False}}
    assert set(select(settings, tmp_path / "out").selected) == real


def test_many_small_gains_are_not_all_pruned():
    """Each of 100 fields saves too little to count, but together they save 4% of the loss."""
    gains = {"big": 0.5} | {f"small_{number}": 0.0002 for number in range(100)}
    effects = np.eye(len(gains) + 1)

    def outputs_and_loss(names, blurred=()):
        outputs = effects[:, [place for place, name in enumerate(gains) if name in names]].sum(1)
        return outputs[:, None], Estimate(1.02 - sum(gains[name] for name in names), np.zeros(2))

    estimates = mock.Mock(outputs_and_loss=outputs_and_loss)
    estimates.loss = lambda names: outputs_and_loss(names)[1].value
    estimates.rows.size, estimates.objective.goal.passed = len(effects), None
    search = Search(estimates, mock.Mock(), list(gains))
    search.loss(frozenset(gains))
    kept = Choice(search, estimates, list(gains), closed=[])._pruned(frozenset(gains))
    assert "big" in kept
    assert len(gains) - len(kept) == pytest.approx(0.01 * 0.5 / 0.0002, abs=1)


def test_two_numeric_flags_that_only_matter_together_are_found_in_a_small_log(tmp_path):
    settings = logs.planted_settings(tmp_path, rows=4000, fields=None)
    assert {"left", "right"} <= set(select(settings, tmp_path / "out").selected)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    return logs.planted_settings(folder), folder / "out"


def test_the_same_seed_gives_the_same_selection(planted, tmp_path):
    selection = select(*planted)
    assert selection == select(planted[0], tmp_path)
    assert set(selection.selected) == logs.PLANTED_TRUTH
    assert [field.rank for field in selection.fields] == list(range(1, 13))
    reasons = {field.name: field.reason for field in selection.fields}
    assert (reasons["twin"], reasons["noise_id"], reasons["noise_0"]) == (
        "covered by cheap",
        *["little signal"] * 2,
    )


def test_a_new_budget_retrains_nothing_and_the_search_beats_the_order(tmp_path):
    """`dear` is the best field and fills the budget, but three cheap ones together do better."""
    random = np.random.default_rng(0)
    x = dict(zip(["dear", "a", "b", "c", "noise"], random.normal(size=(5, 20_000)), strict=True))
    click = logs.clicks(random, 1.2 * x["dear"] + 0.9 * (x["a"] + x["b"] + x["c"]))
    pq.write_table(pa.table(x | {"click": click}), tmp_path / "log.parquet")
    settings, output = logs.planted_settings(tmp_path, rows=10), tmp_path / "out"
    settings["data"]["path"] = str(tmp_path / "log.parquet")
    settings["fields"] = {name: {"cost": 3 if name == "dear" else 1} for name in x}
    # It ignores costs, so it puts the best field first.
    settings["gate"] = {"method": "dropout", "cost_weight": 0.06}
    before = support.steps(settings, output, "Trainer")["Trainer"].token
    settings["select"] = {"budget": 3}
    selection = select(settings, output)
    assert support.steps(settings, output, "Trainer")["Trainer"].token == before
    assert (set(selection.selected), selection.cost) == ({"a", "b", "c"}, 3)
    dear = next(field for field in selection.fields if field.name == "dear")
    assert (dear.rank, dear.verdict, dear.limit) == (1, "too dear", "budget")

    replayed = set(select(settings | {"select": {"budget": 3, "method": "gates"}}, output).selected)
    assert replayed == {"dear"}
    for swap in selection.swaps:
        replayed = replayed - set(swap.removed) | set(swap.added)
    assert replayed == set(selection.selected)
    [chosen] = [point for point in selection.frontier if point.chosen]
    assert chosen.fields == selection.selected
    assert max(point.estimated_auc for point in selection.frontier) > chosen.estimated_auc + 0.04


def test_a_top_k_with_room_to_spare_is_only_filled_by_the_papers_method(planted):
    searched = select(planted[0] | {"select": {"top_k": 6}}, planted[1])
    assert (set(searched.selected), searched.notes) == (logs.PLANTED_TRUTH, [])
    selection = select(planted[0] | {"select": {"top_k": 6, "method": "gates"}}, planted[1])
    [note] = selection.notes
    named = {name for name in selection.selected if repr(name) in note}
    assert named | {"twin"} == set(selection.selected) - logs.PLANTED_TRUTH


def test_every_field_may_be_forced_in(planted):
    everything = {"top_k": 12, "keep": list(logs.PLANTED_FIELDS)}
    assert len(select(planted[0] | {"select": everything}, planted[1]).selected) == 12


def test_forced_fields(planted):
    asked = {"budget": "60%", "top_k": 4, "keep": ["noise_1"], "drop": ["cheap"]}
    selection = select(planted[0] | {"select": asked}, planted[1])
    assert set(selection.selected) == {"noise_1", "dear", "left", "right"}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"budget": 1}, "1 buys nothing that can order candidates. It takes 1.58"),
        ({"top_k": 1, "keep": ["left"]}, "1 is too few"),
        ({"top_k": 3, "keep": ["chaep"]}, "Did you mean 'cheap'"),
    ],
)
def test_limits_that_cant_be_met_are_refused_before_training(asked, message, tmp_path):
    with pytest.raises(InputError, match=message):
        support.steps(logs.planted_settings(tmp_path, rows=2000, select=asked), tmp_path / "out")
    assert not (tmp_path / "out/fscd-work/steps/Trainer").exists()


def test_the_unit_of_measured_costs_changes_nothing(tmp_path):
    def selected(unit):
        fields = {
            n: f | {"cost": (3 if "compute" in f else 1) * unit}
            for n, f in logs.PLANTED_FIELDS.items()
        }
        settings = logs.planted_settings(
            tmp_path, rows=6000, fields=fields, select={"budget": 6 * unit}
        )
        found = select(settings, tmp_path / "out")
        assert found.cost == pytest.approx(6 * unit)
        return found.selected, [field.keep_probability for field in found.fields]

    assert selected(1e-4) == selected(2500)


@pytest.mark.parametrize("seed", [0, 4])
def test_fields_from_one_look_up_are_paid_for_once(seed, tmp_path):
    """The gates' order fills this budget before it reaches `right`, which `left` needs."""
    groups = {"lookup": {"cost": 3, "fields": ["twin", "dear", "right"]}}
    settings = logs.planted_settings(
        tmp_path, seed, costs={"groups": groups}, select={"budget": 3.75}
    )
    selection = select(settings, tmp_path / "out")
    assert set(selection.selected) == {"twin", "dear", "left", "right"}
    assert selection.cost == pytest.approx(3 + 3 * 0.08 + 0.48, abs=1e-4)


def test_user_fields_alone_give_way_to_one_that_orders_candidates(tmp_path):
    fields = {
        n: f | {"side": "item" if n.startswith("noise_") else "user"}
        for n, f in logs.PLANTED_FIELDS.items()
    }
    selection = select(
        logs.planted_settings(
            tmp_path, rows=6000, fields=fields, select={"top_k": 4, "method": "gates"}
        ),
        tmp_path / "out",
    )
    best_item = next(field.name for field in selection.fields if field.side == "item")
    assert selection.selected == [*(field.name for field in selection.fields[:3]), best_item]
    assert f"{best_item!r}, the best item or cross field, took the last place" in selection.notes[0]


@pytest.mark.parametrize("method", ["dropout", "dfs"])
def test_the_papers_baselines_rank_signal_above_noise(method, tmp_path):
    jobs = support.steps(
        logs.planted_settings(tmp_path, gate={"method": method}), tmp_path / "out", "Trainer"
    )
    gates = store.load(Gates, jobs["Trainer"].out)
    score = dict(zip(gates.names, gates.scores, strict=True))
    assert min(score["dear"], score["left"], score["right"]) > max(
        score[f"noise_{i}"] for i in range(6)
    )


def excess_over_the_best_set(seed):
    """The search's loss on a random coverage problem, above the best that enumeration finds."""
    random, names = np.random.default_rng(seed), list("abcdefgh")
    covers = dict(zip(names, random.random((8, 12)) < 0.3, strict=True))

    class Coverage:
        def loss(self, chosen):
            return 1 + np.mean(~np.any([np.zeros(12), *(covers[name] for name in chosen)], axis=0))

        def anchor(self, chosen):
            pass

    fields = [
        Encoded(name=n, kind="numeric", wire="float", side="user" if n < "e" else "item", edges=[0])
        for n in names
    ]
    unit = FieldStatistics(rates={"train": Rates(missing=0, unseen=0)}, auc=0.5)
    costs = Costs(own=dict(zip(names, random.uniform(0.5, 2, 8).tolist(), strict=True)))
    asked = Select(
        budget=random.uniform(4, 7), top_k=random.integers(2, 6), keep=["a"][: seed % 2], drop=["h"]
    )
    encoding, statistics = (
        Encoding(fields=fields),
        Statistics(splits={}, fields=dict.fromkeys(names, unit)),
    )
    limits = Limits(asked, costs, encoding, statistics, Clock(costs, encoding, []), Architecture())
    found = Search(Coverage(), limits, names[:-1]).improve(frozenset(top_fields(names, limits)[0]))[
        -1
    ]

    subsets = (
        set(s)
        for size in range(1, asked.top_k + 1)
        for s in itertools.combinations(names[:-1], size)
    )
    allowed = [
        s
        for s in subsets
        if sum(costs.own[n] for n in s) <= float(asked.budget)
        and s & set("efg")
        and s >= set(asked.keep)
    ]
    assert found in allowed
    return Coverage().loss(found) - min(map(Coverage().loss, allowed))


def test_the_search_keeps_its_limits_and_nearly_always_finds_the_best_set():
    assert np.mean([excess_over_the_best_set(seed) == 0 for seed in range(200)]) > 0.95


def test_the_evidence_compares_three_models(shop):
    found, (truth, scored) = shop.metrics, predictions.read(support.step_folder(shop, "Evaluator"))
    for name in ("pre_ranker", "ranker", "two_tower"):
        assert getattr(found, name).auc == pytest.approx(roc_auc_score(truth.label, scored[name]))
    # The two-tower model can't see the cross field.
    assert found.differences["two_tower"]["auc"].low > 0.01
    assert (
        found.differences["ranker"]["auc"].low < 0.01
        and found.differences["ranker"]["auc"].high > -0.01
    )
    assert (
        found.pre_ranker.recall
        > found.two_tower.recall
        > found.recall.random
        == pytest.approx(2 / 8)
    )
    assert {"ExampleGen", "Trainer", "Baselines", "Catalogue", "Validator", "Pusher"} <= set(
        found.seconds
    )


def test_weights_keep_scores_calibrated_and_a_logged_score_stands_for_the_ranker(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(8, 200_000))
    logit = -5.4 + x[0] - 0.8 * x[1]
    click = logs.clicks(random, logit)
    columns = {f"x{i}": column for i, column in enumerate(x)} | {
        "click": click,
        "w": np.where(click, 1, 10),
    }
    table = pa.table(columns | {"logged": 1 / (1 + np.exp(-logit))})
    pq.write_table(
        table.filter((click == 1) | (random.random(200_000) < 0.1)), tmp_path / "log.parquet"
    )
    data = {
        "path": str(tmp_path / "log.parquet"),
        "label": "click",
        "weight": "w",
        "ranker_score": "logged",
    }
    result = support.run(
        {"data": data, "select": {"budget": "25%"}, "fine_tune": {"distill": 0.5}}, tmp_path / "out"
    )

    assert (result.selected, len(result.selection.fields)) in [(["x0", "x1"], 8), (["x1", "x0"], 8)]
    truth, scored = predictions.read(support.step_folder(result, "Evaluator"))
    assert np.average(scored["pre_ranker"], weights=truth.weight) == pytest.approx(
        click.mean(), rel=0.15
    )
    assert result.metrics.ranker.auc == pytest.approx(roc_auc_score(truth.label, scored["ranker"]))
    assert result.metrics.ranker.parameters is None


@pytest.mark.parametrize(("rows", "bias"), [(20_000, -5.6), (1000, -1)])
def test_the_defaults_carry_to_one_percent_positives_and_to_a_tiny_log(rows, bias, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(20, rows))
    columns = {f"x{i}": column for i, column in enumerate(x)}
    columns["click"] = logs.clicks(random, bias + 1.2 * x[0] - x[1])
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    data = {"path": str(tmp_path / "log.parquet"), "label": "click"}
    result = support.run({"data": data, "select": {"top_k": 2}}, tmp_path / "out")
    assert set(result.selected) == {"x0", "x1"}
    assert result.metrics.pre_ranker.auc > 0.72


def test_a_model_that_learned_nothing_is_rejected(tmp_path):
    fields = {f"noise_{i}": {} for i in range(3)}
    with pytest.raises(RejectedError, match="beats the base rate: log loss is"):
        support.run(logs.planted_settings(tmp_path, rows=3000, fields=fields), tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["fscd-work", "rejected"]
    assert sorted(path.name for path in (tmp_path / "out").glob("rejected/*/*")) == [
        "look_ups.csv",
        "metrics.json",
        "model",
        "report.html",
        "selection.json",
    ]


def test_kuairand_keeps_its_auc_on_at_most_twelve_fields(tmp_path):
    from fscd.pipeline.loading import _read_yaml

    folder = support.real_data("kuairand")
    example = _read_yaml(str(support.ROOT / "examples/kuairand.yaml"))
    example["data"]["path"], example["fields"] = (
        str(folder / "impressions.parquet"),
        str(folder / "fields.csv"),
    )
    result = support.run(example | {"baselines": {"ranker": False, "two_tower": False}}, tmp_path)
    assert len(result.selected) <= 12  # a field that adds nothing is not kept to fill the count
    assert result.metrics.pre_ranker.auc >= 0.740
