"""The command line: parse, call, print."""

import errno
import sys

import typer

from farm.cli import compare, data, models, parts, report, results, sweep, test
from farm.errors import FarmError
from farm.garbage import collect_rarely

app = typer.Typer(
    help="Search backbones, optimizers, augmentations and classifiers on your images. "
    "Try: farm sweep quickstart",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    data.init,
    data.audit,
    sweep.sweep,
    results.leaderboard,
    results.show,
    results.query,
    compare.compare,
    test.test,
    report.report,
    models.export,
    models.predict,
    models.evaluate,
    models.explain,
    parts.parts,
    data.cache,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"farm {version('tunefarm')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Show the version and exit."
    ),
) -> None:
    pass


def main() -> None:
    collect_rarely()
    try:
        app(prog_name="farm")
    except FarmError as error:
        _fail(str(error))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
            raise
        _fail(f"{error}. Finished trials are kept; put this right and run the command again.")


def _fail(message: str) -> None:
    from farm.display import printable

    sys.exit(printable(message))
