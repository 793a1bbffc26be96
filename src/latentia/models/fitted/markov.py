"""A fitted hidden Markov model."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from latentia.backends.numba.log_chains import filter_in_logs, walk
from latentia.core.archive import Document
from latentia.core.block import Block
from latentia.core.domains import non_negative
from latentia.core.section import Section
from latentia.core.trees import take
from latentia.inputs.opening import Input
from latentia.models.emissions import ByFamily
from latentia.models.fitted.table import FittedTableModel
from latentia.models.latents.markov import (
    ChainParameters,
    ChainStatistics,
    HiddenMarkovModel,
    chain_domains,
    sequence_bounds,
    stationary_distribution,
)
from latentia.models.latents.partitioned import Common, PartitionModel


class Forecast(NamedTuple):
    """What `HMM.forecast` expects of the steps after each sequence's end.

    Attributes
    ----------
    states : ndarray of shape (n_sequences, n_steps, n_components)
        Each state's probability.
    means : dict of ndarrays of shape (n_sequences, n_steps)
        Each column's mean, or under "column = level" that level's probability.

    Examples
    --------
    >>> import latentia
    >>> failures = [[0], [1], [0], [9], [8], [9]] * 10
    >>> ahead = latentia.HMM(2, "poisson", random_state=0).fit(failures).forecast(failures, 3)
    >>> ahead.states.shape, ahead.means["x0"].shape
    ((1, 3, 2), (1, 3))
    """

    states: np.ndarray
    means: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedChain(FittedTableModel[ChainParameters, ChainStatistics]):
    model: HiddenMarkovModel
    occupancy: np.ndarray | None = None  # The training rows in each of the emissions' components.

    def _saved_structure(self) -> Document:
        model = self.model
        return {
            "n_mix": model.n_mix,
            "prior_counts": model.prior_counts,
            "allowed": model.allowed,
            "occupancy": self.occupancy,
        }

    @classmethod
    def _restored_structure(
        cls, saved: Section, common: Common, emissions: ByFamily
    ) -> tuple[HiddenMarkovModel, ChainParameters]:
        n_mix, priors, allowed = (
            saved.whole("n_mix", 1),
            saved.section("prior_counts"),
            saved.section("allowed"),
        )
        shapes = {name: domain.shape for name, domain in chain_domains(common["n_components"], n_mix).items()}
        model = HiddenMarkovModel(
            n_mix=n_mix,
            prior_counts={name: priors.array(name, non_negative(shapes[name])) for name in priors.entries},
            allowed={name: allowed.flags(name, shapes[name]) for name in allowed.entries},
            **common,
        )
        chain = {name: saved.section("parameters").numbers(name)[None] for name in shapes}
        return model, ChainParameters(**chain, emissions=emissions)

    @classmethod
    def restored(cls, saved: Section) -> Self:
        fitted, structure = super().restored(saved), saved.section("structure")
        if not structure.has("occupancy"):
            return fitted
        return replace(
            fitted, occupancy=structure.array("occupancy", non_negative((fitted.model.n_emitting,)))
        )

    def with_parameters(
        self, model: PartitionModel[ChainParameters, ChainStatistics], parameters: ChainParameters
    ) -> Self:
        edited = super().with_parameters(model, parameters)
        return edited if model is self.model else replace(edited, occupancy=None)

    def with_statistics(self, statistics: ChainStatistics) -> Self:
        return replace(super().with_statistics(statistics), occupancy=statistics.counts[0])

    @property
    def shares(self) -> np.ndarray:
        if self.occupancy is None:
            return stationary_distribution(self.parameters)
        counts = self.occupancy.reshape(self.n_components, -1).sum(axis=1)
        return counts / counts.sum()

    @property
    def dwell_times(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return 1 / (1 - np.diagonal(self.parameters.transmat[0]))

    def path(self, block: Block) -> np.ndarray:
        """The most probable states (Viterbi)."""
        return self.model.decode(self.parameters, block)[0]

    def predict(self, source: Input) -> np.ndarray:
        return self.per_row(source, self.path, (), np.int64)

    def predict_proba(self, source: Input) -> np.ndarray:
        def smoothed(block: Block) -> np.ndarray:
            return self.model.responsibilities(self.parameters, block).T

        return self.per_row(source, smoothed, (self.n_components,), float)

    def filter(self, source: Input, previous: np.ndarray | None = None) -> np.ndarray:
        """Each state's probability given the rows so far, and `previous`, its probability one step before."""
        first = None if previous is None else previous @ self.parameters.transmat[0]
        return self.per_row(
            source, lambda block: np.exp(self._forward(block, first)[0]), (self.n_components,), float
        )

    def score_samples(self, source: Input) -> np.ndarray:
        return self.per_row(source, self._row_scores, (), float)

    def forecast(self, source: Input, n_steps: int) -> Forecast:
        ends = self.blocks(source).collect(
            lambda block: self._forward(block)[0][sequence_bounds(block)[1:] - 1]
        )
        steps = [np.exp(np.concatenate(ends))]
        for _ in range(n_steps):
            steps.append(steps[-1] @ self.parameters.transmat[0])
        states = np.stack(steps[1:], axis=1)
        return Forecast(states, {marginal.label: states @ marginal.means for marginal in self.marginals})

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        chain, states = take(self.parameters, 0), np.empty(n_rows, np.int64)
        walk(chain.startprob.cumsum(), chain.transmat.cumsum(axis=1), rng.random(n_rows), states)
        within = (rng.random((n_rows, 1)) > chain.mixing.cumsum(axis=1)[states, :-1]).sum(axis=1)
        return self._drawn_rows(states * self.model.n_mix + within, rng), states

    def _forward(self, block: Block, first: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The filtered log probabilities, and each row's log density without `log_base`."""
        return filter_in_logs(
            self.model.log_densities(self.parameters, block),
            self.parameters.startprob[0] if first is None else first,
            self.parameters.transmat[0],
            sequence_bounds(block),
        )

    def _row_scores(self, block: Block) -> np.ndarray:
        return self._forward(block)[1] + self.model.emissions.log_base(block)

    def _assignment(self, block: Block) -> np.ndarray:
        path = self.path(block)
        chances = self.model.responsibilities(self.parameters, block)[path, np.arange(block.n_rows)]
        return np.array([path, chances, self._row_scores(block)]).T
