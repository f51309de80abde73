"""A synthetic news feed, in which each story's appeal rises and falls within hours."""

import numpy as np
import pyarrow as pa

STORIES = [f"story-{number}" for number in range(1, 21)]
START = np.datetime64("2024-03-04T00:00:00")
_USERS = 500
_STEP_SECONDS, _STEPS = 600, 6 * 24 * 60  # The appeals change at each step, for 60 days.
_PERSISTENCE = 0.95  # The correlation of an appeal from one step to the next.
_WORLD_SEED = 2008


def feed_log(rows: int, *, first_day: float = 0, days: float = 1) -> pa.Table:
    """Generate impressions with the label ``click``, in order of time. Day 0 begins at `START`.

    >>> feed_log(3).column_names
    ['click', 'time', 'user_id', 'story', 'device']
    """
    world_rng = np.random.default_rng(_WORLD_SEED)
    row_rng = np.random.default_rng([round(first_day * 1440), rows])
    appeals = world_rng.normal(size=(_STEPS, len(STORIES)))
    for step in range(1, _STEPS):
        fresh = np.sqrt(1 - _PERSISTENCE**2) * appeals[step]
        appeals[step] = _PERSISTENCE * appeals[step - 1] + fresh

    seconds = np.sort(86_400 * (first_day + days * row_rng.random(rows))).astype(np.int64)
    user, story, device = (
        row_rng.integers(count, size=rows) for count in (_USERS, len(STORIES), 2)
    )
    logit = -1.5 + appeals[seconds // _STEP_SECONDS % _STEPS, story] + 0.3 * device
    logit += world_rng.normal(0, 0.5, _USERS)[user]
    return pa.table(
        {
            "click": (row_rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(np.int8),
            "time": (START + seconds).astype(str),
            "user_id": 100_000 + user,
            "story": pa.array(STORIES).take(story),
            "device": pa.array(["desktop", "phone"]).take(device),
        }
    )
