"""Laws of every regression, against densities written with SciPy."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from support import never_falls

import latentia
from latentia import Mixture
from latentia.families import (
    Binomial,
    Censored,
    CoefficientPrior,
    Hurdle,
    LogLike,
    NegativeBinomial,
    NormalInverseWishart,
    Poisson,
    ZeroInflated,
)

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")

N_ROWS = 500
PREDICTORS = ["x", "kind"]


class Case(NamedTuple):
    family: object
    draw: object  # From the linear predictor, the amounts and a generator.
    log_density: object  # Of y, from a function that gives a parameter's value for each row, and the amounts.


def normal(at):
    return stats.norm(at("coefficients"), np.sqrt(at("covariances")))


def lognormal(at):
    return stats.lognorm(np.sqrt(at("covariances")), scale=np.exp(at("coefficients")))


def gamma(at):
    return stats.gamma(at("shapes"), scale=np.exp(at("coefficients")) / at("shapes"))


def poisson(at, amounts=1):
    return stats.poisson(amounts * np.exp(at("coefficients")))


def negative_binomial(at, amounts=1):
    return stats.nbinom(at("sizes"), at("sizes") / (at("sizes") + amounts * np.exp(at("coefficients"))))


def inflated(counts, y, at):
    extra = expit(at("inflation_coefficients"))
    return np.log(extra * (y == 0) + (1 - extra) * counts.pmf(y))


def hurdle(log_density, y, at, point=0):
    chance = expit(at("point_coefficients"))
    return np.where(y == point, np.log(chance), np.log1p(-chance) + log_density)


def truncated(counts, y, at, point=0):
    return hurdle(counts.logpmf(y) - np.log1p(-counts.pmf(point)), y, at, point)


def censored(values, y, lower, upper):
    return np.select([y <= lower, y >= upper], [values.logcdf(lower), values.logsf(upper)], values.logpdf(y))


def sometimes(values, eta, rng):
    return values * (rng.random(len(eta)) < expit(eta))


def overdispersed(eta, rng):
    return rng.poisson(np.exp(eta) * rng.gamma(4, 1 / 4, len(eta)))


def skewed(eta, rng):
    return rng.gamma(9, np.exp(eta) / 9)


def log_like(at, y):
    return normal(at).logpdf(np.arcsinh(y / 2)) - np.log(np.hypot(y, 2))


CASES = {
    "gaussian": Case("gaussian", lambda e, n, r: r.normal(e, 0.4), lambda y, at, n: normal(at).logpdf(y)),
    "student": Case(
        "student",
        lambda e, n, r: e + 0.2 * r.standard_t(3, len(e)),
        lambda y, at, n: stats.t.logpdf(
            y, at("degrees_of_freedom"), at("coefficients"), np.sqrt(at("covariances"))
        ),
    ),
    "lognormal": Case("lognormal", lambda e, n, r: skewed(e, r), lambda y, at, n: lognormal(at).logpdf(y)),
    "log_like": Case(
        LogLike(0, 2), lambda e, n, r: 2 * np.sinh(r.normal(e, 0.3)), lambda y, at, n: log_like(at, y)
    ),
    "gamma": Case("gamma", lambda e, n, r: skewed(e, r), lambda y, at, n: gamma(at).logpdf(y)),
    "exponential": Case(
        "exponential",
        lambda e, n, r: r.exponential(np.exp(2 * e)),
        lambda y, at, n: stats.expon.logpdf(y, scale=np.exp(at("coefficients"))),
    ),
    "poisson": Case(
        Poisson("n"), lambda e, n, r: r.poisson(n * np.exp(e)), lambda y, at, n: poisson(at, n).logpmf(y)
    ),
    "negative_binomial": Case(
        NegativeBinomial("n"),
        lambda e, n, r: overdispersed(e + np.log(n), r),
        lambda y, at, n: negative_binomial(at, n).logpmf(y),
    ),
    "binomial": Case(
        Binomial("n"),
        lambda e, n, r: r.binomial(n, expit(2 * e - 3)),
        lambda y, at, n: stats.binom.logpmf(y, n, expit(at("coefficients"))),
    ),
    "inflated_poisson": Case(
        ZeroInflated("poisson"),
        lambda e, n, r: sometimes(r.poisson(np.exp(e + 1)), e / 2, r),
        lambda y, at, n: inflated(poisson(at), y, at),
    ),
    "inflated_negative_binomial": Case(
        ZeroInflated(NegativeBinomial("n")),
        lambda e, n, r: sometimes(overdispersed(e + np.log(n), r), e / 2, r),
        lambda y, at, n: inflated(negative_binomial(at, n), y, at),
    ),
    "hurdle_poisson": Case(
        Hurdle("poisson"),
        lambda e, n, r: sometimes(r.poisson(np.exp(e)), e / 2, r),
        lambda y, at, n: truncated(poisson(at), y, at),
    ),
    "hurdle_at_two": Case(
        Hurdle("negative_binomial", at=2),
        lambda e, n, r: 2 + sometimes(overdispersed(e + 1, r) - 2, e / 2, r),
        lambda y, at, n: truncated(negative_binomial(at), y, at, 2),
    ),
    "hurdle_gamma": Case(
        Hurdle("gamma"),
        lambda e, n, r: sometimes(skewed(e, r), e / 2, r),
        lambda y, at, n: hurdle(gamma(at).logpdf(y), y, at),
    ),
    "hurdle_gaussian": Case(
        Hurdle("gaussian"),
        lambda e, n, r: sometimes(r.normal(e, 0.3), e / 2, r),
        lambda y, at, n: hurdle(normal(at).logpdf(y), y, at),
    ),
    "tobit": Case(
        Censored("gaussian", 0, 3),
        lambda e, n, r: r.normal(e, 0.3).clip(0, 3),
        lambda y, at, n: censored(normal(at), y, 0, 3),
    ),
    "censored_lognormal": Case(
        Censored("lognormal", 1, 20),
        lambda e, n, r: skewed(e, r).clip(1, 20),
        lambda y, at, n: censored(lognormal(at), y, 1, 20),
    ),
    "censored_gamma": Case(
        Censored("gamma", 1, 20),
        lambda e, n, r: skewed(e, r).clip(1, 20),
        lambda y, at, n: censored(gamma(at), y, 1, 20),
    ),
    "censored_poisson": Case(
        Censored("poisson", upper=20),
        lambda e, n, r: r.poisson(np.exp(e)).clip(0, 20),
        lambda y, at, n: np.where(y >= 20, poisson(at).logsf(19), poisson(at).logpmf(y)),
    ),
}
every_case = pytest.mark.parametrize("name", CASES)


@cache
def rows_of(name):
    """Two lines, with a number and a category for predictors, and with blanks in the response and in both."""
    rng = np.random.default_rng(0)
    x, kind, second = rng.normal(size=N_ROWS), rng.integers(3, size=N_ROWS), rng.random(N_ROWS) < 0.4
    eta, amounts = np.where(second, 2.6 - 0.3 * x, 0.4 + 0.5 * x) + 0.15 * kind, rng.integers(5, 15, N_ROWS)
    rows = pd.DataFrame({"y": CASES[name].draw(eta, amounts, rng) * 1.0, "x": 10 + 3 * x, "n": amounts})
    rows["kind"] = np.array(["a", "b", "c"], object)[kind]
    rows.loc[:9, "y"], rows.loc[10:12, "x"], rows.loc[13, "kind"] = np.nan, np.nan, None
    return rows


def estimator(name, **options):
    family = {"y": CASES[name].family, "n": None}
    return Mixture(2, family, **{"predictors": PREDICTORS, "n_init": 2, "random_state": 0} | options)


@cache
def fitted(name):
    return estimator(name).fit(rows_of(name))


def log_likelihood(name, parameters, rows):
    rows = rows.dropna()
    design = np.c_[np.ones(len(rows)), rows.x, rows.kind == "b", rows.kind == "c"]

    def at(key):
        own = parameters[key].reshape(2, -1)
        return own @ design.T if key.endswith("coefficients") else own

    with np.errstate(all="ignore"):
        log_densities = CASES[name].log_density(rows.y.to_numpy(), at, rows.n.to_numpy())
    return logsumexp(log_densities + np.log(parameters["weights"])[:, None], axis=0).sum()


@every_case
def test_the_fit_is_a_maximum_of_scipys_likelihood(name):
    model, rows = fitted(name), rows_of(name)
    parameters = model.parameters_
    best = log_likelihood(name, parameters, rows)
    assert model.converged_
    assert never_falls(model.history_)
    assert model.log_likelihood_ == pytest.approx(best, abs=1e-6)
    assert model.score_samples(rows).sum() == pytest.approx(best, abs=1e-6)
    assert model.n_parameters_ == sum(own.size for own in parameters.values()) - 1

    for key in set(parameters) - {"weights"}:
        direction = np.random.default_rng(0).normal(size=parameters[key].shape) * np.abs(parameters[key])
        lower, upper = (
            log_likelihood(name, parameters | {key: parameters[key] + step * direction}, rows) - best
            for step in (-1e-3, 1e-3)
        )
        assert (upper - lower) ** 2 / 8 / -(upper + lower) < 1e-3  # What the parabola through them gains.


@every_case
def test_weights_units_and_offsets(name):
    model, rows = fitted(name), rows_of(name)
    counts = np.random.default_rng(0).integers(3, size=N_ROWS)
    steps = {"init": model.parameters_, "max_iter": 2, "tol": 0, "accelerate": False}
    weighted = estimator(name, **steps).fit(rows, sample_weight=counts)
    repeated = estimator(name, **steps).fit(rows.loc[rows.index.repeat(counts)])
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=1e-5)

    other = estimator(name).fit(rows.assign(x=1e6 - rows.x / 1000))
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=2e-3)


@every_case
def test_samples_have_the_expected_mean_and_files_keep_everything(name, tmp_path):
    fitted(name).save(tmp_path / "model")
    model, rows = latentia.load(tmp_path / "model"), rows_of(name)
    pd.testing.assert_frame_equal(model.expected(rows), fitted(name).expected(rows))
    assert model.summary() == fitted(name).summary()

    drawn = model.sample(20_000, random_state=0)[0]
    (expected,) = model.expected(drawn[:1].drop(columns="y")).y
    assert drawn.y.mean() == pytest.approx(expected, abs=4 * drawn.y.sem())
    assert model.partial_fit(rows).log_likelihood(rows) == pytest.approx(
        fitted(name).log_likelihood_, abs=0.01
    )


@pytest.mark.parametrize("name", ["gaussian", "student", "poisson", "inflated_poisson", "tobit"])
def test_a_prior_draws_the_slopes_in(name):
    model = estimator(name, prior=CoefficientPrior(0.02)).fit(rows_of(name))
    assert model.converged_
    assert never_falls(model.history_)
    assert np.abs(model.coefficients_[..., 1:]).sum() < np.abs(fitted(name).coefficients_[..., 1:]).sum() / 2
    weak = estimator(name, prior="auto").fit(rows_of(name))
    assert never_falls(weak.history_)
    assert 0 < fitted(name).log_likelihood_ - weak.log_likelihood_ < 3


@pytest.mark.parametrize(
    ("name", "held"), [("gaussian", "covariances"), ("gaussian", "coefficients"), ("gamma", "shapes")]
)
def test_fixed_values_stay(name, held):
    start = fitted(name).parameters_ | {held: 1.05 * fitted(name).parameters_[held]}
    model = estimator(name, init=start, fixed=held).fit(rows_of(name))
    assert (model.parameters_[held] == start[held]).all()
    assert never_falls(model.history_)
    assert model.n_parameters_ == fitted(name).n_parameters_ - start[held].size


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        ("gaussian", sm.OLS),
        ("poisson", sm.Poisson),
        ("bernoulli", sm.Logit),
        ("categorical", sm.MNLogit),
    ],
)
def test_one_component_is_the_ordinary_regression(family, peer):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    y = rng.poisson(np.exp(x @ [0.5, -0.3])).clip(0, {"bernoulli": 1, "categorical": 2}.get(family, 99))
    model = Mixture(1, family, predictors=[1, 2]).fit(np.c_[y, x])
    theirs = peer(y, sm.add_constant(x)).fit(**{} if peer is sm.OLS else {"disp": 0})
    assert model.log_likelihood_ == pytest.approx(theirs.llf, abs=1e-6)
    ours = model.coefficients_[0, 1:].T if family == "categorical" else model.coefficients_[0, 0]
    np.testing.assert_allclose(ours, theirs.params, atol=1e-4)
    chances = theirs.predict()
    np.testing.assert_allclose(
        model.expected(np.c_[y, x])[:, 0], chances @ [0, 1, 2] if chances.ndim > 1 else chances, atol=1e-3
    )


@pytest.mark.parametrize("structure", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("prior", [None, NormalInverseWishart(mean_precision=2)])
def test_several_responses_with_blanks(structure, prior):
    rng = np.random.default_rng(0)
    x, second = rng.normal(size=(300, 1)), rng.random((300, 1)) < 0.5
    y = (
        np.where(second, 4 - x * [1, 2, 0], x * [2, 1, 1])
        + rng.normal(size=(300, 3)) @ np.triu(np.ones((3, 3))) / 3
    )
    y[rng.random(y.shape) < 0.15] = np.nan
    model = Mixture(2, "gaussian", structure, predictors=[3], prior=prior, n_init=2, random_state=0).fit(
        np.c_[y, x]
    )
    assert model.converged_
    assert never_falls(model.history_)

    total, (means, covariances) = 0, (model.coefficients_ @ np.c_[np.ones(300), x].T, model.covariances_)
    covariances = covariances if covariances.ndim == 3 else covariances[..., None] * np.eye(3)
    for row, seen in enumerate(~np.isnan(y)):
        own = (
            stats.multivariate_normal(means[k, seen, row], covariances[k][np.ix_(seen, seen)]) for k in (0, 1)
        )
        total += np.log(model.weights_ @ [one.pdf(y[row, seen]) for one in own]) if seen.any() else 0
    assert model.log_likelihood_ == pytest.approx(total)

    row = np.isfinite(y).all(axis=1).argmax()
    gaps = y[row, 1:] - means[:, 1:, row]
    odds = [stats.multivariate_normal.logpdf(gaps[k], cov=covariances[k, 1:, 1:]) for k in (0, 1)]
    given = [
        means[k, 0, row] + covariances[k, 0, 1:] @ np.linalg.solve(covariances[k, 1:, 1:], gaps[k])
        for k in (0, 1)
    ]
    assert model.expected(np.c_[y, x])[row, 0] == pytest.approx(
        softmax(np.log(model.weights_) + odds) @ given
    )


def test_a_step_that_overshoots_is_shortened():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    rows, far = np.c_[rng.random(200) < expit(x), x], {"coefficients": [[[3.0, -6.0]]]}
    model = Mixture(1, "bernoulli", predictors=[1], init=far, accelerate=False).fit(rows)
    assert model.converged_
    assert never_falls(model.history_)
    assert model.log_likelihood_ == pytest.approx(sm.Logit(rows[:, 0], sm.add_constant(x)).fit(disp=0).llf)
