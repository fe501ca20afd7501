"""What an audit's checks add up to: three findings that are easily confused."""

from evalplan.records import Record
from evalplan.study.checklist import Check

CANNOT_EXCLUDE = (
    "that a public pool was run in private before the plan was made",
    "that several plans were made, of which this one is shown",
    "that the answers were invented; --regenerate tests this",
)
_RECOMPUTING = ("item split", "seeds", "scores", "plan", "results", "regrading with")
_BOTH = ("readable", "answers", "confirmation")


class Finding(Record):
    holds: bool | None
    """None where the audit could show neither."""
    detail: str


class AuditFindings(Record):
    unchanged: Finding
    recomputed: Finding
    came_first: Finding


def conclude(
    checks: list[Check], stamped_at: str | None, git: str | None, amended_late: bool
) -> AuditFindings:
    recomputing = [c for c in checks if _is_recomputing(c.name) or c.name in _BOTH]
    unchanged = [c for c in checks if not _is_recomputing(c.name) and c.name != "timestamp"]
    files = "The files are those that the plan and the results bind"
    if not any(check.name == "expected hash" for check in checks):
        files += ", though without --expect this shows only that the folder agrees with itself"
    return AuditFindings(
        unchanged=_finding(unchanged, f"{files}."),
        recomputed=_finding(
            recomputing, "The split, seeds, scores, plan and results all recompute."
        ),
        came_first=_came_first(checks, stamped_at, git, amended_late),
    )


def _is_recomputing(name: str) -> bool:
    stageless = name.removeprefix("pilot ").removeprefix("confirmation ")
    return stageless in _RECOMPUTING or name.startswith(_RECOMPUTING[-1])


def _finding(checks: list[Check], success: str) -> Finding:
    if failed := [check.name for check in checks if not check.ok]:
        return Finding(holds=False, detail=f"These checks failed: {', '.join(failed)}.")
    if skipped := [check.name for check in checks if check.skipped]:
        return Finding(holds=None, detail=f"Nothing failed, but not checked: {', '.join(skipped)}.")
    if not checks:
        return Finding(holds=None, detail="The study could not be read far enough to check.")
    return Finding(holds=True, detail=success)


def _came_first(
    checks: list[Check], stamped_at: str | None, git: str | None, amended_late: bool
) -> Finding:
    by_name, also = {check.name: check for check in checks}, f" {git}" if git else ""
    if "timestamp" in by_name and not by_name["timestamp"].ok:
        return Finding(holds=False, detail=f"The timestamp does not hold.{also}")
    if not all(check.ok for check in checks):
        return Finding(holds=None, detail="Nothing about order follows from a failed audit.")
    if stamped_at:
        late = " That does not cover what later amendments made exploratory." * amended_late
        return Finding(
            holds=True,
            detail=f"The plan was stamped at {stamped_at}. The confirmation's seeds derive from "
            f"that token, so these requests cannot be older.{late}{also}",
        )
    missing = (
        "The token was not verified" if "timestamp" in by_name else "The plan has no timestamp"
    )
    return Finding(
        holds=None, detail=f"{missing}, so order rests on when its hash was published.{also}"
    )
