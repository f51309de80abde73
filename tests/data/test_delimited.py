import csv
import gzip
import io
import logging

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from deepcross._data import Label, open_log
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError

CLEAN = "click,city,price\n1,São Paulo,2.5\n0,Oslo,\n0,Oslo,4\n"
TABLE = {
    "click": ["1", "0", "0"],
    "city": ["São Paulo", "Oslo", "Oslo"],
    "price": ["2.5", None, "4"],
}
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "hive": CLEAN.replace(",", "\x01"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted after a space": CLEAN.replace(",Oslo", ', "Oslo"'),
    "title": "Clicks, by city\n\n" + CLEAN,
    "padded title": "Clicks,,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("expected", [[], ["click"]])
@pytest.mark.parametrize("variant", VARIANTS)
def test_common_variants_read_like_the_clean_file(variant, expected, write, read):
    assert read(write(VARIANTS[variant]), expected=expected) == TABLE


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(encoding, write, read):
    path = write(CLEAN.encode(encoding))
    with pytest.raises(DeepcrossError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding) == TABLE


def test_a_late_undecodable_byte_is_reported_by_line(write, read):
    path = write(b"y,ad\n" + b"1,abcdefghijklmnopq\n" * 60_000 + b"0,\xe9\n")
    with pytest.raises(DeepcrossError, match=r"(?s)line 60002: .*--encoding"):
        read(path)


@pytest.mark.parametrize(
    ("text", "expected", "columns"),
    [
        ("1,a\n0,b\n", [], ["c0", "c1"]),
        ("1,,,\n0,a,b,2\n1,c,d,3\n", ["c0"], ["c0", "c1", "c2", "c3"]),
        ("yes,c0\nno,c1\n", ["c0"], ["c0", "c1"]),
        ("0,1,5\n1,2,7\n", ["0"], ["c0", "c1", "c2"]),
        ("0,1,2\n1,2,7\n", ["0"], ["0", "1", "2"]),
        ("c1,c0\na,b\n", ["c0", "c1"], ["c1", "c0"]),
        ("y,2023,2024\n1,5,6\n", ["y"], ["y", "2023", "2024"]),
        ("ad,site\na,b\nc,d\n", [], ["ad", "site"]),
        (",y\n0,1\n1,0\n", [], ["unnamed_0", "y"]),
        ("tags\na|b\nc|d\n", ["tags"], ["tags"]),
        ("home city\nNew York\nSan Jose\n", ["home city"], ["home city"]),
        ("y,tags\n1,a;b;c\n0,d;e;f\n", [], ["y", "tags"]),
        ("1,5;2,5\n3,5;4,5\n", [], ["c0", "c1"]),
        ("y x\n1 2\n0 3\n", [], ["y", "x"]),
        (" Click ,User ID\n1,2\n", ["click", "user_id"], ["click", "user_id"]),
    ],
)
def test_columns_are_found(text, expected, columns, write):
    assert open_log(write(text), expected=expected).columns == columns


def test_the_dialect_can_be_given(write, read):
    path = write("a:b\n1:2\n")
    assert read(path, delimiter=":", header=False) == {"c0": ["a", "1"], "c1": ["b", "2"]}
    assert read(write("1,2\n3,4\n"), header=True) == {"1": ["3"], "2": ["4"]}


@pytest.mark.parametrize("options", [{"delimiter": "::"}, {"encoding": "klingon"}])
def test_an_impossible_dialect_is_refused(options):
    with pytest.raises(DeepcrossError, match=f"--{next(iter(options))}"):
        Dialect(**options)


def test_the_dialect_is_reported_once(write, caplog):
    path = write("1\ta\n0\tb\n")
    with caplog.at_level(logging.INFO, "deepcross"):
        log = open_log(path)
        for _ in range(2):
            list(log.batches(["c0"]))
    assert caplog.messages == [f"{path}: tab-separated, no header (the columns are c0 to c1)"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,a,extra", "line 1 has 2 cells, and this has 3"),
        ("1", "line 1 has 2 cells, and this has 1"),
        ('1,"a', "a quote opens a cell and does not close it"),
        ('1, "a', "a quote opens a cell and does not close it"),
        ('1,"a\n0,"b', "a quote opens a cell and does not close it"),
        ("y,ad", "the header appears again"),
        ("\ufeffy,ad", "the header appears again"),
    ],
)
@pytest.mark.usefixtures("small_batches")
def test_a_broken_row_is_reported_by_line(row, message, write, read):
    path = write("y,ad\n" + "0,b\n" * 98 + row + "\n" + "0,b\n" * 50)
    with pytest.raises(DeepcrossError, match=f"log.csv, line 100: {message}"):
        read(path, expected=["y"])


@pytest.mark.usefixtures("small_batches")
def test_lines_are_counted_as_an_editor_counts_them(write, read):
    path = write("Title\nnote,x\n" + '"two\nlines",1\n\n' * 40 + "a,oops\n")
    with pytest.raises(DeepcrossError, match='line 123, column "x": "oops" is not a number'):
        read(path, "numbers", ["x"], expected=["x"])


def test_quotes_inside_a_cell_are_text(write, read):
    assert read(write('y,size\n1,5" screen\n0,7" screen\n'))["size"] == ['5" screen', '7" screen']


def test_a_blank_line_among_single_values_is_a_missing_one(write, read):
    assert read(write("x\n1\n\n2\n")) == {"x": ["1", None, "2"]}


def test_rows_of_bare_delimiters_are_skipped_only_where_rows_have_labels(write, read, caplog):
    path = write("y,ad\n1,a\n,\n0,b\n,c\n")
    assert read(path)["ad"] == ["a", None, "b", "c"]
    [batch] = open_log(path).batches(["y"], labelled=True)
    assert batch.categories("y").to_pylist() == ["1", "0", None]
    with pytest.raises(DeepcrossError, match=r"line 5, .* the label is empty"):
        batch.labels(Label("y"))
    assert caplog.messages == [
        f"{path}, line 3: the row is empty. Such rows are {outcome}."
        for outcome in ("kept, with every value missing", "skipped")
    ]


def test_a_truncated_archive_is_refused(write, read):
    packed = gzip.compress("".join(f"{n},a\n" for n in range(5000)).encode())
    with pytest.raises(DeepcrossError, match="cannot be read to its end"):
        read(write(packed[:-200]))


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    rows=st.lists(st.lists(st.text('a1é,;\t"\n|', max_size=6), min_size=2, max_size=2), min_size=1),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
@pytest.mark.usefixtures("small_batches")
def test_any_written_table_round_trips(rows, delimiter, quoting, write, read):
    rows = [[str(number), *row] for number, row in enumerate(rows * 10)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["n", "u", "v"], *rows])
    table = read(write(text.getvalue()), "raw", expected=["n"])
    assert [list(row) for row in zip(*table.values(), strict=True)] == rows
