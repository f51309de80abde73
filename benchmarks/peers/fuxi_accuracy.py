"""FuxiCTR's DCNv2 on one split, at one embedding L2. Runs in the `fuxictr` environment.

Prints one JSON line: validation and test figures, and the seconds from the files to a model.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from figures import figures
from fuxi_dcn import DCNv2, loader, preprocess
from fuxictr.pytorch.torch_utils import seed_everything

PARTS = ("train", "valid", "test")


def describe(column: pd.Series, numeric: bool) -> dict[str, Any]:
    spec = {"name": column.name, "active": True, "dtype": "str", "type": "categorical"}
    if numeric and column.dropna().mod(1).eq(0).all():
        return spec | {"dtype": "float", "fill_na": -3, "preprocess": "log_bucket"}
    if numeric:
        return spec | {"dtype": "float", "type": "numeric", "normalizer": "StandardScaler"}
    if column.astype(str).str.contains("|", regex=False).any():
        longest = int(column.str.count(r"\|").max()) + 1
        return spec | {"type": "sequence", "splitter": "|", "max_len": longest}
    return spec


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--l2", type=float, required=True)
    parser.add_argument("--numeric", nargs="*", default=[])
    args = parser.parse_args()

    seed_everything(0)
    frames = {part: pd.read_parquet(args.folder / f"{part}.parquet") for part in PARTS}
    train = frames["train"].drop(columns="label")
    # FuxiCTR makes each column a torch module, whose name may hold no dot.
    names = {name: name.replace(".", "_") for name in train}
    columns = [describe(train[old].rename(new), old in args.numeric) for old, new in names.items()]
    batch_size = 4096 if len(train) > 200_000 else 512
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = {f"{part}_data": f"{folder}/{part}.csv" for part in PARTS}
        for part, frame in frames.items():
            frame.rename(columns=names).to_csv(files[f"{part}_data"], index=False)

        start = time.perf_counter()
        processor = preprocess(columns, folder, min_categr_count=2, **files)
        model = DCNv2(
            processor.feature_map,
            folder,
            layers=3,
            hidden=[400, 400],
            dropout=0.2,
            batch_norm=True,
            embedding_l2=args.l2,
        )
        batches = {part: loader(processor, part, batch_size) for part in PARTS}
        model.fit(batches["train"], epochs=100, validation_data=batches["valid"])
        seconds = time.perf_counter() - start
        valid_log_loss = model.evaluate(batches["valid"])["logloss"]
        test = figures(frames["test"].label, model.predict(batches["test"]))
    print(json.dumps(test | {"seconds": seconds, "valid_log_loss": valid_log_loss, "l2": args.l2}))


if __name__ == "__main__":
    main()
