import os
from pathlib import Path

import lanner
import pytest

ROOT = Path(__file__).resolve().parents[3]
IN_CI = "CI" in os.environ


def unavailable(reason, is_required):
    (pytest.fail if is_required else pytest.skip)(reason)


@pytest.fixture(scope="session", params=["cpu", "wgpu", "cuda"])
def device(request):
    try:
        return lanner.Device(request.param)
    except lanner.DeviceError as error:
        required = os.environ.get("LANNER_REQUIRE", "") + (",wgpu" if IN_CI else "")
        unavailable(str(error), request.param in required)


@pytest.fixture(scope="session")
def samples():
    return ROOT / "samples"


@pytest.fixture(scope="session")
def data():
    """Public test sets, which may not be committed."""
    folder = Path(os.environ.get("LANNER_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        unavailable(f"no test data at {folder}; set LANNER_DATA", IN_CI)
    return folder


@pytest.fixture(scope="session")
def photo(samples):
    return lanner.imread(samples / "photos" / "camera.png")[80:230, 170:351]
