"""FuxiCTR from raw CSV to its best validation loss. Runs in the `fuxictr` environment.

Counts are bucketed, rare values dropped and embeddings penalised as in the BARS benchmark's Criteo
runs. The network is the rank-64 one, whose steps are far quicker than those of BARS's own.
Prints one JSON line: the seconds and the loss at each validation, without its imports.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from fuxi_dcn import DCNv2, as_categories, loader, preprocess
from fuxictr.metrics import evaluate_metrics
from fuxictr.pytorch.torch_utils import seed_everything

BATCH_SIZE, MIN_COUNT, L2 = 4096, 10, 1e-5
COUNT = {"dtype": "float", "fill_na": -3, "preprocess": "log_bucket"}


def main() -> None:
    train, valid, *counts = sys.argv[1:]
    columns = [c | COUNT if c["name"] in counts else c for c in as_categories(train)]
    seed_everything(0)
    curve = []

    class Recording(DCNv2):
        def evaluate_metrics(self, labels, scores, metrics, group_id=None):
            loss = evaluate_metrics(labels, scores, ["logloss"])["logloss"]
            curve.append((time.perf_counter() - start, loss))
            return dict.fromkeys(metrics, -loss)  # It stops when its metric no longer rises.

    with tempfile.TemporaryDirectory() as scratch:
        folder, start = Path(scratch), time.perf_counter()
        files = {"train_data": train, "valid_data": valid}
        processor = preprocess(columns, folder, min_categr_count=MIN_COUNT, **files)
        network = {"layers": 2, "rank": 64, "hidden": [256, 128], "embedding_l2": L2}
        model = Recording(processor.feature_map, folder, **network)
        batches = {part: loader(processor, part, BATCH_SIZE) for part in ("train", "valid")}
        model.fit(batches["train"], epochs=100, validation_data=batches["valid"])
    print(json.dumps({"curve": curve}))


if __name__ == "__main__":
    main()
