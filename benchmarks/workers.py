"""Two workers of one thread against one, on the full-rank network, and the bytes of a step.

    python benchmarks/workers.py [--repeats 3]

Each worker takes 4,096 rows a step of a synthetic log in Criteo's shape, and talks over loopback.
Two processes that train apart show what the machine allows.
"""

import argparse
import json
import sys
import time
from statistics import median

import criteo_shaped
import numpy as np
import steps
from harness import cpu_name, run, table

from deepcross._engine.matmul import torch_threads
from deepcross._training.distributed import ProcessGroup, process_group
from deepcross._training.fused_trainer import FusedTrainer

STEPS, WARM_STEPS = 24, 4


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        return work(args.work == "apart")
    runs = [(measure(1), measure(2), measure(2, "apart")) for _ in range(args.repeats)]
    ones, twos, aparts = zip(*runs, strict=True)

    def against_one(pairs: tuple[dict[str, float], ...]) -> str:
        ratios = [pair["speed"] / one["speed"] for one, pair in zip(ones, pairs, strict=True)]
        spread = f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
        return f"{median(pair['speed'] for pair in pairs):,.0f} rows/s, {spread}"

    rows = [
        ["One worker", f"{median(one['speed'] for one in ones):,.0f} rows/s"],
        ["Two workers", against_one(twos)],
        ["Two processes that exchange nothing", against_one(aparts)],
        ["The network's gradients, all-reduced in a step", f"{twos[0]['network'] / 1e6:.1f} MB"],
        ["One worker's table rows, gathered in a step", f"{twos[0]['rows'] / 1e6:.1f} MB"],
        ["The table, which stays at home", f"{twos[0]['table'] / 1e6:.0f} MB"],
    ]
    print(cpu_name(), table(["What", "Figure"], rows), sep="\n\n")


if __name__ == "__main__":
    main()
