"""Putting the report together, and writing it."""

import base64
import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from farm.analysis.details import find_row
from farm.analysis.ensembles import MODEL as ENSEMBLE
from farm.data.listing import counted
from farm.errors import FarmError
from farm.reporting import tables
from farm.reporting.answer import answer, name_of, outcomes
from farm.reporting.board import pack_board
from farm.reporting.figures.backbones import heat_maps, metrics_by_backbone
from farm.reporting.figures.cost import score_against_cost
from farm.reporting.figures.importance import importance
from farm.reporting.figures.intervals import best_of_each_search
from farm.reporting.figures.learning import learning_curves
from farm.reporting.figures.progress import progress
from farm.reporting.figures.svg import Figure
from farm.reporting.methods import methods
from farm.reporting.results import FEATURES, Results
from farm.reporting.subject import examine
from farm.reporting.wording import listed, score, visible
from farm.store.folder import RunFolder
from farm.store.schema import Row
from farm.store.writer import write_text

TEMPLATES = Path(__file__).with_name("templates")
MOST_NETWORKS = 4
LEAKY_FIGURE = "LEAKY RUN: not a valid estimate"


def write_report(
    folder: RunFolder,
    *,
    images: bool = False,
    data: Path | None = None,
    trial: str | None = None,
    out: Path | None = None,
    figures: Path | None = None,
) -> Path:
    """Write `report.html`, whole or not at all. It only reads the run, so it needs no lock.

    The arguments are those of `farm.reporting.api.report`.
    """
    if data and not images:
        raise FarmError("--data has no effect without --images. Add --images, or remove it.")
    out = out or folder.path / "report.html"
    if out.suffix.lower() not in (".html", ".htm"):
        raise FarmError(f"{out} is no name for a report. Give --out a file that ends in .html.")
    results = Results(folder)
    row = results.winner
    if trial is not None:
        if (trial_id := find_row(folder, trial)) not in results.ids:
            raise FarmError(
                f"trial {trial_id} is not on the leaderboard yet. Try again when the sweep has ended."
            )
        row = results.row(results.ids.index(trial_id))
    drawn: dict[str, Figure] = {}
    _write(out, _render(_content(results, row, drawn, images, data)), "--out")
    if figures:
        for name, figure in drawn.items():
            _write(figures / f"{name}.svg", figure.svg(), "--figures")
    return out


def _content(
    results: Results, row: Row | None, drawn: dict[str, Figure], images: bool, data: Path | None
) -> Row:
    leaky = results.folder.leak_warning or results.crossing_groups

    def named(figures: Iterable[Figure]) -> list[Figure]:
        """Give each a file name that is safe and its own, whatever the searches are called."""
        own = []
        for figure in figures:
            name = stem = re.sub("[^a-z0-9]+", "-", figure.name.lower())[:80].strip("-")
            while name in drawn:
                name = f"{stem}-{len(drawn)}" if name == stem else f"{name}x"
            drawn[name] = replace(figure.with_warning(LEAKY_FIGURE) if leaky else figure, name=name)
            own.append(drawn[name])
        return own

    effects = [(search.name, importance(results, search)) for search in results.searches if search.varied]
    subject = examine(results, row, images=images, data=data) if row else None
    return {
        "results": results,
        "outcomes": outcomes(results),
        "answer": answer(results),
        "every_metric": tables.every_metric(results),
        "board": pack_board(results),
        "leaders": named(best_of_each_search(results)),
        "backbones": named([*heat_maps(results), *metrics_by_backbone(results)]),
        "importance": named(figure for _, figure in effects if figure),
        "undecided": listed(f"“{name}”" for name, figure in effects if not figure),
        "tried": tables.tried(results),
        "searches": [tables.searches(results), tables.failures(results)],
        "progress": named(progress(results)),
        "learning": [(each, named(learning_curves(results, each))) for each in _networks(results, row)],
        "subject": subject and replace(subject, figures=named(subject.figures)),
        "costs": named(score_against_cost(results)),
        "front": tables.pareto_front(results),
        "split": tables.split(results),
        "methods": methods(results),
    }


def _networks(results: Results, subject: Row | None) -> list[Row]:
    """The subject if it is a network, and the best network of each other search."""
    best = {
        search: index
        for (search, model), index in results.leaders("search", "model").items()
        if model not in (FEATURES, ENSEMBLE)
    }
    if subject and subject["model"] not in (FEATURES, ENSEMBLE):
        best.pop(subject["search"])
        return [subject, *map(results.row, list(best.values())[: MOST_NETWORKS - 1])]
    return list(map(results.row, list(best.values())[:MOST_NETWORKS]))


def _render(content: dict[str, Any]) -> str:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"score": score, "counted": counted, "name_of": name_of}
    style, script = _asset("report.css"), _asset("leaderboard.js") + _asset("saving.js")
    # The browser itself then refuses any request, and any script but this one.
    policy = f"default-src 'none'; img-src data:; style-src {_hashed(style)}; script-src {_hashed(script)}"
    return environment.get_template("report.html").render(content, style=style, script=script, policy=policy)


def _asset(name: str) -> Markup:
    return Markup((TEMPLATES / name).read_text(encoding="utf-8"))


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _write(path: Path, text: str, option: str) -> None:
    try:
        write_text(path, text)
    except OSError as error:
        raise FarmError(
            f"cannot write {path} ({error.strerror}). Choose another place with {option}."
        ) from None
