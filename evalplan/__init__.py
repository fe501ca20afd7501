"""Preregistered comparisons of language models. Every command is one function here."""

from importlib import import_module
from typing import TYPE_CHECKING

from evalplan.version import __version__

if TYPE_CHECKING:
    from evalplan.errors import EngineError as EngineError
    from evalplan.errors import EvalplanError as EvalplanError
    from evalplan.errors import GraderError as GraderError
    from evalplan.errors import InputError as InputError
    from evalplan.errors import MissingExtraError as MissingExtraError
    from evalplan.errors import StageRefusedError as StageRefusedError
    from evalplan.protocol.graders import Grade as Grade
    from evalplan.protocol.graders import grade as grade
    from evalplan.report.exporting import ExportResult as ExportResult
    from evalplan.report.exporting import export as export
    from evalplan.report.ranking_files import save_ranking as save_ranking
    from evalplan.report.study_report import ReportResult as ReportResult
    from evalplan.report.study_report import write_report as write_report
    from evalplan.runner.progress import Progress as Progress
    from evalplan.study.amending import AmendResult as AmendResult
    from evalplan.study.amending import amend as amend
    from evalplan.study.auditing import AuditResult as AuditResult
    from evalplan.study.auditing import audit as audit
    from evalplan.study.commit import PlanResult as PlanResult
    from evalplan.study.commit import commit_plan as commit_plan
    from evalplan.study.confirmation import ConfirmationResult as ConfirmationResult
    from evalplan.study.confirmation import run_confirmation as run_confirmation
    from evalplan.study.demonstration import DemoResult as DemoResult
    from evalplan.study.demonstration import demo as demo
    from evalplan.study.pilot import PilotResult as PilotResult
    from evalplan.study.pilot import run_pilot as run_pilot
    from evalplan.study.standing import StatusResult as StatusResult
    from evalplan.study.standing import status as status
    from evalplan.study.starting import InitResult as InitResult
    from evalplan.study.starting import init as init
    from evalplan.study.unfinished import Unfinished as Unfinished
    from evalplan.tools.arena import arena as arena
    from evalplan.tools.arena_result import ArenaResult as ArenaResult
    from evalplan.tools.calibrate import calibrate as calibrate
    from evalplan.tools.calibrate_result import CalibrationResult as CalibrationResult
    from evalplan.tools.compare import compare as compare
    from evalplan.tools.compare_result import CompareResult as CompareResult
    from evalplan.tools.leaderboard import leaderboard as leaderboard
    from evalplan.tools.leaderboard_result import LeaderboardResult as LeaderboardResult
    from evalplan.tools.power import power as power
    from evalplan.tools.power_result import PowerResult as PowerResult

# Names load on first use, so that `evalplan --help` does not wait for scipy.
_PUBLIC = {
    "errors": [
        "EngineError",
        "EvalplanError",
        "GraderError",
        "InputError",
        "MissingExtraError",
        "StageRefusedError",
    ],
    "protocol.graders": ["Grade", "grade"],
    "report.exporting": ["ExportResult", "export"],
    "report.study_report": ["ReportResult", "write_report"],
    "runner.progress": ["Progress"],
    "study.amending": ["AmendResult", "amend"],
    "study.auditing": ["AuditResult", "audit"],
    "study.commit": ["PlanResult", "commit_plan"],
    "study.confirmation": ["ConfirmationResult", "run_confirmation"],
    "study.demonstration": ["DemoResult", "demo"],
    "study.pilot": ["PilotResult", "run_pilot"],
    "study.standing": ["StatusResult", "status"],
    "study.starting": ["InitResult", "init"],
    "study.unfinished": ["Unfinished"],
    "tools.compare": ["compare"],
    "tools.compare_result": ["CompareResult"],
    "tools.power": ["power"],
    "tools.power_result": ["PowerResult"],
    "tools.leaderboard": ["leaderboard"],
    "tools.leaderboard_result": ["LeaderboardResult"],
    "tools.arena": ["arena"],
    "tools.arena_result": ["ArenaResult"],
    "report.ranking_files": ["save_ranking"],
    "tools.calibrate": ["calibrate"],
    "tools.calibrate_result": ["CalibrationResult"],
}
_MODULE_OF = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = ["__version__", *_MODULE_OF]


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'evalplan' has no attribute {name!r}")
    return getattr(import_module(f"evalplan.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
