"""Train MobileNetV2 with CBAM and a frozen probe on BUSI, export both, and measure the exported models.

    python -m benchmarks.inference Dataset_BUSI_with_GT/

Exits with 1 if a target is missed.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import farm
from farm.progress import Progress

BACKBONE = {"backbone": "mobilenetv2_100.ra_in1k"}
TUNED = {"attention": "cbam", "optimizer": "nadam", "preprocess": "median", "schedule": "cosine"}
SPEC = {
    "split": {"folds": 1},
    "searches": {
        "cbam": {"model": "finetune", "epochs": 1, "space": BACKBONE | TUNED},
        "frozen": {"model": "features", "space": BACKBONE},
    },
}
TARGET_MS, TARGET_GAP = 30, 1e-3


def train(data: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (spec := Path(scratch) / "inference.yaml").write_text(json.dumps(SPEC))
        run = farm.sweep(spec, data=data, out=out)
    farm.test(out, list(run.leaderboard.trial_id[1:]))


def measure(run: farm.Run, row: str, data: Path, folder: Path) -> tuple[np.ndarray, float]:
    """The milliseconds of a call for each sealed file, and the largest gap to the run's own probabilities."""
    model = farm.load_model(farm.export(run, folder, trial=row, signatures=False, progress=Progress()))
    sealed = run.query(
        f"SELECT * FROM test_predictions JOIN samples USING (sample_id) WHERE trial_id = '{row}'"
    )
    times, gaps = [], []
    for path, expected in zip(sealed.path, sealed.probabilities, strict=True):
        began = time.perf_counter()
        table = model.predict(data / path)
        times.append(1000 * (time.perf_counter() - began))
        gaps.append(np.abs(table.filter(like="p_").to_numpy()[0] - expected).max())
    return np.array(times), max(gaps)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--run", type=Path, help="Keep the run here, or use the one that is.")
    arguments, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch:
        path = arguments.run or Path(scratch) / "run"
        if not path.exists():
            train(arguments.data, path)
        run = farm.load_run(path)
        for row in run.leaderboard.itertuples():
            times, gap = measure(run, row.trial_id, arguments.data, Path(scratch) / row.trial_id)
            median, slow = np.percentile(times, [50, 95])
            print(
                f"{row.search} in {row.dtype}, {len(times)} files: median {median:.1f} ms, 95th percentile "
                f"{slow:.1f} ms (target {TARGET_MS}); largest gap {gap:.1e} (target {TARGET_GAP:g})"
            )
            missed |= slow > TARGET_MS or gap > TARGET_GAP
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
