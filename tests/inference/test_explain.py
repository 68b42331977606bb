import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import center_of_mass

import farm
from farm import FarmError
from farm.data.layouts.phantoms import write_phantoms
from farm.data.masks import pair_masks
from farm.data.preprocess import Preparation
from farm.inference import cells, saliency
from farm.inference.heatmaps import choose_methods, heatmaps, peak, seen_part
from farm.training.inputs import Images


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseen")
    write_phantoms(folder, 45, seed=2)
    return folder


@pytest.fixture(scope="module")
def grey(unseen):
    return np.array(Image.open(unseen / "benign/phantom_00000.png"))


def lesions(folder):
    for file in sorted(folder.glob("[bm]*/*[0-9].png")):
        yield np.array(Image.open(file)), np.array(Image.open(file.with_stem(f"{file.stem}_mask"))) > 0


def pointing(model, folder, method):
    places = [(peak(heatmaps(model, image, [method], 0).evidence), mask) for image, mask in lesions(folder)]
    return np.mean([bool(place and mask[place]) for place, mask in places])


def test_the_peak_falls_in_the_lesion_until_the_weights_are_randomised(home, unseen):
    model = farm.load_model(home.models / "cbam")
    chance = np.mean([mask.mean() for _, mask in lesions(unseen)])
    assert pointing(model, unseen, "grad-cam") > 4 * chance
    assert pointing(model, unseen, "occlusion") > 4 * chance
    randomised = []
    for seed in range(40):  # a few random networks happen to answer to what is dark
        torch.manual_seed(seed)
        for layer in model.members[0].network.modules():
            if hasattr(layer, "reset_parameters"):
                layer.reset_parameters()
        randomised.append(pointing(model, unseen, "grad-cam"))
    assert np.mean(randomised) < 2 * chance


def test_the_command_draws_figures_and_counts_peaks_in_the_masks(home, unseen, tmp_path, command):
    files = [*sorted(unseen.glob("benign/*[0-9].png"))[:4], unseen / "normal/phantom_00002.png"]
    arguments = ["explain", home.models / "cbam", *files, tmp_path / "lost.png", "--out", tmp_path / "out"]
    code, out, err = command(*arguments, "--class", "Lesion")
    assert (code, "lost.png (the file is missing)" in err) == (1, True)
    table = pd.read_csv(tmp_path / "out/explanations.csv")
    assert list(table.explained[:5]) == ["lesion"] * 5
    assert list(table.lesion_share.notna()) == [True] * 4 + [False] * 2
    hits = []
    for row, (_, mask) in zip(table[:4].itertuples(), lesions(unseen), strict=False):
        hits.append(mask[int(row.peak_y * len(mask)), int(row.peak_x * len(mask))])
        width, height = Image.open(row.figure).size
        assert width > 2.5 * height  # the image, Grad-CAM and CBAM
    assert list(table.peak_in_lesion[:4]) == hits
    line = next(line for line in out.splitlines() if line.startswith("Grad-CAM peak"))
    assert line.split()[2:4] == ["4", f"{np.mean(hits):.3f}"]
    assert "CBAM attention peak" in out
    assert "--force" in command(*arguments)[2]


@pytest.mark.parametrize(
    ("kind", "methods"),
    [
        ("logistic", {"grad-cam"}),
        ("lightgbm", {"occlusion"}),
        ("transformer", {"occlusion"}),
        ("tuned_lda", {"grad-cam"}),
        ("vanilla", {"grad-cam"}),
        ("ensemble", {"grad-cam", "occlusion"}),
    ],
)
def test_every_kind_of_model_is_explained(home, grey, kind, methods):
    model, image = farm.load_model(home.models / kind), grey[:, 20:]
    chosen = choose_methods(model, "auto")
    assert set(chosen) == methods
    maps = [heatmaps(model, image, chosen, label) for label in (0, 1)]
    assert maps[0].evidence.shape == image.shape
    assert max(each.evidence.max() for each in maps) == 1
    assert not np.array_equal(maps[0].evidence, maps[1].evidence)
    assert (maps[0].attention is not None) == (kind in ("tuned_lda", "ensemble"))


def test_grad_cam_under_a_linear_classifier_is_its_log_odds_at_each_place(home, grey):
    model = farm.load_model(home.models / "logistic", precision="fp32")
    member = model.members[0]
    pixels = model.prepared(grey)[member.trial.preparation]
    batch = Images(member.trial, torch.from_numpy(pixels[None])).batch(torch.arange(1))
    cells = member.backbone.forward_features(batch)[0].flatten(1).T.cpu().numpy().astype(float)
    odds = member.classifier.estimator.decision_function(member.classifier.front.transform(cells))
    label = int(odds.mean() > 0)
    expected = np.maximum(odds if label else -odds, 0).reshape(2, 2) / 2 / len(cells)
    found = saliency.grad_cam(member, pixels, label)
    np.testing.assert_allclose(found[::32, ::32], expected, atol=1e-3)


@pytest.mark.parametrize(("kernel", "padding"), [(3, 1), (2, 0), (5, 0)])
def test_a_cell_is_drawn_over_the_pixels_that_it_saw(kernel, padding):
    layers = torch.nn.Sequential(*(torch.nn.AvgPool2d(kernel, 2, padding) for _ in range(3)))
    image = torch.ones(1, 1, 96, 96, requires_grad=True)
    with cells.tracing(layers, 96) as grids:
        output = layers(image)[0, 0]
    output[3, 6].backward()
    alone = np.zeros(output.shape, np.float32)
    alone[3, 6] = 1
    seen = center_of_mass(image.grad[0, 0].numpy())
    np.testing.assert_allclose(peak(cells.spread(alone, 96, grids)), seen, atol=0.51)


def test_a_map_of_flipped_views_turns_with_its_image(home, grey):
    model = farm.load_model(home.models / "tuned_lda", precision="fp32")
    plain, flipped = (heatmaps(model, image, ["grad-cam"], None) for image in (grey, grey[:, ::-1].copy()))
    np.testing.assert_allclose(flipped.evidence[:, ::-1], plain.evidence, atol=0.02)
    np.testing.assert_allclose(flipped.attention[:, ::-1], plain.attention, atol=0.02)


def test_a_map_is_laid_where_a_crop_was_taken():
    film = np.zeros((200, 160), np.uint8)
    film[60:180, 90:150] = 200
    rows, columns = seen_part(film, Preparation(32, (("median", {}), ("crop_breast", {"margin": 0}))))
    np.testing.assert_allclose(
        [rows.start, rows.stop, columns.start, columns.stop], [60, 180, 90, 150], atol=3
    )


def test_figures_replace_neither_each_other_nor_the_data(home, unseen, tmp_path):
    model, source = farm.load_model(home.models / "knn"), unseen / "benign/phantom_00000.png"
    for name in ("in/a/x.png", "in/a/x.jpg", "in/b/x.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / name)
    found = farm.explain(model, tmp_path / "in", tmp_path / "out")
    assert len(list((tmp_path / "out").rglob("*.png"))) == 3
    assert found.pointing.empty
    for out, options, message in [
        ("out", {}, "--force"),
        ("in/figures", {"force": True}, "inside the data folder"),
        ("other", {"method": "grad-cam"}, "knn, gives no gradients"),
        ("other", {"target": "cyst"}, "Choose from: lesion, normal"),
    ]:
        with pytest.raises(FarmError, match=message):
            farm.explain(model, tmp_path / "in", tmp_path / out, **options)


@pytest.mark.parametrize("given", ["*", "*/*.png"])
def test_figures_stay_out_of_the_class_folders_below_out(home, unseen, tmp_path, given):
    for name in ("benign", "malignant"):
        (tmp_path / name).mkdir()
        shutil.copy(unseen / "benign/phantom_00000.png", tmp_path / name)
    with pytest.raises(FarmError, match="inside the data folder"):
        farm.explain(home.models / "vanilla", sorted(tmp_path.glob(given)), tmp_path)
    assert not list(tmp_path.rglob("*_explained.png"))


def test_masks_are_paired_with_their_images():
    expected = {
        "benign/benign (1).png": ["benign/benign (1)_mask.png", "benign/benign (1)_mask_1.png"],
        "benign/benign (10).png": ["benign/benign (10)_mask.png"],
        "a/images/7.jpg": ["a/masks/7.png"],
        "b/images/7.jpg": ["b/masks/7.png"],
        "case_1.png": ["mask_case_1.png"],
        "case_1_b.png": ["case_1_b_tumor.png"],
    }
    masks = [mask for own in expected.values() for mask in own]
    assert pair_masks([*expected, "alone.png"], [*masks, "masks/7.png", "stray_mask.png"]) == expected
