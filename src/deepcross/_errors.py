"""The exception for mistakes that a user can fix, and help with wording its messages."""

import difflib
from collections.abc import Iterable


class DeepcrossError(ValueError):
    """A mistake that the user can fix. The message names the place and the remedy."""


def no_use_for_events() -> DeepcrossError:
    return DeepcrossError(
        "the model keeps no history, so it has no use for events.\n"
        "Leave them out, or train it with --user or --item."
    )


def too_few_rows(rows: int, workers: int) -> DeepcrossError:
    return DeepcrossError(f"{rows:,} rows are too few for {workers} workers.\nStart fewer.")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, or else lists the first 20.

    >>> did_you_mean("clik", ["ad", "click"])
    'Did you mean "click"?'
    >>> did_you_mean("y", ["ad", "click"])
    'Choose from: ad, click.'
    """
    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f'Did you mean "{folded[nearest[0]]}"?'
    ending = ", ..." if len(names) > 20 else "."
    return f"Choose from: {', '.join(names[:20])}{ending}"
