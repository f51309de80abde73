import collections

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from deepcross._features.keys import KeyIndex, TopKCounter
from deepcross._features.vocabulary import (
    MISSING_ID,
    UNKNOWN_ID,
    Vocabulary,
    VocabularyBuilder,
    keys_of,
)

KEYS = st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3), max_size=40)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(KEYS, max_size=5), KEYS)
def test_the_index_numbers_keys_as_a_dict_does(batches, asked):
    index, known = KeyIndex(), {}
    for batch in batches:
        wanted = [known.setdefault(key, len(known) + 1) for key in batch]
        assert index.add(np.array(batch, np.int64)).tolist() == wanted
    assert index.find(np.array(asked, np.int64)).tolist() == [known.get(key, 0) for key in asked]


def test_the_counter_finds_the_frequent_keys_of_a_stream_past_its_memory():
    rng, counter, exact = (
        np.random.default_rng(0),
        TopKCounter(100, np.empty(0, int), np.empty(0)),
        collections.Counter(),
    )
    for _ in range(20):
        keys = np.concatenate([rng.integers(0, 50, 1000), rng.integers(50, 2**62, 20_000)])
        exact.update(keys.tolist())
        counter.add(keys)
        if counter.is_full:
            counter.trim()
        assert len(counter.index) < 100_000
    counter.trim()
    found = dict(zip(counter.index.keys.tolist(), counter.counts.tolist(), strict=True))
    assert [found[key] for key in range(50)] == [exact[key] for key in range(50)]


def test_a_cap_keeps_the_most_frequent_values_and_missing_apart_from_rare():
    builder = VocabularyBuilder(Vocabulary.empty(pa.string()), 2)
    builder.add(pa.array([*"zaaabb", None, None, None, None]))
    vocabulary = builder.build()
    assert vocabulary.values.to_pylist() == ["a", "b"]
    assert vocabulary.ids(keys_of(pa.array(["z", None]))).tolist() == [UNKNOWN_ID, MISSING_ID]


def test_a_tie_goes_to_the_earlier_value():
    builder = VocabularyBuilder(Vocabulary.empty(pa.string()), 2)
    builder.add(pa.array([*"cbacba"]))
    assert builder.build().values.to_pylist() == ["c", "b"]
