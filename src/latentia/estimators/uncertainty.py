"""Bootstrap standard errors and intervals."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia.core.errors import InputError
from latentia.engine import settings
from latentia.estimators.fitted import FittedEstimator, attribute_name
from latentia.estimators.pooling import tails
from latentia.estimators.summary import Grid, figure
from latentia.fitting.preparation import without_rows
from latentia.fitting.replicates import replicates
from latentia.inputs.opening import Input


@dataclass(frozen=True, repr=False)
class Bootstrap:
    """Each field maps a parameter's name to an array in the shape of the estimator's attribute."""

    estimates: dict[str, np.ndarray]
    standard_errors: dict[str, np.ndarray]
    intervals: dict[str, tuple[np.ndarray, np.ndarray]]
    replicates: dict[str, np.ndarray]
    level: float

    def __repr__(self) -> str:
        rows = []
        for name, estimate in self.estimates.items():
            cells: list[Any] = list(np.ndindex(estimate.shape))
            for cell in cells[:40]:
                error, (low, high) = self.standard_errors[name][cell], self.intervals[name]
                rows.append(
                    [
                        f"{name}{list(cell)}",
                        *(figure(number, error) for number in (estimate[cell], error, low[cell], high[cell])),
                    ]
                )
        return Grid(
            f"Bootstrap, with {self.level:.0%} intervals",
            ["parameter", "estimate", "error", "low", "high"],
            rows,
        ).text()


def refits(
    estimator: FittedEstimator, source: Input, n_replicates: int, rng: np.random.Generator
) -> list[Any]:
    """Parameters fitted to reweightings of the rows, less those that the fit set aside."""
    if not n_replicates:
        return []
    parameters = estimator._parameters()
    with estimator._engine() as engine:
        data = estimator._dataset(source)
        if len(outliers := estimator.outliers_):
            data = replace(
                data,
                blocks=without_rows(data.blocks, outliers),
            )
        return list(replicates(engine, estimator._model, parameters, data, n_replicates, rng))


def bootstrap(
    estimator: FittedEstimator, source: Input, n_replicates: int, level: float, random_state: Any
) -> Bootstrap:
    quantiles, rng = tails(level), estimator._generator(random_state, 1)
    names = list(estimator.parameters_)

    def published(parameters: Any) -> dict[str, np.ndarray]:
        twin = copy.copy(estimator)
        twin._publish(parameters)
        return {name: np.asarray(getattr(twin, attribute_name(name))) for name in names}

    found = [
        published(own)
        for own in refits(estimator, source, settings.whole_number("n_replicates", n_replicates, 2), rng)
    ]
    if len(found) < n_replicates:
        raise InputError(
            "Most refits to reweighted rows collapse: the data does not support so many components"
        )
    stacked = {name: np.array([own[name] for own in found]) for name in names}
    return Bootstrap(
        published(estimator._parameters()),
        {name: values.std(axis=0, ddof=1) for name, values in stacked.items()},
        {
            name: (np.quantile(values, quantiles[0], axis=0), np.quantile(values, quantiles[1], axis=0))
            for name, values in stacked.items()
        },
        stacked,
        level,
    )
