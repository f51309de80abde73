"""The order in which members meet the training rows, in runs of steps."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deepcross._dataset.dataset import Block, Dataset
from deepcross._threads import Threads
from deepcross._training.plan import TrainingPlan

SEGMENTS_PER_EPOCH = 8  # At least.


class Segment(NamedTuple):
    """A run of steps within one block. Averaging and checkpoints come only between segments."""

    block: Block
    orders: list[np.ndarray]  # For each member, this worker's rows of the block.
    seed: int  # For dropout.
    rows: int  # Of all workers.


def segments_by_block(
    dataset: Dataset, plan: TrainingPlan, threads: Threads, rows_done: int
) -> Iterator[list[Segment]]:
    """The segments that follow so many rows. A resumed epoch is drawn again from its start."""
    for epoch in range(rows_done // plan.rows, plan.epochs):
        rng = np.random.default_rng([plan.settings.seed, 2, epoch])
        rows_so_far = epoch * plan.rows
        for block, rows in dataset.epoch(rng, threads):
            worker_rng = rng.spawn(plan.group.world_size)[plan.group.rank]
            segments = []
            for segment in _split(block, rows, plan, worker_rng):
                rows_so_far += segment.rows
                if rows_so_far > rows_done:
                    segments.append(segment)
            yield segments


def _split(
    block: Block, rows: int, plan: TrainingPlan, rng: np.random.Generator
) -> Iterator[Segment]:
    """Cut this worker's part of a block into segments. All workers' parts hold `rows`."""
    length = len(block.labels)
    orders = [plan.shuffled(block, rng) for _ in range(plan.members)]
    steps = math.ceil(plan.rows / SEGMENTS_PER_EPOCH / plan.batch_size)
    segment_length = steps * plan.local_batch_size
    for start in range(0, length, segment_length):
        yield Segment(
            block=block,
            orders=[order[start : start + segment_length] for order in orders],
            seed=int(rng.integers(2**62)),
            rows=rows * min(start + segment_length, length) // length - rows * start // length,
        )
