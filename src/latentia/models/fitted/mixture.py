"""A fitted mixture."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latentia.backends.base import Densities
from latentia.core.archive import Document
from latentia.core.block import Block, join
from latentia.core.domains import non_negative
from latentia.core.section import Section
from latentia.core.threads import serial_blas
from latentia.families.gaussian.variational import VariationalGaussian
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.dependence import solved
from latentia.models.emissions import ByFamily
from latentia.models.fitted.table import FittedTableModel
from latentia.models.latents.conditional import ConditionalMixture, mixture_for
from latentia.models.latents.mixture import MixtureModel, MixtureParameters, MixtureStatistics
from latentia.models.latents.partitioned import Common
from latentia.models.latents.variational import VariationalMixture
from latentia.models.weights import POSTERIORS, Proportions

_MOST_KEPT = 8  # One for each pattern of columns with missing cells.


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedMixture(FittedTableModel[MixtureParameters, MixtureStatistics]):
    model: MixtureModel

    def _saved_structure(self) -> Document:
        weighting = self.model.weighting
        saved: Document = {"weighting": weighting.name, "prior_counts": weighting.prior_counts}
        logit = self.model.logit if isinstance(self.model, ConditionalMixture) else None
        return saved | {"slope_precision": logit.precision} if logit else saved

    @classmethod
    def _restored_structure(
        cls, saved: Section, common: Common, emissions: ByFamily, schema: Schema
    ) -> tuple[MixtureModel, MixtureParameters]:
        parameters = MixtureParameters(saved.section("parameters").numbers("weights")[None], emissions)
        kind = saved.choice("weighting", [Proportions.name, *POSTERIORS])
        if [isinstance(family, VariationalGaussian) for family in common["emissions"].families] == [True]:
            posterior = POSTERIORS[kind](saved.number("prior_counts", 1e-300))
            return VariationalMixture(weighting=posterior, **common), parameters
        shape = (common["n_components"],) if saved.numbers("prior_counts").ndim else ()
        weighting = Proportions(saved.array("prior_counts", non_negative(shape)))
        if not schema.covariates:
            return mixture_for(schema, weighting, 0.0, common), parameters
        coefficients = saved.section("parameters").numbers("weight_coefficients")[None]
        model = mixture_for(schema, weighting, saved.number("slope_precision", 0), common)
        return model, replace(parameters, weight_coefficients=coefficients)

    @property
    def shares(self) -> np.ndarray:
        weights = self.model.weighting.proportions(self.parameters.weights[0])
        return weights / weights.sum()

    @cached_property
    def predictive(self) -> Self:
        model, parameters = self.model.predictive(self.parameters)
        return self if model is self.model else replace(self, model=model, parameters=parameters)

    def predict(self, source: Input) -> np.ndarray:
        return self.per_row(
            source,
            lambda block: self._flagged(
                block, self.model.most_probable(self.parameters, self._densities(block), block)
            ),
            (),
            np.int64,
        )

    def predict_proba(self, source: Input) -> np.ndarray:
        return self.per_row(source, lambda block: self.responsibilities(block).T, (self.n_components,), float)

    def score_samples(self, source: Input) -> np.ndarray:
        return self.per_row(source, self._row_scores, (), float)

    def log_likelihood(self, source: Input) -> tuple[float, float]:
        return self.total(source, lambda block: float(self._row_scores(block) @ block.row_weights))

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        values, shares = self.typical_rows(n_rows), self.shares
        if self.schema.covariates:
            shares = self.chances(Block(values[:, :1].copy()))[:, 0]
        components = rng.choice(self.n_components, n_rows, p=shares)
        return self.drawn(values, components, rng), components

    def responsibilities(self, block: Block) -> np.ndarray:
        """(K, rows)."""
        return self.model.posteriors(self.parameters, self._densities(block), block)

    def chances(self, block: Block) -> np.ndarray:
        return self.responsibilities(block.blanked(self._modelled))

    def incomplete_rows(self, source: Input) -> Block:
        """The rows that have a missing cell."""
        return join(self.blocks(source, solving=False).collect(Block.incomplete))

    def filled(self, block: Block, rng: np.random.Generator | None = None) -> np.ndarray:
        """The block's values with best guesses in the missing cells, or with `rng`, random draws."""
        if not block.n_rows:
            return block.values
        block = solved(self.dependences, block)
        with serial_blas():
            shares = self.responsibilities(block)
            if rng is None:
                values = self.filled_by(block, lambda family, own: family.impute(own, block, shares))
                return self._with_hurdle_means(block, values, shares)
            components = (rng.random(block.n_rows) > shares.cumsum(axis=0)[:-1]).sum(axis=0)
            return self.filled_by(block, lambda family, own: family.draw(own, block, components, rng))

    def _with_hurdle_means(self, block: Block, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The likelier side of a hurdle would bias the fills, so they are the mean over both."""
        fields = self.schema.fields
        if hurdles := {own.name for own in fields if own.point is not None}:
            means = {
                own.column: own.means for own in self.model.marginals(self.parameters) if own.level is None
            }
            for slot, (own, cells) in enumerate(zip(fields, self.schema.decoded(block.values), strict=True)):
                if own.family and own.name in hurdles & means.keys():
                    values[slot] = np.where(np.isnan(cells), means[own.name] @ shares, cells)
        return values

    def _densities(self, block: Block) -> Densities:
        """Kept, since preparing them costs more than applying them to a few rows."""
        missing, kept = block.missing_columns(), self._kept_densities
        if (densities := kept.get(missing.tobytes())) is None:
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            densities = kept[missing.tobytes()] = self.model.densities(self.parameters, missing)
        return densities

    @cached_property
    def _kept_densities(self) -> dict[bytes, Densities]:
        return {}

    def _flagged(self, block: Block, components: np.ndarray) -> np.ndarray:
        """With -1 for a row that has no cell to go by."""
        if not isinstance(self.model, ConditionalMixture):
            components[block.blank_rows(self._modelled)] = -1
        return components

    @cached_property
    def _modelled(self) -> np.ndarray:
        return np.concatenate([family.columns.index for family in self.families])

    def _row_scores(self, block: Block) -> np.ndarray:
        return self.model.row_scores(self.parameters, self.predictive._densities(block), block)

    def _assignment(self, block: Block) -> np.ndarray:
        shares = self.responsibilities(block)
        return np.array(
            [self._flagged(block, shares.argmax(axis=0)), shares.max(axis=0), self._row_scores(block)]
        ).T
