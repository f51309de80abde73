"""The embedding table's share of a step, in torch operations: the lookups, and row-wise Adagrad.

No shape here depends on a value on the device, so a GPU never waits for the host.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deepcross._features.layout import Inputs
from deepcross._model.member import Member
from deepcross._training.plan import TableRates

FIXED_POINT = 2.0**32  # The scale of the integers in `_scatter_sum`.


class Lookups(NamedTuple):
    """The table rows that a batch reads."""

    single_rows: Tensor  # (batch size, slots that are not pooled)
    item_rows: Tensor  # For each item of the batch's lists: its table row,
    item_lists: Tensor  # the number of its list,
    item_shares: Tensor  # and its share of that list's mean.


def batch_lookups(inputs: Inputs, indices: np.ndarray) -> list[np.ndarray]:
    """The fields of `Lookups` for those rows.

    The items are padded to a power of two with items of no share, so that few shapes occur.
    """
    starts = inputs.list_bounds[:, indices].T.ravel()
    lengths = inputs.list_bounds[:, indices + 1].T.ravel() - starts
    lists = np.repeat(np.arange(len(lengths)), lengths)
    positions = np.arange(len(lists)) + (starts - (np.cumsum(lengths) - lengths))[lists]
    size = 1 << (len(lists) - 1).bit_length() if len(lists) else 0
    shares = np.zeros(size, np.float32)
    shares[: len(lists)] = 1 / lengths[lists]
    item_rows = np.resize(inputs.list_rows[positions], size)
    return [inputs.single_rows.take(indices, axis=0), item_rows, np.resize(lists, size), shares]


class TorchTable:
    """Reads and updates a member's table, by the rule in `optimizers`."""

    def __init__(self, member: Member, rates: TableRates) -> None:
        self._member, self._rates = member, rates
        table, slots = member.table, member.layout.embeddings
        self.updated_at = table.new_zeros(len(table), dtype=torch.float64)  # In epochs.
        self._one_lookup = table.new_zeros(len(table), dtype=torch.int32)
        sizes = torch.from_numpy(np.diff(member.layout.starts))
        counts = torch.tensor([slot.num_embeddings for slot in slots], dtype=torch.int64)
        self._row_sizes = sizes.float().repeat_interleave(counts).to(table.device)
        # Embeddings are looked up at the table's full width. Narrower ones leave columns unused.
        is_used = (torch.arange(table.shape[1]) < sizes[:, None]).flatten()
        self._used_columns = None if is_used.all() else is_used.nonzero()[:, 0].to(table.device)

    def look_up(self, lookups: Lookups, dtype: torch.dtype) -> Tensor:
        """The embeddings' columns of the network's input."""
        table, batch_size = self._member.table, len(lookups.single_rows)
        x = table[lookups.single_rows].flatten(1).to(dtype)
        if lists := len(self._member.layout.pooled):
            items = table[lookups.item_rows] * lookups.item_shares[:, None]
            means = _scatter_sum(items, lookups.item_lists, batch_size * lists)
            x = torch.cat([x, means.view(batch_size, -1).to(dtype)], dim=1)
        return x if self._used_columns is None else x[:, self._used_columns]

    def row_gradients(self, lookups: Lookups, d_x: Tensor) -> list[Tensor]:
        """Each lookup's table row and gradient, from the gradient of what `look_up` returned."""
        layout, width = self._member.layout, self._member.table.shape[1]
        if self._used_columns is not None:
            padded = d_x.new_zeros(len(d_x), len(layout.embeddings) * width)
            d_x = padded.index_copy_(1, self._used_columns, d_x)
        by_slot = d_x.view(len(d_x), len(layout.embeddings), width)
        rows = lookups.single_rows.flatten()
        gradients = by_slot[:, : len(layout.singles)].flatten(0, 1)
        if layout.pooled:
            by_list = by_slot[:, len(layout.singles) :].flatten(0, 1)
            items = by_list[lookups.item_lists] * lookups.item_shares[:, None]
            rows, gradients = torch.cat([rows, lookups.item_rows]), torch.cat([gradients, items])
        return [rows.long(), gradients]

    def update(self, rows: Tensor, gradients: Tensor, now: Tensor) -> None:
        """Take a step with those `row_gradients`. `now` is the time in epochs."""
        # All lookups of one row end up with the number of one of them, and sum their gradients
        # there. Each then writes the same result, so no shape depends on how many rows repeat.
        self._one_lookup[rows] = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
        chosen = self._one_lookup[rows].long()
        gradients = _scatter_sum(gradients, chosen, len(rows))[chosen]

        member, (learning_rate, l2) = self._member, self._rates
        squares = torch.linalg.vector_norm(gradients, dim=1).square()
        adagrad_sum = member.adagrad_sum[rows].addcdiv_(squares, self._row_sizes[rows])
        rates = learning_rate * adagrad_sum.rsqrt()
        kept = torch.exp(rates * (l2 * (self.updated_at[rows] - now)).float())
        updated = member.table[rows].mul_(kept[:, None])
        member.table[rows] = updated.addcmul_(gradients, rates[:, None], value=-1)
        member.adagrad_sum[rows] = adagrad_sum
        self.updated_at[rows] = now

    def apply_pending_decay(self, now: float) -> None:
        """Apply the L2 decay that embeddings missed while no batch read them."""
        learning_rate, l2 = self._rates
        rates = learning_rate * self._member.adagrad_sum.rsqrt()
        self._member.table *= torch.exp(-rates * l2 * (now - self.updated_at).float())[:, None]
        self.updated_at.fill_(now)


def _scatter_sum(values: Tensor, rows: Tensor, count: int) -> Tensor:
    """Add `values[i]` to row `rows[i]` of a result with `count` rows.

    A GPU adds in any order. With floats, a seed would then not fix the model, and the workers'
    tables would drift apart, so the sum is of integers.
    """
    integers = (values * FIXED_POINT).long()
    sums = integers.new_zeros(count, integers.shape[1]).index_add_(0, rows, integers)
    return sums.float().div_(FIXED_POINT)
