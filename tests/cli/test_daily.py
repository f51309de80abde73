import hashlib
import json

import pandas as pd
import pytest

TRAIN = "train log.csv --label click --out other --config small.toml"


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def test_a_retried_update_counts_no_file_twice(deepcross, here):
    deepcross("train new.csv --from model --out model")
    once = manifest(here / "model")
    (here / "renamed.csv").write_bytes((here / "new.csv").read_bytes())
    again = deepcross("train renamed.csv clicks.csv --from model --out model")
    assert again.err.count("has already been trained on it") == 2
    assert manifest(here / "model") == once
    assert once["experience"]["rows"] == 3700


def test_an_update_keeps_the_roles(deepcross, here):
    pd.read_csv("new.csv").assign(view_count=7, extra=1).to_csv("log.csv", index=False)
    assert "left out: extra" in deepcross("train log.csv --from model --out next").err
    assert manifest(here / "next")["columns"] == manifest(here / "model")["columns"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--from model --label site", 'is "click", not "site"'),
        ("--from model --cross v1", "an update cannot change that"),
        ("--from clicks.csv", "is not a model"),
        ("", "Give it as --label"),
        ("--label click --negative-rate 0", "must be a number of at least"),
        ("--label click --time site", "is not a time"),
        ("--label click --weight site", '"site"'),
    ],
)
def test_a_mistake_is_refused(refused, flags, cause):
    assert cause in refused(f"train new.csv --out next {flags}")


def test_a_timestamp_without_time_gets_a_note(deepcross):
    times = pd.date_range("2024-03-01", periods=3000, freq="5min")
    pd.read_csv("clicks.csv").assign(at=times).to_csv("log.csv", index=False)
    assert "give --time" in deepcross(TRAIN).err
    notes = deepcross(f"{TRAIN} --time at").err
    assert "give --time" not in notes
    assert "folded the validation rows" in notes


def test_a_leak_is_named(deepcross):
    log = pd.read_csv("clicks.csv")
    log.assign(dwell=log.click * (1.5 + log.index % 7)).to_csv("log.csv", index=False)
    [warning] = [line for line in deepcross(TRAIN).err.splitlines() if "warning" in line]
    assert '"dwell" alone predicts the label' in warning


@pytest.mark.parametrize("command", ["evaluate model {}", "predict model {} --out scores.csv"])
def test_a_rise_in_odd_values_gets_a_warning(deepcross, command):
    assert "warning" not in deepcross(command.format("new.csv")).err
    pd.read_csv("new.csv").assign(site="new", price=None).to_csv("odd.csv", index=False)
    notes = deepcross(command.format("odd.csv")).err
    assert '"site" is unknown in 100% of these rows, against 0%' in notes
    assert '"price" is missing in 100%' in notes
    assert notes.count("warning") == 2


def test_a_copy_of_a_file_is_not_trained_on(deepcross, here):
    (here / "log.csv").write_bytes((here / "clicks.csv").read_bytes())
    assert "is the same as log.csv" in deepcross(f"{TRAIN} clicks.csv").err
    assert manifest(here / "other")["experience"]["rows"] == 3000


def test_latest_rows_that_lack_their_clicks_are_noticed(deepcross, refused):
    log = pd.read_csv("clicks.csv").assign(at=pd.date_range("2024", periods=3000, freq="5min"))
    log.assign(click=log.click * (log.index < 2700)).to_csv("log.csv", index=False)
    assert "latest 300 rows have a click rate of 0.00%" in refused(f"{TRAIN} --time at")
    log.assign(click=log.click * (log.index < 2770)).to_csv("log.csv", index=False)
    assert "clicks have yet to arrive" in deepcross(f"{TRAIN} --time at").err
    log.to_csv("log.csv", index=False)
    assert "clicks have yet to arrive" not in deepcross(f"{TRAIN} --time at").err


def test_a_misdated_update_is_noticed(deepcross, refused):
    def write(first_day):
        times = pd.date_range(first_day, periods=3000, freq="2min")
        pd.read_csv("clicks.csv").assign(at=times).to_csv("log.csv", index=False)

    write("2024-03-01")
    deepcross(f"{TRAIN} --time at")
    write("2042-03-05")
    assert "days from the latest" in refused("train log.csv --from other --out next")
    write("2024-02-01")
    assert "older than the latest" in deepcross("train log.csv --from other --out next").err


def test_an_update_that_forgets_the_negative_rate_is_warned(deepcross):
    deepcross("train new.csv --from model --out sampled --negative-rate 0.1")
    pd.read_csv("clicks.csv")[:900].to_csv("log.csv", index=False)
    update = "train log.csv --from sampled --out next"
    assert "give --negative-rate" in deepcross(update).err
    assert "give --negative-rate" not in deepcross(f"{update} --negative-rate 1").err


def test_a_flag_counts_in_an_update_even_at_its_default(deepcross, refused):
    pd.read_csv("clicks.csv").assign(w=2).to_csv("log.csv", index=False)
    deepcross(f"{TRAIN} --cross v2 --weight w")
    update = "train new.csv --from other --out next"
    assert "cannot change" in refused(f"{update} --cross low-rank")
    assert 'no column "w"' in refused(update)
    deepcross(f"{update} --weight ''")


def test_one_group_cannot_pass_the_gate(refused):
    pd.read_csv("new.csv").assign(day=1).to_csv("log.csv", index=False)
    assert "cannot tell" in refused("evaluate model log.csv --against model --group day")


def test_a_feature_may_be_named_again_in_another_case(deepcross):
    assert "tablet" in deepcross("evaluate model new.csv --by DEVICE").out


def test_named_roles_that_do_not_fit_are_noticed(deepcross, refused):
    pd.read_csv("clicks.csv").assign(x=7, tags="[a, b]").to_csv("log.csv", index=False)
    assert '"x" is constant' in deepcross(f"{TRAIN} --numeric x").err
    assert "Write lists as a|b|c" in refused(f"{TRAIN} --multi tags")


def test_the_manifest_records_each_runs_parent_and_data(deepcross, here):
    deepcross("train new.csv --from model --out next")
    first, second = manifest(here / "next")["runs"]
    assert (first["parent"], first["source"], second["source"]) == (None, "clicks.csv", "new.csv")
    assert (here / "model" / f"weights-{second['parent']}.safetensors").exists()
    assert second["files"] == [hashlib.sha256((here / "new.csv").read_bytes()).hexdigest()[:16]]
    assert (second["rows"], second["click_rate"]) == (700, pd.read_csv("new.csv").click.mean())


def test_training_rows_in_another_file_cannot_pass_the_gate(deepcross, refused):
    pd.read_csv("clicks.csv").sample(2000, random_state=0).to_parquet("again.parquet")
    assert "about 100% of these rows" in refused("evaluate model again.parquet --against model")
    assert "flatter" in deepcross("evaluate model again.parquet").err
    assert "flatter" in deepcross("evaluate model again.parquet --against model --allow-seen").err


def test_totals_are_trained_on_and_measured_as_their_impressions(deepcross, refused):
    for name in ("clicks", "new"):
        by_columns = pd.read_csv(f"{name}.csv").groupby(["device", "site"]).click
        by_columns.agg(click="sum", shown="size").to_csv(f"{name}-totals.csv")
    train = "train clicks-totals.csv --label click --out other --config small.toml"
    assert "--impressions" in refused(train)
    deepcross(f"{train} --impressions shown")
    files = "new.csv", "new-totals.csv"
    rows, totals = (json.loads(deepcross(f"evaluate other {name} --json").out) for name in files)
    for metric in ("log_loss", "auc", "calibration"):
        assert totals[metric] == pytest.approx(rows[metric])
    pd.read_csv("clicks-totals.csv").to_parquet("again.parquet")
    assert "about 100% of these rows" in refused("evaluate other again.parquet --against other")


def test_totals_in_pairs_of_weighted_rows_can_pass_the_gate(deepcross):
    for name in ("clicks", "new"):
        pd.read_csv(f"{name}.csv").value_counts(["click", "device"]).to_csv(f"{name}-pairs.csv")
    deepcross("train clicks-pairs.csv --label click --weight count --out other --config small.toml")
    deepcross("evaluate other new-pairs.csv --against other")


def test_a_libsvm_files_groups_and_weights_last_through_an_update(deepcross, here):
    for day in range(2):
        lines = [
            f"{i % 2}:{1 + i % 3} qid:{i // 4} {i % 2 + 1}:1 {3 + i % (5 + day)}:1\n"
            for i in range(400)
        ]
        (here / f"{day}.svm").write_text("".join(lines))
    deepcross("train 0.svm --label label --out other --config small.toml")
    deepcross("train 1.svm --from other --out other")
    roles = {column["name"]: column["role"] for column in manifest(here / "other")["columns"]}
    assert (roles["qid"], roles["weight"]) == ("group", "weight")
