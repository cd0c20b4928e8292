"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import resource

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fscd.components.io import delimited, readers, shuffle, store
from fscd.components.io.sources import Source
from fscd.pipeline import load_config
from fscd.schemas.artifacts import Examples
from fscd.schemas.config.data import Dialect
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared
from tests import support
from tests.support import encoded_rows, prepare

HEADER = ["city", "price", "note", "click"]
ROWS = [
    [
        ["Köln", "NA", "007"][i % 3],
        f"{i % 7}.5" if i % 11 else "",
        ['a, "b"', "c\nd", "e;f"][i % 5 % 3],
        i // 3 % 2,
    ]
    for i in range(120)
]
FIELDS = {
    "city": {"kind": "categorical"},
    "price": {"kind": "numeric"},
    "note": {"kind": "categorical"},
}


def text(rows=ROWS, header=HEADER, lineterminator="\n", **dialect):
    out = io.StringIO()
    csv.writer(out, lineterminator=lineterminator, **dialect).writerows(
        [header, *rows] if header else rows
    )
    return out.getvalue()


def changed(column, change):
    return [
        [change(cell) if index == column else cell for index, cell in enumerate(row)]
        for row in ROWS
    ]


def labelled(no, yes):
    return text(changed(3, lambda click: yes if click else no))


def prepared(folder, content, fields=FIELDS, **data):
    (folder / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    return prepare(folder / "log", folder, fields, **data)


def result(folder):
    return [(f.name, f.keys, f.edges) for f in store.load(Encoding, folder).fields], encoded_rows(
        folder
    )


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return result(prepared(tmp_path_factory.mktemp("clean"), text()))


def test_the_clean_file_is_read_exactly(clean):
    city, note, price = clean[0]
    assert (set(city[1]), set(note[1])) == ({"Köln", "NA", "007"}, {'a, "b"', "c\nd", "e;f"})
    assert price[2] == [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5]
    assert sum(len(part["city"]) for part in clean[1].values()) == 120


SAME = {
    "semicolons": (text(delimiter=";"), {}),
    "tabs": (text(delimiter="\t"), {}),
    "pipes": (text(delimiter="|"), {}),
    "another separator": (text(delimiter="^"), {"separator": "^"}),
    "all quoted": (text(quoting=csv.QUOTE_ALL), {}),
    "byte-order mark and CRLF": ("\ufeff" + text(lineterminator="\r\n"), {}),
    "gzip": (gzip.compress(text().encode()), {}),
    "empty rows": (text([[], *ROWS[:50], [""] * 4, ["  "], *ROWS[50:], [], [""] * 4]), {}),
    "a title": ("Export of click data, May\n\n" + text(), {}),
    "a padded title": (
        "click report;;;\r\n;;;\r\n" + text(delimiter=";", lineterminator="\r\n"),
        {},
    ),
    "Excel's separator line": ("sep=;\n" + text(delimiter=";"), {}),
    "spaces": (text(changed(0, " {} ".format), [f" {name} " for name in HEADER]), {}),
    "an empty last column": (text([[*row, ""] for row in ROWS], [*HEADER, ""]), {}),
    "no final line break": (text().rstrip("\n"), {}),
    "no header": (text(header=None), {"columns": HEADER}),
    "yes and no": (labelled("no", "Yes"), {}),
    "true and false": (labelled("FALSE", "TRUE"), {}),
    "minus one": (labelled("-1", "+1"), {}),
    "float labels": (labelled("0.0", "1.0"), {}),
    "a named label": (labelled("- 50000.", "50000+."), {"positive": "50000+."}),
    "a marker": (text(changed(1, lambda price: price or "?")), {"missing": "?"}),
    "decimal commas": (
        text(changed(1, lambda p: p.replace(".", ",")), delimiter=";"),
        {"decimal": ","},
    ),
    "cp1252": (text().encode("cp1252"), {"encoding": "cp1252"}),
    "UTF-16": (text(delimiter="\t").encode("utf-16"), {"encoding": "utf-16"}),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_result(name, clean, tmp_path):
    content, data = SAME[name]
    assert result(prepared(tmp_path, content, **data)) == clean


def plain(line_5):
    return "\n".join(
        ["city,price,note,click", *(line_5 if i == 3 else f"x,{i},n,{i % 2}" for i in range(200))]
    )


REFUSED = {
    "a short row": (plain("x,1,0"), {}, r"log, line 5: 3 cells, but there are 4"),
    "a long row": (plain("x,1,n,0,9"), {}, r"log, line 5: 5 cells"),
    "a stray quote": (plain('x,1,"n,0'), {}, r"log, line 5: a stray quote"),
    "text for a number": (
        plain("x,cheap,n,0"),
        {},
        r"row 4 \(line 5\), column 'price': 'cheap' .* data.missing",
    ),
    "a decimal comma": (plain('x,"1,5",n,0'), {}, r"'1,5' is not a number.*data.decimal"),
    "thousands": (plain("x,1.234,n,0"), {"decimal": ","}, r"line 5.*'1.234' is ambiguous"),
    "no label": (plain("x,1,n,"), {}, r"row 4 \(line 5\), column 'click': the label is missing"),
    "an odd label": (plain("x,1,n,maybe"), {}, r"line 5.*'maybe'.*more than two values"),
    "unknown labels": (labelled("skip", "tap"), {}, r"line 2.*'skip'.*data.positive"),
    "three labels": (plain("x,1,n,-1"), {}, r"line 5.*third value"),
    "a wrong positive": (text(), {"positive": "clicked"}, r"data.positive: no row has 'clicked'"),
    "one class": (labelled(0, 0), {}, "only one class"),
    "a bad weight": (
        plain("x,0,n,0").replace("x,0,", "x,7,", 1),
        {"weight": "price"},
        r"line 5.*not a positive number",
    ),
    "an empty split": (
        plain("x,1,n,0"),
        {"split": {"column": "price", "validation_from": 99, "test_from": 999}},
        "test split is empty",
    ),
    "no rows": (text([]), {}, "holds no rows"),
    "an empty file": ("", {}, "holds no rows"),
    "a truncated gzip": (
        gzip.compress(plain("x,1,n,0").encode())[:-30],
        {},
        "log can't be read.*[Tt]runcated",
    ),
    "a truncated Parquet file": (b"PAR1" + b"\1" * 50, {}, "log can't be read.*truncated"),
    "a legacy encoding": (text().encode("cp1252"), {}, "not utf-8 text.*data.encoding"),
    "a legacy byte late in the file": (
        (plain("x,1,n,0") * 1 + "\nx,1,n,0" * 9000 + "\né,1,n,0").encode("cp1252"),
        {},
        "data.encoding",
    ),
    "UTF-16": (text().encode("utf-16"), {}, "data.encoding"),
    "a workbook": (b"PK\x03\x04" + bytes(20), {}, "Save it as CSV"),
    "no header": (text(header=None), {}, "no column 'click'.*data.columns"),
    "a misspelt column": (text(), {"request": "citty"}, "data.request: .* Did you mean 'city'"),
    "a name twice": (
        text(header=["city", "city", "note", "click"]),
        {},
        "more than one column is named 'city'",
    ),
    "a large cell": (plain(f"{'x' * 2**20}y,1,n,0"), {}, r"line 5.*more than 1,048,576 bytes"),
    "too many columns": (",".join(["click", *map(str, range(10_000))]), {}, "The limit is 10,000"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_clear_refusal(name, tmp_path):
    content, data, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, content, **data)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(readers, "PIECE_BYTES", 400)
    monkeypatch.setattr(delimited, "_SCAN_BYTES", 37)


@pytest.mark.parametrize("start", ["", "\ufeff", "Exported today\n\n"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n\r\n"])
def test_a_large_file_is_read_in_pieces_that_never_cut_a_quoted_cell(
    start, line_end, clean, small_pieces, tmp_path
):
    assert result(prepared(tmp_path, start + text(lineterminator=line_end))) == clean
    assert len(readers.Reader(Source(str(tmp_path / "log")), Dialect(), HEADER).pieces()) > 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,cheap,n,0", r"row 401 \(line 403\), column 'price': 'cheap'"),
        ("x,1,n,", r"row 401 \(line 403\), column 'click'"),
        ("x,1,0", "line 403: 3 cells"),
        ('x,1,"n,0', "line 403: a stray quote"),
    ],
)
def test_a_fault_in_a_later_piece_has_its_place_in_the_whole_file(
    row, message, small_pieces, tmp_path
):
    rows = "x,1,n,0\nx,2,n,1\n" * 100
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, f"{','.join(HEADER)}\n{rows}\n{rows}{row}\n{rows}")


def test_long_texts_make_smaller_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "RANGE_CELLS", 1000)
    parts = []
    for size in (1, 1000):
        prepared(tmp_path, text(changed(2, lambda note, size=size: note * size)))
        parts.append(store.load(Examples, f"{tmp_path}/examples").splits["train"].parts)
    assert len(parts[0]) == 1 < len(parts[1])


def test_a_list_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"'note'.*more than 10,000 values"):
        prepared(tmp_path, plain(f"x,1,{'a|' * 10_001},0"), {"note": {"kind": "multi"}})


def test_an_endless_row_is_refused_under_a_memory_cap(tmp_path):
    endless = gzip.compress(b"x" * 2**24) * 512  # 8 GiB
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(b"a,click\n") + endless)
    config = support.write_config(
        {"data": {"path": "log.csv.gz", "label": "click"}}, tmp_path / "c.yaml"
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))

    done = support.fscd("run", config, "--output", tmp_path / "out", status=2, preexec_fn=cap)
    assert "line 2: a row is past the 4 MiB limit" in done.stderr


@pytest.mark.parametrize(
    ("values", "wire", "keys"),
    [
        (["007", "7", "07"], "bytes", None),
        (["1e5", "100000"], "bytes", None),
        (["9007199254740993", "9007199254740992", "-9223372036854775807"], "int64", None),
        (["18446744073709551615", "18446744073709551614", "9223372036854775808"], "bytes", None),
        (["NA", "-", "?", "none"], "bytes", None),
        (["9.0", "9", "10.00"], "int64", ["9", "10"]),
    ],
)
def test_ids_stay_exact(values, wire, keys, tmp_path):
    rows = [[value, click] for value in values for click in (0, 1)] * 40
    [field] = store.load(
        Encoding, prepared(tmp_path, text(rows, ["id", "click"]), {"id": {}})
    ).fields
    assert (field.kind, field.wire, set(field.keys)) == ("categorical", wire, set(keys or values))


def test_shards_of_any_format_type_and_column_order_make_one_table(tmp_path):
    log = tmp_path / "log"
    for folder in ("day=1", "day=2", "day=3/_temporary"):
        (log / folder).mkdir(parents=True)
    pq.write_table(
        pa.table({"id": [2**53 + 1, 5], "click": [True, False]}), log / "day=1/a.parquet"
    )
    pq.write_table(pa.table({"click": [1, 0], "id": [5.0, None]}), log / "day=2/b.parquet")
    (log / "day=3/part-0000").write_text("id,click\nx,1\n5,0\n")
    for name in (
        "_SUCCESS",
        "day=1/.a.parquet.crc",
        "day=1/a.parquet.md5",
        "day=3/_temporary/part-1",
    ):
        (log / name).write_text("not data")
    for name, path in [("folder", log), ("glob", log / "day=*")]:
        splits = support.ingest(path, tmp_path / name, split={"column": "day"})
        assert [set(own["id"]) for own in splits.values()] == [
            {"9007199254740993", "5"},
            {"5", None},
            {"x", "5"},
        ]


def test_a_field_that_one_shard_lacks_is_refused(tmp_path):
    (tmp_path / "log").mkdir()
    (tmp_path / "log/a.csv").write_text(text())
    (tmp_path / "log/b.csv").write_text(text([row[1:] for row in ROWS], HEADER[1:]))
    with pytest.raises(InputError, match=r"'city' can't be used, since it is absent from .*b.csv"):
        prepare(tmp_path / "log", tmp_path, FIELDS)


def test_a_truncated_tfrecord_is_refused(tmp_path):
    support.write_tfrecord(pa.table({"x": range(50), "click": [0, 1] * 25}), tmp_path / "whole")
    with pytest.raises(InputError, match=r"log, after row .*truncated"):
        prepared(tmp_path, (tmp_path / "whole").read_bytes()[:-9], None)


WORDS = st.text(
    st.characters(codec="utf-8", exclude_characters="\0\ufeff|"), min_size=1, max_size=5
).filter(lambda word: word == word.strip())


@settings(max_examples=12)
@given(
    st.lists(WORDS, min_size=4, max_size=4, unique=True).filter(lambda names: "click" not in names),
    st.lists(
        st.tuples(
            WORDS | st.none(),
            st.integers(-(2**63) + 1, 2**63 - 1) | st.none(),
            st.floats(-1e6, 1e6, width=32) | st.none(),
            st.lists(WORDS, max_size=3),
        ),
        min_size=3,
        max_size=10,
    ),
)
def test_a_table_gives_the_same_rows_from_csv_parquet_and_tfrecord(tmp_path_factory, names, rows):
    folder = tmp_path_factory.mktemp("formats")
    rows = [(*row, click) for row in [*rows, ("w", 1, 0.5, ["a", "b"])] for click in (0, 1)] * 20
    table = pa.table(dict(zip([*names, "click"], zip(*rows, strict=True), strict=True)))
    pq.write_table(table, folder / "parquet")
    support.write_tfrecord(table, folder / "tfrecord", "GZIP")
    joined = [[*row[:3], "|".join(row[3]), row[4]] for row in rows]
    (folder / "csv").write_bytes(text(joined, [*names, "click"], lineterminator="\r\n").encode())

    kinds = ["categorical", "categorical", "numeric", "multi"]
    fields = {name: {"kind": kind} for name, kind in zip(names, kinds, strict=True)}
    found = [
        result(prepare(folder / form, folder / f"{form}-out", fields))
        for form in ("csv", "parquet", "tfrecord")
    ]
    assert found[0] == found[1] == found[2]
    keys = {name: set(own) for name, own, _ in found[0][0]}
    assert keys[names[0]] == {row[0] for row in rows} - {None}
    assert keys[names[1]] == {str(row[1]) for row in rows} - {"None"}


def test_the_field_list_as_a_spreadsheet_saves_it(tmp_path):
    content = "\ufeffMy fields;;;\r\n Name ;Kind;side;compute\r\n"
    content += '"a;b";Numeric; user ;2\r\n;;;\r\nc;;;\r\n'
    (tmp_path / "fields.csv").write_bytes(content.encode())
    config = load_config(
        {"data": {"path": "x", "label": "y"}, "fields": str(tmp_path / "fields.csv")}
    )
    assert config.fields == {
        "a;b": Declared(kind="numeric", side="user", compute=2),
        "c": Declared(),
    }


def test_a_field_list_may_have_remarks_but_no_misspelt_setting(tmp_path):
    settings = {"data": {"path": "x", "label": "y"}, "fields": str(tmp_path / "fields.csv")}
    (tmp_path / "fields.csv").write_text(
        "name,Remarks,side,owner,\na,ask Li,user,ads,\n,total,,,\n"
    )
    assert load_config(settings).fields == {"a": Declared(side="user")}
    (tmp_path / "fields.csv").write_text("name,compte\na,complex\n")
    with pytest.raises(InputError, match="Did you mean 'compute'"):
        load_config(settings)
