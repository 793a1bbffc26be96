"""In a user's model, a run that shrinks a component onto a few rows never beats a healthy one."""

import numpy as np
import pytest
from regressions import TwoLines, two_lines
from scipy import special

from latentia import FitWarning, Mixture, em

pytestmark = pytest.mark.filterwarnings("error")


class FromSums:
    """The variance is a difference of sums, so a collapse ends near 1e-16, or below zero."""

    def initialize(self, rows, rng):
        lines = [np.polyfit(*rng.choice(rows, 2, replace=False).T, 1)[::-1] for _ in range(2)]
        return {
            "lines": np.array(lines),
            "spreads": np.full(2, rng.choice([0.1, 1])),
            "shares": np.full(2, 0.5),
        }

    def expect(self, parameters, rows):
        joint = TwoLines().log_density(parameters, rows) + np.log(parameters["shares"])
        return special.logsumexp(joint, axis=1).sum(), self.statistics(rows, special.softmax(joint, axis=1))

    def statistics(self, rows, weights):
        return TwoLines().statistics(rows, weights, None)

    def maximize(self, sums, previous):
        return TwoLines().estimate(sums, previous) | {"shares": sums[:, 0, 0] / sums[:, 0, 0].sum()}


class FromResiduals(FromSums):
    """The variance is a sum of squares, so a collapse ends near 1e-32."""

    def statistics(self, rows, weights):
        return rows, weights

    def maximize(self, statistics, previous):
        rows, weights = statistics
        terms = np.c_[np.ones(len(rows)), rows[:, 0]]
        lines = np.array([np.linalg.lstsq(terms * w[:, None], rows[:, 1] * w)[0] for w in np.sqrt(weights.T)])
        squares = (weights * (rows[:, 1:] - terms @ lines.T) ** 2).sum(axis=0)
        counts = weights.sum(axis=0)
        return {"lines": lines, "spreads": np.sqrt(squares / counts), "shares": counts / counts.sum()}


@pytest.mark.parametrize("model", [FromSums(), FromResiduals()], ids=["sums", "residuals"])
@pytest.mark.parametrize(("seed", "n_init"), [(1, "auto"), (3, "auto"), (6, "auto"), (1, 30)])
def test_a_healthy_run_wins(model, seed, n_init):
    result = em(model, two_lines(seed), n_init=n_init, random_state=seed)
    assert result.converged_
    assert result.parameters_["spreads"].min() > 1e-4


@pytest.mark.parametrize("seed", [0, 7])
def test_a_healthy_run_of_a_family_wins_though_rounded_rows_line_up(seed):
    model = Mixture(2, TwoLines(), random_state=seed).fit(two_lines(seed).round())
    assert model.converged_
    assert model.spreads_.min() > 1e-4


def test_a_collapse_with_no_other_run_is_not_blamed_on_the_model():
    rows = two_lines(0)
    through_two = np.polyfit(*rows[:2].T, 1)[::-1]
    start = {
        "lines": np.array([through_two, [2.5, 0.5]]),
        "spreads": np.array([1e-3, 1]),
        "shares": np.full(2, 0.5),
    }
    with pytest.warns(FitWarning, match="collapsed"):
        em(FromResiduals(), rows, init=start)


def test_an_optimum_on_a_boundary_or_far_from_zero_is_no_collapse():
    class Coin:
        def initialize(self, tosses, rng):
            return rng.uniform()

        def expect(self, chance, tosses):
            total = special.xlogy(tosses, chance) + special.xlog1py(1 - tosses, -chance)
            return total.sum(), (0.1 * tosses.sum(), 0.1 * len(tosses))

        def maximize(self, statistics, previous):
            return statistics[0] / statistics[1]

    assert em(Coin(), np.ones(33), random_state=0).parameters_ == 1
    rows, start = two_lines(0, 300), {"spreads": np.ones(2), "shares": np.full(2, 0.5)}
    near, far = (
        em(
            FromResiduals(),
            rows + np.array([0, offset]),
            init=start | {"lines": np.array([[offset + 1, 0.8], [offset + 4, 0.2]])},
        )
        for offset in (0, 1e6)
    )
    assert far.log_likelihood_ == pytest.approx(near.log_likelihood_, abs=2e-3)
