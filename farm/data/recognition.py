"""Telling a data set's layout from its files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from farm.cache import Cache
from farm.data.layouts import breakhis, cbis, idc, mias
from farm.data.layouts.lookup import FileLookup
from farm.data.listing import find_images, is_image, mostly, some, walk
from farm.data.sheets import TABLE_SUFFIXES, Sheet, is_table, read_pages, read_sheet
from farm.data.survey import Survey, survey
from farm.data.titles import is_split_title, label_rank, patient_column, plain
from farm.errors import FarmError, SettingError
from farm.progress import Progress
from farm.spec.data import Columns, DataSpec, SplitSpec
from farm.spec.loading import PathLike, bundled_specs

_MOST_CLASSES = 50
_MOST_TABLES = 20
_ROWS_TRIED = 200
_LEAST_SHARE = 0.4  # under a half, as every other file may be a mask


@dataclass(frozen=True)
class Recognised:
    data: DataSpec
    notes: tuple[str, ...] = ()
    split_columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Fit:
    """A sheet with a column of images, and how to read it if it has labels too."""

    sheet: Sheet
    reading: Recognised | None


def is_spec(source: PathLike) -> bool:
    """Whether an argument that may be either names a spec, and not the data itself."""
    given = Path(source).expanduser()
    return given.suffix.lower() in (".yaml", ".yml") or (
        not given.exists() and str(source) in bundled_specs()
    )


def recognise(path: Path) -> Recognised:
    """`path` is a folder, a table of labels or a MedMNIST file."""
    path = path.expanduser().resolve()
    if not path.exists():
        raise FarmError(f"{path} does not exist.")
    root = path if path.is_dir() else path.parent
    if path.is_file() and not path.name.lower().endswith((*TABLE_SUFFIXES, ".npz")):
        raise FarmError(f"{path} is not a folder, a table or an .npz file. If it is an archive, unpack it.")
    files = walk(path) if path.is_dir() else [path.name]
    # One picture beside the archive is a preview. More are the data.
    if any(file.lower().endswith(".npz") for file in files) and sum(is_image(root, f) for f in files) < 2:
        return Recognised(DataSpec(path=path, layout="medmnist"))
    images, others = find_images(root)
    if any(map(cbis.TABLE.search, others)):
        return Recognised(DataSpec(path=root, layout="cbis-ddsm"))
    tables = [root / file for file in files if file.lower().endswith(TABLE_SUFFIXES)]
    if path.is_dir() or mias.NAME.search(images[0]):
        for name, layout in (("idc", idc), ("breakhis", breakhis), ("mias", mias)):
            if mostly(layout.NAME, images) and (name != "mias" or tables):
                return Recognised(DataSpec(path=root, layout=name, table=path if path.is_file() else None))
    tables.sort(key=lambda table: not is_table(table.name))
    return _from_tables(path, root, tables[:_MOST_TABLES], images) or Recognised(DataSpec(path=root))


def surveys(
    found: Recognised, cache: Cache, progress: Progress, notes: list[str]
) -> Iterator[tuple[SplitSpec, Survey]]:
    """The data under each split that it comes with, best first, and last under none.

    `notes` gains the reason for each column that cannot be a split.
    """
    for title in found.split_columns:
        split = SplitSpec(by=title)
        try:
            yield split, survey(found.data, split, cache, progress, strict=False)
        except SettingError as error:
            if error.key != ("split", "by"):
                raise
            notes.append(abandoned(split, error))
    plainly = survey(found.data, SplitSpec(), cache, progress, strict=False)
    yield SplitSpec(), plainly
    if plainly.entries[0].part is not None:
        split = SplitSpec(given=False)
        yield split, survey(found.data, split, cache, progress, strict=False)


def abandoned(split: SplitSpec, error: FarmError) -> str:
    which = f"The split in column {split.by!r}" if split.by else "The data's own split"
    return f"{which} is not used: {error.problem if isinstance(error, SettingError) else error}"


def _from_tables(path: Path, root: Path, tables: list[Path], images: list[str]) -> Recognised | None:
    """None only if reading the folders instead can pass over no patients that a table gives the images."""
    lookup = FileLookup(images if tables else ())
    fits, failures = [], []
    for table in tables:
        try:
            fits += _fits(table, root, lookup, len(images))
        except FarmError as error:
            if path.is_file():
                raise
            failures += [f"{error} If it does not describe the images, move it away."] * is_table(table.name)
    labelled = sorted((fit for fit in fits if fit.reading), key=lambda fit: -len(fit.sheet.rows))
    if not labelled or len(labelled[0].sheet.rows) < len(images) * 0.9:
        if failures:
            raise FarmError(failures[0])
        if len({fit.sheet.file for fit in labelled}) > 1:
            raise FarmError(
                f"Several tables label these images: {some(fit.sheet.file.name for fit in labelled)}. Join "
                "them into one, with a column that says train or test, or pass one in place of the folder."
            )
    if labelled:
        # Of several that label all the images, one that names patients is the safer.
        whole = [fit for fit in labelled if len(fit.sheet.rows) >= len(images) * 0.9] or labelled
        return min(whole, key=lambda fit: patient_column(fit.sheet.header) is None).reading
    if path.is_file() or any(patient_column(fit.sheet.header) is not None for fit in fits):
        raise FarmError(
            f"Cannot tell which columns of {fits[0].sheet.file if fits else path} name the images and their "
            "classes. Title them image and label, or write data.columns in a spec."
        )
    return None


def _fits(file: Path, root: Path, lookup: FileLookup, images: int) -> list[_Fit]:
    pages = [name or None for name, rows in read_pages(file).items() if len(rows) > 1]
    fits = []
    for page in pages:
        sheet = read_sheet(file, sheet=page)
        titled = [place for place, title in enumerate(sheet.header) if title]
        shares = {place: _share_of_images(sheet.column(place), lookup, images) for place in titled}
        image = max(
            titled, key=lambda place: (shares[place], "mask" not in plain(sheet.header[place])), default=None
        )
        if image is not None and shares[image] >= _LEAST_SHARE:
            data = DataSpec(path=root, layout="table", table=file, sheet=page if len(pages) > 1 else None)
            fits.append(_Fit(sheet, _reading(sheet, image, data)))
    return fits


def _reading(sheet: Sheet, image: int, data: DataSpec) -> Recognised | None:
    header, group = sheet.header, patient_column(sheet.header)
    rest = [place for place, title in enumerate(header) if title and place not in (image, group)]
    labels = _label_titles(sheet, rest)
    if not labels:
        return None
    columns = Columns(image=header[image], label=labels[0], group=None if group is None else header[group])
    patient = f" {columns.group!r} is the patient." if columns.group else ""
    notes = [f"{sheet.file.name}: {columns.image!r} is the image and {columns.label!r} the class.{patient}"]
    if others := some(map(repr, labels[1:]), 10):
        notes.append(f"The class column is a guess: it could also be {others}. Check columns.label.")
    splits = [header[place] for place in rest if is_split_title(header[place]) and any(sheet.column(place))]
    return Recognised(data.model_copy(update={"columns": columns}), tuple(notes), tuple(splits))


def _share_of_images(cells: list[str], lookup: FileLookup, images: int) -> float:
    """The share of the rows that name a file or, as a download may be partial, of the files that are named.

    Bare numbers count for a little less, since a column of row numbers can fit by chance.
    """

    def named(tried: list[str]) -> float:
        return sum(0.9 if cell.isdecimal() else 1 for cell in set(tried) if cell and lookup.matches(cell))

    first = cells[:_ROWS_TRIED]
    share = named(first) / max(len(first), 1)
    if share == 1 or len(set(cells)) < _LEAST_SHARE * images:
        return share
    return max(share, min(named(cells) / images, 0.95))


def _label_titles(sheet: Sheet, places: list[int]) -> list[str]:
    """Columns with few values whose titles say so, likeliest first, or the only column that is left."""
    few = [sheet.header[place] for place in places if 2 <= len(set(sheet.column(place))) <= _MOST_CLASSES]
    if ranked := sorted((rank, title) for title in few if (rank := label_rank(title))):
        return [title for _, title in ranked]
    return few if len(places) == len(few) == 1 and not is_split_title(few[0]) else []
