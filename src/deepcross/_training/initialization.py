"""The members that training starts from: new ones, or an older model's."""

import math

import numpy as np
import torch

from deepcross._dataset.dataset import Dataset
from deepcross._features.encoder import Encoder
from deepcross._model.member import Member
from deepcross._settings import Settings
from deepcross._training.optimizers import INITIAL_ADAGRAD_SUM

INITIAL_SCALE = 0.01


def new_member(dataset: Dataset, settings: Settings) -> Member:
    member, rate = Member(dataset.encoder, settings), dataset.base_rate
    fields = dataset.encoder.fields
    for field, part in zip(
        fields, member.table.split([f.num_embeddings for f in fields]), strict=True
    ):
        part[:, : field.size].normal_(std=INITIAL_SCALE)
    member.squares.fill_(INITIAL_ADAGRAD_SUM)
    torch.nn.init.constant_(member.network.head.bias, math.log(rate / (1 - rate)))
    return member


def warm_start(
    members: list[Member], older: Encoder, encoder: Encoder, settings: Settings, fading: float
) -> list[Member]:
    """The members, for an encoder that has gained and lost values.

    A new value starts from the unknown row. Old gradients fade, so that known values can move.
    """
    rows, is_new, first = [np.empty(0, np.int64)], [np.empty(0, bool)], 0
    for field, old in zip(encoder.fields, older.fields, strict=True):
        lines = field.lines_in(old)
        rows.append(first + lines)
        is_new.append((lines == 0) & (np.arange(len(lines)) > 0))
        first += old.num_embeddings
    picks, kept = torch.from_numpy(np.concat(rows)), fading * torch.from_numpy(~np.concat(is_new))

    def carry(old: Member) -> Member:
        member = Member(encoder, settings)
        member.network.load_state_dict(old.network.state_dict())
        member.table = old.table[picks]
        member.squares = INITIAL_ADAGRAD_SUM + kept * (old.squares[picks] - INITIAL_ADAGRAD_SUM)
        return member

    return list(map(carry, members))
