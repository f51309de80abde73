"""Whether some rows are among those that a model has learnt from."""

from collections.abc import Collection

import pyarrow as pa

from deepcross._checks.overlap import OverlapCheck, Version1OverlapCheck
from deepcross._features.rows import ROW_KEY, labels_of
from deepcross._model.model import Model


class SeenRows:
    """It knows training rows by the digests of their files, or else by their hashes."""

    def __init__(self, model: Model, file_digests: Collection[str] = ()) -> None:
        metadata = model.metadata
        self._has_known_file = not set(file_digests).isdisjoint(metadata.file_digests)
        self._check = OverlapCheck(metadata.seen)
        self._old_check = Version1OverlapCheck(model.encoder, metadata.version_1_hashes)
        self._is_version_1 = bool(metadata.version_1_hashes)

    def add(self, rows: pa.RecordBatch) -> None:
        """`rows` are encoded, with their labels and row keys."""
        if self._is_version_1:
            self._old_check.add(rows)
        else:
            self._check.add(rows[ROW_KEY].to_numpy(), labels_of(rows))

    @property
    def found(self) -> bool:
        return self._has_known_file or self._check.share > 0 or self._old_check.found
