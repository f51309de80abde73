"""A file that changes between its hash and the end of its last read is an error."""

import os
import shutil

import pandas as pd
import pytest

from deepcross._data import open_log
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._pipeline.sources import FileSource
from deepcross._settings import Settings

FRAME = pd.DataFrame({"y": [0, 1] * 100, "ad": "abc"})
WRITERS = {
    "csv": lambda path: FRAME.to_csv(path, index=False),
    "jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "parquet": FRAME.to_parquet,
}


def grow(path):
    with path.open("ab") as file:
        file.write(b"1,abc\n")


def rotate(path):
    shutil.copy2(path.rename(path.with_suffix(".1")), path)


def rewrite(path):
    later = path.stat().st_mtime + 1
    path.write_bytes(path.read_bytes().replace(b"abc", b"xyz"))
    os.utime(path, (later, later))


CHANGES = {
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "deleted": os.remove,
    "grown": grow,
    "rotated": rotate,
    "rewritten": rewrite,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("batches_read", [0, 1])
@pytest.mark.usefixtures("small_batches")
def test_a_change_after_opening_is_an_error(change, form, batches_read, tmp_path):
    WRITERS[form](path := tmp_path / "log")
    batches = open_log(path).batches(["y", "ad"])
    for _ in range(batches_read):
        next(batches)
    CHANGES[change](path)
    with pytest.raises(DeepcrossError, match="log changed while it was being read"):
        next(batches)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_hashing_and_opening_is_an_error(change, tmp_path):
    WRITERS["csv"](path := tmp_path / "log")
    hashed = FileSource([path], Dialect(), "y").without(known_digests=())
    CHANGES[change](path)
    with pytest.raises(DeepcrossError, match="log changed while it was being read"):
        hashed.open(Settings())
