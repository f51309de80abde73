import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.preprocessing import OneHotEncoder, normalize

from deepcross._data import Label, find_roles, open_log
from deepcross._errors import DeepcrossError
from deepcross._settings import Role


def as_a_model_reads(path, columns):
    """The features of a file, for a model that was trained on a log with these columns."""
    [batch] = open_log(path, expected=columns, label=columns[0]).batches(columns[1:])
    return {name: batch.raw(name).to_pylist() for name in columns[1:]}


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


def test_a_query_id_is_a_group_and_no_field(read, tmp_path):
    X, path = np.array([[1, 0, 1, 0], [0, 1, 0, 1]]), tmp_path / "log.txt"
    dump_svmlight_file(X, [1, 0], str(path), query_id=[1, 2**53 + 1])
    wanted = {"c0": ["1", "0"], "qid": ["1", str(2**53 + 1)], "c1": ["0", "1"], "c2": ["2", "3"]}
    assert read(path) == wanted
    assert open_log(path).implied_roles == {"qid": Role.group}
    assert open_log(path, expected=["xqid"]).columns == ["c0", "xqid", "c1", "c2"]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("1:2.5 3:1 7:1\n0:1 4:1 8:1\n0 4:1 7:1\n", ["1", "0", "0"]),
        ("+1:2.5 3:1 7:1\n-1:1 4:1 8:1\n-1:1 4:1 7:1\n", ["+1", "-1", "-1"]),
        ("4:2.5 qid:1 3:1\n2:1 qid:1 4:1\n2:1 qid:2 4:1\n", ["4", "2", "2"]),
        ("1:2.5 0:3:1\n0:1 0:4:1\n0:1 0:4:1\n", ["1", "0", "0"]),
        ("1:2.5 0:0.3 1:0.5\n0:1 0:0.2 1:0.1\n0:1 1:0.7\n", ["1", "0", "0"]),
    ],
)
def test_a_label_may_have_a_weight(text, labels, read, write):
    path = write(text)
    found = read(path)
    assert (found["c0"], found["weight"]) == (labels, ["2.5", "1", "1"])
    assert open_log(path).implied_roles["weight"] is Role.weight
    assert as_a_model_reads(path, list(found))["weight"] == ["2.5", "1", "1"]


def test_a_row_without_a_label_keeps_its_first_item(write):
    path = write("1:0.5 2:0.25\n")
    assert as_a_model_reads(path, ["c0", "x1", "x2"]) == {"x1": [0.5], "x2": [0.25]}
    with pytest.raises(DeepcrossError, match="could be label:weight or index:value"):
        as_a_model_reads(path, ["c0", "weight", "x1", "x2"])
    found = as_a_model_reads(write("3:1 7:1\n"), ["c0", "weight", "qid", "c1", "c2"])
    assert found == {"weight": ["1"], "qid": [None], "c1": ["3"], "c2": ["7"]}


def test_weights_that_the_first_file_lacks_are_reported(read, write, caplog):
    files = [write("1 3:1\n", "a"), write("-1:2 4:1\n", "b")]
    assert read(files) == {"c0": ["1", "-1"], "c1": ["3", "4"]}
    assert "b, line 1: the training log had no column for a label's weight" in caplog.text


@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_one_hot_rows_scaled_to_unit_length_are_categories(norm, read, tmp_path, caplog):
    X = OneHotEncoder().fit_transform(np.random.default_rng(0).integers(0, 4, (30, 3)))
    for name, matrix in [("plain", X), ("scaled", normalize(X, norm))]:
        dump_svmlight_file(matrix, np.arange(30) % 2, str(tmp_path / name))
    assert read(tmp_path / "scaled") == read(tmp_path / "plain")
    assert not caplog.messages


def test_scaled_rows_of_several_lengths_are_a_list(read, write):
    found = read(write("1 3:0.707 7:0.707\n0 3:0.577 4:0.577 9:0.577\n"), "lists")
    assert found == {"c0": [["1"], ["0"]], "features": [["3", "7"], ["3", "4", "9"]]}
    assert list(read(write("1 3:0.6 7:0.8\n0 3:2 7:2\n"))) == ["c0", "x3", "x7"]


def test_an_older_models_columns_keep_their_values(write, caplog):
    path = write("1 qid:7 3:1 5:1\n0 4:1\n")
    found = as_a_model_reads(path, ["c0", "xqid", "features"])
    assert found == {"xqid": [7, 0], "features": [["3", "5"], ["4"]]}
    found = as_a_model_reads(write("1 3:0.707 7:0.707\n"), ["c0", "x3", "x4", "x7"])
    assert found == {"x3": [0.707], "x4": [0], "x7": [0.707]}
    assert not caplog.messages
