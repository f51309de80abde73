"""Write files whole or not at all."""

import glob
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deepcross._errors import DeepcrossError

DRAFTS = ".*.draft"  # What a killed write leaves behind.


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Give a path to write a file or folder to, which becomes `path` if all goes well."""
    draft = path.absolute().with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.draft")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        remedy = "Free some space, or choose a place that you can write to."
        raise DeepcrossError(f"cannot write {path}: {_cause(error)}. {remedy}") from None
    finally:
        _remove(draft)


def remove_drafts(path: Path) -> None:
    """Clear away what killed writes of this path have left."""
    for draft in path.absolute().parent.glob(f".{glob.escape(path.name[:100])}.{'?' * 8}.draft"):
        _remove(draft)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    elif draft.exists():
        draft.unlink()


@contextmanager
def scratch_folder(parent: str) -> Iterator[Path]:
    """A folder in `parent`, or in the system's temporary one, that is always removed."""
    try:
        with tempfile.TemporaryDirectory(prefix="deepcross-", dir=parent or None) as folder:
            yield Path(folder)
    except OSError as error:
        raise DeepcrossError(
            f"cannot keep scratch files in {parent or tempfile.gettempdir()}: {_cause(error)}. "
            "Give --scratch a folder that exists and has room."
        ) from None


def _cause(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error)
