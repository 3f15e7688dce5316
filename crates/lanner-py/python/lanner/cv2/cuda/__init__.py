"""The spellings of OpenCV's CUDA modules. They run on any device, and each call has ended when it returns."""

from typing import Any

import lanner
from lanner.cv2 import _opencv
from lanner.cv2.cuda._features import ORB, SIFT, SURF_CUDA, DescriptorMatcher
from lanner.cv2.cuda._images import (
    CascadeClassifier,
    Convolution,
    TemplateMatching,
    cvtColor,
    integral,
    minMax,
    minMaxLoc,
    resize,
    sqrIntegral,
)
from lanner.cv2.cuda._memory import GpuMat, Stream

ORB_create, SIFT_create, SURF_CUDA_create = ORB.create, SIFT.create, SURF_CUDA.create
DescriptorMatcher_createBFMatcher = DescriptorMatcher.createBFMatcher
CascadeClassifier_create, Stream_Null = CascadeClassifier.create, Stream.Null
createTemplateMatching, createConvolution = TemplateMatching, Convolution


def _cards() -> list[Any]:
    """CUDA's cards, or else the other GPUs."""
    gpus = [info for info in lanner.devices() if info.name != "cpu" and not info.is_software]
    return [info for info in gpus if info.name.startswith("cuda")] or gpus


def getCudaEnabledDeviceCount() -> int:
    return len(_cards())


@_opencv.raises_error
def setDevice(device: int) -> None:
    if not 0 <= device < len(cards := _cards()):
        raise lanner.DeviceError(f"device is {device}, but there are {len(cards)} GPUs")
    _opencv.setDevice(cards[device].name)


def getDevice() -> int:
    return int(_opencv.device_for().name.partition("/")[0].partition(":")[2] or 0)


__getattr__ = _opencv.pass_through(globals())
