"""The fused trainer against the one that has autograd, and that one's AdamW against torch's."""

import copy
import dataclasses
import time

import numpy as np
import pytest
import torch
from threadpoolctl import ThreadpoolController

from deepcross._data.synthetic import ad_log
from deepcross._engine import matmul
from deepcross._features.target_stats import TargetStatistic
from deepcross._pipeline import training
from deepcross._settings import Recipe
from deepcross._threads import Threads
from deepcross._training.autograd_trainer import AutogradTrainer
from deepcross._training.distributed import ProcessGroup
from deepcross._training.fused_trainer import FusedTrainer
from deepcross._training.initialization import new_member
from deepcross._training.optimizers import INITIAL_ADAGRAD_SUM
from deepcross._training.plan import TrainingPlan
from deepcross._training.torch_adamw import TorchAdamW
from deepcross.nn import DeepCross, GatedCross

EXACT = {"dropout": 0, "precision": "float32", "device": "cpu", "batch_size": 64}


def start(job, **changes):
    log = ad_log(400)
    if "group" in changes:
        log = log.append_column("page", [np.arange(400) // 5])
    job = job(log, **EXACT | changes)
    recipe = Recipe(changes.get("recipe", "small"))
    with training.build_dataset(job) as dataset:
        [(block, _)] = dataset.for_recipe(recipe).epoch(np.random.default_rng(0), Threads(1))
    # Before batch norm, a constant input's gradient is only rounding, which AdamW would magnify.
    block.inputs.dense[:] += np.random.default_rng(0).normal(0, 0.1, block.inputs.dense.shape)
    plan = TrainingPlan.create(
        job.settings, dataset, recipe, members=1, threads=1, group=ProcessGroup()
    )
    member = new_member(
        dataset.encoder.for_recipe(recipe).layout,
        job.settings,
        recipe,
        positions=len(dataset.encoder.positions or ()),
        output_biases=dataset.loss.initial_biases,
        generator=torch.Generator().manual_seed(0),
    )
    return member, plan, block


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("changes", "chunks"),
    [
        ({}, 1),
        ({"embedding_size": "paper", "cross": "v2"}, 1),
        ({"batch_norm": False}, 2),
        ({"recipe": "large", "hidden": (64, 32), "dropout": 0.2, "large_hidden": (8, 8)}, 1),
        pytest.param({}, 2, id="batch-norm-by-chunk"),
        ({"weight": "view_count", "negative_rate": 0.3}, 1),
        ({"target": ["price", "view_count"], "position": "device", "batch_norm": False}, 2),
        pytest.param({"group": "page", "batch_norm": False}, 2, id="listwise"),
    ],
)
def test_both_trainers_take_the_same_steps(job, changes, chunks, device, monkeypatch):
    member, plan, block = start(job, **changes)
    if device == "cuda" and chunks > 1 and plan.settings.batch_norm:
        pytest.skip("a GPU normalises the whole batch")
    before = member.table.clone()
    monkeypatch.setattr(TrainingPlan, "chunks", lambda *_: chunks)
    fused = FusedTrainer(copy.deepcopy(member), plan, np.random.default_rng(0))
    autograd = AutogradTrainer(member, dataclasses.replace(plan, device=torch.device(device)))
    for trainer in (fused, autograd):
        trainer.train(
            block, np.arange(len(block.labels)), steps_done=0, seed=0
        )  # The last batch is short.
        trainer.apply_pending_decay(6)
    found, wanted = fused.member.state_dict(), autograd.member.state_dict()
    assert (found["table"] - before).abs().max() > 0.05
    for name in (name for name in wanted if wanted[name].is_floating_point()):
        torch.testing.assert_close(found[name], wanted[name].cpu(), atol=2e-4, rtol=1e-3)


def test_adamw_is_torchs():
    torch.manual_seed(0)
    own = DeepCross(6, hidden=(4,))
    reference, optimizer = copy.deepcopy(own), TorchAdamW(own, weight_decay=0.3)
    groups = [
        {"params": [p], "weight_decay": 0.3 if p.dim() == 2 else 0} for p in reference.parameters()
    ]
    torchs = torch.optim.AdamW(groups, lr=0.1)
    for step in range(1, 6):
        for p in reference.parameters():
            p.grad = torch.randn_like(p)
        gradients = torch.cat([p.grad.flatten() for p in reference.parameters()])
        optimizer.update(gradients, torch.from_numpy(TorchAdamW.factors(step, 0.1)))
        torchs.step()
    torch.testing.assert_close(own.state_dict(), reference.state_dict())


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("cross", ["v1", "v2", "low-rank", "mix", "gated"])
def test_a_step_never_waits_for_the_gpu(job, cross):
    member, plan, block = start(job, device="cuda", precision="auto", dropout=0.1, cross=cross)
    trainer, order = AutogradTrainer(member, plan), np.arange(len(block.labels))
    trainer.train(block, order, steps_done=0, seed=0)  # Recording a graph does wait.
    before = member.table.clone()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.train(block, order, steps_done=6, seed=1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(member.table, before)


def test_a_step_touches_only_its_rows_and_the_rest_decay_later(job):
    member, plan, block = start(job, embedding_l2=0.5)
    before, trainer = member.table.clone(), FusedTrainer(member, plan, np.random.default_rng(0))
    trainer.train(block, np.array([0]), steps_done=0, seed=0)
    inputs = block.inputs
    used = {*inputs.single_rows[0], *inputs.list_rows[: inputs.list_bounds[0, 1]]}
    is_moved = (member.table != before).any(1)
    assert set(is_moved.nonzero().flatten().tolist()) == used

    rate = plan.embedding_learning_rate / np.sqrt(INITIAL_ADAGRAD_SUM)
    kept = np.exp(-rate * 0.5 * plan.batch_size / plan.rows)
    trainer.apply_pending_decay(1)
    torch.testing.assert_close(member.table[~is_moved], before[~is_moved] * kept)


@pytest.mark.parametrize(
    ("threads", "members", "batch_size", "weights", "chunks"),
    [
        (4, 4, 1024, 30_000, 1),  # The defaults on a small log, on 16 cores.
        (16, 1, 2048, 120_000, 4),  # The root is 5, which does not divide the batch.
        (16, 2, 2048, 120_000, 2),
        (16, 1, 2048, 1_500_000, 8),  # More would leave a chunk too few rows.
        (2, 1, 2048, 1_500_000, 2),
        (16, 1, 2, 1, 1),
    ],
)
def test_a_batch_is_shared_only_as_far_as_it_pays(
    job, threads, members, batch_size, weights, chunks
):
    _, plan, _ = start(job)
    plan = dataclasses.replace(plan, threads=threads, members=members, batch_size=batch_size)
    assert plan.chunks(weights) == chunks


def test_each_chunk_multiplies_on_one_thread(job, monkeypatch):
    """OpenMP gives a new thread every core, and two such pools fight over them."""
    member, plan, block = start(job)
    monkeypatch.setattr(TrainingPlan, "chunks", lambda *_: 2)
    libraries, counts = ThreadpoolController().select(user_api="openmp"), set()
    torchs = [lib for lib in libraries.lib_controllers if "torch" in lib.filepath]
    if not torchs:
        pytest.skip("this build of torch brings no OpenMP")

    def multiply(*args, **options):
        counts.add(torchs[0].num_threads)
        matmul.multiply(*args, **options)

    monkeypatch.setattr("deepcross._engine.linear.multiply", multiply)
    trainer = FusedTrainer(member, plan, np.random.default_rng(0))
    with matmul.torch_threads(1):
        trainer.train(block, np.arange(64), steps_done=0, seed=0)
    assert counts == {1}


def test_autograd_never_uses_torchs_spinning_threads(train, monkeypatch):
    counts, forward = set(), GatedCross.forward

    def counting(*args):
        counts.add(torch.get_num_threads())
        return forward(*args)

    monkeypatch.setattr(GatedCross, "forward", counting)
    monkeypatch.setattr(TrainingPlan, "chunks", lambda *_: 2)
    train(ad_log(400), **EXACT, cross="gated", threads=2, epochs=1)
    assert counts == {1}


def test_preparing_blocks_ahead_changes_no_weight(train, monkeypatch):
    """A block's folds leave the statistics for a while, which no validation may see."""
    monkeypatch.setattr("deepcross._features.layout.BLOCK_ROWS", 500)
    fill = TargetStatistic.fill

    def slow_fill(statistic, ids, out):
        time.sleep(0.001)
        fill(statistic, ids, out)

    alone = train(ad_log(2000), device="cpu", epochs=2, threads=1)
    monkeypatch.setattr(TargetStatistic, "fill", slow_fill)
    ahead = train(ad_log(2000), device="cpu", epochs=2, threads=2)
    assert ahead.history == alone.history
    assert torch.equal(ahead.members[0].table, alone.members[0].table)
