"""Time and memory to index, decode, find copies in and split generated data.

    python benchmarks/ingest.py patches    277,524 patches in IDC's layout, and a tenth of them
    python benchmarks/ingest.py large      more pixels than the process may hold (Linux)

Each measurement is a new process with an empty farm cache, and includes its imports. The files were
just written, so the operating system may have them in memory. Exits with 1 if a target is missed.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil

SIDE = 50
PER_PATIENT = 1000
COPIED = 0.02


def tissue(random, side):
    """Stained fibres with scattered nuclei, at several scales."""
    field = np.zeros((side, side), np.float32)
    for scale, weight in ((1.5, 0.5), (3, 0.6), (7, 0.7), (18, 0.7), (50, 0.6)):
        noise = random.standard_normal((round(side / scale) + 2,) * 2, np.float32)
        field += weight * cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)
    nuclei = cv2.GaussianBlur((random.random((side, side)) < 0.008).astype(np.float32), (0, 0), 1.3)
    stain = (0.45 + 0.16 * field + 4 * nuclei).clip(0, 1)[..., None]
    return (np.float32([240, 232, 245]) - stain * np.float32([110, 190, 140])).astype(np.uint8)


def resized(image, random):
    side = int(random.choice([36, 42, 64, 100]))
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if side < SIDE else cv2.INTER_CUBIC)


def recompressed(image, random):
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(50, 91))]
    return cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)


def cropped(image, random):
    """Keeps 80 to 96% of each side, anywhere in the patch."""
    side = random.integers(40, 49)
    left, top = random.integers(0, SIDE - side + 1, 2)
    return cv2.resize(image[top : top + side, left : left + side], (SIDE, SIDE))


def flipped(image, random):
    return np.rot90(image[:, ::-1], random.integers(4)).copy()


def annotated(image, random):
    place = int(random.integers(2, 30)), int(random.integers(12, 48))
    return cv2.putText(image.copy(), "L2", place, cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))


def exact(image, random):
    return image


CHANGES = (exact, resized, recompressed, cropped, flipped, annotated)


def write_patches(folder, count):
    """Return the planted copies as (kind, original, copy). Each copy stays with its patient."""
    planted = []
    for first in range(0, count, PER_PATIENT):
        patient, random = 10000 + first // PER_PATIENT, np.random.default_rng(first)
        slide = tissue(random, 32 * SIDE)
        for label in "01":
            (folder / str(patient) / label).mkdir(parents=True)
        previous = None
        for number in range(min(PER_PATIENT, count - first)):
            y, x = (SIDE * place for place in divmod(number, 32))
            label = int(random.random() < 0.28)
            name = f"{patient}/{label}/{patient}_idx5_x{x + 1}_y{y + 1}_class{label}.png"
            patch = slide[y : y + SIDE, x : x + SIDE]
            if previous and random.random() < COPIED:
                change = CHANGES[len(planted) % len(CHANGES)]
                planted.append((change.__name__, previous[0], name))
                patch, previous = change(previous[1], random), None
            else:
                previous = name, patch
            cv2.imwrite(str(folder / name), patch)
    return planted


def write_large(folder, count):
    for number in range(count):
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        image = cv2.resize(tissue(np.random.default_rng(number), 256), (1024, 1024))
        cv2.imwrite(str(folder / str(number % 2) / f"{number}.bmp"), image)


def load(folder, layout, size):
    """What is measured. Prints the groups of copies and the peak memory."""
    from farm.cache import Cache
    from farm.data.dataset import dataset_of
    from farm.data.preprocess import Preparation
    from farm.data.split import assign_folds
    from farm.data.survey import survey
    from farm.progress import Progress
    from farm.spec.data import DataSpec, SplitSpec

    cache, data = Cache(folder / "cache"), DataSpec(path=folder / "data", layout=layout)
    found = survey(data, SplitSpec(), cache, Progress(), strict=True)
    dataset = dataset_of(found, data)
    assign_folds(dataset, SplitSpec())
    pixels = dataset.pixels(Preparation(size), cache)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    copies = [[found.entries[number].path for number in group] for group in found.copy_groups()]
    print(json.dumps({"copies": copies, "peak": peak / 1e9, "pixels": pixels.stat().st_size / 1e9}))


def measure(folder, layout, size, memory=None):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))

    command = [sys.executable, __file__, "load", "--folder", folder, "--layout", layout, "--size", str(size)]
    began = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process, together = psutil.Popen(command, stdout=output, preexec_fn=limit if memory else None), 0
        while not psutil.wait_procs([process], 0.5)[0]:
            with suppress(psutil.NoSuchProcess):
                together = max(
                    together, sum(each.memory_info().rss for each in [process, *process.children()])
                )
        seconds = time.perf_counter() - began
        if process.returncode:
            sys.exit(f"Loading failed with exit status {process.returncode}.")
        output.seek(0)
        found = json.load(output)
    return found | {"seconds": seconds, "peak": max(found["peak"], together / 1e9)}


def time_patches(count):
    with tempfile.TemporaryDirectory() as scratch:
        planted = write_patches(Path(scratch) / "data", count)
        cold, warm = (measure(scratch, "idc", SIDE) for _ in range(2))
    group = {path: number for number, paths in enumerate(cold["copies"]) for path in paths}
    hits = defaultdict(list)
    for kind, original, copy in planted:
        hits[kind].append(group.get(original, -1) == group.get(copy))
    found = sum(map(sum, hits.values()))
    print(
        f"{count:,} patches: {cold['seconds']:.1f} s and {cold['peak']:.2f} GB; "
        f"again {warm['seconds']:.1f} s and {warm['peak']:.2f} GB\n"
        f"  found {found:,} of {len(planted):,} copies ({found / len(planted):.1%}): "
        f"{', '.join(f'{kind} {np.mean(hit):.1%}' for kind, hit in hits.items())}\n"
        f"  wrongly joined: {len(group) - len(cold['copies']) - found}",
        flush=True,
    )
    return cold, warm, found / len(planted)


def patches(count):
    tenth = time_patches(count // 10)[0]
    cold, warm, recall = time_patches(count)
    growth = cold["seconds"] / tenth["seconds"]
    print(f"Ten times the patches took {growth:.1f} times as long.")
    return {
        "300 s": cold["seconds"] <= 300,
        "4 GB": cold["peak"] <= 4,
        "95% of the copies": recall >= 0.95,
        "15 s the second time": warm["seconds"] <= 15,
        "13 times as long": growth <= 13,
    }


def large(count, memory=10**9):
    with tempfile.TemporaryDirectory() as scratch:
        write_large(Path(scratch) / "data", count)
        result = measure(scratch, "folders", 1024, memory)
    print(
        f"{count:,} images of 1024×1024, {result['pixels']:.1f} GB of pixels, in a process limited to "
        f"{memory / 1e9:g} GB: {result['seconds']:.1f} s and {result['peak']:.2f} GB"
    )
    return {"more pixels than memory": result["pixels"] > memory / 1e9 > result["peak"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["patches", "large", "load"])
    parser.add_argument("--count", type=int)
    for name, kind in (("--folder", Path), ("--layout", str), ("--size", int)):
        parser.add_argument(name, type=kind, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.what == "load":
        load(given.folder, given.layout, given.size)
        return
    targets = patches(given.count or 277_524) if given.what == "patches" else large(given.count or 1000)
    if missed := [name for name, met in targets.items() if not met]:
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
