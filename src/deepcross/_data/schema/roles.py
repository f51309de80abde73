"""Assign each column of a log its role."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from deepcross._data import names
from deepcross._data.log import Log, missing_column
from deepcross._data.schema.guess import ROW_ID, check_named_role, guess_role
from deepcross._data.schema.sample import Sample, take_samples
from deepcross._data.schema.separators import given_separator
from deepcross._data.values.labels import Label, find_label_problem
from deepcross._data.values.times import COUNT
from deepcross._errors import DeepcrossError
from deepcross._settings import NamedRole, Role, Settings

_NOT_FEATURES = (
    Role.label,
    Role.target,
    Role.weight,
    Role.impressions,
    Role.group,
    Role.position,
    Role.ignored,
)
# A column that is given another role is not sampled: any cell suits it, or is checked later.
_SAMPLED_ROLES = (Role.label, Role.multi, Role.vector, Role.time)


@dataclass(frozen=True)
class Column:
    """A column's role, and the reason for it in words for the user.

    ``form`` says how its cells are written: the template of its times, the length of its vectors,
    the separator of its lists unless that is a bar, or `BOOLEAN_FORM`.
    """

    name: str
    role: Role
    reason: str
    form: str = ""
    table: str = ""  # The name of the side table that it comes from, if any.

    @property
    def is_feature(self) -> bool:
        """Whether the model reads the column. A time of the form `COUNT` only orders the rows."""
        return self.role not in _NOT_FEATURES and self.form != COUNT


def log_columns(columns: Sequence[Column]) -> list[str]:
    """The names of the columns that the training log had itself, without any side table's."""
    return [column.name for column in columns if not column.table]


def column_with_role(columns: Sequence[Column], role: Role) -> str:
    """The name of the first column with that role, or "" if there is none."""
    return next((column.name for column in columns if column.role is role), "")


def column_named(columns: Sequence[Column], name: str) -> Column | None:
    """The column that a setting names, in whatever spelling."""
    by_name = {column.name: column for column in columns}
    return by_name.get(names.match([name], by_name).get(name, ""))


def find_roles(
    log: Log, label: Label | None, settings: Settings | None = None, *, target: str = ""
) -> list[Column]:
    """Return every column's role, in file order: as the settings say, or guessed from a sample.

    ``label`` is None when the first output is not in the log, or is the number ``target``.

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
    if target:
        named = [NamedRole(target, Role.target, "target"), *named]
    given = _resolve_named(log, named)
    given |= _implied_by_history(log, settings, given)
    given |= _implied_by_format(log, settings.features, given)
    if settings.features:
        given |= _left_out(log, settings.features, given)
    separator = given_separator(settings.list_separator)
    sampled = [
        name for name in log.columns if name not in given or given[name].role in _SAMPLED_ROLES
    ]
    # If the label is all that is left to check, the first rows are enough.
    is_all_known = all(name in given and given[name].role is Role.label for name in sampled)
    samples = take_samples(
        log, sampled, labelled=bool(label or target), from_start_only=is_all_known
    )
    if label and not (settings.impressions or settings.label or settings.target):
        _check_label(samples[names.match([label.name], log.columns)[label.name]], label)
    # A total's own id recurs in each of its impressions, so it is no row id.
    keep_row_id = bool(settings.impressions or settings.features)
    columns = []
    for name in log.columns:
        if name not in given:
            columns.append(_guess_column(samples[name], separator, keep_row_id=keep_row_id))
        elif name in samples:
            columns.append(_check_named_column(samples[name], given[name], separator))
        else:
            columns.append(given[name])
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


def _implied_by_history(
    log: Log, settings: Settings, given: dict[str, Column]
) -> dict[str, Column]:
    """The user and the items are categories. If they are left out, they still have history."""
    implied = _resolve_named(log, settings.history_columns)
    for name, column in implied.items():
        if name in given and given[name].role not in (Role.categorical, Role.ignored):
            raise DeepcrossError(
                f'column "{name}" is {given[name].reason} and {column.reason}.\nGive it one role.'
            )
    features = names.match(settings.features, log.columns).values() or log.columns
    return {name: c for name, c in implied.items() if name not in given and name in features}


def _implied_by_format(
    log: Log, features: Sequence[str], given: dict[str, Column]
) -> dict[str, Column]:
    """The roles that the file's format gives, unless a setting names the column or the role."""
    named_columns = {*given, *names.match(features, log.columns).values()}
    named_roles = {column.role for column in given.values()}
    return {
        name: Column(name, role, "given by the file's format")
        for name, role in log.implied_roles.items()
        if name not in named_columns and role not in named_roles
    }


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


def _check_label(sample: Sample, label: Label) -> None:
    values = sample.count_values()
    counts = dict(zip(values.text.to_pylist(), values.counts.tolist(), strict=True))
    if problem := find_label_problem(counts, label, is_whole_log=sample.is_whole_log):
        raise DeepcrossError(f'{sample.log.name}, column "{label.name}": {problem}')
    sample.first_batch.labels(label)  # Raises on an invalid label, naming its row.


def _check_named_column(sample: Sample, column: Column, list_separator: str | None) -> Column:
    """Check a role that the user named, and add what the cells show to its reason and form."""
    found = check_named_role(sample, column.role, list_separator=list_separator)
    reason = f"{column.reason}: {found.reason}" if found.reason else column.reason
    return Column(column.name, column.role, reason, found.form)


def _guess_column(sample: Sample, list_separator: str | None, *, keep_row_id: bool) -> Column:
    log, name = sample.log, sample.name
    guess = guess_role(sample, is_code=name in log.id_columns, list_separator=list_separator)
    if guess.reason == ROW_ID.reason and keep_row_id:
        guess = guess._replace(role=Role.categorical, reason="unique in every row")
    if guess.advice:
        logging.getLogger("deepcross").warning(
            '%s, column "%s" is %s: %s. %s',
            log.source_of(name),
            name,
            guess.role,
            guess.reason,
            guess.advice,
        )
    if guess.role is Role.categorical:
        sample.first_batch.warn_of_rounded_ids(name)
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
