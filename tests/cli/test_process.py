"""What only a real process can show."""

import os
import signal
import subprocess
import sys

import pytest

from deepcross._cli.process import running

PROGRAM = [sys.executable, "-m", "deepcross"]


def imported_by(*args):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], *args]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


def test_help_imports_nothing_heavy():
    modules = imported_by("train", "--help")
    assert "typer" in modules
    assert not modules & {"torch", "pyarrow", "numba", "numpy", "sklearn", "optuna"}


def test_inspect_imports_no_torch(here):
    modules = imported_by("inspect", "clicks.csv", "--label", "click")
    assert "pyarrow" in modules
    assert not modules & {"torch", "numba", "sklearn"}


def test_a_new_process_with_another_hash_seed_gives_identical_scores(deepcross, here):
    deepcross("predict model new.csv --out here.csv")
    command = [*PROGRAM, "predict", "model", "new.csv", "--out", "there.csv"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "4321"}, check=True)
    assert (here / "there.csv").read_bytes() == (here / "here.csv").read_bytes()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_leaves_no_scratch_files_and_no_model(here, stop):
    scratch = here / "scratch"
    scratch.mkdir()
    (here / "long.toml").write_text("epochs = 100000\npatience = 100000\nmembers = 1\n")
    flags = ["--label", "click", "--out", "out", "--config", "long.toml", "--scratch", scratch]
    with subprocess.Popen(
        [*PROGRAM, "train", "clicks.csv", *flags],
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job would otherwise hand down its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert any("rows to train on" in line for line in process.stderr)
            assert any(scratch.iterdir())
            process.send_signal(stop)
            _, rest = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, rest.strip()) == (128 + stop, "")
    assert not any(scratch.iterdir())
    assert not (here / "out").exists()


@pytest.mark.parametrize("under_nohup", [False, True])
def test_a_hangup_unwinds_unless_it_is_ignored(under_nohup):
    inherited = signal.SIG_IGN if under_nohup else lambda *_: None
    previous, code = signal.signal(signal.SIGHUP, inherited), None
    try:
        with running():
            signal.raise_signal(signal.SIGHUP)
    except SystemExit as ending:
        code = ending.code
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert code == (None if under_nohup else 128 + signal.SIGHUP)


def test_a_closed_pipe_is_quiet(here):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PROGRAM, "inspect", "clicks.csv", "--label", "click"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    lines = filter(None, result.stderr.splitlines())  # Older releases of Rich add a blank one.
    assert [line for line in lines if not line.startswith("clicks.csv")] == []
