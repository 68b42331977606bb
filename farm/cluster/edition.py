"""Telling whether two machines have the same farm. Run as a module, it notes the one that Ray starts with."""

import json
from pathlib import Path

from farm.cache import file_digest, replacing
from farm.cluster.places import EDITION

PACKAGE = Path(__file__).parents[1]


def edition() -> dict[str, str]:
    """A digest for each of this farm's modules."""
    return {file.relative_to(PACKAGE).as_posix(): file_digest(file) for file in PACKAGE.rglob("[!.]*.py")}


def differences(theirs: dict[str, str]) -> list[str]:
    """Modules that only they have do not count, since `ray up` never deletes a file."""
    return sorted(name for name, digest in edition().items() if theirs.get(name) != digest)


if __name__ == "__main__":
    with replacing(Path.home() / EDITION) as draft:
        draft.write_text(json.dumps(edition()))
