"""Draws of the imputation model's parameters. Each is made when it is asked for, and none is used twice."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from latentia.fitting.imputation.candidates import Fitter
from latentia.fitting.imputation.fit import affordable_rows
from latentia.fitting.imputation.training import digest_of, training_cells, training_points
from latentia.fitting.options import Options
from latentia.inputs.opening import Input
from latentia.models.fitted.imputation import FittedImputation
from latentia.models.imputation.coordinates import Coordinates
from latentia.models.imputation.latent import Gaussians

_LEAST_LEFT = 0.5


def drawn_models(
    fitted: FittedImputation, source: Input, is_wanted: np.ndarray, options: Options, rng: np.random.Generator
) -> Iterator[FittedImputation]:
    """An endless series, for filling the `is_wanted` columns of these rows.

    If they are the training rows, each is a refit to them under random weights: the Bayesian bootstrap.
    """
    training = training_cells(fitted.schema, source)
    if digest_of(training) != fitted.digest:
        n_rows = float(fitted.evidence[is_wanted].min(initial=fitted.evidence.max()))
        while True:
            yield _with(fitted, _from_posterior(fitted, n_rows, rng), n_fits=1)
    points = training_points(fitted.coordinates.links, fitted.relations, training.values)
    points = points[:, affordable_rows(fitted.coordinates, points)]
    with options.engine() as engine:
        fitter = Fitter(Coordinates(fitted.coordinates.links), points, engine, options.n_jobs)
        blocks = fitter.blocks(fitted.coordinates, fitted.parameters, rng)
    while True:
        with options.engine():
            weights = rng.exponential(size=points.shape[1:])
            refit = fitter.climbed(blocks, fitted.model, fitted.parameters, weights / weights.mean())
        yield _with(fitted, refit.parameters, n_fits=2)


def _with(fitted: FittedImputation, parameters: Gaussians, n_fits: int) -> FittedImputation:
    """A fit leaves too little of a column's residual variance, and a refit less again, so it is widened.

    Without a prior, the share that is left is a regression's 1 - p / n.
    """
    n_rows = fitted.evidence / fitted.n_components
    own = n_rows / (n_rows + fitted.model.prior_rows)
    left = np.maximum(1 - own**2 * (2 - own) * fitted.coordinates.size / n_rows, _LEAST_LEFT)
    return replace(
        fitted, parameters=parameters, calibration=fitted.calibration._replace(widenings=left**-n_fits)
    )


def _from_posterior(fitted: FittedImputation, n_rows: float, rng: np.random.Generator) -> Gaussians:
    """The normal-inverse-Wishart posterior after `n_rows` complete rows."""
    own, size = fitted.parameters, fitted.coordinates.size
    counts = n_rows * own.weights[0] + 1
    means, covariances = np.empty_like(own.means), np.empty_like(own.covariances)
    for k, count in enumerate(counts):
        # Bartlett's factor of a Wishart. With this freedom, a column's residual variance keeps its size.
        freedom = count + fitted.model.prior_rows + size
        bartlett = np.tril(rng.normal(size=(size, size)), -1) + np.diag(
            np.sqrt(rng.chisquare(freedom - np.arange(size)))
        )
        root = np.linalg.solve(bartlett / np.sqrt(freedom), np.linalg.cholesky(own.covariances[0, k]).T).T
        means[0, k], covariances[0, k] = (
            own.means[0, k] + root @ rng.normal(size=size) / np.sqrt(count),
            root @ root.T,
        )
    return Gaussians(rng.dirichlet(counts)[None], means, covariances)
