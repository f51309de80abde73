import json
import re
from pathlib import Path

import pytest

from deepcross._model import folder

TRAIN = "train clicks.csv --label click --out out --config small.toml"


def roles(result):
    return {column["name"]: column["role"] for column in json.loads(result.out)["columns"]}


def test_figures_are_the_result_and_roles_are_a_note(deepcross):
    result = deepcross(TRAIN)
    saved = folder.load(Path("out")).validation
    assert dict(re.split(r"\s{2,}", line) for line in result.out.splitlines()) == {
        "validation rows": str(saved.rows),
        "validation AUC": f"{saved.auc:.4f}",
        "validation log loss": f"{saved.log_loss:.4f}",
        "validation normalised entropy": f"{saved.normalized_entropy:.4f}",
    }
    assert re.search(r"interests +multi +lists joined by a bar", result.err)


def test_flags_override_the_config(deepcross, here):
    with (here / "small.toml").open("a") as config:
        config.write('seed = 5\ncross = "v1"\ncategorical = ["view_count", "site"]\n')
    flags = "--seed 0 --cross v2 --structure stacked --epochs 1 --numeric view_count"
    deepcross(f"{TRAIN} {flags} --valid new.csv")
    model = folder.load(Path("out"))
    chosen = model.settings
    assert (chosen.seed, chosen.cross, chosen.structure, chosen.epochs) == (0, "v2", "stacked", 1)
    assert (chosen.categorical, chosen.numeric) == (("site",), ("view_count",))
    assert chosen.hidden == (16,)
    assert model.validation.rows == 700


def test_a_seed_gives_the_same_model_again(deepcross, here):
    def manifest(name):
        return (here / name / "manifest.json").read_text()

    deepcross(TRAIN)
    assert manifest("out") == manifest("model")
    deepcross(f"{TRAIN} --seed 2")
    assert json.loads(manifest("out"))["files"] != json.loads(manifest("model"))["files"]


def test_inspect_gives_roles_and_flags_override_them(deepcross):
    found = roles(deepcross("inspect clicks.csv --label click --json"))
    flags = "--categorical view_count --numeric ad_id --multi site --ignore price,device"
    given = roles(deepcross(f"inspect clicks.csv --label click --json {flags} --ignore country"))
    assert found["click"] == "label"
    assert {name: role for name, role in given.items() if role != found[name]} == {
        "view_count": "categorical",
        "ad_id": "numeric",
        "site": "multi",
        "price": "ignored",
        "device": "ignored",
        "country": "ignored",
    }


def test_the_dialect_flags_are_obeyed(deepcross, refused, here):
    (here / "odd.txt").write_text("y~année\n1~a\n0~b\n", "cp1252")
    odd = "inspect odd.txt --encoding cp1252 --delimiter '~' --json"
    assert list(roles(deepcross(f"{odd} --label y --header"))) == ["y", "année"]
    assert 'no column "y"' in refused(f"{odd} --label y --no-header")


def test_a_users_text_is_neither_markup_nor_terminal_codes(deepcross, refused, here):
    (here / "odd.csv").write_text("y,[/bold] :smile:,\x1b[2Jad\n1,a,a\n0,b,b\n")
    shown = deepcross("inspect odd.csv --label y").out
    assert "[/bold] :smile:" in shown
    assert r"\x1b[2Jad" in shown
    assert '"[red]z"' in refused("inspect odd.csv --label [red]z")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "bad.csv has no rows"),
        ("click,ad\n", "bad.csv has no rows"),
        ("click,ad\n1,a\n0,b\n1,a,extra\n0,b\n", "line 4"),
        ("click,ad\n0,a\n0,b\n0,a\n", "both classes"),
        ("clik,ad\n1,a\n0,b\n", 'Did you mean "clik"?'),
        ("click,ad\n1,a\n2,b\n3,a\n4,b\n5,a\n", "--positive 4,5"),
    ],
)
def test_a_bad_log_is_refused(refused, here, content, words):
    (here / "bad.csv").write_text(content)
    assert words in refused("train bad.csv --label click --out model --scratch .")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("absent.csv", "absent.csv: no such file"),
        ("--valid absent.csv", "absent.csv: no such file"),
        ("--ignore prise", 'Did you mean "price"?'),
        ("--positive maybe", "no row has the value maybe"),
        ("--config absent.toml", "cannot read absent.toml"),
        ("--config model", "cannot read model"),
        ("--config new.csv", "not valid TOML"),
        ("--cross v3", '"low-rank"'),
        ("--epochs 0", '"epochs"'),
        ("--scratch absent", "cannot keep scratch files in absent"),
    ],
)
def test_a_bad_flag_is_refused(refused, flags, words):
    assert words in refused(f"{TRAIN} {flags}")


def test_an_unknown_setting_is_refused_with_the_nearest(refused, here):
    (here / "small.toml").write_text("learning_rte = 0.1\n")
    assert 'Did you mean "learning_rate"?' in refused(TRAIN)


def test_a_validation_file_that_lacks_a_column_is_refused(refused, here):
    (here / "few.csv").write_text("click,country\n1,US\n")
    assert 'few.csv has no column "user_id"' in refused(f"{TRAIN} --valid few.csv")


@pytest.mark.parametrize("command", ["train", "tune"])
@pytest.mark.parametrize("out", [".", "new.csv"])
def test_a_destination_that_is_not_a_model_is_refused_before_reading(refused, command, out):
    assert "is not a model" in refused(f"{command} absent.csv --label click --out {out}")


@pytest.mark.parametrize(
    ("name", "label"), [("criteo.txt", "c0"), ("avazu.csv", "click"), ("bank.csv", "y")]
)
def test_published_files_need_no_flags_about_their_form(deepcross, shared_data, name, label):
    path = shared_data / "as-published" / name
    deepcross(f"train '{path}' --label {label} --out out --config small.toml")
    assert folder.load(Path("out")).validation.auc > 0.6


def test_a_validation_file_of_one_class_is_refused(refused, here):
    lines = (here / "new.csv").read_text().splitlines(keepends=True)
    (here / "none.csv").write_text("".join(line for line in lines if line[0] != "1"))
    assert 'none.csv, column "click": no row is a click' in refused(f"{TRAIN} --valid none.csv")


@pytest.mark.parametrize("classes", [(-1, 1), ("no", "yes"), (False, True)])
def test_the_model_remembers_how_the_label_was_spelled(deepcross, here, classes):
    (here / "log.csv").write_text("y,ad\n" + "{},a\n{},b\n".format(*classes) * 20)
    result = deepcross("train log.csv --label y --out out --config small.toml")
    assert repr(folder.load(Path("out")).target.classes) == repr(classes)
    assert "only 2 validation rows" in result.err


def test_a_positive_value_that_no_row_has_is_reported(deepcross):
    assert "no row has the --positive value byu" in deepcross(f"{TRAIN} --positive 1,byu").err


def test_an_empty_folder_or_a_damaged_model_is_written_in_place(deepcross, here):
    (here / "out").mkdir()
    place = (here / "out").stat().st_ino
    deepcross(TRAIN)
    (here / "out/manifest.json").write_text("{")
    deepcross(TRAIN)
    assert ((here / "out").stat().st_ino, folder.load(Path("out")).target.label.name) == (
        place,
        "click",
    )


def test_a_file_with_no_header_may_lack_the_label_and_nothing_else(deepcross, refused, here):
    (here / "log.csv").write_text("1,a,x,k\n0,b,x,k\n0,b,y,k\n" * 30)
    (here / "bare.csv").write_text("a,x,k\nb,x,k\nb,y,k\n" * 30)
    (here / "short.csv").write_text("a,x\nb,x\n" * 30)
    deepcross("train log.csv --label c0 --out out --config small.toml")
    deepcross("predict out log.csv --out one.csv")
    deepcross("predict out bare.csv --out other.csv")
    assert (here / "one.csv").read_text() == (here / "other.csv").read_text()
    assert "the training log had 4" in refused("predict out short.csv --out scores.csv")


def test_the_vector_flag_reads_numbers_that_have_no_brackets(deepcross, here):
    rows = [f"{i % 2},{i % 2 + i / 1000} {i % 7} 3\n" for i in range(400)]
    (here / "titles.csv").write_text("click,title\n" + "".join(rows))
    result = deepcross(
        "train titles.csv --label click --vector title --out m --config small.toml --epochs 20"
    )
    assert result.err.split("\ntitle")[1].split()[0] == "vector"
    assert json.loads(deepcross("evaluate m titles.csv --json").out)["auc"] > 0.99
