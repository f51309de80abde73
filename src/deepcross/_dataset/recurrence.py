"""Find columns whose values do not come back, such as the id of an impression or a session.

A model can only memorise such a column, and its statistics would crowd out those that last.
"""

from collections.abc import Iterable

import pyarrow as pa

from deepcross._features.encoder import Encoder
from deepcross._features.fields import count_ids
from deepcross._features.vocabulary import FIRST_ID, MISSING_ID
from deepcross._world import World

NON_RECURRING = "its values do not come back in the validation rows"  # Stored as a role's reason.
MIN_RECURRING_SHARE = 0.02
MIN_ROWS = 100


def non_recurring_columns(
    encoder: Encoder, later_keys: Iterable[pa.RecordBatch], world: World, *, were_counted: bool
) -> list[str]:
    """The columns of texts that are filled in the later rows, but with hardly any earlier value.

    `were_counted` says whether the encoder's vocabularies count the later rows too.
    """
    fields = [
        field
        for field in encoder.fields.values()
        if field.vocabulary.holds_text and not field.pooled
    ]
    columns = []
    for field, own_counts in count_ids(fields, later_keys).items():
        counts = world.sum(own_counts)
        earlier = field.vocabulary.counts - (counts if were_counted else 0)
        filled = counts.sum() - counts[MISSING_ID]
        recurring = counts[FIRST_ID:][earlier[FIRST_ID:] > 0.5].sum()
        # Where a column is often empty, that may be a signal, whatever its values are.
        if filled >= max(MIN_ROWS, 0.9 * counts.sum()) and recurring < MIN_RECURRING_SHARE * filled:
            columns.append(field.column)
    return columns
