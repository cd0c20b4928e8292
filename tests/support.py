"""Ways to run the product in tests."""

import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from fscd.components.example_gen import example_gen
from fscd.components.io import examples, store
from fscd.components.transform import transform
from fscd.pipeline import Result, cli, load_config
from fscd.pipeline.cache.plan import plan
from fscd.pipeline.runners.execute import execute
from fscd.schemas.artifacts import SOURCE, Examples
from fscd.schemas.config.data import SPLITS, Data
from fscd.schemas.config.learning import Vocabulary
from fscd.schemas.fields import Declared

ROOT = Path(__file__).parent.parent
FSCD = str(Path(sys.executable).parent / "fscd")


def steps(settings, output, until=None):
    """Runs the graph in this process, with no runner. Returns each step's job."""
    jobs = {}
    for name, path in plan(load_config(settings), str(output)).items():
        jobs[name] = execute(path)
        if name == until:
            break
    return jobs


def run(settings, output):
    steps(settings, output)
    return Result.load(output)


def step_folder(result, step):
    [folder] = Path(result.output, "fscd-work", "steps", step).iterdir()
    return str(folder)


def fscd(*arguments, status=0, **options):
    """Runs the real command."""
    done = subprocess.run([FSCD, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def command(*arguments, status=0):
    """Runs a command in this process, which is quicker. Returns all that it printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        found = cli.main(list(map(str, arguments)))
    assert found == status, printed.getvalue()
    return printed.getvalue()


def init(data, folder, *flags):
    assert cli.main(["init", str(data), "-o", str(folder / "fscd.yaml"), *map(str, flags)]) == 0
    return load_config(folder / "fscd.yaml"), (folder / "fscd.yaml").read_text()


def snapshot(folder):
    """Every file under a folder but its locks, to show that nothing there changed."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "lock" not in path.name}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def write_config(settings, path):
    path.write_text(json.dumps(settings, default=str))
    return path


def ingest(path, out, label="click", **data):
    """ExampleGen alone. Returns each split's rows as a dict of lists."""
    example_gen.run(
        str(out), Data(path=path if isinstance(path, dict) else str(path), label=label, **data)
    )
    names = list(store.load(Examples, str(out)).columns)
    return {split: read(out, split, names).to_pydict() for split in SPLITS}


def read(folder, split, names):
    return pa.concat_tables(map(pa.table, examples.read_split(str(folder), split, names, 10**9)))


def prepare(path, out, fields=None, min_count=1, label="click", beam=(), **data):
    """ExampleGen and Transform. Returns the encoded folder."""
    example_gen.run(f"{out}/examples", Data(path=str(path), label=label, **data), beam_args=beam)
    declared = fields and {name: Declared(**field) for name, field in fields.items()}
    transform.run(
        f"{out}/examples", f"{out}/encoded", declared, Vocabulary(min_count=min_count), beam
    )
    return f"{out}/encoded"


def encoded_rows(folder):
    """All that training sees of an encoded folder."""
    parts = sorted(Path(folder).glob("Split-*/*.arrow"))
    return {str(p.relative_to(folder)): pa.ipc.open_file(p).read_all().to_pydict() for p in parts}


def to_examples(table):
    """Serialized tf.Examples, in which a missing value is an absent feature."""
    import tensorflow as tf

    records = []
    for row in table.to_pylist():
        example = tf.train.Example()
        for name, cell in row.items():
            for value in cell if isinstance(cell, list) else [] if cell is None else [cell]:
                feature = example.features.feature[name]
                if isinstance(value, str):
                    feature.bytes_list.value.append(value.encode())
                else:
                    (
                        feature.int64_list if isinstance(value, int) else feature.float_list
                    ).value.append(value)
        records.append(example.SerializeToString())
    return records


def write_tfrecord(table, path, compression=""):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in to_examples(table):
            writer.write(record)


def random_batch(model, count=64, seed=0):
    """Random ids and labels for a model of categorical fields. Each row is its own request."""
    from fscd.models.batch import Batch

    def source(name, per_request):
        size = next(field.size for field in model.encoding.fields if field.name == name)
        return np.random.default_rng([seed, *name.encode()]).integers(0, size, count)

    label = np.random.default_rng(seed).integers(0, 2, count).astype(np.float32)
    request = np.arange(count, dtype=np.int32)
    return Batch(*model.pack(source), {"label": label}, np.ones_like(label), request)


def trained_scores(result, rows="log"):
    """The test rows' scores by the trained weights, from Transform's files and no signature."""
    from fscd.components.io.batches import Prepared
    from fscd.components.io.weights import load_model

    model = load_model(
        f"{result.saved_model}/{SOURCE}", result.metrics.settings["model"]["network"]
    )
    feed = Prepared(step_folder(result, "Transform")).feed(model, rows, "test", ordered=False)
    return model.scores_for(feed.part(0))


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [own.getsockname()[1] for own in sockets]
    for own in sockets:
        own.close()
    return ports


def program(name):
    """A program on PATH. CI installs them all, so there its absence is a failure."""
    path = shutil.which(name)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path


def real_data(name):
    path = Path(os.environ.get("FSCD_DATA", ROOT.parent / "shared/data"), name).absolute()
    if not path.exists():
        pytest.skip(f"{name} is not in the folder that FSCD_DATA names")
    return path
