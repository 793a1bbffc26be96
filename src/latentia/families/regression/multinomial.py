"""Multinomial logistic regression of categorical columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from latentia.backends.base import Collector, General
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.core.trees import ArrayTree
from latentia.families.base import Marginal
from latentia.families.binomial import Probabilities
from latentia.families.capabilities import Newtonian
from latentia.families.regression.base import Equation, Regression
from latentia.families.regression.logit import Logit
from latentia.families.regression.newton import NormalEquations
from latentia.families.wrappers.columnwise import Arrays

#: An entry for each column.
Statistics: TypeAlias = tuple[NormalEquations, ...]


@stored
@dataclass(frozen=True, eq=False)
class MultinomialRegression(Regression[Arrays, Statistics], Newtonian[Arrays, Statistics]):
    """The `coefficients` (R, K, levels, 1 + P) list the first column's levels, then the next's."""

    parameter_type = dict
    coded = True

    def density(self, parameters: Arrays, missing: bool) -> General:
        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            parts = [
                (logit, own, logit.chances(own, block), is_level)
                for (logit, own), is_level in zip(
                    self._each(parameters), self._indicators(block), strict=True
                )
            ]
            log_density = np.zeros((*parameters["coefficients"].shape[:2], block.n_rows))
            for _, _, chances, is_level in parts:
                log_density += np.log((chances * is_level).sum(axis=-2) + ~is_level.any(axis=0) + 1e-300)
            return log_density, lambda weights: tuple(
                logit.equations(own, block, chances, weights[:, :, None] * is_level)
                for logit, own, chances, is_level in parts
            )

        return evaluate

    def maximize(self, statistics: Statistics, previous: Arrays) -> Arrays:
        if "coefficients" in self.fixed:
            return previous
        pairs = zip(self._each(previous), statistics, strict=True)
        return _joined([logit.maximize(equations, own) for (logit, own), equations in pairs])

    def start(self, block: Block, weights: np.ndarray) -> Arrays:
        pairs = zip(self._logits, self._indicators(block), strict=True)
        return _joined([logit.start(block, weights[:, :, None] * is_level) for logit, is_level in pairs])

    def non_negative(self, statistics: Statistics) -> ArrayTree:
        return tuple(NormalEquations.non_negative() for _ in statistics)

    def log_prior(self, parameters: Arrays) -> np.ndarray | float:
        return sum([logit.log_prior(own) for logit, own in self._each(parameters)], 0.0)

    def equations(self, parameters: Arrays, labels: Mapping[str, str]) -> list[Equation]:
        return [
            Equation(name, f"log odds of {name} = {level}, against {levels[0]}", own[:, code])
            for name, levels, (_, own) in zip(
                self.columns.names, self.columns.levels, self._each(parameters), strict=True
            )
            if levels
            for code, level in enumerate(levels[1:], 1)
        ]

    def marginals(self, parameters: Arrays, n_components: int) -> list[Marginal]:
        logs = [logit.average_log_chances(own) for logit, own in self._each(parameters)]
        return self.family.marginals(Probabilities(np.exp(np.hstack(logs))), n_components)

    def conditional_means(self, parameters: Arrays, block: Block, column: int) -> np.ndarray:
        logit, own = self._each(parameters)[column]
        return logit.chances(own, block).swapaxes(0, 1)

    def draw(
        self, parameters: Arrays, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        rows = np.arange(block.n_rows)
        chances = [logit.chances(own, block)[components, :, rows] for logit, own in self._each(parameters)]
        return self.family.draw(Probabilities(np.hstack(chances)), block, rows, rng)

    def domains(self, parameters: Arrays, n_components: int) -> dict[str, Domain]:
        return {"coefficients": self.design.domain((n_components, int(self._ends[-1])))}

    def count_parameters(self, parameters: Arrays, n_components: int) -> dict[str, int]:
        return {"coefficients": n_components * sum(logit.n_parameters for logit in self._logits)}

    def undetermined(self, statistics: Statistics, row_weight: float) -> np.ndarray:
        pairs = zip(self._logits, statistics, strict=True)
        return np.any([logit.undetermined(equations, row_weight) for logit, equations in pairs], axis=0)

    def _each(self, parameters: Arrays) -> list[tuple[Logit, np.ndarray]]:
        return list(
            zip(self._logits, np.split(parameters["coefficients"], self._ends[:-1], axis=-2), strict=True)
        )

    def _indicators(self, block: Block) -> Iterator[np.ndarray]:
        """Each column's (levels, rows). A row that takes no part has none."""
        for logit, codes in zip(self._logits, block.columns(self.columns.index), strict=True):
            yield (codes == np.arange(len(logit.allowed))[:, None]) & self.design.is_complete(block)

    @cached_property
    def _logits(self) -> list[Logit]:
        return [
            Logit(self.design, np.ones(len(own or ()), bool), self.precision) for own in self.columns.levels
        ]

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.cumsum([len(logit.allowed) for logit in self._logits])


def _joined(by_column: list[np.ndarray]) -> Arrays:
    return {"coefficients": np.concatenate(by_column, axis=-2)}
