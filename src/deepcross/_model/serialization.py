"""A model as a JSON manifest and three data files, which a folder or a pickle then holds."""

import dataclasses
import json
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch
from torch import nn

from deepcross._data import Column, Label
from deepcross._dataset.metadata import TrainingMetadata
from deepcross._features.encoder import Encoder
from deepcross._features.fields import Field
from deepcross._features.keys import KeyIndex
from deepcross._features.numbers import NumberScale
from deepcross._features.sources import Source
from deepcross._features.target_stats import TargetStatistic
from deepcross._features.vocabulary import FIRST_ID, Vocabulary
from deepcross._metrics import Calibration, Metrics
from deepcross._model.member import Member
from deepcross._model.model import Model, ValidationResult
from deepcross._settings import Role, Settings

FORMAT, VERSION = "deepcross", 1


class SerializedModel(NamedTuple):
    manifest: dict[str, Any]
    contents: dict[str, bytes]  # The data files: "weights", "vocabularies" and "statistics".


def serialize(model: Model) -> SerializedModel:
    encoder = model.encoder
    contents = {
        "weights": safetensors.torch.save(nn.ModuleList(model.members).state_dict()),
        "vocabularies": to_parquet([_vocabulary_table(field) for field in encoder.fields]),
        "statistics": to_parquet([_statistic_table(statistic) for statistic in encoder.statistics]),
    }
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "label": dataclasses.asdict(model.label),
        "classes": model.classes,
        "columns": [dataclasses.asdict(column) for column in model.columns],
        "settings": dataclasses.asdict(model.settings.updated({"scratch": ""})),
        "fields": [
            field.source._asdict()
            | {"size": field.size, "ids": len(field.lines), "ranges": field.vocabulary.ranges}
            for field in encoder.fields
        ],
        "numbers": [dataclasses.asdict(scale) for scale in encoder.scales],
        "statistics": [
            {"columns": s.columns, "ids": len(s.totals), "nominal_rows": s.nominal_rows}
            for s in encoder.statistics
        ],
        "members": len(model.members),
        "calibration": dataclasses.asdict(model.calibration),
        "validation": dataclasses.asdict(model.validation),
        "history": [dataclasses.asdict(check) for check in model.history],
        "experience": dataclasses.asdict(model.metadata),
    }
    return SerializedModel(json.loads(json.dumps(manifest)), contents)


def _vocabulary_table(field: Field) -> pa.Table:
    """One row to an id. The first two, for unknown and missing, have no value."""
    values = pa.concat_arrays(
        [pa.nulls(FIRST_ID, field.vocabulary.values.type), field.vocabulary.values]
    )
    columns = {"text": pa.nulls(len(values), pa.string()), "number": pa.nulls(len(values), "f8")}
    columns[_value_column(field.source)] = values
    return pa.table(columns | {"count": field.vocabulary.counts, "line": field.lines})


def _value_column(source: Source) -> str:
    return "text" if source.is_text else "number"


def _statistic_table(statistic: TargetStatistic) -> pa.Table:
    """One row to an id. The first, whose key means nothing, holds the whole log's totals."""
    clicks, rows = statistic.totals.T
    return pa.table({"key": np.append(0, statistic.index.keys), "clicks": clicks, "rows": rows})


def to_parquet(tables: list[pa.Table]) -> bytes:
    sink = pa.BufferOutputStream()
    table = pa.concat_tables(tables) if tables else pa.table({})
    pq.write_table(table, sink, use_dictionary=False, write_statistics=False)
    return bytes(sink.getvalue())


def deserialize(serialized: SerializedModel) -> Model:
    manifest, contents = serialized
    fields, statistics = [], []
    for entry, table in _parts(manifest["fields"], contents["vocabularies"]):
        source = Source(entry["column"], Role(entry["role"]), entry["form"], entry["part"])
        values = table[_value_column(source)][FIRST_ID:].combine_chunks()
        vocabulary = Vocabulary(values, np.array(table["count"]), entry["ranges"])
        lines = np.array(table["line"], np.int32).clip(min=0)  # Kernels check no bounds.
        fields.append(Field(source, vocabulary, lines, entry["size"]))
    for entry, table in _parts(manifest["statistics"], contents["statistics"]):
        totals = np.column_stack([table["clicks"], table["rows"]])
        index = KeyIndex(np.array(table["key"])[1:])
        statistics.append(
            TargetStatistic(tuple(entry["columns"]), index, totals, entry["nominal_rows"])
        )
    scales = [
        NumberScale(**entry | {"edges": tuple(entry["edges"])}) for entry in manifest["numbers"]
    ]
    encoder = Encoder(fields, scales, statistics)
    settings = Settings().updated(manifest["settings"])

    with torch.device("meta"):  # Shapes only: the file gives the values.
        members = [Member(encoder, settings) for _ in range(manifest["members"])]
    nn.ModuleList(members).load_state_dict(safetensors.torch.load(contents["weights"]), assign=True)
    return Model(
        label=Label(manifest["label"]["name"], tuple(manifest["label"]["positive"])),
        columns=[Column(**entry | {"role": Role(entry["role"])}) for entry in manifest["columns"]],
        settings=settings,
        encoder=encoder,
        members=members,
        calibration=Calibration(**manifest["calibration"]),
        validation=Metrics(**manifest["validation"]),
        history=[ValidationResult(**entry) for entry in manifest["history"]],
        classes=tuple(manifest["classes"]),
        metadata=TrainingMetadata(
            **(seen := manifest["experience"]) | {"files": tuple(seen["files"])}
        ),
    )


def _parts(entries: list[dict[str, Any]], data: bytes) -> list[tuple[dict[str, Any], pa.Table]]:
    """Each entry with its rows of a Parquet file, in which they follow one another."""
    table = pq.ParquetFile(pa.BufferReader(data)).read()
    ends = np.cumsum([entry["ids"] for entry in entries])
    return [
        (entry, table[end - entry["ids"] : end]) for entry, end in zip(entries, ends, strict=True)
    ]
