"""Tell whether a model is being shown rows that it has learnt from."""

import math

import numpy as np
import pyarrow as pa

from deepcross._checks.row_sample import KeyedRows, RowSample
from deepcross._features.encoder import Encoder
from deepcross._features.keys import combined_keys
from deepcross._world import World

MIN_SHARE = 0.05  # A smaller overlap is not reported.
MIN_AGREEING_ROWS = 3
LARGE_SET = 30  # Rows of the rarer class.
VERSION_1_ROWS = 100_000  # As many rows are compared with the hashes of a version 1 model.


class OverlapCheck:
    """Counts how often each of a sample of the training rows turns up in other rows."""

    def __init__(self, seen: RowSample) -> None:
        self._seen = seen
        self._total = 0.0
        self._rows = np.zeros(len(seen.keys))
        self._clicks = np.zeros(len(seen.keys))

    def add(self, block: KeyedRows) -> None:
        self._total += block.impressions.sum()
        found, places = self._seen.find(block.keys)
        np.add.at(self._rows, places, block.impressions[found])
        np.add.at(self._clicks, places, block.impressions[found] * block.labels[found])

    def merge(self, world: World) -> np.ndarray:
        """Add the other workers' counts. Returns each sampled key's rows on the lower ranks."""
        by_rank = np.array(world.all_gather_object(self._rows))
        self._rows = by_rank.sum(axis=0)
        self._total, self._clicks = world.sum(self._total), world.sum(self._clicks)
        return np.asarray(by_rank[: world.rank].sum(axis=0))

    @property
    def share(self) -> float:
        """An estimate of the share of these rows that are training rows. 0 if there is no sign."""
        share = max(self._by_unique_rows(), self._by_equal_totals()) if self._rows.any() else 0.0
        return min(share, 1.0) if share >= MIN_SHARE else 0.0

    def _by_unique_rows(self) -> float:
        """Judge by the training rows that had no twin.

        Fresh rows hit some by chance: as often as a training row has exactly one twin, by Good and
        Turing's estimate. And a log of the same users each day hits them all, but with new labels.
        So an overlap needs both more hits than chance gives, and labels that agree.
        """
        seen = self._seen
        is_unique = seen.rows == 1
        hits = is_unique & (self._rows > 0)
        size_ratio = self._total / (seen.rows.sum() / seen.share)
        by_chance = 2 * np.count_nonzero(seen.rows == 2) * size_ratio
        excess = np.count_nonzero(hits) - by_chance
        if excess < 4 * math.sqrt(by_chance * (1 + 2 * size_ratio)) + 2:
            return 0.0
        rare_hits = hits & (seen.rare_class == 1)
        agreeing = np.count_nonzero(rare_hits & (self._clicks == seen.clicks * self._rows))
        base_rate = seen.rare_class.sum() / seen.rows.sum()
        # Labels must agree at least half of the way from chance to always, in the excess hits.
        expected = base_rate + (1 - base_rate) / 2 * excess / np.count_nonzero(hits)
        if agreeing < max(MIN_AGREEING_ROWS, expected * np.count_nonzero(rare_hits)):
            return 0.0
        return float(excess / max(np.count_nonzero(is_unique) * size_ratio - by_chance, excess))

    def _by_equal_totals(self) -> float:
        """Judge by the sets of twins that had both classes.

        Fresh rows give such a set the very same rows and clicks at most half of the time, and a
        large set hardly ever.
        """
        seen = self._seen
        is_equal = (self._rows == seen.rows) & (self._clicks == seen.clicks)
        is_mixed = (self._rows > 0) & (seen.clicks > 0) & (seen.clicks < seen.rows)
        sets, equal = np.count_nonzero(is_mixed), np.count_nonzero(is_mixed & is_equal)
        are_large = np.count_nonzero(is_equal & is_mixed & (seen.rare_class >= LARGE_SET)) >= 3
        if equal <= sets / 2 + (0 if are_large else 1.5 * math.sqrt(sets)):
            return 0.0
        return float(seen.rows[is_equal].sum() / seen.share / self._total)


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
