"""Files as people save them, through both `train` and `predict`."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from deepcross._data.synthetic import ad_log

LOG = ad_log(600).to_pandas().assign(day=pd.date_range("2024-03-01", periods=600, freq="h"))


def text(log=LOG, **form):
    return log.to_csv(index=False, **form)


FORMS = {
    "windows": "\ufeff" + text(lineterminator="\r\n"),
    "tabs": text(sep="\t"),
    "european": text(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
    "american": text(date_format="%m/%d/%Y %I:%M %p"),
    "title and empty rows": "Clicks in March\n\n" + text().replace("\n", "\n\n", 9) + "," * 12,
    "spaces and case": text(
        LOG.assign(click=LOG.click.map([" No", "YES "].__getitem__)).rename(
            columns={"click": " Click", "site": "site "}
        )
    ),
    "json lines": LOG.to_json(orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_the_clean_files_scores(deepcross, form):
    def scores(model, data):
        deepcross(f"predict {model} {data} --out scores.csv")
        return Path("scores.csv").read_text()

    for name, content in [("clean", text()), ("saved", FORMS[form])]:
        Path(f"{name}.txt").write_bytes(content.encode())
        deepcross(f"train {name}.txt --label click --time day --out {name} --config small.toml")
    wanted = scores("clean", "clean.txt")
    assert scores("saved", "clean.txt") == wanted
    assert scores("clean", "saved.txt").startswith(wanted)  # A padding row is scored too.


def test_the_quoting_flag_gives_a_spark_file_the_clean_files_scores(deepcross, refused):
    log = LOG.assign(note='5", black')
    log.to_csv("clean.csv", index=False)
    Path("spark.csv").write_text(text(log).replace('""', r"\""))
    assert "--quoting backslash" in refused("predict model spark.csv --out spark.out.csv")
    deepcross("predict model spark.csv --out spark.out.csv --quoting backslash")
    deepcross("predict model clean.csv --out clean.out.csv")
    assert Path("spark.out.csv").read_text() == Path("clean.out.csv").read_text()


def test_a_stray_word_is_reported_by_predict_too(deepcross):
    LOG.astype({"price": object}).replace({"price": {LOG.price[0]: "free"}}).to_csv("odd.csv")
    assert 'line 2, column "price"' in deepcross("predict model odd.csv --out scores.csv").err


@pytest.mark.parametrize(
    ("header", "row", "limit"),
    [
        ("".join(f",x{n}" for n in range(50_000)), ",1" * 50_000, "2,000"),
        (",ad", "," + "a" * 100_000, "65,536"),
        (",ad", "," + "a" * 50_000_000, "1,048,576"),
        (",tags", "," + "a|" * 5_000, "1,000"),
    ],
    ids=["columns", "cell", "row", "list"],
)
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, header, row, limit):
    (tmp_path / "log.csv").write_text(f"y{header}\n0{row}\n1{row}b\n")
    capped = ["sh", "-c", 'ulimit -d 2000000; exec "$@"', "sh", sys.executable, "-m", "deepcross"]
    command = [*capped, "inspect", tmp_path / "log.csv", "--label", "y"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert limit in done.stderr
