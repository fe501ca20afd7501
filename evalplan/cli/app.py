"""The `evalplan` command, and the three stages as commands of their own."""

from typing import Annotated

import typer

from evalplan.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evalplan {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Preregistered comparisons of language models."""


def main() -> None:
    app()
