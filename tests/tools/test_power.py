import math

import pytest
from statsmodels.stats.power import TTestPower
from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

from evalplan import EvalplanError, power

UNPAIRED_ITEMS = {
    0.50: [39_240, 9_806, 4_356, 1_565],
    0.70: [32_647, 8_080, 3_554, 1_251],
    0.85: [19_461, 4_724, 2_036, 686],
    0.95: [6_745, 1_506, 588, 152],
}


def floors(**arguments):
    gaps = [floor.detectable_gap for floor in power(**arguments).floors]
    return [gap and round(100 * gap, 1) for gap in gaps]


@pytest.mark.parametrize("baseline", UNPAIRED_ITEMS)
def test_published_unpaired_sizes(baseline):
    sizes = [power(baseline=baseline, delta=d / 100, unpaired=True).items for d in (1, 2, 3, 5)]
    assert sizes == UNPAIRED_ITEMS[baseline]


def test_unpaired_sizes_are_those_of_statsmodels_in_both_directions():
    for delta in (0.04, -0.04):
        expected = samplesize_proportions_2indep_onetail(delta, 0.3, 0.9, alpha=0.01)
        result = power(baseline=0.3, delta=delta, unpaired=True, alpha=0.01, power=0.9)
        assert result.items == math.ceil(expected)


def test_published_paired_sizes():
    assert [power(delta=0.02, disagreement=d).items for d in (0.25, 0.15, 0.07)] == [
        4904,
        2941,
        1372,
    ]
    assert power(baseline=0.8, delta=0.02, unpaired=True).items == 6039
    assert [power(baseline=b, delta=0.03).items for b in (0.75, 0.9)] == [1568, 686]


def test_published_floors():
    assert floors(baseline=0.5, unpaired=True) == [33.4, 15.2, 13.9, 8.8, 5.4, 2.8, 1.7]
    at_75, at_90 = floors(baseline=0.75, delta=0.03), floors(baseline=0.9, delta=0.03)
    assert [*at_75[1:5], at_75[6]] == [9.3, 8.4, 5.3, 3.3, 1.0]
    assert [*at_90[1:5], at_90[6]] == [6.1, 5.6, 3.5, 2.2, 0.7]
    assert at_90[0] is None
    assert floors(baseline=0.75, delta=0.03, corr=0.3)[1] == 11.0


def test_the_deviation_is_held_only_where_a_gap_is_given():
    assert round(power(baseline=0.75, delta=0.03, items=164).detectable_gap, 3) == 0.093
    assert round(power(baseline=0.75, items=164).detectable_gap, 3) == 0.088


def test_the_right_order_is_far_likelier_than_significance():
    result = power(baseline=0.75, delta=0.03, items=164)
    assert (result.items, result.items_needed) == (164, 1568)
    assert result.ordering_chance == pytest.approx(4 / 5, abs=0.02)
    assert result.power == pytest.approx(1 / 7, abs=0.01)


DESIGNS = [
    {"baseline": 0.6, "unpaired": True},
    {"baseline": 0.6, "corr": 0.3},
    {"disagreement": 0.2},
    {"item_variance": 0.05, "decoding_variance": 0.15, "samples": 5},
    {"baseline": 0.6, "cluster_size": 5, "icc": 0.2},
    {"disagreement": 0.2, "comparisons": 10},
]


@pytest.mark.parametrize("design", DESIGNS)
def test_items_gap_and_power_are_inverses(design):
    gap = power(items=900, **design).detectable_gap
    assert power(delta=gap * (1 + 1e-9), **design).items == 900
    assert power(delta=gap, items=900, **design).power == pytest.approx(0.8)


@pytest.mark.parametrize("design", DESIGNS)
def test_simulation_delivers_the_promised_power(design):
    result = power(delta=-0.05, simulate=8000, **design)
    promised = result.exact_power or result.power
    assert result.simulation.power == pytest.approx(promised, abs=0.02)


def test_simulation_is_seeded():
    runs = [power(delta=0.05, simulate=2000, seed=seed).simulation.power for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_variance_design_sizes_for_the_t_test():
    assert (
        power(delta=0.2, item_variance=1).items
        == 199
        == math.ceil(TTestPower().solve_power(0.2, alpha=0.05, power=0.8))
    )
    assert power(delta=0.2, item_variance=0.0001).items == 2


def test_variance_design_at_its_extremes():
    assert power(delta=1e-6, item_variance=1e8).power == pytest.approx(0.8)
    tiny = {"item_variance": 0.1, "items": 2, "alpha": 1e-9}
    assert power(delta=power(**tiny).detectable_gap, **tiny).power == pytest.approx(0.8)


def test_only_decoding_variance_shrinks_with_samples():
    parts = {"delta": 0.03, "item_variance": 0.05, "decoding_variance": 0.15}
    assert power(samples=5, **parts).variance == pytest.approx(0.08)
    assert power(samples=10**6, **parts).items == power(delta=0.03, item_variance=0.05).items


def test_clusters_and_comparisons_multiply_the_items():
    plain = power(delta=0.01).items
    assert power(delta=0.01, comparisons=40).items / plain == pytest.approx(2.11, abs=0.005)
    assert power(delta=0.01, cluster_size=11, icc=0.1).items / plain == pytest.approx(2, abs=0.001)
    assert "only 10 clusters" in power(items=1000, cluster_size=100, icc=0.01).warnings[0]


def test_a_gap_that_cannot_exist_is_not_reported():
    assert power(baseline=0.95, items=30).detectable_gap is None
    assert power(disagreement=0.05, items=30).detectable_gap is None
    assert "nearest possible" in power(baseline=0.75, items=30).warnings[0]
    assert "at most 0.287" in power(baseline=0.95, disagreement=0.9, items=200).warnings[0]
    assert not power(baseline=0.95, disagreement=0.1, items=200).warnings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"baseline": 0.9, "delta": 0.08, "corr": 0.9}, "--corr is 0.9.*from -0.0476 to 0.4285"),
        ({"baseline": 0.95, "delta": 0.04}, "--corr, by default, is 0.5"),
        ({"delta": 0.05, "disagreement": 0.03}, "from 0.05 to 1"),
        ({"baseline": 0.9, "delta": 0.02, "disagreement": 0.5}, "from 0.02 to 0.18"),
        ({"baseline": 0.98, "delta": 0.05}, "from -0.98 to 0.02"),
        ({"baseline": 75, "delta": 0.03}, "from 0 to 1"),
        ({"delta": 3}, "0.03 is 3 points"),
        ({"delta": 0, "item_variance": 1}, "gap of zero"),
        ({"delta": math.nan}, "--delta is nan"),
        ({"baseline": math.inf}, "--baseline is inf"),
        ({"items": 1}, "--items is 1"),
        ({"delta": 0.03, "power": 80}, "0.8 is 80%"),
        ({"delta": 0.03, "alpha": 0}, "--alpha is 0"),
        ({"unpaired": True, "corr": 0.5}, "different designs"),
        ({"delta": 0.03, "samples": 5}, "need --item-variance"),
        ({"delta": 0.03, "item_variance": 0.1, "samples": 5}, "needs --decoding-variance"),
        ({"delta": 0.03, "item_variance": 0}, "above 0"),
        ({"delta": 0.03, "icc": 0.1}, "go together"),
        ({"simulate": 100}, "give --delta"),
        ({"delta": 0.001, "item_variance": 1, "simulate": 10**6}, "too many to simulate"),
        ({"delta": 0.03, "plot": "curve.txt"}, ".png"),
    ],
)
def test_impossible_input_is_told_what_is_allowed(arguments, message):
    with pytest.raises(EvalplanError, match=message):
        power(**arguments)


def test_the_curve_is_drawn(tmp_path):
    power(baseline=0.75, delta=0.03, plot=tmp_path / "curve.svg")
    assert "1,568 items: 80%" in (tmp_path / "curve.svg").read_text()
