import base64
import io
import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

import farm
from farm.analysis.publish import publish
from farm.cli.report import report as command
from farm.errors import FarmError
from farm.reporting import write_report
from farm.reporting.api import report
from farm.store.folder import RunFolder
from farm.store.writer import write_json, write_parquet
from tests.reporting.reading import words
from tests.reporting.runs import Sketch, frozen, make_run, network

TWO = [frozen("resnet", "logistic", 2), frozen("vgg", "logistic", 1)]
KINDS = {
    "no trial": {"sketches": []},
    "all failed": {"sketches": [frozen("a", name, status="failed") for name in "xy"]},
    "all pruned": {"sketches": [frozen("a", name, status="pruned") for name in "xy"]},
    "one trial": {"sketches": TWO[:1]},
    "one fold": {"sketches": [network("adam"), network("sgd", 1, "pruned")], "folds": 1},
    "one epoch": {"sketches": [Sketch({"dense": [n]}, model="vanilla", epochs=1) for n in range(9)]},
    "no test": {"sketches": TWO, "sealed": False},
    "perfect": {"sketches": [frozen("a", name, 30) for name in "xyz"]},
    "many classes": {"sketches": TWO, "classes": [f"class {n:02}" for n in range(45)], "images": 360},
    "by patient": {"patients": True, "metric": "patient_auc"},
    "by MCC": {"metric": "mcc", "sketches": [frozen("a", "x", -1), frozen("b", "x", -2)]},
    "running": {"final": False},
}


@pytest.fixture
def copy(mixed, tmp_path):
    return RunFolder(shutil.copytree(mixed.path, tmp_path / "copy"))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_run_has_a_report_without_holes(kind, tmp_path):
    text = words(make_run(tmp_path / "run", **KINDS[kind]), figures=tmp_path / "figures")
    assert "Methods" in text
    assert not re.search(r"\b(None|nan|inf)\b|\(\)|\.\.", text)
    for file in tmp_path.glob("figures/*"):
        assert not re.search(r"(?<![a-z])(nan|None|inf)\b", file.read_text(encoding="utf-8"))


def test_a_metric_that_a_fold_leaves_undefined_is_not_drawn(copy):
    curves = copy.table("curves")
    undefined = pa.array([np.nan] * len(curves))
    write_parquet(
        copy.parts("curves")[0], curves.set_column(curves.column_names.index("auc"), "auc", undefined)
    )
    page = write_report(copy).read_text(encoding="utf-8")
    assert not re.search(r"(?<![a-z])nan\b", page)


def test_the_answer_gives_the_summarys_numbers(mixed):
    summary, text = mixed.summary(), words(mixed, "answer")
    corrected, test = summary["corrected"]["auc"], summary["test"]["auc"]
    assert text.startswith(
        "The winner is resnet logistic (frozen features). "
        f"Its AUC is {corrected:.3f} after correcting for selection and {test:.3f} on the sealed test."
    )
    for kind in ("raw", "corrected", "test"):
        assert "95% interval {:.3f} to {:.3f}".format(*summary[f"{kind}_interval"]["auc"]) in text
    assert f"same folds, which is {summary['raw_on_corrected_folds']['auc']:.3f}" in text
    assert "Always answering “benign”" in text
    assert "patients unknown" in text
    assert "chance:" not in text


def test_a_test_score_comes_from_the_summary_alone(copy):
    reason = "the winner has not been scored on it."
    write_json(copy.path / "summary.json", copy.summary() | {"test": None, "test_reason": reason})
    text = words(copy)
    assert "The winner has not been scored on it." in text
    assert "on the sealed test" not in text
    assert "The test set was scored once, and not with this model." in text


def test_a_summary_of_another_winner_is_not_shown(copy):
    write_json(copy.path / "summary.json", copy.summary() | {"winner": "another"})
    assert "which is not corrected for selection" in words(copy, "answer")


def test_a_run_with_no_derived_files_yet_has_a_report(copy):
    for name in ("summary.json", "leaderboard.parquet"):
        (copy.path / name).unlink()
    assert "No trial is ranked yet" in words(copy, "answer")


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"sketches": [frozen("a", "x", 0)], "looks": 0}, "not shown to beat chance"),
        ({"sketches": TWO, "looks": 3}, "looked at 3 times"),
        ({"sketches": TWO, "final": False}, "still running, or was stopped"),
        (
            {"sketches": TWO, "ensembles": {"e": {"method": "mean", "members": [{"a": 1}]}}},
            "“e” was not built",
        ),
        (
            {"sketches": [frozen("a", "x", 6), frozen("b", "x", 5), frozen("c", "x", 4)]},
            "The fastest of those is",
        ),
    ],
)
def test_what_a_reader_must_know_is_in_the_answer(options, warning, mixed, tmp_path):
    assert warning in words(make_run(tmp_path, **options), "answer")
    assert warning not in words(mixed, "answer")


def test_groups_that_cross_the_split_mark_the_report_as_leaky(copy):
    samples = copy.table("samples")
    groups = pa.array([f"P{number % 7}" for number in range(len(samples))])
    write_parquet(copy.path / "samples.parquet", samples.set_column(3, "group", groups))
    publish(copy)
    assert "Leaky split: 7 groups" in words(copy, "answer")
    assert "no group crossed" not in words(copy, "methods")


@pytest.mark.parametrize("leaks", [[], ["augment_first"]])
def test_each_figure_of_a_leaky_run_says_so_within_its_frame(leaks, tmp_path):
    page = write_report(make_run(tmp_path / "run", leaks=leaks), figures=tmp_path / "figures")
    saved = [file.read_text(encoding="utf-8") for file in tmp_path.glob("figures/*")]
    assert saved and all(source in page.read_text(encoding="utf-8") for source in saved)
    for svg in map(ElementTree.fromstring, saved):
        marks = [each for each in svg.iterfind("{*}text") if "LEAKY RUN" in (each.text or "")]
        assert len(marks) == len(leaks)
        assert all(float(mark.get("y")) < float(svg.get("height")) for mark in marks)


def test_a_run_that_ignores_groups_does_not_claim_that_none_crosses(mixed, tmp_path):
    assert "cross the split: none" in words(mixed, "audit")
    text = words(make_run(tmp_path, TWO, leaks=["ignore_groups"]), "audit")
    assert "cross the split: none" not in text and "may cross the split" in text


def test_the_methods_describe_this_run(mixed):
    text = words(mixed, "methods")
    for fact in (
        "160 images in 2 classes (benign 80 and malignant 80)",
        "80 groups (copies grouped; patients unknown)",
        "no group crossed the split",
        "A test set of 40 images",
        "3-fold cross-validation on 120 images",
        "frozen features of alexnet, resnet and vgg in 10 trials taken from a grid",
        "stopped 5 of them early (first rung after 1 fold, reduction factor 2), and 1 failed",
        "Refitted on all 120 unsealed images",
        "The test set was scored once.",
        "farm 0.1.0 (Python 3.11.0 and Ray 2.61.0) on 2 CPUs",
    ):
        assert fact in text


def test_the_methods_claim_nothing_that_the_run_did_not_do(tmp_path):
    text = words(make_run(tmp_path, TWO, folds=1, sealed=False, final=False), "methods")
    assert "trained on 80 images and validated on 80" in text
    for claim in ("cross-validation", "ASHA", "sealed", "Refitted", "interval", "bootstrap", "LightGBM"):
        assert claim not in text


@pytest.mark.parametrize(
    ("leaks", "watched"), [([], "a held-back tenth"), (["stop_on_scored"], "the scored images")]
)
def test_the_methods_tell_of_random_weights_and_early_stopping(leaks, watched, mixed, tmp_path):
    config = {"backbone": "resnet.in1k", "backbone.resnet.in1k.weights": "random", "patience": 5}
    text = words(make_run(tmp_path, [Sketch(config, model="finetune")], leaks=leaks), "methods")
    assert "resnet.in1k from random weights" in text
    assert f"Early stopping, in 1 trial, watched the loss on {watched}" in text
    assert not re.search("random weights|Early stopping", words(mixed, "methods"))


def test_an_ensemble_that_wins_is_shown_with_its_members(tmp_path):
    sketches = [frozen(name, "logistic", 1) for name in "abc"]
    folder = make_run(tmp_path, sketches, ensembles={"blend": {"method": "top", "size": 3}})
    assert words(folder, "answer").startswith("The winner is the ensemble “blend”")
    assert f", is {folder.table('leaderboard')['configuration'][1]}" in words(folder, "answer")
    assert words(folder, "predictions").count("logistic frozen") == 3
    assert "its members were chosen on the other folds" in words(folder, "methods")


def test_mistakes_are_the_surest_wrong_answers(mixed):
    samples = mixed.table("samples").to_pylist()
    wrong = [
        (max(row["probabilities"]), sample["path"])
        for row in mixed.table("predictions").to_pylist()
        for sample in [samples[row["sample_id"]]]
        if row["trial_id"] == f"{2:012x}"
        and (row["probabilities"][1] > 0.5) != (sample["label"] == "malignant")
    ]
    text = words(mixed, "mistakes", trial=f"{2:012x}")
    assert f"mislabels {len(wrong)} of the 120" in text
    assert re.findall(r"\S+\.png", text) == [path for _, path in sorted(wrong, reverse=True)[:12]]


def test_images_are_included_only_when_asked_for(tmp_path):
    folder = make_run(tmp_path / "run", TWO, data=tmp_path / "data")
    for sample in folder.table("samples").to_pylist():
        file = tmp_path / "data" / sample["path"]
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8), sample["sample_id"], np.uint8)).save(file)
    plain = write_report(folder).read_text(encoding="utf-8")
    assert "<img" not in plain
    assert "base64" not in plain
    assert str(tmp_path) not in plain

    (tmp_path / "data").rename(tmp_path / "moved")
    with pytest.raises(FarmError, match="--data PATH"):
        write_report(folder, images=True)
    page = write_report(folder, images=True, data=tmp_path / "moved").read_text(encoding="utf-8")
    pictures = re.findall(r'<img src="data:image/jpeg;base64,(.*?)" alt=".*?(\d+)\.png"', page)
    assert f"holds copies of {len(pictures)} of the images" in page
    assert pictures
    for content, number in pictures:
        assert Image.open(io.BytesIO(base64.b64decode(content))).getpixel((4, 4)) == int(number)


def test_the_folders_of_a_weights_file_stay_out(tmp_path):
    sketches = [
        Sketch({"backbone": "a", "backbone.a.weights": f"/home/someone/w{n % 2}.pt"}) for n in range(8)
    ]
    page = write_report(make_run(tmp_path, sketches)).read_text(encoding="utf-8")
    assert "w1.pt" in page
    assert "someone" not in page


def test_saved_figures_are_well_formed_and_stay_in_their_folder(hostile, tmp_path):
    page = write_report(hostile, figures=tmp_path / "deep" / "figures").read_text(encoding="utf-8")
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert {file.parent for file in files} == {tmp_path / "deep" / "figures"}
    assert len(files) == page.count("<figure ")
    for file in files:
        tags = {each.tag.split("}")[1] for each in ElementTree.parse(file).iter()}
        assert tags <= {"svg", "desc", "title", "g", "rect", "path", "circle", "text"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trial": f"{5:012x}"}, "its status is pruned"),
        ({"data": "somewhere"}, "no effect without --images"),
        ({"out": "run.json"}, "ends in .html"),
        ({"out": "run.json/report.html"}, "Cannot write .*report.html, as run.json is not a folder"),
        ({"figures": "run.json"}, "Cannot write .*svg, as run.json is not a folder"),
    ],
)
def test_a_mistake_gives_the_cause_and_the_cure(options, message, copy, monkeypatch):
    monkeypatch.chdir(copy.path)
    with pytest.raises(FarmError, match=message):
        report(".", **options)
    assert json.loads((copy.path / "run.json").read_bytes())["name"] == "example"


def test_the_command_prints_where_the_report_is(copy):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, [str(copy.path), "--trial", "2"])
    assert result.stdout == f"{copy.path / 'report.html'}\n"
    assert "Predictions of rank 2" in (copy.path / "report.html").read_text(encoding="utf-8")


def test_the_command_warns_of_a_leaky_run(tmp_path):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, [str(make_run(tmp_path, TWO, leaks=["count_masks"]).path)])
    assert result.stdout == f"{tmp_path / 'report.html'}\n"
    assert result.stderr.startswith("LEAKY RUN")


def test_the_same_run_gives_the_same_file_and_loads_no_heavy_library(copy):
    code = "import sys; from farm.reporting.api import report; report(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, copy.path], capture_output=True, text=True, check=True
    )
    assert not {"torch", "ray", "matplotlib", "sklearn", "cv2"} & set(loaded.stdout.split())
    assert (copy.path / "report.html").read_bytes() == write_report(copy).read_bytes()


def test_the_python_twin_writes_the_report(copy):
    assert farm.report(str(copy.path), out=copy.path / "other.html").is_file()
