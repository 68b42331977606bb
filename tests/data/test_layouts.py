import csv
import shutil
from collections import Counter

import numpy as np
import pytest

from farm.data.audit import audit
from farm.data.listing import Entry, Listing
from farm.data.recognition import recognise
from farm.data.split import SEALED, assign_folds
from farm.errors import FarmError
from farm.spec.data import SplitSpec
from tests.data.samples import column, load, mammogram, save, save_dicom, texture, write_images

IDC = [
    f"{p}/{c}/{p}_idx5_x{x}_y1_class{c}.png" for p in (8863, 10253) for c, x in ((0, 1), (0, 51), (1, 101))
]
MIAS = """\
"Films" are listed below.
mdb001 G CIRC B 200 600 40
mdb002 G NORM
mdb003 F CIRC B 100 500 90
mdb003 F SPIC M 300 400 48
mdb004 D CALC M *NOTE 3*
mdb005 D NORM
mdb006 D CALC B
"""
CBIS_HEADER = (
    "patient_id,breast density,left or right breast,image view,abnormality type,assessment,pathology,"
    "subtlety,image file path,cropped image file path,ROI mask file path\n"
)


def test_idc_patches_that_lie_in_both_places_count_once(tmp_path):
    for place in (tmp_path, tmp_path / "IDC_regular_ps50_idx5"):
        write_images(place, IDC)
    dataset = load(tmp_path, layout=recognise(tmp_path).data.layout)
    assert Counter(column(dataset, "group").values()) == {"8863": 3, "10253": 3}
    assert (dataset.classes, dataset.positive) == (("0", "1"), "1")
    with pytest.raises(FarmError, match="Set layout: idc"):
        load(tmp_path)


def test_breakhis_slides_of_one_case_are_one_patient(tmp_path):
    names = ["B_A-14-22549AB-40-001", "B_A-14-22549CD-100-001", "M_DC-14-2523-40-010"]
    write_images(tmp_path, [f"breast/{n}/SOB_{name}.png" for n, name in enumerate(names)])
    dataset = load(tmp_path, layout=recognise(tmp_path).data.layout)
    assert dataset.samples["group"].to_pylist() == ["14-22549", "14-22549", "14-2523"]
    assert load(tmp_path, layout="breakhis", where={"magnification": 40}).samples["subtype"].to_pylist() == [
        "A",
        "DC",
    ]


def write_medmnist(file, shape=(28, 28), labels=1):
    random = np.random.default_rng(0)
    arrays = {}
    for part in ("train", "val", "test"):
        arrays[f"{part}_images"] = random.integers(0, 256, (4, *shape), np.uint8)
        arrays[f"{part}_labels"] = np.repeat([[0], [1], [1], [1]], labels, axis=1)
    np.savez_compressed(file, **arrays)
    return arrays


def test_breastmnist_keeps_its_split_and_calls_0_malignant(tmp_path):
    arrays = write_medmnist(tmp_path / "breastmnist_28.npz")
    dataset = load(tmp_path, layout=recognise(tmp_path).data.layout)
    assert dataset.positive == dataset.samples["label"][0].as_py() == "malignant"
    assert np.array_equal(dataset.images[0], arrays["test_images"][0])
    assert assign_folds(dataset, SplitSpec()).fold.tolist() == [SEALED] * 4 + [-1] * 4 + [0] * 4


@pytest.mark.parametrize(
    ("form", "words"), [({"labels": 14}, "multi-label"), ({"shape": (28,) * 3}, "Multi-frame")]
)
def test_other_kinds_of_medmnist_are_refused_by_name(tmp_path, form, words):
    write_medmnist(tmp_path / "a.npz", **form)
    with pytest.raises(FarmError, match=words):
        load(tmp_path / "a.npz", layout="medmnist")


def write_mias(root, count, side):
    for number in range(1, count + 1):
        save(root / "all-mias" / f"mdb{number:03}.pgm", mammogram(number, side))


@pytest.mark.parametrize(("name", "separator"), [("Info.txt", " "), ("labels.csv", ",")])
def test_mias_films_take_their_worst_finding_and_pair_up(tmp_path, name, separator):
    write_mias(tmp_path, 6, 64)
    (tmp_path / name).write_text(MIAS.replace(" ", separator)[0 if separator == " " else 7 :])
    samples = load(tmp_path, layout=recognise(tmp_path).data.layout).samples
    assert [label[0] for label in samples["label"].to_pylist()] == list("bnmmnb")
    assert [group[-1] for group in samples["group"].to_pylist()] == list("112233")


def test_mias_crops_centre_on_the_lesion_and_normal_ones_look_alike(tmp_path):
    write_mias(tmp_path, 6, 1024)
    (tmp_path / "Info.txt").write_text(MIAS)
    dataset = load(tmp_path, layout="mias", crop=True)
    # y counts from the bottom, and the crop reaches a quarter past the radius of 48.
    assert np.array_equal(dataset.images[2], mammogram(3, 1024)[624 - 60 : 624 + 60, 300 - 60 : 300 + 60])
    for normal in (1, 4):
        assert dataset.images[normal].shape in {(100, 100), (120, 120)}
        assert dataset.images[normal].min() >= 70  # all tissue, as the lesions' crops are


def write_cbis(root, form):
    """Images for the tables under `root`, with the mask first in the crop's folder where they share one."""
    mask = np.pad(np.full((4, 4), 255, np.uint8), 8)
    cells = {}
    for table in root.rglob("*.csv"):
        with table.open(newline="") as file:
            for row in csv.DictReader(file):
                cells[row["image file path"].strip()] = "3", texture(len(cells), 20)
                cells[row["ROI mask file path"].strip()] = "1", mask
                cells[row["cropped image file path"].strip()] = "2", texture(len(cells), 12)
    for cell, (number, pixels) in cells.items():
        case, study, series, _ = cell.split("/")
        if form == "kaggle":
            save(root / "jpeg" / series / f"{number}-172.jpg", pixels)
        else:
            folders = (
                f"{study}/{series}" if form == "tcia" else f"07-20-2016-DDSM/1.000000-images-{series[-5:]}"
            )
            save_dicom(root / "CBIS-DDSM" / case / folders / f"1-{number}.dcm", pixels, PatientID=case)


@pytest.mark.parametrize("form", ["kaggle", "tcia", "descriptive"])
def test_cbis_ddsm_gives_full_images_or_crops(tmp_path, form):
    def row(patient, image, lesion, pathology):
        full, roi = f"Case_{image}/1.1/9.{image}/0.dcm", f"Case_{image}_{lesion}/1.2/9.{image}.{lesion}"
        return f'{patient},2,LEFT,CC,mass,4,{pathology},3,{full},"{roi}/0.dcm\n",{roi}/1.dcm\n'

    train = [
        ("P_1", 1, 1, "BENIGN"),
        ("P_1", 1, 2, "MALIGNANT"),
        ("P_2", 2, 1, "BENIGN"),
        ("P_3", 3, 1, "BENIGN"),
    ]
    for name, rows in {
        "mass_case_description_train": train,
        "calc_case_description_test": [("P_3", 4, 1, "BENIGN_WITHOUT_CALLBACK")],
    }.items():
        (tmp_path / f"{name}_set.csv").write_text(CBIS_HEADER + "".join(row(*values) for values in rows))
    write_cbis(tmp_path, form)
    full, crops = (
        load(tmp_path, layout=recognise(tmp_path).data.layout, crop=crop) for crop in (False, True)
    )
    assert [
        tuple(row.values()) for row in full.samples.select(["group", "label", "given_split"]).to_pylist()
    ] == [
        ("P_1", "malignant", "train"),
        ("P_2", "benign", "train"),
        ("P_3", "benign", "test"),
    ]
    assert crops.samples["label"].to_pylist() == ["benign", "malignant", "benign", "benign"]
    assert (set(full.images.index["width"]), set(crops.images.index["width"])) == ({20}, {12})


def by_first_letter(request):
    return Listing(request.root, [Entry(file.name, file.name[0]) for file in sorted(request.root.iterdir())])


def test_a_users_own_layout_plugs_in_by_import_path(tmp_path):
    write_images(tmp_path, ["a.png", "b.png", "c.png"])
    assert load(tmp_path, layout="tests.data.test_layouts:by_first_letter").classes == ("a", "b", "c")
    with pytest.raises(FarmError, match="cannot import"):
        load(tmp_path, layout="no_such_module:read")


@pytest.mark.real_data
@pytest.mark.parametrize("twice", [False, True])
def test_real_idc_has_its_patients_in_one_fold_each(real_data, tmp_path, twice):
    root = tmp_path if twice else real_data / "idc"
    for file in (real_data / "idc").rglob("*.png") if twice else ():
        for place in (tmp_path, tmp_path / "IDC_regular_ps50_idx5"):
            place.joinpath(*file.parts[-3:-1]).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, place.joinpath(*file.parts[-3:]))
    dataset = load(root, layout="idc")
    patients = dataset.samples["patient"].to_pylist()
    assert (len(patients), len(set(patients))) == (10_194, 279)
    assert len(set(zip(patients, assign_folds(dataset, SplitSpec()).fold, strict=True))) == 279
    assert len(set(column(dataset, "group").values())) >= 270


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["Info.txt", "mias_info.csv"])
@pytest.mark.parametrize("crop", [False, True])
def test_real_mias_label_files(real_data, tmp_path, name, crop):
    write_mias(tmp_path, 322, 256)
    shutil.copyfile(real_data / "mias" / name, tmp_path / name)
    dataset = load(tmp_path, layout="mias", crop=crop)
    assert Counter(column(dataset, "label").values()) == {"normal": 207, "benign": 63, "malignant": 52}
    assert len(set(column(dataset, "group").values())) == 161


@pytest.mark.real_data
@pytest.mark.parametrize("form", ["kaggle", "tcia"])
def test_real_cbis_ddsm_tables(real_data, tmp_path, form):
    root = tmp_path / "data"
    root.mkdir()
    for table in (real_data / "cbis-ddsm").iterdir():
        shutil.copyfile(table, root / table.name)
    write_cbis(root, form)
    found = audit(root, out=tmp_path / "audit")
    crossing = set(found.tables["leaks"]["patient"].to_pylist())
    assert found.tables["images"].num_rows == 3103
    assert len(crossing) == 31
    assert all(patient in found.text for patient in crossing)
    for crop in (False, True):
        assert len(set(column(load(root, layout="cbis-ddsm", crop=crop), "patient").values())) == 1566
