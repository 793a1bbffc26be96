"""Finding the exact relations among columns of numbers."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from latentia.families.resolution import Resolution
from latentia.models.dependence import find_dependence
from latentia.models.imputation.links import Link, Numbers
from latentia.models.imputation.relations import Relations

_MOST_ROWS = 2000  # That a relation is looked for in. It must then hold in all.
_SPARE_ROWS = 10
_NEIGHBOURS = (3, 7, 15)  # Tried with a column, where few rows are complete.
_LEAST_EXPLAINED = 0.7  # Of its variance, for that to be worth trying.
_FEWEST_PARTS, _MOST_PARTS, _FEWEST_ROWS = 2, 200, 4  # Of a total beside its parts.
_FEW_STEPS = 30
_SINGLE = float(np.finfo(np.float32).eps)
_SIMPLE = 12  # Coefficients near a multiple of 1 / 12 are taken to be that.


class _Relation(NamedTuple):
    coefficients: np.ndarray  # (C,)
    total: float
    is_product: bool


def find_relations(
    cells: np.ndarray, links: Sequence[Link], is_number: Sequence[bool]
) -> tuple[Relations, ...]:
    """For cells (C, rows). `is_number` is false for codes."""
    numbers = {
        column: link for column, link in enumerate(links) if isinstance(link, Numbers) and is_number[column]
    }
    amounts = [
        column
        for column, link in numbers.items()
        if link.ends[0] >= 0 and (link.has_range or (link.values > 0).sum() > 1)
    ]
    found: list[_Relation] = []
    for is_product, columns in ((False, list(numbers)), (True, amounts)):
        values = (
            np.log(np.where(cells[columns] > 0, cells[columns], np.nan)) if is_product else cells[columns]
        )
        steps = np.array([numbers[column].step for column in columns])
        for own, total in _among(values, steps, is_product):
            coefficients = np.zeros(len(cells))
            coefficients[columns] = own
            relation = _Relation(coefficients, total, is_product)
            if (not is_product or _zeros_agree(coefficients, cells)) and _is_new(relation, found, cells):
                found.append(relation)
    return tuple(_grouped(found, numbers))


def _among(values: np.ndarray, steps: np.ndarray, are_logs: bool) -> Iterator[tuple[np.ndarray, float]]:
    """Linear relations among the values (C, rows), each as its coefficients and their total."""
    if not are_logs:
        yield from _sums_of_neighbours(values, steps)
    for group in _groups(values) if len(values) > 1 else ():
        rows = np.flatnonzero(~np.isnan(values[group]).any(axis=0))
        sample = values[np.ix_(group, rows[:: len(rows) // _MOST_ROWS + 1])]
        if sample.shape[1] < len(group) + 2:
            continue
        if not (dependence := find_dependence(sample, group, _resolution(sample, steps[group], are_logs))):
            continue
        for column in np.flatnonzero(~dependence.free & dependence.loadings.any(axis=1)):
            coefficients = np.zeros(len(values))
            coefficients[group[dependence.free]] = -dependence.loadings[column]
            coefficients[group[column]] = 1
            if relation := _checked(coefficients, values, steps, are_logs):
                yield relation


def _sums_of_neighbours(values: np.ndarray, steps: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Totals just before or after their parts. So few are tried that a handful of rows can bear one out."""
    if len(values) < 3:
        return
    means, is_seen = np.nanmean(values, axis=1), ~np.isnan(values)
    errors = np.nanstd(values, axis=1) * np.sqrt(1 / is_seen.sum(axis=1) - 1 / values.shape[1])
    for total, direction in product(range(len(values)), (-1, 1)):
        parts = np.arange(total + direction, len(values) if direction > 0 else -1, direction)[:_MOST_PARTS]
        gaps, allowed = (
            np.abs(means[parts].cumsum() - means[total]),
            np.sqrt((errors[parts] ** 2).cumsum() + errors[total] ** 2),
        )
        for last in np.argsort(gaps)[:2]:
            own = [total, *parts[: last + 1]]
            if (
                last >= _FEWEST_PARTS
                and gaps[last] < 10 * allowed[last]
                and is_seen[own].all(axis=0).sum() >= _FEWEST_ROWS
            ):
                coefficients = np.zeros(len(values))
                coefficients[own], coefficients[total] = -1, 1
                # Without the steps, no rounding is allowed for.
                if (relation := _checked(coefficients, values, 0 * steps, False)) and not relation[1]:
                    yield relation


def _zeros_agree(coefficients: np.ndarray, cells: np.ndarray) -> bool:
    """Whether one side of a product is zero just where the other is."""
    is_complete = ~np.isnan(cells[coefficients != 0]).any(axis=0)
    left, right = ((cells[side] == 0).any(axis=0) for side in (coefficients > 0, coefficients < 0))
    return bool((left == right)[is_complete].all())


def _resolution(sample: np.ndarray, steps: np.ndarray, are_logs: bool) -> Resolution:
    """Among a few steps, rounding would hide real scatter. Such a column must keep a relation exactly."""
    cells = np.exp(sample) if are_logs else sample
    is_coarse = np.ptp(cells, axis=1) < _FEW_STEPS * steps
    noise = (np.abs(sample).max(axis=1) + are_logs) * (_SINGLE if _are_single(cells) else np.finfo(float).eps)
    steps = steps * (np.sqrt((cells**-2.0).mean(axis=1)) if are_logs else 1)
    return Resolution(np.where(np.ptp(sample, axis=1) > 0, steps + noise, 0), is_coarse, noise)


def _are_single(cells: np.ndarray) -> bool:
    """Whether some column's fractions were held as float32."""
    with np.errstate(over="ignore"):
        return bool(
            (
                np.isclose(cells, cells.astype(np.float32), 1e-14, 0).all(axis=1)
                & (np.abs(cells - np.rint(cells)) > 1e-9).any(axis=1)
            ).any()
        )


def _groups(values: np.ndarray) -> Iterator[np.ndarray]:
    """The columns to look among: all if enough rows are complete, or else each with its best predictors."""
    is_blank = np.isnan(values)
    n_complete = (~is_blank.any(axis=0)).sum()
    if n_complete >= 2 * len(values) + _SPARE_ROWS or len(values) <= _NEIGHBOURS[0] + 1:
        yield np.arange(len(values))
        return
    sample = values[:, :: values.shape[1] // (5 * _MOST_ROWS) + 1]
    is_seen = 1.0 - np.isnan(sample)
    centred = np.nan_to_num(sample - np.nanmean(values, axis=1, keepdims=True))
    scaled = centred / (np.nanstd(values, axis=1, keepdims=True) + 1e-300)
    correlations = scaled @ scaled.T / np.maximum(is_seen @ is_seen.T, 1)
    variances, axes = np.linalg.eigh(correlations)
    precision = (axes / np.maximum(variances, 0.05)) @ axes.T
    groups = {
        tuple(np.sort(np.argsort(-np.abs(precision[column]))[: size + 1]))
        for column in np.flatnonzero(1 / precision.diagonal() < 1 - _LEAST_EXPLAINED)
        for size in _NEIGHBOURS
    }
    yield from map(np.array, sorted(groups, key=lambda group: (len(group), group)))


def _checked(
    coefficients: np.ndarray, values: np.ndarray, steps: np.ndarray, are_logs: bool
) -> tuple[np.ndarray, float] | None:
    """The coefficients and their total, if every row is within rounding of them. Simple ones come first."""
    for own in (np.rint(coefficients * _SIMPLE) / _SIMPLE, coefficients):
        if len(used := np.flatnonzero(own)) < 2:
            continue
        terms, sizes = values[used][:, ~np.isnan(values[used]).any(axis=0)], np.abs(own[used])
        sums, spread = own[used] @ terms, sizes @ terms.std(axis=1)
        rounding = sizes @ (steps[used, None] * (np.exp(-terms) if are_logs else 1))
        slack = 0.6 * rounding + 1e-6 * spread + 2 * _SINGLE * (sizes @ np.abs(terms) + are_logs)
        middle = float(np.median(sums))
        total = 0.0 if abs(middle) <= sums.std() + 1e-9 * spread else middle
        if (np.abs(sums - total) <= slack).all() and sums.std() < 0.05 * spread:
            return (own, total) if _is_general(own[used], terms, values[used]) else None
    return None


def _is_general(coefficients: np.ndarray, complete: np.ndarray, values: np.ndarray) -> bool:
    """A few distinct rows may be special, as where a question is asked only after some answers.

    Then each column's other cells must lie within what the relation allows.
    """
    if np.unique(complete[:, :_MOST_ROWS], axis=1).shape[1] > _SPARE_ROWS:
        return True
    ends = np.sort(coefficients[:, None] * np.c_[np.nanmin(values, axis=1), np.nanmax(values, axis=1)])
    allowed = np.median(coefficients @ complete) - (ends.sum(axis=0) - ends)[:, ::-1]
    slack = 1e-6 * np.ptp(ends)
    return bool((ends[:, 0] >= allowed[:, 0] - slack).all() and (ends[:, 1] <= allowed[:, 1] + slack).all())


def _is_new(relation: _Relation, found: list[_Relation], cells: np.ndarray) -> bool:
    """Whether it says more than those found. In logs, a change of units would be found a second time."""
    if not found:
        return True
    coefficients, _, are_products = map(np.array, zip(*found, relation, strict=True))
    used = coefficients.any(axis=0)
    coefficients, own = coefficients[:, used], cells[used]
    slopes = (
        coefficients
        * np.nanstd(own, axis=1)
        / np.where(are_products[:, None] & (coefficients != 0), np.nanmean(own, axis=1), 1)
    )
    return bool(
        np.linalg.matrix_rank(slopes / np.linalg.norm(slopes, axis=1, keepdims=True), tol=1e-2) > len(found)
    )


def _grouped(found: list[_Relation], links: dict[int, Numbers]) -> Iterator[Relations]:
    if not found:
        return
    coefficients, totals, are_products = map(np.array, zip(*found, strict=True))
    n_groups, groups = connected_components((coefficients != 0) @ (coefficients != 0).T)
    for group in range(n_groups):
        own = groups == group
        columns = np.flatnonzero(coefficients[own].any(axis=0))
        own_links = tuple(links[column] for column in columns.tolist())
        yield Relations(
            columns, own_links, coefficients[np.ix_(own, columns)], totals[own], are_products[own]
        )
