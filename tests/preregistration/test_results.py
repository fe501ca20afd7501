import numpy as np

from evalplan.preregistration.plan import Pair, Plan
from evalplan.preregistration.results import FreshScores, confirm
from evalplan.preregistration.sentences import result_sentence
from evalplan.preregistration.sizing import PilotFigures, plan_comparison
from evalplan.protocol.schema import Planning

SETTINGS = Planning(rule="fixed", smallest_effect=0.05)


def outcome(only_a, only_b, items):
    """The result and sentence after a pilot in which A led."""
    pilot = PilotFigures.of(np.array([1.0, 1, 0, 1]), np.array([0.0, 1, 0, 1]))
    pair = Pair(benchmark="x", model_a="a", model_b="b")
    planned = plan_comparison(pair, pilot, pilot, 10**6, SETTINGS, 0.05)
    planned = planned.model_copy(update={"items": items})
    plan = Plan(
        study="s",
        settings=SETTINGS,
        samples=0,
        greedy=True,
        sizing_alpha=0.05,
        comparisons=[planned],
        costs=[],
        files={},
    )
    index = np.arange(items)
    scores = {"a": index < only_a, "b": index >= items - only_b}
    (result,) = confirm(plan, {(m, "x"): FreshScores(s * 1.0, None, {}) for m, s in scores.items()})
    return result, result_sentence(result, planned, plan)


def test_not_detected_is_not_equal():
    result, sentence = outcome(6, 5, 50)
    assert result.verdict == "inconclusive"
    assert "no difference was detected" in sentence
    assert "remains possible" in sentence


def test_no_meaningful_difference_needs_an_interval_inside_the_smallest_effect():
    result, sentence = outcome(60, 50, 2000)
    assert result.verdict == "no_meaningful_difference"
    assert "smaller than the 5 points" in sentence


def test_a_result_against_the_pilot_is_flagged():
    result, sentence = outcome(2, 30, 100)
    assert (result.verdict, result.against_pilot) == ("b_better", True)
    assert "against the pilot's direction" in sentence
    assert not outcome(30, 2, 100)[0].against_pilot


def test_a_real_but_small_gap_is_called_small():
    result, sentence = outcome(60, 10, 5000)
    assert result.verdict == "a_better"
    assert "less than the smallest effect" in sentence
