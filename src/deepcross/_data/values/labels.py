"""Which values of the label column are clicks."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from deepcross._data.values import cells
from deepcross._data.values.categories import to_categories
from deepcross._data.values.cells import BadCell, quote

_USUAL = {"1": 1, "+1": 1, "yes": 1, "true": 1, "0": 0, "-1": 0, "no": 0, "false": 0}


@dataclass(frozen=True)
class Label:
    """The label's column, and the values that count as a click, in any letter case.

    With no ``positive`` values, the usual spellings apply: 0/1, -1/1, yes/no and true/false.
    """

    name: str
    positive: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # JSON gives a list back, and a lone string must not be taken for its letters.
        given = [self.positive] if isinstance(self.positive, str) else self.positive
        object.__setattr__(self, "positive", tuple(map(str, given)))


class LabelValues:
    """The values that a log's label has shown so far, each with whether it is a click."""

    def __init__(self, label: Label) -> None:
        self.label = label
        self.clicks: dict[str, bool] = {}

    def classes(self) -> tuple[object, ...]:
        """The non-click and the click as a data frame would hold them, if there are just two.

        >>> seen = LabelValues(Label("y"))
        >>> _ = to_labels(pa.array(["1", "-1"]), seen)
        >>> seen.classes()
        (-1, 1)
        """
        values = sorted(self.clicks, key=self.clicks.__getitem__)
        if len(values) != 2:
            return 0, 1
        if all(re.fullmatch(r"[-+]?[0-9]{1,18}", value) for value in values):
            return tuple(map(int, values))
        is_boolean = set(values) == {"true", "false"}
        return tuple(value == "true" if is_boolean else value for value in values)

    def absent_positives(self) -> list[str]:
        return sorted(_positives(self.label) - {value.casefold() for value in self.clicks})


def to_labels(array: pa.Array, seen: LabelValues) -> NDArray[np.float32]:
    """A column as 0 and 1. ``seen`` gathers the values of a log's batches so far.

    >>> to_labels(pa.array(["Yes", "no", "1.0"]), LabelValues(Label("click"))).tolist()
    [1.0, 0.0, 1.0]
    """
    text = to_categories(array)
    if text.null_count:
        raise BadCell(
            cells.first(text.is_null()),
            "the label is empty.\nGive the row a label, or delete it.",
        )
    clicks = cells.per_value(text, lambda values: _classify(values.to_pylist(), seen))
    labels: NDArray[np.float32] = clicks.to_numpy(zero_copy_only=False, writable=True)
    return labels


def find_fault(counts: Mapping[str, int], label: Label, *, whole: bool) -> str | None:
    """What is wrong with a label column as a whole, given how often a sample holds each value.

    A few odd cells are not such a fault: `to_labels` reports those by row.
    """
    values = sorted(counts, key=_natural)
    shown = ", ".join(values[:10]) + (", ..." if len(values) > 10 else "")
    folded = {value.casefold() for value in values}
    if label.positive:
        if whole and values and folded.isdisjoint(_positives(label)):
            return (
                f"no row has the value {' or '.join(label.positive)}.\n"
                f"Give --positive one or more of: {shown}"
            )
        return None
    odd = sum(count for value, count in counts.items() if value.casefold() not in _USUAL)
    rows = sum(counts.values())
    if not _is_ambiguous(folded) and odd <= max(rows // 100, rows > 5):
        return None
    example = ",".join(values[-2:] if len(values) > 3 else values[-1:])
    fault = f"a label needs two values, and this has {len(values):,} ({shown})"
    if len(values) <= 2:
        fault = f"its values ({shown}) are not 0/1, -1/1, yes/no or true/false"
    how = f"for example --positive {example}" if len(values) > 1 else "with --positive"
    return f"{fault}.\nSay which count as a click, {how}"


def _classify(values: list[str], seen: LabelValues) -> pa.FloatArray:
    folded = [value.casefold() for value in values]
    if seen.label.positive:
        positives = _positives(seen.label)
        for value, key in zip(values, folded, strict=True):
            if key in positives or len(seen.clicks) < 3:  # The non-clicks may be countless.
                seen.clicks[value] = key in positives
        return pa.array([float(value in positives) for value in folded], pa.float32())
    for row, value in enumerate(folded):
        if value not in _USUAL:
            raise BadCell(
                row,
                f"{quote(values[row])} is not 0/1, -1/1, yes/no or true/false.\n"
                "Correct the cell, or say which values count as a click with --positive.",
            )
        seen.clicks[values[row]] = bool(_USUAL[value])
        if _is_ambiguous(seen.clicks):
            raise BadCell(
                row,
                "the label has both -1 and 0, so either may mean something other than no click.\n"
                "Say which count as a click, for example --positive 1",
            )
    return pa.array([float(_USUAL[value]) for value in folded], pa.float32())


def _positives(label: Label) -> set[str]:
    canonical = to_categories(pa.array(label.positive, pa.string())).drop_null()
    return {value.casefold() for value in canonical.to_pylist()}


def _is_ambiguous(values: Collection[str]) -> bool:
    return "-1" in values and "0" in values


def _natural(value: str) -> tuple[float, str]:
    try:
        return float(value), value
    except ValueError:
        return np.inf, value
