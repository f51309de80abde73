import json

import pandas as pd
import pyarrow.csv
import pytest
from sklearn.metrics import log_loss

from deepcross._data.synthetic_feed import feed_log


def test_a_week_of_commands(deepcross, attempt, refused, here):
    for day, name in enumerate(["monday", "tuesday", "wednesday"]):
        pyarrow.csv.write_csv(feed_log(3000, first_day=day), here / f"{name}.csv")
    history = "--time time --user user_id --item story --item device --delay 1m"
    deepcross(f"train monday.csv --label click {history} --config small.toml --out old")
    deepcross("train tuesday.csv --from old --out new")
    assert 'setting "delay" is' in refused("train tuesday.csv --from old --delay 1h --out other")

    losses, events = {}, "--events tuesday.csv --events wednesday.csv"
    for model in ("old", "new"):
        deepcross(f"predict {model} wednesday.csv {events} --keep click --out scores.csv")
        losses[model] = log_loss(*pd.read_csv(here / "scores.csv").to_numpy().T)
    result = deepcross(f"evaluate new wednesday.csv {events} --json")
    assert json.loads(result.out)["log_loss"] == pytest.approx(losses["new"])
    assert "skipping 3,000 events" in result.err
    gate = f"evaluate new wednesday.csv {events} --against old --json"
    against = json.loads(attempt(gate).out)["against"]
    assert against["figures"]["log_loss"] == pytest.approx(losses["old"])

    result = deepcross("evaluate new wednesday.csv --json")
    assert "scores better if given --events" in result.err
    assert json.loads(result.out)["log_loss"] > losses["new"]
    assert "is one of the inputs" in refused(f"predict new monday.csv {events} --out tuesday.csv")


def test_events_need_a_model_with_history(refused):
    assert "keeps no history" in refused("predict model new.csv --events new.csv --out scores.csv")
    assert "keeps no history" in refused("evaluate model new.csv --events new.csv")
    assert "is not a folder" in refused("serve model --events new.csv")
