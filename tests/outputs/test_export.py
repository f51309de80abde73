"""The scores file and the ONNX file hold every output, as the model itself predicts it."""

import dataclasses
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from deepcross import DCNRegressor, DeepcrossError
from deepcross._cli import main
from deepcross._export import file, network
from deepcross._metrics import Calibration
from deepcross._targets.targets import Targets

NAMES = ["probability_click", "probability_buy", "prediction_spend"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def run(path, rows):
    """Each output of plain ONNX Runtime, by name."""
    session = onnxruntime.InferenceSession(path)
    feed = {i.name: rows[i.name].astype(str).to_numpy(object) for i in session.get_inputs()}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_agrees(path, estimator, rows, tolerance=1e-5):
    found, wanted = run(path, rows), estimator.predict_outputs(rows)
    assert list(found) == [*wanted, "states"]
    for name, values in wanted.items():
        assert found[name] == pytest.approx(values, rel=tolerance, abs=tolerance), name


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predict_writes_every_output_beside_kept_columns(several, later, tmp_path, suffix):
    rows = later.log[:50].assign(probability_buy=1, input_probability_buy=2, prediction_spend=3)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    several.save(tmp_path / "model")
    out, keep = tmp_path / f"scores.{suffix}", ",".join(rows.columns[-3:])
    places = [str(tmp_path / "model"), str(tmp_path / "rows.csv"), "--out", str(out)]
    with pytest.raises(SystemExit, match="0"):
        main(["predict", *places, "--keep", keep])
    found = getattr(pd, f"read_{suffix}")(out)
    kept = ["input_input_probability_buy", "input_probability_buy", "input_prediction_spend"]
    assert list(found) == [*kept, *NAMES]
    assert found[kept].astype(int).iloc[0].tolist() == [1, 2, 3]
    for name, values in several.predict_outputs(rows).items():
        assert found[name].to_numpy() == pytest.approx(values)


@pytest.mark.parametrize(("quantize", "tolerance"), [(False, 1e-5), (True, 0.05)])
def test_the_file_has_every_output(several, later, path, quantize, tolerance):
    several.export(path, quantize=quantize)
    assert_agrees(path, several, later.log, tolerance)
    metadata = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["deepcross"])["outputs"] == [
        {"name": "probability_click", "column": "click", "kind": "label"},
        {"name": "probability_buy", "column": "buy", "kind": "label"},
        {"name": "prediction_spend", "column": "spend", "kind": "target"},
    ]


def test_members_are_averaged_for_each_output_at_the_common_position(fit, shop, path):
    log = shop.log[:1500]
    log = log.assign(slot=np.where(log.click, 1, 2 + log.index % 2), margin=log.spend - 1000)
    log = log.drop(columns=["spend", "buy"])
    model = fit(log, target=["margin"], position="slot", members=3, epochs=1)
    assert not model._model.targets[1].scaling.is_logarithmic
    model.export(path)
    assert_agrees(path, model, log.drop(columns="slot"))


def test_a_file_takes_no_position(positioned, slots, path):
    positioned.export(path)
    assert_agrees(path, positioned, slots.log[["ad"]][:200])


def test_a_prediction_is_capped(several, later, path):
    *labels, spend = several._model.targets
    runaway = dataclasses.replace(spend, calibration=Calibration(1.0, 1000.0))
    file.export(dataclasses.replace(several._model, targets=Targets([*labels, runaway])), path)
    assert run(path, later.log)["prediction_spend"] == pytest.approx(spend.scaling.scale * np.e**10)


def test_a_lone_target_is_checked_whatever_its_units(fit, shop, path, monkeypatch):
    log = shop.log[:1500][["ad", "site"]]
    for unit in (1e-9, 1e9):
        model = fit(log, shop.log.spend[:1500] * unit, DCNRegressor, epochs=1)
        model.export(path)
        assert run(path, log)["prediction"] == pytest.approx(model.predict(log), rel=1e-5, abs=0)
        with monkeypatch.context() as patch:
            logits = network.logits
            patch.setattr(network, "logits", lambda *a, f=logits: f(*a) + np.float32(0.01))
            with pytest.raises(DeepcrossError, match="differ from predict's"):
                model.export(path)
