from ._skin import SkinDetector as SkinDetector
from ._sliding_window import SlidingWindowDetector as SlidingWindowDetector
