"""Three real workers, each with its own files, arrive at what one process does with them all."""

import functools
import importlib
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from deepcross._dialect import Dialect
from deepcross._features.keys import combined_keys
from deepcross._features.rows import labels_of
from deepcross._model import folder
from deepcross._pipeline import training
from deepcross._pipeline.job import prepare
from deepcross._pipeline.sources import FileSource
from deepcross._pipeline.workers import execute_on_workers
from deepcross._settings import Settings
from deepcross._training.distributed import ProcessGroup

ROWS = 3000
PLAIN = {"features": ["x", "site", "user", "tags"]}
TIMED = PLAIN | {"time": "time"}
CASES = {
    "sorted": {"train": "sorted", "fit": True, **PLAIN},
    "given": {"train": "sorted", "valid": "later", **PLAIN},
    "one file": {"train": "whole.csv", "valid": "later", **PLAIN},
    "idle worker": {"train": "idle", "valid": "later"},
    "trimmed": {"train": "sorted", "valid": "later", "max_values": 20, **PLAIN},
    "time": {"train": "days", "fit": True, **TIMED},
    "window": {"train": "days", "since": "2024-03-02", **TIMED},
    "groups": {"train": "sorted", "group": "page", "fit": True, **PLAIN},
    "latest groups": {"train": "days", "group": "page", **TIMED},
    "history": {"train": "sorted", "valid": "later", "user": "user", "group": "page", **TIMED},
    "copies": {"train": "copies", "valid": "later", **PLAIN},
    "weights": {"train": "sorted", "valid": "later", "weight": "w", "negative_rate": 0.5, **PLAIN},
    "heavy weights": {"train": "sorted", "valid": "later", "weight": "heavy", **PLAIN},
    "totals": {"train": "sorted", "impressions": "w", **PLAIN},
    "number": {"train": "sorted", "valid": "later", "first": "x", "position": "slot"},
    "join": {"train": "sorted", "valid": "later", "join": ["sites.csv"]},
    "update": {"train": "overlapping", "valid": "later", "init": "model"},
    "bad cell": {"train": "bad", **PLAIN},
    "stray word": {"train": "stray", "numeric": ["x"], **PLAIN},
    "two negatives": {"train": "negatives", "numeric": ["x"], "features": ["x"]},
    "other files": {"train": "days/days-{rank}.csv"},
    "few groups": {"train": "sorted", "valid": "later", "group": "half", **PLAIN},
}


def make_log(first_row, rows=ROWS):
    """In order of time. No two rows have one `x`."""
    rng, numbers = np.random.default_rng(first_row), first_row + np.arange(rows)
    sites = rng.integers(0, 8, rows)
    columns = {
        "y": (rng.random(rows) < 0.1 + 0.06 * sites).astype(int),
        "x": rng.permutation(numbers) + 0.5,
        "site": np.char.add("s", sites.astype(str)),
        "user": np.char.add("u", rng.integers(0, 200, rows).astype(str)),
        "tags": [f"a{a}|b{b}" for a, b in rng.integers(0, 9, (rows, 2))],
        "time": (np.datetime64("2024-03-01T00:00") + 2 * numbers).astype(str),
        "page": numbers // 4,
        "slot": numbers % 4,
        "half": numbers % 2,
        "w": rng.integers(1, 4, rows),
        "heavy": np.exp(3 * rng.standard_normal(rows)),
    }
    return pa.table(columns)


def write(name, parts):
    Path(name).mkdir()
    for number, part in enumerate(parts):
        pyarrow.csv.write_csv(part, f"{name}/{name}-{number}.csv")


def thirds(log):
    return [log[start : start + len(log) // 3] for start in range(0, len(log), len(log) // 3)]


def with_cell(log, column, row, text):
    cells = log[column].cast(pa.string()).to_pylist()
    cells[row] = text
    return log.set_column(log.column_names.index(column), column, [cells])


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """Gives what one process saw in a case, and what each worker saw."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("shares"))
        patch.syspath_prepend(Path(__file__).parent)  # A new process must be able to import it.
        work = importlib.import_module("three_workers")
        log = make_log(0)
        write("days", thirds(log))
        write("sorted", thirds(log.sort_by("y")))
        write("later", thirds(make_log(2 * ROWS, 600)))
        write("copies", [log, log[::-1], log.sort_by("x")])
        # Each new file repeats some rows that the model has seen. One of them it saw only once.
        new = thirds(make_log(ROWS, 1500))
        write("overlapping", [pa.concat_tables([log[n::9], log[3:4], new[n]]) for n in range(3)])
        write("bad", thirds(with_cell(log, "y", 2500, "maybe")))
        write("stray", thirds(with_cell(log, "x", 2500, "oops")))
        signs = pa.array(np.where(np.arange(ROWS) < 2000, 0, -1) * (1 - log["y"].to_numpy()))
        write("negatives", thirds(log.set_column(0, "y", pa.compute.add(log["y"], signs))))
        pyarrow.csv.write_csv(log, "whole.csv")
        write("idle", thirds(log)[:2])
        empty = log[:0].replace_schema_metadata({"padding": "." * 40_000})
        pq.write_table(empty, "idle/empty.parquet")
        Path("sites.csv").write_text("site,kind\n" + "".join(f"s{n},k{n % 2}\n" for n in range(6)))
        settings = Settings().updated(work.SMALL | PLAIN | {"recipe": "small"})
        job = prepare(FileSource(["days"], Dialect(), "y"), None, settings)
        folder.save(training.train(job), Path("model"))

        execute_on_workers(functools.partial(work.observe_all, CASES), 3, scratch="")
        seen = [pickle.loads(Path(f"seen-{rank}").read_bytes()) for rank in range(3)]
        alone = {name: work.observe(ProcessGroup(), **case) for name, case in CASES.items()}
    return lambda name: (alone[name], [own[name] for own in seen])


def vocabularies(seen):
    """The count of each text, and whether it has an embedding."""
    return {
        (name, value): (pytest.approx(count), bool(row))
        for name, field in seen["encoder"].fields.items()
        if field.vocabulary.holds_text
        for value, count, row in zip(
            field.vocabulary.values.to_pylist(),
            field.vocabulary.counts[2:],
            field.embedding_rows[2:],
            strict=True,
        )
    }


def all_rows(workers):
    return pa.concat_tables([seen["rows"] for seen in workers])


def by_x(rows, column):
    rows = pa.table(rows).sort_by("values:x")
    return np.array(rows[column].to_pylist(), float)


SAME_SPLIT = ["given", "one file", "idle worker", "time", "window", "history", "copies", "weights"]
SAME_SPLIT += ["number", "join", "update", "groups", "latest groups"]


@pytest.mark.parametrize("case", SAME_SPLIT)
def test_every_worker_has_the_summaries_of_one_process(outcome, case):
    alone, workers = outcome(case)
    for seen in workers:
        assert [c.role for c in seen["columns"]] == [c.role for c in alone["columns"]]
        assert vocabularies(seen) == vocabularies(alone)
        assert seen["encoder"].positions == alone["encoder"].positions
        assert seen["metadata"].runs == alone["metadata"].runs
        assert seen["metadata"].unit_weight == pytest.approx(alone["metadata"].unit_weight)
        for part in ("keys", "rows", "clicks"):
            ours, theirs = (getattr(s["metadata"].seen, part) for s in (seen, alone))
            np.testing.assert_array_equal(ours, theirs)
        assert seen["total_rows"] == len(all_rows(workers)) == len(alone["rows"])
        assert seen["valid"] == workers[0]["valid"]
        assert len(seen["valid"]) == len(alone["valid"])
    if case != "number":
        assert sorted(all_rows(workers)["values:x"].to_pylist()) == sorted(
            alone["rows"]["values:x"].to_pylist()
        )
        assert workers[1]["targets"] == alone["targets"]


def test_a_worker_opens_no_file_of_another(outcome):
    _, workers = outcome("given")
    opened = Counter(name for seen in workers for name in seen["opened"])
    assert opened == {f"{name}-{n}.csv": 1 for name in ("sorted", "later") for n in range(3)}
    assert [len(seen["opened"]) for seen in workers] == [2, 2, 2]


def test_a_worker_whose_file_is_empty_still_gets_its_share(outcome):
    _, workers = outcome("idle worker")
    [idle] = [seen for seen in workers if "empty.parquet" in seen["opened"]]
    assert not any(name.startswith("idle") for name in idle["opened"])
    assert len(idle["rows"]) == pytest.approx(2000 / 3, abs=5)


def test_each_worker_holds_a_random_third_of_a_log_that_is_sorted_by_label(outcome):
    alone, workers = outcome("sorted")
    rate = np.mean(alone["rows"]["label"])
    for seen in workers:
        assert len(seen["rows"]) == pytest.approx(len(alone["rows"]) / 3, rel=0.05)
        assert np.mean(seen["rows"]["label"]) == pytest.approx(rate, abs=0.05)
        assert labels_of(seen["valid"]).sum() == labels_of(alone["valid"]).sum()
    numbers = [*all_rows(workers)["values:x"].to_pylist(), *seen["valid"]["values:x"].to_pylist()]
    assert sorted(numbers) == list(np.arange(ROWS) + 0.5)


@pytest.mark.parametrize("case", ["sorted", "groups"])
def test_an_epoch_has_blocks_of_one_length_in_which_each_row_weighs_once(outcome, case):
    _, workers = outcome(case)
    for blocks in zip(*(seen["epoch"] for seen in workers), strict=True):
        assert len({(len(block.labels), rows) for block, rows in blocks}) == 1
        assert sum(np.count_nonzero(block.weights) for block, _ in blocks) == blocks[0][1]
    assert sum(rows for _, rows in workers[0]["epoch"]) == len(all_rows(workers))


@pytest.mark.parametrize("case", ["sorted", "trimmed", "weights", "groups"])
def test_statistics_count_the_rows_of_all_workers(outcome, case):
    _, workers = outcome(case)
    rows = all_rows(workers)
    weights = np.array(rows["weight"], float) if case == "weights" else np.ones(len(rows))
    for seen in workers:
        assert seen["encoder"].statistics
        for statistic in seen["encoder"].statistics:
            fields = [seen["encoder"].fields[name] for name in statistic.fields]
            keys = combined_keys([f.vocabulary.hashes[rows[f"ids:{f.name}"]] for f in fields])
            is_counted = statistic.index.keys[:, None] == keys
            expected = is_counted @ (
                np.column_stack([rows["label"], weights > 0]) * weights[:, None]
            )
            np.testing.assert_allclose(statistic.totals[1:], expected)
            assert statistic.totals[0, 1] == pytest.approx(weights.sum())
            assert len(expected) == len(set(keys)) or case == "trimmed"


def test_an_update_gives_rows_the_statistics_that_one_process_does(outcome):
    alone, workers = outcome("update")
    assert any("skipping 1,003 of the 2,505 rows" in note for note in workers[0]["notes"])
    for ours, theirs in zip(*(s["encoder"].statistics for s in (workers[2], alone)), strict=True):
        np.testing.assert_allclose(*(s.totals[1:][s.index.keys.argsort()] for s in (ours, theirs)))
    np.testing.assert_allclose(*(by_x(r, "statistics") for r in (all_rows(workers), alone["rows"])))


def test_a_rows_statistics_count_the_earlier_days_of_all_workers(outcome):
    _, workers = outcome("time")
    rows, encoder = all_rows(workers), workers[0]["encoder"]
    days, sites = np.floor(rows["time"]), np.array(rows["ids:site"])
    number = [statistic.fields for statistic in encoder.statistics].index(("site",))
    log_counts = np.array(rows["statistics"].to_pylist())[:, 2 * number + 1]
    first, second = days == days.min(), days == days.min() + 1
    assert not log_counts[first].any()
    scale = encoder.statistics[number].nominal_rows / np.count_nonzero(first)
    expected = 0.5 * np.log1p(scale * np.bincount(sites[first])[sites[second]])
    np.testing.assert_allclose(log_counts[second], expected, rtol=1e-5)


def test_history_counts_the_events_of_all_workers(outcome):
    alone, workers = outcome("history")
    columns = [name for f in alone["encoder"].history_features for name in f.encoded_columns]
    assert columns
    for column in columns:
        for ours, theirs in [
            (all_rows(workers), alone["rows"]),
            (workers[1]["valid"], alone["valid"]),
        ]:
            np.testing.assert_allclose(by_x(ours, column), by_x(theirs, column), rtol=1e-5)


def test_a_group_lies_on_one_worker(outcome):
    _, workers = outcome("groups")
    holders = [*(seen["rows"] for seen in workers), workers[0]["valid"]]
    assert sum(len(rows["group"].unique()) for rows in holders) == ROWS / 4


@pytest.mark.parametrize("case", ["weights", "heavy weights", "copies"])
def test_rows_weigh_as_in_one_process(outcome, case):
    alone, workers = outcome(case)
    np.testing.assert_allclose(by_x(all_rows(workers), "weight"), by_x(alone["rows"], "weight"))


def test_totals_become_a_row_for_each_impression(outcome):
    _, workers = outcome("totals")
    assert len(all_rows(workers)) + len(workers[0]["valid"]) == np.sum(make_log(0)["w"])


def test_a_number_is_scaled_by_all_its_values(outcome):
    _, workers = outcome("number")
    for seen in workers:
        assert seen["targets"][0].scaling.center == pytest.approx(ROWS / 2)


@pytest.mark.parametrize("case", ["sorted", "time", "groups"])
def test_workers_end_with_the_same_weights(outcome, case):
    _, (first, *others) = outcome(case)
    for seen in others:
        np.testing.assert_equal(seen["weights"], first["weights"])


def test_every_worker_raises_the_error_in_one_workers_file(outcome):
    alone, workers = outcome("bad cell")
    assert 'bad-2.csv, line 502, column "y"' in alone["error"]
    assert [seen["error"] for seen in workers] == [alone["error"]] * 3


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("two negatives", "-1, 0, 1"),
        ("few groups", '"half" has too few groups for 3 workers'),
        ("other files", "given different data"),
    ],
)
def test_what_no_single_worker_can_see_is_refused(outcome, case, words):
    _, workers = outcome(case)
    assert all(words in seen["error"] for seen in workers)


def test_the_leader_warns_once_of_any_workers_file(outcome):
    alone, (leader, *others) = outcome("stray word")
    assert "1 of the column's 3,000 values" in alone["notes"][-1]
    assert leader["notes"].count(alone["notes"][-1]) == 1
    assert not any(seen["notes"] for seen in others)
