"""Groups of copies side by side, for a person to check."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from farm.data.survey import Survey

MOST_GROUPS = 200
_CELL, _LINE, _GAP = 160, 15, 20
_ACROSS = 8
_WIDTH = _ACROSS * (_CELL + 2) + 5 * _GAP
_ROW = _CELL + 3 * _LINE + _GAP


def contact_sheet(found: Survey, groups: Sequence[Sequence[int]]) -> Image.Image:
    """Draw the first `MOST_GROUPS`, numbered from 0 as they are given. Conflicting labels are red."""
    places, left, top = [], _GAP, _GAP
    for group in groups[:MOST_GROUPS]:
        width = min(len(group), _ACROSS) * (_CELL + 2)
        if left + width + _GAP > _WIDTH:
            left, top = _GAP, top + _ROW
        places.append((left, top))
        left += width + _GAP
    sheet = Image.new("RGB", (_WIDTH, top + _ROW), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)

    def write(left: int, top: int, text: str, colour: str) -> None:
        text = " ".join(text.split())
        while font.getlength(text) > _CELL:  # a file's name differs from the others at its end
            text = "..." + text[4:]
        draw.text((left, top), text, colour, font)

    for number, (group, (left, top)) in enumerate(zip(groups, places, strict=False)):
        # One of each label comes first, so that a long group still shows its conflict.
        leaders = {found.entries[member].label: member for member in reversed(group)}
        colour = "#c00000" if len(leaders) > 1 else "black"
        write(left, top, f"group {number}: {len(group)} images", colour)
        for place, member in enumerate(sorted(group, key=lambda i: i not in leaders.values())[:_ACROSS]):
            entry, x = found.entries[member], left + place * (_CELL + 2)
            image = ImageOps.pad(
                Image.fromarray(found.images[member]).convert("RGB"), (_CELL, _CELL), color="#e8e8e8"
            )
            sheet.paste(image, (x, top + _LINE))
            write(x, top + _LINE + _CELL, entry.label + (f" ({entry.part})" if entry.part else ""), colour)
            write(x, top + 2 * _LINE + _CELL, entry.path.rpartition("/")[2], "#555555")
    return sheet
