"""What only a GPU can show. Where there is one, most other tests train on it too."""

import subprocess
import sys

import pytest
import torch

from deepcross._data.synthetic import ad_log

pytestmark = pytest.mark.gpu

ON_THE_CPU = """
import torch
from deepcross import DCNClassifier
from deepcross._data.synthetic import ad_log
log = ad_log(500)
DCNClassifier(device="cpu", epochs=1).fit(log.drop_columns("click"), log["click"])
assert not torch.cuda.is_initialized()
"""


@pytest.mark.parametrize("cross", ["v1", "v2", "low-rank", "mix", "gated"])
def test_a_seed_fixes_the_model(train, cross):
    log = ad_log(20_000)
    first, second = (train(log, cross=cross, batch_size=2048).members[0] for _ in range(2))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_a_model_is_as_good_as_the_cpus(train):
    log = ad_log(20_000)
    wanted = train(log, device="cpu").validation.log_loss
    assert train(log, device="cuda").validation.log_loss == pytest.approx(wanted, abs=0.004)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_callers_generator_is_left_alone(train, device):
    before = torch.cuda.get_rng_state()
    train(ad_log(500), device=device, cross="gated", seed=5)
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_training_on_the_cpu_takes_nothing_from_the_gpu():
    subprocess.run([sys.executable, "-c", ON_THE_CPU], check=True)
