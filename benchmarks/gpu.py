"""Training on a GPU: the step against plain PyTorch, and no flags against the same machine's CPU.

python benchmarks/gpu.py DATA [--only steps defaults] [--repeats 7]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import criteo_shaped
import numpy as np
import steps
import torch
from harness import cell, cpu_name, table, train_and_test
from peers import torch_step
from splits import CORE_SETS

from deepcross._training.autograd_trainer import AutogradTrainer
from deepcross._training.distributed import ProcessGroup


def seconds(work: Callable[[], None]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def step_speeds(repeats: int) -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    labels, ids = criteo_shaped.draw(steps.STEPS * steps.BATCH_SIZE, rng)
    for name, network in [("Full rank", steps.FULL_RANK), ("Rank 64", steps.RANK_64)]:
        on_gpu = network | {"device": "cuda"}
        member, plan, block = steps.prepare(ids, labels, on_gpu, 1, ProcessGroup())
        trainer = AutogradTrainer(member, plan)
        own = partial(trainer.train, block, rng.permutation(len(labels)), steps_done=0, seed=0)
        passes = [own] + [
            torch_step.trainer(block.inputs.single_rows, block.labels, network, form)
            for form in torch_step.FORMS
        ]
        _, *rounds = [list(map(seconds, passes)) for _ in range(1 + repeats)]
        ours, *peers = (len(labels) / median(times) for times in zip(*rounds, strict=True))
        yield [name, f"{ours / 1e6:.1f}", *(f"{p / 1e6:.1f} ({ours / p:.2f}×)" for p in peers)]


def defaults(data: Path) -> Iterator[list[str]]:
    devices = "cuda", "cpu"
    for device in devices:  # Compiles the kernels and starts CUDA.
        train_and_test(data / "amazon", device=device, epochs=1)
    for name in CORE_SETS:
        yield [name, *(cell(train_and_test(data / name, device=device)) for device in devices)]


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), ["steps", "defaults"]
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=parts, choices=parts)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, {cpu_name()}, torch {torch.__version__}", end="\n\n")
    if "steps" in args.only:
        header = ["Million rows/s", "deepcross", *(f"PyTorch: {form}" for form in torch_step.FORMS)]
        print(table(header, step_speeds(args.repeats)), end="\n\n")
    if "defaults" in args.only:
        print(table(["Log loss / AUC / time", "GPU", "CPU"], defaults(args.data)))


if __name__ == "__main__":
    main()
