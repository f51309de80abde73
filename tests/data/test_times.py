from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from deepcross._data import find_roles, open_log
from deepcross._errors import DeepcrossError
from deepcross._export.file import export
from deepcross._runtime import Scorer
from deepcross._settings import Settings

MOMENTS = [datetime(2024, 2, 20, 1, 5, 9) + timedelta(hours=7 * n) for n in range(60)]
WRITERS = {
    "ISO": datetime.isoformat,
    "ISO with an offset": lambda t: f"{t:%Y-%m-%dT%H:%M:%S}.250-05:00",
    "basic ISO": lambda t: f"{t:%Y%m%dT%H%M%S}Z",
    "Avazu": lambda t: f"{t:%y%m%d%H}",
    "digits": lambda t: f"{t:%Y%m%d%H%M%S}",
    "epoch": lambda t: str(int(t.replace(tzinfo=UTC).timestamp())),
    "epoch in ms": lambda t: str(int(t.replace(tzinfo=UTC).timestamp() * 1000)),
    "German": lambda t: f"{t:%d.%m.%Y %H:%M}",
    "British": lambda t: f"{t:%d/%m/%Y %H:%M}",
    "American": lambda t: f"{t.month}/{t.day}/{t:%y} {t:%I:%M} {'PM' if t.hour > 11 else 'AM'}",
}


def detect(values, name="time", **roles):
    """Find the role of a column of these values. Return its `Column` and a batch that holds it."""
    log = open_log(pa.table({name: values, "ad": ["a", "b"] * (len(values) // 2)}))
    columns = find_roles(log, label=None, settings=Settings(**roles))
    return columns[0], next(log.batches([name]))


@pytest.mark.parametrize("write", [*WRITERS.values(), lambda t: t], ids=[*WRITERS, "typed"])
def test_hour_and_weekday_match_the_calendar(write):
    column, batch = detect(list(map(write, MOMENTS)))
    times = batch.times("time", column.form)
    assert column.role == "time"
    assert times.part("hour").tolist() == [t.hour for t in MOMENTS]
    assert times.part("weekday").tolist() == [t.weekday() for t in MOMENTS]


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_onnx_reads_a_columns_own_form_and_iso(write, train, score, tmp_path):
    labels = [t.hour > 11 or t.weekday() == 2 for t in MOMENTS] * 5
    model = train({"y": labels, "time": list(map(write, MOMENTS)) * 5})
    export(model, tmp_path / "model.onnx")
    texts = [*map(write, MOMENTS), *map(str, MOMENTS), ""]
    wanted = score(model, {"time": texts})
    scores, _ = Scorer(tmp_path / "model.onnx").score({"time": np.array(texts, object)})
    assert scores == pytest.approx(wanted, abs=1e-5)
    assert wanted[:60] == pytest.approx(wanted[60:120])
    assert wanted.std() > 0.05


def test_a_utc_offset_changes_the_order_but_not_the_hour():
    texts = ["2024-03-01T23:00:00-05:30", "2024-03-02T01:00:00Z"]
    column, batch = detect(texts, time="time")
    assert batch.times("time", column.form).part("hour").tolist() == [23, 1]
    assert -np.diff(batch.days_since_epoch("time", column.form)) * 24 == pytest.approx([3.5])


def test_basic_iso_is_read_beside_any_form_with_its_offset():
    texts = ["20240315T143000Z", "20240315T0930-0500", "20240315T15+01", "1710513000"]
    times = detect(texts)[1].times("time", "epoch")
    assert times.part("hour").tolist() == [14, 9, 15, 14]
    assert (times.instant - 1710513000).tolist() == [0, 0, -1800, 0]


def test_digits_are_times_only_if_the_name_suggests_a_time():
    digits = [f"{t:%y%m%d%H}" for t in MOMENTS]
    assert detect(digits, "hour")[0].role == "time"
    assert detect(digits, "ad_id")[0].role != "time"
    assert detect([n % 24 for n in range(60)], "hour")[0].role != "time"


def test_a_count_of_days_orders_rows_and_is_no_feature():
    column, _ = detect([1, 1, 2, 3], "day", time="day")
    assert column.role == "time"
    assert not column.is_feature


@pytest.mark.parametrize("dates", [["01/02/2024", "03/04/2024"], ["24-03-01", "24-03-20"]])
def test_an_ambiguous_date_is_never_guessed(caplog, dates):
    dates = dates * 5
    assert detect(dates)[0].role == "categorical"
    assert "could be read in two ways" in caplog.text
    with pytest.raises(DeepcrossError, match="two different days"):
        detect(dates, time="time")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("soon", "is not a time"), ("2024-02-30", "not in the calendar"), (None, "the time is empty")],
)
def test_a_bad_time_is_reported_with_its_row(cell, cause):
    with pytest.raises(DeepcrossError, match=f'row 59 .*column "time": .*{cause}'):
        detect([*map(str, MOMENTS[:-1]), cell], time="time")


@pytest.mark.parametrize(
    "form", ["%m/%d/%Y, %I:%M %p", "%F %T,123", "%F %T EST", "%d/%b/%Y:%T +0000"]
)
def test_dates_that_are_not_read_get_a_warning(caplog, form):
    assert detect([t.strftime(form) for t in MOMENTS[:30]] * 2)[0].role == "categorical"
    assert "write them as YYYY-MM-DD" in caplog.text


@pytest.mark.parametrize("form", ["%d%m%y", "%d%m%Y", "%m%d%Y"])
def test_digits_that_end_with_the_year_are_not_read_as_a_count(form):
    with pytest.raises(DeepcrossError, match="is not a time"):
        detect([t.strftime(form) for t in MOMENTS], time="time")


@pytest.mark.parametrize("cell", ["20240321000839", "20240321", "45372.5", "0"])
def test_other_numbers_do_not_pass_for_epochs(cell):
    with pytest.raises(DeepcrossError, match="is not a time"):
        detect([cell, cell])[1].times("time", "epoch")


def test_words_for_missing_are_missing_times(train, score, tmp_path):
    texts = [*map(str, MOMENTS), "NULL", "NaT", "NA", ""]
    column, batch = detect(texts)
    assert np.isnan(batch.times("time", column.form).clock).tolist() == [False] * 60 + [True] * 4
    model = train({"y": [t[11:12] == "1" for t in texts] * 5, "time": texts * 5})
    export(model, tmp_path / "model.onnx")
    scores, _ = Scorer(tmp_path / "model.onnx").score({"time": np.array(texts, object)})
    assert scores == pytest.approx(score(model, {"time": texts}), abs=1e-5)
