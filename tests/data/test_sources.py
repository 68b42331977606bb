"""The download, against a stand-in for Kaggle on loopback."""

import io
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kagglesdk import kaggle_env

from farm.data import sources
from farm.errors import FarmError
from tests.data.samples import load, write_classes


@pytest.fixture
def point_kaggle_at(tmp_path, monkeypatch):
    for name in ("KAGGLE_USERNAME", "KAGGLE_KEY", "KAGGLE_API_TOKEN", "KAGGLE_API_ENVIRONMENT"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "KAGGLE_CONFIG_DIR", "KAGGLEHUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda port: monkeypatch.setitem(
        kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.PROD, f"http://127.0.0.1:{port}"
    )


@pytest.fixture
def kaggle(tmp_path, point_kaggle_at):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for file in write_classes(tmp_path / "Dataset_BUSI_with_GT", benign=2, malignant=2).rglob("*.png"):
            packed.write(file, file.relative_to(tmp_path))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            is_known = b"ultrasound" in self.rfile.read(int(self.headers["Content-Length"]))
            is_zip = self.path.endswith("DownloadDataset")
            body = archive.getvalue() if is_zip else b'{"currentVersionNumber": 1}'
            self.send_response(200 if is_known else 404)
            self.send_header("Content-Type", "application/zip" if is_zip else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_kaggle_at(server.server_port)
        yield server
        server.shutdown()


def test_a_download_equals_the_unpacked_folder_and_then_needs_no_network(kaggle, tmp_path, capsys):
    fetched = load(None, kaggle="someone/ultrasound")
    assert fetched.fingerprint == load(tmp_path / "Dataset_BUSI_with_GT").fingerprint
    assert capsys.readouterr().out == ""
    kaggle.shutdown()
    kaggle.server_close()
    assert load(None, kaggle="someone/ultrasound").fingerprint == fetched.fingerprint


def test_a_refused_download_says_where_to_get_the_data(kaggle):
    with pytest.raises(FarmError, match=r"kaggle\.com/datasets/someone/else.*--data"):
        load(None, kaggle="someone/else")


def test_a_silent_network_does_not_hang(point_kaggle_at, monkeypatch):
    monkeypatch.setattr(sources, "_PATIENCE", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(FarmError, match=r"Timeout.*--data"):
        point_kaggle_at(silent.getsockname()[1])
        load(None, kaggle="someone/ultrasound")


def test_missing_data_is_named(tmp_path):
    with pytest.raises(FarmError, match="Pass --data"):
        load(None)
    with pytest.raises(FarmError, match="nowhere does not exist"):
        load(tmp_path / "nowhere", kaggle="someone/ultrasound")
