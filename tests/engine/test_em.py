"""The engine on users' own models and families, stepping by hand, and threads."""

import multiprocessing
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special, stats
from support import TEXTBOOK, blobs, never_falls, table, with_gaps
from threadpoolctl import threadpool_info

import latentia
from latentia import HMM, FitWarning, GaussianMixture, Mixture, em
from latentia.engine.progress import Progress
from latentia.families import CustomFamily, NumericalFamily, stored
from latentia.testing import check_family

NOTICES = table("death_notices.csv")
DEATHS = np.repeat(NOTICES.deaths, NOTICES.days).to_numpy()
WAITS = np.random.default_rng(0).geometric(np.repeat([0.6, 0.05], 200)[:, None], (400, 2))


class TwoPoissons:
    def initialize(self, counts, rng):
        return {"weights": np.array([0.5, 0.5]), "rates": rng.uniform(0.5, 4, 2)}

    def expect(self, parameters, counts):
        joint = parameters["weights"] * stats.poisson.pmf(counts[:, None], parameters["rates"])
        shares = joint / joint.sum(axis=1, keepdims=True)
        return np.log(joint.sum(axis=1)).sum(), (shares.sum(axis=0), counts @ shares, len(counts))

    def maximize(self, statistics, previous):
        rows, events, n = statistics
        return {"weights": rows / n, "rates": events / rows}


@stored
class Geometric(CustomFamily):
    def log_density(self, parameters, x):
        return stats.geom.logpmf(x[:, None], parameters["chances"]).sum(axis=2)

    def statistics(self, x, weights, parameters):
        return weights.sum(axis=0), weights.T @ x

    def estimate(self, statistics, previous):
        return {"chances": statistics[0][:, None] / statistics[1]}

    def sample(self, parameters, components, rng):
        return rng.geometric(parameters["chances"][components])


class Weibull(NumericalFamily):
    positive = ("shapes", "scales")

    def log_density(self, parameters, x):
        z = x / parameters["scales"]
        return np.log(parameters["shapes"] / x) + parameters["shapes"] * np.log(z) - z ** parameters["shapes"]

    def initial(self, x, weights):
        return {"shapes": np.ones(weights.shape[1]), "scales": x[:, 0] @ weights / weights.sum(axis=0)}


@pytest.mark.parametrize("options", [{}, {"n_init": 2, "block_rows": 300}])
def test_a_users_model_reaches_the_optimum(options):
    result = em(TwoPoissons(), DEATHS, random_state=0, **options)
    assert result.converged_
    assert never_falls(result.history_)
    assert result.log_likelihood_ == pytest.approx(-1989.94586, abs=1e-3)


def test_acceleration_saves_passes_and_both_stop_within_the_gap():
    start = {"weights": [0.3, 0.7], "rates": [1, 2.5]}
    fast, plain = (
        Mixture(2, init=start, accelerate=own).fit(NOTICES, sample_weight="days") for own in (True, False)
    )
    assert (fast.log_likelihood_, plain.log_likelihood_) == pytest.approx([-1989.94586] * 2, abs=1e-3)
    assert fast.n_passes_ * 15 < plain.n_passes_


def test_a_falling_objective_is_reported_and_the_best_point_kept():
    class Drifting(TwoPoissons):
        def maximize(self, statistics, previous):
            return previous | {"rates": previous["rates"] * 1.2}

    with pytest.warns(FitWarning, match="objective fell"):
        result = em(Drifting(), DEATHS, init={"weights": np.array([0.5, 0.5]), "rates": np.array([1.0, 1.2])})
    assert (result.converged_, result.stop_reason_) == (False, "objective_fell")
    assert result.log_likelihood_ == result.history_.max()


def test_a_users_error_is_not_swallowed():
    class Broken(TwoPoissons):
        def maximize(self, statistics, previous):
            raise ValueError("my own mistake")

    with pytest.raises(ValueError, match="my own mistake"):
        em(Broken(), DEATHS)


@pytest.mark.parametrize("kind", [Mixture, HMM])
def test_a_users_family_works_everywhere(kind, tmp_path):
    X = with_gaps(np.c_[WAITS, np.random.default_rng(1).normal(size=400)], 0.05)
    model = kind(2, {0: (own := Geometric()), 1: own}, random_state=0).fit(X)
    np.testing.assert_allclose(np.sort(model.chances_, axis=0), [[0.05] * 2, [0.6] * 2], rtol=0.2)
    model.save(tmp_path / "model")
    assert latentia.load(tmp_path / "model").score(X) == model.score(X)
    means = re.search(r"\n  x1 +([\d.]+) ± \S+ +([\d.]+) ±", model.summary()).groups()
    np.testing.assert_allclose(np.array(means, float), 1 / model.chances_[:, 1], rtol=0.1)


def test_the_conformance_kit_passes_a_right_family_and_names_each_fault():
    class Biased(Geometric):
        def estimate(self, statistics, previous):
            return {"chances": 0.97 * super().estimate(statistics, previous)["chances"]}

    class Averaging(Geometric):
        def statistics(self, x, weights, parameters):
            return weights.mean(axis=0), weights.T @ x / len(x)

    class Misdrawn(Geometric):
        def sample(self, parameters, components, rng):
            return super().sample(parameters, components, rng) + 1

    check_family(Geometric(), WAITS)
    for family, law in (
        (Biased(), "lowers the objective|comes to rest"),
        (Averaging(), "merged"),
        (Misdrawn(), "drawn"),
    ):
        with pytest.raises(AssertionError, match=law):
            check_family(family, WAITS)


def test_generalized_em_ascends_to_the_maximum():
    x = np.random.default_rng(0).weibull(2.5, 300) * 7
    shape, _, scale = stats.weibull_min.fit(x, floc=0)
    assert Mixture(1, Weibull()).fit(x[:, None]).parameters_ == {
        "weights": 1,
        "shapes": pytest.approx(shape, rel=1e-3),
        "scales": pytest.approx(scale, rel=1e-3),
    }
    model = Mixture(2, Weibull(), n_init=1, random_state=0).fit(np.r_[x, 8 * x[::2]][:, None])
    assert never_falls(model.history_)
    np.testing.assert_allclose(np.sort(model.scales_), [7, 56], rtol=0.1)


def test_a_family_that_is_not_marked_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="Cannot save a Weibull"):
        Mixture(1, Weibull()).fit(WAITS[:, :1]).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_bound_and_the_kl_term_add_up_to_the_likelihood():
    x, start = (
        table("faithful.csv")[["waiting"]],
        {"weights": [0.5, 0.5], "means": [60, 65], "covariances": [99, 99]},
    )
    walk = Mixture(2, init=start).stepper(x)
    for n_steps in range(1, 5):
        assert walk.e_step().kl == pytest.approx(0, abs=1e-9)
        q, bound = walk.q, walk.lower_bound
        walk.m_step()
        now = walk.parameters
        joint = np.log(now["weights"]) + stats.norm.logpdf(
            x, now["means"].ravel(), np.sqrt(now["covariances"].ravel())
        )
        assert walk.q == pytest.approx((walk.responsibilities * joint).sum())
        assert walk.kl == pytest.approx(
            special.rel_entr(walk.responsibilities, special.softmax(joint, axis=1)).sum()
        )
        assert (walk.q > q, walk.lower_bound > bound, walk.kl > 0) == (True, True, True)
        assert walk.lower_bound + walk.kl == pytest.approx(
            Mixture(2, init=start, max_iter=n_steps, **TEXTBOOK).fit(x).log_likelihood_
        )


def fit_many_blocks(seed=0):
    return GaussianMixture(3, n_init=1, random_state=seed).fit(np.tile(blobs()[0], (80, 1))).log_likelihood_


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_concurrent_and_forked_fits_agree_and_restore_blas():
    expected, before = fit_many_blocks(), threadpool_info()
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(fit_many_blocks, [0] * 8)) == {expected}
    with multiprocessing.get_context("fork").Pool(1) as processes:
        assert processes.apply_async(fit_many_blocks).get(60) == expected
    assert threadpool_info() == before


def test_ctrl_c_stops_a_fit(monkeypatch):
    steps = []
    monkeypatch.setattr(
        Progress,
        "record",
        lambda *_: (steps.append(1), len(steps) == 3 and signal.raise_signal(signal.SIGINT)),
    )
    model = GaussianMixture(3, tol=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(blobs()[0])
    assert len(steps) == 3
    assert not hasattr(model, "means_")


def test_verbose_shows_a_bar_on_stderr(capsys):
    GaussianMixture(2, verbose=1).fit(blobs()[0])
    printed = capsys.readouterr()
    assert "objective" in printed.err
    assert not printed.out
