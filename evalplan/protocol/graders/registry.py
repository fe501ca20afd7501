"""The built-in graders by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from types import MappingProxyType

from evalplan.errors import EvalplanError, InputError
from evalplan.extras import require
from evalplan.protocol.graders import choice, exact, numeric, six_model, symbolic
from evalplan.protocol.graders.references import number_in, reference_number
from evalplan.protocol.graders.result import Grade, Grader

_GRADES_KEPT = 1024


@dataclass(frozen=True)
class _BuiltIn:
    version: int
    grade: Callable[[str, str, Sequence[str] | None], Grade]
    read_reference: Callable[[str, Sequence[str] | None], object]


def _without_labels(
    version: int, grade: Callable[[str, str], Grade], read_reference: Callable[[str], object]
) -> _BuiltIn:
    return _BuiltIn(
        version,
        lambda text, reference, _labels: grade(text, reference),
        lambda reference, _labels: read_reference(reference),
    )


# Studies freeze these versions, and an audit regrades with the frozen one. So a change in how any
# reply is scored or parsed needs a new version, beside the code of the old one.
_BUILT_INS = {
    "numeric": _without_labels(1, numeric.grade_numeric, reference_number),
    "choice": _BuiltIn(1, choice.grade_choice, choice.reference_label),
    "last-number": _without_labels(1, six_model.grade_last_number, six_model.reference_decimal),
    "strict": _without_labels(1, six_model.grade_strict, six_model.reference_decimal),
    "exact": _without_labels(1, exact.grade_exact, exact.reference_text),
    "math": _without_labels(1, symbolic.grade_math, symbolic.reference_expression),
}

VERSIONS: Mapping[str, int] = MappingProxyType(
    {name: entry.version for name, entry in _BUILT_INS.items()}
)


def built_in(name: str) -> Grader:
    """The built-in grader of this name. Samples with the same text are graded once."""
    graded = lru_cache(_GRADES_KEPT)(_entry(name).grade)

    def grader(
        text: str, reference: str, labels: Sequence[str] | None, item: Mapping[str, str]
    ) -> Grade:
        return graded(text, reference, None if labels is None else tuple(labels))

    return grader


def grade_all(
    replies: Sequence[tuple[Sequence[str], str, str, Sequence[str] | None]],
) -> list[Mapping[str, Grade] | None]:
    """Each reply's grades by the built-ins named before it. None where one of them fails."""
    grader, graded = cache(built_in), list[Mapping[str, Grade] | None]()
    for names, text, reference, labels in replies:
        try:
            graded.append({name: grader(name)(text, reference, labels, {}) for name in names})
        except EvalplanError:
            graded.append(None)
    return graded


def library_version(name: str) -> str | None:
    """The name and version of the library that does this grader's work, if one does."""
    if name != "math":
        return None
    _entry(name)
    from importlib.metadata import version

    return f"math-verify {version('math-verify')}"


def check_reference(name: str, reference: str, labels: Sequence[str] | None) -> None:
    """Raise an InputError if no reply could ever score against this reference."""
    _entry(name).read_reference(reference, labels)


def is_number(reference: str) -> bool:
    """Whether `numeric` accepts this reference."""
    return number_in(reference) is not None


def _entry(name: str) -> _BuiltIn:
    if name not in _BUILT_INS:
        raise InputError(f"There is no built-in grader {name!r}. Use {', '.join(_BUILT_INS)}.")
    if name == "math":
        require("math_verify", extra="math", needed_for="The `math` grader")
    return _BUILT_INS[name]
