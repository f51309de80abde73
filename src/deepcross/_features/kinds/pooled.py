"""What lists and texts share: a row holds several values, and gets the mean of their embeddings."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from deepcross._features.buckets import Buckets, most_common
from deepcross._features.feature import Feature
from deepcross._features.fields import Field
from deepcross._features.vocabulary import FIRST_ID


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PooledFeature(Feature):
    @property
    def field(self) -> Field:
        return self.fields[0]

    def joined(self, items: list[str]) -> str:
        """A row's items as a report shows them."""
        return "|".join(items)

    def is_missing(self, rows: pa.RecordBatch) -> np.ndarray:
        return np.asarray(self.field.ids(rows).value_lengths().to_numpy() == 0)

    def is_unknown(self, rows: pa.RecordBatch, *, are_training_rows: bool) -> np.ndarray:
        lists = self.field.ids(rows)
        items = lists.flatten().to_numpy()
        is_unknown = self.field.vocabulary.is_unknown(items, were_counted=are_training_rows)
        row_of_item = lists.value_parent_indices().to_numpy()
        return np.bincount(row_of_item[is_unknown], minlength=len(rows)) > 0

    def groupings(self, rows: pa.RecordBatch) -> list[np.ndarray]:
        return [_list_keys(self.field.ids(rows))]

    def buckets(self, rows: pa.RecordBatch) -> Buckets:
        lists = self.field.ids(rows)

        def name(row: int) -> str | None:
            ids = lists[row].as_py()
            if not ids:
                return "missing"
            if min(ids) < FIRST_ID:
                return None
            return "= " + self.joined(list(map(self.field.vocabulary.value, ids)))

        return most_common(_list_keys(lists), name)


def _list_keys(lists: pa.ListArray) -> np.ndarray:
    """One number for each list of ids, which is the same for the same ids in any order."""
    scattered = np.sin(lists.flatten().to_numpy() + 1.0).astype(np.float32)
    return np.bincount(lists.value_parent_indices().to_numpy(), scattered, len(lists)).round(9)
