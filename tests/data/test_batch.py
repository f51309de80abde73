import json
from datetime import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import inf, nan
from numpy.testing import assert_array_equal

from deepcross._data import open_log
from deepcross._errors import DeepcrossError


def batch_of(values):
    """A batch that holds the values in its one column, "x"."""
    [batch] = open_log(pa.table({"x": values})).batches(["x"])
    return batch


def test_every_source_gives_the_same_categories(tmp_path, read):
    frame = pd.DataFrame(
        {
            "gap": [1, None, 12_345_678_901_234],
            "fraction": [0.5, 1e-5, -0.0],
            "text": ["007", "NA", " 1e5 "],
            "flag": [True, False, True],
            "long": pd.array([2**53, None, 2**53 + 1], dtype="Int64"),
            "level": pd.Categorical(["a", None, ""]),
        }
    )
    frame.to_csv(tmp_path / "pandas.csv", index=False)
    frame.to_parquet(tmp_path / "log.parquet")
    table = pa.table(frame)
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    for source in [frame, frame.astype(object), table, pl.from_arrow(table), *tmp_path.iterdir()]:
        assert read(source) == {
            "gap": ["1", None, "12345678901234"],
            "fraction": ["0.5", "1e-05", "-0"],
            "text": ["007", "NA", "1e5"],
            "flag": ["true", "false", "true"],
            "long": ["9007199254740992", None, "9007199254740993"],
            "level": ["a", None, None],
        }, source


def test_pandas_types_read_the_same_as_their_csv(tmp_path, read):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-01-15", None]),
            "time": pd.to_datetime(["2024-01-15 10:30", "2024-01-15 11:00"]),
            "band": pd.cut([1, 7], [0, 5, 10]),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "sparse": pd.arrays.SparseArray([0, 3]),
            "single": np.array([0.1, 3], np.float32),
        }
    )
    frame.to_csv(tmp_path / "log.csv", index=False)
    assert read(frame) == read(tmp_path / "log.csv")


def test_long_ids_never_pass_through_a_float(write, read):
    ids = [2**53 + 1, 12345678901234567890123, 0.5, "a"]
    texts = list(map(str, ids))
    assert read(write("\n".join(json.dumps({"id": id}) for id in ids)))["id"] == texts
    assert read(np.array([ids], dtype=object).T)["c0"] == texts


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        ([r"\N", r" \N ", r"\Name", "N"], [None, None, r"\Name", "N"]),
        (pa.array([Decimal(0), Decimal(7)], pa.decimal128(38, 9)), ["0", "7"]),
        (["0E-18", "0E-9x"], ["0", "0E-9x"]),
        (pa.array([90, None], pa.duration("s")), ["90", None]),
        (pa.array([90 * 10**9, 10**8], pa.duration("ns")), ["90", "0.1"]),
        (
            pa.array([time(10), time(10, 0, 0, 500_000)], pa.time64("ns")),
            ["10:00:00", "10:00:00.5"],
        ),
    ],
)
def test_a_category_is_the_value_that_was_meant(cells, categories):
    assert batch_of(cells).categories("x").to_pylist() == categories


def test_bytes_that_are_not_text_leave_their_neighbours_alone(read):
    cells = [b"ad", b"\xff\x01", None]
    for source in (pa.table({"x": cells}), pd.DataFrame({"x": cells})):
        assert read(source)["x"] == ["ad", "ff01", None]


def test_polars_int128_keeps_every_digit(read):
    ids = pl.Series([2**100 + 1, None], dtype=pl.Int128)
    frame = pl.DataFrame({"id": ids, "ids": pl.Series([[1, 2], []], dtype=pl.List(pl.Int128))})
    assert read(frame, "lists") == {"id": [[str(2**100 + 1)], []], "ids": [["1", "2"], []]}


def test_ids_that_a_frame_has_rounded_get_a_warning(caplog):
    batch_of([2.0**53 - 1]).categories("x")
    assert not caplog.messages
    batch_of([2.0**53]).categories("x")
    assert "stored as floats" in caplog.text


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.none() | st.text(" 10.-aT", max_size=5) | st.just("TRUE"), min_size=2))
def test_a_category_does_not_depend_on_the_rest_of_its_batch(values):
    column = pa.array(values, pa.string())[1:]  # Sliced, so that the array has an offset.
    together = batch_of(column).categories("x")
    together.validate(full=True)
    alone = [batch_of(column[i : i + 1]).categories("x")[0].as_py() for i in range(len(column))]
    assert together.to_pylist() == alone
    assert batch_of(together).categories("x") == together


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", "-2.5", "1.6e18", "inf", "", None], [1, -2.5, 1.6e18, inf, nan, nan]),
        (["NA", "NaN", "null", "N/A", r"\N", " +3 ", "−1", "1e+2"], [nan] * 5 + [3, -1, 100]),
        (["--", " -- ", "\N{EM DASH}", "-1"], [nan, nan, nan, -1]),
        (pa.array([1500, -250, None], pa.duration("ms")), [1.5, -0.25, nan]),
        (pa.array([1_500_000_000], pa.duration("ns")), [1.5]),
        (["1,5", "1,250", "7", "1.234,5"], [1.5, 1.25, 7, 1234.5]),
        (["1,234.5", "1,250"], [1234.5, 1250]),
        (["1\u00a0234", "1'000"], [1234, 1000]),
        (["True", "false"], [1, 0]),
        ([True, None], [1, nan]),
        ([2**62 + 1, None], [2.0**62, nan]),
        ([Decimal("0.10"), None], [0.1, nan]),
        (pa.array([0.1, 1e30, None], pa.float32()), [0.1, 1e30, nan]),
        (pa.array([3, None], pa.float32()), [3, nan]),
        (pa.nulls(1), [nan]),
    ],
)
def test_numbers(cells, numbers):
    assert_array_equal(batch_of(cells).numbers("x"), np.array(numbers, float), strict=True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "1", "twelve"], '"twelve" is not a number'),
        (["1", "1", "12 kg"], '"12 kg" is not a number'),
        (["1", "1", "1,234"], "may be a decimal comma or a thousands separator"),
        (["1.5", "1", "2,5"], '"2,5" has a decimal comma, and "1.5" does not'),
        ([None, None, [1]], "expected a single value"),
    ],
)
def test_an_invalid_or_ambiguous_number_is_refused_with_its_row(cells, message):
    with pytest.raises(DeepcrossError, match=rf'row 2 \(counting from 0\), column "x".*{message}'):
        batch_of(cells).numbers("x")


def test_points_beside_decimal_commas_may_be_thousands(write, read):
    assert read(write("price;views\n2.5;1.200\n"), "numbers")["views"] == [1.2]
    with pytest.raises(DeepcrossError, match=r'line 2, column "views".* thousands separator'):
        read(write("price;views\n2,5;1.200\n"), "numbers")


@pytest.mark.parametrize(
    "cells",
    [
        ["comedy | 1.0", "crime|", "", None],
        [["comedy", "1"], [" crime", None, ""], [], None],
        pa.array([["x"], ["comedy|1"], ["crime"], [], None], pa.large_list(pa.large_string()))[1:],
    ],
)
def test_lists_hold_whole_canonical_tokens(cells):
    lists = batch_of(cells).lists("x")
    assert lists.type == pa.list_(pa.string())
    assert lists.to_pylist() == [["comedy", "1"], ["crime"], [], []]


def test_lists_and_single_values_may_share_a_column(write, read):
    values = [[1, "a"], "b|c", 7, None]
    for source in (
        write("\n".join(json.dumps({"x": value}) for value in values)),
        pd.DataFrame({"x": values}),
    ):
        assert read(source, "lists")["x"] == [["1", "a"], ["b", "c"], ["7"], []]


def test_a_list_past_the_limit_is_refused():
    assert len(batch_of([[1] * 1000]).lists("x").values) == 1000
    with pytest.raises(DeepcrossError, match=r"row 1 .* 1,001 items"):
        batch_of([[1], [1] * 1001]).lists("x")


def test_raw_keeps_what_was_read(write, read):
    assert read(write("y,ad\n1.0, a\n"), "raw") == {"y": ["1.0"], "ad": [" a"]}
    assert batch_of([1.0]).raw("x") == pa.array([1.0])
