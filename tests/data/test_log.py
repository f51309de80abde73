import bz2
import datetime
import gzip
import json
import lzma
import os
import subprocess
import sys
import tarfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from deepcross._data import open_log
from deepcross._errors import DeepcrossError


def test_a_folder_is_read_in_sorted_order_without_hidden_files(write, read, tmp_path):
    write("y,ad\n0,c\n", "logs/b.csv")
    write("y,ad\n0,a\n", "logs/ad=zzz/part.csv")
    write("y,ad\n", "logs/aa.csv")
    write("", "logs/ab.csv")
    write("done", "logs/_SUCCESS")
    write(b"\xff\x00", "logs/.b.csv.crc")
    assert read(tmp_path / "logs")["ad"] == ["a", "c"]
    assert read(f"{tmp_path}/logs/**")["ad"] == ["a", "c"]
    assert read(f"{tmp_path}/logs/b*")["ad"] == ["c"]


def test_a_path_that_exists_is_not_a_glob(write, read):
    write("y,ad\n0,wrong\n", "log1.csv")
    assert read(write("y,ad\n0,right\n", "log[1].csv"))["ad"] == ["right"]


def test_each_file_has_its_own_format_and_column_order(write, read, tmp_path):
    pq.write_table(pa.table({"ad": ["d"], "y": [1]}), tmp_path / "misnamed.csv")
    files = [
        write("y,ad\n1,a\n", "z.csv"),
        write("AD;extra;y\nb;x;0\n", "a.csv"),
        write('{"ad": "c", "y": 0}', "m.txt"),
        tmp_path / "misnamed.csv",
    ]
    assert read(files) == {"y": ["1", "0", "0", "1"], "ad": ["a", "b", "c", "d"]}


def test_a_missing_column_is_named_with_its_file(write, read):
    files = [write("a,A\n1,2\n", "one.csv"), write("a,b\n1,2\n", "two.csv")]
    with pytest.raises(DeepcrossError, match=r'two\.csv has no column "A"'):
        read(files, columns=["A"])


def test_names_may_hold_quotes_and_punctuation(write, read):
    path = write('"a ""b""",x.y,drop table;\n1,2,3\n', "it's a log.csv")
    assert read(path) == {'a "b"': ["1"], "x.y": ["2"], "drop table;": ["3"]}


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "log.csv", "has no rows"),
        ("y,ad\n\n", "log.csv", "has no rows"),
        ("\n", "log.jsonl", "has no rows"),
        ("y,ad,ad\n1,a,b\n", "log.csv", 'has 2 columns named "ad"'),
        (b"PAR1\x15 and no more", "log.parquet", "is a damaged Parquet file"),
        (b"PK\x03\x04\xff", "log.xlsx", "Save a workbook as CSV"),
        ('{"y": 1}\n\n{"y": 0,}\n', "log.jsonl", "line 3: this is not JSON"),
        ('[\n  {"y": 1}\n]', "log.json", "starts with a JSON array"),
        ('{"y": 1}\n[0]', "log.json", "line 2: this is not a JSON object"),
        ("1," * 2000 + "1\n", "log.csv", "has 2,001 columns, and the limit is 2,000"),
        ("y,ad\n1," + "a" * 70_000 + "\n", "log.csv", "line 2, .* the limit is 65,536"),
        ("y,ad\n1,a\n1," + "a" * 3_000_000, "log.csv", "line 3: .* limit"),
        ("a" * 3_000_000, "log.csv", "line 1: the row is longer than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_a_clear_error(content, name, message, write, read):
    with pytest.raises(DeepcrossError, match=message):
        read(write(content, name))


def test_a_bad_source_gets_a_clear_error(write, tmp_path):
    write("y\n1\n", "clicks.csv")
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe")
    for source, message in [
        (tmp_path / "click.csv", 'no such file or folder.\nDid you mean "clicks.csv"'),
        (tmp_path / "empty", "holds no data files"),
        (tmp_path / "pipe", "not a regular file"),
        (np.zeros(3), r"shape \(3,\)"),
        (pl.LazyFrame({"a": [1]}), "LazyFrame"),
        (pd.DataFrame({"a": []}), "has no rows"),
    ]:
        with pytest.raises(DeepcrossError, match=message):
            open_log(source)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "frame"])
@pytest.mark.usefixtures("small_batches")
def test_batches_keep_the_order_and_can_be_repeated(form, tmp_path):
    frame = pd.DataFrame({"n": range(100, 300), "ad": "a"}, index=np.arange(200) ** 2)
    frame.to_csv(tmp_path / "csv", index=False)
    frame.to_json(tmp_path / "jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "parquet")
    log = open_log(frame if form == "frame" else tmp_path / form)
    assert log.columns == ["n", "ad"]
    for _ in range(2):
        batches = list(log.batches(["n"]))
        assert max(map(len, batches)) < 30
        assert np.concatenate([b.numbers("n") for b in batches]).tolist() == list(range(100, 300))
    assert sum(map(len, log.batches([]))) == 200


@pytest.mark.usefixtures("small_batches")
def test_json_keys_and_types_may_change_from_line_to_line(write, read):
    rows = [{"ad": 1}] * 99 + [{"ad": "x", "late": 2}]
    table = read(write("\n".join(map(json.dumps, rows)), "log.jsonl"))
    assert table == {"ad": ["1"] * 99 + ["x"], "late": [None] * 99 + ["2"]}


@pytest.mark.usefixtures("small_batches")
def test_a_json_key_past_the_search_is_reported_unless_expected(write, read, monkeypatch, caplog):
    monkeypatch.setattr("deepcross._data.readers.jsonl.KEY_SCAN_BYTES", 100)
    path = write('{"ad": 1}\n' * 99 + '{"late": 2}\n', "log.jsonl")
    assert read(path, expected=["late"])["late"][-1] == "2"
    assert not caplog.messages
    assert list(read(path)) == ["ad"]
    assert 'the key "late" first appears too late' in caplog.text


def test_frames_name_their_columns_with_text(read):
    assert read(pd.DataFrame({0: ["a"], 7: ["b"]})) == {"0": ["a"], "7": ["b"]}
    assert read(np.array([[1, 2], [3, 4]])) == {"c0": ["1", "3"], "c1": ["2", "4"]}


def test_the_package_needs_no_heavy_library():
    heavy = "{'torch', 'sklearn', 'numba', 'pandas', 'polars'}"
    code = f"import sys, deepcross._data; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


@pytest.mark.parametrize("pattern", ["", "/**/*.csv", "/*/*.csv", "/*", "/**"])
def test_a_glob_skips_unfinished_parts_as_a_folder_does(pattern, write, read, tmp_path):
    write("y,ad\n0,done\n", "_out/_day=1/part.csv")
    write("y,ad\n0,unfinished\n", "_out/_temporary/part.csv")
    write("y,ad\n0,unfinished\n", "_out/_day=1/_temporary/0/part.csv")
    assert read(f"{tmp_path}/_out{pattern}")["ad"] == ["done"]
    assert read(f"{tmp_path}/_out/_temp*/*.csv")["ad"] == ["unfinished"]


@pytest.mark.parametrize("path", ["", "table", "table/*/*.parquet", "table/day=1/part.parquet"])
@pytest.mark.parametrize(
    ("bookkeeping", "kind"),
    [
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/snap-1-1-a.avro", "Iceberg"),
    ],
)
def test_a_table_with_versions_is_refused_by_name(path, bookkeeping, kind, write, read, tmp_path):
    pq.write_table(pa.table({"y": [1]}), write("", "table/day=1/part.parquet"))
    assert read(tmp_path / path) == {"y": ["1"]}
    write("{}", f"table/{bookkeeping}")
    with pytest.raises(DeepcrossError, match=f"table is a table in the {kind} format"):
        read(tmp_path / path)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_archive_is_refused_by_name(mode, write, read, tmp_path):
    with tarfile.open(tmp_path / "logs", mode) as archive:
        archive.add(write("y,ad\n1,a\n"), "log.csv")
    with pytest.raises(DeepcrossError, match="logs is a tar archive"):
        read(tmp_path / "logs")


def test_other_binary_formats_are_refused_by_name(write, read, tmp_path):
    pyarrow.feather.write_feather(pa.table({"y": [1]}), tmp_path / "feather")
    pq.write_table(pa.table({"y": [1]}), tmp_path / "parquet")
    for content, name in [
        (bz2.compress(b"y\n1\n"), "bzip2"),
        (lzma.compress(b"y\n1\n"), "xz"),
        ((tmp_path / "feather").read_bytes(), "Feather"),
        (gzip.compress((tmp_path / "parquet").read_bytes()), "Parquet file inside gzip"),
    ]:
        with pytest.raises(DeepcrossError, match=name):
            read(write(content))
    assert read(write("ORCID,y\na,1\n")) == {"ORCID": ["a"], "y": ["1"]}


@pytest.mark.parametrize(
    "line",
    [
        "1 |user age:25 paris |ad a7",
        "-1 2.0 'row7|user u1",
        "1 1.0 row7|user u1 |ad a7",
        "1 | price:.23 sqft:.25",
        "0 |f 13:0.04 24:0.03",
        "|user u1 |ad a7",
    ],
)
def test_vowpal_wabbit_is_refused_by_name(line, write, read):
    path = write(f"{line}\n" * 3)
    with pytest.raises(DeepcrossError, match="Vowpal Wabbit"):
        read(path)
    assert len(read(path, delimiter="|", header=False)["c1"]) == 3


@pytest.mark.parametrize(
    "line", ["1|New York|a b", "1 | New York | 10:05", "1 5 a|b c", "1,a |b c,d", "1\ta |b c\td"]
)
def test_a_table_with_bars_is_not_vowpal_wabbit(line, write, read):
    assert len(read(write(f"{line}\n" * 3), header=False)["c1"]) == 3


def test_a_key_that_a_whole_json_part_omits_is_missing_there(write, read, tmp_path, caplog):
    write('{"y": 1, "ad": "a"}\n', "out/part-0.json")
    write('{"y": 0, "price": 2}\n', "out/part-1.json")
    write('{"y": 0, "AD": "c", "price": 3}\n', "out/part-2.json")
    table = read(tmp_path / "out")
    assert table == {"y": ["1", "0", "0"], "ad": ["a", None, "c"], "price": [None, "2", "3"]}
    assert 'part-0.json lacks the key "price"' in caplog.text
    with pytest.raises(DeepcrossError, match='has no column "site"'):
        read(tmp_path / "out", columns=["site"], expected=["site"])


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_times_keep_their_year(store_schema, read, tmp_path):
    times = [datetime.datetime(9999, 12, 31, 23, 59, 59), datetime.datetime(2024, 3, 15, 14, 30)]
    path = tmp_path / "log.parquet"
    table = pa.table({"until": times})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert read(path) == {"until": ["9999-12-31 23:59:59", "2024-03-15 14:30:00"]}


def test_a_parquet_type_that_arrow_lacks_is_refused_with_a_remedy(tmp_path):
    pl.DataFrame({"id": pl.Series([2**100], dtype=pl.Int128)}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(DeepcrossError, match="Int128, as text"):
        open_log(tmp_path / "a.parquet")
