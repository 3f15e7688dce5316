"""OpenCV's names and signatures for Lanner's operations: `import lanner.cv2 as cv2`.

Where OpenCV is installed, every other name is OpenCV's own.
"""

from lanner.cv2 import cuda, xfeatures2d
from lanner.cv2._cascade import CascadeClassifier, groupRectangles
from lanner.cv2._constants import *  # noqa: F403
from lanner.cv2._detectors import ORB, SIFT
from lanner.cv2._geometry import findHomography, perspectiveTransform
from lanner.cv2._maps import integral, integral2, integral3, matchTemplate, minMaxLoc
from lanner.cv2._matcher import BFMatcher, DescriptorMatcher_create
from lanner.cv2._opencv import error, pass_through, setDevice
from lanner.cv2._records import DMatch, KeyPoint, KeyPoint_convert

SIFT_create, ORB_create, BFMatcher_create = SIFT.create, ORB.create, BFMatcher.create
xfeatures2d_SURF = xfeatures2d.SURF
cuda_GpuMat, cuda_Stream, cuda_ORB, cuda_SURF_CUDA = cuda.GpuMat, cuda.Stream, cuda.ORB, cuda.SURF_CUDA
cuda_DescriptorMatcher, cuda_CascadeClassifier = cuda.DescriptorMatcher, cuda.CascadeClassifier

__getattr__ = pass_through(globals())
