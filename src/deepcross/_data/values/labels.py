"""Convert the label column to 0 and 1."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepcross._data.values import cells
from deepcross._data.values.categories import to_categories
from deepcross._data.values.cells import BadCell, quote

# The label values that are understood without --positive, in lower case.
_STANDARD_LABELS = {"1": 1, "+1": 1, "yes": 1, "true": 1, "0": 0, "-1": 0, "no": 0, "false": 0}
_COUNTS_REMEDY = "If each row counts its clicks, name its count of impressions with --impressions."


@dataclass(frozen=True)
class Label:
    """The label's column, and the values that count as a click, in any letter case.

    With no ``positive`` values, the usual spellings apply: 0/1, -1/1, yes/no and true/false.
    """

    name: str
    positive: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Accept a list, as loaded from JSON, or one string, which `tuple` would split into letters.
        given = [self.positive] if isinstance(self.positive, str) else self.positive
        object.__setattr__(self, "positive", tuple(map(str, given)))


class LabelValues:
    """The label values seen so far in a log. ``clicks`` maps each to whether it is a click."""

    def __init__(self, label: Label) -> None:
        self.label = label
        self.clicks: dict[str, bool] = {}

    def classes(self) -> tuple[object, ...]:
        """Return the negative and the positive class, typed as a data frame would hold them.

        The result is (0, 1) unless exactly two values were seen.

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
        if set(values) == {"true", "false"}:
            return tuple(value == "true" for value in values)
        return tuple(values)

    def absent_positives(self) -> list[str]:
        """The label's ``positive`` values that no row has had so far."""
        return sorted(_positives(self.label) - {value.casefold() for value in self.clicks})


def to_labels(array: pa.Array, seen: LabelValues) -> NDArray[np.float32]:
    """Convert a label column to 0 and 1, and record its values in ``seen``.

    >>> to_labels(pa.array(["Yes", "no", "1.0"]), LabelValues(Label("click"))).tolist()
    [1.0, 0.0, 1.0]
    """
    text = to_categories(array)
    if text.null_count:
        raise BadCell(
            cells.first_true(text.is_null()),
            "the label is empty.\nGive the row a label, or delete it.",
        )
    clicks = cells.map_distinct(text, lambda values: _classify(values.to_pylist(), seen))
    labels: NDArray[np.float32] = clicks.to_numpy(zero_copy_only=False, writable=True)
    return labels


def are_labels(text: pa.StringArray, label: Label) -> NDArray[np.bool_]:
    """Which of some canonical texts `to_labels` would accept, each by itself."""
    if label.positive:
        return np.asarray(text.is_valid())
    return np.asarray(pc.is_in(pc.utf8_lower(text), pa.array(list(_STANDARD_LABELS))))


def find_label_problem(
    counts: Mapping[str, int], label: Label, *, is_whole_log: bool
) -> str | None:
    """Return an error message if a column cannot be the label, given a sample's value counts.

    A few invalid cells pass this check, so that `to_labels` can report them with their row.
    """
    values = sorted(counts, key=_numeric_sort_key)
    shown = ", ".join(values[:10])
    if len(values) > 10:
        shown += ", ..."
    folded = {value.casefold() for value in values}
    if label.positive:
        if is_whole_log and values and folded.isdisjoint(_positives(label)):
            return (
                f"no row has the value {' or '.join(label.positive)}.\n"
                f"Give --positive one or more of: {shown}"
            )
        return None
    invalid = sum(
        count for value, count in counts.items() if value.casefold() not in _STANDARD_LABELS
    )
    if not _is_ambiguous(folded) and invalid <= cells.tolerated_misfits(sum(counts.values())):
        return None
    example = ",".join(values[-2:] if len(values) > 3 else values[-1:])
    if len(values) > 2:
        problem = f"a label needs two values, and this has {len(values):,} ({shown})"
    else:
        problem = f"its values ({shown}) are not 0/1, -1/1, yes/no or true/false"
    how = f"for example --positive {example}" if len(values) > 1 else "with --positive"
    remedy = f"Say which count as a click, {how}"
    are_ratings = set(values) <= set("12345")
    if not are_ratings and all(value.isdecimal() for value in values):
        remedy += f". {_COUNTS_REMEDY}"
    return f"{problem}.\n{remedy}"


def _classify(values: list[str], seen: LabelValues) -> pa.FloatArray:
    """Map distinct label values to 0 or 1, and record them in ``seen``."""
    folded = [value.casefold() for value in values]
    if seen.label.positive:
        positives = _positives(seen.label)
        for value, key in zip(values, folded, strict=True):
            # There may be any number of negatives. Three values show that there are more than two.
            if key in positives or len(seen.clicks) < 3:
                seen.clicks[value] = key in positives
        return pa.array([float(value in positives) for value in folded], pa.float32())
    for row, value in enumerate(folded):
        if value not in _STANDARD_LABELS:
            remedy = "Correct the cell, or say which values count as a click with --positive."
            if value.isdecimal():
                remedy += f" {_COUNTS_REMEDY}"
            raise BadCell(
                row, f"{quote(values[row])} is not 0/1, -1/1, yes/no or true/false.\n{remedy}"
            )
        seen.clicks[values[row]] = bool(_STANDARD_LABELS[value])
        if _is_ambiguous(seen.clicks):
            raise BadCell(
                row,
                "the label has both -1 and 0, so either may mean something other than no click.\n"
                "Say which count as a click, for example --positive 1",
            )
    return pa.array([float(_STANDARD_LABELS[value]) for value in folded], pa.float32())


def _positives(label: Label) -> set[str]:
    """The label's ``positive`` values as canonical, case-folded text."""
    canonical = to_categories(pa.array(label.positive, pa.string())).drop_null()
    return {value.casefold() for value in canonical.to_pylist()}


def _is_ambiguous(values: Collection[str]) -> bool:
    return "-1" in values and "0" in values


def _numeric_sort_key(value: str) -> tuple[float, str]:
    """Sort numbers by value, and other text after them."""
    try:
        return float(value), value
    except ValueError:
        return np.inf, value
