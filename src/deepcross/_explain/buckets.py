"""A column's values in a few named groups."""

import calendar
from typing import NamedTuple

import numpy as np

from deepcross._checks.leakage import list_keys
from deepcross._explain.sample import Sample
from deepcross._features.fields import Field
from deepcross._features.rows import IDS, NUMBERS
from deepcross._features.vocabulary import FIRST_ID, MISSING_ID
from deepcross._settings import Role

MAX_VALUES, RANGES = 24, 5


class Buckets(NamedTuple):
    """Each row's bucket, and what each holds, such as "= JP". The rare values share a `None`."""

    numbers: np.ndarray
    names: list[str | None]


def buckets_of(sample: Sample, column: str) -> Buckets:
    encoder = sample.model.encoder
    if encoder.roles[column] is Role.numeric:
        return _ranges(sample.rows[NUMBERS(column)].to_numpy())
    fields = (field for field in encoder.fields if field.column == column)
    # Of a time's two fields, the hour, unless it never changes.
    field = max(fields, key=lambda field: len(field.vocabulary.values) > 1)
    ids = sample.rows[IDS(field.name)]
    keys = list_keys(ids) if field.role is Role.multi else ids.to_numpy()
    _, firsts, groups, counts = np.unique(keys, True, True, True)
    common = np.argsort(-counts, kind="stable")[:MAX_VALUES]
    numbers = np.full(len(counts), len(common))
    numbers[common] = np.arange(len(common))
    return Buckets(numbers[groups], [*(_name(field, ids[i].as_py()) for i in firsts[common]), None])


def _name(field: Field, value: int | list[int]) -> str | None:
    if value in (MISSING_ID, []):
        return "missing"
    ids = value if isinstance(value, list) else [value]
    if min(ids) < FIRST_ID:
        return None
    values = [field.vocabulary.values[i - FIRST_ID].as_py() for i in ids]
    if field.source.part == "weekday":
        return f"on {calendar.day_name[int(values[0])]}"
    return f"at hour {values[0]:g}" if field.source.part else "= " + "|".join(values)


def _ranges(values: np.ndarray) -> Buckets:
    """About equal shares of the rows, or each value by itself if there are few."""
    present = np.sort(values[~np.isnan(values)])
    lows = np.unique(present)
    if len(lows) > 2 * RANGES:
        lows = np.unique(present[np.arange(RANGES) * len(present) // RANGES])
    highs = present[np.append(np.searchsorted(present, lows[1:]), len(present))[: len(lows)] - 1]
    names = [f"= {a:g}" if a == b else f"{a:g} to {b:g}" for a, b in zip(lows, highs, strict=True)]
    numbers = np.where(np.isnan(values), len(lows), np.searchsorted(lows, values, "right") - 1)
    return Buckets(numbers, [*names, "missing"])
