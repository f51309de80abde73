"""A model's metrics on labelled rows, its comparison with a baseline, and the gate on both."""

from deepcross._evaluation.evaluation import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
