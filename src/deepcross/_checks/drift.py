"""How often each column is missing, or holds a value that training never saw."""

from collections import Counter

import numpy as np
import pyarrow as pa

from deepcross._features.encoder import Encoder
from deepcross._world import World

MIN_RISE, MIN_ROWS = 0.1, 20  # A smaller rise, or one in fewer rows, is no cause to warn.

Shares = dict[str, dict[str, float]]  # By column, and then by "unknown" and "missing".


class DriftMonitor:
    """Counts the unknown and missing values in encoded rows.

    In training rows, a value that occurs once counts as unknown. That estimates the share of
    unknown values in new rows of the same kind.
    """

    def __init__(self, encoder: Encoder, *, are_training_rows: bool = False) -> None:
        self._encoder = encoder
        self._are_training_rows = are_training_rows
        self._rows = 0
        self._unknown: Counter[str] = Counter()
        self._missing: Counter[str] = Counter()

    def add(self, rows: pa.RecordBatch) -> None:
        self._rows += len(rows)
        for feature in self._encoder.features:
            is_unknown = feature.is_unknown(rows, are_training_rows=self._are_training_rows)
            self._unknown[feature.column] += int(np.count_nonzero(is_unknown))
            self._missing[feature.column] += int(np.count_nonzero(feature.is_missing(rows)))

    def merge(self, world: World) -> None:
        """Add the other workers' counts."""
        self._rows = world.sum(self._rows)
        self._unknown, self._missing = world.sum(self._unknown), world.sum(self._missing)

    def shares(self) -> Shares:
        """The shares of each column that has any such values, largest first."""
        return {
            column: {
                "unknown": self._unknown[column] / self._rows,
                "missing": self._missing[column] / self._rows,
            }
            for column, _ in (self._unknown + self._missing).most_common()
        }

    def warnings(self, baseline: Shares, *, is_update: bool = False) -> list[str]:
        """A warning for each share that has doubled, or gone half of the way to 100%.

        In an update, a column that is missing that much less gets one too.
        """
        if self._rows < MIN_ROWS:
            return []
        ending = "in training. Check how it is logged, or train on newer rows."
        if is_update:
            ending = "in the last run. Check how it was logged before you ship this model."
        shares, warnings = self.shares(), []
        # History is there because items are new, so their being unknown is no sign of a fault.
        items = self._encoder.history.spec.items if self._encoder.history else ()
        for column in dict.fromkeys([*shares, *baseline]):
            for state in ("missing",) if column in items else ("unknown", "missing"):
                now, before = (s.get(column, {}).get(state, 0.0) for s in (shares, baseline))
                has_fallen = is_update and state == "missing" and _has_risen(now, before)
                if _has_risen(before, now) or has_fallen:
                    warnings.append(
                        f'column "{column}" is {state} in {now:.0%} of these rows, against '
                        f"{before:.0%} {ending}"
                    )
        return warnings


def _has_risen(before: float, now: float) -> bool:
    return now > before + max(MIN_RISE, min(before, (1 - before) / 2))


def drift_baseline(encoder: Encoder, training_rows: pa.RecordBatch) -> Shares:
    """The shares to expect in new rows that are like these."""
    monitor = DriftMonitor(encoder, are_training_rows=True)
    monitor.add(training_rows)
    return monitor.shares()
