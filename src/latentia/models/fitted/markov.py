"""A fitted hidden Markov model."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from latentia.core.block import Block
from latentia.core.trees import take
from latentia.inputs.opening import Input
from latentia.kernels.log_chains import filter_in_logs, walk
from latentia.models.fitted.base import FittedModel
from latentia.models.hmm import ChainParameters, HiddenMarkovModel, sequence_bounds


class Forecast(NamedTuple):
    """What `HMM.forecast` expects of the steps after each sequence's end.

    Attributes
    ----------
    states : ndarray of shape (n_sequences, n_steps, n_components)
        Each state's probability.
    means : dict of ndarrays of shape (n_sequences, n_steps)
        Each column's mean, or under "column = level" that level's probability.
    """

    states: np.ndarray
    means: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class FittedChain(FittedModel):
    model: HiddenMarkovModel
    parameters: ChainParameters
    counts: np.ndarray = field(kw_only=True)  # The training rows in each state, or in each of its components.

    @property
    def shares(self) -> np.ndarray:
        counts = self.counts.reshape(self.n_components, -1).sum(axis=1)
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
        return Forecast(states, {trait.label: states @ trait.means for trait in self.traits})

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

    def _verdict(self, block: Block) -> np.ndarray:
        path = self.path(block)
        chances = self.model.responsibilities(self.parameters, block)[path, np.arange(block.n_rows)]
        return np.array([path, chances, self._row_scores(block)]).T
