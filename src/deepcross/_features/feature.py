"""What every kind of feature does, and the counting of its values. The kinds are in `kinds`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from deepcross._data import Batch, Column
from deepcross._features.buckets import Buckets
from deepcross._features.fields import Field
from deepcross._features.keys import text_keys
from deepcross._features.layout import DenseSlot
from deepcross._features.rows import ids_column, keys_column, map_items, values_column
from deepcross._features.vocabulary import Vocabulary, VocabularyBuilder
from deepcross._settings import Role, Settings
from deepcross._world import World


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Feature(ABC):
    """How one column of a log reaches the network: by embedded fields, a dense slot, or both.

    A feature is immutable. It starts untrained, from `create`. A `FeatureBuilder` then gives its
    fields their vocabularies, and `fit` learns whatever its dense slot needs.

    In every method, `rows` are encoded rows.
    """

    role: ClassVar[Role]

    column: str
    fields: tuple[Field, ...] = ()

    # Training and scoring

    @classmethod
    @abstractmethod
    def create(cls, column: Column, settings: Settings) -> Self:
        """The untrained feature of a column."""

    @abstractmethod
    def read(self, batch: Batch) -> dict[str, pa.Array]:
        """The canonical values of each field by its name, and of the dense slot by the column's."""

    def vocabulary_builder(self, field: Field, max_values: int) -> VocabularyBuilder:
        return VocabularyBuilder(field.vocabulary, max_values)

    def fit(self, rows: pa.RecordBatch) -> Self:
        """Fit the dense slot to a random sample of the training rows. An update skips this."""
        return self

    @property
    def dense_slot(self) -> DenseSlot | None:
        return None

    def fill(self, rows: pa.RecordBatch, out: np.ndarray, start: int) -> None:
        """Write the dense slot's numbers to `out`, from column `start`."""
        raise NotImplementedError

    def standardized(self) -> Self:
        """The feature as the large recipe reads it, from the same encoded rows."""
        return self

    @property
    def trend(self) -> np.ndarray | None:
        """Weights for the dense slot's inputs, whose sum is then linear in the column's value."""
        return None

    # Checks and reports

    @abstractmethod
    def is_missing(self, rows: pa.RecordBatch) -> np.ndarray:
        """Which rows have no value."""

    def is_unknown(self, rows: pa.RecordBatch, *, are_training_rows: bool) -> np.ndarray:
        """Which rows hold a value that no other training row has, where that is a sign of drift."""
        return np.zeros(len(rows), bool)

    def groupings(self, rows: pa.RecordBatch) -> list[np.ndarray]:
        """Ways to group the rows by this column alone, each as a key for every row."""
        return [field.ids(rows).to_numpy() for field in self.fields]

    def dense_keys(self, rows: pa.RecordBatch) -> list[np.ndarray]:
        """The dense slot's part in the hash of a row. Stored models hold such hashes."""
        return []

    @abstractmethod
    def buckets(self, rows: pa.RecordBatch) -> Buckets:
        """The rows in a few groups of similar values."""

    # Storage

    def state(self) -> dict[str, Any]:
        """What the manifest keeps beside the column and the fields. Its keys are the format."""
        return {}

    @classmethod
    def from_state(cls, column: str, fields: tuple[Field, ...], state: Mapping[str, Any]) -> Self:
        return cls(column=column, fields=fields)

    # The same for every kind

    @property
    def encoded_columns(self) -> list[str]:
        """The columns of the encoded rows that come from this feature."""
        columns = [ids_column(field.name) for field in self.fields]
        return [*columns, values_column(self.column)] if self.dense_slot else columns

    def values(self, rows: pa.RecordBatch) -> pa.Array:
        """The dense slot's values, as `read` gave them."""
        return rows[values_column(self.column)]

    def read_keys(self, batch: Batch) -> dict[str, pa.Array]:
        """The values of a raw batch, with each text replaced by its hash key."""
        values = self.read(batch)
        for field in self.fields:
            if field.vocabulary.holds_text:
                values[field.name] = map_items(values[field.name], text_keys)
        return {keys_column(name): array for name, array in values.items()}

    def encode(self, keys: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """From the result of `read_keys` to the `encoded_columns`."""
        encoded = {
            ids_column(field.name): field.encode(keys[keys_column(field.name)])
            for field in self.fields
        }
        if self.dense_slot:
            encoded[values_column(self.column)] = keys[keys_column(self.column)]
        return encoded


class FeatureBuilder:
    """Counts the values of a feature's fields. Their earlier counts are kept, times `decay`."""

    def __init__(self, feature: Feature, *, max_values: int, decay: float, world: World) -> None:
        def known(vocabulary: Vocabulary) -> Vocabulary:
            """The earlier counts go into the workers' sum once."""
            if world.is_leader:
                return vocabulary.decayed(decay)
            return Vocabulary.empty(vocabulary.values.type)

        self._feature = feature
        self._world = world
        self._builders = {
            field: feature.vocabulary_builder(
                replace(field, vocabulary=known(field.vocabulary)), max_values
            )
            for field in feature.fields
        }

    def update(self, batch: Batch) -> dict[str, pa.Array]:
        """Count a raw batch, and return what `Feature.read_keys` would."""
        values = self._feature.read(batch)
        for field, builder in self._builders.items():
            keys = map_items(values[field.name], builder.add)
            if field.vocabulary.holds_text:
                values[field.name] = keys
        return {keys_column(name): array for name, array in values.items()}

    def finish(self) -> Feature:
        """The feature with the vocabularies of all workers. New values have no embeddings yet."""
        for field, own in self._builders.items():
            self._builders[field], *others = self._world.all_gather_object(own)
            for other in others:
                self._builders[field].merge(other)
        fields = (field.with_vocabulary(b.build()) for field, b in self._builders.items())
        return replace(self._feature, fields=tuple(fields))

    @property
    def has_dropped_text(self) -> bool:
        """Whether `max_values` cut a vocabulary of texts. One of numbers is expected to be cut."""
        return any(
            builder.has_dropped and field.vocabulary.holds_text
            for field, builder in self._builders.items()
        )
