import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image

from farm.cache import Cache
from farm.data.decode import Decoding, decode
from farm.data.picture import UnreadableImage
from farm.data.preprocess import Preparation
from farm.errors import FarmError
from tests.data.samples import column, load, save, save_dicom, texture

GREY = texture(0)
COLOUR = np.dstack([texture(seed) for seed in range(3)])
# Opened by path, since pydicom's own look-up downloads what it lacks.
SHIPPED = Path(pydicom.__file__).parent / "data" / "test_files"


def read(path):
    return decode(path, Decoding())


@pytest.mark.parametrize("suffix", ["png", "PNG", "tif", "TIFF", "bmp", "ppm"])
@pytest.mark.parametrize("pixels", [GREY, COLOUR])
def test_lossless_formats_give_their_pixels(tmp_path, suffix, pixels):
    assert np.array_equal(read(save(tmp_path / f"乳腺 é.{suffix}", pixels)), pixels)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA", "CMYK"])
def test_grey_stored_in_any_mode_is_grey(tmp_path, mode):
    assert np.array_equal(read(save(tmp_path / "a.tif", Image.fromarray(GREY).convert(mode))), GREY)


def test_transparent_pixels_are_black(tmp_path):
    alpha = np.where(GREY > 128, 255, 0).astype(np.uint8)
    assert np.array_equal(
        read(save(tmp_path / "a.png", np.dstack([COLOUR, alpha]))), COLOUR * (alpha > 0)[..., None]
    )


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    shown = read(
        save(tmp_path / f"a.{suffix}", GREY[:16], exif=exif, **{"quality": 100} if suffix == "jpg" else {})
    )
    np.testing.assert_allclose(shown, np.rot90(GREY[:16], -1), atol=2)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bit_images_share_one_white_level(tmp_path, suffix):
    for path, top in {"0/dim": 1000, "1/bright": 4000}.items():
        save(tmp_path / f"{path}.{suffix}", np.linspace(0, top, 64).reshape(8, 8).astype(np.uint16))
    dataset = load(tmp_path)
    dim, bright = np.load(dataset.pixels(Preparation(8), Cache.default()))
    assert dataset.decoding.white == 4095
    assert (dim.max(), bright.max()) == (round(1000 / 4095 * 255), round(4000 / 4095 * 255))
    assert len(np.unique(bright)) == 64


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_colour_keeps_its_low_bits(tmp_path, suffix):
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), COLOUR[..., ::-1].astype(np.uint16) * 16)
    assert np.array_equal(decode(tmp_path / f"a.{suffix}", Decoding(white=255 * 16)), COLOUR)


def test_arrays_decode_as_their_files_do():
    for pixels in (COLOUR, COLOUR.astype(np.int64), COLOUR / 255):
        assert np.array_equal(decode(pixels, Decoding()), COLOUR)


def test_a_long_side_is_capped(tmp_path):
    assert read(save(tmp_path / "a.png", np.zeros((3000, 1500), np.uint8))).shape == (1024, 512)


@pytest.mark.parametrize("side", [9_000, 50_000])
def test_an_enormous_image_is_refused_from_its_header(tmp_path, side):
    file = save(tmp_path / "a.png", GREY)
    header = b"IHDR" + struct.pack(">II5B", side, side, 8, 0, 0, 0, 0)
    file.write_bytes(
        file.read_bytes()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.read_bytes()[33:]
    )
    with pytest.raises(UnreadableImage, match="more than 80,000,000 pixels"):
        read(file)


def test_a_stack_is_refused_as_multi_frame(tmp_path):
    file = save(tmp_path / "a.tif", GREY, save_all=True, append_images=[Image.fromarray(GREY)])
    with pytest.raises(UnreadableImage, match="multi-frame"):
        read(file)


def test_floats_without_a_known_range_are_refused(tmp_path):
    assert np.array_equal(read(save(tmp_path / "a.tif", GREY / np.float32(255))), GREY)
    with pytest.raises(UnreadableImage, match="8 or 16 bits"):
        read(save(tmp_path / "b.tif", GREY * np.float32(7)))


def test_a_dicom_window_follows_the_rescale(tmp_path):
    stored = np.array([[0, 450, 550, 650, 2000]], np.uint16)  # -1000, -100, 100, 300 and 3000 after it
    window = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": 100, "WindowWidth": 400}
    assert read(save_dicom(tmp_path / "a", stored, **window)).tolist() == [[0, 0, 128, 255, 255]]
    assert read(save_dicom(tmp_path / "b", stored, "MONOCHROME1", **window)).tolist() == [
        [255, 255, 127, 0, 0]
    ]


def test_a_dicom_sigmoid_and_look_up_table_are_applied(tmp_path):
    stored = np.array([[0, 1, 2]], np.uint16)
    sigmoid = save_dicom(tmp_path / "a", stored, WindowCenter=1, WindowWidth=4, VOILUTFunction="SIGMOID")
    np.testing.assert_allclose(read(sigmoid)[0], 255 / (1 + np.exp([1, 0, -1])), atol=0.51)
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [3, 0, 12])
    table.add_new("LUTData", "US", [0, 4095, 819])
    assert read(save_dicom(tmp_path / "b", stored, VOILUTSequence=[table])).tolist() == [[0, 255, 51]]


def test_monochrome1_without_a_window_is_inverted_within_the_bits_in_use(tmp_path):
    save_dicom(tmp_path / "0/a.dcm", np.array([[0, 4095]], np.uint16), "MONOCHROME1")
    save_dicom(tmp_path / "1/b.dcm", np.array([[0, 4095]], np.uint16))
    images = load(tmp_path).images
    assert (images[0].tolist(), images[1].tolist()) == ([[255, 0]], [[0, 255]])


def test_negative_values_are_not_clipped(tmp_path):
    for label in "01":
        save_dicom(tmp_path / label / "a.dcm", np.array([[-1024, -512, 0, 1023]], np.int16))
    assert load(tmp_path).images[0].tolist() == [[0, 64, 128, 255]]


def test_the_dicom_patient_outranks_a_folder_for_each_visit(tmp_path):
    for visit in range(8):
        save_dicom(tmp_path / f"{visit % 2}/{visit}/a.dcm", texture(visit), PatientID=f"P{visit // 4}")
    assert set(column(load(tmp_path), "group").values()) == {"P0", "P1"}


def test_the_dicom_patient_is_the_group_unless_all_files_have_the_same(tmp_path):
    for seed, (path, patient) in enumerate({"0/IM1": "ann", "1/1.2.840.7": "ann", "1/c.DCM": "bea"}.items()):
        save_dicom(tmp_path / "named" / path, texture(seed), PatientID=patient)
        save_dicom(tmp_path / "anonymous" / path, texture(seed), PatientID="Anonymous")
    assert list(column(load(tmp_path / "named"), "group").values()) == ["ann", "ann", "bea"]
    assert load(tmp_path / "anonymous").grouping == "copies grouped; patients unknown"


@pytest.mark.parametrize(
    "coding", ["RLE", "bigendian", "expb", "implicit", "jp2klossless", "jpeg_ls_lossless"]
)
def test_pydicoms_sample_is_the_same_in_every_lossless_coding(coding):
    stored = pydicom.dcmread(SHIPPED / "MR_small.dcm").pixel_array
    expected = ((stored - 599.5) / 1599 + 0.5).clip(0, 1) * 255  # its window is 1600 wide around 600
    np.testing.assert_allclose(read(SHIPPED / f"MR_small_{coding}.dcm"), expected, atol=0.51)


@pytest.mark.parametrize(
    "name", ["SC_rgb_jpeg_gdcm", "SC_rgb_rle", "SC_rgb_rle_16bit", "SC_ybr_full_422_uncompressed"]
)
def test_pydicoms_colour_bars_start_with_red(name):
    np.testing.assert_allclose(read(SHIPPED / f"{name}.dcm")[2, 50], [255, 0, 0], atol=3)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("rtdose", "multi-frame"),
        ("SC_rgb_rle_2frame", "multi-frame"),
        ("rtplan", "not a DICOM image"),
        ("MR_truncated", "less than expected"),
    ],
)
def test_pydicoms_other_samples_are_refused_by_name(name, reason):
    with pytest.raises(UnreadableImage, match=reason):
        read(SHIPPED / f"{name}.dcm")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_sample_of_pydicom_is_read_or_refused():
    shapes = []
    for file in sorted(SHIPPED.glob("*.dcm")):
        try:
            shapes.append(read(file).shape)
        except UnreadableImage as reason:
            assert "\n" not in str(reason)
    assert len(shapes) >= 40
    assert {shape[2:] for shape in shapes} == {(), (3,)}


def test_a_folder_ties_dicom_files_whose_ids_differ(tmp_path):
    for n in range(12):
        save_dicom(tmp_path / f"{n // 2 % 2}/P{n // 2}/{n}.dcm", texture(n), PatientID=f"ANON{n}")
    assert all(group == path.split("/")[1] for path, group in column(load(tmp_path), "group").items())
    assert len(set(column(load(tmp_path, patient="dicom"), "group").values())) == 12


@pytest.mark.parametrize("hot", [1, 4])
def test_hot_pixels_do_not_flatten_twelve_bit_images(tmp_path, hot):
    for n in range(4):
        pixels = texture(n).astype(np.uint16) * 16
        pixels[0, 0] = 65535 if n < hot else 0
        save(tmp_path / f"{n % 2}/{n}.png", pixels)
    with pytest.raises(FarmError, match=r"in 0/0\.png.*data\.levels: \[0, 4095\]"):
        load(tmp_path)
    np.testing.assert_allclose(load(tmp_path, levels=[0, 4095]).images[0][1:], texture(0)[1:], atol=1)


def test_levels_are_refused_for_eight_bit_images(tmp_path):
    for n in range(2):
        save(tmp_path / f"{n}/a.png", texture(n))
    with pytest.raises(FarmError, match="levels: has no effect"):
        load(tmp_path, levels=[0, 4095])
