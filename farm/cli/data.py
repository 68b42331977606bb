"""`farm init`, `farm audit` and `farm cache`."""

import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.formats import print_rows


def init(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A folder, a table of labels or a MedMNIST file.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="SPEC", help="The file to write. [default: <name>.yaml]")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Recognise how the data is laid out, and write a spec that runs on it."""
    from farm.data import starter
    from farm.display import Display, printable

    with Display() as progress:
        written = starter.init(data, out=out, force=force, progress=progress)
    path = shlex.quote(str(written.path))
    print(printable("\n".join([*written.notes, "", f"Wrote {path}. Next: farm sweep {path}"])))


def audit(
    source: Annotated[str, typer.Argument(metavar="SPEC|DATA", help="A spec, or the data itself.")],
    data: Annotated[Path | None, typer.Option(help="The images, in place of the spec's data.path.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where the tables go. [default: audits/<name>]")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
    ] = None,
) -> None:
    """Show what is in the data and what is wrong with it: copies, conflicts, leaks and shortcuts."""
    from farm.data import audit as auditing
    from farm.display import Display, printable

    with Display() as progress:
        found = auditing.audit(source, data=data, out=out, overrides=overrides or (), progress=progress)
    print(printable(found.text))
    print(printable(f"\nThe tables are in {found.path}."), file=sys.stderr)


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove all that no running sweep is using.")
    ] = False,
) -> None:
    """Show the cache of decoded images and features, or clear it."""
    from rich.filesize import decimal

    from farm.cache import Cache
    from farm.display import printable

    store = Cache.default()
    if clear:
        print(f"Removed {decimal(sum(entry.size for entry in store.clear()))}.")
    sizes: Counter[str] = Counter()
    for entry in store.entries():
        sizes[entry.name.partition("/")[0]] += entry.size
    if sizes:
        print_rows(["kind", "size"], [[kind, decimal(size)] for kind, size in sizes.most_common()])
    kept = ", which a running farm may be using" * bool(clear and sizes)
    print(
        printable(f"{store.root} holds {decimal(sizes.total())}{kept}. Its limit is {decimal(store.limit)}.")
    )
