"""Evaluation metrics, their confidence intervals, and calibration. Needs only NumPy."""

from .accumulator import MetricAccumulator, Metrics
from .calibration import Calibration

__all__ = ["Calibration", "MetricAccumulator", "Metrics"]
