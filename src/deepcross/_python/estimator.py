"""The pipeline as a scikit-learn estimator."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from deepcross import _evaluation
from deepcross._engine.torch_state import torch_defaults
from deepcross._errors import DeepcrossError
from deepcross._evaluation import plain
from deepcross._evaluation.gate import read_range
from deepcross._evaluation.tables import evaluation_tables
from deepcross._explain.explanation import Explanation
from deepcross._explain.source import check_y, output_index, rows_to_explain
from deepcross._extras import needing_extra
from deepcross._keywords import reword
from deepcross._model import folder, pickle_v1, serialization
from deepcross._model.model import Model, ValidationResult
from deepcross._pipeline import scoring
from deepcross._pipeline.frames import are_positions, input_names
from deepcross._python.arguments import (
    DialectOptions,
    Joins,
    PathName,
    RowReader,
    called_from_python,
    paths_in,
    read_dialect,
    read_settings,
)
from deepcross._python.display import DisplayedDict, model_html
from deepcross._python.fitting import fit_model
from deepcross._python.sources import training_source, validation_source
from deepcross._python.weights import WeightColumn
from deepcross._settings import Settings, UncheckedSettings
from deepcross._stores import locate, size_of


@dataclass(kw_only=True, eq=False, repr=False)
class DCN(BaseEstimator, UncheckedSettings):  # type: ignore[misc]
    """What `DCNClassifier` and `DCNRegressor` share. They differ in their first output."""

    _first_is_number: ClassVar[bool]

    random_state: int | np.random.RandomState | None = None

    def fit(
        self,
        X: Any,
        y: ArrayLike | str | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | str | None = None,
        sample_weight_val: ArrayLike | None = None,
        init_model: "DCN | PathName | None" = None,
        checkpoint: PathName | None = None,
        resume: bool = False,
        callback: Callable[[dict[str, Any]], object] | None = None,
        dialect: DialectOptions = None,
    ) -> Self:
        """Train, stopping early on ``X_val`` and ``y_val``, or else on rows held out of ``X``.

        ``y`` is the first output's values, or the name of their column in ``X``.
        ``init_model`` is a fitted estimator or a model folder to go on from, and is left as it is.
        ``checkpoint`` is a file for the progress, from which a stopped fit goes on with ``resume``.
        ``callback`` gets each validation check, as ``history_`` will hold it.
        """
        settings, previous = self._settings(), _model_of(init_model)
        if previous and previous.targets.starts_with_label == self._first_is_number:
            other = "DCNClassifier" if self._first_is_number else "DCNRegressor"
            raise DeepcrossError(f"init_model is a {other}.\nGo on from it with that class.")

        def on_validation(result: ValidationResult) -> None:
            if callback:
                callback(self._check_as_dict(result))

        with called_from_python(X, settings, out="checkpoint"):
            weights = None
            if sample_weight is not None or sample_weight_val is not None:
                weights = WeightColumn.beside(X, previous)
                settings = weights.named_in(settings)
                X, X_val = weights.add_to_both(X, sample_weight, X_val, sample_weight_val)
            options = read_dialect(dialect)
            model = fit_model(
                training_source(
                    X, y, options, is_update=previous is not None, is_number=self._first_is_number
                ),
                validation_source(X_val, y_val, y, options),
                settings,
                init_model=previous,
                checkpoint_path=None if checkpoint is None else locate(checkpoint),
                resume=resume,
                on_validation=on_validation,
            )
        return self._set_model(weights.forget(model) if weights else model)

    def predict_outputs(
        self,
        X: Any,
        *,
        events: Any = None,
        join: Joins = None,
        partitions: bool = False,
        since: str = "",
        until: str = "",
        dialect: DialectOptions = None,
    ) -> dict[str, np.ndarray]:
        """Each output's scores, under the names that the command ``predict`` gives them.

        ``events`` are labelled rows since training, for a model with ``user`` or ``item``: a table
        that has the label's column, a pair ``(X, y)``, or the paths of files or folders.
        ``join`` lists fresher copies of the model's side tables. With ``since`` or ``until``, only
        the rows of that window are scored.
        """
        model = self._scoring_model(join, dialect)
        with called_from_python(X, model.settings):
            given = Settings(partitions=partitions, since=since, until=until)
            reader = RowReader(models=[model], dialect=read_dialect(dialect), given=given)
            scored = model.scores(reader.open(X).log, events=reader.events(events))
            scores = np.concatenate([own for _, own in scored])
        return dict(zip(model.targets.output_names, scores.T, strict=True))

    def evaluate(
        self,
        X: Any,
        y: ArrayLike | str | None = None,
        *,
        by: Iterable[str] = (),
        group: str | None = None,
        top: int | None = None,
        against: "DCN | PathName | None" = None,
        against_column: str | None = None,
        calibration: Sequence[float] | None = None,
        negative_rate: float = 1.0,
        allow_seen: bool = False,
        events: Any = None,
        join: Joins = None,
        partitions: bool = False,
        since: str = "",
        until: str = "",
        dialect: DialectOptions = None,
    ) -> dict[str, Any]:
        """Measure the model on rows whose clicks are known: what ``evaluate --json`` prints.

        ``y`` is as in `fit`, and is by default the column that held the label in training. Each
        keyword is the command's flag of that name. With ``against``, ``against_column`` or
        ``calibration`` it is a gate, and the result's ``failed`` lists the checks that failed.
        The figures are the first output's, and with several, ``outputs`` has each one's.
        """
        model, other = self._scoring_model(join, dialect), _model_of(against)
        models = [model, other] if other else [model]
        with called_from_python(X, model.settings):
            given = Settings(
                negative_rate=negative_rate,
                allow_seen=allow_seen,
                partitions=partitions,
                since=since,
                until=until,
            )
            reader = RowReader(models=models, dialect=read_dialect(dialect), given=given)
            rows = reader.open(X, y)
            evaluation = _evaluation.evaluate(
                model,
                rows,
                by=[by] if isinstance(by, str) else list(map(str, by)),
                group=group,
                top=top,
                negative_rate=given.negative_rate,
                allow_seen=given.allow_seen,
                against=other,
                against_column=against_column,
                calibration=None if calibration is None else read_range(calibration),
                files=rows.log.files_by_digest(),
                events=scoring.with_label_of(rows, reader.events(events)),
            )
        name = "the other model" if isinstance(against, DCN) else against
        tables = evaluation_tables(evaluation, baseline_name=str(name or against_column))
        return DisplayedDict(plain.as_json(evaluation), tables)

    def explain(
        self,
        X: Any,
        y: ArrayLike | str | None = None,
        *,
        output: str | None = None,
        events: Any = None,
        join: Joins = None,
        partitions: bool = False,
        since: str = "",
        until: str = "",
        dialect: DialectOptions = None,
    ) -> Explanation:
        """The crosses that the model uses on these rows, which are best not its training rows.

        With labels, each cross is tested against them, and the report shows observed rates. Files
        bring their own, and a table has those of ``y``, which is as in `fit`.
        ``output`` names the label or target to explain, by default the first. As in `fit`, any
        other has its true values in a column of ``X``. The other keywords are those of
        `predict_outputs`. By default, the labelled rows are the events.
        """
        model = self._scoring_model(join, dialect)
        with called_from_python(X, model.settings):
            given = Settings(partitions=partitions, since=since, until=until)
            reader = RowReader(models=[model], dialect=read_dialect(dialect), given=given)
            index, rows = output_index(model, output), reader.open(X, y)
            check_y(model, rows, y, index)
            reads_columns = index > 0 or bool(paths_in(X))
            has_first = y is not None or (reads_columns and scoring.has_labels(rows))
            if events is None and has_first and model.encoder.history:
                events = rows.log.parts or (X, y)
            opened_events = scoring.with_label_of(rows, reader.events(events))

            def encode_later(X: Any) -> list[pa.RecordBatch]:
                with called_from_python(X, model.settings):
                    log = reader.without_window().open(X).log
                    batches = model.encoded(log, events=opened_events)
                    return [encoded for _, encoded in batches]

            source = rows_to_explain(model, rows, index, has_first=has_first)
            explanation = Explanation(
                model,
                (encoded for _, encoded in model.encoded(source, events=opened_events)),
                encode_later,
                output=output,
                files=rows.log.files_by_digest(),
            )
        explanation.notes = [reword(note) for note in explanation.notes]
        return explanation

    def export(
        self,
        path: PathName,
        *,
        quantize: bool = False,
        join: Joins = None,
        dialect: DialectOptions = None,
    ) -> dict[str, Any]:
        """Write one ONNX file that scores raw values. ``quantize`` stores the embeddings in int8.

        The result's ``difference`` is the largest between the file's scores and the model's.
        """
        model = self._scoring_model(join, dialect)
        with needing_extra("export"):
            from deepcross._export import file

        with called_from_python(None, model.settings, out="path"):
            difference = file.export(model, path, int8=quantize)
        return {"path": str(path), "bytes": size_of(locate(path)), "difference": difference}

    def save(self, path: PathName) -> None:
        """Write the model folder that `load` and the command line read."""
        check_is_fitted(self)
        folder.save(self._model, path)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """A notebook shows a fitted model's figures and columns, in place of its many settings."""
        if not hasattr(self, "_model"):
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": repr(self), "text/html": model_html(repr(self), self._model)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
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
        fields = dataclasses.fields(DCN)
        return read_settings({field.name: getattr(self, field.name) for field in fields})

    def _scoring_model(self, join: Joins, dialect: DialectOptions) -> Model:
        """The fitted model, with any fresher tables, and the `threads` that are set now."""
        check_is_fitted(self)
        model = self._model
        if join is not None:
            with called_from_python(None, model.settings):
                model = model.with_tables(join, read_dialect(dialect))
        if self.threads == model.settings.threads:
            return model
        return dataclasses.replace(
            model, settings=model.settings.updated({"threads": self.threads})
        )

    def _check_as_dict(self, result: ValidationResult) -> dict[str, Any]:
        if self._first_is_number:
            return {"epoch": result.epoch, "loss": result.log_loss}
        return dataclasses.asdict(result)

    def _set_model(self, model: Model) -> Self:
        """Take a trained model, and set the attributes that scikit-learn expects of one."""
        features = input_names(model.columns)
        self._model = model
        self.n_features_in_ = len(features)
        self.roles_ = {column.name: str(column.role) for column in model.columns}
        figures = {name: dataclasses.asdict(own) for name, own in model.validations.items()}
        for own in figures.values():
            del own["calibration"]  # It means nothing on the rows that fitted it.
        several = {"outputs": figures} if len(figures) > 1 else {}
        self.validation_ = figures[model.target.column] | several
        self.history_ = list(map(self._check_as_dict, model.history))
        if not are_positions(features):
            self.feature_names_in_ = np.array(features, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self


def _model_of(given: DCN | PathName | None) -> Model | None:
    if isinstance(given, DCN):
        check_is_fitted(given)
        return given._model
    return None if given is None else folder.load(given)
