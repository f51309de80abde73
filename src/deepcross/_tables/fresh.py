"""Put fresher files in the place of a model's side tables."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from deepcross._data import names
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._joins import Join
from deepcross._tables.reading import read_with_roles
from deepcross._tables.specs import TableFile, column_of, open_tables
from deepcross._tables.table import Table, TableSpec

logger = logging.getLogger("deepcross")


def refreshed(tables: Sequence[Table], joins: Sequence[Join], dialect: Dialect) -> list[Table]:
    """Each file replaces the table whose columns it has. The other tables stay."""
    if joins and not tables:
        raise DeepcrossError(
            "the model was trained without side tables, so it has none to replace.\n"
            "Leave out --join, or train a new model with it."
        )
    specs = [table.spec for table in tables]
    fresh: dict[int, TableFile] = {}
    keys = [key for spec in specs for key in spec.keys.values()]
    # A column that the model does not read is left out, so those of folders do no harm.
    for file in open_tables(joins, dialect, keys, partitions=True):
        number = _closest(specs, file)
        if fresh.setdefault(number, file) is not file:
            raise DeepcrossError(
                f"{fresh[number].log.name} and {file.log.name} would both replace the model's "
                f"{specs[number].name}.\nFor a table in several files, give their folder or a glob."
            )
    result = list(tables)
    for number, file in fresh.items():
        result[number] = table = read_with_roles(file.log, _spec_in(file, specs[number]))
        logger.info(
            f"{file.log.name}, with {len(table):,} rows, takes the place of the model's "
            f"{specs[number].name}, with {len(tables[number]):,}"
        )
    return result


def _key_names(spec: TableSpec, join: Join) -> list[str]:
    given = names.match(spec.keys, join.on)
    return [join.on[given[key]] if key in given else own for key, own in spec.keys.items()]


def _closest(specs: Sequence[TableSpec], file: TableFile) -> int:
    """The number of the table that the file is most like. Its name only breaks a tie."""

    def likeness(spec: TableSpec) -> tuple[bool, float, bool, int]:
        keys, sources = _key_names(spec, file.join), [column.source for column in spec.columns]
        has_keys = len(names.match(keys, file.log.columns)) == len(keys)
        share = len(names.match(sources, file.log.columns)) / len(sources) if sources else 0.5
        return has_keys, share, spec.name == file.name, len(sources)

    scores = list(map(likeness, specs))
    best = max(scores)
    if not best[0]:
        wanted = "; ".join(f"{spec.name} has {', '.join(spec.keys.values())}" for spec in specs)
        raise DeepcrossError(
            f"{file.log.name} has the keys of none of the model's tables: {wanted}.\n"
            "Give a fresher copy of one of those. A new table needs a new model."
        )
    if len(alike := [s.name for s, x in zip(specs, scores, strict=True) if x == best]) > 1:
        raise DeepcrossError(
            f"{file.log.name} could replace either of the model's {' and '.join(alike)}.\n"
            "Give the file the name of the one that it replaces."
        )
    return scores.index(best)


def _spec_in(file: TableFile, spec: TableSpec) -> TableSpec:
    """The spec as the file spells its columns. One that it lacks is an error."""
    join = file.join
    if len(names.match(join.on, spec.keys)) < len(join.on) or (join.valid_from and not spec.time):
        raise DeepcrossError(
            f"{file.log.name} must be joined as the model's {spec.name} was, on "
            f"{', '.join(spec.log_columns)}.\nLeave it so, or train a new model."
        )
    keys = (column_of(file.log, name) for name in _key_names(spec, join))
    return replace(
        spec,
        keys=dict(zip(spec.keys, keys, strict=True)),
        valid_from=spec.valid_from and column_of(file.log, join.valid_from or spec.valid_from),
        columns=tuple(replace(c, source=column_of(file.log, c.source)) for c in spec.columns),
    )
