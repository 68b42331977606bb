import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from sklearn import metrics

import farm
from farm import FarmError
from farm.analysis.details import estimates
from farm.analysis.truth import Truth
from farm.cache import Cache
from farm.data.copies.signatures import Signatures, find_originals
from farm.data.decoded import decode_all
from farm.data.layouts.phantoms import write_phantoms
from farm.data.listing import Entry
from farm.progress import Progress
from farm.spec.ensembles import StatisticsSpec
from tests.data.test_layouts import MIAS, write_mias

NAMES = {"B": "lesion", "M": "lesion"}


def lettered(image):
    image = image.copy()
    ImageDraw.Draw(image).text((8, 130), "LT BREAST 2:00", 255)
    return image


CHANGES = {
    "same.png": lambda image: image,
    "lossy.jpg": lambda image: image,
    "smaller.png": lambda image: image.resize((100, 100)),
    "stretched.png": lambda image: image.resize((300, 224)),
    "mirrored.png": lambda image: image.transpose(Image.FLIP_LEFT_RIGHT),
    "turned.png": lambda image: image.transpose(Image.ROTATE_90),
    "rotated.png": lambda image: image.rotate(12, Image.BICUBIC),
    "cropped.png": lambda image: image.crop((14, 8, 150, 144)),
    "darker.png": lambda image: image.point(lambda value: value * 0.7),
    "lettered.png": lettered,
}


@pytest.fixture(scope="module")
def site(home, tmp_path_factory):
    """New phantoms under other class names, a sealed image, and changed copies of training images."""
    folder = tmp_path_factory.mktemp("site") / "images"
    write_phantoms(folder, 45, seed=1)
    for old, new in {"benign": "B", "malignant": "M", "normal": "Normal"}.items():
        (folder / old).rename(folder / new)
    shutil.copy(home.files(sealed=True)[0], folder / "B" / "sealed.png")
    trained, planted = home.run.samples.dropna(subset="fold"), {}
    for (name, change), row in zip(CHANGES.items(), trained[::7].itertuples(), strict=False):
        change(Image.open(home.data / row.path)).save(folder / "M" / name)
        planted[f"M/{name}"] = row.sample_id
    return folder, planted


@pytest.mark.parametrize("threshold", [None, 0.8])
def test_copies_are_left_out_and_the_rest_score_as_in_scikit_learn(site, altered, threshold):
    folder, planted = site
    model = farm.load_model(altered("logistic", threshold=threshold))
    found = farm.evaluate(model, folder, classes=NAMES)
    assert dict(zip(found.copies.path, found.copies.copy_of, strict=True)) == planted
    assert "Left out 10 copies of training images." in found.notes
    assert "NOT EXTERNAL" not in str(found.notes)

    rest = [file for file in folder.glob("*/*") if "mask" not in file.name and file.name not in CHANGES]
    truth = np.array([file.parent.name != "Normal" for file in rest])
    scores = model.predict(rest).p_lesion.to_numpy()
    called = scores > (threshold or 0.5)
    expected = {
        "auc": metrics.roc_auc_score(truth, scores),
        "auc_pr": metrics.average_precision_score(truth, scores),
        "brier": metrics.brier_score_loss(truth, scores),
        "loss": metrics.log_loss(truth, scores),
        "accuracy": metrics.accuracy_score(truth, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "sensitivity": metrics.recall_score(truth, called),
        "specificity": metrics.recall_score(~truth, ~called),
        "precision": metrics.precision_score(truth, called),
        "f1": metrics.f1_score(truth, called),
        "mcc": metrics.matthews_corrcoef(truth, called),
    }
    assert dict(found.scores.score[list(expected)]) == pytest.approx(expected, abs=1e-6)
    assert found.scores.score_low["auc"] < expected["auc"] <= found.scores.score_high["auc"]
    np.testing.assert_array_equal(found.confusion, metrics.confusion_matrix(~truth, ~called))


def test_copies_of_patches_too_small_for_keypoints_are_found(images, tmp_path):
    sources = sorted(images.glob("*/*.png"))
    for number, source in enumerate(sources[:40]):
        Image.open(source).transpose(Image.ROTATE_90).save(tmp_path / f"{number}.jpg", quality=85)

    def decoded(files):
        entries = [Entry(str(file), "") for file in files]
        return decode_all(tmp_path, entries, 1024, Cache.default(), Progress()).images

    known = Signatures.of(decoded(sources), np.arange(20), Progress())
    found = find_originals(known, decoded(tmp_path / f"{number}.jpg" for number in range(40)), Progress())
    assert list(found) == [*range(20), *[-1] * 20]


def test_a_class_that_the_data_lacks_is_left_out_of_the_averages():
    random = np.random.default_rng(0)
    labels, probabilities = random.choice([0, 2], 80), random.dirichlet(np.ones(3), 80)
    truth, answers = Truth(labels, 3, None, np.arange(80), absent=(1,)), probabilities.argmax(1)
    scores, intervals = estimates(truth, probabilities, StatisticsSpec())
    recall = metrics.recall_score(labels, answers, labels=[0, 2], average="macro")
    assert scores["balanced_accuracy"] == scores["sensitivity"] == pytest.approx(recall)
    assert scores["f1"] == pytest.approx(metrics.f1_score(labels, answers, labels=[0, 2], average="macro"))
    areas = [metrics.roc_auc_score(labels == each, probabilities[:, each]) for each in (0, 2)]
    assert scores["auc"] == pytest.approx(np.mean(areas))
    assert intervals["auc"][0] < scores["auc"] < intervals["auc"][1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"has 'B', 'M'.*--map B=CLASS.*--ignore B"),
        ({"classes": {"B": "lesoin"}}, "Did you mean 'lesion'"),
        ({"classes": {"X": "lesion"}}, "unknown class of the data"),
        ({"classes": NAMES, "ignore": "b"}, "both mapped and ignored"),
        ({"classes": NAMES, "ignore": ["normal"]}, "Only the class 'lesion'"),
    ],
)
def test_classes_that_do_not_fit_are_refused(home, site, options, message):
    with pytest.raises(FarmError, match=message):
        farm.evaluate(home.models / "vanilla", site[0], **options)


def test_a_name_that_was_merged_into_another_class_is_not_guessed(altered, tmp_path):
    merges = {"0": ["0", "1"], "1": ["2"]}
    model = farm.load_model(altered("vanilla", classes=["0", "1"], positive="1", merges=merges))
    write_phantoms(tmp_path / "grades", 9)
    for grade, name in enumerate(["normal", "benign", "malignant"]):
        (tmp_path / "grades" / name).rename(tmp_path / "grades" / str(grade))
    with pytest.raises(FarmError, match="--map 1=0 or --map 1=1"):
        farm.evaluate(model, tmp_path / "grades")
    (tmp_path / "site.yaml").write_text(json.dumps({"data": {"path": "grades", "classes": merges}}))
    for data, classes in (("grades", {"1": "0"}), ("site.yaml", {})):
        rows = farm.evaluate(model, tmp_path / data, classes=classes).predictions
        assert set(zip(rows.path.str[0], rows.truth, strict=True)) == {("0", "0"), ("1", "0"), ("2", "1")}


def test_on_its_own_data_a_model_is_scored_on_the_sealed_images_alone(home):
    found = farm.evaluate(home.models / "logistic", home.data)
    samples = home.run.samples
    assert set(found.copies.path) == set(samples.path[samples.fold.notna()])
    assert "Its class 'benign' is the model's 'lesion'." in found.notes
    assert "NOT EXTERNAL" in found.notes[-1]
    with pytest.raises(FarmError, match="No image is left"):
        farm.evaluate(home.models / "everything", home.data)


def test_levels_are_checked_before_they_are_used(home, tmp_path):
    for name, file in zip(("lesion", "normal"), home.files(sealed=True), strict=False):
        (tmp_path / name).mkdir()
        Image.fromarray(np.array(Image.open(file), np.uint16) * 16).save(tmp_path / name / "a.png")
    with pytest.raises(FarmError, match="a higher white"):
        farm.evaluate(home.models / "logistic", tmp_path, levels=(0, 0))


def test_a_model_without_signatures_says_that_it_cannot_check(home, site, command):
    arguments = ["--data", site[0], "--map", "M=lesion", "--ignore", "B", "--format", "json"]
    code, out, err = command("evaluate", home.models / "vanilla", *arguments)
    assert (code, "COPIES NOT CHECKED" in err, "16 images of ignored classes" in err) == (0, True, True)
    assert "auc" in [row["metric"] for row in json.loads(out)]


def test_a_copy_takes_its_patient_with_it_and_an_unreadable_image_fails_the_command(
    home, site, tmp_path, command
):
    folder = shutil.copytree(site[0], tmp_path / "images")
    (folder / "B" / "empty.png").touch()
    files = ["M/same.png", "B/empty.png", *(f"{f.parent.name}/{f.name}" for f in folder.glob("*/*[0-9].png"))]
    labels = ["normal" if file.startswith("N") else "lesion" for file in files]
    patients = ["P0", "P1", "P0", *(f"P{number // 2}" for number in range(4, len(files) + 1))]
    pd.DataFrame({"image": files, "label": labels, "patient": patients}).to_csv(
        tmp_path / "t.csv", index=False
    )
    (tmp_path / "site.yaml").write_text("data: {path: images, table: t.csv}")
    arguments = ["evaluate", home.models / "logistic", "--data", tmp_path / "site.yaml"]
    code, out, err = command(*arguments, "--out", tmp_path / "rows.csv")
    assert (code, "B/empty.png (the file is empty)" in err) == (1, True)
    assert "patient_auc" in out
    assert "M/same.png (training sample" in out
    assert dict(
        pd.read_csv(tmp_path / "rows.csv").dropna(subset="left_out")[["path", "left_out"]].values
    ) == {
        files[0]: "copy of a training image",
        files[1]: "unreadable",
        files[2]: "same patient as a copy",
    }
    assert command(*arguments, "--set", "data.skip_unreadable=true")[0] == 0


def test_a_model_of_crops_is_scored_on_crops(altered, tmp_path):
    write_mias(tmp_path / "mias", 6, 1024)
    (tmp_path / "mias/Info.txt").write_text(MIAS)
    model = farm.load_model(altered("vanilla", crop=True))
    spec = tmp_path / "whole.yaml"
    spec.write_text(json.dumps({"data": {"path": "mias", "layout": "mias", "crop": False}}))
    cropped, whole = farm.evaluate(model, tmp_path / "mias"), farm.evaluate(model, spec)
    assert (cropped.predictions.p_lesion != whole.predictions.p_lesion).all()
    assert "uncropped" in str(whole.notes) and "uncropped" not in str(cropped.notes)
