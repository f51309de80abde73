import pytest

from deepcross import DCNClassifier
from deepcross._data.synthetic_feed import feed_log
from deepcross._export.file import export

SMALL = {"members": 1, "epochs": 4, "hidden": (16,), "statistics": 2, "threads": 1}
HISTORY = {"time": "time", "user": "user_id", "item": ["story"]}


@pytest.fixture(scope="session")
def fit():
    """Fits a small model with history to a frame whose label is `click`."""

    def fit(frame, *, options=None, **settings):
        model = DCNClassifier(random_state=0, **SMALL | HISTORY | settings)
        return model.fit(frame.drop(columns="click"), frame["click"], **options or {})

    return fit


@pytest.fixture(scope="session")
def first_days():
    return feed_log(12_000, days=2).to_pandas()


@pytest.fixture(scope="session")
def next_day():
    return feed_log(6000, first_day=2).to_pandas()


@pytest.fixture(scope="session")
def estimator(fit, first_days):
    return fit(first_days)


@pytest.fixture(scope="session")
def saved(estimator, first_days, next_day, tmp_path_factory):
    """A folder with model, model.onnx, first.csv and next.csv."""
    folder = tmp_path_factory.mktemp("history")
    estimator.save(folder / "model")
    first_days.to_csv(folder / "first.csv", index=False)
    next_day.to_csv(folder / "next.csv", index=False)
    export(estimator._model, folder / "model.onnx")
    return folder
