"""Count the words in numeric columns over a whole log, and warn of a few or refuse many."""

import logging
from dataclasses import dataclass

from deepcross._data.values.cells import tolerated_misfits
from deepcross._errors import DeepcrossError
from deepcross._world import World


@dataclass
class Count:
    """The filled cells of one numeric column so far."""

    numbers: int = 0
    words: int = 0
    first_word: str = ""  # Its place and its text, as the start of a message.


class StrayWords:
    """Judges a column only after the last batch, since a sorted log has all its words together."""

    def __init__(self) -> None:
        self._counts: dict[str, Count] = {}
        self._warned_columns: set[str] = set()

    def start_pass(self) -> None:
        self._counts = {}

    def count_of(self, column: str) -> Count:
        return self._counts.setdefault(column, Count())

    def merge(self, world: World) -> None:
        """Replace this worker's counts by those of all."""
        counts, self._counts = world.sum(list(self._counts.items())), {}
        for column, count in counts:
            total = self.count_of(column)
            total.numbers += count.numbers
            total.words += count.words
            total.first_word = total.first_word or count.first_word

    def finish_pass(self) -> None:
        """Raise if a column has too many words to be strays. Warn of any others, once."""
        for column, count in sorted(self._counts.items()):
            filled = count.numbers + count.words
            problem = (
                f"{count.first_word} is not a number. "
                f"Such cells are {count.words:,} of the column's {filled:,} values"
            )
            if count.words > tolerated_misfits(filled):
                raise DeepcrossError(
                    f"{problem}, which is too many to read as missing.\n"
                    "Correct or empty them, or train a model with the column as --categorical."
                )
            if count.words and column not in self._warned_columns:
                self._warned_columns.add(column)
                logging.getLogger("deepcross").warning(f"{problem}, and are read as missing.")
