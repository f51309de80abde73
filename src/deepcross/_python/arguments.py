"""From the arguments of a call to settings, dialects, logs and events."""

import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import pyarrow as pa
from sklearn.utils import check_random_state

from deepcross._dataset.events import Events
from deepcross._dialect import Dialect
from deepcross._engine.torch_state import torch_defaults
from deepcross._errors import DeepcrossError, did_you_mean
from deepcross._keywords import advising_keywords
from deepcross._model.model import Model
from deepcross._pipeline.events import as_events, open_events, require_history
from deepcross._pipeline.frames import FrameSource, open_frame, within
from deepcross._pipeline.scoring import open_for, scoring_window, with_label
from deepcross._pipeline.sources import Schema
from deepcross._settings import Settings
from deepcross._targets.labelled import LabelledLog
from deepcross._threads import limit_library_threads

PathName = str | os.PathLike[str]
Joins = Sequence[Any] | None  # As the setting `join` takes them.
DialectOptions = Mapping[str, Any] | None  # The fields of a `Dialect`.


@contextmanager
def called_from_python(X: Any, settings: Settings, *, out: str = "out") -> Iterator[None]:
    """Word messages for Python, and keep the caller's libraries and our use of them apart.

    `out` is the keyword that stands for `--out` in this call.
    """
    columns = X.column_names if isinstance(X, pa.Table) else getattr(X, "columns", ())
    names = [name for name in columns if isinstance(name, str)]
    with (
        advising_keywords(names, out=out),
        limit_library_threads(settings.threads),
        torch_defaults(),
    ):
        yield


def read_settings(keywords: Mapping[str, Any]) -> Settings:
    """The settings that some keywords give, with `random_state` for the seed."""
    keywords = dict(keywords)
    if "seed" in keywords:
        raise DeepcrossError("in Python, the seed is called random_state.")
    seed = keywords.pop("random_state", None)
    if not isinstance(seed, numbers.Integral):
        seed = check_random_state(seed).randint(2**31 - 1)
    return Settings().updated(keywords | {"seed": seed})


def read_dialect(options: DialectOptions) -> Dialect:
    if not isinstance(options, Mapping | None):
        raise DeepcrossError(f'dialect takes a dict such as {{"delimiter": ";"}}, not {options!r}.')
    known = [each.name for each in fields(Dialect)]
    for key, value in (options or {}).items():
        if key not in known:
            raise DeepcrossError(f'dialect has no key "{key}". {did_you_mean(str(key), known)}')
        if value is not None and not isinstance(value, bool if key == "header" else str):
            wanted = "True or False" if key == "header" else "text"
            raise DeepcrossError(f'dialect\'s "{key}" must be {wanted}, not {value!r}.')
    return Dialect(**{key: value for key, value in (options or {}).items() if value is not None})


def paths_in(X: Any) -> list[str]:
    """The files, folders and globs that `X` names. There are none if it holds rows itself."""
    given = X if isinstance(X, list | tuple) else [X]
    return (
        list(map(os.fspath, given)) if all(isinstance(x, str | os.PathLike) for x in given) else []
    )


@dataclass(frozen=True, kw_only=True)
class RowReader:
    """Opens rows and events for the first model to score, and any others to be compared on."""

    models: Sequence[Model]
    dialect: Dialect
    given: Settings = field(default_factory=Settings)  # Its `partitions`, `since` and `until`.

    def open(self, X: Any, y: Any = None) -> LabelledLog:
        """`y` is the labels, or their column's name, or None for the model's own, if `X` has it."""
        model, is_column = self.models[0], y is None or isinstance(y, str)
        if paths := paths_in(X):
            if not is_column:
                raise labels_apart_from_files("y")
            return with_label(model, open_for(self.models, paths, self.dialect, self.given), y)
        if is_column:
            rows = with_label(model, open_frame(X, model.columns), y)
        else:
            rows = FrameSource(X, y).open(model.settings, Schema(model.targets, model.columns))
        return within(scoring_window(model, self.given), rows)

    def events(self, events: Any) -> Events | None:
        """Open paths, a table that has the label's column, or a pair `(X, y)`."""
        if not (isinstance(events, tuple) and len(events) == 2) or paths_in(events[0]):
            return open_events(self.models, events, self.dialect, partitions=self.given.partitions)
        require_history(self.models)
        X, y = events
        return [as_events(self.models[0], self.without_window().open(X, y))] if len(X) else []

    def without_window(self) -> Self:
        return replace(self, given=Settings(partitions=self.given.partitions))


def labels_apart_from_files(name: str) -> DeepcrossError:
    return DeepcrossError(
        f'files hold their own labels.\nGive {name} the name of their column, such as "click".'
    )
