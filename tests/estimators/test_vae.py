import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm
from sklearn.datasets import load_digits, make_moons
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import SHARED

import latentia
from latentia import VAE, FitWarning, InputError

torch = pytest.importorskip("torch")

MNIST = SHARED / "mnist_5k.csv.gz"
NAMES = list("abcdef")


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def factors(n_rows=600, noise=0.5):
    random = np.random.default_rng(0)
    signal = random.normal(size=(n_rows, 2)) @ random.normal(size=(2, 6))
    return 20 + signal + noise * random.normal(size=(n_rows, 6))


def brief(n_components=2, **settings):
    defaults = {"hidden_layer_sizes": (16,), "max_iter": 5, "tol": 0, "n_draws": 16, "random_state": 0}
    return VAE(n_components, **defaults | settings)


def bernoulli_mixture_score(train, test, n_components):
    weights = np.random.default_rng(0).dirichlet(np.full(n_components, 0.1), len(train))
    for _ in range(30):
        counts = weights.sum(axis=0) + 0.2
        means = (weights.T @ train + 0.1) / counts[:, None]
        slopes = np.log(means / (1 - means)).T
        intercepts = np.log1p(-means).sum(axis=1) + np.log(counts / counts.sum())
        joint = train @ slopes + intercepts
        weights = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    return logsumexp(test @ slopes + intercepts, axis=1).mean()


@pytest.fixture(scope="module")
def linear():
    settings = {"covariance_type": "spherical", "validation_fraction": 0, "tol": 1e-3, "random_state": 0}
    return VAE(2, hidden_layer_sizes=(), **settings).fit(factors())


@parametrize_with_checks([brief(max_iter=2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_a_linear_model_approaches_probabilistic_pca(linear):
    best = PCA(2).fit(factors())
    # A diagonal posterior fits only one rotation of the codes, and the turn towards it is very slow.
    assert linear.score(factors()) == pytest.approx(best.score(factors()), abs=0.06)
    assert linear.noise_variance_ == pytest.approx(best.noise_variance_, rel=0.05)
    assert linear.converged_
    assert linear.log_likelihood_ == linear.log_likelihood(factors())


def test_diagonal_noise_approaches_factor_analysis():
    data = factors(noise=np.linspace(0.4, 1.2, 6))
    model = VAE(2, hidden_layer_sizes=(), validation_fraction=0, random_state=0).fit(data)
    assert model.score(data) == pytest.approx(FactorAnalysis(2).fit(data).score(data), abs=0.05)


def test_scores_and_samples_follow_the_linear_models_own_density(linear):
    mean, *ends = linear.inverse_transform([[0, 0], [1, 0], [0, 1]])
    loadings = np.array(ends) - mean
    covariance = loadings.T @ loadings + np.diag(linear.noise_variance_)
    exact = multivariate_normal(mean, covariance).logpdf(factors())
    assert np.abs(linear.score_samples(factors()) - exact).mean() < 0.02
    samples = linear.sample(40_000)
    np.testing.assert_allclose(samples.mean(axis=0), mean, atol=0.05)
    np.testing.assert_allclose(np.cov(samples.T), covariance, atol=0.1)


def test_bernoulli_scores_match_quadrature():
    data = (factors() > 20).astype(float)
    model = brief(1, max_iter=40, n_draws=2048).fit(data)
    grid, step = np.linspace(-8, 8, 2001, retstep=True)
    means = model.inverse_transform(grid[:, None])
    joint = data @ np.log(means).T + (1 - data) @ np.log1p(-means).T + norm.logpdf(grid)
    np.testing.assert_allclose(model.score_samples(data), logsumexp(joint, axis=1) + np.log(step), atol=0.05)
    assert set(np.unique(model.sample(50))) == {0, 1}


def test_it_beats_a_bernoulli_mixture_on_small_digits():
    test, train = np.split(np.random.default_rng(0).permutation(load_digits().data > 7) * 1.0, [400])
    model = VAE(random_state=0).fit(train)
    assert model.score(test) > max(bernoulli_mixture_score(train, test, k) for k in (10, 40)) + 0.5


@pytest.mark.skipif(not MNIST.exists(), reason="needs the MNIST sample")
def test_it_beats_a_bernoulli_mixture_on_mnist():
    pixels = pd.read_csv(MNIST).drop(columns="label").to_numpy()
    test, train = np.split(np.random.default_rng(0).permutation(pixels > 127) * 1.0, [500])
    model = VAE(max_iter=10, tol=0, n_draws=8, random_state=0).fit(train)
    assert model.score(test) > bernoulli_mixture_score(train, test, 40) + 15


def test_the_defaults_learn_a_curved_density():
    test, train = np.split(make_moons(1300, noise=0.05, random_state=0)[0], [300])
    flat = multivariate_normal(train.mean(axis=0), np.cov(train.T)).logpdf(test).mean()
    assert VAE(max_iter=150, tol=0, random_state=0).fit(train).score(test) > flat + 0.5


def test_units_and_offsets_change_nothing():
    data, units = factors(), np.logspace(-6, 9, 6)
    plain, scaled = brief().fit(data), brief().fit((data + 1e6) * units)
    np.testing.assert_allclose(scaled.transform((data + 1e6) * units), plain.transform(data), atol=1e-4)
    np.testing.assert_allclose(scaled.history_, plain.history_ - np.log(units).sum(), atol=1e-4)
    np.testing.assert_allclose(scaled.noise_variance_, plain.noise_variance_ * units**2, rtol=1e-4)


def test_rounded_and_constant_columns_cannot_collapse():
    data = np.column_stack([np.rint(factors()), np.rint(factors())[:, 0], np.full(600, 0.1)])
    model = brief(max_iter=60).fit(data)
    assert model.noise_variance_[:-1].min() >= 0.25 * (1 - 1e-6)
    assert np.isfinite(model.score_samples(np.vstack([data, 1e6 * data]))).all()


def test_the_history_and_the_verdict_are_honest():
    with pytest.warns(FitWarning, match="max_iter"):
        model = brief(tol=0.01).fit(factors())
    assert (model.converged_, model.stop_reason_, model.n_iter_) == (False, "max_iter", 5)
    np.testing.assert_allclose(model.history_, model.reconstruction_history_ - model.kl_history_)
    assert (model.kl_history_ > 0).all()
    assert model.best_iter_ == model.validation_history_.argmax() + 1
    assert "Not converged after 5 epochs" in model.summary()


def test_a_seed_repeats_and_global_state_is_left_alone():
    def states():
        return pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    with torch.no_grad():
        first, again, other, _ = (
            brief(random_state=seed).fit(factors()).sample(3) for seed in (1, 1, 2, None)
        )
    assert states() == before
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_saved_model_is_identical_and_matches_columns_by_name(frame, tmp_path):
    columns = dict(zip(NAMES, factors().T, strict=True))
    model = brief(random_state=None).fit(frame(columns))
    model.save(tmp_path / "model")
    loaded = latentia.load(tmp_path / "model")
    shuffled = frame({"id": ["x"] * 600} | dict(reversed(columns.items())))
    np.testing.assert_array_equal(loaded.score_samples(shuffled), model.score_samples(frame(columns)))
    assert loaded.summary() == model.summary()
    assert list(loaded.get_feature_names_out()) == ["vae0", "vae1"]
    with pytest.raises(InputError, match=r"lacks.*'c'"):
        loaded.transform(shuffled[["a", "b"]])


def test_bad_input_is_named():
    frame = pd.DataFrame(factors(), columns=NAMES)
    with pytest.raises(InputError, match=r"'a' has .* in row 0.*0 or 1"):
        brief(likelihood="bernoulli").fit(frame)
    with pytest.raises(InputError, match="'name' holds"):
        brief().fit(frame.assign(name="x"))
    with pytest.raises(InputError, match="constant"):
        brief().fit(np.full((20, 2), 3.0))
    with pytest.raises(InputError, match="lower learning_rate"):
        brief(learning_rate=1e20).fit(frame)
    frame.loc[7, "c"] = np.nan
    with pytest.raises(InputError, match="'c' has nan in row 7"):
        brief().fit(frame)


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "not available"), ("gpu", "must be")])
def test_an_absent_device_is_an_error(device, message):
    with pytest.raises(InputError, match=message):
        brief(device=device).fit(factors())


def test_a_missing_extra_says_what_to_install():
    code = """
import sys
class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoTorch())
import latentia
latentia.VAE().fit([[0], [1]])
"""
    assert (
        'pip install ".[torch]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
