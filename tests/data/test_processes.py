import os
import signal
import subprocess
import sys

import psutil
import pytest
from PIL import Image

from farm.data import processes
from farm.data.layouts.phantoms import write_phantoms
from farm.data.processes import in_processes
from tests.data.samples import load

SCRIPT = """
import os, time
from farm.data import processes
processes.cores, processes._SLOWEST = lambda: 2, 1
print("began", flush=True)
seen = set()
try:
    for pid in processes.in_processes(lambda _: time.sleep(0.001) or os.getpid(), range(10**7)):
        if pid not in seen:
            seen.add(pid)
            print(pid, flush=True)
except KeyboardInterrupt:
    pass
"""


@pytest.fixture
def always(monkeypatch):
    for name, value in {"_FEWEST": 1, "_WORTH": 0, "_SLOWEST": 10, "_CHUNK": 7, "cores": lambda: 2}.items():
        monkeypatch.setattr(processes, name, value)


def test_a_small_job_stays_in_this_process():
    assert set(in_processes(lambda _: os.getpid(), range(5000))) == {os.getpid()}


def test_results_come_in_order_and_errors_reach_the_caller(always):
    numbers, pids = zip(*in_processes(lambda number: (number, os.getpid()), range(200)), strict=True)
    assert numbers == tuple(range(200))
    assert os.getpid() not in pids
    with pytest.raises(ZeroDivisionError):
        list(in_processes(lambda number: 1 / (number - 199), range(200)))


def test_processes_decode_and_find_copies_as_threads_do(tmp_path, request, monkeypatch):
    folders = [tmp_path / name / "images" for name in ("threads", "processes")]
    for folder in folders:
        write_phantoms(folder, 24)
        first = min((folder / "benign").glob("*[0-9].png"))
        Image.open(first).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(first.with_stem("mirrored"))
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "one"))
    expected = load(folders[0])
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "other"))
    request.getfixturevalue("always")
    found = load(folders[1])
    assert len(set(expected.samples["group"].to_pylist())) == 24
    assert found.samples.equals(expected.samples)
    assert found.images.digest == expected.images.digest


@pytest.mark.parametrize("killed", [False, True])
def test_a_script_needs_no_main_guard_and_leaves_no_process_behind(tmp_path, request, killed):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    settings = os.environ | {"PYTHONPATH": str(request.config.rootpath)}
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, script], env=settings, start_new_session=True, **pipes) as parent:
        assert parent.stdout.readline() == b"began\n"
        workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        if killed:
            parent.kill()
        else:
            os.killpg(parent.pid, signal.SIGINT)
        output = parent.communicate(timeout=25)  # the workers hold the pipes for as long as they live
    assert killed or output == (b"", b"")
    assert not any(worker.is_running() and worker.status() == psutil.STATUS_SLEEPING for worker in workers)
