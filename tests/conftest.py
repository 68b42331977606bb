import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from farm.garbage import collect_rarely
from tests.making import draw_images, save_weights

if "PYTEST_XDIST_WORKER" in os.environ:  # torch's threads would spin while the other worker has their core
    os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("farm", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("farm")
collect_rarely()
# Under a shell's "&", Ctrl-C is ignored, and the sweeps that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that may share a fixture run in one process, so that it is made once."""
    for item in items:
        folder = item.path.parent
        shared = folder != Path(__file__).parent and (folder / "conftest.py").exists()
        group = folder.name if shared else f"{folder.name}-{item.path.stem}"
        on_real_data = item.get_closest_marker("real_data") and not shared  # these share what is cached
        item.add_marker(pytest.mark.xdist_group("real" if on_real_data else group))


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("FARM_TEST_DATA"):
        pytest.skip("set FARM_TEST_DATA to a folder of real data sets")
    if item.get_closest_marker("download") and os.environ.get("FARM_TEST_DOWNLOADS") != "1":
        pytest.skip("set FARM_TEST_DOWNLOADS=1 to allow downloads")
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FARM_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("RAY_worker_niceness", "0")  # or Ray's workers starve beside other tests
        yield


@pytest.fixture(scope="module")
def own_parts(request):
    """Lets other processes import `tests.own_parts`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(request.config.rootpath), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def real_data():
    return Path(os.environ["FARM_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """Random weights for timm's tiny `test_resnet`, so that no test needs a download."""
    return save_weights("test_resnet", tmp_path_factory.mktemp("weights") / "tiny.safetensors")


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return draw_images(tmp_path_factory.mktemp("data") / "images")


@pytest.fixture(scope="session")
def space(weights):
    """The backbone of most tests' searches."""
    return {"backbone": {"test_resnet": {"weights": str(weights)}}, "image_size": 32}
