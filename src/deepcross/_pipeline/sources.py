"""Where the rows of a job come from."""

import functools
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

from deepcross._data import Column, Label, Log, log_columns, names, open_log
from deepcross._data.log import missing_column
from deepcross._data.readers.parts import Part, hash_files
from deepcross._data.readers.paths import Listable, describe, list_files
from deepcross._data.selection import parts_in, window_of
from deepcross._dialect import Dialect
from deepcross._errors import DeepcrossError
from deepcross._settings import Settings
from deepcross._targets.label import LabelTarget
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.number import NumberTarget
from deepcross._targets.target import Target
from deepcross._targets.targets import Targets
from deepcross._world import ALONE, World

logger = logging.getLogger("deepcross")


class Schema(NamedTuple):
    """The outputs and the columns that some rows must have: a model's, or the training rows'."""

    targets: Targets
    columns: list[Column]

    @property
    def target(self) -> Target:
        return self.targets[0]

    @property
    def others(self) -> tuple[Target, ...]:
        return self.targets[1:]


class Source(Protocol):
    """Labelled rows that have yet to be opened: files, or the estimator's `X` and `y`."""

    @property
    def dialect(self) -> Dialect:
        """How to read text files, those of side tables included."""

    @property
    def digests(self) -> tuple[str, ...]:
        """The digest of each file."""

    def selected(self, settings: Settings, schema: Schema | None = None) -> Self:
        """The source with only the rows from the settings' `since` to their `until`."""

    def without(self, known_digests: Collection[str]) -> Self | None:
        """The source without copies and without known files. None if nothing is left."""

    def open(self, settings: Settings, schema: Schema | None = None) -> LabelledLog:
        """Open the rows. Without a `schema`, they bring their own columns and target."""


@dataclass
class FileSource:
    paths: Sequence[Listable]  # Files, folders and globs.
    dialect: Dialect
    label: str | None = None  # The first output's column, which a schema makes optional.
    is_number: bool = False  # Whether that is a target, and not a label.
    scratch: str = ""  # For the copies of a store's objects that hashing makes.
    world: World = ALONE  # The workers that share the files.

    @property
    def digests(self) -> tuple[str, ...]:
        hash_files(self._parts, self.scratch, self.world)
        return tuple(part.digest for part in self._parts)

    def selected(self, settings: Settings, schema: Schema | None = None) -> Self:
        if window := window_of(settings, schema.columns if schema else ()):
            parts = parts_in(
                window,
                self.paths,
                self.dialect,
                expected=self._expected(settings, schema),
                label=schema.target.column if schema else None,
                scratch=settings.scratch,
            )
        else:
            parts = self._parts
        if settings.partitions:  # Their values are then part of a file's digest.
            parts = [part.with_partition_columns() for part in parts]
        return replace(self, paths=parts, scratch=settings.scratch)

    def without(self, known_digests: Collection[str]) -> Self | None:
        kept: dict[str, Part] = {}
        for part, digest in zip(self._parts, self.digests, strict=True):
            name = part.file.name
            if digest in kept:
                logger.warning(f"skipping {name}: it is the same as {kept[digest].file.name}")
            elif not part.known_as.isdisjoint(known_digests):
                logger.warning(f"skipping {name}: the model has already been trained on it")
            else:
                kept[digest] = part
        return replace(self, paths=list(kept.values())) if kept else None

    def open(self, settings: Settings, schema: Schema | None = None) -> LabelledLog:
        target, *others = self._targets(settings, schema)
        expected = self._expected(settings, schema)
        log = open_log(
            self._parts,
            self.dialect,
            expected=expected,
            label=schema.target.column if schema else None,
            partitions=settings.partitions,
            scratch=settings.scratch,
            name=describe(self.paths),
            world=self.world,
        )
        if not schema:
            _check_unread_partitions(log, [*expected, *settings.features])
        return LabelledLog(log, target, others=tuple(others))

    @functools.cached_property
    def _parts(self) -> list[Part]:
        """Listed once, since the rows that are read must be those that are hashed."""
        return list_files(self.paths)

    def _expected(self, settings: Settings, schema: Schema | None) -> list[str]:
        if schema:
            return log_columns(schema.columns)
        named = [*settings.named_roles(), *settings.history_columns]
        return [self._targets(settings, None)[0].column, *(column for column, _, _ in named)]

    def _targets(self, settings: Settings, schema: Schema | None) -> Targets:
        return column_targets(self.label, self.is_number, settings, schema)


def column_targets(
    first: str | None, is_number: bool, settings: Settings, schema: Schema | None
) -> Targets:
    """The outputs of rows that hold them all as columns. A schema makes `first` optional."""
    if schema:
        target = schema.target
        if first and not names.is_among(first, [target.column]):
            what = "label" if schema.targets.is_one_label else "first output"
            raise DeepcrossError(
                f'the {what} of the model to go on from is "{target.column}", not "{first}".\n'
                "Give the column that name, or train a new model."
            )
        if not isinstance(target, LabelTarget):
            refuse_positive(settings)
        elif settings.positive:
            target = replace(target, label=Label(target.column, settings.positive))
        return Targets((target, *schema.others))
    if first is None:
        raise DeepcrossError(
            "train needs to know the column of clicks.\n"
            "Give it as --label COL, or a column of numbers to predict as --target COL."
        )
    others = further_targets(settings, first)
    if not is_number:
        return Targets(
            (LabelTarget(Label(first, settings.positive), may_be_empty=bool(others)), *others)
        )
    refuse_positive(settings)
    return Targets((NumberTarget(first), *others))


def refuse_positive(settings: Settings) -> None:
    """For rows whose first output is a number."""
    if settings.positive:
        raise DeepcrossError("a target has no classes.\nLeave out --positive.")


def further_targets(settings: Settings, first: str) -> tuple[Target, ...]:
    """The outputs that the settings name, but for the `first`."""
    named = [
        *(LabelTarget(Label(name), may_be_empty=True) for name in settings.label),
        *map(NumberTarget, settings.target),
    ]
    by_name = {names.fold(target.column): target for target in named}
    return tuple(target for name, target in by_name.items() if name != names.fold(first))


def _check_unread_partitions(log: Log, named: Sequence[str]) -> None:
    """Raise if a setting names a column that only --partitions would add."""
    for first in log.parts[:1]:  # A worker may have none.
        for name in named:
            if names.is_among(name, first.partition) and not names.is_among(name, log.columns):
                raise missing_column(name, log.columns, first.file.name)
