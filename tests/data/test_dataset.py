import os
import pickle
import shutil
import subprocess
import sys
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest

from farm.cache import Cache
from farm.data import decoded
from farm.data.decode import decode
from farm.data.preprocess import Preparation, prepare
from farm.errors import FarmError, SettingError
from tests.data.samples import column, load, save, texture, write_classes, write_images


@pytest.fixture
def root(tmp_path):
    return write_classes(tmp_path / "data", benign=6, malignant=3, normal=3)


def pixels(dataset, size=16, *steps):
    return np.load(dataset.pixels(Preparation(size, steps), Cache.default()))


def test_masks_and_clutter_are_not_samples(root):
    write_images(root, ["benign/0_mask.png", "benign/0_mask_1.png", "masks/1.png", "normal/GT/1.png"])
    write_images(root, ["__MACOSX/benign/0.png", "benign/._0.png", ".ipynb_checkpoints/0.png"])
    for name in (".DS_Store", "benign/Thumbs.db"):
        (root / name).write_text("clutter")
    dataset = load(root)
    assert dataset.notes == ("12 images: benign 6, malignant 3, normal 3.", "Skipped 4 masks.")
    assert dataset.samples.column_names == ["sample_id", "path", "label", "group"]
    assert dataset.samples["sample_id"].to_pylist() == list(range(12))


def test_an_archives_wrapper_folder_is_looked_through(root):
    assert load(root.parent).classes == ("benign", "malignant", "normal")


def test_names_in_any_script_are_kept(tmp_path):
    paths = ["доброкачественная/1 [a].JPG", "悪性/صورة.Png", "[bold]x/=1.bmp"]
    assert set(column(load(write_images(tmp_path, paths)), "label").items()) == {
        (p, p.split("/")[0]) for p in paths
    }


def test_a_link_back_to_a_parent_is_not_followed(root):
    (root / "benign" / "loop").symlink_to(root)
    assert len(load(root).samples) == 12


def test_a_folder_for_each_patient_groups_the_images(tmp_path):
    write_images(tmp_path, [f"{p % 2}/woman{p}/{view}.png" for p in range(8) for view in ("cc", "mlo")])
    assert column(load(tmp_path), "group")["1/woman3/mlo.png"] == "woman3"
    assert load(tmp_path, patient="none").grouping == "copies grouped; patients unknown"


def test_a_pattern_finds_patients_in_paths(tmp_path):
    write_images(tmp_path, ["0/P1_left.png", "1/P1_right.png", "1/P2_left.png"])
    assert list(column(load(tmp_path, patient=r"(P\d+)_"), "group").values()) == ["P1", "P1", "P2"]
    with pytest.raises(SettingError, match="finds no patient in 1/P1_right"):
        load(tmp_path, patient=r"(P\d+)_left")


def test_classes_are_selected_and_merged(root):
    assert len(load(root, classes=["benign", "malignant"]).samples) == 9
    merged = load(root, classes={"cancer": "malignant", "other": ["benign", "normal"]})
    assert Counter(column(merged, "label").values()) == {"cancer": 3, "other": 9}
    assert merged.positive == "cancer"
    with pytest.raises(SettingError, match="Did you mean 'malignant'"):
        load(root, classes=["benign", "malignent"])


def test_the_positive_class_is_assumed_aloud_or_asked_for(root):
    assert "taken to be 'malignant'" in load(root, classes=["benign", "malignant"]).notes[-1]
    assert load(root, classes=["benign", "normal"], positive="benign").positive == "benign"
    with pytest.raises(SettingError, match="which of 'benign' and 'normal'"):
        load(root, classes=["benign", "normal"])
    with pytest.raises(SettingError, match="no effect with 3 classes"):
        load(root, positive="benign")


def test_a_subsample_keeps_the_balance_or_takes_a_number_per_class(root):
    drawn = [column(load(root, subsample={"total": 8, "seed": seed}), "label") for seed in (0, 0, 1)]
    assert Counter(drawn[0].values()) == {"benign": 4, "malignant": 2, "normal": 2}
    assert drawn[0] == drawn[1] != drawn[2]
    assert set(Counter(column(load(root, subsample={"per_class": 2}), "label").values()).values()) == {2}
    with pytest.raises(SettingError, match="'malignant' has only 3"):
        load(root, subsample={"per_class": 4})


def test_all_unreadable_images_are_listed_or_skipped(root):
    (root / "benign/0.png").write_bytes((root / "benign/0.png").read_bytes()[:200])
    (root / "normal/1.png").write_bytes(b"")
    (root / "normal/2.png").write_text("<html>")
    (root / "normal/3.png").symlink_to("gone.png")
    with pytest.raises(FarmError) as refusal:
        load(root)
    for words in (
        "benign/0.png: ",
        "1.png: the file is empty",
        "2.png: it is not an image",
        "3.png: the file is missing",
        "skip_unreadable",
    ):
        assert words in str(refusal.value)
    assert len(load(root, skip_unreadable=True).samples) == 9


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        ([], "No PNG"),
        (["a.png", "b.png"], "fewer than two class folders"),
        (["train/a/1.png", "test/a/1.png", "b/1.png"], "some are not: b"),
    ],
)
def test_a_folder_that_is_not_laid_out_by_class_is_refused(tmp_path, paths, words):
    with pytest.raises(FarmError, match=words):
        load(write_images(tmp_path, paths))


def test_the_fingerprint_survives_a_move_but_not_an_edit(root, tmp_path):
    before = load(root)
    assert load(shutil.copytree(root, tmp_path / "moved")).fingerprint == before.fingerprint
    (tmp_path / "moved/benign/0.png").rename(tmp_path / "moved/benign/00.png")
    assert load(tmp_path / "moved").fingerprint != before.fingerprint


def test_a_changed_image_is_seen_even_with_the_same_size_and_date(tmp_path):
    file = write_images(tmp_path, ["0/a.bmp", "1/b.bmp"]) / "0/a.bmp"
    before, status = load(tmp_path), file.stat()
    assert np.array_equal(pixels(before, 24)[0, ..., 0], texture(0))
    save(file, texture(9))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = load(tmp_path)
    assert after.fingerprint != before.fingerprint
    assert np.array_equal(pixels(after, 24)[0, ..., 0], texture(9))


def test_files_are_decoded_once_and_the_folder_is_left_alone(root, monkeypatch):
    files, opened, read = set(root.rglob("*")), [], decoded.read_picture
    monkeypatch.setattr(decoded, "read_picture", lambda path, *rest: opened.append(path) or read(path, *rest))
    for size in (16, 20):
        assert pixels(pickle.loads(pickle.dumps(load(root))), size).shape == (12, size, size, 1)
    assert len(opened) == 12
    assert set(root.rglob("*")) == files


def test_a_passing_failure_is_not_remembered(root, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(FarmError, match="Input/output error"):
        patch.setattr("farm.data.decode._open", Mock(side_effect=OSError("Input/output error")))
        load(root)
    assert len(load(root).samples) == 12


def test_a_cache_inside_the_data_is_refused(root, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(root / "cache"))
    with pytest.raises(FarmError, match="inside the data folder"):
        load(root)
    assert not (root / "cache").exists()


def test_single_files_give_the_pixels_that_training_saw(root):
    save(root / "benign/colour.png", np.dstack([texture(seed, 90) for seed in (50, 51, 52)]))
    save(root / "benign/deep.png", texture(53, 70).astype(np.uint16) * 9)
    dataset, steps = load(root, max_side=64), (("median", {}), ("clahe", {"clip": 3.0}))
    singles = [
        prepare(decode(root / path, dataset.decoding), Preparation(32, steps), dataset.channels)
        for path in dataset.samples["path"].to_pylist()
    ]
    assert np.array_equal(singles, pixels(dataset, 32, *steps))
    assert singles[0].shape == (32, 32, 3)


def test_phantoms_are_seeded_distinct_and_called_synthetic():
    first, again, other = (load(None, layout="phantoms", count=12, seed=seed) for seed in (0, 0, 1))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert "synthetic" in first.notes[0]
    assert "Skipped 12 masks." in first.notes
    assert len(set(column(first, "group").values())) == 12


def test_loading_folders_needs_no_heavy_library(root):
    code = (
        "import sys, farm.spec.data; assert 'numpy' not in sys.modules\n"
        "from farm.cache import Cache; from farm.progress import Progress\n"
        "from farm.data.dataset import *; from farm.data.split import *\n"
        "load_dataset(DataSpec(path=sys.argv[1]), SplitSpec(), Cache.default(), Progress())\n"
        "assert not {'torch', 'ray', 'sklearn', 'scipy', 'pydicom'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, root], check=True)
