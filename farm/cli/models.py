"""`farm export`, `farm predict`, `farm evaluate` and `farm explain`."""

import os
import shlex
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from farm.cli.formats import Format, Score, print_notes, print_rows, print_scores, with_interval
from farm.cli.results import RunArgument
from farm.errors import FarmError

if TYPE_CHECKING:
    import pandas as pd


def _expanded(path: Path | None) -> Path | None:
    """A shell leaves the tilde in `--out=~/model`."""
    return path and path.expanduser()


ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that farm export wrote.")]
Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, or folders of them.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what --out holds from an earlier time.")]
Trust = Annotated[
    bool, typer.Option("--trust-own-parts", help="Run the code that the model names by import path.")
]
Precision = Annotated[str | None, typer.Option(help="fp32, bf16 or fp16. [default: as it was scored]")]
Levels = Annotated[
    tuple[int, int] | None,
    typer.Option(metavar="BLACK WHITE", help="The scale of 16-bit images. [default: as in training]"),
]
PEAKS = "explanations.csv"
_NAMED = 10  # files in a printed list


def export(
    run: RunArgument,
    out: Annotated[Path, typer.Option(metavar="MODEL", callback=_expanded, help="The folder to write.")],
    trial: Annotated[
        str | None,
        typer.Option(metavar="ID", help="An id, a rank or an ensemble's name. [default: the tested model]"),
    ] = None,
    sensitivity: Annotated[
        float | None, typer.Option(help="Fit a threshold that reaches this, such as 0.95. For two classes.")
    ] = None,
    all_data: Annotated[
        bool, typer.Option("--all-data", help="Refit on the sealed images too. The model is then untested.")
    ] = False,
    signatures: Annotated[
        bool, typer.Option(help="Keep what farm evaluate needs to know copies of the training images.")
    ] = True,
    data: Annotated[Path | None, typer.Option(help="The images, if they have moved.")] = None,
    address: Annotated[str | None, typer.Option(metavar="RAY", help="Refit on a running cluster.")] = None,
    force: Force = False,
) -> None:
    """Write the tested model, or another row, as a folder that stands alone, with a model card."""
    from rich.filesize import decimal

    import farm
    from farm.analysis.details import configuration
    from farm.display import Display
    from farm.inference.manifest import CARD, SIGNATURES

    with Display() as progress:
        written = farm.export(
            run,
            out,
            trial=trial,
            sensitivity=sensitivity,
            all_data=all_data,
            signatures=signatures,
            data=data,
            address=address,
            force=force,
            progress=progress,
        )
    manifest, origin = written.manifest, written.origin
    size = decimal(sum((out / name).stat().st_size for name in manifest.files))
    described = configuration(origin.folder, manifest.trial_id)
    print_notes([f"Wrote {out} ({size}): {manifest.trial_id}, {described}"], Format.table, gap=False)
    metrics = list(dict.fromkeys([origin.folder.facts["metric"], "auc", "sensitivity", "specificity"]))
    rows = [
        [title, found.images]
        + [with_interval(found.scores.get(name), *found.intervals.get(name, ())) for name in metrics]
        for title, found in (("sealed test", manifest.test), ("held out", manifest.held_out))
        if found
    ]
    print()
    print_rows(["", "images", *metrics], rows)
    notes = [origin.status, manifest.rule, manifest.leak_warning]
    notes += [
        f"Read {out / CARD} before you share it: {SIGNATURES} describes the training images."
    ] * signatures
    print_notes([*filter(None, notes), f"Next: farm predict {shlex.quote(str(out))} IMAGES"], Format.table)


def predict(
    model: ModelArgument,
    paths: Paths,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", callback=_expanded, help="Write here, not to stdout.")
    ] = None,
    format: Annotated[
        Format | None, typer.Option(help="[default: table on a terminal, and otherwise csv]")
    ] = None,
    levels: Levels = None,
    precision: Precision = None,
    trust_own_parts: Trust = False,
    force: Force = False,
) -> None:
    """Give each image a label, and a probability for each class."""
    import farm
    from farm.display import Display
    from farm.inference.sources import folders_among

    format = format or (Format.table if sys.stdout.isatty() and not out else Format.csv)
    _check_out(out, format, folders_among(paths), force=force)
    with Display() as progress:
        loaded = farm.load_model(
            model, trust_own_parts=trust_own_parts, precision=precision, progress=progress
        )
        table = loaded.predict(paths, levels=levels, progress=progress)
        if loaded.threshold is not None:
            progress.note(loaded.manifest.rule)
        if out:
            _write(table, out, format)
            progress.note(f"Wrote {out}. {_answers(table)}")
    if not out:
        _print(table, format)
    _end(table, named=bool(out))


def evaluate(
    model: ModelArgument,
    data: Annotated[str, typer.Option(metavar="SPEC|DATA", help="A spec, or the labelled data itself.")],
    mappings: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="THEIRS=OURS", help="The model's name for a class. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="CLASS", help="Leave out a class of the data. Repeatable.")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the spec. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", callback=_expanded, help="Also write a row for each image here."),
    ] = None,
    format: Annotated[Format, typer.Option(help="csv and json hold the scores alone.")] = Format.table,
    levels: Levels = None,
    precision: Precision = None,
    trust_own_parts: Trust = False,
    force: Force = False,
) -> None:
    """Score a model on other labelled data, without the images that are copies of its training images."""
    import farm
    from farm.display import Display
    from farm.inference.evaluation import Labelled

    classes, given = _pairs(mappings or []), Labelled.of(data, overrides or ())
    _check_out(out, Format.csv, filter(None, [given.section.path]), force=force)
    with Display() as progress:
        loaded = farm.load_model(
            model, trust_own_parts=trust_own_parts, precision=precision, progress=progress
        )
        found = farm.evaluate(
            loaded, given, classes=classes, ignore=ignore or (), levels=levels, progress=progress
        )
    if out:
        _write(found.predictions, out, Format.csv)
    leaky = {"leaky": True} if loaded.manifest.leaks and format is not Format.table else {}
    _print_scores(found.scores.assign(**leaky), format)
    if format.for_people:
        print_notes(["Each class against the rest"], format)
        _print_scores(found.per_class, format, ("class", "images", "sensitivity", "specificity", "auc"))
        print_notes(["Images by true class (rows) and by answer (columns)"], format)
        _print_scores(found.confusion, format)
    print_notes(found.notes, format)
    if copies := [f"{row.path} (training sample {row.copy_of})" for row in found.copies.itertuples()]:
        print_notes(["\n".join(["The copies:", *_first(copies, out)])], format, indent=2)
    if not found.complete:
        _end(found.predictions, named=True)


def explain(
    model: ModelArgument,
    paths: Paths,
    out: Annotated[Path, typer.Option(metavar="DIR", callback=_expanded, help="The folder for the figures.")],
    target: Annotated[
        str | None, typer.Option("--class", help="The class to explain. [default: the predicted one]")
    ] = None,
    method: Annotated[
        str, typer.Option(help="grad-cam, occlusion, or auto for the first that works.")
    ] = "auto",
    levels: Levels = None,
    precision: Precision = None,
    trust_own_parts: Trust = False,
    force: Force = False,
) -> None:
    """Draw where the model looks in each image and, given masks, count how often that is the lesion."""
    import farm
    from farm.data.listing import counted
    from farm.display import Display
    from farm.inference.sources import folders_among

    _check_out(out / PEAKS, Format.csv, folders_among(paths), force=force)
    with Display() as progress:
        loaded = farm.load_model(
            model, trust_own_parts=trust_own_parts, precision=precision, progress=progress
        )
        found = farm.explain(
            loaded, paths, out, target=target, method=method, levels=levels, force=force, progress=progress
        )
    _write(found.images, out / PEAKS, Format.csv)
    drawn = counted(found.images["label"].count(), "figures")
    notes = [f"Wrote {drawn} and {PEAKS} to {out}. {_answers(found.images)}", loaded.manifest.leak_warning]
    if len(found.pointing):
        _print_scores(found.pointing, Format.table)
        notes.insert(0, "Shares of the images with a lesion's mask, with 95% intervals.")
    print_notes(list(filter(None, notes)), Format.table, gap=bool(len(found.pointing)))
    _end(found.images, named=True)


def _pairs(mappings: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for mapping in mappings:
        theirs, _, ours = mapping.rpartition("=")
        if not theirs or not ours:
            raise FarmError(
                f"--map takes the data's class and the model's, as in M=malignant, not {mapping!r}."
            )
        if pairs.setdefault(theirs, ours) != ours:
            raise FarmError(f"--map gives {theirs!r} two classes. Keep one of them.")
    return pairs


def _check_out(out: Path | None, format: Format, data: Iterable[Path], *, force: bool) -> None:
    """Refuse before the work, and not after it."""
    from farm.data.listing import IMAGE_SUFFIXES, refuse_inside

    if out is None:
        return
    for folder in data:
        refuse_inside(out, folder, "A table there would be read as labels. Choose another --out.")
    if out.is_dir():
        raise FarmError(f"{out} is a folder. Give --out a file, such as {out / 'predictions.csv'}.")
    if out.exists() and not out.is_file():
        raise FarmError(f"{out} is a device or a pipe, and writing would replace it. Give --out a file.")
    if out.suffix.lower() in (*IMAGE_SUFFIXES, ".xlsx", ".xls", ".parquet", *[".json"] * (format != "json")):
        raise FarmError(f"{out} would hold {format}. Give it a name that says so, or choose a --format.")
    if os.path.lexists(out) and not force:
        raise FarmError(f"{out} exists. Choose another --out, or replace it with --force.")
    nearest = next(filter(os.path.lexists, out.absolute().parents))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise FarmError(
            f"Cannot write {out}, as {nearest} is no folder that you may write to. Choose another."
        )


def _print(table: pd.DataFrame, format: Format) -> None:
    import numpy as np

    def cell(value: object) -> object:
        if not isinstance(value, float):
            return value
        # Single precision is all that there is, and its shortest spelling reads back the same.
        return Score(value) if format.for_people else float(str(np.float32(value)))

    if format.for_people and table["error"].isna().all():
        table = table.drop(columns="error")
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    print_rows(list(table.columns), [list(map(cell, row)) for row in rows], format)


def _write(table: pd.DataFrame, out: Path, format: Format) -> None:
    from farm.cache import replacing

    with (
        replacing(out.resolve()) as draft,  # a link, as /dev/stdout is, stays one
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        redirect_stdout(file),
    ):
        _print(table, format)


def _print_scores(table: pd.DataFrame, format: Format, columns: tuple[str, ...] | None = None) -> None:
    import pyarrow as pa

    print_scores(pa.Table.from_pandas(table.reset_index(), preserve_index=False), format, columns)


def _answers(table: pd.DataFrame) -> str:
    from farm.data.listing import tally

    return f"Labels: {tally(table['label'].value_counts().to_dict()) or 'none'}."


def _first(lines: list[str], out: Path | None) -> list[str]:
    where = f"in {out}" if out else "which --out FILE.csv lists"
    return lines[:_NAMED] + [f"and {len(lines) - _NAMED:,} more, {where}"] * (len(lines) > _NAMED)


def _end(table: pd.DataFrame, *, named: bool) -> None:
    """Exit with 1 if any image has an error. Those that stdout has not shown are `named` here."""
    from farm.data.listing import some

    failed = [f"{row.path} ({row.error})" for row in table[table["error"].notna()].itertuples()]
    if failed and named:
        raise FarmError(f"Cannot read {some(failed, _NAMED)}.")
    if failed:
        raise typer.Exit(1)
