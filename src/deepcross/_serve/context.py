"""Share a value of /rank's context among the candidates, without paying for it in each."""

import numpy as np

from deepcross._runtime import UNKNOWN, Input, Scorer
from deepcross._runtime.chunks import item_separator
from deepcross._serve.body import MAX_BODY_BYTES, RequestError
from deepcross._serve.columns import to_input

CHEAP_CHARACTERS = 1 << 18  # Copies of up to this total size cost less than shortening them.
SHORT_ITEM = 32  # An item of up to this length is not worth shortening.
STAND_IN = "\x7f"  # Takes the place of a long value that the model does not know.


def shared_value(scorer: Scorer, entry: Input, value: object, copies: int) -> np.ndarray:
    """Convert a context's value to a tensor of one row, which `copies` candidates will use.

    The graph reads a text anew in each row if some candidate overrides it, if a side table has the
    column, or if the file does not broadcast. So a long one is shortened, and is refused if its
    copies would still pass the limit of a body.
    """
    tensor = to_input(entry, [value], place="the context")
    is_text = entry.role in ("categorical", "multi", "text")
    if not is_text or len(tensor[0]) * copies <= CHEAP_CHARACTERS:
        return tensor
    # A side table may know a key that the vocabulary does not.
    text = tensor[0] if entry.is_key else _shortened(scorer, entry, tensor[0])
    if len(text) * copies > MAX_BODY_BYTES:
        raise RequestError(
            f'column "{entry.column}": repeated for each candidate, the context\'s value passes '
            f"the limit of {MAX_BODY_BYTES:,} characters. "
            f"Send at most {MAX_BODY_BYTES // len(text):,} candidates at a time.",
            413,
        )
    return np.array([text], object)


def _shortened(scorer: Scorer, entry: Input, text: str) -> str:
    """A text that gets the same scores. All unknown values score alike, so a short one will do."""
    separator = item_separator(entry)
    items = text.split(separator) if separator else [text]
    long_items = list({item for item in items if len(item) > SHORT_ITEM})
    if not long_items:
        return text
    stand_in_state, *states = _states(scorer, entry, [STAND_IN, *long_items])
    short = {
        item: STAND_IN if state == stand_in_state == UNKNOWN else item.strip(" ")
        for item, state in zip(long_items, states, strict=True)
    }
    return separator.join(short.get(item, item) for item in items)


def _states(scorer: Scorer, entry: Input, texts: list[str]) -> list[int]:
    """Ask the graph whether each text is a known, missing or unknown value of the column."""
    feed = {other.name: other.missing(len(texts)) for other in scorer.inputs}
    *_, states = scorer.score(feed | {entry.name: np.array(texts, object)})
    return list(states[:, scorer.inputs.index(entry)])
