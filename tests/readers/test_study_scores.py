import pytest

import evalplan


def test_a_study_is_compared_on_its_latest_stage_or_the_one_asked_for(lab):
    study = lab.planned({"a": 0.9, "b": 0.6, "c": 0.55})
    pair = {"model_a": "a", "model_b": "b"}
    pilot = evalplan.compare(study, **pair)
    assert (pilot.items, pilot.missing) == (24, None)
    assert "pilot answers" in pilot.warnings[0]

    confirmed = evalplan.run_confirmation(study).comparisons
    assert evalplan.compare(study, stage="pilot", **pair) == pilot
    longest = max(confirmed, key=lambda comparison: comparison.items)
    again = evalplan.compare(study, model_a=longest.model_a, model_b=longest.model_b)
    assert (again.items, again.gap, again.p_value) == pytest.approx(
        (longest.items, longest.gap, longest.p_value)
    )
    assert "exploratory" in again.warnings[0]

    uneven = evalplan.compare(study, **pair)
    assert uneven.missing is None
    assert "different numbers of items" in uneven.warnings[1]
    with pytest.raises(evalplan.EvalplanError, match="no grader"):
        evalplan.compare(study, metric="absent", **pair)
