import csv
import gzip
import io
import logging
import re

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


@pytest.mark.parametrize(
    "options", [{"delimiter": "::"}, {"encoding": "klingon"}, {"quoting": "odd"}]
)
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
    table = read(write(text.getvalue()), "raw", expected=["n"], quoting="double")
    assert [list(row) for row in zip(*table.values(), strict=True)] == rows


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("between", [0, 3, 9000])
@pytest.mark.parametrize("order", [1, -1], ids=["title last", "title first"])
def test_stray_quotes_never_swallow_rows(delimiter, between, order, write, read):
    titles = ["Up", '"Heroes', *["A rather long title"] * between, 'Twelve 12"', "Cars"]
    rows = [("y", "title"), *(("1", title) for title in titles)]
    path = write("".join(delimiter.join(row[::order]) + "\n" for row in rows))
    message = f"(?s)line 3: a quote opens .* line {4 + between},.*--quoting none"
    with pytest.raises(DeepcrossError, match=message):
        read(path, columns=["y"], expected=["y"])
    assert read(path, expected=["y"], quoting="none")["title"] == titles


@pytest.mark.parametrize(
    "rows",
    [
        '1\t"a\tb\n0\tc\td\n',
        '1\t"a\tb"\n',
        '1\t"a\tb\n0\tc\td"\n',
        '1\t"a\tb\n' + "0\tc\td\n" * 99 + '0\te"\tf\n',
    ],
    ids=["never closed", "closed in the row", "closed in another column", "in a later block"],
)
@pytest.mark.usefixtures("small_batches")
def test_any_trouble_with_a_stray_quote_names_the_flag(rows, write, read):
    path = write("y\tad\tsite\n0\ta\tb\n" + rows)
    with pytest.raises(DeepcrossError, match=r"(?s)line 3: .*--quoting none"):
        read(path, expected=["y"])
    assert read(path, expected=["y"], quoting="none")["ad"][:2] == ["a", '"a']


def test_a_cell_may_hold_line_breaks_and_delimiters(write, read):
    assert read(write('y,note\n1,"Hi\nBye, Ann"\n'))["note"] == ["Hi\nBye, Ann"]
    like_rows = write('y,note\n1,"a\n0,b"\n')
    assert read(like_rows, quoting="double")["note"] == ["a\n0,b"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"say \"hi\", ok"', 'say "hi", ok'),
        (r'"say \"hi\""', 'say "hi"'),
        (r'"5\" screen"', '5" screen'),
        (r'"size 5\""', 'size 5"'),
        (r'"a\", b\\"', 'a", b\\'),
        ('"two\nlines \\"a\\""', 'two\nlines "a"'),
    ],
)
@pytest.mark.parametrize("padding", ["", "  \n"], ids=["arrow", "csv"])
@pytest.mark.usefixtures("small_batches")
def test_sparks_escaped_quotes_need_their_flag(written, meant, padding, write, read):
    path = write("y,ad,path\n" + f"1,{written},C:\\new\n{padding}" * 30)
    with pytest.raises(DeepcrossError, match=r"(?s)line 2: .*--quoting backslash"):
        read(path, expected=["y"])
    table = read(path, expected=["y"], quoting="backslash")
    assert table == {"y": ["1"] * 30, "ad": [meant] * 30, "path": ["C:\\new"] * 30}


def test_a_backslash_is_plain_text_in_standard_csv(write, read):
    cells = ["a, C:\\", '{"name": "5\\" screen"}']
    text = io.StringIO()
    csv.writer(text).writerows([["y", "ad"], *([1, cell] for cell in cells)])
    assert read(write(text.getvalue()))["ad"] == cells


@pytest.mark.parametrize(
    "footer",
    [
        'Total: Search, --,100,"5,000"\nTotal: Display, --,0,0\nTotal: Account, --,120,"6,000"\n',
        ",Total,100,5000",
        "\nGrand total,,100,5000\n,,,\n©2024 An ad platform\n",
        "Total: Account,,100,5000\n" * 60,
    ],
    ids=["several", "second column", "notes", "longer than a block"],
)
@pytest.mark.usefixtures("small_batches")
def test_a_reports_title_and_totals_are_skipped(footer, write, read, caplog):
    title = 'Campaign report\n"March 1, 2024 - March 31, 2024"\nCampaign,Device,Clicks,Impr.\n'
    path = write(title + "Brand,Phone,2,100\n" * 50 + footer)
    with caplog.at_level(logging.INFO, "deepcross"):
        assert read(path, expected=["Clicks"])["Clicks"] == ["2"] * 50
    line = 54 + footer.startswith("\n")
    assert re.search(f"line {line}: .* is a row of totals", caplog.text)


@pytest.mark.usefixtures("small_batches")
def test_a_brand_named_total_is_data(write, read, caplog):
    brands = ["Esso"] * 300 + ["Total"] * 50 + ["Shell", "Total"]
    path = write("y,brand,year\n" + "".join(f"1,{brand},2024\n" for brand in brands))
    assert read(path)["brand"] == brands
    [warning] = caplog.messages
    assert 'line 353: "Total" may be a row of totals, but is read as data' in warning
