"""The finite mixture: rows are independent, and a softmax turns log densities into weights."""

from dataclasses import dataclass, field, replace
from functools import partial, singledispatch
from typing import Any, Self

import numpy as np

from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.core.statistics import merge
from latentia.core.storage import stored
from latentia.core.trees import Tree, map_leaves
from latentia.kernels.softmax import Totals, softmax_pass
from latentia.models.emissions import Parameters, Plan, Statistics
from latentia.models.latent import LatentModel, label_mask
from latentia.models.weights import Proportions
from latentia.sources.base import Dataset


@stored
@dataclass(frozen=True)
class MixtureParameters:
    weights: np.ndarray  # (R, K)
    emissions: Parameters


@stored
@dataclass(frozen=True)
class MixtureStatistics:
    counts: np.ndarray  # (R, K)
    squares: np.ndarray  # (R, K)
    emissions: Statistics


@stored
@dataclass(frozen=True, eq=False)
class MixtureModel(LatentModel[MixtureParameters, MixtureStatistics]):
    weighting: Proportions = field(default_factory=Proportions)

    def expect(self, parameters: MixtureParameters, data: Dataset) -> tuple[np.ndarray, MixtureStatistics]:
        plan = self.plan(parameters, data.missing)
        totals, general = data.blocks.fold(partial(expect_block, plan=plan), merge)
        log_prior = self.weighting.log_prior(parameters.weights) + self.emissions.log_prior(
            parameters.emissions
        )
        objective = totals.log_likelihood + (self.emissions.total_log_base(data) + log_prior)
        return objective, MixtureStatistics(
            totals.sums[..., 0], totals.squares, plan.statistics(totals.sums, general)
        )

    def maximize(self, statistics: MixtureStatistics, previous: MixtureParameters) -> MixtureParameters:
        weights = previous.weights if "weights" in self.fixed else self.weighting.maximize(statistics.counts)
        return MixtureParameters(weights, self.emissions.maximize(statistics.emissions, previous.emissions))

    def from_partition(
        self, block: Block, weights: np.ndarray, rng: np.random.Generator
    ) -> MixtureParameters:
        return MixtureParameters(
            self.starting_weights(block, weights.sum(axis=-1)), self.emissions.start(block, weights)
        )

    def starting_weights(self, block: Block, counts: np.ndarray) -> np.ndarray:
        """For parts of a block that hold `counts` (R, K). None is left at zero."""
        counts = counts + 0.1 * self.row_weight
        return self.weighting.maximize(
            counts * (block.row_weights.sum() / counts.sum(axis=-1, keepdims=True))
        )

    def plan(self, parameters: MixtureParameters, missing: np.ndarray) -> Plan:
        return self.emissions.plan(
            parameters.emissions, missing, self.weighting.log_weights(parameters.weights)
        )

    def responsibilities(self, parameters: MixtureParameters, block: Block) -> np.ndarray:
        return probabilities(self.plan(parameters, block.missing_columns()), block)

    def log_densities(self, parameters: MixtureParameters, block: Block) -> np.ndarray:
        plan = self.emissions.plan(
            parameters.emissions, block.missing_columns(), np.zeros((1, self.n_components))
        )
        return plan.log_densities(block)[0][0]

    def row_scores(self, plan: Plan, block: Block) -> np.ndarray:
        """Each row's log density."""
        scores = np.empty((1, block.n_rows))
        softmax_pass(
            block.values, plan.program, plan.coefficients, shared=plan.general(block)[0], log_density=scores
        )
        return scores[0] + self.emissions.log_base(block)

    def log_likelihood(self, parameters: MixtureParameters, block: Block) -> float:
        return float(
            self.row_scores(self.plan(parameters, block.missing_columns()), block) @ block.row_weights
        )

    def best_joint(self, parameters: MixtureParameters, block: Block) -> float:
        joint = self.plan(parameters, block.missing_columns()).log_densities(block)[0][0]
        return float((joint.max(axis=0) + self.emissions.log_base(block)) @ block.row_weights)

    def n_parameters(self, parameters: MixtureParameters) -> int:
        free_weights = 0 if "weights" in self.fixed else self.n_components - 1
        return free_weights + self.emissions.count_parameters(parameters.emissions, self.n_components)

    def predictive(self, parameters: MixtureParameters) -> tuple["MixtureModel", MixtureParameters]:
        """The model and parameters that give a new row's density."""
        return self, parameters

    def remarks(
        self,
        parameters: MixtureParameters,
        statistics: MixtureStatistics,
        n_distinct: float,
        is_labelled: bool,
    ) -> list[str]:
        remarks = super().remarks(parameters, statistics, n_distinct, is_labelled)
        n_outcomes = np.prod([min(family.n_outcomes(), 1e12) for family in self.emissions.families][:20])
        if (n_parameters := self.n_parameters(parameters)) >= n_outcomes and not is_labelled:
            remarks.append(
                f"The model is not identifiable: it has {n_parameters} free parameters, but only "
                f"{n_outcomes:.0f} different rows are possible, so many answers fit equally well."
            )
        return remarks

    def select(self, parameters: MixtureParameters, components: np.ndarray) -> tuple[Self, MixtureParameters]:
        chosen = self.reordered(parameters, components)
        imagined = np.broadcast_to(self.weighting.imagined, self.n_components)[components]
        model = replace(self, n_components=len(components), weighting=Proportions(imagined), given={})
        return model, replace(chosen, weights=chosen.weights / chosen.weights.sum())

    def reordered(self, tree: Tree, components: np.ndarray) -> Tree:
        return map_leaves(lambda leaf: leaf.take(components, axis=1), tree)

    def domains(self, parameters: MixtureParameters) -> dict[str, Domain]:
        own = {"weights": self.weighting.domain(self.n_components)}
        return own | self.emissions.domains(parameters.emissions, self.n_components)

    def resized(self, n_components: int) -> Self:
        weighting = replace(self.weighting, imagined=float(np.min(self.weighting.imagined)))
        return replace(self, n_components=n_components, weighting=weighting, given={})


def probabilities(plan: Plan, block: Block) -> np.ndarray:
    """One run's responsibilities (K, rows)."""
    shared = _shared(plan, block)[0]
    shared = np.zeros((*plan.coefficients.shape[:2], block.n_rows)) if shared is None else shared
    softmax_pass(block.values, plan.program, plan.coefficients, shared=shared)
    return shared[0]


def most_probable(plan: Plan, block: Block) -> np.ndarray:
    labels = np.empty(block.n_rows, np.int64)
    softmax_pass(block.values, plan.program, plan.coefficients, shared=_shared(plan, block)[0], labels=labels)
    return labels


@singledispatch
def expect_block(block: Any, plan: Plan) -> tuple[Totals, Statistics]:
    shared, collect = _shared(plan, block)
    totals = softmax_pass(
        block.values, plan.program, plan.coefficients, block.weights, shared=shared, summing=True
    )
    return totals, collect(shared)


def _shared(plan: Plan, block: Block) -> tuple[np.ndarray | None, Any]:
    """The log densities that the fused kernel does not compute itself."""
    shared, collect = plan.general(block)
    if block.labels is not None:
        n_runs, n_components, _ = plan.coefficients.shape
        shared = label_mask(block, n_components) + (np.zeros((n_runs, 1, 1)) if shared is None else shared)
    return shared, collect
