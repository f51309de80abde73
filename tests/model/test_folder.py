import json

import numpy as np
import pytest

from deepcross._data.synthetic import ad_log
from deepcross._errors import DeepcrossError
from deepcross._model import folder
from deepcross._model.manifest import VERSION

NEW = ad_log(300, seed=1)


@pytest.fixture(scope="module")
def model(train):
    return train(ad_log(3000), members=2)


@pytest.fixture
def saved(model, tmp_path):
    folder.save(model, tmp_path / "model")
    return tmp_path / "model"


def test_a_loaded_model_gives_identical_scores(model, score, saved):
    assert np.array_equal(score(folder.load(saved), NEW), score(model, NEW))


@pytest.mark.parametrize("part", ["manifest", "weights", "vocabularies", "statistics"])
@pytest.mark.parametrize("damage", ["cut", "flip", "delete"])
def test_a_damaged_file_is_refused_by_name(saved, part, damage):
    [path] = saved.glob(f"{part}*")
    data = path.read_bytes()
    path.write_bytes(data[:-9] if damage == "cut" else data.replace(b"1", b"0"))
    if damage == "delete":
        path.unlink()
    with pytest.raises(DeepcrossError, match=path.name):
        folder.load(saved)


def test_a_newer_format_is_refused(saved):
    manifest = json.loads((saved / "manifest.json").read_text())
    (saved / "manifest.json").write_text(json.dumps(manifest | {"version": VERSION + 1}))
    with pytest.raises(DeepcrossError, match="Upgrade deepcross"):
        folder.load(saved)


def test_saving_again_replaces_the_model_and_keeps_other_files(train, score, saved):
    (saved / "notes.txt").write_text("mine")
    other = train(ad_log(500), seed=5)
    folder.save(other, saved)
    assert len(list(saved.iterdir())) == 6
    assert np.array_equal(score(folder.load(saved), NEW), score(other, NEW))
