"""The finite mixture: rows are independent, and a softmax turns log densities into weights."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from latentia.backends.base import Backend, Densities, OwnBlock, Totals
from latentia.backends.numba import backend as host
from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.families.capabilities import Discrete
from latentia.families.regression.newton import NormalEquations
from latentia.models.emissions import ByFamily
from latentia.models.latents.partitioned import PartitionModel
from latentia.models.weights import Proportions


@dataclass(frozen=True)
class MixtureParameters:
    weights: np.ndarray  # (R, K)
    emissions: ByFamily
    weight_coefficients: np.ndarray | None = None  # (R, K, 1 + covariates)


@dataclass(frozen=True)
class MixtureStatistics:
    counts: np.ndarray  # (R, K)
    squares: np.ndarray  # (R, K)
    emissions: ByFamily
    members: np.ndarray | None = None  # (R, K): the weight of each component's groups
    logit: NormalEquations | None = None  # Of the shares.


@dataclass(frozen=True, eq=False)
class MixtureModel(PartitionModel[MixtureParameters, MixtureStatistics]):
    statistics_type = MixtureStatistics

    weighting: Proportions = field(default_factory=Proportions)

    def log_weights(self, parameters: MixtureParameters) -> np.ndarray:
        return self.weighting.log_weights(parameters.weights)

    def expect_block(
        self, parameters: MixtureParameters, densities: Densities, backend: Backend[OwnBlock], block: OwnBlock
    ) -> tuple[Totals, tuple[()]]:
        return backend.mixture_pass(block, densities), ()

    def maximize_structure(
        self, statistics: MixtureStatistics, previous: MixtureParameters
    ) -> dict[str, np.ndarray]:
        return {"weights": self.weighting.maximize(statistics.counts)}

    def structure_log_prior(self, parameters: MixtureParameters) -> np.ndarray | float:
        return self.weighting.log_prior(parameters.weights)

    @property
    def structure_domains(self) -> dict[str, Domain]:
        return {"weights": self.weighting.domain(self.n_components)}

    def from_partition(
        self, block: Block, weights: np.ndarray, rng: np.random.Generator
    ) -> MixtureParameters:
        shares = self.starting_weights(block, weights.sum(axis=-1))
        return MixtureParameters(shares, self.emissions.start(block, weights))

    def starting_weights(self, block: Block, counts: np.ndarray) -> np.ndarray:
        """For parts of a block that hold `counts` (R, K). None is left at zero."""
        counts = counts + 0.1 * self.row_weight
        return self.weighting.maximize(
            counts * (block.row_weights.sum() / counts.sum(axis=-1, keepdims=True))
        )

    def responsibilities(self, parameters: MixtureParameters, block: Block) -> np.ndarray:
        return self.posteriors(parameters, self.densities(parameters, block.missing_columns()), block)

    @property
    def is_plain_mixture(self) -> bool:
        return not self.emissions.line_size

    def posteriors(self, parameters: MixtureParameters, densities: Densities, block: Block) -> np.ndarray:
        """`responsibilities`, from `densities` that serve many blocks."""
        return host.responsibilities(block, densities)

    def most_probable(self, parameters: MixtureParameters, densities: Densities, block: Block) -> np.ndarray:
        return host.most_probable(block, densities)

    def log_priors(self, parameters: MixtureParameters, block: Block) -> np.ndarray:
        return self.log_weights(parameters).T

    def log_densities(self, parameters: MixtureParameters, block: Block) -> np.ndarray:
        no_weights = np.zeros((1, self.n_components))
        densities = self.emissions.densities(parameters.emissions, block.missing_columns(), no_weights)
        return host.evaluate(block, densities)[0][0]

    def row_scores(self, parameters: MixtureParameters, densities: Densities, block: Block) -> np.ndarray:
        """Each row's log density."""
        return host.log_marginals(block, densities) + self.emissions.log_base(block)

    def log_likelihood(self, parameters: MixtureParameters, block: Block) -> float:
        densities = self.densities(parameters, block.missing_columns())
        return float(self.row_scores(parameters, densities, block) @ block.row_weights)

    def best_joint(self, parameters: MixtureParameters, block: Block) -> float:
        joint = host.evaluate(block, self.densities(parameters, block.missing_columns()))[0][0]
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
        discrete = self.emissions.having(Discrete)
        if is_labelled or len(discrete) < len(self.emissions.families):
            return remarks
        n_outcomes = np.prod([min(family.n_outcomes(), 1e12) for family in discrete[:20]])
        if (n_parameters := self.n_parameters(parameters)) >= n_outcomes:
            remarks.append(
                f"The model is not identifiable: it has {n_parameters} free parameters, but only "
                f"{n_outcomes:.0f} different rows are possible, so many answers fit equally well."
            )
        return remarks

    def parameters_of(self, parameters: MixtureParameters, components: np.ndarray) -> MixtureParameters:
        emissions = self.emissions.of_components(parameters.emissions, components, self.n_components)
        return MixtureParameters(parameters.weights.take(components, axis=1), emissions)

    def reordered(self, statistics: MixtureStatistics, order: np.ndarray) -> MixtureStatistics:
        emissions = self.emissions.of_components(statistics.emissions, order, self.n_components)
        return MixtureStatistics(
            statistics.counts.take(order, axis=1), statistics.squares.take(order, axis=1), emissions
        )

    def pruned(self, parameters: MixtureParameters, components: np.ndarray) -> tuple[Self, MixtureParameters]:
        chosen = self.parameters_of(parameters, components)
        prior_counts = np.broadcast_to(self.weighting.prior_counts, self.n_components)[components]
        model = replace(self, n_components=len(components), weighting=Proportions(prior_counts), given={})
        return model, replace(chosen, weights=chosen.weights / chosen.weights.sum())

    def resized(self, n_components: int) -> Self:
        weighting = replace(self.weighting, prior_counts=float(np.min(self.weighting.prior_counts)))
        return replace(self, n_components=n_components, weighting=weighting, given={})
