"""Vectors in every form that people save them in."""

import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deepcross._data import Label, find_roles, open_log
from deepcross._data.values.vectors import to_vectors
from deepcross._errors import DeepcrossError
from deepcross._settings import Settings

VECTORS = [[0.5, -1.25, 3.0], None, [1e-05, 0.0, -2.0], [0.0, 0.0, 0.0]] * 5
WANTED = np.float32([vector or [np.nan] * 3 for vector in VECTORS])
Y = [0, 1] * 10


def column_of(source, **settings):
    return find_roles(open_log(source), Label("y"), Settings(**settings))[1]


def vectors_of(source):
    batches = open_log(source).batches(["v"])
    return np.concatenate([b.convert("v", partial(to_vectors, length=3)) for b in batches])


def frame(convert=list, vectors=VECTORS):
    return pd.DataFrame({"y": Y, "v": [v and convert(v) for v in vectors]})


def saved(rows, path, **options):
    if path.suffix == ".parquet":
        pq.write_table(pa.table(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows.to_dict("records"))))
    else:
        rows.to_csv(path, index=False, **options)
    return path


SOURCES = {
    "lists": lambda _: frame(),
    "arrays": lambda _: frame(np.float32),
    "half precision": lambda _: frame(np.float16),
    "tuples": lambda _: frame(tuple),
    "polars list": lambda _: pl.DataFrame({"y": Y, "v": VECTORS}),
    "polars array": lambda _: pl.DataFrame({"y": Y, "v": VECTORS}).cast({"v": pl.Array(float, 3)}),
    "fixed size": lambda _: pa.table({"y": Y, "v": pa.array(VECTORS, pa.list_(pa.float32(), 3))}),
    "parquet": lambda folder: saved(frame(), folder / "log.parquet"),
    "parquet text": lambda folder: saved(frame(str), folder / "log.parquet"),
    "json lines": lambda folder: saved(frame(), folder / "log.jsonl"),
    "csv": lambda folder: saved(frame(), folder / "log.csv"),
    "csv with NA": lambda folder: saved(frame(), folder / "log.csv", na_rep="NA"),
    "csv of arrays": lambda folder: saved(frame(np.array), folder / "log.csv"),
    "csv of tuples": lambda folder: saved(frame(tuple), folder / "log.csv"),
    "tsv": lambda folder: saved(frame(), folder / "log.tsv", sep="\t"),
    "semicolons": lambda folder: saved(frame(), folder / "log.csv", sep=";"),
    "postgres": lambda folder: saved(frame(lambda v: f"{{{str(v)[1:-1]}}}"), folder / "log.csv"),
    "bars": lambda folder: saved(frame(lambda v: "|".join(map(str, v))), folder / "log.csv"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_vector_is_found_and_read_in_every_form(name, tmp_path):
    source = SOURCES[name](tmp_path)
    column = column_of(source)
    assert (column.role, column.reason) == ("vector", "vectors of length 3")
    np.testing.assert_allclose(vectors_of(source), WANTED, rtol=2e-3 * (name == "half precision"))


@pytest.mark.parametrize("cell", ["1,2,3", "1 2 3", "[1, 2, 3]", " [ 1\n 2\t3 ] ", [1, 2, 3]])
def test_whole_numbers_and_bare_text_are_vectors_only_when_named(cell):
    rows = pa.table({"y": [0, 1], "v": [cell, None]})
    assert column_of(rows).role != "vector"
    assert column_of(rows, vector=["v"]).form == "3"
    assert vectors_of(rows)[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("cell", ["", " ", "[]", "NULL", "nan", "[nan, nan, nan]", "[null]"])
def test_a_missing_vector(cell):
    assert np.isnan(vectors_of(pa.table({"v": ["[1, 2, 3]", cell]}))[1]).all()


@pytest.mark.parametrize(
    ("cells", "role", "warning"),
    [
        ([[7, 8], [9, 7]], "multi", ""),
        ([[7.0, 8.0], [9.0, 7.0]], "multi", ""),
        ([["a.1", "b.2"], ["b.2", "c.3"]], "multi", ""),
        (["1.5|2", "3"], "multi", ""),
        ([list(range(8)), list(range(1, 9))], "multi", "give --vector"),
        (["[1, 2]", "[3, 4]"], "categorical", "give --vector"),
        ([[0.123, 0.456], [0.789]], "ignored", "give them all one length"),
        ([[0.5] * 4097] * 2, "ignored", "4,096 or fewer"),
        (["0,5", "1,5"], "numeric", ""),
    ],
)
def test_other_lists_are_not_vectors(cells, role, warning, caplog):
    assert column_of(pa.table({"y": Y, "v": cells * 10, "x": Y})).role == role
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize("row", [0, 14])
@pytest.mark.parametrize(
    ("name", "place"),
    [("log.csv", "line {2}"), ("log.jsonl", "line {1}"), ("log.parquet", "row {1}")],
)
def test_a_wrong_length_names_its_row(row, name, place, tmp_path):
    vectors = [[0.5, 1.5] if n == row else vector for n, vector in enumerate(VECTORS)]
    with pytest.raises(DeepcrossError) as error:
        column_of(saved(frame(vectors=vectors), tmp_path / name))
    wanted = 'column "v": the vector has length 2, and this column\'s have length 3.'
    assert f"{name}, {place.format(row, row + 1, row + 2)}, {wanted}" in str(error.value)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("[1, x, 3]", '"x", which is not a number'),
        ("[0,5; 1,5; 2,5]", "which is not a number"),
        ("[1. ... 3.]", "cut short"),
        ("[1, nan, 3]", "lacks 1 of its 3 numbers"),
        ("[1, , 3]", "lacks 1 of its 3 numbers"),
        ("[1, inf, 3]", "holds inf"),
        ("[1, -1e300, 3]", "the limit is"),
        ("7", "has length 1"),
        ("[[1, 2], [3]]", "which is not a number"),
    ],
)
def test_a_bad_vector_names_its_row_and_cause(cell, words):
    with pytest.raises(DeepcrossError, match=rf'row 2 .*column "v": .*{words}'):
        vectors_of(pa.table({"v": ["[1, 2, 3]", None, cell]}))


@pytest.mark.parametrize(
    ("cells", "words"),
    [([None, None], "has no vector"), ([[0.5] * 4097] * 2, "the limit is 4,096")],
)
def test_a_named_column_needs_a_length_within_the_limit(cells, words):
    with pytest.raises(DeepcrossError, match=words):
        column_of(pa.table({"y": [0, 1], "v": cells}), vector=["v"])


@pytest.mark.parametrize("empty", [None, []])
def test_vectors_that_begin_after_the_sample_are_found(empty, small_batches):
    rows = pa.table({"y": Y * 10, "v": [empty] * 180 + VECTORS})
    assert column_of(rows).role == "vector"
