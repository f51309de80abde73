"""What a model has been trained on, as far as a later update or a warning needs to know."""

import logging
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from deepcross._checks.drift import Shares
from deepcross._checks.row_sample import RowSample
from deepcross._errors import DeepcrossError
from deepcross._targets.counts import ClassCounts

MIN_HALF_LIFE = 7.0  # In days, for `half_life = "auto"`.
MAX_GAP = 366  # Days between a model and its update.
MAX_WEIGHT_DRIFT = 2.0  # A greater change in a click's mean weight is a change of scale.

logger = logging.getLogger("deepcross")


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """What the first training, or one update, started from and learnt from."""

    parent: str | None  # The digest in the name of the initial model's weights file.
    source: str  # The log's name.
    file_digests: tuple[str, ...]
    content_digest: str  # Of the rows, whatever their order and format.
    rows: int
    click_rate: float
    time_range: tuple[float, float] | None  # The first and the last time, in days.


@dataclass(frozen=True, kw_only=True)
class TrainingMetadata:
    rows: int = 0  # Of the first training and of every update since.
    file_digests: tuple[str, ...] = ()
    runs: tuple[RunRecord, ...] = ()  # Oldest first. Format version 1 kept none.
    seen: RowSample = field(default_factory=RowSample)  # Of the rows of those runs.
    version_1_hashes: str = ""  # What that format kept in place of `seen`.
    latest_period: float | None = None  # The day on which the last counted period began.
    half_life: float = MIN_HALF_LIFE  # Of every count, in days.
    unit_weight: float = 1.0  # What one effective row weighs. Every weight is divided by it.
    click_weight: float | None = None  # The mean in the log to whose scale `unit_weight` belongs.
    impression_weight: float | None = None  # If the last log's weights counted impressions.
    drift_baseline: Shares = field(default_factory=dict)

    def decay(self, days: float = 1.0) -> float:
        """The share of a count that is left after so many days."""
        return float(0.5 ** (max(days, 0) / self.half_life))

    def for_weights(self, counts: ClassCounts, click_weight: float) -> Self:
        """The metadata for a new log. Its weights count by their ratios, whatever their scale."""
        if not self.rows:
            unit_weight = counts.mean_weight * counts.design_effect
            return replace(self, unit_weight=unit_weight, click_weight=click_weight)
        scale = click_weight / (self.click_weight or click_weight)
        if self.click_weight and 1 / MAX_WEIGHT_DRIFT < scale < MAX_WEIGHT_DRIFT:
            return self
        return replace(self, unit_weight=self.unit_weight * scale, click_weight=click_weight)

    def check_times(self, period_starts: np.ndarray, column: str) -> None:
        """Refuse a misdated update, which would wipe out the counts and stop their later decay."""
        if self.latest_period is None:
            return
        gap = float(np.abs(period_starts - self.latest_period).max())
        if gap > max(MAX_GAP, 20 * self.half_life):
            raise DeepcrossError(
                f'column "{column}" has times {gap:,.0f} days from the latest that the model has '
                "seen.\nWrite them as in its training log, or train a new model."
            )
        if period_starts[-1] <= self.latest_period - 1:
            logger.warning(
                f'column "{column}": these rows are older than the latest that the model has seen, '
                "and will count as its newest"
            )
