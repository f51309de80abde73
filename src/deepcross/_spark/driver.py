"""On the driver: check the model and the frame, and plan the scoring."""

import functools
import logging
import os
from pathlib import Path

from pyspark.sql.classic.dataframe import DataFrame
from pyspark.sql.types import DoubleType, StructField, StructType

from deepcross._errors import DeepcrossError
from deepcross._runtime import Scorer
from deepcross._spark import columns
from deepcross._spark.executor import score_batches
from deepcross._spark.shipping import ship
from deepcross._stores import locate

logger = logging.getLogger("deepcross")


def with_scores(model: str | os.PathLike[str], frame: DataFrame) -> DataFrame:
    if not isinstance(frame, DataFrame):
        kind = type(frame)
        raise DeepcrossError(
            f"predict_spark takes a Spark DataFrame, and this is a {kind.__module__}."
            f"{kind.__name__}.\nGive it one from a classic session, not from Spark Connect."
        )
    path = _local_file(model)
    scorer = Scorer(path, threads=1)
    outputs = [output.name for output in scorer.outputs]
    positions = columns.find_inputs(frame.schema, scorer.inputs, outputs)
    columns.check_can_be_copied(frame.schema)
    columns.warn_of_time_zone(frame, positions.values())
    if scorer.history:
        logger.warning(
            f"{path} keeps history, and Spark scores every row without it. "
            "To use history, run deepcross predict with events."
        )
    shipped = ship(frame.sparkSession.sparkContext, path, scorer)
    # mapInArrow looks each column up by name, which fails if that has a dot or is there twice.
    numbered = frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))
    scores = [StructField(f"score{i}", DoubleType(), nullable=False) for i in range(len(outputs))]
    scored = numbered.mapInArrow(
        functools.partial(score_batches, file_name=shipped, positions=positions),
        StructType([*numbered.schema, *scores]),
    )
    return scored.toDF(*frame.columns, *outputs)


def _local_file(model: str | os.PathLike[str]) -> Path:
    path = locate(model)
    if isinstance(path, Path) and path.is_file():
        return path
    raise DeepcrossError(
        f"{path} is not a file on the driver.\n"
        "Give the local path of an .onnx file, which deepcross export writes from a model folder."
    )
