import io
import os
import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import farm
from farm import FarmError
from farm.inference import explanation

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def model(home):
    return farm.load_model(home.models / "logistic")


@pytest.fixture(scope="module")
def file(home):
    return home.files(sealed=True)[0]


@pytest.fixture(scope="module")
def grey(file):
    return np.array(Image.open(file))


@pytest.mark.parametrize(
    "form",
    [
        lambda grey: grey,
        lambda grey: grey[..., None],
        lambda grey: np.dstack([grey] * 3),
        lambda grey: np.dstack([grey] * 3 + [np.full_like(grey, 255)]),
        lambda grey: grey / 255,
        lambda grey: grey.astype(np.int64),
        lambda grey: np.stack([grey] * 2),
        lambda grey: np.stack([np.dstack([grey] * 3)] * 3),
        lambda grey: [grey, np.asfortranarray(grey)],
        lambda grey: (each for each in [grey]),
        lambda grey: torch.from_numpy(grey),
        lambda grey: Image.fromarray(grey).convert("P"),
    ],
)
def test_an_array_gives_what_its_file_gives(model, file, grey, form):
    np.testing.assert_allclose(model.predict(form(grey)).p_lesion, model.predict(file).p_lesion[0], atol=1e-3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((3, 20, 20)), "one colour image or three grey"),
        (np.zeros((2, 3, 20, 20)), "channels last"),
        ([], "No image"),
        ([None], "no image"),
        (7, "Give paths or arrays"),
    ],
)
def test_what_is_no_image_is_refused(model, given, message):
    with pytest.raises(FarmError, match=message):
        model.predict(given)


def test_images_of_another_kind_than_in_training_are_noted(model, altered, grey):
    colour = np.dstack([grey, grey // 2, grey])
    with pytest.warns(UserWarning, match="trained on grey images"):
        seen = model.predict(colour)
    assert seen.p_lesion[0] == pytest.approx(
        model.predict(Image.fromarray(colour).convert("L")).p_lesion[0], abs=0.03
    )
    with pytest.warns(UserWarning, match="colour images alone"):
        seen = farm.predict(altered("logistic", channels=3, any_grey=False), grey)
    assert seen.p_lesion[0] == pytest.approx(model.predict(grey).p_lesion[0], abs=1e-3)


def test_twelve_bits_keep_their_range(model, altered, grey):
    deep, expected = np.rint(grey * (4095 / 255)).astype(np.uint16), model.predict(grey).p_lesion[0]
    with pytest.warns(UserWarning, match="bits in use"):
        assert model.predict(deep).p_lesion[0] == expected
    assert model.predict(deep + 1000, levels=(1000, 5095)).p_lesion[0] == expected
    trained = farm.load_model(altered("logistic", any_deep=True, decoding={"black": 0, "white": 4095}))
    assert trained.predict(deep).p_lesion[0] == expected
    for other, doubt in ((deep * 16, "clips"), (deep // 16, "few grey levels")):
        with pytest.warns(UserWarning, match=doubt):
            trained.predict(other)


def test_an_unreadable_file_gets_a_row_and_the_rest_are_predicted(home, model, file, tmp_path, command):
    folder = tmp_path / "new"
    (folder / "masks").mkdir(parents=True)
    for name in ("a.png", "a_mask.png", "masks/a.png", "z.png"):
        shutil.copy(file, folder / name)
    (folder / "cut.png").write_bytes(file.read_bytes()[:200])
    (folder / "notes.txt").touch()
    code, out, err = command("predict", home.models / "logistic", folder, tmp_path / "lost.png")
    table = pd.read_csv(io.StringIO(out))
    assert list(table.columns) == ["path", "label", "p_lesion", "p_normal", "error"]
    assert [path.rpartition("/")[2] for path in table.path] == ["a.png", "cut.png", "z.png", "lost.png"]
    assert list(table.error.notna()) == list(table.label.isna()) == [False, True, False, True]
    assert table.p_lesion[2] == pytest.approx(model.predict(file).p_lesion[0], abs=1e-3)
    assert (code, "2 masks" in err, "2 images" in err) == (1, True, True)


def test_the_csv_holds_no_formula_and_replaces_nothing_unasked(home, file, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(file, "=1+1.png")
    arguments = ["predict", home.models / "vanilla", "=1+1.png", "--out"]
    assert command(*arguments, "answers.csv")[:2] == (0, "")
    assert pd.read_csv("answers.csv").path[0] == "'=1+1.png"
    assert "--force" in command(*arguments, "answers.csv")[2]
    assert command(*arguments, "answers.csv", "--force")[0] == 0
    assert command(*arguments, "=1+1.png", "--force")[0] == 1
    assert "no folder" in command(*arguments, "answers.csv/more.csv")[2]
    assert "read as labels" in command(*arguments[:2], home.data, "--out", home.data / "answers.csv")[2]
    assert (tmp_path / "=1+1.png").read_bytes() == file.read_bytes()


def test_a_threshold_is_shown_beside_the_labels_that_it_decides(altered, file, tmp_path, command):
    model = altered("vanilla", threshold=1e-9)
    assert "lesion where its probability is above 1e-09" in command("predict", model, file)[2]
    with mock.patch.object(explanation, "draw_figure", wraps=explanation.draw_figure) as draw:
        farm.explain(model, file, tmp_path / "figures")
    assert draw.call_args.args[1].endswith("> 0.00)")


def test_force_replaces_no_pipe_or_link(home, file, tmp_path, command):
    arguments = ["predict", home.models / "vanilla", file, "--force", "--out"]
    os.mkfifo(tmp_path / "pipe")
    assert "device or a pipe" in command(*arguments, tmp_path / "pipe")[2]
    assert (tmp_path / "pipe").is_fifo()
    (tmp_path / "link.csv").symlink_to("answers.csv")
    assert command(*arguments, tmp_path / "link.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "answers.csv")) == 1


def test_a_file_may_start_with_a_tilde(home, file, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(file, "~$scan.png")
    assert command("predict", home.models / "vanilla", "~$scan.png")[0] == 0


def test_a_tilde_in_out_is_the_home_folder(home, file, tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    for arguments in (
        ["export", home.run.path, "--trial", home.rows["vanilla"], "--no-signatures", "--out=~/model"],
        ["predict", "~/model", file, "--out=~/answers.csv"],
        ["evaluate", "~/model", "--data", home.data, "--out=~/rows.csv"],
        ["explain", "~/model", file, "--out=~/figures"],
    ):
        assert command(*arguments)[0] == 0
    assert [each.name for each in tmp_path.iterdir()] == ["me"]


def test_a_model_runs_in_another_precision_and_leaves_the_callers_seed_alone(home, file):
    state = torch.get_rng_state()
    exact = farm.load_model(home.models / "cbam", precision="fp32")
    assert torch.equal(state, torch.get_rng_state())
    assert {parameter.dtype for parameter in exact.members[0].network.parameters()} == {torch.float32}
    expected = farm.predict(home.models / "cbam", file).p_lesion[0]
    assert exact.predict(file).p_lesion[0] == pytest.approx(expected, abs=0.05)
