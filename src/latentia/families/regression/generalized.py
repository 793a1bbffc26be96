"""Generalized linear models: independent responses, each with its family's usual link."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, logit

from latentia.backends.base import Collector, General
from latentia.core.arguments import stored
from latentia.core.block import Block
from latentia.core.domains import Domain, above
from latentia.core.trees import ArrayTree, choose, map_leaves
from latentia.families.base import AnyFamily, Marginal
from latentia.families.binomial import Binomial
from latentia.families.capabilities import Counting, Newtonian, RowsNeeded
from latentia.families.gaussian.elliptical import Elliptical
from latentia.families.regression import adjustments
from latentia.families.regression.base import Equation, Regression
from latentia.families.regression.laws import LAWS, Cells, Cellwise, Derivatives, Law
from latentia.families.regression.logit import REACH
from latentia.families.regression.newton import NormalEquations
from latentia.families.wrappers.censored import Censored, censored_mean
from latentia.families.wrappers.columnwise import Arrays, Columnwise, unwrapped
from latentia.families.wrappers.counts import Truncated, ZeroInflated, without_point
from latentia.families.wrappers.recoded import PointMasses

#: By the parameters' names, each (R, K, responses, ...).
Statistics: TypeAlias = dict[str, NormalEquations]

INFLATION = "inflation_coefficients"
_FIRST_STEPS = 4
_EASE = 0.3  # Of a row. A start holds so much of the whole table, so that a few rows do not separate.


class Response(NamedTuple):
    """One column of a block."""

    cells: Cells
    takes_part: np.ndarray | None  # None if every row does.
    sides: np.ndarray | None  # Of censoring.
    point: Cells | None  # Of truncation.


@stored
@dataclass(frozen=True, eq=False)
class GeneralizedRegression(Regression[Arrays, Statistics], Newtonian[Arrays, Statistics]):
    parameter_type = dict

    # EM

    def density(self, parameters: Arrays, missing: bool) -> General:
        points = self._standardized(parameters)

        def evaluate(block: Block) -> tuple[np.ndarray, Collector]:
            parts = [self._of_column(points, column, block) for column in range(len(self.columns))]

            def statistics(weights: np.ndarray) -> Statistics:
                found = [collect(weights) for _, collect in parts]
                return map_leaves(lambda *by_column: np.stack(by_column, axis=2), *found)

            return sum((log_density for log_density, _ in parts[1:]), parts[0][0]), statistics

        return evaluate

    def maximize(self, statistics: Statistics, previous: Arrays) -> Arrays:
        found = dict(previous)
        for name, point in self._standardized(previous).items():
            if name in self.fixed:
                continue
            equations = statistics[name]
            if name == self.law.dispersion:
                curvature = equations.matrix[..., 0, 0]
                slope = equations.vector[..., 0] - curvature * point[..., 0]
                change = slope / np.maximum(curvature, np.abs(slope) + 1e-100)  # At most a factor of e.
                found[name] = (previous[name] * np.exp(change)).clip(
                    self._least_dispersion, self.law.limits[1]
                )
            else:
                moved = equations.with_ridge(self._ridge).step(point, REACH * self._unit.max())
                found[name] = self.design.natural(moved)
        return found

    def start(self, block: Block, weights: np.ndarray) -> Arrays:
        weights = weights + _EASE * block.row_weights / block.n_rows
        best = trial = self._without_slopes(block, weights)
        highest = np.full(weights.shape[:2], -np.inf)
        for _ in range(_FIRST_STEPS):
            log_density, collect = self.density(trial, True)(block)
            q = np.vecdot(log_density, weights)
            has_risen, highest = q > highest, np.fmax(q, highest)
            best = choose(has_risen, trial, best)
            trial = choose(has_risen, self.maximize(collect(weights), trial), self.halfway(best, trial))  # type: ignore[arg-type]
        return best

    def non_negative(self, statistics: Statistics) -> ArrayTree:
        return {name: NormalEquations.non_negative() for name in statistics}

    def log_prior(self, parameters: Arrays) -> np.ndarray | float:
        if not self.precision:
            return 0.0
        points = self._standardized(parameters)
        terms = (
            np.vecdot(points[name], (self._ridge @ points[name][..., None])[..., 0]) for name in self._lines
        )
        return -sum(own.sum(axis=(1, 2)) for own in terms) / 2

    # One run's answers

    def equations(self, parameters: Arrays, labels: Mapping[str, str]) -> list[Equation]:
        found, law = [], self.law
        for column, (name, levels) in enumerate(zip(self.columns.names, self.columns.levels, strict=True)):
            spread = None
            if law.dispersion:
                own = parameters[law.dispersion][:, column]
                is_variance = law.dispersion == "covariances"
                spread = ("residual sd", np.sqrt(own)) if is_variance else (law.dispersion[:-1], own)
            subject = f"{law.link} of {labels[name]}" + (f" = {levels[1]}" if levels else "")
            found.append(Equation(name, subject, parameters[self._lines[0]][:, column], spread))
            if INFLATION in parameters:
                found.append(
                    Equation(name, f"log odds of an extra 0 in {name}", parameters[INFLATION][:, column])
                )
        return found

    def marginals(self, parameters: Arrays, n_components: int) -> list[Marginal]:
        points, exposure, found = self._standardized(parameters), self.columns.exposure, []
        amount = (exposure.typical or 1.0) if exposure else float(getattr(self._plain, "trials", 1))
        for column, (name, levels) in enumerate(zip(self.columns.names, self.columns.levels, strict=True)):
            etas = [points[own][:, column] @ self.design.average_row[:, None] for own in self._lines]
            means, variances = self._moments(amount, etas, self._dispersion(points, column))
            level = (levels[1] if levels else "") if isinstance(self._plain, Binomial) else None
            label = (
                f"{name} per {next(iter(self.inputs.values()))[0]}" if exposure and level is None else name
            )
            found.append(Marginal(label, means[:, 0] / amount, np.sqrt(variances[:, 0]) / amount, level))
        return found

    def conditional_means(self, parameters: Arrays, block: Block, column: int) -> np.ndarray:
        points = self._standardized(parameters)
        etas = self._etas(points, column, block)
        means, variances = self._moments(self._amounts(block), etas, self._dispersion(points, column))
        if isinstance(self.family, Censored):
            means = censored_mean(self._plain.name, means, variances, *self.family.limits)
        return means[None]

    def draw(
        self, parameters: Arrays, block: Block, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        points, rows = self._standardized(parameters), np.arange(block.n_rows)
        return np.array(
            [
                self._drawn(
                    np.broadcast_to(self._amounts(block), rows.shape),
                    [eta[components, rows] for eta in self._etas(points, column, block)],
                    self._dispersion(points, column)[components, 0],
                    rng,
                )
                for column in range(len(self.columns))
            ]
        )

    def domains(self, parameters: Arrays, n_components: int) -> dict[str, Domain]:
        shape = (n_components, len(self.columns))
        domains = dict.fromkeys(self._lines, self.design.domain(shape))
        return domains | {self.law.dispersion: above(0, shape)} if self.law.dispersion else domains

    def count_parameters(self, parameters: Arrays, n_components: int) -> dict[str, int]:
        count = n_components * len(self.columns)
        return {name: count * (self.design.size if name in self._lines else 1) for name in parameters}

    def undetermined(self, statistics: Statistics, row_weight: float) -> np.ndarray:
        in_units = row_weight / self._unit.max() ** 2
        flags = [statistics[name].with_ridge(self._ridge).undetermined(in_units) for name in self._lines]
        return np.asarray(np.any(flags, axis=(0, 3)))

    # Collapse

    def rows_needed(self) -> RowsNeeded:
        size = self.design.size
        if self.law.dispersion in ("covariances", "shapes"):
            return RowsNeeded(size + 0.5, 2 * size + 2)
        return RowsNeeded(0, size - 0.5)

    def at_floor(self, parameters: Arrays) -> np.ndarray | bool:
        if self.law.dispersion == "shapes":
            return np.asarray((parameters["shapes"] >= self.law.limits[1]).any(axis=-1))
        if self.law.dispersion != "covariances":
            return False
        is_fine = [not copy.is_coarse for copy in self._normal_copies]
        return np.asarray(
            ((parameters["covariances"] <= 1.001 * self._least_dispersion) & is_fine).any(axis=-1)
        )

    # The law, under its wrapper

    @cached_property
    def law(self) -> Law:
        return LAWS[self._plain.name]

    def _of_column(
        self, points: Arrays, column: int, block: Block
    ) -> tuple[np.ndarray, Callable[[np.ndarray], Statistics]]:
        response = block.remember((self.columns, self.design, column), lambda: self._response(column, block))
        found = self._derivatives(
            response, self._etas(points, column, block), self._dispersion(points, column)
        )
        own, takes_part = found[0], response.takes_part

        def statistics(weights: np.ndarray) -> Statistics:
            weights = weights if takes_part is None else weights * takes_part
            equations = {
                name: self.design.equations(
                    points[name][:, :, column], block, weights * line.slope, weights * line.curvature
                )
                for name, line in zip(self._lines, found, strict=True)
            }
            if name := self.law.dispersion:
                slope, curvature = (
                    (weights * derivative).sum(axis=-1, keepdims=True)
                    for derivative in (own.dispersion_slope, own.dispersion_curvature)
                )
                equations[name] = NormalEquations.at(points[name][:, :, column], slope, curvature[..., None])
            return equations

        return own.log_density if takes_part is None else own.log_density * takes_part, statistics

    def _derivatives(
        self, response: Response, etas: list[np.ndarray], dispersion: np.ndarray
    ) -> list[Derivatives]:
        """In each of the linear predictors."""
        law, cells = self.law, response.cells
        if response.sides is not None:
            return [adjustments.censored(law, cells, etas[0], dispersion, response.sides)]
        if response.point is not None:
            return [adjustments.truncated(law, cells, etas[0], dispersion, response.point)]
        own = law.derivatives(cells, etas[0], dispersion)
        return list(adjustments.inflated(own, cells.values == 0, etas[1])) if len(etas) > 1 else [own]

    def _response(self, column: int, block: Block) -> Response:
        family, sides, point = self.family, None, None
        if isinstance(family, Censored):
            block = family.clipped(block)
            sides = family.sides(family.copies[column], block)
        values, amounts = block.columns(self.columns.index[[column]])[0], self._amounts(block)
        takes_part = self.design.is_complete(block) & ~np.isnan(values)
        if not takes_part.all():
            values, amounts = np.where(takes_part, values, 1), np.where(takes_part, amounts, 1)
        if isinstance(family, Truncated):
            point = Cells(np.full(block.n_rows, family.at), amounts)
        return Response(Cells(values, amounts), None if takes_part.all() else takes_part, sides, point)

    def _moments(
        self, amounts: Cellwise, etas: list[np.ndarray], dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Before any censoring."""
        means, variances = self.law.moments(amounts, etas[0], dispersion)
        if isinstance(self.family, ZeroInflated):
            return without_point(means, variances, 0.0, expit(-etas[1]))
        if isinstance(self.family, Truncated):
            point = Cells(np.array([self.family.at]), amounts)
            log_chance = adjustments.log_chance_of(self.law, point, etas[0], dispersion)
            return without_point(
                means, variances, self.family.at, -1 / np.expm1(np.minimum(log_chance, -1e-14))
            )
        return means, variances

    def _drawn(
        self, amounts: np.ndarray, etas: list[np.ndarray], dispersion: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        family, law = self.family, self.law
        if isinstance(family, Truncated):
            return family.redrawn(
                lambda rows: law.draw(amounts[rows], etas[0][rows], dispersion[rows], rng), len(amounts)
            )
        drawn = law.draw(amounts, etas[0], dispersion, rng)
        if isinstance(family, ZeroInflated):
            return drawn * (rng.random(len(drawn)) >= expit(etas[1]))
        return drawn.clip(*family.limits) if isinstance(family, Censored) else drawn

    def _without_slopes(self, block: Block, weights: np.ndarray) -> Arrays:
        shape = (*weights.shape[:2], len(self.columns))
        lines, dispersions = np.zeros((2, *shape, len(self.design.names))), np.empty(shape)
        for column in range(len(self.columns)):
            cells, takes_part, *_ = self._response(column, block)
            own = weights * (1.0 if takes_part is None else takes_part) + 1e-100
            totals = own.sum(axis=-1)
            means = own @ cells.values / np.vecdot(own, np.broadcast_to(cells.amounts, block.n_rows))
            variances = (
                np.vecdot(own, (cells.values - means[..., None]) ** 2) / totals + (1e-8 * means) ** 2 + 1e-200
            )
            lines[0, ..., column, 0], dispersions[..., column] = self.law.first_guess(means, variances)
            lines[1, ..., column, 0] = logit((own @ (cells.values == 0) / totals / 2).clip(0.01))
        found = dict(zip(self._lines, lines, strict=False))
        if self.law.dispersion:
            found[self.law.dispersion] = np.maximum(dispersions, self._least_dispersion)
        return found

    def _standardized(self, parameters: Arrays) -> Arrays:
        """Where Newton's method works. The dispersion is a line with only an intercept."""
        return {
            name: self.design.standardized(own) if name in self._lines else np.log(own)[..., None]
            for name, own in parameters.items()
        }

    def _etas(self, points: Arrays, column: int, block: Block) -> list[np.ndarray]:
        return [self.design.predictions(points[name][..., column, :], block) for name in self._lines]

    def _dispersion(self, points: Arrays, column: int) -> np.ndarray:
        if self.law.dispersion:
            return np.exp(points[self.law.dispersion][..., column, :])
        return np.ones_like(points[self._lines[0]][..., column, :1])

    def _amounts(self, block: Block) -> Cellwise:
        counts = self.family.copies[0] if isinstance(self.family, Columnwise) else self.family
        is_single = not (self.columns.exposure or getattr(counts, "trials", 1) != 1)
        return counts.amounts(block) if isinstance(counts, Counting) and not is_single else 1.0

    @cached_property
    def _lines(self) -> tuple[str, ...]:
        """The names of the parameters that are coefficients."""
        if isinstance(self.family, PointMasses):
            return ("point_coefficients",)
        return ("coefficients", INFLATION) if isinstance(self.family, ZeroInflated) else ("coefficients",)

    @cached_property
    def _plain(self) -> AnyFamily:
        return unwrapped(self.family)

    @cached_property
    def _normal_copies(self) -> list[Elliptical[ArrayTree, ArrayTree]]:  # type: ignore[type-var]
        copies = self.family.copies if isinstance(self.family, Columnwise) else ()
        return [copy for copy in copies if isinstance(copy, Elliptical)]

    @cached_property
    def _unit(self) -> np.ndarray:
        """Of each response's linear predictor. Only an identity link leaves it one."""
        return np.array([copy.spread[0] for copy in self._normal_copies] or [1.0])

    @cached_property
    def _ridge(self) -> np.ndarray:
        return self.precision / self._unit[:, None, None] ** 2 * self.design.slopes

    @cached_property
    def _least_dispersion(self) -> np.ndarray:
        steps = (copy.resolution.step[0] / 2 + copy.resolution.noise[0] for copy in self._normal_copies)
        return np.array([step**2 for step in steps] or [self.law.limits[0]])
