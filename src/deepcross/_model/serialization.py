"""A model as a JSON manifest and its data files, which a folder or a pickle then holds.

Every stored name is spelled out here or in `manifest`, so renaming an attribute changes no format.
"""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch

from deepcross._checks.row_sample import RowSample
from deepcross._data import Column, column_with_role
from deepcross._dataset.metadata import RunRecord, TrainingMetadata
from deepcross._engine.projection import Heads
from deepcross._features.encoder import Encoder
from deepcross._features.fields import Field
from deepcross._features.history import stored
from deepcross._features.history.feature import HistoryFeature
from deepcross._features.history.measures import measures_of
from deepcross._features.keys import KeyIndex
from deepcross._features.kinds import KINDS
from deepcross._features.positions import Positions
from deepcross._features.target_stats import TargetStatistic
from deepcross._features.vocabulary import FIRST_ID, Vocabulary
from deepcross._model import manifest as schema
from deepcross._model import stored_outputs
from deepcross._model.member import Member
from deepcross._model.model import Model, ValidationResult
from deepcross._settings import Recipe, Role, Settings
from deepcross._tables import stored as stored_tables


class SerializedModel(NamedTuple):
    manifest: schema.Json
    # "weights", "vocabularies" and "statistics". Since version 2 also "seen", and any
    # "counters" and "tables".
    contents: dict[str, bytes]


def serialize(model: Model) -> SerializedModel:
    contents = {
        "weights": safetensors.torch.save(_weights(model.members)),
        "vocabularies": to_parquet([_vocabulary_table(f) for f in model.encoder.fields.values()]),
        "statistics": to_parquet([_statistic_table(s) for s in model.encoder.statistics]),
        "seen": to_parquet([_seen_table(model.metadata.seen)]),
    }
    if model.encoder.history:
        contents["counters"] = stored.to_bytes(model.encoder.history)
    if model.tables:
        contents["tables"] = stored_tables.to_bytes(model.tables)
    return SerializedModel(msgspec.to_builtins(_manifest(model)), contents)


def weights_digest(model: Model) -> str:
    """The digest in the name of the model's weights file, which identifies the model."""
    return digest(safetensors.torch.save(_weights(model.members)))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def deserialize(serialized: SerializedModel) -> Model:
    manifest = schema.parse(serialized.manifest)
    settings = Settings().updated(manifest.settings)
    columns = [Column(c.name, c.role, c.reason, c.form, c.table) for c in manifest.columns]
    encoder = _restore_encoder(manifest, serialized.contents)
    if position := column_with_role(columns, Role.position):
        encoder = dataclasses.replace(encoder, positions=Positions(position, manifest.slots))
    heads = Heads(len(manifest.outputs), len(encoder.positions or ()))
    weights = safetensors.torch.load(serialized.contents["weights"])
    members = [
        _restore_member(number, weights, encoder, settings, recipe, heads)
        for number, recipe in zip(range(manifest.members), manifest.member_recipes, strict=True)
    ]
    for member, weight in zip(members, manifest.member_weights, strict=True):
        member.weight = weight
    has_tables = any(column.table for column in manifest.columns)
    experience = manifest.experience
    targets, validations = stored_outputs.from_entries(manifest.outputs)
    return Model(
        targets=targets,
        columns=columns,
        settings=settings,
        encoder=encoder,
        tables=stored_tables.from_bytes(serialized.contents["tables"]) if has_tables else (),
        members=members,
        validations=validations,
        validation_loss=manifest.validation_loss,
        history=[ValidationResult(h.epoch, h.log_loss, h.auc) for h in manifest.history],
        metadata=TrainingMetadata(
            rows=experience.rows,
            file_digests=experience.files,
            runs=tuple(map(_restore_run, manifest.runs)),
            seen=_restore_seen(serialized.contents.get("seen")),
            version_1_hashes=experience.marks,
            latest_period=experience.latest,
            half_life=experience.half_life,
            unit_weight=experience.mean_weight,
            click_weight=experience.click_weight,
            impression_weight=experience.impression_weight,
            drift_baseline=experience.usual,
        ),
    )


def to_parquet(tables: Sequence[pa.Table]) -> bytes:
    """One file with the rows of all the tables, in order."""
    sink = pa.BufferOutputStream()
    table = pa.concat_tables(tables) if tables else pa.table({})
    pq.write_table(table, sink, use_dictionary=False, write_statistics=False)
    return bytes(sink.getvalue())


def _from_parquet(data: bytes, lengths: Sequence[int]) -> Iterator[pa.Table]:
    table = pq.ParquetFile(pa.BufferReader(data)).read()
    start = 0
    for length in lengths:
        yield table[start : start + length]
        start += length


def _manifest(model: Model) -> schema.Manifest:
    encoder, metadata = model.encoder, model.metadata
    return schema.Manifest(
        outputs=list(map(stored_outputs.to_entry, model.targets, model.validations.values())),
        slots=encoder.positions.slots if encoder.positions else (),
        columns=[
            schema.ColumnEntry(c.name, c.role, c.reason, c.form, c.table) for c in model.columns
        ],
        # The scratch folder is a path on the machine that trained the model.
        settings=dataclasses.asdict(model.settings.updated({"scratch": ""})),
        features=[schema.FeatureEntry(f.column, f.role, f.state()) for f in encoder.features],
        fields=[_field_entry(field) for field in encoder.fields.values()],
        statistics=[
            schema.StatisticEntry(s.fields, len(s.totals), float(s.nominal_rows), s.output)
            for s in encoder.statistics
        ],
        history_scalings=[feature.scaling.tolist() for feature in encoder.history_features],
        members=len(model.members),
        member_weights=[member.weight for member in model.members],
        member_recipes=[member.recipe for member in model.members],
        validation_loss=model.validation_loss,
        history=[schema.HistoryEntry(h.epoch, h.log_loss, h.auc) for h in model.history],
        experience=schema.ExperienceEntry(
            rows=metadata.rows,
            files=metadata.file_digests,
            marks=metadata.version_1_hashes,
            latest=metadata.latest_period,
            half_life=metadata.half_life,
            mean_weight=metadata.unit_weight,
            click_weight=metadata.click_weight,
            impression_weight=metadata.impression_weight,
            usual=metadata.drift_baseline,
        ),
        runs=list(map(_run_entry, metadata.runs)),
    )


def _run_entry(run: RunRecord) -> schema.RunEntry:
    return schema.RunEntry(
        parent=run.parent,
        source=run.source,
        files=run.file_digests,
        content=run.content_digest,
        rows=run.rows,
        click_rate=run.click_rate,
        time_range=run.time_range,
    )


def _restore_run(entry: schema.RunEntry) -> RunRecord:
    return RunRecord(
        parent=entry.parent,
        source=entry.source,
        file_digests=entry.files,
        content_digest=entry.content,
        rows=entry.rows,
        click_rate=entry.click_rate,
        time_range=entry.time_range,
    )


def _seen_table(seen: RowSample) -> pa.Table:
    return pa.table({"key": seen.keys, "rows": seen.rows, "clicks": seen.clicks})


def _restore_seen(data: bytes | None) -> RowSample:
    if data is None:
        return RowSample()
    table = pq.ParquetFile(pa.BufferReader(data)).read()
    return RowSample(
        keys=np.array(table["key"]), rows=np.array(table["rows"]), clicks=np.array(table["clicks"])
    )


def _restore_encoder(manifest: schema.Manifest, contents: dict[str, bytes]) -> Encoder:
    tables = _from_parquet(contents["vocabularies"], [entry.ids for entry in manifest.fields])
    fields: dict[str, list[Field]] = {entry.column: [] for entry in manifest.features}
    for entry, table in zip(manifest.fields, tables, strict=True):
        fields[entry.column].append(_restore_field(entry, table))
    features = [
        KINDS[entry.role].from_state(entry.column, tuple(fields[entry.column]), entry.state)
        for entry in manifest.features
    ]
    tables = _from_parquet(contents["statistics"], [entry.ids for entry in manifest.statistics])
    statistics = list(map(_restore_statistic, manifest.statistics, tables))
    if not manifest.history_scalings:
        return Encoder(features, statistics)
    history = stored.from_bytes(contents["counters"])
    history_features = [
        HistoryFeature(measure=measure, scaling=np.reshape(scaling, (4, measure.size)).astype("f4"))
        for measure, scaling in zip(
            measures_of(history.spec), manifest.history_scalings, strict=True
        )
    ]
    return Encoder(features, statistics, history, history_features)


def _field_entry(field: Field) -> schema.FieldEntry:
    return schema.FieldEntry(
        column=field.column,
        part=field.part,
        pooled=field.pooled,
        values="text" if field.vocabulary.holds_text else "number",
        size=field.size,
        ids=len(field.vocabulary),
        ranges=field.vocabulary.bins,
    )


def _vocabulary_table(field: Field) -> pa.Table:
    """One row to an id. The first two, for unknown and missing, have no value."""
    vocabulary = field.vocabulary
    values = pa.concat_arrays([pa.nulls(FIRST_ID, vocabulary.values.type), vocabulary.values])
    return pa.table(
        {
            "text": values if vocabulary.holds_text else pa.nulls(len(values), pa.string()),
            "number": pa.nulls(len(values), pa.float64()) if vocabulary.holds_text else values,
            "count": vocabulary.counts,
            "line": field.embedding_rows,
        }
    )


def _restore_field(entry: schema.FieldEntry, table: pa.Table) -> Field:
    values = table[entry.values][FIRST_ID:].combine_chunks()
    return Field(
        column=entry.column,
        part=entry.part,
        pooled=entry.pooled,
        vocabulary=Vocabulary(values, np.array(table["count"]), bins=entry.ranges),
        embedding_rows=np.array(table["line"], np.int32).clip(min=0),  # Kernels check no bounds.
        size=entry.size,
    )


def _statistic_table(statistic: TargetStatistic) -> pa.Table:
    """One row to an id. The first, whose key means nothing, holds the whole log's totals."""
    clicks, rows = statistic.totals.T
    return pa.table({"key": np.append(0, statistic.index.keys), "clicks": clicks, "rows": rows})


def _restore_statistic(entry: schema.StatisticEntry, table: pa.Table) -> TargetStatistic:
    return TargetStatistic(
        fields=entry.columns,
        index=KeyIndex(np.array(table["key"])[1:]),
        totals=np.column_stack([table["clicks"], table["rows"]]),
        nominal_rows=entry.nominal_rows,
        output=entry.output,
    )


def _weights(members: Sequence[Member]) -> dict[str, torch.Tensor]:
    weights = {}
    for number, member in enumerate(members):
        weights[f"{number}.table"] = member.table
        weights[f"{number}.squares"] = member.adagrad_sum
        weights.update(member.network.state_dict(prefix=f"{number}.network."))
    return weights


def _restore_member(
    number: int,
    weights: dict[str, torch.Tensor],
    encoder: Encoder,
    settings: Settings,
    recipe: Recipe,
    heads: Heads,
) -> Member:
    prefix = f"{number}."
    state = {name.removeprefix(prefix): t for name, t in weights.items() if name.startswith(prefix)}
    state["adagrad_sum"] = state.pop("squares")
    with torch.device("meta"):  # Shapes only: the file gives the values.
        member = Member(encoder.for_recipe(recipe).layout, settings, recipe, heads)
    member.load_state_dict(state, assign=True)
    return member
