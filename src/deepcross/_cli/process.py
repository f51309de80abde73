"""The process around a command: notes on standard error, errors, signals and exit codes."""

import atexit
import gc
import io
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from deepcross._errors import DeepcrossError
from deepcross._text import printable

USER_ERROR = 2


@contextmanager
def running() -> Iterator[None]:
    """Show notes, and end on a user's mistake or a signal with no traceback or leftover file."""
    gc.set_threshold(100_000)  # At Python's 700, collections take a fifth of the time of imports.
    atexit.register(gc.freeze)  # A last collection of torch's objects would take half a second.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal has every letter.
    with _showing_notes(), _unwinding_on_signals():
        try:
            yield
        except DeepcrossError as error:
            _print_note(f"error: {error}")
            sys.exit(USER_ERROR)
        except OSError as error:  # Typer has already dealt with a closed pipe.
            place = f"{error.filename}: " if error.filename else ""
            _print_note(f"error: {place}{error.strerror or error}.")
            sys.exit(USER_ERROR)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        _print_note(prefix + record.getMessage())


def _print_note(message: str) -> None:
    # The stream is looked up each time, since a progress bar replaces it while it shows.
    with suppress(OSError):  # The pipe or the terminal may have closed.
        print(printable(message), file=sys.stderr)


@contextmanager
def _showing_notes() -> Iterator[None]:
    logger, handler = logging.getLogger("deepcross"), _NoteHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """By default these signals end Python on the spot, which would leave scratch files behind."""
    numbers = [signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, _exit_on_signal) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _exit_on_signal(number: int, _frame: object) -> None:
    if number != signal.SIGTERM:
        # A closing terminal sends SIGHUP twice, and the second would cut the clean-up short.
        signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)
