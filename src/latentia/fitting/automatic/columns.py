"""Revising the automatic columns of a plan: first from the rows alone, and then within a fit's components."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import gammaln, xlogy

from latentia.backends.numba.ordinal import fit_tilted
from latentia.core.block import Block, uniforms
from latentia.families.base import mean_and_deviation
from latentia.families.resolution import Resolution
from latentia.families.wrappers.recoded import Recoding, recoding_of
from latentia.fitting.automatic import scales
from latentia.fitting.automatic.recodings import coded_recodings, monotone_recodings
from latentia.inputs.layout import Choice, Plan
from latentia.models.dependence import find_dependence
from latentia.models.fitted.table import AnyFittedTable

_SIZES = np.geomspace(0.05, 200, 25)  # Of a negative binomial, among which the best is sought.
LEAST_GAIN = 0.02  # In log-likelihood for each row, beyond BIC's, for a family with more parameters.
_FEW_LEVELS = 7
_MOST_ROWS = 4000  # That are evidence for one column.
_MOST_SCALED = 200  # Columns. More are one kind of measurement, which should stay on one scale.
_LARGEST_RATE = 200
_OFTEN_STILL = 0.15  # Fewer steps with no change are days on which a market is closed, and no regime.
_UNORDERED = "levels whose order the components do not follow"
MEASURED = Choice(recoding_of("gaussian"), "measurements", None)
OVERDISPERSED = Choice(recoding_of("negative_binomial"), "counts that vary more than Poisson's", None)
POISSON = Choice(recoding_of("poisson"), "counts that vary as Poisson's do", None)


class Cells:
    """Some rows' cells by their places in the input, in the data's units, with weights that count rows."""

    def __init__(self, plan: Plan, block: Block, weights: np.ndarray) -> None:
        values = plan.layout().schema.decoded(block.all_columns())
        self.by_place, self.weights = dict(zip(plan.choices, values, strict=False)), weights

    def of(self, places: list[int]) -> np.ndarray:
        return np.array([self.by_place[place] for place in places]).reshape(len(places), len(self.weights))

    def seen(
        self, place: int, shares: np.ndarray, points: tuple[float, ...] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values that are at no point, and their weights (K, rows) in each component."""
        values = self.by_place[place]
        rows = np.flatnonzero(~np.isnan(values) & ~np.isin(values, points))
        if (share := _MOST_ROWS / max(len(rows), 1)) < 1:
            rows = rows[uniforms(rows, 0) < share]
        return values[rows], shares[:, rows] * self.weights[rows] / min(share, 1)


def at_first_sight(plan: Plan, cells: Cells) -> Plan:
    """With all rows as one component."""
    whole, choices = np.ones((1, len(cells.weights))), dict(plan.choices)
    for place in automatic(plan, "gaussian"):
        values, weights = cells.seen(place, whole)
        points = scales.spikes(values, weights[0])
        if place in plan.conditions.changes and np.isin(values, points).mean() < _OFTEN_STILL:
            points = ()
        choices[place] = choices[place]._replace(recoding=choices[place].recoding._replace(points=points))
    plan = _judged(replace(plan, choices=choices), cells, whole, frozenset())
    dependent, related = _linear_relations(plan, cells)
    # A relation among plain columns is kept, as it can fill a blank.
    is_broken = any(plan.choices[place].recoding[1:] != ((), None) for place in related)
    recoded = {place: reason for place, reason in _recodings(plan, cells) if place not in dependent}
    return plan.without(recoded | (dependent if is_broken else {}))


def without_orders(plan: Plan) -> Plan:
    """For a first fit. Codes that were wrongly taken as ordered would get a component for each level."""
    unordered = {
        place: Choice(recoding_of("categorical"), _UNORDERED, plan.choices[place].levels)
        for place in automatic(plan, "ordinal")
    }
    return replace(plan, choices=plan.choices | unordered)


def as_plain(plan: Plan, wants_rates: bool) -> Plan:
    """For starting values, priors and fills, which are in terms of the plain families."""
    choices = dict(plan.choices)
    for place in automatic(plan, "ordinal"):
        levels, (_, reason, _) = choices[place].levels or (), choices[place]
        are_whole = all(isinstance(level, int) for level in levels)
        if are_whole and wants_rates and levels[0] == 0:
            choices[place] = Choice(recoding_of("poisson"), "whole numbers from zero", None)
        elif (are_whole and len(levels) <= _FEW_LEVELS) or any(isinstance(level, str) for level in levels):
            choices[place] = Choice(recoding_of("categorical"), reason, levels)
        else:
            choices[place] = MEASURED
    return replace(plan, choices=choices)


def like(plan: Plan, last: AnyFittedTable) -> Plan:
    """With the choices of a fit that is to go on."""
    choices, fields = {}, {field.name: field for field in last.schema.fields if field.family}
    for place, own in plan.choices.items():
        field = fields.get(name := plan.names[place])
        if own.is_automatic and field and field.levels is None:
            choices[place] = Choice(last.recodings[name], field.reason, None)
        elif own.is_automatic and field and own.levels:
            choices[place] = Choice(last.recodings[name], field.reason, own.levels)
        elif field or name not in last.schema.left_out:
            choices[place] = own
    unused = {name: reason for name, reason in last.schema.left_out.items() if name not in fields}
    return replace(plan, choices=choices, left_out=plan.left_out | unused)


def within_components(plan: Plan, cells: Cells, shares: np.ndarray, is_diagonal: bool) -> Plan:
    """Groups themselves cause skew and overdispersion, so what is left of those within them decides."""
    related = _linear_relations(plan, cells)[1]
    earlier, plan = plan, _judged(plan, cells, shares, related)
    choices, measured = dict(plan.choices), automatic(plan, "gaussian")
    if not is_diagonal and any(
        choices[place].recoding != earlier.choices[place].recoding for place in measured
    ):
        # Each column was judged alone, but a scale may also straighten its relation to the others.
        before, after = (_normal_score(own, cells, shares, measured) for own in (earlier, plan))
        if after < before - LEAST_GAIN:
            choices |= {place: earlier.choices[place] for place in measured}
    for place in measured if len(measured) == 1 else ():  # Beside others, its correlations would be lost.
        if not choices[place].recoding.points and _is_poisson(*cells.seen(place, shares)):
            choices[place] = POISSON
    for place, (_, reason, levels) in plan.choices.items():
        if reason == _UNORDERED and not _is_unordered(*cells.seen(place, shares), len(levels or ())):
            choices[place] = Choice(recoding_of("ordinal"), "ordered levels", levels)
    return replace(plan, choices=choices)


def _judged(plan: Plan, cells: Cells, shares: np.ndarray, kept: frozenset[int]) -> Plan:
    choices, measured = dict(plan.choices), automatic(plan, "gaussian")
    for place in measured if len(measured) <= _MOST_SCALED else ():
        if place not in kept:
            recoding = choices[place].recoding
            choices[place] = _measurement(recoding, *cells.seen(place, shares, recoding.points))
    for place in automatic(plan, "poisson", "negative_binomial"):
        if _is_overdispersed(*cells.seen(place, shares)):
            choices[place] = OVERDISPERSED
        else:
            choices[place] = POISSON
    return replace(plan, choices=choices)


def automatic(plan: Plan, *families: str) -> list[int]:
    return [
        place
        for place, own in plan.choices.items()
        if own.is_automatic and own.recoding.family.name in families
    ]


def _measurement(recoding: Recoding, values: np.ndarray, shares: np.ndarray) -> Choice:
    scale = scales.best_scale(values, shares) if len(values) else None
    if scale and len(shares) == 1 and scales.is_explained_by_groups(values, shares[0], scale):
        scale = None
    reason = f"measurements with {scales.describe(scale, values)}" if scale else "measurements"
    if recoding.points:
        reason += ", and many rows at " + " and ".join(f"{point:g}" for point in recoding.points)
    # A scale that is still called for stays as it is, which spares a second fit.
    return Choice(recoding._replace(scale=scale and (recoding.scale or scale)), reason, None)


def _normal_score(plan: Plan, cells: Cells, shares: np.ndarray, places: list[int]) -> float:
    """About the log-likelihood for each row, if these columns are jointly normal in each component."""
    values, total = cells.of(places), 0.0
    for column, place in zip(values, places, strict=True):
        _, points, scale = plan.choices[place].recoding
        column[np.isin(column, points)] = np.nan
        if scale:
            column[:] = scale.onto(column)
            total += np.nan_to_num(scale.log_slopes(column)) @ cells.weights
    for weights in shares * cells.weights:
        means, deviations = mean_and_deviation(values, weights)
        deviations = np.hypot(deviations, 1e-3 * np.nanstd(values, axis=1)) + 1e-300
        standard = np.nan_to_num((values - means[:, None]) / deviations[:, None])
        # A few rows of no correlation keep a small component's matrix from being singular.
        correlations = (standard * weights) @ standard.T / (weights.sum() + len(places))
        np.fill_diagonal(correlations, 1)
        total -= (
            np.log(deviations) @ (~np.isnan(values) @ weights)
            + weights.sum() * np.linalg.slogdet(correlations)[1] / 2
        )
    return total / cells.weights.sum()


def _is_worth(gain: float, n_parameters: int, n_rows: float) -> bool:
    return bool(gain > LEAST_GAIN * n_rows + n_parameters * np.log(max(n_rows, 1)) / 2)


def _is_poisson(values: np.ndarray, shares: np.ndarray) -> bool:
    """Whether whole numbers far from zero have, in each component, a variance that is their mean."""
    if not len(values) or (values < 0).any() or (values % 1).any():
        return False
    sizes = shares.sum(axis=1) + 1e-300
    means = shares @ values / sizes
    variances = np.vecdot(shares, (values - means[:, None]) ** 2) / sizes + 1 / 12
    normal = -sizes @ np.log(2 * np.pi * np.e * variances) / 2
    poisson = sizes @ (xlogy(means, means) - means) - shares.sum(axis=0) @ gammaln(values + 1)
    return bool(means.max() <= _LARGEST_RATE and not _is_worth(normal - poisson, len(sizes), sizes.sum()))


def _is_overdispersed(counts: np.ndarray, shares: np.ndarray) -> bool:
    distinct, codes = np.unique(counts, return_inverse=True)
    table = np.array([np.bincount(codes, own, len(distinct)) for own in shares])
    means = (table @ distinct / np.maximum(table.sum(axis=1), 1e-300))[:, None]
    sizes = _SIZES[:, None, None]
    # Each count's log chance under the negative binomial, less that under the Poisson.
    ratios = gammaln(distinct + sizes) - gammaln(sizes) + sizes * np.log(sizes) + means
    ratios -= (distinct + sizes) * np.log(sizes + means)
    return _is_worth(np.maximum(np.vecdot(ratios, table).max(axis=0), 0).sum(), len(table), table.sum())


def _is_unordered(codes: np.ndarray, shares: np.ndarray, n_levels: int) -> bool:
    table = np.array([np.bincount(codes.astype(int), own, n_levels) for own in shares]) + 1e-9
    tilted = np.repeat(table.sum(axis=0, keepdims=True) / table.sum(), len(table), axis=0)[None]
    for _ in range(3):
        fit_tilted(table[None], np.array([0, n_levels]), tilted)
    gain = xlogy(table, table / table.sum(axis=1, keepdims=True) / np.maximum(tilted[0], 1e-300)).sum()
    return _is_worth(gain, (len(table) - 1) * (n_levels - 2), table.sum())


def _recodings(plan: Plan, cells: Cells) -> Iterator[tuple[int, str]]:
    coded = automatic(plan, "bernoulli", "categorical", "ordinal", "poisson", "negative_binomial")
    for places, find in ((coded, coded_recodings), (automatic(plan, "gaussian"), monotone_recodings)):
        for column, source in find(cells.of(places)).items():
            yield places[column], f"it is a recoding of {plan.names[places[source]]!r}"


def _linear_relations(plan: Plan, cells: Cells) -> tuple[dict[int, str], frozenset[int]]:
    """The columns that are linear functions of others, with the reasons, and all that take part."""
    places = automatic(plan, "gaussian")
    if not 1 < len(places) <= _MOST_SCALED:
        return {}, frozenset()
    values, index = cells.of(places), np.array(places)
    found = find_dependence(values, index, Resolution.of(values, cells.weights))
    if found is None or not found.has_relations:
        return {}, frozenset()
    reasons = found.reasons(tuple(plan.names[place] for place in places))
    dependent = {place: reasons[plan.names[place]] for place in index[~found.free].tolist()}
    return dependent, frozenset(
        [*dependent, *index[found.free][found.loadings[~found.free].any(axis=0)].tolist()]
    )
