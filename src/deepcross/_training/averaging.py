"""The average of a member's recent weights, and the best average so far."""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from deepcross._model.member import Member
from deepcross._training.tensor_file import AnyTensor, TensorFile, parts_of


class SavedMember:
    """A copy of a member in training. Its table is on disk, so memory holds only the live one."""

    def __init__(self, live: Member, scratch: str) -> None:
        self._live = live
        large = dict(live.named_buffers(recurse=False))
        self._files = {name: TensorFile(tensor, scratch) for name, tensor in large.items()}
        # The memo makes `deepcopy` put an empty tensor in the place of each large one.
        self._member = copy.deepcopy(live, {id(t): t.new_empty(0) for t in large.values()})

    def tensors(self) -> dict[str, AnyTensor]:
        """Views of its whole state, for a checkpoint to save or to fill."""
        return self._member.state_dict() | self._files

    def move_towards_live(self, share: float) -> None:
        """Move the weights that share of the way to the live member's."""
        for tensor, live in self._pairs:
            for rows, part in parts_of(tensor, write_back=True):
                part.lerp_(live[rows].cpu(), share)

    @functools.cached_property
    def _pairs(self) -> list[tuple[AnyTensor, torch.Tensor]]:
        """Each weight with the live member's, which stays in place once training has begun."""
        live = self._live.state_dict()
        return [(t, live[name]) for name, t in self.tensors().items() if t.dtype.is_floating_point]

    def copy_from(self, other: "SavedMember") -> None:
        for name, file in self._files.items():
            file.copy_from(other._files[name])
        self._member.network.load_state_dict(other._member.network.state_dict())

    @contextmanager
    def loaded(self) -> Iterator[Member]:
        """The member, for scoring. Its table changes places with the live one meanwhile."""
        table = self._member.table = self._live.table.cpu()
        self._files["table"].swap_with(table)
        yield self._member
        self._files["table"].swap_with(table)
        self._member.table = table.new_empty(0)

    def load_over_live(self) -> Member:
        """The member, once training is over. It takes over the live member's memory."""
        for name, file in self._files.items():
            tensor = self._live.get_buffer(name).cpu()
            for rows, part in file.parts():
                tensor[rows] = part
            setattr(self._member, name, tensor)
        return self._member
