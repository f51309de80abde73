import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from deepcross._data import Label, Log, find_roles, open_log
from deepcross._data.readers.frames import Frame
from deepcross._errors import DeepcrossError
from deepcross._settings import Role, Settings

ROWS = 2000
rng = np.random.default_rng(0)
COUNTS = rng.geometric(0.1, ROWS)
GRID_STEPS = np.random.default_rng(1).normal(0, 5, (2, ROWS)).round()


def roles(source, label=None, **given):
    """Each column's role by name. `given` holds the settings that name roles."""
    log = open_log(source, expected=[label] if label else [])
    columns = find_roles(log, Label(label) if label else None, Settings(**given))
    return {column.name: column.role for column in columns}


# Each case is a column's name, its values and the expected role.
CASES = {
    "counts": ("x", COUNTS, "numeric"),
    "counts with a placeholder": ("x", np.where(COUNTS > 5, 999, COUNTS), "numeric"),
    "round amounts": ("x", 30_000 + 1000 * COUNTS, "numeric"),
    "heights": ("x", rng.normal(1700, 80, ROWS).round(), "numeric"),
    "unique measurements": ("x", rng.random(ROWS), "numeric"),
    "unique amounts": ("x", rng.choice(10**7, ROWS, replace=False), "numeric"),
    "huge measurements": ("x", np.resize([576, 1.6e18], ROWS), "numeric"),
    "numbers with NA": ("x", np.resize(["1.5", "NA", "2"], ROWS), "numeric"),
    "decimal commas": ("x", np.resize(["1,5", "2"], ROWS), "numeric"),
    "list prices": ("price", np.resize([199, 499, 999, 1999], ROWS), "numeric"),
    "a count of categories": ("num_category", COUNTS, "numeric"),
    "named id": ("adId", COUNTS, "categorical"),
    "named like an ad group": ("adgroup", COUNTS, "categorical"),
    "named like a category": ("cate", COUNTS, "categorical"),
    "named by a compound": ("usertype", COUNTS, "categorical"),
    "a quantity that ends in a code's name": ("days_since_query", COUNTS, "numeric"),
    "numbers with dashes for none": ("x", np.resize(["1.5", "--", "2"], ROWS), "numeric"),
    "named kind": ("price_type", COUNTS, "categorical"),
    "ids with gaps": ("user", np.where(COUNTS > 20, np.nan, COUNTS), "categorical"),
    "scattered codes": ("x", rng.choice(10**5, 200)[COUNTS], "categorical"),
    "distances on a grid": ("x", (30 * np.hypot(*GRID_STEPS)).round(), "numeric"),
    "codes with gaps": (
        "x",
        np.sort(rng.choice(10**4, 60))[rng.integers(0, 60, ROWS)],
        "categorical",
    ),
    "codes and a placeholder": (
        "x",
        [*rng.choice(30_000, 150)[rng.integers(0, 150, ROWS - 3)], *[99_999] * 3],
        "categorical",
    ),
    "codes in steps of ten": (
        "x",
        10 * (rng.geometric(0.05, ROWS) * rng.choice([2, 2, 2, 1], ROWS)),
        "categorical",
    ),
    "codes that few rows have": (
        "x",
        [*[0] * (ROWS - 80), *np.resize([914, 2174, 4650, 7298, 9386], 80)],
        "categorical",
    ),
    "a block of codes": ("x", rng.integers(700, 1000, ROWS), "categorical"),
    "two codes": ("cost", 7001 + COUNTS % 2, "categorical"),
    "leading zeros": ("x", [f"{n:03}" for n in COUNTS], "categorical"),
    "hashes": ("x", ["12345678"] * (ROWS - 2) + ["ab12cd34", "ff00ee11"], "categorical"),
    "a value or nothing": ("x", np.resize(["a", ""], ROWS), "categorical"),
    "a rare bar": ("x", ["a"] * (ROWS - 1) + ["a|b"], "categorical"),
    "unique but mostly absent": (
        "x",
        [f"r{n}" if n % 9 == 0 else None for n in range(ROWS)],
        "categorical",
    ),
    "bars": ("x", np.resize(["1|2", "3", "4", "5"], ROWS), "multi"),
    "row number": ("x", np.arange(ROWS), "ignored"),
    "unique id": ("user", rng.choice(10**7, ROWS, replace=False), "ignored"),
    "unique long number": ("x", [f"1{n * n:019}" for n in range(ROWS)], "ignored"),
    "unique text": ("x", [f"r{n}" for n in range(ROWS)], "ignored"),
    "constant": ("x", [7.5] * ROWS, "ignored"),
    "empty": ("x", [None] * ROWS, "ignored"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_column_gets_the_same_role_in_a_frame_and_a_file(case, tmp_path, caplog):
    name, values, role = CASES[case]
    frame = pd.DataFrame({"other": np.resize(["a", "b"], ROWS), name: values})
    frame.to_csv(tmp_path / "log.csv", index=False)
    assert roles(frame)[name] == role
    assert roles(tmp_path / "log.csv")[name] == role
    assert not caplog.messages


def test_nested_columns():
    table = pa.table({"tags": [[1], []], "vector": [[0.123], [0.456]], "record": [{"a": 1}, None]})
    assert roles(table) == {"tags": "multi", "vector": "ignored", "record": "ignored"}
    assert roles(table.to_pandas()) == roles(table)


def test_a_tiny_table_keeps_columns_that_never_repeat():
    table = pa.table({"ad": list("abcdefghi"), "x": range(9)})
    assert roles(table) == {"ad": "categorical", "x": "numeric"}


def test_the_reason_says_when_an_id_keeps_leading_zeros():
    table = pa.table({"ad_id": ["007", "120"] * 9, "user_id": ["7", "120"] * 9})
    padded, plain = find_roles(open_log(table), None, Settings())
    assert padded.reason == "integers that keep their leading zeros, 2 values"
    assert plain.reason == "integers named like an id or code, 2 values"


def test_a_pandas_category_of_integers_is_categorical():
    assert roles(pd.DataFrame({"x": COUNTS, "z": pd.Categorical(COUNTS)})) == {
        "x": "numeric",
        "z": "categorical",
    }


def test_durations_and_decimal_ids_are_judged_by_what_they_mean():
    ids = pa.array(COUNTS - 1).cast(pa.decimal128(38, 9))
    table = pa.table({"x": pa.array(COUNTS * 10**12, pa.duration("ns")), "ad_id": ids})
    assert roles(table) == {"x": "numeric", "ad_id": "categorical"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["1.5", "2", "3", "unknown", "unknown"], 'text such as "unknown"'),
        (["$1.50", "$2"], "numbers with a unit"),
        (["['a', 'b']", "[]"], "lists in brackets"),
    ],
)
def test_a_doubtful_categorical_gets_a_warning(values, cause, caplog):
    assert roles(pa.table({"x": values})) == {"x": "categorical"}
    assert cause in caplog.text


@pytest.mark.usefixtures("small_batches")
def test_a_sorted_log_loses_no_column():
    table = pa.table(
        {
            "y": [0] * 100 + [1] * 100,
            "id": range(200),
            "user_id": list(range(100)) * 2,
            "day": ["mon"] * 100 + ["tue"] * 100,
            "x": [None] * 100 + [0.5, 1.5] * 50,
        }
    )
    found = list(roles(table, "y").values())
    assert found == ["label", "ignored", "categorical", "categorical", "numeric"]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("first", "later", "role", "form"),
    [
        (["a", "b"], ["a|b", "b|c"], "multi", ""),
        (["a", "b"], ["a;b", "b;a"], "multi", ";"),
        (["1", "2"], ["ab", "cd", "ef"], "categorical", ""),
        (["NA"], ["0.5", "1.5"], "numeric", ""),
        (["01/02/2024", "02/02/2024"], ["02/25/2024"], "time", "MM/DD/YYYY"),
        (["[]"], ["[0.5, 1]", "[2, 1.5]"], "vector", "2"),
    ],
)
def test_a_role_does_not_depend_on_the_order_of_rows(first, later, role, form):
    cells = [*np.resize(first, 300), *np.resize(later, 300)]
    for ordered in (cells, cells[::-1]):
        [column] = find_roles(open_log(pa.table({"x": ordered})), label=None)
        assert (column.role, column.form) == (role, form)


@pytest.mark.usefixtures("small_batches")
def test_a_column_that_is_filled_only_in_its_last_rows_is_judged_by_them():
    table = pa.table({"x": [None] * 998 + ["0.5", "1.5"], "serial": range(1000)})
    assert roles(table) == {"x": "numeric", "serial": "categorical"}


@pytest.mark.usefixtures("small_batches")
def test_a_sampled_cell_that_is_refused_is_named_by_its_row():
    with pytest.raises(DeepcrossError, match=r"row 70 .* the cell has 70,000 bytes"):
        roles(pa.table({"x": ["a"] * 70 + ["b" * 70_000]}))


@pytest.mark.usefixtures("small_batches")
def test_only_the_start_is_read_if_every_role_is_named(write):
    path = write("y,ad\n" + "0,a\n" * 500 + "ragged\n")
    assert roles(path, "y", categorical=["ad"])["ad"] == "categorical"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ["weight", "numeric"]),
        ({"features": ["x"]}, ["weight", "numeric"]),
        ({"features": ["w"]}, ["numeric", "ignored"]),
        ({"ignore": ["w"]}, ["ignored", "numeric"]),
        ({"weight": "x"}, ["numeric", "weight"]),
    ],
)
def test_a_format_gives_a_role_unless_a_setting_names_the_column_or_the_role(given, expected):
    log = Log("log", [Frame(pa.table({"w": [0.5, 2], "x": [1.5, 3]}))], ())
    log.implied_roles = {"w": Role.weight}
    assert [column.role for column in find_roles(log, None, Settings(**given))] == expected


def test_overrides_win():
    table = pa.table({"a": [0.5, 1.5], "b_id": [1, 2], "c": ["x", "x"], "d": ["x", "y"]})
    found = roles(table, categorical=["a"], numeric=["b_id"], multi=["c"], ignore=["d"])
    assert list(found.values()) == ["categorical", "numeric", "multi", "ignored"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"numeric": ["prize"]}, 'no column "prize".\nDid you mean "price"'),
        ({"numeric": ["price"], "ignore": ["price"]}, "named by --numeric and by --ignore"),
        ({"ignore": ["y"]}, "named by --label and by --ignore"),
        ({"ignore": ["price"]}, r'"user" \(a row id: .*"price" \(named by --ignore\)'),
    ],
)
def test_impossible_roles_are_refused(given, message):
    table = pa.table({"y": [0, 1] * 100, "user": range(200), "price": [1, 2] * 100})
    with pytest.raises(DeepcrossError, match=message):
        roles(table, "y", **given)


BANK_NUMERIC = (
    "age campaign pdays previous emp.var.rate cons.price.idx cons.conf.idx euribor3m nr.employed"
)


@pytest.mark.parametrize(
    ("path", "label", "numeric", "multi"),
    [
        ("amazon/train.parquet", "label", [], []),
        ("frappe/train.parquet", "label", [], []),
        ("movielens-1m/train.parquet", "label", ["age", "year"], ["genres"]),
        ("criteo/train.parquet", "label", [f"I{n}" for n in range(1, 14)], []),
        ("bank/train.parquet", "label", BANK_NUMERIC.split(), []),
        ("as-published/criteo.txt", "c0", [f"c{n}" for n in range(1, 14)], []),
        ("as-published/bank.csv", "y", [*BANK_NUMERIC.split(), "duration"], []),
    ],
)
def test_real_logs(path, label, numeric, multi, shared_data):
    found = roles(shared_data / path, label)
    others = {name: role for name, role in found.items() if role != "categorical"}
    assert others == {
        label: "label",
        **dict.fromkeys(numeric, "numeric"),
        **dict.fromkeys(multi, "multi"),
    }


def test_a_real_log_with_a_row_id(shared_data):
    found = roles(shared_data / "as-published/avazu.csv", "click")
    assert [name for name, role in found.items() if role == "ignored"] == ["id", "hour"]
    assert {found[name] for name in ("C1", "C14", "C17", "device_type")} == {"categorical"}


@pytest.mark.parametrize(("name", "is_warned"), [("date", True), ("price", False)])
def test_a_spreadsheets_serial_dates_get_a_warning(name, is_warned, caplog):
    find_roles(open_log(pa.table({name: [45365.25 + n / 7 for n in range(100)]})), None)
    assert ("serial dates" in caplog.text) == is_warned
