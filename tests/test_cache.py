import subprocess
import sys
from contextlib import contextmanager

import pytest

from farm.cache import Cache, digest
from farm.errors import FarmError


def write(cache, name, size=100):
    with cache.writing(name) as draft:
        draft.write_bytes(bytes(size))


@contextmanager
def process(root, *lines):
    """Another user of the cache, which runs the lines and lives until the block ends."""
    opening = (
        "import sys, time, pathlib; from farm.cache import Cache; cache = Cache(pathlib.Path(sys.argv[1]))"
    )
    put = (
        "def put(name):\n with cache.writing(name) as draft: draft.write_bytes(bytes(100))\n time.sleep(0.02)"
    )
    code = "\n".join([opening, put, *lines, "print(flush=True); input()"])
    with subprocess.Popen(
        [sys.executable, "-c", code, root], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline()
        try:
            yield
        finally:
            child.kill()


def names(cache):
    return {entry.name for entry in cache.entries() if (cache.root / entry.name).exists()}


def test_a_digest_ignores_the_order_of_keys_only():
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1}) != digest({"a": 2, "b": 1})


def test_an_interrupted_write_leaves_no_entry(tmp_path):
    with pytest.raises(KeyboardInterrupt), Cache(tmp_path).writing("a") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert Cache(tmp_path).find("a") is None
    assert not list(tmp_path.rglob("*.draft"))


def test_the_least_recently_used_entries_go_first(tmp_path):
    with process(tmp_path, "put('x/a'); put('x/b'); put('x/c'); cache.find('x/a')"):
        pass
    cache = Cache(tmp_path, limit=350)
    write(cache, "x/d")
    assert names(cache) == {"x/a", "x/c", "x/d"}


def test_what_running_processes_use_outranks_the_limit_and_clearing(tmp_path):
    with process(tmp_path, "put('old'); put('found')"):
        pass
    cache = Cache(tmp_path, limit=0)
    with process(tmp_path, "cache.find('found'); put('made')"):
        write(cache, "own")
        assert names(cache) == {"found", "made", "own"}
        cache.clear()
        assert names(cache) >= {"found", "made"}
    cache.clear()
    assert names(cache) == set()


def test_clearing_removes_only_what_farm_wrote(tmp_path):
    theirs = [tmp_path / "thesis.docx", tmp_path / "pixels" / f"{digest(1)}.npy"]
    cache = Cache(tmp_path)
    write(cache, "pixels/a.npy")
    with cache.writing_folder("phantoms/b") as folder:
        (folder / "image.png").write_bytes(bytes(50))
    for file in theirs:
        file.write_text("mine")
    with process(tmp_path, "writing = cache.writing('killed'); writing.__enter__().write_text('half')"):
        pass
    assert sorted(entry.size for entry in cache.clear()) == [50, 100]
    left = {file for file in tmp_path.rglob("*") if file.is_file()} - set(theirs)
    assert sorted(file.suffix or file.name for file in left) == [".lock", "came"]  # this process's own


def test_a_run_on_another_host_keeps_its_drafts(tmp_path):
    # No process here has the number that it goes by.
    foreign = "import os; os.getpid = lambda: 4_999_999"
    with process(tmp_path, foreign, "writing = cache.writing('a'); writing.__enter__().write_text('half')"):
        Cache(tmp_path).clear()
        assert [draft.read_text() for draft in tmp_path.rglob("*.draft")] == ["half"]
    Cache(tmp_path).clear()
    assert not list(tmp_path.rglob("*.draft"))


def test_two_writers_of_one_folder_both_succeed(tmp_path):
    cache = Cache(tmp_path)
    with cache.writing_folder("a") as slow, cache.writing_folder("a") as quick:
        for folder in (slow, quick):
            (folder / "file").write_text("same")
    assert (cache.find("a") / "file").read_text() == "same"


def test_more_than_the_disk_holds_is_refused_at_once(tmp_path):
    with pytest.raises(FarmError, match="GB free"):
        Cache(tmp_path).make_room(10**18)


def test_the_limit_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("FARM_CACHE_GB", "0.5")
    assert Cache.default().limit == 500_000_000
    monkeypatch.setenv("FARM_CACHE_GB", "lots")
    with pytest.raises(FarmError, match="number of gigabytes"):
        Cache.default()
