"""What a release stored must open in every later one. The files under stored/ never change."""

import shutil

import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from fscd.components.release import releases
from fscd.components.serving import scoring
from fscd.pipeline import Result, load_config
from fscd.schemas.config.data import Dialect
from fscd.schemas.selection import Select
from tests import logs, support


@pytest.mark.parametrize("stored", (support.ROOT / "tests/stored").iterdir(), ids=lambda p: p.name)
def test_a_stored_config_run_and_model_still_work(stored, tmp_path):
    """The run is on the simulated `logs.shop`."""
    folder = shutil.copytree(stored, tmp_path / "copy")
    logs.shop_settings(folder)
    old = Result.load(folder / "run")
    assert set(old.selected) == {"age", "item_id", "tags", "query.match"}

    def scores(name):
        scoring.score(old.output, f"{folder}/shop.parquet", f"{folder}/{name}", Dialect())
        return pq.read_table(folder / name)["score"].to_numpy()

    stored_scores = scores("stored.parquet")
    auc = roc_auc_score(logs.shop()["click"], stored_scores)
    assert auc == pytest.approx(old.metrics.pre_ranker.auc, abs=0.04)

    # A refresh builds the model anew from its stored weights, with today's code.
    assert releases.refresh(old.output, f"{folder}/items.parquet").number == 2
    assert scores("rebuilt.parquet") == pytest.approx(stored_scores, abs=1e-5)

    config = load_config(folder / "config.yaml")
    frozen = Select(frozen=f"{old.output}/selection.json")
    daily = config.but(select=frozen, serving=config.serving.but(auc_margin=0.05))
    new = support.run(daily, old.output)
    assert (new.selected, new.metrics.live) == (old.selected, "pre_ranker/3")
    assert releases.rollback(old.output, 1)[1].release.restores == 1
