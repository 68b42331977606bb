"""A worker on another node, with a depot that is called in this process."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

from farm.search import depot


def test_a_nodes_trials_fetch_a_file_once_between_them(tmp_path, monkeypatch):
    def read(path, offset):
        time.sleep(0.05)
        return depot.Depot.read(None, path, offset)

    (pixels := tmp_path / "pixels.npy").write_bytes(b"pixels")
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(depot, "ray", Mock(get=lambda value: value))
    head = Mock(**{"pixels.remote.return_value": pixels, "read.remote.side_effect": read})
    with ThreadPoolExecutor(8) as trials:
        copies = set(trials.map(depot.RemoteSupplies(head, "head", gpus=False).pixels, [None] * 8))
    assert [copy.read_bytes() for copy in copies - {pixels}] == [b"pixels"]
    assert [call.args[1] for call in head.read.remote.call_args_list] == [0, 6]
