"""Some of a table's rows as a model sees them, and the choice of columns to show."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from latentia.core.block import Block, join
from latentia.core.errors import InputError, listing, plural
from latentia.core.levels import Level
from latentia.estimators.latent import TableEstimator
from latentia.families import Multinomial
from latentia.families.base import AnyFamily, mean_and_deviation
from latentia.families.capabilities import Continuous
from latentia.families.columns import Scale
from latentia.families.custom import CustomFamily
from latentia.families.regression.base import unregressed
from latentia.families.wrappers.recoded import PointMasses
from latentia.inputs.opening import Input
from latentia.models.fitted.table import AnyFittedTable

MOST_ROWS = 20_000
MOST_CELLS = 2**22
_FAR = 10  # Standard deviations from every component. Such a value would squash the rest of the picture.


class ShownColumn(NamedTuple):
    name: str
    values: np.ndarray  # NaN where blank or far off.
    levels: Sequence[Level] | None  # What 0, 1, 2... stand for.
    family: AnyFamily
    slot: int  # In a block.
    n_far: int
    scale: Scale | None
    points: tuple[float, ...]  # Of its hurdles.

    @property
    def is_discrete(self) -> bool:
        return not isinstance(self.family, Continuous) and not np.nansum(self.values % 1)


def has_marginals(family: AnyFamily) -> bool:
    """Whether the family gives one column's density when the others are blank."""
    return not isinstance(family, Multinomial | CustomFamily) or len(family.columns.names) == 1


def thinned(fitted: AnyFittedTable, source: Input, favour: np.ndarray | float = 1.0) -> Block:
    """All rows of a small table, or a random draw of a large one. `favour` multiplies each row's chance."""
    chance = min(MOST_ROWS, MOST_CELLS / len(fitted.schema.names)) / source.n_rows
    kept = np.random.default_rng(0).random(source.n_rows, np.float32) < chance * favour
    return join(fitted.blocks(source).collect(lambda block: block.take(kept[block.row_numbers])))


def columns_of(model: TableEstimator, block: Block) -> list[ShownColumn]:
    """The modelled columns."""
    marginals = {t.column: t for t in model.model_.marginals if t.level is None}
    found, recodings = [], model.model_.recodings
    if any(own.scale or own.points for own in recodings.values()):
        block = Block(model.model_.schema.decoded(block.all_columns()))
    for family in (
        own for own in map(unregressed, model.model_.families) if not isinstance(own, PointMasses)
    ):
        own = family.columns
        for name, values, levels, slot in zip(
            own.names, block.columns(own.index), own.levels, own.index, strict=True
        ):
            column = ShownColumn(
                name, values, levels, family, slot, 0, recodings[name].scale, recodings[name].points
            )
            if (
                name in marginals
                and not model.model_.schema.predictors
                and (len(model.outliers_) or not column.is_discrete)
            ):
                means, reach = marginals[name].means, _FAR * marginals[name].deviations
                far = (values < (means - reach).min()) | (values > (means + reach).max())
                column = column._replace(values=np.where(far, np.nan, values), n_far=int(far.sum()))
            found.append(column)
    return sorted(found, key=lambda column: column.slot)


def named(fitted: AnyFittedTable, columns: list[ShownColumn], wanted: Hashable) -> ShownColumn:
    """By name, or by number in the fitted table."""
    name = dict[Hashable, str](enumerate(fitted.schema.names)).get(wanted, wanted)
    for column in columns:
        if column.name == name:
            return column
    known = listing([column.name for column in columns], 20)
    raise InputError(f"The model has no column {wanted!r} to plot. Its columns are {known}")


def most_telling(columns: list[ShownColumn], components: np.ndarray, count: int) -> list[ShownColumn]:
    """Each column best parts the components that those before it leave mixed. Numbers go before levels."""
    sizes = np.bincount(components)
    largest = np.argsort(-sizes)[:12]
    values = np.array([column.values for column in columns])
    means, deviations = np.transpose(
        [mean_and_deviation(values, 1.0 * (components == k)) for k in largest], (1, 2, 0)
    )
    variances = deviations**2 + 1e-3 * means.var(axis=1, keepdims=True) + 1e-300
    gaps = (means[:, None] - means[..., None]) ** 2 / (variances[:, None] + variances[..., None])
    handicaps = 2 * np.isnan(values).all(axis=1) + [column.levels is not None for column in columns]
    chosen: list[int] = []
    for _ in range(min(count, len(columns))):
        overlaps = 1 / (1 + gaps + gaps[chosen].sum(axis=0)) @ sizes[largest] @ sizes[largest]
        chosen.append(next(c for c in np.lexsort([overlaps, handicaps]) if c not in chosen))
    return [columns[c] for c in chosen]


def omissions(n_rows: int, *shown: ShownColumn) -> list[str]:
    """Remarks on the rows that a picture of these columns lacks."""
    values = np.array([column.values for column in shown])
    n_lost, n_drawn = int(np.isnan(values).any(axis=0).sum()), values.shape[1]
    reason = "blank or far off" if any(column.n_far for column in shown) else "blank"
    remarks = []
    if n_drawn < n_rows:
        remarks.append(f"{n_drawn:,} of {plural(n_rows, 'row')}")
    if n_lost:
        remarks.append(f"not shown: {plural(n_lost, 'row')} ({reason})")
    return remarks
