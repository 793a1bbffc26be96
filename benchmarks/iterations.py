"""One EM iteration of a mixture, from the same start, on overlapping components."""

import numpy as np
from harness import Row, best, clusters, peer_best, per_iteration
from scipy import sparse
from sklearn.mixture import GaussianMixture as Reference

import latentia

TEXTBOOK = {"tol": 0, "accelerate": False}
GAUSSIAN = [  # Rows, columns, components, covariance, targets against scikit-learn and gmmx.
    (1_000_000, 2, 8, "full", 25, 10),
    (200_000, 8, 16, "full", 20, 8),
    (100_000, 16, 16, "full", 15, 6),
    (50_000, 64, 16, "full", 4.5, None),
    (100_000, 39, 128, "diag", 5, None),
]


def start(X, n_components, covariance_type="full"):
    identity = np.eye(X.shape[1]) if covariance_type in ("full", "tied") else np.ones(X.shape[1])
    precisions = {"tied": identity, "spherical": np.ones(n_components)}
    return {
        "n_components": n_components,
        "covariance_type": covariance_type,
        "weights_init": np.full(n_components, 1 / n_components),
        "means_init": np.nan_to_num(X[:n_components]) / 2,
        "precisions_init": precisions.get(covariance_type, np.array([identity] * n_components)),
        "reg_covar": 1e-6,
    }


def gaussian_row(work, X, options, target):
    def ours(n):
        return latentia.GaussianMixture(**options, **TEXTBOOK, max_iter=n).fit(X)

    def theirs(n):
        return Reference(**options, tol=0, max_iter=n).fit(X)

    agrees = np.allclose(ours(2).means_, theirs(2).means_, atol=1e-8 if X.dtype == float else 1e-2)
    return Row(
        work,
        per_iteration(ours, 1, 21),
        "scikit-learn",
        per_iteration(theirs, 1, 4, peer_best),
        target,
        agrees,
    )


def gaussian():
    for n_rows, n_columns, n_components, kind, target, gmmx_target in GAUSSIAN:
        X = clusters(n_rows, n_columns, n_components, 1.5 / np.sqrt(n_columns))
        options = start(X, n_components, kind)
        row = gaussian_row(
            f"Gaussian, {kind}, {n_rows:,} x {n_columns}, K={n_components}", X, options, target
        )
        yield row
        if gmmx_target:
            seconds, means = gmmx_iteration(X, options)
            ours = latentia.GaussianMixture(**options, **TEXTBOOK, max_iter=2).fit(X)
            yield Row(
                row.work,
                row.ours,
                "gmmx (float32)",
                seconds,
                gmmx_target,
                np.allclose(means, ours.means_, atol=1e-2),
            )


def gmmx_iteration(X, options):
    import jax.numpy as jnp
    from gmmx import EMFitter, GaussianMixtureModelJax

    arrays = [
        jnp.asarray(options[name], jnp.float32) for name in ("means_init", "precisions_init", "weights_init")
    ]
    model, x = GaussianMixtureModelJax.from_squeezed(*arrays), jnp.asarray(X, jnp.float32)

    def fit(n):
        return np.asarray(EMFitter(tol=0, max_iter=n).fit(x=x, gmm=model).gmm.means_numpy)

    return per_iteration(fit, 2, 6), fit(2)


def bernoulli():
    from stepmix import StepMix

    rng = np.random.default_rng(0)
    chances = np.clip(0.15 + 0.03 * rng.normal(size=(10, 784)), 0.01, 0.99)
    X = (rng.random((20_000, 784)) < chances[rng.integers(10, size=20_000)]).astype(np.uint8)
    floats = X.astype(float)

    def theirs(n):
        return StepMix(
            10,
            measurement="binary",
            max_iter=n,
            abs_tol=0,
            rel_tol=0,
            random_state=0,
            verbose=0,
            progress_bar=0,
        ).fit(floats)

    first = theirs(2).get_parameters()
    init = {"weights": first["weights"], "probabilities": first["measurement"]["pis"]}
    seconds = per_iteration(theirs, 2, 8, peer_best)
    for name, data in (("uint8", X), ("float64", floats), ("sparse", sparse.csr_array(X))):

        def ours(n, data=data):
            return latentia.Mixture(10, "bernoulli", init=init, **TEXTBOOK, max_iter=n).fit(data)

        agrees = np.allclose(
            ours(2).probabilities_, theirs(4).get_parameters()["measurement"]["pis"], atol=1e-6
        )
        yield Row(
            f"Bernoulli, 20,000 x 784, K=10, {name}",
            per_iteration(ours, 1, 21),
            "StepMix",
            seconds,
            2 if name == "sparse" else 6,
            agrees,
        )


def missing_cells():
    for n_rows, n_columns, share, target in ((200_000, 8, 0.1, 1 / 4), (50_000, 30, 0.2, 1 / 10)):
        X = clusters(n_rows, n_columns, 8, 1.5 / np.sqrt(n_columns))
        gapped = np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)
        options = start(X, 8)

        def fit(data, n, options=options):
            return latentia.GaussianMixture(**options, **TEXTBOOK, max_iter=n).fit(data)

        ours, complete = (per_iteration(lambda n, data=data: fit(data, n), 1, 11) for data in (gapped, X))
        rises = (np.diff(fit(gapped, 5).history_) > 0).all()
        yield Row(
            f"Gaussian, full, {n_rows:,} x {n_columns}, K=8, {share:.0%} missing",
            ours,
            "complete data",
            complete,
            target,
            rises,
        )


def families():
    """No peer in Python fits most of these, so each is set beside its E-step alone in `scipy.stats`."""
    from scipy import special, stats

    rng = np.random.default_rng(0)
    counts, amounts = rng.poisson(rng.gamma(4, 1, (200_000, 8))), rng.gamma(3, 1, (200_000, 8))
    capped, codes = np.minimum(counts, 10), counts % 5
    shares, angles, gapped = amounts / (amounts + 3), amounts % (2 * np.pi), amounts * (codes > 0)
    cases = {
        "poisson": (counts, lambda m, k: stats.poisson.logpmf(counts, m.rates_[k]).sum(axis=1)),
        "negative_binomial": (
            counts,
            lambda m, k: stats.nbinom.logpmf(
                counts, m.sizes_[k], m.sizes_[k] / (m.sizes_[k] + m.rates_[k])
            ).sum(axis=1),
        ),
        "binomial": (capped, lambda m, k: stats.binom.logpmf(capped, 10, m.probabilities_[k]).sum(axis=1)),
        "categorical": (
            codes,
            lambda m, k: np.log(m.probabilities_[k])[codes + 5 * np.arange(8)].sum(axis=1),
        ),
        "multinomial": (
            counts,
            lambda m, k: stats.multinomial.logpmf(counts, counts.sum(axis=1), m.probabilities_[k]),
        ),
        "exponential": (amounts, lambda m, k: stats.expon.logpdf(amounts, scale=1 / m.rates_[k]).sum(axis=1)),
        "gamma": (
            amounts,
            lambda m, k: stats.gamma.logpdf(amounts, m.shapes_[k], scale=1 / m.rates_[k]).sum(axis=1),
        ),
        "lognormal": (
            amounts,
            lambda m, k: stats.lognorm.logpdf(
                amounts, np.sqrt(m.covariances_[k]), scale=np.exp(m.means_[k])
            ).sum(axis=1),
        ),
        "student": (
            amounts,
            lambda m, k: stats.multivariate_t.logpdf(
                amounts, m.means_[k], m.covariances_[k], m.degrees_of_freedom_[k]
            ),
        ),
        "ordinal": (codes, lambda m, k: np.log(m.probabilities_[k])[codes + 5 * np.arange(8)].sum(axis=1)),
        "beta": (shares, lambda m, k: stats.beta.logpdf(shares, m.alphas_[k], m.betas_[k]).sum(axis=1)),
        "von_mises": (
            angles,
            lambda m, k: stats.vonmises.logpdf(angles, m.concentrations_[k], m.directions_[k]).sum(axis=1),
        ),
        "hurdle gamma": (
            gapped,
            lambda m, k: np.where(
                gapped == 0,
                np.log(m.point_masses_[k]),
                np.log1p(-m.point_masses_[k])
                + stats.gamma.logpdf(gapped, m.shapes_[k], scale=1 / m.rates_[k]),
            ).sum(axis=1),
        ),
        "zero-inflated poisson": (
            counts,
            lambda m, k: np.log(
                m.inflations_[k] * (counts == 0)
                + (1 - m.inflations_[k]) * stats.poisson.pmf(counts, m.rates_[k])
            ).sum(axis=1),
        ),
        "censored exponential": (
            amounts,
            lambda m, k: np.where(
                amounts >= 6, -6 * m.rates_[k], stats.expon.logpdf(amounts, scale=1 / m.rates_[k])
            ).sum(axis=1),
        ),
    }
    built = {
        "binomial": latentia.families.Binomial(trials=10),
        "hurdle gamma": latentia.families.Hurdle("gamma"),
        "zero-inflated poisson": latentia.families.ZeroInflated("poisson"),
        "censored exponential": latentia.families.Censored("exponential", upper=6),
    }
    for name, (X, log_density) in cases.items():
        family = built.get(name, name)

        def ours(n, X=X, family=family):
            return latentia.Mixture(8, family, n_init=1, random_state=0, **TEXTBOOK, max_iter=n).fit(X)

        model = ours(2)

        def theirs(model=model, log_density=log_density):
            return special.logsumexp(
                [log_density(model, k) + np.log(model.weights_[k]) for k in range(8)], axis=0
            ).sum()

        agrees = np.isclose(theirs(), model.log_likelihood_, rtol=1e-9)
        yield Row(
            f"{name}, 200,000 x 8, K=8",
            per_iteration(ours, 1, 21),
            "SciPy's E-step",
            best(theirs, 1),
            2,
            agrees,
        )


GROUPS = [gaussian, bernoulli, missing_cells, families]
