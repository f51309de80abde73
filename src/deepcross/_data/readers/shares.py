"""Which worker reads which file."""

from collections.abc import Sequence
from typing import NamedTuple

from deepcross._data.readers.files import File
from deepcross._errors import DeepcrossError
from deepcross._world import World


class Share(NamedTuple):
    """A worker's rows of a file: one of the equal parts of each chunk."""

    file_number: int  # Among the log's files.
    part: int
    parts: int


def own_shares(files: Sequence[File], world: World) -> list[Share]:
    """This worker's shares, in the order of the files."""
    listings = world.all_gather_object([(file.location.name, file.size) for file in files])
    if any(listing != listings[0] for listing in listings):
        raise different_jobs()
    readers = assign_readers([file.size for file in files], world.world_size)
    return [
        Share(number, ranks.index(world.rank), len(ranks))
        for number, ranks in enumerate(readers)
        if world.rank in ranks
    ]


def assign_readers(sizes: Sequence[int], world_size: int) -> list[list[int]]:
    """The ranks that read each file. The largest go first, each to those with least to read.

    A file has one reader, unless it is as large as several workers' even shares.

    >>> assign_readers([5, 9, 3], 2), assign_readers([10, 30], 4)
    ([[1], [0], [1]], [[3], [0, 1, 2]])
    """
    even_share = max(sum(sizes), 1) / world_size
    loads = [0.0] * world_size
    readers: list[list[int]] = [[] for _ in sizes]
    for number in sorted(range(len(sizes)), key=lambda number: -sizes[number]):
        count = max(1, round(sizes[number] / even_share))
        readers[number] = sorted(range(world_size), key=loads.__getitem__)[:count]
        for rank in readers[number]:
            loads[rank] += sizes[number] / count
    return readers


def different_jobs() -> DeepcrossError:
    return DeepcrossError(
        "the workers were given different data or settings.\n"
        "Give each the same command and all the files: it takes its own share of them."
    )
