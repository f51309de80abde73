"""Whether a model was trained on the rows that it is being shown."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from deepcross._checks.overlap import OverlapCheck, Version1OverlapCheck
from deepcross._checks.row_sample import KeyedRows
from deepcross._features.rows import ROW_KEY, labels_of
from deepcross._model.model import Model


class LearntRows:
    """Looks for one model's training rows in a log. `files` names the log's files, by digest."""

    def __init__(self, model: Model, files: Mapping[str, str]) -> None:
        metadata = model.metadata
        self._files = [files[digest] for digest in metadata.file_digests if digest in files]
        self._check = OverlapCheck(metadata.seen)
        self._old_check = Version1OverlapCheck(model.encoder, metadata.version_1_hashes)

    def add(self, rows: pa.RecordBatch, counts: np.ndarray | None = None) -> None:
        """Look at some labelled rows, as this model encoded them. Totals' halves have `counts`."""
        self._check.add(KeyedRows(rows[ROW_KEY].to_numpy(), labels_of(rows), counts))
        self._old_check.add(rows)

    @property
    def found(self) -> str | None:
        """Words to follow "was trained on", or None if it was not."""
        if self._files:
            return self._files[0]
        if share := self._check.share:
            return f"about {share:.0%} of these rows"
        return "some of these rows" if self._old_check.found else None
