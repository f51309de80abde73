"""Large cells, such as long lists, make batches and samples shorter and not larger."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deepcross._data import open_log
from deepcross._data.schema.sample import take_samples
from deepcross._data.values.categories import to_lists
from deepcross._data.values.objects import from_objects

ROWS, BUDGET = 2000, 1 << 20
CELLS = {"lists": [np.zeros(500)] * ROWS, "text": [f"{n:4000}" for n in range(ROWS)]}


@pytest.mark.parametrize("cells", CELLS)
@pytest.mark.parametrize("source", ["parquet", "pandas", "arrow"])
def test_batches_and_samples_are_bounded_in_bytes(cells, source, tmp_path, monkeypatch):
    monkeypatch.setattr("deepcross._data.limits.BATCH_BYTES", BUDGET)
    monkeypatch.setattr("deepcross._data.schema.sample._SAMPLE_BYTES", 2 * BUDGET)
    columns = {"id": range(ROWS), "a.b": CELLS[cells]}
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    sources = {
        "parquet": tmp_path / "log.parquet",
        "pandas": pd.DataFrame(columns),
        "arrow": pa.table(columns),
    }
    log = open_log(sources[source])
    batches = list(log.batches(log.columns))
    assert [n for batch in batches for n in batch.raw("id").to_pylist()] == list(range(ROWS))
    assert BUDGET / 2 < max(batch.raw("a.b").nbytes for batch in batches) < 1.1 * BUDGET
    assert take_samples(log, log.columns, labelled=False)["a.b"].rows < ROWS / 2
    assert len(list(log.batches(["id"]))) == 1


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        ([np.float32([0.1, 2]), np.nan, None], [["0.1", "2"], [], []]),
        ([[2**53 + 1, 0.5]], [["9007199254740993", "0.5"]]),
        ([["a", None], "bc"], [["a"], ["bc"]]),
        ([[0.5, True], ["x"]], [["0.5", "true"], ["x"]]),
        ([[0.5, True]], [["0.5", "true"]]),
        ([np.float32([0.1]), np.float64([0.1])], [["0.1"], ["0.1"]]),
        ([[0.5], 2.5], [["0.5"], ["2.5"]]),
    ],
)
def test_python_lists_keep_their_items(cells, wanted):
    assert to_lists(from_objects(cells)).to_pylist() == wanted


REPEATED = "a" * 4000


@pytest.mark.parametrize(
    "cell",
    [REPEATED, [REPEATED[:200]] * 20, {"inner": {"text": REPEATED}}],
    ids=["text", "list", "record"],
)
@pytest.mark.parametrize("row_group_size", [ROWS // 2, 10 * ROWS])
def test_a_small_parquet_file_may_hold_large_cells(cell, row_group_size, tmp_path, monkeypatch):
    monkeypatch.setattr("deepcross._data.limits.BATCH_BYTES", BUDGET)
    path = tmp_path / "log.parquet"
    table = pa.table({"a": [None] * ROWS + [cell] * 9 * ROWS})
    pq.write_table(table, path, row_group_size=row_group_size)
    assert path.stat().st_size < BUDGET
    batches = list(open_log(path).batches(["a"]))
    assert sum(map(len, batches)) == 10 * ROWS
    assert max(batch.raw("a").nbytes for batch in batches) < 1.2 * BUDGET


@pytest.mark.parametrize(("header", "line"), [("a\n", "%s\n"), ("", '{"a": "%s"}\n')])
def test_text_batches_are_bounded_in_bytes(header, line, write, monkeypatch):
    monkeypatch.setattr("deepcross._data.readers.text.BATCH_BYTES", BUDGET)
    path = write(header + line % "b" * ROWS + line % REPEATED * ROWS)
    batches = list(open_log(path, expected=["a"]).batches(["a"]))
    assert sum(map(len, batches)) == 2 * ROWS
    assert max(batch.raw("a").nbytes for batch in batches) < 1.1 * BUDGET
