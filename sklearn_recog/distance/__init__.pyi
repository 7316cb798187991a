from ._binary import distance_transform as distance_transform
from ._generalized import (
    generalized_distance_transform as generalized_distance_transform,
)
