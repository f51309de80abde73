import pytest

from deepcross._data.synthetic import ad_log
from deepcross._export.file import export


@pytest.fixture(scope="session")
def model(train):
    return train(ad_log(2000))


@pytest.fixture(scope="session")
def exported(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "ads.onnx"
    export(model, path)
    return path


@pytest.fixture(scope="module")
def server(serving, exported):
    with serving(exported) as running:
        yield running
