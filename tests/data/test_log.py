import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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
        (b"PK\x03\x04\xff", "log.xlsx", "save it as CSV"),
        ('{"y": 1}\n\n{"y": 0,}\n', "log.jsonl", "line 3: this is not JSON"),
        ('[{"y": 1}]', "log.json", "line 1: this is not a JSON object"),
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
