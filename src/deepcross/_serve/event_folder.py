"""Follow a folder of event files, and give each event once."""

import copy
import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from deepcross._data.readers.paths import feed_files
from deepcross._errors import DeepcrossError
from deepcross._features.history.repeats import Reading, RepeatFilter
from deepcross._serve.event_file import EventFile, EventFormat
from deepcross._serve.watch import Signature, signature

GRACE_SECONDS = 5  # A file that cannot be read may be half-written, so it is reported after these.
# Once so many files end without a line break, a last line that has rested is taken to be whole.
MAX_UNFINISHED_FILES, FINISHED_SECONDS = 256, 60

logger = logging.getLogger("deepcross")


class _LastLine(NamedTuple):
    """The event in a line that has no line break yet, and the reading up to that line."""

    reading: Reading
    events: pa.RecordBatch


@dataclass
class _Followed:
    file: EventFile
    signature: Signature = ()
    changed_at: float = 0.0
    problem: str = ""  # Why it could not be read to its end.
    has_warned: bool = False
    last_line: _LastLine | None = None


class EventFolder:
    """`counts` has its "bad_lines", and its "repeated" events."""

    def __init__(self, path: Path, event_format: EventFormat) -> None:
        self._path = path
        self._format = event_format
        self._files: dict[str, _Followed] = {}
        self._repeats = RepeatFilter()
        self.counts: Counter[str] = Counter()
        self.unreadable_files = 0
        self.last_write = 0.0  # When a file that gave events was last written, in Unix time.

    def new_events(self) -> Iterator[pa.RecordBatch]:
        """The events in finished lines and files that no earlier call has given."""
        before = self._files
        self._files = {
            name: before.get(name) or _Followed(EventFile(Path(name), self._format))
            for name in feed_files(self._path)
        }
        has_many = sum(bool(f.last_line) for f in self._files.values()) > MAX_UNFINISHED_FILES
        for name, followed in self._files.items():
            quiet_seconds = time.monotonic() - followed.changed_at
            if (now := signature(name)) != followed.signature:
                followed.signature, followed.changed_at = now, time.monotonic()
                yield from self._read(Path(name), followed)
            elif followed.problem and quiet_seconds > GRACE_SECONDS:
                _warn_once(followed, f"skipping events: {followed.problem}")
            elif followed.last_line and has_many and quiet_seconds > FINISHED_SECONDS:
                yield self._finish(followed.last_line)
                followed.last_line = None
        for name in before.keys() - self._files.keys():
            if last_line := before[name].last_line:
                yield self._finish(last_line)
        self.unreadable_files = sum(bool(followed.problem) for followed in self._files.values())

    def unfinished_events(self) -> list[pa.RecordBatch]:
        """Those in last lines that have no line break, which count only for the time being."""
        by_content = {}
        for followed in self._files.values():
            if followed.last_line:
                reading, events = followed.last_line
                if reading.events == reading.content.counted:
                    # Copies share their content. A file of one line has none, so its event tells.
                    content = reading.content if reading.events else None
                    by_content[content, events.serialize().to_pybytes()] = events
        return list(by_content.values())

    def _read(self, path: Path, followed: _Followed) -> Iterator[pa.RecordBatch]:
        file, old_reading, old_line = followed.file, followed.file.reading, followed.last_line
        followed.problem, followed.last_line = "", None
        try:
            if not path.is_file():  # Reading a pipe would never end.
                raise DeepcrossError(f"{path} is not a regular file.")
            written_at = path.stat().st_mtime
            for read in file.read_new():
                self.counts["bad_lines"] += read.bad_lines
                if read.bad_lines:
                    _warn_once(
                        followed,
                        f"{path}: skipping lines that are not valid events. {self._format.advice}",
                    )
                for events in read.events:
                    new = self._repeats.new_events(file.reading, events)
                    self.counts["repeated"] += len(events) - len(new)
                    if len(new):
                        self.last_write = max(self.last_write, written_at)
                        yield new
            if file.reading.was_edited:
                file.reading.was_edited = False
                logger.warning(
                    f"{path} was changed in events that have been counted, and only its further "
                    "events count. To count it as it is now, restart the server."
                )
            for events in file.unfinished():
                followed.last_line = _LastLine(copy.copy(file.reading), events)
                self.last_write = max(self.last_write, written_at)
        except DeepcrossError as error:
            followed.problem = str(error).partition("\n")[0]
        except (OSError, UnicodeError, pa.ArrowException) as error:
            followed.problem = f"{path} cannot be read to its end ({error})."
        if old_line and file.reading is not old_reading:  # The file was rewritten.
            yield self._finish(old_line)

    def _finish(self, line: _LastLine) -> pa.RecordBatch:
        """Count a last line for good, since its file will not go on."""
        return self._repeats.new_events(line.reading, line.events)


def _warn_once(followed: _Followed, message: str) -> None:
    if not followed.has_warned:
        followed.has_warned = True
        logger.warning(message)
