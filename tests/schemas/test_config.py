"""Mistakes in a config, and the formats that releases must keep reading."""

import subprocess
import sys

import pytest

from fscd.components.io import store
from fscd.pipeline import cli, load_config
from fscd.schemas.errors import InputError
from fscd.schemas.selection import Selection

DATA = "data: {path: log.csv, label: click}\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + "selct: {top_k: 3}", "unknown key 'selct'. Did you mean 'select'?"),
        (DATA + "select: {topk: 3}", "select: unknown key 'topk'. Did you mean 'top_k'?"),
        (DATA + "select: {top_k: 0}", "select.top_k: Input should be greater than 0"),
        (DATA + "select: {budget: lots}", "select.budget: use a share such as 6%"),
        (DATA + "select: {from: a.json, top_k: 2}", "takes no other key"),
        (
            DATA + "fields: {a: {side: query}}",
            "fields.a.side: Input should be 'user', 'item' or 'cross'",
        ),
        (
            DATA + "fields: {a: {compute: hard}}",
            "fields.a.compute: use simple, complex or a number",
        ),
        (DATA + "fields: [a, prise]", "has no column 'prise'. Did you mean 'price'?"),
        (DATA + "fields: absent.csv", "absent.csv is not a file"),
        (DATA + "beam: [--runner, DaskRunner]", "DaskRunner loses rows"),
        (DATA + ALIASES, "once its aliases are written out"),
        (DATA + "fields: &a [*a]", "an alias refers to itself"),
        (DATA + "version: 99", "Upgrade fscd-prerank"),
        (DATA + DATA, "line 2: this is not valid YAML"),
        ("data: {path: log.csv}", "`path` and `label` go together"),
        (
            "data: {path: log.csv, label: Click}",
            "data.label: {folder}/log.csv has no column 'Click'. Did you mean 'click'?",
        ),
        ("data: {path: '*.tsv', label: click}", "data.path: no data files at"),
        ("data: {path: {train: log.csv}, label: click}", "data.path.test: this key is required"),
        ("data:\n\tpath: log.csv", "line 2: this is not valid YAML"),
        ("", "must hold settings"),
    ],
)
def test_a_mistake_names_its_key_and_writes_nothing(text, message, tmp_path, capsys):
    (tmp_path / "log.csv").write_text("a,price,click\n1,2,0\n")
    (tmp_path / "config.yaml").write_text(text)
    assert cli.main(["run", str(tmp_path / "config.yaml"), "--output", str(tmp_path / "out")]) == 2
    assert message.format(folder=tmp_path) in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_scalars_stay_as_typed_and_paths_follow_the_file(tmp_path):
    text = "\ufeffdata: {path: ../log, label: no, positive: 007, missing: NULL, request: null}\r\n"
    text += "fields:\r\n  1.10:\r\ntrain: {l2: 1e-3}"
    (tmp_path / "config.yaml").write_bytes(text.encode())
    config = load_config(tmp_path / "config.yaml")
    assert (config.data.label, config.data.positive, config.data.missing, config.data.request) == (
        "no",
        ["007"],
        ["NULL"],
        None,
    )
    assert (config.data.path, list(config.fields), config.train.l2) == (
        str(tmp_path.parent / "log"),
        ["1.10"],
        0.001,
    )


def test_a_mistake_loads_no_heavy_library(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n1,2\n")
    (tmp_path / "config.yaml").write_text(DATA)
    script = "import sys; from fscd.pipeline import cli\n"
    script += "cli.main(['run', 'config.yaml']); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert "no column 'click'" in done.stderr
    assert not {"tensorflow", "apache_beam", "tfx", "kfp", "pandas"} & set(done.stdout.split())


def test_a_later_format_is_refused_by_its_version(tmp_path):
    (tmp_path / "selection.json").write_text('{"version": 99, "something": "new"}')
    with pytest.raises(InputError, match="format version 99 is unknown"):
        store.load(Selection, str(tmp_path))
