"""From an input to data that is ready to fit: blocks, bound families, and what was set aside."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latentia.backends.dataset import Dataset
from latentia.backends.numba.missing import Patterns
from latentia.core.block import Block
from latentia.core.errors import InputError, listing, plural
from latentia.core.protocols import P, S
from latentia.core.sources import Source
from latentia.families.base import AnyFamily
from latentia.families.capabilities import Structured
from latentia.families.columns import Columns, Role
from latentia.families.regression.registry import regressed
from latentia.fitting.screening import conditions, outliers
from latentia.fitting.screening.outliers import RowMask
from latentia.fitting.screening.survey import ROWS_FOR_LEVEL, WINDOW, Survey
from latentia.inputs.chunk import Chunk
from latentia.inputs.conditioning import Conditions
from latentia.inputs.layout import Layout, Plan
from latentia.inputs.opening import Input
from latentia.inputs.schema import Schema
from latentia.models.dependence import MAX_CORRELATED_COLUMNS, Dependence, find_dependence, solved
from latentia.models.emissions import Emissions


@dataclass(frozen=True)
class Prepared:
    source: Input
    plan: Plan
    schema: Schema
    families: tuple[AnyFamily, ...]  # Not yet regressed.
    survey: Survey  # Of the rows that are kept.
    all_rows: Dataset
    outliers: np.ndarray
    dependences: tuple[Dependence, ...]
    notes_on_blanks: tuple[str, ...] = ()
    is_final: bool = False  # Whether a fit has already had its say on the families.

    def emissions(self, families: Iterable[AnyFamily]) -> Emissions:
        design = self.schema.predictors
        return Emissions(tuple(regressed(family, design) if design else family for family in families))

    def digest(self) -> bytes:
        """Of every cell, which costs one more pass: any sample would miss a change to the other rows."""
        return repr(self.schema.fields).encode() + b"".join(self.all_rows.blocks.collect(Block.digest))

    @property
    def notes(self) -> list[str]:
        notes = [*self.source.notes, *self.plan.notes, *self.schema.notes(), *self.notes_on_blanks]
        if not self.survey.are_frequencies:
            notes.append(
                "The weights are not whole numbers, so they are taken as relative: "
                f"the evidence is that of {plural(self.survey.data.n_rows, 'row')}."
            )
        if len(self.outliers):
            rows = listing(self.outliers, 10, str)
            subject = f"Row {rows} is" if len(self.outliers) == 1 else f"Rows {rows} are"
            notes.append(
                f"{subject} set aside: so far from the rest, an outlier would take or wreck a component."
            )
        return notes


def prepare(
    source: Input,
    plan: Plan,
    layout: Layout,
    n_components: int,
    may_repair: bool,
    strays: RowMask | None = None,
) -> Prepared:
    """With `may_repair`, gross outliers and dependent columns are set aside, and so are `strays`."""
    blocks = source.chunks.transform(partial(_weighted_blocks, layout.schema, layout.groups, n_components))
    notes_on_blanks: tuple[str, ...] = ()
    if layout.schema.is_conditional:
        notes_on_blanks = conditions.notes_on_blanks(layout.schema, blocks)
        blocks = blocks.map(layout.schema.usable)
    look = partial(_survey, layout, plan.conditions, source.n_rows, n_components)
    survey = first_survey = look(blocks)
    layout = replace(layout, schema=conditions.with_designs(layout.schema, survey))
    families, design = _bound(layout.groups, survey.pool), layout.schema.predictors

    # One regression is the ordinary one, which has no other component to protect.
    may_screen = may_repair and not (design and n_components == 1)
    selectors = [strays, *(outliers.far_rows(family, survey, design) for family in families if may_screen)]
    set_aside = np.empty(0, np.int64)
    if found := [selector for selector in selectors if selector]:
        set_aside = np.sort(
            np.concatenate(
                blocks.collect(
                    lambda block: block.row_numbers[np.any([select(block) for select in found], axis=0)]
                )
            )
        )
        survey = look(without_rows(layout.schema, blocks, set_aside))
        layout = replace(layout, schema=conditions.with_designs(layout.schema, survey))
        families = _bound(layout.groups, survey.pool)
    kept, dependences, left_out = [], [], dict(layout.schema.left_out)
    for family in families:
        if (
            isinstance(family, Structured)
            and may_repair
            and (dependence := _dependence(family, survey.distinct_rows))
        ):
            left_out |= dependence.reasons(family.columns.names)
            if not family.is_transformed:  # A relation between logarithms cannot fill a cell.
                dependences.append(dependence)
            if not dependence.free.any():
                continue
            family = family.bind(family.columns.only(dependence.free), survey.pool)
        kept.append(family)
    if not kept:
        what = "There is 1 sample" if source.n_rows == 1 else "Every column is constant or empty"
        raise InputError(f"{what}, so there is nothing to fit")
    schema, all_rows = replace(layout.schema, left_out=left_out), first_survey.data
    if any(survey.data.missing[own.index[own.free]].any() and own.has_relations for own in dependences):
        blocks = blocks.map(partial(solved, dependences))
        survey, all_rows = look(without_rows(layout.schema, blocks, set_aside)), look(blocks).data
    return Prepared(
        source, plan, schema, tuple(kept), survey, all_rows, set_aside, tuple(dependences), notes_on_blanks
    )


def without_rows(schema: Schema, blocks: Source[Block], rows: np.ndarray) -> Source[Block]:
    """In a sequence they keep their place, with every modelled cell missing."""

    def without(block: Block) -> Block | None:
        unwanted = np.isin(block.row_numbers, rows)
        if block.bounds is None or schema.is_grouped or not unwanted.any():
            return block.without(unwanted)
        return block.blanked(schema.slots(Role.MODELLED, Role.POINT), unwanted)

    return blocks.map(without)


def _weighted_blocks(
    schema: Schema, groups: list[tuple[AnyFamily, Columns]], n_components: int, chunk: Chunk
) -> list[Callable[[], Block | None]]:
    correlated = [columns.index for family, columns in groups if isinstance(family, Structured)]

    def weighted(make: Callable[[], Block]) -> Block | None:
        block = make()
        if block.bounds is None and correlated and block.missing_columns()[correlated[0]].any():
            # The order of independent rows is free, and grouping them now spares every pass from it.
            block = block.take(Patterns.of(block.columns(correlated[0])).arrange(np.arange(block.n_rows)))
        return block if block.weights is None else block.without(block.weights == 0)

    return [partial(weighted, make) for make in schema.cut(chunk, groups, n_components)]


def _survey(
    layout: Layout, given: Conditions, n_rows: int, n_components: int, blocks: Source[Block]
) -> Survey:
    fields, window = layout.schema.fields, None if given.is_grouped or given.is_ordered else WINDOW
    least_size = max(10 * n_components, *(ROWS_FOR_LEVEL * len(own.levels or ()) for own in fields))
    survey = Survey.of(blocks, n_rows, len(fields), least_size, window)
    for family, columns in layout.groups:
        if isinstance(family, Structured):
            if len(columns.index) > MAX_CORRELATED_COLUMNS and not family.is_diagonal:
                raise InputError(
                    f"{len(columns.index):,} correlated columns are past the limit of "
                    f"{MAX_CORRELATED_COLUMNS:,}. "
                    'Use covariance_type="diag", or fewer columns'
                )
            survey = survey.with_rare_values(columns.index)
    return survey


def _bound(groups: list[tuple[AnyFamily, Columns]], pool: Block) -> list[AnyFamily]:
    return [family.bind(columns, pool) for family, columns in groups]


def _dependence(family: Structured[P, S], pool: Block) -> Dependence | None:
    return find_dependence(family.values(pool), family.columns.index, family.resolution)
