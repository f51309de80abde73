"""--join on the command line, with tables as users save them, and with wrong ones."""

import json

import pandas as pd
import pytest

TRAIN = "train log.csv --label click --config small.toml --out joined"
AD_COLUMNS = ["ad_id", "ad_category", "ad_format"]


@pytest.fixture(autouse=True)
def ads(here):
    """Moves the ads' columns out of log.csv and later.csv, into ads.csv."""
    log, new = pd.read_csv("clicks.csv"), pd.read_csv("new.csv")
    log.drop(columns=AD_COLUMNS[1:]).to_csv("log.csv", index=False)
    new.drop(columns=AD_COLUMNS[1:]).to_csv("later.csv", index=False)
    table = pd.concat([log, new])[AD_COLUMNS].drop_duplicates(ignore_index=True)
    table.to_csv("ads.csv", index=False)
    return table


def test_every_command_on_a_joined_model(deepcross, refused, here, ads):
    trained = deepcross(f"{TRAIN} --join ads.csv").err
    assert 'joined ads.csv on "ad_id": 100% of the rows match' in trained
    assert "from ads.csv: text, 8 values" in trained
    (here / "ads.csv").rename("old.csv")

    def scores(flags=""):
        deepcross(f"predict joined later.csv --out s.csv --keep ad_format {flags}")
        return pd.read_csv("s.csv")

    first = scores()
    assert first["ad_format"].equals(pd.read_csv("new.csv")["ad_format"])
    ads.assign(ad_format="video").to_csv("fresh.csv", index=False, sep=";")
    fresh = scores("--join fresh.csv")
    assert (fresh != first)["probability"].equals(first["ad_format"] != "video")
    deepcross("export joined --out m.onnx --join fresh.csv")
    assert '"ad_format"' in deepcross("evaluate joined later.csv --by ad_format --json").out
    deepcross("train later.csv --from joined --out joined --join fresh.csv")
    assert scores()["ad_format"].equals(fresh["ad_format"])

    ads[::2].to_csv("half.csv", index=False)
    assert "warning: joined ads.csv" in deepcross("evaluate joined new.csv --join half.csv").err
    ads.drop(columns="ad_format").to_csv("less.csv", index=False)
    predict = "predict joined later.csv --out s.csv --join"
    assert 'less.csv has no column "ad_format"' in refused(f"{predict} less.csv")
    assert "would both replace" in refused(f"{predict} old.csv --join fresh.csv")
    ads.drop(columns="ad_id").to_csv("other.csv", index=False)
    assert "has the keys of none" in refused(f"{predict} other.csv")
    deepcross(f"{TRAIN}2 --join old.csv --ignore ad_format")
    assert "did not keep it" in refused("evaluate joined2 later.csv --by ad_format")
    assert "without side tables" in refused("export model --out m.onnx --join old.csv")
    assert "one of the inputs" in refused("predict joined later.csv --out old.csv --join old.csv")


def test_tables_as_users_save_them_read_alike(deepcross, here, ads):
    def inspected(flags):
        found = json.loads(deepcross(f"inspect log.csv --label click --json {flags}").out)
        return found["columns"], found["joins"][0]["match_share"]

    text = ads.rename(columns={"ad_id": "Ad ID"}).to_csv(
        index=False, sep=";", lineterminator="\r\n"
    )
    (here / "excel.csv").write_text(f"\ufeff{text};;\r\n;total;\r\n", "utf-8")
    (here / "parts").mkdir()
    ads[:50].astype({"ad_id": float, "ad_format": "category"}).to_parquet("parts/a.parquet")
    ads[50:].to_json("parts/b.jsonl", orient="records", lines=True)
    ads.rename(columns={"ad_id": "id"}).to_csv("ids.csv.gz", index=False)
    (here / "on.toml").write_text('join = [{table = "ids.csv.gz", on = {ad_id = "id"}}]')
    expected = inspected("--join ads.csv")
    for flags in ("--join excel.csv", "--join parts", "--config on.toml --join ids.csv.gz"):
        assert inspected(flags) == expected


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda t: t.assign(ad_id=["7", "8", "7.0", *t["ad_id"][3:] + 9]), "", "line 2 and line 4"),
        (lambda t: t.assign(ad_id="x" + t["ad_id"].astype(str)), "", 'its keys are like "x'),
        (lambda t: t.rename(columns={"ad_id": "id"}), "", "shares no key column"),
        (lambda t: t[["ad_id"]], "", "adds nothing"),
        (lambda t: t[:0], "", "t.csv has no rows"),
        (lambda t: t.assign(ad_id=None), "", "every row has an empty key"),
        (lambda t: t.assign(price=-1), "", "If not all of those columns are keys"),
        (lambda t: t, "--numeric ad_id", "is a key of t.csv"),
        (lambda t: t.assign(w=2), "--weight w", "the weight must come from the log"),
        (lambda t: t.assign(v=["[1, 2]"] * (len(t) - 1) + ["[1]"]), "--vector v", "t.csv, line"),
    ],
)
def test_a_wrong_table_is_refused(refused, ads, change, flags, message):
    change(ads).to_csv("t.csv", index=False)
    assert message in refused(f"{TRAIN} --join t.csv {flags}")


@pytest.mark.parametrize(
    ("folder", "flags", "tables"),
    [
        ("kuairand", "--label is_click", {"users.csv": "user_id", "videos.csv": "video_id"}),
        ("movielens-1m", "--label rating --positive 4,5", {"movies.csv": "movie_id"}),
    ],
)
def test_the_real_tables_join_as_they_are(deepcross, shared_data, folder, flags, tables):
    folder = shared_data / "logs" / folder
    joins = " ".join(f"--join {folder / name}" for name in tables)
    found = json.loads(deepcross(f"inspect {folder}/test.parquet {flags} {joins} --json").out)
    assert {join["table"]: [*join["on"]] for join in found["joins"]} == {
        name: [key] for name, key in tables.items()
    }
    assert all(join["match_share"] == 1 for join in found["joins"])
