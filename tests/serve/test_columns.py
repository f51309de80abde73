"""A few numbers of a request, which skip Arrow, are read as a file's cells are."""

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from deepcross._data.values.numbers import to_numbers
from deepcross._runtime import Input
from deepcross._serve.columns import convert

PRICE = Input("price", "numeric", "price", "", dtype=float, row_shape=())
NUMBERS = st.from_regex(r"-?[0-9]{1,32}(\.[0-9]{1,32})?", fullmatch=True)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(NUMBERS | st.sampled_from([None, "-0", "", "NA", "1e3", "1 000"]), max_size=3))
def test_a_few_numbers_have_the_bits_of_a_files(texts):
    expected = to_numbers(pa.array(texts, pa.string()))
    assert list(map(float.hex, convert(PRICE, texts))) == list(map(float.hex, expected))
