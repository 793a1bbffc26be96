"""The hidden Markov model: as a mixture, but forward-backward turns log densities into weights."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from latentia.core.block import Block
from latentia.core.domains import Domain, probabilities
from latentia.core.statistics import merge
from latentia.core.storage import stored
from latentia.core.trees import map_leaves, take
from latentia.families import boundary
from latentia.families.base import Trait
from latentia.families.linear import PROBABILITY_FLOOR
from latentia.kernels import linear
from latentia.kernels.chains import Smoothed, smooth
from latentia.kernels.log_chains import viterbi
from latentia.models.emissions import Parameters, Plan, Statistics
from latentia.models.latent import LatentModel, label_mask
from latentia.sources.base import Dataset


@stored
@dataclass(frozen=True)
class ChainParameters:
    startprob: np.ndarray  # (R, K)
    transmat: np.ndarray  # (R, K, K)
    mixing: np.ndarray  # (R, K, M): each state emits a mixture of M components, usually one
    emissions: Parameters  # For K * M components, state by state.


@stored
@dataclass(frozen=True)
class ChainStatistics:
    firsts: np.ndarray  # (R, K)
    transitions: np.ndarray  # (R, K, K)
    counts: np.ndarray  # (R, K * M)
    squares: np.ndarray  # (R, K * M)
    emissions: Statistics


@stored
@dataclass(frozen=True, eq=False)
class HiddenMarkovModel(LatentModel[ChainParameters, ChainStatistics]):
    """A zero among the given `startprob` or `transmat` is structural, and stays exactly zero."""

    noun = "state"

    n_mix: int = 1
    imagined_firsts: np.ndarray | float = 0.0  # Pseudo-counts of Dirichlet priors.
    imagined_transitions: np.ndarray | float = 0.0

    def expect(self, parameters: ChainParameters, data: Dataset) -> tuple[np.ndarray, ChainStatistics]:
        plan = self.plan(parameters, data.missing)
        total, firsts, transitions, sums, squares, general = data.blocks.fold(
            partial(self._expect_block, parameters, plan), merge
        )
        objective = total + (self.emissions.total_log_base(data) + self._log_prior(parameters))
        return objective, ChainStatistics(
            firsts, transitions, sums[..., 0], squares, plan.statistics(sums, general)
        )

    def maximize(self, statistics: ChainStatistics, previous: ChainParameters) -> ChainParameters:
        imagined = {"startprob": self.imagined_firsts, "transmat": self.imagined_transitions, "mixing": 0.0}
        counts = {name: own + imagined[name] for name, own in _chain_counts(statistics, previous).items()}
        chain = [
            getattr(previous, name)
            if name in self.fixed
            else self._normalized(name, own, getattr(previous, name))
            for name, own in counts.items()
        ]
        return ChainParameters(
            chain[0], chain[1], chain[2], self.emissions.maximize(statistics.emissions, previous.emissions)
        )

    def from_partition(self, block: Block, weights: np.ndarray, rng: np.random.Generator) -> ChainParameters:
        n_runs, n_states, _ = weights.shape
        seen = weights[..., :-1] @ (weights[..., 1:] / block.row_weights[1:]).swapaxes(1, 2) + 1e-9
        seen /= seen.sum(axis=-1, keepdims=True)
        # A partition of noisy rows switches too often, so some starts are made stickier.
        stickiness = rng.choice([0.0, 0.6], (n_runs, 1, 1))
        transitions = 0.1 / n_states + stickiness * np.eye(n_states) + (0.9 - stickiness) * seen
        firsts = np.ones((n_runs, n_states))
        if self.n_mix > 1:
            weights = self._subdivided(block, weights, rng)
        mixing = np.full((n_runs, n_states, self.n_mix), 1 / self.n_mix)
        return ChainParameters(
            self._normalized("startprob", firsts, firsts),
            self._normalized("transmat", transitions, transitions),
            mixing,
            self.emissions.start(block, weights),
        )

    def plan(self, parameters: ChainParameters, missing: np.ndarray) -> Plan:
        offsets = np.log(np.maximum(parameters.mixing, 1e-300)).reshape(len(parameters.mixing), -1)
        return self.emissions.plan(parameters.emissions, missing, offsets)

    def state_densities(self, plan: Plan, block: Block) -> tuple[np.ndarray, Any, Any]:
        """Log densities (R, K, rows), shares within states (R, K, M, rows), and the statistics' collector."""
        log_densities, collect = plan.log_densities(block)
        within = None
        if self.n_mix > 1:
            within = log_densities.reshape(len(log_densities), self.n_components, self.n_mix, -1)
            peaks = within.max(axis=2, keepdims=True)
            within = np.exp(within - peaks)
            totals = within.sum(axis=2, keepdims=True)
            log_densities, within = (peaks + np.log(totals))[:, :, 0], within / totals
        if block.labels is not None:
            log_densities += label_mask(block, self.n_components)
        return log_densities, within, collect

    def smoothed(self, parameters: ChainParameters, plan: Plan, block: Block) -> Smoothed:
        return _smooth(parameters, self.state_densities(plan, block)[0], block)

    def responsibilities(self, parameters: ChainParameters, block: Block) -> np.ndarray:
        plan = self.plan(parameters, block.missing_columns())
        return self.smoothed(parameters, plan, replace(block, weights=None)).posteriors[0]

    def log_densities(self, parameters: ChainParameters, block: Block) -> np.ndarray:
        return self.state_densities(
            self.plan(parameters, block.missing_columns()), replace(block, labels=None)
        )[0][0]

    def log_likelihood(self, parameters: ChainParameters, block: Block) -> float:
        total = _smooth(parameters, self.log_densities(parameters, block)[None], block).log_likelihood[0]
        return float(total + np.sum(block.row_weights * self.emissions.log_base(block)))

    def decode(self, parameters: ChainParameters, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The most probable path, and each sequence's log joint probability without `log_base`."""
        return viterbi(
            self.state_densities(self.plan(parameters, block.missing_columns()), block)[0][0],
            parameters.startprob[0],
            parameters.transmat[0],
            sequence_bounds(block),
        )

    def best_joint(self, parameters: ChainParameters, block: Block) -> float:
        paths = self.decode(parameters, block)[1] @ block.row_weights[sequence_bounds(block)[:-1]]
        return float(paths + np.sum(block.row_weights * self.emissions.log_base(block)))

    def n_parameters(self, parameters: ChainParameters) -> int:
        allowed = [
            self.given.get(name, np.ones(domain.shape))
            for name, domain in self.chain_domains.items()
            if name not in self.fixed
        ]
        free = sum(int((np.count_nonzero(values, axis=-1) - 1).sum()) for values in allowed)
        return free + self.emissions.count_parameters(parameters.emissions, self.n_components * self.n_mix)

    def traits(self, parameters: ChainParameters) -> list[Trait]:
        mixing = parameters.mixing[0]

        def by_state(trait: Trait) -> Trait:
            means, deviations = trait.means.reshape(mixing.shape), trait.deviations.reshape(mixing.shape)
            mean = np.vecdot(mixing, means)
            variance = np.vecdot(mixing, deviations**2 + (means - mean[:, None]) ** 2)
            return trait._replace(means=mean, deviations=np.sqrt(variance))

        return list(map(by_state, self.emissions.traits(take(parameters, 0).emissions, mixing.size)))

    def remarks(
        self, parameters: ChainParameters, statistics: ChainStatistics, n_distinct: float, is_labelled: bool
    ) -> list[str]:
        remarks = super().remarks(parameters, statistics, n_distinct, is_labelled)
        if self.n_components > 1 and not statistics.transitions.any() and "transmat" not in self.fixed:
            remarks.append(
                "Every sequence has length 1, so the transitions are unidentified. "
                "The rest is a mixture's answer."
            )
        return remarks

    def select(self, parameters: ChainParameters, components: np.ndarray) -> tuple[Self, ChainParameters]:
        chosen = self.reordered(parameters, components)
        firsts, transitions = chosen.startprob[0], chosen.transmat[0]
        rows = {
            "startprob": firsts + (not firsts.any()),
            "transmat": transitions + np.diag(~transitions.any(axis=1)),
        }
        given = {name: values / values.sum(axis=-1, keepdims=True) for name, values in rows.items()}
        square = (self.n_components, self.n_components)
        model = replace(
            self,
            n_components=len(components),
            given=given,
            imagined_firsts=np.broadcast_to(self.imagined_firsts, square[0])[components],
            imagined_transitions=np.broadcast_to(self.imagined_transitions, square)[
                np.ix_(components, components)
            ],
        )
        return model, model.impose(chosen, given)

    def reordered(self, tree: Any, components: np.ndarray) -> Any:
        parts = (components[:, None] * self.n_mix + np.arange(self.n_mix)).ravel()
        moved = map_leaves(
            lambda leaf: leaf.take(components if leaf.shape[1] == self.n_components else parts, axis=1), tree
        )
        square = "transmat" if isinstance(tree, ChainParameters) else "transitions"
        return replace(moved, **{square: getattr(moved, square).take(components, axis=2)})

    def lifted(
        self, previous: ChainParameters, parameters: ChainParameters, statistics: ChainStatistics
    ) -> ChainParameters:
        chain = {
            name: boundary.lifted(
                getattr(previous, name),
                getattr(parameters, name),
                np.maximum(counts.sum(axis=-1, keepdims=True) / self.row_weight, 1),
            )
            for name, counts in _chain_counts(statistics, parameters).items()
        }
        emissions = super().lifted(previous, parameters, statistics).emissions
        return ChainParameters(emissions=emissions, **chain)

    def domains(self, parameters: ChainParameters) -> dict[str, Domain]:
        return self.chain_domains | self.emissions.domains(
            parameters.emissions, self.n_components * self.n_mix
        )

    @property
    def chain_domains(self) -> dict[str, Domain]:
        size = self.n_components
        shapes = {"startprob": (size,), "transmat": (size, size), "mixing": (size, self.n_mix)}
        return {name: probabilities(shape) for name, shape in shapes.items()}

    def resized(self, n_components: int) -> Self:
        return replace(
            self,
            n_components=n_components,
            given={},
            imagined_firsts=float(np.min(self.imagined_firsts)),
            imagined_transitions=float(np.min(self.imagined_transitions)),
        )

    def _expect_block(self, parameters: ChainParameters, plan: Plan, block: Block) -> tuple[Any, ...]:
        log_densities, within, collect = self.state_densities(plan, block)
        weights, total, transitions = _smooth(parameters, log_densities, block)
        firsts = weights.take(sequence_bounds(block)[:-1], axis=-1).sum(axis=-1)
        if within is not None:
            weights = (within * weights[:, :, None]).reshape(len(weights), -1, block.n_rows)
        sums = linear.weighted_sums(block.values, plan.program, weights.reshape(-1, block.n_rows))
        return (
            total,
            firsts,
            transitions,
            sums.reshape(plan.coefficients.shape),
            weights @ block.row_weights,
            collect(weights),
        )

    def _normalized(self, name: str, counts: np.ndarray, previous: np.ndarray) -> np.ndarray:
        """Rows of probabilities in which only a structural zero makes a sequence impossible."""
        allowed = np.asarray(self.given[name]) > 0 if name in self.given else True
        counts = counts * allowed
        totals = counts.sum(axis=-1, keepdims=True)
        raised = np.maximum(np.where(totals > 1e-200, counts / totals, previous), PROBABILITY_FLOOR) * allowed
        return raised / raised.sum(axis=-1, keepdims=True)

    def _log_prior(self, parameters: ChainParameters) -> np.ndarray | float:
        total = self.emissions.log_prior(parameters.emissions)
        for imagined, values in (
            (self.imagined_firsts, parameters.startprob),
            (self.imagined_transitions, parameters.transmat),
        ):
            if np.any(imagined):
                total = total + (imagined * np.log(np.where(values > 0, values, 1))).reshape(
                    len(values), -1
                ).sum(axis=1)
        return total

    def _subdivided(self, block: Block, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Cut each state's rows into M equal slices along a random direction."""
        points = self.geometry(block).points
        parts = np.zeros((*weights.shape[:2], self.n_mix, block.n_rows))
        for run, state in np.ndindex(weights.shape[:2]):
            order = np.argsort(rng.standard_normal(len(points)) @ points)
            own = weights[run, state, order]
            slices = (own.cumsum() / (own.sum() + 1e-300) * self.n_mix).astype(int).clip(0, self.n_mix - 1)
            parts[run, state, slices, order] = own
        return parts.reshape(len(weights), -1, block.n_rows)


def stationary_distribution(parameters: ChainParameters) -> np.ndarray:
    """One run's long-run share of time in each state, for a chain that begins as `startprob` says."""
    transitions = parameters.transmat[0]
    lazy = (transitions + np.eye(len(transitions))) / 2  # The same limit, without cycles.
    for _ in range(60):
        lazy = lazy @ lazy
        lazy /= lazy.sum(axis=1, keepdims=True)
    return parameters.startprob[0] @ lazy


def sequence_bounds(block: Block) -> np.ndarray:
    assert block.bounds is not None, "A hidden Markov model's blocks hold sequences"
    return block.bounds


def _chain_counts(statistics: ChainStatistics, like: ChainParameters) -> dict[str, np.ndarray]:
    return {
        "startprob": statistics.firsts,
        "transmat": statistics.transitions,
        "mixing": statistics.counts.reshape(like.mixing.shape),
    }


def _smooth(parameters: ChainParameters, log_densities: np.ndarray, block: Block) -> Smoothed:
    return smooth(
        log_densities, parameters.startprob, parameters.transmat, sequence_bounds(block), block.row_weights
    )
