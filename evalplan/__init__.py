"""Preregistered comparisons of language models. Every command is one function here."""

from importlib import import_module
from typing import TYPE_CHECKING

from evalplan.version import __version__

if TYPE_CHECKING:
    from evalplan.errors import EvalplanError as EvalplanError

# Names load on first use, so that `evalplan --help` does not wait for scipy.
_PUBLIC = {
    "errors": ["EvalplanError"],
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = ["__version__", *_MODULE_OF]


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'evalplan' has no attribute {name!r}")
    return getattr(import_module(f"evalplan.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
