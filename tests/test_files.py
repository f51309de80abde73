"""What a killed job leaves is removed by the next one, and what a running job has is not."""

import subprocess
import sys

import pytest

from deepcross import _locks
from deepcross._errors import DeepcrossError
from deepcross._files import atomic_write, scratch_folder, sole_writer

BUSY = """
from pathlib import Path
from deepcross._files import atomic_write, scratch_folder, sole_writer
with (
    sole_writer(Path("model")),
    atomic_write(Path("monday.csv")) as draft,
    scratch_folder(".") as scratch,
):
    draft.write_text("half")
    (scratch / "shard").write_text("rows")
    print("busy", flush=True)
    input()
"""


def write(path):
    with atomic_write(path) as draft:
        draft.write_text("whole")


def use_scratch(path):
    with scratch_folder(str(path.parent)):
        path.write_text("whole")


@pytest.mark.parametrize("next_job", [write, use_scratch])
def test_the_next_job_removes_only_a_dead_jobs_files(tmp_path, monkeypatch, next_job):
    monkeypatch.setattr(_locks, "WAIT_SECONDS", 0)
    users = {tmp_path / name for name in ("deepcross-notes", "deepcross-notes.lock", ".a.draft")}
    for path in users:
        path.touch()
    out, pipes = tmp_path / "tuesday.csv", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", BUSY], cwd=tmp_path, **pipes) as busy:
        assert busy.stdout.readline() == b"busy\n"
        while_busy = set(tmp_path.rglob("*"))
        next_job(out)
        assert set(tmp_path.rglob("*")) == while_busy | {out}
        with pytest.raises(DeepcrossError, match="another job"), sole_writer(tmp_path / "model"):
            pass
        busy.kill()
    next_job(out)
    assert set(tmp_path.rglob("*")) == users | {out}
    with sole_writer(tmp_path / "model"):
        pass


def test_a_destination_has_one_writer_under_any_of_its_names(tmp_path, monkeypatch):
    monkeypatch.setattr(_locks, "WAIT_SECONDS", 0)
    (tmp_path / "latest").symlink_to("model")
    with sole_writer(tmp_path / "model"), sole_writer(tmp_path / "other"):
        for name in ("latest", "other/../model"):
            with pytest.raises(DeepcrossError, match="another job"), sole_writer(tmp_path / name):
                pass


def test_a_failed_write_leaves_no_new_folders(tmp_path):
    with pytest.raises(KeyError), atomic_write(tmp_path / "2024" / "03" / "scores.csv"):
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_missing_scratch_folder_is_refused(tmp_path):
    with pytest.raises(DeepcrossError, match="No such file"), scratch_folder(f"{tmp_path}/typo"):
        pass


def test_a_folder_whose_removal_is_cut_short_is_removed_by_the_next_job(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit), scratch_folder(str(tmp_path)):
        patch.setattr("shutil.rmtree", sys.exit)
    assert any(path.is_dir() for path in tmp_path.iterdir())
    with scratch_folder(str(tmp_path)):
        pass
    assert not list(tmp_path.iterdir())
