import pandas as pd
import pytest

from evalplan import compare
from evalplan.study import score_table


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A study in which `tuned` answered four items of each benchmark, and `base` three."""

    def read_scores(folder, stage=None, grader=None):
        rows = [
            (benchmark, model, str(item), sample, float(model == "tuned" and grader != "strict"))
            for benchmark in ("sums", "facts")
            for model, items in [("tuned", 4), ("base", 3)]
            for item in range(items)
            for sample in range(2)
        ]
        frame = pd.DataFrame(rows, columns=["benchmark", "model", "item_id", "sample", "score"])
        frame.attrs["stage"] = stage or "confirmation"
        return frame

    monkeypatch.setattr(score_table, "read_scores", read_scores)
    (tmp_path / "protocol.yaml").touch()
    return tmp_path


def test_runs_of_different_lengths_are_the_plan_and_not_missing_scores(study):
    result = compare(study)
    assert (result.items, result.gap, result.missing) == (6, 1, None)
    assert "exploratory" in result.warnings[0]
    assert "share 6 of 8" in result.warnings[1]


def test_stage_grader_and_benchmark_can_be_chosen(study):
    result = compare(study, stage="pilot", metric="strict", task="sums")
    assert (result.items, result.gap, result.missing.missing_b) == (3, 0, 1)
