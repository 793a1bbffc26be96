"""Successes out of a number of trials. A yes/no column is one trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from latentia.backends.features import Feature, value
from latentia.core.arguments import stored
from latentia.core.block import Block, Values
from latentia.core.domains import Domain, chances
from latentia.core.errors import InputError
from latentia.core.levels import Level
from latentia.families import boundary, counting
from latentia.families.base import Marginal
from latentia.families.capabilities import Bounded, Counting, Discrete
from latentia.families.columns import Role
from latentia.families.linear import PROBABILITY_FLOOR, LinearFamily, halves
from latentia.families.priors import Dirichlet


@dataclass(frozen=True)
class Probabilities:
    probabilities: np.ndarray  # (R, K, C), or (R, K, all columns' levels)


@stored
@dataclass(frozen=True, eq=False)
class Binomial(
    LinearFamily[Probabilities],
    Discrete[Probabilities, np.ndarray],
    Bounded[Probabilities, np.ndarray],
    Counting[Probabilities, np.ndarray],
):
    """Independent counts of successes.

    The parameter is `probabilities`, of shape (n_components, n_columns). The prior is `Dirichlet([no,
    yes])`.

    Parameters
    ----------
    trials : int or str
        The number of trials in every row, or the name of a column that holds each row's. It must be
        given.

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Binomial
    >>> model = latentia.Mixture(1, Binomial(trials=10)).fit([[1], [2], [6]])
    >>> model.probabilities_.round(2).tolist()
    [[0.3]]
    """

    name = "binomial"
    parameter_type = Probabilities
    support = "whole numbers from 0 to the number of trials"

    trials: int | str | None = None

    @property
    def inputs(self) -> Mapping[Role, list[str]]:
        return {Role.EXPOSURE: [self.trials]} if isinstance(self.trials, str) else {}

    def outside_support(self, values: np.ndarray, inputs: Mapping[Role, np.ndarray]) -> np.ndarray | None:
        if self.trials is None:
            raise InputError(
                'The binomial family needs its trials: use Binomial(trials=10) or Binomial(trials="column")'
            )
        invalid = values > inputs.get(Role.EXPOSURE, self._fixed_trials)
        for counts in (values, *inputs.values()):
            if (fractional := counting.not_counts(counts)) is not None:
                invalid |= fractional
        return invalid

    def features(self) -> list[Feature]:
        return [value(column) for column in self.columns.index] + counting.opportunities(self.columns)

    def coefficients(self, parameters: Probabilities) -> np.ndarray:
        chance = np.clip(parameters.probabilities, PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
        failure = np.log1p(-chance)
        return np.concatenate([np.log(chance) - failure, failure * self._fixed_trials], axis=-1)

    def reduce(self, sums: np.ndarray) -> np.ndarray:
        successes, trials = halves(sums)
        return np.concatenate([successes, np.maximum(trials * self._fixed_trials - successes, 0)], axis=-1)

    def estimate(self, sums: np.ndarray, previous: Probabilities | None) -> Probabilities:
        successes, failures = halves(sums)
        chance = np.clip(successes / (successes + failures), PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
        return Probabilities(self._held("probabilities", chance, previous))

    def sums_of_prior(self, prior: object) -> np.ndarray:
        if not isinstance(prior, Dirichlet):
            return super().sums_of_prior(prior)
        failures, successes = prior.pseudo_counts((2,))
        return np.repeat([successes, (successes + failures) / self._fixed_trials], len(self.columns))

    def log_base(self, block: Block) -> np.ndarray | float:
        if self.trials == 1:
            return 0.0
        successes, trials = block.columns(self.columns.index), self.amounts(block)
        ways = (
            counting.log_factorial(trials)
            - counting.log_factorial(successes)
            - counting.log_factorial(trials - successes)
        )
        return ways.sum(axis=0, where=~np.isnan(successes))

    def domains(self, parameters: Probabilities, n_components: int) -> dict[str, Domain]:
        return {"probabilities": chances((n_components, len(self.columns)))}

    def lifted(self, previous: Probabilities, parameters: Probabilities, rows: np.ndarray) -> Probabilities:
        before, after = previous.probabilities, parameters.probabilities
        exposure = self.columns.exposure
        trials = rows * (exposure.typical if exposure else self._fixed_trials)
        more_failures = boundary.lifted(1 - before, 1 - after, trials) - (1 - after)
        return Probabilities(boundary.lifted(before, after, trials) - more_failures)

    def n_outcomes(self) -> float:
        return np.inf if self.inputs else float(self._fixed_trials + 1) ** min(len(self.columns), 30)

    def marginals(self, parameters: Probabilities, n_components: int) -> list[Marginal]:
        levels = [levels[1] if levels else "" for levels in self.columns.levels]
        return [
            Marginal(name, chance, np.sqrt(chance * (1 - chance) / self._fixed_trials), level)
            for name, level, chance in zip(
                self.columns.names, levels, parameters.probabilities.T, strict=True
            )
        ]

    def draw(
        self, parameters: Probabilities, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.binomial(self.amounts(block).astype(np.int64), parameters.probabilities[components].T)

    def impute(self, parameters: Probabilities, block: Block, responsibilities: np.ndarray) -> np.ndarray:
        return np.rint(parameters.probabilities.T @ responsibilities * self.amounts(block))

    def embed(self, block: Block) -> Values:
        return counting.root_embedding(block, self.columns)

    @property
    def _fixed_trials(self) -> int:
        return 1 if isinstance(self.trials, str) or self.trials is None else self.trials

    def amounts(self, block: Block) -> np.ndarray:
        return counting.amounts(block, self.columns, self._fixed_trials)


@stored
@dataclass(frozen=True, eq=False)
class Bernoulli(Binomial):
    """Independent yes/no columns: 0 and 1, booleans, or any two words.

    The parameter is `probabilities`, of shape (n_components, n_columns). The prior is `Dirichlet([no,
    yes])`.

    Parameters
    ----------
    levels : pair, optional
        What stands for no and for yes, such as (1, 2).

    Examples
    --------
    >>> import latentia
    >>> from latentia.families import Bernoulli
    >>> model = latentia.Mixture(1, Bernoulli()).fit([[1], [0], [1], [1]])
    >>> model.probabilities_.round(2).tolist()
    [[0.75]]
    """

    name = "bernoulli"
    support = "only 0 and 1 (for other levels use the categorical family)"

    trials: int = field(default=1, init=False, repr=False)
    levels: Sequence[Level] | None = None
