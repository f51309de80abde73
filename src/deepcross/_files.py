"""Atomic writes, one writer to a destination, and scratch folders."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from deepcross import _locks
from deepcross._errors import DeepcrossError


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and rename it to `path` on success."""
    try:
        with _locks.draft_of(path) as draft:
            yield draft
            if draft.is_file():
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from None


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Keep other jobs from a result of several files, which one `atomic_write` cannot protect."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_locks.exclusive(path))
        except TimeoutError:
            raise DeepcrossError(
                f"another job is writing {path}.\nWait for it to end, or choose another place."
            ) from None
        except OSError as error:
            raise _cannot_write(path, error) from None
        yield


@contextmanager
def scratch_folder(parent: str) -> Iterator[Path]:
    """Yield a temporary folder in `parent`, or in the system's default place if that is empty."""
    parent = parent or tempfile.gettempdir()
    try:
        with _locks.temporary_folder(Path(parent)) as folder:
            yield folder
    except OSError as error:
        raise DeepcrossError(
            f"cannot keep scratch files in {parent}: {_cause(error)}. "
            "Give --scratch a folder that exists and has room."
        ) from None


def _cannot_write(path: Path, error: OSError) -> DeepcrossError:
    remedy = "Free some space, or choose a place that you can write to."
    return DeepcrossError(f"cannot write {path}: {_cause(error)}. {remedy}")


def _cause(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error)
