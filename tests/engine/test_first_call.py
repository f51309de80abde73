"""A process's first threaded call to MKL's vector maths gives the same result as later calls."""

import runpy
import subprocess
import sys

import pytest
import torch
from torch.overrides import TorchFunctionMode

from deepcross._engine import matmul

# With plain torch on an Intel CPU, about one child in 70 differs.
FIRST_CALLS = """
import os
import numpy as np
import torch
import deepcross._engine.matmul
x = torch.from_numpy(np.random.default_rng(0).normal(0, 0.3, (128, 128)).astype(np.float32))
for _ in range(250):
    if not os.fork():
        y = x @ x  # Wakes the threads, so that they reach tanh together.
        os._exit(not torch.equal(y.tanh(), y.tanh()))
    print(os.wait()[1])
"""


@pytest.mark.skipif(
    "Intel" not in torch.cpu.get_capabilities().get("cpu_name", "Intel"),
    reason="the race shows only on Intel CPUs",
)
def test_the_first_threaded_tanh_is_as_exact_as_the_second():
    exit_statuses = subprocess.check_output([sys.executable, "-c", FIRST_CALLS], text=True)
    assert exit_statuses.split() == ["0"] * 250


def test_importing_matmul_makes_the_first_call_on_one_thread():
    """The race above shows only on Intel CPUs. This checks the remedy itself, on any CPU."""
    inputs = []

    class RecordVectorMaths(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("exp", "tanh"):
                inputs.append(args[0])
            return function(*args, **(kwargs or {}))

    with RecordVectorMaths():
        runpy.run_path(matmul.__file__)  # The module is imported already, so run it afresh.
    assert inputs, "importing matmul no longer calls exp or tanh"
    first = inputs[0]
    # MKL handles only some dtypes, and torch splits a large tensor between threads.
    assert (first.device.type, first.dtype, first.numel()) == ("cpu", torch.float32, 1)
