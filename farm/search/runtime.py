"""Starting Ray on this machine, on loopback and in silence, or joining a cluster."""

import logging
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from farm.errors import FarmError

KNOCK_SECONDS = 10

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer reporter prints to stdout even when told to be silent
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the store is the only state
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this selects loopback on Linux too
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # Only a dashboard would read these.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    # Each trial has one core.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "MKL_NUM_THREADS": "1",
}


def ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def ray_session(log_file: Path, address: str | None = None) -> Iterator[bool]:
    """Ray, for the length of the block. Yields whether it was running already, as it then still will."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _TUNE))
        running = ray_is_running()
        if running and address:
            raise FarmError(
                "this process is already connected to a Ray. Leave out the address, or shut it down."
            )
        if not running and address is None:
            stack.enter_context(loopback_only())
        import ray
        import ray.tune  # sets up loggers of its own, which are redirected next

        stack.enter_context(_logging_to(log_file))
        if not running:
            # Ray prints the death of a worker to stdout, whatever its loggers are set to.
            stack.enter_context(mock.patch("ray._private.worker.print_to_stdstream", _log_lines))
            stack.callback(ray.shutdown)
            try:
                if address:
                    _knock(address)
                ray.init(
                    address or "local", log_to_driver=False, configure_logging=False, include_dashboard=False
                )
            except ConnectionError as error:
                raise FarmError(
                    f"cannot reach Ray at {address or 'this machine'}: {str(error).rstrip('.')}."
                    + " --address takes 'auto' or the head's HOST:PORT, on a node of the cluster. "
                    "From another machine, use --cluster." * bool(address)
                ) from None
        yield running or address is not None


def _log_lines(data: dict[str, Any], **_: object) -> None:
    logging.getLogger("ray").warning("\n".join(data["lines"]))


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    if address in ("auto", "local"):
        return
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise ConnectionError("that is no HOST:PORT")
    try:
        socket.create_connection((host.strip("[]"), int(port)), KNOCK_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise ConnectionError(getattr(error, "strerror", None) or error) from None


@contextmanager
def loopback_only() -> Iterator[None]:
    """A Ray that starts in this block listens on loopback, contacts nobody and writes nothing at home."""
    # Without a token of ours, Ray would write one to the home folder.
    with mock.patch.dict(os.environ, _LOCAL, RAY_AUTH_TOKEN=secrets.token_hex(32)), ExitStack() as stack:
        from ray._private import node, ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        # A process otherwise keeps the first token that it read.
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # if Ray was imported earlier
            # The API server asks the cloud metadata addresses where it runs, and no setting stops that.
            mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
            # One machine needs no autoscaler, and nobody reads its workers' output live.
            mock.patch.object(node.Node, "start_monitor", lambda *_, **__: None),
            mock.patch.object(node.Node, "start_log_monitor", lambda *_, **__: None),
        ):
            yield


@contextmanager
def _logging_to(file: Path) -> Iterator[None]:
    file.parent.mkdir(exist_ok=True)
    handler = logging.FileHandler(file, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    with ExitStack() as stack:
        stack.callback(handler.close)
        logging.captureWarnings(True)
        stack.callback(logging.captureWarnings, False)
        for name in ("ray", "ray.tune", "ray.air", "ray.train", "py.warnings", "farm.search"):
            stack.enter_context(
                mock.patch.multiple(logging.getLogger(name), handlers=[handler], propagate=False)
            )
        yield
