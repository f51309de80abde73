import logging

import pytest

from deepcross._keywords import advising_keywords, reword
from deepcross._threads import Threads


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("Keep one with --categorical or --numeric.", "Keep one with categorical= or numeric=."),
        ("If they are ids, --multi ends this.", "If they are ids, multi= ends this."),
        ("Say which, for example --positive 4,5", "Say which, for example positive=[4,5]"),
        ("It isn't split: give --list-separator ';'", "It isn't split: give list_separator=';'"),
        ("Give --valid, or leave out --from.", "Give X_val=, or leave out init_model=."),
        ("If it is data, give --no-header.", 'If it is data, give dialect={"header": False}.'),
        ("Give --delimiter tab", 'Give dialect={"delimiter": "tab"}'),
        ("Give --delimiter.", 'Give dialect={"delimiter": ...}.'),
        ('Use --group "" for none.', 'Use group="" for none.'),
        ('column "--time" has times: give --time.', 'column "--time" has times: give time=.'),
    ],
)
def test_a_flag_becomes_its_keyword(message, wanted):
    assert reword(message) == wanted


@pytest.mark.parametrize(
    "message",
    [
        '"run with --seed 1" is not a number.',
        "y_val holds 'no --time', which is not a class of y.",
        "Choose from: --time, --weight, a--group, --seed.",
        "rows with a value that training never saw: --time 3%, --weight 2%",
        "Choose from: ad, price --numeric (old).",
        "cannot keep files in --scratch/day or in --time.d or with --timer",
    ],
)
def test_the_users_own_text_is_kept(message):
    assert reword(message, ["--time", "price --numeric (old)"]) == message


def test_records_are_reworded_on_a_pools_threads_but_not_afterwards(caplog):
    def warn(share):
        logging.getLogger("deepcross").warning("%s are empty: give --ignore.", share)

    with advising_keywords([]):
        Threads(2).map(warn, ["5%"])
    warn("6%")
    assert caplog.messages == ["5% are empty: give ignore=.", "6% are empty: give --ignore."]
