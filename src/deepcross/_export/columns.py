"""Several inputs as one vector, so that one node serves them all and reads a shared value once."""

from collections.abc import Sequence

from deepcross._export.graph import Value

OUT_OF_RANGE = 2**31  # As a step between indices.


class Columns:
    """The places of the values when some vectors, each of n values or one, are laid end to end."""

    def __init__(self, vectors: Sequence[Value]) -> None:
        self._graph = graph = vectors[0].graph
        self._count = len(vectors)
        self._lengths = graph.join([vector.length() for vector in vectors], axis=0).reshape(-1, 1)
        rows = self._lengths.op("ReduceMax", keepdims=0)
        self._rows = graph.op("Range", 0, rows, 1)
        # With any length but n or 1 the run fails, and does not read the next vector's values.
        steps = self._lengths.op("Equal", rows).where(1, (self._lengths - 1) * OUT_OF_RANGE)
        self._places = self._lengths.op("CumSum", 0, exclusive=1) + steps * self._rows

    def numbers(self) -> Value:
        """For each of the joined values, the number of its vector."""
        return self._rows.op("Less", self._lengths).op("NonZero").rows(0)

    def spread(self, joined: Value) -> Value:
        """From a result for each of the joined values to a matrix of `(vectors, n)`."""
        return joined.take(self._places, self._count)

    def stack(self, vectors: Sequence[Value]) -> Value:
        """Likewise, from a result for each vector."""
        return self.spread(self._graph.join(vectors, axis=0))
