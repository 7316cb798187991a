from ._descriptors import GradientDescriptor as GradientDescriptor
from ._descriptors import PatchDescriptor as PatchDescriptor
from ._harris import HarrisDetector as HarrisDetector
from ._illumination import IlluminationNormalizer as IlluminationNormalizer
from ._kadir_brady import KadirBradyDetector as KadirBradyDetector
from ._sift import SIFTExtractor as SIFTExtractor
