"""Two workers of one thread against one: in a whole run from raw files, and in a step.

    python benchmarks/workers.py [run] [steps] [--repeats 3] [--rows 4000000]

The logs are synthetic, in Criteo's shape, and the workers talk over loopback. `run` times whole
`deepcross train` commands of one epoch, on a log in eight CSV files. In `steps`, each worker takes
4,096 rows a step on the full-rank network. Two processes that train apart show what the machine
allows.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import criteo_shaped
import numpy as np
import steps
from harness import cpu_name, run, run_deepcross, table

from deepcross._engine.matmul import torch_threads
from deepcross._training.distributed import ProcessGroup, process_group
from deepcross._training.fused_trainer import FusedTrainer

STEPS, WARM_STEPS = 24, 4
FILES, TEST_ROWS = 8, 200_000


def work(is_apart: bool) -> None:
    """One worker's part. The leader prints the figures."""
    with process_group(on_gpus=False) as group, torch_threads(1):
        partners = ProcessGroup() if is_apart else group
        rows = steps.BATCH_SIZE * STEPS
        labels, ids = criteo_shaped.draw(2 * rows, np.random.default_rng(0))
        network = steps.FULL_RANK | {"batch_size": steps.BATCH_SIZE * partners.world_size}
        member, plan, block = steps.prepare(ids, labels, network, 1, partners)
        trainer = FusedTrainer(member, plan, np.random.default_rng(0))
        warm, timed = np.split(np.arange(rows) + group.rank * rows, [WARM_STEPS * steps.BATCH_SIZE])
        trainer.train(block, warm, steps_done=0, seed=0)
        group.all_gather_object("ready")
        start = time.perf_counter()
        trainer.train(block, timed, steps_done=WARM_STEPS, seed=0)
        seconds = max(group.all_gather_object(time.perf_counter() - start))
        figures = {
            "speed": group.world_size * len(timed) / seconds,
            "network": 4 * sum(p.numel() for p in member.network.parameters()),
            "rows": 4
            * (2 + 16)
            * len(np.unique(block.inputs.single_rows[timed[: steps.BATCH_SIZE]])),
            "table": member.table.nbytes,
        }
        if group.is_leader:
            print(json.dumps(figures))


def measure(workers: int, how: str = "together") -> dict[str, float]:
    torchrun = sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"
    return json.loads(run([*torchrun, f"--nproc-per-node={workers}", __file__, "--work", how])[0])


def spread(ratios: Sequence[float]) -> str:
    return f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"


def whole_runs(repeats: int, rows: int) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log, model = folder / "log", folder / "model"
        log.mkdir()
        for number in range(FILES):
            criteo_shaped.write(log / f"{number}.csv", rows // FILES, number)
        test = criteo_shaped.write(folder / "test.csv", TEST_ROWS, FILES)

        def train(files: Path, workers: int, seed: int) -> float:
            flags = "--epochs", 1, "--threads", 1, "--workers", workers, "--seed", seed
            return run_deepcross("train", files, "--label", "label", "--out", model, *flags)[1]

        train(criteo_shaped.write(folder / "warm.csv", 20_000), 2, 0)  # Compiles the kernels.
        seconds: dict[int, list[float]] = {1: [], 2: []}
        losses: dict[int, list[float]] = {1: [], 2: []}
        for seed in range(repeats):
            for workers in seconds:
                seconds[workers].append(train(log, workers, seed))
                figures = json.loads(run_deepcross("evaluate", model, test, "--json")[0])
                losses[workers].append(figures["log_loss"])
    ratios = [one / two for one, two in zip(seconds[1], seconds[2], strict=True)]
    one, two = (f"{median(losses[n]):.4f}" for n in losses)
    return [
        [f"A whole run on {rows:,} rows, one worker", f"{median(seconds[1]):.0f} s"],
        ["The same with two workers", f"{median(seconds[2]):.0f} s, {spread(ratios)}"],
        ["Log loss on new rows, with one worker and with two", f"{one} and {two}"],
    ]


def step_speeds(repeats: int) -> list[list[str]]:
    runs = [(measure(1), measure(2), measure(2, "apart")) for _ in range(repeats)]
    ones, twos, aparts = zip(*runs, strict=True)

    def against_one(pairs: tuple[dict[str, float], ...]) -> str:
        ratios = [pair["speed"] / one["speed"] for one, pair in zip(ones, pairs, strict=True)]
        return f"{median(pair['speed'] for pair in pairs):,.0f} rows/s, {spread(ratios)}"

    return [
        ["Steps alone, one worker", f"{median(one['speed'] for one in ones):,.0f} rows/s"],
        ["Steps alone, two workers", against_one(twos)],
        ["Two processes that exchange nothing", against_one(aparts)],
        ["The network's gradients, all-reduced in a step", f"{twos[0]['network'] / 1e6:.1f} MB"],
        ["One worker's table rows, gathered in a step", f"{twos[0]['rows'] / 1e6:.1f} MB"],
        ["The table, which stays at home", f"{twos[0]['table'] / 1e6:.0f} MB"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["run", "steps"], help="run or steps")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, default=4_000_000, help="of a whole run's log")
    parser.add_argument("--work", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        return work(args.work == "apart")
    parts = {
        "run": lambda: whole_runs(args.repeats, args.rows),
        "steps": lambda: step_speeds(args.repeats),
    }
    rows = [row for part in args.parts for row in parts[part]()]
    print(cpu_name(), table(["What", "Figure"], rows), sep="\n\n")


if __name__ == "__main__":
    main()
