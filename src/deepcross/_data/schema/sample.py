"""A random sample of each column of a log, from which its role is found."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepcross._data.batch import Batch, LogState
from deepcross._data.log import Log
from deepcross._data.readers.reader import Chunk
from deepcross._data.schema.value_counts import ValueCounts
from deepcross._data.values import cells
from deepcross._data.values.categories import to_categories
from deepcross._data.values.cells import BadCell
from deepcross._errors import DeepcrossError
from deepcross._progress import progress

SAMPLE_ROWS = 50_000  # A column's sample has up to twice this many cells.
_SAMPLE_CELLS = 4_000_000  # A wide log's samples have fewer, to bound their memory.
_SAMPLE_BYTES = 128 << 20  # So have those of columns with large cells.
# A sample of views would keep every batch that it points into in memory.
_PLAIN_TYPES = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}

Converted = TypeVar("Converted")


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Some of the filled cells of one column, in random order."""

    log: Log
    name: str
    arrays: list[pa.Array]  # One for each type that the cells came in. The longest is first.
    share: float  # The chance that each cell had of being sampled.
    rows: float  # How many rows the cells stand for, counting those in which the column is empty.
    is_whole_log: bool
    is_dictionary: bool  # Whether it came as a dictionary, as a pandas category does.
    first_batch: Batch  # To try a role on, so that most mistakes show before training.

    def convert(self, conversion: Callable[[pa.Array], Converted]) -> list[Converted]:
        """Convert each array. A cell that is refused is looked up in the log, to name its row."""
        try:
            return [conversion(array) for array in self.arrays]
        except BadCell as error:
            for batch in self.log.batches([self.name]):
                batch.convert(self.name, conversion)
            self.log.world.all_gather_object(None)  # The worker that has the row names it here.
            raise DeepcrossError(
                f'{self.log.source_of(self.name)}, column "{self.name}": {error}'
            ) from None

    def count_values(self) -> ValueCounts:
        """The distinct canonical values, and the count of each."""
        return ValueCounts.of(pa.chunked_array(self.convert(to_categories), pa.string()))


def take_samples(
    log: Log, columns: Sequence[str], *, labelled: bool, from_start_only: bool = False
) -> dict[str, Sample]:
    """Sample each column in one pass over the log, in which only sampled cells are looked at.

    With `from_start_only`, the pass ends once there are enough rows. Each worker samples its own
    share of the log, and all get the same merged samples.
    """
    wanted = min(SAMPLE_ROWS, _SAMPLE_CELLS // max(len(columns), 1))
    reservoirs = {name: _Reservoir() for name in columns}
    world = log.world
    rng = np.random.default_rng([0, world.rank])
    first_batch = None
    rows = 0
    read_to_end = True

    def batches() -> Iterator[Batch]:
        nonlocal read_to_end
        for batch in log.batches(columns, labelled=labelled):
            if from_start_only and rows >= wanted:
                read_to_end = False
                return
            yield batch

    with progress("Sampling") as advance:
        for batch in world.keeping_in_touch(batches()):
            first_batch = first_batch or batch
            draws = rng.random(len(batch))
            for name, reservoir in reservoirs.items():
                reservoir.add(batch.raw(name), draws)
                reservoir.halve_down_to(2 * wanted, rng)
            _limit_bytes(reservoirs.values(), rng)
            rows += len(batch)
            advance(len(batch))
    rows, read_to_end = world.sum(rows), all(world.all_gather_object(read_to_end))
    if not rows:
        raise DeepcrossError(f"{log.name} has only empty rows.\nGive a log with rows of data.")
    rng = world.broadcast_object(lambda: rng)
    merged = {}
    for name in list(reservoirs):
        merged[name], *others = world.all_gather_object(reservoirs.pop(name))
        for other in others:
            merged[name].merge(other, rng)
            merged[name].halve_down_to(2 * wanted, rng)
        _limit_bytes(merged.values(), rng)
    if first_batch is None:  # Another worker has all the rows.
        no_cells = [pa.array([], pa.string())] * len(columns)
        first_batch = Batch(log.name, columns, Chunk(0, no_cells, locate=str), LogState())
    return {
        name: Sample(
            log=log,
            name=name,
            arrays=reservoir.take_shuffled(rng),
            share=reservoir.share,
            rows=rows * reservoir.share,
            is_whole_log=read_to_end and reservoir.share == 1,
            is_dictionary=reservoir.is_dictionary,
            first_batch=first_batch,
        )
        for name, reservoir in merged.items()
    }


def _limit_bytes(reservoirs: Collection["_Reservoir"], rng: np.random.Generator) -> None:
    while sum(reservoir.nbytes for reservoir in reservoirs) > _SAMPLE_BYTES:
        max(reservoirs, key=lambda reservoir: reservoir.nbytes).halve(rng)


class _Reservoir:
    """Keeps each filled cell of a column with the chance `share`, wherever in the log it is."""

    def __init__(self) -> None:
        self.share = 1.0
        self.is_dictionary = False
        self.cells = self.nbytes = 0
        self._pieces: list[pa.Array] = []

    def add(self, array: pa.Array, draws: NDArray[np.float64]) -> None:
        """Keep the filled cells whose draw, a random number from 0 to 1, is below the share."""
        self.is_dictionary |= pa.types.is_dictionary(array.type)
        if pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type):
            array = array.cast(_PLAIN_TYPES[array.type])
        chosen = cells.unwrap(array.filter(draws < self.share) if self.share < 1 else array)
        self._keep(chosen.filter(_is_filled(chosen)))

    def merge(self, other: "_Reservoir", rng: np.random.Generator) -> None:
        """Take the cells of another, so that each cell of both has had the same chance."""
        while self.share != other.share:
            (self if self.share > other.share else other).halve(rng)
        self.is_dictionary |= other.is_dictionary
        for piece in other._take_pieces():
            self._keep(piece)

    def halve_down_to(self, cells: int, rng: np.random.Generator) -> None:
        while self.cells > cells:
            self.halve(rng)

    def halve(self, rng: np.random.Generator) -> None:
        self.share /= 2
        for piece in self._take_pieces():
            self._keep(piece.filter(rng.random(len(piece)) < 0.5))

    def take_shuffled(self, rng: np.random.Generator) -> list[pa.Array]:
        """Empty the reservoir into one array for each type, the longest first."""
        by_type: dict[pa.DataType, list[pa.Array]] = {}
        for piece in self._take_pieces():
            by_type.setdefault(piece.type, []).append(piece)
        arrays = sorted(map(pa.concat_arrays, by_type.values()), key=len, reverse=True)
        return [array.take(rng.permutation(len(array))) for array in arrays]

    def _keep(self, piece: pa.Array) -> None:
        if len(piece):
            self._pieces.append(piece)
            self.cells += len(piece)
            self.nbytes += piece.nbytes

    def _take_pieces(self) -> list[pa.Array]:
        pieces, self._pieces = self._pieces, []
        self.cells = self.nbytes = 0
        return pieces


def _is_filled(array: pa.Array) -> pa.BooleanArray:
    if cells.is_list(array.type):
        return pc.greater(pc.list_value_length(array), 0)
    if array.type in (pa.string(), pa.large_string()):
        return pc.not_equal(array, "")
    return pc.invert(array.is_null(nan_is_null=True))
