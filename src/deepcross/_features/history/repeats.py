"""Count each file of events once, though it may be copied, renamed, rewritten or grow."""

from collections import OrderedDict
from dataclasses import dataclass, field

import pyarrow as pa

from deepcross._features.row_keys import row_keys

FINGERPRINT_EVENTS = 64
MAX_FINGERPRINTS = 100_000  # Beyond these, the oldest files would not be recognised again.


@dataclass(eq=False)
class Content:
    """What one file holds, whatever its name. It is known by the hashes of its first events."""

    fingerprint: bytes = b""
    counted: int = 0  # How many of its events have been counted.

    def fits(self, fingerprint: bytes) -> bool:
        return self.fingerprint.startswith(fingerprint) or fingerprint.startswith(self.fingerprint)


@dataclass
class Reading:
    """How far one file has been read, from its start."""

    events: int = 0
    fingerprint: bytes = b""
    content: Content = field(default_factory=Content)


class RepeatFilter:
    def __init__(self) -> None:
        self._by_first_event: OrderedDict[bytes, list[Content]] = OrderedDict()

    def new_events(self, reading: Reading, events: pa.RecordBatch) -> pa.RecordBatch:
        """Of a file's next events, those that no reading of the same content has given."""
        if len(first := events[: max(FINGERPRINT_EVENTS - reading.events, 0)]):
            reading.fingerprint += row_keys(first.columns, len(first)).tobytes()
            reading.content = self._content(reading)
        repeated = max(reading.content.counted - reading.events, 0)
        reading.events += len(events)
        reading.content.counted = max(reading.content.counted, reading.events)
        return events[repeated:]

    def _content(self, reading: Reading) -> Content:
        known = self._by_first_event.setdefault(reading.fingerprint[:8], [])
        if len(self._by_first_event) > MAX_FINGERPRINTS:
            self._by_first_event.popitem(last=False)
        content = next((content for content in known if content.fits(reading.fingerprint)), None)
        if content is None:
            known.append(content := Content())
        content.fingerprint = max(content.fingerprint, reading.fingerprint, key=len)
        return content
