"""A model as a folder: a JSON manifest that names its data files. Nothing in it is code."""

import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import safetensors

from deepcross._engine.torch_state import torch_defaults
from deepcross._errors import DeepcrossError
from deepcross._files import atomic_write, sole_writer
from deepcross._locks import TEMPORARY
from deepcross._model import serialization
from deepcross._model.manifest import FORMAT, VERSION
from deepcross._model.model import Model
from deepcross._model.serialization import SerializedModel, digest
from deepcross._stores import Location, PathOrUri, StoreError, Uri, check_bucket, locate

MANIFEST = "manifest.json"
SUFFIXES = {
    "weights": "safetensors",
    "vocabularies": "parquet",
    "statistics": "parquet",
    "seen": "parquet",
    "counters": "parquet",
    "tables": "zip",
}
# A data file is named after its content, so a new model never overwrites a part of an old one.
DATA_FILE = re.compile(rf"({'|'.join(SUFFIXES)})-[0-9a-f]{{16}}\.\w+")


@contextmanager
def reserve(folder: PathOrUri) -> Iterator[Callable[[Model], None]]:
    """Keep other jobs from saving to a folder, and yield a function that saves a model there."""
    folder = locate(folder)
    _check_destination(folder)
    with sole_writer(folder):
        yield partial(_save, folder=folder)


def _check_destination(folder: Location) -> None:
    """Refuse a place that holds anything but a model."""
    if isinstance(folder, Uri) and not folder.parts:
        raise DeepcrossError(f"{folder} is a whole bucket. Name a folder, such as {folder}/model")
    if not folder.exists():
        if isinstance(folder, Uri):
            return
        parent = next(parent for parent in folder.absolute().parents if parent.exists())
        if not parent.is_dir():
            raise DeepcrossError(
                f"cannot write {folder}: {parent} is a file. Choose another place."
            )
    elif not folder.is_dir() or not (_read_manifest(folder) or _is_free(folder)):
        raise DeepcrossError(
            f"{folder} exists and is not a model, so it will not be replaced. Choose another place."
        )


def _is_free(folder: Location) -> bool:
    """Whether a folder is empty, or holds only what a damaged or half-saved model left."""
    names = {path.name for path in folder.iterdir() if not TEMPORARY.fullmatch(path.name)}
    data_files = set(filter(DATA_FILE.fullmatch, names))
    return not names or (bool(data_files) and names - data_files <= {MANIFEST})


def save(model: Model, folder: PathOrUri) -> None:
    """Write the model. Until the last step, the folder holds the old model or none."""
    with reserve(folder) as save_model:
        save_model(model)


def _save(model: Model, folder: Location) -> None:
    _check_destination(folder)  # It may have changed during a training.
    if isinstance(folder, Uri) or folder.is_dir():
        _write(model, folder)
    else:
        with atomic_write(folder.resolve()) as draft:
            _write(model, draft)


def load(folder: PathOrUri) -> Model:
    folder = locate(folder)
    while True:
        manifest = _read_manifest(folder)
        try:
            with torch_defaults():
                return _load(folder, manifest and dict(manifest))
        except DeepcrossError:
            # A save may have replaced the model, and removed the files that this manifest names.
            if json.dumps(_read_manifest(folder)) == json.dumps(manifest):
                raise


def _load(folder: Location, manifest: dict[str, Any] | None) -> Model:
    if manifest is None:
        check_bucket(folder)
        found = f"its {MANIFEST} is missing or damaged" if folder.is_dir() else "it is not a folder"
        cause = found if folder.exists() else "it does not exist"
        raise DeepcrossError(f"{folder} is not a model: {cause}. Give a folder that train wrote.")
    if isinstance(manifest.get("version"), int) and manifest["version"] > VERSION:
        raise DeepcrossError(
            f"{folder / MANIFEST} has format version {manifest['version']}, and this deepcross "
            f"reads up to {VERSION}. Upgrade deepcross."
        )
    if manifest.pop("checksum", None) != _checksum(manifest):
        raise _damaged(folder / MANIFEST, "it has changed since it was saved")
    try:
        contents = {part: _read(folder, name) for part, name in manifest["files"].items()}
        return serialization.deserialize(SerializedModel(manifest, contents))
    except DeepcrossError:
        raise
    except (
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
        safetensors.SafetensorError,
    ) as error:
        raise _damaged(folder / MANIFEST, f"it does not fit its files ({error!r:.200})") from None


def _write(model: Model, folder: Location) -> None:
    manifest, contents = serialization.serialize(model)
    files = {part: f"{part}-{digest(data)}.{SUFFIXES[part]}" for part, data in contents.items()}
    manifest["files"] = files
    text = json.dumps({**manifest, "checksum": _checksum(manifest)}, indent=1) + "\n"
    for part, name in files.items():
        with atomic_write(folder / name) as draft:
            draft.write_bytes(contents[part])
    unused = [name for name in _old_data_files(folder) if name not in files.values()]
    with atomic_write(folder / MANIFEST) as draft:  # This is what replaces the old model.
        draft.write_bytes(text.encode())
    try:
        for name in unused:
            (folder / name).unlink(missing_ok=True)
    except StoreError as error:
        logging.getLogger("deepcross").warning(f"the old model's files stay: {error}")


def _old_data_files(folder: Location) -> list[str]:
    """The data files that a new model makes needless."""
    names = [path.name for path in folder.iterdir() if DATA_FILE.fullmatch(path.name)]
    if isinstance(folder, Uri):  # It has no lock, so any others may be those of a job that saves.
        old_manifest = json.dumps(_read_manifest(folder))
        return [name for name in names if name in old_manifest]
    return names


def _read_manifest(folder: Location) -> dict[str, Any] | None:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes()) if path.is_file() else None
    except StoreError:  # The model may well be whole.
        raise
    except (OSError, ValueError, RecursionError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None


def _read(folder: Location, name: str) -> bytes:
    if not DATA_FILE.fullmatch(name) or not (folder / name).is_file():
        raise _damaged(folder / name, "it is missing")
    data = (folder / name).read_bytes()
    if digest(data) not in name:
        raise _damaged(folder / name, "it has changed since it was saved")
    return data


def _checksum(manifest: dict[str, Any]) -> str:
    return digest(json.dumps(manifest, sort_keys=True).encode())


def _damaged(path: Location, cause: str) -> DeepcrossError:
    return DeepcrossError(f"{path} is damaged: {cause}. Restore it from a copy, or train again.")
