"""`inspect` and `tune`: the commands that need no fitted model, as functions."""

from typing import Any

from numpy.typing import ArrayLike

from deepcross._data.schema.describe import role_rows
from deepcross._errors import DeepcrossError
from deepcross._estimator import DCNClassifier, DCNRegressor, fitted_estimator
from deepcross._evaluation.tables import Table
from deepcross._extras import needing_extra
from deepcross._pipeline.inspection import inspect_log
from deepcross._python.arguments import (
    DialectOptions,
    PathName,
    called_from_python,
    read_dialect,
    read_settings,
)
from deepcross._python.display import DisplayedDict
from deepcross._python.sources import training_source, validation_source


def inspect(X: Any, y: str, *, dialect: DialectOptions = None, **settings: Any) -> dict[str, Any]:
    """The role that each column would have in training, and why: what ``inspect --json`` prints.

    ``X`` is a table or paths, and ``y`` names its label's column. The ``settings`` are the keywords
    of `DCNClassifier`.

    >>> import pyarrow as pa
    >>> found = inspect(pa.table({"click": [0, 1], "ad_id": [7, 8]}), "click")
    >>> [column["role"] for column in found["columns"]]
    ['label', 'categorical']
    """
    if not isinstance(y, str):
        raise DeepcrossError('inspect takes the name of the label\'s column, such as "click".')
    checked = read_settings({"random_state": 0} | settings)
    with called_from_python(X, checked):
        found = inspect_log(
            training_source(X, y, read_dialect(dialect), is_number=y in checked.target), checked
        )
    return DisplayedDict(found.as_json(), [Table(role_rows(found.columns), has_header=True)])


def tune(
    X: Any,
    y: ArrayLike | str,
    *,
    minutes: float = 10,
    X_val: Any = None,
    y_val: ArrayLike | str | None = None,
    out: PathName | None = None,
    dialect: DialectOptions = None,
    **settings: Any,
) -> DCNClassifier | DCNRegressor:
    """Search for better settings, and return the best model, fitted. `get_params` has its settings.

    The data is as in `DCNClassifier.fit`, and the search starts from the ``settings``, which are
    that class's keywords. If ``target`` lists ``y``, the result is a `DCNRegressor`.
    With ``out``, each model that is the best so far is saved to that folder.
    """
    with needing_extra("tune"):
        from deepcross import _tune

    start = read_settings(settings)
    is_number = isinstance(y, str) and y in start.target
    with called_from_python(X, start):
        options = read_dialect(dialect)
        train = training_source(X, y, options, is_number=is_number)
        valid = validation_source(X_val, y_val, y, options)
        best = fitted_estimator(_tune.tune(train, valid, start, minutes=minutes, out=out))
    best.join = start.join  # A model's settings hold no data frames.
    return best
