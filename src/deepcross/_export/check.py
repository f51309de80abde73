"""Check an exported file against the model's own scores, on rows made to be awkward."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross._data import open_log
from deepcross._errors import DeepcrossError
from deepcross._export.features import EXPORTERS
from deepcross._model.model import Model
from deepcross._runtime import Scorer

ROWS, TOLERANCE = 500, 1e-5


def check(model: Model, path: Path) -> float:
    """Return the largest difference between the scores, or refuse the file."""
    rng = np.random.default_rng(0)
    probes = {f.column: EXPORTERS[f.role].probes(f, ROWS, rng) for f in model.encoder.features}
    table = pa.table({column: list(values) for column, values in probes.items()})
    batches = open_log(table).batches(list(probes))
    wanted = np.concatenate(
        [model.predict(model.encoder.encode(b, model.threads())) for b in batches]
    )
    scorer = Scorer(path)
    difference = 0.0
    # Shapes in the graph depend on the batch, so the row of missing values also goes alone.
    for rows in (slice(None), slice(0, 1), slice(1, 2)):
        scores, _ = scorer.score({i.name: probes[i.column][rows] for i in scorer.inputs})
        difference = float(np.max(np.abs(scores - wanted[rows]), initial=difference))
    if not difference <= TOLERANCE:  # Written so that NaN fails too.
        raise DeepcrossError(
            f"ONNX Runtime's scores differ from predict's by {difference:.1e}, so no file was "
            "written.\nUpgrade onnxruntime, and report this if it persists."
        )
    return difference
