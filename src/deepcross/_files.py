"""Atomic writes, one writer to a destination, scratch folders, and local copies of objects."""

import os
import secrets
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from deepcross import _locks
from deepcross._errors import DeepcrossError
from deepcross._stores import AccessDenied, Location, StoreError, Uri, local_path


@contextmanager
def atomic_write(path: Location, *, scratch: str = "") -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and rename it to `path` on success.

    A file for a store is written in the folder `scratch`, and uploaded on success.
    """
    if isinstance(path, Uri):
        with scratch_folder(scratch) as folder:
            yield folder / "draft"
            path.upload(folder / "draft")
        return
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
def sole_writer(path: Location) -> Iterator[None]:
    """Keep other jobs from a result of several files, which one `atomic_write` cannot protect.

    A store has no locks. There this only shows, before the work, that the key may write.
    """
    if isinstance(path, Uri):
        check_writable(path)
        yield
        return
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


def scratch_parent(setting: str) -> Path:
    """The folder that the setting `scratch` names, or the system's default if that is empty."""
    return local_path(setting or tempfile.gettempdir(), "--scratch")


@contextmanager
def scratch_folder(parent: str) -> Iterator[Path]:
    """Yield a temporary folder in the `scratch_parent`."""
    path = scratch_parent(parent)
    try:
        with _locks.temporary_folder(path) as folder:
            yield folder
    except OSError as error:
        raise DeepcrossError(
            f"cannot keep scratch files in {path}: {_cause(error)}. "
            "Give --scratch a folder that exists and has room."
        ) from None


def scratch_folder_of(owner: object, parent: str) -> Path:
    """A `scratch_folder` that is removed when nothing refers to `owner` any more, or at exit."""
    stack = ExitStack()
    folder = stack.enter_context(scratch_folder(parent))
    weakref.finalize(owner, stack.close)
    return folder


@contextmanager
def local_copy(original: Location) -> Iterator[Path]:
    """Yield a path as it is, or a copy of an object or of the objects in a store's folder.

    The errors of the `with` block name the original where they would name its copy.
    """
    if isinstance(original, Path):
        yield original
        return
    with scratch_folder("") as scratch:
        copy = scratch / original.name
        if original.is_dir():
            copy.mkdir(exist_ok=True)
            for file in filter(Uri.is_file, original.iterdir()):
                file.download(copy / file.name)
        else:
            original.download(copy)
        try:
            yield copy
        except DeepcrossError as error:
            error.args = (str(error).replace(str(copy), str(original)),)
            raise


def check_writable(place: Uri) -> None:
    """Write an empty object beside the place, so that a refusal comes before the work."""
    trial = place.parent / f".{place.name}.{secrets.token_hex(4)}.draft"
    try:
        with atomic_write(trial) as draft:
            draft.touch()
    except StoreError as error:
        raise StoreError(str(error).replace(str(trial), str(place))) from None
    with suppress(AccessDenied):  # A key may be allowed to write, and not to remove.
        trial.unlink()


def _cannot_write(path: Path, error: OSError) -> DeepcrossError:
    remedy = "Free some space, or choose a place that you can write to."
    return DeepcrossError(f"cannot write {path}: {_cause(error)}. {remedy}")


def _cause(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error)
