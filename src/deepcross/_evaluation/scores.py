"""A model's scores for labelled rows: where they were shown, and where they would be ranked."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from deepcross._data import Log
from deepcross._features.rows import POSITION
from deepcross._model.model import Model
from deepcross._settings import Role

logger = logging.getLogger("deepcross")


class Scores(NamedTuple):
    """Of one output."""

    as_shown: np.ndarray  # At each row's logged position.
    for_ranking: np.ndarray  # At the common slot, so that the old order earns no credit.


def scores_of(model: Model, rows: pa.RecordBatch, *, will_rank: bool) -> dict[str, Scores]:
    """By each output's column. Unless the rows will be ranked, they are scored only as shown."""
    as_shown = for_ranking = model.predict(rows)
    if will_rank and POSITION in rows.schema.names:
        for_ranking = model.predict(rows.drop_columns(POSITION))
    return {
        column: Scores(as_shown[:, k], for_ranking[:, k])
        for k, column in enumerate(model.targets.columns)
    }


def note_missing_position(who: str, model: Model, log: Log) -> None:
    positions = model.encoder.positions
    if positions and not model.column_in(log, Role.position):
        logger.info(
            f'{log.name} has no column "{positions.column}", so {who} scores every row as if in '
            f'slot "{positions.slots[0]}". Its loss and calibration need the logged position.'
        )
