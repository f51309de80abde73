"""An ONNX file over a Spark DataFrame. Neither the driver nor the executors import torch."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from deepcross._extras import needing_extra

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def predict_spark(model: str | os.PathLike[str], frame: DataFrame) -> DataFrame:
    """The Spark DataFrame with a column for each of the model's outputs, as ``predict`` names them.

    ``model`` is the path, on the driver, of a file that ``export`` wrote. The call checks the
    frame's columns and sends the file to the executors. Rows are scored when an action asks for
    them. A ``timestamp`` is read in UTC, and a ``timestamp_ntz`` as it is written.
    """
    with needing_extra("spark"):
        from deepcross._spark.driver import with_scores

    return with_scores(model, frame)
