import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from deepcross._data import Label, find_roles, open_log
from deepcross._errors import DeepcrossError


def test_a_file_written_by_scikit_learn_round_trips(read, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 4)).round(3)
    X[rng.random((30, 4)) >= 0.6] = 0
    y = rng.integers(0, 2, 30)
    path = tmp_path / "log.txt"
    dump_svmlight_file(X, y, str(path), comment="made by a test")
    wanted = {"c0": y.tolist()} | {f"x{n}": column.tolist() for n, column in enumerate(X.T)}
    assert read(path, "numbers") == wanted


def test_one_index_to_a_field_gives_a_column_to_each(read, write):
    found = read(write("-1 3:1 10:1\r\n+1 4:1 12:1\r\n"), expected=["label"])
    assert found == {"label": ["-1", "+1"], "c1": ["3", "4"], "c2": ["10", "12"]}


def test_other_indicators_are_a_list(read, write):
    found = read(write("0 3:1 7:0.5 10:1\n1\n1 4:1\n"), "lists")
    assert found["x7"] == [["0.5"], ["0"], ["0"]]
    assert found["features"] == [["3", "10"], [], ["4"]]


def test_a_value_of_zero_is_absent(read, write):
    assert read(write("0 0:5:0 0:6:1\n"))["f0"] == ["6"]


@pytest.mark.parametrize(
    ("line", "roles"),
    [
        ("{y} {n}:1", ["categorical"]),
        ("{y} 0:{n}:1", ["categorical"]),
        ("{y} 99:0.{n} {n}:1", ["numeric", "multi"]),
    ],
)
def test_indexes_are_never_numeric(write, line, roles):
    path = write("\n".join(line.format(y=n % 2, n=1 + n % 7) for n in range(70)))
    assert [column.role for column in find_roles(open_log(path), Label("c0"))[1:]] == roles


def test_libffm_gives_a_column_to_a_field(read, write):
    found = read(write("1 0:5:1 1:8:1 1:9:1 2:1:2.5\n0 1:8:1 0:6:1\n"))
    assert found == {
        "c0": ["1", "0"],
        "f0": ["5", "6"],
        "f1": ["8|9", "8"],
        "f2": ["1", None],
        "f2_value": ["2.5", "0"],
    }


def test_a_bad_item_is_reported_by_line(read, write):
    with pytest.raises(DeepcrossError, match='line 3: "4:x" is not index:value'):
        read(write("0 3:1\n\n1 4:x\n0 3:1\n"))
    with pytest.raises(DeepcrossError, match='line 1: "4:nan" is not index:value'):
        read(write("1 4:nan\n0 3:1\n0 3:1\n"))


def test_a_table_of_clock_times_is_not_libsvm(read, write):
    assert read(write("1 10:05\n0 11:30\n"))["c1"] == ["10:05", "11:30"]


def test_the_published_frappe_file(read, shared_data):
    path = shared_data / "as-published" / "frappe.libsvm"
    found = read(path)
    lines = path.read_text().splitlines()
    assert len(found) == 11
    assert len(found["c0"]) == len(lines)
    assert [values[-1] for values in found.values()] == lines[-1].replace(":1", "").split()
