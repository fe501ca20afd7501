"""Graders turn one reply and its reference into a score in [0, 1]."""

from evalplan.protocol.graders.one_reply import grade
from evalplan.protocol.graders.registry import (
    VERSIONS,
    built_in,
    check_reference,
    is_number,
    library_version,
)
from evalplan.protocol.graders.result import Grade, Grader
from evalplan.protocol.graders.user_function import load_function

__all__ = [
    "VERSIONS",
    "Grade",
    "Grader",
    "built_in",
    "check_reference",
    "grade",
    "is_number",
    "library_version",
    "load_function",
]
