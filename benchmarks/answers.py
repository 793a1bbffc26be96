"""Time to the answer, with default settings."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import Row, best, clock, clusters, over_seeds
from sklearn.mixture import GaussianMixture as Reference

import latentia

DATA = Path(__file__).parent.parent / "examples" / "data"
MCLUST = """
suppressMessages(library(mclust)); x <- read.csv(commandArgs(TRUE)[1], header=FALSE)
seconds <- min(replicate(as.integer(commandArgs(TRUE)[2]), system.time(fit <<- Mclust(x, verbose=FALSE))[3]))
cat(seconds, -fit$bic)
"""


def table(name, columns):
    return np.loadtxt(DATA / f"{name}.csv", delimiter=",", skiprows=1, usecols=range(columns))


def race(work, X, n_components, target, **peer_options):
    ours, found = over_seeds(
        lambda seed: latentia.GaussianMixture(n_components, random_state=seed).fit(X).log_likelihood_
    )
    models = []
    theirs, _ = over_seeds(
        lambda seed: models.append(Reference(n_components, random_state=seed, **peer_options).fit(X)) or 0
    )
    return Row(
        work,
        ours,
        "scikit-learn",
        theirs,
        target,
        found >= max(model.score(X) for model in models) * len(X) - 1e-2,
    )


def separated():
    yield race("1,000,000 x 2, K=8, separated", clusters(1_000_000, 2, 8, 30), 8, 2)
    yield race("200,000 x 16, K=16, separated", clusters(200_000, 16, 16, 4), 16, 2)


def overlap():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=20_000) + 2 * (rng.random(20_000) < 0.8))[:, None]
    model = latentia.GaussianMixture(2, random_state=0).fit(X)
    plain = latentia.GaussianMixture(2, n_init=1, accelerate=False, tol=0, random_state=0).fit(X)
    needed = int((plain.history_ < plain.history_[-1] - 1e-3).sum())
    agrees = model.log_likelihood_ > plain.log_likelihood_ - 1e-3
    seconds, passes = over_seeds(
        lambda seed: latentia.GaussianMixture(2, random_state=seed).fit(X).n_passes_, 9
    )
    yield Row("Heavy overlap, 20,000 x 1, K=2", passes, "plain EM", needed, 15, agrees, "passes")
    yield Row(
        "The same",
        seconds,
        "scikit-learn",
        clock(lambda: Reference(2, tol=0, max_iter=needed, random_state=0).fit(X)),
        100,
        agrees,
    )


def small():
    for name, columns, n_components in (
        ("faithful", 2, 2),
        ("faithful", 2, 3),
        ("iris", 4, 2),
        ("iris", 4, 3),
        ("iris", 4, 4),
    ):
        yield race(
            f"{name}, K={n_components}, against 10 starts",
            table(name, columns),
            n_components,
            1,
            n_init=10,
            tol=1e-6,
        )


def selection():
    stretched = clusters(9000, 4, 5, 3) * [1, 2, 0.5, 1] + np.random.default_rng(1).normal(size=(9000, 1))
    for work, X, target, repeats in (
        ("9,000 x 4", stretched, 3, 1),
        ("faithful", table("faithful", 2), 1, 3),
    ):
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            np.savetxt(file.name, X, delimiter=",")
            printed = subprocess.run(
                ["Rscript", "-e", MCLUST.strip().replace("\n", ";"), file.name, str(repeats)],
                capture_output=True,
                check=True,
                text=True,
            )
        seconds, bic = map(float, printed.stdout.split())

        def fit(X=X):
            return latentia.GaussianMixture(range(1, 10), covariance_type="auto", random_state=0).fit(X)

        yield Row(
            f"14 structures and K=1 to 9, {work}",
            best(fit, 3),
            "mclust",
            seconds,
            target,
            fit().bic(X) <= bic + 1e-3,
        )


GROUPS = [separated, overlap, small, selection]
