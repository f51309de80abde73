"""Evaluation metrics, their confidence intervals, and calibration. Needs only NumPy."""

from .accumulator import MetricAccumulator, Metrics
from .calibration import Calibration
from .errors import ErrorAccumulator, ErrorMetrics

__all__ = ["Calibration", "ErrorAccumulator", "ErrorMetrics", "MetricAccumulator", "Metrics"]
