"""Linear regression of one or several responses, with Gaussian or Student's t errors.

With L.T @ L the errors' precision, a row's distance is that of (x, y) under the factor [[0, 0], [-L B, L]].
So the kernels of the plain families serve, blank responses included, and the statistics are joint moments.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from latentia.backends.base import Collector, Density
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.domains import Domain
from latentia.core.statistics import Moments
from latentia.core.trees import ArrayTree, map_leaves
from latentia.families.base import AnyFamily, Marginal
from latentia.families.capabilities import RowsNeeded, Shrinkable
from latentia.families.columns import Columns
from latentia.families.gaussian import algebra
from latentia.families.gaussian.algebra import Precision
from latentia.families.gaussian.centred import AroundMeans, Ellipses
from latentia.families.gaussian.elliptical import Elliptical, MeansAndCovariances
from latentia.families.gaussian.expanded import Expansion
from latentia.families.gaussian.student import StudentStatistics, student_density
from latentia.families.priors import CoefficientPrior
from latentia.families.regression.base import Equation, Regression
from latentia.families.regression.newton import NormalEquations
from latentia.families.wrappers.columnwise import Arrays, evaluated

Statistics: TypeAlias = Moments | StudentStatistics

_ROUNDING = 1e-12  # Of a response's variance in a component. A smaller residual variance is rounding error.
_EASE = 0.02  # Of a row. A start holds so much of the whole table, so that a few rows never fit exactly.


@dataclass(frozen=True, eq=False)
class Joint:
    """The standardised predictors and the responses, as `AroundMeans` asks of a family."""

    is_transformed: ClassVar[bool] = True

    regression: "LinearRegression"
    columns: Columns
    centre: np.ndarray
    spread: np.ndarray
    units: np.ndarray

    def values(self, block: Block) -> np.ndarray:
        """The intercept's line is left out. A row that takes no part has no blank, to spare a pattern."""
        family, design = self.regression.family, self.regression.design
        values = np.concatenate([design.matrix(block)[1:], family.values(block)])
        if not (takes_part := self.regression.takes_part(block)).all():
            values[:, ~takes_part] = self.centre[:, None]
        return values


@stored
@dataclass(frozen=True, eq=False)
class LinearRegression(Regression[Arrays, Statistics], Shrinkable[Arrays, Statistics]):
    """The parameters are the family's, with `coefficients` in place of its means."""

    parameter_type = dict

    family: Elliptical[Any, Any]

    # EM

    def density(self, parameters: Arrays, missing: bool) -> Density:
        n_given, standardized = self.design.size - 1, self.design.standardized(parameters["coefficients"])
        errors = Precision.of(_as_matrices(parameters["covariances"]))
        factor = np.zeros((*standardized.shape[:2], *self._joint.units.shape))
        factor[..., n_given:, :n_given] = -errors.factor @ standardized[..., 1:]
        factor[..., n_given:, n_given:] = errors.factor
        means = np.concatenate([np.zeros((*factor.shape[:2], n_given)), standardized[..., 0]], axis=-1)
        precision, offset = Precision(factor, errors.log_determinant), n_given * np.log(2 * np.pi) / 2
        freedom = parameters.get("degrees_of_freedom")
        if freedom is None and (expanded := self._expansion.density(means, precision, offset, missing)):
            return expanded
        around = AroundMeans(self._joint, means, Ellipses(means, precision), offset, missing)
        density = around if freedom is None else student_density(around, freedom, n_given)

        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            log_density, collect = density(block)
            if (takes_part := self.takes_part(block)).all():
                return log_density, collect
            return log_density * takes_part, lambda weights: collect(weights * takes_part)

        return evaluate

    def maximize(self, statistics: Statistics, previous: Arrays) -> Arrays:
        moments, n_given = _moments(statistics), self.design.size - 1
        lines = self._lines(previous["coefficients"])
        if "coefficients" not in self.fixed:
            lines = self._normal_equations(moments).step(lines)

        mapping = np.concatenate(
            [-lines[..., 1:], np.broadcast_to(self._eye, (*lines.shape[:3], len(self._eye)))], -1
        )
        offsets = (mapping @ moments.mean[..., None]) - lines[..., :1]
        residual = mapping @ moments.covariance @ mapping.mT + offsets * offsets.mT
        residual += self._prior_scatter(lines) / np.maximum(moments.weight, 1e-200)[..., None, None]
        least = _ROUNDING * algebra.diagonal(moments.covariance)[..., n_given:]
        residual = algebra.plus_diagonal(residual, np.maximum(least - algebra.diagonal(residual), 0))
        if len(self.columns) > 1 and (is_exact := algebra.below(residual, least / 2)).any():
            residual = algebra.raise_to(residual, least[is_exact][None], is_exact)

        # To the family, the residuals are deviations from its means.
        residual = algebra.diagonal(residual) if self.is_diagonal else (residual + residual.mT) / 2
        errors = Moments(moments.weight, lines[..., 0], residual)
        own = replace(statistics, moments=errors) if isinstance(statistics, StudentStatistics) else errors
        coefficients = previous["coefficients"] if "coefficients" in self.fixed else self._coefficients(lines)
        return _regressed(self._errors.maximize(own, self._plain(previous)), coefficients)

    def start(self, block: Block, weights: np.ndarray) -> Arrays:
        weights = weights + _EASE * block.row_weights / block.n_rows
        plain = self.family.start(block, weights)
        flat = _regressed(plain, np.pad(plain.means[..., None], [(0, 0)] * 3 + [(0, len(self.design.terms))]))
        fitted = self.maximize(evaluated(self, flat, block)[1](weights), flat)  # type: ignore[arg-type]
        return flat | {name: fitted[name] for name in ("coefficients", "covariances")}

    def non_negative(self, statistics: Statistics) -> ArrayTree:
        return self.family.non_negative(statistics)

    def takes_part(self, block: Block) -> np.ndarray:
        """Which rows have every predictor, and some response."""
        return block.remember(
            (self.columns, self.design),
            lambda: self.design.is_complete(block) & ~block.blank_rows(self.columns.index),
        )

    # Priors. Given the errors' covariance, each line's coefficients are normal with that covariance.

    def scaled_to_residuals(self, pool: Block) -> Self:
        variances = algebra.diagonal(self.start(pool, pool.row_weights[None, None])["covariances"])
        return replace(self, family=replace(self.family, spread=np.sqrt(variances[0, 0])))

    def with_prior(self, prior: object, n_components: int) -> Self:
        if isinstance(prior, CoefficientPrior):
            return super().with_prior(prior, n_components)
        return replace(self, family=self.family.with_prior(prior, n_components))

    def log_prior(self, parameters: Arrays) -> np.ndarray | float:
        if self.family.prior is None and not self.precision:
            return 0.0
        scatter = self._prior_scatter(self._lines(parameters["coefficients"])) * np.outer(
            *[self.family.spread] * 2
        )
        of_lines = Precision.of(_as_matrices(parameters["covariances"])).trace_with(scatter).sum(axis=-1)
        return self._errors.log_prior(self._plain(parameters)) - of_lines / 2

    # One run's answers

    def equations(self, parameters: Arrays, labels: Mapping[str, str]) -> list[Equation]:
        deviations = np.sqrt(algebra.diagonal(parameters["covariances"][None])[0])
        title = "scale" if "degrees_of_freedom" in parameters else "sd"
        scaled = dict(self.columns.scaled)
        return [
            Equation(
                name,
                "log-like " * (column in scaled) + "log " * self.is_transformed + labels[name],
                parameters["coefficients"][:, column],
                (f"residual {title}", deviations[:, column]),
            )
            for column, name in enumerate(self.columns.names)
        ]

    def marginals(self, parameters: Arrays, n_components: int) -> list[Marginal]:
        return self.family.marginals(self._plain(parameters), n_components)

    def conditional_means(self, parameters: Arrays, block: Block, column: int) -> np.ndarray:
        predictions, values = self._predictions(parameters, block), self.family.values(block)
        found = [
            self.family.conditional(self._around_zero(parameters, [k]), values - own, column)
            for k, own in enumerate(predictions)
        ]
        means, variances = np.concatenate(found, axis=1)
        return self.family.mean_of(means + predictions[:, column], variances, column)[None]

    def draw(
        self, parameters: Arrays, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        own = self._predictions(parameters, block)[components, :, np.arange(block.n_rows)].T
        family, errors = self.family, self._around_zero(parameters, slice(None))
        drawn = own + family.drawn_values(
            errors, np.ascontiguousarray(family.values(block) - own), components, rng
        )
        return np.exp(drawn) if self.is_transformed else drawn

    def domains(self, parameters: Arrays, n_components: int) -> dict[str, Domain]:
        plain = self.family.domains(None, n_components)
        return {"coefficients": self.design.domain(plain.pop("means").shape), **plain}

    def count_parameters(self, parameters: Arrays, n_components: int) -> dict[str, int]:
        plain = self.family.count_parameters(None, n_components)
        return {"coefficients": plain.pop("means") * self.design.size, **plain}

    def undetermined(self, statistics: Statistics, row_weight: float) -> np.ndarray:
        return self._normal_equations(_moments(statistics)).undetermined(row_weight)[:, :, 0]

    def standardize(self, parameters: Arrays) -> ArrayTree:
        return self._lines(parameters["coefficients"]), self.family.standardize(self._plain(parameters))

    # Collapse

    @property
    def collapses_alone(self) -> bool:  # type: ignore[override]
        return self.family.collapses_alone

    def rows_needed(self) -> RowsNeeded:
        """Each slope takes a row, before any is left to show the spread."""
        (least, reliable), n_slopes = self._errors.rows_needed(), self.design.size - 1
        if not least:
            return RowsNeeded(0, n_slopes + 0.5)
        return RowsNeeded(least + n_slopes, reliable + 2 * n_slopes + 1)

    def at_floor(self, parameters: Arrays) -> np.ndarray | bool:
        return self._errors.at_floor(self._plain(parameters))

    def nearly_singular(self, parameters: Arrays, counts: np.ndarray) -> np.ndarray | bool:
        return self._errors.nearly_singular(self._plain(parameters), counts)

    # The errors' covariance is the family's

    @property
    def inherits_structure(self) -> bool:  # type: ignore[override]
        return self.family.inherits_structure

    @property
    def ridge(self) -> float | None:  # type: ignore[override]
        return self.family.ridge

    @property
    def is_transformed(self) -> bool:  # type: ignore[override]
        return self.family.is_transformed

    @property
    def is_diagonal(self) -> bool:
        return self.family.is_diagonal

    @property
    def is_shrinkable(self) -> bool:
        return self._errors.is_shrinkable

    def values(self, block: Block) -> np.ndarray:
        return self.family.values(block)

    def configured(self, covariance_type: str, ridge: float | None) -> Self:
        return replace(self, family=self.family.configured(covariance_type, ridge))

    def widened(self, start: Arrays, given: Arrays) -> Arrays:
        """Around a given line, its rows lie further off by about the two lines' mean squared distance."""
        shift = self.design.standardized(given["coefficients"] - start["coefficients"])
        plain = self._plain(start)
        moved = replace(plain, means=plain.means + np.linalg.norm(shift, axis=-1))
        return start | {"covariances": self.family.widened(plain, moved).covariances}

    def pilot(self) -> Self:
        return replace(self, family=self.family.pilot(), fixed=frozenset())

    def shrunk_toward(self, pilot_parameters: Arrays) -> Self:
        return replace(self, family=self.family.shrunk_toward(self._plain(pilot_parameters)))

    def shrunk_like(self, earlier: AnyFamily) -> Self:
        assert isinstance(earlier, LinearRegression)
        return replace(self, family=self.family.shrunk_like(earlier.family))

    @property
    def n_features(self) -> float:
        return (self.design.size + len(self.columns)) ** 2

    # Lines are coefficients (R, K, D, size) between standardised predictors and standardised responses

    def _lines(self, coefficients: np.ndarray) -> np.ndarray:
        lines = self.design.standardized(coefficients)
        lines[..., 0] -= self.family.centre
        return lines / self.family.spread[:, None]

    def _coefficients(self, lines: np.ndarray) -> np.ndarray:
        standardized = lines * self.family.spread[:, None]
        standardized[..., 0] += self.family.centre
        return self.design.natural(standardized)

    def _normal_equations(self, moments: Moments) -> NormalEquations:
        """One matrix for all the responses."""
        size = self.design.size
        means = np.concatenate([np.ones_like(moments.mean[..., :1]), moments.mean], axis=-1)
        gram = means[..., None] * means[..., None, :]
        gram[..., 1:, 1:] += moments.covariance
        gram *= moments.weight[..., None, None]
        equations = NormalEquations(gram[..., None, :size, :size], gram[..., size:, :size])
        return equations.with_ridge(*self._prior) if self._prior[0].any() else equations

    def _prior_scatter(self, lines: np.ndarray) -> np.ndarray:
        precision, means = self._prior
        return (lines - means) @ precision @ (lines - means).mT

    @cached_property
    def _prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The lines' precision and mean."""
        family, size = self.family, self.design.size
        precision, means = self.precision * self.design.slopes, np.zeros((len(self.columns), size))
        if family.prior is not None:
            precision = precision + family.prior.mean_precision * np.eye(size)
            means[:, 0] = (family.prior.mean - family.centre) / family.spread
        return precision, means

    @cached_property
    def _errors(self) -> Elliptical[Any, Any]:
        """The family, without the part of its prior that the lines have taken."""
        prior = self.family.prior and replace(self.family.prior, mean_precision=0.0)
        return replace(self.family, prior=prior, fixed=self.fixed)

    @cached_property
    def _joint(self) -> Joint:
        n_given = self.design.size - 1
        centre, spread = (
            np.r_[np.zeros(n_given), self.family.centre],
            np.r_[np.ones(n_given), self.family.spread],
        )
        return Joint(self, self.columns, centre, spread, np.outer(spread, spread))

    @cached_property
    def _expansion(self) -> Expansion:
        family, joint = self.family, self._joint
        responses = map(family.feature, self.columns.index, family.centre, 1 / family.spread)
        return Expansion([*self.design.features, *responses], joint.centre, joint.spread, is_diagonal=False)

    @cached_property
    def _eye(self) -> np.ndarray:
        return np.eye(len(self.columns))

    def _plain(self, parameters: Arrays) -> Any:
        """The family's parameters at the average predictors."""
        means = self.design.standardized(parameters["coefficients"]) @ self.design.average_row
        kind = self.family.parameter_type
        return kind(means, *(parameters[own.name] for own in fields(kind)[1:]))

    def _around_zero(self, parameters: Arrays, components: list[int] | slice) -> Any:
        plain = map_leaves(lambda own: own[components], self._plain(parameters))
        return replace(plain, means=np.zeros_like(plain.means))

    def _predictions(self, parameters: Arrays, block: Block) -> np.ndarray:
        return self.design.predictions(self.design.standardized(parameters["coefficients"]), block)


def _regressed(plain: MeansAndCovariances, coefficients: np.ndarray) -> Arrays:
    return {"coefficients": coefficients} | {
        name: own for name, own in vars(plain).items() if name != "means"
    }


def _moments(statistics: Statistics) -> Moments:
    return statistics.moments if isinstance(statistics, StudentStatistics) else statistics


def _as_matrices(covariances: np.ndarray) -> np.ndarray:
    return (
        covariances[..., None] * np.eye(covariances.shape[-1])
        if algebra.are_diagonal(covariances)
        else covariances
    )
