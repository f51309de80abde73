"""File locks, which tell a running job's files from those that a killed job left.

A job holds `PATH.lock` for as long as it uses the temporary `PATH`. The system releases the lock
however the job ends, so a lock that can be taken marks a leftover.
"""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

WAIT_SECONDS = 2.0  # Enough for another job to finish a save, or to look for leftovers.

# The names that `draft_of`, `temporary_folder` and `exclusive` make, and those of their locks.
TEMPORARY = re.compile(r"(\..*\.[0-9a-f]{8}\.draft|\.?deepcross-[0-9a-f]{16})(\.lock)?", re.DOTALL)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yield an unused name beside `path`. What has that name is removed at the end."""
    name = f".{path.name[:50]}.{secrets.token_hex(4)}.draft"
    with _holding(path.absolute().with_name(name)) as draft:
        yield draft


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """Yield a new private folder, which is removed at the end. `parent` must exist."""
    with _holding(parent.resolve(strict=True) / f"deepcross-{secrets.token_hex(8)}") as folder:
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Be the only job to write `path`, however it is spelled. Raise `TimeoutError` if one does."""
    path = path.resolve()
    # A folder may be a mounted volume, with nothing writable around it.
    is_mounted = path.is_dir() and not os.access(path.parent, os.W_OK)
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    with _holding((path if is_mounted else path.parent) / f".deepcross-{digest}"):
        yield


def remove_leftovers(folder: Path) -> None:
    """Remove the temporary files and folders of jobs that are no longer running."""
    for lock in folder.glob("*.lock"):
        if TEMPORARY.fullmatch(lock.name):
            # It may be a running job's, or another user's.
            with suppress(OSError), _locked(lock, wait_seconds=0):
                _remove(lock.with_suffix(""))


@contextmanager
def _holding(temporary: Path) -> Iterator[Path]:
    """Lock a temporary path, and then remove it, with any empty folders that were made for it."""
    with ExitStack() as cleanup:
        for parent in reversed(temporary.parents):
            if not parent.exists():
                parent.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, parent)
        remove_leftovers(temporary.parent)
        lock = temporary.with_name(f"{temporary.name}.lock")
        cleanup.enter_context(_locked(lock, wait_seconds=WAIT_SECONDS))
        cleanup.callback(_remove, temporary)
        yield temporary


@contextmanager
def _locked(lock: Path, *, wait_seconds: float) -> Iterator[None]:
    from filelock import FileLock  # Imported late, to keep `--help` quick.

    with FileLock(lock, timeout=wait_seconds):
        try:
            yield
        finally:
            # This comes before the release. FileLock then sends a job that waits to a new file.
            with suppress(OSError):
                if not lock.with_suffix("").exists():  # A removal that was cut short stays marked.
                    lock.unlink()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
