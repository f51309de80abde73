"""The scikit-learn classifier and regressor. Pickles name this module, so they must stay here."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from deepcross._model import folder, pickle_v1
from deepcross._model.model import Model
from deepcross._python.arguments import PathName
from deepcross._python.estimator import DCN
from deepcross._targets.label import LabelTarget

# Pickle imports this module before it looks up the classes inside an estimator.
pickle_v1.register_old_classes()


@dataclass(kw_only=True, eq=False, repr=False)
class DCNClassifier(ClassifierMixin, DCN):  # type: ignore[misc]
    """A Deep & Cross Network for two classes, on raw columns of any kind.

    It takes every setting of the TOML file as a keyword, with ``random_state`` for the seed.
    ``X`` is a pandas, Polars or Arrow table, whose columns are matched by name, or a 2-D array,
    whose columns are ``c0``, ``c1`` and so on. Nothing needs encoding, scaling or filling in.
    ``X`` may also be the path of a file, folder or glob, or a list of them, and is then streamed.
    ``dialect`` says how text files are written, as in ``{"delimiter": ";", "header": False}``.

    Once fitted, it has ``classes_``, ``n_features_in_``, ``feature_names_in_`` (if the columns had
    names), ``roles_`` (each column's role), ``validation_`` (figures on the validation rows) and
    ``history_`` (those figures at each check).

    >>> import pyarrow as pa
    >>> X, y = pa.table({"ad": ["shoes", "loans"] * 200}), ["yes", "no"] * 200
    >>> model = DCNClassifier(members=1, epochs=5, random_state=0).fit(X, y)
    >>> model.predict(X[:2]).tolist()
    ['yes', 'no']
    """

    _first_is_number = False

    def predict_proba(self, X: Any, **options: Any) -> np.ndarray:
        """The first label's calibrated probabilities, ``(n, 2)``, in the order of ``classes_``.

        It takes the keywords of `predict_outputs`.
        """
        positive, *_ = self.predict_outputs(X, **options).values()
        return np.column_stack([1 - positive, positive])[:, np.argsort(_classes(self._model))]

    def predict(self, X: Any, **options: Any) -> np.ndarray:
        """The likelier class of each row. Clicks are rare, so `predict_proba` usually says more."""
        likelier = self.predict_proba(X, **options).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _set_model(self, model: Model) -> Self:
        self.classes_ = np.sort(_classes(model))
        return super()._set_model(model)


@dataclass(kw_only=True, eq=False, repr=False)
class DCNRegressor(RegressorMixin, DCN):  # type: ignore[misc]
    """A Deep & Cross Network for a number, which may be skewed or mostly zero.

    It predicts the mean, in the number's own units. Its keywords, its data and its other methods
    are those of `DCNClassifier`.

    >>> import pyarrow as pa
    >>> X, y = pa.table({"ad": ["shoes", "cars"] * 200}), [10.0, 30.0] * 200
    >>> DCNRegressor(members=1, epochs=5, random_state=0).fit(X, y).predict(X[:2]).round(-1)
    array([10., 30.])
    """

    _first_is_number = True

    def predict(self, X: Any, **options: Any) -> np.ndarray:
        """The first target's mean for each row. It takes the keywords of `predict_outputs`."""
        first, *_ = self.predict_outputs(X, **options).values()
        return first


def load(path: PathName) -> DCNClassifier | DCNRegressor:
    """The fitted estimator in a folder that `save` or the command line wrote."""
    return fitted_estimator(folder.load(path))


def fitted_estimator(model: Model) -> DCNClassifier | DCNRegressor:
    """An estimator that holds a model, and has its settings as parameters."""
    parameters = dataclasses.asdict(model.settings)
    kind = DCNClassifier if model.targets.starts_with_label else DCNRegressor
    return kind(random_state=parameters.pop("seed"), **parameters)._set_model(model)


def _classes(model: Model) -> np.ndarray:
    """The negative and the positive class."""
    assert isinstance(model.target, LabelTarget)
    return np.array(model.target.classes)
