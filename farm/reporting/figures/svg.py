"""SVG elements. All styling is in attributes, so a figure looks the same when it is saved."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup, escape

from farm.reporting.wording import visible

INK, MUTED, FAINT, GRID, WHITE = "#1b2430", "#566170", "#9aa3ae", "#e4e7eb", "#ffffff"
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness. Their yellow is
# left out, as it cannot be read on white.
COLOURS = BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)
DASHES = (None, "6 3", "2 2.5", "8 3 2 3")
FONT_SIZE = 12
ALARM, WARNING_HEIGHT = "#b3261e", 22

_RAMP = (240, 247, 252), (80, 160, 214), (6, 58, 122)
_NARROW, _WIDE = frozenset("fijlrtI.,:;'|()[]/ -"), frozenset("mwMW@%")


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    title: str
    caption: str
    width: float
    height: float
    parts: Iterable[Markup]

    def with_warning(self, words: str) -> Figure:
        """The words go below the drawing and inside it, so that they are saved with it."""
        width, middle = max(self.width, round(text_width(words))), self.height + WARNING_HEIGHT / 2
        warning = text(width / 2, middle, words, "middle", size=11, fill=ALARM, bold=True)
        return replace(self, width=width, height=self.height + WARNING_HEIGHT, parts=[*self.parts, warning])

    def svg(self) -> Markup:
        return tag(
            "svg",
            tag("desc", f"{self.title}. {self.caption}"),
            tag("rect", width=self.width, height=self.height, fill=WHITE),
            *self.parts,
            xmlns="http://www.w3.org/2000/svg",
            width=self.width,
            height=self.height,
            viewBox=f"0 0 {self.width:g} {self.height:g}",
            role="img",
            aria_label=self.title,
            font_family="Helvetica, Arial, sans-serif",
            font_size=FONT_SIZE,
            fill=INK,
        )


def tag(name: str, *children: str, tip: str = "", **attributes: object) -> Markup:
    """Children that are not `Markup` become text. An attribute that is None is left out."""
    written = "".join(
        f' {key.replace("_", "-")}="{_text(f"{round(value, 2):g}" if isinstance(value, float) else value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = (f"<title>{_text(tip)}</title>" if tip else "") + "".join(map(_text, children))
    return Markup(f"<{name}{written}>{inner}</{name}>" if inner else f"<{name}{written}/>")


def _text(value: object) -> str:
    return value if isinstance(value, Markup) else escape(visible(str(value)))


def text_width(words: str, size: float = FONT_SIZE) -> float:
    """An estimate for Helvetica that errs on the wide side."""
    return size * sum(map(_advance, visible(words)))


def _advance(letter: str) -> float:
    if letter in _NARROW:
        return 0.32
    if letter in _WIDE or ord(letter) > 0x2000:
        return 1.0
    return 0.72 if letter.isupper() else 0.57


def widest(labels: Iterable[str], most: float) -> int:
    return int(min(most, max(map(text_width, labels), default=0))) + 1


def text(
    x: float,
    y: float,
    words: str,
    anchor: str | None = None,
    *,
    room: float | None = None,
    size: float = FONT_SIZE,
    turn: int = 0,
    fill: str | None = None,
    bold: bool = False,
) -> Markup:
    """Words centred on the height `y`. Those wider than `room` lose their middle, and show whole on hover."""
    shown, kept = words, min(len(words) // 2, 150)
    while room and kept > 1 and text_width(shown, size) > room:
        kept -= 1
        shown = f"{words[:kept]}\N{HORIZONTAL ELLIPSIS}{words[-kept:]}"
    return tag(
        "text",
        shown,
        tip=words if shown != words else "",
        x=x,
        y=y + 0.35 * size,  # drawing programs disagree about dominant-baseline
        text_anchor=anchor,
        font_size=None if size == FONT_SIZE else size,
        font_weight="bold" if bold else None,
        transform=f"rotate({turn} {x:.1f} {y:.1f})" if turn else None,
        fill=fill,
    )


def lines(
    strokes: Iterable[Iterable[tuple[float, float]]],
    colour: str,
    width: float = 1,
    dash: str | None = None,
    opacity: float | None = None,
) -> Markup:
    """Any number of polylines as one element."""
    path = "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in stroke) for stroke in strokes)
    return tag(
        "path",
        d=path or None,
        fill="none",
        stroke=colour,
        stroke_width=width,
        stroke_dasharray=dash,
        stroke_opacity=opacity,
        stroke_linejoin="round",
    )


def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: float = 1, dash: str = "") -> Markup:
    return lines([[(x1, y1), (x2, y2)]], colour, width, dash or None)


def dot(x: float, y: float, colour: str, radius: float = 3.5, tip: str = "", hollow: bool = False) -> Markup:
    fill = WHITE if hollow else colour
    return tag("circle", tip=tip, cx=x, cy=y, r=radius, fill=fill, stroke=colour, stroke_width=1.3)


def cloud(points: Iterable[tuple[float, float]], colour: str, size: float = 5) -> Markup:
    """Any number of dots as one element, whose length is bounded by the area that they cover."""
    path = "".join(f"M{x} {y}h.1" for x, y in sorted({(round(x), round(y)) for x, y in points}))
    return tag("path", d=path or None, stroke=colour, stroke_width=size, stroke_linecap="round")


def crosses(points: Iterable[tuple[float, float]], colour: str) -> Markup:
    places = sorted({(round(x), round(y)) for x, y in points})
    path = "".join(f"M{x - 3} {y - 3}l6 6m0-6l-6 6" for x, y in places)
    return tag("path", d=path or None, stroke=colour, stroke_width=1.2, fill="none")


def shade(share: float) -> tuple[str, str]:
    """A blue that darkens from 0 to 1, and the colour that can be read on it."""
    channels = (round(np.interp(share, (0, 0.55, 1), stops)) for stops in zip(*_RAMP, strict=True))
    return "#" + bytes(channels).hex(), WHITE if share > 0.72 else "#000000"


def legend(x: float, y: float, room: float, entries: Iterable[tuple[Markup, str]]) -> tuple[Markup, int]:
    """Symbols drawn around the origin, with their labels, wrapped to `room`. Also gives the height."""
    parts, across, down = [], 0.0, 0
    for symbol, label in entries:
        width = min(room, text_width(label, 11) + 36)
        if across + width > room + 10:
            across, down = 0, down + 17
        parts += [
            tag("g", symbol, transform=f"translate({x + across + 9:.1f} {y + down:.1f})"),
            text(x + across + 23, y + down, label, room=room - 24, size=11),
        ]
        across += width
    return tag("g", *parts), down + 17


def swatch(colour: str, dash: str | None = None, width: float = 2) -> Markup:
    """The symbol of a line in a legend."""
    return line(-9, 0, 9, 0, colour, width, dash or "")
