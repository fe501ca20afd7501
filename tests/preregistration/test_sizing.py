import numpy as np
import pytest
from scipy import stats

from evalplan.preregistration.plan import Pair
from evalplan.preregistration.sizing import PilotFigures, Sizer, plan_comparison
from evalplan.protocol.schema import Planning

PAIR = Pair(benchmark="b", model_a="a", model_b="z")
FIXED = Planning(rule="fixed", smallest_effect=0.1)
PILOT_GAP = Planning(rule="pilot-gap")


def plan(a, b, settings, pool=10_000):
    figures = PilotFigures.of(np.asarray(a, float), np.asarray(b, float))
    return plan_comparison(PAIR, figures, figures, pool, settings, settings.alpha)


def noisy_pilot(rng, items=64, samples=5, gap=0.1):
    rate = rng.uniform(0.2, 0.7, (items, 1))
    return rng.random((items, samples)) < rate + gap, rng.random((items, samples)) < rate


def test_a_tied_pilot_is_nonestimable_only_from_its_gap():
    a, b = [0.2, 0.4, 0.6, 0.0], [0.6, 0.0, 0.0, 0.6]
    assert plan(a, b, PILOT_GAP).status == "nonestimable"
    assert plan(a, b, FIXED).status == "feasible"


def test_a_pilot_without_variance_gets_no_tiny_plan():
    assert plan([1] * 64, [0] * 64, PILOT_GAP).status == "nonestimable"
    assert plan([1] * 64, [1] * 64, Planning(rule="fixed", smallest_effect=0.03)).items > 200


def test_an_infeasible_plan_is_not_capped_and_its_advice_works():
    pilot = noisy_pilot(np.random.default_rng(0), samples=2)
    needed = plan(*pilot, FIXED).items
    short = plan(*pilot, FIXED, pool=needed - 1)
    assert (short.status, short.items, short.required_items) == ("infeasible", None, needed)
    assert short.detectable_gap == pytest.approx(0.1, rel=0.01)
    assert plan(*pilot, FIXED, pool=needed).status == "feasible"
    fit = plan(*pilot, FIXED, pool=needed // 2).samples_to_fit
    sizer = Sizer(FIXED, 0.05, PilotFigures.of(*pilot))
    assert sizer.items(samples=fit) <= needed // 2 < sizer.items(samples=fit - 1)


@pytest.mark.parametrize("samples", [1, 5])
def test_the_fixed_rule_delivers_its_power(samples):
    rng = np.random.default_rng(3)
    detected = []
    for _ in range(300):
        items = Sizer(FIXED, 0.05, PilotFigures.of(*noisy_pilot(rng, samples=samples))).items()
        a, b = noisy_pilot(rng, items, samples)
        detected.append(stats.ttest_rel(a.mean(axis=1), b.mean(axis=1)).pvalue <= 0.05)
    assert 0.8 <= np.mean(detected) <= 0.95
