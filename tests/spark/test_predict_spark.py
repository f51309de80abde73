"""`predict_spark` gives the scores of the command `predict` on the Parquet that Spark writes."""

import os
import re
import shlex
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from deepcross import DeepcrossError, load, predict_spark
from deepcross._cli import main
from deepcross._data.synthetic import ad_log
from deepcross._export import file

pytestmark = pytest.mark.spark

QUICK = "members = 1\nepochs = 3\nhidden = [16]\nthreads = 1"
ROLES = (
    "--categorical user,tier,flag,sent --numeric geo.price,cost --multi tags,seen,days "
    "--vector place --text title"
)


def run(line):
    with pytest.raises(SystemExit) as ending:
        main(shlex.split(line))
    assert ending.value.code == 0


def log(count, seed):
    """Rows in which every column but the id and the label has nulls."""
    rng = np.random.default_rng(seed)

    def column(values, kind):
        drawn = [values[i] for i in rng.integers(len(values), size=count)]
        return pa.array([None if rng.random() < 0.1 else value for value in drawn], kind)

    micros = [(1_709_510_400 + 3607 * i) * 10**6 + 250_000 for i in range(170)]
    columns = {
        "user": column([2**60 + i for i in range(6)], pa.int64()),  # As doubles, all are equal.
        "site": column(["news", " mail ", "日本", "", "7.0"], pa.string()),
        "tier": column([Decimal(x) for x in ("0", "1", "2.5")], pa.decimal128(20, 10)),
        "flag": column([True, False], pa.bool_()),
        "geo.price": column([*rng.normal(size=50), 0.1, np.nan], pa.float32()),
        "cost": column([Decimal(i) / 8 for i in range(200)], pa.decimal128(12, 3)),
        "tags": column([["a"], ["b", None, "c"], [], ["c|d", "a"]], pa.list_(pa.string())),
        "seen": column([[1, 2], [2**60 + 1, None], [2**60]], pa.list_(pa.int64())),
        "days": column([micros[:2], micros[2:5]], pa.list_(pa.timestamp("us", "UTC"))),
        "place": column([[0.5, 1.5], [-1.25, 0.1], [np.nan, np.nan]], pa.list_(pa.float32())),
        "title": column(["Big SALE!", "L'Été, big", "?"], pa.string()),
        "at": column(micros, pa.timestamp("us", "UTC")),
        "sent": column(micros[:3], pa.timestamp("us", "UTC")),
        "local": column(micros, pa.timestamp("us")),
        "day": column(range(19_786, 19_793), pa.date32()),
    }
    click = rng.random(count) < np.where(columns["flag"].fill_null(False), 0.7, 0.2)
    return pa.table({"id": np.arange(count), "click": click.astype(int), **columns})


@pytest.fixture(autouse=True)
def in_empty_folder(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def as_frame(spark, tmp_path_factory):
    def read(table):
        path = tmp_path_factory.mktemp("rows") / "rows.parquet"
        pq.write_table(table, path)
        return spark.read.parquet(str(path))

    return read


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Trains on a frame, as Spark writes it. Gives the ONNX file, beside its model folder."""

    def train(frame, flags):
        folder = tmp_path_factory.mktemp("model")
        frame.write.parquet(f"{folder}/log")
        (config := folder / "quick.toml").write_text(QUICK)
        run(f"train {folder}/log --label click --config {config} {flags} --out {folder}/model")
        run(f"export {folder}/model --out {folder}/model.onnx")
        return folder / "model.onnx"

    return train


@pytest.fixture(scope="module")
def model(exported, as_frame):
    return exported(as_frame(log(3000, seed=0)), f"{ROLES} --ignore id")


@pytest.fixture(scope="module")
def rows(as_frame):
    return as_frame(log(400, seed=1))


@pytest.fixture(scope="module")
def plain(rows):
    return rows.select("id", "click", "user", "site", "flag", "cost", "local")


def predicted(model, frame):
    """The command's scores for a frame, by id."""
    frame.write.parquet(str(Path("rows").resolve()), mode="overwrite")
    run(f"predict {model.with_suffix('')} rows --keep id --out scores.parquet")
    return pq.read_table("scores.parquet").sort_by("id").drop_columns("id")


def assert_same(scored, wanted):
    assert scored.columns[-wanted.num_columns :] == wanted.column_names
    found = scored.select("id", *wanted.column_names).toArrow().sort_by("id")
    for name in wanted.column_names:
        assert np.std(wanted[name]) > 1e-3
        np.testing.assert_allclose(found[name], wanted[name], rtol=0, atol=1e-5)


def in_each_worker(spark, probe):
    """What `probe` returns in the Python workers that `mapInArrow` uses."""

    def answer(batches):
        for _ in batches:
            yield pa.record_batch({"answer": [probe()]})

    frame = spark.range(8, numPartitions=8).mapInArrow(answer, "answer array<long>")
    return {tuple(row.answer) for row in frame.collect()}


def test_nulls_lists_times_and_decimals_score_as_in_predict(model, rows):
    assert_same(predict_spark(model, rows.repartition(3)), predicted(model, rows))


def test_the_model_reads_every_column(model):
    """Or else the comparison with `predict` would say nothing of that column's type."""
    table = pq.read_table(model.with_name("log"), coerce_int96_timestamp_unit="us")[:400]
    estimator = load(model.with_suffix(""))
    scores = estimator.predict_proba(table)
    for position, name in list(enumerate(table.column_names))[2:]:
        shuffled = table.set_column(position, name, table[name][::-1])
        assert abs(estimator.predict_proba(shuffled) - scores).max() > 1e-4, name


def test_executors_cannot_import_torch(spark):
    """So every other test here shows that they do not."""
    with pytest.raises(Exception, match="an executor imported torch"):
        in_each_worker(spark, lambda: __import__("torch"))


def test_a_worker_loads_a_model_once(spark, model, rows):
    def probe():
        from deepcross._spark.executor import _load

        assert "torch" not in sys.modules
        return [os.getpid(), _load.cache_info().misses, _load.cache_info().hits]

    def totals():
        answers = in_each_worker(spark, probe)
        return {pid: np.array(counts) for pid, *counts in answers}

    before = totals()
    predict_spark(model, rows.repartition(16)).collect()
    changes = [counts - before.get(pid, 0) for pid, counts in totals().items()]
    assert max(loads for loads, _ in changes) <= 1
    assert max(reuses for _, reuses in changes) > 1


def test_the_frame_keeps_its_columns(model, rows):
    frame = rows.selectExpr(
        "*",
        "map('k', id) as `a map`",
        "named_struct('x.y', at, 'z', array(array(id))) as `a.struct`",
        "cast(site as binary) as `back``tick`",
        "make_dt_interval(0, 0, id) as twice",
        "null as twice",
    ).withMetadata("id", {"comment": "kept"})
    scored = predict_spark(model, frame)
    assert scored.schema.fields[:-1] == frame.schema.fields
    # As text, NaN equals itself.
    assert [repr(row[:-1]) for row in scored.collect()] == [repr(row[:]) for row in frame.collect()]


def test_empty_partitions_and_frames(model, rows):
    few = rows.where("id < 3")
    assert_same(predict_spark(model, few.repartition(8)), predicted(model, few))
    assert predict_spark(model, rows.where("id < 0")).collect() == []


def test_columns_may_be_all_null_in_another_order_and_in_another_case(model, rows):
    blank = ["user", "cost", "tags", "place", "title", "at"]
    kept = [f"`{name}` as `{name.title()}`" for name in rows.columns[:0:-1] if name not in blank]
    frame = rows.selectExpr("id", *kept, *(f"null as {name}" for name in blank))
    typed = rows.selectExpr("id", *kept, *(f"string(null) as {name}" for name in blank))
    assert_same(predict_spark(model, frame), predicted(model, typed))


def test_only_a_timestamp_outside_utc_gets_a_warning(spark, model, rows, caplog):
    wanted = predicted(model, rows)
    caplog.clear()
    predict_spark(model, rows)
    warned = re.findall(r'column "(\w+)" is read in UTC, .* Asia/Kolkata', caplog.text)
    assert set(warned) == {"at", "days", "sent"}
    caplog.clear()
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    try:
        assert_same(predict_spark(model, rows), wanted)
    finally:
        spark.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
    assert caplog.text == ""


def test_a_cast_to_timestamp_ntz_gives_the_clock_of_the_session(model, rows):
    cast = rows.withColumn("at", rows["at"].cast("timestamp_ntz"))
    shifted = rows.selectExpr("* except (at)", "at + interval 330 minutes as at")
    assert_same(predict_spark(model, cast), predicted(model, shifted))


def test_several_outputs(exported, plain):
    frame = plain.selectExpr("*", "int(id % 3 = 0) as buy", "click + id % 3 as spend")
    model = exported(frame, "--label buy --target spend --ignore id")
    wanted = predicted(model, plain)
    assert wanted.column_names == ["probability_click", "probability_buy", "prediction_spend"]
    assert_same(predict_spark(model, plain), wanted)


def test_a_side_table_fills_what_the_frame_lacks(exported, plain):
    sites = {"site": ["news", "mail", "7"], "topic": ["a", "b", "c"], "rank": [1.5, 9.5, 4.25]}
    pq.write_table(pa.table(sites), "sites.parquet")
    model = exported(plain, "--join sites.parquet --ignore id")
    from_table = predicted(model, plain)
    assert_same(predict_spark(model, plain), from_table)
    own = plain.selectExpr("*", "if(id % 2 = 0, 'b', null) as topic")
    assert predicted(model, own) != from_table
    assert_same(predict_spark(model, own), predicted(model, own))


def test_history_is_left_out_with_a_warning(exported, plain, caplog):
    timed = plain.where("local is not null")
    model = exported(timed, "--time local --user user --item site --ignore id")
    scored = predict_spark(model, timed)
    assert "Spark scores every row without it" in caplog.text
    assert_same(scored, predicted(model, timed))


def test_a_frame_keeps_its_model_when_the_file_is_replaced(exported, model, rows, plain):
    path, frames = Path("live model.onnx"), {}
    for each in (exported(plain, "--ignore id"), model):
        path.write_bytes(each.read_bytes())
        frames[each] = predict_spark(path, rows)
    path.unlink()
    for each, scored in frames.items():
        assert_same(scored, predicted(each, rows))


def test_a_data_file_goes_with_its_graph(model, rows, monkeypatch):
    monkeypatch.setattr(file, "MAX_BYTES", model.stat().st_size - 20_000)
    Path("store").mkdir()
    load(model.with_suffix("")).export("store/ad model.onnx")
    assert list(Path("store").glob("*.data"))
    Path("link.onnx").symlink_to("store/ad model.onnx")
    assert_same(predict_spark("link.onnx", rows), predicted(model, rows))


def test_an_input_with_the_name_of_a_score_is_read_under_the_advised_name(exported, plain):
    frame = plain.withColumnRenamed("cost", "probability")
    model = exported(frame, "--ignore id")
    with pytest.raises(DeepcrossError, match=r'Renamed\("probability", "input_probability"\)'):
        predict_spark(model, frame)
    renamed = frame.withColumnRenamed("probability", "input_probability")
    assert_same(predict_spark(model, renamed), predicted(model, frame))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["* except (site, cost)"], r'no columns "site", "cost"\.\nAdd or rename'),
        (["* except (site)", "site as sites"], r'(?s)no column "site".*Did you mean "sites"\?'),
        (["*", "0.5 as Probability"], '"Probability", which is the name of a score'),
        (["*", "interval 1 year as age"], '(?s)"age" has the type interval year.*Drop it'),
        (["*", "site"], '2 columns named "site"'),
        (["* except (site)", "map(1, site) as site"], '"site" has the type map<int,string>'),
        (["* except (cost)", "array(cost) as cost"], '(?s)"cost" has the type array.*single'),
        (["* except (tags)", "array(tags) as tags"], '(?s)"tags" has the type array.*flat'),
        (["* except (place)", "struct(id) as place"], '(?s)"place" has the.*vector_to_array'),
    ],
)
def test_the_driver_refuses_wrong_columns(model, rows, columns, message):
    with pytest.raises(DeepcrossError, match=message):
        predict_spark(model, rows.selectExpr(*columns))


def test_the_driver_refuses_wrong_arguments(model, rows):
    Path("cut.onnx").write_bytes(model.read_bytes()[:-100])
    for path, frame, message in [
        (model, log(5, seed=0), "takes a Spark DataFrame, and this is a pyarrow.lib.Table"),
        (model.with_suffix(""), rows, "is not a file on the driver"),
        ("cut.onnx", rows, "is not a whole model"),
    ]:
        with pytest.raises(DeepcrossError, match=message):
            predict_spark(path, frame)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("cost", "'cheap'", '"cheap" is not a number'),
        ("at", "'15/03/2024'", '"15/03/2024" is not a time'),
        ("place", "array(1.5)", "the vector has length 1"),
    ],
)
def test_a_bad_value_fails_the_job_with_its_column(model, rows, name, value, message):
    scored = predict_spark(model, rows.selectExpr(f"* except ({name})", f"{value} as {name}"))
    with pytest.raises(Exception, match=f'DeepcrossError: column "{name}": {message}'):
        scored.collect()


def test_the_example_in_the_docs(spark_folder, monkeypatch):
    monkeypatch.chdir(spark_folder)
    page = (Path(__file__).parents[2] / "docs" / "spark.md").read_text()
    commands, code = re.findall(r"```(?:sh|python)\n(.*?)```", page, re.DOTALL)
    pyarrow.csv.write_csv(ad_log(2000), "clicks.csv")
    pyarrow.csv.write_csv(ad_log(500, seed=1), "new.csv")
    for line in commands.splitlines():
        run(line.removeprefix("deepcross "))
    exec(code, {})
    wanted = load("model").predict_proba("new.csv")[:, 1]
    np.testing.assert_allclose(pq.read_table("scored")["probability"], wanted, rtol=0, atol=1e-5)
