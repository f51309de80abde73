"""Assign each column of a log its role."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from deepcross._data import names
from deepcross._data.log import Log, missing_column
from deepcross._data.schema.guess import ROW_ID, check_named_role, guess_role
from deepcross._data.schema.sample import Sample, resample_empty_columns, take_sample
from deepcross._data.values.labels import Label, find_label_problem
from deepcross._data.values.times import COUNT
from deepcross._errors import DeepcrossError
from deepcross._settings import NamedRole, Role, Settings

_NOT_FEATURES = (Role.label, Role.weight, Role.impressions, Role.group, Role.ignored)


@dataclass(frozen=True)
class Column:
    """A column's role, and the reason for it in words for the user."""

    name: str
    role: Role
    reason: str
    form: str = ""  # How a column of times is written.

    @property
    def is_feature(self) -> bool:
        """Whether the model reads the column. A time of the form `COUNT` only orders the rows."""
        return self.role not in _NOT_FEATURES and self.form != COUNT


def column_with_role(columns: Sequence[Column], role: Role) -> str:
    """The name of the first column with that role, or "" if there is none."""
    return next((column.name for column in columns if column.role is role), "")


def find_roles(log: Log, label: Label | None, settings: Settings | None = None) -> list[Column]:
    """Return every column's role, in file order: as the settings say, or guessed from a sample.

    ``label`` is None when the labels are not in the log.

    >>> import pyarrow as pa
    >>> from deepcross._data import open_log
    >>> log = open_log(pa.table({"y": [0, 1], "ad_id": [7, 8], "price": [0.5, 2.0]}))
    >>> [str(column.role) for column in find_roles(log, Label("y"))]
    ['label', 'categorical', 'numeric']
    """
    settings = settings or Settings()
    named = settings.named_roles()
    if label:
        named = [NamedRole(label.name, Role.label, "label"), *named]
    given = _resolve_named(log, named)
    if settings.features:
        given |= _left_out(log, settings.features, given)
    # Any cell can be read in these roles, or is checked later, so the sample leaves them out.
    unchecked = (
        Role.categorical,
        Role.numeric,
        Role.weight,
        Role.impressions,
        Role.group,
        Role.ignored,
    )
    sampled = [
        name for name in log.columns if name not in given or given[name].role not in unchecked
    ]
    sample = take_sample(log, sampled, labelled=label is not None)
    if not sample.rows:
        raise DeepcrossError(f"{log.name} has only empty rows.\nGive a log with rows of data.")
    if label and not settings.impressions:
        _check_label(log, sample, label)
    later_samples = resample_empty_columns(log, sample, sampled)
    columns = []
    for name in log.columns:
        column_sample = later_samples.get(name, sample)
        if name in given:
            columns.append(_check_named_column(log, column_sample, given[name]))
        else:
            # A total's own id recurs in each of its impressions, so it is no row id.
            is_wanted = bool(settings.impressions or settings.features)
            columns.append(_guess_column(log, column_sample, name, keep_row_id=is_wanted))
    _check_features(log, columns)
    return columns


def _resolve_named(log: Log, named: Sequence[NamedRole]) -> dict[str, Column]:
    """The columns whose role the user gave, keyed by the log's spelling of their names."""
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


def _left_out(log: Log, features: Sequence[str], given: dict[str, Column]) -> dict[str, Column]:
    """The columns that are not among `features`, and that no other setting names."""
    spellings = names.match(features, log.columns)
    for name in features:
        if name not in spellings:
            raise missing_column(name, log.columns, log.name)
        if (column := given.get(spellings[name])) and not column.is_feature:
            raise DeepcrossError(
                f'column "{name}" is {column.reason} and by --features.\nGive it one role.'
            )
    others = set(log.columns) - {*spellings.values(), *given}
    return {name: Column(name, Role.ignored, "not named by --features") for name in others}


def _check_label(log: Log, sample: Sample, label: Label) -> None:
    values, counts = sample.count_values(label.name)
    value_counts = dict(zip(values.to_pylist(), counts.tolist(), strict=True))
    if problem := find_label_problem(value_counts, label, is_whole_log=sample.is_whole_log):
        raise DeepcrossError(f'{log.name}, column "{label.name}": {problem}')
    for batch in sample.batches:
        batch.labels(label)  # Raises on an invalid label, naming its row.


def _check_named_column(log: Log, sample: Sample, column: Column) -> Column:
    """Check a role that the user named, and add what the cells show to its reason and form."""
    found = check_named_role(sample, column.name, column.role, log.name)
    reason = f"{column.reason}: {found.reason}" if found.reason else column.reason
    return Column(column.name, column.role, reason, found.form)


def _guess_column(log: Log, sample: Sample, name: str, *, keep_row_id: bool) -> Column:
    guess = guess_role(sample, name, is_code=name in log.id_columns)
    if guess is ROW_ID and keep_row_id:
        return Column(name, Role.categorical, "unique in every row")
    if guess.advice:
        logging.getLogger("deepcross").warning(
            '%s, column "%s" is %s: %s. %s', log.name, name, guess.role, guess.reason, guess.advice
        )
    return Column(name, guess.role, guess.reason, guess.form)


def _check_features(log: Log, columns: list[Column]) -> None:
    """Raise if no column is a feature."""
    if any(column.is_feature for column in columns):
        return
    left_out = [f'"{c.name}" ({c.reason})' for c in columns if c.role is Role.ignored]
    if not left_out:
        raise DeepcrossError(
            f"{log.name} has no feature column.\nAdd columns that describe each row."
        )
    shown = ", ".join(left_out[:20])
    ending = ", ..." if len(left_out) > 20 else "."
    raise DeepcrossError(
        f"{log.name} has no feature column left, after leaving out {shown}{ending}\n"
        "Add columns that describe each row, or keep one with --categorical or --numeric."
    )
