"""The DCN-V2 paper's picture: norms of the blocks of the first cross layer's matrix."""

import numpy as np
from scipy import sparse

from deepcross._features.layout import Layout
from deepcross._model.model import Model
from deepcross.nn import GatedCross, LowRankCross, MatrixCross


def block_norms(model: Model) -> np.ndarray | None:
    """The norm for each pair of columns, as the weighted root mean square over the members.

    None if the first layer has no such matrix. The target statistics are left out.
    """
    columns = [feature.column for feature in model.encoder.all_features]
    squared_norms = []
    for member in model.members:
        layer = next(iter(member.network.cross), None)
        if isinstance(layer, LowRankCross):
            weight = layer.up.weight @ layer.down.weight
        elif isinstance(layer, MatrixCross | GatedCross):
            weight = layer.linear.weight
        else:
            return None
        of_column = _inputs_of_columns(member.layout, columns)
        squares = np.square(weight.detach().numpy())
        squared_norms.append(of_column @ (of_column @ squares.T).T)
    weights = [max(member.weight, 1e-12) for member in model.members]
    return np.asarray(np.sqrt(np.average(squared_norms, axis=0, weights=weights)))


def _inputs_of_columns(layout: Layout, columns: list[str]) -> sparse.csr_array:
    """For each column and each input of the first layer, 1 if it is that column's."""
    of_column = sparse.lil_array((len(columns), layout.width))
    for slot in layout.slots:
        if slot.column is not None:
            of_column[columns.index(slot.column), layout.inputs(slot)] = 1
    return of_column.tocsr()
