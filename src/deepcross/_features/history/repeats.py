"""Count each file of events once, though it may be copied, renamed, merged, rewritten or grow."""

from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from deepcross._features.row_keys import row_keys

FINGERPRINT_EVENTS = 64
MAX_FINGERPRINTS = 100_000  # Beyond these, the oldest files would not be recognised again.
HASH_BYTES = 8


@dataclass(eq=False)
class Content:
    """What one file holds, whatever its name. It is known by the hashes of its first events."""

    fingerprint: bytes = b""
    counted: int = 0  # How many of its events have been counted.
    last_event: bytes = b""  # The hash of the last of those.

    def fits(self, fingerprint: bytes) -> bool:
        return self.fingerprint.startswith(fingerprint) or fingerprint.startswith(self.fingerprint)

    def resembles(self, fingerprint: bytes) -> bool:
        """Whether most of those events are among its own first ones, in any places."""
        own, other = (np.frombuffer(x, np.int64) for x in (self.fingerprint, fingerprint))
        return bool(np.isin(other, own).mean() > 0.5)


@dataclass
class Reading:
    """How far one file has been read. In a file that joins others, from the start of the last."""

    events: int = 0
    fingerprint: bytes = b""
    content: Content = field(default_factory=Content)
    replaces: Content = field(default_factory=Content)  # What the file held before a rewrite.
    is_repeating: bool = False  # Whether its last event had been counted before.
    was_edited: bool = False  # Whether it differs from its content in events that were counted.


class RepeatFilter:
    def __init__(self) -> None:
        self._by_first_event: OrderedDict[bytes, list[Content]] = OrderedDict()

    def new_events(self, reading: Reading, events: pa.RecordBatch) -> pa.RecordBatch:
        """Of a file's next events, those that no reading of the same content has given."""
        while len(events):
            has_caught_up = reading.is_repeating and reading.events == reading.content.counted
            if has_caught_up and self._find(_hashes(events[:FINGERPRINT_EVENTS])):
                reading.events, reading.fingerprint = 0, b""  # Another known file follows.
            if not (repeated := self._count_repeats(reading, events)):
                break
            events = events[repeated:]
        if len(events):
            reading.events += len(events)
            reading.is_repeating = False
            reading.content.counted = reading.events
            reading.content.last_event = _hashes(events[-1:])
        return events

    def _count_repeats(self, reading: Reading, events: pa.RecordBatch) -> int:
        """Find the reading's content, and move past the first events if they have been counted."""
        if reading.events < FINGERPRINT_EVENTS:
            start = reading.fingerprint[: HASH_BYTES * reading.events]
            reading.fingerprint = start + _hashes(events[: FINGERPRINT_EVENTS - reading.events])
            reading.content = self._content(reading)
        content = reading.content
        if repeated := min(max(content.counted - reading.events, 0), len(events)):
            reading.events += repeated
            reading.is_repeating = True
            if reading.events == content.counted:
                reading.was_edited |= _hashes(events[repeated - 1 : repeated]) != content.last_event
        return repeated

    def _find(self, fingerprint: bytes) -> Content | None:
        known = self._by_first_event.get(fingerprint[:HASH_BYTES], [])
        return next((content for content in known if content.fits(fingerprint)), None)

    def _content(self, reading: Reading) -> Content:
        content = self._find(reading.fingerprint)
        if content is None and reading.replaces.resembles(reading.fingerprint):
            reading.was_edited = True
            return reading.replaces
        if content is None:
            content = Content()
            self._by_first_event.setdefault(reading.fingerprint[:HASH_BYTES], []).append(content)
            if len(self._by_first_event) > MAX_FINGERPRINTS:
                self._by_first_event.popitem(last=False)
        # Past the events that it has counted, a merged file may go on with another content's.
        if content.counted <= reading.events:
            content.fingerprint = max(content.fingerprint, reading.fingerprint, key=len)
        return content


def _hashes(events: pa.RecordBatch) -> bytes:
    return row_keys(events.columns, len(events)).tobytes()
