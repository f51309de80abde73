import csv
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def write_with(path, name, values):
    """The first rows of new.csv, with one more column."""
    table = pa.table(pd.read_csv("new.csv", nrows=len(values))).append_column(name, [values])
    pq.write_table(table.replace_schema_metadata(), path)


def test_rows_keep_their_order_across_files_and_need_no_label(deepcross):
    deepcross("predict model new.csv --out whole.csv --keep ad_id")
    frame = pd.read_csv("new.csv").drop(columns="click").iloc[::-1, ::-1]
    frame[:1].to_csv("first.tsv", sep="\t", index=False)
    frame[1:].to_parquet("rest.parquet")
    result = deepcross("predict model first.tsv rest.parquet --out parts.csv --keep ad_id")
    header, *rows = rows_of("parts.csv")
    assert header == ["ad_id", "probability"]
    assert [row[0] for row in rows] == list(map(str, frame.ad_id))
    assert rows == rows_of("whole.csv")[:0:-1]
    assert result.out == ""


def test_parquet_holds_the_same_scores_and_keeps_types(deepcross):
    write_with("typed.parquet", "row", [2**53 + 1, None])
    for out in ("scores.parquet", "scores.csv"):
        deepcross(f"predict model typed.parquet --out {out} --keep row")
    ids, scores = zip(*rows_of("scores.csv")[1:], strict=True)
    assert ids == ("9007199254740993", "")
    expected = {"row": [2**53 + 1, None], "probability": list(map(float, scores))}
    assert pq.read_table("scores.parquet").to_pydict() == expected


def test_a_kept_column_may_change_type_only_if_nothing_is_lost(deepcross, refused):
    write_with("number.parquet", "zip", [7])
    write_with("text.parquet", "zip", ["007"])
    deepcross("predict model text.parquet number.parquet --out scores.parquet --keep zip")
    assert pq.read_table("scores.parquet")["zip"].to_pylist() == ["007", "7"]
    error = refused("predict model number.parquet text.parquet --out scores.parquet --keep zip")
    assert '"zip" holds int64 at first and string later' in error


def test_formulas_are_escaped_in_csv_unless_exact(deepcross):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", ' =T("a,b")']
    harmless = ["-5", "-1.5e-3", "007", "a=b", 'say "hi",\r\nthen', " é ", ""]
    write_with("odd.parquet", "=note", formulas + harmless)
    predict = "predict model odd.parquet --keep =note --out"

    result = deepcross(f"{predict} safe.csv")
    escaped = [f"'{cell}" for cell in ["=note", *formulas]]
    assert [row[0] for row in rows_of("safe.csv")] == escaped + harmless
    assert "7 cells" in result.err

    assert "formula" not in deepcross(f"{predict} exact.csv --exact").err
    assert [row[0] for row in rows_of("exact.csv")] == ["=note", *formulas, *harmless]
    deepcross(f"{predict} scores.parquet")
    assert pq.read_table("scores.parquet")["=note"].to_pylist() == formulas + harmless


@pytest.mark.parametrize(
    ("values", "cells"),
    [([["a", "b"], [], None], ["a|b", "", ""]), ([{"a": 1}, None], ['{"a": 1}', ""])],
)
def test_nested_cells_become_text_in_csv(deepcross, values, cells):
    write_with("nested.parquet", "extra", values)
    deepcross("predict model nested.parquet --out scores.csv --keep extra")
    assert [row[0] for row in rows_of("scores.csv")[1:]] == cells


def test_a_flag_whose_value_is_a_columns_name_is_not_split(deepcross):
    frame = pd.read_csv("new.csv")
    frame.assign(**dict.fromkeys(["cost, USD", "cost", "USD"], frame.price)).to_csv(
        "costs.csv", index=False
    )

    def ignored(flags):
        printed = deepcross(f"inspect costs.csv --label click --json {flags}").out
        return [c["name"] for c in json.loads(printed)["columns"] if "--ignore" in c["reason"]]

    assert ignored("--ignore 'cost, USD'") == ["cost, USD"]
    assert ignored("--ignore cost,USD") == ["cost", "USD"]
    deepcross("predict model costs.csv --out scores.csv --keep 'cost, USD'")
    assert rows_of("scores.csv")[0] == ["cost, USD", "probability"]

    deepcross(
        "train costs.csv --label click --config small.toml --features 'cost, USD' --out costs"
    )
    settings = json.loads(Path("costs/manifest.json").read_text())["settings"]
    assert settings["features"] == ["cost, USD"]


def test_a_stray_word_scores_as_an_empty_cell_with_a_warning(deepcross):
    frame = pd.read_csv("new.csv", dtype=str)
    for name, cell in (("stray", "#DIV/0!"), ("empty", "")):
        frame.loc[[3, 9], "price"] = cell
        frame.to_csv(f"{name}.csv", index=False)
    warning = 'warning: stray.csv, line 5, column "price": "#DIV/0!" is not a number'
    assert warning in deepcross("predict model stray.csv --out stray-scores.csv").err
    deepcross("predict model empty.csv --out empty-scores.csv")
    assert rows_of("stray-scores.csv") == rows_of("empty-scores.csv")


def test_a_kept_column_named_probability_is_renamed(deepcross):
    write_with("scored.parquet", "probability", ["old"])
    result = deepcross("predict model scored.parquet --out scores.csv --keep probability,SITE")
    header, row = rows_of("scores.csv")
    assert (header, row[0]) == (["input_probability", "site", "probability"], "old")
    assert "input_probability" in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("new.csv --out new.csv", "is one of the inputs"),
        ("*.csv --out model/../new.csv", "is one of the inputs"),
        ("new.csv --out link.csv", "is one of the inputs"),
        ("new.csv --out model/manifest.json", "is one of the inputs"),
        ("new.csv --out model", "is not a regular file"),
        ("new.csv --out scores.csv.gz", "does not write"),
        ("new.csv --out new.csv/scores.csv", "cannot write"),
        ("new.csv --out scores.csv --keep add_id", 'Did you mean "ad_id"?'),
    ],
)
def test_bad_arguments_are_refused(refused, here, arguments, words):
    (here / "link.csv").symlink_to("new.csv")
    assert words in refused(f"predict model {arguments}")


@pytest.mark.parametrize("out", ["scores.csv", "scores.parquet"])
def test_a_late_error_leaves_the_old_scores_whole(refused, here, out):
    (here / out).write_text("old")
    pd.read_csv("new.csv").drop(columns="site").to_csv("short.csv", index=False)
    error = refused(f"predict model new.csv short.csv --out {out}")
    assert 'short.csv has no column "site"' in error
