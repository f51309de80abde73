"""The saved copies of a member, whose tables stay on disk."""

import copy
import subprocess
import sys

import pytest
import torch

from deepcross._engine.projection import Heads
from deepcross._features.layout import EmbeddingSlot, Layout
from deepcross._model.member import Member
from deepcross._settings import Recipe, Settings
from deepcross._training import tensor_file
from deepcross._training.averaging import SavedMember
from deepcross._training.checkpoint import Checkpoint


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(tensor_file, "PART_BYTES", 100)


def member_of(value):
    layout = Layout([EmbeddingSlot("ad", "ad", num_embeddings=50, size=4)])
    member = Member(layout, Settings(), Recipe.small, Heads())
    fill(member, value)
    return member


def fill(member, value):
    """Every item gets its own multiple of the value, so that one out of place would show."""
    for tensor in filter(torch.is_floating_point, member.state_dict().values()):
        tensor.copy_(value * torch.arange(tensor.numel()).view(tensor.shape))


def assert_holds(member, value):
    torch.testing.assert_close(member.state_dict(), member_of(value).state_dict())


def test_the_average_and_the_best_follow_hand_arithmetic():
    live = member_of(1)
    average, best = SavedMember(live, ""), SavedMember(live, "")
    fill(live, 5)
    average.move_towards_live(0.25)
    best.copy_from(average)
    average.move_towards_live(0.5)
    with average.loaded() as member:
        torch.testing.assert_close(member.table, member_of(3.5).table)
    assert_holds(live, 5)
    assert_holds(copy.deepcopy(best.load_over_live()), 2)
    assert_holds(average.load_over_live(), 3.5)


def test_a_checkpoint_restores_a_saved_member(tmp_path):
    path, restored = tmp_path / "checkpoint", SavedMember(member_of(0), "")
    Checkpoint(path, "job", resume=False).save(SavedMember(member_of(3), "").tensors(), {"a": 1})
    Checkpoint(path, "job", resume=True).restore(restored.tensors())
    assert_holds(restored.load_over_live(), 3)


PEAK_MEMORY = """
import re, sys
from pathlib import Path
import numpy as np, pyarrow as pa
from deepcross._pipeline import frames, job, training
from deepcross._settings import Settings
from deepcross._training import checkpoint

def status(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

def fit(values):
    ids = np.arange(values).astype(str)
    log = pa.table({"id": ids, "click": np.arange(values) % 2})
    settings = Settings(
        categorical=("id",), embedding_size=1024, min_count=1, members=1, epochs=1, statistics=0,
        batch_size=256, rank=1, hidden=(2,), valid_fraction=0.01, device="cpu",
    )
    source = frames.FrameSource(X=log.drop_columns("click"), y=log["click"])
    prepared = job.prepare(source, None, settings)
    with training.build_dataset(prepared) as dataset:
        saver = checkpoint.Checkpoint(Path(sys.argv[1], str(values)), "job", resume=False)
        saver._due = checkpoint.MIN_SECONDS = 0
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = status("VmRSS")
        [member] = training.fit(prepared, dataset, checkpoint=saver).members
    return (status("VmHWM") - before) / member.table.nbytes

fit(1000)  # Loads the kernels.
print(fit(30_000))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_training_holds_less_than_twice_the_table(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, tmp_path], text=True)
    assert 1 <= float(output) < 2
    assert (tmp_path / "30000").exists()
