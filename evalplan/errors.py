"""Every error that evalplan raises on purpose, each with the exit code of its command."""


class EvalplanError(Exception):
    """The root of all evalplan errors. The message says what is wrong and how to fix it."""

    exit_code = 2


class InputError(EvalplanError, ValueError):
    """A file, argument or setting is wrong."""


class MissingExtraError(EvalplanError, ImportError):
    """An optional dependency is not installed."""


class StageRefusedError(EvalplanError):
    """The study is not in a state from which this stage may run."""


class GraderError(EvalplanError):
    """A grader raised, or returned something that is not a score."""


class EngineError(EvalplanError):
    """An engine failed. The answers so far are stored, and the same command resumes."""

    exit_code = 4
