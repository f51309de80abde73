"""Several real processes that train one model."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch.distributed as dist

from deepcross._training.distributed import ProcessGroup, _agree_on_attempt

# Each worker saves its own copy of each model, which the command leaves to the leader alone.
EACH_SAVES = """
import os, sys
from pathlib import Path
from deepcross._pipeline import training
from deepcross._dialect import Dialect
from deepcross._model import folder
from deepcross._pipeline.job import prepare
from deepcross._pipeline.sources import FileSource
from deepcross._settings import Settings
from deepcross._training.distributed import process_group
device = sys.argv[1]
if device == "cuda":  # NCCL lets two workers share one GPU only if it takes them for two machines.
    os.environ.update(NCCL_HOSTID=os.environ["RANK"], LOCAL_RANK="0", LOCAL_WORLD_SIZE="1")
with process_group(on_gpus=device == "cuda") as group:
    for cross in ("low-rank", "gated"):
        settings = Settings.from_toml(Path("small.toml"))
        precision = ["float32", "bfloat16"][group.rank]  # As "auto" may be on unlike machines.
        settings = settings.updated({"cross": cross, "device": device, "precision": precision})
        job = prepare(FileSource(["clicks.csv"], Dialect(), "click", world=group), None, settings)
        model = training.train(job, group=group)
        folder.save(model, Path(f"{cross}-{group.rank}"))
"""
# The first attempt loses a worker as soon as there is a checkpoint.
DIES_ONCE = """
import os, signal
from deepcross._cli import main
from deepcross._training import checkpoint
checkpoint.MIN_SECONDS = 0
save = checkpoint.Checkpoint.save
def save_and_die(*args):
    save(*args)
    os.kill(os.getpid(), signal.SIGKILL)
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    checkpoint.Checkpoint.save = save_and_die
main()
"""
PARENT_REPORTS_TORCH = """
import atexit, sys
from deepcross._cli import main
atexit.register(lambda: print("torch" in sys.modules))
main()
"""


def torchrun(*args):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", *args]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


def manifest(name):
    return json.loads(Path(name, "manifest.json").read_text())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_two_workers_end_with_one_model_as_good_as_one_workers(deepcross, here, device):
    def loss(name):
        return json.loads(deepcross(f"evaluate {name} new.csv --json").out)["log_loss"]

    (here / "each_saves.py").write_text(EACH_SAVES)
    torchrun("each_saves.py", device)
    for cross in ("low-rank", "gated"):
        assert manifest(f"{cross}-0")["files"] == manifest(f"{cross}-1")["files"]
        alone = []
        for seed in range(4):
            flags = f"--config small.toml --cross {cross} --seed {seed}"
            deepcross(f"train clicks.csv --label click --out alone {flags}")
            alone.append(loss("alone"))
        assert loss(f"{cross}-0") == pytest.approx(np.mean(alone), abs=max(np.ptp(alone), 0.005))


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
def test_a_killed_worker_ends_the_job_and_a_restarted_torchrun_resumes_it(wait_for, here):
    # The second of each checkpoint is worth some hundreds of these steps, on any machine.
    settings = "epochs = 12", "patience = 99", "members = 1", "batch_size = 16", 'device = "cpu"'
    (here / "long.toml").write_text("\n".join(settings))
    line = "-m deepcross train clicks.csv --label click --out out --config long.toml --scratch ."
    command = [sys.executable, *line.split(), "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(process, (here / "out.checkpoint").exists)
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            os.kill(int(children[-1]), signal.SIGKILL)
            _, notes = process.communicate(timeout=60)
        finally:
            process.terminate()
    assert process.returncode == 2
    assert notes.endswith("Start the job again with --resume.\n")
    assert "Traceback" not in notes

    # The first attempt starts anew, and the second resumes it without being told to.
    (here / "dies_once.py").write_text(DIES_ONCE)
    words = line.replace("long.toml", "small.toml").split()[2:]
    resumed = torchrun("--max-restarts=1", "dies_once.py", *words)
    assert "starting anew; --resume would have gone on" in resumed.stderr
    assert resumed.stderr.count("resuming after") == resumed.stdout.count("validation AUC") == 1
    assert not [*here.glob("deepcross-*"), *here.glob(".*")]
    assert manifest("out")["history"][-1]["epoch"] == 2


def test_an_error_in_one_workers_file_is_the_jobs_one_message(here):
    Path("bad.csv").write_text(Path("clicks.csv").read_text() + "1,2\n")
    line = "train clicks.csv bad.csv --label click --out out --scratch . --workers 2"
    command = [sys.executable, "-c", PARENT_REPORTS_TORCH, *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout) == (2, "False\n")
    assert done.stderr.count("error: ") == done.stderr.count("error: bad.csv, line 3002") == 1
    assert "Traceback" not in done.stderr
    assert not [*here.glob("deepcross-*"), *here.glob("out*")]


def test_workers_agree_on_a_new_name_in_a_store_that_earlier_attempts_used():
    store = dist.HashStore()

    def attempt(ranks):
        with ThreadPoolExecutor(3) as pool:
            return set(
                pool.map(lambda rank: _agree_on_attempt(store, ProcessGroup(rank, 3)), ranks)
            )

    attempts = [attempt([0, 1, 2]), attempt([0, 1, 2]), attempt([2, 1, 0])]
    assert list(map(len, attempts)) == [1, 1, 1]
    assert len(set.union(*attempts)) == 3
