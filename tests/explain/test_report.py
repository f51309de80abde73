"""The report in a real browser."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

from deepcross import DCNClassifier

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NAME, VALUE = '</script><b>"ad"', "</script><img src=x>"
CHARTS = ["Map of crosses", "Importance", "One row", "Calibration", "Lift", "Learning curve"]


def log(columns, seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 2, (columns, 1500))
    y = (rng.random(1500) < np.where(codes[0] & codes[1], 0.9, 0.2 - 0.1 * codes[1])).astype(int)
    names = [NAME, *(f"column_{number}" for number in range(1, columns))]
    return pa.table(list(np.array([VALUE, "plain"])[codes]), names), y


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
@pytest.mark.parametrize("columns", [3, 200])
def test_it_draws_offline_and_shows_markup_as_text(columns, tmp_path, monkeypatch):
    monkeypatch.setattr("deepcross._explain.crosses.SCREENING_BUDGET", 20_000)
    settings = {"members": 1, "hidden": (8,), "embedding_size": 1, "statistics": 2}
    model = DCNClassifier(**settings, random_state=0).fit(*log(columns, 0))
    X, y = log(columns, 1)
    found, path = model.explain(X, y), tmp_path / "report.html"
    found.save_report(path, *found.contributions(X[:1]))

    events = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.goto(path.as_uri())
        for chart in [*CHARTS, "Block norms"]:
            mark = page.locator(f'svg[aria-label="{chart}"] :is(.mark, .down)').first
            assert min(mark.bounding_box()[side] for side in ("width", "height")) > 3
        assert page.locator("script, img").count() == 0
        assert NAME in page.inner_text("body")
        assert columns > 3 or f"{NAME} = {VALUE}" in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert events == [path.as_uri()]
