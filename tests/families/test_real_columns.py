"""Hurdles, censoring, ordered levels, angles and factors, against independent answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.decomposition import FactorAnalysis

from latentia import GaussianMixture, Imputer, InputError, Mixture
from latentia.families import Censored, Hurdle, LogLike, Ordinal, Poisson, VonMises, ZeroInflated


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_peak_across_north_is_one_peak(rng):
    winds = np.degrees(rng.vonmises(np.where(rng.random(1000) < 0.6, 0, np.pi), 8))[:, None] % 360
    model = Mixture(range(1, 5), "von_mises", random_state=0).fit(winds)
    assert model.n_components_ == 2
    assert len(set(model.predict([[355], [5]]))) == 1


def test_hours_have_their_own_period(rng):
    hours = rng.vonmises(np.pi / 12 * 23, 5, (2000, 1)) * 12 / np.pi % 24
    model = Mixture(1, VonMises(period=24)).fit(hours)
    concentration, direction, _ = stats.vonmises.fit(hours.ravel() * np.pi / 12, fscale=1)
    assert model.directions_.item() == pytest.approx(direction * 12 / np.pi % 24, rel=1e-6)
    assert model.concentrations_.item() == pytest.approx(concentration, rel=1e-5)


def test_beta_is_scipys_estimate(rng):
    shares = rng.beta(0.7, 4, (500, 1))
    model = Mixture(1, "beta").fit(shares)
    expected = stats.beta.fit(shares, floc=0, fscale=1)[:2]
    assert (model.alphas_.item(), model.betas_.item()) == pytest.approx(expected, rel=1e-5)


def test_rows_censored_by_a_column_give_scipys_estimate(rng):
    lives, ends = rng.gamma(3, 10, 800), rng.uniform(10, 70, 800)
    parts = pd.DataFrame({"days": np.minimum(lives, ends), "running": lives > ends})
    model = Mixture(1, {"days": Censored("gamma", right="running")}).fit(parts)
    shape, _, scale = stats.gamma.fit(
        stats.CensoredData.right_censored(parts["days"], parts["running"]), floc=0
    )
    assert (model.shapes_.item(), model.rates_.item()) == pytest.approx((shape, 1 / scale), rel=2e-3)


def test_zero_inflation_with_an_exposure_is_at_the_maximum(rng):
    days = rng.integers(1, 20, 1500)
    table = pd.DataFrame({"days": days, "claims": rng.poisson(0.3 * days) * (rng.random(1500) > 0.35)})
    model = Mixture(1, {"claims": ZeroInflated(Poisson(exposure="days"))}).fit(table)

    def loss(parameters):
        inflation, rate = parameters
        chances = (1 - inflation) * stats.poisson.pmf(table["claims"], rate * days)
        return -np.log(chances + inflation * (table["claims"] == 0)).sum()

    best = optimize.minimize(loss, [0.3, 0.3], method="Nelder-Mead")
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=2e-3)


def test_a_hurdle_on_a_log_like_scale_stays_correlated(rng):
    normal = rng.multivariate_normal([3, 0], [[1, 0.8], [0.8, 1]], 4000)
    X = np.c_[np.sinh(normal[:, 0]) * (rng.random(4000) > 0.3), normal[:, 1]]
    model = Mixture(1, {0: Hurdle(LogLike()), 1: "gaussian"}).fit(X)
    np.testing.assert_allclose(model.covariances_[0], [[1, 0.8], [0.8, 1]], atol=0.06)
    assert model.point_masses_.item() == pytest.approx((X[:, 0] == 0).mean())


@pytest.mark.parametrize("family", ["gamma", "poisson", LogLike()])
def test_a_hurdles_blank_is_filled_with_its_mean(rng, family):
    X = (1.0 + rng.poisson(15, (2000, 1))) * (rng.random((2000, 1)) > 0.55)
    imputer = Imputer(1, Hurdle(family), n_replicates=0).fit(X)
    assert imputer.transform([[np.nan], [0]]).ravel() == pytest.approx([X.mean(), 0], abs=0.5)


def test_two_points_have_their_shares(rng):
    X = rng.normal(0.5, 0.5, (3000, 1)).clip(0, 1)
    model = Mixture(1, Hurdle(Hurdle("beta", at=1), at=0)).fit(X)
    np.testing.assert_allclose(np.exp(model.score_samples([[0], [1]])), [(X == 0).mean(), (X == 1).mean()])
    assert model.model_.marginals[0].means.item() == pytest.approx(X.mean(), abs=0.005)


def test_ordinal_components_differ_only_by_a_tilt(rng):
    answers = rng.binomial(4, rng.choice([0.2, 0.7], (600, 1)), (600, 3))
    logs = np.log(Mixture(2, "ordinal", random_state=0).fit(answers).probabilities_.reshape(2, 3, 5))
    np.testing.assert_allclose(np.diff(logs[1] - logs[0], 2), 0, atol=1e-6)


def test_an_ordered_type_gives_the_order():
    sizes = pd.DataFrame({"size": pd.Categorical(list("SMLMSSLM"), list("SML"), ordered=True)})
    assert Mixture(1, "ordinal").fit(sizes).levels_ == {"size": ["S", "M", "L"]}


def test_one_component_of_factors_is_factor_analysis(rng):
    X = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 12)) + rng.normal(size=(500, 12))
    model = GaussianMixture(1, covariance_type="factor").fit(X)
    peer = FactorAnalysis(2, tol=1e-8, svd_method="lapack").fit(X)
    assert model.loadings_.shape == (1, 12, 2)
    assert model.score(X) == pytest.approx(peer.score(X), abs=1e-5)
    np.testing.assert_allclose(model.covariances_[0], peer.get_covariance(), atol=0.01)


def test_factors_cover_a_constant_column_and_take_edits(rng):
    X = np.c_[rng.normal(size=(200, 1)) + rng.normal(size=(200, 4)), np.ones(200)]
    with pytest.warns(match="constant"):
        model = GaussianMixture(1, covariance_type="factor", n_factors=1).fit(X)
    before = model.covariances_
    assert (model.means_[0, 4], model.noise_variances_[0, 4]) == (1, 0)
    model.loadings_, model.noise_variances_ = 2 * model.loadings_, 4 * model.noise_variances_
    model.score(X)
    np.testing.assert_allclose(model.covariances_, 4 * before)


def test_factors_take_more_columns_than_a_full_covariance(rng):
    groups = np.arange(90) % 2
    X = rng.normal(size=(90, 1)) * rng.normal(size=2500) + rng.normal(np.outer(groups, rng.normal(size=2500)))
    model = GaussianMixture(2, covariance_type="factor", n_factors=1, n_init=4, random_state=0).fit(X)
    assert len(set(zip(model.predict(X), groups, strict=True))) == 2


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: Mixture(1, "beta").fit([[0.5], [1.0]]), "row 1: 1 is outside the beta"),
        (lambda: Mixture(1, "ordinal").fit([["good"], ["poor"]]), "no known order"),
        (lambda: Mixture(1, Ordinal(["a", "b"])).fit([["a"], ["c"]]), "not among the given levels: 'c'"),
        (lambda: Mixture(1, "ordinal").fit(np.arange(200)[:, None]), "more than 100 levels"),
        (lambda: Mixture(1, "von_mises").fit([[10], [900]]), "period"),
        (lambda: ZeroInflated("gamma"), "Use Hurdle"),
        (lambda: Hurdle("poisson", at=0.5), "must be at a count"),
        (lambda: Hurdle("categorical"), "cannot hold categorical"),
        (lambda: Censored("gaussian"), "needs a limit"),
        (lambda: Censored("beta", upper=1), "cannot be censored"),
        (lambda: Censored("gaussian", lower=2, upper=1), "lower must be below upper"),
        (lambda: Mixture(1, {0: Censored("gaussian", right=1)}).fit([[1, 0], [2, 5]]), "row 1: 5 cannot say"),
        (lambda: LogLike(unit=0), "unit above 0"),
        (lambda: GaussianMixture(1, n_factors=2).fit(np.eye(4)), "needs covariance_type"),
        (lambda: Mixture(1, "student", "factor").fit(np.vander(np.arange(9.0), 3)), "not student"),
    ],
)
def test_bad_input_is_named(fit, message):
    with pytest.raises(InputError, match=message):
        fit()
