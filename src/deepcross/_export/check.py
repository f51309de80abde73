"""Check an exported file against the model's own scores, on rows made to be awkward."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross._data import open_log
from deepcross._errors import DeepcrossError
from deepcross._export import tables
from deepcross._export.features import EXPORTERS
from deepcross._model.model import Model
from deepcross._runtime import Input, Scorer
from deepcross._tables.table import tables_with
from deepcross._targets.number import NumberTarget
from deepcross._targets.target import Target

ROWS, TOLERANCE = 500, 1e-5


def check(model: Model, path: Path) -> float:
    """Return the largest difference between the scores, or refuse the file.

    A target's difference is relative to its scale, or to its value if that is larger.
    """
    rng = np.random.default_rng(0)
    probes = {f.column: EXPORTERS[f.role].probes(f, ROWS, rng) for f in model.encoder.features}
    for table in tables_with(model.tables, model.encoder.columns):
        probes |= tables.probes(table, ROWS, rng)
    scorer = Scorer(path)
    # The second set of values is like a request to rank: every other column is its context.
    ranked = probes | {
        column: np.broadcast_to(probes[column][-1:], probes[column].shape)
        for column in list(probes)[::2]
    }
    cases: list[tuple[list[Input], dict[str, np.ndarray], np.ndarray | None]]
    cases = [(scorer.inputs, probes, None)]
    required = [entry for entry in scorer.inputs if not entry.table]
    if model.tables:
        cases.append((required, probes, None))
    cases.append((required, ranked, None))
    if scorer.history:
        lows, highs, _, _ = np.hstack([f.scaling for f in model.encoder.history_features])
        measures = rng.uniform(lows - 0.1, highs + 0.1, (ROWS, len(lows))).astype(np.float32)
        cases.append((scorer.inputs, probes, measures))
    difference = 0.0
    for inputs, values, history in cases:
        tensors = {entry.name: values[entry.column] for entry in inputs}
        if scorer.history and history is not None:
            tensors[scorer.history.name] = history
        log = open_log(pa.table({entry.column: list(values[entry.column]) for entry in inputs}))
        batches = model.joined(log).batches(model.encoder.columns)
        encoded = pa.concat_batches([model.encoder.encode(b, model.threads()) for b in batches])
        wanted = model.predict(model.encoder.with_history(encoded, history))
        # Shapes in the graph depend on the batch, so the row of missing values also goes alone.
        for rows in (slice(None), slice(0, 1), slice(1, 2)):
            *scores, _ = scorer.score({name: tensor[rows] for name, tensor in tensors.items()})
            for target, found, own in zip(model.targets, scores, wanted[rows].T, strict=True):
                difference = float(np.max(_differences(target, found, own), initial=difference))
    if not difference <= TOLERANCE:  # Written so that NaN fails too.
        raise DeepcrossError(
            f"ONNX Runtime's scores differ from predict's by {difference:.1e}, so no file was "
            "written.\nUpgrade onnxruntime, and report this if it persists."
        )
    return difference


def _differences(target: Target, found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    unit = np.maximum(target.scaling.scale, abs(wanted)) if isinstance(target, NumberTarget) else 1
    return np.asarray(abs(found - wanted) / unit)
