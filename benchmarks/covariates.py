"""Mixtures and regimes with predictors or covariates, against flexmix, StepMix and depmixS4.

The R peers need `Rscript` with flexmix and depmixS4. They are timed inside R, with the table already read.
"""

import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, over_seeds, peer_best, per_iteration
from scipy.special import softmax

import latentia

TEXTBOOK = {"n_init": 1, "tol": 0, "accelerate": False, "random_state": 0}
N_SEEDS = 3

# Each defines fit(steps): so many iterations, or the defaults for NULL. It gives the log-likelihood.
FLEXMIX = """
suppressMessages(library(flexmix))
fit <- function(steps) {
  control <- if (is.null(steps)) list() else list(iter.max=steps, tolerance=0)
  flexmix(y ~ ., data=rows, k=%d, model=FLXMRglm(family="%s"), control=control)@logLik
}
"""
DEPMIX = """
suppressMessages(library(depmixS4))
fit <- function(steps) {
  control <- if (is.null(steps)) em.control() else em.control(maxit=steps, tol=0)
  capture.output(model <- depmixS4::fit(depmix(y ~ x0 + x1 + x2, rows, nstates=3), emcontrol=control))
  as.numeric(logLik(model))
}
"""
TIMING = f"""
rows <- read.csv(commandArgs(TRUE)[1])
timed <- function(steps, seed) {{ set.seed(seed); c(system.time(found <- fit(steps))[["elapsed"]], found) }}
least <- function(steps) min(timed(steps, 0)[1], timed(steps, 0)[1])
cat((least(13) - least(3)) / 10, sapply(1:{N_SEEDS}, function(seed) timed(NULL, seed)))
"""


def in_r(definition, rows):
    """The time of an iteration, and the median time and log-likelihood of a default fit."""
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(path := Path(folder) / "rows.csv", index=False)
        (script := Path(folder) / "peer.R").write_text(definition + TIMING)
        done = subprocess.run(["Rscript", script, path], capture_output=True, check=True, text=True)
    step, *fits = map(float, done.stdout.split())
    return step, statistics.median(fits[::2]), statistics.median(fits[1::2])


def compared(work, make, rows, peer, theirs, targets):
    step = per_iteration(lambda steps: make(max_iter=steps, **TEXTBOOK).fit(rows), 3, 43)
    time, reached = over_seeds(lambda seed: make(random_state=seed).fit(rows).log_likelihood_, N_SEEDS)
    agrees = reached >= theirs[2] - 0.01
    yield Row(f"{work}: iteration", step, peer, theirs[0], targets[0], agrees)
    yield Row(
        f"{work}: default fit, {reached - theirs[2]:+,.1f} in log-likelihood",
        time,
        peer,
        theirs[1],
        targets[1],
        agrees,
    )


def lines(components, n_predictors, scale, rng):
    """Predictors as a frame, and each row's linear predictor."""
    x = rng.normal(size=(len(components), n_predictors))
    coefficients = rng.normal(0, scale, (components.max() + 1, 1 + n_predictors))[components]
    return pd.DataFrame(x).add_prefix("x"), coefficients[:, 0] + np.vecdot(x, coefficients[:, 1:])


def gaussian_lines(n_rows=200_000, n_predictors=10, size=4):
    rng = np.random.default_rng(0)
    x, eta = lines(rng.integers(size, size=n_rows), n_predictors, 1, rng)
    return x.assign(y=rng.normal(eta)), lambda **own: latentia.Mixture(
        size, "gaussian", predictors=list(x), **own
    )


def poisson_lines(n_rows=100_000, n_predictors=10, size=3):
    rng = np.random.default_rng(0)
    x, eta = lines(rng.integers(size, size=n_rows), n_predictors, 0.25, rng)
    rows = x.assign(y=rng.poisson(np.exp(1 + eta)))
    return rows, lambda **own: latentia.Mixture(size, "poisson", predictors=list(x), **own)


def latent_classes(n_rows=50_000, n_items=12, n_covariates=4, size=4):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n_rows, n_covariates))
    shares = softmax(z @ rng.normal(0, 0.7, (n_covariates, size)), axis=1)
    classes = (rng.random((n_rows, 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)
    items = rng.random((n_rows, n_items)) < rng.uniform(0.1, 0.9, (size, n_items))[classes]
    covariates = list(range(n_items, n_items + n_covariates))
    return np.c_[items, z], lambda **own: latentia.Mixture(size, "bernoulli", covariates=covariates, **own)


def switching_lines(n_steps=20_000, n_predictors=3, size=3):
    rng = np.random.default_rng(0)
    states = np.cumsum((rng.random(n_steps) < 0.05) * rng.integers(1, size, n_steps)) % size
    x, eta = lines(states, n_predictors, 1, rng)
    return x.assign(y=rng.normal(eta)), lambda **own: latentia.HMM(
        size, "gaussian", predictors=list(x), **own
    )


def regression_mixtures():
    for family, size, work, (rows, make) in [
        ("gaussian", 4, "Gaussian regression mixture, 200,000 x 10, K=4", gaussian_lines()),
        ("poisson", 3, "Poisson regression mixture, 100,000 x 10, K=3", poisson_lines()),
    ]:
        yield from compared(work, make, rows, "flexmix", in_r(FLEXMIX % (size, family), rows), (25, 20))


def latent_class_regression():
    from stepmix.stepmix import StepMix

    rows, make = latent_classes()
    items, covariates = np.ascontiguousarray(rows[:, :12]), np.ascontiguousarray(rows[:, 12:])

    def peer(seed=0, **options):
        newton = {"method": "newton-raphson", "intercept": True, "lr": 1, "max_iter": 1}
        model = StepMix(
            4, measurement="binary", structural="covariate", structural_params=newton, random_state=seed,
            verbose=0, progress_bar=0, **options,
        )  # fmt: skip
        return model.fit(items, covariates)

    step = per_iteration(lambda steps: peer(max_iter=steps, abs_tol=0), 3, 23, peer_best)
    time, reached = over_seeds(lambda seed: peer(seed).lower_bound_ * len(rows), N_SEEDS)
    work = "Latent class regression, 50,000 x 12 items, 4 covariates, K=4"
    yield from compared(work, make, rows, "StepMix", (step, time, reached), (8, 8))


def switching_regression():
    rows, make = switching_lines()
    work = "Switching regression, 20,000 steps, 3 predictors, K=3"
    yield from compared(work, make, rows, "depmixS4", in_r(DEPMIX, rows), (10, 5))


GROUPS = [regression_mixtures, latent_class_regression, switching_regression]
