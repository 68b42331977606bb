import csv
import itertools
from collections import Counter, defaultdict

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from farm.data.groups import join
from tests.data.samples import column, load, mammogram, save, texture


def jpeg(image):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 55])[1], cv2.IMREAD_GRAYSCALE)


def crop(image, left, top, side):
    left, top, side = (round(share * len(image)) for share in (left, top, side))
    return image[top : top + side, left : left + side]


def rotate(image, degrees):
    centre = (len(image) / 2,) * 2
    return cv2.warpAffine(image, cv2.getRotationMatrix2D(centre, degrees, 1), image.shape)


CHANGES = {
    "exact": lambda image: image,
    "shrunk": lambda image: cv2.resize(image, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA),
    "stretched": lambda image: cv2.resize(image, None, fx=1.5, fy=1.1),
    "recompressed": jpeg,
    "cropped": lambda image: crop(image, 0.1, 0.02, 0.86),
    "mirrored": np.fliplr,
    "turned": np.rot90,
    "transposed and cropped": lambda image: crop(image, 0.12, 0.02, 0.86).T,
    "annotated": lambda image: cv2.putText(image.copy(), "L", (4, len(image) // 2), 0, len(image) / 120, 255),
    "darkened": lambda image: (255 * (image / 255) ** 1.6).astype(np.uint8),
    "coloured": lambda image: np.dstack([image, image // 2, image]),
}
LARGE_CHANGES = {
    "rotated": lambda image: rotate(image, 25),
    "deeply cropped": lambda image: crop(image, 0.35, 0.05, 0.6),
    "mirrored, rotated and recompressed": lambda image: jpeg(rotate(np.fliplr(image), -12)),
}


def groups_of(root, images):
    """Save the named images, and return the groups that have several, as sets of names."""
    for number, (name, image) in enumerate(images.items()):
        save(root / str(number % 2) / f"{name}.png", image)
    members = defaultdict(set)
    for path, group in column(load(root), "group").items():
        members[group].add(path[2:-4])
    return sorted((names for names in members.values() if len(names) > 1), key=min)


@pytest.mark.parametrize(("side", "changes"), [(50, CHANGES), (256, CHANGES | LARGE_CHANGES)])
def test_changed_copies_join_their_original_and_nothing_else(tmp_path, side, changes):
    images = {f"other {seed}": texture(100 + seed, side) for seed in range(20)}
    for seed, (name, change) in enumerate(changes.items()):
        images |= {name: texture(seed, side), f"{name} copy": change(texture(seed, side))}
    assert groups_of(tmp_path, images) == [{name, f"{name} copy"} for name in sorted(changes)]


def test_a_set_that_came_augmented_has_one_group_for_each_source(tmp_path):
    images = {}
    for seed in range(6):
        for view, image in enumerate([texture(seed, 50), crop(texture(seed, 50), 0.02, 0.1, 0.84)]):
            for turn in range(8):
                images[f"{seed} {view} {turn}"] = np.rot90(image.T if turn > 3 else image, turn)
    assert groups_of(tmp_path, images) == [{name for name in images if name[0] == seed} for seed in "012345"]


def blank(seed):
    return np.full((50, 50), 240 + seed % 3, np.uint8)


def grain(seed):
    return np.random.default_rng(seed).normal(240, 1.5, (50, 50)).astype(np.uint8)


def slide_edge(seed):
    return grain(seed) - np.uint8(120) * (np.arange(50) > 20 + seed % 4)[:, None]


def same_lesion(seed):
    return (
        cv2.circle(texture(seed, 160) // 4 + 100, (80, 80), 35, 30, -1)
        + grain(seed).repeat(4, 0).repeat(4, 1)[:160, :160] % 8
    )


def same_lettering(seed):
    boxed = cv2.rectangle(texture(seed, 256), (50, 50), (190, 130), 255, 2)
    return cv2.putText(boxed, "LEFT 2 O'CLOCK", (10, 160), 0, 0.9, 255, 2)


def scanner_frame(seed):
    frame = np.zeros((300, 400), np.uint8)
    for line in range(12):
        for x in (2, 310):
            cv2.putText(frame, f"Gain {line * 7 + x} dB", (x, 22 + 24 * line), 0, 0.4, 255)
    frame[50:250, 100:300] = texture(seed, 200)
    return frame


@pytest.mark.parametrize(
    "draw", [blank, grain, slide_edge, same_lesion, same_lettering, mammogram, scanner_frame]
)
def test_blank_or_merely_similar_images_stay_apart(tmp_path, draw):
    assert groups_of(tmp_path, {str(seed): draw(seed) for seed in range(24)}) == []


def test_copies_under_different_labels_are_named(tmp_path):
    for path, seed in {"benign/a.png": 0, "malignant/b.png": 0, "malignant/c.png": 1}.items():
        save(tmp_path / path, texture(seed))
    assert "  benign/a.png = malignant/b.png" in load(tmp_path).notes


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1))
def test_joining_matches_scipys_connected_components(pairs):
    left, right = np.array(pairs).T
    components = connected_components(coo_array((np.ones(len(pairs)), (left, right)), (30, 30)))[1].tolist()
    assert join(np.arange(30), left, right).tolist() == [components.index(own) for own in components]


@pytest.mark.real_data
def test_published_busi_duplicates_share_a_group(real_data):
    dataset = load(real_data / "Dataset_BUSI_with_GT")
    group, published = column(dataset, "group"), defaultdict(list)
    for row in csv.DictReader((real_data / "busi_duplicate_groups.csv").read_text().splitlines()):
        published[row["group"]].append(group[row["file"]])
    joined = [one == other for own in published.values() for one, other in itertools.combinations(own, 2)]
    sizes = Counter(group.values())
    assert len(group) == 780
    assert np.mean(joined) >= 0.98
    assert len(sizes) >= 560
    assert max(sizes.values()) <= 15
