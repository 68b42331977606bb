import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from farm.cache import Cache
from farm.cli import data as commands
from farm.data.dataset import load_dataset
from farm.data.split import assign_folds
from farm.errors import FarmError
from farm.progress import Progress
from farm.spec.loading import load_spec
from tests.data.samples import save, texture, write_classes, write_images


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def farm(*arguments):
    app = typer.Typer()
    for command in (commands.init, commands.audit, commands.cache):
        app.command()(command)
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def follow(file):
    spec = load_spec(file)
    dataset = load_dataset(spec.data, spec.split, Cache.default(), Progress())
    return dataset, assign_folds(dataset, spec.split)


def test_init_writes_a_spec_that_loads_and_splits_awkward_data():
    write_classes(Path("My scans: #1"), **{"no": 4, "yes: [a]": 9})
    Path("My scans: #1/no/broken.png").touch()
    assert "Next: farm sweep my_scans_1.yaml" in farm("init", "My scans: #1")
    dataset, folds = follow("my_scans_1.yaml")
    assert (len(dataset.samples), dataset.positive, folds.count) == (13, "yes: [a]", 3)


def test_the_search_that_init_leaves_commented_is_valid():
    farm("init", str(write_classes(Path("data"), benign=6, malignant=6)))
    head, tail = Path("data.yaml").read_text().split("searches:")
    Path("data.yaml").write_text(head + "searches:" + tail.replace("\n#", "\n "))
    assert [search.name for search in load_spec("data.yaml").searches] == ["frozen", "tuned"]


def test_init_finds_a_table_with_its_columns_and_its_split():
    write_images(Path("data"), [f"images/{n}.png" for n in range(36)])
    rows = [f"{n};{n // 2};{'FM'[n % 2]};{'AB'[n % 2]};{n}.png;{n // 12}" for n in range(36)]
    Path("data/sheet.csv").write_text("\n".join(["Study 4", "Row;Patient ID;Sex;Diagnosis;Scan;Fold", *rows]))
    Path("data/README.txt").write_text("Scans from the study.\nAsk before sharing, please.\n")
    assert "'Scan' is the image and 'Diagnosis' the class" in farm("init", "data")
    dataset, folds = follow("data.yaml")
    assert len(set(dataset.samples["group"].to_pylist())) == 18
    own = dataset.samples["table_Fold"].to_numpy()
    assert folds.count == 3
    assert np.array_equal(folds.fold[folds.fold >= 0], own[folds.fold >= 0])


def test_init_keeps_an_existing_file():
    write_classes(Path("data"), benign=6, malignant=6)
    Path("data.yaml").write_text("mine")
    with pytest.raises(FarmError, match="--force"):
        farm("init", "data")
    assert Path("data.yaml").read_text() == "mine"
    farm("init", "data", "--force")
    assert follow("data.yaml")[1].count == 5


@pytest.mark.parametrize("command", ["init", "audit"])
def test_nothing_is_written_into_the_data(command):
    files = set(write_classes(Path(), benign=6, malignant=6).rglob("*"))
    with pytest.raises(FarmError, match=r"inside the data folder.*--out"):
        farm(command, ".")
    assert set(Path().rglob("*")) == files


def test_audit_reports_and_writes_what_is_wrong():
    for seed in range(32):
        label, side = ("benign", 24) if seed % 2 else ("malignant", 40)
        save(Path("data", "test" if seed < 8 else "train", label, f"{seed}.png"), texture(seed, side))
    save(Path("data/train/malignant/copy.png"), np.fliplr(texture(0, 40)))
    save(Path("data/train/malignant/\x1b[2Jwrong.png"), texture(9))
    save(Path("data/train/benign/9_mask.png"), texture(99))
    Path("data/test/benign/broken.png").touch()
    text = farm("audit", "data")
    assert "\x1b" not in text
    for words in (
        "34 images",
        "1 mask",
        "broken.png: the file is empty",
        "conflict in 1 group",
        "drops 1 image",
        "A model may learn that",
    ):
        assert words in text
    tables = {file.stem: pd.read_parquet(file) for file in Path("audits/data").glob("*.parquet")}
    assert tables["copies"].groupby("copy_group").conflict.all().tolist() == [True, False]
    assert tables["leaks"].query("dropped").path.tolist() == ["train/malignant/copy.png"]
    assert tables["skipped"].unreadable.tolist() == [True, False]
    assert tables["classes"].images.tolist() == [16, 18]
    assert set(tables["images"].width) == {24, 40}
    auc = tables["shortcuts"].set_index("clue").auc
    assert auc["size"] > 0.9 and auc["colour mode"] == 0.5
    assert Image.open("audits/data/copies.png").width > 600


def test_audit_takes_a_spec_with_changes():
    text = farm("audit", "quickstart", "--set", "data.count=9", "--out", "here")
    assert "9 images" in text and "None found." in text
    assert pd.read_parquet("here/copies.parquet").empty


def test_audit_finds_the_copies_that_a_leaky_spec_would_ignore():
    for name, seed in {"benign/a": 0, "benign/b": 0, "benign/c": 1, "malignant/d": 2}.items():
        save(Path("data", f"{name}.png"), texture(seed))
    text = farm("audit", "busi", "--data", "data", "--set", "split.leaks=ignore_groups", "--out", "here")
    assert "The spec is leaky" in text
    assert sorted(pd.read_parquet("here/copies.parquet").path) == ["benign/a.png", "benign/b.png"]


def test_the_cache_is_shown_and_cleared(monkeypatch):
    monkeypatch.setenv("FARM_CACHE", "cache")
    with Cache.default().writing("pixels/a.npy") as draft:
        draft.write_bytes(bytes(2000))
    assert "holds 2.0 kB" in farm("cache")
    assert "Removed 2.0 kB" in farm("cache", "--clear")
    assert not Path("cache/pixels/a.npy").exists()


def study(header, row, *, rows=24, encoding="utf-8"):
    """24 images in class folders, and a table. `row` may use an image's n, label, patient and side."""
    labels = ("benign", "malignant")
    write_images(Path("data"), [f"{labels[n % 2]}/i{n}.png" for n in range(24)])
    lines = [
        row.format(n=n, label=labels[n % 2], patient=f"P{n % 14}", side="train" if n < 20 else "test")
        for n in reversed(range(rows))
    ]
    Path("data/l.csv").write_text("\n".join([header, *lines]), encoding=encoding)


@pytest.mark.parametrize(
    ("header", "row", "rows"),
    [
        ("file,label,patient", "C:\\scans\\i{n}.png,{label},{patient}", 24),
        ("file,label,patient", "i{n}.png,{label},{patient}", 300),
        ("Exported,2024-01-01,\nfile,label,patient", "i{n}.png,{label},{patient}", 24),
        ("Exported,by,Ann\nfile,label,patient", "i{n}.png,{label},{patient}", 24),
        (",file,label,Patient Name", "{n},i{n}.png,{label},{patient}", 24),
    ],
)
def test_init_finds_the_patients_in_an_awkward_table(header, row, rows):
    study(header, row, rows=rows)
    assert "24 images of 14 patients" in farm("init", "data")
    assert len(set(follow("data.yaml")[0].samples["group"].to_pylist())) == 14


def test_a_table_that_is_passed_over_is_named():
    study("patient,age", "{patient},{n}")
    for command in ("init", "audit"):
        assert "Passed over l.csv" in farm(command, "data")


def test_a_table_that_cannot_be_read_is_not_passed_over():
    study("file,label,patient", "i{n}.png,{label},é{patient}", encoding="cp1252")
    with pytest.raises(FarmError, match=r"l\.csv is not text in UTF-8"):
        farm("init", "data")


def test_a_whole_title_wins_and_the_runner_up_is_named():
    study("file,BI-RADS class,pathology", "i{n}.png,{patient},{label}")
    assert "a guess: it could also be 'BI-RADS class'" in farm("init", "data")
    assert follow("data.yaml")[0].classes == ("benign", "malignant")


def test_audit_finds_leaks_across_a_split_column():
    study("file,label,patient,split", "i{n}.png,{label},{patient},{side}")
    assert "4 patients: P6, P7, P8, P9" in farm("audit", "data")


@pytest.mark.parametrize(
    ("side", "reason"), [("", "is empty for benign/i0.png"), ("val", "no image of class")]
)
def test_init_says_why_it_gives_up_a_split_and_its_spec_runs(side, reason):
    study("file,label,split", "i{n}.png,{label},{side}")
    table = Path("data/l.csv")
    table.write_text(table.read_text().removesuffix("train") + side)
    assert re.search(f"column 'split' is not used: .*{reason}", farm("init", "data"))
    assert follow("data.yaml")[1].count == 5


def test_the_first_search_prunes_nothing():
    farm("init", str(write_classes(Path("data"), benign=6, malignant=6)))
    assert load_spec("data.yaml").searches[0].asha is None


def test_an_archive_among_class_folders_is_not_medmnist():
    np.savez(write_classes(Path("data"), benign=6, malignant=6) / "features.npz", a=[1])
    assert "Layout folders" in farm("init", "data")


def test_init_sets_the_levels_that_a_hot_pixel_would_spoil():
    for n in range(12):
        pixels = texture(n).astype(np.uint16) * 16
        pixels[0, 0] = 0 if n else 65535
        save(Path(f"data/{n % 2}/{n}.png"), pixels)
    assert "extreme values in 0/0.png" in farm("init", "data")
    assert follow("data.yaml")[0].decoding.white == 4095


@pytest.mark.parametrize("command", ["init", "audit"])
def test_an_output_under_a_file_is_refused(command):
    write_classes(Path("data"), benign=6, malignant=6)
    Path("file").touch()
    with pytest.raises(FarmError, match="file is not a folder"):
        farm(command, "data", "--out", "file/in/here")
