"""Find pairs in which one column determines the other, such as a movie and its year.

No row shows the year of one movie beside the id of another, so the log cannot tell their cross
from their separate effects.
"""

from collections.abc import Sequence

import numpy as np

from deepcross._explain.sample import Sample
from deepcross._features.row_keys import equal_pairs, row_keys

# Among rows that agree in the first column, the second may differ this share as often as by chance.
MAX_EXCEPTIONS = 0.02
MIN_DIFFERENCES_BY_CHANCE = 30  # With fewer, that none occurs says little.


def determined_pairs(sample: Sample, columns: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs of those columns whose first determines the second. Each pair comes once."""
    features = {feature.column: feature for feature in sample.model.encoder.all_features}
    rows = sample.rows
    keys = {
        column: row_keys((rows[name] for name in features[column].encoded_columns), len(rows))
        for column in columns
    }
    pairs: list[tuple[str, str]] = []
    for first in columns:
        feature = features[first]
        # Unknown values share one id, and so do missing ones, whatever they stand for.
        has_no_value = feature.is_unknown(rows, are_training_rows=False) | feature.is_missing(rows)
        # The network reads a number by its size, though its exact value may be one user's alone.
        own_keys = sample.buckets(first).numbers if feature.dense_slot else keys[first]
        one, other = equal_pairs(own_keys, np.flatnonzero(~has_no_value))
        random_other = np.sort(other)  # The sample is shuffled, so this pairs rows at random.
        for second in columns:
            if second != first and (second, first) not in pairs:
                differences = np.count_nonzero(keys[second][one] != keys[second][other])
                by_chance = np.count_nonzero(keys[second][one] != keys[second][random_other])
                if by_chance >= max(MIN_DIFFERENCES_BY_CHANCE, differences / MAX_EXCEPTIONS):
                    pairs.append((first, second))
    return pairs
