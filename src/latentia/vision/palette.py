"""One Gaussian for each region, fitted by EM with a mean-field E-step.

Where regions overlap in colour, the histogram does not tell them apart, and only their places do. So the
search starts from too many clusters of the blurred image, and merges them one pair at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from latentia.core.block import Block
from latentia.core.statistics import merge
from latentia.core.trees import Tree, map_leaves
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.families import Gaussian
from latentia.inputs.layout import lay_out
from latentia.inputs.opening import open_input
from latentia.kernels.linear import weighted_sums
from latentia.models.emissions import Emissions, Parameters, Plan, Statistics
from latentia.vision.field import Density, Field

_SPARE = 5  # Clusters beyond those asked for, so that small regions get one too.
_BLUR = 3
_STEPS_PER_MERGE, _MAX_STEPS = 3, 100
_TOLERANCE = 1e-3  # The share of the pixels that may still change hands in a step.
_BORDER_PRICE = 0.15  # In nats, for each pair of unlike neighbours.
_CHANCE_PER_PIXEL, _CHANCE_PER_CHANNEL = 0.004, 30  # In nats: what a region can gain by fitting noise.
_WORTHWHILE = 0.04  # In a photo, a region must add this share of what all regions explain.
_NONE_MISSING = np.zeros(3, bool)


@dataclass(frozen=True)
class _State:
    weights: np.ndarray  # (K, present pixels)
    statistics: Statistics
    parameters: Parameters
    converged: bool = False


def density_of(mixture: GaussianMixture, smoothness: float) -> Density:
    """The neighbours take the place of the mixing weights, which would wear small regions away."""
    model, parameters = mixture.model_.model, mixture.model_.parameters
    if smoothness:
        return _density(_unweighted(model.emissions, parameters.emissions))
    return _density(model.plan(parameters, _NONE_MISSING))


def fit_palette(field: Field, counts: list[int], rng: np.random.Generator) -> GaussianMixture:
    """The regions' mixture, from dark to light. It has one of `counts` components, or fewer if some empty."""
    if not field.smoothness:
        plain = GaussianMixture(counts, reg_covar=field.ridge, tol=1e-4, n_init=1, random_state=rng, n_jobs=1)
        return plain.fit(field.dithered(field.colours.T, rng))
    search = _Search(field)
    states = {len(state.weights): state for state in search.descend(max(counts) + _SPARE, min(counts), rng)}
    scores = {count: search.score(states[count]) for count in counts if count in states}
    chance = _CHANCE_PER_PIXEL + _CHANCE_PER_CHANNEL * len(field.colours) / field.colours.shape[1]
    state = search.improve(states[_choose(scores, chance) if scores else max(states)], _MAX_STEPS)

    (own,), masses = state.parameters, state.weights.sum(axis=1)
    kept = np.unique(state.weights.argmax(axis=0))
    kept = kept[np.argsort(own.means[0, kept].sum(axis=1), kind="stable")]
    shares = masses[kept] / masses[kept].sum()
    mixture = GaussianMixture.from_parameters(shares, own.means[0, kept], own.covariances[0, kept])
    mixture.converged_ = state.converged
    return mixture


def _choose(scores: dict[int, float], chance: float) -> int:
    """Where the score levels off. A photo's never does, so there it is where the returns have diminished."""

    def best(price: float) -> int:
        return max(scores, key=lambda count: scores[count] - price * count)

    count = best(chance)
    if count < max(scores) - 1:
        return count
    return best(max(chance, _WORTHWHILE * (max(scores.values()) - min(scores.values()))))


class _Search:
    def __init__(self, field: Field) -> None:
        self.field, self.block = field, Block(field.colours)
        columns = lay_out(open_input(field.colours.T[:2], 1), "gaussian").groups[0][1]
        self.emissions = Emissions((Gaussian("full", ridge=field.ridge).bind(columns, self.block),))

    def descend(self, most: int, fewest: int, rng: np.random.Generator) -> Iterator[_State]:
        weights = self._clusters(most, rng)
        state = self._maximize(weights, self.emissions.start(self.block, weights[None]))
        while True:
            yield (state := self.improve(state, _STEPS_PER_MERGE))
            if len(state.weights) <= fewest:
                return
            state = self._merge_closest(state)

    def improve(self, state: _State, max_steps: int) -> _State:
        field = self.field
        for _ in range(max_steps):
            density = _density(_unweighted(self.emissions, state.parameters))
            beliefs = field.beliefs(field.evidence(density)).reshape(len(state.weights), -1)
            weights = beliefs.compress(field.present.ravel(), axis=1).astype(float)
            moved = np.abs(weights - state.weights).sum() / (2 * self.block.n_rows)
            state = self._maximize(weights, state.parameters, bool(moved < _TOLERANCE))
            if state.converged:
                break
        return state

    def score(self, state: _State) -> float:
        """Q less the price of the borders, for each pixel."""
        misfit = _misfits(state.statistics, state.parameters).sum()
        return float(-(misfit + np.triu(self._border_prices(state), 1).sum()) / self.block.n_rows)

    def _clusters(self, count: int, rng: np.random.Generator) -> np.ndarray:
        present = self.field.present
        planes = np.zeros((len(self.block.values) + 1, *present.shape))
        planes[:-1, present], planes[-1] = self.block.values, present
        sums = ndimage.uniform_filter(planes, _BLUR, axes=(1, 2))[:, present]
        blurred, count = self.field.dithered((sums[:-1] / sums[-1]).T, rng), min(count, self.block.n_rows)
        if not np.ptp(self.block.values, axis=1).any():
            return np.ones((1, self.block.n_rows))
        options: dict[str, Any] = {"covariance_type": "EII", "reg_covar": self.field.ridge, "n_jobs": 1}
        clusters = GaussianMixture(count, n_init=1, max_iter=5, tol=0, random_state=rng, **options)
        labels = clusters.fit_predict(blurred)
        return (labels == np.unique(labels)[:, None]).astype(float)

    def _maximize(self, weights: np.ndarray, previous: Parameters, converged: bool = False) -> _State:
        plan = _unweighted(self.emissions, previous)
        sums = weighted_sums(self.block.values, plan.program, weights)[None]
        statistics = plan.statistics(sums, plan.general(self.block)[1](weights[None]))
        return _State(weights, statistics, self.emissions.maximize(statistics, previous), converged)

    def _merge_closest(self, state: _State) -> _State:
        first, second = np.triu_indices(len(state.weights), 1)
        pooled = merge(_pick(state.statistics, first), _pick(state.statistics, second))
        together = _misfits(pooled, self.emissions.maximize(pooled, _pick(state.parameters, first)))
        apart = _misfits(state.statistics, state.parameters)
        pair = np.argmin(together - apart[first] - apart[second] - self._border_prices(state)[first, second])
        weights, kept = state.weights.copy(), np.delete(np.arange(len(apart)), second[pair])
        weights[first[pair]] += weights[second[pair]]
        return self._maximize(weights[kept], _pick(state.parameters, kept))

    def _border_prices(self, state: _State) -> np.ndarray:
        """(K, K): for the border between each two regions."""
        size = len(state.weights) + 1
        labels = np.full(self.field.present.shape, size - 1)
        labels[self.field.present] = state.weights.argmax(axis=0)
        pairs = np.append(size * labels[1:] + labels[:-1], size * labels[:, 1:] + labels[:, :-1])
        lengths = np.bincount(pairs, minlength=size * size).reshape(size, size)[:-1, :-1]
        return _BORDER_PRICE * min(self.field.smoothness, 1) * (lengths + lengths.T)


def _density(plan: Plan) -> Density:
    return lambda colours: plan.log_densities(Block(colours))[0][0]


def _unweighted(emissions: Emissions, parameters: Parameters) -> Plan:
    return emissions.plan(parameters, _NONE_MISSING, np.zeros(parameters[0].means.shape[:2]))


def _misfits(statistics: Any, parameters: Parameters) -> np.ndarray:
    """Each region's -Q after an M-step, up to a constant for each pixel."""
    return statistics[0].weight[0] * np.linalg.slogdet(parameters[0].covariances[0])[1] / 2


def _pick(tree: Tree, components: np.ndarray) -> Tree:
    return map_leaves(lambda leaf: leaf.take(components, axis=1), tree)
