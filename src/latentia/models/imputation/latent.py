"""The mixture of Gaussians over the coordinates, as a model for the engine.

Products of the parents are predictors, which are not modelled themselves. A component's density is therefore
N(all) / N(products | parents), and its M-step is a few regressions on a Gaussian's moments. Where a parent
is blank there is no closed form, so the row is held as copies with values drawn for it. The E-step weighs the
copies as it does components. That is Kim's fractional imputation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia.backends.numba.missing import Conditionals
from latentia.core.protocols import Model
from latentia.core.sources import MemorySource
from latentia.core.statistics import Moments, merge
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import Arranged, Ellipses
from latentia.models.imputation.coordinates import Coordinates

_FLOOR = 1e-11  # Exact relations leave no variance, and the prior of a vast table next to none.
_LOG_2_PI = float(np.log(2 * np.pi))


@dataclass(frozen=True)
class Gaussians:
    """For one run."""

    weights: np.ndarray  # (1, K)
    means: np.ndarray  # (1, K, D)
    covariances: np.ndarray  # (1, K, D, D)

    @property
    def n_components(self) -> int:
        return self.weights.shape[1]

    @property
    def n_parameters(self) -> int:
        size = self.means.shape[-1]
        return self.n_components * (1 + size * (size + 3) // 2) - 1

    def ellipses(self, coordinates: np.ndarray | None = None) -> Ellipses:
        """Of the marginals over some coordinates."""
        if coordinates is None:
            return Ellipses(self.means, Precision.of(self.covariances))
        covariances = self.covariances[..., coordinates[:, None], coordinates]
        return Ellipses(self.means[..., coordinates], Precision.of(covariances))


@dataclass(frozen=True)
class Copies:
    """Rows in the order of their patterns of blanks, each as the same number of copies."""

    points: Arranged  # (D, rows x copies)
    numbers: np.ndarray  # (rows,) in the table
    log_proposals: np.ndarray  # (rows, copies): the log density that each was drawn with, times the copies

    @property
    def n_copies(self) -> int:
        return self.log_proposals.shape[1]


@dataclass(frozen=True)
class LatentRows:
    blocks: MemorySource[Copies]
    weights: np.ndarray  # By number in the table.
    is_sample: bool = False

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())


class Posterior(NamedTuple):
    shares: np.ndarray  # (K, rows x copies), which sum to 1 for each row
    log_densities: np.ndarray  # (rows,)
    conditionals: Conditionals


class Densities:
    """The components, prepared for a pass. `have_products` says whether the rows do."""

    def __init__(
        self,
        gaussians: Gaussians,
        coordinates: Coordinates,
        have_products: bool = True,
        anchor: Gaussians | None = None,
    ) -> None:
        self.log_weights, self.whole = np.log(gaussians.weights).T, gaussians.ellipses()
        #: Each marginal's power in the density, and its coordinates.
        self.marginals: list[tuple[int, np.ndarray, Ellipses]] = []
        self.n_products = len(coordinates.products) * have_products
        if self.n_products:
            parents = coordinates.parents
            predictors = np.r_[parents, coordinates.bounds[-1] : coordinates.size]
            self.marginals = [
                (sign, own, gaussians.ellipses(own)) for sign, own in ((1, parents), (-1, predictors))
            ]
        if anchor and len(held := coordinates.indicated_parents):
            self.marginals += [(-1, held, gaussians.ellipses(held)), (1, held, anchor.ellipses(held))]

    def log_joint(self, points: Arranged) -> tuple[np.ndarray, Conditionals]:
        """Of each component and each point (K, points)."""
        conditionals = self.whole.condition(points)
        squared, log_determinants = self.whole.distances(points, conditionals)
        squared += points.by_row(log_determinants + _LOG_2_PI * (points.n_observed - self.n_products))
        for sign, coordinates, ellipses in self.marginals:
            squared += sign * (ellipses.distances_of(points.values[coordinates]) + ellipses.log_determinants)
        squared *= -0.5
        squared += self.log_weights
        return squared, conditionals

    def posterior(self, block: Copies) -> Posterior:
        joint, conditionals = self.log_joint(block.points)
        shares = joint.reshape(len(joint), -1, block.n_copies)
        shares -= block.log_proposals
        peaks = shares.max(axis=0).max(axis=1, keepdims=True)
        shares -= peaks
        totals = np.exp(shares.clip(-300, out=shares), out=shares).sum(axis=0).sum(axis=1, keepdims=True)
        shares /= totals
        return Posterior(joint, (peaks + np.log(totals))[:, 0], conditionals)

    def log_prior(self, covariance: np.ndarray) -> float:
        """The components' expected log densities for one row with this scatter about their means."""
        total = 0.0
        for sign, own, ellipses in [(1, np.arange(len(covariance)), self.whole), *self.marginals]:
            total += sign * (
                ellipses.log_determinants.sum() + (ellipses.inverses * covariance[np.ix_(own, own)]).sum()
            )
        return -total / 2


@dataclass(frozen=True, eq=False)
class LatentMixture(Model[Gaussians, Moments, LatentRows]):
    """The prior gives each component `prior_rows` rows of the `prior_covariance`, and one for its weight."""

    coordinates: Coordinates
    prior_covariance: np.ndarray
    prior_rows: float
    #: The parameters that the copies were drawn with. Indicated parents keep their density under these. A
    #: Gaussian's density at a rare level grows so fast with its share that the weights would run away.
    anchor: Gaussians | None = None

    def expect(self, parameters: Gaussians, data: LatentRows) -> tuple[np.ndarray, Moments]:
        densities = Densities(parameters, self.coordinates, anchor=self.anchor)

        def expect(block: Copies) -> tuple[float, Moments]:
            shares, log_densities, conditionals = densities.posterior(block)
            weights = data.weights[block.numbers]
            shares *= np.repeat(weights, block.n_copies)
            by_pattern = block.points.patterns.totals(shares)
            first, second = densities.whole.scatter(block.points, conditionals, shares, by_pattern)
            second = second.reshape(parameters.covariances.shape)
            moments = Moments.from_sums(by_pattern.sum(axis=1)[None], first[None], second, parameters.means)
            return float(log_densities @ weights), moments

        log_likelihood, moments = data.blocks.fold(expect, merge)
        return np.array([log_likelihood + self.log_prior(densities)]), moments

    def log_prior(self, densities: Densities) -> float:
        return self.prior_rows * densities.log_prior(self.prior_covariance) + float(
            densities.log_weights.sum()
        )

    def maximize(self, statistics: Moments, previous: Gaussians) -> Gaussians:
        counts = statistics.weight
        kept = (counts / (counts + self.prior_rows))[..., None, None]
        covariances = kept * statistics.covariance + (1 - kept) * self.prior_covariance
        covariances += _FLOOR * np.eye(self.coordinates.size)
        if len(self.coordinates.terms):
            covariances = _with_terms_only(covariances, self.coordinates)
        return Gaussians((counts + 1) / (counts + 1).sum(), statistics.mean, covariances)

    def non_negative(self, statistics: Moments) -> Moments:
        return statistics.non_negative()


def _with_terms_only(moments: np.ndarray, coordinates: Coordinates) -> np.ndarray:
    """The likeliest covariances in which a product predicts only the outcomes of its terms."""
    parents, products = coordinates.parents, np.arange(coordinates.bounds[-1], coordinates.size)
    earlier = np.setdiff1d(np.arange(coordinates.bounds[-1]), list(coordinates.outcomes))
    covariances = moments.copy()

    def part(matrices: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return matrices[..., rows[:, None], columns]

    def slopes(outcomes: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        return np.linalg.solve(part(moments, predictors, predictors), part(moments, predictors, outcomes)).mT

    through_parents = slopes(products, parents) @ part(moments, parents, earlier)
    covariances[..., products[:, None], earlier] = through_parents
    covariances[..., earlier[:, None], products] = through_parents.mT
    for outcome, own_products in coordinates.outcomes.items():
        predictors, own = (
            np.r_[earlier, own_products],
            slopes(np.array([outcome]), np.r_[earlier, own_products]),
        )
        line = (own @ covariances[..., predictors, :])[..., 0, :]
        gained = np.vecdot(own[..., 0, :], line[..., predictors] - moments[..., outcome, predictors])
        covariances[..., outcome, :] = covariances[..., outcome] = line
        covariances[..., outcome, outcome] = moments[..., outcome, outcome] + gained
        earlier = np.r_[earlier, outcome]
    return covariances
