"""What each of three real workers does for `test_shares.py`: all cases, in one process group."""

import functools
import logging
import os
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa

from deepcross import _world
from deepcross._data.readers.files import LocalFile
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._features import layout
from deepcross._model import folder
from deepcross._pipeline import training
from deepcross._pipeline.job import prepare
from deepcross._pipeline.sources import FileSource
from deepcross._settings import Settings
from deepcross._threads import Threads
from deepcross._training.distributed import process_group

SMALL = {"members": 1, "epochs": 1, "hidden": (8,), "statistics": 2, "threads": 1, "device": "cpu"}
SMALL |= {"batch_size": 300}  # Each step waits for three processes on few cores.
BLOCK_ROWS = 500  # So that there are several shards, and several turns of each exchange.


def observe(group, /, train, *, valid=None, init=None, first="y", fit=False, **changes):
    """Build a dataset, and return what a test may want to know of it."""
    seen = {"opened": set(), "notes": []}
    open_file, block_rows = LocalFile.open, layout.BLOCK_ROWS
    LocalFile.open = lambda file: seen["opened"].add(Path(file.name).name) or open_file(file)
    layout.BLOCK_ROWS = BLOCK_ROWS
    logger, handler = logging.getLogger("deepcross"), logging.Handler()
    handler.emit = lambda record: seen["notes"].append(record.getMessage())
    logger.addHandler(handler)
    source = functools.partial(FileSource, dialect=Dialect(), world=group)
    try:
        with group.reading_together():
            job = prepare(
                source([train.format(rank=group.rank)], label=first, is_number=first == "x"),
                valid and source([valid]),
                Settings().updated(SMALL | {"recipe": "small"} | changes),
                init_model=init and folder.load(init),
            )
        with training.build_dataset(job, group=group) as dataset:
            seen |= {
                "columns": dataset.columns,
                "encoder": dataset.encoder,
                "targets": dataset.targets,
                "metadata": dataset.metadata,
                "total_rows": dataset.rows,
                "rows": pa.Table.from_batches([shard.read() for shard in dataset.shards]),
                "valid": dataset.valid.read(),
                "epoch": list(dataset.epoch(np.random.default_rng(0), Threads(1))),
            }
            if fit:
                model = training.fit(job, dataset, group=group)
                seen["weights"] = [member.table.numpy() for member in model.members]
    except DeepcrossError as error:
        seen["error"] = str(error)
    finally:
        LocalFile.open, layout.BLOCK_ROWS = open_file, block_rows
        logger.removeHandler(handler)
    return seen


def observe_all(cases, init_method):
    _world.CONTACT_SECONDS = 0
    with process_group(on_gpus=False, init_method=init_method) as group:
        seen = {name: observe(group, **case) for name, case in cases.items()}
    Path(f"seen-{os.environ['RANK']}").write_bytes(pickle.dumps(seen))
