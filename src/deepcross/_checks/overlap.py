"""Tell whether a model is being shown rows that it has learnt from."""

import math

import numpy as np
import pyarrow as pa

from deepcross._checks.row_sample import RowSample
from deepcross._features.encoder import Encoder
from deepcross._features.keys import combined_keys

MIN_SHARE = 0.01  # A smaller overlap is not reported.
MIN_AGREEING_ROWS = 3
VERSION_1_ROWS = 100_000  # As many rows are compared with the hashes of a version 1 model.


class OverlapCheck:
    """Counts the training rows that were unique in their log, and turn up in other rows.

    Fresh rows hit some of those by chance: as often as a training row has exactly one twin, by Good
    and Turing's estimate. And a log of the same users each day hits them all, but with new labels.
    So an overlap needs both more hits than chance gives, and labels that agree.
    """

    def __init__(self, seen: RowSample) -> None:
        self._seen = seen
        self._rows = 0
        self._is_hit = np.zeros(len(seen.keys), bool)
        self._agrees = np.zeros(len(seen.keys), bool)

    def add(self, keys: np.ndarray, labels: np.ndarray) -> None:
        self._rows += len(keys)
        found, places = self._seen.find(keys)
        self._is_hit[places] = True
        self._agrees[places] = labels[found] == self._seen.clicks[places]

    @property
    def can_tell(self) -> bool:
        """Whether enough training rows were unique. In a log of few distinct rows, none is."""
        unique, paired = (np.count_nonzero(self._seen.rows == rows) for rows in (1, 2))
        rare = np.count_nonzero(self._seen.rare_class[self._seen.rows == 1])
        return bool(unique > 3 * paired and rare >= 2 * MIN_AGREEING_ROWS)

    @property
    def share(self) -> float:
        """An estimate of the share of these rows that are training rows. 0 if there is no sign."""
        seen = self._seen
        is_unique = seen.rows == 1
        hits = self._is_hit & is_unique
        if not hits.any():
            return 0.0
        size_ratio = self._rows / (seen.rows.sum() / seen.share)
        by_chance = 2 * np.count_nonzero(seen.rows == 2) * size_ratio
        excess = np.count_nonzero(hits) - by_chance
        if excess < 4 * math.sqrt(by_chance * (1 + 2 * size_ratio)) + 2:
            return 0.0
        rare_hits = hits & (seen.rare_class == 1)
        agreeing = np.count_nonzero(self._agrees & rare_hits)
        base_rate = seen.rare_class.sum() / seen.rows.sum()
        # Labels must agree at least half of the way from chance to always, in the excess hits.
        expected = base_rate + (1 - base_rate) / 2 * excess / np.count_nonzero(hits)
        if agreeing < max(MIN_AGREEING_ROWS, expected * np.count_nonzero(rare_hits)):
            return 0.0
        share = excess / max(np.count_nonzero(is_unique) * size_ratio - by_chance, excess)
        return float(share) if share >= MIN_SHARE else 0.0


class Version1OverlapCheck:
    """The check for a model of format version 1, which kept hashes of 512 encoded rows."""

    def __init__(self, encoder: Encoder, training_hashes: str) -> None:
        self._encoder = encoder
        self._known = np.frombuffer(bytes.fromhex(training_hashes), "<u4")
        self._first_hashes = np.empty(0, "<u4")

    def add(self, rows: pa.RecordBatch) -> None:
        if not len(self._known) or len(self._first_hashes) == VERSION_1_ROWS:
            return
        encoder = self._encoder
        keys = [np.zeros(len(rows), np.int64)]  # A log of nothing but lists has no other key.
        keys += [encoder.fields[slot.name].ids(rows).to_numpy() for slot in encoder.layout.singles]
        for feature in encoder.features:
            keys += feature.dense_keys(rows)
        hashes = np.asarray(combined_keys(keys) >> 32, "<u4")
        self._first_hashes = np.append(self._first_hashes, hashes)[:VERSION_1_ROWS]

    @property
    def found(self) -> bool:
        """By chance, a training row equals one of these as often as two of these are equal."""
        rows = len(self._first_hashes)
        if not rows:
            return False
        hashes, counts = np.unique(self._first_hashes, return_counts=True)
        chance = min(1, (counts[counts > 1].sum() + 2) / rows)
        standard_error = math.sqrt(chance * (1 / len(self._known) + 2 / rows))
        hits = np.isin(self._known, hashes).mean()
        return bool(hits > chance + 4 * standard_error + 1 / len(self._known))
