"""One file for each kind of feature. Each kind also has an exporter, in `_export.features`."""

from deepcross._features.feature import Feature
from deepcross._features.kinds.categorical import CategoricalFeature
from deepcross._features.kinds.multi import MultiFeature
from deepcross._features.kinds.numeric import NumericFeature
from deepcross._features.kinds.text import TextFeature
from deepcross._features.kinds.time import TimeFeature
from deepcross._features.kinds.vector import VectorFeature
from deepcross._settings import Role

KINDS: dict[Role, type[Feature]] = {
    Role.categorical: CategoricalFeature,
    Role.multi: MultiFeature,
    Role.numeric: NumericFeature,
    Role.text: TextFeature,
    Role.time: TimeFeature,
    Role.vector: VectorFeature,
}
