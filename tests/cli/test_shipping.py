"""`explain`, `export` and `serve` as commands."""

import json
import socket

import pytest


def test_explain_prints_json_and_writes_a_report(deepcross, here):
    found = json.loads(deepcross("explain model new.csv --out report.html --json --row 5").out)
    strengths = [cross["strength"] for cross in found["crosses"]]
    left_out = " ".join(found["notes"]).count('" determines "')
    assert (len(strengths) + left_out, strengths) == (55, sorted(strengths, reverse=True))
    deepcross("predict model new.csv --out scores.csv")
    score = float((here / "scores.csv").read_text().splitlines()[5])
    assert 2.718281828 ** found["contributions"]["logit"] == pytest.approx(score / (1 - score))
    assert "Calibration" in (here / "report.html").read_text()


def test_explain_needs_no_labels(deepcross, here):
    lines = (here / "new.csv").read_text().splitlines()[:50]
    (here / "bare.csv").write_text("\n".join(line.partition(",")[2] for line in lines))
    assert "have no labels" in deepcross("explain model bare.csv --out report.html").err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("explain model new.csv --out new.csv", "is not an HTML file"),
        ("explain model new.csv --row 701", "has 700 rows"),
        ("export model --out new.csv", "is not an .onnx file"),
        ("export absent --out model.onnx", "absent is not a model"),
        ("serve new.csv", "not a whole model"),
        ("serve absent.onnx", "does not exist"),
    ],
)
def test_a_mistake_is_refused(refused, line, words):
    assert words in refused(line)


def test_a_port_in_use_is_refused(deepcross, refused):
    assert "agrees with predict" in deepcross("export model --out model.onnx").out
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in refused(f"serve model.onnx --port {taken.getsockname()[1]}")
