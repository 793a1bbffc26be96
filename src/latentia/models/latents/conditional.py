"""Mixtures whose shares depend on covariates, or whose rows come in groups that share a component."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latentia.backends.base import Backend, Densities, Totals
from latentia.backends.numba import backend as host
from latentia.backends.numba.softmax import softmax
from latentia.core.block import Block, cumulative_within
from latentia.core.domains import Domain
from latentia.core.trees import ArrayTree
from latentia.families.regression.logit import Logit
from latentia.families.regression.newton import NormalEquations
from latentia.inputs.schema import Schema
from latentia.models.latents.mixture import MixtureModel, MixtureParameters, MixtureStatistics
from latentia.models.latents.partitioned import Common, undetermined_note
from latentia.models.starts.partitions import Geometry
from latentia.models.weights import Proportions


@dataclass(frozen=True, eq=False)
class ConditionalMixture(MixtureModel):
    """A member is a group, between a block's bounds, or else a row.

    With a `logit`, the weights are only its average, which serves members that lack a covariate.
    """

    logit: Logit | None = None

    @property
    def is_plain_mixture(self) -> bool:
        return False

    # EM

    def log_weights(self, parameters: MixtureParameters) -> np.ndarray:
        """The shares count once for each member, not for each row."""
        return np.zeros_like(parameters.weights)

    def expect_block(  # type: ignore[override]
        self, parameters: MixtureParameters, densities: Densities, backend: Backend[Block], block: Block
    ) -> tuple[Totals, tuple[np.ndarray, NormalEquations | None]]:
        members, coefficients = _members(block), parameters.weight_coefficients
        shares = self._shares(parameters, members)
        if block.bounds is None:
            totals, weights = host.pass_with_shares(block, densities, shares)
        else:
            log_densities, summed = host.evaluate(block, densities)
            weights = self._joint(shares, log_densities, block)
            log_likelihood = softmax(weights, members.weights)
            totals = summed(_by_row(weights, block))._replace(log_likelihood=log_likelihood)
        equations = None
        if self.logit and coefficients is not None:
            equations = self.logit.equations(coefficients, members, shares, weights)
        return totals, (weights.sum(axis=-1), equations)

    def statistics_of(self, densities: Densities, totals: Totals, *own: ArrayTree) -> MixtureStatistics:
        members, equations = own
        return replace(super().statistics_of(densities, totals), members=members, logit=equations)  # type: ignore[arg-type]

    def maximize_structure(
        self, statistics: MixtureStatistics, previous: MixtureParameters
    ) -> dict[str, np.ndarray]:
        assert statistics.members is not None
        found = {"weights": self.weighting.maximize(statistics.members)}
        if self.logit and statistics.logit and previous.weight_coefficients is not None:
            found["weight_coefficients"] = self.logit.maximize(statistics.logit, previous.weight_coefficients)
        return found

    def structure_log_prior(self, parameters: MixtureParameters) -> np.ndarray | float:
        if self.logit and parameters.weight_coefficients is not None:
            return self.logit.log_prior(parameters.weight_coefficients)
        return super().structure_log_prior(parameters)

    @property
    def structure_domains(self) -> dict[str, Domain]:
        own = {"weight_coefficients": self.logit.design.domain((self.n_components,))} if self.logit else {}
        return super().structure_domains | own

    def non_negative(self, statistics: MixtureStatistics) -> ArrayTree:
        flags = super().non_negative(replace(statistics, logit=None))
        return replace(flags, logit=statistics.logit and NormalEquations.non_negative())  # type: ignore[type-var]

    # Starts

    def from_partition(
        self, block: Block, weights: np.ndarray, rng: np.random.Generator
    ) -> MixtureParameters:
        members = _members(block)
        if block.bounds is not None:  # A group goes where its rows went, even if only one of them was placed.
            weights = _by_member(weights, block)
            weights *= members.row_weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        return MixtureParameters(
            self.starting_weights(members, weights.sum(axis=-1)),
            self.emissions.start(block, _by_row(weights, block)),
            self.logit.start(members, weights) if self.logit else None,
        )

    def geometry(self, block: Block) -> Geometry:
        rows = super().geometry(block)
        if block.bounds is None:
            return rows
        sizes = np.diff(block.bounds)
        return block.remember(
            "groups", lambda: replace(rows, points=_by_row(_by_member(rows.points, block) / sizes, block))
        )

    # One run's answers

    def posteriors(self, parameters: MixtureParameters, densities: Densities, block: Block) -> np.ndarray:
        joint = self._joint(
            self._shares(parameters, _members(block)), host.evaluate(block, densities)[0], block
        )
        softmax(joint)
        return _by_row(joint[0], block)

    def most_probable(self, parameters: MixtureParameters, densities: Densities, block: Block) -> np.ndarray:
        return self.posteriors(parameters, densities, block).argmax(axis=0)

    def row_scores(self, parameters: MixtureParameters, densities: Densities, block: Block) -> np.ndarray:
        """In a group, given its earlier rows. A member that lacks a covariate takes no part."""
        log_densities, log_shares = host.evaluate(block, densities)[0][0], self._log_shares(parameters, block)
        if block.bounds is None:
            scores = np.logaddexp.reduce(log_shares + log_densities)
        else:
            so_far = np.logaddexp.reduce(log_shares + cumulative_within(log_densities, block.bounds))
            scores = np.diff(so_far, prepend=0)
            scores[block.bounds[:-1]] = so_far[block.bounds[:-1]]
        scores += self.emissions.log_base(block)
        return scores * self.logit.design.is_complete(block) if self.logit else scores

    def log_priors(self, parameters: MixtureParameters, block: Block) -> np.ndarray:
        """In a group, given its other rows."""
        own = self.log_densities(parameters, block)
        return self._log_shares(parameters, block) + (_by_row(_by_member(own, block), block) - own)

    def best_joint(self, parameters: MixtureParameters, block: Block) -> float:
        members, log_densities = _members(block), self.log_densities(parameters, block)[None]
        joint = self._joint(self._shares(parameters, members), log_densities, replace(block, labels=None))[0]
        return float(
            joint.max(axis=0) @ members.row_weights
            + np.sum(self.emissions.log_base(block) * block.row_weights)
        )

    def n_parameters(self, parameters: MixtureParameters) -> int:
        if not self.logit:
            return super().n_parameters(parameters)
        own = 0 if "weight_coefficients" in self.fixed else self.logit.n_parameters
        return own + self.emissions.count_parameters(parameters.emissions, self.n_components)

    def remarks(
        self,
        parameters: MixtureParameters,
        statistics: MixtureStatistics,
        n_distinct: float,
        is_labelled: bool,
    ) -> list[str]:
        # Covariates and repeated rows identify more than one row's outcomes do.
        remarks = super().remarks(parameters, statistics, n_distinct, is_labelled=True)
        if self.logit and statistics.logit and "weight_coefficients" not in self.fixed:
            flags = self.logit.undetermined(statistics.logit, self.row_weight)[0]
            remarks += undetermined_note("the shares", self.logit.design, flags)
        return remarks

    # Components

    def parameters_of(self, parameters: MixtureParameters, components: np.ndarray) -> MixtureParameters:
        chosen = super().parameters_of(parameters, components)
        if parameters.weight_coefficients is None:
            return chosen
        coefficients = parameters.weight_coefficients.take(components, axis=1)
        return replace(chosen, weight_coefficients=coefficients - coefficients[:, :1])

    def reordered(self, statistics: MixtureStatistics, order: np.ndarray) -> MixtureStatistics:
        assert statistics.members is not None
        equations = self.logit.reordered(statistics.logit, order) if self.logit and statistics.logit else None
        return replace(
            super().reordered(statistics, order),
            members=statistics.members.take(order, axis=1),
            logit=equations,
        )

    def pruned(self, parameters: MixtureParameters, components: np.ndarray) -> tuple[Self, MixtureParameters]:
        model, chosen = super().pruned(parameters, components)
        return model._with_own_logit(), chosen

    def resized(self, n_components: int) -> Self:
        return super().resized(n_components)._with_own_logit()

    def _with_own_logit(self) -> Self:
        allowed, counts = np.ones(self.n_components, bool), self.weighting.prior_counts
        return replace(self, logit=self.logit and replace(self.logit, allowed=allowed, prior_counts=counts))

    def _shares(self, parameters: MixtureParameters, members: Block) -> np.ndarray:
        """(R, K, members), or (R, K, 1) without covariates."""
        if not self.logit or parameters.weight_coefficients is None:
            return parameters.weights[..., None]
        shares = self.logit.chances(parameters.weight_coefficients, members)
        if not (is_complete := self.logit.design.is_complete(members)).all():
            shares[..., ~is_complete] = parameters.weights[..., None]
        return shares

    def _log_shares(self, parameters: MixtureParameters, block: Block) -> np.ndarray:
        """One run's, for each row."""
        return np.log(self._shares(parameters, block)[0] + 1e-300)

    def _joint(self, shares: np.ndarray, log_densities: np.ndarray, block: Block) -> np.ndarray:
        """(R, K, members). It may overwrite `log_densities`."""
        if block.labels is not None:
            log_densities += host.label_mask(block.labels, self.n_components)
        joint = _by_member(log_densities, block)
        joint += np.log(shares + 1e-300)
        return joint


def mixture_for(schema: Schema, weighting: Proportions, precision: float, common: Common) -> MixtureModel:
    """`precision` is that of the prior on the covariates' slopes."""
    if not (schema.covariates or schema.is_grouped):
        return MixtureModel(weighting=weighting, **common)
    allowed = np.ones(common["n_components"], bool)
    logit = (
        Logit(schema.covariates, allowed, precision, weighting.prior_counts) if schema.covariates else None
    )
    return ConditionalMixture(weighting=weighting, logit=logit, **common)


def _members(block: Block) -> Block:
    """A group's first row has its covariates and its weight."""
    bounds = block.bounds
    return block if bounds is None else block.remember("members", lambda: block.take(bounds[:-1]))


def _by_member(by_row: np.ndarray, block: Block) -> np.ndarray:
    return by_row if block.bounds is None else np.add.reduceat(by_row, block.bounds[:-1], axis=-1)


def _by_row(by_member: np.ndarray, block: Block) -> np.ndarray:
    return by_member if block.bounds is None else np.repeat(by_member, np.diff(block.bounds), axis=-1)
