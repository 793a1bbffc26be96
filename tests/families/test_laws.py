"""Laws that every family obeys, in a mixture and in a hidden Markov model."""

import re
from functools import partial

import numpy as np
import pytest
from scipy import optimize, special, stats
from support import TEXTBOOK, agreement, never_falls, with_gaps

import latentia
from latentia import HMM, Mixture
from latentia.core.trees import flatten, map_leaves
from latentia.families import REGISTRY, Binomial, Censored, Hurdle, LogLike, ZeroInflated
from latentia.families.gaussian.structures import CODES
from latentia.testing import check_family

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

STATES = np.repeat(np.arange(40) % 2, 15)
HIGH = np.repeat(STATES[:, None], 3, axis=1)
MIX = np.array([[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]])

#: For each family: how to draw two clusters, and SciPy's log density of component k.
CASES = {
    "gaussian": (
        lambda r: r.normal(3 * HIGH) @ MIX,
        lambda p, k, x: stats.multivariate_normal.logpdf(x, p["means"][k], p["covariances"][k]),
    ),
    "student": (
        lambda r: 4 * HIGH + r.normal(size=HIGH.shape) @ MIX / np.sqrt(r.gamma(2, 0.5, (len(HIGH), 1))),
        lambda p, k, x: stats.multivariate_t.logpdf(
            x, p["means"][k], p["covariances"][k], p["degrees_of_freedom"][k]
        ),
    ),
    "lognormal": (
        lambda r: r.lognormal(2 * HIGH, 0.7),
        lambda p, k, x: stats.lognorm.logpdf(x, np.sqrt(p["covariances"][k]), scale=np.exp(p["means"][k])),
    ),
    "gamma": (
        lambda r: r.gamma(2 + 8 * HIGH, 3),
        lambda p, k, x: stats.gamma.logpdf(x, p["shapes"][k], scale=1 / p["rates"][k]),
    ),
    "exponential": (
        lambda r: r.exponential(1 + 20 * HIGH),
        lambda p, k, x: stats.expon.logpdf(x, scale=1 / p["rates"][k]),
    ),
    "bernoulli": (
        lambda r: r.binomial(1, 0.1 + 0.8 * HIGH),
        lambda p, k, x: stats.bernoulli.logpmf(x, p["probabilities"][k]),
    ),
    "binomial": (
        lambda r: r.binomial(10, 0.2 + 0.5 * HIGH),
        lambda p, k, x: stats.binom.logpmf(x, 10, p["probabilities"][k]),
    ),
    "categorical": (
        lambda r: r.binomial(2, 0.12 + 0.76 * HIGH),
        lambda p, k, x: np.log(p["probabilities"][k][x + np.array([0, 3, 6])]),
    ),
    "multinomial": (
        lambda r: r.multinomial(
            r.integers(10, 30, len(HIGH)), np.where(HIGH, [0.6, 0.3, 0.1], [0.2, 0.3, 0.5])
        ),
        lambda p, k, x: stats.multinomial.logpmf(x, x.sum(axis=1), p["probabilities"][k]),
    ),
    "poisson": (lambda r: r.poisson(1 + 6 * HIGH), lambda p, k, x: stats.poisson.logpmf(x, p["rates"][k])),
    "negative_binomial": (
        lambda r: r.poisson(r.gamma(3, (2 + 15 * HIGH) / 3)),
        lambda p, k, x: stats.nbinom.logpmf(
            x, p["sizes"][k], p["sizes"][k] / (p["sizes"][k] + p["rates"][k])
        ),
    ),
    "ordinal": (
        lambda r: r.binomial(2, 0.12 + 0.76 * HIGH),
        lambda p, k, x: np.log(p["probabilities"][k][x + np.array([0, 3, 6])]),
    ),
    "beta": (
        lambda r: r.beta(2 + 6 * HIGH, 7 - 5 * HIGH),
        lambda p, k, x: stats.beta.logpdf(x, p["alphas"][k], p["betas"][k]),
    ),
    "von_mises": (
        lambda r: r.vonmises(0.8 + 2.5 * HIGH, 5) % (2 * np.pi),
        lambda p, k, x: stats.vonmises.logpdf(x, p["concentrations"][k], p["directions"][k]),
    ),
    "hurdle_gamma": (
        lambda r: r.gamma(2 + 8 * HIGH, 3) * (r.random(HIGH.shape) > 0.3 - 0.2 * HIGH),
        lambda p, k, x: hurdle(p, k, x == 0, stats.gamma.logpdf(x, p["shapes"][k], scale=1 / p["rates"][k])),
    ),
    "hurdle_poisson": (
        lambda r: (1 + r.poisson(1 + 8 * HIGH)) * (r.random(HIGH.shape) > 0.3 - 0.2 * HIGH),
        lambda p, k, x: hurdle(
            p, k, x == 0, stats.poisson.logpmf(x, p["rates"][k]) - stats.poisson.logsf(0, p["rates"][k])
        ),
    ),
    "zero_inflated_poisson": (
        lambda r: r.poisson(2 + 9 * HIGH) * (r.random(HIGH.shape) > 0.2),
        lambda p, k, x: inflated(p, k, x, stats.poisson.pmf(x, p["rates"][k])),
    ),
    "zero_inflated_negative_binomial": (
        lambda r: r.poisson(r.gamma(4, (3 + 30 * HIGH) / 4)) * (r.random(HIGH.shape) > 0.2),
        lambda p, k, x: inflated(p, k, x, np.exp(CASES["negative_binomial"][1](p, k, x))),
    ),
    "censored_gaussian": (
        lambda r: r.normal(3 * HIGH).clip(-0.5, 4),
        lambda p, k, x: censored(stats.norm(p["means"][k], np.sqrt(p["covariances"][k])), x, -0.5, 4),
    ),
    "censored_lognormal": (
        lambda r: r.lognormal(2 * HIGH, 0.7).clip(0.7, 12),
        lambda p, k, x: censored(
            stats.lognorm(np.sqrt(p["covariances"][k]), scale=np.exp(p["means"][k])), x, 0.7, 12
        ),
    ),
    "censored_gamma": (
        lambda r: r.gamma(2 + 8 * HIGH, 3).clip(3, 36),
        lambda p, k, x: censored(stats.gamma(p["shapes"][k], scale=1 / p["rates"][k]), x, 3, 36),
    ),
    "censored_exponential": (
        lambda r: r.exponential(1 + 20 * HIGH).clip(0.3, 30),
        lambda p, k, x: censored(stats.expon(scale=1 / p["rates"][k]), x, 0.3, 30),
    ),
    "censored_poisson": (
        lambda r: r.poisson(2 + 6 * HIGH).clip(1, 9),
        lambda p, k, x: censored(stats.poisson(p["rates"][k]), x, 1, 9),
    ),
    "log_like": (
        lambda r: 1 + 2 * np.sinh(r.normal(2 * HIGH, 0.6) @ MIX),
        lambda p, k, x: (
            CASES["gaussian"][1](p, k, np.arcsinh((x - 1) / 2)) - np.log(np.hypot(x - 1, 2)).sum(axis=1)
        ),
    ),
    "factor": (
        lambda r: r.normal(4 * HIGH) + r.normal(size=(len(HIGH), 1)) * [1, 0.8, -1],
        lambda p, k, x: stats.multivariate_normal.logpdf(
            x, p["means"][k], p["loadings"][k] @ p["loadings"][k].T + np.diag(p["noise_variances"][k])
        ),
    ),
}
#: Those that need more than a name.
BUILT = {
    "binomial": Binomial(trials=10),
    "hurdle_gamma": Hurdle("gamma"),
    "hurdle_poisson": Hurdle("poisson"),
    "zero_inflated_poisson": ZeroInflated("poisson"),
    "zero_inflated_negative_binomial": ZeroInflated("negative_binomial"),
    "censored_gaussian": Censored("gaussian", lower=-0.5, upper=4),
    "censored_lognormal": Censored("lognormal", lower=0.7, upper=12),
    "censored_gamma": Censored("gamma", lower=3, upper=36),
    "censored_exponential": Censored("exponential", lower=0.3, upper=30),
    "censored_poisson": Censored("poisson", lower=1, upper=9),
    "log_like": LogLike(1, 2),
    "factor": "gaussian",
}


def hurdle(parameters, k, is_at_point, others):
    masses = parameters["point_masses"][k]
    return np.where(is_at_point, np.log(masses), np.log1p(-masses) + others)


def inflated(parameters, k, x, chances):
    return np.log(parameters["inflations"][k] * (x == 0) + (1 - parameters["inflations"][k]) * chances)


def censored(law, x, lower, upper):
    is_count = hasattr(law.dist, "pmf")
    inside = law.logpmf(x) if is_count else law.logpdf(x)
    return np.select([x <= lower, x >= upper], [law.logcdf(lower), law.logsf(upper - is_count)], inside)


@pytest.fixture(params=list(REGISTRY | BUILT))
def name(request):
    return request.param


@pytest.fixture
def family(name):
    return BUILT.get(name, name)


@pytest.fixture
def X(name):
    return CASES[name][0](np.random.default_rng(0))


@pytest.fixture(params=[Mixture, HMM])
def kind(request, options):
    return partial(request.param, **options)


@pytest.fixture
def options(name):
    return {"covariance_type": "factor"} if name == "factor" else {}


def scipy_scores(name, parameters, X):
    joint = [
        CASES[name][1](parameters, k, X).reshape(len(X), -1).sum(axis=1) + np.log(weight)
        for k, weight in enumerate(parameters["weights"])
    ]
    return special.logsumexp(joint, axis=0)


@pytest.mark.parametrize("prior", [None, "auto"])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_the_public_laws(family, X, gaps, prior, options):
    check_family(family, with_gaps(X, gaps), prior=prior, **options)


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("elliptical", ["gaussian", "student"])
def test_the_public_laws_under_each_structure(code, elliptical):
    X = with_gaps(CASES[elliptical][0](np.random.default_rng(0)) * (1 + HIGH * [0, 1, 0.4]), 0.1)
    check_family(elliptical, X, covariance_type=code, prior="auto" if elliptical == "student" else None)


def test_the_density_is_scipys(name, family, X, options):
    model = Mixture(2, family, random_state=0, **options).fit(X)
    np.testing.assert_allclose(model.score_samples(X), scipy_scores(name, model.parameters_, X), rtol=1e-9)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum())


def test_the_fit_is_a_stationary_point_of_scipys_likelihood(name, family, X, options):
    fitted = Mixture(2, family, random_state=0, **options).fit(X).parameters_
    for key in set(fitted) - {"weights"}:
        if name == "ordinal":  # A change of tilt.
            tables = fitted[key].reshape(2, 3, 3)
            direction = (tables * (np.arange(3) - tables @ np.arange(3)[:, None]) * [[[1]], [[0.3]]]).reshape(
                2, 9
            )
        elif name in ("categorical", "multinomial"):
            direction = np.resize([1, -1, 0], fitted[key].shape) * fitted[key].min()
        else:
            direction = fitted[key] * np.array([1, 0.3]).reshape(2, *[1] * (fitted[key].ndim - 1))

        def loss(step, key=key, direction=direction):
            return -scipy_scores(name, fitted | {key: fitted[key] + step * direction}, X).sum()

        assert optimize.minimize_scalar(loss, bounds=(-0.05, 0.05)).fun > loss(0) - 1e-3, key


def support(name, family, is_whole):
    """The values that have a chance of their own, and a grid over those that have a density."""
    if isinstance(family, Censored):
        low, high = family.lower, family.upper
        return (
            (np.arange(low, high + 1), [])
            if is_whole
            else ([low, high], np.linspace(low + 1e-9, high - 1e-9, 20_001))
        )
    if is_whole:
        return np.arange({"bernoulli": 2, "categorical": 3, "ordinal": 3, "binomial": 11}.get(name, 400)), []
    if name in ("beta", "von_mises"):
        return [], np.linspace(1e-9, 1 - 1e-9, 20_001) * (1 if name == "beta" else 2 * np.pi)
    if name in ("gaussian", "student", "log_like", "factor"):
        return [], np.sinh(np.linspace(-9, 9, 20_001))
    return [0] * isinstance(family, Hurdle), np.geomspace(1e-9, 1e4, 20_001)


def test_a_blank_cell_is_integrated_out(name, family, X, options):
    model, row = Mixture(2, family, random_state=0, **options).fit(X), X[-1].astype(float)
    if name == "multinomial":
        shares = model.probabilities_[:, 1:] / model.probabilities_[:, 1:].sum(axis=1, keepdims=True)
        total = model.weights_ @ stats.multinomial.pmf(row[1:], row[1:].sum(), shares)
    else:
        points, grid = support(name, family, X.dtype.kind == "i")
        cells = np.r_[points, grid]
        densities = np.exp(model.score_samples(np.c_[cells, np.tile(row[1:], (len(cells), 1))]))
        total = densities[: len(points)].sum() + np.trapezoid(densities[len(points) :], grid)
    assert np.exp(model.score([[np.nan, *row[1:]]])) == pytest.approx(total, rel=1e-5)


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_the_default_fit_finds_the_clusters(kind, family, X, gaps):
    X = with_gaps(X, gaps)
    model = kind(2, family, random_state=0).fit(X)
    assert model.converged_
    assert never_falls(model.history_)
    assert agreement(model.predict(X), STATES) > 0.9
    summary = model.summary()
    assert f"log-likelihood {model.log_likelihood_:.3f}, {model.n_parameters_} parameters" in summary
    first = model.model_.marginals[0]
    shown = re.search(r"\n  x0\S*(?: = \S+)? +(-?[\d.,]+)(%| ± )", summary)
    mean = float(shown[1].replace(",", "")) / (100 if shown[2] == "%" else 1)
    assert mean == pytest.approx(first.means[0], abs=first.deviations[0] / 10)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_the_statistics_that_are_declared_non_negative_are_so(kind, family, X, gaps):
    fitted = kind(2, family, n_init=1, max_iter=2, random_state=0).fit(X).model_
    rows = fitted.dataset(kind().read(with_gaps(X, gaps)))
    statistics = fitted.model.expect(fitted.parameters, rows)[1]
    declared = map_leaves(lambda sums, flags: sums * flags, statistics, fitted.model.non_negative(statistics))
    assert flatten(declared).min() >= 0
    assert np.count_nonzero(flatten(declared)) > 4


def test_fixed_values_stay_fixed_and_do_not_count(kind, family, X):
    free = kind(2, family, n_init=1, max_iter=1, random_state=0).fit(X)
    for key in set(free.parameters_) - {"mixing"}:
        model = kind(2, family, init=free.parameters_, fixed=[key], max_iter=12, **TEXTBOOK).fit(X)
        assert (model.parameters_[key] == free.parameters_[key]).all()
        assert model.n_parameters_ < free.n_parameters_
        assert never_falls(model.history_)


def test_samples_have_the_datas_means(kind, family, X):
    drawn, _ = kind(2, family, n_init=2, random_state=0).fit(X).sample(40_000)
    np.testing.assert_allclose(drawn.mean(axis=0), X.mean(axis=0), rtol=0.08)


def test_saved_and_loaded_is_identical(kind, family, X, tmp_path):
    model = kind(2, family, n_init=1, random_state=0, prior="auto").fit(X)
    model.save(tmp_path / "model")
    loaded = latentia.load(tmp_path / "model")
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
    assert (loaded.sample(9)[0] == model.sample(9)[0]).all()
    assert loaded.summary() == model.summary()
    assert loaded.partial_fit(X).log_likelihood_ == model.partial_fit(X).log_likelihood_


def test_any_thread_count_gives_the_same_bits(kind, family, X):
    many = with_gaps(np.tile(X, (70, 1)), 0.05)
    options = {"lengths": [600] * 70} if kind.func is HMM else {}
    fits = [
        kind(2, family, n_init=1, max_iter=4, random_state=0, n_jobs=n_jobs).fit(many, **options)
        for n_jobs in (1, 2, 5)
    ]
    assert (
        len({model.history_.tobytes() + model.predict_proba(many, **options).tobytes() for model in fits})
        == 1
    )


@pytest.mark.parametrize("name", ["gaussian", "student", "lognormal", "gamma", "exponential"])
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_change_nothing(kind, name, X, factor):
    plain, scaled = (kind(2, name, random_state=0).fit(data) for data in (X, X * factor))
    assert (plain.predict(X) == scaled.predict(X * factor)).all()
    assert scaled.log_likelihood_ == pytest.approx(plain.log_likelihood_ - X.size * np.log(factor), abs=2e-3)
