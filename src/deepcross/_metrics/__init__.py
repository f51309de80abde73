"""Scores to figures, and logits to calibrated probabilities. Needs only NumPy."""

from .accumulator import MetricAccumulator, Metrics
from .calibration import Calibration

__all__ = ["Calibration", "MetricAccumulator", "Metrics"]
