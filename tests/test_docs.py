"""The manual's examples run, and its generated pages are current."""

import doctest
import importlib
import re
import runpy
import shlex
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from ruamel.yaml import YAML

from fscd.pipeline import Config, Result, cli
from fscd.pipeline.api import default_runner
from fscd.pipeline.cli import simulate
from tests import support
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, *pages):
    pattern = rf"```{language}\n(.*?)```"
    return [block for page in pages for block in re.findall(pattern, page.read_text(), re.DOTALL)]


def test_the_api_page_runs(tmp_path):
    examples = [
        b
        for b in blocks("python", ROOT / "docs/api.md")
        if "tfx" not in b or default_runner() == "tfx"
    ]
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert (tmp_path / "pipeline.yaml").exists()


@pytest.mark.parametrize("text", blocks("yaml", *PAGES))
def test_each_config_is_valid(text):
    data = {"path": "log", "label": "click", "scores": {"live": "two_tower_score"}}
    settings = {"data": data} | YAML(typ="safe").load(text)
    assert Config.model_validate(settings).data.label


def commands(*pages):
    lines = "".join(blocks("sh", *pages)).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fscd ")]


def test_the_walk_through_ends_with_a_served_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, yaml = ROOT / "docs/walkthrough.md", YAML(typ="safe")
    clicks, lists, *_ = simulate.funnel(requests=800, logged=300, candidates=80, others=0)
    lists = lists.append_column("two_tower_score", lists["ad_quality"])
    for name, table in [("clicks", clicks), ("lists", lists)]:
        pq.write_to_dataset(table, name)
    draft, *others = commands(page)
    support.command(*draft)
    config = tmp_path / "fscd.yaml"
    yaml.dump(yaml.load(config) | yaml.load(*blocks("yaml", page)), config)
    for words in others:
        support.command(*words)
    checks = {check.name: check.passed for check in Result.load("review").metrics.checks}
    assert checks["beats live"]
    assert pq.read_metadata("scores.parquet").num_rows == len(lists)
    assert (tmp_path / "models/pre_ranker/1/saved_model.pb").exists()


def test_each_command_is_valid():
    assert {cli.parser().parse_args(words).command for words in commands(*PAGES)} >= {
        "init",
        "run",
        "push",
        "submit",
    }


@pytest.mark.parametrize(
    "name", ["schemas.cost", "models.gate", "models.batch", "models.serving.signatures"]
)
def test_the_docstrings_examples_run(name):
    failed, tried = doctest.testmod(importlib.import_module(f"fscd.{name}"))
    assert (failed, tried > 0) == (0, True)


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
