import pytest

from deepcross._data import open_log
from deepcross._dialect import Dialect


@pytest.fixture
def write(tmp_path):
    """Save text or bytes exactly as given, and return the path."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture(scope="session")
def read():
    """Read a whole source into ``{column: values}``, converted by the named `Batch` method."""

    def collect(source, method="categories", columns=None, *, expected=(), **dialect):
        log = open_log(source, Dialect(**dialect), expected=expected)
        table = {name: [] for name in columns or log.columns}
        for batch in log.batches(list(table)):
            for name, values in table.items():
                values += getattr(batch, method)(name).tolist()
        return table

    return collect


@pytest.fixture
def small_batches(monkeypatch):
    """Batches of about 20 rows and samples of 50, so that small files behave like large ones."""
    monkeypatch.setattr("deepcross._data.readers.text.BATCH_ROWS", 20)
    monkeypatch.setattr("deepcross._data.limits.BATCH_ROWS", 20)
    monkeypatch.setattr("deepcross._data.schema.sample.SAMPLE_ROWS", 50)
