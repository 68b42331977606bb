import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("farm", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("farm")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("FARM_TEST_DATA"):
        pytest.skip("set FARM_TEST_DATA to a folder of real data sets")
    if item.get_closest_marker("download") and os.environ.get("FARM_TEST_DOWNLOADS") != "1":
        pytest.skip("set FARM_TEST_DOWNLOADS=1 to allow downloads")
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FARM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    return Path(os.environ["FARM_TEST_DATA"]).resolve()
