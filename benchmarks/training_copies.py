"""How well an exported model's signatures find copies of its training images.

    python -m benchmarks.training_copies DATA [--count 60]

Half of the data's groups of copies and patients stand for the training images. Changed copies of them
should be found, and the other half should not.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from farm.cache import Cache
from farm.data.copies.signatures import Signatures, find_originals
from farm.data.decoded import decode_all
from farm.data.listing import Entry
from farm.data.recognition import recognise
from farm.data.survey import survey
from farm.progress import Progress
from farm.spec.data import SplitSpec


def cropped(image: Image.Image, share: float) -> Image.Image:
    left, top = 0.7 * (1 - share), 0.4 * (1 - share)
    return image.crop(tuple(np.array([left, top, left + share, top + share]) * (image.size * 2)))


def lettered(image: Image.Image) -> Image.Image:
    image = image.copy()
    ImageDraw.Draw(image).text((4, image.height * 0.8), "LT 2:00", "white", font_size=image.height // 12)
    return image


CHANGES = {
    "recompressed.jpg": lambda image: image,
    "resized.png": lambda image: image.resize((round(image.width * 0.7), round(image.height * 0.8))),
    "mirrored.png": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "quarter turn.png": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "lettered.png": lettered,
    "cropped to 90%.png": lambda image: cropped(image, 0.9),
    "cropped to 70%.png": lambda image: cropped(image, 0.7),
    "rotated 15 degrees.png": lambda image: image.rotate(15, Image.Resampling.BILINEAR),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, default=60, help="Copies of each kind.")
    arguments, cache, quiet = parser.parse_args(), Cache.default(), Progress()
    found = survey(recognise(arguments.data).data, SplitSpec(), cache, quiet, strict=True)
    random, groups = np.random.default_rng(0), np.unique(found.groups)
    trains = np.isin(found.groups, random.choice(groups, len(groups) // 2, replace=False))
    known = Signatures.of(found.images, np.flatnonzero(trains), quiet)
    wrong = find_originals(known, found.images.take(np.flatnonzero(~trains)), quiet) >= 0
    print(f"other images taken for copies: {wrong.sum()} of {len(wrong):,}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        known.save(folder / "signatures.npz")
        print(f"kB an image: {(folder / 'signatures.npz').stat().st_size / trains.sum() / 1000:.1f}")
        for name, change in CHANGES.items():
            sources = random.choice(known.ids, arguments.count, replace=False)
            for source in sources:
                change(Image.fromarray(found.images[source])).save(
                    folder / f"{source} {name}", compress_level=1
                )
            entries = [Entry(f"{source} {name}", "") for source in sources]
            copies = decode_all(folder, entries, found.images.max_side, cache, quiet).images
            originals = find_originals(known, copies, quiet)
            right = (originals >= 0) & (found.copies[originals] == found.copies[sources])
            print(f"{Path(name).stem}: {right.sum()} of {len(right)} found")


if __name__ == "__main__":
    main()
