"""Lanner finds things in images, on the GPU and the CPU.

Points are (x, y), the centre of the first pixel is (0, 0), and angles are degrees, clockwise on screen.

Every operation takes `device`, a `Device` or its name, and `progress`, a function that is called now and then with
the share that is done. An exception from it, or Ctrl-C, stops the call. Calls release the GIL.
"""

from lanner import _lanner
from lanner._archives import load, save
from lanner._arrays import imread
from lanner._cascade import Cascade, Detections
from lanner._collect import Collected, collect
from lanner._correlation import convolve, correlate
from lanner._descriptors import TrainSet
from lanner._detectors import batch_features, orb, sift, surf
from lanner._errors import DatabaseError, DecodeError, DeviceError, InvalidInputError, LannerError, OutOfMemoryError
from lanner._features import Features
from lanner._find import Finder, Hit, find, find_many
from lanner._fundamental import Fundamental, find_fundamental
from lanner._homography import Homography, find_homography
from lanner._image_matching import ImageMatches, match_images
from lanner._integral import integral
from lanner._knn import knn, radius_search
from lanner._lanner import Device, DeviceArray, DeviceInfo, Stats, devices
from lanner._matching import Matches, match
from lanner._template import Location, Template, match_template

__version__: str = _lanner.version
__all__ = [
    "Cascade",
    "Collected",
    "DatabaseError",
    "DecodeError",
    "Detections",
    "Device",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "Features",
    "Finder",
    "Fundamental",
    "Hit",
    "Homography",
    "ImageMatches",
    "InvalidInputError",
    "LannerError",
    "Location",
    "Matches",
    "OutOfMemoryError",
    "Stats",
    "Template",
    "TrainSet",
    "batch_features",
    "collect",
    "convolve",
    "correlate",
    "devices",
    "find",
    "find_fundamental",
    "find_homography",
    "find_many",
    "imread",
    "integral",
    "knn",
    "load",
    "match",
    "match_images",
    "match_template",
    "orb",
    "radius_search",
    "save",
    "sift",
    "surf",
]
