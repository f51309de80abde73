"""The pipeline as a scikit-learn classifier."""

import dataclasses
import logging
import numbers
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from deepcross import _pipeline
from deepcross._data import Batch, Column, Label, Log, find_roles, names, open_log
from deepcross._data.readers.frames import Frame
from deepcross._dataset.labelled import LabelledLog
from deepcross._errors import DeepcrossError
from deepcross._explain.explanation import Explanation
from deepcross._features.rows import LABEL
from deepcross._model import folder, pickle_v1, serialization
from deepcross._model.model import Model
from deepcross._settings import Role, Settings, UncheckedSettings
from deepcross._training.inherit import inherited

logger = logging.getLogger("deepcross")

# Pickle imports this module before it looks up the classes inside an estimator.
pickle_v1.register_old_classes()


@dataclass(kw_only=True, eq=False, repr=False)
class DCNClassifier(ClassifierMixin, BaseEstimator, UncheckedSettings):  # type: ignore[misc]
    """A Deep & Cross Network for two classes, on raw columns of any kind.

    It takes every setting of the TOML file as a keyword, with ``random_state`` for the seed.
    ``X`` is a pandas, Polars or Arrow table, whose columns are matched by name, or a 2-D array,
    whose columns are ``c0``, ``c1`` and so on. Nothing needs encoding, scaling or filling in.

    Once fitted, it has ``classes_``, ``n_features_in_``, ``feature_names_in_`` (if the columns had
    names), ``roles_`` (each column's role), ``validation_`` (figures on the validation rows) and
    ``history_`` (those figures at each check).

    >>> import pyarrow as pa
    >>> X, y = pa.table({"ad": ["shoes", "loans"] * 200}), ["yes", "no"] * 200
    >>> model = DCNClassifier(members=1, epochs=5, random_state=0).fit(X, y)
    >>> model.predict(X[:2]).tolist()
    ['yes', 'no']
    """

    random_state: int | np.random.RandomState | None = None

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        init_model: "DCNClassifier | str | os.PathLike[str] | None" = None,
        callback: Callable[[dict[str, Any]], object] | None = None,
    ) -> Self:
        """Train, stopping early on ``X_val`` and ``y_val``, or else on rows held out of ``X``.

        ``init_model`` is a fitted estimator or a model folder to go on from, and is left as it is.
        ``callback`` gets each check's ``epoch``, ``log_loss`` and ``auc``, as a dict.
        """
        if (X_val is None) != (y_val is None):
            raise DeepcrossError("X_val and y_val go together. Give both, or neither.")
        settings, X, older = self._settings(), _checked(X), _model_of(init_model)
        if older:
            settings, columns = inherited(older, settings)
            log, target = _log(X, _features(columns)), _Target(older.label, older.classes)
        else:
            log = Log((frame := Frame(X)).name, [frame], ())
            target = _Target.find(y, _label_name(y, log.columns), settings.positive)
        train = target.attach(log, len(X), y, "y")
        columns = columns if older else _columns(log, target.label, settings)
        job = _pipeline.Job(target.label, columns, train, older=older)
        if y_val is not None:
            log = _log(X_val := _checked(X_val), _features(columns))
            job = dataclasses.replace(job, valid=target.attach(log, len(X_val), y_val, "y_val"))
        if callback:
            job = dataclasses.replace(job, on_check=lambda c: callback(dataclasses.asdict(c)))
        model = _pipeline.train(job, settings)
        return self._adopt(dataclasses.replace(model, classes=target.classes))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities of shape ``(n, 2)``, in the order of ``classes_``."""
        check_is_fitted(self)
        scored = self._model.scores(_log(_checked(X), _features(self._model.columns)))
        click = np.concatenate([probabilities for _, probabilities in scored])
        both = np.column_stack([1 - click, click])
        return both[:, np.argsort(np.array(self._model.classes))]

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class of each row. Clicks are rare, so `predict_proba` usually says more."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def explain(self, X: Any, y: ArrayLike | None = None) -> Explanation:
        """The crosses that the model uses on these rows, which are best not its training rows.

        With ``y``, each cross is tested against the labels, and the report shows observed rates.
        """
        check_is_fitted(self)
        model, X = self._model, _checked(X)

        def encode(X: Any, y: ArrayLike | None = None) -> Iterator[pa.RecordBatch]:
            log = _log(X := _checked(X), _features(model.columns))
            target = _Target(model.label, model.classes)
            source = None if y is None else target.attach(log, len(X), y, "y")
            for batch, rows in model.encoded(log):
                yield rows.append_column(LABEL, pa.array(source.labels(batch))) if source else rows

        return Explanation(model, encode(X, y), encode)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model folder that `load` and the command line read."""
        check_is_fitted(self)
        folder.save(self._model, Path(path))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model in its versioned format, and so names no private class."""
        state = dict(super().__getstate__())
        if model := state.pop("_model", None):
            state["_manifest"], state["_contents"] = serialization.serialize(model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_model" in state:
            state["_manifest"], state["_contents"] = pickle_v1.serialize(state["_model"])
        if "_manifest" in state:
            stored = serialization.SerializedModel(state.pop("_manifest"), state.pop("_contents"))
            state["_model"] = serialization.deserialize(stored)
        super().__setstate__(state)

    def _settings(self) -> Settings:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        choices = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(UncheckedSettings)
        }
        return Settings().updated(choices | {"seed": seed})

    def _adopt(self, model: Model) -> Self:
        features = _features(model.columns)
        self._model = model
        self.classes_ = np.sort(np.array(model.classes))
        self.n_features_in_ = len(features)
        self.roles_ = {column.name: str(column.role) for column in model.columns}
        self.validation_ = dataclasses.asdict(model.validation)
        del self.validation_["calibration"]  # It means nothing on the rows that fitted it.
        self.history_ = list(map(dataclasses.asdict, model.history))
        if not _are_positions(features):
            self.feature_names_in_ = np.array(features, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self


def load(path: str | os.PathLike[str]) -> DCNClassifier:
    """The fitted estimator in a folder that `DCNClassifier.save` or the command line wrote."""
    model = folder.load(Path(path))
    choices = dataclasses.asdict(model.settings)
    return DCNClassifier(random_state=choices.pop("seed"), **choices)._adopt(model)


def _model_of(given: DCNClassifier | str | os.PathLike[str] | None) -> Model | None:
    if isinstance(given, DCNClassifier):
        check_is_fitted(given)
        return given._model
    return None if given is None else folder.load(Path(given))


@dataclass(frozen=True)
class _Target:
    """The two classes, a non-click and then a click, and the label that reads them from a file."""

    label: Label
    classes: tuple[object, ...]

    @classmethod
    def find(cls, y: ArrayLike, name: str, positive: tuple[str, ...]) -> Self:
        values = np.unique(_flat(y, "y", warn=True)).tolist()
        if len(values) != 2:
            fault = "y has one class, and training needs two."
            if len(values) > 2:
                fault = f"Only binary classification is supported, and y has {len(values)} classes."
            raise DeepcrossError(f"{fault} Give a y with two, such as y = rating >= 4.")
        if not all(isinstance(value, str | int | float) for value in values):
            raise DeepcrossError(f"y must hold text, numbers or booleans, not {values[0]!r}.")
        label = Label(name, positive)
        clicks = _read_as(label, values)
        if sum(clicks) != 1 and not positive:  # As in scikit-learn, the greater is the positive.
            label = Label(name, (str(values[1]),))
            clicks = _read_as(label, values)
        if sum(clicks) != 1:
            raise DeepcrossError(
                f"positive={list(label.positive)} must match one of y's classes, {values}, and "
                "not the other. Letter case and surrounding spaces do not count."
            )
        return cls(label, tuple(values if clicks[1] else reversed(values)))

    def attach(self, log: Log, rows: int, y: ArrayLike, name: str) -> LabelledLog:
        """The log, with each batch's labels taken from `y` in turn."""
        values = _flat(y, name)
        if len(values) != rows:
            raise DeepcrossError(f"{name} has {len(values):,} labels for {rows:,} rows.")
        if strangers := set(np.unique(values).tolist()) - set(self.classes):
            raise DeepcrossError(f"{name} holds {min(strangers)!r}, which is not a class of y.")
        clicks, end = (values == self.classes[1]).astype(np.float32), 0

        def labels(batch: Batch) -> np.ndarray:
            nonlocal end
            start = end % rows
            end = start + len(batch)
            return np.asarray(clicks[start:end])

        return LabelledLog(log, None, labels)


def _flat(y: ArrayLike, name: str, *, warn: bool = False) -> np.ndarray:
    values: np.ndarray = column_or_1d(y, warn=warn)
    if values.dtype == object:
        try:
            missing = pa.array(values, from_pandas=True).null_count
        except pa.ArrowException:
            raise DeepcrossError(f"{name} mixes types. Give labels of one type.") from None
        if missing:
            raise DeepcrossError(f"{name} has missing labels. Drop those rows.")
        values = np.array(values.tolist())
    check_classification_targets(values)
    return values


def _read_as(label: Label, values: list[object]) -> list[float]:
    """What the command line would make of these labels in a file; nothing, if it would refuse."""
    [batch] = open_log(pa.table({"y": values})).batches(["y"])
    try:
        return list(batch.labels(dataclasses.replace(label, name="y")))
    except DeepcrossError:
        return []


def _label_name(y: ArrayLike, columns: Sequence[str]) -> str:
    """The column that `deepcross evaluate` will look for."""
    if isinstance(name := getattr(y, "name", None), str) and name.strip():
        return name.strip()
    name = "label"
    while name in columns:
        name += "_"
    return name


def _columns(log: Log, label: Label, settings: Settings) -> list[Column]:
    leak = [label.name] if label.name in log.columns else []
    if leak:
        logger.warning(f'leaving out X\'s column "{label.name}", since y has the same name')
    roles = settings.updated({"ignore": [*settings.ignore, *leak]}).named_roles()
    columns = find_roles(log, None, roles)
    return [
        Column(label.name, Role.label, "given as y"),
        *(c for c in columns if c.name not in leak),
    ]


def _features(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns if column.role is not Role.label]


def _checked(X: Any) -> Any:
    """A table as it is, and anything else as a 2-D array."""
    if hasattr(X, "columns"):
        return X
    if isinstance(X, list | tuple):  # NumPy would give all the cells one type, and round long ids.
        X = np.array(X, dtype=object)
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def _log(X: Any, features: list[str]) -> Log:
    """Rows for a model of those features: by name where both sides have names, else by position."""
    frame = Frame(X)
    have_names = not _are_positions(frame.columns) and not _are_positions(features)
    if isinstance(X, np.ndarray) or not (have_names or set(features) <= set(frame.columns)):
        if len(frame.columns) != len(features):
            raise DeepcrossError(
                f"X has {len(frame.columns)} features, but DCNClassifier is expecting "
                f"{len(features)} features as input."
            )
        frame.columns = features
    return Log(frame.name, [frame], features)


def _are_positions(columns: Sequence[str]) -> bool:
    """Whether these are the numbers that NumPy's and pandas' columns get in place of names."""
    return list(columns) in (names.numbered(len(columns)), list(map(str, range(len(columns)))))
