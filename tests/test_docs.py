"""The examples in the README and the docs run, and the docs agree with the code."""

import dataclasses
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

from deepcross._cli import main
from deepcross._data.synthetic import ad_log
from deepcross._data.synthetic_warehouse import write_warehouse
from deepcross._settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Return the language and the code of each example on a page.

    Blocks marked `console` are left out: they install, serve for ever, or need outside data.
    """
    return re.findall(r"```(sh|bash|python|toml)\n(.*?)```", page.read_text(), re.DOTALL)


def feed_with_outcomes(seed):
    log = ad_log(1000, seed).select(["click", "ad_id", "site", "price"]).to_pandas()
    rows, buy = np.arange(1000), (log["price"] < 20).astype(float).where(log["click"] == 1)
    spend = (buy * log.pop("price")).fillna(0)
    return log.assign(buy=buy, spend=spend, page=rows // 5 + 1000 * seed, slot=1 + rows % 5)


# The examples of spark.md need Java, so tests/spark runs them.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name != "spark.md"], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch, serving):
    monkeypatch.chdir(tmp_path)
    write_warehouse(tmp_path, rows_per_day=600)
    pyarrow.csv.write_csv(ad_log(2000), "clicks.csv")
    pyarrow.csv.write_csv(ad_log(500, seed=1), "new.csv")
    for number, day in enumerate(["monday", "tuesday", "wednesday"]):
        times = np.datetime64("2024-03-04T00:00") + 1440 * number + np.arange(1440)
        log = ad_log(1440, seed=number).append_column("time", [times.astype(str)])
        pyarrow.csv.write_csv(log, f"{day}.csv")
    for seed, name in enumerate(["feed.csv", "next.csv"]):
        feed_with_outcomes(seed).to_csv(name, index=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
        elif language == "bash":
            subprocess.run(["bash", "-e", "-c", code], check=True)
        elif language == "toml":
            Path("example.toml").write_text(code)
            Settings.from_toml(Path("example.toml"))
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                program, *args = shlex.split(line, comments=True)
                with pytest.raises(SystemExit) as ending:
                    main(args)
                assert (program, ending.value.code) == ("deepcross", 0), line
    if page.name == "tutorial.md":
        [request] = re.findall(r"curl localhost:8000/rank -d '(.*?)'", page.read_text(), re.DOTALL)
        with serving("model.onnx") as server:
            _, reply = server.ask("/rank", request.encode())
        assert sorted(reply) == ["model_version", "ranking"]
        assert len({entry["probability"] for entry in reply["ranking"]}) == 3


def prose(page):
    """Return a page without its code blocks, where a comment would look like a heading."""
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """Return the anchors that GitHub makes for a page's headings."""
    found = set()
    for heading in re.findall(r"^#{1,6} +(.+)", prose(page), re.MULTILINE):
        text = re.sub(r"\]\([^)]*\)", "", heading)  # Of a link, only the text counts.
        anchor = slug = re.sub(r"[^\w\- ]", "", text.strip().lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        found.add(anchor)
    return found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!http)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_settings_page_has_each_default_and_help_text():
    page = (ROOT / "docs/settings.md").read_text().replace("\\|", "|")
    for field in dataclasses.fields(Settings):
        assert f"`{field.name}` | `{json.dumps(field.default)}` | {field.metadata['help']}" in page
