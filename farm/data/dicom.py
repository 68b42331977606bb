"""DICOM images, shown as their headers say they should be."""

import warnings
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

from farm.data.picture import Picture, UnreadableImage, check_extent

# Real scanners bend the standard in ways that do not touch the pixels.
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")


def read_header(path: Path) -> pydicom.Dataset:
    """Large values, such as the pixels, are read when they are first used."""
    header = pydicom.dcmread(path, defer_size="64 KB", force=True)
    if not header.get("Rows") or not header.get("Columns"):
        raise UnreadableImage("it is not a DICOM image, or its header is damaged")
    return header


def read_dicom(path: Path) -> Picture:
    header = read_header(path)
    check_extent(header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1))
    if "PixelData" not in header:
        raise UnreadableImage("it has no pixel data, or is cut short")
    mode, pixels = str(header.get("PhotometricInterpretation")), header.pixel_array
    if pixels.shape[:2] != (header.Rows, header.Columns):
        check_extent(header.Columns, header.Rows, len(pixels))
    if mode == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, header)
    elif pixels.ndim == 2 and (header.get("VOILUTSequence") or header.get("WindowWidth")):
        pixels = _windowed(pixels, header)
    patient = str(header.get("PatientID") or "").strip()
    return Picture(pixels, mode, inverted=mode == "MONOCHROME1", patient=patient or None)


def _windowed(pixels: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Apply the modality and VOI transforms to each stored level once, not to each pixel."""
    levels = np.arange(int(pixels.min()), int(pixels.max()) + 1) if pixels.itemsize <= 2 else pixels
    values = apply_modality_lut(levels, header)
    if header.get("VOILUTSequence"):
        shown = apply_voi_lut(np.rint(values).astype(np.int64), header)
        black, white = 0, 2 ** header.VOILUTSequence[0].LUTDescriptor[2] - 1
    else:
        with np.errstate(over="ignore"):
            shown = apply_voi_lut(values, header)
            black, white = apply_voi_lut(np.array([-np.inf, np.inf]), header)
    table = np.rint((shown - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8)
    return table if levels is pixels else table[np.subtract(pixels, levels[0], dtype=np.int32)]
