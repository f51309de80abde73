"""Whether a model was trained on the rows that it is being measured on."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from deepcross._model.model import Model


class LearntRows:
    """Looks for one model's training rows in a log. `files` names the log's files, by digest."""

    def __init__(self, model: Model, files: Mapping[str, str]) -> None:
        self._files = [files[digest] for digest in model.metadata.file_digests if digest in files]

    def add(self, encoded_rows: pa.RecordBatch, labels: np.ndarray) -> None:
        """Look at a batch, as this model's own encoder wrote it."""

    @property
    def found(self) -> str | None:
        """Words to follow "was trained on", or None if it was not."""
        if self._files:
            return self._files[0]
        return None
