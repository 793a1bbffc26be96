"""The variational mixture: the same loop and kernel, on posterior parameters."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.core.block import Block
from latentia.families.gaussian.variational import VariationalGaussian
from latentia.models.degeneracy import Flaws
from latentia.models.emissions import Emissions
from latentia.models.latents.mixture import MixtureModel, MixtureParameters, MixtureStatistics
from latentia.models.starts import partitions


@dataclass(frozen=True, eq=False)
class VariationalMixture(MixtureModel):
    """An empty component is no flaw here. The search has to find out how many should be empty."""

    def initialize(self, data: Dataset, rng: np.random.Generator, n_runs: int) -> MixtureParameters:
        sizes = np.rint(np.linspace(self.n_components, 1, n_runs, endpoint=False)).astype(int)
        geometry = self.geometry(data.block)
        parts = (next(partitions.varied(geometry, size, 1, rng, self.start_kind)) for size in sizes)
        return self.start(data, (self._padded(part) for part in parts), rng)

    def rearrange(
        self, parameters: MixtureParameters, data: Dataset, rng: np.random.Generator, n_runs: int
    ) -> MixtureParameters:
        optimum = self.optimum(parameters, data.block).occupied()
        size = len(optimum.shares)
        parts = chain(
            [optimum.shares],
            optimum.reductions(n_runs // 3) if size > 1 else (),
            optimum.growths(n_runs // 3, rng) if size < self.n_components else (),
            optimum.rearrangements(n_runs // 3, rng) if size > 1 else (),
        )
        return self.start(data, (self._padded(part) for part in parts), rng)

    def log_likelihood(self, parameters: MixtureParameters, block: Block) -> float:
        model, point = self.predictive(parameters)
        return model.log_likelihood(point, block)

    def predictive(self, parameters: MixtureParameters) -> tuple[MixtureModel, MixtureParameters]:
        """The posterior predictive distribution, which is a mixture of Student's t."""
        families, students = self.family.predictive(parameters.emissions[0])
        weights = self.weighting.proportions(parameters.weights)
        return MixtureModel(Emissions(tuple(families)), self.n_components), MixtureParameters(
            weights, tuple(students)
        )

    def remarks(
        self,
        parameters: MixtureParameters,
        statistics: MixtureStatistics,
        n_distinct: float,
        is_labelled: bool,
    ) -> list[str]:
        if self.family.is_diagonal or n_distinct > len(self.family.centre) + 1:
            return []
        return ["There are too few rows for so many columns, so the covariances are shrunk toward the prior."]

    @property
    def family(self) -> VariationalGaussian:
        family = self.emissions.families[0]
        assert isinstance(family, VariationalGaussian)
        return family

    def flaws(self, parameters: MixtureParameters, counts: np.ndarray, squares: np.ndarray) -> Flaws:
        return Flaws.none(counts.shape)

    def _padded(self, part: np.ndarray) -> np.ndarray:
        """Largest first and the empty ones last, which is the order that stick-breaking favours."""
        return np.pad(part[np.argsort(-part.sum(axis=1))], [(0, self.n_components - len(part)), (0, 0)])
