"""A base for users' own families, written for one model at a time in plain NumPy."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from latentia.backends.base import Collector, General
from latentia.core.ascent import ascend
from latentia.core.block import Block
from latentia.core.documentation import documented
from latentia.core.domains import Domain, above
from latentia.core.errors import InputError
from latentia.core.statistics import WeightedRows, non_negative_so_far
from latentia.core.trees import ArrayTree, run_by_run, take
from latentia.families.base import Family, Marginal

_ARGUMENTS = """
parameters : dict of ndarrays
    One model's, as `estimate` returns them.
x : ndarray of shape (n_rows, n_columns)
    The family's columns, without missing cells.
weights : ndarray of shape (n_rows, n_components)
    How much each row counts in each component.
"""

_SETUP = """
>>> import numpy as np
>>> x, weights = np.array([[1.0], [3.0], [8.0]]), np.array([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
>>> parameters = {"scales": np.array([2.0, 8.0])}  # Of two exponential components.
"""

Parameters = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class CustomFamily(Family[Parameters, ArrayTree]):
    """A family of your own, in plain NumPy: define `log_density`, `statistics` and `estimate`.

    `sample` and `n_parameters` are optional, and the other methods serve the engine. A row with a blank
    in the family's columns is left out of its terms. Each parameter becomes an attribute of the fitted
    model. `latentia.testing.check_family` tests the result, and `stored` lets it be saved.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> class Waiting(latentia.families.CustomFamily):
    ...     def log_density(self, parameters, x):
    ...         return -np.log(parameters["scales"]) - x / parameters["scales"]
    ...     def statistics(self, x, weights, parameters):
    ...         return weights.sum(axis=0), x[:, 0] @ weights
    ...     def estimate(self, statistics, previous):
    ...         count, total = statistics
    ...         return {"scales": total / count}
    >>> latentia.Mixture(1, Waiting()).fit([[0.5], [1.5], [4.0]]).scales_.round(2).tolist()
    [2.0]
    """

    name = "custom"
    parameter_type = dict

    @abstractmethod
    @documented(_ARGUMENTS, setup=_SETUP)
    def log_density(self, parameters: Parameters, x: np.ndarray) -> np.ndarray:
        """Each row's log density in each component, with all constants.

        Returns
        -------
        ndarray of shape (n_rows, n_components)

        Examples
        --------
        >>> def log_density(self, parameters, x):
        ...     return -np.log(parameters["scales"]) - x / parameters["scales"]
        >>> log_density(None, parameters, x).shape
        (3, 2)
        """

    @abstractmethod
    @documented(_ARGUMENTS, setup=_SETUP)
    def statistics(self, x: np.ndarray, weights: np.ndarray, parameters: Parameters | None) -> ArrayTree:
        """The weighted sums over the rows that `estimate` needs. Those of two blocks of rows are added.

        Parameters
        ----------
        parameters : dict of ndarrays or None
            The current ones, for a family with hidden variables of its own. None at a start.

        Returns
        -------
        ndarray, or tuple or dict of ndarrays

        Examples
        --------
        >>> def statistics(self, x, weights, parameters):
        ...     return weights.sum(axis=0), x[:, 0] @ weights
        >>> [sums.tolist() for sums in statistics(None, x, weights, None)]
        [[2.0, 1.0], [4.0, 8.0]]
        """

    @abstractmethod
    @documented(_ARGUMENTS, setup=_SETUP)
    def estimate(self, statistics: Any, previous: Parameters | None) -> Parameters:
        """The M-step. Leave alone the parameters named in `self.fixed`.

        Parameters
        ----------
        statistics : ndarray, or tuple or dict of ndarrays
            What `statistics` gave, summed over all rows.
        previous : dict of ndarrays or None
            The parameters before this step. None at a start.

        Returns
        -------
        dict of ndarrays
            The parameters, by name.

        Examples
        --------
        >>> def estimate(self, statistics, previous):
        ...     count, total = statistics
        ...     return {"scales": total / count}
        >>> estimate(None, (weights.sum(axis=0), x[:, 0] @ weights), None)["scales"].tolist()
        [2.0, 8.0]
        """

    @documented(_ARGUMENTS, setup=_SETUP)
    def sample(self, parameters: Parameters, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one row from each of `components`. Needed for sampling, summaries and imputing.

        Parameters
        ----------
        components : ndarray of int, of shape (n_rows,)
            Each row's component.
        rng : numpy.random.Generator
            The only source of chance to use.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)

        Examples
        --------
        >>> def sample(self, parameters, components, rng):
        ...     return rng.exponential(parameters["scales"][components, None])
        >>> sample(None, parameters, np.array([0, 0, 1]), np.random.default_rng(0)).shape
        (3, 1)
        """
        raise InputError(f"{type(self).__name__} needs a sample method for this")

    @documented(_ARGUMENTS, setup=_SETUP)
    def n_parameters(self, parameters: Parameters) -> dict[str, int]:
        """Count the free numbers, for AIC and BIC. Override this if not every number is free.

        Returns
        -------
        dict of int
            By parameter name.

        Examples
        --------
        >>> def n_parameters(self, parameters):
        ...     return {"scales": 1}  # If `estimate` ties the components' scales.
        >>> n_parameters(None, parameters)
        {'scales': 1}
        """
        return {name: np.size(values) for name, values in parameters.items()}

    def density(self, parameters: Parameters, missing: bool) -> General:
        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            x, complete = self._complete_rows(block)
            known = run_by_run(lambda own: self.log_density(own, x).T, parameters)
            log_density = np.zeros((*known.shape[:2], block.n_rows))
            log_density[..., complete] = known

            def statistics(weights: np.ndarray) -> ArrayTree:
                return run_by_run(lambda own, w: self.statistics(x, w.T[complete], own), parameters, weights)

            return log_density, statistics

        return evaluate

    def maximize(self, statistics: ArrayTree, previous: Parameters) -> Parameters:
        estimates = run_by_run(self.estimate, statistics, previous)
        return {name: previous[name] if name in self.fixed else values for name, values in estimates.items()}

    def start(self, block: Block, weights: np.ndarray) -> Parameters:
        x, complete = self._complete_rows(block)
        softened = weights + block.row_weights / block.n_rows
        return run_by_run(lambda w: self.estimate(self.statistics(x, w.T[complete], None), None), softened)

    def count_parameters(self, parameters: Parameters, n_components: int) -> dict[str, int]:
        return self.n_parameters(take(parameters, 0))

    def non_negative(self, statistics: ArrayTree) -> ArrayTree:
        return non_negative_so_far(statistics)

    def domains(self, parameters: Parameters, n_components: int) -> dict[str, Domain]:
        """Only the density knows the shapes, so it is its result that is checked. A log of 0 may be valid."""
        return {
            name: Domain(values.shape[1:])
            for name, values in parameters.items()
            if not np.isinf(values).any()
        }

    def marginals(self, parameters: Parameters, n_components: int) -> list[Marginal]:
        if not self.can_draw:
            return []
        rng = np.random.default_rng(0)
        draws = np.array([self.sample(parameters, np.full(4000, k), rng) for k in range(n_components)])
        return [
            Marginal(*line)
            for line in zip(self.columns.names, draws.mean(axis=1).T, draws.std(axis=1).T, strict=True)
        ]

    def draw(
        self, parameters: Parameters, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self.sample(parameters, components, rng).T

    @property
    def can_draw(self) -> bool:
        return type(self).sample is not CustomFamily.sample

    def _complete_rows(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        x = block.columns(self.columns.index).T
        complete = ~np.isnan(x).any(axis=1)
        return x[complete], complete


@dataclass(frozen=True, eq=False)
class NumericalFamily(CustomFamily):
    """A family with no closed-form M-step: define `log_density` and `initial`.

    Each M-step climbs Q numerically and never returns a worse point, which is generalized EM. It keeps
    the rows and their weights in memory.

    Attributes
    ----------
    positive : tuple of str
        Set this on your class to name the parameters that must stay above 0.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia
    >>> class Rayleigh(latentia.families.NumericalFamily):
    ...     positive = ("scales",)
    ...     def log_density(self, parameters, x):
    ...         return np.log(x / parameters["scales"] ** 2) - (x / parameters["scales"]) ** 2 / 2
    ...     def initial(self, x, weights):
    ...         return {"scales": x[:, 0] @ weights / weights.sum(axis=0)}
    >>> latentia.Mixture(1, Rayleigh()).fit([[1.0], [1.0], [2.0]]).scales_.round(2).tolist()
    [1.0]
    """

    positive: ClassVar[tuple[str, ...]] = ()  # Parameters that must stay above zero.

    @abstractmethod
    @documented(_ARGUMENTS, setup=_SETUP)
    def initial(self, x: np.ndarray, weights: np.ndarray) -> Parameters:
        """A rough guess at the parameters, from which the first M-step climbs.

        Returns
        -------
        dict of ndarrays
            The parameters, by name.

        Examples
        --------
        >>> def initial(self, x, weights):
        ...     return {"scales": x[:, 0] @ weights / weights.sum(axis=0)}
        >>> initial(None, x, weights)["scales"].tolist()
        [2.0, 8.0]
        """

    def domains(self, parameters: Parameters, n_components: int) -> dict[str, Domain]:
        return {
            name: above(0, domain.shape) if name in self.positive else domain
            for name, domain in super().domains(parameters, n_components).items()
        }

    def statistics(self, x: np.ndarray, weights: np.ndarray, parameters: Parameters | None) -> WeightedRows:
        return WeightedRows(x, weights)

    def estimate(self, statistics: WeightedRows, previous: Parameters | None) -> Parameters:
        x, weights = statistics.x, statistics.weights
        if previous is None:
            return self.initial(x, weights)
        held = {name: values for name, values in previous.items() if name in self.fixed}
        free = {name: values for name, values in previous.items() if name not in held}
        found = ascend(
            lambda trial: float(np.sum(weights * self.log_density(held | trial, x))),
            free,
            positive=self.positive,
        )
        return previous | found
