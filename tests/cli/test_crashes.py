"""Real processes that are killed, or that run out of room."""

import itertools
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.numpy

from deepcross import DeepcrossError, _locks, load
from deepcross._model import folder
from deepcross._pipeline import training

TRAIN = "train clicks.csv --label click --config long.toml --scratch ."
EAGER = """
import signal
from deepcross._cli import main
from deepcross._training import checkpoint
signal.signal(signal.SIGINT, signal.default_int_handler)
checkpoint.MIN_SECONDS = checkpoint.INTERVAL_FACTOR = 0
main()
"""
# Saves again and again, each time in a child that is killed one file operation later.
KILLED_SAVES = """
import itertools, os, shutil, signal, sys
from pathlib import Path
import filelock  # Or each child would be killed while it imports this.
from deepcross._model import folder
model = folder.load(Path("next"))
def is_killed(out, moment):
    if not os.fork():
        left = itertools.count(moment, -1)
        def hook(event, args):
            is_operation = event in ("open", "os.rename", "os.remove", "os.mkdir")
            if is_operation and not str(args[0]).endswith(".lock") and not next(left):
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        folder.save(model, out)
        os._exit(0)
    return os.wait()[1] == signal.SIGKILL
for place in ("over", "new"):
    for moment in itertools.count():
        out = Path(f"{place}/{moment}/model")
        if place == "over":
            shutil.copytree("model", out)
        if not is_killed(out, moment):
            break
"""


def manifest(name):
    return Path(name, "manifest.json").read_text()


@pytest.mark.parametrize(("stop", "cross"), [(signal.SIGKILL, "v2"), (signal.SIGINT, "gated")])
def test_a_resumed_job_ends_with_the_same_model(deepcross, attempt, wait_for, here, stop, cross):
    (here / "long.toml").write_text("epochs = 5\npatience = 99\nmembers = 2\nbatch_size = 128\n")
    line, checkpoint = f"{TRAIN} --cross {cross}", here / "out.checkpoint"
    writes = set()

    def has_written_often():
        writes.update(path.stat().st_mtime_ns for path in here.glob(checkpoint.name))
        return len(writes) > 10

    with subprocess.Popen([sys.executable, "-c", EAGER, *line.split(), "--out", "out"]) as process:
        wait_for(process, has_written_often)
        process.send_signal(stop)
    assert not (here / "out").exists()

    assert "cannot resume" in attempt(f"{line} --out out --resume --seed 5").err
    assert "resuming after" in deepcross(f"{line} --out out --resume").err
    assert "from the beginning" in deepcross(f"{line} --out unbroken --resume").err
    assert manifest("out") == manifest("unbroken")
    assert not [*here.glob("*checkpoint*"), *here.glob("deepcross-*"), *here.glob(".*")]


@pytest.mark.parametrize("command", ["train", "tune --minutes 0"])
def test_a_second_job_for_one_out_is_refused(deepcross, refused, monkeypatch, command):
    flags, fit, errors = "new.csv --label click --config small.toml --out out", training.fit, []

    def fit_beside_others(*args, **options):
        errors.extend(refused(f"{other} {flags}") for other in ("train", "tune"))
        with pytest.raises(DeepcrossError, match="another job is writing out"):
            load("model").save("out")
        return fit(*args, **options)

    monkeypatch.setattr(_locks, "WAIT_SECONDS", 0)
    monkeypatch.setattr(training, "fit", fit_beside_others)
    deepcross(f"{command} {flags}")
    assert [error.partition(".")[0] for error in errors] == [
        "error: another job is writing out"
    ] * 2
    assert folder.load(Path("out")).metadata.rows == 700


def test_a_model_that_is_replaced_while_it_loads_is_read_again(deepcross, monkeypatch):
    read = folder._read

    def replace_then_read(*args):
        monkeypatch.setattr(folder, "_read", read)
        deepcross("train new.csv --label click --config small.toml --out model")
        return read(*args)

    monkeypatch.setattr(folder, "_read", replace_then_read)
    assert folder.load(Path("model")).metadata.rows == 700


def test_a_damaged_checkpoint_is_refused(refused, here):
    (here / "out.checkpoint").write_text("notes")
    assert "not a whole checkpoint" in refused("train new.csv --label click --out out --resume")


def test_an_earlier_releases_checkpoint_is_refused_by_name(refused, here):
    safetensors.numpy.save_file({}, here / "out.checkpoint", {"job": "0" * 64, "progress": "{}"})
    error = refused("train new.csv --label click --out out --resume")
    assert "out.checkpoint: it was written by another release" in error


def test_a_kill_at_any_moment_of_saving_leaves_a_whole_model(deepcross, here):
    deepcross("train new.csv --from model --out next")
    subprocess.run([sys.executable, "-c", KILLED_SAVES], check=True)
    model = folder.load(here / "next")
    for place, rows_before in [("over", 3000), ("new", None)]:
        moments = 1 + max(map(_number, (here / place).iterdir()))
        outs = [here / f"{place}/{moment}/model" for moment in range(moments)]
        rows = [folder.load(out).metadata.rows if out.exists() else None for out in outs]
        assert len(outs) > 10
        assert [key for key, _ in itertools.groupby(rows)] == [rows_before, 3700]

        for out in outs:  # The next save clears away what the killed one left.
            folder.save(model, out)
            assert (len(list(out.iterdir())), list(out.parent.iterdir())) == (5, [out])


def _number(path):
    return int(path.name)


@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("train clicks.csv --label click --out model --scratch .", "scratch files in ."),
        ("predict model clicks.csv --out scores.csv", "scores.csv"),
    ],
)
def test_a_full_disk_is_a_clear_error(attempt, here, line, place):
    resource = pytest.importorskip("resource")
    before, limits = set(here.rglob("*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("numba.core.caching.Cache.save_overload", lambda *_: None)
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
        try:
            result = attempt(line)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.code == 2
    assert f"{place}: File too large" in result.err
    assert set(here.rglob("*")) == before
