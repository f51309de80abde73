"""The members that training starts from: new ones, or those of an earlier model."""

from collections.abc import Sequence

import numpy as np
import torch

from deepcross._engine.projection import Heads
from deepcross._features.encoder import Encoder
from deepcross._features.layout import Layout
from deepcross._model.member import Member
from deepcross._settings import Recipe, Settings
from deepcross._training.optimizers import INITIAL_ADAGRAD_SUM

EMBEDDING_STD = 0.01


def new_member(
    layout: Layout,
    settings: Settings,
    recipe: Recipe,
    *,
    positions: int,
    output_biases: Sequence[float],
    generator: torch.Generator,
) -> Member:
    member = Member(layout, settings, recipe, Heads(len(output_biases), positions), generator)
    for slot in layout.embeddings:
        embeddings = member.table[layout.table_rows(slot), : slot.size]
        embeddings.normal_(std=EMBEDDING_STD, generator=generator)
    member.adagrad_sum.fill_(INITIAL_ADAGRAD_SUM)
    with torch.no_grad():
        member.network.head.bias.copy_(torch.tensor(output_biases))
    return member


def warm_start(
    members: Sequence[Member],
    *,
    previous: Encoder,
    encoder: Encoder,
    settings: Settings,
    decay: float,
) -> list[Member]:
    """Copy one recipe's members of the `previous` encoder for one that has since changed values.

    A new value starts from its field's unknown embedding. The Adagrad sums of the others shrink by
    `decay`, so that their embeddings can still move.
    """
    recipe = members[0].recipe
    previous, encoder = previous.for_recipe(recipe), encoder.for_recipe(recipe)
    layout = encoder.layout
    sources = np.empty(layout.table_shape[0], np.int64)  # For each table row, the row to copy.
    is_new = np.zeros(len(sources), bool)
    for name, field in encoder.fields.items():
        rows, before = layout.table_rows(field.slot), previous.fields[name]
        previous_rows = field.previous_rows(before)
        sources[rows] = previous.layout.table_rows(before.slot).start + previous_rows
        is_new[rows][1:] = previous_rows[1:] == 0
    indices = torch.from_numpy(sources)
    kept = decay * torch.from_numpy(~is_new).float()

    def copy(old: Member) -> Member:
        member = Member(layout, settings, recipe, old.network.heads)
        member.network.load_state_dict(old.network.state_dict())
        member.weight = old.weight
        torch.index_select(old.table, 0, indices, out=member.table)
        gained = old.adagrad_sum[indices] - INITIAL_ADAGRAD_SUM
        member.adagrad_sum = INITIAL_ADAGRAD_SUM + kept * gained
        return member

    return [copy(member) for member in members]
