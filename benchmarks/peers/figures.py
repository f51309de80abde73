"""The test figures that deepcross and every peer report, worked out in one way."""

from typing import Any

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

BLOCKS = 50


def figures(labels: Any, scores: Any) -> dict[str, Any]:
    """AUC, log loss, and the log loss of each of `BLOCKS` equal runs of rows.

    Two models' block losses give a paired interval, so a slow peer's scores need not be kept.
    """
    labels, scores = np.asarray(labels), np.asarray(scores, np.float64)
    blocks = np.array_split(np.arange(len(labels)), BLOCKS)
    return {
        "auc": round(roc_auc_score(labels, scores), 6),
        "log_loss": round(log_loss(labels, scores), 6),
        "block_losses": [round(log_loss(labels[b], scores[b], labels=[0, 1]), 5) for b in blocks],
    }
