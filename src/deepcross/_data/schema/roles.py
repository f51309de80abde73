"""Giving each column of a log its role."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from deepcross._data import names
from deepcross._data.log import Log, missing_column
from deepcross._data.schema.guess import check_named_role, guess_role
from deepcross._data.schema.sample import Sample, look_further, take_sample
from deepcross._data.values.labels import Label, find_label_problem
from deepcross._data.values.times import COUNT
from deepcross._errors import DeepcrossError
from deepcross._settings import NamedRole, Role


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


def find_roles(log: Log, label: Label | None, named: Sequence[NamedRole] = ()) -> list[Column]:
    """The role of every column, in file order: as `named`, or else from a sample of the rows.

    ``label`` is None when the labels are not in the log.

    >>> import pyarrow as pa
    >>> from deepcross._data import open_log
    >>> log = open_log(pa.table({"y": [0, 1], "ad_id": [7, 8], "price": [0.5, 2.0]}))
    >>> [str(column.role) for column in find_roles(log, Label("y"))]
    ['label', 'categorical', 'numeric']
    """
    if label:
        named = [NamedRole(label.name, Role.label, "label"), *named]
    given = _resolve(log, named)
    # Any cell can be read in these roles, or is checked later, so the sample leaves them out.
    unchecked = (Role.categorical, Role.numeric, Role.weight, Role.ignored)
    read = [name for name in log.columns if name not in given or given[name].role not in unchecked]
    sample = take_sample(log, read, labelled=label is not None)
    if not sample.rows:
        raise DeepcrossError(f"{log.name} has only empty rows.\nGive a log with rows of data.")
    if label:
        _check_label(log, sample, label)
    later = look_further(log, sample, read)
    columns = []
    for name in log.columns:
        rows = later.get(name, sample)
        columns.append(
            _checked(log, rows, given[name]) if name in given else _guess(log, rows, name)
        )
    _check_features(log, columns)
    return columns


def _resolve(log: Log, named: Sequence[NamedRole]) -> dict[str, Column]:
    """The columns whose role the user gave, by the log's spelling of their names."""
    given: dict[str, Column] = {}
    for name, role, setting in named:
        spelling = names.match([name], log.columns).get(name)
        if spelling is None:
            raise missing_column(name, log.columns, log.name)
        column = Column(spelling, role, f"named by --{setting}")
        if given.setdefault(spelling, column) != column:
            raise DeepcrossError(
                f'column "{name}" is {given[spelling].reason} and by --{setting}.\n'
                "Give it one role."
            )
    return given


def _check_label(log: Log, sample: Sample, label: Label) -> None:
    values, counts = sample.count_values(label.name)
    tally = dict(zip(values.to_pylist(), counts.tolist(), strict=True))
    if problem := find_label_problem(tally, label, is_whole_log=sample.whole):
        raise DeepcrossError(f'{log.name}, column "{label.name}": {problem}')
    for batch in sample.batches:
        batch.labels(label)


def _checked(log: Log, sample: Sample, column: Column) -> Column:
    found = check_named_role(sample, column.name, column.role, log.name)
    reason = f"{column.reason}: {found.reason}" if found.reason else column.reason
    return Column(column.name, column.role, reason, found.form)


def _guess(log: Log, sample: Sample, name: str) -> Column:
    guess = guess_role(sample, name, is_code=name in log.id_columns)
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
