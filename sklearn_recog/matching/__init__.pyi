from ._base import Match as Match
from ._hausdorff import HausdorffMatcher as HausdorffMatcher
from ._sift import SIFTMatcher as SIFTMatcher
