"""The pipeline as a scikit-learn classifier."""

import dataclasses
import numbers
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from deepcross._dataset.events import Events
from deepcross._dialect import Dialect
from deepcross._engine.torch_state import torch_defaults
from deepcross._errors import DeepcrossError
from deepcross._explain.explanation import Explanation
from deepcross._keywords import advising_keywords, reword
from deepcross._model import folder, pickle_v1, serialization
from deepcross._model.model import Model, ValidationResult
from deepcross._pipeline import training
from deepcross._pipeline.events import as_events, open_events, require_history
from deepcross._pipeline.frames import FrameSource, are_positions, input_names, open_frame
from deepcross._pipeline.job import prepare
from deepcross._pipeline.sources import Schema
from deepcross._settings import Role, Settings, UncheckedSettings
from deepcross._threads import limit_library_threads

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
        settings, previous = self._settings(), _model_of(init_model)

        def on_validation(result: ValidationResult) -> None:
            if callback:
                callback(dataclasses.asdict(result))

        with _called_from_python(X, settings):
            valid = None if y_val is None else FrameSource(X_val, y_val, "y_val")
            job = prepare(FrameSource(X, y), valid, settings, init_model=previous)
            assert job is not None  # Rows in memory are never skipped as known.
            return self._set_model(training.train(job, on_validation=on_validation))

    def predict_proba(self, X: Any, *, events: Any = None) -> np.ndarray:
        """Calibrated probabilities of shape ``(n, 2)``, in the order of ``classes_``.

        ``events`` are labelled rows since training, for a model with ``user`` or ``item``: a table
        that has the label's column, a pair ``(X, y)``, or the paths of files or folders.
        """
        model = self._scoring_model()
        with _called_from_python(X, model.settings):
            scored = model.scores(open_frame(X, model.columns), events=_events(model, events))
            positive = np.concatenate([scores for _, scores in scored])
        both = np.column_stack([1 - positive, positive])
        return both[:, np.argsort(np.array(self._model.target.classes))]

    def predict(self, X: Any, *, events: Any = None) -> np.ndarray:
        """The likelier class of each row. Clicks are rare, so `predict_proba` usually says more."""
        likelier = self.predict_proba(X, events=events).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def explain(self, X: Any, y: ArrayLike | None = None, *, events: Any = None) -> Explanation:
        """The crosses that the model uses on these rows, which are best not its training rows.

        With ``y``, each cross is tested against the labels, and the report shows observed rates.
        ``events`` are as in `predict_proba`. By default they are ``X`` and ``y``.
        """
        model = self._scoring_model()
        if events is None and y is not None and model.encoder.history:
            events = X, y

        def encode(X: Any, y: ArrayLike | None = None) -> Iterator[pa.RecordBatch]:
            log = open_frame(X, model.columns)
            # A total is no single click or non-click.
            if y is None or model.column_in(log, Role.impressions):
                batches = model.encoded(log, events=_events(model, events))
            else:
                schema = Schema(model.target, model.columns)
                source = FrameSource(X, y).open(model.settings, schema)
                batches = model.encoded(source, events=_events(model, events))
            return (rows for _, rows in batches)

        def encode_later(X: Any) -> list[pa.RecordBatch]:
            with _called_from_python(X, model.settings):
                return list(encode(X))

        with _called_from_python(X, model.settings):
            explanation = Explanation(model, encode(X, y), encode_later)
        explanation.notes = [reword(note) for note in explanation.notes]
        return explanation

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

    @torch_defaults()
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
        parameters = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(UncheckedSettings)
        }
        return Settings().updated(parameters | {"seed": seed})

    def _scoring_model(self) -> Model:
        """The fitted model, with the `threads` that the estimator has now."""
        check_is_fitted(self)
        settings = self._model.settings
        if self.threads == settings.threads:
            return self._model
        return dataclasses.replace(
            self._model, settings=settings.updated({"threads": self.threads})
        )

    def _set_model(self, model: Model) -> Self:
        """Take a trained model, and set the attributes that scikit-learn expects of one."""
        features = input_names(model.columns)
        self._model = model
        self.classes_ = np.sort(np.array(model.target.classes))
        self.n_features_in_ = len(features)
        self.roles_ = {column.name: str(column.role) for column in model.columns}
        self.validation_ = dataclasses.asdict(model.validation)
        del self.validation_["calibration"]  # It means nothing on the rows that fitted it.
        self.history_ = list(map(dataclasses.asdict, model.history))
        if not are_positions(features):
            self.feature_names_in_ = np.array(features, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self


def load(path: str | os.PathLike[str]) -> DCNClassifier:
    """The fitted estimator in a folder that `DCNClassifier.save` or the command line wrote."""
    model = folder.load(Path(path))
    parameters = dataclasses.asdict(model.settings)
    return DCNClassifier(random_state=parameters.pop("seed"), **parameters)._set_model(model)


@contextmanager
def _called_from_python(X: Any, settings: Settings) -> Iterator[None]:
    """Word messages for Python, and keep the caller's libraries and our use of them apart."""
    columns = X.column_names if isinstance(X, pa.Table) else getattr(X, "columns", ())
    names = [name for name in columns if isinstance(name, str)]
    with advising_keywords(names), limit_library_threads(settings.threads), torch_defaults():
        yield


def _events(model: Model, given: Any) -> Events | None:
    if not (isinstance(given, tuple) and len(given) == 2) or isinstance(given[0], str | Path):
        return open_events([model], given, Dialect())
    require_history([model])
    X, y = given
    schema = Schema(model.target, model.columns)
    return [as_events(model, FrameSource(X, y).open(model.settings, schema))] if len(X) else []


def _model_of(given: DCNClassifier | str | os.PathLike[str] | None) -> Model | None:
    if isinstance(given, DCNClassifier):
        check_is_fitted(given)
        return given._model
    return None if given is None else folder.load(Path(given))
