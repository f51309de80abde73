"""What a real Jupyter kernel sends to a notebook."""

import json
import sys
from html.parser import HTMLParser

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

COLUMN, VALUE = "<b>$ad$</b>", '"><img src=x>&amp;'
SETUP = f"""
import numpy as np, pyarrow as pa, deepcross
rng = np.random.default_rng(0)
ads, sites = rng.choice([{VALUE!r}, "plain"], 2000), rng.choice(["a", "b"], 2000)
clicks = rng.random(2000) < np.where((ads == "plain") == (sites == "a"), 0.8, 0.2)
log = pa.table({{"click": clicks, {COLUMN!r}: ads, "site": sites}})
model = deepcross.DCNClassifier(
    categorical=[{COLUMN!r}], members=1, epochs=3, learning_rate=0.02, threads=1, random_state=0
)
"""


class Page(HTMLParser):
    """The elements and the text that a browser would find."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] = dict(attributes)

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs a cell that must print nothing, and gives the page of its result, if it has one."""
    folder = tmp_path_factory.mktemp("jupyter")
    (folder / "own").mkdir()
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (folder / "own/kernel.json").write_text(json.dumps({"argv": command, "display_name": "own"}))
    manager = KernelManager(
        kernel_name="own",
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(folder)]),
        ip="127.0.0.1",
    )

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)
        assert reply["content"]["status"] == "ok", reply["content"]
        results = [m["content"]["data"] for m in messages if m["msg_type"] == "execute_result"]
        assert not [m for m in messages if "Traceback" in str(m["content"])]
        return Page(results[0]["text/html"]) if results else None

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        manager.start_kernel(cwd=folder)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        run(SETUP)
        assert "DCNClassifier" in run("model").texts  # Unfitted, it has scikit-learn's diagram.
        run("model.fit(log, 'click');")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("code", "texts"),
    [
        ("model", {COLUMN, "categorical", "validation AUC"}),
        ("deepcross.inspect(log, 'click')", {COLUMN, "categorical"}),
        (
            f"model.evaluate(log, by=[{COLUMN!r}], calibration=(2, 3), allow_seen=True)",
            {COLUMN, VALUE, "log loss", "FAILED"},
        ),
    ],
    ids=["model", "roles", "evaluation"],
)
def test_a_result_is_tables_in_which_the_users_text_stays_text(cell, code, texts):
    page = cell(code)
    assert texts <= set(page.texts)
    assert page.tags.keys() <= {"div", "pre", "table", "thead", "tbody", "tr", "th", "td"}
    assert "mathjax_ignore" in page.tags["div"]["class"]


def test_a_report_is_shown_in_a_frame_that_runs_nothing(cell):
    page = cell("model.explain(log, 'click')")
    assert list(page.tags) == ["iframe"]
    assert page.tags["iframe"]["sandbox"] is None  # It is there, and allows nothing.
    report = Page(page.tags["iframe"]["srcdoc"])
    assert "Map of crosses" in report.texts
    assert any(COLUMN in text and VALUE in text for text in report.texts)
    assert report.tags.keys().isdisjoint({"img", "script"})
