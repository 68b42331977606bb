"""Scripts that `test_runtime.py` runs in a network namespace that has only loopback."""

import contextlib
import http.server
import json
import os
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from pathlib import Path

import psutil

from tests.making import farm_command


def watch(*arguments):
    """Run farm behind a recording proxy, and print its requests and the addresses that it listened on."""
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline.decode().strip())
            return False

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Recorder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    proxy = f"http://127.0.0.1:{server.server_port}"
    os.environ.update(http_proxy=proxy, https_proxy=proxy, no_proxy="")
    with contextlib.suppress(OSError):  # shows that the proxy records
        urllib.request.urlopen(f"{proxy}/canary")
    os.environ["no_proxy"] = "127.0.0.1"
    process, listening = subprocess.Popen(farm_command(*arguments), stdout=sys.stderr), set()
    while process.poll() is None:
        sockets = psutil.net_connections()
        listening |= {each.laddr for each in sockets if each.status == "LISTEN" and each.pid != os.getpid()}
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
    print(json.dumps({"status": process.returncode, "requests": requests, "listening": sorted(listening)}))


def cluster(spec, out, worker_cache, *hidden):
    """Sweep on a head that has no GPU, and play its autoscaler. Prints the id of the node that it adds.

    That node declares a GPU, and `hidden` look empty to it.
    """
    from farm.search.runtime import loopback_only

    kinds = {"head": {"resources": {"CPU": 1}}, "gpu": {"resources": {"CPU": 2, "GPU": 1}, "max_workers": 1}}
    launched = {"available_node_types": kinds, "head_node_type": "head", "max_workers": 1}
    (Path.home() / "ray_bootstrap_config.yaml").write_text(json.dumps(launched))
    node = (
        "import sys, time; from ray._private import node, parameter;"
        "settings = parameter.RayParams(gcs_address=sys.argv[1], num_cpus=2, num_gpus=1,"
        "node_ip_address='127.0.0.1', object_store_memory=200 << 20);"
        "worker = node.Node(settings, head=False); time.sleep(600)"
    )
    hide = "".join(f'mount -t tmpfs none "{folder}" && ' for folder in hidden)
    command = ["unshare", "--mount", "sh", "-c", hide + 'exec "$@"', "sh", sys.executable, "-c", node]
    with loopback_only(), contextlib.ExitStack() as stack:
        import ray

        head = ray.init("local", num_cpus=1, num_gpus=0, include_dashboard=False, log_to_driver=False)
        stack.callback(ray.shutdown)
        address = head.address_info["gcs_address"]
        sweep = subprocess.Popen(
            farm_command("sweep", spec, "--out", out, "--address", address),
            stdout=sys.stderr,
            stderr=subprocess.PIPE,
            text=True,
        )
        for line in sweep.stderr:
            sys.stderr.write(line)
            if "Waiting for one node with a GPU" in line:
                worker = subprocess.Popen([*command, address], env=os.environ | {"FARM_CACHE": worker_cache})
                stack.callback(worker.terminate)
        assert sweep.wait() == 0
        print(*(each["NodeID"] for each in ray.nodes() if "GPU" in each["Resources"]))


if __name__ == "__main__":
    {"watch": watch, "cluster": cluster}[sys.argv[1]](*sys.argv[2:])
