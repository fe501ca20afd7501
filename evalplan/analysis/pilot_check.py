"""How much power a study gets when it is sized from a pilot's gap (Cetin 2026, "eval-power")."""

import numpy as np

from evalplan.analysis.arrays import Floats
from evalplan.analysis.mcnemar import mcnemar_p
from evalplan.analysis.sample_size import required_items


def delivered_power(
    differences: Floats,
    pilot: int,
    trials: int,
    alpha: float,
    power: float,
    rng: np.random.Generator,
) -> float:
    """Size from a pilot of right-or-wrong scores, then resample the held-out items under McNemar.

    It is the share of plans that are significant in the true direction. A tied pilot makes none.
    """
    towards_truth = differences * np.sign(differences.sum())
    kinds = np.array([np.sum(towards_truth == value) for value in (1, -1, 0)])
    drawn = rng.multivariate_hypergeometric(kinds, pilot, size=trials)
    drawn = drawn[drawn[:, 0] != drawn[:, 1]]
    gap = (drawn[:, 0] - drawn[:, 1]) / pilot
    variance = (drawn[:, 0] + drawn[:, 1] - pilot * gap**2) / (pilot - 1)
    items = np.ceil(required_items(gap, variance, alpha, power)).astype(np.int64)
    wins, losses, _ = rng.multinomial(items, (kinds - drawn) / (len(differences) - pilot)).T
    detected = (mcnemar_p(wins, losses) <= alpha) & (wins > losses)
    return float(detected.sum() / max(len(detected), 1))
