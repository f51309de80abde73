"""Workers score the validation rows in parts."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from deepcross._features.rows import LABEL, outputs_of
from deepcross._threads import Threads
from deepcross._training import validation
from deepcross._world import World


def test_workers_get_the_scores_in_the_order_of_the_rows(monkeypatch):
    """A blend adds them, row by row, to scores that each worker has made alone."""
    monkeypatch.setattr(validation, "mean_outputs", lambda _, __, rows, *___: outputs_of(rows))
    numbers = np.arange(12, dtype=np.float32)
    blocks = [pa.record_batch({LABEL: part}) for part in np.split(numbers, [5, 10])]
    values, barrier = [None] * 3, threading.Barrier(3)

    class ThreadWorld(World):
        def all_gather_object(self, value):
            values[self.rank] = value
            barrier.wait(60)
            gathered = list(values)
            barrier.wait(60)
            return gathered

    def score(rank):
        return validation.score_blocks([], None, blocks, Threads(1), world=ThreadWorld(rank, 3))

    with ThreadPoolExecutor(3) as pool:
        for scored in pool.map(score, range(3)):
            assert scored.outputs.ravel().tolist() == numbers.tolist()
