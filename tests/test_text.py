"""A text column, from training to ONNX Runtime and the server."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from deepcross import DCNClassifier, DeepcrossError, load
from deepcross._data.values.words import WORD_BREAKS, lower_cases
from deepcross._runtime import KNOWN, MISSING, UNKNOWN, Scorer
from deepcross._serve import json_routes
from deepcross._serve.body import RequestError
from deepcross._serve.metrics import ServerMetrics
from deepcross._serve.served import ServedModel

SMALL = {"members": 1, "epochs": 4, "hidden": (8,), "learning_rate": 0.02, "threads": 1}
PHRASES = [
    "free mississippi été cafe\u0301 straße οδος σοφός привет ёлка istanbul ılık",
    "مرحبا नमस्ते क्षत्रिय 안녕 세계 ǆep 𐐨𐐩 1995 n true 🙂 a\0b",
]
WORDS = " ".join(PHRASES).split()
BREAKS = [*WORD_BREAKS, *[" "] * 50, "  ", ", ", " - ", "...", "\r\n"]
ODD = ["", " ", "?!", r"\N", r" \N ", r"\N \N", "1995.0", "1995.00 ", "TRUE", "0E-9", "\0", "\x7f"]
LONG = ["Free, ÉTÉ. " * 5000, "n. " * 3000 + "." * 30_000, "S" * 60_000, "n-" * 5000, " " * 60_000]


def titles(count, seed):
    """Titles that are nearly all new, and whose clicks follow the word "free"."""
    rng = np.random.default_rng(seed)
    chosen = [rng.choice(np.array(WORDS, object), 5) for _ in range(count)]
    clicks = [int(rng.random() < (0.9 if "free" in words else 0.1)) for words in chosen]
    return pa.table({"click": clicks, "title": [" ".join(words).title() for words in chosen]})


def random_texts(count, seed):
    """Known words in every mixture of cases, among random characters and word breaks."""
    rng = np.random.default_rng(seed)
    spellings = {}
    for capital, lower in lower_cases().items():
        spellings.setdefault(lower, [lower]).append(capital)

    def pick(options):
        return options[rng.integers(len(options))]

    def word():
        if rng.random() < 0.1:
            return "".join(map(chr, rng.integers(0, pick([128, 0x600, 0xD800]), 3)))
        return "".join(pick(spellings.get(lower_cases().get(c, c), [c])) for c in pick(WORDS))

    def text():
        return "".join(pick(BREAKS) + word() for _ in range(rng.integers(6)))[rng.integers(2) :]

    return [text() for _ in range(count)]


@pytest.fixture(scope="module")
def model():
    return DCNClassifier(text=["title"], random_state=0, **SMALL).fit(titles(2000, 0), "click")


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "model.onnx"
    model.export(path)
    return path


@pytest.fixture(scope="module")
def scorer(exported):
    return Scorer(exported)


def predicted(model, texts):
    return model.predict_proba(pa.table({"title": pa.array(texts, pa.string())}))[:, 1]


def test_new_titles_are_scored_by_their_words(model, tmp_path):
    new = titles(500, 1)
    has_free = ["free" in title.lower() for title in new["title"].to_pylist()]
    assert model.roles_["title"] == "text"
    assert roc_auc_score(has_free, model.predict_proba(new)[:, 1]) > 0.99
    assert len(set(predicted(model, ["free été", "ÉTÉ—fReE!"]).round(6))) == 1
    model.save(tmp_path / "model")
    assert (load(tmp_path / "model").predict_proba(new) == model.predict_proba(new)).all()


def test_plain_onnx_runtime_scores_raw_text_as_predict_does(model, exported):
    session = onnxruntime.InferenceSession(exported)
    texts = random_texts(2000, seed=0)
    for batch in [[*texts, *ODD], *([text] for text in [*texts[:50], *ODD, *LONG])]:
        [scores] = session.run(["probability"], {"title": np.array(batch, object)})
        assert scores == pytest.approx(predicted(model, batch), abs=1e-5)
    assert len(set(predicted(model, texts).round(4))) > 500  # So a wrong word would show.


def test_the_graph_is_standard_and_needs_no_locale(exported):
    onnx.checker.check_model(exported, full_check=True)
    assert b"StringNormalizer" not in exported.read_bytes()


def test_a_text_is_missing_without_words_and_unknown_with_a_new_one(scorer):
    _, states = scorer.score({"title": np.array(["FREE!", "?!", "Free Zebra"], object)})
    assert states[:, 0].tolist() == [KNOWN, MISSING, UNKNOWN]


def ranked(scorer, context, candidates):
    served = ServedModel(scorer, ServerMetrics(Path("unused")))
    reply = json_routes.rank({"context": context, "candidates": candidates}, served)
    return [entry["probability"] for entry in sorted(reply["ranking"], key=lambda e: e["index"])]


def test_the_server_takes_raw_text(model, scorer):
    texts = [*random_texts(200, seed=1), *ODD, *LONG, None]
    found = ranked(scorer, {}, [{"title": text} for text in texts])
    assert found == pytest.approx(predicted(model, texts), abs=1e-5)

    query = f"FREE, {'x' * 60_000} été"
    found = ranked(scorer, {"title": query}, [{}] * 2000)
    assert found == pytest.approx([*predicted(model, [query])] * 2000, abs=1e-5)
    for bad, words in [(["free"], "a single value"), ("é" * 40_000, "80,000 bytes")]:
        with pytest.raises(RequestError, match=words):
            ranked(scorer, {}, [{"title": bad}])


def test_an_update_learns_new_words(model):
    new = titles(2000, 2)
    renamed = [title.replace("Free", "Gratis") for title in new["title"].to_pylist()]
    new = new.set_column(1, "title", [renamed])
    updated = DCNClassifier(random_state=0, epochs=4, threads=1).fit(new, init_model=model)
    before, after = (predicted(one, ["gratis été n", "zebra été n"]) for one in (model, updated))
    assert before[0] == before[1]
    assert after[0] > after[1] + 0.2
    with pytest.raises(DeepcrossError, match='column "title" is text in the model'):
        DCNClassifier(multi=["title"]).fit(new, init_model=model)


def test_a_cross_with_a_text_is_explained_in_words():
    rng = np.random.default_rng(0)
    query, site = rng.choice(["Red Shoes!", "Cheap loans"], 4000), rng.choice(["a", "b"], 4000)
    X, y = pa.table({"query": query, "site": site}), (query == "Red Shoes!") == (site == "a")
    model = DCNClassifier(text=["query"], random_state=0, **SMALL).fit(X, y)
    [cross] = model.explain(X).crosses
    values = {value for pair in cross["value_pairs"] for value in pair["values"]}
    assert values & {"= red shoes", "= cheap loans"}
