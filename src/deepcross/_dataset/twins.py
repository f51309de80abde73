"""Find out why a log has equal rows: by chance, as copies, or as the two halves of totals.

Only rows that are equal by chance may be dealt to folds and to validation one by one. A copy would
give away its twin's label, and the half of a total would give away the opposite.
"""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy  # It imports a subpackage on first use, and most logs need none.

from deepcross._checks.row_sample import KeyedRows, RowSample
from deepcross._dataset.spool import Spool
from deepcross._features.encoder import Encoder
from deepcross._features.row_keys import row_keys
from deepcross._features.rows import GROUP, TIME, labels_of

MIN_DISTINCT_ROWS = 100  # With fewer, equal rows are always taken to be chance.
MIN_TWINS = 10  # Sets of equal rows. Fewer show no pattern.
MIN_COPIED_SHARE = 0.02  # Of the rarer class. Fewer copies do no harm.
MIN_LABEL_CORRELATION = 0.6  # Between equal rows, for them to be copies.
COLUMN_SAMPLE_ROWS = 2**13


@dataclass(frozen=True)
class Twins:
    """`sample` is of `twin_keys`."""

    keys: Spool
    encoder: Encoder
    sample: RowSample

    @classmethod
    def count(cls, keys: Spool, encoder: Encoder) -> "Twins":
        blocks = (KeyedRows(twin_keys(encoder, block), labels_of(block)) for block in keys.blocks())
        return cls(keys, encoder, RowSample.of(blocks, keys.world))

    def are_opposite(self) -> bool:
        """Whether equal rows pair a click with a non-click more evenly than chance could.

        The test is Pearson's, on the low side. Fresh rows vary at least as a binomial does.
        """
        is_shared = self.sample.rows > 1
        rows, clicks = self.sample.rows[is_shared], self.sample.clicks[is_shared]
        if len(rows) < MIN_TWINS:
            return bool(len(rows) > len(is_shared) / 2 and ((rows == 2) & (clicks == 1)).all())
        rate = clicks.sum() / rows.sum()
        if not 0 < rate < 1:
            return False
        dispersion = ((clicks - rate * rows) ** 2 / (rows * rate * (1 - rate))).sum()
        is_low = dispersion < 0.75 * len(rows)
        return bool(is_low and scipy.special.chdtr(len(rows) - 1, dispersion) < 1e-3)

    def are_repeated_clicks(self) -> bool:
        """Whether clicks look like second rows, each beside the row of its impression."""
        shared = self.sample.rows[self.sample.rows > 1]
        return (
            len(self.sample.keys) >= MIN_DISTINCT_ROWS
            and self.are_opposite()
            and bool(np.median(shared) <= 4)
        )

    def copies(self) -> int:
        """How many equal rows stand for one at most. 1 if the log has no copies."""
        rows, rare = self.sample.rows, self.sample.rare_class
        if len(rows) < MIN_DISTINCT_ROWS or rows.max() == 1:
            return 1
        # Counts that differ and yet share a factor do not come by chance.
        if (factor := int(np.gcd.reduce(np.append(rows, rare)))) > 1 and rows.max() > rows.min():
            return factor
        has_twin = (rows > 1) & (rare > 0)
        if np.count_nonzero(has_twin) < MIN_TWINS:
            return 1
        agreement = np.mean((rare[has_twin] - 1) / (rows[has_twin] - 1))
        base_rate = rare.sum() / rows.sum()
        pure_sizes = rows[has_twin & (rare == rows)]
        if (
            agreement < base_rate + MIN_LABEL_CORRELATION * (1 - base_rate)
            or (pure_sizes - 1).sum() < MIN_COPIED_SHARE * rare.sum()
            or self._twins_by_chance() > np.mean(rows - 1) / 2
        ):
            return 1
        return int(np.quantile(pure_sizes, 0.99, method="higher"))

    def _twins_by_chance(self) -> float:
        """How many twins a row would have if its columns were drawn independently.

        Where that accounts for the twins, their labels agree because the features decide them.
        """
        world = self.keys.world
        rng, total_rows = np.random.default_rng([0, world.rank]), world.sum(self.keys.rows)
        share = COLUMN_SAMPLE_ROWS / total_rows
        own = [block.filter(rng.random(len(block)) < share) for block in self.keys.blocks()]
        rows = pa.concat_batches(world.sum(own))
        chances = []
        others = [name for name in (TIME, GROUP) if name in rows.schema.names]
        for name in [*self.encoder.key_columns, *others]:
            _, counts = np.unique(row_keys([rows[name]], len(rows)), return_counts=True)
            chances.append((counts * (counts - 1)).sum() / (len(rows) * (len(rows) - 1)))
        return total_rows * math.prod(chances)


def twin_keys(encoder: Encoder, keys: pa.RecordBatch) -> np.ndarray:
    """Rows are twins if they have the same features, time and group."""
    found = encoder.row_keys(keys)
    return (
        row_keys([pa.array(found), keys[GROUP]], len(keys)) if GROUP in keys.schema.names else found
    )
