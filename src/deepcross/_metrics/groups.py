"""AUC within groups, such as each user's own impressions."""

import numpy as np

from .rows import Floats


def group_aucs(
    groups: np.ndarray, labels: Floats, probabilities: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return the AUC and the total weight of each group that has both classes, in order of id.

    >>> rows = np.array([[0, 0, 1, 1, 2], [0, 1, 0, 1, 1], [0.1, 0.2, 0.5, 0.5, 0.9], [1] * 5])
    >>> group_aucs(*rows)
    (array([1. , 0.5]), array([2., 2.]))
    """
    if not len(groups):
        return np.empty(0), np.empty(0)
    order = np.lexsort((probabilities, groups))
    groups, scores = groups[order], probabilities[order]
    starts_group = np.append(True, groups[1:] != groups[:-1])

    # Sum each run of rows that share a group and a score, since they are ties.
    run_starts = np.flatnonzero(starts_group | np.append(True, scores[1:] != scores[:-1]))
    positives = np.add.reduceat((weights * labels)[order], run_starts)
    negatives = np.add.reduceat((weights * (1 - labels))[order], run_starts)

    # For each run, the weight of the negatives that score lower within its group.
    first_runs = np.flatnonzero(starts_group[run_starts])
    below = np.cumsum(negatives) - negatives
    below -= np.repeat(below[first_runs], np.diff(first_runs, append=len(run_starts)))

    wins = np.add.reduceat(positives * (below + negatives / 2), first_runs)
    group_positives = np.add.reduceat(positives, first_runs)
    group_negatives = np.add.reduceat(negatives, first_runs)
    has_both = (group_positives > 0) & (group_negatives > 0)
    aucs = wins[has_both] / (group_positives * group_negatives)[has_both]
    return aucs, (group_positives + group_negatives)[has_both]
