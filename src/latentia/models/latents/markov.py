"""The hidden Markov model: as a mixture, but forward-backward turns log densities into weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from latentia.backends.base import Backend, Densities, Totals
from latentia.backends.dataset import Dataset
from latentia.backends.numba import backend as host
from latentia.backends.numba.chains import Smoothed, smooth
from latentia.backends.numba.log_chains import filter_in_logs, viterbi
from latentia.core.block import Block
from latentia.core.domains import Domain, probabilities
from latentia.core.trees import ArrayTree, concatenate
from latentia.families import boundary
from latentia.families.base import Marginal
from latentia.families.linear import PROBABILITY_FLOOR
from latentia.families.regression.newton import NormalEquations
from latentia.models.emissions import ByFamily, Emissions
from latentia.models.latents.base import log_mixing, mixed_within, shared_out
from latentia.models.latents.partitioned import PartitionModel
from latentia.models.starts import moves, timelines


@dataclass(frozen=True)
class ChainParameters:
    startprob: np.ndarray  # (R, K)
    transmat: np.ndarray  # (R, K, K)
    mixing: np.ndarray  # (R, K, M): each state emits a mixture of M components, usually one
    emissions: ByFamily  # For K * M components, state by state.
    transition_coefficients: np.ndarray | None = None  # (R, K, K, 1 + covariates)


@dataclass(frozen=True)
class ChainStatistics:
    firsts: np.ndarray  # (R, K)
    transitions: np.ndarray  # (R, K, K)
    counts: np.ndarray  # (R, K * M)
    squares: np.ndarray  # (R, K * M)
    emissions: ByFamily
    logit: NormalEquations | None = None  # Of the moves from each state.


@dataclass(frozen=True, eq=False)
class HiddenMarkovModel(PartitionModel[ChainParameters, ChainStatistics]):
    noun = "state"
    statistics_type = ChainStatistics

    n_mix: int = 1
    #: By parameter: the pseudo-counts of a Dirichlet prior, and the cells that are not structural zeros.
    prior_counts: Mapping[str, np.ndarray] = field(default_factory=dict)
    allowed: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def n_emitting(self) -> int:
        return self.n_components * self.n_mix

    def log_weights(self, parameters: ChainParameters) -> np.ndarray:
        return log_mixing(parameters.mixing)

    def expect_block(
        self, parameters: ChainParameters, densities: Densities, backend: Backend[Block], block: Block
    ) -> tuple[Totals, tuple[np.ndarray, np.ndarray, NormalEquations | None]]:
        of_components, totals = host.evaluate(block, densities)
        log_densities, shares = self._of_states(of_components, block.labels)
        (weights, log_likelihood, transitions), equations = self.smoothed(
            parameters, log_densities, block, True
        )
        firsts = weights.take(self.pieces(block)[:-1], axis=-1).sum(axis=-1)
        summed = totals(weights if shares is None else shared_out(weights, shares))
        return summed._replace(log_likelihood=log_likelihood), (firsts, transitions, equations)

    def statistics_of(self, densities: Densities, totals: Totals, *own: ArrayTree) -> ChainStatistics:
        found = super().statistics_of(densities, totals, *own[:2])
        return found if own[2] is None else replace(found, logit=own[2])  # type: ignore[arg-type]

    def smoothed(
        self, parameters: ChainParameters, log_densities: np.ndarray, block: Block, counting: bool = False
    ) -> tuple[Smoothed, NormalEquations | None]:
        """Forward-backward. If `counting`, also the equations for any coefficients of the transitions."""
        return smooth(
            log_densities, parameters.startprob, parameters.transmat, self.pieces(block), block.row_weights
        ), None

    def pieces(self, block: Block) -> np.ndarray:
        """The bounds at which the chain begins, from `startprob`."""
        return sequence_bounds(block)

    def transitions(self, parameters: ChainParameters, block: Block) -> np.ndarray:
        """One run's: (K, K), or (rows, K, K) into each row."""
        return parameters.transmat[0]

    def maximize_structure(
        self, statistics: ChainStatistics, previous: ChainParameters
    ) -> dict[str, np.ndarray]:
        return {
            name: self._normalized(name, counts + self.prior_counts.get(name, 0.0), getattr(previous, name))
            for name, counts in _chain_counts(statistics, previous).items()
        }

    def structure_log_prior(self, parameters: ChainParameters) -> np.ndarray | float:
        total: np.ndarray | float = 0.0
        for name, counts in self.prior_counts.items():
            chances = getattr(parameters, name)
            total = total + (counts * np.log(np.where(chances > 0, chances, 1))).reshape(
                len(chances), -1
            ).sum(axis=1)
        return total

    @property
    def structure_domains(self) -> dict[str, Domain]:
        return chain_domains(self.n_components, self.n_mix)

    @property
    def is_ordered(self) -> bool:
        """Whether the chain never goes back to an earlier state."""
        return "transmat" in self.allowed and goes_forward(self.allowed["transmat"])

    def initialize(self, data: Dataset, rng: np.random.Generator, n_runs: int) -> ChainParameters:
        block, size, line_size = data.block, self.n_components, self.emissions.line_size
        n_timed = n_runs - n_runs // 3 if self.is_ordered else (n_runs + 1) // 3 * bool(line_size)
        if not n_timed:
            return super().initialize(data, rng, n_runs)
        parts = (
            timelines.slices(block, size, n_timed, rng)
            if self.is_ordered
            else timelines.spells(block, size, line_size, n_timed, rng)
        )
        timed = self.start(data, parts, rng)
        return (
            concatenate([timed, super().initialize(data, rng, n_runs - n_timed)])
            if n_runs > n_timed
            else timed
        )

    @property
    def _optimum_type(self) -> type[moves.Optimum]:
        return timelines.TimedOptimum if self.is_ordered else super()._optimum_type

    def from_partition(self, block: Block, weights: np.ndarray, rng: np.random.Generator) -> ChainParameters:
        n_runs, n_states, _ = weights.shape
        if self.is_ordered and block.labels is None:
            weights = timelines.in_time_order(weights, block)
        seen = weights[..., :-1] @ (weights[..., 1:] / block.row_weights[1:]).swapaxes(1, 2) + 1e-9
        seen /= seen.sum(axis=-1, keepdims=True)
        # A partition of noisy rows switches too often, so some starts are made stickier.
        stickiness = rng.choice([0.0, 0.6], (n_runs, 1, 1))
        transitions = 0.1 / n_states + stickiness * np.eye(n_states) + (0.9 - stickiness) * seen
        firsts = np.ones((n_runs, n_states))
        if self.n_mix > 1:
            weights = self._subdivided(block, weights, rng)
        return ChainParameters(
            self._normalized("startprob", firsts, firsts),
            self._normalized("transmat", transitions, transitions),
            np.full((n_runs, n_states, self.n_mix), 1 / self.n_mix),
            self.emissions.start(block, weights),
        )

    def responsibilities(self, parameters: ChainParameters, block: Block) -> np.ndarray:
        log_densities = self._log_densities(parameters, block, block.labels)
        return self.smoothed(parameters, log_densities, replace(block, weights=None))[0].posteriors[0]

    def log_densities(self, parameters: ChainParameters, block: Block) -> np.ndarray:
        return self._log_densities(parameters, block, labels=None)[0]

    def log_likelihood(self, parameters: ChainParameters, block: Block) -> float:
        total = self.smoothed(parameters, self._log_densities(parameters, block, labels=None), block)[
            0
        ].log_likelihood[0]
        return float(total + np.sum(block.row_weights * self.emissions.log_base(block)))

    def forward(
        self, parameters: ChainParameters, block: Block, previous: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The filtered log probabilities (rows, K), and each row's log density without `log_base`.

        `previous` are the states' chances one step before each sequence.
        """
        log_densities, transitions = (
            self.log_densities(parameters, block),
            self.transitions(parameters, block),
        )
        initial, pieces = parameters.startprob[0], self.pieces(block)
        if previous is not None:
            firsts = pieces[:-1]
            chances = np.broadcast_to(previous @ transitions, log_densities.shape[::-1])[firsts]
            with np.errstate(divide="ignore"):
                log_densities[:, firsts] += np.log(
                    np.where(np.isin(firsts, sequence_bounds(block))[:, None], chances, initial)
                ).T
            initial = np.ones_like(initial)
        return filter_in_logs(log_densities, initial, transitions, pieces)

    def log_priors(self, parameters: ChainParameters, block: Block) -> np.ndarray:
        """Given the earlier rows."""
        before = np.roll(np.exp(self.forward(parameters, block)[0]), 1, axis=0)
        chances = (before[:, None] @ self.transitions(parameters, block))[:, 0]
        chances[self.pieces(block)[:-1]] = parameters.startprob[0]
        return np.log(np.repeat(chances.T, self.n_mix, axis=0) + 1e-300) + self.log_weights(parameters).T

    def decode(self, parameters: ChainParameters, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The most probable path, and each sequence's log joint probability without `log_base`."""
        log_densities = self._log_densities(parameters, block, block.labels)[0]
        return viterbi(
            log_densities, parameters.startprob[0], self.transitions(parameters, block), self.pieces(block)
        )

    def best_joint(self, parameters: ChainParameters, block: Block) -> float:
        paths = self.decode(parameters, block)[1] @ block.row_weights[self.pieces(block)[:-1]]
        return float(paths + np.sum(block.row_weights * self.emissions.log_base(block)))

    def n_parameters(self, parameters: ChainParameters) -> int:
        allowed = [
            self.allowed.get(name, np.ones(domain.shape, bool))
            for name, domain in chain_domains(self.n_components, self.n_mix).items()
            if name not in self.fixed
        ]
        free = sum(int((cells.sum(axis=-1) - 1).sum()) for cells in allowed)
        return free + self.emissions.count_parameters(parameters.emissions, self.n_emitting)

    def marginals(self, parameters: ChainParameters) -> list[Marginal]:
        mixing = parameters.mixing[0]

        def by_state(marginal: Marginal) -> Marginal:
            means, deviations = (
                marginal.means.reshape(mixing.shape),
                marginal.deviations.reshape(mixing.shape),
            )
            mean = np.vecdot(mixing, means)
            variance = np.vecdot(mixing, deviations**2 + (means - mean[:, None]) ** 2)
            return marginal._replace(means=mean, deviations=np.sqrt(variance))

        return list(map(by_state, super().marginals(parameters)))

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

    def lifted(
        self, previous: ChainParameters, parameters: ChainParameters, statistics: ChainStatistics
    ) -> ChainParameters:
        chain: dict[str, Any] = {}
        for name, counts in _chain_counts(statistics, parameters).items():
            rows = np.maximum(counts.sum(axis=-1, keepdims=True) / self.row_weight, 1)
            chain[name] = boundary.lifted(getattr(previous, name), getattr(parameters, name), rows)
        return replace(super().lifted(previous, parameters, statistics), **chain)

    def parameters_of(self, parameters: ChainParameters, components: np.ndarray) -> ChainParameters:
        return ChainParameters(
            parameters.startprob.take(components, axis=1),
            parameters.transmat.take(components, axis=1).take(components, axis=2),
            parameters.mixing.take(components, axis=1),
            self.emissions.of_components(parameters.emissions, self._emitting(components), self.n_emitting),
        )

    def reordered(self, statistics: ChainStatistics, order: np.ndarray) -> ChainStatistics:
        emitting = self._emitting(order)
        return ChainStatistics(
            statistics.firsts.take(order, axis=1),
            statistics.transitions.take(order, axis=1).take(order, axis=2),
            statistics.counts.take(emitting, axis=1),
            statistics.squares.take(emitting, axis=1),
            self.emissions.of_components(statistics.emissions, emitting, self.n_emitting),
        )

    def pruned(self, parameters: ChainParameters, components: np.ndarray) -> tuple[Self, ChainParameters]:
        chosen = self.parameters_of(parameters, components)
        # Structural zeros may have led only to the states that go.
        firsts = chosen.startprob if chosen.startprob.any() else np.ones_like(chosen.startprob)
        transitions = chosen.transmat + np.diag(~chosen.transmat[0].any(axis=1))
        chosen = replace(
            chosen,
            startprob=firsts / firsts.sum(),
            transmat=transitions / transitions.sum(axis=-1, keepdims=True),
        )
        cells = {"startprob": np.ix_(components), "transmat": np.ix_(components, components)}
        model = replace(
            self,
            n_components=len(components),
            given={},
            prior_counts={name: counts[cells[name]] for name, counts in self.prior_counts.items()},
            allowed={name: getattr(chosen, name)[0] > 0 for name in self.allowed},
        )
        return model, chosen

    def resized(self, n_components: int) -> Self:
        domains = chain_domains(n_components, self.n_mix)
        prior_counts = {
            name: np.full(domains[name].shape, own.min()) for name, own in self.prior_counts.items()
        }
        return replace(self, n_components=n_components, given={}, prior_counts=prior_counts, allowed={})

    def unconstrained(self, emissions: Emissions) -> Self:
        return replace(super().unconstrained(emissions), allowed={})

    @property
    def is_exchangeable(self) -> bool:
        return super().is_exchangeable and not self.allowed

    def _log_densities(
        self, parameters: ChainParameters, block: Block, labels: np.ndarray | None
    ) -> np.ndarray:
        densities = self.densities(parameters, block.missing_columns())
        return self._of_states(host.evaluate(block, densities)[0], labels)[0]

    def _of_states(
        self, log_densities: np.ndarray, labels: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """From the log densities of the emissions' components: the states', and any shares within them."""
        shares = None
        if self.n_mix > 1:
            log_densities, shares = mixed_within(log_densities, self.n_components)
        if labels is not None:
            log_densities += host.label_mask(labels, self.n_components)
        return log_densities, shares

    def _emitting(self, states: np.ndarray) -> np.ndarray:
        return (states[:, None] * self.n_mix + np.arange(self.n_mix)).ravel()

    def _normalized(self, name: str, counts: np.ndarray, previous: np.ndarray) -> np.ndarray:
        """Rows of probabilities in which only a structural zero makes a sequence impossible."""
        allowed = self.allowed.get(name, True)
        counts = counts * allowed
        totals = counts.sum(axis=-1, keepdims=True)
        raised = np.maximum(np.where(totals > 1e-200, counts / totals, previous), PROBABILITY_FLOOR) * allowed
        return raised / raised.sum(axis=-1, keepdims=True)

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


def chain_domains(n_states: int, n_mix: int) -> dict[str, Domain]:
    shapes = {"startprob": (n_states,), "transmat": (n_states, n_states), "mixing": (n_states, n_mix)}
    return {name: probabilities(shape) for name, shape in shapes.items()}


def goes_forward(transitions: np.ndarray) -> bool:
    """Whether a chain of several states never goes back."""
    return transitions.ndim == 2 and len(transitions) > 1 and not np.tril(transitions, -1).any()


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
