"""Where the rows of a job come from."""

import functools
import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

from deepcross._data import Column, Label, log_columns, names, open_log
from deepcross._data.readers.paths import digest, list_files
from deepcross._data.readers.versions import FileVersion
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

    def without(self, known_digests: Collection[str]) -> Self | None:
        """The source without copies and without known files. None if nothing is left."""

    def open(self, settings: Settings, schema: Schema | None = None) -> LabelledLog:
        """Open the rows. Without a `schema`, they bring their own columns and target."""


@dataclass
class FileSource:
    paths: Sequence[str | os.PathLike[str]]  # Files, folders and globs.
    dialect: Dialect
    label: str | None = None  # The label's column, which a schema makes optional.

    @functools.cached_property
    def digests(self) -> tuple[str, ...]:
        return tuple(map(digest, list_files(self.paths)))

    def without(self, known_digests: Collection[str]) -> Self | None:
        files: dict[str, FileVersion] = {}
        for path in list_files(self.paths):
            version = FileVersion(path)  # The rows that are read must be those that are hashed.
            file_digest = digest(path)
            if file_digest in files:
                logger.warning(f"skipping {path}: it is the same as {files[file_digest].path}")
            elif file_digest in known_digests:
                logger.warning(f"skipping {path}: the model has already been trained on it")
            else:
                files[file_digest] = version
        if not files:
            return None
        remaining = replace(self, paths=list(files.values()))
        remaining.digests = tuple(files)  # This spares reading the files once more.
        return remaining

    def open(self, settings: Settings, schema: Schema | None = None) -> LabelledLog:
        if schema:
            return self._open_with_schema(settings, schema)
        if self.label is None:
            raise DeepcrossError(
                "train needs to know the column of clicks.\nGive it as --label COL."
            )
        named = [*settings.named_roles(), *settings.history_columns]
        expected = [self.label, *(column for column, _, _ in named)]
        log = open_log(self.paths, self.dialect, expected=expected)
        return LabelledLog(log, Target(Label(self.label, settings.positive)))

    def _open_with_schema(self, settings: Settings, schema: Schema) -> LabelledLog:
        label = schema.target.label
        if self.label and not names.match([self.label], [label.name]):
            raise DeepcrossError(
                f'the label of the model to go on from is "{label.name}", not "{self.label}".\n'
                "Give the column that name, or train a new model."
            )
        expected = log_columns(schema.columns)
        log = open_log(self.paths, self.dialect, expected=expected, label=label.name)
        label = Label(label.name, settings.positive or label.positive)
        return LabelledLog(log, replace(schema.target, label=label))
