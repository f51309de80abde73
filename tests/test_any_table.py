"""Seeded properties of small, odd tables."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from deepcross import DeepcrossError

SEEDED = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
WORDS = st.sampled_from(["a", " a", "NA", "007", "1.0", "1", "True", "é", "日本", 'x"y', "a,b"])
NUMBERS = st.floats(width=32) | st.sampled_from([0.0, 1.0, 2.5])
LISTS = st.lists(WORDS, max_size=3).map("|".join)
TIMES = st.datetimes().map(lambda moment: moment.isoformat(" "))
KINDS = [WORDS, NUMBERS, LISTS, TIMES, st.integers(-(2**63), 2**63 - 1), st.booleans(), st.text()]


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 30))

    def column(cells):
        return draw(st.lists(cells, min_size=rows, max_size=rows))

    kinds = draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=4))
    columns = {f"x{n}": column(kind | st.none()) for n, kind in enumerate(kinds)}
    return {"y": column(st.integers(0, 1))} | columns


def test_most_tables_train_to_finite_scores_and_the_rest_get_a_clear_error(train, score):
    trained, refusals = [], []

    @settings(max_examples=80, **SEEDED)
    @given(table=tables())
    def check(table):
        try:
            model = train(table, epochs=1)
        except DeepcrossError as error:
            assert len(str(error).split()) > 8  # noqa: PT017
            refusals.append(str(error))
        else:
            scores = score(model, table)
            assert scores.shape == (len(table["y"]),)
            assert ((scores >= 0) & (scores <= 1)).all()
            trained.append(table)

    check()
    # Some tables are rightly refused, for too few rows of one class or no usable column.
    assert len(trained) > len(refusals), sorted(set(refusals))
