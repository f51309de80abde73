"""Split a request's rows into runs of the graph, so that the cost follows the number of items."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from deepcross._runtime.metadata import Input, InputEntry

# One run of the graph takes at most so many rows, and so many items of a list column with padding.
CHUNK_ROWS, CHUNK_ITEMS = 1024, 1 << 16
CHEAP_PADDING = 4096  # So many items of padding cost less than further runs would.


def item_separator(entry: InputEntry) -> str:
    """What the graph first splits the column's values at. It is empty if they stay whole."""
    return {"multi": entry.separator, "text": " "}.get(entry.role, "")


def chunks(
    feed: Mapping[str, np.ndarray], inputs: Sequence[Input], count: int, longest_stored: int = 1
) -> Iterator[slice | np.ndarray]:
    """The rows of each run. `longest_stored` is the most items in a list of a side table.

    The graph pads each list to the longest in its run. Where that would be most of the work,
    a row runs only with others whose longest list is within a factor of two of its own.
    """
    lengths = [
        [text.count(separator) + 1 for text in feed[entry.name]]
        for entry in inputs
        if (separator := item_separator(entry)) and entry.name in feed and count
    ]
    longest = [max(column) for column in lengths]
    if count * sum(longest) <= 2 * sum(map(sum, lengths)) + CHEAP_PADDING:
        yield from _slices(count, longest=max([*longest, longest_stored]))
        return
    row_longest = np.max(lengths, axis=0)
    size_classes = np.ceil(np.log2(row_longest))
    for size_class in np.unique(size_classes):
        rows = np.flatnonzero(size_classes == size_class)
        parts = _slices(len(rows), longest=max(row_longest[rows].max(), longest_stored))
        yield from (rows[part] for part in parts)


def _slices(count: int, longest: int) -> Iterator[slice]:
    """Cut `count` rows, whose lists have up to `longest` items, into chunks within the limits."""
    step = max(1, min(CHUNK_ROWS, CHUNK_ITEMS // longest))
    return (slice(start, start + step) for start in range(0, count, step))
