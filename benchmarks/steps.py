"""The training step alone, against TorchRec and against the CPU's matrix-multiply rate."""

import dataclasses
import json
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import criteo_shaped
import numpy as np
import pyarrow as pa
import torch
from harness import run_peer

from deepcross._data import Label
from deepcross._dataset.dataset import Block, Dataset
from deepcross._dataset.metadata import TrainingMetadata
from deepcross._dataset.spool import Spool
from deepcross._engine.matmul import has_bfloat16, torch_threads
from deepcross._features.encoder import Encoder
from deepcross._features.fields import Field
from deepcross._features.kinds.categorical import CategoricalFeature
from deepcross._model.member import Member
from deepcross._settings import Recipe, Settings
from deepcross._targets.counts import ClassCounts
from deepcross._targets.label import LabelTarget
from deepcross._targets.loss import JointLoss, LogLoss
from deepcross._targets.targets import Targets
from deepcross._threads import cores
from deepcross._training.distributed import ProcessGroup
from deepcross._training.fused_trainer import FusedTrainer
from deepcross._training.initialization import new_member
from deepcross._training.plan import TrainingPlan

BATCH_SIZE, STEPS, SECONDS = 4096, 80, 2.0
COMMON = {"batch_size": BATCH_SIZE, "embedding_size": 16, "dropout": 0, "batch_norm": False}
FULL_RANK = COMMON | {"cross": "v2", "cross_layers": 3, "hidden": [400, 400], "members": 1}
RANK_64 = COMMON | {"rank": 64, "cross_layers": 2, "hidden": [256, 128], "members": 1}


def prepare(
    ids: np.ndarray, labels: np.ndarray, network: dict[str, Any], threads: int, group: ProcessGroup
) -> tuple[Member, TrainingPlan, Block]:
    """A new member, its plan and one block of rows, for categories that are already ids."""
    features = []
    for number, count in enumerate(ids.max(axis=1) + 1):
        field = Field.empty(f"c{number}", pa.string())
        field = dataclasses.replace(field, embedding_rows=np.arange(count), size=16)
        features.append(CategoricalFeature(column=field.column, fields=(field,)))
    encoder, counts = Encoder(features), ClassCounts()
    counts.add(labels)
    shard = Spool(Path(), block_rows=len(labels))
    shard.rows = len(labels)  # The plan asks only for the number.
    dataset = Dataset(
        columns=[],
        encoder=encoder,
        targets=Targets([LabelTarget(Label("label"))]),
        loss=JointLoss([LogLoss(counts)], counts.design_effect),
        shards=[shard],
        valid=shard,
        metadata=TrainingMetadata(),
        trains_on_valid_last=False,
        is_valid_held_out=False,
        has_thin_evidence=False,
        column_strengths=[],
    )
    settings = Settings().updated({"device": "cpu"} | network)
    plan = TrainingPlan.create(
        settings, dataset, Recipe.small, members=1, threads=threads, group=group
    )
    layout = encoder.layout
    biases = dataset.loss.initial_biases
    member = new_member(
        layout,
        settings,
        Recipe.small,
        positions=0,
        output_biases=biases,
        generator=torch.Generator(),
    )
    rows = dict(zip(layout.singles, map(pa.array, ids), strict=True))
    inputs = layout.assemble(rows, dense=np.empty((len(labels), 0), np.float32))
    return (
        member,
        plan,
        Block(inputs, labels.astype("f4")[:, None], np.ones((len(labels), 1), "f4")),
    )


def own_speed(
    ids: np.ndarray, labels: np.ndarray, network: dict[str, Any], threads: int
) -> tuple[float, int]:
    """Rows a second, and the FLOPs of one row's forward and backward matrix products."""
    member, plan, block = prepare(ids, labels, network, threads, ProcessGroup())
    trainer, seconds = FusedTrainer(member, plan, np.random.default_rng(0)), []
    with torch_threads(1):
        for indices in np.arange(len(labels)).reshape(-1, BATCH_SIZE):
            start = time.perf_counter()
            trainer.train(block, indices, steps_done=len(seconds), seed=0)
            seconds.append(time.perf_counter() - start)
            if sum(seconds[2:]) > SECONDS:
                break
    weights = sum(p.numel() for p in member.network.parameters() if p.dim() == 2)
    return BATCH_SIZE / median(seconds[2:]), 6 * weights


def multiply_rate() -> float:
    """The most FLOPs a second that torch reaches, over some shapes and both precisions."""
    rates = []
    for dtype in [torch.float32, torch.bfloat16][: 1 + has_bfloat16()]:
        for m, k, n in [(4096, 624, 624), (1024, 1024, 1024), (2048, 2048, 2048)]:
            a, b = (torch.randn(shape).to(dtype) for shape in [(m, k), (n, k)])
            # MKL and oneDNN each win on some CPUs.
            for left, right in [(a, b), (a.to_mkldnn(), b.to_mkldnn())]:
                seconds = []
                for _ in range(5):
                    start = time.perf_counter()
                    torch.nn.functional.linear(left, right)
                    seconds.append(time.perf_counter() - start)
                rates.append(2 * m * k * n / median(seconds))
    return max(rates)


def compare(scratch: Path, repeats: int) -> Iterator[list[str]]:
    labels, ids = criteo_shaped.draw(STEPS * BATCH_SIZE, np.random.default_rng(0))
    np.savez(scratch / "rows.npz", ids=ids, labels=labels)

    def torchrec(network: dict[str, Any], **more: str) -> dict[str, float]:
        spec = json.dumps(network | {"seconds": SECONDS} | more)
        return run_peer("torchrec", "torchrec_step.py", scratch / "rows.npz", spec)

    for name, network in [("full rank", FULL_RANK), ("rank 64", RANK_64)]:
        forms = torchrec(network)
        best = max(forms, key=forms.__getitem__)
        runs = []
        for _ in range(repeats):  # Each ratio is of neighbours in time, as shared machines drift.
            peer = torchrec(network, only=best)[best]
            own, flops = own_speed(ids, labels, network, cores())
            ceiling = multiply_rate() / flops
            runs.append((own, peer, own / peer, ceiling, own / ceiling))
        own, peer, ratio, ceiling, share = map(median, zip(*runs, strict=True))
        work = [f"Training step, {name}", f"{own:,.0f} rows/s"]
        yield [*work, f"TorchRec ({best})", f"{peer:,.0f} rows/s", f"{ratio:.2f}×"]
        limit = f"The ceiling at {ceiling * flops / 1e9:.0f} GFLOP/s"
        yield [*work, limit, f"{ceiling:,.0f} rows/s", f"{share:.0%}"]
