import os
from pathlib import Path

import lanner
import pytest
from terrain import Terrain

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
def is_software(device):
    """Software GPUs get fewer inputs where their number is not the point."""
    return any(info.is_software for info in lanner.devices() if info.name == device.name)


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


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """A terrain, and a folder with six photos of it."""
    terrain, folder = Terrain(3, 2, (400, 304)), tmp_path_factory.mktemp("survey")
    terrain.write(folder)
    return terrain, folder


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    """A folder with more photos than a band holds."""
    folder = tmp_path_factory.mktemp("flight")
    Terrain(14, 5, (160, 120)).write(folder)
    return folder
