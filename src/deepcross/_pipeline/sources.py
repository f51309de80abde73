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
from deepcross._targets.labelled import LabelledLog
from deepcross._targets.target import Target

logger = logging.getLogger("deepcross")


class Schema(NamedTuple):
    """The target and the columns that some rows must have: a model's, or the training rows'."""

    target: Target
    columns: list[Column]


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
    label: str | None = None  # The label's column, which a schema makes optional.
    scratch: str = ""  # For the copies of a store's objects that hashing makes.

    @property
    def digests(self) -> tuple[str, ...]:
        hash_files(self._parts, self.scratch)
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
        target = self._target(settings, schema)
        expected = self._expected(settings, schema)
        log = open_log(
            self._parts,
            self.dialect,
            expected=expected,
            label=schema.target.column if schema else None,
            partitions=settings.partitions,
            scratch=settings.scratch,
            name=describe(self.paths),
        )
        if not schema:
            _check_unread_partitions(log, [*expected, *settings.features])
        return LabelledLog(log, target)

    @functools.cached_property
    def _parts(self) -> list[Part]:
        """Listed once, since the rows that are read must be those that are hashed."""
        return list_files(self.paths)

    def _expected(self, settings: Settings, schema: Schema | None) -> list[str]:
        if schema:
            return log_columns(schema.columns)
        named = [*settings.named_roles(), *settings.history_columns]
        return [self._target(settings, None).column, *(column for column, _, _ in named)]

    def _target(self, settings: Settings, schema: Schema | None) -> Target:
        if not schema:
            if self.label is None:
                raise DeepcrossError(
                    "train needs to know the column of clicks.\nGive it as --label COL."
                )
            return Target(Label(self.label, settings.positive))
        label = schema.target.label
        if self.label and not names.match([self.label], [label.name]):
            raise DeepcrossError(
                f'the label of the model to go on from is "{label.name}", not "{self.label}".\n'
                "Give the column that name, or train a new model."
            )
        return replace(schema.target, label=Label(label.name, settings.positive or label.positive))


def _check_unread_partitions(log: Log, named: Sequence[str]) -> None:
    """Raise if a setting names a column that only --partitions would add."""
    first = log.parts[0]
    for name in named:
        if names.is_among(name, first.partition) and not names.is_among(name, log.columns):
            raise missing_column(name, log.columns, first.file.name)
