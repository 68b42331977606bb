"""`farm explain`: figures of where a model looks, and how often that is the lesion."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from farm.analysis.details import estimates
from farm.analysis.truth import Truth
from farm.cache import replacing
from farm.data.decode import read_picture
from farm.data.listing import refuse_inside, some
from farm.data.picture import UnreadableImage
from farm.data.preprocess import to_grey
from farm.errors import FarmError
from farm.inference.heatmaps import AUTO, GRAD_CAM, OCCLUSION, Heatmaps, choose_methods, heatmaps, peak
from farm.inference.matching import named
from farm.inference.model import Model, ModelLike, Warnings, load_model
from farm.inference.overlay import Panel, draw_figure
from farm.inference.reading import Levels, Reader
from farm.inference.sources import Item, find_items, folders_among, listed
from farm.progress import Progress
from farm.spec.loading import PathLike

if TYPE_CHECKING:
    import pandas as pd

_TITLES = {GRAD_CAM: "Grad-CAM", OCCLUSION: "Occlusion"}
_ATTENTION = "CBAM attention"
_SHAPES_DIFFER = 0.02  # in the ratio of height to width


@dataclass(frozen=True)
class Explanation:
    # As `Model.predict` gives, with the class `explained`, its `figure`, the peak's place as shares of the
    # width and height, and where there is a lesion its share of the image and whether peaks are in it.
    images: pd.DataFrame
    # For each kind of map and two baselines, the share of lesions that hold its peak. Empty without masks.
    pointing: pd.DataFrame


def explain(
    model: ModelLike,
    images: Any,
    out: PathLike,
    *,
    target: str | None = None,
    method: str = AUTO,
    levels: Levels | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Explanation:
    """Draw a figure for each image into a folder.

    Args:
        images: As for `Model.predict`.
        target: The class to explain. By default, each image's predicted one.
        method: `grad-cam` or `occlusion`. By default, Grad-CAM wherever the model has gradients.
        levels: The values of 16-bit images that are black and white, if not as in training.
        force: Replace figures that exist.
        progress: Told about slow steps and doubts. Without it, doubts are Python warnings.
    """
    import pandas as pd

    progress, out, images = progress or Warnings(), Path(out).expanduser(), listed(images)
    items = find_items(images, progress, with_masks=True)
    figures = _figure_paths(items, out)
    _refuse_among_images(figures, out, items, folders_among(images))
    if not force and (taken := [figure for figure in figures if os.path.lexists(figure)]):
        raise FarmError(f"This would replace {some(taken)}. Choose another --out, or pass --force.")
    model = load_model(model, progress=progress)
    label = None if target is None else model.classes.index(named(target, model.classes, "class"))
    methods, reader = choose_methods(model, method), Reader(model.manifest, levels)
    title = " and ".join(_TITLES[each] for each in sorted(set(methods)))
    if any("preprocess" in member.own_parts.values() for member in model.manifest.members):
        progress.note("The maps are in place only if your own preprocessing moves no pixels, or only crops.")

    probabilities = np.full((len(items), len(model.classes)), np.nan, np.float32)
    errors: list[str | None] = [None] * len(items)
    rows: list[dict[str, Any]] = [{} for _ in items]
    doubts: list[str] = []
    with progress.stage("Explaining", len(items)) as advance:
        for number, (item, figure) in enumerate(zip(items, figures, strict=True)):
            try:
                image, more = reader.read(item)
            except UnreadableImage as error:
                errors[number] = str(error)
            else:
                found, lesion = heatmaps(model, image, methods, label), _lesion(item, image, progress)
                _save(figure, model, found, title, lesion)
                probabilities[number], doubts = found.probabilities, doubts + more
                rows[number] = {"explained": model.classes[found.label], "figure": str(figure)}
                rows[number] |= _peaks(found, lesion)
            advance(1)
    for note in reader.notes(doubts):
        progress.note(note)
    table = model.table([item.path for item in items], probabilities, errors).join(pd.DataFrame(rows))
    return Explanation(table, _pointing(model, [row for row in rows if "lesion_share" in row], title))


def _figure_paths(items: Sequence[Item], out: Path) -> list[Path]:
    """The folders that tell the images apart are repeated under `out`."""
    files = [Path(os.path.abspath(item.path)) if item.path else None for item in items]  # noqa: PTH100
    root = os.path.commonpath([file.parent for file in files if file] or [Path()])
    figures, seen = [], Counter[str]()
    for number, file in enumerate(files):
        stem = str(file.relative_to(root).parent / file.stem) if file else f"image_{number}"
        seen[stem.casefold()] += 1
        repeat = seen[stem.casefold()]
        figures.append(out / f"{stem}_explained{f'_{repeat}' * (repeat > 1)}.png")
    return figures


def _refuse_among_images(
    figures: Sequence[Path], out: Path, items: Sequence[Item], folders: Sequence[Path]
) -> None:
    """An `out` above the images repeats their folders, and a sweep would then train on the figures."""
    homes = {Path(item.path).parent.resolve() for item in items if item.path} - {out.resolve()}
    for place in dict.fromkeys([out, *(figure.parent for figure in figures)]):
        for folder in [*folders, *[place] * (place.resolve() in homes)]:
            refuse_inside(place, folder, "Give --out a new folder for the figures.")


def _lesion(item: Item, image: np.ndarray, progress: Progress) -> np.ndarray | None:
    """All of the image's masks as one, unless that is empty."""
    height, width = image.shape[:2]
    lesion = np.zeros((height, width), bool)
    for path in item.masks:
        try:
            mask = to_grey(read_picture(path, max(height, width)).pixels)
        except UnreadableImage as error:
            progress.note(f"Passed over the mask {path}: {error}.")
            continue
        if abs(mask.shape[0] * width / (mask.shape[1] * height) - 1) > _SHAPES_DIFFER:
            progress.note(f"Passed over the mask {path}: it has another shape than its image.")
            continue
        # Low values may each number a lesion. Beside high ones, they are JPEG's noise.
        inside = mask > (mask.max() / 4 if mask.max() > 32 else 0)
        lesion |= cv2.resize(inside.astype(np.float32), (width, height)) > 0.5
    return lesion if lesion.any() else None


def _save(path: Path, model: Model, found: Heatmaps, method: str, lesion: np.ndarray | None) -> None:
    answer = int(model.scores(found.probabilities).argmax())
    empty = ": no evidence" * (not found.evidence.any())
    panels = [Panel(f"{method} for {model.classes[found.label]}{empty}", found.evidence, ("0", "peak"))]
    if found.attention is not None:
        low, high = np.nanmin(found.attention), np.nanmax(found.attention)
        stretched = (found.attention - low) / max(high - low, 1e-6)
        panels.append(Panel(_ATTENTION, stretched, (f"{low:.2f}", f"{high:.2f}")))
    title = f"Predicted {model.classes[answer]} (p = {found.probabilities[answer]:.2f}"
    if (least := model.threshold) is not None:
        title += f" > {least if answer == model.manifest.positive_index else 1 - least:.2f}"
    figure = draw_figure(found.image, f"{title})", panels, lesion, model.manifest.leak_warning)
    with replacing(path) as draft:
        figure.save(draft, "PNG", dpi=(300, 300), compress_level=1)


def _peaks(found: Heatmaps, lesion: np.ndarray | None) -> dict[str, Any]:
    (height, width), top = found.evidence.shape, peak(found.evidence)
    row: dict[str, Any] = {
        "peak_x": (top[1] + 0.5) / width if top else np.nan,
        "peak_y": (top[0] + 0.5) / height if top else np.nan,
    }
    if lesion is not None:
        places = {"peak": top, "centre": (height // 2, width // 2)}
        if found.attention is not None:
            places["attention"] = peak(found.attention)
        row["lesion_share"] = lesion.mean()
        row |= {f"{name}_in_lesion": bool(place and lesion[place]) for name, place in places.items()}
    return row


def _pointing(model: Model, rows: Sequence[dict[str, Any]], method: str) -> pd.DataFrame:
    """The pointing game (Zhang et al. 2018). Lesions are often framed in the middle, hence the centre."""
    import pandas as pd

    table = []
    truth = Truth(np.ones(len(rows), np.intp), 2, 1, np.arange(len(rows)))
    points = {"peak": f"{method} peak", "attention": f"{_ATTENTION} peak", "centre": "centre of the image"}
    for name, title in points.items():
        if rows and f"{name}_in_lesion" in rows[0]:
            hits = np.eye(2)[[int(row[f"{name}_in_lesion"]) for row in rows]]
            scores, intervals = estimates(truth, hits, model.manifest.statistics, ["accuracy"])
            table.append([title, len(rows), scores["accuracy"], *intervals.get("accuracy", [np.nan] * 2)])
    if rows:
        table.append(["random pixel", len(rows), np.mean([row["lesion_share"] for row in rows]), None, None])
    columns = ["point", "images", "in_lesion", "in_lesion_low", "in_lesion_high"]
    return pd.DataFrame(table, columns=columns).set_index("point")
