import numpy as np
import pyarrow as pa
import pytest

from deepcross._data import find_roles, open_log
from deepcross._errors import DeepcrossError
from deepcross._settings import Settings

ROWS = 600
rng = np.random.default_rng(0)
WORDS = ["news", "sport", "music", "film", "food", "travel", "cars", "pets"]


def joined(items, separator, lengths=(1, 2, 3)):
    """Lists of distinct random items, each of one of the lengths."""
    lists = (rng.choice(items, n, replace=False) for n in rng.choice(lengths, ROWS))
    return [separator.join(map(str, chosen)) for chosen in lists]


def column_of(cells, name="x", **settings):
    log = open_log(pa.table({name: cells, "other": np.resize(["a", "b"], len(cells))}))
    return find_roles(log, None, Settings(**settings))[0]


LISTS = {
    **{f"words by {s!r}": (joined(WORDS, s), s) for s in "^,; \x02"},
    "a space after each comma": (joined(["Science Fiction", *WORDS], ", "), ","),
    "pairs that look like decimals": (joined(range(1, 70), ",", (1, 1, 2)), ","),
    "ids that look like thousands": (joined(range(100, 130), ","), ","),
    "ids that never recur": (joined(10**6, " ", range(1, 9)), " "),
}


@pytest.mark.parametrize(("cells", "separator"), LISTS.values(), ids=LISTS)
def test_a_plain_separator_is_found(cells, separator):
    column = column_of(cells)
    assert (column.role, column.form) == ("multi", separator)


NOT_LISTS = {
    "prices": ([f"{x:g}".replace(".", ",") for x in rng.integers(0, 9000, ROWS) / 100], "numeric"),
    "ratings": ([f"{x:g}".replace(".", ",") for x in rng.integers(0, 51, ROWS) / 10], "numeric"),
    "thousands": ([f"{int(x):,}".replace(",", " ") for x in rng.lognormal(9, 5, ROWS)], "numeric"),
    "places": (["Paris, France", "Lyon, France", "France", "New York, USA"] * 20, "categorical"),
    "sentences": (["the cat sat, and the dog ran", "a dog is a pet", "hello"] * 20, "categorical"),
    "coordinates": (["40.7,-73.9", "-73.9,40.7"] * 20, "categorical"),
    "agents": (["Mozilla/5.0 (X11; Linux)", "Mozilla/5.0 (iPad; OS 9)"] * 20, "categorical"),
}


@pytest.mark.parametrize(("cells", "role"), NOT_LISTS.values(), ids=NOT_LISTS)
def test_phrases_and_numbers_are_no_lists(cells, role, caplog):
    assert column_of(cells).role == role
    assert not caplog.messages


@pytest.mark.parametrize(
    ("cells", "separator"), [(joined(WORDS, " ", (3, 4)), " "), (joined(WORDS, ",", (2,)), ",")]
)
def test_doubtful_lists_need_a_flag(cells, separator, caplog):
    assert column_of(cells).role == "categorical"
    assert "give --multi" in caplog.text
    assert column_of(cells, multi=["x"]).form == separator
    assert column_of(cells, list_separator=separator).form == separator


@pytest.mark.parametrize(
    ("cells", "setting", "form"),
    [
        (["12,65", "3"], "auto", ","),
        (["Science Fiction"] * 199 + ["War|Drama"], "auto", ""),
        (["a/b", "c,d"], "/", "/"),
        (["a\x02b", "c"], "Ctrl-B", "\x02"),
        (["a|b", "c"], ";", ""),
        ([["New York"], ["a", "b"]], "space", ""),
    ],
)
def test_the_separator_of_a_named_column(cells, setting, form):
    assert column_of(cells, multi=["x"], list_separator=setting).form == form


def test_a_given_comma_leaves_decimal_commas_alone():
    assert column_of(NOT_LISTS["prices"][0], list_separator=",").role == "numeric"


@pytest.mark.parametrize("setting", ["", "::", "a"])
def test_a_separator_is_one_character(setting):
    with pytest.raises(DeepcrossError, match="one character"):
        column_of(["a", "b"], list_separator=setting)


def test_real_tags(shared_data):
    tag = find_roles(open_log(shared_data / "logs/kuairand/videos.csv"), None)[-1]
    assert (tag.name, tag.role, tag.form) == ("tag", "multi", ",")
