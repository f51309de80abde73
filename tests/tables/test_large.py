"""Tables of more rows than are hashed or converted at a time."""

import numpy as np
import pyarrow as pa
import pytest

from deepcross._features.kinds.vector import KnownVectors
from deepcross._features.row_keys import cell_keys
from deepcross._features.rows import to_lists
from deepcross._settings import Role
from deepcross._tables.stored import content_digest
from deepcross._tables.table import Table, TableColumn, TableSpec

ROWS = 2 * 8192 + 1


def vectors():
    return np.random.default_rng(0).standard_normal((ROWS, 2), np.float32)


def digest_of(vectors):
    column = TableColumn("picture", "picture", Role.vector, "2")
    table = Table(
        spec=TableSpec(name="items.csv", keys={"item": "item"}, columns=(column,)),
        keys=[pa.array(np.arange(ROWS).astype(str))],
        times=np.full(ROWS, -np.inf),
        cells={"picture": to_lists(vectors)},
    )
    return content_digest(table)


@pytest.mark.parametrize("row", [0, 8191, 8192, ROWS - 1])
def test_any_changed_row_changes_the_digest(row):
    changed = vectors()
    assert digest_of(changed) == digest_of(vectors())
    changed[row, 1] += 1
    assert digest_of(changed) != digest_of(vectors())


def test_every_vector_is_found_by_its_hash():
    expected = vectors()
    cells = pa.array([*expected[:-1].tolist(), None], pa.list_(pa.float32(), 2))
    expected[-1] = np.nan
    found = KnownVectors(cells).look_up(cell_keys(to_lists(expected)))
    np.testing.assert_array_equal(found, expected)
