"""An image beside its heat maps, as one figure."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from farm.data.preprocess import to_grey
from farm.inference.heatmaps import peak

_SIDE = 640  # of a panel's longer side: 5.4 cm at 300 dpi
_NARROWEST = 400
_GAP, _HEAD, _FOOT, _BAR = 16, 48, 52, 14
_OPACITY = 0.66
_INK, _OUTLINE, _ALARM = "#1a1a1a", (80, 255, 220), "#c00000"
# Inferno's brightness rises steadily, so it reads in grey print and with any colour vision.
_COLOURS = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_INFERNO)[0, :, ::-1]


@dataclass(frozen=True)
class Panel:
    title: str
    values: np.ndarray
    ends: tuple[str, str]  # what the two ends of the colour bar stand for


def draw_figure(
    image: np.ndarray, title: str, panels: Sequence[Panel], lesion: np.ndarray | None, warning: str = ""
) -> Image.Image:
    """The plain image, then a panel for each map. A cross marks a map's peak, and a line the lesion."""
    scale = _SIDE / max(image.shape[:2])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    step = max(width, _NARROWEST) + _GAP
    size = step * (len(panels) + 1) + _GAP, _HEAD + height + _FOOT + 32 * bool(warning)
    figure = Image.new("RGB", size, "white")
    draw, foot = ImageDraw.Draw(figure), _HEAD + height + 12

    def write(x: float, y: float, text: str, points: int, anchor: str = "la", colour: str = _INK) -> float:
        font, room = ImageFont.load_default(points), size[0] if colour == _ALARM else step
        text = " ".join(text.split())
        while font.getlength(text) > room - _GAP:
            text = text[:-4] + "..."
        draw.text((x, y), text, colour, font, anchor)
        return font.getlength(text)

    shown = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    outline = None if lesion is None else cv2.resize(lesion.astype(np.float32), (width, height)) > 0.5
    figure.paste(Image.fromarray(shown), (_GAP, _HEAD))
    write(_GAP, 12, title, 24)
    legend = "Cross: peak." + " Line: lesion mask." * (lesion is not None)
    write(_GAP, foot + _BAR / 2, legend, 20, "lm")
    for number, panel in enumerate(panels, 1):
        left = _GAP + number * step
        pixels = _tinted(to_grey(shown), cv2.resize(panel.values, (width, height)))
        _mark(pixels, outline, peak(panel.values), scale)
        figure.paste(Image.fromarray(pixels), (left, _HEAD))
        write(left, 12, panel.title, 24)
        start = round(left + write(left, foot + _BAR / 2, panel.ends[0], 20, "lm") + 10)
        end = left + step - _GAP
        end = round(end - write(end, foot + _BAR / 2, panel.ends[1], 20, "rm") - 10)
        ramp = np.tile(np.linspace(0, 1, end - start), (_BAR, 1))
        figure.paste(Image.fromarray(_tinted(np.full(ramp.shape, 140), ramp)), (start, foot))
    write(_GAP, foot + 32, warning, 20, colour=_ALARM)
    return figure


def _tinted(grey: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Colour fades out towards 0, so that tissue which did not count is shown as it is."""
    values = np.nan_to_num(values).clip(0, 1)
    share = (_OPACITY * values**0.6)[..., None]
    colours = _COLOURS[np.rint(40 + values * 185).astype(int)]
    return np.rint(grey[..., None] * (1 - share) + colours * share).astype(np.uint8)


def _mark(pixels: np.ndarray, lesion: np.ndarray | None, top: tuple[int, int] | None, scale: float) -> None:
    if lesion is not None:
        edges = cv2.findContours(lesion.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(pixels, edges, -1, _OUTLINE, 2, cv2.LINE_AA)
    if top:
        centre = round((top[1] + 0.5) * scale), round((top[0] + 0.5) * scale)
        for colour, thickness in (((0, 0, 0), 5), ((255, 255, 255), 2)):
            cv2.drawMarker(pixels, centre, colour, cv2.MARKER_CROSS, 22, thickness, cv2.LINE_AA)
