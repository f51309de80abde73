"""Hold an exported file to the model's own scores, on rows made to be awkward."""

import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross._data import open_log
from deepcross._data.values import times
from deepcross._errors import DeepcrossError
from deepcross._model.model import Model
from deepcross._runtime import Scorer
from deepcross._settings import Role
from deepcross._threads import Threads

ROWS, TOLERANCE = 500, 1e-5
_ODD_TEXTS = ["", " ", "never seen", "日本語 é", "007", "1.0", "-0.0", "1.50", "True", "FALSE", "."]
_ODD_NUMBERS = [np.nan, 0.0, -0.0, np.inf, -np.inf, 1e30, -1.5]


def check(model: Model, path: Path) -> float:
    """Give the largest difference in probability, or refuse the file."""
    rng, scorer = np.random.default_rng(0), Scorer(path)
    rows = {
        i.column: _times(i.form, rng) if i.form else _probes(model, i.column, Role(i.role), rng)
        for i in scorer.inputs
    }
    [batch] = open_log(pa.table(rows)).batches(list(rows))
    wanted = model.probabilities(model.encoder.encode(batch, Threads()))
    difference = 0.0
    for part in (slice(None), slice(0, 1), slice(1, 2)):
        found, _ = scorer.score({i.name: rows[i.column][part] for i in scorer.inputs})
        difference = float(np.max(np.abs(found - wanted[part]), initial=difference))
    if not difference <= TOLERANCE:
        raise DeepcrossError(
            f"ONNX Runtime's scores differ from predict's by {difference:.1e}, so no file was "
            "written.\nUpgrade onnxruntime, and report this if it persists."
        )
    return difference


def _times(form: str, rng: np.random.Generator) -> np.ndarray:
    """Moments from 2000 to 2031, in the column's form and in ISO's. The first is missing."""
    codes = {"YYYY": "%Y", "YY": "%y", "MM": "%m", "DD": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
    own = re.sub("|".join(codes), lambda run: codes[run[0]], form)
    clocks = [""] if form in times.DIGITS else ["", " %H:%M", " %I:%M:%S PM"]
    pictures = [*(own + clock for clock in clocks), "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.5-05:00"]
    texts = [""]
    for seconds in rng.integers(10**9, 19 * 10**8, ROWS - 1).tolist():
        picture = str(rng.choice(pictures))
        if picture.startswith(times.EPOCH):
            texts.append(str(seconds * 1000 ** int(rng.integers(4))))
        else:
            texts.append(datetime.fromtimestamp(seconds, UTC).strftime(picture))
    return np.array(texts, object)


def _probes(model: Model, column: str, role: Role, rng: np.random.Generator) -> np.ndarray:
    """Known values, odd ones and other spellings. In the first row, every value is missing."""
    fields = (field for field in model.encoder.fields if field.column == column)
    known = [value for field in fields for value in field.vocabulary.values[:20].to_pylist()]
    if role is Role.numeric:
        [edges] = (scale.edges for scale in model.encoder.scales if scale.column == column)
        numbers = [*known, *_ODD_NUMBERS, *rng.uniform(edges[0], edges[-1], 20)]
        return np.append(np.nan, rng.choice(numbers, ROWS - 1))
    spellings = [text for value in known[:3] for text in (f" {value}  ", f"{value}.0")]
    texts = np.array([*known * 3, *spellings, *_ODD_TEXTS], object)
    lengths = rng.integers(0, 4, ROWS - 1) if role is Role.multi else [1] * (ROWS - 1)
    return np.array(["", *("|".join(rng.choice(texts, length)) for length in lengths)], object)
