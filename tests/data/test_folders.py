import numpy as np
import pytest

from farm.errors import SettingError
from tests.data.samples import column, load, save, texture, write_classes, write_images

CLASSES = ("benign", "malignant")


def nested(root, outer, inner):
    return write_images(root, [f"{one}/{other}/a.png" for one in outer for other in inner])


@pytest.mark.parametrize("sides", [("train_images", "test_images"), ("ISIC_Training_Input", "seg_test")])
def test_longer_names_for_train_and_test_give_the_split(tmp_path, sides):
    dataset = load(nested(tmp_path, sides, CLASSES))
    assert dataset.classes == CLASSES
    assert [column(dataset, "given_split")[f"{side}/benign/a.png"] for side in sides] == ["train", "test"]


def test_a_class_may_have_train_or_test_in_its_name(tmp_path):
    assert len(load(write_classes(tmp_path, train_station=1, test_tube=1, cat=1)).classes) == 3


@pytest.mark.parametrize("order", [1, -1])
def test_patients_may_lie_outside_or_inside_the_classes(tmp_path, order):
    patients = ["P0", "P1", "P2", "P3"]
    dataset = load(nested(tmp_path, *[patients, CLASSES][::order]))
    assert dataset.classes == CLASSES
    assert sorted(column(dataset, "group").values()) == sorted(patients * 2)


def test_folders_that_could_be_read_either_way_need_a_choice(tmp_path):
    nested(tmp_path, ["a1", "a2", "a3"], ["cyst", "mass"])
    with pytest.raises(SettingError, match=r"a1, a2, a3.*cyst, mass.*class_folder: inner"):
        load(tmp_path)
    assert load(tmp_path, class_folder="outer").classes == ("a1", "a2", "a3")
    assert load(tmp_path, class_folder="inner", positive="mass").classes == ("cyst", "mass")


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_two_level_image_named_after_its_neighbour_is_a_mask(tmp_path, suffix):
    write_classes(tmp_path, benign=2, malignant=2)
    mask = np.pad(np.full((9, 9), 255, np.uint8), (3, 12))
    save(tmp_path / f"malignant/0_tumor.{suffix}", mask)
    save(tmp_path / f"benign/0_tumor.{suffix}", mask * 0)
    kept = {
        "benign/1_tumor.png": texture(7),
        "benign/1_dark.png": texture(8) * (mask > 0)[::-1] * (np.arange(24) < 6),
        "benign/drawing.png": mask.T[::-1],
    }
    for path, pixels in kept.items():
        save(tmp_path / path, pixels)
    dataset = load(tmp_path)
    assert "Skipped 2 masks." in dataset.notes
    assert set(kept) < set(column(dataset, "label"))


def test_excluded_files_and_folders_are_no_samples(tmp_path):
    write_images(tmp_path, ["all/0/a.png", "all/1/b.png", "all/1/b_OLD.png", "thumbs/a.png"])
    assert column(load(tmp_path, exclude=["*_old.png", "thumbs/"]), "label") == {
        "all/0/a.png": "0",
        "all/1/b.png": "1",
    }
    with pytest.raises(SettingError, match="'thumb' fits no file"):
        load(tmp_path, exclude=["thumbs", "thumb"])
