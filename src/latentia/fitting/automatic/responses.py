"""The families of automatic columns that are regressed, whose shape their predictors may explain."""

from dataclasses import replace
from functools import partial

import numpy as np

from latentia.core.trees import take
from latentia.families.regression.base import Regression
from latentia.families.wrappers.recoded import recoding_of
from latentia.fitting.automatic.columns import LEAST_GAIN, MEASURED, OVERDISPERSED, POISSON, Cells, automatic
from latentia.fitting.automatic.rivals import Contest, Entry, Rival
from latentia.inputs.layout import Choice, Plan

_MOST_CODES = 3  # With more, ordered numbers are regressed as they are.
_MOST_CONTESTED = 4  # Columns.
_WORST_ERROR = 2.0  # Times the variance.
_SKEWED = 0.5  # Of the mean. Values that vary less look the same in logs.
_LOGNORMAL = Choice(recoding_of("lognormal"), "positive, with a spread that grows with the mean", None)


def for_regression(plan: Plan, keeps_scales: bool = False) -> Plan:
    """Measurements stay in their own units, where a coefficient can be read. Ordinal has no regression."""
    choices = dict(plan.choices)
    for place in automatic(plan, "gaussian"):
        if choices[place].recoding.scale and not keeps_scales:
            choices[place] = unscaled(choices[place])
    for place in automatic(plan, "ordinal", "categorical"):
        levels = choices[place].levels or ()
        are_numbers = not any(isinstance(level, str) for level in levels)
        is_scale = are_numbers and len(levels) > _MOST_CODES and choices[place].reason != "unordered levels"
        choices[place] = MEASURED if is_scale else Choice(recoding_of("categorical"), "a few levels", levels)
    return replace(plan, choices=choices)


def unscaled(choice: Choice) -> Choice:
    reason = "measurements" + "".join(f", and many rows at {point:g}" for point in choice.recoding.points)
    return Choice(choice.recoding._replace(scale=None), reason, None)


def with_best_families(contest: Contest, cells: Cells) -> Plan | None:
    """None if the fit's own hold."""
    plan = contest.rows.plan
    choices = dict(plan.choices)
    for place, rivals in _rival_families(plan, cells):
        if winner := contest.winner(rivals, partial(_predicts, plan.names[place])):
            choices[place] = winner.choices[place]
    return None if choices == plan.choices else replace(plan, choices=choices)


def _rival_families(plan: Plan, cells: Cells) -> list[tuple[int, list[Rival]]]:
    """For each of the first few columns that have any."""
    found = []
    for place in automatic(plan, "gaussian", "negative_binomial"):
        own, values = plan.choices[place].recoding, cells.by_place[place]
        values = values[~np.isnan(values)]
        others = values[~np.isin(values, own.points)]
        if own.family.name == "negative_binomial":
            choices = [(POISSON, 0.0)]
        elif own.scale or place in plan.conditions.changes or not len(others):
            choices = []
        elif values.min() >= 0 and values.std() > _SKEWED * values.mean() and not (values % 1).any():
            choices = [(POISSON, LEAST_GAIN), (OVERDISPERSED, LEAST_GAIN)]
        elif others.min() > 0 and others.std() > _SKEWED * others.mean():
            logged = _LOGNORMAL.recoding._replace(points=own.points)
            choices = [(_LOGNORMAL._replace(recoding=logged), 2 * LEAST_GAIN)]
        else:
            choices = []
        if choices:
            rivals = [
                Rival(replace(plan, choices=plan.choices | {place: new}), margin) for new, margin in choices
            ]
            found.append((place, rivals))
    return found[:_MOST_CONTESTED]


def _predicts(name: str, entry: Entry) -> bool:
    """Whether a regression's means are about as near to the column as its own mean is.

    Beside a skewed predictor, a log link may fit most rows best and give a few of them absurd means.
    """
    block = entry.data.block
    _, model, run = entry.fit(1 if block.labels is None else int(block.labels.max(initial=0)) + 1)
    pairs = model.emissions.paired(Regression, take(run.parameters, 0).emissions)
    family, own = next(pair for pair in pairs if name in pair[0].columns.names)
    column = family.columns.names.index(name)
    values = block.columns(family.columns.index[[column]])[0]
    with np.errstate(all="ignore"):
        blanked = block.blanked(family.columns.index[[column]])
        means = family.expected(own, blanked, column, model.responsibilities(run.parameters, block))[0]
        return bool(np.nanmean((values - means) ** 2) < _WORST_ERROR * np.nanvar(values))
