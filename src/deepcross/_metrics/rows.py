"""Labels, scores and weights as checked float64 arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def checked_rows(
    labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    """Return labels, scores and weights of one length. The caller must check the scores' range."""
    y = np.asarray(labels, dtype=np.float64)
    s = np.asarray(scores, dtype=np.float64)
    w = np.ones_like(y) if weights is None else np.asarray(weights, dtype=np.float64)
    if y.ndim != 1 or not y.shape == s.shape == w.shape:
        raise ValueError(
            "labels, scores and weights must be flat and of one length, "
            f"got shapes {y.shape}, {s.shape} and {w.shape}"
        )
    require((y >= 0) & (y <= 1), y, "labels must be between 0 and 1")
    require((w >= 0) & (w < np.inf), w, "weights must be finite and not negative")
    return y, s, w


def require(valid: NDArray[np.bool_], values: Floats, rule: str) -> None:
    """Raise a ValueError that states `rule` and shows the first value that is not `valid`."""
    if not valid.all():
        raise ValueError(f"{rule}, got {values[valid.argmin()]}")
