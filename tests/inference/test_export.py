import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from sklearn import metrics

import farm
from farm import FarmError
from farm.analysis.threshold import fit_threshold
from farm.analysis.truth import Truth
from farm.progress import Progress
from tests.inference.conftest import ROWS


def sealed_answers(home, kind):
    rows = home.run.folder.table("test_predictions").to_pandas()
    rows = rows[rows.trial_id == home.rows[kind]].drop_duplicates("sample_id").sort_values("sample_id")
    return np.stack(rows.probabilities)


@pytest.fixture
def run(home, tmp_path):
    return shutil.copytree(home.run.path, tmp_path / "run")


@pytest.mark.parametrize("kind", ROWS)
def test_a_moved_model_reproduces_the_sealed_test_from_raw_files(home, kind):
    model, files = farm.load_model(home.models / kind, trust_own_parts=kind == "own"), home.files(sealed=True)
    expected = sealed_answers(home, kind)
    assert kind == "own" or np.ptp(expected[:, 0]) > 3e-3, "any image would pass for any other"
    np.testing.assert_allclose(model.predict(files).filter(like="p_"), expected, atol=1e-3)
    np.testing.assert_allclose(model.predict(files[-1]).filter(like="p_"), expected[-1:], atol=1e-3)
    assert "very weights were scored" in model.card


def test_each_member_of_an_ensemble_counts_by_its_own_weight(home, altered):
    def reweigh(saved):
        for number, member in enumerate(saved["members"]):
            member["weight"] = 2.0**number

    model, kinds = (
        farm.load_model(altered("ensemble", reweigh)),
        {row: kind for kind, row in home.rows.items()},
    )
    answers = [sealed_answers(home, kinds[member.trial_id]) for member in model.manifest.members]
    found = model.predict(home.files(sealed=True)).filter(like="p_")
    np.testing.assert_allclose(found, np.average(answers, 0, [1, 2, 4, 8]), atol=1e-3)


def test_loading_needs_no_ray_network_cache_or_pickle(home, tmp_path):
    script = """if True:
        import sys, farm
        def watch(event, arguments):
            assert event not in ("socket.connect", "socket.getaddrinfo", "pickle.find_class"), event
            assert event != "open" or not str(arguments[0]).startswith(sys.argv[3]), arguments
        sys.addaudithook(watch)
        print(farm.load_model(sys.argv[1]).predict(sys.argv[2]).label[0], *sys.modules)
    """
    arguments = [home.models / "ensemble", home.files(sealed=True)[0], home.run.path]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FARM_CACHE", str(tmp_path / "cache"))
        label, *modules = subprocess.check_output(
            [sys.executable, "-c", script, *arguments], text=True
        ).split()
    assert label in ("lesion", "normal")
    assert not {"ray", "optuna"} & set(modules)
    assert not (tmp_path / "cache").exists()


def test_the_default_is_the_model_that_the_test_scored(home, run, tmp_path):
    looks = pd.read_parquet(run / "test_predictions.parquet")
    winner = home.run.summary["winner"]
    assert farm.export(run, tmp_path / "a", signatures=False).manifest.trial_id == winner

    earlier = next(row for row in (home.rows["vanilla"], home.rows["own"]) if row != winner)
    looks[looks.trial_id == earlier].to_parquet(run / "test_predictions.parquet")
    with pytest.warns(UserWarning, match=f"{winner} now ranks first, but is not tested"):
        written = farm.export(run, tmp_path / "b", signatures=False)
    assert written.manifest.trial_id == earlier
    for file in (run / "models" / earlier).glob("*/*"):
        assert file.read_bytes() == (written.path / file.parent.name / file.name).read_bytes()


def test_a_refit_says_not_tested_and_takes_no_look(home):
    untested, everything = (farm.load_model(home.models / name) for name in ("untested", "everything"))
    for model in (untested, everything):
        assert "not tested" in model.card
        assert "Sealed test" not in model.card
    assert home.run.summary["test_looks"] == len(ROWS) + 1
    assert everything.manifest.trained_on == len(home.run.samples) > untested.manifest.trained_on
    # Neighbours that are weighted by distance are sure of the images that they hold.
    sealed = home.run.samples[home.run.samples.fold.isna()]
    assert list(everything.predict(home.files(sealed=True)).label) == list(sealed.label)


def test_files_that_were_refitted_after_a_look_are_not_called_tested(home, run, tmp_path):
    file = run / "models" / home.rows["knn"] / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"looks_before": len(ROWS) + 1}))
    assert (
        farm.export(run, tmp_path / "model", trial=home.rows["knn"], signatures=False).manifest.test is None
    )


def test_the_card_gives_the_scores_and_nothing_names_a_file(home, weights):
    folder, sealed = home.models / "logistic", home.run.samples[home.run.samples.fold.isna()]
    auc = metrics.roc_auc_score(sealed.label == "lesion", sealed_answers(home, "logistic")[:, 0])
    card = (folder / "MODEL_CARD.md").read_text()
    for words in (f"| AUC | {auc:.3f} (", "For research only", "patients unknown", "signatures.npz"):
        assert words in card
    for text in (card, (folder / "model.json").read_text()):
        assert "phantom_" not in text
        assert str(weights.parent.parent) not in text
    assert "features and labels of training images" in (home.models / "knn/MODEL_CARD.md").read_text()


def test_a_threshold_is_fitted_on_held_out_predictions_and_decides_the_labels(home, tmp_path):
    row = home.rows["logistic"]
    model = farm.load_model(
        farm.export(home.run, tmp_path / "m", trial=row, sensitivity=0.9, signatures=False)
    )
    held = home.run.predictions.query("trial_id == @row").merge(home.run.samples)
    truth, scores = held.label == "lesion", np.stack(held.probabilities)[:, 0]
    false, true, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    first = np.argmax(true >= 0.9)
    assert np.mean(scores[truth] > model.threshold) == pytest.approx(true[first])
    assert np.mean(scores[~truth] > model.threshold) == pytest.approx(false[first])

    table = model.predict(home.data / "normal", progress=Progress())
    assert list(table.label == "lesion") == list(table.p_lesion > model.threshold)
    assert list(table.label == "lesion") != list(table.p_lesion > 0.5)
    sealed = home.run.samples[home.run.samples.fold.isna()]
    called = sealed_answers(home, "logistic")[:, 0] > model.threshold
    expected = metrics.f1_score(sealed.label == "lesion", called)
    assert model.manifest.test.scores["f1"] == pytest.approx(expected)


def test_a_sensitivity_that_takes_calling_everything_positive_is_refused():
    truth, scores = Truth(np.array([1, 1, 1, 1, 0]), 2, 1, np.arange(5)), np.array([1, 1, 0.5, 0, 0])
    probabilities = np.column_stack([1 - scores, scores])
    assert fit_threshold(truth, probabilities, 0.75) == 0.25
    with pytest.raises(FarmError, match=r"at most 0\.75"):
        fit_threshold(truth, probabilities, 0.8)


def test_export_replaces_only_an_export_and_only_when_forced(home, tmp_path, command):
    arguments = ["export", home.run.path, "--no-signatures", "--out", tmp_path / "model"]
    code, out, _ = command(*arguments, "--trial", home.rows["vanilla"])
    assert (code, "sealed test" in out) == (0, True)
    assert "--force" in command(*arguments)[2]
    assert "0.95" in command(*arguments, "--force", "--sensitivity", 95)[2]
    assert command(*arguments, "--force", "--trial", home.rows["knn"])[0] == 0
    assert not (tmp_path / "model" / home.rows["vanilla"]).exists()
    (tmp_path / "model" / "notes.txt").write_text("mine")
    assert "notes.txt" in command(*arguments, "--force")[2]
    assert "not an exported model" in command(*arguments[:-1], tmp_path, "--force")[2]
    assert "inside the data folder" in command(*arguments[:-1], home.data / "model")[2]
    assert [file.name for file in tmp_path.iterdir()] == ["model"]
    assert (tmp_path / "model" / "notes.txt").exists()


def test_export_spares_files_that_appear_while_it_works(home, tmp_path):
    class Meanwhile(Progress):
        def stage(self, *arguments):
            (tmp_path / "model").mkdir(exist_ok=True)
            (tmp_path / "model" / "notes.txt").write_text("mine")
            return super().stage(*arguments)

    with pytest.raises(FarmError, match="not an exported model"):
        farm.export(home.run, tmp_path / "model", progress=Meanwhile())
    assert [file.name for file in tmp_path.rglob("*")] == ["model", "notes.txt"]


def test_export_asks_for_data_that_has_moved(home, run, tmp_path):
    spec = run / "spec.yaml"
    spec.write_text(spec.read_text().replace(str(home.data), str(tmp_path / "gone")))
    with pytest.raises(FarmError, match=r"--data PATH, or pass --no-signatures"):
        farm.export(run, tmp_path / "model")
    assert not (tmp_path / "model").exists()
    assert (farm.export(run, tmp_path / "model", data=home.data).path / "signatures.npz").exists()


def test_export_gives_its_own_cure_for_data_that_has_changed(home, tmp_path):
    data = shutil.copytree(home.data, tmp_path / "images")
    (data / home.run.samples.path[0]).unlink()
    with pytest.raises(FarmError, match=r"1 are gone\. Say where .* or pass --no-signatures"):
        farm.export(home.run, tmp_path / "model", data=data)


def test_a_leaky_model_says_so_in_every_output(home, run, tmp_path, command):
    file = run / "models" / home.rows["vanilla"] / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"leaks": ["augment_first"]}))
    model, image = tmp_path / "model", home.files(sealed=True)[0]
    assert "LEAKY" in command("export", run, "--out", model, "--trial", home.rows["vanilla"])[1]
    assert "LEAKY" in (model / "MODEL_CARD.md").read_text()
    _, out, err = command("predict", model, image)
    assert "LEAKY" in err
    assert out.splitlines()[0].endswith(",leaky")
    assert "LEAKY" in command("evaluate", model, "--data", home.data)[1]
    assert "LEAKY" in command("explain", model, image, "--out", tmp_path / "figures")[1]


def test_own_parts_run_only_when_trusted(home, altered, tmp_path, monkeypatch):
    with pytest.raises(FarmError, match=r"Constant, tests\.own_parts:invert.*trust_own_parts"):
        farm.load_model(home.models / "own")
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    hidden = altered(
        "vanilla", lambda saved: saved["members"][0]["config"].update(preprocess="median+planted:f")
    )
    with pytest.raises(FarmError, match="planted:f"):
        farm.load_model(hidden)
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore:Changed since")
def test_a_classifier_file_cannot_smuggle_in_a_type(home, altered):
    folder = altered("logistic")
    shutil.copy(next((home.models / "own").glob("*/classifier.skops")), folder / home.rows["logistic"])
    with pytest.raises(FarmError, match="none of farm's own parts"):
        farm.load_model(folder, trust_own_parts=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved["members"][0]["backbone"].update(name="hf-hub:some/model"), "backbone.name"),
        (lambda saved: saved["members"][0]["backbone"].update(name="local-dir:/"), "backbone.name"),
        (lambda saved: saved["members"][0].update(weights="../../weights"), "weights"),
        (lambda saved: saved["members"][0].update(trial_id=".."), "trial_id"),
        (lambda saved: saved["files"].update({"../other.txt": "00"}), "files"),
        (lambda saved: saved["files"].update({"lost.txt": "00"}), "lost.txt is missing"),
        (lambda saved: saved["members"][0]["config"].pop("normalize"), "Cannot load member"),
        (lambda saved: saved.update(classes=["a", "b", "c"], positive=None), "number of classes"),
        (lambda saved: saved.update(format_version=2), "Upgrade farm"),
        (lambda saved: saved.pop("format"), "not an exported model"),
    ],
)
def test_a_manifest_that_farm_did_not_write_is_refused(altered, change, message):
    with pytest.raises(FarmError, match=message):
        farm.load_model(altered("logistic", change))


def test_damaged_or_foreign_weights_are_refused(altered, weights):
    folder = altered("logistic")
    file = next(folder.glob("backbones/*"))
    for damage, message in [
        (lambda: file.write_bytes(file.read_bytes()[:1000]), "Cannot load member"),
        (lambda: save_file({}, file), "holds no weights"),
    ]:
        damage()
        with pytest.warns(UserWarning, match="Changed since"), pytest.raises(FarmError, match=message):
            farm.load_model(folder)
    file.unlink()
    file.symlink_to(weights)
    with pytest.raises(FarmError, match="leads out of the model"):
        farm.load_model(folder)


def test_a_run_is_no_model(home):
    with pytest.raises(FarmError, match="farm export"):
        farm.load_model(home.run.path)
