"""Which other spellings stand for the values of a vocabulary."""

import pyarrow as pa

from deepcross._data.values.categories import RESPELLINGS, Respellings
from deepcross._data.values.numbers import is_number
from deepcross._features.vocabulary import UNKNOWN_ID, Vocabulary, keys_of

_DIGITS_TO_WORDS = {"1": "true", "0": "false"}
_WORDS_TO_DIGITS = {"true": "1", "false": "0"}
_MAX_FLAG_VALUES = 4  # Beside its two values, a flag may have words such as "NA" and "unknown".


def respellings_for(vocabulary: Vocabulary, *, expects_booleans: bool = False) -> Respellings:
    """The usual respellings, and for a flag, those from the way that training did not write it.

    A value that the vocabulary holds is never respelled, so a stored model keeps what it learnt.

    >>> import numpy as np
    >>> respellings_for(Vocabulary(pa.array(["false", "true"]), np.ones(4)))["1"]
    'true'
    """
    flag = _DIGITS_TO_WORDS if expects_booleans else _flag_respellings(vocabulary)
    respellings = {**RESPELLINGS, **flag}
    ids = vocabulary.ids(keys_of(pa.array(list(respellings))))
    return {
        spelling: meant
        for (spelling, meant), value_id in zip(respellings.items(), ids, strict=True)
        if value_id == UNKNOWN_ID
    }


def _flag_respellings(vocabulary: Vocabulary) -> Respellings:
    """From 1/0 to true/false, or the reverse. Empty unless the vocabulary is that of a flag."""
    if len(vocabulary.values) > _MAX_FLAG_VALUES:
        return {}
    values = set(vocabulary.values.to_pylist())
    numbers = set(filter(is_number, values))
    if values & _WORDS_TO_DIGITS.keys():
        return {} if numbers else _DIGITS_TO_WORDS
    return _WORDS_TO_DIGITS if numbers and numbers <= _DIGITS_TO_WORDS.keys() else {}
