"""Turn a log into one that training can treat as a plain sample of impressions.

Copies are merged, totals are expanded, the heaviest weights are truncated, and most non-clicks are
dropped where clicks are rare. A log that needs none of this is left as it is.
"""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from deepcross._dataset import heavy_weights
from deepcross._dataset.exchange import exchanged, rank_of
from deepcross._dataset.spool import RowNumbers, Spool, blocks_by_hash
from deepcross._dataset.twins import Twins, twin_keys
from deepcross._features.encoder import Encoder
from deepcross._features.keys import MISSING
from deepcross._features.row_keys import running_totals
from deepcross._features.rows import GROUP, OUTPUTS, labels_of, weights_of, with_weights
from deepcross._targets.counts import ClassCounts
from deepcross._threads import Threads

# Totals expand to at most this many rows, or this many times their own, whichever is more.
EXPANDED_ROWS, EXPANSION_FACTOR = 500_000, 4
# Past twice as many non-clicks to a click, these many are kept, and at least the minimum.
NON_CLICKS_TO_A_CLICK, MIN_NON_CLICKS = 100, 20_000

logger = logging.getLogger("deepcross")


class Resampler:
    """Holds the spooled `keys` of a log, and replaces them at each step that changes them.

    The weights always undo the sampling: `negative_rate` is the share of non-clicks that is left,
    relative to the clicks. The first spool is never cleared.

    A worker holds only its own `keys`. The `counts`, and so every decision, are those of all.
    """

    def __init__(
        self,
        keys: Spool,
        counts: ClassCounts,
        *,
        negative_weight: float,
        name: str,
        seed: int,
        threads: Threads,
    ) -> None:
        self.original = keys
        self._world = keys.world
        self._hold(keys, counts)
        self.negative_rate = 1.0
        self.has_thin_evidence = False  # Whether clicks were rare, or weights heavy.
        self._class_weights = np.array([negative_weight, 1.0])  # Already in the rows' weights.
        self._name = name
        self._rng = np.random.default_rng([seed, 3, self._world.rank])
        self._threads = threads

    def replace(self, blocks: Iterable[pa.RecordBatch]) -> None:
        """Put other rows in place of the present ones."""
        keys, counts = self.keys.sibling(f"{self.keys.path.name}+"), ClassCounts()
        for block in blocks:
            keys.append(block)
            counts.add(labels_of(block), weights_of(block, float))
        if self.keys is not self.original:
            self.keys.clear()
        self._hold(keys, counts)

    def _hold(self, keys: Spool, own_counts: ClassCounts) -> None:
        by_rank = self._world.all_gather_object(own_counts)
        self.keys, self.counts = keys, sum(by_rank, ClassCounts())
        self.earlier_counts = sum(by_rank[: self._world.rank], ClassCounts())  # On lower ranks.
        keys.columns = max(
            self._world.all_gather_object(keys.columns)
        )  # A worker may have no rows.

    @property
    def total_rows(self) -> int:
        return int(self.counts.rows.sum())

    def bring_together(self, keys_of: RowNumbers) -> None:
        """Move all the rows of a key to one worker. A row whose key is `MISSING` stays."""

        def ranks(block: pa.RecordBatch) -> np.ndarray:
            keys = keys_of(block)
            return np.where(keys == MISSING, self._world.rank, rank_of(keys, self._world))

        if self._world.is_distributed:
            blocks = ((block, ranks(block)) for block in self.keys.blocks())
            self.replace(exchanged(blocks, self._world, self._threads))

    def merge_copies(self, twins: Twins) -> None:
        """Keep one of each row's copies. It weighs as they did, relative to the other rows."""
        if (copies := twins.copies()) == 1:
            return
        sample, rows = twins.sample, self.total_rows
        by_class = np.append(sample.clicks, sample.rows - sample.clicks)
        mean_copies = by_class.sum() / np.ceil(by_class / copies).sum()
        self.bring_together(lambda block: twin_keys(twins.encoder, block))
        blocks = blocks_by_hash(
            self.keys, lambda b: twin_keys(twins.encoder, b) >> 32, self._threads
        )
        self.replace(_merged(b, twins.encoder, copies, mean_copies) for b in blocks)
        logger.info(
            f"{self._name}: {rows - self.total_rows:,} of {rows:,} rows repeat another row, label "
            "and all. They were merged with it, so that no row is validated on its own copy."
        )

    def even_out(self, impression_weight: float | None) -> None:
        """Make each row tell about as much as any other of its class.

        If the rows are the halves of totals, `impression_weight` is the weight of one click.
        """
        if OUTPUTS in self.keys.columns:  # What suits one label would move the others' means.
            if heavy_weights.are_heavy(self.counts):
                logger.warning(
                    f"{self._name}: the weights are so uneven that a few rows decide the model. "
                    "Cap the heaviest, or check the --weight column."
                )
            return
        if impression_weight is None:
            self._truncate_weights()
        else:
            self._expand_totals(impression_weight)
        self._drop_non_clicks()

    def impressions(self, block: pa.RecordBatch, impression_weight: float) -> np.ndarray:
        """How many each row stands for, if the rows are the halves of totals."""
        units = impression_weight * self._class_weights[labels_of(block).astype(int)]
        return np.asarray(np.round(weights_of(block, float) / units))

    def give_groups(self, group_keys: RowNumbers) -> None:
        def regrouped(block: pa.RecordBatch) -> pa.RecordBatch:
            others = [name for name in block.schema.names if name != GROUP]
            return block.select(others).append_column(GROUP, pa.array(group_keys(block)))

        self.replace(map(regrouped, self.keys.blocks()))

    def separate_ungrouped_rows(self) -> None:
        """Make each row that names no group a group of its own."""

        def group_keys(block: pa.RecordBatch) -> np.ndarray:
            keys = block[GROUP].to_numpy()
            return np.where(keys == MISSING, self._rng.integers(1, 2**63, len(keys)), keys)

        has_any = any((block[GROUP].to_numpy() == MISSING).any() for block in self.keys.blocks())
        if any(self._world.all_gather_object(has_any)):
            self.give_groups(group_keys)

    def _expand_totals(self, impression_weight: float) -> None:
        """Give each impression its own row, or a sample of them if they are too many."""
        impression_weights = impression_weight * self._class_weights
        others, clicks = self.counts.weights / impression_weights
        budget = max(EXPANDED_ROWS, EXPANSION_FACTOR * self.total_rows)
        click_share = min(1.0, max(budget / 2 / clicks, budget / (clicks + others)))
        other_share = min(click_share, (budget - click_share * clicks) / others)
        self._sample(impression_weights / [other_share, click_share], by_weight=True)
        self.negative_rate *= other_share / click_share
        sampled = f", of which a sample of {self.total_rows:,} is used" if other_share < 1 else ""
        logger.info(
            f"{self._name}: the rows are totals, of {others + clicks:,.0f} impressions{sampled}"
        )

    def common_weight(self) -> float:
        """The greatest weight of which all are multiples, or else the least."""
        weights = np.empty(0)
        for block in self.keys.blocks():
            found = weights_of(block, float) / self._class_weights[labels_of(block).astype(int)]
            weights = np.union1d(weights, found[found > 0])[:1000]
        weights = np.unique(self._world.concatenate(weights))[:1000]
        for unit in weights[0] / np.arange(1, 1001):
            if np.allclose(weights / unit, np.round(weights / unit), rtol=1e-7, atol=1e-4):
                return float(unit)
        return float(weights[0])

    def _drop_non_clicks(self) -> None:
        """Where clicks are rare, further non-clicks tell next to nothing."""
        others, clicks = self.counts.rows.tolist()
        wanted = max(NON_CLICKS_TO_A_CLICK * clicks, MIN_NON_CLICKS)
        if others <= 2 * wanted:
            return
        self._sample(np.array([others / wanted, 1.0]), by_weight=False)
        self.negative_rate *= wanted / others
        self.has_thin_evidence = True
        logger.info(
            f"{self._name}: only {clicks:,} rows are clicks, so {wanted / others:.1%} of the "
            "non-clicks are used, and weighted to match"
        )

    def _sample(self, steps: np.ndarray, *, by_weight: bool) -> None:
        """Draw a row for every `steps[label]` of weight or of rows, rounding at random."""

        def blocks() -> Iterator[pa.RecordBatch]:
            for block in self.keys.blocks():
                weights, step = weights_of(block, float), steps[labels_of(block).astype(int)]
                # Rounding keeps a count that is whole but for floating point from varying.
                expected = np.round((weights if by_weight else 1) / step, 6)
                draws = np.floor(expected + self._rng.random(len(block))).astype(np.int64)
                block = with_weights(block, step if by_weight else step * weights)
                rows = np.repeat(np.arange(len(block)), draws)
                for start in range(0, len(rows), self.keys.block_rows):
                    yield block.take(rows[start : start + self.keys.block_rows])

        self.replace(blocks())

    def _truncate_weights(self) -> None:
        before = self.counts
        if not heavy_weights.are_heavy(before):
            return
        caps, factors = heavy_weights.choose_caps(self.keys, before, self._class_weights, self._rng)

        def truncated(block: pa.RecordBatch) -> pa.RecordBatch:
            labels = labels_of(block).astype(int)
            weights = np.minimum(weights_of(block, float), caps[labels]) * factors[labels]
            return with_weights(block, weights)

        self.replace(map(truncated, self.keys.blocks()))
        self.has_thin_evidence = True
        effective = before.weights.sum() ** 2 / before.squares.sum()
        logger.warning(
            f"{self._name}: the weights are so uneven that its {before.rows.sum():,} rows count as "
            f"{effective:,.0f} effective rows. The heaviest were capped, for training and for "
            "the validation figures, which took the click rate from "
            f"{100 * before.click_rate:.3g}% to {100 * self.counts.click_rate:.3g}%. "
            "If they count impressions, give --impressions instead."
        )


def _merged(
    block: pa.RecordBatch, encoder: Encoder, copies: int, mean_copies: float
) -> pa.RecordBatch:
    keys = twin_keys(encoder, block) + labels_of(block).astype(np.int64)
    _, sets, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    weights = np.bincount(sets, weights_of(block, float)) / np.ceil(sizes / copies)
    is_kept = running_totals(keys, np.ones_like(keys)) % copies == 1
    return with_weights(block.filter(is_kept), weights[sets[is_kept]] / mean_copies)
