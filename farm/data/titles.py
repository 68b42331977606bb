"""What the title of a table's column says about it."""

import re
from collections.abc import Sequence

_PERSON = "patient|subject|participant"
_PATIENT = re.compile(
    rf"({_PERSON}|case)('?s)?(u?id|no\.?|nr\.?|num|number|code|key)?|({_PERSON})('?s)?name|id({_PERSON})"
    r"|p(at|t)?id|mrn"
)
_IMAGE = re.compile(r"(image|img|file)+(name|path|id)?|path")
# Likeliest first. A whole title outranks any that only holds one of the stems.
_LABEL_TITLES = (
    "label",
    "class",
    "diagnosis",
    "pathology",
    "target",
    "malignant",
    "cancer",
    "category",
    "dx",
)
_LABEL_STEMS = (
    "label",
    "diagnos",
    "patholog",
    "malignan",
    "cancer",
    "class",
    "target",
    "categor",
    "dx",
    "finding",
)


def plain(title: str) -> str:
    return re.sub(r"[\s_\-#]+", "", title).casefold()


def patient_column(header: Sequence[str]) -> int | None:
    """The column that identifies patients. A title with `patient` in it wins, and an id beats a name."""
    ranks = [
        ("patient" not in title, "name" in title, place)
        for place, title in enumerate(map(plain, header))
        if _PATIENT.fullmatch(title)
    ]
    return min(ranks)[-1] if ranks else None


def is_about_patients(title: str) -> bool:
    return bool(re.search(_PERSON, plain(title)) or _PATIENT.fullmatch(plain(title)))


def label_rank(title: str) -> tuple[int, int] | None:
    """Lower for a title that is likelier to head the classes, and None if nothing in it says so."""
    title = plain(title)
    fits = [*(title == whole for whole in _LABEL_TITLES), *(stem in title for stem in _LABEL_STEMS)]
    return (fits.index(True), len(title)) if any(fits) else None


def is_split_title(title: str) -> bool:
    return re.fullmatch(r"(cv|k|data)?(split|fold|set)|subset|partition", plain(title)) is not None


def is_usual_title(cell: str) -> bool:
    title = plain(cell)
    return title in _LABEL_TITLES or bool(_IMAGE.fullmatch(title) or _PATIENT.fullmatch(title))
