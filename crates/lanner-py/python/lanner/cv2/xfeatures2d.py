"""SURF. Other names are those of OpenCV's contrib build, where that is installed."""

from lanner.cv2._detectors import SIFT, SURF
from lanner.cv2._opencv import pass_through

SIFT_create, SURF_create = SIFT.create, SURF.create

__all__ = ["SURF", "SIFT_create", "SURF_create"]
__getattr__ = pass_through(globals())
