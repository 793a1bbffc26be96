"""Widening a column's range, where its blanks are in rows that lie beyond the observed ones."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from latentia.models.imputation.coordinates import Coordinates
from latentia.models.imputation.latent import Gaussians
from latentia.models.imputation.links import Numbers

_FEWEST_BEYOND, _LEAST_SHARE = 4, 0.01  # Of the blanks, as expected.
_STANDS_OUT = 4  # Times the share of observed cells that the Gaussian wrongly expects there.


def with_open_ends(
    coordinates: Coordinates, single: Gaussians, filled: np.ndarray, is_blank: np.ndarray
) -> Coordinates:
    """`filled` (D, rows) has the one Gaussian's means in the blanks."""
    precision, links = np.linalg.inv(single.covariances[0, 0]), list(coordinates.links)
    for column, (first, link) in enumerate(zip(coordinates.bounds, links, strict=False)):
        if not (isinstance(link, Numbers) and link.has_range and is_blank[first].any()):
            continue
        pulls = precision[first] @ filled - precision[first] @ single.means[0, 0]
        offsets = filled[first] - pulls / precision[first, first] - link.coordinate_limits[:2, None]
        chances = ndtr(offsets * [[-1], [1]] * np.sqrt(precision[first, first]))
        blank, observed = chances[:, is_blank[first]], chances[:, ~is_blank[first]]
        least = np.maximum(
            _STANDS_OUT * observed.mean(axis=1), max(_LEAST_SHARE, _FEWEST_BEYOND / blank.shape[1])
        )
        usual = np.where(blank.mean(axis=1) > least, link.limits[2:], link.limits[:2])
        links[column] = replace(link, limits=np.r_[usual, link.limits[2:]])
    return replace(coordinates, links=tuple(links))
