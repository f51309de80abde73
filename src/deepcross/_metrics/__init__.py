"""Scores to figures, and logits to calibrated probabilities. Needs only NumPy."""

from .accumulator import Figures, Tally
from .calibration import Calibration

__all__ = ["Calibration", "Figures", "Tally"]
