"""Shapes, layouts and calls with no target of their own. Each should be twice as fast as scikit-learn."""

import numpy as np
import pandas as pd
from harness import Row, best, clusters, over_seeds, peer_best, per_iteration
from iterations import TEXTBOOK, gaussian_row, start
from sklearn import mixture

import latentia

SHAPES = [
    (300, 2, 2, "full"),
    (500_000, 1, 2, "full"),
    (20_000, 3, 500, "full"),
    (10_000, 500, 2, "full"),
    (30_000, 100, 8, "tied"),
    (200_000, 10, 10, "tied"),
    (20_000, 500, 4, "diag"),
    (200_000, 20, 3, "spherical"),
]


def shapes():
    for n_rows, n_columns, n_components, kind in SHAPES:
        X = clusters(n_rows, n_columns, n_components, 1.5 / np.sqrt(n_columns))
        yield gaussian_row(
            f"Iteration, {kind}, {n_rows:,} x {n_columns}, K={n_components}",
            X,
            start(X, n_components, kind),
            2,
        )
    X = clusters(200_000, 12, 6, 0.5)
    for name, data in (("float32", X.astype(np.float32)), ("Fortran order", np.asfortranarray(X))):
        yield gaussian_row(f"Iteration, full, 200,000 x 12, K=6, {name}", data, start(X, 6), 2)

    def variational(kind, n, **options):
        return kind(
            n_components=6, tol=0, max_iter=n, init_params="random_from_data", random_state=0, **options
        ).fit(X)

    ours = per_iteration(
        lambda n: variational(latentia.BayesianGaussianMixture, n, n_init=1, accelerate=False), 1, 21
    )
    theirs = per_iteration(lambda n: variational(mixture.BayesianGaussianMixture, n), 1, 4, peer_best)
    rises = (np.diff(variational(latentia.BayesianGaussianMixture, 5, n_init=1).history_) >= 0).all()
    yield Row("Iteration, variational, 200,000 x 12, K=6", ours, "scikit-learn", theirs, 2, rises)


def predictions():
    for n_rows, n_columns, n_components in (
        (1, 8, 5),
        (1000, 8, 5),
        (1_000_000, 2, 2),
        (200_000, 16, 16),
        (5000, 300, 3),
    ):
        train = clusters(max(n_rows, 5000), n_columns, n_components, 1.0)
        frame = pd.DataFrame(train).add_prefix("c")
        for name, data in (("", train), (", frame", frame))[: 1 + (n_columns in (8, 16))]:
            options, rows = start(train, n_components) | {"max_iter": 2}, data[:n_rows]
            models = (
                latentia.GaussianMixture(**options, **TEXTBOOK).fit(data),
                mixture.GaussianMixture(**options, tol=0).fit(data),
            )
            for method in ("predict", "predict_proba", "score_samples")[: 3 if not name else 1]:
                ours, theirs = (
                    lambda model=model, method=method, rows=rows: getattr(model, method)(rows)
                    for model in models
                )
                repeats, work = (
                    200 if n_rows <= 1000 else 5,
                    f"`{method}`, {n_rows:,} x {n_columns}, K={n_components}{name}",
                )
                yield Row(
                    work,
                    best(ours, repeats),
                    "scikit-learn",
                    peer_best(theirs, repeats),
                    2,
                    np.allclose(ours(), theirs()),
                )


def whole_fits():
    """Default fits, search included, against scikit-learn with the ten starts that it needs to come close."""
    for n_rows, n_columns, n_components, spread, kind in (
        (5000, 5, 5, 2, "full"),
        (50_000, 1, 3, 4, "full"),
        (20_000, 50, 5, 0.6, "full"),
        (20_000, 2, 100, 40, "full"),
        (5000, 200, 10, 0.5, "diag"),
    ):
        X, scores = clusters(n_rows, n_columns, n_components, spread), []

        def ours(seed, X=X, n_components=n_components, kind=kind):
            return (
                latentia.GaussianMixture(n_components, covariance_type=kind, random_state=seed)
                .fit(X)
                .log_likelihood_
            )

        def theirs(X=X, n_components=n_components, kind=kind, scores=scores):
            scores.append(
                mixture.GaussianMixture(n_components, covariance_type=kind, n_init=10, random_state=0)
                .fit(X)
                .score(X)
                * len(X)
            )

        (seconds, found), peer = over_seeds(ours, 3), best(theirs, 1)
        yield Row(
            f"Default fit, {kind}, {n_rows:,} x {n_columns}, K={n_components}",
            seconds,
            "scikit-learn, 10 starts",
            peer,
            2,
            found > max(scores) - 0.01,
        )


GROUPS = [shapes, predictions, whole_fits]
