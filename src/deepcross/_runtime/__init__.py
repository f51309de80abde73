"""An exported ONNX file, loaded for scoring. It needs ONNX Runtime, and never torch."""

from deepcross._runtime.metadata import KNOWN, MISSING, STATES, UNKNOWN, Input, OutputEntry
from deepcross._runtime.scorer import Scorer

__all__ = ["KNOWN", "MISSING", "STATES", "UNKNOWN", "Input", "OutputEntry", "Scorer"]
