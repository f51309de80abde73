"""A tensor that stays on disk, and passes through memory a part at a time."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from types import EllipsisType

import torch

from deepcross._files import scratch_parent

PART_BYTES = 2**21


class TensorFile:
    """It is read and written without a memory map, since mapped pages would stay resident."""

    def __init__(self, initial: torch.Tensor, scratch: str) -> None:
        self.shape, self.dtype = initial.shape, initial.dtype
        self._part_rows = max(1, PART_BYTES // (self.shape[1:].numel() * self.dtype.itemsize))
        self._file = tempfile.TemporaryFile(dir=scratch_parent(scratch))  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(initial.cpu().numpy().data)

    def parts(self, *, write_back: bool = False) -> Iterator[tuple[slice, torch.Tensor]]:
        """Yield each range of rows with its values, which last until the next are asked for.

        `write_back` keeps the caller's changes.
        """
        self._file.seek(0)
        buffer = torch.empty(self._part_rows, *self.shape[1:], dtype=self.dtype, device="cpu")
        for start in range(0, self.shape[0], self._part_rows):
            stop, position = min(start + self._part_rows, self.shape[0]), self._file.tell()
            part = buffer[: stop - start]
            self._file.readinto(part.numpy().data)
            yield slice(start, stop), part
            if write_back:
                self._file.seek(position)
                self._file.write(part.numpy().data)

    def copy_from(self, other: "TensorFile") -> None:
        self._file.seek(0)
        other._file.seek(0)
        shutil.copyfileobj(other._file, self._file, PART_BYTES)

    def swap_with(self, tensor: torch.Tensor) -> None:
        items = tensor.numpy()
        for rows, part in self.parts(write_back=True):
            items[rows], part.numpy()[:] = part.numpy(), items[rows].copy()


AnyTensor = torch.Tensor | TensorFile


def parts_of(
    tensor: AnyTensor, *, write_back: bool = False
) -> Iterable[tuple[slice | EllipsisType, torch.Tensor]]:
    """As `TensorFile.parts`. A tensor in memory is its own one part."""
    return (
        tensor.parts(write_back=write_back) if isinstance(tensor, TensorFile) else [(..., tensor)]
    )
