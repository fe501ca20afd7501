"""Writing a file that a user asked for: whole or not at all, and never through a link."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from evalplan.errors import InputError


def check_target(path: Path, suffixes: Sequence[str], what: str) -> Path:
    """Before any work is done. No file of a study has one of these suffixes."""
    path = path.expanduser()
    if path.suffix.lower() not in suffixes:
        raise InputError(f"The {what} needs a name that ends in {' or '.join(suffixes)}: {path}")
    if path.is_dir() and not path.is_symlink():
        raise InputError(f"{path} is a folder. Name a file for the {what}.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A new file to write, which then takes the place of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".evalplan-", dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        yield partial
        partial.replace(path)


def save_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(text.encode())
