"""The Ray job that runs a sweep on the head."""

import json
import os
import signal
import sys
from pathlib import Path

from filelock import FileLock

from farm.cluster.places import WEIGHTS, Berth
from farm.cluster.relay import COMPLETE, FAILED, STOPPED, Journal
from farm.errors import FarmError
from farm.models.catalog import WEIGHTS_FOLDER
from farm.search.sweep import run_sweep
from farm.spec.loading import load_spec


def run(berth: Berth, address: str | None) -> int:
    os.environ[WEIGHTS_FOLDER] = str(Path.home() / WEIGHTS)
    with FileLock(berth.lock), Journal(berth.journal) as journal:
        news, retry_failed = journal.news, json.loads(berth.order.read_bytes())["retry_failed"]
        try:
            run_sweep(load_spec(berth.spec), berth.run, journal, address=address, retry_failed=retry_failed)
            news.outcome = COMPLETE
        except KeyboardInterrupt:
            news.outcome = STOPPED
        except (FarmError, OSError) as error:
            news.outcome, news.error = FAILED, str(error)
            print(error, file=sys.stderr)
    return int(news.outcome != COMPLETE)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # whatever Ray's supervisor has passed on
    sys.exit(run(Berth(Path(sys.argv[1])), os.environ.get("RAY_ADDRESS")))
