"""Optional dependencies, which load only inside the function that needs them."""

from importlib.util import find_spec

from evalplan.errors import MissingExtraError


def require(module: str, *, extra: str, needed_for: str) -> None:
    """Raise an error that names the extra to install, unless `module` can be imported."""
    if find_spec(module) is None:
        raise MissingExtraError(
            f"{needed_for} needs the {module} package, which comes with the `{extra}` extra. "
            f'Where evalplan is installed, run: pip install "evalplan[{extra}]"'
        )
