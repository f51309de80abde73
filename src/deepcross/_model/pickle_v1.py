"""Open estimators that were pickled with format version 1.

Those pickles hold the model's objects, under the private class names of that release. Later ones
hold what a model folder holds. This module keeps the old names loadable, and turns the old objects
into the contents of a version 1 folder, which is then upgraded like any other.
"""

import importlib
import json
import sys
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import safetensors.torch

from deepcross._model.serialization import SerializedModel, to_parquet
from deepcross._settings import Role

_CLASSES = {
    "deepcross._data.guess": ["Role"],
    "deepcross._data.labels": ["Label"],
    "deepcross._data.roles": ["Column"],
    "deepcross._features.encoder": ["Encoder"],
    "deepcross._features.experience": ["Experience"],
    "deepcross._features.fields": ["Field"],
    "deepcross._features.keys": ["KeyIndex"],
    "deepcross._features.numbers": ["NumberScale"],
    "deepcross._features.sources": ["Source"],
    "deepcross._features.statistics": ["Statistic"],
    "deepcross._features.vocabulary": ["Vocabulary"],
    "deepcross._metrics.calibration": ["Calibration"],
    "deepcross._metrics.tally": ["Figures"],
    "deepcross._model.member": ["Member"],
    "deepcross._model.model": ["Check", "Model"],
    "deepcross._settings": ["Settings"],
}


class _Placeholder:
    """Stands for a class that no longer exists, and keeps the attributes that the pickle sets."""


class _Source(NamedTuple):
    column: str
    role: Role
    form: str
    part: str


def register_old_classes() -> None:
    """Give pickle a stand-in for each old class that has since been moved or renamed."""
    for module_name, class_names in _CLASSES.items():
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError:
            module = sys.modules[module_name] = ModuleType(module_name)
        for name in class_names:
            if not hasattr(module, name):
                setattr(module, name, {"Role": Role, "Source": _Source}.get(name, _Placeholder))


def serialize(unpickled: object) -> SerializedModel:
    """What version 1 would have saved for an unpickled model."""
    model = _attributes(unpickled)
    encoder = _attributes(model.encoder)
    fields = [_attributes(field) for field in encoder.fields]
    statistics = [_attributes(statistic) for statistic in encoder.statistics]
    manifest = {
        "format": "deepcross",
        "version": 1,
        "label": vars(model.label),
        "classes": model.classes,
        "columns": [vars(column) for column in model.columns],
        "settings": vars(model.settings),
        "fields": [_field_entry(field) for field in fields],
        "numbers": [vars(scale) for scale in encoder.scales],
        "statistics": [
            {"columns": s.columns, "ids": len(s.totals), "nominal_rows": s.nominal_rows}
            for s in statistics
        ],
        "members": len(model.members),
        "calibration": vars(model.calibration),
        "validation": vars(model.validation),
        "history": [vars(check) for check in model.history],
        "experience": vars(model.experience),
    }
    weights: dict[str, Any] = {}
    for number, member in enumerate(map(_attributes, model.members)):
        weights |= {f"{number}.{name}": tensor for name, tensor in member._buffers.items()}
        weights |= member._modules["network"].state_dict(prefix=f"{number}.network.")
    contents = {
        "weights": safetensors.torch.save(weights),
        "vocabularies": to_parquet([_vocabulary_table(field) for field in fields]),
        "statistics": to_parquet([_statistic_table(statistic) for statistic in statistics]),
    }
    return SerializedModel(json.loads(json.dumps(manifest)), contents)


def _attributes(unpickled: object) -> SimpleNamespace:
    """Only what the pickle set. Today's class of that name may have properties that hide it."""
    return SimpleNamespace(**vars(unpickled))


def _field_entry(field: SimpleNamespace) -> dict[str, Any]:
    ranges = _attributes(field.vocabulary).ranges
    return {**field.source._asdict(), "size": field.size, "ids": len(field.lines), "ranges": ranges}


def _vocabulary_table(field: SimpleNamespace) -> pa.Table:
    vocabulary = _attributes(field.vocabulary)
    values = pa.concat_arrays([pa.nulls(2, vocabulary.values.type), vocabulary.values])
    columns = {"text": pa.nulls(len(values), pa.string()), "number": pa.nulls(len(values), "f8")}
    columns["text" if values.type == pa.string() else "number"] = values
    return pa.table(columns | {"count": vocabulary.counts, "line": field.lines})


def _statistic_table(statistic: SimpleNamespace) -> pa.Table:
    index = _attributes(statistic.index)
    keys = np.append(0, index._keys[1 : index._size + 1])
    return pa.table({"key": keys, "clicks": statistic.totals[:, 0], "rows": statistic.totals[:, 1]})
