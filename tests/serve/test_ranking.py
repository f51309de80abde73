"""The options of /rank: an order, ids, and skipping malformed candidates."""

import json

import pytest

from deepcross._data.synthetic import ad_log
from deepcross._runtime import Input
from deepcross._serve import bad_values

ROW = ad_log(1, seed=1).drop_columns("click").to_pylist()[0]
BY_BID = {"product": {"probability": 1, "bid": 1}}


@pytest.fixture
def rank(server):
    def ask(candidates, context=ROW, **options):
        return server.ask("/rank", {"context": context, "candidates": candidates, **options})

    return ask


def test_a_bid_multiplies_the_probability_and_the_context_has_its_default(rank):
    candidates = [{"ad_id": 5109, "bid": 0}, {"ad_id": 5109}, {"ad_id": 5109, "bid": 3}]
    p = rank(candidates)[1]["ranking"][0]["probability"]
    _, reply = rank(candidates, ROW | {"bid": 2}, order=BY_BID)
    assert list(reply) == ["ranking", "model_version"]
    assert reply["ranking"] == [
        {"index": index, "score": pytest.approx(bid * p), "probability": pytest.approx(p)}
        for index, bid in [(2, 3), (1, 2), (0, 0)]
    ]


def test_a_sum_takes_negative_values(rank):
    _, reply = rank([{"boost": -2}, {"boost": 1}], order={"sum": {"boost": -0.5}})
    assert [entry["score"] for entry in reply["ranking"]] == [1, -0.5]


def test_ids_come_back_as_they_were_written(server):
    ids = ["7", '"7"', "12345678901234567891", "1.50", "1e400", "-0", "null", "true", '"\\u00e9"']
    candidates = ", ".join(f'{{"site": "mail", "key": {text}}}' for text in ids)
    with server.connect() as connection:
        body = f'{{"context": {json.dumps(ROW)}, "candidates": [{candidates}], "id": "key"}}'
        connection.request("POST", "/rank", body)
        reply = connection.getresponse().read().decode()
    for index, text in enumerate(ids):
        assert f'{{"index": {index}, "id": {text}, ' in reply


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"order": "bid * probability"}, '"order" must be {"sum"'),
        ({"order": {"sum": []}}, '"order" must be'),
        ({"order": {"sum": [{"product": {"bid": 1}, "wieght": 2}]}}, '"order" must be'),
        ({"order": BY_BID | {"sum": {"bid": 1}}}, '"order" must be'),
        ({"order": {"sum": {"bid": True}}}, 'the weight of "bid" must be a finite number'),
        ({"order": {"product": {"bid": float("inf")}}}, 'the exponent of "bid" must be'),
        ({"order": {"sum": [BY_BID] * 17}}, "at most 32 names"),
        ({"order": {"sum": {"probabilty": 1}}}, 'Did you mean "probability"?'),
        ({"order": {"sum": {"site": 1}}}, 'field "site", the context: '),
        ({"id": "adid"}, 'Did you mean "ad_id"?'),
        ({"id": True}, '"id" must be the name'),
        ({"skip_invalid": "yes"}, "must be true or false"),
        ({"context": ROW | {"price": "cheap"}}, 'column "price", the context'),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_fault_of_the_whole_request_is_never_skipped(rank, options, words):
    status, reply = rank([{"ad_id": 1, "bid": 1}], **{"skip_invalid": True} | options)
    assert status == 400
    assert words in reply["error"]


GOOD = [{"ad_id": 5100 + i, "bid": 1 + i, "floor": 1, "price": 2.5} for i in range(4)]
OPTIONS = {"order": {"product": {"probability": 1, "bid": 1, "floor": -1}}, "id": "ad_id"}
FAULTS = [
    ({"bid": "high"}, 'field "bid"', '"high" is not a finite number'),
    ({"bid": float("nan")}, 'field "bid"', "is not a finite number"),
    ({"bid": None}, 'field "bid"', "it is missing"),
    ({"bid": -1}, '"order"', '"bid" is -1, and a product takes no negative value'),
    ({"floor": 0}, '"order"', "the score is not finite"),
    ({"price": "cheap"}, 'column "price"', '"cheap" is not a number'),
    ({"price": "1,5"}, 'column "price"', "comma"),
    ({"site": ["a"]}, 'column "site"', "expected a single value"),
    ({"interests": "a|" * 2000}, 'column "interests"', "the limit is 1,000"),
]


@pytest.mark.parametrize(("change", "subject", "cause"), FAULTS, ids=lambda v: str(v)[:20])
def test_a_malformed_candidate_fails_the_page_by_default(rank, change, subject, cause):
    status, reply = rank([*GOOD, GOOD[0] | change], **OPTIONS)
    assert status == 400
    assert reply["error"].startswith(f"{subject}, row 4: ")
    assert cause in reply["error"]


def test_skipped_candidates_are_named_and_change_no_other(rank):
    bad = [GOOD[0] | change for change, _, _ in FAULTS]
    no_id = [None, {"bid": 1}, GOOD[0] | {"ad_id": [1]}]
    _, reply = rank([*bad, *GOOD, *no_id], **OPTIONS, skip_invalid=True, top=3)
    _, alone = rank(GOOD, **OPTIONS, skip_invalid=True, top=3)
    assert alone["skipped"] == []
    assert reply["ranking"] == [
        pytest.approx(entry | {"index": entry["index"] + len(bad)}, abs=1e-5)
        for entry in alone["ranking"]
    ]
    for index, (_, subject, cause) in enumerate(FAULTS):
        entry = reply["skipped"][index]
        assert (entry["index"], entry["id"]) == (index, 5100)
        assert entry["reason"].startswith(subject)
        assert cause in entry["reason"]
    assert [list(entry) for entry in reply["skipped"][len(bad) :]] == [["index", "reason"]] * 3


@pytest.mark.parametrize("candidates", [[], [7, None], [{"ad_id": 1, "bid": 1, "price": "a"}]])
def test_a_page_may_have_no_valid_candidate(rank, candidates):
    status, reply = rank(candidates, order=BY_BID, id="ad_id", skip_invalid=True)
    assert (status, reply["ranking"], len(reply["skipped"])) == (200, [], len(candidates))


@pytest.mark.parametrize(
    ("role", "good", "bad"),
    [
        ("numeric", "2.5", "word {}"),
        ("numeric", "2.5", "{},5"),
        ("time", "2024-03-01", "day {}"),
        ("time", "2024-02-29 10:00", "{:04}-02-30"),
        ("vector", "[1, 2]", "[{}]"),
    ],
)
@pytest.mark.parametrize("step", [2, 500])
def test_the_search_for_bad_values_is_near_linear(monkeypatch, role, good, bad, step):
    sizes, convert = [], bad_values.convert
    monkeypatch.setattr(bad_values, "convert", lambda e, v: sizes.append(len(v)) or convert(e, v))
    values = {i: bad.format(1000 + i) if i % step else good for i in range(128)}
    entry = Input("x", role, "x", "YYYY-MM-DD", dtype=object, row_shape=(2,))
    assert set(bad_values.find_bad_values(entry, values)) == {i for i in values if i % step}
    assert sum(sizes) <= 10 * len(values)
