"""A fitted mixture."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latentia.core.block import Block, join
from latentia.core.threads import serial_blas
from latentia.inputs.opening import Input
from latentia.models.dependence import solved
from latentia.models.emissions import Plan
from latentia.models.fitted.base import FittedModel
from latentia.models.mixture import MixtureModel, MixtureParameters, most_probable, probabilities

_MOST_PLANS = 8  # One for each pattern of columns with blanks.


@dataclass(frozen=True, eq=False)
class FittedMixture(FittedModel):
    model: MixtureModel
    parameters: MixtureParameters

    @property
    def shares(self) -> np.ndarray:
        weights = self.model.weighting.proportions(self.parameters.weights[0])
        return weights / weights.sum()

    @cached_property
    def predictive(self) -> "FittedMixture":
        model, parameters = self.model.predictive(self.parameters)
        return self if model is self.model else replace(self, model=model, parameters=parameters)

    def predict(self, source: Input) -> np.ndarray:
        return self.per_row(source, lambda block: most_probable(self.plan(block), block), (), np.int64)

    def predict_proba(self, source: Input) -> np.ndarray:
        return self.per_row(source, lambda block: self.responsibilities(block).T, (self.n_components,), float)

    def score_samples(self, source: Input) -> np.ndarray:
        return self.per_row(source, self._row_scores, (), float)

    def log_likelihood(self, source: Input) -> tuple[float, float]:
        return self.total(source, lambda block: float(self._row_scores(block) @ block.row_weights))

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        components = rng.choice(self.n_components, n_rows, p=self.shares)
        return self._drawn_rows(components, rng), components

    def responsibilities(self, block: Block) -> np.ndarray:
        """(K, rows)."""
        return probabilities(self.plan(block), block)

    def incomplete_rows(self, source: Input) -> Block:
        """The rows that have a missing cell."""

        def incomplete(block: Block) -> Block:
            values = block.all_columns()
            return replace(block, values=values).take(np.isnan(values).any(axis=0))

        return join(self.blocks(source, solving=False).collect(incomplete))

    def filled(self, block: Block, rng: np.random.Generator | None = None) -> np.ndarray:
        """The block's values with best guesses in the missing cells, or with `rng`, random draws."""
        if not block.n_rows:
            return block.values
        block = solved(self.dependences, block)
        with serial_blas():
            shares = self.responsibilities(block)
            if rng is None:
                return self.filled_by(block, lambda family, own: family.guess(own, block, shares))
            components = (rng.random(block.n_rows) > shares.cumsum(axis=0)[:-1]).sum(axis=0)
            return self.filled_by(block, lambda family, own: family.draw(own, block, components, rng))

    def plan(self, block: Block) -> Plan:
        """Kept, since making one costs more than applying it to a few rows."""
        missing = block.missing_columns()
        if (plan := self._plans.get(missing.tobytes())) is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[missing.tobytes()] = self.model.plan(self.parameters, missing)
        return plan

    @cached_property
    def _plans(self) -> dict[bytes, Plan]:
        return {}

    def _row_scores(self, block: Block) -> np.ndarray:
        return self.model.row_scores(self.predictive.plan(block), block)

    def _verdict(self, block: Block) -> np.ndarray:
        shares = self.responsibilities(block)
        return np.array([shares.argmax(axis=0), shares.max(axis=0), self._row_scores(block)]).T
