"""Click-through-rate prediction with Deep & Cross Networks."""

from typing import TYPE_CHECKING

from deepcross._errors import DeepcrossError

__all__ = [
    "DCNClassifier",
    "DCNRegressor",
    "DeepcrossError",
    "__version__",
    "inspect",
    "load",
    "predict_spark",
    "tune",
]

if TYPE_CHECKING:
    from deepcross._estimator import DCNClassifier, DCNRegressor, load
    from deepcross._functions import inspect, tune
    from deepcross._spark import predict_spark

    __version__: str
else:
    # Torch and scikit-learn take seconds to import, so each name waits until it is asked for.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            from importlib.metadata import version

            return version("deepcross")
        if name in ("DCNClassifier", "DCNRegressor", "load"):
            from deepcross import _estimator

            return getattr(_estimator, name)
        if name in ("inspect", "tune"):
            from deepcross import _functions

            return getattr(_functions, name)
        if name == "predict_spark":
            from deepcross._spark import predict_spark

            return predict_spark
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
