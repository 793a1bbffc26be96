"""A logistic regression of each column's observed levels on the model's log chances for them.

Bayes' rule on a Gaussian is discriminant analysis. It is too sure of a level where the other columns are far
from normal, and analyses of the draws would find too strong effects.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from latentia.core.sources import MemorySource
from latentia.fitting.imputation.categories import MOST_INDICATED
from latentia.models.imputation.completion import Completion
from latentia.models.imputation.coordinates import Calibration
from latentia.models.imputation.latent import Copies
from latentia.models.imputation.links import Categories, Link

_SLOPES = (0.3, 1.5)
_PRIOR_PRECISION = 10.0  # Towards no correction, which is what a small table gets.
_LEAST_LOG = -30.0  # So that one row against an all but exact relation does not blunt it.
_MOST_CELLS = 2**17  # Rows times levels.


def calibrated(
    completion: Completion,
    blocks: MemorySource[Copies],
    points: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Calibration:
    """For the rows in `blocks`, whose coordinates are the `points`. Several components need none."""
    coordinates, gaussians = completion.coordinates, completion.gaussians
    found = Calibration(*(own.copy() for own in coordinates.uncalibrated))
    columns = [column for column, link in enumerate(coordinates.links) if _has_few_levels(link)]
    if gaussians.n_components > 1 or not columns:
        return found
    size = len(points)
    means, covariances = gaussians.means[0, :, :size], gaussians.covariances[0, :, :size, :size]
    precision, drawn = np.linalg.inv(covariances[0]), completion.drawn_points(blocks, rng)[:size]
    pulls = precision @ (drawn - means.T)
    for column in columns:
        link, span = coordinates.links[column], coordinates.span(column)
        rows = np.flatnonzero(~np.isnan(points[span.start]))
        rows = rows[:: len(rows) * len(link.atoms) // _MOST_CELLS + 1]
        # With P the precision, log N(level | the other coordinates) is linear in the pull P (x - mean).
        natural = precision[span, span] @ drawn[span, rows] - pulls[span, rows]
        own = link.log_weights(means[:, span], covariances[:, span, span]).atoms[0]
        logs = (own - np.vecdot(link.atoms @ precision[span, span], link.atoms) / 2)[
            :, None
        ] + link.atoms @ natural
        levels = (link.atoms @ drawn[span, rows] - np.vecdot(link.atoms, link.atoms)[:, None] / 2).argmax(
            axis=0
        )
        found.slopes[column], found.offsets[coordinates.atom_span(column)] = _regressed(
            logs, levels, weights[rows]
        )
    return found


def _has_few_levels(link: Link) -> bool:
    return (
        len(link.values) <= MOST_INDICATED
        if isinstance(link, Categories)
        else len(link.levels) == len(link.values) == 2
    )


def _regressed(logs: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The slope and the offsets, for log chances (levels, rows)."""
    logs = np.maximum(logs - logs.max(axis=0), _LEAST_LOG)
    observed, total = (levels == np.arange(len(logs))[:, None]) * weights, weights.sum()

    def loss(corrections: np.ndarray) -> tuple[float, np.ndarray]:
        log_chances = log_softmax((1 + corrections[0]) * logs + corrections[1:, None], axis=0)
        excess = np.exp(log_chances) * weights - observed
        gradient = np.r_[np.vdot(excess, logs), excess.sum(axis=1)] + _PRIOR_PRECISION * corrections
        return (
            _PRIOR_PRECISION * corrections @ corrections / 2 - np.vdot(observed, log_chances)
        ) / total, gradient / total

    bounds = [(_SLOPES[0] - 1, _SLOPES[1] - 1)] + [(None, None)] * len(logs)
    best = minimize(
        loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-4}
    ).x
    return 1 + best[0], best[1:]
