"""What an update checks in its rows: which the model has seen, and what has moved since."""

import logging
import math
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from deepcross._checks.overlap import OverlapCheck
from deepcross._checks.row_sample import KeyedRows, RowSample
from deepcross._dataset.metadata import RunRecord, TrainingMetadata
from deepcross._dataset.spool import Spool
from deepcross._errors import DeepcrossError
from deepcross._features.encoder import Encoder
from deepcross._features.row_keys import row_keys, running_totals
from deepcross._features.rows import TIME, labels_of, weights_of
from deepcross._targets.counts import ClassCounts

MAX_ODDS_CHANGE = 1.25  # A clearly greater change in the odds of a click gets a warning.
MAX_ROWS_CHANGE = 2.0
ALL_SEEN_SHARE = 0.9  # An estimated overlap from which on no row is taken to be new.

logger = logging.getLogger("deepcross")

KeyRows = Callable[[pa.RecordBatch], KeyedRows]


class NothingNew(Exception):
    """The initial model has already learnt from the rows of an update."""


def content_digest(keys: Spool, encoder: Encoder) -> str:
    """A hash of the rows, with their labels, weights and times, that ignores their order."""
    total = 0
    for block in keys.blocks():
        columns = [encoder.row_keys(block), labels_of(block), weights_of(block)]
        total += int(row_keys(map(pa.array, columns), len(block)).sum())
    return f"{keys.world.sum(total) % 2**64:016x}"


def time_range(keys: Spool) -> tuple[float, float]:
    ends = [(np.min(block[TIME]), np.max(block[TIME])) for block in keys.blocks()]
    ends = keys.world.sum(ends)
    return float(np.min(ends)), float(np.max(ends))


def unseen_rows(
    keys: Spool, keyed: KeyRows, metadata: TrainingMetadata, run: RunRecord
) -> Iterator[pa.RecordBatch] | None:
    """The rows that the model has not learnt from, or None if that is all of them."""
    if any(earlier.content_digest == run.content_digest for earlier in metadata.runs):
        return iter(())
    check = OverlapCheck(metadata.seen)
    for block in keys.blocks():
        check.add(keyed(block))
    on_lower_ranks = check.merge(keys.world)
    if not (share := check.share):
        return None
    if metadata.seen.is_complete:
        return _unseen_by_hash(keys, keyed, metadata.seen, on_lower_ranks)
    if run.time_range:
        return _unseen_by_time(keys, keyed, metadata.seen)
    if share >= ALL_SEEN_SHARE:
        return iter(())
    raise DeepcrossError(
        f"{run.source}: the model has already learnt from about {share:.0%} of these rows, and has "
        "seen too many to tell which.\nGive only the new rows, or train anew with --time. If they "
        "are new and only look alike, give --allow-seen."
    )


def _unseen_by_hash(
    keys: Spool, keyed: KeyRows, seen: RowSample, on_lower_ranks: np.ndarray
) -> Iterator[pa.RecordBatch]:
    """A row is seen as many times as the model saw it. Further twins are new."""
    unmatched = np.maximum(seen.rows - on_lower_ranks, 0)
    for block in keys.blocks():
        rows = keyed(block)
        found, places = seen.find(rows.keys)
        counts = rows.impressions[found]
        is_match = running_totals(places, counts) <= unmatched[places]
        np.subtract.at(unmatched, places[is_match], counts[is_match])
        yield block.take(np.delete(np.arange(len(block)), found[is_match]))


def _unseen_by_time(keys: Spool, keyed: KeyRows, seen: RowSample) -> Iterator[pa.RecordBatch]:
    """The rows outside the times in which the sampled rows recur. A stray time widens nothing."""
    times = [block[TIME].to_numpy()[seen.find(keyed(block).keys)[0]] for block in keys.blocks()]
    first, last = np.quantile(
        np.concatenate(keys.world.sum(times)), [0.001, 0.999], method="nearest"
    )
    for block in keys.blocks():
        days = block[TIME].to_numpy()
        yield block.filter((days < first) | (days > last))


def warn_of_changes(run: RunRecord, counts: ClassCounts, previous: RunRecord) -> None:
    """Compare the click rate and the number of rows with those of the last run."""
    remedy = "Check how they were logged before you ship this model."
    rates = np.array([previous.click_rate, run.click_rate])
    log_odds_ratio = float(np.diff(np.log(rates / (1 - rates)))[0])
    variance = (1 / counts.effective_rows).sum() + 1 / (previous.rows * rates[0] * (1 - rates[0]))
    if abs(log_odds_ratio) > max(math.log(MAX_ODDS_CHANGE), 3 * math.sqrt(variance)):
        logger.warning(
            f"the click rate is {100 * rates[1]:.3g}% in these rows, against "
            f"{100 * rates[0]:.3g}% in the last run. {remedy}"
        )
    has_times = bool(run.time_range and previous.time_range)
    before, now = (r.rows / (_days(r) if has_times else 1) for r in (previous, run))
    if max(before / now, now / before) > MAX_ROWS_CHANGE:
        unit = "rows a day" if has_times else "rows"
        logger.warning(
            f"there are {now:,.0f} {unit}, against {before:,.0f} in the last run. {remedy}"
        )


def _days(run: RunRecord) -> int:
    """The days that a run's rows cover. A bare date covers its whole day."""
    first, last = run.time_range or (0, 0)
    are_dates = first == math.floor(first) and last == math.floor(last)
    return max(1, round(last - first) + are_dates)
