"""Put fresher files in the place of a model's side tables."""

import logging
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from deepcross._data import names
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._joins import Join
from deepcross._tables.matches import LOW_SHARE
from deepcross._tables.reading import read_with_roles
from deepcross._tables.specs import NUMBERING, TableFile, column_of, open_tables
from deepcross._tables.table import Table, TableSpec, row_hashes

logger = logging.getLogger("deepcross")


def replacements(
    tables: Sequence[Table], joins: Sequence[Join], dialect: Dialect
) -> dict[int, TableFile]:
    """The files, by the numbers of the tables whose keys and columns they have."""
    if joins and not tables:
        raise DeepcrossError(
            "the model was trained without side tables, so it has none to replace.\n"
            "Leave out --join, or train a new model with it."
        )
    specs = [table.spec for table in tables]
    keys = [key for spec in specs for key in spec.keys.values()]
    found: dict[int, TableFile] = {}
    # A column that the model does not read is left out, so those of folders do no harm.
    for file in open_tables(joins, dialect, keys, partitions=True):
        for number in _closest(specs, file):
            other = found.setdefault(number, file)
            if other.join.table is not file.join.table and other.log.name != file.log.name:
                raise DeepcrossError(
                    f"{other.log.name} and {file.log.name} would both replace the model's "
                    f"{specs[number].name}.\nFor a table in several files, give their folder."
                )
    return found


def refreshed(tables: Sequence[Table], files: Mapping[int, TableFile]) -> list[Table]:
    """The tables, with those `replacements` read in their places."""
    result = list(tables)
    for number, file in files.items():
        old = tables[number]
        result[number] = new = read_with_roles(file.log, _spec_in(file, old.spec))
        logger.info(
            f"{file.log.name}, with {len(new):,} rows, takes the place of the model's "
            f"{old.spec.name}, with {len(old):,}"
        )
        for loss in _losses(old, new):
            logger.warning(f"{file.log.name} {loss}. Check that it is whole, and written alike.")
    return result


def _losses(old: Table, new: Table) -> Iterator[str]:
    """What a broken copy would have lost. With `export`, no log is there to show it."""
    if (
        old.cells
        and (kept := np.isin(row_hashes(old.keys), row_hashes(new.keys))[1:].mean()) < LOW_SHARE
    ):
        yield f"lacks {1 - kept:.0%} of the keys of the model's {old.spec.name}"
    for column in new.spec.columns:
        before, now = (1 - (t.cells[column.name].null_count - 1) / len(t) for t in (old, new))
        if now < before / 2:
            yield f'has "{column.source}" in {now:.0%} of its rows, against {before:.0%} before'


def _key_names(spec: TableSpec, join: Join) -> list[str]:
    given = names.match(spec.keys, join.on)
    return [join.on[given[key]] if key in given else own for key, own in spec.keys.items()]


def _closest(specs: Sequence[TableSpec], file: TableFile) -> list[int]:
    """The table that the file is most like, or several if that was joined on several keys."""

    def likeness(spec: TableSpec) -> tuple[bool, int, float, bool, int]:
        keys, sources = _key_names(spec, file.join), [column.source for column in spec.columns]
        has_keys = len(names.match(keys, file.log.columns)) == len(keys)
        share = len(names.match(sources, file.log.columns)) / max(len(sources), 1)
        is_namesake = NUMBERING.sub("", spec.name) == NUMBERING.sub("", file.name)
        return has_keys, len(names.match(file.join.on, spec.keys)), share, is_namesake, len(sources)

    scores = list(map(likeness, specs))
    if not max(scores)[0]:
        wanted = "; ".join(f"{spec.name} has {', '.join(spec.keys.values())}" for spec in specs)
        raise DeepcrossError(
            f"{file.log.name} has the keys of none of the model's tables: {wanted}.\n"
            "Give a fresher copy of one of those. A new table needs a new model."
        )
    alike = {number: specs[number] for number, x in enumerate(scores) if x == max(scores)}
    files = {NUMBERING.sub("", spec.name) for spec in alike.values()}
    if len(files) > 1 or len({tuple(spec.keys) for spec in alike.values()}) < len(alike):
        raise DeepcrossError(
            f"{file.log.name} could replace either of the model's "
            f"{' and '.join(spec.name for spec in alike.values())}.\n"
            'Give the file the name of the one that it replaces, or name its keys with "on".'
        )
    return list(alike)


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
