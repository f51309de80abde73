"""Tables that deltalake wrote, against the rows that were put in them."""

import datetime
import json
import sys

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from deepcross._data import open_log
from deepcross._data.selection import parts_in
from deepcross._data.window import Window
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError


@pytest.fixture
def table(tmp_path):
    return tmp_path / "table"


def rows_of(columns):
    return sorted(zip(*columns.values(), strict=True), key=lambda row: int(row[0]))


def test_only_the_current_version_is_read(table, read):
    write_deltalake(table, pa.table({"n": [1, 2], "ad": ["old", "old"]}))
    write_deltalake(table, pa.table({"n": [3, 4], "ad": ["a", "b"]}), mode="overwrite")
    DeltaTable(table).create_checkpoint()
    write_deltalake(table, pa.table({"n": [5, 6], "ad": ["c", "d"]}), mode="append")
    DeltaTable(table).delete("n = 4")
    DeltaTable(table).update(new_values={"ad": "new"}, predicate="n = 6")
    assert len(list(table.glob("*.parquet"))) > 2
    assert rows_of(read(table)) == [("3", "a"), ("5", "c"), ("6", "new")]
    assert read(table.parent) == read(table)


def test_partitions_are_columns_of_their_own_types(table, read):
    day = datetime.date(2024, 3, 15)
    sites = ["a b", "c/d=e", "100%20", "é", None]
    rows = {"n": range(5), "site": sites, "slot": [7, 7, 8, None, 8], "date": [day] * 5}
    write_deltalake(table, pa.table(rows), partition_by=["date", "site", "slot"])
    found = read(table)
    assert list(found) == ["n", "site", "slot", "date"]
    slots = ["7", "7", "8", None, "8"]
    assert rows_of(found) == list(zip("01234", sites, slots, ["2024-03-15"] * 5, strict=True))


def test_a_column_that_was_added_later_is_missing_before(table, read):
    write_deltalake(table, pa.table({"n": [1]}))
    write_deltalake(table, pa.table({"n": [2], "ad": ["a"]}), mode="append", schema_mode="merge")
    assert rows_of(read(table)) == [("1", None), ("2", "a")]


@pytest.mark.parametrize("time", ["", "date", "ts"])
def test_a_window_opens_no_other_partition(time, table, read):
    days = [datetime.date(2024, 3, day) for day in (14, 15, 16)]
    rows = {"n": [1, 2, 3], "date": days, "ts": [f"{day} 12:00" for day in days]}
    write_deltalake(table, pa.table(rows), partition_by=["date"])
    for file in table.glob("date=2024-03-1[46]/*"):
        file.unlink()
    window = Window.parse("2024-03-15", "2024-03-16", time=time)
    assert read(parts_in(window, [table], Dialect()))["n"] == ["2"]
    with pytest.raises(DeepcrossError, match="lacks its file date=2024-03-14"):
        open_log(table)


@pytest.mark.parametrize("path", ["day=1", "*/*.parquet", "**/*.parquet"])
def test_a_part_of_a_table_is_refused(path, table):
    write_deltalake(table, pa.table({"n": [1], "day": [1]}), partition_by=["day"])
    with pytest.raises(DeepcrossError, match="Name the table itself"):
        open_log(table / path)


def test_deletion_vectors_are_refused(table):
    write_deltalake(
        table, pa.table({"n": [1]}), configuration={"delta.enableDeletionVectors": "true"}
    )
    with pytest.raises(DeepcrossError, match="with deletion vectors"):
        open_log(table)


def test_column_mapping_is_refused(table):
    write_deltalake(table, pa.table({"n": [1]}))
    [commit] = table.glob("_delta_log/*.json")
    actions = {
        k: v for line in commit.read_text().splitlines() for k, v in json.loads(line).items()
    }
    schema = json.loads(actions["metaData"]["schemaString"])
    mapping = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "col-1"}
    schema["fields"][0]["metadata"] = mapping
    actions["metaData"]["schemaString"] = json.dumps(schema)
    actions["metaData"]["configuration"] = {"delta.columnMapping.mode": "name"}
    actions["protocol"] = {"minReaderVersion": 2, "minWriterVersion": 5}
    commit.write_text("\n".join(json.dumps({kind: action}) for kind, action in actions.items()))
    with pytest.raises(DeepcrossError, match="with column mapping"):
        open_log(table)


def test_an_emptied_or_damaged_table_is_an_error(table, monkeypatch):
    write_deltalake(table, pa.table({"n": [1]}))
    DeltaTable(table).delete()
    with pytest.raises(DeepcrossError, match="holds no data files"):
        open_log(table)
    min(table.glob("_delta_log/*.json")).write_text("{half")
    with pytest.raises(DeepcrossError, match="cannot read the Delta table"):
        open_log(table)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(DeepcrossError, match='Install the "delta" extra'):
        open_log(table)
