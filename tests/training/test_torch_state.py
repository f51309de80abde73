"""A fit neither depends on the state that the caller has given torch, nor changes it."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import torch
from threadpoolctl import threadpool_info

from deepcross import DCNClassifier, load
from deepcross._data.synthetic import ad_log
from deepcross._engine.torch_state import SeededFloat32
from deepcross._training.dropout import seeded_dropout
from deepcross.nn import DeepCross

LOG = ad_log(300).select(["click", "site", "price"])
X, Y = LOG.drop_columns("click"), LOG["click"]
SMALL = {"members": 2, "epochs": 1, "hidden": (8,), "rank": 2, "statistics": 0, "batch_size": 64}
FUSED, AUTOGRAD = {"cross": "low-rank"}, {"cross": "gated", "precision": "bfloat16"}


def fit(settings, seed=0, **arguments):
    return DCNClassifier(**SMALL, **settings, random_state=seed).fit(X, Y, **arguments)


def state():
    return (
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_num_threads(),
        torch.get_rng_state().numpy().tobytes(),
        pa.cpu_count(),
        [pool["num_threads"] for pool in threadpool_info()],
    )


@contextlib.contextmanager
def unusual_state(gradient_mode):
    torch.set_default_dtype(torch.float64)
    try:
        with gradient_mode(), torch.autocast("cpu"), torch.device("meta"):
            yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("settings", "gradient_mode"),
    [(FUSED, torch.no_grad), (AUTOGRAD, torch.inference_mode)],
)
def test_the_callers_state_changes_nothing_and_is_kept(settings, gradient_mode, tmp_path):
    settings = settings | {"threads": 1}  # Other threads would not have the caller's state.

    def results():
        fit(settings).save(tmp_path)
        updated = fit(settings, init_model=load(tmp_path))
        return updated.predict_proba(X).tolist(), updated.explain(X[:20]).to_dict()

    wanted = results()
    with unusual_state(gradient_mode):
        before = state()
        assert results() == wanted
        assert state() == before


@pytest.mark.parametrize("settings", [FUSED, AUTOGRAD])
def test_fits_in_two_threads_equal_the_fits_alone(settings):
    in_step = threading.Barrier(2, timeout=60)

    def meet_and_draw(_):
        in_step.wait()
        torch.rand(1)

    def fit_in_step(seed):
        in_step.wait()
        return fit(settings, seed, callback=meet_and_draw).predict_proba(X)

    alone = [fit(settings, seed).predict_proba(X) for seed in (1, 2)]
    thread_counts = state()[-2:]
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(fit_in_step, (1, 2))), alone)
    assert state()[-2:] == thread_counts


@pytest.mark.parametrize("cross", ["v1", "v2", "low-rank", "mix", "gated"])
def test_weights_and_dropout_are_those_that_torch_draws_from_the_same_seed(cross):
    x, options = torch.randn(16, 8), {"cross": cross, "dropout": 0.3, "batch_norm": True}
    with SeededFloat32(torch.Generator().manual_seed(5)):
        network = DeepCross(8, **options)
    with seeded_dropout([network], torch.device("cpu"), seed=6):
        found = network(x)

    torch.manual_seed(5)
    plain = DeepCross(8, **options)
    torch.manual_seed(6)
    assert torch.equal(found, plain(x))
