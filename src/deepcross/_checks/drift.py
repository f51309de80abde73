"""How often each column is missing, or holds a value that training never saw."""

from collections import Counter

import numpy as np
import pyarrow as pa

from deepcross._features.encoder import Encoder
from deepcross._features.fields import Field
from deepcross._features.rows import IDS, NUMBERS
from deepcross._features.vocabulary import MISSING_ID, UNKNOWN_ID
from deepcross._settings import Role

MIN_RISE, MIN_ROWS = 0.1, 20  # A smaller rise, or one in fewer rows, is no cause to warn.

Shares = dict[str, dict[str, float]]


class DriftMonitor:
    def __init__(self, encoder: Encoder, *, are_counted: bool = False) -> None:
        """In rows that the vocabularies have counted, a value seen once would have been unknown."""
        self._encoder, self._are_counted, self._rows = encoder, are_counted, 0
        self._unknown: Counter[str] = Counter()
        self._missing: Counter[str] = Counter()

    def add(self, batch: pa.RecordBatch) -> None:
        """Count an encoded batch."""
        self._rows += len(batch)
        for scale in self._encoder.scales:
            self._missing[scale.column] += _count(np.isnan(batch[NUMBERS(scale.column)].to_numpy()))
        for field in {field.column: field for field in self._encoder.fields}.values():
            ids = batch[IDS(field.name)]
            if field.role is Role.multi:
                owners = ids.value_parent_indices().to_numpy()
                is_unknown = self._is_unknown(field, ids.flatten().to_numpy())
                self._unknown[field.column] += len(np.unique(owners[is_unknown]))
                self._missing[field.column] += _count(ids.value_lengths().to_numpy() == 0)
            elif field.role is not Role.numeric:
                self._unknown[field.column] += _count(self._is_unknown(field, ids.to_numpy()))
                self._missing[field.column] += _count(ids.to_numpy() == MISSING_ID)

    def shares(self) -> Shares:
        """The `unknown` and `missing` share of each column that has any, largest first."""
        return {
            column: {
                "unknown": self._unknown[column] / self._rows,
                "missing": self._missing[column] / self._rows,
            }
            for column, _ in (self._unknown + self._missing).most_common()
        }

    def rises(self, usual: Shares) -> list[str]:
        """A warning for each share that is far above the usual one."""
        warnings = []
        for column, shares in self.shares().items() if self._rows >= MIN_ROWS else ():
            for state, share in shares.items():
                before = usual.get(column, {}).get(state, 0.0)
                if share > before + max(MIN_RISE, min(before, (1 - before) / 2)):
                    warnings.append(
                        f'column "{column}" is {state} in {share:.0%} of these rows, against '
                        f"{before:.0%} in training. Check how it is logged, or train on newer rows."
                    )
        return warnings

    def _is_unknown(self, field: Field, ids: np.ndarray) -> np.ndarray:
        if field.role is Role.time:  # A short log lacks some weekdays, and that is no fault.
            return np.zeros(len(ids), bool)
        if self._are_counted:
            return np.asarray((ids != MISSING_ID) & (field.vocabulary.counts[ids] <= 1))
        return np.asarray(ids == UNKNOWN_ID)


def usual_shares(encoder: Encoder, training_rows: pa.RecordBatch) -> Shares:
    odd = DriftMonitor(encoder, are_counted=True)
    odd.add(training_rows)
    return odd.shares()


def _count(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))
