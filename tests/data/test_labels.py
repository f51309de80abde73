import dataclasses
import json

import numpy as np
import pyarrow as pa
import pytest

from deepcross._data import Label, find_roles, open_log
from deepcross._errors import DeepcrossError


def labels(values, *positive):
    """Read the values as a label column, with the given positive values."""
    batches = open_log(pa.table({"y": values})).batches(["y"])
    return np.concatenate([batch.labels(Label("y", positive)) for batch in batches])


@pytest.mark.parametrize(
    "values", [[0, 1], [-1, 1], [0.0, 1.0], [False, True], ["No", " YES"], ["-1.0", "+1"]]
)
def test_the_usual_spellings(values):
    np.testing.assert_array_equal(labels(values), np.float32([0, 1]), strict=True)


def test_positive_values_are_clicks_and_all_others_are_not():
    assert labels([1.0, 4.0, 5.0, 0.0], "4", "5.0").tolist() == [0, 1, 1, 0]
    assert labels(["Click", "view"], "click").tolist() == [1, 0]


@pytest.mark.parametrize(
    ("values", "positive", "message"),
    [
        ([1, 1, None], (), "the label is empty"),
        (["a", "b", " "], ("a",), "the label is empty"),
        (["1", "1", "maybe"], (), '"maybe" is not 0/1'),
    ],
)
def test_a_bad_label_is_reported_with_its_row(values, positive, message):
    with pytest.raises(DeepcrossError, match=f"row 2 .*{message}"):
        labels(values, *positive)


@pytest.mark.usefixtures("small_batches")
def test_minus_one_and_zero_are_ambiguous_even_in_separate_batches():
    with pytest.raises(DeepcrossError, match=r"row 40 .* both -1 and 0"):
        labels([-1] * 20 + [1] * 20 + [0] * 20)


def test_ratings_ask_for_positive(write):
    path = write("click,ad\n" + "".join(f"{n},a\n" for n in (3, 1, 5, 2, 4)))
    with pytest.raises(DeepcrossError) as caught:
        find_roles(open_log(path), Label("click"))
    assert str(caught.value) == (
        f'{path}, column "click": a label needs two values, and this has 5 (1, 2, 3, 4, 5).\n'
        "Say which count as a click, for example --positive 4,5"
    )


@pytest.mark.parametrize(
    ("values", "positive", "message"),
    [
        (["click", "view"], (), r"its values \(click, view\) are not 0/1"),
        ([-1, 0, 1], (), r"this has 3 \(-1, 0, 1\)"),
        (["click", "view"], ("clik",), "no row has the value clik"),
        (["0", "1"] * 10 + ["x"], (), 'row 20 .* "x" is not 0/1'),
    ],
)
def test_finding_roles_checks_the_label(values, positive, message):
    log = open_log(pa.table({"y": values, "x": np.linspace(0, 1, len(values))}))
    with pytest.raises(DeepcrossError, match=message):
        find_roles(log, Label("y", positive))


def test_a_label_survives_json():
    label = Label("rating", ("4", "5"))
    assert Label(**json.loads(json.dumps(dataclasses.asdict(label)))) == label
