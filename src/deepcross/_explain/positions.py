"""What a model learnt of the slots in which rows are shown."""

from typing import Any

import numpy as np

from deepcross._explain.scales import scale_of
from deepcross._features.positions import COMMON, in_page_order
from deepcross._model.model import Model


def position_effects(model: Model, output: int) -> list[dict[str, Any]] | None:
    """How far each slot moves that output's logit from the common slot's, in page order.

    None if the model has no position.
    """
    if not (positions := model.encoder.positions):
        return None
    target = model.targets[output]
    each = [m.weight * m.network.position_terms.detach().numpy()[:, output] for m in model.members]
    terms = target.calibration.slope * np.array(each, np.float64).mean(axis=0)
    # The last term is for rare and empty slots, which have no place on the page.
    effects = dict(zip(positions.slots, (terms[:-1] - terms[COMMON]).tolist(), strict=True))
    scale = scale_of(target)
    return [
        {
            "slot": slot,
            "is_common": slot == positions.slots[COMMON],
            "effect": effects[slot],
            scale.effect_key: scale.effect(effects[slot]),
        }
        for slot in sorted(effects, key=in_page_order)
    ]
