"""Columns that give the label away."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from deepcross._pipeline import training

RNG = np.random.default_rng(0)


def others(rows):
    return {name: RNG.choice(list("abcd"), rows) for name in ("site", "ad")}


@pytest.mark.parametrize(("rate", "filled"), [(0.002, 1), (0.3, 1), (0.01, 0.4)])
@pytest.mark.parametrize("kind", [float, str])
def test_a_column_that_only_clicks_fill_is_named_at_any_click_rate(job, rate, filled, kind, caplog):
    clicks = RNG.random(30_000) < rate
    is_filled = clicks & (RNG.random(30_000) < filled)
    values = (
        RNG.random(30_000) if kind is float else np.char.add("o", np.arange(30_000).astype(str))
    )
    dwell = pa.array(values, mask=~is_filled)
    with training.build_dataset(job({"y": clicks, "dwell": dwell, **others(30_000)}, statistics=0)):
        [warning] = caplog.messages
    assert warning.startswith('column "dwell"')
    assert "leaks the label" in warning


@pytest.mark.parametrize(("agreement", "is_named"), [(0.88, True), (0.65, False)])
def test_a_column_that_carries_a_strong_models_gain_is_named(train, agreement, is_named, caplog):
    clicks = RNG.random(4000) < 0.45
    train({"y": clicks, "long_view": clicks == (RNG.random(4000) < agreement), **others(4000)})
    assert ('column "long_view" alone carries' in caplog.text) == is_named


def test_kuairands_long_view_is_named(train, shared_data, caplog):
    log = pd.read_parquet(shared_data / "logs/kuairand/train.parquet")[:20_000]
    train(log[["is_click", "long_view", "user_id", "video_id", "tab"]], epochs=1)
    [warning] = caplog.messages
    assert warning.startswith('column "long_view"')


def test_rows_that_a_join_multiplied_get_a_warning(train, caplog):
    once = {"y": RNG.random(1500) < 0.3} | {
        name: RNG.integers(0, 300, 1500) for name in ("user", "ad")
    }
    table = {name: np.tile(values, 6) for name, values in once.items()}
    train(table | {"tag": np.repeat(list("abcdef"), 1500)})
    assert "name its id with --group" in caplog.text
