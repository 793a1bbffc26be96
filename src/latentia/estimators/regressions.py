"""The parts of a summary that give coefficients by name."""

import numpy as np

from latentia.estimators.summary import MOST_COMPONENTS, TextTable, figure
from latentia.families.regression.design import Design
from latentia.models.fitted.table import AnyFittedTable

_MOST_EQUATIONS, _MOST_TERMS = 8, 30
# Of a slope's distance from the usual one: for one sd of its term, in residual sds or link units.
_NOTABLE = 0.3


def coefficient_tables(fitted: AnyFittedTable) -> list[TextTable]:
    tables, schema, noun = list[TextTable](), fitted.schema, fitted.noun
    n_mix = fitted.model.n_emitting // fitted.n_components
    titles = [f"{k // n_mix}.{k % n_mix}" if n_mix > 1 else str(k) for k in range(fitted.model.n_emitting)]
    for line in fitted.equations[:_MOST_EQUATIONS] if schema.predictors else ():
        assert schema.predictors
        title = f"Each {noun}'s coefficients for {line.subject}"
        if len(fitted.equations) > _MOST_EQUATIONS and not tables:
            title += f" (the first {_MOST_EQUATIONS} of {len(fitted.equations)} regressions are shown)"
        tables.append(_table(title, titles, schema.predictors, line.coefficients, line.spread))
    if not schema.covariates or fitted.n_components == 1:
        return tables

    named = fitted.model.named(fitted.parameters)
    if "weight_coefficients" in named:
        title = f"Coefficients for the log odds of each {noun}, against {noun} 0"
        return [*tables, _table(title, titles[1:], schema.covariates, named["weight_coefficients"][0, 1:])]
    coefficients = named["transition_coefficients"][0]
    moves = np.argwhere(coefficients.any(axis=-1))
    title = "Coefficients for the log odds of each move, against the move to the lowest possible state"
    titles = [f"{origin} to {target}" for origin, target in moves]
    return [*tables, _table(title, titles, schema.covariates, coefficients[tuple(moves.T)])]


def contrasts(fitted: AnyFittedTable) -> list[list[str]]:
    """For each component, the slope that is furthest from the others', if any is far."""
    design, shares = fitted.schema.predictors, fitted.shares
    if not design or design.size == 1 or not 1 < len(shares) == fitted.model.n_emitting:
        return []
    distances = []
    for line in fitted.equations:
        slopes = line.coefficients[:, 1:] * design.spread
        distances.append(np.abs(slopes - shares @ slopes) / line.unit / (1 - shares[:, None] + 1e-9))
    found = []
    for k, own in enumerate(np.swapaxes(distances, 0, 1)):
        place, term = np.unravel_index(own.argmax(), own.shape)
        line = fitted.equations[place]
        slopes = line.coefficients[:, 1 + term]
        phrase = f"slope {_shown(slopes)[k]} of {line.subject} on {design.terms[term].name}"
        found.append([phrase] if own.max() > _NOTABLE else [])
    return found


def _table(
    title: str,
    titles: list[str],
    design: Design,
    coefficients: np.ndarray,
    spread: tuple[str, np.ndarray] | None = None,
) -> TextTable:
    places = design.used[:_MOST_TERMS]
    lines = [(design.names[place], coefficients[:, place]) for place in places] + ([spread] if spread else [])
    if len(places) < design.size or len(titles) > MOST_COMPONENTS:
        title += " (`parameters_` has those that are not shown)"
    rows = [[name, *_shown(values)[:MOST_COMPONENTS]] for name, values in lines]
    return TextTable(title, ["", *titles[:MOST_COMPONENTS]], rows)


def _shown(values: np.ndarray) -> list[str]:
    """With three digits for the typical one."""
    typical = float(np.median(np.abs(values))) if len(values) else 0
    return [figure(float(value), typical / 10) for value in values]
