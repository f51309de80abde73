"""Giving each column of a log its role."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from deepcross._data import names
from deepcross._data.log import Log, missing_column
from deepcross._data.schema.guess import IN_BRACKETS, Role, guess_role
from deepcross._data.schema.sample import Sample, look_further, take_sample
from deepcross._data.schema.time_forms import find_forms
from deepcross._data.values.cells import quote
from deepcross._data.values.labels import Label, find_fault
from deepcross._data.values.times import COUNT, ISO
from deepcross._errors import DeepcrossError

__all__ = ["Column", "Role", "find_roles"]


@dataclass(frozen=True)
class Column:
    """A column's role, and the reason for it in words for the user."""

    name: str
    role: Role
    reason: str
    form: str = ""  # How a column of times is written.

    @property
    def is_feature(self) -> bool:
        return self.role not in (Role.label, Role.weight, Role.ignored) and self.form != COUNT


def find_roles(
    log: Log,
    label: Label | None,
    *,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    multi: Sequence[str] = (),
    ignore: Sequence[str] = (),
    time: str = "",
    weight: str = "",
) -> list[Column]:
    """The role of every column, in file order: as given, or else from a sample of the rows.

    ``label`` is None when the labels are not in the log.

    >>> import pyarrow as pa
    >>> from deepcross._data import open_log
    >>> log = open_log(pa.table({"y": [0, 1], "ad_id": [7, 8], "price": [0.5, 2.0]}))
    >>> [str(column.role) for column in find_roles(log, Label("y"))]
    ['label', 'categorical', 'numeric']
    """
    given = _resolve(
        log,
        {
            ("--label", Role.label): [label.name] if label else [],
            ("--categorical", Role.categorical): categorical,
            ("--numeric", Role.numeric): numeric,
            ("--multi", Role.multi): multi,
            ("--ignore", Role.ignored): ignore,
            ("--time", Role.time): [time] if time else [],
            ("--weight", Role.weight): [weight] if weight else [],
        },
    )
    sampled = (Role.label, Role.time, Role.multi)
    read = [name for name in log.columns if name not in given or given[name].role in sampled]
    sample = take_sample(log, read, labelled=label is not None)
    if not sample.rows:
        raise DeepcrossError(f"{log.name} has only empty rows.\nGive a log with rows of data.")
    if label:
        _check_label(log, sample, label)
    for name in (name for name, column in given.items() if column.role is Role.multi):
        _check_lists(log, sample, name)
    later = look_further(log, sample, read)
    given |= {n: _with_form(sample, c) for n, c in given.items() if c.role is Role.time}
    columns = [
        given.get(name) or _guess(log, later.get(name, sample), name) for name in log.columns
    ]
    _check_features(log, columns)
    return columns


def _resolve(log: Log, flags: Mapping[tuple[str, Role], Sequence[str]]) -> dict[str, Column]:
    """The columns whose role the user gave."""
    given: dict[str, Column] = {}
    for (flag, role), listed in flags.items():
        for name in [listed] if isinstance(listed, str) else listed:
            own = names.match([name], log.columns).get(name)
            if own is None:
                raise missing_column(name, log.columns, log.name)
            column = Column(own, role, f"named by {flag}")
            if given.setdefault(own, column) != column:
                raise DeepcrossError(
                    f'column "{name}" is {given[own].reason} and by {flag}.\nGive it one role.'
                )
    return given


def _check_label(log: Log, sample: Sample, label: Label) -> None:
    values, counts = sample.count_values(label.name)
    tally = dict(zip(values.to_pylist(), counts.tolist(), strict=True))
    if fault := find_fault(tally, label, whole=sample.whole):
        raise DeepcrossError(f'{log.name}, column "{label.name}": {fault}')
    for batch in sample.batches:
        batch.labels(label)


def _check_lists(log: Log, sample: Sample, name: str) -> None:
    items = sample.batches[0].lists(name).values[:100].to_pylist()
    if items and all(re.fullmatch(IN_BRACKETS, item) for item in items):
        raise DeepcrossError(
            f'{log.name}, column "{name}": a list in brackets, such as {quote(items[0])}, would be '
            "read as one item.\nWrite lists as a|b|c, or save the log as Parquet or JSON Lines."
        )


def _with_form(sample: Sample, column: Column) -> Column:
    values, _ = sample.count_values(column.name)
    forms = find_forms(column.name, values, is_known=True) or [ISO]
    for batch in sample.batches:  # As ISO, ambiguous dates and other text are refused by row.
        batch.instants(column.name, forms[0] if len(forms) == 1 else ISO)
    return Column(column.name, column.role, f"{column.reason}: times as {forms[0]}", forms[0])


def _guess(log: Log, sample: Sample, name: str) -> Column:
    guess = guess_role(sample, name, is_code=name in log.codes)
    if guess.advice:
        logging.getLogger("deepcross").warning(
            '%s, column "%s" is %s: %s. %s', log.name, name, guess.role, guess.reason, guess.advice
        )
    return Column(name, guess.role, guess.reason, guess.form)


def _check_features(log: Log, columns: list[Column]) -> None:
    if any(column.is_feature for column in columns):
        return
    left_out = [f'"{c.name}" ({c.reason})' for c in columns if c.role is Role.ignored]
    if not left_out:
        raise DeepcrossError(
            f"{log.name} has no feature column.\nAdd columns that describe each row."
        )
    raise DeepcrossError(
        f"{log.name} has no feature column left, after leaving out {', '.join(left_out[:20])}"
        f"{', ...' if len(left_out) > 20 else '.'}\n"
        "Add columns that describe each row, or keep one with --categorical or --numeric."
    )
