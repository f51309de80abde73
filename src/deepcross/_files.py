"""Atomic writes and temporary folders."""

import glob
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deepcross._errors import DeepcrossError

DRAFTS = ".*.draft"  # Matches the temporary files that a killed `atomic_write` leaves behind.


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and rename it to `path` on success."""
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
    """Delete the temporary files left by processes that were killed while writing `path`."""
    for draft in path.absolute().parent.glob(f".{glob.escape(path.name[:100])}.{'?' * 8}.draft"):
        _remove(draft)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    elif draft.exists():
        draft.unlink()


@contextmanager
def scratch_folder(parent: str) -> Iterator[Path]:
    """Yield a temporary folder in `parent`, or in the system's default place if that is empty."""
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
