"""Whether a log can tell a position's effect from the relevance of what is shown there."""

import numpy as np
import pyarrow as pa

from deepcross._features.encoder import Encoder
from deepcross._features.row_keys import equal_pairs, row_keys
from deepcross._features.rows import POSITION

# Rows of one item must differ in their position at least this share as often as random rows do.
MIN_MOVEMENT = 0.1
MIN_DIFFERENCES_BY_CHANCE = 50


def fixed_position_warning(encoder: Encoder, shuffled_rows: pa.RecordBatch) -> str | None:
    """A warning if a column, or all the categories together, as good as fix the position."""
    if not encoder.positions:
        return None
    rows, positions = shuffled_rows, shuffled_rows[POSITION].to_numpy()
    fields = [f for f in encoder.fields.values() if f.vocabulary.holds_text and not f.pooled]
    suspects = {f'the same "{field.column}"': [field] for field in fields}
    for what, own in (suspects | {"the same categories": fields}).items():
        keys = row_keys([field.ids(rows) for field in own], len(rows))
        one, other = equal_pairs(keys, np.arange(len(rows)))
        moves = np.count_nonzero(positions[one] != positions[other])
        by_chance = np.count_nonzero(positions[one] != positions[np.sort(other)])
        if by_chance >= MIN_DIFFERENCES_BY_CHANCE and moves < MIN_MOVEMENT * by_chance:
            return (
                f"rows with {what} hardly ever change position: {moves / len(one):.1%} of such "
                "pairs do. So the position's effect cannot be told from relevance, and scores keep "
                "some of its bias. Shuffle the order on a small share of the pages."
            )
    return None
