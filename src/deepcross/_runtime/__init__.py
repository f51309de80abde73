"""An exported ONNX file, loaded for scoring. It needs ONNX Runtime, and never torch."""

from deepcross._runtime.metadata import KNOWN, MISSING, UNKNOWN, Input
from deepcross._runtime.scorer import Scorer

__all__ = ["KNOWN", "MISSING", "UNKNOWN", "Input", "Scorer"]
