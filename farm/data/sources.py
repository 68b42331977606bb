"""Where the data lies: the user's path, or a download from Kaggle."""

import contextlib
import os
import sys
from pathlib import Path

from farm.cache import Cache, digest
from farm.errors import FarmError, SettingError
from farm.progress import Progress
from farm.spec.data import DataSpec

_PATIENCE = 5  # seconds


def locate(data: DataSpec, cache: Cache, progress: Progress) -> Path:
    if data.layout == "phantoms":
        from farm.data.layouts.phantoms import cached_phantoms

        return cached_phantoms(data.count, data.seed, cache, progress)
    if data.path is not None:
        if not data.path.exists():
            raise SettingError(
                ("data", "path"), f"{data.path} does not exist. Correct it, or pass --data PATH."
            )
        return data.path
    if data.kaggle is not None:
        return _download(data.kaggle, cache, progress)
    if data.layout == "table" and data.table is not None and data.table.is_absolute():
        return data.table.parent
    raise SettingError(("data",), "no data is named. Pass --data PATH, or set data.path.")


def _download(handle: str, cache: Cache, progress: Progress) -> Path:
    """kagglehub keeps the files but asks Kaggle about them each time, so farm notes where they are."""
    name = f"kaggle/{digest(handle, os.environ.get('KAGGLEHUB_CACHE'))}.txt"
    if (noted := cache.find(name)) and (folder := Path(os.fsdecode(noted.read_bytes()))).is_dir():
        return folder
    progress.note(f"No data path is given, so {handle} comes from Kaggle.")
    try:
        # kagglehub logs to stdout, which is for results.
        with contextlib.redirect_stdout(sys.stderr):
            import kagglehub
            import requests
            from kagglesdk.kaggle_env import get_endpoint, get_env

            # kagglehub's first request has no time limit, and would hang behind a silent firewall.
            requests.head(get_endpoint(get_env()), timeout=_PATIENCE)
            folder = Path(kagglehub.dataset_download(handle))
    except Exception as error:  # network, HTTP, login and archive errors share no base class
        raise FarmError(
            f"Could not fetch {handle} from Kaggle ({type(error).__name__}). Download it from "
            f"https://www.kaggle.com/datasets/{handle}, unpack it, and pass the folder with --data PATH."
        ) from error
    # Leaving out the archive's wrapper gives the samples the paths that they have under --data.
    while len(inside := list(folder.iterdir())) == 1 and inside[0].is_dir():
        folder = inside[0]
    with cache.writing(name) as draft:
        draft.write_bytes(os.fsencode(folder))
    return folder
