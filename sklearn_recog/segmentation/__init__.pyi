from ._felzenszwalb import FelzenszwalbSegmenter as FelzenszwalbSegmenter
from ._felzenszwalb_cv import FelzenszwalbSegmenterCV as FelzenszwalbSegmenterCV
from ._hierarchy import RegionHierarchy as RegionHierarchy
from ._mean_shift import MeanShiftSegmenter as MeanShiftSegmenter
from ._mrf import MRFSegmenter as MRFSegmenter
from ._normalized_cut import NormalizedCutSegmenter as NormalizedCutSegmenter
from ._region_features import RegionFeatures as RegionFeatures
from ._region_merging import RegionMergingSegmenter as RegionMergingSegmenter
