import numpy as np
import pytest

from deepcross._metrics.quantiles import QuantileSketch

SHARES = np.arange(1, 10) / 10


def sketch_of(batches, capacity):
    sketch = QuantileSketch(capacity)
    for batch in batches:
        sketch.add(batch)
    return sketch


def test_quantiles_are_exact_within_capacity():
    numbers = np.random.default_rng(0).normal(size=5001).round(1)
    wanted = np.quantile(numbers, SHARES, method="inverted_cdf")
    assert sketch_of(np.array_split(numbers, 7), 100).quantiles(SHARES).tolist() == wanted.tolist()


def test_past_capacity_it_stays_small_and_close_in_any_order():
    numbers = np.random.default_rng(0).normal(size=50_000)
    sketch = sketch_of(np.array_split(numbers, 20), 2000)
    assert len(sketch.values) <= 2000
    found = sketch.quantiles(SHARES)
    assert found == pytest.approx(np.quantile(numbers, SHARES), abs=0.02)
    in_order = sketch_of(np.array_split(np.sort(numbers), 3), 2000)
    assert found.tolist() == in_order.quantiles(SHARES).tolist()
