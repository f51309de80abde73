"""The DCN-V2 paper's picture: norms of the blocks of the first cross layer's matrix."""

import numpy as np

from deepcross._model.model import Model
from deepcross.nn import GatedCross, LowRankCross, MatrixCross


def block_norms(model: Model) -> np.ndarray | None:
    """The norm for each pair of columns, as the root mean square over the members.

    None if the first layer has no such matrix. The target statistics are left out.
    """
    layout, columns = model.encoder.layout, model.encoder.columns
    is_of_column = np.zeros((len(columns), layout.width), bool)
    for slot in layout.slots:
        if slot.column is not None:
            is_of_column[columns.index(slot.column), layout.inputs(slot)] = True
    used = is_of_column.any(axis=0)
    is_of_column = is_of_column[:, used]

    squared_norms = []
    for member in model.members:
        layer = next(iter(member.network.cross), None)
        if isinstance(layer, LowRankCross):
            weight = layer.up.weight @ layer.down.weight
        elif isinstance(layer, MatrixCross | GatedCross):
            weight = layer.linear.weight
        else:
            return None
        squares = np.square(weight.detach().numpy()[np.ix_(used, used)])
        squared_norms.append(is_of_column @ squares @ is_of_column.T)
    return np.asarray(np.sqrt(np.mean(squared_norms, axis=0)))
