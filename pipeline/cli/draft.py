"""`fscd init`: reads the whole log, as a run would, and writes down what it found."""

import tempfile

from fscd.components.example_gen import example_gen
from fscd.components.io import sources, store
from fscd.components.io.readers import open_log
from fscd.components.transform import transform
from fscd.pipeline.cli import draft_labels, draft_yaml
from fscd.pipeline.cli.draft_split import propose
from fscd.schemas.artifacts import Examples, Statistics
from fscd.schemas.config.data import LIST_ID, Data
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError


def draft(data: Data, folder: str, date_format: str | None = None) -> tuple[str, str]:
    """The text of a config in `folder`, and a few lines about it."""
    if not data.request and _holds_example_lists(data):
        data = data.but(request=LIST_ID)
    with tempfile.TemporaryDirectory() as work:
        examples = _examples(data, f"{work}/examples")
        transform.run(f"{work}/examples", f"{work}/encoded", drafting=True)
        fields = store.load(Encoding, f"{work}/encoded").fields
        statistics = store.load(Statistics, f"{work}/encoded")
        split, doubts = propose(f"{work}/examples", examples, date_format)

    about, names = _about(examples), {field.name for field in fields}
    summary = [
        f"Found {len(fields)} fields in {about}.",
        *(
            f"Took {name} for {'a' if own.kind == 'grade' else 'an'} {own.kind}. To count its "
            f"values from N up as a click, give --label '{name}>=N'."
            for name, own in examples.data.labels.items()
            if own != data.labels[name]
        ),
        *(f"Left out {draft_yaml.line(f'{n}: {why}')}" for n, why in statistics.left_out.items()),
        *(f"Review {name}: {why}" for name, why in statistics.review.items() if name in names),
        *statistics.notes,
        *doubts,
    ]
    found = draft_yaml.Found(examples.data.but(split=split), fields, statistics, about, doubts)
    return draft_yaml.config(found, folder), "\n".join(summary)


def _examples(data: Data, out: str) -> Examples:
    """Labels are first read as binary, which most are, so that the log is read only once."""
    try:
        example_gen.run(out, data)
    except InputError as error:
        try:
            retold = draft_labels.with_kinds(data)
        except InputError:
            retold = data
        if retold == data:
            raise error from None
        store.remove(out)
        example_gen.run(out, retold)
    return store.load(Examples, out)


def _about(examples: Examples) -> str:
    data, splits, parts = examples.data, examples.splits.values(), []
    if data.path:
        parts.append(f"{sum(own.rows for own in splits):,} rows")
        if data.labels[data.main_label].kind == "binary":
            totals = [own.labels[data.main_label] for own in splits]
            rate = sum(own.positives for own in totals) / sum(own.present for own in totals)
            parts.append(f"{rate:.1%} clicks")
    if data.candidates:
        lists = sum(own.requests for own in examples.lists.values())
        parts.append(f"{lists:,} lists of about {examples.lists['train'].usual_list:,.0f}")
    return ", ".join(parts)


def _holds_example_lists(data: Data) -> bool:
    reader = open_log(sources.data_files(data)[0].source, data)
    first = next(reader.tables([LIST_ID]), None) if reader.format == "tfrecord" else None
    return first is not None and LIST_ID in first[1].column_names
