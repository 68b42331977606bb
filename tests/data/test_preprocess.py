import numpy as np
import pytest
from scipy import ndimage

from farm.data.preprocess import Preparation, prepare
from farm.errors import FarmError
from farm.spec.preprocessing import STEPS
from tests.data.samples import mammogram, texture


def apply(name, image, **parameters):
    return Preparation(1, ((name, parameters),)).functions[0](image)


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("shape", [(40, 30), (40, 30, 3), (1, 50, 3), (1, 1)])
@pytest.mark.parametrize("top", [1, 256])
def test_every_step_takes_any_image(name, shape, top):
    image = np.random.default_rng(0).integers(0, top, shape, np.uint8)
    prepared = prepare(image, Preparation(16, ((name, {}),)), 3)
    assert (prepared.shape, prepared.dtype) == ((16, 16, 3), np.uint8)


def test_filters_match_scipy():
    image = texture(0, 40)
    assert np.array_equal(apply("median", image, size=5), ndimage.median_filter(image, 5, mode="nearest"))
    smooth = ndimage.gaussian_filter(image.astype(float), 2, mode="mirror")
    np.testing.assert_allclose(apply("gaussian", image, sigma=2.0), smooth, atol=1.5)


def test_clahe_raises_contrast_alike_in_grey_and_colour():
    dull = texture(0, 64) // 8 + 100
    assert apply("clahe", dull).std() > 2 * dull.std()
    assert np.array_equal(apply("clahe", np.dstack([dull] * 3))[..., 1], apply("clahe", dull))


def test_shrinking_one_side_averages_even_while_the_other_grows():
    stripes = np.tile(np.uint8([255, 0, 0]), (8, 16))
    assert np.all(prepare(stripes, Preparation(16), 1) == 85)


def test_labels_go_and_the_breast_stays():
    film = mammogram(0, 600)
    cleaned = apply("remove_labels", film)
    assert not cleaned[:, 400:].any()
    assert np.mean(cleaned[:, :400] == film[:, :400]) > 0.999


def test_the_crop_fits_the_breast():
    np.testing.assert_allclose(apply("crop_breast", mammogram(0, 600), margin=0.0).shape, (480, 330), atol=20)


def test_a_users_step_is_called_and_its_code_is_part_of_the_digest(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = tmp_path / "own_steps.py"
    source.write_text("def add(image, n): return image + n\ndef half(image): return image / 2\n")
    adding = Preparation(4, (("own_steps:add", {"n": 7}),))
    assert np.all(prepare(np.zeros((4, 4), np.uint8), adding, 1) == 7)
    with pytest.raises(FarmError, match="own_steps:half must return a uint8"):
        prepare(texture(0), Preparation(4, (("own_steps:half", {}),)), 1)
    before = adding.digest
    source.write_text("def add(image, n): return image - n\n")
    assert adding.digest != before
