"""What an exported file says about itself."""

from typing import Literal

import msgspec
import numpy as np

METADATA_KEY, METADATA_VERSION = "deepcross", 2
COUNTERS_KEY = "deepcross.counters"  # Holds the file that `history.stored` writes, in base64.
# Likewise for the side tables that give history its items, such as a video's author.
HISTORY_TABLES_KEY = "deepcross.history_tables"
STATES = "states"  # The name of the graph's last output.
KNOWN, MISSING, UNKNOWN = 0, 1, 2  # The values of the output `STATES`.
SEAL_BYTES = 64  # The file ends with the SHA-256, in hex, of all that comes before.


class InputEntry(msgspec.Struct):
    """A column, and the graph's input for it. They share a name unless an output has taken it."""

    column: str
    role: str
    name: str
    form: str  # How the training log wrote the column, such as "DD/MM/YYYY" for times.
    table: str = ""  # The side table that has the column, which makes the input optional.
    is_key: bool = False  # Of a side table.

    @property
    def separator(self) -> str:
        """What joins the items, if the column holds lists."""
        return self.form or "|"


class OutputEntry(msgspec.Struct, frozen=True):
    """An output of the graph, and the training log's column that it predicts."""

    name: str
    column: str
    kind: Literal["label", "target"]


class HistoryEntry(msgspec.Struct):
    """The graph's optional input for history, and how the training log wrote its first output."""

    name: str
    label: str
    positive: tuple[str, ...]
    impressions: str  # The column of each total's impressions, or "".
    may_be_empty: bool = False  # Whether a row with no label is skipped, and not a fault.
    threshold: float | None = None  # For a target: a greater value counts as a click.


class Metadata(msgspec.Struct, kw_only=True):
    """What the file says about itself, as JSON under `METADATA_KEY`. These names are the format."""

    version: int = 1  # Version 1 did not state it, and is otherwise read as version 2 is.
    inputs: list[InputEntry]
    # Version 1 had one label, and did not name its column.
    outputs: tuple[OutputEntry, ...] = (OutputEntry("probability", "", "label"),)
    data: str  # The name of the file beside it that holds its tables, if they did not fit.
    history: HistoryEntry | None = None
    longest_stored: int = 1  # The most items in a list of a side table.
    broadcasts: bool = False  # Whether an input may have one row that stands for all.


class Input(InputEntry, kw_only=True):
    """An entry with the type of its tensor, and with the shape, which is `(n, *row_shape)`."""

    dtype: type
    row_shape: tuple[int, ...]

    def missing(self, rows: int) -> np.ndarray:
        """A tensor of so many missing values."""
        return np.full((rows, *self.row_shape), "" if self.dtype is object else np.nan, self.dtype)
